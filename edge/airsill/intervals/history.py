"""A device's recent intervals, with running totals that make any window one subtraction."""

import math
import mmap
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from airsill.core.arrays import Floats, Ints
from airsill.core.intervals import DOUBTED, GAP, MISSED, OFF_DUTY, SATURATED, Intervals, gaps
from airsill.core.quantities import quantity, split_column
from airsill.core.resample import join, paste
from airsill.intervals.sparse import SparseIntervals

# Bounds the temporary arrays.
ROWS_TOTALLED_AT_ONCE = 1024
# A history of so many rows is packed between uses, if less than this share of it was measured.
PACKED_FROM_ROWS = 512
PACKED_BELOW = 1 / 16
COUNTED = np.array([SATURATED, DOUBTED, OFF_DUTY, MISSED], np.int16)


class RowCounts(NamedTuple):
    """The rows of a window that have each of `COUNTED`. Those off duty were also unmeasured."""

    saturated: Ints
    doubted: Ints
    off_duty: Ints
    missed: Ints


class History:
    """`grid` may reach beyond the closed intervals. `totalled` names the columns with windows.

    This is most of an agent's data, so it moves in place, within room for `span_s` or more.
    A view of `grid` is therefore good only until the next `cover`, `put`, `drop` or `pack`.
    """

    def __init__(self, interval_s: float, span_s: float, judged: Collection[str]) -> None:
        self._usual_rows, self._judged = round(span_s / interval_s), judged
        self._moving = threading.Lock()
        self._grid = self._room = gaps(0.0, interval_s, 0, ())
        self._packed: SparseIntervals | None = None
        # The grid that was last found too full to pack.
        self._full: Intervals | None = None
        # The totals are right for so many rows.
        self._summed = 0
        self._reserve(0.0, 0, ())

    @property
    def grid(self) -> Intervals:
        self._unpack()
        return self._grid

    @property
    def is_packed(self) -> bool:
        return self._packed is not None

    def is_judged(self, column: str) -> bool:
        return quantity(column).pollutant or split_column(column)[0] in self._judged

    def cover(self, start: float, end: float, names: tuple[str, ...] = ()) -> None:
        """Make `grid` run over [start, end) and have `names`. It keeps what it held there."""
        old, rows = self.grid, round((end - start) / self.grid.interval_s)
        kept, names = old.between(start, end), tuple(dict.fromkeys(old.names + names))
        with self._moving:
            if names != old.names or rows > len(self._room) or start < old.start:
                self._reserve(start, rows, names)
                self._clear(0, rows)
                paste(kept, self._room)
            else:
                self._slide(start, kept)
                self._clear(len(kept), rows)
            self._grid = self._room.rows(0, rows)

    def drop(self, names: Collection[str]) -> None:
        kept, summed = self.grid.only(set(self.grid.names).difference(names)), self._summed
        with self._moving:
            self._reserve(kept.start, len(kept), kept.names)
            paste(kept, self._room)
            self._grid = self._room.rows(0, len(kept))
        self.total(kept.start, kept.start + summed * kept.interval_s)

    def pack(self) -> None:
        """If it is nearly all gaps, free their memory until its next use."""
        grid = self._grid
        if len(grid) < PACKED_FROM_ROWS or grid is self._full:
            return
        if np.count_nonzero(grid.coverage) >= PACKED_BELOW * grid.coverage.size:
            self._full = grid
            return
        with self._moving:
            self._packed, self._full = SparseIntervals.of(grid), None
            self._grid = self._room = gaps(grid.start, grid.interval_s, 0, grid.names)
            del self._totals, self._counts

    def put(self, piece: Intervals) -> None:
        """Take in stored intervals, in place of any that it holds for their time."""
        if len(piece):
            held = self.grid if len(self.grid) else piece
            self.cover(min(held.start, piece.start), max(held.end, piece.end), piece.names)
            paste(piece, self.grid)
            self._summed = min(self._summed, self.row(piece.start))

    def copy(self, start: float, end: float, names: Collection[str]) -> Intervals:
        """Safe on any thread, although a row may be revised meanwhile."""
        with self._moving:
            grid = self._grid if self._packed is None else self._packed.dense()
            return join([grid.between(start, end).only(names)], start, end, tuple(names))

    def row(self, time: float) -> int:
        return round((time - self.grid.start) / self.grid.interval_s)

    def rows(self, times: Floats) -> Ints:
        return ((times - self.grid.start) / self.grid.interval_s).round().astype(np.int64)

    def total(self, start: float, end: float) -> None:
        """Take in the intervals of [start, end), which have changed. Later totals become void.

        Totals start afresh whenever the grid's start moves, so they cannot drift.
        """
        first = min(self.row(start), self._summed)
        self._summed = self.row(end)
        for row in range(first, self._summed, ROWS_TOTALLED_AT_ONCE):
            part = self.grid.rows(row, min(row + ROWS_TOTALLED_AT_ONCE, self._summed))
            coverage = part.coverage.take(self.columns, axis=1)
            dose = part.mean.take(self.columns, axis=1) * coverage
            totals = self._totals[row : row + len(part) + 1]
            totals[1:, :, 0] = np.where(coverage > 0, dose, 0)
            totals[1:, :, 1] = coverage
            totals.cumsum(axis=0, out=totals)
            flags = part.flags.take(self.columns, axis=1)
            # What was measured always counts, off duty or not.
            flags[coverage > 0] &= ~OFF_DUTY
            counts = self._counts[row : row + len(part) + 1]
            counts[1:] = flags[..., None] & COUNTED > 0
            counts.cumsum(axis=0, out=counts)

    def sums(self, first: Ints, stop: Ints, which: Ints) -> tuple[Floats, Floats]:
        """Over rows [first, stop) of `totalled[which]`: the integral, and the time covered.

        The unit of time is the interval. Rows before the grid are gaps.
        """
        self._unpack()
        sums = self._between(self._totals, first, stop, which)
        return sums[..., 0], sums[..., 1]

    def counts(self, first: Ints, stop: Ints, which: Ints) -> RowCounts:
        self._unpack()
        counts = self._between(self._counts, first, stop, which)
        return RowCounts(counts[..., 0], counts[..., 1], counts[..., 2], counts[..., 3])

    def back_in_service(self, stop: Ints, which: int, rows: int) -> Ints:
        """The latest row from which up to each `stop` there are so many rows in service."""
        self._unpack()
        off_duty = RowCounts(*self._counts[: self._summed + 1, which].T).off_duty
        in_service = np.arange(len(off_duty)) - off_duty
        wanted = in_service[stop] - rows
        first = in_service.searchsorted(wanted, "right") - 1
        return np.asarray(np.where(wanted < 0, wanted, first))

    def back_measured(self, stop: Ints, which: int, rows: int) -> Ints:
        """The earliest row from which up to each `stop` no more than `rows` were covered."""
        self._unpack()
        covered = self._totals[: self._summed + 1, which, 1]
        return np.asarray(covered.searchsorted(covered[stop] - rows - 1e-6))

    def _between(self, totals: NDArray[Any], first: Ints, stop: Ints, which: Ints) -> NDArray[Any]:
        flat, width = totals.reshape(-1, totals.shape[-1]), len(self.totalled)
        at_stop = flat.take(np.maximum(stop, 0) * width + which, axis=0)
        return np.asarray(at_stop - flat.take(np.maximum(first, 0) * width + which, axis=0))

    def _unpack(self) -> None:
        if (packed := self._packed) is not None:
            summed = self._summed
            with self._moving:
                self._reserve(packed.start, len(packed), packed.names)
                self._clear(0, len(packed))
                self._grid = packed.written_into(self._room.rows(0, len(packed)))
                self._packed = None
            self.total(packed.start, packed.start + summed * packed.interval_s)

    def _slide(self, start: float, kept: Intervals) -> None:
        if start > self._room.start:
            self._room, self._summed = structs.replace(self._room, start=start), 0
            for array, part in zip(self._room.arrays, kept.arrays, strict=True):
                # NumPy needs no temporary copy for overlapping arrays if they are flat.
                array.ravel()[: part.size] = part.ravel()

    def _clear(self, first: int, stop: int) -> None:
        for array, gap in zip(self._room.arrays, GAP, strict=True):
            array[first:stop] = gap

    def _reserve(self, start: float, rows: int, names: tuple[str, ...]) -> None:
        self.totalled = tuple(n for n in names if self.is_judged(n))
        self.columns = np.array([names.index(name) for name in self.totalled], np.int64)
        rows = max(2 * rows, self._usual_rows)
        arrays = (_untouched((rows, len(names)), like.dtype) for like in self._grid.arrays)
        self._room = Intervals(start, self._grid.interval_s, names, *arrays)
        self._totals: Floats = _untouched((rows + 1, len(self.totalled), 2), np.dtype(float))
        self._counts = _untouched((rows + 1, len(self.totalled), len(COUNTED)), np.dtype(np.int32))
        self._summed = 0


def _untouched(shape: tuple[int, ...], kind: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that take memory only where they are written, and not 2 MB at a time."""
    pages = mmap.mmap(-1, max(math.prod(shape) * kind.itemsize, 1), access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Only Linux has huge pages, and not every build.
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.ndarray(shape, kind, pages)
