"""A Parquet file as a table like any other. Numbers and times stay as they are stored."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from airsill.errors import InputError
from airsill_trainer.datasets.parse.arrow import as_text
from airsill_trainer.datasets.parse.limits import MAX_CELL_CHARACTERS, check_size, check_width
from airsill_trainer.datasets.parse.table import Column, Table, distinct, from_typed, stays_typed
from airsill_trainer.datasets.vendors import recognise

BATCH_ROWS = 1 << 14
# Strings in these encodings cannot be read as a dictionary, so fewer are unpacked at a time.
DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
DELTA_BATCH_ROWS = 1 << 8
# Where in its column a cell's text begins.
CELL_BYTES = 4


def read_parquet(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            batches = list(_batches(file))
        for cells in batches[0] if batches else ():
            as_text(cells[:1])  # Fails for a time zone that is not known.
    except pa.ArrowException as error:
        raise InputError(f"it cannot be read as Parquet: {error}") from None
    if not batches:
        raise InputError("it is empty.")
    table = pa.Table.from_batches(batches)
    lines = 1 + np.arange(len(table))
    columns = [
        Column(header, "", from_typed(cells), lines)
        for header, cells in zip(distinct(table.column_names), table.columns, strict=True)
    ]
    return Table(columns, recognise(",".join(table.column_names)))


def _batches(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    """A repeated string stays in its dictionary until it has been cut short."""
    about = parquet.read_metadata(file)
    check_width(about.num_columns)
    groups = [about.row_group(number) for number in range(about.num_row_groups)]
    check_size(about.num_rows, sum(group.total_byte_size for group in groups))
    check_size(about.num_rows, about.num_rows * about.num_columns * CELL_BYTES)
    chunks = (group.column(number) for group in groups for number in range(about.num_columns))
    delta = {chunk.path_in_schema for chunk in chunks if DELTA_ENCODINGS & set(chunk.encodings)}
    names = [field.name for field in about.schema.to_arrow_schema() if _is_plain(field.type)]
    reader = parquet.ParquetFile(file, read_dictionary=[n for n in names if n not in delta])
    unpacked_bytes = 0
    for batch in reader.iter_batches(DELTA_BATCH_ROWS if delta else BATCH_ROWS, columns=names):
        columns = [c if stays_typed(c) else _short_text(c) for c in batch]
        short = pa.record_batch(columns, batch.schema.names)
        unpacked_bytes += short.nbytes
        check_size(about.num_rows, unpacked_bytes)
        yield short


def _is_plain(kind: pa.DataType) -> bool:
    is_blob = pa.types.is_fixed_size_binary(kind) or isinstance(kind, pa.BaseExtensionType)
    return not (is_blob or pa.types.is_nested(kind))


def _short_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return _short_text(cells.dictionary).take(cells.indices)
    return pc.utf8_slice_codeunits(as_text(cells), 0, MAX_CELL_CHARACTERS)
