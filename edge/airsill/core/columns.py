"""Intervals as flat columns, the form that they have in InfluxDB, in CSV and in a DataFrame."""

from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np

from airsill.core.arrays import Floats
from airsill.core.intervals import MISSED, OFF_DUTY, Intervals
from airsill.core.quantities import QUANTITIES, RAW, quantity, split_column
from airsill.core.spans import latest

# These end the names of the columns that describe a mean.
COVERAGE = "_coverage"
PEAK = "_peak"
FLAGS = "_flags"
# These describe a whole row.
SERVICE = "off_duty"
LENGTH = "interval_s"
# Text in InfluxDB. A field "route" may hold the numbers of 0.2.0, and a field has one type.
ROUTE_FIELD = "route_name"


@lru_cache(maxsize=1024)
def headers(names: tuple[str, ...], reserved: tuple[str, ...] = ()) -> dict[str, str]:
    """The header of each name's mean. One that is needed for another column gains an underscore."""
    taken = {LENGTH, *reserved}
    for header in (LENGTH, *reserved, *QUANTITIES):
        taken |= _claimed_by(header)
    found: dict[str, str] = {}
    # A name can only be mistaken for a column of a shorter one.
    for name in sorted(names, key=len):
        header = name
        while header in taken or (header != name and header in names):
            header += "_"
        taken |= _claimed_by(name) | _claimed_by(header)
        found[name] = header
    return {name: found[name] for name in names if name != SERVICE}


def _claimed_by(header: str) -> set[str]:
    """The columns that describe a mean, and those that a reader would take to describe them."""
    suffixes = (COVERAGE, *_suffixes(header))
    own = {header + suffix for suffix in suffixes}
    return own | {column + suffix for column in own for suffix in (COVERAGE, *_suffixes(column))}


def to_columns(air: Intervals, reserved: tuple[str, ...] = ()) -> dict[str, Floats]:
    """Every mean, every coverage, and then each pollutant's peak and flags. Not the service."""
    named = [(air.names.index(n), header) for n, header in headers(air.names, reserved).items()]
    pollutants = [(column, header) for column, header in named if _suffixes(header)]
    trust = (air.flags & ~(OFF_DUTY | MISSED)).astype(np.float64)
    return (
        {header: air.mean[:, column] for column, header in named}
        | {header + COVERAGE: air.coverage[:, column] for column, header in named}
        | {header + PEAK: air.peak[:, column] for column, header in pollutants}
        | {header + FLAGS: trust[:, column] for column, header in pollutants}
    )


def off_duty(air: Intervals, was_off: float = 0.0) -> Floats:
    """1 in every interval off duty, else 0. An agent marks only those measured, and each change."""
    pollutants = [quantity(name).pollutant for name in air.names]
    marks = air.column(SERVICE)
    marks = np.where(np.isnan(marks) & air.sent[:, pollutants].any(axis=1), 0.0, marks)
    last_mark = latest(~np.isnan(marks))
    return np.where(last_mark < 0, was_off, marks[last_mark])


def describing(columns: Collection[str]) -> set[str]:
    """Those that are no quantity of their own: all but the means, and the means of twins."""
    described = {*columns, *QUANTITIES}
    found = {SERVICE, LENGTH, *(name + COVERAGE for name in described)}
    found |= {name + suffix for name in described for suffix in _suffixes(name)}
    return {column for column in columns if column in found or is_twin(column)}


def is_twin(column: str) -> bool:
    name, sensor = split_column(column)
    return bool(sensor) and name in QUANTITIES


def belonging_to(name: str, columns: Iterable[str]) -> list[str]:
    """The columns of a quantity's coverage, peak, flags and twins."""
    own = (name + COVERAGE, *(name + suffix for suffix in _suffixes(name)))
    return [c for c in columns if c in own or (is_twin(c) and split_column(c)[0] == name)]


def _suffixes(name: str) -> tuple[str, ...]:
    # The peak of the raw readings lets a later calibration judge a ceiling again.
    return (PEAK, FLAGS) if quantity(name.removesuffix(RAW)).pollutant else ()
