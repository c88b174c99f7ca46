"""One device's rows of a DataFrame, as the series that they were before `frames` joined them.

Where the rows no longer fit what the frame says of them, the user is asked.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.columns import COVERAGE
from airsill.core.quantities import quantity
from airsill.core.readings import INVALID
from airsill.core.time import format_duration
from airsill.errors import InputError
from airsill_trainer.datasets.frames import DURATION, Provenance
from airsill_trainer.datasets.infer.periods import mean_starts
from airsill_trainer.datasets.infer.series import time_order
from airsill_trainer.datasets.recording import Measurement, Series, partly_covered, usual_step

# Rows whose usual step has grown by more than this factor were resampled or thinned.
STEP_TOLERANCE = 1.05


class DeviceColumns(Struct, frozen=True):
    """One device's rows in order of time. `durations` are 0 for a sample, and NaN if not said."""

    rows: Ints
    times: Floats
    durations: Floats
    values: dict[str, Floats]
    coverage: dict[str, Floats]


def device_columns(
    times: Floats, rows: Ints, measurements: dict[str, Measurement], about_rows: dict[str, Floats]
) -> DeviceColumns:
    """The `rows` of the frame, which have these `times`. A row that repeats another counts once."""
    order = time_order(times, [each.values[rows] for each in measurements.values()])
    rows = rows[order]
    return DeviceColumns(
        rows=rows,
        times=times[order],
        durations=about_rows[DURATION][rows]
        if DURATION in about_rows
        else np.full(len(rows), np.nan),
        values={name: each.values[rows] for name, each in measurements.items()},
        coverage={
            name: about_rows[name + COVERAGE][rows]
            for name in measurements
            if name + COVERAGE in about_rows
        },
    )


def as_first_read(
    measurements: dict[str, Measurement], known: Provenance | None
) -> Iterator[Measurement]:
    """With the origins and units that they had before they were in a frame."""
    origins, units = (known.origins, known.units) if known else ({}, {})
    for name, each in measurements.items():
        origin, unit = origins.get(name, each.origin), units.get(name, each.unit)
        yield structs.replace(each, origin=origin, unit=unit)


def frame_series(
    own: DeviceColumns,
    measurements: dict[str, Measurement],
    known: Provenance | None,
    stamp: str | None,
    notes: list[str],
) -> tuple[Series, ...]:
    starts, durations = _starts_and_durations(own, known, stamp, notes)
    about = {each.name: each for each in as_first_read(measurements, known)}
    holds_s = {n: group.hold_s for group in known.groups for n in group.names} if known else {}
    found = []
    for duration_s in np.unique(durations).tolist():
        for names, rows in _groups(own, durations == duration_s, duration_s or None, known):
            times = starts[rows]
            for name in names:
                origin, unit = about[name].origin, about[name].unit
                series = Series(
                    name,
                    origin,
                    unit,
                    times,
                    own.values[name][rows],
                    duration_s or None,
                    hold_s=holds_s.get(name),
                )
                found.append(_with_coverage(series, own, rows))
    # The order of the inputs decides a model's random choices, so it stays that of the source.
    order = [name for group in known.groups for name in group.names] if known else []
    order += measurements
    return tuple(sorted(found, key=lambda series: order.index(series.name)))


def _starts_and_durations(
    own: DeviceColumns, known: Provenance | None, stamp: str | None, notes: list[str]
) -> tuple[Floats, Floats]:
    """When each row starts, and how long it is a mean of: 0 for a sample."""
    said = ~np.isnan(own.durations)
    change = changed_step(own, known)
    if change and not stamp:
        raise InputError(
            f"{change}. If they are means over that time, add --stamp start; if they are single "
            "readings, --stamp sample. To leave out some means, set their values to NaN and keep "
            "their rows."
        )
    if not change and (known or said.any()):
        if stamp == "end":
            raise InputError("read() stamps each mean at its start already, so leave out --stamp.")
        _require_coverage(own, known)
        durations = own.durations
        if known and not said.all():
            durations = np.where(said, durations, _only_duration(known))
        if not stamp or (stamp == "start" and (durations > 0).all()):
            unsaid = np.isnan(durations)
            times = own.times[unsaid]
            _, duration_s = mean_starts(times, *usual_step(times), None, notes)
            return own.times, np.where(unsaid, duration_s or 0.0, durations)
    starts, duration_s = mean_starts(own.times, *usual_step(own.times), stamp, notes)
    return starts, np.full(len(starts), duration_s or 0.0)


def changed_step(own: DeviceColumns, known: Provenance | None) -> str:
    """How rows that were resampled or thinned differ from what was read; "" for other rows.

    Resampling leaves `duration` and the provenance as they were, so neither can be believed then.
    """
    times = own.times
    before_s = float(np.fmax.reduce(own.durations, initial=0))
    if known:
        names = [n for n in known.steps_s if n in own.values and np.isfinite(own.values[n]).any()]
        main = min(names, key=lambda name: not quantity(name).pollutant, default=None)
        if main:
            times = own.times[np.isfinite(own.values[main])]
            before_s = known.steps_s[main]
        else:
            before_s = max(known.steps_s.values())
    step_s, regular = usual_step(times)
    if not (before_s and regular and step_s > STEP_TOLERANCE * before_s):
        return ""
    now = format_duration(step_s)
    before = format_duration(before_s)
    return f"its rows are {now} apart, but were {before} apart when read"


def _only_duration(known: Provenance) -> float:
    durations = {group.duration_s or 0.0 for group in known.groups}
    if len(durations) > 1:
        raise InputError(f'its rows are of different lengths, so keep the column "{DURATION}".')
    return durations.pop()


def _require_coverage(own: DeviceColumns, known: Provenance | None) -> None:
    for name in known.covered if known else ():
        if name in own.values and name not in own.coverage:
            raise InputError(
                f'it has lost the column "{name}{COVERAGE}", without which the gaps in {name} '
                "would count as measured. Keep it beside its quantity."
            )


def _groups(
    own: DeviceColumns, rows: Bools, duration_s: float | None, known: Provenance | None
) -> Iterator[tuple[list[str], Bools]]:
    """Among these `rows`, each sensor's names and its own rows, as they were before the join."""
    sent = {name: rows & ~np.isnan(values) for name, values in own.values.items()}
    for name, coverage in own.coverage.items():
        sent[name] |= rows & ~np.isnan(coverage)
    groups = [
        [name for name in group.names if name in sent]
        for group in (known.groups if known else ())
        if group.duration_s == duration_s
    ]
    placed = {name for group in groups for name in group}
    groups.append([name for name in sent if name not in placed and sent[name].any()])
    empty = rows & ~np.any(list(sent.values()), axis=0)
    for number, names in enumerate(filter(None, groups)):
        used = np.any([sent[name] for name in names], axis=0)
        if number == 0:
            used |= empty
        yield names, used if used.any() else rows


def _with_coverage(series: Series, own: DeviceColumns, rows: Bools) -> Series:
    """A mean ends when its covered time is up, and an unusable sample ends the one before it."""
    if series.duration_s:
        series.values[np.isinf(series.values)] = np.nan
    if series.name not in own.coverage:
        return series
    coverage = own.coverage[series.name][rows]
    if not series.duration_s:
        series.values[np.isnan(series.values) & (coverage == 0)] = INVALID
    return partly_covered(series, coverage)
