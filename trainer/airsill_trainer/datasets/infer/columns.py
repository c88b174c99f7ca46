"""What each column is for, and the name that each column of measurements gets.

The user's word beats a vendor format's, which beats the header's. `label` applies the first two
and gives the roles, such as time and device. `name_columns` then names what is left by its headers.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from msgspec import structs

from airsill.core.columns import COVERAGE
from airsill.core.quantities import OUTDOOR, QUANTITIES, quantity
from airsill.errors import InputError
from airsill.ingest.names import name_fault
from airsill_trainer.datasets.options import FileOptions, OpenQuestion, Setting
from airsill_trainer.datasets.parse.datetimes import read_counts
from airsill_trainer.datasets.parse.table import Column
from airsill_trainer.datasets.vendors import VendorFormat
from airsill_trainer.datasets.vocabulary import (
    ROLES,
    guess,
    is_bare,
    is_unit,
    role,
    slug,
    split_unit,
    unit_key,
    words,
)

SINGLE_ROLES = ("device", "parameter", "value")
DEW_POINT = "dew_point"
LEAST_CO2_PPM = 300
SIGNAL_UNITS = ("v", "mv", "na", "ohm", "kohm", "count", "counts", "particles")
UNSIZED = re.compile("pm|dust|particulates?( matter)?")
# One level of a categorical input, as Airsill itself writes it.
LEVEL = re.compile(r"[a-z][a-z0-9_]{0,30}:[a-z0-9_]{1,30}")


def label(columns: Sequence[Column], vendor: VendorFormat, options: FileOptions) -> list[Column]:
    """The columns with their roles, and with the names that the user or the vendor format gives."""
    headers = [column.header for column in columns]
    chosen = {h: _name(m) for key, m in options.columns.items() for h in _named(key, headers)}
    given = {h: m for h, m in vendor.meanings(headers).items() if m not in chosen.values()} | chosen
    labelled = []
    for column in columns:
        meaning = given.get(column.header)
        found = meaning or role(column.header)
        if not meaning and found in SINGLE_ROLES and found in given.values():
            found = "ignore"
        # An agent's field may be called "hour" or "status".
        is_field = vendor.native and meaning == column.header and meaning + COVERAGE in headers
        purpose, name = (found, None) if found in ROLES and not is_field else (None, meaning)
        labelled.append(
            structs.replace(column, role=purpose, name=name, chosen=column.header in chosen)
        )
    return labelled


def check_named(options: FileOptions, headers: list[str]) -> None:
    """Refuse a `--column` that names none of the headers."""
    for key in options.columns:
        if not _named(key, headers):
            near = ", ".join(difflib.get_close_matches(key, set(headers), n=8, cutoff=0))
            raise InputError(f'--column: there is no column "{key}". The nearest are: {near}.')


def require_pollutant(
    source: str, names: Iterable[str], headers: Sequence[str], limited: Collection[str]
) -> None:
    """Refuse to judge a source whose `names` are neither pollutants nor `limited` otherwise."""
    if not any(quantity(name).pollutant or name in limited for name in names):
        seen = ", ".join(f'"{header}"' for header in dict.fromkeys(headers))
        advice = "If one holds a pollutant, name it, as in --column 'HEADER=pm25'."
        if dust := next((h for h in headers if UNSIZED.fullmatch(words(split_unit(h)[0]))), None):
            advice = f"\"{dust}\" names no particle size. Give it, as in --column '{dust}=pm25'."
        raise InputError(
            f"{source}: no pollutant was found. Its columns are: {seen[:600]}. {advice}"
        )


def by_name(given: dict[str, Setting], options: FileOptions) -> dict[str, Setting]:
    """Settings per quantity, where the user may have written a header such as "PM2.5" for one."""
    meanings = {header.lower(): _name(meaning) for header, meaning in options.columns.items()}
    settings = {}
    for key, value in given.items():
        found = guess(key)
        name = found.name if found and found.exact else key
        if name not in meanings.values():
            name = meanings.get(key, name)
        if name not in ROLES:
            settings[name] = value
        elif found and found.exact:  # Another column may still be that quantity.
            settings[found.name] = value
    return settings


def _named(key: str, headers: list[str]) -> list[str]:
    """The headers that an option means: as written, or else in any case and whatever the unit."""
    if key in headers:
        return [key]
    name, unit = split_unit(key)
    found = [h for h in headers if key.lower() in (h.lower(), split_unit(h)[0].lower())]
    # The file may spell the unit another way, or have it in a row or a column of its own.
    return found or [
        h for h in headers if is_unit(unit) and name.lower() == split_unit(h)[0].lower()
    ]


def _name(meaning: str) -> str:
    """What a user calls a column, as a name: "PM2.5" is pm25."""
    found = guess(meaning)
    if found and found.exact and meaning != slug(meaning):
        return found.name
    if slug(meaning) in ("", "duration", "sensor"):
        raise InputError(f'--column: "{meaning}" cannot be a name. Choose another, such as pm25.')
    return "time" if meaning == "date" else slug(meaning)


def measured_as(name: str) -> str:
    """The quantity whose units a name has."""
    return "temperature" if name == DEW_POINT else name.removeprefix(OUTDOOR)


def is_known(name: str) -> bool:
    return measured_as(name) in QUANTITIES


def name_columns(columns: list[Column], options: FileOptions, notes: list[str]) -> dict[str, str]:
    """A different name for each header. Two with an equal claim to a quantity are a question."""
    _ask_if_numbered(columns, options)
    claims: dict[str, dict[str, Column]] = defaultdict(dict)
    for column in columns:
        if name := column.name or _guess(column):
            claims[name][column.header] = column
    claimed = set(claims)
    for column in columns:
        name = _last_resort(column)
        if name and name not in claimed:
            claims[name][column.header] = column
    names, questions = {}, []
    for name, rivals in claims.items():
        header, *others = _best_claims(name, list(rivals.values()))
        names[header] = name
        found = guess(header)
        if others:
            listed = ", ".join(f'"{each}"' for each in (header, *others))
            questions.append(
                f"{len(others) + 1} columns could be {name}: {listed}. "
                f"Choose one, as in --column '{header}={name}'."
            )
        elif len(rivals) > 1 and not rivals[header].name:
            listed = ", ".join(f'"{each}"' for each in rivals if each != header)
            notes.append(f'Took "{header}" for {name}, and not {listed}. --column changes that.')
        elif not (rivals[header].name or name == DEW_POINT or (found and found.exact)):
            notes.append(f'Took "{header}" for {name}. --column changes that.')
    if questions:
        chosen = {header: name for header, name in names.items() if len(claims[name]) > 1}
        raise OpenQuestion(" ".join(questions), columns=chosen | options.columns)
    for column in columns:
        if column.header not in names:
            names[column.header] = _spare_name(column.header, set(names.values()))
    return names


def _ask_if_numbered(columns: list[Column], options: FileOptions) -> None:
    """Beside "CO_1", "CO_2" may be no carbon dioxide. Nor beside "CO", if it is far too low."""
    by_words = {words(split_unit(column.header)[0]): column for column in columns}
    for one, other in {"co 1": "co 2", "co1": "co2", "co": "co 2"}.items():
        first, second = by_words.get(one), by_words.get(other)
        if first and second and not second.name and not (one == "co" and _is_air(second)):
            header = second.header
            raise OpenQuestion(
                f'beside "{first.header}", "{header}" could be a second CO sensor, or CO2. '
                f"Add --column '{header}=co' or --column '{header}=co2'.",
                columns={header: "co"} | options.columns,
            )


def _is_air(column: Column) -> bool:
    """Whether most of its numbers could be ppm of CO2."""
    if column.unit and unit_key(column.unit) != unit_key("ppm"):
        return False
    counts = read_counts(column.cells)
    return bool((counts >= LEAST_CO2_PPM).sum() > np.isfinite(counts).sum() / 2)


def _best_claims(name: str, rivals: list[Column]) -> list[str]:
    """The headers that no other beats. A plain name and a fitting unit weigh the same."""

    def fits(column: Column) -> bool:
        return is_unit(column.unit, measured_as(name))

    def is_exact(column: Column) -> bool:
        found = guess(column.header)
        return bool(found and found.exact)

    def merit(column: Column) -> tuple[bool, bool]:
        return is_bare(column.header), fits(column)

    if given := [column.header for column in rivals if column.name]:
        return given
    rivals = [column for column in rivals if fits(column) or not column.unit] or rivals
    rivals = list(filter(is_exact, rivals)) or rivals
    most = max(sum(merit(column)) for column in rivals)
    rivals = [column for column in rivals if sum(merit(column)) == most]
    labels = {split_unit(column.header)[0] for column in rivals}
    if name == "temperature" and len(labels) == 1 and len({c.unit for c in rivals}) == len(rivals):
        del rivals[1:]  # One thermometer, in °C and in °F.
    return [column.header for column in rivals]


def _guess(column: Column) -> str | None:
    if role(column.header) == DEW_POINT:
        return DEW_POINT
    return claimed_by(column.header, column.unit)


def claimed_by(header: str, unit: str) -> str | None:
    """The quantity that a column with this header and unit would hold."""
    found = guess(header)
    if LEVEL.fullmatch(header) or not found:
        return None
    # "NO2 (mV)" is a sensor's signal, and "PM2.5 (#/cm3)" a count.
    foreign = unit.lower() in SIGNAL_UNITS or (is_unit(unit) and not is_unit(unit, found.name))
    return None if foreign and not unit.lower().startswith("pp") else found.name


def _last_resort(column: Column) -> str | None:
    """The PM in a header such as "PM2.5 raw" or "MyPM25avg", for a file that has no plainer one."""
    if column.name or guess(column.header) or LEVEL.fullmatch(column.header):
        return None
    apart = re.sub(r"pm ?(2 ?5|10)(?!\d)", r" \g<0> ", words(split_unit(column.header)[0]))
    name = _guess(structs.replace(column, header=re.sub(r"\braw\b", "", apart)))
    return name if name in ("pm25", "pm10") else None


def _spare_name(header: str, taken: set[str]) -> str:
    """The name of an input that is no known quantity, and must not pass for one."""
    short = header if LEVEL.fullmatch(header) else slug(split_unit(header)[0])
    stem = slug(header) or "column"
    names = (short, stem, *(f"{stem}_{number}" for number in range(2, len(taken) + 3)))
    return next(n for n in names if not (n in taken or is_known(n) or name_fault(n, "field")))
