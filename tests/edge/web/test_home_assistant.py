import json
import re

import pytest
from jinja2 import StrictUndefined, Template
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from airsill.mqtt.client import broker_at, connect, disconnect
from servers import until

NAME = "bus {{ 7 }} ü"
SETTINGS = 'guidelines = ["bus-co2"]', "[home_assistant]"


class Home:
    """Keeps the last message on each topic, and reads entities as Home Assistant documents it."""

    def __init__(self, broker):
        self.last, self.client = {}, Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda _c, _d, m: self.last.update({m.topic: m.payload.decode()})
        connect(self.client, broker_at(broker.url), ["homeassistant/#", "airsill/#"])

    def configs(self):
        return {t: json.loads(p) for t, p in self.last.copy().items() if t.endswith("/config")}

    def states(self):
        return {(c["device"]["name"], c["name"]): self.state(c) for c in self.configs().values()}

    def state(self, config):
        assert config["availability_mode"] == "all"
        said = [self.read(a["topic"], a.get("value_template")) for a in config["availability"]]
        value = self.read(config["state_topic"], config["value_template"])
        assert value in (None, "None", *config.get("options", [value]))
        return value if set(said) == {"online"} else "unavailable"

    def read(self, topic, template):
        if not (template and topic in self.last):
            return self.last.get(topic)
        value = json.loads(self.last[topic])
        return Template(template, undefined=StrictUndefined).render(value_json=value)


def readings(device, start_s, end_s, **levels):
    for at in range(start_s, end_s, 60):
        for name, level in levels.items():
            row = {"time": 1_700_000_040 + at, "duration": 60, name: level + at % 120 / 1e4}
            yield f"sensors/{device}/{name}", row


@pytest.fixture
def site(start_timed_site):
    with start_timed_site(*SETTINGS) as site:
        yield site


@pytest.fixture
def home(site):
    home = Home(site.broker)
    yield home
    disconnect(home.client)


def test_entities_appear_and_a_dead_sensor_makes_its_own_unavailable(site, home):
    def shows(**expected):
        expected["Ventilation demand"] = "auto"
        wanted = {(NAME, name): state for name, state in expected.items()}
        site.until(lambda: home.states() == wanted, what=home.states)

    site.send(readings(NAME, 0, 600, co2=900, pm10=12, made_up=1))
    shows(CO2="900.006", PM10="12.006", Limits="on_track")
    site.send(readings(NAME, 600, 4200, co2=900, pm10=12))
    shows(CO2="900.006", PM10="12.006", Limits="within")
    for topic in home.configs():
        assert re.fullmatch(r"homeassistant/sensor/[\w-]+/[\w-]+/config", topic, re.ASCII)
    site.send(readings(NAME, 4200, 6000, pm10=20))
    shows(CO2="unavailable", PM10="20.006", Limits="attention")


def test_a_dead_agent_makes_every_entity_unavailable(start_site):
    with start_site(*SETTINGS) as site:
        home = Home(site.broker)
        site.broker.publish(readings(NAME, 0, 600, co2=900, pm10=12))
        until(lambda: len(home.states()) == 4 and "unavailable" not in home.states().values())
        site.agent.kill()
        until(lambda: set(home.states().values()) == {"unavailable"}, what=home.states)
        disconnect(home.client)


def test_a_stuck_sensor_is_unavailable(site, home):
    stuck = [(t, row | {"co2": 900}) for t, row in readings("bus", 3600, 6 * 3600, co2=900)]
    site.send([*readings("bus", 0, 3600, co2=900), *stuck])
    wanted = {("bus", "CO2"): "unavailable", ("bus", "Limits"): "attention"}
    wanted["bus", "Ventilation demand"] = "auto"
    site.until(lambda: home.states() == wanted, what=home.states)


def test_similar_names_stay_apart_and_a_broker_that_forgot_is_told_again(site):
    site.send([*readings("bus 1", 0, 180, co2=900), *readings("bus_1", 0, 180, co2=900)])
    site.broker.kill()
    site.broker.start()
    home = Home(site.broker)
    site.until(lambda: len({config["unique_id"] for config in home.configs().values()}) == 6)
    disconnect(home.client)
