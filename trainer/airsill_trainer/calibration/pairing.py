"""A sensor and its reference as pairs of means, and the offset between their clocks."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import SATURATED, STUCK
from airsill.core.readings import Block
from airsill.core.time import HOUR_S, format_duration, iso
from airsill.errors import InputError
from airsill.intervals.averaging import to_intervals
from airsill_trainer.datasets.recording import usual_step
from airsill_trainer.metrics import correlation, ranks

LEAST_COVERAGE = 0.75
# The longest of these that gives enough pairs is used.
INTERVALS_S = (HOUR_S, 900.0, 300.0)
ENOUGH_PAIRS = 48
FEWEST_PAIRS = 24
LEAST_OVERLAP_S = 12 * HOUR_S
FINEST_S = 60.0
MOST_OFFSET_S = 14 * HOUR_S
# A shift is believed if it gives this correlation, and leaves at most this share of the misfit.
SHIFTED_CORRELATION = 0.7
SHIFTED_MISFIT = 0.75


class Pairs(Struct, frozen=True):
    """Means over the intervals from `times`, on the sensor's clock. A signal can be NaN."""

    times: Floats
    interval_s: float
    reading: Floats
    reference: Floats
    signals: dict[str, Floats]

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: slice | Bools) -> "Pairs":
        signals = {name: values[rows] for name, values in self.signals.items()}
        times, reading, reference = self.times[rows], self.reading[rows], self.reference[rows]
        return Pairs(times, self.interval_s, reading, reference, signals)

    @property
    def correlation(self) -> float:
        return correlation(self.reading, self.reference) if len(self) > 2 else math.nan


def paired(sensor: Sequence[Block], reference: Sequence[Block], name: str) -> tuple[Pairs, float]:
    """The pairs, and by how much the sensor's clock is ahead. Its other columns are signals."""
    step_s = max(_step_s(sensor, name), _step_s(reference, name))
    lengths_s = [s for s in INTERVALS_S if s >= step_s] or [step_s]
    ahead_s = _clock_offset(sensor, reference, name, lengths_s[0])
    for interval_s in lengths_s:
        pairs = _pairs(sensor, _shifted(reference, ahead_s), name, interval_s)
        if len(pairs) >= ENOUGH_PAIRS:
            break
    if len(pairs) < FEWEST_PAIRS or len(pairs) * pairs.interval_s < LEAST_OVERLAP_S:
        raise InputError(
            f"too little overlap: the sensor ({_period(sensor)}) and the reference "
            f"({_period(reference)}) share {len(pairs)} sound mean(s) of "
            f"{format_duration(pairs.interval_s)}. At least {FEWEST_PAIRS} are needed, over "
            f"{format_duration(LEAST_OVERLAP_S)} or more. Check --timezone, or measure for longer."
        )
    return pairs, ahead_s


def means(
    blocks: Sequence[Block], names: Iterable[str], starts: Floats, interval_s: float
) -> dict[str, Floats]:
    """At `starts`, which lie on one grid. NaN where too little was measured, or not soundly."""
    found = {name: np.full(len(starts), np.nan) for name in names}
    grid = to_intervals(blocks, interval_s, starts[0] % interval_s if len(starts) else 0.0)
    sound = (grid.coverage >= LEAST_COVERAGE - 1e-9) & (grid.flags & (STUCK | SATURATED) == 0)
    grid.mean[~sound] = np.nan
    rows = np.rint((starts - grid.start) / interval_s).astype(np.int64)
    inside = (rows >= 0) & (rows < len(grid))
    for name, values in found.items():
        values[inside] = grid.column(name)[rows[inside]]
    return found


def _pairs(
    sensor: Sequence[Block], reference: Sequence[Block], name: str, interval_s: float
) -> Pairs:
    starts = _grid(sensor, reference, name, interval_s, margin_s=0)
    own = means(sensor, {n: None for b in sensor for n in b.names}, starts, interval_s)
    reading, true = own.pop(name), means(reference, [name], starts, interval_s)[name]
    return Pairs(starts, interval_s, reading, true, own).take(~np.isnan(reading + true))


def _grid(
    sensor: Sequence[Block],
    reference: Sequence[Block],
    name: str,
    interval_s: float,
    margin_s: float,
) -> Floats:
    """The intervals of their shared time, which cut none of the longest means in two."""
    own = [block for block in (*reference, *sensor) if name in block.names]
    coarsest = max(own, key=lambda block: block.duration_s or 0)
    offset_s = coarsest.times[0] % min(coarsest.duration_s or 1, interval_s)
    offset_s *= bool(coarsest.duration_s)
    starts, ends = zip(_span(sensor), _span(reference), strict=True)
    first = (max(starts) - margin_s - offset_s) // interval_s * interval_s + offset_s
    return np.arange(first, min(ends) + margin_s, interval_s, dtype=np.float64)


def _clock_offset(
    sensor: Sequence[Block], reference: Sequence[Block], name: str, interval_s: float
) -> float:
    """The shift under which they agree clearly best, or else 0."""
    finer_s = min(_step_s(sensor, name), _step_s(reference, name))
    step_s = math.ceil(finer_s / FINEST_S) * FINEST_S
    starts = _grid(sensor, reference, name, step_s, MOST_OFFSET_S)
    most = int(MOST_OFFSET_S // step_s)
    if len(starts) <= most:
        return 0.0
    # In ranks, or one peak could decide it.
    x, y = (ranks(means(one, [name], starts, step_s)[name]) for one in (sensor, reference))
    by_lag = np.nan_to_num(_lagged_correlations(x, y, most))
    ahead_s = (int(by_lag.argmax()) - most) * step_s
    if not ahead_s:
        return 0.0
    # Noise can hide the gain in short means, and a small shift hardly changes long ones.
    stamped, shifted = (
        _pairs(sensor, _shifted(reference, s), name, interval_s) for s in (0, ahead_s)
    )
    trials = (by_lag[most], by_lag.max()), (stamped.correlation, shifted.correlation)
    return ahead_s if any(_is_clear(*trial) for trial in trials) else 0.0


def _is_clear(before: float, after: float) -> bool:
    """A sensor that mirrors a daily cycle would agree half a day later, but fits no better."""
    misfit = 1 - before**2
    return after >= SHIFTED_CORRELATION and 1 - after**2 < SHIFTED_MISFIT * misfit - 1e-6


def _lagged_correlations(x: Floats, y: Floats, most: int) -> Floats:
    """Of x[i + lag] with y[i], for each lag from -most to most. NaN where few pairs are left."""

    def sums(a: Floats, b: Floats) -> Floats:
        return np.correlate(np.pad(a, most), b)

    has_x, has_y = 1.0 * ~np.isnan(x), 1.0 * ~np.isnan(y)
    x, y = np.nan_to_num(x), np.nan_to_num(y)
    count = sums(has_x, has_y)
    count[count < max(0.8 * count[most], count.max() / 2, FEWEST_PAIRS)] = np.nan
    sum_x, sum_y = sums(x, has_y), sums(has_x, y)
    spreads = (sums(x**2, has_y) - sum_x**2 / count) * (sums(has_x, y**2) - sum_y**2 / count)
    return (sums(x, y) - sum_x * sum_y / count) / np.sqrt(np.where(spreads > 0, spreads, np.nan))


def _shifted(blocks: Sequence[Block], by_s: float) -> list[Block]:
    return [structs.replace(block, times=block.times + by_s) for block in blocks]


def _step_s(blocks: Sequence[Block], name: str) -> float:
    own = (block for block in blocks if name in block.names)
    return max(block.duration_s or usual_step(block.times)[0] for block in own) or FINEST_S


def _span(blocks: Sequence[Block]) -> tuple[float, float]:
    ends = (block.times[-1] + (block.duration_s or 0) for block in blocks)
    return float(min(block.times[0] for block in blocks)), float(max(ends))


def _period(blocks: Sequence[Block]) -> str:
    return " to ".join(iso(time)[:16].replace("T", " ") for time in _span(blocks))
