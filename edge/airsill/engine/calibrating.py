"""A live device's calibrations: which concern each sensor, and their use on its readings."""

from collections.abc import Iterable, Iterator

import numpy as np

from airsill.alerts import calibration_alerts
from airsill.alerts.state import Rule
from airsill.core.arrays import Floats
from airsill.core.intervals import Intervals
from airsill.core.labels import text_at
from airsill.core.readings import Block
from airsill.engine.monitor import Monitor
from airsill.engine.queue import ReadingQueue
from airsill.intervals.buffer import LATE, ReadingBuffer
from airsill.quality.calibrator import Calibrator, calibrators
from airsill.quality.corrections import adjustments
from airsill.quality.serials import serial_words
from airsill.quality.signals import Readings

BySensor = dict[str, list[Calibrator]]


def calibrators_of(monitor: Monitor, queue: ReadingQueue) -> BySensor:
    """Of each sensor that has any."""
    folder, found = monitor.options.calibrations, {}
    for name, sensor in queue.sensors.items():
        if folder or sensor.spec.calibration:
            files = folder.of(monitor.device, name, sensor.known_serials)
            if own := calibrators(sorted(sensor.names), sensor.spec, files, sensor.serials):
                found[name] = own
    return found


def calibrated(
    waiting: Iterable[tuple[Block, Floats]],
    by_sensor: BySensor,
    buffers: Iterable[tuple[str, ReadingBuffer]],
) -> Iterator[tuple[Block, Floats]]:
    """Each sensor's waiting readings. Terms also read the earlier ones in the `buffers`."""
    fresh = [Readings(*one) for one in waiting]
    everything = [*fresh, *kept_readings(buffers)] if by_sensor else []
    for block, durations in fresh:
        for calibrator in by_sensor.get(block.sensor, ()):
            block = calibrator.apply(Readings(block, durations), everything)
        yield block, durations


def adjustments_at(time: float, sensor: str, queue: ReadingQueue, by_sensor: BySensor) -> list[str]:
    """In words, what is done to a sensor's readings of that time."""
    own = queue.sensors[sensor]
    used = filter(None, (calibrator.at(time) for calibrator in by_sensor.get(sensor, ())))
    words = adjustments(tuple(own.names), own.spec, list(used))
    serial = text_at(own.serials, time)
    return [*words, serial_words(sensor, own.names, serial)] if serial else words


def changes(times: Floats, queue: ReadingQueue, by_sensor: BySensor) -> list[int]:
    """The places among the sorted `times` at which another calibration or serial is in force."""
    places: set[int] = set()
    for calibrator in (one for own in by_sensor.values() for one in own):
        places.update((np.flatnonzero(np.diff(calibrator.in_force(times))) + 1).tolist())
    swaps = [time for sensor in queue.sensors.values() for time, _ in sensor.serials]
    places.update(times.searchsorted(swaps).tolist())
    return sorted(places - {0, len(times)})


def kept_readings(buffers: Iterable[tuple[str, ReadingBuffer]]) -> Iterator[Readings]:
    for sensor, buffer in buffers:
        own = sensor.removesuffix(LATE)
        block = Block(own, buffer.names, buffer.times, buffer.values, None, buffer.spec)
        yield Readings(block, buffer.durations)


def notice_rules(monitor: Monitor, queue: ReadingQueue, part: Intervals) -> Iterator[Rule]:
    """The rules of the notices about calibrations, over intervals that have just closed."""
    by_sensor = calibrators_of(monitor, queue)
    kept = list(kept_readings(monitor.state.buffers.items())) if by_sensor else []
    return calibration_alerts.rules(
        monitor.device, monitor.history, part, monitor.firing, by_sensor, kept
    )
