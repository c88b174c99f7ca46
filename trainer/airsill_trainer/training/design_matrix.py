"""The rows that a model learns from, made by the agent's own interval and feature code."""

import math
from collections.abc import Mapping, Sequence
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.intervals import Intervals
from airsill.core.quantities import quantity
from airsill.core.time import format_duration
from airsill.core.units import Unit
from airsill.errors import InputError
from airsill.intervals.averaging import to_intervals
from airsill.models import features
from airsill.models.features import Columns, Feature
from airsill_trainer.datasets.recording import Recording
from airsill_trainer.training import inputs
from airsill_trainer.training.options import TrainingOptions

MIN_ROWS = 50
MAX_HORIZON_INTERVALS = 1000
# What an agent on a bus can make from its own intervals of 10 s.
USUAL_INTERVALS_S = (10, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


class DesignMatrix(Struct, frozen=True, kw_only=True):
    """A row per interval predicted, in order of time.

    `y` is in the file's unit. `now` has each quantity in stored units, as it was in the interval
    that the features are of. In a forecast's `X`, all but the first column may hold NaN.
    """

    target: str
    units: dict[str, Unit]
    zone: ZoneInfo
    interval_s: float
    offset_s: float
    horizon_s: float
    features: tuple[Feature, ...]
    X: Floats
    y: Floats
    times: Floats
    devices: Ints
    now: dict[str, Floats]
    dropped_rows: dict[str, int]
    dropped_inputs: dict[str, str]
    neighbours: tuple[str, ...] = ()

    @property
    def unit(self) -> Unit:
        return self.units[self.target]

    @property
    def has_background(self) -> bool:
        return not self.horizon_s and self.target in self.features[-1].reads

    def present(self, rows: Ints) -> Floats:
        """The target in the file's unit, as it was in the interval that the features are of."""
        return features.in_unit(self.now[self.target][rows], self.unit)

    def earlier(self, rows: Ints) -> Floats:
        """The latest of the three lags of the target, in a matrix that has them."""
        return self.X[:, -len(inputs.BACKGROUND_HOURS)].take(rows)

    def without_background(self) -> "DesignMatrix":
        """The same rows, less the three lags of the target."""
        if not self.has_background:
            return self
        cut = -len(inputs.BACKGROUND_HOURS)
        return structs.replace(self, features=self.features[:cut], X=self.X[:, :cut])


class _Series(Struct, frozen=True):
    """One device's grid: the start of each interval, and its usable means."""

    times: Floats
    columns: Columns
    neighbours: Columns


def build_matrix(
    recordings: Sequence[Recording],
    options: TrainingOptions,
    background: bool = False,
    neighbours: Sequence[Recording] = (),
) -> DesignMatrix:
    """With `background`, an estimate's features end with the target's last three hours."""
    interval_s, offset_s = _grid([*recordings, *neighbours], options)
    series = _series(recordings, neighbours, options.target, interval_s, offset_s)
    whole = {n: np.concatenate([s.columns[n] for s in series]) for n in series[0].columns}
    target = _target(options.target, whole)
    steps = round(options.horizon_s / interval_s)
    times = np.concatenate([s.times for s in series]) + options.horizon_s
    nearby = tuple(series[0].neighbours)
    if neighbours and not nearby:
        raise InputError(
            f"--neighbours: no other device has values of {target} at the times of "
            f"{recordings[0].device}. Add their files, or leave the option out."
        )
    wanted, dropped_inputs = _features(
        whole, target, options, interval_s, np.ptp(times), background, nearby
    )
    unused = (each.device for each in neighbours if each.device not in nearby)
    dropped_inputs |= dict.fromkeys(unused, f"a neighbour with no {target} at these times")
    names = dict.fromkeys([target, *(name for feature in wanted for name in feature.reads)])
    units = {name: _unit(recordings, name) for name in names}
    zone = recordings[0].zone
    ahead = [features.lag(s.columns[target][::-1], steps)[::-1] for s in series]
    y = features.in_unit(np.concatenate(ahead), units[target])
    blocks = [
        features.compute(wanted, s.columns, units, s.times + options.horizon_s, zone, s.neighbours)
        for s in series
    ]
    X = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
    # A forecast can do without all but its first feature, and any model without its neighbours.
    needed = [0] if steps else [n for n, feature in enumerate(wanted) if not feature.neighbour]
    kept, dropped_rows = _usable(X[:, needed], y, whole, target, forecast=steps > 0)
    rows = np.flatnonzero(kept)[np.argsort(times[kept], kind="stable")]
    return DesignMatrix(
        target=target,
        units=units,
        zone=zone,
        horizon_s=options.horizon_s,
        interval_s=interval_s,
        offset_s=offset_s,
        features=tuple(wanted),
        X=X[rows],
        y=y[rows],
        times=times[rows],
        devices=np.repeat(np.arange(len(series)), [len(s.times) for s in series])[rows],
        now={name: whole[name][rows] for name in names},
        dropped_rows=dropped_rows,
        dropped_inputs=dropped_inputs,
        neighbours=nearby,
    )


def is_fine_enough(period_s: float, interval_s: float) -> bool:
    """Whether each interval gets a row of its own, give or take a logger's drift."""
    return interval_s >= 0.95 * period_s


def _grid(recordings: Sequence[Recording], options: TrainingOptions) -> tuple[float, float]:
    """The length of the model's intervals, and how far past a multiple of that they start."""
    period_s = max(recording.period_s for recording in recordings)
    usual = (length for length in USUAL_INTERVALS_S if is_fine_enough(period_s, length))
    interval_s = options.interval_s or float(next(usual, math.ceil(period_s / 86400) * 86400))
    length = format_duration(interval_s)
    horizon = format_duration(options.horizon_s)
    if not is_fine_enough(period_s, interval_s):
        # A row would fill several intervals, and a forecast of the next would read its answer.
        raise InputError(
            f"--interval is {length}, but the rows are {format_duration(period_s)} apart. "
            "Use at least that."
        )
    if options.horizon_s % interval_s or options.horizon_s > MAX_HORIZON_INTERVALS * interval_s:
        raise InputError(
            f"--horizon is {horizon}, but the intervals are of {length}. Use a multiple of that, "
            f"up to {MAX_HORIZON_INTERVALS:,} times, or change --interval."
        )
    of_means = any(block.duration_s == period_s for r in recordings for block in r.blocks)
    if options.horizon_s and options.interval_s and of_means and interval_s % period_s:
        # A mean would fall both in the interval forecast from and in the next.
        raise InputError(
            f"--interval is {length}, which would cut the data's means of "
            f"{format_duration(period_s)} in two. Use a multiple of that."
        )
    # Hourly means in India begin on the half hour of UTC, and must not be cut in two.
    means = [b for r in recordings for b in r.blocks if b.duration_s == interval_s and len(b.times)]
    return interval_s, float(means[0].times[0] % interval_s) if means else 0.0


def _series(
    recordings: Sequence[Recording],
    neighbours: Sequence[Recording],
    target: str,
    interval_s: float,
    offset_s: float,
) -> list[_Series]:
    grids = [to_intervals(recording.blocks, interval_s, offset_s) for recording in recordings]
    names = dict.fromkeys(name for grid in grids for name in grid.names)
    others = {each.device: to_intervals(each.blocks, interval_s, offset_s) for each in neighbours}
    target = inputs.spelled(target, names)
    return [
        _Series(grid.times, features.measured(grid, names), _nearby(others, target, grid))
        for grid in grids
        if len(grid)
    ]


def _nearby(others: Mapping[str, Intervals], target: str, grid: Intervals) -> Columns:
    """Those that have any value in the rows of `grid`, in order of name."""
    found = {name: features.of_neighbour(others[name], target, grid) for name in sorted(others)}
    return {name: values for name, values in found.items() if not np.isnan(values).all()}


def _target(asked: str, columns: Columns) -> str:
    target = inputs.spelled(asked, columns)
    if target not in columns:
        raise InputError(
            f'--target is "{asked}", which is not in the data. Choose from: {", ".join(columns)}. '
            "--column can give a column its name."
        )
    values = columns[target][~np.isnan(columns[target])]
    _require_rows(len(values), f"have a value of {target}", "")
    if np.ptp(values) <= 1e-9 * np.abs(values).max():
        raise InputError(f"{target} is constant, so there is nothing to learn. Check its sensor.")
    return target


def _features(
    columns: Columns,
    target: str,
    options: TrainingOptions,
    interval_s: float,
    span_s: float,
    lags: bool,
    neighbours: Sequence[str],
) -> tuple[list[Feature], dict[str, str]]:
    steps = round(options.horizon_s / interval_s)
    names, dropped = inputs.choose(columns, target, options.inputs, span_s, forecast=steps > 0)
    nearby = inputs.neighbour_features(target, neighbours, steps)
    if steps:
        return inputs.trend_features(target, names, columns, steps) + nearby, dropped
    wanted = inputs.present_features(names, columns) + nearby
    wanted += inputs.background_features(target, interval_s) if lags else []
    if not (options.inputs or nearby or any(feature.reads for feature in wanted)):
        why = "".join(f" {name}: {reason}." for name, reason in dropped.items())
        raise InputError(
            f"The data has no input to estimate {target} from.{why} "
            "Add --horizon to forecast it from its own past, or name some with --inputs."
        )
    return wanted, dropped


def _unit(recordings: Sequence[Recording], name: str) -> Unit:
    given = (recording.units[name] for recording in recordings if name in recording.units)
    return next(given, Unit(quantity(name).unit))


def _usable(
    X: Floats, y: Floats, columns: Columns, target: str, forecast: bool
) -> tuple[Bools, dict[str, int]]:
    """The rows to keep, and a count of the others by reason. An outage is no row."""
    kept = np.zeros(len(y), bool)
    for values in columns.values():
        kept |= ~np.isnan(values)
    faults = {f"no {target} value": np.isnan(y)}
    if forecast:
        faults[f"no {target} value to forecast from"] = np.isnan(X[:, 0])
    else:
        faults["an input is missing"] = np.isnan(X.sum(axis=1))
    dropped = {}
    for reason, faulty in faults.items():
        if count := int((kept & faulty).sum()):
            dropped[reason] = count
        kept &= ~faulty
    counts = "; ".join(f"{reason}: {count:,}" for reason, count in dropped.items())
    _require_rows(int(kept.sum()), "can be used", f" ({counts})" if counts else "")
    return kept, dropped


def _require_rows(count: int, what: str, detail: str) -> None:
    if count < MIN_ROWS:
        raise InputError(
            f"Too few rows: {count} intervals {what}{detail}, and training needs {MIN_ROWS}. "
            "Give more data, or a shorter --interval."
        )
