"""One vehicle's days on H3 cells: the air in each, and its ratio to the rest of the same hour.

The background is the vehicle's own. That takes out the hour's weather and traffic, and also its
filter, its sensor's gain and any leak, which all travel with it.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
from h3.api import basic_int as h3

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.intervals import DOUBTED, Intervals
from airsill.core.quantities import quantity
from airsill.core.readings import Block
from airsill.core.time import DAY_S, HOUR_S
from airsill.quality.checks import METRES_PER_DEGREE
from airsill_trainer.exposure.sources import DeviceData
from airsill_trainer.fleet.slots import SLOT_S, local_times
from airsill_trainer.fleet.statistics import means_by

# About 350 m across: a bus takes a minute, which is as fast as its cabin follows the street.
RESOLUTION = 9
# Positions are first grouped into squares of about 50 m, so that H3 is asked once for each.
SQUARES_PER_DEGREE = 2000
# The pollutants that are mapped. Below these levels, in stored units, a ratio is one of noise.
# CO2 is not among them: in a bus it comes from the passengers, and not from the place.
LOWEST = {"pm25": 2.0, "no2": 2.0, "co": 0.5, "pm10": 2.0, "pm1": 2.0}
# An hour has a background if it passed so many cells.
FEWEST_CELLS = 4
OLDEST_FIX_S = 30.0
# A vehicle that stays within so many metres for so long is parked, and breathes its own exhaust.
PARKED_M, PARKED_S = 100.0, 300.0
# `level` and `ratio` are means of the day's `passes`: the hours in which it was in the cell.
# `device` is null for pooled readings.
CELLS = pa.schema(
    [
        ("device", pa.string()),
        ("day", pa.date32()),
        ("quantity", pa.string()),
        ("cell", pa.int64()),
        ("passes", pa.int16()),
        ("level", pa.float32()),
        ("ratio", pa.float32()),
    ]
)


def cells_of(data: DeviceData, slots: pa.Table, track: Block | None = None) -> pa.Table:
    """Its `slots` say when the vehicle was in service, and its sensors were trusted.

    A `track` is for data that has no positions of its own.
    """
    blocks = _blocks(data)
    track = track or _longest_track(blocks)
    tables = [CELLS.empty_table()]
    if track and (mapped := _mapped(blocks)):
        tables += _tables(data, mapped, track, slots)
    return pa.concat_tables(tables)


def track_of(data: DeviceData) -> Block | None:
    return _longest_track(_blocks(data))


def has_air_to_map(data: DeviceData) -> bool:
    return bool(_mapped(_blocks(data)))


def _blocks(data: DeviceData) -> Sequence[Block]:
    if isinstance(air := data.data, Intervals):
        return [Block("", air.names, air.times, air.mean, air.interval_s)]
    return air


def _longest_track(blocks: Sequence[Block]) -> Block | None:
    tracks = (block for block in blocks if {"lat", "lon"} <= set(block.names))
    return max(tracks, key=lambda block: len(block.times), default=None)


def _mapped(blocks: Sequence[Block]) -> list[Block]:
    return [block for block in blocks if LOWEST.keys() & block.names]


def _tables(
    data: DeviceData, blocks: list[Block], track: Block, slots: pa.Table
) -> Iterator[pa.Table]:
    fix_cells = _cells(track, may_park=not data.pooled)
    for block in blocks:
        if block is track:
            cells = fix_cells
        elif data.pooled:
            continue
        else:
            cells = _at_last_fix(block.times, track, fix_cells)
        placed = np.flatnonzero(cells)
        times = block.times[placed]
        passes, row_pass = _groups(times.astype(np.int64) // int(HOUR_S), cells[placed])
        for name in (name for name in block.names if name in LOWEST):
            values = _possible(block, name)[placed]
            if not data.pooled:
                values[~_trusted(slots, name, times)] = np.nan
            yield _days(data, name, *passes, means_by(row_pass, values))


def _possible(block: Block, name: str) -> Floats:
    values, about = block.values[:, block.names.index(name)].copy(), quantity(name)
    values[(values < about.low) | (values > about.high)] = np.nan
    return values


def _cells(track: Block, *, may_park: bool) -> Ints:
    """Each row's cell. It is 0 without a position, and while parked."""
    lat, lon = _possible(track, "lat"), _possible(track, "lon")
    # A receiver without a fix may say 0, 0.
    rows = np.flatnonzero(abs(lat) + abs(lon) > 0)
    if may_park:
        rows = rows[~_parked(track.times[rows], lat[rows], lon[rows])]
    north, east = (np.rint(one[rows] * SQUARES_PER_DEGREE).astype(np.int64) for one in (lat, lon))
    (north, east), square = _groups(north, east)
    cells = np.zeros(len(lat), np.int64)
    cells[rows] = np.fromiter(map(_cell, north.tolist(), east.tolist()), np.int64)[square]
    return cells


@lru_cache(100_000)
def _cell(north: int, east: int) -> int:
    return int(h3.latlng_to_cell(north / SQUARES_PER_DEGREE, east / SQUARES_PER_DEGREE, RESOLUTION))


def _parked(times: Floats, lat: Floats, lon: Floats) -> Bools:
    """Each stay from its first row to its last. One that passes the same place again is none."""
    later = times.searchsorted(times + PARKED_S).clip(max=len(times) - 1)
    is_near = abs(lat[later] - lat) * METRES_PER_DEGREE < PARKED_M
    stays = is_near & (times[later] - times >= PARKED_S)
    rows = np.flatnonzero(stays)
    squeeze = np.cos(np.radians(lat[rows]))
    for other in ((rows + later[rows]) // 2, later[rows]):
        degrees = np.hypot(lat[other] - lat[rows], (lon[other] - lon[rows]) * squeeze)
        stays[rows] &= degrees * METRES_PER_DEGREE < PARKED_M
    return np.maximum.accumulate(np.where(stays, later, -1)) >= np.arange(len(times))


def _at_last_fix(times: Floats, track: Block, cells: Ints) -> Ints:
    fixes = np.flatnonzero(np.isfinite(track.values[:, track.names.index("lat")]))
    fix_times = np.append(-np.inf, track.times[fixes])
    last = fix_times.searchsorted(times, "right") - 1
    return np.where(times - fix_times[last] <= OLDEST_FIX_S, np.append(0, cells[fixes])[last], 0)


def _trusted(slots: pa.Table, name: str, times: Floats) -> Bools:
    sound = slots[f"{name}_flags"].to_numpy() & DOUBTED == 0
    sound &= ~slots["off_duty"].to_numpy() & (slots[f"{name}_s"].to_numpy() > 0)
    return np.isin(times.astype(np.int64) // SLOT_S, slots["time"].to_numpy()[sound] // SLOT_S)


def _days(data: DeviceData, name: str, hours: Ints, cells: Ints, levels: Floats) -> pa.Table:
    """From the level of each pass, which are in order of their hours."""
    known = ~np.isnan(levels)
    hours, cells, levels = hours[known], cells[known], levels[known]
    floored = np.maximum(levels, LOWEST[name])
    _, firsts, counts = np.unique(hours, return_index=True, return_counts=True)
    ordered = floored[np.lexsort((floored, hours))]
    medians = (ordered[firsts + (counts - 1) // 2] + ordered[firsts + counts // 2]) / 2
    ratios = floored / np.repeat(medians, counts)
    kept = np.repeat(counts >= FEWEST_CELLS, counts)
    local_days = local_times((hours[kept] + 0.5) * HOUR_S, data.zone) // DAY_S
    (days, cells), group = _groups(local_days.astype(np.int64), cells[kept])
    columns = [
        pa.repeat(pa.scalar(None if data.pooled else data.device, pa.string()), len(days)),
        days.astype("datetime64[D]"),
        pa.repeat(name, len(days)),
        cells,
        np.bincount(group).astype(np.int16),
        means_by(group, levels[kept]).astype(np.float32),
        means_by(group, ratios[kept]).astype(np.float32),
    ]
    return pa.table(columns, schema=CELLS)


def _groups(first: Ints, second: Ints) -> tuple[tuple[Ints, Ints], Ints]:
    """The different pairs in order, and for each row which of them it is."""
    # Successive rows are often alike, and only the first of them needs sorting.
    new = np.ones(len(first), bool)
    new[1:] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    seconds, place = np.unique(second[new], return_inverse=True)
    pairs, group = np.unique(first[new] * len(seconds) + place, return_inverse=True)
    return (pairs // len(seconds), seconds[pairs % len(seconds)]), group[new.cumsum() - 1]
