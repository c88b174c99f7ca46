"""One sensor's recent readings, kept until the intervals that they fall in are settled."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field, structs

from airsill.core.arrays import Bools, Floats
from airsill.core.quantities import DUTY_SIGNALS, quantity
from airsill.core.readings import Block, SensorSpec
from airsill.core.spans import inside
from airsill.core.weighting import GAPS_REMEMBERED, PERIODS_HELD, hold_ends, usual_periods
from airsill.quality.checks import PositionFilter, checked
from airsill.quality.corrections import uncorrected
from airsill.quality.flatline import Flatline
from airsill.quality.signals import CLIMATE, climate_stuck, run_starts

# A reading finds its place, and a duplicate is recognised, among this many before it.
READINGS_KEPT = 128
# A long recording is checked in pieces that fit the processor's cache.
READINGS_AT_ONCE = 1 << 15
# Fewer late readings may be strays with a wrong stamp.
READINGS_IN_A_BACKLOG = 4
# A pollutant that is sent only on change must still show signs of life.
ON_CHANGE_POLLUTANT_HOLD_S = 3600.0
# Ends the name of a sensor's second buffer. No sensor's own name can hold a control character.
LATE = "\nlate"


class Sample(NamedTuple):
    time: float
    value: float


class ReadingBuffer(Struct):
    """Checked readings in stamp order: NaN where a field was not sent, `INVALID` where unusable."""

    spec: SensorSpec
    names: tuple[str, ...] = ()
    times: Floats = field(default_factory=lambda: np.empty(0))
    durations: Floats = field(default_factory=lambda: np.empty(0))
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    positions: PositionFilter = field(default_factory=PositionFilter)
    flatlines: dict[str, Flatline] = {}
    # The readings that intervals before this time depend on are forgotten.
    floor: float = -math.inf
    # Intervals before this time are up to date with these readings.
    settled: float = math.inf
    # It holds readings that came too late for their sensor's own buffer, in any order.
    fills_gaps: bool = False

    @property
    def passive(self) -> bool:
        """Whether its values can outlast the device, and so say nothing of its being awake."""
        only_duty = DUTY_SIGNALS.issuperset(self.names)
        return self.spec.shared or self.max_hold_s == math.inf or only_duty

    @property
    def max_hold_s(self) -> float | None:
        if self.spec.max_hold_s is not None or not self.spec.on_change:
            return self.spec.max_hold_s
        pollutant = any(quantity(name).pollutant for name in self.names)
        return ON_CHANGE_POLLUTANT_HOLD_S if pollutant else math.inf

    @property
    def revises(self) -> bool:
        """Whether its late readings are as good as timely ones: no strays, and no slower log."""
        return len(self.times) >= READINGS_IN_A_BACKLOG and self.max_hold_s is not None

    @property
    def known_hold_s(self) -> float:
        """For stray readings from which the usual period could not be told."""
        period_s = usual_periods(self.times, np.array([len(self.times) - 1]))[0]
        return self.max_hold_s or PERIODS_HELD * float(period_s)

    def add(self, block: Block, durations: Floats | None = None) -> Block:
        """Check and keep the readings, which may be out of order. Returns them as checked."""
        # `add_late` gives late readings their sensor's hold, or takes it away, as it learns more.
        hold_changes = (self.spec.max_hold_s is None) != (block.spec.max_hold_s is None)
        holds_anew = self.fills_gaps and hold_changes
        self.spec = block.spec
        names, values = block.names, checked(block.names, block.values, block.spec)
        if "lat" in names and "lon" in names:
            lat, lon = values[:, names.index("lat")], values[:, names.index("lon")]
            self.positions.check(block.times, lat, lon)
        if durations is None:
            durations = np.full(len(values), block.duration_s or np.nan)
        # The third reading shows the period, and with it how long the first two held.
        learning = len(self.times) < 3 and self.max_hold_s is None and np.isnan(durations[0])
        revised = self.times[:1] if learning or holds_anew else ()
        self.settled = float(min(self.settled, block.times.min(), *revised))
        goes_back = self.fills_gaps and bool((block.times.min() < self.times[-1:]).any())
        self._append(names, block.times, durations, values)
        if goes_back:
            self.floor, self.flatlines = -math.inf, {}
            self._watch_for_flatlines(self.names, self.times, self.durations, self.values)
        else:
            self._watch_for_flatlines(names, block.times, durations, values)
        return Block(block.sensor, names, block.times, values)

    def stuck(self, name: str, times: Floats) -> Bools:
        """Whether the readings of `name` were stuck at each time.

        A flatline that its resolution explains is not believed while another of them is stuck.
        """
        stuck = [span for flatline in self.flatlines.values() for span in flatline.stuck]
        flat = self.flatlines[name].flat if name in self.flatlines else []
        return inside(flat, times) & inside(stuck, times)

    @property
    def was_stuck(self) -> bool:
        return any(flatline.stuck for flatline in self.flatlines.values())

    def _watch_for_flatlines(
        self, names: tuple[str, ...], times: Floats, durations: Floats, values: Floats
    ) -> None:
        if (times[1:] < times[:-1]).any():
            order = times.argsort(kind="stable")
            times, durations, values = times[order], durations[order], values[order]
        for first in range(0, len(times), READINGS_AT_ONCE):
            rows = slice(first, first + READINGS_AT_ONCE)
            self._follow_flatlines(names, times[rows], durations[rows], values[rows])

    def _follow_flatlines(
        self, names: tuple[str, ...], times: Floats, durations: Floats, values: Floats
    ) -> None:
        for name in names:
            if not quantity(name).pollutant:
                continue
            flatline = self.flatlines.get(name) or self.flatlines.setdefault(name, Flatline())
            # A correction for humidity would make a dead sensor look alive.
            sent = self._as_sent(names, values, name)
            rows = np.isfinite(sent) & (times > flatline.last_time)
            if rows.any():
                declared = self.spec.resolution.get(name)
                flatline.follow(name, times[rows], durations[rows], sent[rows], declared)

    def _as_sent(self, names: tuple[str, ...], values: Floats, name: str) -> Floats:
        if name in self.spec.corrected:
            return uncorrected(names, values, name)
        return values[:, names.index(name)]

    def _append(
        self, names: tuple[str, ...], times: Floats, durations: Floats, values: Floats
    ) -> None:
        kept = len(self.times)
        if not kept and not self.names:
            # A whole recording may come at once, and `checked` has copied it already.
            self.names, self.values = names, values
        elif names == self.names:
            self.values = np.concatenate((self.values, values))
        else:
            self.names = tuple(dict.fromkeys(self.names + names))
            wide = np.full((kept + len(times), len(self.names)), np.nan)
            wide[:kept, : self.values.shape[1]] = self.values
            wide[kept:, [self.names.index(name) for name in names]] = values
            self.values = wide
        self.times = np.concatenate((self.times, times))
        self.durations = np.concatenate((self.durations, durations))
        if (self.times[1:] < self.times[:-1]).any():
            order = self.times.argsort(kind="stable")
            self.times, self.durations = self.times[order], self.durations[order]
            self.values = self.values[order]

    def holds(self, block: Block) -> bool:
        """Whether the one reading in `block` is here already."""
        names, values = block.names, checked(block.names, block.values, block.spec)
        rows = self.values[self.times == block.times[0]]
        if not len(rows) or not set(names) <= set(self.names):
            return False
        rows = np.column_stack([self._as_sent(self.names, rows, name) for name in names])
        # A sound value may have been refused for when it came: in a warm-up, or after a jump.
        may_be_refused = [bool(block.spec.warm_up_s) or name in ("lat", "lon") for name in names]
        same = (rows == values) | (np.isinf(rows) & may_be_refused)
        return bool(same.all(axis=1).any())

    def spans(
        self, names: tuple[str, ...], values: Floats, start: float, end: float
    ) -> Iterator[tuple[tuple[str, ...], Floats, Floats, Floats, Floats]]:
        """Names, times, hold ends, durations and values, per set of columns sent together.

        `values` belong to the first of this buffer's readings; see `rows_before`.
        """
        sent = ~np.isnan(values)
        whole = np.asarray(sent.all(axis=0))
        times, durations = self.times[: len(values)], self.durations[: len(values)]
        if whole.any():
            ends = self._hold_ends(times, durations, start, end)
            together = tuple(name for name, w in zip(names, whole.tolist(), strict=True) if w)
            yield together, times, ends, durations, values if whole.all() else values[:, whole]
        for column in np.flatnonzero(~whole):
            if (rows := sent[:, column]).any():
                own_times, own_durations = times[rows], durations[rows]
                ends = self._hold_ends(own_times, own_durations, start, end)
                yield (names[column],), own_times, ends, own_durations, values[rows, column, None]

    def _hold_ends(self, times: Floats, durations: Floats, start: float, end: float) -> Floats:
        if not self.fills_gaps or self.spec.on_change:
            return hold_ends(times, durations, self.max_hold_s, start, end)
        # What follows a run of late readings may be known already, so its last holds one period.
        ends = hold_ends(times, durations, self.max_hold_s, start, math.inf)
        ends_run = ends < np.append(times[1:], math.inf)
        last = np.flatnonzero(ends_run & np.isnan(durations))
        ends[last] = np.minimum(ends[last], times[last] + usual_periods(times, last))
        return np.minimum(ends, end)

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def raw_readings(self, name: str) -> Floats:
        """Of a corrected quantity: a value for each row that has it."""
        return uncorrected(self.names, self.values, name)[~np.isnan(self.column(name))]

    def rows_before(self, end: float) -> Floats:
        """The readings before `end`, and the two after it that may show the period."""
        return self.values[: self.times.searchsorted(end) + 2]

    def at(self, name: str, times: Floats) -> Floats:
        """The value in force at each of the sorted `times`; NaN where none was."""
        end = times[-1] + 1
        column = self.rows_before(end)[:, self.names.index(name), None]
        for _, starts, ends, _, values in self.spans((name,), column, times[0], end):
            rows = starts.searchsorted(times, "right") - 1
            held = (rows >= 0) & (times < ends[rows]) & np.isfinite(values[rows, 0])
            return np.where(held, values[rows, 0], np.nan)
        return np.full(len(times), np.nan)

    def humidity_at(self, times: Floats) -> Floats:
        """As `at`, but NaN too where the sensor is stuck, as a wet one is."""
        values = uncorrected(self.names, self.rows_before(times[-1]), "rh")
        rows = np.flatnonzero(np.isfinite(values))
        stamps = self.times[rows]
        stuck = np.append(False, climate_stuck(stamps, values[rows]))
        return np.where(stuck[stamps.searchsorted(times, "right")], np.nan, self.at("rh", times))

    def last_sent(self) -> dict[str, float]:
        """Per name: the time of its newest reading."""
        sent = np.where(np.isnan(self.values), -math.inf, self.times[:, None])
        return dict(zip(self.names, sent.max(axis=0).tolist(), strict=True))

    def drop(self, names: Collection[str]) -> None:
        kept = [name not in names for name in self.names]
        self.names, self.values = tuple(compress(self.names, kept)), self.values[:, kept]

    def mark_settled(self, time: float) -> None:
        """The intervals before `time` are up to date with these readings."""
        self.settled = time

    def first_above(self, name: str, level: float, start: float, end: float) -> Sample | None:
        """The first usable reading of `name` over `level` in [start, end)."""
        if name not in self.names:
            return None
        first, stop = self.times.searchsorted((start, end))
        values = self.column(name)[first:stop]
        above = np.flatnonzero((values > level) & np.isfinite(values))
        if not len(above):
            return None
        return Sample(float(self.times[first + above[0]]), float(values[above[0]]))

    def forget(self, interval_s: float) -> None:
        """Drop the readings that no interval can need again."""
        newest = int(self.times.searchsorted(self.settled))
        if newest < READINGS_KEPT + 2 * GAPS_REMEMBERED:
            return
        floor = self.times[newest - READINGS_KEPT] // interval_s * interval_s
        cut = int(self.times.searchsorted(floor))
        # Each column needs its last few readings before the floor, for its usual period.
        needed = np.zeros(cut, bool)
        for sent in ~np.isnan(self.values[:cut]).T:
            needed[sent.nonzero()[0][-GAPS_REMEMBERED - 1 :]] = True
        # A correction needs to know since when its signal has not changed.
        for name in set(CLIMATE).intersection(self.names):
            values = uncorrected(self.names, self.values[:cut], name)
            rows = np.flatnonzero(np.isfinite(values))
            needed[rows[run_starts(values[rows])[-1:]]] = True
        first = cut - int(needed.sum())
        if first:
            for array in (self.times, self.durations, self.values):
                array[first:cut] = array[:cut][needed]
            self.times, self.durations = self.times[first:], self.durations[first:]
            self.values, self.floor = self.values[first:], float(floor)
            for flatline in self.flatlines.values():
                flatline.forget(self.floor)


def add_late(
    buffers: dict[str, ReadingBuffer], block: Block, durations: Floats, own: ReadingBuffer | None
) -> Block:
    """Put readings in their sensor's second buffer.

    They hold as those in its `own` do, unless they come from a log with a longer period.
    """
    late = buffers.setdefault(block.sensor + LATE, ReadingBuffer(block.spec, fills_gaps=True))
    if own:
        known = structs.replace(block.spec, max_hold_s=own.known_hold_s)
        gaps_s = np.diff(np.unique(np.concatenate((late.times, block.times))))
        is_a_log = len(gaps_s) + 1 >= READINGS_IN_A_BACKLOG
        is_slower = is_a_log and 2 * np.median(gaps_s) > (known.max_hold_s or 0.0)
        block = block if is_slower else structs.replace(block, spec=known)
    return late.add(block, durations)


def is_held(buffers: Mapping[str, ReadingBuffer], one_reading: Block) -> bool:
    names = one_reading.sensor, one_reading.sensor + LATE
    own = filter(None, map(buffers.get, names))
    return any(one_reading.times[0] in b.times and b.holds(one_reading) for b in own)
