"""CSV and TSV, also gzipped, as a table with a row for every line below the header."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from airsill.errors import InputError
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.layout import (
    ENCODING_ADVICE,
    HEAD_CHARACTERS,
    TableLayout,
    find_layout,
)
from airsill_trainer.datasets.parse.limits import check_blank, check_filled, check_size, check_width
from airsill_trainer.datasets.parse.rows import split_rows
from airsill_trainer.datasets.parse.table import Column, Table, distinct, trimmed
from airsill_trainer.datasets.vendors import VendorFormat, recognise

LONGEST_LINE_BYTES = 1 << 20
SIGNATURE_BYTES = 1 << 13
ROWS_OF_DATA = re.compile(rb"(?:\n\d.*){8}")
BLANK_END_BYTES = 1 << 12
SEPARATORS = b",;\t\r\n"
BLANK = SEPARATORS + b'| "'


def read_text(path: Path, options: FileOptions, notes: list[str]) -> Table:
    text, vendor = _text(_bytes(path), options.encoding)
    data = text.encode()
    del text  # Each of these copies is as large as the file.
    data = _tidy(data, vendor)
    layout, cells = _split_cells(data, vendor, options, notes)
    del data
    return _table(layout, cells, vendor)


def parse_text(text: str, options: FileOptions, notes: list[str]) -> Table:
    """As `read_text`, for text that is decoded already."""
    vendor = recognise(text[:SIGNATURE_BYTES])
    layout, cells = _split_cells(_tidy(text.encode(), vendor), vendor, options, notes)
    return _table(layout, cells, vendor)


def _table(layout: TableLayout, cells: list[pa.ChunkedArray], vendor: VendorFormat) -> Table:
    """Empties `cells` as it goes, so that only one column is in memory twice."""
    lines = layout.first_line + np.arange(len(cells[0]))
    headings = zip(distinct(layout.headers), layout.units, strict=True)
    columns = [Column(header, unit, trimmed(cells.pop(0)), lines) for header, unit in headings]
    return Table(columns, vendor, layout.title, layout.delimiter)


def _bytes(path: Path) -> bytes:
    is_packed = path.suffix.lower() == ".gz"
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            if file.seekable():
                _check_unpacked(iter(lambda: file.read(LONGEST_LINE_BYTES), b""))
                file.seek(0)
            return file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"it is not a whole gzip file: {error}.") from None


def _check_unpacked(pieces: Iterable[bytes]) -> None:
    """Count the lines and bytes, with only one piece in memory."""
    lines = size = blank_bytes = 0
    for piece in pieces:
        breaks = piece.count(b"\n") or piece.count(b"\r")
        if not breaks and len(piece) == LONGEST_LINE_BYTES:
            raise InputError(f"line {lines + 1} is over {len(piece) >> 20} MiB long. Remove it.")
        lines += breaks
        size += len(piece)
        blank_bytes += 0 if piece.lstrip(BLANK) else len(piece)
        check_size(lines, size)
        check_blank(blank_bytes)
        check_filled(lines, 1, size)


def _text(data: bytes, encoding: str | None) -> tuple[str, VendorFormat]:
    """In the encoding that the user names, else that of the vendor's format, else UTF-8."""
    # The export of a fleet can have more headers than fit in `SIGNATURE_BYTES`.
    head = data[: max(SIGNATURE_BYTES, data.find(b"\n", 0, HEAD_CHARACTERS))]
    if rows := ROWS_OF_DATA.search(head):
        head = head[: rows.end()]
    try:
        vendor = recognise(head.decode(encoding or "utf-8", "replace"))
        return data.decode(encoding or vendor.encoding), vendor
    except LookupError:
        raise InputError(f'"{encoding}" is not an encoding. {ENCODING_ADVICE}') from None
    except UnicodeError as error:
        found = f"it is not {encoding or 'UTF-8'} text ({error})"
        raise InputError(f"{found}. {ENCODING_ADVICE}") from None


def _tidy(data: bytes, vendor: VendorFormat) -> bytes:
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # A spreadsheet may end its table with a million rows of separators.
    if not data[-BLANK_END_BYTES:].strip(SEPARATORS):
        data = data[: data.find(b"\n", len(data.rstrip(SEPARATORS))) + 1]
    return re.sub(vendor.strip.encode(), b"", data) if vendor.strip else data


def _split_cells(
    data: bytes, vendor: VendorFormat, options: FileOptions, notes: list[str]
) -> tuple[TableLayout, list[pa.ChunkedArray]]:
    head = data[: 4 * HEAD_CHARACTERS].decode(errors="ignore")  # The cut may split a character.
    layout = find_layout(head, elapsed=bool(vendor.start))
    start = len(head[: layout.offset].encode())
    check_width(len(layout.headers))
    return layout, split_rows(data, start, layout, options, notes)
