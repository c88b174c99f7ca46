"""Keeps the engine and the store in step, so that a restart changes no result.

The journal takes raw messages, after which they may be acknowledged. A checkpoint takes, in one
transaction, what the engine has made of them, the outbox and the engine's snapshots. A restart
loads the checkpoint and feeds the journal from there.
"""

import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from airsill.agent.announcing import Announcer
from airsill.agent.clock import STEP_S, Clock, ClockState, System
from airsill.agent.pipeline import Pipeline
from airsill.agent.refusals import Refusal, Refusals
from airsill.agent.restoring import Restorer
from airsill.agent.upkeep import Upkeep
from airsill.alerts.actions import Action
from airsill.alerts.episode import Episode
from airsill.alerts.incidents import gravity
from airsill.config import Settings
from airsill.core.intervals import Intervals
from airsill.core.readings import Message
from airsill.core.time import iso_second
from airsill.engine.engine import Archive, Engine
from airsill.engine.status import DeviceStatus
from airsill.errors import PayloadError
from airsill.mqtt.subscriber import WINDOW
from airsill.outputs.delivery import Chunk, Output
from airsill.storage.schema import is_damage
from airsill.storage.store import Store

log = logging.getLogger(__name__)

BATCH = 15_000
# So many messages are held for an unconfirmed clock, before it is taken as it is.
MAX_HELD = 200_000
# A request that is no older was made on this boot, so the agent's clock can date it.
FRESH_S = 60.0


class UnsavedAction(Struct, frozen=True):
    """An action's place in the journal: so many `messages` after the last checkpoint."""

    id: str
    messages: int
    dated_by_agent: bool


class Checkpointer:
    """`unjournalled`, `unfed` and `unsaved` are what awaits a commit, a feed and a checkpoint.

    While the clock is unconfirmed, messages are journalled and alerts announced, but nothing else
    is kept: once the time is known, all of it is worked out again from the journal.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        system: System,
        new_engine: Callable[[Archive], Engine],
        outputs: Sequence[Output],
    ) -> None:
        self._settings = settings
        self._store = store
        self._system = system
        self._new_engine = new_engine
        self._outputs = outputs
        self._clock_decoder = settings.decoder()
        self._restorer = Restorer(store)
        self.announcer = Announcer(store, outputs)
        self.refusals = Refusals(store.get("refusals", list[Refusal]) or ())
        self.upkeep = Upkeep(store.actions())
        self._unsaved_actions = store.get("unsaved actions", list[UnsavedAction]) or []
        self.unjournalled: list[Message] = []
        self.unjournalled_bytes = 0
        self.unfed: list[Message] = []
        self.unsaved = 0
        self._listening = False
        self._recent: set[tuple[int, int]] | None = None

        saved = store.get("clock", ClockState)
        newest = next(store.newest_messages(), None)
        last = max(store.get("time", float) or 0.0, newest.received if newest else 0.0)
        self.clock = Clock(system, saved, last, settings.clock == "system")
        self._read_at = self._listened_at = self.clock.now()
        self.away_s = self._read_at - last if self.clock.confirmed else math.inf

        still_waiting = self.clock.waiting and saved == self.clock.state
        self._rebuild(0.0, trusted=not saved or saved.confirmed, keep=not still_waiting)
        if self.away_s < -STEP_S:
            self.pipeline.engine.step_clock(self.away_s)
            self.away_s = math.inf
        if not still_waiting:
            self._save()

    def accept(self, messages: list[Message], now: float) -> None:
        """Take what a read at `now` brought."""
        self._listened_at = now
        if not messages:
            return
        # They came since the last read. Distinct times keep unstamped readings apart.
        gap_s = min(1e-3, max(0.0, now - self._read_at) / len(messages))
        last = len(messages) - 1
        messages = [replace(m, received=now - (last - n) * gap_s) for n, m in enumerate(messages)]
        self._read_at = now
        self.unjournalled += messages
        self.unjournalled_bytes += sum([len(message.payload) for message in messages])
        self.unfed += messages
        if not self.clock.confirmed:
            self._look_for_gps_time(messages[-100:], now)

    def without_redelivered(self, messages: list[Message], resent: Sequence[int]) -> list[Message]:
        """`resent` indexes the DUP flags. One alone proves nothing: the first try can be lost."""
        if self._recent is None:
            recent = itertools.islice(self._store.newest_messages(), WINDOW)
            self._recent = set(map(_identity, itertools.chain(self.unjournalled, recent)))
        known = {index for index in resent if _identity(messages[index]) in self._recent}
        self._store.count({"received": len(known), "duplicate": len(known)})
        return [message for index, message in enumerate(messages) if index not in known]

    def reconnected(self) -> None:
        self._recent = None

    def feed(self) -> None:
        if self.unfed:
            self.pipeline.feed(self.unfed, clock_trusted=self.clock.confirmed)
            self.unsaved += len(self.unfed)
            self.unfed = []

    def tick(self, *, listening: bool) -> None:
        """Run the engine. An alert is stored at once, with the messages behind it."""
        self.feed()
        self._listening = listening
        # Not the present: while a slow commit holds us up, unread messages are not silence.
        self.pipeline.tick(self._listened_at, listening=listening)
        if self._store_alerts():
            self.journal()

    def flush(self) -> None:
        """Bring every device up to date with the messages read so far."""
        self.feed()
        self.pipeline.flush(self._listened_at, listening=self._listening)
        self._store_alerts()

    def act(self, request: Action) -> None:
        """Carry out what a person has asked for, and commit it."""
        now, wall = self.clock.now(), self._system.wall()
        is_fresh = abs(wall - request.time) <= FRESH_S
        action = replace(request.moved(now - wall if is_fresh else 0.0), pending=False)
        self.flush()
        if action.kind == "forget":
            self._forget(action)
            self.flush()
            self._store.keep_serials(action.device)
            self._store.set_withdrawals({*self._store.withdrawals(), action.device})
        self.upkeep.add(action)
        self.pipeline.engine.keep_out(self.upkeep.forgotten)
        for episode in self.announcer.open_episodes:
            if episode.id in action.alerts:
                self.announcer.amend(self.upkeep.marked(episode))
        self._store.add_action(action)
        self._unsaved_actions.append(UnsavedAction(action.id, self.unsaved, is_fresh))
        self._store.put("unsaved actions", self._unsaved_actions)
        self.journal()

    def announce_after_silence(self) -> bool:
        """Notify people of what a silence has kept from them, if it is still open."""
        now = self.clock.now()
        held = (episode for episode in self.announcer.open_episodes if episode.silenced)
        due = [episode for episode in held if not self.upkeep.silence(episode.device, now)]
        for episode in sorted(due, key=gravity, reverse=True):
            announced = replace(episode, silenced=False)
            self.upkeep.recall([announced])
            self.announcer.amend(announced, announce=True)
        if due:
            self.journal()
        return bool(due)

    def devices(self) -> tuple[DeviceStatus, ...]:
        now = self.clock.now()
        return tuple(self.upkeep.shown(status, now) for status in self.pipeline.engine.status())

    def journal(self) -> None:
        self._append()
        self._store.commit()

    def checkpoint(self, health: Sequence[Chunk]) -> None:
        """Call `flush` first."""
        if self.clock.waiting:
            self.pipeline.take_unsaved()
            self.journal()
        else:
            self._save(health)

    def follow_clock(self) -> None:
        before = self.clock.state
        step_s = self.clock.check(give_up=self.unsaved > MAX_HELD)
        if self.clock.state == before:
            return
        log.info("The clock is now %s, after a step of %+.0f s.", self.clock.state.source, step_s)
        if before.source == "unconfirmed":
            self.journal()
            self._rebuild(step_s, trusted=self.clock.confirmed)
        else:
            self.tick(listening=False)
            self.flush()
            self.pipeline.engine.step_clock(step_s)
        self._read_at = self._listened_at = self.clock.now()
        self._save()

    def recover(self, error: Exception) -> None:
        """Go on after the engine has failed on a device. Any other error is raised again."""
        if not self._restorer.note_failure(error):
            raise error
        self.journal()
        self._rebuild(0.0, trusted=self.clock.confirmed, keep=not self.clock.waiting)
        self.checkpoint(())

    def ledger(self) -> Counter[str]:
        counts = self._store.ledger()
        counts.update(self.pipeline.counts)
        return counts

    def _look_for_gps_time(self, messages: list[Message], now: float) -> None:
        for message in messages:
            with suppress(PayloadError):
                readings = self._clock_decoder.decode(message.topic, message.payload, now)
                self.clock.watch(() if message.retained or message.queued else readings)

    def _rebuild(self, error_s: float, *, trusted: bool, keep: bool = True) -> None:
        """Load the last checkpoint and feed the journal since, `error_s` later than it says."""
        announced, first = self._store.unfinished_episodes(), self.announcer.unpublished_count
        self._redate_actions(error_s)
        while True:
            self.upkeep.recall([*self.announcer.open_episodes, *announced])
            self._restore()
            self.pipeline.engine.keep_ids(announced)
            try:
                self._feed_journal(error_s, trusted, keep)
                break
            except Exception as error:
                if is_damage(error):
                    raise
                if not self._restorer.note_failure(error):
                    self._skip_journal(keep)
                    break
        self.pipeline.engine.keep_ids(())
        self.announcer.reconcile(announced, first, self.clock.now())

    def _restore(self) -> None:
        engine = self._new_engine(self._archive)
        engine.keep_out(self.upkeep.forgotten)
        decoder = self._settings.decoder()
        self.pipeline = Pipeline(decoder, engine, self._outputs, self.refusals, self._mark)
        booted = self.clock.state.offset_s if self.clock.confirmed else math.inf
        self._restorer.restore(self.pipeline, booted, self.clock.now())
        self.unfed, self.unsaved = [], 0

    def _mark(self, event: Episode) -> Episode:
        return self.upkeep.follow(event, self.clock.now())

    def _forget(self, action: Action) -> None:
        reason = f": {action.reason}" if action.reason else ""
        self.pipeline.engine.forget(action.device, f"Its device was forgotten{reason}")

    def _redate_actions(self, error_s: float) -> None:
        ids = {one.id for one in self._unsaved_actions if one.dated_by_agent and error_s}
        actions = [a.moved(error_s) if a.id in ids else a for a in self.upkeep.actions.values()]
        for action in actions:
            if action.id in ids:
                self._store.add_action(action)
        self.upkeep = Upkeep(actions)

    def _unsaved_forgettings(self) -> Iterator[tuple[int, Action]]:
        for place in self._unsaved_actions:
            action = self.upkeep.actions.get(place.id)
            if action and action.kind == "forget":
                yield place.messages, action

    def _archive(self, device: str, start: float, end: float) -> Iterator[Intervals]:
        interval_s = self.pipeline.engine.options_of(device).interval_s
        yield from self._store.intervals(device, start, end, interval_s)
        yield from self.pipeline.unsaved_history(device)

    def _feed_journal(self, error_s: float, trusted: bool, keep: bool) -> None:
        def feed(messages: Iterator[Message]) -> None:
            while batch := list(itertools.islice(messages, BATCH)):
                self.pipeline.feed(batch, clock_trusted=trusted, clock_error_s=error_s)
                self.unsaved += len(batch)
                self._catch_up(keep)

        journal = self._unfinished_messages(error_s)
        for messages_before, action in self._unsaved_forgettings():
            feed(itertools.islice(journal, max(0, messages_before - self.unsaved)))
            self._forget(action)
        feed(journal)
        self._catch_up(keep)
        # A device that cannot say how it is would stop the first report.
        self.pipeline.engine.status()

    def _skip_journal(self, keep: bool) -> None:
        """Every start would fail in the same place, with nobody there to help."""
        log.exception("The journal since the last checkpoint is skipped. Please report this.")
        self._restore()
        for _, action in self._unsaved_forgettings():
            self._forget(action)
        self.pipeline.skip(sum(len(messages) for _, messages in self._store.unfinished()))
        self._catch_up(keep)

    def _unfinished_messages(self, error_s: float) -> Iterator[Message]:
        """The journal since the last checkpoint, which is dated again as it is read."""
        for row, messages in self._store.unfinished():
            if error_s:
                messages = [replace(m, received=m.received + error_s) for m in messages]
                self._store.add_messages(messages, row)
            yield from messages

    def _catch_up(self, keep: bool) -> None:
        self.pipeline.flush(self.clock.now(), listening=False)
        self._store_alerts()
        if not keep:
            self.pipeline.take_unsaved()

    def _append(self) -> None:
        if self.unjournalled:
            self._store.add_messages(self.unjournalled)
            self.unjournalled, self.unjournalled_bytes = [], 0

    def _store_alerts(self) -> bool:
        alerts = self.pipeline.take_alerts()
        for episode in alerts:
            self.announcer.add(episode)
        return bool(alerts)

    def _save(self, health: Sequence[Chunk] = ()) -> None:
        store, unsaved = self._store, self.pipeline.take_unsaved()
        snapshots = self.pipeline.engine.take_snapshots()
        self._append()
        lines: dict[tuple[str, int], list[bytes]] = defaultdict(list)
        for chunk in (*health, *unsaved.chunks):
            lines[chunk.queue, chunk.priority].append(chunk.lines)
        for (queue, priority), chunks in lines.items():
            store.outbox.add_lines(queue, priority, chunks)
        store.add_history(unsaved.history)
        store.add_predictions(unsaved.predictions)
        store.forget(unsaved.forgotten)
        store.add_snapshots(snapshots)
        store.count(self.pipeline.take_counts())
        self._report_rebuilt()
        if self._unsaved_actions:
            self._unsaved_actions = []
            store.put("unsaved actions", [])
        store.put("refusals", self.refusals.latest)
        store.put("clock", self.clock.state)
        store.put("time", self.clock.now())
        store.commit(checkpoint=True)
        self.unsaved = 0

    def _report_rebuilt(self) -> None:
        if rebuilt := self._restorer.take_rebuilt():
            names = ", ".join(rebuilt[:5]) + (" and others" if len(rebuilt) > 5 else "")
            report = (
                f"The saved state of {names} could not be used at {iso_second(self.clock.now())}. "
                "It was set aside, and rebuilt from the stored intervals and the journal."
            )
            log.error("%s", report)
            self._store.put("rebuilt", (self.clock.now(), report))
            self._store.count({"rebuilt_devices": len(rebuilt)})


def _identity(message: Message) -> tuple[int, int]:
    return message.packet_id, hash((message.topic, message.payload))
