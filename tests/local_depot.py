"""The depot's services on local servers in place of containers, as compose.yaml describes them.

Each runs its own start-up command and settings. Only paths, addresses and the user differ.
"""

import base64
import http.client
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import urllib.parse
from contextlib import ExitStack
from pathlib import Path

from servers import HOST, Influx, Process, free_port, program

DEPLOY = Path(__file__).parents[1] / "deploy"
MADE = shutil.ignore_patterns(".env", "vehicle.env", "ca.pem", "private", "*.credential")


def send(connection, method, path, login=None, body=None, headers=None):
    """The status and text of the answer. The path is sent as it is given."""
    headers = dict(headers or {})
    if login:
        headers["Authorization"] = "Basic " + base64.b64encode(":".join(login).encode()).decode()
    try:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


class Depot:
    """A copy of deploy/, in which the depot's scripts can run."""

    def __init__(self, folder):
        shutil.copytree(DEPLOY, folder / "deploy", ignore=MADE)
        self.folder = folder / "deploy/depot"
        self.path = os.environ["PATH"]

    def run(self, *command, status=0):
        environment = {"PATH": self.path, "HOME": str(self.folder)}
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, env=environment, timeout=60
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def compose(self, status=0):
        options = "--profile=simulated", "config", "--format=json"
        return self.run(program("docker-compose"), *options, status=status)

    def services(self):
        done = self.compose()
        assert not done.stderr
        return json.loads(done.stdout)["services"]

    def open_ports(self):
        """The ports that are published off loopback."""
        ports = [port for service in self.services().values() for port in service.get("ports", [])]
        return {int(port["published"]) for port in ports if port.get("host_ip") != HOST}

    def issue(self, name):
        """The user name and password of a new credential."""
        self.run("./vehicles.sh", "issue", name)
        text = (self.folder / f"{name}.credential").read_text()
        return tuple(re.findall("(?:USERNAME|PASSWORD)=(.*)", text))

    def trust(self):
        """What Python 3.13 asks of a certificate by default, on any Python."""
        context = ssl.create_default_context(cafile=self.folder / "ca.pem")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context


class Database(Influx):
    """With the logins that the image makes from its `environment` at its first start."""

    def __init__(self, folder, environment):
        super().__init__(folder)
        self.environment = {k: v for k, v in environment.items() if k.startswith("INFLUXDB_HTTP_")}
        self.admin = environment["INFLUXDB_ADMIN_USER"], environment["INFLUXDB_ADMIN_PASSWORD"]
        self.logins = {
            right: tuple(environment[f"INFLUXDB_{right}_USER{end}"] for end in ("", "_PASSWORD"))
            for right in ("READ", "WRITE")
        }

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.callback(self.kill)
            self.start()
            self.query("CREATE USER {} WITH PASSWORD '{}' WITH ALL PRIVILEGES".format(*self.admin))
            self.query("CREATE DATABASE airsill")
            for right, (user, password) in self.logins.items():
                self.query(f"CREATE USER {user} WITH PASSWORD '{password}'")
                self.query(f"GRANT {right} ON airsill TO {user}")
            on_failure.pop_all()
        return self

    def send(self, *request):
        return send(http.client.HTTPConnection(HOST, self.port, timeout=30), *request)

    def query(self, text, database="airsill", login=None):
        """The rows of all series, as lists."""
        return [row for one in self._series(text, database, login) for row in one.get("values", [])]

    def rows(self, text, login):
        """The same, by column."""
        found = self._series(text, "airsill", login)
        return [dict(zip(s["columns"], row, strict=True)) for s in found for row in s["values"]]

    def _series(self, text, database, login):
        form = urllib.parse.urlencode({"db": database, "q": text, "epoch": "ms"})
        status, answer = self.send("POST", f"/query?{form}", login or self.admin)
        assert status == 200, answer
        [result] = json.loads(answer)["results"]
        assert "error" not in result, answer
        return result.get("series", [])


class Service(Process):
    """A service whose files are in `folder`, with each key of `moved` replaced by its value."""

    def __init__(self, folder, service, binary, root, moved):
        super().__init__(folder)
        moved = moved | {root: f"{self.folder}/"}

        def local(text):
            return re.sub("|".join(map(re.escape, moved)), lambda found: moved[found[0]], text)

        for volume in service["volumes"]:
            source, target = Path(volume["source"]), Path(local(volume["target"]))
            target.parent.mkdir(parents=True, exist_ok=True)
            if volume["type"] == "volume":
                target.mkdir()
            elif source.is_dir():
                target.symlink_to(source)
            else:
                text = local(source.read_text())
                listeners = re.findall(r"^\s*listen(?:er)? .*", text, flags=re.M)
                assert all(HOST in line for line in listeners), listeners
                # As root, nginx's workers would become a user who cannot read the test's folder.
                target.write_text(text + "user root;\n" * (target.name == "nginx.conf"))
        self.command = [local(word).replace("$$", "$") for word in service["command"]]
        path = f"{Path(binary).parent}:{os.environ['PATH']}"
        self.environment = service["environment"] | {"PATH": path}


class Broker(Service):
    def __init__(self, folder, service, binary):
        self.port, self.tls_port = free_port(), free_port()
        self.url = f"mqtt://{HOST}:{self.port}"
        moved = {
            "listener 1883": f"user root\nlistener {self.port} {HOST}",
            "listener 8883": f"listener {self.tls_port} {HOST}",
        }
        super().__init__(folder, service, binary, "/mosquitto/", moved)

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.tls_port)) == 0


class Proxy(Service):
    def __init__(self, folder, depot, database, grafana_port=None):
        self.depot, self.port, self.grafana_port = depot, free_port(), free_port()
        self.url = f"https://{HOST}:{self.port}"
        moved = {
            "listen 8443": f"listen {HOST}:{self.port}",
            "listen 3000": f"listen {HOST}:{self.grafana_port}",
            "influxdb:8086": f"{HOST}:{database.port}",
            "grafana:3000": f"{HOST}:{grafana_port or free_port()}",
            "/tmp/": f"{folder}/",
        }
        super().__init__(folder, depot.services()["proxy"], program("nginx"), "/proxy/", moved)

    def kill(self):
        """Its workers would outlive a kill."""
        if self.process:
            self.stop()

    def send(self, *request, port=None):
        context = self.depot.trust()
        secure = http.client.HTTPSConnection(HOST, port or self.port, timeout=30, context=context)
        return send(secure, *request)

    def fleet_table(self):
        """The [influx] table of fleet.toml."""
        return re.search(r"\[influx\][^[]*", (DEPLOY / "vehicle/fleet.toml").read_text())[0]

    def environment_for(self, login):
        """What that table needs, as install.sh takes it from a credential."""
        return {
            "AIRSILL_INFLUX_URL": self.url,
            "AIRSILL_INFLUX_USERNAME": login[0],
            "AIRSILL_INFLUX_PASSWORD": login[1],
            "AIRSILL_INFLUX_CA": str(self.depot.folder / "ca.pem"),
        }
