"""An agent's intervals on one grid for a period, with whatever else was read of their device."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec import structs

from airsill.core.columns import SERVICE, off_duty
from airsill.core.intervals import COARSE, DAILY, SATURATED, Intervals, gaps
from airsill.core.quantities import RAW, split_column
from airsill.core.readings import Block
from airsill.core.resample import join
from airsill.core.spans import Span
from airsill.core.time import HOUR_S, iso
from airsill.errors import InputError
from airsill.intervals.averaging import MAX_CELLS, to_intervals


def on_one_grid(
    stored: Sequence[Intervals], period: Span, others: Sequence[Block] = ()
) -> Intervals | None:
    """None if nothing is stored of the period. The `others` are already cut to it."""
    pieces = [piece for piece in (each.between(*period) for each in stored) if len(piece)]
    if not pieces:
        return None
    interval_s = pieces[-1].interval_s
    pieces = [*_off_duty_before(stored, period[0], interval_s), *pieces]
    beside = [to_intervals(others, interval_s)] if others else []
    start = min(piece.start for piece in pieces + beside) // interval_s * interval_s
    end = math.ceil(max(piece.end for piece in pieces + beside) / interval_s) * interval_s
    names = tuple(dict.fromkeys(name for piece in pieces + beside for name in piece.names))
    if (end - start) / interval_s * len(names) > MAX_CELLS:
        raise InputError(
            f"its intervals run from {iso(start)} to {iso(end)}, which is too many for one "
            "report. Choose a period with --from and --to."
        )
    grid = join((to_be_split(piece, interval_s) for piece in pieces), start, end, names)
    if beside:
        take_greater(grid, join(beside, start, end, names))
    return grid


def flag_saturated(grid: Intervals, full_scale: Mapping[str, float]) -> None:
    """For a range that the agent was not told of."""
    for column, name in enumerate(grid.names):
        level = full_scale.get(split_column(name)[0], math.inf)
        raw = grid.peak[:, grid.names.index(name + RAW) if name + RAW in grid.names else column]
        grid.flags[np.where(np.isnan(raw), grid.peak[:, column], raw) >= level, column] |= SATURATED


def _off_duty_before(
    stored: Iterable[Intervals], start: float, interval_s: float
) -> list[Intervals]:
    """Time off duty is marked where it begins. A period that starts within it needs that mark."""
    if start == -math.inf:
        return []
    before = [part for part in (each.between(-math.inf, start) for each in stored) if len(part)]
    was_off = 0.0
    for piece in sorted(before, key=lambda piece: piece.end):
        was_off = off_duty(piece, was_off).item(-1)
    if was_off <= 0.5:
        return []
    mark = gaps(math.ceil(start / interval_s) * interval_s, interval_s, 1, [SERVICE])
    mark.mean[:] = mark.peak[:] = mark.coverage[:] = 1
    return [mark]


def to_be_split(piece: Intervals, interval_s: float) -> Intervals:
    """A long interval must not pass for the short ones that it is split into."""
    if piece.interval_s <= max(interval_s, HOUR_S / 4):
        return piece
    bits = COARSE | DAILY * (piece.interval_s > HOUR_S)
    return structs.replace(piece, flags=piece.flags | np.int16(bits) * (piece.coverage > 0))


def take_greater(grid: Intervals, other: Intervals) -> None:
    """Where both have measured a quantity, the greater exposure counts."""
    greater = other.mean * other.coverage > grid.mean * grid.coverage
    wins = other.sent & (greater | (grid.coverage == 0))
    peak = np.fmax(grid.peak, other.peak)
    for own, new in zip(grid.arrays, other.arrays, strict=True):
        own[wins] = new[wins]
    grid.peak[:] = peak
