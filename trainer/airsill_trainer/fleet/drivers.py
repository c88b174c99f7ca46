"""What each driver breathed in each shift, across vehicles and breaks, by the engine.

The summary holds neither names nor peaks, so the sources are read again. The air of each stint
waits in a temporary file, and each shift is then judged as if the driver were a vehicle.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from functools import cache
from tempfile import TemporaryFile
from typing import IO, Any

import joblib
import numpy as np
import pandas as pd
from msgspec import Struct, msgpack, structs

from airsill.cabin.service import Declared
from airsill.core.intervals import MISSED, OFF_DUTY, Intervals
from airsill.core.labels import texts_at
from airsill.core.quantities import QUANTITIES, quantity
from airsill.core.readings import DRIVER
from airsill.core.resample import join, join_on, regrid
from airsill.core.spans import Span, inside, runs
from airsill.core.time import DAY_S, HOUR_S
from airsill.errors import InputError
from airsill.exposure.limits import Limit
from airsill.exposure.options import SiteOptions
from airsill.storage.codec import pack_intervals, unpack_intervals
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.exposure.assessment import Assessment, Criteria, assess_data, unreachable_limit
from airsill_trainer.exposure.levels import totals
from airsill_trainer.exposure.sources import DeviceData, interval_for
from airsill_trainer.exposure.stored import take_greater, to_be_split
from airsill_trainer.fleet.duties import Stint
from airsill_trainer.fleet.portions import Portion
from airsill_trainer.progress import Progress

# A break of this length ends a shift.
REST_S = 7 * HOUR_S
# No roster's shift is longer. One that is, such as a whole month on one line, is cut up.
LONGEST_SHIFT_S = 24 * HOUR_S
# Longer means are split, so that a duty can start within one.
LONGEST_INTERVAL_S = 60
LEAST_COVERAGE = 0.75
# The worst first.
VERDICTS = ("exceeded", "unknown", "within")
COLUMNS = (
    *("driver", "start", "end", "vehicles", "hours", "quantity", "unit", "verdict", "exceeded"),
    *("coverage", "twa_8h", "twa_8h_at_least", "mean", "worst_15min", "peak", "saturated"),
)


class DriverRequest(Struct, frozen=True, kw_only=True):
    """With `in_data`, the drivers that the readings name are judged too."""

    stints: Sequence[Stint]
    in_data: bool
    criteria: Criteria
    period: Span
    zone: tzinfo


class Stored(Struct, frozen=True):
    """Where the air of some of a driver's time lies in the temporary file."""

    start: float
    end: float
    offset: int
    size: int


def drivers_exposure(
    portions: Sequence[Portion], options: FileOptions, request: DriverRequest, progress: Progress
) -> pd.DataFrame:
    """A row for each driver, shift and pollutant. Call it inside `workers`."""
    options = structs.replace(options, station=None)
    stints: dict[str, list[Stint]] = defaultdict(list)
    rostered: dict[str, list[Stint]] = defaultdict(list)
    for stint in (stint for stint in request.stints if stint.driver):
        stints[stint.driver].append(stint)
        rostered[stint.vehicle].append(stint)
    stored: dict[str, list[Stored]] = defaultdict(list)
    names: set[str] = set()
    with TemporaryFile() as file:
        # Each job gets the whole roster. As bytes, that takes no time.
        packed = {vehicle: msgpack.encode(own) for vehicle, own in rostered.items()}
        reads = (joblib.delayed(_read)(one, options, packed, request.in_data) for one in portions)
        for done, found in enumerate(joblib.Parallel(return_as="generator")(reads), 1):
            for stint, air in found:
                if not stint.line:  # The readings name it. The roster's are there already.
                    stints[stint.driver].append(stint)
                names.update(QUANTITIES.keys() & air.names)
                place = file.tell(), file.write(pack_intervals(air, {}))
                stored[stint.driver].append(Stored(air.start, air.end, *place))
            progress("Reading the drivers' air", done / len(portions))
        first, last = request.period
        shifts = [
            shift
            for driver in sorted(stints)
            for shift in _shifts(stints[driver], request.period)
            if shift[0].start < last and max(stint.end for stint in shift) > first
        ]
        judge = joblib.delayed(_judged)
        ordered = [name for name in QUANTITIES if name in names]
        zone, limits_on = request.zone, cache(request.criteria.limits)
        limits = (limits_on(datetime.fromtimestamp(one[0].start, zone).date()) for one in shifts)
        calls = (
            judge(shift, _air(file, stored, shift), ordered, own, zone)
            for shift, own in zip(shifts, limits, strict=True)
        )
        rows = []
        for done, own in enumerate(joblib.Parallel(return_as="generator")(calls), 1):
            rows += own
            progress("Judging the drivers' shifts", done / len(shifts))
    return pd.DataFrame(rows, columns=list(COLUMNS))


def _read(
    portion: Portion, options: FileOptions, rostered: dict[str, bytes], in_data: bool
) -> list[tuple[Stint, Intervals]]:
    """The air of each stint, or of the part of it that the portion holds."""
    try:
        devices = [one for one in portion.read(options) if not one.pooled]
        found: list[tuple[Stint, Intervals]] = []
        for one in devices:
            packed = rostered.get(one.device)
            own = msgpack.decode(packed, type=list[Stint]) if packed else []
            found += _stints_in(one, own, in_data)
    except (InputError, OSError):
        # The report names it, and its time counts as not measured.
        return []
    return found


def _stints_in(
    data: DeviceData, rostered: list[Stint], in_data: bool
) -> Iterator[tuple[Stint, Intervals]]:
    in_data = in_data and DRIVER in data.labels
    if not (rostered or in_data):
        return
    site = SiteOptions(interval_for(data, (), ()), (), data.zone)
    vehicle = assess_data(data.device, site, data.data)
    for run in vehicle.runs:
        interval_s = min(run.interval_s, LONGEST_INTERVAL_S)
        air = run.only([name for name in run.names if quantity(name).pollutant])
        air = regrid(to_be_split(air, interval_s), interval_s)
        # The driver's time in service takes the place of the vehicle's.
        air.flags[:] &= ~(OFF_DUTY | MISSED)
        named = _named(data, air, vehicle.off_duty, rostered) if in_data else ()
        for stint in (*rostered, *named):
            if len(part := air.between(stint.start, stint.end)):
                yield stint, part


def _named(
    data: DeviceData, air: Intervals, off_duty: Sequence[Span], rostered: list[Stint]
) -> Iterator[Stint]:
    """The stints that the readings name. A name that nobody ended does not last into the night."""
    times = air.last_moments
    is_off, measured = inside(off_duty, times), np.asarray(air.sent.any(axis=1))
    present = measured | ~is_off
    for first, stop in runs(is_off | ~measured):
        if (stop - first) * air.interval_s >= REST_S or first == 0 or stop == len(air):
            present[first:stop] &= ~is_off[first:stop] & measured[first:stop]
    present &= ~inside([(one.start, one.end) for one in rostered], times)
    drivers = np.array(texts_at(data.labels[DRIVER], times), object)
    for driver in set(drivers) - {""}:
        for first, stop in runs(present & (drivers == driver)):
            part = air.rows(first, stop)
            yield Stint(part.start, part.end, data.device, driver)


def _shifts(stints: Iterable[Stint], period: Span) -> Iterator[list[Stint]]:
    shift: list[Stint] = []
    end = -math.inf
    for stint in sorted(piece for one in stints for piece in _cut_up(one, period)):
        if shift and stint.start >= min(end + REST_S, shift[0].start + LONGEST_SHIFT_S):
            yield shift
            shift = []
        shift.append(stint)
        end = max(end, stint.end)
    if shift:
        yield shift


def _cut_up(stint: Stint, period: Span) -> Iterator[Stint]:
    last = min(stint.end, period[1] + LONGEST_SHIFT_S)
    for start in np.arange(stint.start, last, LONGEST_SHIFT_S).tolist():
        yield structs.replace(stint, start=start, end=min(start + LONGEST_SHIFT_S, stint.end))


def _air(file: IO[bytes], stored: dict[str, list[Stored]], shift: list[Stint]) -> list[bytes]:
    start, end = shift[0].start, max(stint.end for stint in shift)
    found = []
    for one in (one for one in stored[shift[0].driver] if one.start < end and one.end > start):
        file.seek(one.offset)
        found.append(file.read(one.size))
    return found


def _judged(
    shift: list[Stint], packed: list[bytes], names: list[str], limits: Sequence[Limit], zone: tzinfo
) -> list[dict[str, Any]]:
    spans = tuple((stint.start, stint.end) for stint in shift)
    start, end = spans[0][0], max(stop for _, stop in spans)
    pieces = [part for data in packed if len(part := unpack_intervals(data).between(start, end))]
    # A roster says nothing beyond its own days, and a shift may be near midnight.
    around = [(time, time) for time in (start - 2 * DAY_S, end + 2 * DAY_S)]
    twas = (unreachable_limit(name, "twa", 8 * HOUR_S, quantity(name).unit) for name in names)
    site = SiteOptions(
        interval_s=min((piece.interval_s for piece in pieces), default=LONGEST_INTERVAL_S),
        limits=(*limits, *twas),
        zone=zone,
        declared=Declared(roster={"": (*spans, *around)}),
    )
    grid = _worst_of(pieces, site.interval_s) if pieces else ()
    found = assess_data("", site, grid, (start, end))
    duty_s = _union_s(spans)
    about = {
        "driver": shift[0].driver,
        "start": datetime.fromtimestamp(start, zone).isoformat(" ", "seconds"),
        "end": datetime.fromtimestamp(end, zone).isoformat(" ", "seconds"),
        "vehicles": "; ".join(dict.fromkeys(stint.vehicle for stint in shift)),
        "hours": round(duty_s / HOUR_S, 2),
    }
    unmeasured = about | {"verdict": "unknown", "coverage": 0.0}
    return [unmeasured | _figures(found, name, duty_s) for name in names] or [unmeasured]


def _worst_of(pieces: list[Intervals], interval_s: float) -> Intervals:
    """On one grid. Where they overlap, the greater exposure counts."""
    start = min(piece.start for piece in pieces) // interval_s * interval_s
    end = math.ceil(max(piece.end for piece in pieces) / interval_s) * interval_s
    grid = join_on(pieces, interval_s, start, end)
    for piece in pieces:
        take_greater(grid, join([regrid(piece, interval_s)], start, end, grid.names))
    return grid


def _union_s(spans: Sequence[Span]) -> float:
    edges = np.unique(spans)
    return float(np.diff(edges) @ inside(spans, edges[:-1]))


def _figures(found: Assessment, name: str, duty_s: float) -> dict[str, Any]:
    figures: dict[str, Any] = {"quantity": name, "unit": quantity(name).unit}
    level = next((level for level in found.levels if level.quantity == name), None)
    if level is None:
        return figures
    own = [one for one in found.findings if one.limit.quantity == name]
    verdicts = [one.worst.verdict for one in own if one.limit.guideline]
    [twa] = (one.worst for one in own if not one.limit.guideline)
    total = totals(found.runs, name)
    coverage = min((total.covered_s - total.doubted_s) / duty_s, 1.0)
    numbers = {
        "coverage": coverage,
        "twa_8h": twa.value if coverage >= LEAST_COVERAGE else None,
        "twa_8h_at_least": twa.lower_bound,
        "mean": level.mean,
        "worst_15min": level.worst_15min,
        "peak": level.peak,
    }
    return figures | {
        "verdict": min(verdicts, key=VERDICTS.index, default="no limit"),
        "exceeded": "; ".join(limit.key for limit in found.exceeded if limit.quantity == name),
        "saturated": level.saturated,
        **{key: None if value is None else round(value, 3) for key, value in numbers.items()},
    }
