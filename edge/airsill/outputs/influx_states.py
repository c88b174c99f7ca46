"""How things are now, as InfluxDB points. They are repeated, so a query need not look far back."""

from collections.abc import Iterable, Sequence
from typing import get_args

from airsill.alerts.actions import can_be_silenced
from airsill.alerts.episode import Episode
from airsill.alerts.incidents import leading
from airsill.core.time import DAY_S, HOUR_S
from airsill.engine.status import DeviceStatus, Standing
from airsill.influx.line_protocol import Fields, field_set, line, series
from airsill.outputs.delivery import Chunk
from airsill.outputs.influx_points import alert_tags, gravity_number
from airsill.storage.schema import ALERTS, FIGURES, INFLUX

MINUTE_S = 60
# Made-up names must not be repeated for ever. Past so many, only the firing ones are.
MAX_SERIES = 50_000
# Grafana gives up on a rule if one of its queries is empty, so every point has these.
NOT_FIRING = field_set({"firing": 0, "notify": 0, "start": 0})


class AlertStatePoints:
    """Whether each rule that has ever fired is firing: when that changes, and otherwise hourly.

    These points have no time, so InfluxDB dates them as they arrive. The last one sent is then the
    newest, however late it comes and whatever a vehicle's clock does.
    """

    def __init__(self) -> None:
        # Per series: the id of the episode last stated as open, and whether it was muted.
        # "" is for no episode, and None for a series that is yet to be stated.
        self._stated: dict[bytes, str | None] = {}
        self._hour: float | None = None

    def note(self, episodes: Iterable[Episode]) -> None:
        """Their rules have fired, even if no status shows it."""
        for episode in episodes:
            self._stated.setdefault(_series(episode), None)

    def take_due(self, devices: Sequence[DeviceStatus], now: float) -> list[Chunk]:
        firing = {_series(episode): episode for status in devices for episode in status.alerts}
        muted = {episode.id for status in devices for episode in _muted(status)}
        ids = dict.fromkeys(self._stated, "")
        ids |= {head: one.id + " muted" * (one.id in muted) for head, one in firing.items()}
        hour = now // HOUR_S
        due = [head for head in ids if hour != self._hour or ids[head] != self._stated.get(head)]
        self._stated.update(ids)
        if len(self._stated) > MAX_SERIES:
            self._stated = {head: stated for head, stated in self._stated.items() if stated}
        self._hour = hour
        lines = b"".join(head + _state(firing.get(head), muted) + b"\n" for head in due)
        return [Chunk(INFLUX, ALERTS, lines)] if lines else []


def _series(episode: Episode) -> bytes:
    return series("alert_state", alert_tags(episode))


def _muted(status: DeviceStatus) -> list[Episode]:
    """The open alerts of which nobody is to be reminded."""
    is_silenced = status.silence is not None
    return [e for e in status.alerts if e.acknowledged or (is_silenced and can_be_silenced(e))]


def _state(episode: Episode | None, muted: set[str]) -> bytes:
    if episode is None:
        return NOT_FIRING
    fields: Fields = {
        "firing": 1,
        "notify": episode.id not in muted,
        "id": episode.id,
        "start": round(episode.start * 1000),
        "gravity": gravity_number(episode),
        "message": episode.message,
        "advice": episode.advice,
    }
    return field_set(fields)


class StandingPoints:
    """A device's standing in each minute of its own stamps, rewritten if it changes."""

    def __init__(self) -> None:
        self._written: dict[str, tuple[int, str]] = {}

    def take_due(self, devices: Sequence[DeviceStatus]) -> list[Chunk]:
        lines = []
        for forgotten in self._written.keys() - {status.device for status in devices}:
            del self._written[forgotten]
        for status in devices:
            if status.time is None:
                continue
            minute = int(status.time // MINUTE_S * MINUTE_S)
            before = self._written.get(status.device, (minute, ""))
            if before != (minute, status.standing):
                self._written[status.device] = minute, status.standing
                lines += _withdrawals(status.device, minute, before[0])
                lines.append(_standing(status, minute))
        return [Chunk(INFLUX, FIGURES, b"".join(lines))] if lines else []


def _withdrawals(device: str, minute: int, last_written: int) -> list[bytes]:
    """After a clock is set back, what was written for later minutes would pass for newer."""
    later = range(minute + MINUTE_S, min(last_written, minute + int(DAY_S)) + 1, MINUTE_S)
    fields: Fields = {"standing": "unknown", "reason": "The clock was set back", "rank": 0}
    return [line("standing", {"device": device}, fields, time) for time in later]


def _standing(status: DeviceStatus, time: float) -> bytes:
    readings = (sensor.last for sensor in status.sensors if sensor.last is not None)
    heard = max(readings, default=None)
    fields: Fields = {
        "standing": status.standing,
        "reason": status.reason,
        "rank": 1 + get_args(Standing).index(status.standing),
        "incidents": len(leading(status.alerts)),
        "off_duty": status.off_duty,
        "heard": heard and round(heard * 1000),
    }
    return line("standing", {"device": status.device}, fields, time)
