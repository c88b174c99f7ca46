"""What only a calendar year can tell: annual means, and how often a limit was exceeded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo

import numpy as np
from msgspec import Struct

from airsill.core import periods
from airsill.core.arrays import Floats
from airsill.core.intervals import Intervals
from airsill.core.time import DAY_S, HOUR_S
from airsill.exposure.limits import Limit, Verdict
from airsill.exposure.options import SiteOptions
from airsill.exposure.verdicts import AT_FULL_SCALE, ROUNDING, Result, WindowStats
from airsill_trainer.exposure.levels import totals


class YearCount(Struct, frozen=True):
    """A year's exceedances of one limit. `coverage` is the share of the year that was judged."""

    year: int
    exceedances: int
    allowed: int
    coverage: float
    verdict: Verdict


def annual_means(
    device: str, limit: Limit, runs: Sequence[Intervals], zone: tzinfo
) -> Iterator[Result]:
    """The limit judged in each calendar year in which its quantity was measured."""
    if not runs:
        return
    for _, start, end in _years(runs[0].start, runs[-1].end, _zone(limit, zone, runs[0].start)):
        total = totals([run.between(start, end) for run in runs], limit.quantity)
        if not total.covered_s:
            continue
        coverage = total.covered_s / (end - start)
        mean = total.integral / total.covered_s / limit.scale
        enough = coverage >= limit.min_year_coverage - ROUNDING
        threshold = limit.value * (1 + ROUNDING)
        exceeded = (mean if enough else mean * coverage) > threshold
        # A few doubted hours need not void a year: the rest must suffice, and bear the whole dose.
        trusted = (total.covered_s - total.doubted_s) / (end - start)
        within = (
            trusted >= limit.min_year_coverage - ROUNDING and mean * coverage <= threshold * trusted
        )
        verdict = _verdict(exceeded, within and not total.saturated)
        if verdict != "unknown":
            reason = ""
        elif total.saturated:
            reason = AT_FULL_SCALE
        elif not enough:
            reason = "too little of the year was measured"
        else:
            reason = "its sensor was in doubt for too much of the year"
        yield Result(
            device=device,
            guideline=limit.guideline,
            quantity=limit.quantity,
            kind=limit.kind,
            window=limit.window,
            limit=limit.value,
            unit=limit.unit,
            edition=limit.edition,
            value=round(mean, 9),
            mean=round(mean, 9),
            lower_bound=round(mean * coverage, 9),
            coverage=round(coverage, 9),
            saturated=total.saturated,
            start=start,
            end=end,
            verdict=verdict,
            reason=reason,
        )


class ExceedanceCounter:
    """Counts exceedances per calendar year, for the limits that allow some."""

    def __init__(self, site: SiteOptions) -> None:
        self.site = site
        # The last instant of each window that was exceeded, and of each that had a verdict.
        self._exceeded: dict[Limit, list[Floats]] = defaultdict(list)
        self._judged: dict[Limit, list[Floats]] = defaultdict(list)

    def add(self, figures: WindowStats) -> None:
        for column, limit in enumerate(figures.limits):
            if limit.allowed_per_year is not None:
                exceeded = figures.exceeded[:, column] & figures.final[:, column]
                self._exceeded[limit].append(figures.times[exceeded] - 1)
                self._judged[limit].append(figures.times[exceeded | figures.within[:, column]] - 1)

    def counts(self, limit: Limit) -> Iterator[YearCount]:
        judged = np.concatenate([[], *self._judged[limit]])
        if limit.allowed_per_year is None or not len(judged):
            return
        zone = _zone(limit, self.site.zone, judged[0])
        exceeded = self._distinct(limit, np.concatenate(self._exceeded[limit]), zone)
        for year, start, end in _years(judged[0], judged[-1], zone):
            count, windows = (int(np.ptp(t.searchsorted((start, end)))) for t in (exceeded, judged))
            coverage = min(1.0, windows * self._step_s(limit) / (end - start))
            # The time that was not judged is taken to be like the rest.
            kept = (
                coverage >= limit.min_year_coverage and count <= limit.allowed_per_year * coverage
            )
            verdict = _verdict(count > limit.allowed_per_year, kept)
            if windows:
                yield YearCount(year, count, limit.allowed_per_year, round(coverage, 9), verdict)

    def _step_s(self, limit: Limit) -> float:
        """The time from one verdict to the next."""
        if limit.kind == "day":
            return DAY_S
        return HOUR_S if limit.kind in ("clock_hour", "max_8h") else self.site.interval_s

    def _distinct(self, limit: Limit, times: Floats, zone: tzinfo) -> Floats:
        """A daily maximum counts once a day, and moving windows only where they do not overlap."""
        if len(times) and limit.kind in ("day", "max_8h"):
            return np.unique(periods.daily_bounds(times, zone)[0])
        kept, row = [], 0
        while row < len(times):
            kept.append(times[row])
            row = max(row + 1, int(times.searchsorted(times[row] + limit.window_s)))
        return np.array(kept)


def _verdict(exceeded: bool, within: bool) -> Verdict:
    return "exceeded" if exceeded else "within" if within else "unknown"


def _zone(limit: Limit, zone: tzinfo, at: float) -> tzinfo:
    return periods.standard_zone(zone, at) if limit.standard_time else zone


def _years(first: float, last: float, zone: tzinfo) -> Iterator[tuple[int, float, float]]:
    """Number, start and end of each calendar year from one instant to another."""
    first_year, last_year = (datetime.fromtimestamp(time, zone).year for time in (first, last))
    for year in range(first_year, last_year + 1):
        start, end = (datetime(y, 1, 1, tzinfo=zone).timestamp() for y in (year, year + 1))
        yield year, start, end
