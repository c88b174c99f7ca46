"""What an output is, and the uploader that carries its queue of the outbox to its server."""

import logging
import random
import threading
import time
from collections.abc import Iterable, Sequence
from queue import SimpleQueue
from typing import Protocol

from msgspec import Struct

from airsill.alerts.episode import Episode
from airsill.engine.records import Records
from airsill.errors import Unavailable
from airsill.storage.outbox import Batch
from airsill.storage.schema import ALERTS
from airsill.storage.store import Store

log = logging.getLogger(__name__)

MAX_DELAY_S = 30.0
MAX_RETRY_AFTER_S = 3600.0

# The lines that the server will never take, each with its reason.
RefusedLines = list[tuple[bytes, str]]


class Chunk(Struct, frozen=True):
    """Whole lines for a queue of the outbox. Lower priorities are delivered first."""

    queue: str
    priority: int
    lines: bytes


class Output(Protocol):
    """A system that must get everything, however late. `queue` is its name in the outbox."""

    queue: str
    # So many lines at most go into one `send`.
    max_lines: int

    def wants_at_once(self, episode: Episode, others_open: Iterable[Episode]) -> bool:
        """Whether to queue an opening or closing as a line of JSON, ahead of the checkpoint."""

    def format(self, records: Records) -> list[Chunk]:
        """What to queue at the next checkpoint."""

    def send(self, batches: Sequence[Batch]) -> RefusedLines:
        """Deliver them, or raise `Unavailable` by a deadline. It runs on a thread of its own."""


class Uploader:
    """The caller's thread uses the store, in `poll`. The uploader's own only calls `send`."""

    def __init__(self, output: Output) -> None:
        self.queue = output.queue
        self.error = ""
        self.busy = False
        self._output = output
        self._jobs: SimpleQueue[list[Batch] | None] = SimpleQueue()
        self._results: SimpleQueue[RefusedLines | Exception] = SimpleQueue()
        # The batches to forget once they are delivered: none for a preview.
        self._ids: list[int] = []
        self._sending = -1
        self._previewed = 0
        # The store's count of commits when the queue was last found empty.
        self._empty_at = -1
        self._delay_s = 0.0
        self._retry_at = 0.0
        threading.Thread(target=self._work, name=output.queue, daemon=True).start()

    def poll(self, store: Store) -> bool:
        """Settle a finished delivery and start the next. True if `error` has changed."""
        if changed := not self._results.empty():
            self.busy = False
            changed = self._finish(store, self._results.get())
        if not self.busy and store.commits != self._empty_at and time.monotonic() >= self._retry_at:
            self._start(store)
        return changed

    def close(self) -> None:
        self._jobs.put(None)

    def _start(self, store: Store) -> None:
        # A server that keeps failing is tried with little, since a failed upload is paid for too.
        batches = store.outbox.head(self.queue, self._output.max_lines // (20 if self.error else 1))
        if not batches:
            self._empty_at = store.commits
            return
        may_preview = self._sending != self._previewed and batches[0].priority != ALERTS
        self._ids = [batch.id for batch in batches]
        # Once alerts are through, the present jumps the backlog. It is sent again in its turn,
        # because a revised point must arrive after the one that it replaces.
        newest = store.outbox.newest_figures(self.queue)
        if newest and may_preview and newest.id not in (*self._ids, self._previewed):
            batches, self._ids = [newest], []
        self._sending, self.busy = batches[0].id, True
        self._jobs.put(batches)

    def _finish(self, store: Store, result: RefusedLines | Exception) -> bool:
        if isinstance(result, Unavailable):
            self._delay_s = min(2 * self._delay_s or 1.0, MAX_DELAY_S)
            asked_s = min(result.retry_after_s, MAX_RETRY_AFTER_S)
            delay_s = max(self._delay_s * random.uniform(0.5, 1), asked_s)
            self._retry_at = time.monotonic() + delay_s
            before, self.error = self.error, str(result)
            if not before:
                log.warning("%s: %s. Everything is kept for later.", self.queue, result)
            return self.error != before
        if isinstance(result, Exception):
            raise result
        if recovered := bool(self.error):
            log.info("%s: delivering again.", self.queue)
        self.error, self._delay_s = "", 0.0
        if self._ids:
            store.outbox.settle(self.queue, self._ids, result)
            store.commit()
        else:
            self._previewed = self._sending
        return recovered

    def _work(self) -> None:
        while batches := self._jobs.get():
            try:
                self._results.put(self._output.send(batches))
            except Exception as error:  # `poll` raises it, unless it is Unavailable
                self._results.put(error)
