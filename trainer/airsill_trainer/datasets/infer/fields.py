"""A wide or a long table as fields, each of one parameter in one unit."""

import re
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Ints
from airsill.core.quantities import quantity
from airsill.errors import InputError
from airsill_trainer.datasets.infer.columns import label
from airsill_trainer.datasets.infer.time import join
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.arrow import as_text, bools, indices
from airsill_trainer.datasets.parse.limits import MAX_COLUMNS
from airsill_trainer.datasets.parse.table import Column, Table
from airsill_trainer.datasets.vendors import VendorFormat
from airsill_trainer.datasets.vocabulary import (
    guess,
    quantity_of_units,
    split_unit,
    unit_key,
    words,
)

Helpers = dict[str | None, Column]
SAMPLE_ROWS = 500
MAX_PARAMETERS = 200
# Headers of values in long form, which a wide table may use for anything.
VALUE_WORDS = ("val", "payload", "result", "state")


class TableField(Struct, frozen=True):
    """A column of measurements, or the `rows` of one that share a parameter and a unit.

    Values are `voided` where a status column rejects them.
    """

    column: Column
    rows: Ints | None = None
    voided: Bools | None = None


def as_long_form(table: Table) -> Table:
    """With the roles of parameter and value, where the cells of a column name the quantities."""
    if any(c.chosen and c.role == "parameter" for c in table.columns):
        return table
    if "parameter" in table.vendor.columns.values() or table.vendor.native:
        return table
    values = next((c for c in table.columns if c.role == "value"), None) or _unnamed_values(table)
    if not values:
        return table
    free = [c for c in table.columns if c.role in (None, "parameter", "device") and not c.name]
    if _has_pollutant_header([c for c in table.columns if not c.role]):
        free = [column for column in free if column.role == "parameter"]
    # A column whose header says so is tried first.
    free.sort(key=lambda column: column.role != "parameter")
    others = (c for c in free if c is not values and not c.chosen)
    parameters = next(filter(_names_quantities, others), None)
    if not parameters:
        return table

    def role_of(column: Column) -> str | None:
        if column is parameters or column is values:
            return "parameter" if column is parameters else "value"
        return "ignore" if column.role == "parameter" else column.role

    columns = [structs.replace(column, role=role_of(column)) for column in table.columns]
    return structs.replace(table, columns=columns)


def _unnamed_values(table: Table) -> Column | None:
    """The numbers before a column of units, or the only numbers in rows that share their times."""
    free = [column for column in table.columns if not column.role]
    if _has_pollutant_header(free):
        return None
    numbers = [c for c in free if not guess(c.header) and not c.chosen and _is_numeric(c)]
    for column, following in pairwise(table.columns):
        if following.role == "unit" and any(column is each for each in numbers):
            return column
    if len(numbers) == 1 and words(numbers[0].header) in VALUE_WORDS:
        return numbers[0]
    times = [column for column in table.columns if column.role == "time" and column.filled]
    if len(numbers) != 1 or not times:
        return None
    stamps = join(times, " ").cells
    return numbers[0] if len(pc.unique(stamps)) < 0.75 * len(stamps) else None


def _has_pollutant_header(columns: list[Column]) -> bool:
    return any(quantity(column.name or _guessed(column.header)).pollutant for column in columns)


def _guessed(header: str) -> str:
    found = guess(header)
    return found.name if found else ""


def _sample(column: Column) -> list[str]:
    """The different cells among rows from all over the table."""
    count = len(column.cells)
    # Even steps alone could meet the same one of several parameters each time.
    rows = np.append(np.arange(0, count, count // SAMPLE_ROWS + 1), np.arange(min(count, 50)))
    return list(filter(None, as_text(pc.unique(column.cells.take(indices(rows)))).to_pylist()))


def _is_numeric(column: Column) -> bool:
    texts = _sample(column)[:20]
    return sum(bool(re.fullmatch(r"[-+−]?[\d.,]+", text)) for text in texts) > len(texts) / 2


def _names_quantities(column: Column) -> bool:
    """Whether its cells are names of quantities, and do not merely mention one, as remarks do."""
    texts = _sample(column)
    guesses = list(filter(None, map(guess, texts))) if len(texts) <= MAX_PARAMETERS else []
    if any(each.exact and quantity(each.name).pollutant for each in guesses):
        return True
    if len({each.name for each in guesses}) > 1:
        return len(guesses) >= len(texts) / 2
    return len(guesses) == len(texts) > 0 and column.role != "device"


def find_fields(table: Table, options: FileOptions) -> list[TableField]:
    first = {column.role: column for column in reversed(table.columns)}
    if "parameter" not in first or "value" not in first:
        return [f for pair in _wide(table.columns) for f in _split(*pair, table.vendor)]
    fields = _split(first["value"], first, table.vendor)
    parameters = label([field.column for field in fields], table.vendor, options)
    beside = [c for c in table.columns if not c.role and (c.name or guess(c.header))]
    return [
        structs.replace(field, column=column)
        for field, column in zip(fields, parameters, strict=True)
    ] + [TableField(column) for column in beside]


def _wide(columns: list[Column]) -> list[tuple[Column, Helpers]]:
    """Each measurement with its unit and status columns: those to its right, or before all."""
    found: list[tuple[Column, Helpers]] = []
    helpers: Helpers = {}
    started = False
    for column in columns:
        if quantity_of_units(column.header) and column.role == "unit":
            continue
        if column.role == "status" and found:
            found[-1][1].setdefault("status", column)
        elif column.role in ("unit", "status"):
            helpers.setdefault(column.role, column)
        elif column.role in (None, "value", "parameter", "size_bin"):
            helpers, started = {} if started else helpers, True
            found.append((column, helpers))
        elif started:
            helpers = {}
    # A column such as "NO2 Units" belongs to its quantity, wherever it stands.
    named: dict[str | None, Helpers] = {
        quantity_of_units(c.header): {"unit": c} for c in columns if c.role == "unit"
    }
    return [(c, own | named.get(c.name or _guessed(c.header), {})) for c, own in found]


def _split(values: Column, helpers: Helpers, vendor: VendorFormat) -> list[TableField]:
    """A field for each pair of parameter and unit."""
    status = helpers.get("status")
    voided = status.matches(vendor.rejected) if status else None
    units, unit_of_row = _units(values, helpers, vendor)
    stated = set(units) - {""}
    if "parameter" not in helpers and len(stated) <= 1:
        column = structs.replace(values, unit=next(iter(stated), values.unit))
        return [TableField(column, None, voided)]
    headers = [values.header]
    header_of_row = np.zeros_like(unit_of_row)
    if "parameter" in helpers:
        headers, header_of_row = helpers["parameter"].labels()
    pairs = header_of_row.astype(np.int64) * len(units) + unit_of_row
    present = pairs[bools(values.cells.is_valid())]
    found, first_rows = np.unique(present, return_index=True)
    if len(found) > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS} parameters. Keep those that you need.")
    fields = []
    for pair in found[first_rows.argsort()]:
        rows = pairs == pair
        header = headers[pair // len(units)]
        unit = units[pair % len(units)] or values.unit or split_unit(values.header)[1]
        column = structs.replace(values.where(rows), header=header, unit=unit)
        fields.append(
            TableField(column, np.flatnonzero(rows), None if voided is None else voided[rows])
        )
    return fields


def _units(values: Column, helpers: Helpers, vendor: VendorFormat) -> tuple[list[str], Ints]:
    """The different units, and for each row which it is in."""
    if "unit" in helpers:
        texts, rows = helpers["unit"].levels()
        # A remark, as in "ugm-3 (FIDAS)", makes no other unit.
        written = [text.partition(" (")[0] for text in texts]
    elif "status" in helpers and vendor.status_unit:
        texts, rows = helpers["status"].levels()
        written = ["".join(re.findall(vendor.status_unit, text)[:1]) for text in texts]
    else:
        return [""], np.zeros(len(values.cells), np.int64)
    spellings = {unit_key(text): text for text in reversed(written)}
    units, levels = np.unique([spellings[unit_key(text)] for text in written], return_inverse=True)
    return units.tolist(), levels[rows]
