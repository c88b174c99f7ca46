"""Each limit's verdict over a whole period, from its windows and the time that was asked for."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import AVERAGED, DOUBTED, OFF_DUTY, SATURATED, STUCK, Intervals
from airsill.core.spans import Span, inside, latest, runs
from airsill.core.time import iso
from airsill.exposure.limits import Limit
from airsill.exposure.verdicts import (
    AT_FULL_SCALE,
    IN_DOUBT,
    NOT_YET_FULL,
    ONLY_MEANS,
    ROUNDING,
    Result,
    WindowStats,
)
from airsill.intervals.twins import twins_among

# Air above a limit matters if it holds this share of the dose that the limit's window allows.
NOTABLE_DOSE = 0.05
# Moving windows end only where intervals do. From this length on, the worst may fall between them.
LONG_INTERVAL_S = 900.0

Ranked = tuple[tuple[float, ...], Result]


class PeriodResult(Struct, frozen=True):
    """`unjudged` are the stretches above the limit that lie in no window with a verdict."""

    result: Result
    unjudged: tuple[Span, ...] = ()


class PeriodVerdicts:
    """Takes a recording's windows in order, and then judges the period."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._worst: dict[Limit, Ranked] = {}
        self._doses: dict[Limit, Ranked] = {}
        self._judged: dict[Limit, list[Span]] = defaultdict(list)

    def highest_dose(self, limit: Limit) -> Result | None:
        """Its window with the highest lower bound, whatever the verdict."""
        return self._doses[limit][1] if limit in self._doses else None

    def add(self, stats: WindowStats) -> None:
        for column, limit in enumerate(stats.limits):
            exceeded, within = stats.exceeded[:, column], stats.within[:, column]
            final = stats.final[:, column] & (stats.coverage[:, column] > 0)
            if final.any():
                self._note(self._doses, stats, column, final, stats.lower_bound)
            # The worst window is an exceeded one, else a judged one. Before its period ends,
            # only a window's lower bound is certain.
            candidates = (
                (3, exceeded & final, stats.value),
                (2, exceeded, stats.lower_bound),
                (1, within, stats.value),
            )
            for grade, rows, figure in candidates:
                if rows.any():
                    self._note(self._worst, stats, column, rows, figure, grade)
                    break
            for first, stop in runs(exceeded | within):
                span = stats.start[first:stop, column].min(), stats.times[stop - 1]
                self._judged[limit].append(span)

    def judge(
        self, limit: Limit, measured: Sequence[Intervals], in_service_s: float
    ) -> PeriodResult | None:
        """`measured` is all the period's data. None if it has nothing for this limit."""
        result = self._worst[limit][1] if limit in self._worst else self.highest_dose(limit)
        if result is None:
            return None
        if result.verdict != "exceeded" and any(_saturated(limit, run) for run in measured):
            # A window at full scale is never judged, yet it is likely to be the worst.
            windows = (result, self.highest_dose(limit) or result)
            result = structs.replace(max(windows, key=_least_value), saturated=True)
        if result.verdict == "exceeded" and any(_rests_on_doubt(result, run) for run in measured):
            result = structs.replace(result, reason=IN_DOUBT)
        if result.verdict == "exceeded" and limit.kind != "ceiling":
            return PeriodResult(result)
        trusted_s = sum(trusted_seconds(run, limit.quantity) for run in measured)
        coverage = round(min(trusted_s / in_service_s, 1.0), 9)
        result = structs.replace(result, coverage=min(coverage, result.coverage), on_track=False)
        if result.verdict == "exceeded":
            return PeriodResult(result)
        unjudged = tuple(span for run in measured for span in self._unjudged(limit, run))
        if unjudged:
            (start, end), more = unjudged[0], len(unjudged) - 1
            reason = f"the air was above the limit from {iso(start)} to {iso(end)}"
            reason += f", and {more} more time{'s' * (more > 1)}," * bool(more)
            reason += " with too little trusted data to judge it"
        elif coverage < limit.min_coverage - ROUNDING:
            reason = f"trusted readings cover {math.floor(100 * coverage)} % of the time in service"
        elif result.verdict == "within":
            if not (reason := _could_hide_a_peak(limit, measured, in_service_s)):
                return PeriodResult(result)
        elif result.reason == NOT_YET_FULL:
            reason = "too little of any one window was measured"
        else:
            reason = result.reason
        return PeriodResult(structs.replace(result, verdict="unknown", reason=reason), unjudged)

    def _note(
        self,
        records: dict[Limit, Ranked],
        stats: WindowStats,
        column: int,
        among: Bools,
        figure: Floats,
        grade: int = 0,
    ) -> None:
        """Keep the window with the highest figure. Of equal ones, the best covered."""
        figures = np.where(among, figure[:, column], -np.inf)
        top = float(figures.max())
        rows = np.flatnonzero(figures >= top - ROUNDING * abs(top))
        row = int(rows[stats.coverage[rows, column].argmax()])
        rank = grade, float(f"{top:.8g}"), stats.coverage.item(row, column)
        limit = stats.limits[column]
        if limit not in records or rank > records[limit][0]:
            records[limit] = rank, stats.result(self._device, row, column)

    def _unjudged(self, limit: Limit, run: Intervals) -> list[Span]:
        if limit.quantity not in run.names:
            return []
        level = run.column(limit.quantity) / limit.scale
        above = level > limit.value * (1 + ROUNDING)
        if not above.any():
            return []
        times = run.times
        unjudged = ~inside(self._judged[limit], times)
        column = run.names.index(limit.quantity)
        lost = unjudged & (run.flags[:, column] & OFF_DUTY == 0)
        for first, stop in runs(above):
            # Nothing shows how air ended that was above the limit when the data broke off.
            unjudged[first:stop] |= lost[stop : stop + 1].any()
        seconds = run.coverage[:, column] * run.interval_s
        found = []
        for first, stop in runs(unjudged):
            rows = first + np.flatnonzero(above[first:stop])
            if (
                len(rows)
                and level[rows] @ seconds[rows] > NOTABLE_DOSE * limit.value * limit.window_s
            ):
                found.append((times.item(rows[0]), times.item(rows[-1]) + run.interval_s))
        return found


def _least_value(result: Result) -> float:
    return (result.value if result.verdict == "within" else result.lower_bound) or 0.0


def _saturated(limit: Limit, run: Intervals) -> bool:
    sensors = run.only((limit.quantity, *twins_among(run.names, limit.quantity)))
    return bool((sensors.flags & SATURATED).any())


def _rests_on_doubt(result: Result, run: Intervals) -> bool:
    if result.quantity not in run.names:
        return False
    in_window = (run.times >= result.start) & (run.times < result.end)
    return bool(doubted(run, result.quantity)[in_window].any())


def trusted_seconds(run: Intervals, name: str) -> float:
    if name not in run.names:
        return 0.0
    coverage = run.coverage[:, run.names.index(name)]
    return float(coverage[~doubted(run, name)].sum()) * run.interval_s


def doubted(run: Intervals, name: str) -> Bools:
    """The rows in doubt. In hindsight, a flatline began when its value did."""
    column = run.names.index(name)
    flags = run.flags[:, column]
    in_doubt: Bools = flags & DOUBTED > 0
    if (flags & STUCK).any():
        rows = np.flatnonzero(run.coverage[:, column])[::-1]
        means, stuck = run.mean[rows, column], flags[rows] & STUCK > 0
        moved = np.concatenate(((True,), ~np.isclose(means[1:], means[:-1], 1e-9, 0)))
        in_doubt[rows] |= latest(stuck) >= latest(moved)
    return in_doubt


def _could_hide_a_peak(limit: Limit, measured: Sequence[Intervals], in_service_s: float) -> str:
    """Why the windows that were within do not speak for the whole period; "" if they do."""
    trusted_s = sharp_s = 0.0
    for run in (run for run in measured if limit.quantity in run.names):
        sensors = (limit.quantity, *twins_among(run.names, limit.quantity))
        columns = [run.names.index(sensor) for sensor in sensors]
        if _saturated(limit, run):
            return AT_FULL_SCALE
        if any(_could_hide_a_window(limit, run, column) for column in columns):
            return "its intervals are too long to show the worst window"
        trusted = ~np.any([doubted(run, sensor) for sensor in sensors], axis=0)
        seconds = trusted * run.coverage[:, columns[0]] * run.interval_s
        trusted_s += seconds.sum()
        sharp_s += seconds[run.flags[:, columns[0]] & AVERAGED == 0].sum()
    needed_s = (limit.min_coverage - ROUNDING) * in_service_s
    if trusted_s < needed_s:
        return "one of its sensors is in doubt"
    if limit.kind == "ceiling" and sharp_s < needed_s:
        return ONLY_MEANS
    return ""


def _could_hide_a_window(limit: Limit, run: Intervals, column: int) -> bool:
    """Whether long intervals with a peak above the limit hold enough dose for a moving window."""
    if run.interval_s < LONG_INTERVAL_S or limit.kind not in ("rolling", "twa", "stel"):
        return False
    mean, peak = (np.nan_to_num(each[:, column]) / limit.scale for each in (run.mean, run.peak))
    peaked = (peak > limit.value) & (peak > mean * (1 + ROUNDING))
    peaked &= run.flags[:, column] & AVERAGED == 0
    # Nothing shows how such a peak ended, if the rest of its interval was not measured.
    coverage = run.coverage[:, column]
    dose = (mean * coverage + peaked * peak * (1 - coverage)) * run.interval_s
    touched = np.ones(math.ceil(limit.window_s / run.interval_s) + 1)
    enough = np.convolve(dose, touched) > limit.value * limit.window_s
    return bool((enough & (np.convolve(peaked, touched) > 0)).any())
