"""The signals that a calibration's terms read: which reading is in force, and is it believed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.readings import Block
from airsill.core.spans import latest
from airsill.core.time import HOUR_S
from airsill.quality.checks import checked
from airsill.quality.corrections import uncorrected
from airsill.quality.flatline import FEWEST_READINGS, NEVER_VARIED_S

# A term's signal stays in force for so long after its reading, or its sensor's `max_hold`.
SIGNAL_HOLDS_S = 900.0
# They never stay the same for long. A gas may, and has its own check as a pollutant.
CLIMATE = ("rh", "temperature")
# A sensor that sends whole numbers can rest on one all night, but a wet one rests at its top.
WHOLE_NUMBER_RESTS_S = 12 * HOUR_S
WET_RH = 99.0
# The stored means of one constant differ by their rounding.
ROUNDING = 1e-4


class Readings(NamedTuple):
    """A block, and the duration of each of its rows: NaN for a spot reading."""

    block: Block
    durations: Floats

    @classmethod
    def of(cls, block: Block) -> "Readings":
        return cls(block, np.full(len(block.times), block.duration_s or np.nan))

    @property
    def middles(self) -> Floats:
        return self.block.times + np.nan_to_num(self.durations) / 2


def as_measured(block: Block, name: str) -> Floats:
    """A quantity's checked readings, before any correction."""
    return checked_column(block, name, uncorrected(block.names, block.values, name))


def checked_column(block: Block, name: str, values: Floats) -> Floats:
    return checked((name,), values[:, None], block.spec)[:, 0]


def signal(name: str, times: Floats, sensor: str, sources: Sequence[Readings]) -> Floats:
    """The uncorrected reading of `name` at each time; not finite if absent, failed or stuck.

    A `sensor` that measures it itself uses no other's.
    """
    values, stuck = in_force(name, times, sensor, sources)
    return np.where(stuck, np.nan, values)


def in_force(
    name: str, times: Floats, sensor: str, sources: Sequence[Readings]
) -> tuple[Floats, Bools]:
    """The newest reading that holds at each time, and whether its sensor is stuck."""
    found, newest = np.full(len(times), np.nan), np.full(len(times), -math.inf)
    stuck = np.zeros(len(times), bool)
    for stamps, values, ends in _by_sensor(name, sensor, sources):
        rows = (stamps.searchsorted(times, "right") - 1).clip(0)
        starts = stamps[rows]
        holds = (starts <= times) & (times < ends[rows]) & (starts > newest)
        found[holds], newest[holds] = values[rows[holds]], starts[holds]
        if name in CLIMATE:
            stuck[holds] = climate_stuck(stamps, values)[rows[holds]]
    return found, stuck


def run_starts(values: Floats) -> Ints:
    """For each of some finite values, the place from which they have all been the same."""
    return latest(abs(np.diff(values, prepend=math.inf)) > ROUNDING)


def _by_sensor(name: str, sensor: str, sources: Sequence[Readings]) -> Iterator[Floats]:
    """Each one's stamps in order, their values, and when each ceases to hold."""
    tables = defaultdict(list)
    for block, durations in (one for one in sources if name in one.block.names):
        values = as_measured(block, name)
        hold_s = np.nan_to_num(durations) + max(SIGNAL_HOLDS_S, block.spec.max_hold_s or 0)
        # A failed reading ends the one before it, but a mean stands for all of its time.
        sent = np.isfinite(values) | (np.isinf(values) & np.isnan(durations))
        tables[block.sensor].append(np.array((block.times, values, block.times + hold_s))[:, sent])
    for pieces in [tables[sensor]] if sensor in tables else tables.values():
        table = np.hstack(pieces)
        if table.size:
            yield table[:, table[0].argsort(kind="stable")]


def climate_stuck(stamps: Floats, values: Floats) -> Bools:
    """At each reading of one of `CLIMATE`: whether it has been the same for too long."""
    stuck, usable = np.zeros(len(values), bool), np.isfinite(values)
    stamps, values = stamps[usable], values[usable]
    firsts = run_starts(values)
    may_be_coarse = (abs(values - values.round()) < ROUNDING) & (values < WET_RH - ROUNDING)
    longest_rest_s = np.where(may_be_coarse, WHOLE_NUMBER_RESTS_S, NEVER_VARIED_S)
    for_long = stamps - stamps[firsts] >= longest_rest_s
    stuck[usable] = for_long & (np.arange(len(values)) - firsts + 1 >= FEWEST_READINGS)
    return stuck
