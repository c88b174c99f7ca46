"""Simulated HVAC controllers, which follow the agent's ventilation demand over MQTT."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from airsill.cabin.demand import Demand
from airsill.config import Mqtt
from airsill.mqtt.client import connect, disconnect
from airsill.outputs.mqtt import topic


class Published(Demand, frozen=True):
    expires: float


class Controllers:
    """Those of some `buses`. Any other bus keeps to its own fan schedule."""

    def __init__(self, buses: Collection[str]) -> None:
        self.buses = buses
        self._heard: dict[str, Published] = {}

    def demand(self, bus: str) -> Demand | None:
        heard = self._heard.get(topic(bus, "ventilation"))
        return heard if heard and time.time() < heard.expires else None

    def hear(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        """Anything that is no demand ends the last one."""
        try:
            self._heard[message.topic] = msgspec.json.decode(message.payload, type=Published)
        except msgspec.DecodeError:
            self._heard.pop(message.topic, None)


@contextmanager
def controllers(broker: Mqtt, buses: Collection[str]) -> Iterator[Controllers]:
    listening = Controllers(buses)
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = listening.hear
    connect(client, broker, ["airsill/+/ventilation"])
    try:
        yield listening
    finally:
        disconnect(client)
