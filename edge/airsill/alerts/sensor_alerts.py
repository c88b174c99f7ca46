"""Notices about the sensors themselves: silent, untrusted, or with a wrong clock."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from airsill.alerts.episode import Cause, Episode, episode_id
from airsill.alerts.state import Condition, Rule
from airsill.cabin.service import STANDING_M_S
from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import (
    INCONSISTENT,
    MISSED,
    OFF_DUTY,
    SATURATED,
    STUCK,
    TOO_LOW,
    UNRESPONSIVE,
    UNTRUSTED,
    Intervals,
)
from airsill.core.quantities import quantity, split_column
from airsill.core.spans import latest
from airsill.core.time import HOUR_S
from airsill.intervals.history import History
from airsill.intervals.twins import sensor_columns, twins_among

# Beside the pollutants, these stand for the climate sensor and the GPS receiver.
ALSO_WATCHED = ("temperature", "lat")
SILENT_INTERVALS = 12
SILENT_AT_MOST_S = 600.0
# A CO2 sensor that calibrates itself drops to within a margin of one level, from far above it.
RESET_TO_PPM = 400.0
RESET_MARGIN_PPM = 10.0
RESET_FROM_PPM = 700.0


class SensorFault(NamedTuple):
    """Its notice is raised by any of `flags`, and ends `keep_firing_for_s` after the last."""

    what: str
    advice: str
    flags: int = 0
    keep_firing_for_s: float = 0.0


FAULTS: dict[Cause, SensorFault] = {
    "silent": SensorFault("sends no usable readings", "Check its power, wiring and connection."),
    "stuck": SensorFault(
        "keeps sending the same value",
        "Restart it, and replace it if that does not help. If it is a coarse sensor in clean "
        "air, declare its resolution.",
        STUCK,
    ),
    "saturated": SensorFault(
        "is at full scale, so the true level may be higher",
        "Treat the air as polluted until it is checked, and look for a dirty inlet.",
        SATURATED,
        300.0,
    ),
    "baseline": SensorFault(
        "may have lost its baseline, and would then read too low",
        "Calibrate it in outdoor air, and switch off any automatic calibration.",
        TOO_LOW,
        HOUR_S,
    ),
    "implausible": SensorFault(
        "reads too low for what else is measured",
        "Compare it with a sensor that you trust, and look for a blocked inlet.",
        INCONSISTENT | UNRESPONSIVE,
        HOUR_S,
    ),
}
EVIDENCE = {
    "co2": "does not answer to the passengers",
    "pm25": "reads far less than PM1, which is part of it",
    "pm10": "reads far less than PM2.5, which is part of it",
}


class Notice(Struct, frozen=True):
    """`column` is a quantity's, or one sensor's where the device has twins."""

    cause: Cause
    column: str

    @property
    def name(self) -> str:
        return ":".join(filter(None, (self.cause, *split_column(self.column))))

    def rule(self, device: str, condition: Condition) -> Rule:
        return Rule(self.name, condition, lambda start, _: self._episode(device, start))

    def _episode(self, device: str, start: float) -> Episode:
        name, sensor = split_column(self.column)
        about, fault = quantity(name), FAULTS[self.cause]
        label = "GPS" if name == "lat" else about.label
        what = EVIDENCE.get(name, fault.what) if self.cause == "implausible" else fault.what
        return Episode(
            id=episode_id(device, self.name, start),
            device=device,
            cause=self.cause,
            rule=self.name,
            quantity=name,
            start=start,
            advice=fault.advice,
            severity="warning" if about.pollutant else "info",
            message=" ".join(filter(None, ("The", label, "sensor", sensor, what))),
        )


class WrongClock(NamedTuple):
    """How far ahead a sensor's clock is, and one of the quantities that it sends."""

    error_s: float
    quantity: str


def rule_names(columns: Collection[str], sensors: Collection[str]) -> set[str]:
    """Of every notice that there could be about them."""
    of_columns = {Notice(cause, column).name for cause in FAULTS for column in columns}
    return of_columns | {f"clock:{sensor}" for sensor in sensors}


def faults(
    history: History, part: Intervals, firing: Collection[str]
) -> Iterator[tuple[Notice, Condition]]:
    """The condition of each notice of distrust that is open, or could open in `part`."""
    co2_sensors = sensor_columns(history.totalled, "co2")
    may_have_reset = any(
        (part.column(name) < RESET_TO_PPM + RESET_MARGIN_PPM).any() for name in co2_sensors
    )
    if not (firing or may_have_reset or (part.flags & UNTRUSTED).any()):
        return
    for name, column in zip(history.totalled, history.columns.tolist(), strict=True):
        flags = part.flags[:, column]
        if twins := twins_among(history.totalled, name):
            # Each twin has notices of its own.
            flags = flags * ~part.only(twins).sent.any(axis=1)
        for cause, fault in FAULTS.items():
            notice, raised = Notice(cause, name), flags & fault.flags > 0
            if cause == "baseline" and name in co2_sensors:
                raised |= _reset(history, part, name)
            if fault.flags and (notice.name in firing or raised.any()):
                yield notice, _condition(part, name, raised, fault.keep_firing_for_s)


def silences(
    history: History,
    part: Intervals,
    firing: Collection[str],
    expected: Callable[[str, Floats], Bools],
    lateness_s: Mapping[str, float],
    lost_from: float,
) -> Iterator[tuple[Notice, Condition]]:
    """The condition of silence, for each column at the times when it is `expected`.

    `lateness_s` adds to the time that a quantity may stay away. Before `lost_from`, a silence of
    the whole device is a pause of its logger: a gap, but no sensor's fault.
    """
    for name in (*history.totalled, *(one for one in ALSO_WATCHED if one in part.names)):
        notice, unmeasured = Notice("silent", name), np.isnan(part.column(name))
        if not (unmeasured.any() or (firing and notice.name in firing)):
            continue
        of_quantity, sensor = split_column(name)
        rows, recent = _waited(history, part, lateness_s.get(of_quantity, 0))
        flags = recent.flags[:, recent.names.index(name)]
        is_expected = expected(name, recent.ends)
        # A parked vehicle may power its tracker alone. One that is driven has somebody in it.
        in_use = (flags & OFF_DUTY == 0) | (recent.column("speed") > STANDING_M_S)
        missing = np.isnan(recent.column(name)) & is_expected & in_use
        missing &= (flags & MISSED > 0) | (recent.times >= lost_from)
        if sensor:
            # When all twins are silent, the quantity's own notice says so.
            missing &= ~np.isnan(recent.column(of_quantity))
        lasted = (np.arange(len(missing)) - latest(~missing))[-len(part) :] >= rows
        calm = ~unmeasured | ~is_expected[-len(part) :]
        yield notice, Condition(part.ends, part.column(name), lasted, calm)


def clocks(
    device: str, part: Intervals, firing: Collection[str], wrong: Mapping[str, WrongClock]
) -> Iterator[Rule]:
    """The rule of each sensor whose clock is wrong, or was."""
    open_notices = (rule.removeprefix("clock:") for rule in firing if rule.startswith("clock:"))
    for sensor in dict.fromkeys((*wrong, *open_notices)):
        raised = np.full(len(part), sensor in wrong)
        condition = Condition(part.ends, np.zeros(len(part)), raised, ~raised)
        yield Rule(f"clock:{sensor}", condition, partial(_clock_episode, device, sensor, wrong))


def _clock_episode(
    device: str, sensor: str, wrong: Mapping[str, WrongClock], start: float, _value: float
) -> Episode:
    clock = wrong[sensor]
    rule, hours = f"clock:{sensor}", abs(clock.error_s) / HOUR_S
    return Episode(
        id=episode_id(device, rule, start),
        device=device,
        cause="clock",
        rule=rule,
        quantity=clock.quantity,
        start=start,
        severity="info",
        message=f"The clock of sensor {sensor} is {round(hours, 1):,g} h "
        f"{'ahead' if clock.error_s > 0 else 'behind'}, so its stamps are being repaired",
        advice="Set its clock to UTC, or set `timezone` to the zone that it keeps.",
    )


def _reset(history: History, part: Intervals, name: str) -> Bools:
    """CO2 that fell to 400 ppm faster than air can change: the sensor has calibrated itself."""
    rows = history.row(part.start) + np.arange(len(part))
    earlier = history.grid.column(name)[np.maximum(rows - 2, 0)]
    at_reset = abs(part.column(name) - RESET_TO_PPM) < RESET_MARGIN_PPM
    return at_reset & (earlier > RESET_FROM_PPM) & (part.interval_s <= 60)


def _waited(history: History, part: Intervals, lateness_s: float) -> tuple[int, Intervals]:
    """How many intervals make a silence, and `part` with twice that many before it."""
    wait_s = min(SILENT_INTERVALS * part.interval_s, SILENT_AT_MOST_S) + lateness_s
    rows, stop = math.ceil(wait_s / part.interval_s), history.row(part.end)
    return rows, history.grid.rows(max(stop - len(part) - 2 * rows, 0), stop)


def _condition(part: Intervals, name: str, raised: Bools, keep_firing_for_s: float) -> Condition:
    values = part.column(name)
    return Condition(part.ends, values, raised, ~np.isnan(values), keep_firing_for_s)
