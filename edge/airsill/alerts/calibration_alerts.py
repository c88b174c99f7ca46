"""Notices that a sensor's calibration no longer applies, or lacks one of its signals."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import structs

from airsill.alerts.episode import Episode, episode_id
from airsill.alerts.state import Condition, Rule
from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import Intervals
from airsill.core.labels import text_at
from airsill.core.quantities import quantity, sensor_column
from airsill.core.spans import latest
from airsill.core.time import iso
from airsill.intervals.history import History
from airsill.quality.calibrator import NONE, Calibrator
from airsill.quality.signals import SIGNAL_HOLDS_S, Readings, in_force

# From a time: what has happened to the sensor, and what to do.
Wording = Callable[[float], tuple[str, str]]


def rules(
    device: str,
    history: History,
    part: Intervals,
    firing: Mapping[str, Episode],
    by_sensor: Mapping[str, Sequence[Calibrator]],
    kept: Sequence[Readings],
) -> Iterator[Rule]:
    """The rule of each notice that is open, or could open in `part`, whose readings are `kept`."""
    left_open = {rule: one for rule, one in firing.items() if one.cause == "calibration"}
    ends = part.ends if by_sensor or left_open else np.empty(0)
    for sensor, calibrators in by_sensor.items():
        for calibrator in calibrators:
            twin = sensor_column(calibrator.name, sensor)
            column = twin if twin in part.names else calibrator.name
            values = part.column(column)
            measured = ~np.isnan(values)
            for kind, raised, wording in _faults(calibrator, history, part, column, sensor, kept):
                name = f"{kind}:{calibrator.name}:{sensor}"
                if left_open.pop(name, None) or (raised & measured).any():
                    opening = partial(_episode, device, name, calibrator.name, sensor, wording)
                    condition = Condition(ends, values, raised & measured, measured)
                    yield Rule(name, condition, opening)
    for episode in left_open.values():
        yield _withdrawal(episode, ends)


def _faults(
    calibrator: Calibrator,
    history: History,
    part: Intervals,
    column: str,
    sensor: str,
    kept: Sequence[Readings],
) -> Iterator[tuple[str, Bools, Wording]]:
    times = part.last_moments
    places, all_of_them = calibrator.in_force(times), calibrator.calibrations
    first_start = min(one.start if one.since else -math.inf for one in all_of_them)
    yield "calibration", (places == NONE) & (times >= first_start), partial(_lapse, calibrator)
    for name in dict.fromkeys(name for one in all_of_them for name in one.terms):
        # The last entry is for `NONE`.
        needed = np.array([*(name in one.terms for one in all_of_them), False])[places]
        raised = needed & _long_absent(name, history, part, column)
        yield f"calibration-{name}", raised, partial(_lack, name)
        _, stuck = in_force(name, times, sensor, kept)
        yield f"calibration-stuck-{name}", needed & stuck, partial(_stuck, name)


def _long_absent(name: str, history: History, part: Intervals, column: str) -> Bools:
    """Where `column` has gone on without the signal for longer than a signal holds."""
    if not np.isnan(part.column(name)).any():
        return np.zeros(len(part), bool)
    rows, stop = math.ceil(SIGNAL_HOLDS_S / part.interval_s), history.row(part.end)
    recent = history.grid.rows(max(stop - len(part) - rows, 0), stop)
    alone = np.isnan(recent.column(name)) & ~np.isnan(recent.column(column))
    return np.asarray(np.arange(len(alone)) - latest(~alone) >= rows)[-len(part) :]


def _lapse(calibrator: Calibrator, end: float) -> tuple[str, str]:
    time = end - 1e-3
    place = calibrator.chosen(np.array([time])).item()
    # Where none is this sensor's, the last of them is named.
    old = calibrator.calibrations[-1 if place == NONE else place]
    if place != NONE:
        what = f"is not corrected: its calibration {old.name} expired on {iso(old.end)[:10]}"
        return what, "Calibrate it again."
    what = (
        f"is not corrected: it has the serial {text_at(calibrator.serials, time) or 'unknown'}, "
        f"and its calibration ({old.name}) is for {calibrator.serial_of(old)}"
    )
    return what, "Calibrate the new sensor. For one that needs none, write a gain of 1."


def _lack(name: str, _end: float) -> tuple[str, str]:
    what = f"may read too high: its calibration gets no {name}, and assumes the worst"
    return what, f"Check the sensor of {name}."


def _stuck(name: str, _end: float) -> tuple[str, str]:
    what = f"may read too high: {name} no longer changes, so its calibration assumes the worst"
    return what, f"Check the sensor of {name}. It may be wet."


def _episode(
    device: str, rule: str, name: str, sensor: str, wording: Wording, start: float, _value: float
) -> Episode:
    what, advice = wording(start)
    return Episode(
        id=episode_id(device, rule, start),
        device=device,
        cause="calibration",
        rule=rule,
        quantity=name,
        start=start,
        severity="warning" if quantity(name).pollutant else "info",
        message=f"The {quantity(name).label} sensor {sensor} {what}",
        advice=advice,
    )


def _withdrawal(episode: Episode, ends: Floats) -> Rule:
    """Closes the notice of a calibration or a sensor that is gone."""
    never = np.zeros(len(ends), bool)
    condition = Condition(ends, np.zeros(len(ends)), never, ~never)
    closed = structs.replace(episode, outcome="withdrawn")
    return Rule(episode.rule, condition, lambda *_: episode, lambda *_: closed)
