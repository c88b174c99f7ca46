"""Where the table is in a text: its separator, title rows, header and row of units."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, takewhile, zip_longest
from statistics import mode

from msgspec import Struct

from airsill.errors import InputError
from airsill_trainer.datasets.vocabulary import is_unit, names_time

HEAD_CHARACTERS = 1 << 20
HEAD_ROWS = 300
# So many dated rows under a header that names a time are no title.
DATA_ROWS = 40
ENCODING_ADVICE = "Text that is not UTF-8 needs --encoding cp1252 (Windows) or --encoding utf-16."
DELIMITERS = "\t;,|"
# A date, a time of day, a year, a spreadsheet's day number or an epoch, at the start of a cell.
STAMP = re.compile(
    r"""'?([a-z]{3,9},?\ )?(
        \d{1,4}(?P<gap>[-/.])\ ?\d\d?(?P=gap)\ ?\d
        | \d{1,4}(st|nd|rd|th)?[-/.\ ]+[a-z]{3,9}[-/.,\ ]+\d\d
        | [a-z]{3,9}\.?\ \d\d?(st|nd|rd|th)?,?\ \d\d
        | \d\d?:\d\d | \d{8}[T\ _]\d
        | ((19|20)\d\d|\d{5}|\d{8,19})([.,]\d+)?$ | \d[.,]\d+e\+(09|1\d)$
    )""",
    re.IGNORECASE | re.VERBOSE,
)
COUNT = re.compile(r"\d+$")
NUMBER = re.compile(r"[-+]?[\d.,]+")


class TableLayout(Struct, frozen=True):
    """Data starts on `first_line`, `offset` characters in.

    Most of its rows have `width` cells, and those at the places `dated` match `stamp`.
    `sample` is its first row, and the row of headers itself has `headed` cells.
    """

    delimiter: str
    title: str
    headers: list[str]
    units: list[str]
    width: int
    first_line: int
    offset: int
    stamp: re.Pattern[str]
    dated: set[int]
    sample: list[str]
    headed: int

    def is_row(self, line: str) -> bool:
        """Whether a line would be a whole row of data, if its quotation marks meant nothing."""
        cells = line.split(self.delimiter)
        return len(cells) >= self.width and self.has_stamp(cells)

    def has_stamp(self, cells: list[str]) -> bool:
        """Whether a time is where it belongs, counted from either end of a row of any width."""
        places = (place + shift for place in self.dated for shift in (0, len(cells) - self.width))
        found = (cells[place].strip('" ') for place in places if 0 <= place < len(cells))
        return any(map(self.stamp.match, found))


class HeadRow(Struct, frozen=True):
    cells: list[str]
    start: int
    stamps: set[int]


def find_layout(text: str, elapsed: bool) -> TableLayout:
    """The header is the fullest row without a date that has dated rows just below it.

    One that names a time above the dates beats any other, such as a title or a row of units.
    Where the times are `elapsed` seconds, any whole number counts as a date.
    """
    head = text[:HEAD_CHARACTERS]
    stamp = COUNT if elapsed else STAMP
    best = None
    for delimiter in (mark for mark in DELIMITERS if mark in head):
        rows = _until_data(_rows(head, delimiter, stamp))
        for score, header, first in _candidates(rows):
            if best is None or score > best[0]:
                best = score, delimiter, rows[header:first], rows[first:]
    if best is None:
        raise InputError(
            "no table was found. It needs a row of headers, then rows that each have a date and "
            f"a time, with commas, semicolons or tabs between the cells. {ENCODING_ADVICE}"
        )
    _, delimiter, above, data = best
    headers = _headers(above[0].cells, [row for row in data if row.stamps])
    named = max(place for place, header in enumerate(headers, 1) if header or place == 1)
    width = max(named, min(len(headers), mode(len(row.cells) for row in data if row.stamps)))
    # Some loggers write their header twice.
    between = [row for row in above[1:] if row.cells != above[0].cells]
    # Beside the row of units there may be others of words, such as "Avg".
    worded = list(takewhile(_are_units, between))
    below = max(
        (row.cells for row in worded), key=lambda cells: sum(map(is_unit, cells)), default=[]
    )
    del between[: len(worded)]
    units = [unit for _, unit in zip_longest(headers, below[: len(headers)], fillvalue="")]
    offset = (between or data)[0].start
    first_line = head.count("\n", 0, offset) + 1
    title = head[: above[0].start]
    stamped = data[0].stamps & set(range(width))
    dated = {place for place in stamped if names_time(headers[place])} or stamped
    sample, headed = data[0].cells, max(named, len(above[0].cells))
    return TableLayout(
        delimiter, title, headers, units, width, first_line, offset, stamp, dated, sample, headed
    )


def _rows(head: str, delimiter: str, stamp: re.Pattern[str]) -> Iterator[HeadRow]:
    """The rows that are not blank."""
    lines, start = io.StringIO(head), 0
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            cells = [" ".join(cell.split()) for cell in row]
            if any(cells):
                yield HeadRow(
                    cells, start, {i for i, cell in enumerate(cells) if stamp.match(cell)}
                )
            start = lines.tell()
    except csv.Error:
        return


def _until_data(rows: Iterator[HeadRow]) -> list[HeadRow]:
    """The first rows, up to where they plainly are data."""
    head, dated = [], 0
    for row in islice(rows, HEAD_ROWS):
        head.append(row)
        dated = dated + 1 if row.stamps else 0
        if dated == DATA_ROWS < len(head) and any(map(names_time, head[-1 - dated].cells)):
            break
    return head


def _candidates(rows: list[HeadRow]) -> Iterator[tuple[tuple[bool, bool, int], int, int]]:
    """Each possible header's score, its index and that of the first dated row below it."""
    for index, row in enumerate(rows):
        if row.stamps or len(row.cells) < 2:
            continue
        below = range(index + 1, min(index + 6, len(rows)))
        first = next((i for i in below if rows[i].stamps and len(rows[i].cells) > 1), None)
        if first is None:
            continue
        # R writes no header above its row numbers, so a name may sit one cell to the left.
        shifts = (0, 1) if len(rows[first].cells) == len(row.cells) + 1 else (0,)
        over = {stamp - shift for stamp in rows[first].stamps for shift in shifts}
        named = any(names_time(cell) for i, cell in enumerate(row.cells) if i in over)
        words = sum(bool(cell) and not NUMBER.fullmatch(cell) for cell in row.cells)
        if words:
            yield (
                (named, not row.cells[0].startswith("#") or row.cells[0] == "#", words),
                index,
                first,
            )


def _are_units(row: HeadRow) -> bool:
    return not row.cells[0].startswith("#") and not any(
        NUMBER.fullmatch(cell) and cell != "1" for cell in row.cells
    )


def _headers(headers: list[str], data: list[HeadRow]) -> list[str]:
    """The header row, made as wide as the rows of data."""
    headers = [headers[0].lstrip("# "), *headers[1:]]
    width = mode(len(row.cells) for row in data)
    stamps = data[0].stamps
    beyond = any(any(row.cells[len(headers) :]) for row in data if len(row.cells) == width)
    timed = {index for index, header in enumerate(headers) if names_time(header)}
    displaced = min(timed, default=-2) + 1 in stamps and min(timed) not in stamps
    numbers = {row.cells[0] for row in data}
    numbered = len(numbers) > len(data) / 2 and all(map(NUMBER.fullmatch, numbers))
    if width == len(headers) + 1 and numbered and (displaced or (beyond and not timed & stamps)):
        return ["", *headers]
    if not beyond:
        return headers + [""] * (width - len(headers))
    raise InputError(
        f'its rows have {width} cells under {len(headers)} headers ("{headers[0][:40]}", ...). '
        "Name every column; a number with a decimal comma needs quotation marks or semicolons."
    )
