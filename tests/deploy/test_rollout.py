"""A rollout to two installed agents, with real git and Mosquitto. Threads stand in for systemd."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from airsill.agent.status import read_status
from airsill.config import Mqtt
from airsill.mqtt.client import Publisher, listen
from airsill.storage import queries, schema
from fleet_repository import Operator
from installed import command_of, installed_agent, installed_broker, run, without_pip
from servers import until

OWN = """clock = "system"
device = "${{AIRSILL_DEVICE}}"
{rollout}
[mqtt]
url = "{url}"
username = "airsill"
password_env = "AIRSILL_MQTT_PASSWORD"
"""
PACK = '[[limits]]\nquantity = "no2"\nvalue = 90\nunit = "ppb"\nwindow = "1h"'
GOOD = 'guidelines = ["niosh", "packs/depot.toml"]\n'


class Vehicle:
    """Its sensor sends a CO level over the ceiling ten times a second, throughout."""

    def __init__(self, folder, deploy, operator, on_loopback):
        self.name, self.root, self.link = folder.name, folder / "root", folder / "link.git"
        self.state, self.operator = self.root / "var/lib/airsill", operator
        self.sent, self.crashes_on, self.done = 0, None, threading.Event()
        folder.mkdir()
        (folder / "env").write_text(f"AIRSILL_DEVICE={self.name}")
        rollout = operator.rollout_table(repository=str(self.link), trial="3s")
        (folder / "toml").write_text(OWN.format(rollout=rollout, url="mqtt://127.0.0.1:1883"))
        options = "--root", self.root, "--env", folder / "env", "--config", folder / "toml"
        run(deploy / "install.sh", "--network-sensors", *options, env=without_pip(folder / "bin"))
        self.broker = installed_broker(self.root, folder / "broker", on_loopback)
        url = f"mqtt://127.0.0.1:{self.broker.port}"
        (self.root / "etc/airsill/airsill.toml").write_text(OWN.format(rollout=rollout, url=url))
        password = (self.root / "etc/airsill/mqtt.env").read_text().rpartition("=")[2]
        (folder / "password").write_text(password)
        self.login = Mqtt(url=url, username="airsill", password_file=folder / "password")
        self.agent = installed_agent(self.root, folder / "agent")

    def connect(self):
        self.link.symlink_to(self.operator.served)

    def send(self):
        with Publisher(self.login) as sensor:
            while not self.done.wait(0.1):
                reading = {"time": time.time(), "co": 300 + self.sent % 9, "no2": 20, "pm25": 45}
                sensor.publish(f"sensors/{self.name}/gas", json.dumps(reading))
                self.sent += 1

    def supervise(self):
        """Restart=always. On the revision `crashes_on` the agent dies, as if short of memory."""
        while not self.done.wait(0.1):
            if self.agent.process.poll() is not None:
                self.agent.start(wait=False)
            elif self.crashes_on and (stored := read_status(self.state)).running:
                is_new = stored.status.started > time.time() - 1
                if is_new and stored.status.rollout.revision == self.crashes_on:
                    time.sleep(0.5)
                    self.agent.kill()

    def pull(self, revision, state):
        """Run the timer's service, and wait for the agent to report this on MQTT."""
        said = run(*command_of(self.root, "airsill-rollout")).stdout
        assert said.startswith(f"Revision {revision or 'none'}, {state}."), said + self.agent.log
        reason = said.partition(". ")[2].strip()
        for message in listen(self.login, [f"airsill/{self.name}/health"], 30):
            health = json.loads(message.payload)
            found = health["revision"], health["rollout"], health["rollout_reason"]
            if found == (revision, state, reason):
                return reason
        return pytest.fail(self.agent.log)

    def episodes(self):
        with schema.reading(self.state) as db:
            found = queries.episodes(db)
        return [(one.id, one.end) for one in found if "ceiling" in one.message]


def test_a_good_change_a_bad_one_and_a_model_reach_two_vehicles(deploy, on_loopback, tmp_path):
    operator = Operator(tmp_path / "depot")
    with ThreadPoolExecutor(6) as threads, ExitStack() as running:
        folders = tmp_path / "bus-1", tmp_path / "bus-2"
        buses = list(threads.map(lambda f: Vehicle(f, deploy, operator, on_loopback), folders))
        online, offline = buses
        online.connect()
        jobs = []
        for bus in buses:
            running.enter_context(bus.broker)
            running.enter_context(bus.agent)
            running.callback(bus.done.set)
            jobs += [threads.submit(bus.send), threads.submit(bus.supervise)]
        opened = [until(bus.episodes) for bus in buses]

        operator.write("packs/depot.toml", PACK)
        good = operator.push(GOOD)
        waiting = threads.submit(offline.pull, "", "waiting")
        online.pull(good, "current")
        waiting.result()

        online.crashes_on = operator.push(GOOD + 'interval = "5s"')
        offline.connect()
        assert "did not stay running" in online.pull(good, "refused")
        deaf = operator.push(GOOD + 'sensors = [{ topic = "sensors/+/gas", root = "data" }]')
        reasons = threads.map(Vehicle.pull, buses, (good, ""), ["refused"] * 2)
        for reason in reasons:
            assert reason.startswith(f"{deaf} was refused: Under it, the agent no longer hears co")

        operator.add_model()
        model = operator.push(GOOD + 'models = [{ path = "models/pm25" }]')
        list(threads.map(lambda bus: bus.pull(model, "current"), buses))

        for bus in buses:
            bus.done.set()
        for job in jobs:
            job.result()
        for bus, episodes in zip(buses, opened, strict=True):
            until(lambda bus=bus: read_status(bus.state).status.ledger["used"] == bus.sent)
            status = read_status(bus.state).status
            assert status.ledger["rejected"] == status.ledger["empty"] == 0
            assert [(one.name, one.running) for one in status.models] == [("pm25", True)]
            assert "depot" in {result.guideline for result in status.devices[0].results}
            assert bus.episodes() == episodes
            assert [end for _, end in episodes] == [None]
