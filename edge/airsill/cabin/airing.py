"""What a CO2 sensor reads in a bus that has stood empty for hours, and so holds outdoor air."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from airsill.cabin.service import STANDING_M_S
from airsill.cabin.ventilation import Cabin
from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import AVERAGED, COARSE, OFF_DUTY, SATURATED, STUCK, Intervals
from airsill.core.time import DAY_S, HOUR_S
from airsill.intervals.history import History

REST_S = 4 * HOUR_S
# A closed, parked bus is taken to change its air at least so often per hour.
LEAST_AIR_CHANGES = 0.5
# The readings are taken from so long before the end of the rest, to so long after it.
AROUND_S = 300.0
READ_FOR_S = 60.0
# Once the first people have breathed out so much, it is too late to read.
MOST_BREATH_PPM = 20.0
LONGEST_INTERVAL_S = 300.0


class Airing(NamedTuple):
    """At the end of a rest: the reading above outdoor air, and the most that may be old breath."""

    time: float
    excess_ppm: float
    leftover_ppm: float


def airings(
    history: History,
    part: Intervals,
    columns: list[str],
    cabin: Cabin,
    off_duty: Callable[[Floats], Bools],
) -> Iterator[tuple[str, Airing]]:
    """Those of the CO2 `columns` that become known in `part`. Their times are intervals' ends."""
    interval_s = part.interval_s
    if interval_s > LONGEST_INTERVAL_S or not columns:
        return
    around_s = math.ceil(AROUND_S / interval_s) * interval_s
    recent = history.grid.between(part.start - around_s - interval_s, part.end - around_s)
    occupied = _occupied(recent, recent.flags[:, 0] & OFF_DUTY > 0)
    # The history of a bus that has stood for days begins when it wakes.
    has_row_before = recent.start < part.start - around_s
    rows_occupied = np.count_nonzero(occupied)
    if not rows_occupied or (has_row_before and rows_occupied == len(recent)):
        return
    begins = occupied & np.diff(occupied, prepend=False)
    for woke in recent.times[begins & (recent.times >= part.start - around_s)].tolist():
        air = history.copy(woke - DAY_S, woke + around_s, [*columns, "passengers", "speed"])
        before = air.between(air.start, woke)
        used = _occupied(before, off_duty(before.times + interval_s / 2))
        rested = before.times[used].max(initial=air.start) + interval_s
        for column in columns if woke - rested >= REST_S else ():
            level = _level(air.between(woke - around_s, air.end), column, woke, cabin)
            if not math.isnan(level):
                leftover = _leftover(before, column, level, woke)
                time = woke + around_s + interval_s
                yield column, Airing(time, level - cabin.outdoor_co2_ppm, leftover)


def _occupied(air: Intervals, off_duty: Bools) -> Bools:
    """Somebody is taken to be in a bus in service, unless it stands and counts nobody."""
    passengers, speed = air.column("passengers"), air.column("speed")
    stands_empty = (passengers == 0) & (speed <= STANDING_M_S)
    return np.asarray((passengers > 0) | (speed > STANDING_M_S) | ~(off_duty | stands_empty))


def _level(air: Intervals, column: str, woke: float, cabin: Cabin) -> float:
    """The median of the first usable readings. NaN if people were there before them."""
    people = (np.nan_to_num(air.column("passengers")) + 1) * (air.times >= woke)
    breath_ppm = cabin.source_ppm_h(people) * air.interval_s / HOUR_S
    flags, means = air.flags[:, air.names.index(column)], air.column(column)
    # A mean holds all the breath of its interval. A spot reading may be from before it.
    breathed_ppm = breath_ppm.cumsum() - breath_ppm * (flags & AVERAGED == 0)
    sound = ~np.isnan(means) & (flags & (STUCK | SATURATED | COARSE) == 0)
    first = means[sound & (breathed_ppm <= MOST_BREATH_PPM)]
    first = first[: math.ceil(READ_FOR_S / air.interval_s)]
    return float(np.median(first)) if len(first) else math.nan


def _leftover(before: Intervals, column: str, level: float, woke: float) -> float:
    """Of the CO2 that was last read `REST_S` ago or earlier, if the bus stayed closed."""
    early = before.between(before.start, woke - REST_S)
    rows = np.flatnonzero(~np.isnan(early.column(column)))
    if not len(rows):
        return 0.0
    fallen_ppm = max(early.column(column).item(rows[-1]) - level, 0.0)
    hours = (woke - early.times.item(rows[-1])) / HOUR_S
    return fallen_ppm / math.expm1(LEAST_AIR_CHANGES * hours)
