import select
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from airsill import config
from airsill.agent.agent import Agent
from airsill.agent.clock import System
from airsill.agent.status import AgentStatus, LinkStatus
from airsill.errors import InputError
from airsill.web import metrics, server
from airsill.web.routes import Reply, Routes
from servers import HOST, free_port, until

NAME = 'bus "7" },x="'
PASSWORD = "correct-horse"


def readings(device, sensor, seconds, **values):
    for at in range(0, seconds, 60):
        row = {name: value + at % 120 / 1e4 for name, value in values.items()}
        yield f"sensors/{device}/{sensor}", {"time": 1.7e9 // 60 * 60 + at, "duration": 60} | row


def samples(site):
    reply = site.get("/metrics")
    assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    return [s for family in text_string_to_metric_families(reply.text) for s in family.samples]


def values(found, name, **labels):
    return [s.value for s in found if s.name == name and labels.items() <= s.labels.items()]


@pytest.fixture(scope="module")
def site(start_site, tmp_path_factory):
    """Its InfluxDB is a port of ours that refuses connections."""
    secret = tmp_path_factory.mktemp("secret") / "password"
    secret.write_text(PASSWORD)
    login = f'username = "agent"\npassword_file = "{secret}"\n'
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        influx = f'[influx]\nurl = "http://{HOST}:{closed.getsockname()[1]}"\ndatabase = "a"\n'
        with start_site(tables=influx + login, mqtt=login) as site:
            both = [*readings(NAME, "gas", 7200, co2=3000), *readings(NAME, "co", 1800, co=2)]
            site.send(sorted(both, key=lambda message: message[1]["time"]))
            until(lambda: values(samples(site), "airsill_link_up", link="influx") == [0])
            until(lambda: values(samples(site), "airsill_limit_exceeded", window="1h"))
            yield site


def test_metrics_parse_and_keep_a_hostile_label(site):
    found = samples(site)
    assert len({(s.name, *s.labels.items()) for s in found}) == len(found)
    assert values(found, "airsill_ledger_total", entry="received") == [150]
    mine = {"device": NAME, "quantity": "co2"}
    assert values(found, "airsill_air", **mine) == [pytest.approx(3000, abs=0.1)]
    assert values(found, "airsill_limit_ratio", **mine, limit="2500 ppm") == [
        pytest.approx(1.2, abs=1e-4)
    ]
    assert values(found, "airsill_limit_exceeded", **mine, window="1h") == [1, 0]


def test_a_label_keeps_its_backslash_and_line_break():
    link = LinkStatus('C:\\new\n"', True)
    status = AgentStatus(
        name="",
        time=1,
        started=0,
        clock="system",
        broker=link,
        store=link,
        outputs=(link,),
        damage="",
        ledger={},
        models=(),
        devices=(),
    )
    families = text_string_to_metric_families(metrics.exposition(status, True))
    assert values([s for f in families for s in f.samples], "airsill_link_up", link=link.name)


def test_a_dead_sensor_has_no_value_and_no_verdict(site):
    found = samples(site)
    assert values(found, "airsill_sensor_up", sensor="co") == [0]
    assert not [s for s in found if s.labels.get("quantity") == "co"]
    assert not values(found, "airsill_limit_exceeded", kind="twa")


def test_health_follows_the_broker_and_not_the_upload(site):
    assert site.json("/healthz") == {"ok": True, "faults": {}}
    site.broker.stop()
    until(lambda: site.get("/healthz").status == 503)
    assert list(site.json("/healthz")["faults"]) == ["broker"]
    assert not values(samples(site), "airsill_air")
    site.broker.start()
    until(lambda: site.get("/healthz").status == 200)


def test_health_fails_when_the_loop_stands_still(mosquitto, tmp_path):
    class Skipping(System):
        skipped_s = 0

        def monotonic(self):
            return super().monotonic() + self.skipped_s

    path = tmp_path / "site.toml"
    path.write_text(f'clock = "system"\n[mqtt]\nurl = "{mosquitto.url}"')
    settings, system = config.load(path), Skipping()
    agent = Agent(settings, system)
    site = Routes(agent, settings)
    until(lambda: agent.turn() or site.get("/healthz", {}).code == 200)
    system.skipped_s = 60
    assert list(msgspec.json.decode(site.get("/healthz", {}).body)["faults"]) == ["loop"]
    assert b"airsill_healthy 0" in site.get("/metrics", {}).body
    agent.stop()
    agent.run()


def test_no_answer_holds_a_secret(site):
    error = site.json("/api/fleet")["outputs"][0]["error"]
    assert error.startswith("no answer") and error.endswith("(Connection refused)")
    for path in ("/", "/healthz", "/metrics", "/api/fleet", "/api/history"):
        assert PASSWORD not in site.get(path).text


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8700", 200),
        ("[::1]:80", 200),
        ("127.0.0.1", 200),
        ("", 403),
        ("[", 403),
        ("rebound.example", 403),
        ("127.0.0.1.example:8700", 403),
        ("localhost.example", 403),
    ],
)
def test_only_direct_host_names_are_served(site, host, status):
    assert site.get("/api/fleet", Host=host).status == status


def test_other_requests_are_refused(site):
    assert site.get("/", "POST").status == 501
    assert site.get("/../site.toml").status == 404
    assert site.get("/api/device?name=%ff%00").status == 404
    assert site.get("/api/device?name=x&span=99999h").status == 400
    assert "like 2026-03-31" in site.get("/api/history?day=2026-02-30").text
    assert site.json("/api/history?day=0001-01-01")["days"] == []
    head = site.get("/", "HEAD")
    assert (head.status, head.text) == (200, "")
    assert "default-src 'none'" in head.headers["Content-Security-Policy"]
    assert "Traceback" not in site.agent.log


def test_a_port_in_use_is_one_message(site, airsill, tmp_path):
    (tmp_path / "site.toml").write_text(
        f'clock = "system"\n[mqtt]\nurl = "{site.broker.url}"\n[web]\nlisten = "{HOST}:{site.port}"'
    )
    (message,) = airsill("run", tmp_path / "site.toml", status=2).stderr.splitlines()
    assert f"{HOST}:{site.port}: Address already in use" in message


@pytest.mark.parametrize("listen", ["8700", ":8700", "bus:0", "bus:70000", "http://bus:80"])
def test_a_bad_address_is_refused(tmp_path, listen):
    (tmp_path / "site.toml").write_text(
        f'[mqtt]\nurl = "mqtt://{HOST}"\n[web]\nlisten = "{listen}"'
    )
    with pytest.raises(InputError, match="listen must be an address and a port"):
        config.load(tmp_path / "site.toml")


def test_the_default_is_loopback():
    assert config.Web().address == ("127.0.0.1", 8700)
    assert config.Web(listen="[::1]:80").address == ("::1", 80)


def test_the_server_is_not_imported_unless_configured():
    code = "import sys, airsill.web; print([m for m in sys.modules if 'airsill.web.' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


class Costly:
    """A site whose every answer takes this much CPU. /large is more than a socket can hold."""

    def __init__(self, cpu_s):
        self.cpu_s, self.large = cpu_s, bytes(2**23)

    def follow(self):
        pass

    def get(self, path, query):
        began = time.thread_time()
        while path != "/healthz" and time.thread_time() < began + self.cpu_s:
            pass
        return Reply(self.large if path == "/large" else b"{}")


@pytest.fixture
def serve():
    """Starts a server of a `Costly` site. Returns what connects to it and sends some bytes."""
    with ExitStack() as stack:

        def start(cpu_s=0):
            port = free_port()
            stack.enter_context(server.serving(config.Web(listen=f"{HOST}:{port}"), Costly(cpu_s)))

            def connect(sent=b""):
                connection = stack.enter_context(socket.create_connection((HOST, port), 5))
                connection.sendall(sent)
                return connection

            return connect

        yield start


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def answer(connection):
    with connection.makefile("rb") as file:
        return file.read()


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nHost: loc"])
def test_idle_connections_hold_up_nobody(site, sent):
    def open_files():
        return len(list(Path(f"/proc/{site.agent.process.pid}/fd").iterdir()))

    before = open_files()
    with ExitStack() as stack:
        for _ in range(3 * server.MAX_CONNECTIONS):
            stack.enter_context(socket.create_connection((HOST, site.port), 5)).sendall(sent)
        began = time.monotonic()
        assert [site.get(path).status for path in ("/healthz", "/metrics", "/")] == [200] * 3
        assert time.monotonic() - began < server.CONNECTION_S / 3
        assert open_files() < before + server.MAX_CONNECTIONS + 10


def test_visitors_that_do_not_read_hold_up_nobody(serve):
    connect = serve()
    for _ in range(40):
        assert connect(get("/large")).recv(12) == b"HTTP/1.1 200"
    assert answer(connect(get("/"))).endswith(b"\r\n\r\n{}")


def test_a_request_has_one_deadline_however_slowly_it_goes(serve, monkeypatch):
    monkeypatch.setattr(server, "CONNECTION_S", 0.3)
    connect = serve()
    idle, unread, dripping = connect(), connect(get("/large")), connect(b"GET /")
    with pytest.raises(ConnectionError):
        for _ in range(100):
            dripping.sendall(b"x")
            time.sleep(0.05)
    assert answer(idle) == b""
    assert len(answer(unread)) < 2**23


def test_a_request_may_come_in_pieces(serve):
    connection = serve()()
    for piece in (b"GET / HT", b"TP/1.0\nHost: localhost\n", b"\n"):
        connection.sendall(piece)
        time.sleep(0.02)
    assert answer(connection).endswith(b"{}")


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /".ljust(16_384, b"x"), b"431"),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 200 + b"\r\n", b"431"),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nA: ".ljust(16_380, b"x") + b"\r\n\r\n", b"200"),
        (b"\xff\x00\r\n\r\n", b"400"),
        (b"POST / HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n", b"501"),
    ],
    ids=["endless", "many headers", "largest", "not HTTP", "endless body"],
)
def test_a_request_has_a_size_cap(serve, sent, status):
    assert answer(serve()(sent)).split()[1] == status


def test_a_busy_visitor_gets_only_a_share_of_the_cpu(serve, monkeypatch):
    monkeypatch.setattr(server, "BURST_CPU_S", 0.0)
    connect, began = serve(0.02), time.monotonic()
    waiting = [connect(get("/")) for _ in range(8)]
    assert answer(connect(get("/healthz"))).endswith(b"{}")
    assert not select.select(waiting[-1:], [], [], 0)[0]
    assert all(answer(connection).endswith(b"{}") for connection in waiting)
    # A lower bound, which a slow machine cannot break. The last answers are not yet paid for.
    assert time.monotonic() - began > 5 * 0.02 / server.ANSWERS_CPU_SHARE
