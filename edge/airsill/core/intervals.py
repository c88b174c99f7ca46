"""Time-weighted means on a regular grid of intervals, `[start, end)` in UTC."""

import math
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from airsill.core.arrays import Bools, Flags, Floats

# Bits of `Intervals.flags`. They are stored, so none may change its meaning; 2 is no longer used.
SATURATED = 1  # a reading was at full scale, so the mean is a lower bound
STUCK = 4  # the value has stopped changing, and the sensor's resolution does not explain that
COARSE = 8  # from a mean over more than 15 minutes, in which a short peak could hide
DAILY = 16  # from a mean over more than an hour
FAILED = 32  # the sensor sent something that could not be used
AVERAGED = 64  # from a mean, so `peak` is not the highest reading
TOO_LOW = 128  # below zero beyond its noise, or CO2 far below the outdoor level
INCONSISTENT = 256  # far below a finer fraction of PM, which it includes
UNRESPONSIVE = 512  # CO2 that does not answer to the passengers
OFF_DUTY = 1024  # the vehicle was not in service
MISSED = 2048  # nothing was measured, although the vehicle is known to have been in service
# Such readings can show that a limit was exceeded, but not that it was kept.
DOUBTED = STUCK | TOO_LOW | INCONSISTENT | UNRESPONSIVE
UNTRUSTED = DOUBTED | SATURATED
# Means over more than these are `COARSE` and `DAILY`.
COARSE_ABOVE_S = 900.0
DAILY_ABOVE_S = 3600.0
# What each of `Intervals.arrays` holds where nothing was measured.
GAP = (math.nan, 0.0, math.nan, np.int16(0))


class Intervals(Struct, frozen=True):
    """Consecutive intervals: a row each, a column per name. Gaps keep their rows.

    `mean` is over the covered time and `peak` is the highest reading; both are NaN in a gap.
    `coverage` runs from 0 to 1.
    """

    start: float
    interval_s: float
    names: tuple[str, ...]
    mean: Floats
    coverage: Floats
    peak: Floats
    flags: Flags

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def end(self) -> float:
        return self.start + len(self) * self.interval_s

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return self.mean, self.coverage, self.peak, self.flags

    @property
    def sent(self) -> Bools:
        """Where a sensor sent anything, usable or not."""
        return (self.coverage > 0) | (self.flags & FAILED > 0)

    @property
    def times(self) -> Floats:
        """The start of each interval."""
        return self.start + self.interval_s * np.arange(len(self), dtype=np.float64)

    @property
    def ends(self) -> Floats:
        """The end of each interval."""
        return self.times + self.interval_s

    @property
    def last_moments(self) -> Floats:
        """Just before the end of each interval."""
        return self.times + (self.interval_s - 1e-3)

    def column(self, name: str) -> Floats:
        """The means of one quantity; all NaN if it was never measured."""
        if name not in self.names:
            return np.full(len(self), np.nan)
        return self.mean[:, self.names.index(name)]

    def copy(self) -> "Intervals":
        arrays = (array.copy() for array in self.arrays)
        return Intervals(self.start, self.interval_s, self.names, *arrays)

    def only(self, names: Collection[str]) -> "Intervals":
        """A copy of those of `names` that it has."""
        wanted = [name in names for name in self.names]
        arrays = (array[:, wanted] for array in self.arrays)
        return Intervals(self.start, self.interval_s, tuple(compress(self.names, wanted)), *arrays)

    def rows(self, first: int, stop: int) -> "Intervals":
        """A view of rows `first` up to `stop`."""
        part = slice(first, stop)
        return Intervals(
            self.start + first * self.interval_s,
            self.interval_s,
            self.names,
            self.mean[part],
            self.coverage[part],
            self.peak[part],
            self.flags[part],
        )

    def between(self, start: float, end: float) -> "Intervals":
        """A view of the intervals that lie within [start, end)."""
        first = max(0, math.ceil((max(start, self.start) - self.start) / self.interval_s))
        stop = math.floor((min(end, self.end) - self.start) / self.interval_s)
        return self.rows(first, max(first, stop))


def gaps(start: float, interval_s: float, rows: int, names: Sequence[str]) -> Intervals:
    """Intervals in which nothing was measured."""
    arrays: list[Any] = [np.full((rows, len(names)), gap) for gap in GAP]
    return Intervals(start, interval_s, tuple(names), *arrays)
