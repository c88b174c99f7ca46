"""One device's rows as series, which are in UTC and in order of time, and hold samples or means."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import structs

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.quantities import quantity
from airsill.core.readings import INVALID
from airsill.core.time import DAY_S
from airsill.core.weighting import ASSUMED_PERIOD_S
from airsill.intervals.buffer import ON_CHANGE_POLLUTANT_HOLD_S
from airsill_trainer.datasets.infer.periods import header_length_s, mean_starts, stated_starts
from airsill_trainer.datasets.infer.timing import Timing
from airsill_trainer.datasets.parse.datetimes import to_utc
from airsill_trainer.datasets.recording import Measurement, Series, partly_covered, usual_step

USUAL_SILENCES = 2


def device_series(
    measurements: list[Measurement], device: Ints, timing: Timing, notes: list[str]
) -> tuple[Series, ...]:
    """Each measurement over the rows of one `device`. Those that share rows share times."""
    groups = defaultdict(list)
    for each in measurements:
        in_header = timing.lengths_s is None and quantity(each.name).pollutant
        groups[id(each.rows), header_length_s(each.origin) if in_header else None].append(each)
    found = []
    for (_, header_s), group in groups.items():
        shared = group[0].rows
        rows, own = (device, device) if shared is None else _in_both(device, shared)
        for length_s, kept in _by_length(rows, timing) if len(rows) else ():
            times = to_utc(timing.stamps.take(rows[kept]), timing.zone, notes)
            places = own[kept]
            whole = len(places) == len(group[0].values)
            columns = [each.values if whole else each.values[places] for each in group]
            order = time_order(times, columns)
            # In long form, a column beside the values repeats for each parameter.
            if len(times[order]) < len(times) and (shared is not None or len(groups) == 1):
                notes.append("Rows that repeat another count once.")
            times = times[order]
            # A parameter that has a lone row takes the period of the others.
            spaced = times if times[0] < times[-1] else np.sort(timing.stamps.seconds[device])
            starts, duration_s = _starts(times, spaced, length_s or header_s, timing.stamp, notes)
            for each, column in zip(group, columns, strict=True):
                values = column[order]
                if duration_s:
                    values[np.isinf(values)] = np.nan
                series = Series(
                    each.name,
                    each.origin,
                    each.unit,
                    starts,
                    values,
                    duration_s,
                    hold_s=timing.hold_s,
                )
                if each.coverage is not None:
                    series = partly_covered(series, each.coverage[places][order])
                found.append(series)
    found = list(_one_unit_at_a_time(found, notes))
    return tuple(_ended_with_file(found) if timing.hold_s else found)


def _ended_with_file(found: list[Series]) -> Iterator[Series]:
    """A value that holds until it changes is not known to outlast the file."""
    end = max((series.times[-1] for series in found), default=0) + ASSUMED_PERIOD_S
    for series in found:
        times, values = np.append(series.times, end), np.append(series.values, INVALID)
        hold_s = series.hold_s
        if hold_s and quantity(series.name).pollutant:
            hold_s = _believed_s(times, hold_s)
        yield structs.replace(series, times=times, values=values, hold_s=hold_s)


def _believed_s(times: Floats, most_s: float) -> float:
    """How long a silence may be steady air. One far longer than any other is a dead sensor."""
    silences_s = np.sort(np.diff(times))
    believable_s = silences_s[:-1][silences_s[:-1] <= most_s]
    longest_s = USUAL_SILENCES * believable_s.max(initial=0)
    return float(np.clip(longest_s, ON_CHANGE_POLLUTANT_HOLD_S, most_s))


def _by_length(rows: Ints, timing: Timing) -> list[tuple[float | None, Bools | slice]]:
    """Each length that the file states for these rows, and which of them have it."""
    if timing.lengths_s is None:
        return [(None, slice(None))]
    lengths_s = timing.lengths_s[rows]
    return [(length_s, lengths_s == length_s) for length_s in np.unique(lengths_s).tolist()]


def _starts(
    times: Floats, spaced: Floats, length_s: float | None, stamp: str | None, notes: list[str]
) -> tuple[Floats, float | None]:
    """The times as starts, and the length of a mean. Only a statement makes it more than a day."""
    if stamp == "sample":
        return times, None
    step_s, regular = usual_step(spaced)
    if not length_s and stamp and step_s > DAY_S:
        length_s = DAY_S
    if not length_s:
        return mean_starts(times, step_s, regular, stamp, notes)
    if length_s == DAY_S < step_s:
        notes.append("The days between the rows count as not measured.")
    return stated_starts(times, length_s, stamp, notes), length_s


def _in_both(device: Ints, shared: Ints) -> tuple[Ints, Ints]:
    """The rows that are in both sorted lists, and their places in `shared`."""
    places = shared.searchsorted(device).clip(max=len(shared) - 1)
    found = shared[places] == device
    return device[found], places[found]


def _one_unit_at_a_time(found: list[Series], notes: list[str]) -> Iterator[Series]:
    """Long form may list each value in two units, as OpenAQ does. The earlier unit is used."""
    for place, series in enumerate(found):
        alike = (s for s in found[:place] if s.name == series.name)
        earlier = [
            s.times[np.isfinite(s.values)] for s in alike if s.duration_s == series.duration_s
        ]
        if not earlier:
            yield series
            continue
        new = ~np.isin(series.times, np.concatenate(earlier))
        if new.all():
            yield series
            continue
        notes.append(f"Left out {series.name} in {series.unit.name} where another unit gives it.")
        if new.any():
            yield series.take(new)


def time_order(times: Floats, columns: list[Floats]) -> Ints | slice:
    """The rows in order of time, without those that repeat another in every column."""
    if (np.diff(times) > 0).all():
        return slice(None)
    order = np.argsort(times, kind="stable")
    same = np.diff(times[order]) == 0
    tied = order[np.append(same, False) | np.insert(same, 0, False)]
    # As bits, so that an empty cell equals an empty cell.
    rows = np.column_stack([column[tied] for column in (times, *columns)]).view(np.int64)
    repeats = np.delete(tied, np.unique(rows, axis=0, return_index=True)[1])
    return order[~np.isin(order, repeats)]
