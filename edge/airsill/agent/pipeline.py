"""Messages through the decoder, the engine and the outputs' formats. No I/O and no clock."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct, structs

from airsill.agent.refusals import Refusals
from airsill.alerts.episode import Episode
from airsill.cabin.demand import Demand
from airsill.core.intervals import Intervals
from airsill.core.readings import Message, Reading
from airsill.engine.engine import Engine
from airsill.engine.records import HistoryPiece, Records
from airsill.errors import DeviceError, NoRoom, PayloadError
from airsill.ingest.decoder import MAX_TOPICS_REMEMBERED, Decoder
from airsill.models.prediction import Prediction
from airsill.outputs.delivery import Chunk, Output
from airsill.quality.timestamps import NEAR_S

# A long backlog of hourly means waits until this much has been stored.
MAX_UNSAVED_BYTES = 8 * 2**20
INTERVALS_PER_TICK = 360
# Closing several intervals costs little more than closing one. So in a fleet of so many, devices
# that are far from every limit wait for a `flush`, or this long.
FLEET = 20
FLEET_SLACK_S = 30.0
EMPTY = "it holds no reading. `airsill check` shows which fields were found"


class Unsaved(Struct):
    """What the next checkpoint must store."""

    chunks: list[Chunk] = []
    history: list[HistoryPiece] = []
    predictions: list[Prediction] = []
    forgotten: list[str] = []


class Pipeline:
    """Its counts account for every message: received = used + duplicate + empty + rejected.

    Each opening and closing goes through `mark` before any output sees it.
    """

    def __init__(
        self,
        decoder: Decoder,
        engine: Engine,
        outputs: Sequence[Output],
        refusals: Refusals,
        mark: Callable[[Episode], Episode] = lambda episode: episode,
    ) -> None:
        self._mark = mark
        self.engine = engine
        self.counts: Counter[str] = Counter()
        self._decoder = decoder
        self._outputs = outputs
        self._alerts: list[Episode] = []
        self._new_demands: set[str] = set()
        self._unsaved = Unsaved()
        self._bytes_since_flush = 0
        self._refusals = refusals
        self._topics_with_readings: set[str] = set()

    @property
    def full(self) -> bool:
        """Whether closing more intervals waits for a `flush`."""
        return self._bytes_since_flush > MAX_UNSAVED_BYTES

    def feed(
        self, messages: Sequence[Message], *, clock_trusted: bool = True, clock_error_s: float = 0.0
    ) -> None:
        """Decode and queue. `clock_error_s` was added to each `received` after the event."""
        decode = self._decoder.decode
        used = duplicate = 0
        if len(self._topics_with_readings) > MAX_TOPICS_REMEMBERED:
            self._topics_with_readings.clear()
        for message in messages:
            try:
                readings = decode(message.topic, message.payload, message.received)
                if not readings:
                    self._note_empty(message)
                    continue
                self._topics_with_readings.add(message.topic)
                if clock_error_s:
                    readings = [self._redated(r, message.received, clock_error_s) for r in readings]
                is_new = self._add(readings, message, clock_trusted)
            except PayloadError as error:
                self._reject(message, error)
                continue
            used += is_new
            duplicate += not is_new
        self.counts.update(received=len(messages), used=used, duplicate=duplicate)

    def feed_again(self, messages: Iterable[Message], since: Mapping[str, float]) -> None:
        """Give devices their readings `since` a time once more. Nothing is counted."""
        for message in messages:
            with suppress(PayloadError):
                readings = self._decoder.decode(message.topic, message.payload, message.received)
                wanted = [
                    one
                    for one in readings
                    if (one.time or message.received) >= since.get(one.device, math.inf)
                ]
                self._add(wanted, message, clock_trusted=True)

    def unsaved_history(self, device: str) -> list[Intervals]:
        return [piece.intervals for piece in self._unsaved.history if piece.device == device]

    def skip(self, messages: int) -> None:
        """Count messages that will never be fed."""
        self.counts.update(received=messages, rejected=messages, skipped=messages)

    def tick(self, now: float, *, listening: bool) -> None:
        slack_s = FLEET_SLACK_S if self.engine.device_count >= FLEET else 0.0
        self._tick(now, listening, slack_s)

    def flush(self, now: float, *, listening: bool) -> None:
        """Bring every device up to date, as for a checkpoint."""
        self._tick(now, listening, slack_s=0.0)
        self._keep(self.engine.flush())
        self._bytes_since_flush = 0

    def take_alerts(self) -> list[Episode]:
        alerts, self._alerts = self._alerts, []
        return alerts

    def take_demands(self) -> dict[str, Demand]:
        """Those that have changed, as they are now. What they were in between is of no use."""
        devices, self._new_demands = self._new_demands, set()
        return {name: demand for name in devices if (demand := self.engine.demand(name))}

    def take_unsaved(self) -> Unsaved:
        unsaved, self._unsaved = self._unsaved, Unsaved()
        return unsaved

    def take_counts(self) -> Counter[str]:
        counts, self.counts = self.counts, Counter()
        return counts

    def _add(self, readings: Sequence[Reading], message: Message, clock_trusted: bool) -> bool:
        """Whether any is new. If one is refused, that is raised after the others are taken."""
        is_new, refusal, refused_time = False, None, None
        for reading in readings:
            # Twins share a stamp. Two in quarantine would each be released as a whole message.
            if refused_time and reading.time == refused_time:
                continue
            try:
                is_new |= self.engine.add(
                    reading,
                    message.received,
                    retained=message.retained,
                    queued=message.queued,
                    catching_up=message.catching_up,
                    clock_trusted=clock_trusted,
                )
            except PayloadError as error:
                refusal, refused_time = error, reading.time
            except Exception as error:
                raise DeviceError(reading.device) from error
        if refusal:
            raise refusal
        return is_new

    def _tick(self, now: float, listening: bool, slack_s: float) -> None:
        while True:
            room = 0 if self.full else INTERVALS_PER_TICK
            records = self.engine.tick(
                now, listening=listening, slack_s=slack_s, max_intervals=room
            )
            for refused in records.refused:
                self._refusals.note(refused.device, NoRoom(refused.reason), now)
            self._keep(records)
            if self.full or not self.engine.behind:
                return

    def _keep(self, records: Records) -> None:
        records.alerts = list(map(self._mark, records.alerts))
        chunks = [chunk for output in self._outputs for chunk in output.format(records)]
        self._alerts += records.alerts
        self._new_demands.update(change.device for change in records.demands)
        self._unsaved.chunks += chunks
        self._unsaved.history += records.history
        self._unsaved.predictions += records.predictions
        self._unsaved.forgotten += records.forgotten
        self._bytes_since_flush += sum(len(chunk.lines) for chunk in chunks)
        self._bytes_since_flush += sum(4 * one.intervals.mean.nbytes for one in records.history)
        self.counts.update(records.counts)
        # Its message was counted as rejected when it went into quarantine.
        if released := self.counts.pop("released", 0):
            self.counts.update(used=released, rejected=-released, quarantined=-released)

    def _redated(self, reading: Reading, received: float, error_s: float) -> Reading:
        """A stamp that agreed with the agent's wrong clock came from it, or from one as wrong."""
        if reading.time is not None and abs(reading.time + error_s - received) >= NEAR_S:
            return reading
        self.counts["repaired"] += 1
        return structs.replace(reading, time=reading.time and reading.time + error_s)

    def _note_empty(self, message: Message) -> None:
        """A topic that has given readings may carry other things too, as a GPS receiver's does."""
        self.counts["empty"] += 1
        topic = message.topic
        if topic not in self._topics_with_readings and not self._decoder.ignores(topic):
            self._refusals.note(topic, PayloadError(EMPTY), message.received)

    def _reject(self, message: Message, error: PayloadError) -> None:
        self.counts["rejected"] += 1
        self.counts["over_limit"] += isinstance(error, NoRoom)
        self._refusals.note(message.topic, error, message.received)
