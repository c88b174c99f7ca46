"""install.sh, into a scratch root, and the services that it leaves there."""

import json
import os
import re
import shutil
import socket
import time
import tomllib
from pathlib import Path

import pytest

from installed import installed_agent, installed_broker, run
from local_depot import Database, Proxy
from servers import free_port, program, until

FLEET = "deploy/vehicle/fleet.toml"
# With the lines that 0.2.0's depot gave a vehicle, and no line break at the end.
SECRETS = """AIRSILL_INFLUX_URL=http://127.0.0.1:8086
AIRSILL_INFLUX_PASSWORD=shared
NOTE=it's $(a) `b` #c
AIRSILL_DEVICE="bus 7\""""


@pytest.fixture
def clone(deploy, tmp_path):
    clone, skip = tmp_path / "a clone", shutil.ignore_patterns("__pycache__")
    for name in ("deploy", "edge", "trainer", "simulators"):
        shutil.copytree(deploy.parent / name, clone / name, ignore=skip)
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE"):
        shutil.copy(deploy.parent / name, clone)
    return clone


def monitor(root, folder, url, influx, start):
    """Run the installed agent on ten readings, and return its status."""
    agent, settings = installed_agent(root, folder), root / "etc/airsill/airsill.toml"
    password = (root / "etc/airsill/mqtt.env").read_text().rpartition("=")[2].strip()
    login = ["-L", url.replace("//", f"//airsill:{password}@") + "/sensors/bus 7/gas"]
    lines = "".join(json.dumps({"time": start + 10 * n, "co2": 900 + n}) + "\n" for n in range(10))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(60)
        with agent:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            run(program("mosquitto_pub"), *login, "-q", 1, "-l", input=lines)
            until(lambda: influx.query(f"SELECT co2 FROM air WHERE time = {start + 50}s"))
            assert agent.stop() == 0, agent.log
    return json.loads(run(agent.command[0], "status", settings, "--json").stdout)


def check_first_install(root, clone):
    settings = tomllib.loads((root / "etc/airsill/airsill.toml").read_text())
    fleet = tomllib.loads((clone / FLEET).read_text())
    assert settings == {key: value for key, value in fleet.items() if key != "influx"}
    assert not list(root.glob("etc/mosquitto/conf.d/*network*"))
    frozen = run(root / "opt/airsill/current/bin/pip", "freeze", "--exclude", "airsill").stdout
    assert set(frozen.split()) <= set((clone / "constraints.txt").read_text().split())
    assert "onnxruntime" in frozen
    assert "pandas" not in frozen
    pull = root / "usr/local/bin/airsill", "rollout", "pull", root / "etc/airsill/airsill.toml"
    assert "has no [rollout] table" in run(*pull, status=2).stderr


@pytest.fixture
def influx(depot, tmp_path):
    depot.run("./setup.sh", "a@example.org")
    with Database(tmp_path / "influx", depot.services()["influxdb"]["environment"]) as database:
        yield database


@pytest.fixture
def credential(depot, influx, tmp_path):
    """For a running proxy."""
    depot.issue("bus-7")
    file = depot.folder / "bus-7.credential"
    with Proxy(tmp_path / "proxy", depot, influx) as proxy:
        file.write_text(file.read_text().replace(":8443", f":{proxy.port}"))
        yield file


def test_install_repeat_and_upgrade(clone, tmp_path, influx, credential, on_loopback, monkeypatch):
    monkeypatch.setenv("PIP_COMPILE", "false")
    root, start = tmp_path / "root", int(time.time()) // 10 * 10 - 600
    etc, current = root / "etc/airsill", root / "opt/airsill/current"
    install = [clone / "deploy/install.sh", "--root", root]
    add_debian_13_broker(root)
    run(*install)
    check_first_install(root, clone)
    check_start_without_a_network(root)
    check_units(root)

    before = {path: path.read_bytes() for path in etc.glob("*.*")}
    assert "AIRSILL_INFLUX_URL" in run(*install, "--config", clone / FLEET, status=2).stderr
    assert "--config" in run(*install, "--credential", credential, status=2).stderr
    assert "no credential" in run(*install, "--credential", clone / FLEET, status=2).stderr
    assert "Building" not in run(*install, "--network-sensors").stdout
    assert {path: path.read_bytes() for path in etc.glob("*.*")} == before

    broker = installed_broker(root, tmp_path / "broker", on_loopback)
    url, config, secrets = (
        f"mqtt://127.0.0.1:{broker.port}",
        tmp_path / "a.toml",
        tmp_path / "a.env",
    )
    fleet = (clone / FLEET).read_text().replace(":8700", f":{free_port()}")
    config.write_text('clock = "system"\n' + fleet.replace("mqtt://127.0.0.1:1883", url))
    secrets.write_text(SECRETS)
    run(*install, "--env", secrets)
    run(*install, "--config", config, "--credential", credential)
    assert "shared" not in (etc / "airsill.env").read_text()
    assert [path.stat().st_mode & 0o777 for path in etc.glob("*.pem")] == [0o644]
    assert {path.stat().st_mode & 0o777 for path in etc.glob("*.env*")} == {0o600}
    with broker:
        status = monitor(root, tmp_path / "before", url, influx, start)
    assert (status["name"], status["ledger"]["used"]) == ("bus 7", 10)

    (clone / "edge/airsill/new.py").touch()
    (stale := (first := current.resolve()).with_name("older")).mkdir()
    run(*install)
    assert list(current.glob("lib/*/site-packages/airsill/new.py"))
    assert (first.exists(), stale.exists()) == (True, False)
    assert (etc / "airsill.toml").read_text() == config.read_text()
    with broker:
        assert monitor(root, tmp_path / "after", url, influx, start + 100)["ledger"]["used"] == 20
    assert list((root / "var/lib/airsill").iterdir())


def add_debian_13_broker(root):
    """The dependencies of its unit, which waits for the network."""
    units = root / "lib/systemd/system"
    units.mkdir(parents=True)
    (units / "mosquitto.service").write_text(
        "[Unit]\nAfter=network-online.target\nWants=network-online.target\n"
        "[Service]\nExecStart=/opt/mosquitto\n"
    )
    (root / "opt").mkdir()
    (root / "opt/mosquitto").touch(0o755)


def check_start_without_a_network(root):
    """By the files that systemd itself chooses for the two units."""
    verify = [program("systemd-analyze"), "--root", root, "verify", "--recursive-errors=no"]
    debug = os.environ | {"SYSTEMD_LOG_LEVEL": "debug"}
    units = run(*verify, "airsill-agent.service", "mosquitto.service", env=debug).stdout
    files = re.findall("(?:Fragment|DropIn) Path: (.*)", units)
    text = "".join(Path(file).read_text() for file in files)
    awaited = re.findall("^(?:After|Wants|Requires)=(.*)", text, flags=re.M)
    assert set(awaited) == {"mosquitto.service", "network.target"}


def check_units(root):
    analyze = [program("systemd-analyze"), "--root", root]
    units = ["airsill-agent.service", "airsill-bridge@grimm.service", "airsill-rollout.service"]
    (root / "bin").mkdir()
    (root / "bin/sh").touch(0o755)
    timer = "airsill-rollout.timer"
    assert not run(*analyze, "verify", "--recursive-errors=no", *units, timer).stderr
    for unit in units:
        # systemd's exposure score, in tenths. A unit with no hardening has 96.
        report = run(*analyze, "security", "--offline=true", "--threshold=25", "--json=short", unit)
        met = {item["json_field"]: item["set"] for item in json.loads(report.stdout)}
        assert met["UserOrDynamicUser"]
        assert met["ProtectClock"] == ("rollout" in unit)
        assert met["SystemCallFilter_clock"] == ("agent" not in unit)
    common = root / "etc/systemd/system/airsill-.service.d/common.conf"
    common.write_text(common.read_text() + "ProtectSystm=strict\n")
    assert (
        "ProtectSystm" in run(*analyze, "verify", "--recursive-errors=no", *units, status=1).stderr
    )


def test_a_32_bit_system_is_told_what_to_do(deploy, tmp_path):
    (tmp_path / "getconf").write_text("#!/bin/sh\necho 32\n")
    (tmp_path / "getconf").chmod(0o755)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = run(deploy / "install.sh", "--root", tmp_path / "root", env=path, status=2)
    assert "32-bit" in done.stderr
    assert "Raspberry Pi OS Lite (64-bit)" in done.stderr
    assert not (tmp_path / "root").exists()


@pytest.mark.parametrize(
    "mistake", [["--confg"], ["--config"], ["--env", "absent"], ["--credential"], ["--root", ""]]
)
def test_a_mistaken_option_installs_nothing(deploy, tmp_path, mistake):
    done = run(deploy / "install.sh", "--root", tmp_path / "root", *mistake, status=2)
    assert mistake[0] in done.stderr
    assert not (tmp_path / "root").exists()


def test_the_scripts_pass_shellcheck(deploy):
    run(program("shellcheck"), deploy / "vehicle/airsill", *deploy.rglob("*.sh"))
