"""Between Arrow and NumPy, by way of their buffers.

pyarrow's own conversions import pandas, which takes longer than reading a week of readings. So
does a Python string or None that is handed to one of its functions as a value.
"""

import contextlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from airsill.core.arrays import Bools, Floats, Ints

# A column stays in the chunks that it was parsed in, since joining them would double its memory.
Cells: TypeAlias = pa.Array | pa.ChunkedArray


def as_text(cells: Cells) -> Cells:
    """Typed cells as text that gives the same values back. NaN is an empty cell."""
    if is_text(cells):
        return cells
    cells = without_nan(cells)
    if pa.types.is_duration(cells.type):  # As text, it would be a count with no unit.
        seconds = cells.cast(pa.duration("s"), safe=False).cast(pa.string())
        return pc.replace_substring_regex(seconds, r"^(\d+)$", r"\1 s")
    if pa.types.is_float64(cells.type):  # One gap makes floats of pandas' epochs and ids.
        with contextlib.suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.int64())
    return cells.cast(pa.string())


def without_nan(cells: Cells) -> Cells:
    return only(~bools(pc.is_nan(cells)), cells) if pa.types.is_floating(cells.type) else cells


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type))


def bools(cells: Cells) -> Bools:
    """False where null."""
    return _copy(pc.and_kleene(cells, cells.is_valid()).cast(pa.uint8()), np.bool_)


def floats(cells: Cells) -> Floats:
    """A copy that can be changed, with NaN where null. Raises ArrowInvalid on other text."""
    values = _copy(cells.cast(pa.float64(), safe=False), np.float64)
    if cells.null_count:
        values[bools(cells.is_null())] = np.nan
    return values


def encode(cells: Cells) -> tuple[pa.Array, Ints]:
    """The different cells as text, null included, and for each row which of them it holds."""
    coded = _chunks(cells.dictionary_encode(null_encoding="encode"))
    if not coded:
        return strings([]), np.empty(0, np.int64)
    rows = _copy(pa.chunked_array([chunk.indices for chunk in coded]), np.int32)
    return as_text(coded[-1].dictionary), rows.astype(np.int64)


def matches(cells: Cells, pattern: str) -> Bools:
    return bools(pc.match_substring_regex(as_text(cells), pattern))


def equals(cells: Cells, text: str) -> Bools:
    return bools(pc.equal(as_text(cells), strings([text])[0]))


def strings(texts: Sequence[str]) -> pa.Array:
    data = [text.encode(errors="replace") for text in texts]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, data)], dtype=np.int32))
    return pa.StringArray.from_buffers(len(data), offsets, pa.py_buffer(b"".join(data)))


def indices(rows: Ints) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])


def spread(cells: Cells, count: int) -> Cells:
    """About so many cells, from all over a column."""
    return cells.take(indices(np.arange(0, len(cells), max(1, len(cells) // count))))


def mask(keep: Bools) -> pa.Array:
    bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits])


def only(keep: Bools, cells: Cells) -> Cells:
    """The cells, null but for those to `keep`."""
    return cells if keep.all() else pc.if_else(mask(keep), cells, pa.nulls(1, cells.type)[0])


def _chunks(cells: Cells) -> list[pa.Array]:
    return list(cells.chunks) if isinstance(cells, pa.ChunkedArray) else [cells]


def _copy(cells: Cells, kind: DTypeLike) -> NDArray[Any]:
    size = np.dtype(kind).itemsize
    views = (
        np.frombuffer(chunk.buffers()[1], kind, len(chunk), chunk.offset * size)
        for chunk in _chunks(cells)
        if len(chunk)
    )
    return np.concatenate([np.empty(0, kind), *views])
