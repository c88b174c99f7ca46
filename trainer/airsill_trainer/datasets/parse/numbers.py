"""Cells as numbers: decimal commas, groups of thousands, markers of a missing value."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from airsill.core.arrays import Bools, Floats
from airsill.core.readings import INVALID
from airsill_trainer.datasets.options import FileOptions, OpenQuestion
from airsill_trainer.datasets.parse.arrow import (
    Cells,
    bools,
    encode,
    equals,
    floats,
    is_text,
    mask,
    matches,
    only,
    spread,
)
from airsill_trainer.datasets.parse.table import Column, Table
from airsill_trainer.datasets.vocabulary import is_unit

SAMPLE_ROWS = 1000
MARKER = r"(?i)^(#?n/?a|n\.a\.|-?nan|null|none|nil|no ?data|missing|[-–—.?*]+|#[a-z/0]+[!?])$"
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
OVER_RANGE = (
    r"^([>≥].*|\+{2,}|\^+|o\.?l\.?|ovr|ovl|over[ _-]?(range|load|flow|limit)?|hi|high"
    r"|\+?(inf|infinity|∞|1\.#inf0*))$"
)
# Beside the point or comma: apostrophes and spaces.
GROUPING = r"'\x{2019}\pZ"
MARKS = {"point": (".", ","), "comma": (",", ".")}


class Numbers(Struct, frozen=True):
    """NaN for an empty cell and INVALID for a marker. So is other text, which is `unread` too.

    `unit` is the one that the cells give, as in "45 %".
    """

    values: Floats
    unread: Bools
    unit: str = ""


class NumberFormat(Struct, frozen=True):
    """How a table writes numbers. `mark` is as `_decimal_mark` gives it, or else `declared`."""

    mark: str | None
    declared: bool
    missing: tuple[str, ...]


def number_format_of(table: Table, columns: list[Column], options: FileOptions) -> NumberFormat:
    missing = (*options.missing, *table.vendor.missing)
    if options.decimal:
        return NumberFormat(options.decimal, True, missing)
    return NumberFormat(_decimal_mark(columns, table.delimiter), False, missing)


def _decimal_mark(columns: Sequence[Column], delimiter: str) -> str | None:
    """The mark that a table's numbers show, "point" or "comma".

    Where they show none it is "plain", a point unless a cell has a comma; between semicolons, and
    where they show both, it is None.
    """
    samples = [pc.unique(spread(c.cells, SAMPLE_ROWS)) for c in columns if is_text(c.cells)]
    shown = _marks_shown(pa.concat_arrays(samples)) if samples else set()
    if len(shown) == 1:
        return shown.pop()
    return "plain" if delimiter != ";" and not shown else None


def _marks_shown(cells: Cells) -> set[str]:
    return {mark for mark in MARKS if _showing(cells, mark).any()}


def _showing(cells: Cells, mark: str) -> Bools:
    """The cells whose `mark` cannot be one of thousands: 1,5 and 0,123 but not 1,234."""
    point, group = MARKS[mark]
    whole = rf"\d{{1,3}}(?:[{group}{GROUPING}]\d{{3}})+|\d{{4,}}|0?"
    short_or_long = rf"\d+[{point}](?:\d\d?|\d{{4,}}|\d+[eE].+)"
    return matches(cells, rf"^[-+−]?(?:(?:{whole})[{point}]\d+|{short_or_long})$")


def read_numbers(column: Column, number_format: NumberFormat) -> Numbers:
    if not is_text(column.cells):  # How the text beside it is written says nothing of it.
        number_format = NumberFormat("point", True, number_format.missing)
    numbers = _plain(column.cells) if number_format.mark in ("point", "plain") else None
    numbers = numbers or _written(column, number_format)
    codes = [float(text) for text in number_format.missing if re.match(NUMBER, text)]
    numbers.values[np.isin(numbers.values, [*codes, -np.inf])] = INVALID
    return numbers


def _plain(cells: Cells) -> Numbers | None:
    """The quick way, for a column that holds only numbers as programs write them."""
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells[:20].cast(pa.float64())  # A cast that fails is slow, so fail on a few cells.
        values = floats(cells)
        if np.isposinf(values).any():  # It may say that a sensor was over its range.
            return None
        blank = np.isnan(values)
        if blank.any():
            values[blank & bools(cells.is_valid())] = INVALID
        return Numbers(values, np.zeros(len(values), bool))
    return None


def _written(column: Column, number_format: NumberFormat) -> Numbers:
    cells, rows = encode(column.cells)
    marked = matches(cells, MARKER)
    for marker in number_format.missing:
        marked = marked | equals(cells, marker)
    cells, unit = _without_unit(pc.replace_substring(cells, "−", "-"))
    shown = _marks_shown(cells)
    # A lone cell that goes against its table may be a slip.
    against = set() if number_format.mark in shown else shown
    is_lone = sum(_showing(cells, mark)[rows].sum() for mark in against) == 1
    if not number_format.declared and (is_lone or not shown):
        doubt = _doubtful(cells, None if is_lone else number_format.mark)
        if doubt.any():
            raise OpenQuestion(
                f"{column.quote(int(doubt[rows].argmax()))} could have a decimal mark or a mark "
                "of thousands. Add --decimal point or --decimal comma.",
                decimal="point",
            )
    mark = shown.pop() if len(shown) == 1 and not number_format.declared else number_format.mark
    point, group = MARKS.get(mark or "", MARKS["point"])
    grouped = matches(cells, rf"^[-+]?[1-9]\d?\d?(?:[{group}{GROUPING}]\d{{3}})+(?:[{point}]\d*)?$")
    cells = pc.if_else(
        mask(grouped), pc.replace_substring_regex(cells, rf"[{group}{GROUPING}]", ""), cells
    )
    # Between decimal commas, a point may be a date or a slip.
    stray = matches(cells, r"\.") & (point == ",")
    cells = pc.replace_substring(cells, point, ".")
    numeric = matches(cells, NUMBER) & ~marked & ~stray
    values = floats(only(numeric, cells))
    text = ~np.isfinite(values) & bools(cells.is_valid())
    values[text] = INVALID
    return Numbers(values[rows], (text & ~marked)[rows], unit)


def _doubtful(cells: Cells, mark: str | None) -> Bools:
    """Cells such as 1,234 in a column that shows no decimal mark of its own."""
    # Beside 987, even a table with decimal commas may mean more than a thousand by it.
    unsettled = mark == "plain" or (mark == "comma" and matches(cells, r"^\d{3}$").any())
    if mark and not unsettled:
        return np.zeros(len(cells), bool)
    return matches(cells, rf"^[-+]?[1-9]\d?\d?[{',' if mark else ',.'}]\d{{3}}$")


def _without_unit(cells: Cells) -> tuple[Cells, str]:
    """Take off a unit that follows the numbers, if there is just one, and most of them have it."""
    pattern = r"^(?P<number>[-+]?[\d.,]*\d)\pZ?(?P<unit>[%°\pL]\S*)$"
    number, unit = pc.extract_regex(cells, pattern).flatten()
    units = pc.unique(unit.drop_null()).to_pylist()
    is_usual = len(number.drop_null()) >= matches(cells, NUMBER).sum()
    if len(units) == 1 and is_unit(units[0]) and is_usual:
        return pc.coalesce(number, cells), units[0]
    return cells, ""
