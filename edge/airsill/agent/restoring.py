"""The engine's devices, from the last checkpoint. No device's state can keep the agent down."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from airsill.agent.pipeline import Pipeline
from airsill.core.time import DAY_S
from airsill.errors import DeviceError
from airsill.storage.codec import unpack_snapshot
from airsill.storage.schema import is_damage
from airsill.storage.store import Store

log = logging.getLogger(__name__)

# What a device starts from, by how often the engine has failed on it.
FROM_INTERVALS, AFRESH = 1, 2
# A snapshot holds the readings of the open interval, and those still on their way through.
UNSETTLED_S = 300.0


class Restorer:
    """Each failure on a device makes its next start rely on less of what is stored."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._failures: Counter[str] = Counter()
        # Until the next checkpoint: whose snapshots cannot be used, and which were set aside.
        self._unusable: set[str] = set()
        self._set_aside: set[str] = set()

    def note_failure(self, error: Exception) -> bool:
        """False if it is of a kind that starting from less cannot mend."""
        if not isinstance(error, DeviceError) or is_damage(error):
            return False
        if self._failures[error.device] >= AFRESH:
            return False
        log.error("The state of %r is set aside. Please report this.", error.device, exc_info=error)
        self._failures[error.device] += 1
        self._unusable.add(error.device)
        return True

    def restore(self, pipeline: Pipeline, booted: float, now: float) -> None:
        known_until: dict[str, float] = {}
        for device, data in self._store.snapshots().items():
            if device not in self._unusable:
                with self._attempt(device):
                    pipeline.engine.restore(device, unpack_snapshot(data), booted)
            while device in self._unusable and device not in known_until:
                self._keep_for_inspection(device, data)
                with self._attempt(device):
                    known_until[device] = self._rebuild(pipeline, device, now)
        if known_until:
            interval_s = max(pipeline.engine.options_of(one).interval_s for one in known_until)
            since = (self._store.get("time", float) or now) - interval_s - UNSETTLED_S
            pipeline.feed_again(self._store.finished_since(since), known_until)

    def take_rebuilt(self) -> list[str]:
        """Call it when a checkpoint gives them new snapshots."""
        rebuilt, self._set_aside, self._unusable = sorted(self._set_aside), set(), set()
        return rebuilt

    @contextmanager
    def _attempt(self, device: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = DeviceError(device)
            failure.__cause__ = error
            if not self.note_failure(failure):
                raise

    def _keep_for_inspection(self, device: str, snapshot: bytes) -> None:
        if device not in self._set_aside:
            self._set_aside.add(device)
            self._store.set_aside(device, snapshot)

    def _rebuild(self, pipeline: Pipeline, device: str, now: float) -> float:
        """Returns the time up to which the device is known."""
        store, until = self._store, None
        if self._failures[device] == FROM_INTERVALS:
            until = store.end_of_intervals(device, before=now + DAY_S)
        later = {episode.id for episode in store.unfinished_episodes()}
        own = (one for one in store.latest_episodes() if one.device == device)
        still_open = [one for one in own if one.end is None and one.id not in later]
        pipeline.engine.rebuild(device, until, still_open)
        return -math.inf if until is None else until
