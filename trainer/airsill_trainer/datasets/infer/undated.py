"""A row without a time is left out, unless it has a device's highest reading of a pollutant."""

import numpy as np

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.quantities import quantity
from airsill.core.readings import INVALID
from airsill.errors import InputError
from airsill_trainer.datasets.infer.columns import claimed_by
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.arrow import bools
from airsill_trainer.datasets.parse.numbers import OVER_RANGE, number_format_of, read_numbers
from airsill_trainer.datasets.parse.table import SKIP_ADVICE, Column, Table

# Readings are compared among the rows that agree in these.
SERIES_ROLES = ("device", "parameter", "unit")


def refuse_undated_peaks(table: Table, dated: Bools, undated: Bools, options: FileOptions) -> None:
    if options.skip_damaged or not undated.any():
        return
    for column in table.columns:
        lost = undated & _pollutant_rows(column, table) & bools(column.cells.is_valid())
        if not lost.any():
            continue
        numbers = read_numbers(column, number_format_of(table, [column], options))
        values = np.where(numbers.values == INVALID, np.nan, numbers.values)
        peaks = lost & (values > _highest(values, dated, _series(table)))
        if numbers.unread.any():
            peaks |= lost & numbers.unread & column.matches(OVER_RANGE)
        if peaks.any():
            raise InputError(
                f"{column.quote(int(peaks.argmax()))} is higher than any other reading, but its "
                f"row has no time. Give it one, or {SKIP_ADVICE}."
            )


def _pollutant_rows(column: Column, table: Table) -> Bools:
    """The rows in which a column holds a pollutant."""
    parameters = next((each for each in table.columns if each.role == "parameter"), None)
    if column.role == "value" and parameters:
        texts, rows = parameters.levels()
        return np.array([_is_pollutant(claimed_by(text, "")) for text in texts])[rows]
    name = None if column.role else column.name or claimed_by(column.header, column.unit)
    return np.full(len(column.cells), _is_pollutant(name))


def _is_pollutant(name: str | None) -> bool:
    return bool(name and quantity(name).pollutant)


def _series(table: Table) -> Ints:
    """For each row, the number of the series that it belongs to."""
    series = np.zeros(len(table.columns[0].cells), np.int64)
    for column in table.columns:
        if column.role in SERIES_ROLES:
            texts, rows = column.levels()
            series = np.unique(series * len(texts) + rows, return_inverse=True)[1]
    return series


def _highest(values: Floats, dated: Bools, series: Ints) -> Floats:
    """For each row, the highest dated value of its series, or of all if its series has none."""
    highest = np.full(series.max() + 1, np.nan)
    np.fmax.at(highest, series[dated], values[dated])
    highest[np.isnan(highest)] = np.nanmax(highest, initial=0)
    return np.fmax(highest, 0)[series]
