"""A fleet's past as CSV files of means, which the trainer reads as they are."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

from airsill.core.intervals import Intervals
from airsill.core.quantities import quantity
from airsill.core.time import format_duration, iso
from airsill.errors import InputError
from airsill.intervals.averaging import to_intervals
from airsill_sim.faults import IN_MEANS
from airsill_sim.fleet import Fleet
from airsill_sim.physics.devices import SimulatedDevice
from airsill_sim.physics.instruments import EVERY
from airsill_sim.progress import count

STRETCH_PERIODS = 20_000
UNITS = {"visibility": "km", "precipitation": "mm/h", "sky_cover": "oktas"}


def write_history(fleet: Fleet, folder: Path, interval_s: float) -> None:
    """Write `<device>.csv` for each device: a row per interval, stamped with its start.

    The last column states the interval, so that no reader takes a mean for a single reading.
    An interval in which the device was never powered has no row.
    """
    slowest_s = max(EVERY.values()) * fleet.period_s
    if interval_s % slowest_s or not 0 < interval_s <= min(fleet.seconds, 86400):
        raise InputError(
            f"--interval is {format_duration(interval_s)}. Give a multiple of the slowest sensor's "
            f"period, {format_duration(slowest_s)}, that is no longer than the run or a day."
        )
    if fleet.payloads != ("native",) or any(f.kind not in IN_MEANS for f in fleet.faults):
        raise InputError(
            "A history holds means, not messages. Leave out --payloads, and every --fault but "
            f"{', '.join(IN_MEANS)}."
        )
    if fleet.twins:
        raise InputError("A history has one column for each quantity. Leave out --twins.")
    folder.mkdir(parents=True, exist_ok=True)
    lines = (line for d in fleet.devices() for line in _written(fleet, d, folder, interval_s))
    count(lines, "History", len(fleet.names) * (fleet.seconds // interval_s + 1))


def _written(
    fleet: Fleet, device: SimulatedDevice, folder: Path, interval_s: float
) -> Iterator[None]:
    """Write one device's file, and yield once for each line."""
    with (folder / f"{device.name}.csv").open("w", encoding="utf-8", newline="\r\n") as file:
        for index, part in enumerate(_means(fleet, device, interval_s)):
            if index == 0:
                print("time", *map(_heading, part.names), "duration (s)", sep=",", file=file)
                yield
            line = "%s" + ",%.8g" * len(part.names) + f",{interval_s:g}\n"
            for time, means in zip(part.times.tolist(), part.mean.tolist(), strict=True):
                if not all(map(math.isnan, means)):
                    file.write(line % (iso(time), *means))
                yield


def _means(fleet: Fleet, device: SimulatedDevice, interval_s: float) -> Iterator[Intervals]:
    stretch_s = interval_s * max(1, STRETCH_PERIODS * fleet.period_s // interval_s)
    starts = itertools.count(fleet.start, stretch_s)
    for start, blocks in zip(starts, fleet.stretches(device, stretch_s), strict=False):
        end = min(start + stretch_s, fleet.start + fleet.seconds)
        if all(len(block.times) for block in blocks):
            yield to_intervals(blocks, interval_s).between(start, end)


def _heading(name: str) -> str:
    unit = quantity(name).unit or UNITS.get(name)
    return f"{name} ({unit})" if unit else name
