"""A vehicle's route and driver over time. Each holds until the next, and "" is none."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Floats

# Each text, after the time from which it holds. They are in order of time.
Changes = Sequence[tuple[float, str]]
# By name: `route` and `driver`.
Labels = Mapping[str, Changes]
MAX_CHANGES = 256
# What is said again after so long is noted again, as a backlog may yet fill the time between.
PAUSE_S = 300.0


class Labelled(Struct, frozen=True):
    """The labels of [start, end). A name that it lacks had none."""

    start: float
    end: float
    labels: Labels


class Label(Struct):
    """The latest changes of one of a live device's labels, and the newest time that gave it."""

    changes: list[tuple[float, str]] = []
    heard: float = 0.0

    def hear(self, time: float, text: str) -> None:
        after_pause, self.heard = time > self.heard + PAUSE_S, max(time, self.heard)
        if after_pause or text != text_at(self.changes, time):
            first, stop = _places(self.changes, time, time)
            self.changes[first:stop] = [(time, text)]
            del self.changes[:-MAX_CHANGES]


def text_at(changes: Changes, time: float) -> str:
    """Empty before the first."""
    place = bisect_right(changes, time, key=itemgetter(0))
    return changes[place - 1][1] if place else ""


def texts_at(changes: Changes, times: Floats) -> list[str]:
    texts = np.array(["", *(text for _, text in changes)], object)
    return list(texts[np.searchsorted([time for time, _ in changes], times, "right")])


def without_repeats(said: Iterable[tuple[float, str]]) -> list[tuple[float, str]]:
    """The changes among texts that are in order of time."""
    changes = [next(alike) for _, alike in groupby(said, itemgetter(1))]
    return changes if changes and changes[0][1] else changes[1:]


def during(labels: Labels, start: float, end: float) -> dict[str, list[tuple[float, str]]]:
    """Each label as it is at `start`, and its changes before `end`."""
    found = {}
    for name, changes in labels.items():
        first = bisect_right(changes, start, key=itemgetter(0))
        stop = bisect_left(changes, end, key=itemgetter(0))
        if own := without_repeats([(start, text_at(changes, start)), *changes[first:stop]]):
            found[name] = own
    return found


def on_grid(labels: Labels, interval_s: float) -> Labels:
    """An interval has the labels of its last moment, so each change moves to its start."""
    return {
        name: list({time // interval_s * interval_s: text for time, text in changes}.items())
        for name, changes in labels.items()
    }


def overlaid(pieces: Iterable[Labelled]) -> dict[str, Changes]:
    """A later piece replaces an earlier one. A label holds through the time that none covers."""
    painted: dict[str, list[tuple[float, str | None]]] = defaultdict(list)
    pieces = list(pieces)
    for name in {name for piece in pieces for name in piece.labels}:
        changes = painted[name]
        for piece in pieces:
            first, stop = _places(changes, piece.start, piece.end)
            afterwards = changes[stop - 1][1] if stop else None
            own = {piece.start: ""} | dict(piece.labels.get(name, ()))
            changes[first:stop] = [*own.items(), (piece.end, afterwards)]
    found = (
        (name, without_repeats((time, text) for time, text in changes if text is not None))
        for name, changes in sorted(painted.items())
    )
    return {name: changes for name, changes in found if changes}


def _places(changes: Sequence[tuple[float, object]], start: float, end: float) -> tuple[int, int]:
    """The slice of the changes from `start` to `end`, both included."""
    time = itemgetter(0)
    return bisect_left(changes, start, key=time), bisect_right(changes, end, key=time)
