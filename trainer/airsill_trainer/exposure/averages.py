"""Any source as means with coverage, in the columns of `airsill export`."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from airsill.core.columns import SERVICE
from airsill.core.intervals import Intervals
from airsill.core.quantities import QUANTITIES
from airsill.core.readings import ROUTE
from airsill.core.resample import join
from airsill.core.spans import inside
from airsill.core.time import DAY_S, format_duration, parse_duration
from airsill.errors import InputError, at, printable
from airsill.exposure.options import SiteOptions
from airsill.storage.csv_export import air_lines
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source
from airsill_trainer.exposure.assessment import Assessment, assess_data
from airsill_trainer.exposure.sources import DeviceData, interval_for, read_devices
from airsill_trainer.progress import Progress, silent

ROWS_AT_ONCE = 20_000


class Averages(Struct, frozen=True):
    lines: Iterator[str]
    notes: tuple[str, ...]


def average_sources(
    sources: Sequence[Source], options: FileOptions, interval: str, progress: Progress = silent
) -> Averages:
    """Readings are checked, weighted by time and flagged as the agent would."""
    with at("--interval: "):
        interval_s = parse_duration(interval)
    if interval_s < 1 or interval_s % 1 or DAY_S % interval_s:
        raise InputError(
            f"--interval is {interval}. Give whole seconds that divide a day, like 1h."
        )
    devices, serials, routes = [], {}, {}
    notes: list[str] = []
    for data in read_devices(sources, options, None, None, QUANTITIES):
        progress(f"Averaging {printable(data.device)}", 0)
        site = SiteOptions(_step_s(data, interval_s), (), data.zone)
        devices.append(assess_data(data.device, site, data.data))
        notes += data.notes
        serials[data.device] = data.serials
        routes[data.device] = data.labels.get(ROUTE, ())
    names = dict.fromkeys(name for one in devices for run in one.runs for name in run.names)
    if not names:
        raise InputError("There are no usable readings. Try `airsill inspect`.")
    stretches = (stretch for one in devices for stretch in _stretches(one))
    lines = air_lines(tuple(names), stretches, lambda _: interval_s, serials, routes)
    return Averages(lines, tuple(dict.fromkeys(notes)))


def _step_s(data: DeviceData, interval_s: float) -> float:
    """The interval in which to work. A mean cannot be split into shorter ones."""
    if isinstance(data.data, Intervals):
        length_s = data.data.interval_s
    else:
        length_s = min((block.duration_s or 0 for block in data.data), default=0)
    if interval_s < length_s:
        raise InputError(
            f"{data.device}: its rows are means over {format_duration(length_s)}, so --interval "
            f"cannot be {format_duration(interval_s)}. Give that length or more."
        )
    return math.gcd(int(interval_for(data, (), ())), int(interval_s))


def _stretches(one: Assessment) -> Iterator[tuple[str, Intervals]]:
    """Whole days, which say in each interval of the device's time whether it was off duty."""
    step_s = one.site.interval_s
    length_s = math.ceil(ROWS_AT_ONCE * step_s / DAY_S) * DAY_S
    spans = ((int(run.start // length_s), int(run.end // length_s)) for run in one.runs)
    for number in sorted({n for first, last in spans for n in range(first, last + 1)}):
        start, end = number * length_s, (number + 1) * length_s
        air = join((run.between(start, end) for run in one.runs), start, end, [SERVICE])
        middles = air.times + step_s / 2
        within = (middles > one.start) & (middles < one.end)
        marks = np.where(within, inside(one.off_duty, middles), np.nan)
        air.mean[:, air.names.index(SERVICE)] = marks
        yield one.device, air
