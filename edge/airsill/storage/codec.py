"""Records to the bytes in the store's rows, and back.

The keys written here are the store's format. Episodes and predictions go by their field names,
which are public, and messages by the order of their fields.
"""

import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from isal import isal_zlib

from airsill.alerts.episode import Episode
from airsill.core.intervals import Intervals
from airsill.core.labels import Labelled, Labels
from airsill.core.readings import Message
from airsill.engine.snapshot import Snapshot
from airsill.models.prediction import Prediction
from airsill.storage.migration import upgraded

T = TypeVar("T")


def compress(data: bytes, *, quick: bool = False) -> bytes:
    """gzip: thorough for a trickle, where bytes are dear, and quick for a flood."""
    if quick or len(data) > 16_384:
        return isal_zlib.compress(data, 2, wbits=31)
    return zlib.compress(data, 6, wbits=31)


def expand(data: bytes) -> bytes:
    return zlib.decompress(data, wbits=31)


def pack(records: Sequence[Message] | Sequence[Prediction]) -> bytes:
    return compress(msgspec.msgpack.encode(records))


def unpack(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(expand(data), type=kind)


def pack_episode(episode: Episode) -> bytes:
    """One line of JSON, as the outbox takes it."""
    return compress(msgspec.json.encode(episode) + b"\n")


def pack_intervals(intervals: Intervals, labels: Labels) -> bytes:
    return _with_arrays(
        {
            "start": intervals.start,
            "interval_s": intervals.interval_s,
            "names": intervals.names,
            "mean": intervals.mean,
            "coverage": intervals.coverage,
            "peak": intervals.peak,
            "flags": intervals.flags,
            "labels": labels,
        }
    )


def unpack_intervals(data: bytes) -> Intervals:
    stored = msgspec.msgpack.decode(expand(data))
    return Intervals(
        start=float(stored["start"]),
        interval_s=float(stored["interval_s"]),
        names=tuple(stored["names"]),
        mean=_to_array(stored["mean"]),
        coverage=_to_array(stored["coverage"]),
        peak=_to_array(stored["peak"]),
        flags=_to_array(stored["flags"]).astype(np.int16),
    )


class _LabelsOfPiece(msgspec.Struct):
    start: float
    labels: dict[str, list[tuple[float, str]]] = {}


def unpack_labels(data: bytes, end: float) -> Labelled:
    """Of packed intervals that end at `end`."""
    stored = unpack(data, _LabelsOfPiece)
    return Labelled(stored.start, end, stored.labels)


def pack_snapshot(snapshot: Snapshot) -> bytes:
    return _with_arrays(snapshot)


def unpack_snapshot(data: bytes) -> Snapshot:
    """Of any released version."""
    stored = upgraded(msgspec.msgpack.decode(expand(data)))
    return msgspec.convert(stored, Snapshot, dec_hook=lambda _, packed: _to_array(packed))


def _with_arrays(record: object) -> bytes:
    return compress(msgspec.msgpack.encode(record, enc_hook=_from_array), quick=True)


def _from_array(array: Any) -> object:
    return array.dtype.str, array.shape, array.tobytes()


def _to_array(packed: Any) -> Any:
    dtype, shape, content = packed
    return np.frombuffer(content, dtype).reshape(shape).copy()
