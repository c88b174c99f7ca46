"""The lines below a header as cells, none of which may slip into another column or row."""

import contextlib
import csv
import functools
import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.csv

from airsill.errors import InputError
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.arrow import indices, matches, only, strings
from airsill_trainer.datasets.parse.layout import HEAD_CHARACTERS, NUMBER, TableLayout
from airsill_trainer.datasets.parse.limits import check_filled
from airsill_trainer.datasets.parse.table import SKIP_ADVICE
from airsill_trainer.datasets.vocabulary import ROLES, guess, role, slug

MAX_RAGGED_ROWS = 1_000_000
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+(?P<utc>Z|\+00:00)?")


def split_rows(
    data: bytes, start: int, layout: TableLayout, options: FileOptions, notes: list[str]
) -> list[pa.ChunkedArray]:
    """A column per header, with a cell for each row from `start` on, blank rows included."""
    lines = data.count(b"\n", start) + (not data.endswith(b"\n"))
    check_filled(lines, len(layout.headers), len(data))
    columns = _typed(data, start, layout) if _is_plain(data, start, layout, options) else None
    columns = columns or _texts(data, start, lines, layout, options.skip_damaged, notes)
    return _without_spilled(columns, layout, options.skip_damaged, notes)


def _is_plain(data: bytes, start: int, layout: TableLayout, options: FileOptions) -> bool:
    """Then no cell has a decimal comma, and none needs its spelling."""
    gives_role = any(slug(meaning) in ROLES for meaning in options.columns.values())
    if options.decimal or options.missing or gives_role:
        return False
    return layout.delimiter == "," and data.find(b'"', start) < 0


def _texts(
    data: bytes, start: int, lines: int, layout: TableLayout, lenient: bool, notes: list[str]
) -> list[pa.ChunkedArray]:
    quoted = data.find(b'"', start) >= 0
    try:
        table, ragged = _parse(data, start, layout, quoted, [pa.string()] * layout.width)
        rows = len(table) + len(ragged)
        last_line = data.rfind(b"\n", 0, -1) + 1
        if quoted and (rows < lines or b'"' in data[last_line:]):
            _refuse_swallowed_rows(data, start if rows < lines else last_line, layout)
        cut_off = "" if data.endswith(b"\n") else ragged.get(rows - 1, "")
        if _breaks_off(cut_off, layout):
            notes.append(f"Line {layout.first_line + rows - 1} breaks off, and was left out.")
            ragged[rows - 1] = ""
        return list(_with_ragged(table, ragged, layout, lenient, notes).columns)
    except (pa.ArrowInvalid, csv.Error) as error:
        _refuse_swallowed_rows(data, start, layout)
        raise InputError(f"its rows cannot be split into cells: {str(error)[:200]}") from None


def _typed(data: bytes, start: int, layout: TableLayout) -> list[pa.ChunkedArray] | None:
    """The quick way, for a table as programs write it: its times and quantities are never text."""
    cells = (layout.sample + [""] * layout.width)[: layout.width]
    with contextlib.suppress(pa.ArrowInvalid):
        table, ragged = _parse(data, start, layout, False, list(map(_type, layout.headers, cells)))
        # A typed time forgets its offset, which says where days begin.
        offsets = {iso["utc"] for iso in map(ISO_TIME.fullmatch, cells) if iso and iso["utc"]}
        if not ragged and all(data.count(o.encode(), start) >= len(table) for o in offsets):
            return list(table.columns)
    return None


def _type(header: str, cell: str) -> pa.DataType:
    if role(header) == "time" and (iso := ISO_TIME.fullmatch(cell)):
        return pa.timestamp("us", "UTC" if iso["utc"] else None)
    return pa.float64() if guess(header) and not role(header) else pa.string()


def _parse(
    data: bytes, start: int, layout: TableLayout, quoted: bool, types: list[pa.DataType]
) -> tuple[pa.Table, dict[int, str]]:
    """The rows of the usual width, and the text of each other row by its place."""
    names = [str(index) for index in range(layout.width)]
    ragged: dict[int, str] = {}
    # Small blocks take less memory to parse, but cut a wide table into too many chunks.
    block_bytes = max(1 << 18, min(layout.width << 15, 1 << 22))

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.text
        return "skip" if len(ragged) <= MAX_RAGGED_ROWS else "error"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(memoryview(data)[start:]),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block_bytes),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
            newlines_in_values=quoted,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    for index in range(layout.width, len(layout.headers)):
        table = table.append_column(str(index), pa.nulls(len(table), pa.string()))
    return table, ragged


def _without_spilled(
    columns: list[pa.ChunkedArray], layout: TableLayout, lenient: bool, notes: list[str]
) -> list[pa.ChunkedArray]:
    """Where rows end in spare separators, one with a cell too many can be as wide as the rest."""
    beyond = [matches(cells, r'[^\s"]') for cells in columns[layout.headed :]]
    if not np.any(beyond):
        return columns
    spilled = np.any(beyond, axis=0) & matches(columns[min(layout.dated, default=0)], r"\d")
    if not spilled.any():
        return columns
    found = f"line {layout.first_line + spilled.argmax()} has a cell beyond the last header"
    if not lenient:
        raise InputError(f"{found}. Name every column, mend the line, or {SKIP_ADVICE}.")
    notes.append(f"Left out {spilled.sum()} row(s): {found}.")
    return [only(~spilled, cells) for cells in columns]


def _breaks_off(last_line: str, layout: TableLayout) -> bool:
    """Whether a last line without its line break is a row that a logger had not finished."""
    is_short = last_line.count(layout.delimiter) + 1 < layout.width
    return is_short and last_line[:1].isdigit() and '"' not in last_line


def _refuse_swallowed_rows(data: bytes, start: int, layout: TableLayout) -> None:
    """A quoted note may have several lines, but a stray quotation mark must not take in rows."""
    quoted = re.compile(rf'(?<![^\n{layout.delimiter}])"((?:[^"]++|"")*+)(")?'.encode())
    for cell in quoted.finditer(data, start):
        if cell[2] and b"\n" not in cell[1]:
            continue
        first = data.rfind(b"\n", 0, cell.start()) + 1
        last = data.find(b"\n", cell.end())
        lines = data[first : last if last > 0 else None][:HEAD_CHARACTERS].decode(errors="ignore")
        ends_cell = data[cell.end() : cell.end() + 1] in f"\n {layout.delimiter}".encode()
        if not (cell[2] and ends_cell) or sum(map(layout.is_row, lines.split("\n"))) > 1:
            line = 1 + data.count(b"\n", 0, cell.start())
            raise InputError(
                f'line {line}: a quotation mark (") is never closed on its line, so rows run '
                "together. Remove it."
            )


def _with_ragged(
    table: pa.Table, ragged: dict[int, str], layout: TableLayout, lenient: bool, notes: list[str]
) -> pa.Table:
    """The table with the rows of another width back in their places."""
    if not ragged:
        return table
    width = len(layout.headers)
    filled_width = functools.cache(lambda: _filled_width(table, layout))
    fitted = []
    for row, text in ragged.items():
        cells = next(csv.reader(io.StringIO(text), delimiter=layout.delimiter), [])
        # Separators after the last cell move nothing.
        if _is_data(cells, layout) and _last_filled(cells) != filled_width():
            found = f"line {layout.first_line + row} has {len(cells)} cells under {width} headers"
            if not lenient:
                raise _ragged_error(found, text, len(cells) > width)
            notes.append(f"Left out: {found}.")
            cells = []
        fitted.append((cells + [""] * width)[:width])
    extra = pa.Table.from_arrays(list(map(strings, zip(*fitted, strict=True))), schema=table.schema)
    whole = pa.concat_tables([table, extra])
    if min(ragged) == len(table):  # A footer is in its place already.
        return whole
    places = np.concatenate([np.delete(np.arange(len(whole)), list(ragged)), list(ragged)])
    return whole.take(indices(np.argsort(places)))


def _filled_width(table: pa.Table, layout: TableLayout) -> int | None:
    """After how many cells each row of data ends, separators apart; None if they differ."""
    dated = matches(table.column(min(layout.dated, default=0)), r"\d")
    for width in range(len(layout.headers), 0, -1):
        filled = matches(table.column(width - 1), r"\S")
        if layout.headers[width - 1] or filled[dated].any():
            return width if filled[dated].all() else None
    return None


def _last_filled(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _is_data(cells: list[str], layout: TableLayout) -> bool:
    """Comments and footers are not, and may have any width."""
    if not cells or cells[0].lstrip().startswith("#"):
        return False
    spills = _last_filled(cells) > len(layout.headers) and re.search(r"\d.*\d", "".join(cells))
    numbers = [bool(NUMBER.fullmatch(cell.strip())) for cell in cells]
    return bool(spills) or (numbers[0] and sum(numbers) > 1) or layout.has_stamp(cells)


def _ragged_error(found: str, text: str, is_long: bool) -> InputError:
    if is_long:
        cause = "A cell that holds the separator needs quotation marks."
    elif '"' in text:
        cause = "Quotation marks may have joined cells, or an empty cell has lost its separator."
    else:
        cause = "An empty cell needs its separator too, or the values after it change columns."
    return InputError(f'{found}: "{text[:80]}". {cause} Mend the line, or {SKIP_ADVICE}.')
