"""The pictures of an exposure report: each pollutant against time, and along the route."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta, tzinfo

import numpy as np
from markupsafe import Markup
from msgspec import Struct

from airsill.core.arrays import Bools, Floats
from airsill.core.spans import Span, runs
from airsill.core.time import DAY_S, HOUR_S
from airsill.exposure.period import doubted
from airsill_trainer.exposure.assessment import Assessment, Finding
from airsill_trainer.reports import plots, route_map, words
from airsill_trainer.reports.exposure_answer import leading_exceedances

STEPS_S = (30, 60, 120, 300, 900, 1800, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, DAY_S)
# A limit this many times above the peak would flatten the plot, and is left off it.
HEADROOM = 2.5
# A close-up shows at least this much on either side of the worst window.
MARGIN_S = 3 * HOUR_S
VERDICT_COLOURS = {"exceeded": plots.RED, "within": plots.GREEN, "unknown": plots.ORANGE}
GAP, OFF_DUTY, DOUBT = "#c9ced4", "#e6dcfb", "#fbe0ac"


class StepSeries(Struct, frozen=True):
    """A quantity from each of `edges` to the next, in its stored unit. A gap is NaN."""

    edges: Floats
    step_s: float
    mean: Floats
    peak: Floats
    measured_s: Floats
    doubted_s: Floats


def through_time(one: Assessment) -> Iterator[Markup]:
    """Exceeded pollutants first, each with a close-up of its worst window if the period is long."""
    worst = {found.limit.quantity: found for found in leading_exceedances(one)}
    for name in dict.fromkeys((*worst, *(level.quantity for level in one.levels))):
        yield _series(one, name, words.label(name), (one.start, one.end))
        if name in worst and (around := _around(one, worst[name])):
            yield _series(one, name, f"{words.label(name)} at its worst", around)


def along_the_route(one: Assessment) -> Iterator[Markup]:
    """Each pollutant that has a limit and was measured on the move, against its lowest limit."""
    for name in dict.fromkeys(found.limit.quantity for found in one.findings):
        own = (found.limit for found in one.findings if found.limit.quantity == name)
        limit = min(own, key=lambda limit: (limit.kind == "year", limit.value * limit.scale))
        unit, parts = words.unit(one, name), [run for run in one.runs if name in run.names]
        lat, lon, values = (
            np.concatenate([run.column(column) for run in parts]) for column in ("lat", "lon", name)
        )
        weights = np.concatenate([run.coverage[:, run.names.index(name)] for run in parts])
        if places := route_map.stretches(route_map.Places(lat, lon, values / unit.scale), weights):
            yield route_map.draw(
                words.label(name),
                places,
                steps=route_map.against(words.in_unit(one, limit, limit.value)),
                legend=f"Limit: {words.threshold(one, limit)} ({limit.guideline} {limit.window})",
            )


def steps(one: Assessment, name: str, period: Span) -> StepSeries:
    """Few enough means for a plot. They follow the local clock, and days begin at its midnight."""
    step_s = _step_s((period[1] - period[0]) / plots.MAX_POINTS, one.site.interval_s)
    edges = _edges(period, step_s, one.site.zone)
    dose, measured_s, doubted_s = np.zeros((3, len(edges) - 1))
    peak = np.full(len(dose), np.nan)
    for part in (run.between(*period) for run in one.runs if name in run.names):
        column, step = part.names.index(name), edges.searchsorted(part.times, "right") - 1
        seconds = part.coverage[:, column] * part.interval_s
        np.add.at(dose, step, np.nan_to_num(part.mean[:, column]) * seconds)
        np.add.at(measured_s, step, seconds)
        np.add.at(doubted_s, step, seconds * doubted(part, name))
        np.fmax.at(peak, step, part.peak[:, column])
    mean = dose / np.where(measured_s > 0, measured_s, np.nan)
    return StepSeries(edges, step_s, mean, peak, measured_s, doubted_s)


def _series(one: Assessment, name: str, title: str, period: Span) -> Markup:
    unit, found = words.unit(one, name), steps(one, name, period)
    mean, peak = found.mean / unit.scale, found.peak / unit.scale
    has_peaks = bool((peak > mean + 1e-6 * abs(mean)).any())
    line = plots.Line(
        f"Mean over {words.length(found.step_s)}",
        (found.edges[:-1] + found.edges[1:]) / 2,
        mean,
        band=(mean, peak) if has_peaks else None,
        band_label="Up to the peak",
    )
    return plots.time_series(
        title,
        [line],
        unit=unit.name,
        zone=one.site.zone,
        thresholds=_thresholds(one, name, np.fmax.reduce(peak)),
        shades=_shades(found, one.off_duty),
        period=period,
        from_zero=True,
    )


def _thresholds(one: Assessment, name: str, peak: float) -> list[plots.Threshold]:
    """The limits near the readings, each in the colour of its verdict."""
    near = []
    for found in (found for found in one.findings if found.limit.quantity == name):
        limit, colour = found.limit, VERDICT_COLOURS[found.worst.verdict]
        value = words.in_unit(one, limit, limit.value)
        if value <= HEADROOM * peak:
            figure = words.threshold(one, limit).split()[0]
            near.append(
                plots.Threshold(f"{limit.guideline} {limit.window}: {figure}", value, colour)
            )
    return sorted(near, key=lambda threshold: -threshold.value)


def _shades(found: StepSeries, off_duty: Sequence[Span]) -> list[plots.Shade]:
    """A step is a gap, or in doubt, if that is so for most of it."""
    edges = found.edges
    off_duty = [(start, end) for start, end in off_duty if start < edges[-1] and end > edges[0]]
    in_service_s = np.diff(edges)
    for start, end in off_duty:
        in_service_s -= np.diff(edges.clip(start, end))
    is_visible = np.ptp(edges) - in_service_s.sum() > found.step_s / 2

    def spans(chosen: Bools) -> list[Span]:
        return [(edges[first], edges[stop]) for first, stop in runs(chosen)]

    return [
        plots.Shade("Not measured", spans(found.measured_s + 1e-3 < in_service_s / 2), GAP),
        plots.Shade("Not trusted", spans(found.doubted_s > found.measured_s / 2), DOUBT),
        plots.Shade("Off duty", off_duty if is_visible else (), OFF_DUTY),
    ]


def _around(one: Assessment, found: Finding) -> Span | None:
    """The measured time around a worst window; None if the whole period shows it well enough."""
    worst = found.worst
    margin_s = max(worst.end - worst.start, MARGIN_S, 12 * one.site.interval_s)
    parts = (run.between(worst.start - margin_s, worst.end + margin_s) for run in one.runs)
    times = np.concatenate([part.times[~np.isnan(part.column(worst.quantity))] for part in parts])
    if not len(times) or 4 * np.ptp(times) > one.end - one.start:
        return None
    return times[0], times[-1] + one.site.interval_s


def _step_s(least_s: float, interval_s: float) -> float:
    fitting = (step for step in (interval_s, *STEPS_S) if step >= least_s and not step % interval_s)
    return next(fitting, DAY_S * math.ceil(least_s / DAY_S))


def _edges(period: Span, step_s: float, zone: tzinfo) -> Floats:
    start, end = period
    midnight = datetime.combine(datetime.fromtimestamp(start, zone), time(), zone)
    first = int((start - midnight.timestamp()) // step_s)
    counts = range(first, first + math.ceil((end - start) / step_s) + 2)
    if step_s < DAY_S:
        edges = midnight.timestamp() + step_s * np.array(counts)
    else:
        # Adding to a local time keeps it at midnight when the clocks change.
        edges = np.array([(midnight + timedelta(seconds=step_s * n)).timestamp() for n in counts])
    return np.concatenate(((start,), edges[(edges > start) & (edges < end)], (end,)))
