"""MQTT discovery: each device and what it measures appear in Home Assistant by themselves."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import msgspec

from airsill.cabin.demand import Mode
from airsill.config import HomeAssistant
from airsill.core.quantities import QUANTITIES
from airsill.engine.status import DeviceStatus
from airsill.mqtt.subscriber import Subscriber
from airsill.outputs.mqtt import topic

# Only these are announced, so no name that a sensor made up ends up in a template.
DEVICE_CLASSES = {
    "co2": "carbon_dioxide",
    "co": "carbon_monoxide",
    "no": "nitrogen_monoxide",
    "no2": "nitrogen_dioxide",
    "so2": "sulphur_dioxide",
    "o3": "ozone",
    "nox": None,
    "h2s": None,
    "pm1": "pm1",
    "pm25": "pm25",
    "pm10": "pm10",
    "temperature": "temperature",
    "rh": "humidity",
    "pressure": "atmospheric_pressure",
}
# States are repeated and not retained, so that none outlives an agent that hangs.
REPEAT_S, EXPIRE_S = 10.0, 120
LIMITS = "limits"
VENTILATION = "ventilation"
# Home Assistant ignores a word that is not among these, and would go on showing the last one.
OPTIONS = ("exceeded", "attention", "off_duty", "on_track", "within")


class HomeAssistantDiscovery:
    def __init__(self, subscriber: Subscriber, agent: str, prefix: str) -> None:
        self._subscriber, self._agent, self._prefix = subscriber, agent, prefix
        self._connections = 0
        self._announced: set[tuple[str, str]] = set()
        self._states: dict[str, tuple[bytes, float]] = {}

    def publish(self, devices: Sequence[DeviceStatus], now: float) -> None:
        """What the broker does not take now is tried again with the next status."""
        if self._connections != self._subscriber.connections:
            self._connections, self._announced = self._subscriber.connections, set()
        if gone := self._states.keys() - {status.device for status in devices}:
            self._announced = {one for one in self._announced if one[0] not in gone}
            self._states = {name: one for name, one in self._states.items() if name not in gone}
        for status in devices:
            for name in _entities(status):
                entity = status.device, name
                if entity not in self._announced and self._announce(*entity):
                    self._announced.add(entity)
            payload = msgspec.json.encode(_state(status))
            last, sent = self._states.setdefault(status.device, (b"", 0.0))
            due = payload != last or abs(now - sent) >= REPEAT_S
            if due and self._subscriber.publish(
                _topic(status.device), payload, qos=0, retain=False
            ):
                self._states[status.device] = payload, now

    def _announce(self, device: str, name: str) -> bool:
        node = f"airsill_{_id(device)}"
        present = f"{{{{ 'online' if '{name}' in value_json else 'offline' }}}}"
        config = _description(name) | {
            "unique_id": f"{node}_{name}",
            "state_topic": _topic(device),
            "value_template": f"{{{{ value_json.get('{name}') }}}}",
            "expire_after": EXPIRE_S,
            "availability_mode": "all",
            "availability": [
                {"topic": topic(self._agent, "agent")},
                {"topic": _topic(device), "value_template": present},
            ],
            "device": {"identifiers": [node], "name": device, "manufacturer": "Airsill"},
            "origin": {"name": "Airsill"},
        }
        where = _config_topic(self._prefix, device, name)
        return self._subscriber.publish(where, msgspec.json.encode(config), qos=1)


def discovery_topics(settings: HomeAssistant | None, device: str) -> list[str]:
    """Of every entity that a device can have. An empty message on one removes its entity."""
    if settings is None:
        return []
    names = LIMITS, VENTILATION, *DEVICE_CLASSES
    return [_config_topic(settings.prefix, device, name) for name in names]


def _config_topic(prefix: str, device: str, name: str) -> str:
    return f"{prefix}/sensor/airsill_{_id(device)}/{name}/config"


def _entities(status: DeviceStatus) -> Iterator[str]:
    yield LIMITS
    if status.demand:
        yield VENTILATION
    yield from (n for sensor in status.sensors for n in sensor.quantities if n in DEVICE_CLASSES)


def _state(status: DeviceStatus) -> dict[str, Any]:
    """An entity that is left out becomes unavailable, and one that is None becomes unknown."""
    air, word = status.trusted_air, status.standing
    values: dict[str, Any] = {name: air[name] for name in DEVICE_CLASSES if name in air}
    if status.demand:
        values[VENTILATION] = status.demand.mode
    return values if word == "stale" else values | {LIMITS: word if word in OPTIONS else None}


def _description(name: str) -> dict[str, Any]:
    if name == LIMITS:
        return {"name": "Limits", "device_class": "enum", "options": OPTIONS}
    if name == VENTILATION:
        return {"name": "Ventilation demand", "device_class": "enum", "options": get_args(Mode)}
    about = QUANTITIES[name]
    return {
        "name": about.label,
        "device_class": DEVICE_CLASSES[name],
        "unit_of_measurement": about.unit,
        "state_class": "measurement",
        "suggested_display_precision": 0 if name == "co2" else 1,
    }


def _id(device: str) -> str:
    """Discovery allows few characters in an id, and two names must never share one."""
    return hashlib.blake2s(device.encode(), digest_size=8).hexdigest()


def _topic(device: str) -> str:
    return topic(device, "home-assistant", _id(device))
