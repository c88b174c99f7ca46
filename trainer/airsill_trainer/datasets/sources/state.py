"""What an agent has stored in its state folder."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec import structs

from airsill.core.columns import SERVICE, off_duty, to_columns
from airsill.core.intervals import Intervals
from airsill.core.resample import join, regrid
from airsill.core.time import DAY_S, time_zone
from airsill.storage.queries import read_intervals, read_labels, read_serials, read_timezone
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.recording import Part, StoredRows
from airsill_trainer.datasets.stored import series_of

LONG_SILENCE_S = 7 * DAY_S


def read_state(folder: Path, options: FileOptions) -> Iterator[Part]:
    zone = options.zone or time_zone(read_timezone(folder))
    for device, pieces in sorted(read_intervals(folder).items()):
        serials, labels = read_serials(folder, device), read_labels(folder, device)
        for air in _stretches(pieces):
            stored = (_rows(air),)
            if series := series_of(stored):
                rows = len(stored[0].times)
                part = Part(str(folder), device, series, rows, zone, stored=stored)
                yield structs.replace(part, serials=serials, labels=labels)


def _rows(air: Intervals) -> StoredRows:
    kept = air.sent.any(axis=1)
    columns = to_columns(air) | {SERVICE: off_duty(air)}
    return StoredRows(air.times[kept], air.interval_s, {h: v[kept] for h, v in columns.items()})


def _stretches(pieces: list[Intervals]) -> Iterator[Intervals]:
    """The pieces joined, but not across a long silence, whose gaps could fill the memory."""
    starts, ends = np.sort([[piece.start for piece in pieces], [piece.end for piece in pieces]])
    breaks = starts[1:][starts[1:] - ends[:-1] > LONG_SILENCE_S]
    groups = defaultdict(list)
    for piece in pieces:
        groups[breaks.searchsorted(piece.start, "right")].append(piece)
    names = [name for piece in pieces for name in piece.names]
    for group in groups.values():
        yield regrid(join(group, names=names), pieces[-1].interval_s)
