"""How a device's air is now. This is the one place that decides it: displays only show it."""

import math
import operator
import re
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Literal, get_args

import numpy as np
from msgspec import Struct, structs

from airsill.alerts.actions import Action
from airsill.alerts.episode import Episode
from airsill.alerts.incidents import gravity, leading
from airsill.alerts.limit_alerts import without_value
from airsill.alerts.sensor_alerts import FAULTS
from airsill.cabin.demand import NO_READING, Demand
from airsill.core.intervals import DOUBTED, Intervals
from airsill.core.quantities import OF_SENSOR, quantity, sensor_column, split_column
from airsill.core.time import parse_duration
from airsill.engine.calibrating import BySensor, adjustments_at, calibrators_of
from airsill.engine.monitor import Monitor
from airsill.engine.queue import ReadingQueue
from airsill.exposure.limits import FIGURES
from airsill.exposure.verdicts import Result, WindowStats
from airsill.models.prediction import Prediction

# Worst first.
Standing = Literal["exceeded", "stale", "attention", "unknown", "off_duty", "on_track", "within"]
# Only these may be shown as good.
GREEN: tuple[Standing, ...] = ("on_track", "within")
# What a person reads. An exceedance of a critical limit reads "Critical".
HEADLINES: dict[Standing, str] = {
    "exceeded": "Over a limit",
    "stale": "No data",
    "attention": "Needs attention",
    "unknown": "Cannot tell",
    "off_duty": "Off duty",
    "on_track": "Fine so far",
    "within": "Fine",
}
NAMES_LISTED = 4
NOT_CURRENT = "there is no current reading"


class SensorStatus(Struct, frozen=True, kw_only=True):
    """`state` is "ok", or the cause of a notice. `last` is its newest reading's time."""

    name: str
    state: str
    last: float | None
    quantities: tuple[str, ...]
    adjustments: tuple[str, ...]


class DeviceStatus(Struct, frozen=True, kw_only=True):
    """As of `time`, on the device's stamps. `last_seen` is on the agent's clock.

    `air` has the newest interval's means in stored units, and leaves out what is not being
    measured. A calendar limit shows its last complete period, unless the running one is
    already exceeded. `stale` means that nothing current is known. `reason` says in words why
    the device has its `standing`.
    """

    device: str
    standing: Standing = "unknown"
    reason: str = ""
    off_duty: bool = False
    # Measured pollutants that no limit covers.
    unjudged: tuple[str, ...] = ()
    time: float | None
    last_seen: float | None
    stale: bool
    air: dict[str, float]
    results: tuple[Result, ...]
    alerts: tuple[Episode, ...]
    sensors: tuple[SensorStatus, ...]
    predictions: tuple[Prediction, ...]
    ventilation: dict[str, float]
    # The quantities in `air` whose sensor is in doubt.
    doubted: tuple[str, ...] = ()
    # What its ventilation is asked to do. None for a device without a cabin.
    demand: Demand | None = None
    profile: str = "bus"
    # The silence in force, and the acknowledgements of open alerts. Neither changes the standing.
    silence: Action | None = None
    acknowledgements: tuple[Action, ...] = ()

    @property
    def trusted_air(self) -> dict[str, float]:
        """The current means, without those of a sensor in doubt."""
        current = filter(self.is_current, self.air)
        return {name: self.air[name] for name in current if name not in self.doubted}

    @property
    def alarm(self) -> Episode | None:
        """The most urgent of the open alerts about a limit."""
        return _alarm(self.alerts)

    @property
    def is_critical(self) -> bool:
        return self.alarm is not None and self.alarm.severity == "critical"

    @property
    def headline(self) -> str:
        return "Critical" if self.is_critical else HEADLINES[self.standing]

    def is_current(self, quantity: str) -> bool:
        return not self.stale and quantity in self.air

    def standing_of(self, quantity: str) -> Standing:
        return _standing(self, quantity)[0]

    def sensor_state(self, sensor: SensorStatus) -> str:
        """The cause of a notice, "off_duty", "unknown" or "ok".

        A sensor is not "ok" while a notice about it is open, though its newest reading looks sound.
        """
        if sensor.state == "silent" and self.off_duty:
            return "off_duty"
        # The rule of such a notice is its kind, then its quantity, then perhaps its sensor.
        own = {end for name in sensor.quantities for end in (name, f"{name}:{sensor.name}")}
        causes = {alert.cause for alert in self.alerts if alert.rule.partition(":")[2] in own}
        # When nothing at all is heard, the fault may be the broker's. Only a notice says it is not.
        is_unheard = self.stale and "silent" not in causes
        if sensor.state != "ok" and not (sensor.state == "silent" and is_unheard):
            return sensor.state
        if self.stale:
            return "off_duty" if self.off_duty else "unknown"
        for cause in (*FAULTS, "calibration"):
            if cause in causes:
                return cause
        return "clock" if any(one.rule == f"clock:{sensor.name}" for one in self.alerts) else "ok"

    def outdated(self) -> "DeviceStatus":
        """What is left of it when newer readings would not have shown."""
        demand = self.demand and NO_READING
        return _judged(structs.replace(self, stale=True, off_duty=False, demand=demand))


def urgency(alert: Episode) -> tuple[tuple[int, bool], float, float]:
    """By severity, then by the shorter window, as its harm comes sooner, then by the excess."""
    if alert.cause != "limit":
        return gravity(alert), 0.0, 0.0
    window_s = parse_duration(alert.window) if alert.window[:1].isdigit() else 0.0
    return gravity(alert), -window_s, (alert.peak or 0.0) / (alert.limit or 1.0)


def worst_first(devices: Iterable[DeviceStatus]) -> list[DeviceStatus]:
    """By standing, then by the most urgent alert, then by name, with bus-9 before bus-10."""

    def name(status: DeviceStatus) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), status.device)

    def badness(status: DeviceStatus) -> tuple[int, object, bool]:
        alerts = [status.alarm] if status.alarm else status.alerts
        is_high = status.standing == "unknown" and any(map(_is_high, status.results))
        rank = get_args(Standing).index(status.standing)
        return -rank, sorted(map(urgency, alerts))[-1:], is_high

    return sorted(sorted(devices, key=name), key=badness, reverse=True)


class Present(Struct, frozen=True):
    """The part of a status that comes from the history. `flags` go with `air`."""

    columns: tuple[str, ...]
    stale: bool
    air: dict[str, float]
    flags: dict[str, int]
    results: tuple[Result, ...]
    ventilation: dict[str, float]


def device_status(
    monitor: Monitor,
    queue: ReadingQueue,
    present: Present,
    predictions: tuple[Prediction, ...],
    off_duty: bool,
    demand: Demand | None,
) -> DeviceStatus:
    firing, judged = monitor.firing, {limit.quantity for limit in monitor.options.applied}
    air = {name: mean for name, mean in present.air.items() if OF_SENSOR not in name}
    by_sensor = calibrators_of(monitor, queue)
    sensors = (_sensor(name, queue, by_sensor, present) for name in queue.sensors)
    status = DeviceStatus(
        device=monitor.device,
        profile="bus" if monitor.options.parks else "roadside",
        time=_known(monitor.state.closed),
        last_seen=_known(queue.clock.received),
        stale=present.stale,
        off_duty=off_duty,
        doubted=tuple(name for name in air if present.flags[name] & DOUBTED),
        unjudged=tuple(name for name in air if quantity(name).pollutant and name not in judged),
        air=air,
        results=present.results,
        alerts=tuple(firing.values()),
        sensors=tuple(sensors),
        predictions=predictions,
        ventilation=present.ventilation,
        demand=demand,
    )
    return _judged(status)


def _judged(status: DeviceStatus) -> DeviceStatus:
    """Stale is never within: a dead sensor must not look like clean air."""
    results = tuple(
        structs.replace(result, verdict="unknown", on_track=False, reason=NOT_CURRENT)
        if result.verdict != "exceeded" and not status.is_current(result.quantity)
        else result
        for result in status.results
    )
    alerts = tuple(
        structs.replace(one, stale=one.cause == "limit" and not status.is_current(one.quantity))
        for one in status.alerts
    )
    status = structs.replace(status, results=results, alerts=alerts)
    standing, reason = _standing(status, None)
    if status.unjudged and standing in ("unknown", *GREEN):
        uncovered = f"No limit covers {_listed(status.unjudged)}"
        reason = f"{reason}. {uncovered}" if status.results or standing != "unknown" else uncovered
    return structs.replace(status, standing=standing, reason=reason)


def _standing(status: DeviceStatus, name: str | None) -> tuple[Standing, str]:
    """An exceedance stands for as long as its alert is open, also when the sensor has died."""
    results = [result for result in status.results if name in (None, result.quantity)]
    alerts = leading(alert for alert in status.alerts if name in (None, alert.quantity))
    if alarm := _alarm(alert for alert in status.alerts if name in (None, alert.quantity)):
        return "exceeded", without_value(alarm)
    for result in results:
        if result.verdict == "exceeded" and (
            not status.off_duty or status.is_current(result.quantity)
        ):
            return "exceeded", f"{_named(result)} is above its limit"
    if status.off_duty:
        return "off_duty", "The vehicle is off duty"
    if status.stale or (name and not status.is_current(name)):
        return "stale", "There is no current reading"
    for alert in alerts:
        if alert.severity != "info" or alert.cause == "forecast":
            return "attention", alert.message
    for sensor in status.sensors:
        pollutants = [n for n in sensor.quantities if quantity(n).pollutant and name in (None, n)]
        if pollutants and sensor.last is None:
            return "unknown", f"Sensor {sensor.name} has not sent a current reading yet"
    # No limit need cover it: a device is not green while a pollutant that it measured is missing.
    if name is None and (missing := _missing(status)):
        return "unknown", f"There is no current reading of {_listed(missing)}"
    undecided = [result for result in results if result.verdict != "within"]
    for result in sorted(undecided, key=_is_high, reverse=True):
        if not result.on_track:
            return "unknown", f"{_named(result)} cannot be judged: {result.reason}"
    if undecided:
        return "on_track", "Under every limit so far"
    return ("within", "Within every limit") if results else ("unknown", "No limit applies")


def _alarm(alerts: Iterable[Episode]) -> Episode | None:
    return max((one for one in alerts if one.cause == "limit"), key=urgency, default=None)


def _is_high(result: Result) -> bool:
    return result.mean is not None and result.mean > result.limit


def _missing(status: DeviceStatus) -> tuple[str, ...]:
    names = dict.fromkeys(name for sensor in status.sensors for name in sensor.quantities)
    return tuple(name for name in names if quantity(name).pollutant and name not in status.air)


def _listed(names: tuple[str, ...]) -> str:
    """A particle counter alone has dozens of channels."""
    labels = ", ".join(quantity(name).label for name in names[:NAMES_LISTED])
    return f"{labels} and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else labels


def _named(result: Result) -> str:
    figure = FIGURES[result.kind].format(result.window)
    return f"{quantity(result.quantity).label} {figure} ({result.guideline})"


def present(
    monitor: Monitor, last_stats: WindowStats | None, lateness_s: Mapping[str, float], deaf: bool
) -> Present:
    """`last_stats` are those of the newest step. `deaf` means that nobody has been listening."""
    grid, closed = monitor.history.grid, monitor.state.closed
    end = min(closed, grid.end)
    recent = grid.between(end - grid.interval_s - max(lateness_s.values(), default=0.0), end)
    newest = {} if deaf else _newest_rows(recent, lateness_s)
    cells = {name: (row, recent.names.index(name)) for name, row in newest.items()}
    return Present(
        columns=recent.names,
        stale=not newest or not monitor.awake(recent).any(),
        air={name: round(recent.mean.item(cell), 6) for name, cell in cells.items()},
        flags={name: recent.flags.item(cell) for name, cell in cells.items()},
        results=_results(monitor, last_stats, recent, newest) if len(recent) else (),
        ventilation=_ventilation(monitor, closed) if "co2" in newest else {},
    )


def _ventilation(monitor: Monitor, time: float) -> dict[str, float]:
    figures = {name: one.item() for name, one in monitor.ventilation(np.array([time])).items()}
    return {name: round(figure, 4) for name, figure in figures.items() if math.isfinite(figure)}


def _newest_rows(recent: Intervals, lateness_s: Mapping[str, float]) -> dict[str, int]:
    """Per quantity that is being measured: its newest row, counted from the end."""
    if not len(recent):
        return {}
    age = (recent.coverage[::-1] > 0).argmax(axis=0).tolist()
    measured = recent.coverage.max(axis=0).tolist()
    return {
        name: -1 - age[column]
        for column, name in enumerate(recent.names)
        if measured[column]
        and age[column] * recent.interval_s <= lateness_s.get(split_column(name)[0], 0)
    }


def _results(
    monitor: Monitor, stats: WindowStats | None, recent: Intervals, newest: dict[str, int]
) -> tuple[Result, ...]:
    if not (stats and len(stats.times) >= len(recent) and stats.times[-1] == recent.end):
        stats = monitor.stats(recent)
    results = []
    for column, limit in enumerate(stats.limits):
        result = stats.result(monitor.device, newest.get(limit.quantity, -1), column)
        if column in monitor.evaluator.calendar and result.verdict != "exceeded":
            result = monitor.state.finished.get(limit.key, result)
        results.append(result)
    return tuple(results)


def _sensor(name: str, queue: ReadingQueue, by_sensor: BySensor, present: Present) -> SensorStatus:
    sensor = queue.sensors[name]
    names = tuple(sorted(sensor.names))
    twins = (sensor_column(one, name) for one in names)
    columns = [
        twin if twin in present.columns else one for one, twin in zip(names, twins, strict=True)
    ]
    flags = [present.flags[column] for column in columns if column in present.air]
    bits = reduce(operator.or_, flags, 0)
    faults = [cause for cause, fault in FAULTS.items() if bits & fault.flags]
    state = "silent" if not flags else faults[0] if faults else "ok"
    return SensorStatus(
        name=name,
        state=state,
        last=_known(sensor.clock.last),
        quantities=names,
        adjustments=tuple(adjustments_at(sensor.clock.last, name, queue, by_sensor)),
    )


def _known(time: float) -> float | None:
    return time if math.isfinite(time) else None
