"""Each limit's window at the close of each interval, and its verdict."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct, structs

from airsill.core import periods
from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.intervals import AVERAGED, COARSE, DAILY, OFF_DUTY, Intervals
from airsill.core.time import DAY_S, HOUR_S
from airsill.exposure.limits import Kind, Limit, Verdict
from airsill.exposure.options import SiteOptions
from airsill.intervals.history import History
from airsill.intervals.twins import twins_among

# Sums of floats are not exact, and a mean equal to its limit is not above it.
ROUNDING = 1e-9
VERDICTS: tuple[Verdict, ...] = ("unknown", "within", "exceeded")
# A TWA looks for its hours in service no further back than this.
WORKING_DAY_S = 16 * HOUR_S
# A bus may never fill a long window. Its alert can close on this much of one.
SPARSE_COVERAGE = 0.25
# Reasons that a window and a whole period share.
IN_DOUBT = "its sensor is in doubt"
AT_FULL_SCALE = "its sensor was at full scale"
ONLY_MEANS = "the readings are means, in which a peak could hide"
NOT_YET_FULL = "its window is not yet full"


class Result(Struct, frozen=True, kw_only=True):
    """One limit judged over the window [start, end). Figures are in `unit`.

    `value` is what the guideline compares with its limit, `mean` is over the covered time, and
    `lower_bound` takes the gaps as zero. They are None where nothing was measured.
    """

    device: str
    guideline: str
    quantity: str
    window: str
    limit: float
    unit: str
    value: float | None
    coverage: float
    verdict: Verdict
    kind: Kind
    mean: float | None
    lower_bound: float | None
    saturated: bool
    start: float
    end: float
    edition: str
    # Why the verdict is not "within", where the figures alone do not say.
    reason: str = ""
    # The window is not yet full, but its sensor is trusted and it is under its limit so far.
    on_track: bool = False


class WindowStats(Struct, frozen=True):
    """A row per interval and a column per limit. Values are in each limit's own unit.

    `times` are the ends of the intervals, and [start, end) is the window in force at that time.
    A window is `final` when it can be judged: a calendar period at its end, a moving window when
    its newest interval was measured or its duty is over. Else it can only be shown exceeded.
    """

    limits: tuple[Limit, ...]
    times: Floats
    start: Floats
    end: Floats
    mean: Floats
    lower_bound: Floats
    value: Floats
    # Of the window's time in service.
    coverage: Floats
    # The newest interval's mean.
    level: Floats
    measured: Bools
    # The vehicle is off duty and nothing is measured; the window holds such time.
    resting: Bools
    rested: Bools
    final: Bools
    saturated: Bools
    doubted: Bools
    # Its readings and intervals are short enough to show that the limit was kept.
    sharp: Bools
    exceeded: Bools
    within: Bools
    on_track: Bools
    # Trusted readings are low enough for an alert to close.
    calm: Bools

    def rows(self, rows: Ints) -> "WindowStats":
        """A copy of some of its rows."""
        limits, *arrays = structs.astuple(self)
        return WindowStats(limits, *(array[rows] for array in arrays))

    def result(self, device: str, row: int, column: int) -> Result:
        limit, at = self.limits[column], (row, column)
        coverage = self.coverage.item(at)
        mean, lower_bound, value = (
            round(figure.item(at), 9) if coverage else None
            for figure in (self.mean, self.lower_bound, self.value)
        )
        verdict = VERDICTS[self.within.item(at) + 2 * self.exceeded.item(at)]
        return Result(
            device=device,
            guideline=limit.guideline,
            quantity=limit.quantity,
            kind=limit.kind,
            window=limit.window,
            limit=limit.value,
            unit=limit.unit,
            edition=limit.edition,
            value=value,
            mean=mean,
            lower_bound=lower_bound,
            coverage=round(coverage, 9),
            saturated=self.saturated.item(at),
            verdict=verdict,
            start=self.start.item(at),
            end=self.end.item(at),
            reason="" if verdict == "within" else self._reason(at, verdict),
            on_track=verdict == "unknown" and self.on_track.item(at),
        )

    def _reason(self, at: tuple[int, int], verdict: Verdict) -> str:
        if self.doubted.item(at):
            return IN_DOUBT
        if self.saturated.item(at):
            return AT_FULL_SCALE
        if verdict == "exceeded":
            return ""
        if not self.sharp.item(at):
            return ONLY_MEANS
        if self.on_track.item(at):
            return NOT_YET_FULL
        if self.mean.item(at) > self.limits[at[1]].value:
            return "it is above its limit so far"
        return "too little of its window was measured"


class LimitEvaluator:
    """Judges, all at once, the limits whose quantities a history has.

    Its arrays have an entry for each limit, and after those one for each twin sensor of each.
    """

    def __init__(self, options: SiteOptions, history: History) -> None:
        self.options = options
        self.history = history
        self.limits = tuple(x for x in options.applied if x.quantity in history.totalled)
        judged = [(limit, limit.quantity) for limit in self.limits]
        # Per limit with twins: the entries of its sensors.
        self._twins: dict[int, list[int]] = {}
        for entry, limit in enumerate(self.limits):
            for twin in twins_among(history.totalled, limit.quantity):
                self._twins.setdefault(entry, []).append(len(judged))
                judged.append((limit, twin))
        self._limits = limits = tuple(limit for limit, _ in judged)
        self._names = [name for _, name in judged]
        self.which = np.array([history.totalled.index(name) for name in self._names], np.int64)
        self.columns = history.columns[self.which]
        rows = np.array([limit.window_s / options.interval_s for limit in limits])
        self.rows = np.maximum(np.ceil(rows), 1).astype(np.int64)
        self.scale = np.array([limit.scale for limit in limits])
        self.threshold = np.array([limit.value * (1 + ROUNDING) for limit in limits])
        self.workplace = np.array([limit.kind in ("twa", "stel") for limit in limits], bool)
        periodic = ("clock_hour", "max_8h", "day")
        self.calendar = [entry for entry, x in enumerate(self.limits) if x.kind in periodic]
        self._moving = np.array([limit.kind not in periodic for limit in limits], bool)
        self._ceilings = np.flatnonzero([limit.kind == "ceiling" for limit in limits])
        self._twas = [entry for entry, limit in enumerate(limits) if limit.kind == "twa"]
        self._exact = rows == np.ceil(rows)
        self._needed = np.array([limit.min_coverage - ROUNDING for limit in limits])
        self._clear_at = np.array([limit.value * limit.clear_at for limit in limits])
        self._too_coarse = np.array([_too_coarse(limit) for limit in limits], np.int16)

    def stats(self, part: Intervals, expected: Callable[[str, Floats], Bools]) -> WindowStats:
        """For `part`, the newest rows of the history. `expected` says when a twin counts."""
        stats = self._each_sensor(part)
        return self._worse_twins(stats, expected) if self._twins else stats

    def _each_sensor(self, part: Intervals) -> WindowStats:
        history, flags = self.history, part.flags.take(self.columns, axis=1)
        now = history.row(part.start) + 1 + np.arange(len(part))[:, None]
        measured = part.coverage.take(self.columns, axis=1) > 0
        resting = ~measured & (flags & OFF_DUTY > 0)
        first, stop, length = self._windows(part, now)
        area, covered = history.sums(first, np.minimum(stop, now), self.which)
        counts = history.counts(first, np.minimum(stop, now), self.which)

        in_service = np.maximum(stop - first - counts.off_duty, 1)
        coverage = covered / in_service
        mean = area / self.scale / np.where(covered > 0, covered, np.nan)
        lower_bound = self._working_days(area, covered, now) / self.scale / length
        if len(ceilings := self._ceilings):
            peaks = part.peak.take(self.columns[ceilings], axis=1) / self.scale[ceilings]
            mean[:, ceilings] = lower_bound[:, ceilings] = peaks
            coverage[:, ceilings] = covered[:, ceilings] = measured[:, ceilings]
        value = np.where(self.workplace, lower_bound, mean)

        duty_is_over = resting & self._starts_between_duties(first) if resting.any() else resting
        final = np.where(self._moving, measured | duty_is_over, stop == now)
        full = covered / length >= self._needed
        exceeded = (lower_bound > self.threshold) | (final & full & (value > self.threshold))
        # The night is no exceedance, unless a calendar period ends in it.
        exceeded &= ~resting | (final & ~self._moving)

        saturated, doubted = counts.saturated > 0, counts.doubted > 0
        trusted = ~(saturated | doubted) & (lower_bound <= self.threshold)
        too_coarse = flags & self._too_coarse
        sharp = self._exact & (too_coarse == 0)
        # A workplace limit divides by its whole window, to which time off duty adds nothing.
        if_all_alike = np.where(self.workplace, mean * in_service / length, mean)
        judged = final & (coverage >= self._needed) & (full | duty_is_over | ~self._moving)
        within = judged & trusted & sharp & (if_all_alike <= self.threshold)
        can_fill = 1 - counts.missed / length >= self._needed
        on_track = measured & trusted & can_fill & (mean <= self.threshold)
        on_track &= too_coarse & ~AVERAGED == 0
        calm = final & trusted & (mean <= self._clear_at) & (covered / length >= SPARSE_COVERAGE)

        grid = history.grid
        return WindowStats(
            limits=self._limits,
            times=grid.start + grid.interval_s * now[:, 0],
            start=grid.start + grid.interval_s * first,
            end=grid.start + grid.interval_s * stop,
            mean=mean,
            lower_bound=lower_bound,
            value=value,
            coverage=coverage,
            level=part.mean.take(self.columns, axis=1) / self.scale,
            measured=measured,
            resting=resting,
            rested=counts.off_duty > 0,
            final=final,
            saturated=saturated,
            doubted=doubted,
            sharp=sharp,
            exceeded=exceeded,
            within=within,
            on_track=on_track,
            calm=calm,
        )

    def _windows(self, part: Intervals, now: Ints) -> tuple[Ints, Ints, Ints]:
        """Each window's first row and stop, and the rows that its dose is divided by."""
        first, stop = now - self.rows, now.repeat(len(self.rows), axis=1)
        for entry in np.flatnonzero(~self._moving).tolist():
            first[:, entry], stop[:, entry] = self._period(self._limits[entry], part.times)
        length = stop - first
        if self._twas:
            off_duty = self.history.counts(first, now, self.which).off_duty
            for entry in (entry for entry in self._twas if off_duty[:, entry].any()):
                which, rows = self.which.item(entry), self.rows.item(entry)
                in_service = self.history.back_in_service(now[:, 0], which, rows)
                first[:, entry] = np.maximum(in_service, self._working_day(now, entry))
        return first, stop, length

    def _working_days(self, area: Floats, covered: Floats, now: Ints) -> Floats:
        """`area`, but for a TWA that of its last measured hours, so that a split shift adds up."""
        area = area.copy()
        for entry in self._twas:
            which, rows = self.which[entry], self.rows.item(entry)
            if covered[:, entry].min() < rows - 1e-6:
                measured = self.history.back_measured(now[:, 0], int(which), rows)
                first = np.maximum(measured, self._working_day(now, entry))
                dose, _ = self.history.sums(first, now[:, 0], which)
                area[:, entry] = np.maximum(area[:, entry], dose)
        return area

    def _working_day(self, now: Ints, entry: int) -> Ints:
        """The earliest row that a TWA may reach."""
        reach = max(round(WORKING_DAY_S / self.options.interval_s), self.rows.item(entry))
        return np.asarray(now[:, 0] - reach)

    def _starts_between_duties(self, first: Ints) -> Bools:
        """A window that starts within a duty holds only its tail, which tells little."""
        before = self.history.grid.coverage[np.maximum(first - 1, 0), self.columns]
        return np.asarray((first < 1) | (before == 0))

    def _worse_twins(
        self, stats: WindowStats, expected: Callable[[str, Floats], Bools]
    ) -> WindowStats:
        """A column per limit: the worse twin's figures, and no better a verdict than either's."""
        arrays = structs.asdict(stats)
        times, rows = arrays.pop("times"), np.arange(len(stats.times))
        del arrays["limits"]
        worse = {name: array[:, : len(self.limits)].copy() for name, array in arrays.items()}
        for entry, twins in self._twins.items():
            counted = np.stack([expected(self._names[twin], times) for twin in twins], axis=1)
            # Their merged column counts where it knows more, as after a sensor was swapped.
            best = np.where(counted, stats.coverage[:, twins], -1).max(axis=1)
            counted = np.column_stack((stats.coverage[:, entry] > best + ROUNDING, counted))
            group = np.array([entry, *twins])
            doses = np.where(
                counted, np.nan_to_num(stats.lower_bound[:, group], nan=-1e30), -np.inf
            )
            exceeded = counted & stats.exceeded[:, group]
            doses[exceeded.any(axis=1, keepdims=True) & ~exceeded] = -np.inf
            chosen = group[doses.argmax(axis=1)]
            for name, array in arrays.items():
                if name in ("within", "on_track", "calm", "resting"):
                    worse[name][:, entry] = (array[:, group] | ~counted).all(axis=1)
                elif name in ("saturated", "doubted"):
                    worse[name][:, entry] = (array[:, group] & counted).any(axis=1)
                else:
                    worse[name][:, entry] = array[rows, chosen]
        return WindowStats(self.limits, times, **worse)

    def _period(self, limit: Limit, times: Floats) -> Ints:
        """First row and stop of the calendar period of each interval that starts at `times`."""
        zone, grid = self.options.zone, self.history.grid
        if limit.standard_time:
            zone = periods.standard_zone(zone, times[0])
        # A boundary inside an interval moves to the nearer of its ends.
        middles = times + grid.interval_s / 2
        if limit.kind == "day":
            start, end = periods.daily_bounds(middles, zone)
        else:
            end = periods.hour_ends(middles, zone)
            start = end - limit.window_s
        exact_rows = (np.array((start, end)) - grid.start) / grid.interval_s
        rows: Ints = np.ceil(exact_rows - 0.5).astype(int)
        rows[1] = np.maximum(rows[1], rows[0] + 1)
        return rows


def _too_coarse(limit: Limit) -> int:
    """The flags of means that are too long to show that the limit was kept."""
    if limit.window_s <= 300:
        return AVERAGED | COARSE
    if limit.window_s < HOUR_S:
        return COARSE
    return DAILY if limit.window_s < DAY_S else 0
