"""Sensors of one device that give the same quantity. Each has its own column, and is judged."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from airsill.core.intervals import Intervals
from airsill.core.quantities import sensor_column, split_column
from airsill.core.spans import trailing_mean
from airsill.core.time import HOUR_S
from airsill.intervals.buffer import LATE, ReadingBuffer


def twin_columns(
    buffers: Mapping[str, ReadingBuffer], is_judged: Callable[[str], bool]
) -> dict[str, list[str]]:
    """Per judged quantity that several sensors give: the column of each."""
    columns: dict[str, list[str]] = defaultdict(list)
    for sensor, buffer in buffers.items() if len(buffers) > 1 else ():
        for name in buffer.names:
            column = sensor_column(name, sensor.removesuffix(LATE))
            if column not in columns[name]:
                columns[name].append(column)
    return {name: own for name, own in columns.items() if len(own) > 1 and is_judged(name)}


def twins_among(columns: Iterable[str], name: str) -> list[str]:
    return [column for column in columns if column != name and split_column(column)[0] == name]


def sensor_columns(columns: Collection[str], name: str) -> list[str]:
    """The column of each sensor of a quantity: those of its twins, or else its own."""
    return (twins_among(columns, name) or [name]) if name in columns else []


def merge(grid: Intervals, first: int, stop: int, name: str, twins: list[str]) -> None:
    """Fill rows [first, stop) of a quantity's column from the twin that has read highest of late.

    Taking each interval's higher twin would add their noise to the mean.
    """
    columns = np.array([grid.names.index(twin) for twin in twins])
    hour = max(round(HOUR_S / grid.interval_s), 1)
    recent = grid.mean[max(first - hour, 0) : stop, columns]
    levels = np.stack([trailing_mean(one, hour)[0] for one in recent.T], axis=1)[first - stop :]
    coverage = grid.coverage[first:stop, columns]
    fullest = coverage >= coverage.max(axis=1, keepdims=True) - 1e-9
    chosen = columns[np.where(fullest & (coverage > 0), levels, -np.inf).argmax(axis=1)]
    # Rows from before the second sensor came are in the quantity's column alone.
    known = grid.rows(first, stop).sent[:, columns].any(axis=1)
    rows, target = np.arange(first, stop)[known], grid.names.index(name)
    for array in grid.arrays:
        array[rows, target] = array[rows, chosen[known]]
    grid.peak[rows, target] = np.fmax.reduce(grid.peak[rows][:, columns], axis=1)
