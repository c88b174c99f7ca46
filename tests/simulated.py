"""The real agent on a simulated clock, with a scripted broker: days pass in seconds."""

import json
import time

from airsill import config
from airsill.agent.agent import Agent
from airsill.core.readings import Message
from airsill.mqtt.subscriber import WINDOW


class Computer:
    """Its wall clock is `booted` plus its uptime. `synced` is None without a time daemon."""

    def __init__(self, booted, synced=None, name="first boot"):
        self.booted, self.synced, self.name, self.uptime = booted, synced, name, 0.0

    def wall(self):
        return self.booted + self.uptime

    def monotonic(self):
        return self.uptime

    def boot(self):
        return self.name

    def synchronised(self):
        return self.synced

    def sleep(self, seconds):
        pass


class Broker:
    """Stands where the agent's MQTT session does, and records what the agent publishes."""

    connected, draining, error, connections, window = True, False, "", 1, WINDOW
    publish_error, is_delivered = "", True

    def __init__(self):
        self.queued, self.unacknowledged, self.published = [], [], []

    def wait(self, timeout_s):
        pass

    def receive(self, now):
        queued, self.queued = self.queued, []
        self.unacknowledged += queued
        return [Message(topic, payload, now) for topic, payload in queued], []

    def acknowledge(self, **_):
        self.unacknowledged = []

    def expect_backlog(self):
        pass

    def publish(self, topic, payload, **_):
        if "/alert/" in topic and payload:
            self.published.append(json.loads(payload))
        return True

    def close(self):
        pass


class Box:
    """One run of the agent. `settings` is TOML that goes before [mqtt]."""

    def __init__(self, folder, computer, settings=""):
        (folder / "site.toml").write_text(f'{settings}\n[mqtt]\nurl = "mqtt://127.0.0.1"')
        self.settings = config.load(folder / "site.toml")
        self.computer, self.broker = computer, Broker()
        self.agent = Agent(self.settings, computer, subscribe=lambda *_, **__: self.broker)

    def after(self, seconds, *readings, topic="sensors/bus/air"):
        """Let time pass, then deliver `readings`: dicts, or pairs of topic and payload."""
        self.computer.uptime += seconds
        self.broker.queued += [
            (topic, json.dumps(reading).encode()) if isinstance(reading, dict) else reading
            for reading in readings
        ]
        self.agent._turn_or_recover()
        # A request takes no simulated time.
        while any(c.busy and c._results.empty() for c in self.agent._uploaders):
            time.sleep(0.0002)

    def stop(self):
        self.agent.stop()
        self.agent.run()

    def cut_power(self):
        self.agent._held.close()
