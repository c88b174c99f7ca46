"""A table's measurements, as named numbers in stored units.

`read_measurements` reads the cells of its fields, names and converts them, and adds what the table
gives only indirectly: as words, a dew point or counts per size.
"""

import re

import numpy as np
from msgspec import structs

from airsill.core.arrays import Floats
from airsill.core.columns import COVERAGE
from airsill.core.quantities import category, quantity
from airsill.core.readings import INVALID
from airsill.core.units import Unit
from airsill.errors import InputError
from airsill.ingest.protocols import grimm
from airsill_trainer.datasets.infer.columns import (
    DEW_POINT,
    claimed_by,
    is_known,
    measured_as,
    name_columns,
)
from airsill_trainer.datasets.infer.fields import TableField
from airsill_trainer.datasets.infer.track import Track, with_track_units
from airsill_trainer.datasets.infer.units import convert
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.numbers import (
    OVER_RANGE,
    Numbers,
    number_format_of,
    read_numbers,
)
from airsill_trainer.datasets.parse.table import SKIP_ADVICE, Column, Table
from airsill_trainer.datasets.recording import Measurement
from airsill_trainer.datasets.vocabulary import guess, is_unit, slug, split_unit, unit_key, words

# Loggers write these for "no value". Each is taken so only where no real value could be it.
MISSING_CODES = (-99, -99.9, -200, -999, -999.9, -999.99, -9999, -99999)
MAX_LEVELS = 12
POINTS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
SWITCH = {"true": 1.0, "false": 0.0}
ON_OR_OFF = {"yes": 1.0, "no": 0.0, "on": 1.0, "off": 0.0}
WORDS = {
    "wind_direction": {point: 22.5 * index for index, point in enumerate(POINTS.split())},
    "doors": SWITCH | ON_OR_OFF | {"open": 1, "closed": 0},
    "ignition": SWITCH | ON_OR_OFF,
}


def read_measurements(
    table: Table, fields: list[TableField], track: Track, options: FileOptions, notes: list[str]
) -> list[Measurement]:
    fields = [field for field in fields if field.column.role != "ignore"]
    number_format = number_format_of(table, [field.column for field in fields], options)
    bins, read = {}, []
    for field in fields:
        numbers = read_numbers(field.column, number_format)
        _void(field, numbers.values, notes)
        if field.column.role == "size_bin" and field.rows is None:
            bins[field.column.header] = numbers.values
        elif field.column.name or _is_content(field.column, numbers):
            column = structs.replace(field.column, unit=_stated_unit(field.column, numbers))
            read.append((structs.replace(field, column=column), numbers))
    names = name_columns([field.column for field, _ in read], options, notes)
    raw = [
        measurement
        for field, numbers in read
        for measurement in _interpret(names[field.column.header], field, numbers, options, notes)
    ]
    _void_codes(raw, notes)
    raw = with_track_units(_apart_by_unit(raw), track, table.vendor, options, notes)
    coverage = {
        column.header.removesuffix(COVERAGE): read_numbers(column, number_format).values
        for column in table.columns
        if column.role == "coverage"
    }
    measurements = convert(raw, table.vendor, options, notes)
    measurements = [structs.replace(m, coverage=coverage.get(m.origin)) for m in measurements]
    return measurements + _derive(measurements, bins, notes)


def read_details(table: Table, options: FileOptions) -> dict[str, Floats]:
    """The columns of an agent's export that are no quantity of their own, by header."""
    columns = [column for column in table.columns if column.role == "detail"]
    if not columns:
        return {}
    number_format, details = number_format_of(table, columns, options), {}
    for column in columns:
        numbers = read_numbers(column, number_format)
        if numbers.unread.any() and not options.skip_damaged:
            cell = column.quote(int(numbers.unread.argmax()))
            raise InputError(f"{cell} is not a number. Mend it, or {SKIP_ADVICE}.")
        details[column.header] = np.where(np.isinf(numbers.values), np.nan, numbers.values)
    return details


def _void(field: TableField, values: Floats, notes: list[str]) -> None:
    if field.voided is None:
        return
    count = np.isfinite(values[field.voided]).sum()
    if count:
        values[field.voided] = INVALID
        notes.append(f'Left out {count} value(s) of "{field.column.header}" for their status.')


def _stated_unit(column: Column, numbers: Numbers) -> str:
    """From a row or column of units, the cells or the header; a known one if there is any."""
    stated = [column.unit.strip("- "), numbers.unit, split_unit(column.header)[1]]
    stated[0] = re.sub(r"^[(\[](.*)[)\]]$", r"\1", stated[0])
    return next(filter(is_unit, stated), "") or next(filter(None, stated), "")


def _is_content(column: Column, numbers: Numbers) -> bool:
    """Neither an empty column nor row numbers. A sensor that gave nothing is still content."""
    found = guess(column.header)
    if found and (found.name != "no" or _stated_unit(column, numbers)):
        return True
    values = numbers.values[np.isfinite(numbers.values)]
    if re.fullmatch(r"No\.?|NO\.|no\.|(?i:.*[ _]id)|.*[a-z]I[Dd]", column.header):
        return False
    counts_rows = len(values) >= 10 and (np.diff(values) == 1).all()
    return bool(numbers.unread.any() or (len(values) and not counts_rows))


def _interpret(
    name: str, field: TableField, numbers: Numbers, options: FileOptions, notes: list[str]
) -> list[Measurement]:
    """A field as one measurement, or as one per level if it is text. Units are not yet applied."""
    column = field.column
    numbers = _with_words(measured_as(name), column, numbers)
    if not is_known(name) and numbers.unread.sum() > np.isfinite(numbers.values).sum():
        levels = _categories(name, column, numbers).items()
        return [Measurement(level, column.header, Unit(""), v, field.rows) for level, v in levels]
    if numbers.unread.any():
        _refuse_over_range(name, column, numbers)
        garbled = numbers.unread & column.matches(r"\pN")
        if is_known(name) and garbled.any() and not options.skip_damaged:
            raise InputError(
                f"{column.quote(int(garbled.argmax()))} is not a number. Mend it, name it with "
                f"--missing if it means no value, or {SKIP_ADVICE}."
            )
        first = column.quote(int(numbers.unread.argmax()))
        notes.append(f"Took {numbers.unread.sum()} cell(s) of text as missing, from {first}.")
    return [Measurement(name, column.header, Unit(column.unit), numbers.values, field.rows)]


def _refuse_over_range(name: str, column: Column, numbers: Numbers) -> None:
    """Such a cell is the highest reading, so it is no damage that could be left out."""
    over = numbers.unread & column.matches(OVER_RANGE)
    pollutant = name if is_known(name) else claimed_by(column.header, column.unit)
    if over.any() and quantity(pollutant or name).pollutant:
        raise InputError(
            f"{column.quote(int(over.argmax()))} is not a number, but says that the sensor was "
            "over its range. Write the top of the range there, and give it "
            f"for {pollutant} with --full-scale. If it means no value, name it with --missing."
        )


def _apart_by_unit(measurements: list[Measurement]) -> list[Measurement]:
    """An input that is no known quantity is not converted, so each further unit gets a name."""
    first = {each.name: each.unit.name for each in reversed(measurements)}
    return [
        each
        if is_known(each.name) or unit_key(each.unit.name) == unit_key(first[each.name])
        else structs.replace(each, name=f"{each.name}_{slug(each.unit.name) or 'other'}"[:64])
        for each in measurements
    ]


def _void_codes(measurements: list[Measurement], notes: list[str]) -> None:
    """Void the usual codes for "no value". One that a known quantity shows applies to any input."""
    codes: set[float] = set()
    for measurement in sorted(measurements, key=lambda measurement: not is_known(measurement.name)):
        if is_known(measurement.name):
            suspect = [c for c in MISSING_CODES if c < quantity(measured_as(measurement.name)).low]
        else:
            suspect = [c for c in MISSING_CODES if c in codes or c <= -999]
        found = set(measurement.values[measurement.values < -90].tolist()).intersection(suspect)
        if found:
            measurement.values[np.isin(measurement.values, list(found))] = INVALID
            codes |= found
    notes += [f"Took {code:g} to mean no value." for code in sorted(codes)]


def _derive(
    measurements: list[Measurement], bins: dict[str, Floats], notes: list[str]
) -> list[Measurement]:
    whole = {
        measurement.name: measurement.values
        for measurement in measurements
        if measurement.rows is None
    }
    sources = {"counts per size": _from_size_bins(bins) if bins else {}}
    if {"temperature", DEW_POINT} <= set(whole):
        rh = _relative_humidity(whole["temperature"], whole[DEW_POINT])
        sources["temperature and dew point"] = {"rh": rh}
    found = []
    for origin, columns in sources.items():
        names = [name for name in columns if all(name != m.name for m in measurements)]
        if names:
            notes.append(f"Derived {', '.join(names)} from {origin}.")
            found += [Measurement(n, origin, Unit(quantity(n).unit), columns[n]) for n in names]
    return found


def _with_words(name: str, column: Column, numbers: Numbers) -> Numbers:
    """Put numbers in place of compass points, "open" and "closed", or "true" and "false"."""
    if not numbers.unread.any():
        return numbers
    texts, rows = column.levels()
    meanings = WORDS.get(name, SWITCH)
    meant = np.array([meanings.get(words(text), np.nan) for text in texts])[rows]
    known = np.isfinite(meant)
    return Numbers(np.where(known, meant, numbers.values), numbers.unread & ~known, numbers.unit)


def _categories(name: str, column: Column, numbers: Numbers) -> dict[str, Floats]:
    """A 0/1 column per level of a text column; none if it is free text or a constant label."""
    texts, rows = column.levels()
    used = np.unique(rows[numbers.unread])
    if len(used) > MAX_LEVELS or (len(used) < 2 and name != "ventilation"):
        return {}
    slugs = np.array([slug(text) or f"level_{index}" for index, text in enumerate(texts)])
    gaps = np.where(np.isnan(numbers.values), np.nan, INVALID)
    return {
        category(name, level): np.where(numbers.unread, (slugs == level)[rows], gaps)
        for level in sorted(set(slugs[used].tolist()))
    }


def _relative_humidity(temperature_c: Floats, dew_point_c: Floats) -> Floats:
    """By the Magnus formula, with the constants of Alduchov and Eskridge (1996)."""

    def exponent(celsius: Floats) -> Floats:
        return 17.625 * celsius / (243.04 + celsius)

    with np.errstate(all="ignore"):
        rh: Floats = 100 * np.exp(exponent(dew_point_c) - exponent(temperature_c))
    return np.minimum(100, rh)


def _from_size_bins(bins: dict[str, Floats]) -> dict[str, Floats]:
    """Size bands and PM from counts per litre, under headers such as "0.30-0.35 µm"."""
    lower = {
        float(re.findall(r"\d+(?:\.\d+)?", header.replace(",", "."))[0]): counts
        for header, counts in bins.items()
    }
    thresholds = sorted(lower)
    counts = np.column_stack([lower[size] for size in thresholds])
    counts[np.isinf(counts)] = np.nan
    return grimm.quantities(thresholds, np.cumsum(counts[:, ::-1], axis=1)[:, ::-1])
