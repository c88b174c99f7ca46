"""A model's inputs, computed from intervals. The trainer and the agent share this code.

A feature of an interval reads that interval and earlier ones only. Nothing here is fitted.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Literal

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Floats
from airsill.core.intervals import COARSE, STUCK, Intervals
from airsill.core.quantities import OUTDOOR, quantity
from airsill.core.resample import join
from airsill.core.time import DAY_S
from airsill.core.units import Unit

MIN_COVERAGE = 0.5
CYCLES_S = {"hour": DAY_S, "weekday": 7 * DAY_S, "month": 365.2425 * DAY_S}
Columns = Mapping[str, Floats]
# In place of a neighbour's name: the mean of those that were heard. No MQTT topic can hold it.
NEARBY = "+"
Kind = Literal[
    "value",
    "level",
    "change",
    "excess",
    "swing",
    "east",
    "north",
    "sin",
    "cos",
    "weekend",
    "offset",
    "apart",
    "heard",
]


class Feature(Struct, frozen=True, omit_defaults=True):
    """One column of a model's input.

    value    the quantity `steps` intervals ago, in the unit that the model was trained in
    level    the quantity now, on the scale of `level()`
    change   its level now less its level `steps` intervals ago
    excess   its level now less the mean level of the last `steps` intervals
    swing    the mean size of its last `steps` changes from one interval to the next
    east, north   a component of the wind whose direction is `name`, times its `speed` if named
    sin, cos      the phase of the cycle `name`, by the local clock
    weekend       1 on Saturday and Sunday

    With a `neighbour`, the level is that device's, and there are three more kinds:

    offset   its level less this device's
    apart    its level less the mean of the neighbours
    heard    the share of the neighbours that have a value
    """

    kind: Kind
    name: str
    steps: int = 0
    speed: str = ""
    neighbour: str = ""

    @property
    def reads(self) -> tuple[str, ...]:
        """The quantities of its own device that it is computed from."""
        if self.neighbour or self.kind in ("sin", "cos", "weekend"):
            return ()
        return (self.name, self.speed) if self.speed else (self.name,)


def sources(intervals: Intervals, names: Iterable[str]) -> Intervals:
    """The columns that `measured` reads: `names`, and the other levels of their categories."""
    groups = {name.partition(":")[0] for name in names}
    return intervals.only([name for name in intervals.names if name.partition(":")[0] in groups])


def measured(intervals: Intervals, names: Iterable[str]) -> dict[str, Floats]:
    """The means that a model may use: NaN if thinly covered, or if the sensor has frozen."""
    # Hourly means that rest at a detection limit for days look frozen, but are measurements.
    frozen = intervals.flags & (STUCK | COARSE) == STUCK
    usable = (intervals.coverage >= MIN_COVERAGE) & ~frozen
    present = dict(zip(intervals.names, np.where(usable, intervals.mean, np.nan).T, strict=True))
    columns = {}
    for name in names:
        column = present.get(name, np.full(len(intervals), np.nan))
        group, is_level, _ = name.partition(":")
        if is_level:
            # A level that was not reported is off, as long as another one was reported.
            levels = [other.startswith(f"{group}:") for other in intervals.names]
            column = np.where(np.isnan(column) & usable[:, levels].any(axis=1), 0.0, column)
        columns[name] = column
    return columns


def of_neighbour(intervals: Intervals, name: str, grid: Intervals) -> Floats:
    """A neighbour's usable means of one quantity, in the rows of `grid`."""
    aligned = join([intervals.only([name])], grid.start, grid.end)
    return measured(aligned, [name])[name]


def compute(
    features: Sequence[Feature],
    columns: Columns,
    units: Mapping[str, Unit],
    times: Floats,
    zone: tzinfo,
    neighbours: Columns,
) -> Floats:
    """A row per interval and a column per feature; NaN where what it needs is missing.

    `columns` are in stored units, and so are `neighbours`: the target, by device. Calendar terms
    describe `times`.
    """
    local = _local(times, zone)
    levels = {name: level(name, values) for name, values in columns.items()}
    target = next((feature.name for feature in features if feature.neighbour), "")
    nearby = _neighbour_levels(target, neighbours) if target else {}
    table = np.empty((len(times), len(features)))
    for index, feature in enumerate(features):
        if feature.neighbour:
            table[:, index] = _nearby(feature, nearby, levels[feature.name])
        elif not feature.reads:
            table[:, index] = _calendar(feature, local)
        elif feature.kind == "value":
            values = in_unit(columns[feature.name], units[feature.name])
            table[:, index] = lag(values, feature.steps)
        elif feature.kind in ("east", "north"):
            table[:, index] = _wind(feature, columns)
        else:
            table[:, index] = _trend(feature, levels[feature.name])
    # Means reached by way of a finer grid differ in their last bits, which a tree could split on.
    return np.round(table, 9, out=table)


def in_unit(stored: Floats, unit: Unit) -> Floats:
    return (stored - unit.offset) / unit.scale


def is_logged(name: str) -> bool:
    """Concentrations change by factors, so their trends are taken on a log scale."""
    return quantity(name.removeprefix(OUTDOOR)).pollutant


def level(name: str, stored: Floats) -> Floats:
    """log(1 + value) for a concentration, and the value itself otherwise."""
    return np.log1p(np.maximum(stored, 0.0)) if is_logged(name) else stored


def lag(values: Floats, steps: int) -> Floats:
    """Each interval's value `steps` intervals earlier; NaN where there was none."""
    return np.concatenate([np.full(steps, np.nan), values])[: len(values)]


def _trailing_mean(values: Floats, steps: int) -> Floats:
    """The mean of what is present among each interval and the `steps - 1` before it."""
    # Unlike running totals, these sums do not depend on where the history begins.
    present, window = ~np.isnan(values), np.ones(steps)
    total = np.convolve(np.where(present, values, 0.0), window)[: len(values)]
    count = np.convolve(present, window)[: len(values)]
    return total / np.where(count > 0, count, np.nan)


def _trend(feature: Feature, now: Floats) -> Floats:
    match feature.kind:
        case "change":
            return now - lag(now, feature.steps)
        case "excess":
            return now - _trailing_mean(now, feature.steps)
        case "swing":
            return _trailing_mean(np.abs(now - lag(now, 1)), feature.steps)
    return now


def _neighbour_levels(name: str, neighbours: Columns) -> Columns:
    """Each neighbour's level of a quantity, and as `NEARBY` the mean of those that were heard."""
    levels = level(name, np.array(list(neighbours.values())))
    heard = (~np.isnan(levels)).sum(axis=0)
    mean = np.nansum(levels, axis=0) / np.where(heard > 0, heard, np.nan)
    return dict(zip(neighbours, levels, strict=True)) | {NEARBY: mean}


def _nearby(feature: Feature, levels: Columns, own: Floats) -> Floats:
    theirs = levels.get(feature.neighbour, levels[NEARBY])
    match feature.kind:
        case "offset":
            return theirs - own
        case "apart":
            return theirs - levels[NEARBY]
        case "heard":
            heard = [~np.isnan(values) for name, values in levels.items() if name != NEARBY]
            return np.asarray(np.mean(heard, axis=0))
    return _trend(feature, theirs)


def _wind(feature: Feature, columns: Columns) -> Floats:
    """Toward where the wind blows."""
    angle = np.radians(columns[feature.name])
    along = np.sin(angle) if feature.kind == "east" else np.cos(angle)
    return -along * (columns[feature.speed] if feature.speed else 1.0)


def _calendar(feature: Feature, local: Floats) -> Floats:
    if feature.kind == "weekend":
        # The epoch fell on a Thursday.
        return np.where((local // DAY_S + 3) % 7 >= 5, 1.0, 0.0)
    angle = 2 * np.pi * (local / CYCLES_S[feature.name] % 1)
    return np.sin(angle) if feature.kind == "sin" else np.cos(angle)


def _local(times: Floats, zone: tzinfo) -> Floats:
    """What the local clock reads, as seconds since it read 1970."""
    # Clocks change on a quarter hour, so one look-up serves all times within it.
    quarters, which = np.unique(times // 900 * 900, return_inverse=True)
    offsets = (datetime.fromtimestamp(time, zone).utcoffset() for time in quarters.tolist())
    ahead_s: Floats = np.array([offset.total_seconds() if offset else 0 for offset in offsets])
    return times + ahead_s.take(which)
