"""What the agent publishes on MQTT, all retained and all under `airsill/<device>/`."""

import re
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from airsill.alerts.episode import Episode
from airsill.engine.status import DeviceStatus
from airsill.mqtt.subscriber import Subscriber


def topic(device: str, *levels: str) -> str:
    """Each name stays one level, and none can be a wildcard."""
    return "/".join(["airsill", *(re.sub(r"[/+#\x00-\x1f]", "_", n) for n in (device, *levels))])


class MqttPublisher:
    """While the broker is away or slow, only the latest word on each topic waits."""

    def __init__(self, subscriber: Subscriber, name: str, episodes: Iterable[Episode]) -> None:
        self._subscriber, self._name = subscriber, name
        self._shown: dict[str, Episode] = {}
        self._unsent: dict[str, bytes] = {}
        self._states: dict[str, bytes] = {}
        self.alerts(episodes)

    def reconnected(self) -> None:
        """The broker may have lost what it retained."""
        alerts = {name: _document(episode) for name, episode in self._shown.items()}
        self._unsent, self._states = {topic(self._name, "agent"): b"online", **alerts}, {}

    def alerts(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            name, payload = topic(episode.device, "alert", episode.rule), _document(episode)
            if name in self._shown and _is_history(episode, self._shown[name]):
                continue
            self._shown[name] = episode
            self._unsent.pop(name, None)
            if not self._subscriber.publish(name, payload, qos=1):
                self._unsent[name] = payload

    def catch_up(self) -> None:
        while self._unsent:
            name, payload = next(iter(self._unsent.items()))
            if not self._subscriber.publish(name, payload, qos=1):
                return
            del self._unsent[name]

    def states(self, devices: Sequence[DeviceStatus]) -> None:
        if gone := self._states.keys() - {status.device for status in devices}:
            self._withdraw(gone)
        for status in devices:
            self.alerts(filter(self._has_moved_on, status.alerts))
            payload = msgspec.json.encode(status)
            if payload != self._states.get(status.device) and self._subscriber.publish(
                topic(status.device, "state"), payload, qos=0
            ):
                self._states[status.device] = payload

    def _withdraw(self, devices: set[str]) -> None:
        """An empty message removes what the broker has retained of a forgotten device."""
        for device in devices:
            del self._states[device]
            self._unsent[topic(device, "state")] = b""
        for name in [name for name, episode in self._shown.items() if episode.device in devices]:
            del self._shown[name]
            self._unsent[name] = b""

    def _has_moved_on(self, episode: Episode) -> bool:
        """An open early warning keeps up with its forecast."""
        shown = self._shown.get(topic(episode.device, "alert", episode.rule))
        return bool(shown and shown.id == episode.id and shown.message != episode.message)

    def health(self, figures: Mapping[str, float | str], time: float) -> None:
        payload = msgspec.json.encode({"time": time, **figures})
        self._subscriber.publish(topic(self._name, "health"), payload, qos=0)


def _is_history(episode: Episode, shown: Episode) -> bool:
    """A late backlog can bring a whole past episode. On a display, it would clear a firing one."""
    return shown.end is None and episode.id != shown.id and episode.start < shown.start


def _document(episode: Episode) -> bytes:
    return msgspec.json.encode({"state": episode.state, **msgspec.structs.asdict(episode)})
