"""What the agent publishes on MQTT, all retained and all under `airsill/<device>/`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

from airsill.alerts.episode import Episode
from airsill.engine.status import DeviceStatus
from airsill.mqtt.subscriber import Subscriber


def topic(device: str, *levels: str) -> str:
    """Each name stays one level, and none can be a wildcard."""
    return "/".join(["airsill", *(re.sub(r"[/+#\x00-\x1f]", "_", n) for n in (device, *levels))])


def retained_topics(device: str, rules: Iterable[str], agent: str) -> list[str]:
    """All that there can be under a device's name. The `agent` keeps its own two."""
    levels = ["state", "ventilation"] + ([] if device == agent else ["agent", "health"])
    alerts = [topic(device, "alert", rule) for rule in rules]
    return alerts + [topic(device, level) for level in levels]


class MqttPublisher:
    """While the broker is away or slow, only the latest word on each topic waits.

    `other_topics` gives those elsewhere that go when a device is forgotten.
    """

    def __init__(
        self,
        subscriber: Subscriber,
        name: str,
        episodes: Iterable[Episode],
        other_topics: Callable[[str], Iterable[str]] = lambda _: (),
    ) -> None:
        self._other_topics = other_topics
        self._subscriber, self._name = subscriber, name
        self._shown: dict[str, Episode] = {}
        self._unsent: dict[str, bytes] = {}
        self._states: dict[str, bytes] = {}
        self.alerts(episodes)

    @property
    def is_delivered(self) -> bool:
        return not self._unsent and self._subscriber.is_delivered

    def reconnected(self) -> None:
        """The broker may have lost what it retained."""
        alerts = {name: _document(episode) for name, episode in self._shown.items()}
        withdrawn = {name: b"" for name, payload in self._unsent.items() if not payload}
        self._unsent = {topic(self._name, "agent"): b"online", **withdrawn, **alerts}
        self._states = dict.fromkeys(self._states, b"")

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
        published = self._states.keys() | {episode.device for episode in self._shown.values()}
        if gone := published - {status.device for status in devices}:
            self.withdraw(gone)
        for status in devices:
            self.alerts(filter(self._has_moved_on, status.alerts))
            payload = msgspec.json.encode(status)
            if payload != self._states.get(status.device) and self._subscriber.publish(
                topic(status.device, "state"), payload, qos=0
            ):
                self._states[status.device] = payload

    def withdraw(self, devices: set[str]) -> None:
        """An empty message removes what the broker has retained of a forgotten device."""
        rules: dict[str, list[str]] = {device: [] for device in devices}
        for name in [name for name, episode in self._shown.items() if episode.device in devices]:
            episode = self._shown.pop(name)
            rules[episode.device].append(episode.rule)
        for device in devices:
            self._states.pop(device, None)
            own = retained_topics(device, rules[device], self._name)
            self._unsent |= dict.fromkeys((*own, *self._other_topics(device)), b"")

    def _has_moved_on(self, episode: Episode) -> bool:
        """An open early warning keeps up with its forecast, and any alert with its upkeep."""
        shown = self._shown.get(topic(episode.device, "alert", episode.rule))
        return bool(shown and shown.id == episode.id and _news(shown) != _news(episode))

    def health(self, figures: Mapping[str, float | str], time: float) -> None:
        payload = msgspec.json.encode({"time": time, **figures})
        self._subscriber.publish(topic(self._name, "health"), payload, qos=0)


def _news(episode: Episode) -> tuple[str, bool, bool]:
    return episode.message, episode.acknowledged, episode.silenced


def _is_history(episode: Episode, shown: Episode) -> bool:
    """A late backlog can bring a whole past episode. On a display, it would clear a firing one."""
    return shown.end is None and episode.id != shown.id and episode.start < shown.start


def _document(episode: Episode) -> bytes:
    return msgspec.json.encode({"state": episode.state, **msgspec.structs.asdict(episode)})
