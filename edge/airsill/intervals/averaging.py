"""From readings to intervals."""

import math
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from msgspec import structs

from airsill.core.arrays import Floats
from airsill.core.intervals import (
    AVERAGED,
    COARSE,
    COARSE_ABOVE_S,
    DAILY,
    DAILY_ABOVE_S,
    FAILED,
    SATURATED,
    STUCK,
    Intervals,
    gaps,
)
from airsill.core.quantities import RAW, sensor_column
from airsill.core.readings import Block
from airsill.core.time import format_duration, iso
from airsill.core.weighting import ANGLES, integrate, is_angle, to_angle, to_vector
from airsill.errors import InputError
from airsill.intervals.buffer import LATE, ReadingBuffer
from airsill.quality import corrections

MAX_CELLS = 50_000_000
# Averaging takes many times the memory of its result, so it goes in stretches.
ROWS_PER_STEP = 4096


def to_intervals(blocks: Iterable[Block], interval_s: float, offset_s: float = 0.0) -> Intervals:
    """A whole recording, checked and time-weighted, from its first reading to its last.

    Intervals start at `offset_s` past a multiple of `interval_s`.
    """
    by_sensor = buffers_of(blocks)
    buffers = by_sensor.values()
    if not buffers:
        return gaps(offset_s, interval_s, 0, ())
    first = min(buffer.times[0] for buffer in buffers)
    last = max(np.nanmax(np.fmax(s.times + s.durations, s.times + 1e-3)) for s in buffers)
    start = float((first - offset_s) // interval_s * interval_s + offset_s)
    rows, names = math.ceil((last - start) / interval_s), names_of(buffers)
    if rows * len(names) > MAX_CELLS:
        raise InputError(
            f"The readings run from {iso(first)} to {iso(last)}, which is {rows:,} intervals of "
            f"{format_duration(interval_s)}. Use a longer interval or a shorter period."
        )
    grid = gaps(start, interval_s, rows, names)
    for row in range(0, rows, ROWS_PER_STEP):
        settle(by_sensor, grid.rows(row, row + ROWS_PER_STEP))
        for buffer in buffers:
            buffer.forget(interval_s)
    return grid


def buffers_of(blocks: Iterable[Block]) -> dict[str, ReadingBuffer]:
    buffers = {}
    for number, block in enumerate(blocks):
        if len(block.times):
            buffers[f"{number}"] = buffer = ReadingBuffer(block.spec)
            buffer.add(block)
    return buffers


def names_of(buffers: Collection[ReadingBuffer]) -> tuple[str, ...]:
    """Every column that the buffers' intervals have."""
    return tuple(dict.fromkeys(name for buffer in buffers for name in _columns(buffer, buffers)))


def value_at(buffers: Collection[ReadingBuffer], name: str, times: Floats) -> Floats:
    """The reading of `name` in force at each of the sorted `times`; NaN where none was."""
    found = [buffer.at(name, times) for buffer in buffers if name in buffer.names]
    return np.fmax.reduce(found) if found else np.full(len(times), np.nan)


def settle(
    by_sensor: Mapping[str, ReadingBuffer], grid: Intervals, twinned: Collection[str] = ()
) -> None:
    """Bring `grid` up to date with the readings. Those of `twinned` go to each sensor's column."""
    buffers, end = by_sensor.values(), grid.end
    for sensor, buffer in by_sensor.items():
        start = max(buffer.settled, buffer.floor, grid.start)
        if start >= end:
            continue
        part = grid.rows(int((start - grid.start) // grid.interval_s), len(grid))
        others = (other for other in buffers if other is not buffer and not other.fills_gaps)
        rivals = {name for other in others for name in other.names}
        names, values = _derive(buffer, buffers, end)
        for span in buffer.spans(names, values, part.start, end):
            new = _average(part, buffer, *span)
            if twinned:
                own = sensor.removesuffix(LATE)
                columns = (sensor_column(n, own) if n in twinned else n for n in new.names)
                new = structs.replace(new, names=tuple(columns))
            _write(part, new, buffer, rivals)
        buffer.mark_settled(end)


def _columns(buffer: ReadingBuffer, buffers: Collection[ReadingBuffer]) -> tuple[str, ...]:
    names = buffer.names
    corrected = corrections.dried(buffer.spec)
    names += tuple(n + RAW for n in corrected if n in names and n + RAW not in names)
    if "speed" in names and any("doors" in s.names for s in buffers):
        names += tuple(n for n in corrections.VENTILATION if not any(n in s.names for s in buffers))
    return names


def _derive(
    buffer: ReadingBuffer, buffers: Collection[ReadingBuffer], end: float
) -> tuple[tuple[str, ...], Floats]:
    """The buffer's readings, with the columns that depend on other sensors."""
    names, values = _columns(buffer, buffers), buffer.rows_before(end)
    if names == buffer.names and not buffer.spec.humidity_correction:
        return names, values
    times, columns = buffer.times[: len(values)], dict(zip(buffer.names, values.T, strict=True))
    if dried := [name for name in corrections.dried(buffer.spec) if name in columns]:
        rh = _humidity([buffer] if "rh" in columns else buffers, times)
        for name in dried:
            columns.setdefault(name + RAW, columns[name])
            columns[name] = corrections.dry_mass(columns[name], rh, buffer.spec)
    if "speed" in columns:
        states = corrections.ventilation(columns["speed"], value_at(buffers, "doors", times))
        columns = dict(zip(corrections.VENTILATION, states.T, strict=True)) | columns
    return names, np.column_stack([columns[name] for name in names])


def _humidity(buffers: Collection[ReadingBuffer], times: Floats) -> Floats:
    """Only from sensors that are not stuck: one that rests at 100 % would hide most of the PM."""
    found = [buffer.humidity_at(times) for buffer in buffers if "rh" in buffer.names]
    return np.fmax.reduce(found) if found else np.full(len(times), np.nan)


def _average(
    grid: Intervals,
    buffer: ReadingBuffer,
    names: tuple[str, ...],
    times: Floats,
    ends: Floats,
    durations: Floats,
    values: Floats,
) -> Intervals:
    edges = grid.start + grid.interval_s * np.arange(len(grid) + 1)
    mean, covered, peak = integrate(times, ends, values, edges)
    flags = np.zeros(mean.shape, np.int16)
    spec, was_stuck = buffer.spec, buffer.was_stuck
    for column, name in enumerate(names):
        if name in ANGLES and is_angle(name, peak[:, column]):
            vectors = integrate(times, ends, to_vector(values[:, column]), edges)[0]
            mean[:, column] = to_angle(name, vectors)
        if name in spec.full_scale:
            highest = peak[:, names.index(name + RAW) if name + RAW in names else column]
            if name in spec.corrected and name + RAW not in names:
                raw = buffer.raw_readings(name)[: len(times), None]
                highest = integrate(times, ends, raw, edges)[2][:, 0]
            flags[:, column] = SATURATED * (highest >= spec.full_scale[name])
        if was_stuck:
            stuck = buffer.stuck(name, grid.last_moments) & (covered[:, column] > 0)
            # A sensor at full scale is flat for a known reason.
            flags[:, column] |= STUCK * (stuck & (flags[:, column] == 0))
    if (failed := np.isinf(values)).any():
        flags |= FAILED * (integrate(times, ends, failed.astype(float), edges)[2] > 0)
    if (durations > 0).any():
        longest = integrate(times, ends, durations[:, None], edges)[2]
        kinds = AVERAGED * (longest > 0)
        kinds |= COARSE * (longest > COARSE_ABOVE_S) | DAILY * (longest > DAILY_ABOVE_S)
        flags |= kinds * (covered > 0)
    return Intervals(
        grid.start, grid.interval_s, names, mean, covered / grid.interval_s, peak, flags
    )


def _write(grid: Intervals, new: Intervals, source: ReadingBuffer, rivals: set[str]) -> None:
    """Where two sources write one column, the greater exposure counts.

    A late reading replaces only what was less fully measured, but its peak always counts.
    """
    columns = np.array([grid.names.index(name) for name in new.names])
    mean, coverage, peak, flags = new.arrays
    shared = np.array([source.fills_gaps or name in rivals for name in new.names])
    if shared.any():
        old = [array[:, columns] for array in grid.arrays]
        wins = coverage > old[1]
        if not source.fills_gaps:
            dose, old_dose = mean * coverage, old[0] * old[1]
            wins = (dose > old_dose) | (wins & ~(dose < old_dose)) | ~shared
        elif source.revises:
            wins = new.sent & (coverage >= old[1] - 1e-9)
        mean, coverage, peak, flags = (
            np.where(wins, *p) for p in zip(new.arrays, old, strict=True)
        )
        if source.fills_gaps:
            # Late readings may be too few to show again that their sensor was stuck.
            flags |= old[3] & STUCK
        peak = np.where(shared, np.fmax(new.peak, old[2]), peak)
    for array, part in zip(grid.arrays, (mean, coverage, peak, flags), strict=True):
        array[:, columns] = part
