"""When the agent ticks the engine, commits and reports: seldom enough to spare CPU and card."""

import math

from airsill.agent.checkpoint import BATCH, Checkpointer
from airsill.mqtt.subscriber import SMALL_WINDOW, Subscriber

# Waking up costs as much as dozens of messages, so a steady trickle is read at this pace.
TICK_S = 0.18
# After so many messages in a tick, the next will have some too, and nobody need ask.
STEADY = 5
# From so many messages at once, more are taken to be on their way.
FLOOD = 1000
# After a kill, unacknowledged messages take up room in the broker's queue for the absent agent.
# Mosquitto's holds 1,000 by default, and what comes after those is dropped.
JOURNAL_S = 5.0
JOURNAL_MESSAGES = 200
JOURNAL_BYTES = 4 * 2**20
# Such a queue bridges no restart in a flood, so larger commits cost nothing then.
FLOOD_JOURNAL_MESSAGES = 5000
CHECKPOINT_S = 30.0
# When intake pauses, checkpoints come early: one for the messages, two for the intervals that
# then close. So many pauses may follow each other, and after them one every so often.
PAUSE_S = (1.0, 4.0, 14.0)
PAUSES = 10
PAUSE_EVERY_S = 600.0


class Schedule:
    """Times are monotonic. The agent says what it has done, and asks what is due."""

    def __init__(self, checkpointer: Checkpointer, subscriber: Subscriber, now: float) -> None:
        self._checkpointer = checkpointer
        self._subscriber = subscriber
        self.started = now
        self._heard = self._ticked = self._journalled = self._checkpointed = self._reported = now
        self._alerted = False
        # When the pause in intake began that gets early checkpoints, and when the next one may.
        self._pause = -math.inf
        self._next_pause = -math.inf

    def note_read(self, messages: int, now: float) -> None:
        if not (self._subscriber.unacknowledged or self._checkpointer.unjournalled):
            self._journalled = now
        if messages:
            self._heard = now
        is_new = self._heard > max(self._pause, self.started)
        if is_new and now >= max(self._heard + PAUSE_S[0], self._next_pause):
            self._pause = self._heard
            self._next_pause = max(self._next_pause, now - PAUSES * PAUSE_EVERY_S) + PAUSE_EVERY_S

    def note_tick(self, now: float) -> None:
        self._ticked = now

    def note_alert(self) -> None:
        self._alerted = True

    def note_journal(self, now: float) -> None:
        self._journalled = now

    def note_checkpoint(self, now: float) -> None:
        self._checkpointed = now
        self._alerted = False

    def note_report(self, now: float) -> None:
        self._reported = now

    def is_gathering(self, now: float) -> bool:
        """The engine's cost is per device and tick, so a flood is worked off in large batches."""
        flooding = now == self._heard and FLOOD <= len(self._checkpointer.unfed) < BATCH
        return flooding and now < self._ticked + 1

    def tick_is_due(self, now: float) -> bool:
        return (
            now >= self._ticked + min(1.0, self._rest_s)
            or self._checkpointer.unsaved >= BATCH
            or self._checkpointer.pipeline.engine.urgent
        )

    def journal_is_due(self, now: float, *, flood: bool) -> bool:
        subscriber, checkpointer = self._subscriber, self._checkpointer
        unacknowledged = len(subscriber.unacknowledged)
        unjournalled = len(checkpointer.unjournalled)
        if not (unacknowledged or unjournalled):
            return False
        # A broker may keep to a smaller window than we asked for, and then it falls silent.
        window = subscriber.window if now == self._heard else SMALL_WINDOW
        return (
            now >= self._journalled + JOURNAL_S
            or subscriber.draining
            or unjournalled >= (FLOOD_JOURNAL_MESSAGES if flood else JOURNAL_MESSAGES)
            or checkpointer.unjournalled_bytes >= JOURNAL_BYTES
            or unacknowledged >= window
        )

    def checkpoint_is_due(self, now: float) -> bool:
        checkpointer = self._checkpointer
        unsaved = 0 if checkpointer.clock.waiting else checkpointer.unsaved
        period_s = min(self._rest_s, CHECKPOINT_S) if self._alerted else CHECKPOINT_S
        if now >= self._checkpointed + period_s or unsaved >= BATCH or checkpointer.pipeline.full:
            return True
        is_first = self._checkpointed == self.started
        if unsaved and is_first and now >= self.started + JOURNAL_S:
            return True
        paused = self._pause == self._heard
        return paused and any(self._checkpointed < self._heard + s <= now for s in PAUSE_S)

    def report_is_due(self, now: float) -> bool:
        return now >= self._reported + max(1.0, 30 * self._rest_s)

    @property
    def _rest_s(self) -> float:
        """Work that visits every device is done less often in a larger fleet."""
        return self._checkpointer.pipeline.engine.device_count / 100
