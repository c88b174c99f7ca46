"""The records that a step of a live device gives, beside its alerts and predictions."""

import math
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from airsill.core.arrays import Bools, Ints
from airsill.core.intervals import Intervals, gaps
from airsill.core.readings import ROUTE
from airsill.core.resample import join
from airsill.core.time import HOUR_S
from airsill.engine.calibrating import adjustments_at, calibrators_of, changes
from airsill.engine.monitor import Monitor, Step
from airsill.engine.queue import ReadingQueue
from airsill.engine.records import (
    Air,
    Exposure,
    HistoryPiece,
    HourlyAqi,
    Records,
    VentilationEstimates,
)
from airsill.exposure import aqi
from airsill.exposure.means import window_means
from airsill.exposure.verdicts import WindowStats

# Windows are judged at every interval, but change too slowly to be worth reporting as often.
EVERY_S = 60


def report(step: Step, monitor: Monitor, queue: ReadingQueue, records: Records) -> None:
    """Add them to `records`. The monitor's history must still be as the step left it."""
    device, times = monitor.device, step.stats.times
    part, kept = _with_service(step, monitor)
    if len(rows := np.flatnonzero(kept)):
        piece = part.rows(int(rows[0]), int(rows[-1]) + 1)
        records.history.append(HistoryPiece(device, piece, queue.labels_of(piece)))
        records.air.extend(_air(part, kept, monitor, queue))
    if len(rows := _exposure_rows(step.stats, queue)):
        means = window_means(monitor.history, times[rows])
        withdraws = bool(step.withdrawn.any())
        records.exposure.append(Exposure(device, means, step.stats.rows(rows), withdraws))
    minutes = times[times % EVERY_S == 0]
    if len(minutes) and (figures := monitor.ventilation(minutes)):
        records.ventilation.append(VentilationEstimates(device, minutes, figures))
    if monitor.options.reports_aqi:
        indices = _hourly_aqi(monitor.history.grid, step.intervals)
        records.aqi.extend(HourlyAqi(device, index) for index in indices)


def _with_service(step: Step, monitor: Monitor) -> tuple[Intervals, Bools]:
    """The step's intervals with a column `off_duty` if it has anything to say, and those to keep.

    It is 1 in each interval measured off duty. In a silence it marks only each change of state.
    """
    part, said = step.intervals, step.awake | step.withdrawn
    middles = part.start + part.interval_s * (np.arange(-1, len(part)) + 0.5)
    was_off = monitor.off_duty(middles)
    off = was_off[1:]
    disproved = np.isin(part.times, monitor.state.service.disproved)
    told = (off != was_off[:-1]) | (off & said) | disproved
    if not told.any():
        return part, said
    service = gaps(part.start, part.interval_s, len(part), ["off_duty"])
    service.mean[told, 0] = service.peak[told, 0] = off[told]
    service.coverage[told] = 1
    return join([part, service]), said | told


def _air(part: Intervals, kept: Bools, monitor: Monitor, queue: ReadingQueue) -> Iterator[Air]:
    """A record for each run of intervals to which the same was done."""
    by_sensor, times = calibrators_of(monitor, queue), part.last_moments
    heard = [name for name in queue.sensors if name in monitor.state.buffers]
    breaks = changes(times, queue, by_sensor) if len(part) > 1 else []
    routes = queue.labels_of(part).get(ROUTE, ()) if ROUTE in queue.labels else None
    for first, stop in pairwise([0, *breaks, len(part)]):
        if kept[first:stop].any():
            words = (adjustments_at(times.item(first), name, queue, by_sensor) for name in heard)
            run = part.rows(first, stop)
            yield Air(monitor.device, run, kept[first:stop], (*chain(*words),), routes)


def _exposure_rows(stats: WindowStats, queue: ReadingQueue) -> Ints:
    """A device that sends only means has no more to say between their ends."""
    means_s = min((sensor.duration_s for sensor in queue.sensors.values()), default=0)
    every_s = math.lcm(EVERY_S, math.gcd(int(means_s) or 1, int(HOUR_S)))
    due = stats.times % every_s == 0
    if every_s > EVERY_S:
        # A local day need not end on an hour of UTC.
        daily = [limit.kind == "day" for limit in stats.limits]
        due |= stats.final[:, daily].any(axis=1)
    return np.flatnonzero(due)


def _hourly_aqi(grid: Intervals, part: Intervals) -> list[aqi.Aqi]:
    """The index of each hour that ends in `part`."""
    end = math.floor(part.end / HOUR_S) * HOUR_S
    if end <= part.start:
        return []
    indices = aqi.hourly_aqi(grid.between(part.start - aqi.HISTORY_S, end))
    return [index for index in indices if index.time > part.start]
