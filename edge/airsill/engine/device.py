"""One live device: its queue, its monitor and its models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np
from msgspec import structs

from airsill.alerts import drift, early_warning
from airsill.alerts.episode import Episode, cut_short
from airsill.alerts.incidents import in_order
from airsill.cabin.demand import NO_READING, Demand
from airsill.core.arrays import Floats
from airsill.core.intervals import Intervals, gaps
from airsill.core.readings import Block, Reading
from airsill.engine import clock_step, reporting
from airsill.engine.admission import Admission
from airsill.engine.backlog import Backlog, BacklogState
from airsill.engine.calibrating import calibrated, calibrators_of, notice_rules
from airsill.engine.capacity import ESTABLISHED_BY, IDLE_S, Claim, Gate
from airsill.engine.dating import Dating, DeviceCalls
from airsill.engine.demanding import Demanding
from airsill.engine.monitor import Arrivals, Monitor, MonitorState, Step, StoredIntervals
from airsill.engine.queue import ReadingQueue, to_block
from airsill.engine.records import CheckedReadings, DemandChange, HistoryPiece, Records
from airsill.engine.snapshot import SavedQueue, Snapshot
from airsill.engine.status import DeviceStatus, Present, device_status, present
from airsill.engine.watermark import Watermark
from airsill.exposure.limits import Limit
from airsill.exposure.options import SiteOptions
from airsill.exposure.verdicts import WindowStats
from airsill.intervals.buffer import is_held
from airsill.models.prediction import Prediction
from airsill.models.runner import AnyHistory, ModelRunner, ModelSlot, history_needed_s
from airsill.models.tracking import RunningErrors
from airsill.quality.timestamps import NEAR_S, REVISABLE_S, UNSET_BEFORE

# Each interval can make dozens of records, and all those of a step are in memory together.
ROWS_AT_ONCE = 360
# The device's time stands still while the engine cannot listen. After this long, it is stale.
DEAF_S = 30.0
# A device with little to its name closes late by this share of its silence, up to `IDLE_S`.
IDLE_SLACK_SHARE = 0.1
NEW = Snapshot.of(ReadingQueue(), MonitorState(), BacklogState(), ())


class Device:
    """Whatever a method has to say, it adds to the `records` that it is given."""

    def __init__(
        self,
        name: str,
        options: SiteOptions,
        slots: Sequence[ModelSlot],
        stored: StoredIntervals,
        snapshot: Snapshot = NEW,
        others: AnyHistory | None = None,
    ) -> None:
        self._name = name
        self._options = options
        self._slots = slots
        self._others = others
        self._watermark = Watermark(options.interval_s)
        self._stored = stored
        self._gate = Gate()
        self._load(snapshot, stored)
        # A waiting reading may be above a ceiling.
        self.urgent = False
        # Its last message had been kept by the broker, so it may be long gone.
        self._retained = False

    def _load(self, snapshot: Snapshot, history: StoredIntervals) -> None:
        states = [saved.load(self._name, model) for model, saved in snapshot.models.items()]
        self._load_queue(snapshot.queue)
        self._models = ModelRunner(self._name, self._slots, states, self._others)
        monitor = Monitor(self._name, self._options, snapshot.monitor.load())
        monitor.look_back(history_needed_s(self._models.slots))
        monitor.restore(history)
        self._monitor = monitor
        self._backlog = Backlog(monitor, self._stored, snapshot.backlog.load())
        self._demanding = Demanding.of(monitor)
        self._changed = True
        self._far_from_limits = False
        self._last_stats: WindowStats | None = None
        self._present: tuple[object, Present] | None = None

    def _load_queue(self, saved: SavedQueue) -> None:
        self._queue = saved.load(self._name)
        calls = DeviceCalls(
            self._put, self._is_duplicate, self._may_pass_a_ceiling, self._move_past
        )
        self._dating = Dating(self._queue, calls)

    @property
    def latest(self) -> float:
        """The time of its newest reading."""
        return self._queue.clock.latest

    @property
    def claim(self) -> Claim:
        alarming = self.urgent or any(e.cause == "limit" for e in self._monitor.firing.values())
        judged = self._options.judges(self._queue.names)
        return Claim(alarming, self.is_established, judged, self._queue.clock.received)

    @property
    def is_established(self) -> bool:
        return self._queue.clock.readings >= ESTABLISHED_BY

    def resume(self, booted: float, records: Records) -> None:
        """Go on after a restart, under settings that may have changed."""
        self.urgent = True
        self._monitor.note_restart()
        for sensor in self._queue.sensors.values():
            sensor.note_restart(machine_stayed_on=self._queue.clock.received > booted)
        limits = [limit for limit in self._options.applied if limit.alerts]
        rules = {limit.key for limit in limits} | set(map(early_warning.rule_name, limits))
        rules |= {rule for slot in self._models.slots for rule in drift.rule_names(slot.name)}
        for rule, episode in self._monitor.firing.items():
            if rule not in rules and (episode.guideline or episode.cause in drift.CAUSES):
                what = "limit" if episode.guideline else "model"
                message = f"This {what} was removed from the settings"
                records.alerts.append(self._monitor.retire(episode, message))
        self._monitor.history.pack()

    def leave(self, records: Records, why: str) -> None:
        """Close all its intervals and alerts, before it is forgotten."""
        self._drain(records, lagging_too=True)
        monitor, end = self._monitor, self._queue.reach + self._options.interval_s
        for step in monitor.advance(end, rows=ROWS_AT_ONCE) if math.isfinite(end) else ():
            self._record(step, records)
        while self._backlog.state.buffers:
            self._work_off_backlog(math.inf, records)
        time = monitor.state.closed
        records.alerts += in_order(cut_short(one, time, why) for one in monitor.firing.values())

    def keep_ids(self, episodes: Iterable[Episode]) -> None:
        """Those of a backlog need not be kept: they follow from stamps alone."""
        horizon = self._monitor.horizon
        self._monitor.keep_ids((one.rule, one.id) for one in episodes if one.start >= horizon)

    def admit(self, reading: Reading, records: Records) -> Reading:
        """Make its sensor and fields known. Returns as much of it as there is room for."""
        if self._queue.knows(reading):
            return reading
        self._changed = True
        return Admission(self._queue, self._monitor, records).admit(reading, self._gate)

    def add(
        self, reading: Reading, received: float, retained: bool, trusted: bool, records: Records
    ) -> bool:
        """Date and queue a reading. False if it is a duplicate."""
        self._changed = True
        return self._dating.add(self.admit(reading, records), received, retained, trusted, records)

    def add_undated(self, reading: Reading, received: float) -> bool:
        """Of an admitted reading of unknown age, queue what is above a ceiling. False if none."""
        above = {x.quantity for x in self._ceilings_passed(reading)}
        if above:
            values = {name: reading.values[name] for name in above}
            reading = structs.replace(reading, values=values, duration_s=None)
            time = max(received, self._queue.clock.expected(received))
            self._put(reading, time, received, retained=False)
            self._monitor.note_undated(time)
        return bool(above)

    def add_as_stamped(self, reading: Reading, stamp: float, records: Records) -> bool:
        """Queue a reading whose time is known to be right. False if it is a duplicate."""
        reading = self.admit(reading, records)
        if self._is_duplicate(reading, stamp):
            return False
        end = stamp + (reading.duration_s or 0.0)
        self._put(reading, stamp, max(end, self._queue.clock.received), retained=False)
        return True

    def label(self, reading: Reading, received: float) -> None:
        """Take a route or a driver that came without numbers. It moves no device's time."""
        now, stamp = self._queue.clock.expected(received), reading.time
        is_believed = stamp is not None and UNSET_BEFORE < stamp < now + NEAR_S
        self._queue.label(reading.text or {}, stamp if stamp and is_believed else now)
        self._changed = True

    def share(self, reading: Reading, time: float, records: Records) -> None:
        """Queue a reading of a source that all devices share. It moves no device's time."""
        reading = self.admit(reading, records)
        self._queue.sensors[reading.sensor].append(time, reading.values, reading.duration_s)
        self._changed = True

    def listen(self, seconds: float, records: Records) -> None:
        self._dating.wait(seconds, records)
        self._watermark.listen(seconds)
        self._backlog.listen(seconds)

    def is_due(self, slack_s: float) -> bool:
        """Whether to `close`. A device that is far from every limit may be `slack_s` late."""
        slack_s = slack_s if self._far_from_limits else 0.0
        silence_s = self._watermark.silence_s
        if silence_s > IDLE_S and (self._monitor.history.is_packed or not self.is_established):
            slack_s = min(IDLE_SLACK_SHARE * silence_s, IDLE_S)
        return self.urgent or self._backlog.is_due or self._watermark.is_due(self._queue, slack_s)

    def close(self, max_intervals: float, records: Records) -> int:
        """Close what is due, stopping soon after `max_intervals`. Returns how many it closed."""
        closed = self._close(max_intervals, records)
        if self._demanding:
            lateness_s, received = self._allowed_lateness_s(), self._queue.clock.received
            if demand := self._demanding.follow(lateness_s, received):
                records.demands.append(DemandChange(self._name, demand))
        self._monitor.history.pack()
        return closed

    def _close(self, max_intervals: float, records: Records) -> int:
        monitor, until, closed = self._monitor, self._watermark.time(self._queue), 0
        self._drain(records, lagging_too=self.urgent or self._watermark.is_quiet)
        if not math.isfinite(until):
            self.urgent = False
            return 0
        queue = self._queue
        arrivals = Arrivals(queue.clock.latest, self._allowed_lateness_s(), queue.wrong_clocks)
        for step in monitor.advance(until, arrivals=arrivals, rows=ROWS_AT_ONCE):
            self._record(step, records)
            closed += len(step.intervals)
            if closed >= max_intervals:
                self._watermark.hurry()
                return closed
        if self.urgent:
            records.alerts.extend(in_order(monitor.check_ceilings()))
            self.urgent, self._changed = False, True
        self._watermark.closed_until(monitor.boundary(until))
        if self._backlog.is_due:
            closed += self._work_off_backlog(max_intervals - closed, records)
        return closed

    def flush(self, records: Records) -> None:
        """Check the waiting readings, although their intervals are still open."""
        if self._queue.has_readings:
            self._drain(records, lagging_too=False)
            if self._monitor.unsettled < self._monitor.state.closed:
                self._watermark.hurry()

    def step_clock(self, step_s: float) -> None:
        """The agent's clock has stepped. The device's past moves if its next stamp follows."""
        self._load_queue(clock_step.move_arrivals(SavedQueue.of(self._queue), step_s))
        self._changed = True

    def snapshot(self) -> Snapshot:
        models = self._models.states.values()
        return Snapshot.of(self._queue, self._monitor.state, self._backlog.state, models)

    def take_snapshot(self) -> Snapshot | None:
        """None if nothing has changed since the last one was taken."""
        changed, self._changed = self._changed, False
        return self.snapshot() if changed else None

    def hear_neighbours(self, changed: Mapping[str, float], records: Records) -> None:
        """Predict again from the intervals that other devices have closed or revised.

        `changed` has the start of the earliest, by device.
        """
        closed = self._monitor.state.closed
        for slot in self._models.reading(changed) if math.isfinite(closed) else ():
            since = min(changed.get(name, math.inf) for name in slot.neighbours)
            history = self._monitor.history.grid.between(-math.inf, closed)
            earlier = self._models.latest
            said, errors = self._models.step(history, max(since, closed - REVISABLE_S), [slot])
            records.predictions.extend(each for each in said if each not in earlier)
            records.alerts.extend(self._model_notices(errors))
            self._changed |= bool(said)

    def history(self, start: float, end: float, names: Sequence[str]) -> Intervals:
        return self._monitor.history.copy(start, end, names)

    def demand(self, now: float) -> Demand | None:
        if not self._demanding:
            return None
        if self._is_deaf(now):
            return NO_READING
        return self._demanding.current(self._queue.clock.received)

    def status(self, now: float) -> DeviceStatus:
        monitor, deaf = self._monitor, self._is_deaf(now)
        lateness_s = self._allowed_lateness_s()
        # A display asks more often than intervals close, so their figures are worked out once.
        basis = monitor.state.closed, lateness_s, monitor.passive, deaf
        if not self._present or self._present[0] != basis:
            self._present = basis, present(monitor, self._last_stats, lateness_s, deaf)
            monitor.history.pack()
        predictions = () if deaf else tuple(self._models.latest)
        time = np.array([self._watermark.time(self._queue)])
        off_duty = not deaf and math.isfinite(time[0]) and bool(monitor.off_duty(time)[0])
        demand = self.demand(now)
        return device_status(monitor, self._queue, self._present[1], predictions, off_duty, demand)

    def _is_deaf(self, now: float) -> bool:
        clock = self._queue.clock
        unheard = now - clock.received - self._watermark.listened_s > DEAF_S
        return unheard or (self._retained and clock.received - clock.latest > DEAF_S)

    def _put(self, reading: Reading, time: float, received: float, retained: bool) -> None:
        self._queue.put(reading, time, received)
        self._watermark.hear()
        self._retained, self._changed = retained, True
        self.urgent = self.urgent or self._may_pass_a_ceiling(reading)

    def _is_duplicate(self, reading: Reading, time: float) -> bool:
        sensor = self._queue.sensors[reading.sensor]
        if time > sensor.clock.last:
            return False
        values = sensor.usable_values(reading, time)
        if sensor.holds(time, values):
            return True
        block = to_block(reading.sensor, reading.spec, [time], [values])
        return any(is_held(one.state.buffers, block) for one in (self._monitor, self._backlog))

    def _move_past(self, step_s: float, records: Records) -> ReadingQueue:
        """The stored intervals move too, or a restart would lose their dose or count it twice."""
        past = self._monitor.history.grid.between(-math.inf, self._monitor.state.closed).copy()
        announced = self._monitor.state.alerts.announced
        snapshot, moved = clock_step.move_past(self.snapshot(), past, step_s)
        self._load(snapshot, lambda *_: [moved] if len(moved) else [])
        self._monitor.keep_ids((rule, one) for rule, ids in announced.items() for one in ids)
        self._watermark.hurry()
        if len(past):
            vacated = gaps(past.start, past.interval_s, len(past), past.names)
            records.history.append(HistoryPiece(self._name, vacated))
            records.history.append(HistoryPiece(self._name, moved, self._queue.labels_of(moved)))
        return self._queue

    def _ceilings_passed(self, reading: Reading) -> list[Limit]:
        sensor = self._queue.sensors[reading.sensor]
        serials = sensor.known_serials if self._options.calibrations else ()
        return self._options.ceilings_passed(reading, serials)

    def _may_pass_a_ceiling(self, reading: Reading) -> bool:
        passed = self._ceilings_passed(reading)
        return bool(passed) and any(limit.key not in self._monitor.firing for limit in passed)

    def _allowed_lateness_s(self) -> dict[str, float]:
        """Per quantity: how long after its time a reading may be expected to arrive."""
        buffers = self._monitor.state.buffers
        return {
            quantity: sensor.allowed_lateness_s
            for name, sensor in self._queue.sensors.items()
            if sensor.allowed_lateness_s and name in buffers
            for quantity in buffers[name].names
        }

    def _drain(self, records: Records, *, lagging_too: bool) -> None:
        drained = self._queue.drain(lagging_too=lagging_too)
        by_sensor = calibrators_of(self._monitor, self._queue)
        buffers = chain(self._monitor.state.buffers.items(), self._backlog.state.buffers.items())
        for waiting, durations in calibrated(drained, by_sensor, buffers):
            self._changed = True
            for block in self._hand_on(waiting, durations):
                records.counts["invalid_fields"] += int(np.isinf(block.values).sum())
                records.readings.append(CheckedReadings(self._name, block))

    def _hand_on(self, block: Block, durations: Floats) -> list[Block]:
        """To the monitor, or to the backlog if too old for it. Returns the readings as checked."""
        horizon = self._monitor.horizon
        old = block.times < horizon
        if not old.any():
            return self._monitor.add(block, durations)
        checked = [self._backlog.add(block.rows(old), durations[old])]
        # One that may hold past the horizon goes to both.
        recent = block.times + np.fmax(durations, NEAR_S) > horizon
        if recent.any():
            checked += self._monitor.add(block.rows(recent), durations[recent])
        return checked

    def _work_off_backlog(self, max_intervals: float, records: Records) -> int:
        self._changed, self._present, closed = True, None, 0
        for monitor, step in self._backlog.steps(ROWS_AT_ONCE):
            records.alerts.extend(step.episodes)
            reporting.report(step, monitor, self._queue, records)
            closed += len(step.intervals)
            if closed >= max_intervals:
                return closed
        records.alerts.extend(self._backlog.end_pass())
        self._watermark.hurry()
        return closed

    def _record(self, step: Step, records: Records) -> None:
        monitor, stats = self._monitor, step.stats
        self._changed, self._last_stats, self._present = True, stats, None
        earlier = self._models.latest
        predictions, errors = self._predict(step.intervals)
        records.predictions.extend(predictions)
        drifts = self._model_notices(errors)
        warnings = monitor.warn(step, partial(self._models.forecasts, earlier + predictions))
        notices = monitor.follow(notice_rules(monitor, self._queue, step.intervals))
        events = step.episodes + warnings + drifts + notices
        records.alerts.extend(in_order(events))
        near = (
            stats.value[-1]
            > early_warning.WORTH_A_LOOK * monitor.evaluator.threshold[: len(stats.limits)]
        )
        self._far_from_limits = not (near.any() or monitor.firing)
        reporting.report(step, monitor, self._queue, records)

    def _model_notices(self, errors: Iterable[RunningErrors]) -> list[Episode]:
        return self._monitor.follow(rule for one in errors for rule in drift.rules(self._name, one))

    def _predict(self, part: Intervals) -> tuple[list[Prediction], list[RunningErrors]]:
        if not self._models.slots:
            return [], []
        self._monitor.look_back(history_needed_s(self._models.slots))
        closed = self._monitor.history.grid.between(-math.inf, part.end)
        return self._models.step(closed, part.start)
