"""The Compose file, setup.sh, and the depot's broker and agent."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from local_depot import Broker, Database
from servers import HOST, Agent, program, until


@pytest.fixture
def services(depot):
    depot.run("./setup.sh", "alerts@example.org")
    return depot.services()


def test_there_is_no_default_password(depot):
    assert "run ./setup.sh first" in depot.compose(status=1).stderr
    for mistake in ([], ["nobody"], ["a@example.org\nLISTEN=0"]):
        depot.run("./setup.sh", *mistake, status=2)
    for address in ("0.0.0.0", "10.8.0.256", "10.8.1", "https://depot", "depot:8443", "a,DNS:b"):
        assert address in depot.run("./setup.sh", "a@example.org", address, status=2).stderr
    depot.run("./setup.sh", "a@example.org")
    made = (depot.folder / ".env").read_text()
    assert len(set(re.findall(r"=([0-9a-f]{32})\n", made))) == 8
    depot.run("./setup.sh", "a@example.org", status=2)
    assert (depot.folder / ".env").read_text() == made


def test_secrets_are_kept_from_other_users_and_from_git(depot, services):
    depot.issue("bus-1")
    depot.run("git", "init")
    listed = depot.run("git", "ls-files", "--others", "--ignored", "--exclude-standard").stdout
    assert {".env", "bus-1.credential", "private/ca.key"} <= set(listed.split())
    for name in (".env", "bus-1.credential", "private"):
        assert not (depot.folder / name).stat().st_mode & 0o077


def mounts_of(services):
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    return [Path(volume["source"]) for volume in volumes if volume["type"] == "bind"]


def test_containers_can_read_what_they_mount_from_a_private_clone(depot):
    depot.run("chmod", "-R", "go=", "..")
    depot.run("./setup.sh", "a@example.org")
    depot.issue("bus-1")
    depot.run("./vehicles.sh", "revoke", "bus-1")
    assert depot.run("find", *mounts_of(depot.services()), "-not", "-perm", "-o=r").stdout == ""


def test_services_are_pinned_on_loopback_and_mount_what_exists(depot, services):
    for service in services.values():
        assert "build" in service or re.search(r":\d+\.\d+\.\d+$", service["image"])
    assert depot.open_ports() == set()
    for mount in mounts_of(services):
        assert mount.exists()
        assert not (depot.folder / "private/ca.key").is_relative_to(mount)


def test_grafana_is_a_release_whose_maps_need_no_key(services):
    version = services["grafana"]["image"].partition(":")[2]
    assert tuple(map(int, version.split("."))) >= (13, 2, 3)


@pytest.mark.parametrize("address", ["10.8.0.1", "depot.example.org"])
def test_only_encrypted_ports_are_open_to_the_network(depot, address):
    depot.run("./setup.sh", "a@example.org", address)
    assert depot.open_ports() == {3000, 8443, 8883}
    grafana = depot.services()["grafana"]
    assert "ports" not in grafana
    assert grafana["environment"]["GF_SERVER_ROOT_URL"] == f"https://{address}:3000"
    depot.issue("bus-1")
    assert f"URL=https://{address}:8443\n" in (depot.folder / "bus-1.credential").read_text()


@pytest.mark.parametrize("release", ["mosquitto", "new_mosquitto"])
def test_the_brokers_network_port_needs_tls_and_the_password(
    depot, services, tmp_path, request, release
):
    binary = request.getfixturevalue(release).command[0]
    password = services["mosquitto"]["environment"]["MQTT_PASSWORD"]
    login, tls = ["-u", "airsill", "-P", password], ["--cafile", "ca.pem"]
    with Broker(tmp_path / "broker", services["mosquitto"], binary) as broker:
        publish = [program("mosquitto_pub"), "-h", HOST, "-p", str(broker.tls_port), "-t", "a"]
        depot.run(*publish, *tls, *login, "-q", "1", "-r", "-m", "encrypted")
        for lacking in (login, tls, [*tls, *login[:-1], "wrong"]):
            command = [*publish, *lacking, "-q", "1", "-r", "-m", "refused"]
            assert subprocess.run(command, cwd=depot.folder, timeout=30).returncode
        subscribe = [program("mosquitto_sub"), "-h", HOST, "-p", str(broker.port), "-t", "a"]
        agent = ["-u", "agent", "-P", services["mosquitto"]["environment"]["MQTT_AGENT_PASSWORD"]]
        assert depot.run(*subscribe, *agent, "-C", "1", "-W", "20").stdout == "encrypted\n"

        # The sensors' login reads nothing, and cannot end an alert.
        heard = subprocess.run([*subscribe, *login, "-C", "1", "-W", "1"], capture_output=True)
        assert heard.stdout == b""
        alert = "airsill/bus/alert/co"
        for who, state in ((agent, "firing"), (login, "resolved")):
            depot.run(*publish[:-1], alert, *tls, *who, "-q", "1", "-r", "-m", state)
        assert depot.run(*subscribe[:-1], alert, *agent, "-C", "1", "-W", "20").stdout == "firing\n"


def test_a_controller_reads_the_demand_and_nothing_else_and_cannot_forge_it(
    depot, services, tmp_path
):
    secrets = services["mosquitto"]["environment"]
    agent = ["-u", "agent", "-P", secrets["MQTT_AGENT_PASSWORD"]]
    controller = ["-u", "controller", "-P", secrets["MQTT_CONTROLLER_PASSWORD"]]
    with Broker(tmp_path / "broker", services["mosquitto"], program("mosquitto")) as broker:
        where = ["-h", HOST, "-p", str(broker.port)]
        for who, level, said in (
            (agent, "state", "private"),
            (agent, "ventilation", "fresh"),
            (controller, "ventilation", "forged"),
        ):
            message = ["-t", f"airsill/bus/{level}", "-q", "1", "-r", "-m", said]
            depot.run(program("mosquitto_pub"), *where, *who, *message)
        subscribe = [program("mosquitto_sub"), *where, *controller, "-t", "#", "-W", "1"]
        assert subprocess.run(subscribe, capture_output=True).stdout == b"fresh\n"


def test_simulated_buses_reach_grafanas_user_through_every_login(depot, services, tmp_path):
    broker = Broker(tmp_path / "broker", services["mosquitto"], program("mosquitto"))
    with broker, Database(tmp_path / "influx", services["influxdb"]["environment"]) as influx:
        agent = Agent(tmp_path / "agent", broker)
        text = (
            (depot.folder / "airsill.toml").read_text().replace("http://influxdb:8086", influx.url)
        )
        agent.config.write_text(
            'clock = "system"\n' + text.replace("mqtt://mosquitto:1883", broker.url)
        )
        agent.environment = services["agent"]["environment"]
        buses = [
            word.replace("mqtt://mosquitto:1883", broker.url)
            for word in services["buses"]["command"]
        ]
        morning = time.strftime("--start=%Y-%m-%dT08:00", time.gmtime(time.time() - 86400))
        command = [
            sys.executable,
            "-m",
            "airsill",
            *buses,
            "--speed=max",
            "--duration=1min",
            morning,
        ]
        with agent:
            assert subprocess.run(command).returncode == 2
            subprocess.run(command, env=os.environ | services["buses"]["environment"], check=True)
            seen = "SELECT last(co2) FROM air WHERE device =~ /^bus/ GROUP BY device"
            until(
                lambda: len(influx.query(seen, login=influx.logins["READ"])) == 8,
                what=lambda: agent.log,
            )
