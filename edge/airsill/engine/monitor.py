"""One device's readings in; intervals, verdicts and alerts out.

It runs on the readings' stamps alone, and gives the same result whether they come one at a time
or all at once. A reading that arrives after its interval has closed revises that interval.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain

import numpy as np
from msgspec import Struct, field, structs

from airsill.alerts import co2_offset, early_warning, limit_alerts, sensor_alerts
from airsill.alerts.advice import advised
from airsill.alerts.episode import Episode, cut_short
from airsill.alerts.incidents import in_order
from airsill.alerts.sensor_alerts import WrongClock
from airsill.alerts.state import DeviceAlerts, Rule
from airsill.cabin.airing import Airing, airings
from airsill.cabin.service import NextFix, Service
from airsill.cabin.ventilation import Cabin, ventilation_figures
from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import MISSED, OFF_DUTY, Intervals
from airsill.core.quantities import DUTY_SIGNALS, OF_SENSOR
from airsill.core.readings import Block
from airsill.core.resample import on_grid
from airsill.core.time import DAY_S
from airsill.engine import duty
from airsill.exposure.options import SiteOptions
from airsill.exposure.verdicts import WORKING_DAY_S, LimitEvaluator, Result, WindowStats
from airsill.intervals import twins
from airsill.intervals.averaging import ROWS_PER_STEP, names_of, settle, value_at
from airsill.intervals.buffer import LATE, ReadingBuffer, add_late
from airsill.intervals.history import History
from airsill.models.prediction import Forecasts
from airsill.quality.plausibility import flag_doubts
from airsill.quality.timestamps import NEAR_S, REVISABLE_S

# A twin that has been silent for so long is taken to have been removed or renamed.
TWIN_REMOVED_S = 7 * DAY_S


class Arrivals(Struct, frozen=True):
    """What only a live device knows: how its readings arrive."""

    # Nothing has been heard since.
    heard: float = math.inf
    # Per quantity: how long after its time a reading may be expected.
    allowed_lateness_s: Mapping[str, float] = {}
    wrong_clocks: Mapping[str, WrongClock] = {}


RECORDED = Arrivals()
# A device's stored intervals that reach into [start, end), in the order written.
StoredIntervals = Callable[[float, float], Iterable[Intervals]]


class Step(Struct, frozen=True):
    """What a stretch of newly closed or revised intervals gave."""

    intervals: Intervals
    # The intervals in which the device's own sensors sent anything.
    awake: Bools
    # Those in which a revision has taken away a mean.
    withdrawn: Bools
    stats: WindowStats
    episodes: list[Episode]


class MonitorState(Struct):
    """All that a monitor needs, beside its stored intervals, to go on after a restart."""

    buffers: dict[str, ReadingBuffer] = {}
    alerts: DeviceAlerts = field(default_factory=DeviceAlerts)
    service: Service = field(default_factory=Service)
    # When each column was first measured, and each twin's last.
    since: dict[str, float] = {}
    twins_seen: dict[str, float] = {}
    # The end of the closed intervals, and of the last in which anything was measured.
    closed: float = math.inf
    measured: float = -math.inf
    # Windows before this time would reach into forgotten intervals.
    revisable: float = -math.inf
    # Per calendar limit: its last complete period.
    finished: dict[str, Result] = {}
    # Per CO2 column: what it read after the last few nights.
    airings: dict[str, list[Airing]] = {}


class Monitor:
    """Others may read its `state` and `history`. Only its methods change them."""

    def __init__(self, device: str, options: SiteOptions, state: MonitorState) -> None:
        self.device = device
        self.options = options
        self.state = state
        self.history_s = 0.0
        self.look_back(options.history_s)
        # While a device is silent, its history waits with it, and can grow to twice its length.
        span_s = 2 * (self.history_s + REVISABLE_S)
        self.history = History(options.interval_s, span_s, options.judged)
        self.evaluator = LimitEvaluator(options, self.history)
        # Declared hours say what the time before the first reading was, so the history has it too.
        self._lead_in_s = WORKING_DAY_S if options.parks and options.declared else 0.0
        # The first and last times that readings of unknown age were lately given.
        self._undated = math.inf, -math.inf

    @property
    def firing(self) -> dict[str, Episode]:
        return self.state.alerts.firing

    @property
    def dormant(self) -> bool:
        """Whether every window has emptied, so that there is nothing to close."""
        return self.state.closed >= self.state.measured + self.history_s

    @property
    def passive(self) -> set[str]:
        """The quantities that say nothing of the device's being awake."""
        buffers = self.state.buffers.values()
        return {
            name for buffer in buffers if buffer.passive for name in buffer.names
        } | DUTY_SIGNALS

    @property
    def unsettled(self) -> float:
        """From when the intervals lack readings that have been added."""
        buffers = self.state.buffers.values()
        return min((max(buffer.settled, buffer.floor) for buffer in buffers), default=math.inf)

    @property
    def horizon(self) -> float:
        """Readings before this are too old for it to revise their intervals."""
        state = self.state
        # A mean is measured until long after its stamp.
        newest = max((buffer.times.item(-1) for buffer in state.buffers.values()), default=math.inf)
        latest = min(state.measured, newest) - REVISABLE_S
        return (
            max(state.revisable, self.boundary(latest)) if latest > -math.inf else state.revisable
        )

    def boundary(self, time: float) -> float:
        """The start of the interval that `time` lies in."""
        return time // self.options.interval_s * self.options.interval_s

    def look_back(self, seconds: float) -> None:
        """Keep at least this much history from now on."""
        self.history_s = max(self.history_s, -self.boundary(-seconds))

    def restore(self, stored: StoredIntervals) -> None:
        """Take up the stored intervals that go with `state`."""
        state, history, interval_s = self.state, self.history, self.options.interval_s
        if not math.isfinite(state.closed):
            return
        state.closed = end = self.boundary(state.closed)
        newest = self.boundary(min(end, max(state.measured, end - self.history_s)))
        start = newest - self.history_s - REVISABLE_S
        history.cover(end, end, tuple(state.since))
        first = end
        for piece in on_grid(stored(start, end), interval_s):
            history.put(piece.between(start, end).only(state.since))
            first = max(start, min(first, self.boundary(piece.start)))
        history.cover(min(first, max(start, first - self._lead_in_s)), end)
        self._mark_service(history.grid, self.awake(history.grid))
        self._total_afresh()

    def absorb(self, past: Intervals) -> None:
        """Take in as much of a backlog's intervals as its windows can reach."""
        past = past.between(self.horizon - self.history_s, self.horizon)
        if len(past):
            self.history.put(past)
            self._note_measured(past, self.awake(past))
            self._total_afresh()

    def limit_rules(self, start: float, end: float, firing: Collection[str]) -> Iterator[Rule]:
        """Over some of its closed intervals, for alerts other than its own."""
        part = self.history.grid.between(start, min(end, self.state.closed))
        if len(part):
            yield from limit_alerts.rules(
                self.device, self.stats(part), firing, (), part.interval_s
            )

    def take_over(self, alerts: DeviceAlerts) -> None:
        """Go on from these alerts, in place of its own."""
        self.state.alerts = alerts

    def judge_again(self) -> None:
        """Have the next `advance` go back to the `horizon`."""
        self._reopen(self.horizon)

    def note_restart(self) -> None:
        """The store may no longer have every interval. No revision may reach into those."""
        state, grid = self.state, self.history.grid
        if state.since and grid.start > min(state.since.values()) + grid.interval_s:
            state.revisable = min(state.closed, max(state.revisable, grid.start + self.history_s))

    def add(self, block: Block, durations: Floats) -> list[Block]:
        """Take one sensor's readings. Returns them as checked."""
        buffers = self.state.buffers
        buffer = buffers.get(block.sensor) or ReadingBuffer(block.spec)
        buffers[block.sensor] = buffer
        late, checked = block.times < buffer.floor, []
        if not late.all():
            checked.append(buffer.add(block.rows(~late), durations[~late]))
        if late.any():
            checked.append(add_late(buffers, block.rows(late), durations[late], buffer))
        if block.spec.shared and self.dormant:
            # No interval will close to make the buffer forget.
            buffer.mark_settled(float(buffer.times[-1]) - REVISABLE_S)
            buffer.forget(self.options.interval_s)
        return checked

    def note_undated(self, time: float) -> None:
        """The reading at `time` was taken before then, but nobody knows when."""
        first, last = self._undated
        self._undated = first if 0 <= time - last < NEAR_S else time, time

    def advance(
        self,
        until: float,
        *,
        arrivals: Arrivals = RECORDED,
        stored: Intervals | None = None,
        rows: int = ROWS_PER_STEP,
    ) -> Iterator[Step]:
        """Close the intervals that end by `until`, at most `rows` in a step.

        With `stored`, the intervals are taken from there.
        """
        buffers, until = self.state.buffers.values(), self.boundary(until)
        next_fix = partial(duty.next_fix, buffers, stored)
        twinned = twins.twin_columns(self.state.buffers, self.history.is_judged)
        names = (*names_of(buffers), *chain(*twinned.values()), *(stored.names if stored else ()))
        self._drop_columns_without_source(names)
        was_closed = self.state.closed
        self._reopen(min(self.unsettled, self.state.service.review(next_fix)))
        while (start := self._next_start()) < until:
            # An episode that a revision shows before an announced one must lie within one step.
            revised = min(was_closed, start + self.boundary(REVISABLE_S)) if self.state.since else 0
            end = min(until, max(revised, start + rows * self.options.interval_s))
            self._make_room(start, end, arrivals.heard, names)
            if stored is not None:
                self.history.put(stored.between(start, end))
            part = self.history.grid.between(start, end)
            had_mean = part.coverage > 0
            settle(self.state.buffers, part, twinned)
            first = self.history.row(start)
            for name, columns in twinned.items():
                twins.merge(self.history.grid, first, first + len(part), name, columns)
            step = self._close(part, had_mean, arrivals, next_fix, is_stored=stored is not None)
            self.state.closed = end
            for buffer in buffers:
                buffer.forget(self.options.interval_s)
            yield step

    def check_ceilings(self) -> list[Episode]:
        """Open ceiling alerts on readings whose intervals have not closed yet."""
        state, events = self.state, []
        unjudged = state.closed if state.since else -math.inf
        for limit in self.options.ceilings:
            if limit.key in self.firing:
                continue
            since = max(state.alerts.changed(limit.key), unjudged)
            buffers = state.buffers.values()
            if episode := limit_alerts.ceiling_passed(self.device, limit, buffers, since, math.inf):
                events.append(state.alerts.open(self._completed(episode)))
        return events

    def warn(self, step: Step, forecasts: Callable[[str], Forecasts | None]) -> list[Episode]:
        """The early warnings that the newest step opens and closes."""
        return self.follow(
            early_warning.rules(
                self.device, self.evaluator, step.stats, step.episodes, self.firing, forecasts
            )
        )

    def follow(self, rules: Iterable[Rule]) -> list[Episode]:
        """The openings and closings that some rules bring."""
        return [e for rule in rules for e in self.state.alerts.follow(rule, self._completed)]

    def retire(self, episode: Episode, message: str) -> Episode:
        """Close an alert whose rule no longer exists."""
        self.state.alerts.remove(episode.rule)
        end = max(self.state.closed, episode.start + 1)
        return structs.replace(episode, end=end, message=message)

    def forget(self, sensors: Collection[str], fields: Collection[str]) -> list[Episode]:
        """Let go of sensors, and of fields that are no known quantity. Their notices close."""
        state = self.state
        for name, buffer in list(state.buffers.items()):
            buffer.drop(fields)
            if name.removesuffix(LATE) in sensors or not buffer.names:
                del state.buffers[name]
        twinned = set(chain(*twins.twin_columns(state.buffers, self.history.is_judged).values()))
        columns = {*fields, *(state.twins_seen.keys() - twinned)}
        for column in columns:
            state.since.pop(column, None)
            state.twins_seen.pop(column, None)
            state.airings.pop(column, None)
        rules = sensor_alerts.rule_names(columns, sensors) | set(map(co2_offset.rule_name, columns))
        notices = [episode for rule, episode in self.firing.items() if rule in rules]
        for rule in rules:
            state.alerts.remove(rule)
        return [cut_short(one, state.closed, "It was forgotten") for one in notices]

    def keep_ids(self, ids: Iterable[tuple[str, str]]) -> None:
        self.state.alerts.keep_ids(ids)

    def awake(self, part: Intervals) -> Bools:
        """The intervals in which the device's own sensors sent anything."""
        passive = self.passive
        own = [name not in passive for name in part.names]
        return np.asarray(part.sent[:, own].any(axis=1))

    def off_duty(self, times: Floats) -> Bools:
        """At each of the sorted `times`."""
        options = self.options
        if not options.parks:
            # Its state may be that of a parked bus, from before its profile was changed.
            return np.zeros(len(times), bool)
        off = self.state.service.off_duty(times)
        if options.declared:
            off |= options.declared.off_duty(self.device, times, options.zone)
        return off

    def expected_until(self, column: str) -> float:
        """When a silent twin is taken to have been removed. Any other column never is."""
        return self.state.twins_seen.get(column, math.inf) + TWIN_REMOVED_S

    def stats(self, part: Intervals) -> WindowStats:
        """For `part`, the newest closed intervals."""
        return self.evaluator.stats(part, self._expected)

    def ventilation(self, times: Floats) -> dict[str, Floats]:
        """The cabin's estimates at `times`. The air changes needed are for the lowest CO2 limit."""
        limit_ppm = self.options.lowest_limit("co2") or 0.0
        stops, cabin = self.history.rows(times), self.options.cabin
        return ventilation_figures(self.history.grid, stops, cabin, limit_ppm)

    def _total_afresh(self) -> None:
        self.history.total(self.history.grid.start, self.state.closed)
        self.evaluator = LimitEvaluator(self.options, self.history)

    def _reopen(self, unsettled: float) -> None:
        state = self.state
        if unsettled < state.closed:
            earliest = max(state.revisable, state.measured - self.history_s)
            state.closed = min(state.closed, self.boundary(max(unsettled, earliest)))
            state.alerts.rewind(state.closed)

    def _next_start(self) -> float:
        """The first interval to close, passing over any stretch in which all windows are empty."""
        closed = self.state.closed
        if not self.dormant:
            return closed
        active = (buffer.times for buffer in self.state.buffers.values() if not buffer.passive)
        later = [time for times in active for time in times[times.searchsorted(closed) :][:1]]
        return self.boundary(float(min(later))) if later else math.inf

    def _make_room(self, start: float, end: float, heard: float, names: tuple[str, ...]) -> None:
        grid, state = self.history.grid, self.state
        if grid.start <= start and end <= grid.end and set(names) <= set(grid.names):
            return
        first = start
        if len(grid) and state.since and (start == state.closed or not self.dormant):
            # A silent device may yet send its backlog, so its history waits with it.
            newest = min(start, state.measured, max(heard, state.measured - self.history_s))
            needed = self.boundary(newest - self.history_s - REVISABLE_S)
            first = min(start, max(grid.start, needed))
        if len(grid) and first > grid.start:
            state.revisable = min(start, first + self.history_s)
        is_new = first == start
        first -= self._lead_in_s * is_new
        spare_s = self.boundary((end - first) / 64) + 64 * grid.interval_s
        last = max(end + spare_s, grid.end if len(grid) else end)
        self.history.cover(first, last, names)
        if is_new:
            before = self.history.grid.between(first, start)
            self._mark_service(before, np.zeros(len(before), bool))
        if heard < math.inf:
            state.service.forget(first)
        if self.history.grid.names != grid.names:
            self.evaluator = LimitEvaluator(self.options, self.history)

    def _drop_columns_without_source(self, needed: tuple[str, ...]) -> None:
        if unused := set(self.history.grid.names).difference(needed, self.state.since):
            self.history.drop(unused)
            self.evaluator = LimitEvaluator(self.options, self.history)

    def _close(
        self,
        part: Intervals,
        had_mean: Bools,
        arrivals: Arrivals,
        next_fix: NextFix,
        *,
        is_stored: bool,
    ) -> Step:
        history, state, awake = self.history, self.state, self.awake(part)
        first = history.row(part.start)
        stop = first + len(part)
        parks = self.options.parks
        flag_doubts(history.grid, first, stop, history.columns, is_cabin=parks, is_stored=is_stored)
        if parks:
            reporting = awake if is_stored else duty.reporting(part, awake, state.buffers.values())
            state.service.follow(history.grid, first, stop, reporting, next_fix)
        self._note_measured(part, awake)
        self._mark_service(part, awake)
        history.total(part.start, part.end)
        stats = self.stats(part)
        self._note_finished(stats)
        events = self.follow(self._rules(part, stats, arrivals))
        withdrawn = np.asarray((had_mean & (part.coverage == 0)).any(axis=1))
        return Step(part.copy(), awake, withdrawn, stats, in_order(events))

    def _mark_service(self, part: Intervals, awake: Bools) -> None:
        """Set OFF_DUTY and MISSED."""
        flags, middles = part.flags, part.times + part.interval_s / 2
        off = self.off_duty(middles)
        flags &= ~(OFF_DUTY | MISSED)
        flags[off] |= OFF_DUTY
        in_service = (awake | (middles > self._service_known_from)) & ~off
        missed = in_service[:, None] & (part.coverage == 0)
        if missed.any():
            since = [self.state.since.get(name, math.inf) for name in part.names]
            flags[missed & (middles[:, None] > since)] |= MISSED

    @property
    def _service_known_from(self) -> float:
        """Nothing tells the pauses of a logger without a speed or an ignition from its faults."""
        if not self.options.parks:
            return -math.inf
        return min(self.state.since.get(name, math.inf) for name in ("speed", "ignition"))

    def _expected(self, column: str, ends: Floats) -> Bools:
        """Whether a column should have readings in the intervals that end at `ends`."""
        since = self.state.since.get(column, math.inf)
        return (ends > since) & (ends < self.expected_until(column))

    def _rules(self, part: Intervals, stats: WindowStats, arrivals: Arrivals) -> Iterator[Rule]:
        history, firing, buffers = self.history, self.firing, self.state.buffers.values()
        yield from limit_alerts.rules(self.device, stats, firing, buffers, part.interval_s)
        yield from sensor_alerts.clocks(self.device, part, firing, arrivals.wrong_clocks)
        lost_from = min(self._service_known_from, arrivals.heard)
        lateness_s = arrivals.allowed_lateness_s
        for notice, condition in (
            *sensor_alerts.faults(history, part, firing),
            *sensor_alerts.silences(history, part, firing, self._expected, lateness_s, lost_from),
        ):
            yield notice.rule(self.device, condition)
        if self.options.cabin:
            yield from self._offset_rules(part, self.options.cabin)

    def _offset_rules(self, part: Intervals, cabin: Cabin) -> Iterator[Rule]:
        columns = twins.sensor_columns(self.history.totalled, "co2")
        for column, airing in airings(self.history, part, columns, cabin, self.off_duty):
            known = self.state.airings.get(column, [])
            self.state.airings[column] = co2_offset.remembered(known, airing)
            yield co2_offset.rule(self.device, column, known, airing)

    def _note_measured(self, part: Intervals, awake: Bools) -> None:
        state = self.state
        for column, name in enumerate(part.names):
            if name in state.since and OF_SENSOR not in name:
                continue
            if len(times := part.times[part.sent[:, column]]):
                state.since.setdefault(name, times.item(0))
                if OF_SENSOR in name:
                    state.twins_seen[name] = max(state.twins_seen.get(name, 0.0), times.item(-1))
        if len(rows := np.flatnonzero(awake)):
            state.measured = max(state.measured, part.start + int(rows[-1] + 1) * part.interval_s)

    def _note_finished(self, stats: WindowStats) -> None:
        for column in self.evaluator.calendar:
            if len(rows := np.flatnonzero(stats.final[:, column])):
                result = stats.result(self.device, int(rows[-1]), column)
                self.state.finished[stats.limits[column].key] = result

    def _completed(self, episode: Episode) -> Episode:
        """With its advice, and the position of its reading (a ceiling) or of its interval."""
        start, buffers = episode.start, self.state.buffers.values()
        if self.options.cabin and episode.window != "ceiling":
            episode = advised(episode, self.history, self.options.cabin)
        if episode.window == "ceiling" and self._undated[0] <= start <= self._undated[1]:
            return limit_alerts.undated(episode)
        if episode.window == "ceiling" and buffers:
            lat, lon = (value_at(buffers, name, np.array([start])) for name in ("lat", "lon"))
        else:
            row = self.history.grid.between(start - self.options.interval_s, start)
            lat, lon = row.column("lat"), row.column("lon")
        if not len(lat) or np.isnan(lat[0] + lon[0]):
            return episode
        return structs.replace(episode, lat=round(float(lat[0]), 6), lon=round(float(lon[0]), 6))


def replayed(
    device: str, options: SiteOptions, past: Intervals, buffers: dict[str, ReadingBuffer]
) -> Monitor:
    """A monitor that has been through stored intervals, and so knows its columns and service."""
    monitor = Monitor(device, options, MonitorState(buffers, closed=past.start, measured=past.end))
    for _ in monitor.advance(past.end, stored=past):
        pass
    return monitor
