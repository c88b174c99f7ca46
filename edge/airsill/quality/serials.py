"""Which serial number a sensor had at which time."""

import re
from collections.abc import Iterable

import numpy as np

from airsill.core.arrays import Bools, Floats
from airsill.core.labels import Changes, text_at
from airsill.core.quantities import QUANTITIES

# Each serial, after the time from which it was sent. They are in order of time.
Serials = Changes
MAX_CHANGES = 64
SERIAL_WORDS = re.compile(r"\(([\w ]*)\): serial (.*?)(?:; |$)")


def serial_words(sensor: str, names: Iterable[str], serial: str) -> str:
    """For a stored point's `adjusted`."""
    return f"sensor {sensor} ({' '.join(sorted(QUANTITIES.keys() & names))}): serial {serial}"


def serials_in(adjusted: str) -> dict[str, str]:
    """Per quantity, the serial that `serial_words` put there."""
    found = SERIAL_WORDS.findall(adjusted)
    return {name: serial for names, serial in found for name in names.split()}


def had_serial(serials: Serials, serial: str, times: Floats) -> Bools:
    matches = np.array([serial == "", *(serial == one for _, one in serials)])
    return matches[np.searchsorted([time for time, _ in serials], times, "right")]


def with_serial(serials: Serials, time: float, serial: str) -> Serials:
    """After a reading that carried `serial`, which may have come late."""
    if text_at(serials, time) == serial:
        return serials
    before = [change for change in serials if change[0] < time]
    after = [change for change in serials if change[0] > time]
    if after and after[0][1] == serial:
        del after[0]
    changes = [*before, (time, serial), *after]
    # A calibration that names no serial belongs to the first.
    return changes[:1] + changes[1:][-MAX_CHANGES:]
