"""The US EPA's performance targets for air sensors, as its sensortoolkit states them."""

import math
from collections.abc import Iterator
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Floats
from airsill.core.periods import daily_bounds
from airsill.core.quantities import quantity
from airsill.core.time import DAY_S, HOUR_S
from airsill_trainer.calibration.pairing import LEAST_COVERAGE
from airsill_trainer.metrics import correlation, rmse

FEWEST_MEANS = 3
MOST_CV_PERCENT = 30.0


class Targets(NamedTuple):
    """In stored units. `slope` is the leeway around 1, and `nrmse` may stand in for `rmse`."""

    mean_s: float
    slope: float
    intercept: float
    r2: float
    rmse: float
    sd: float
    nrmse: float | None = None


TARGETS = {
    "pm25": Targets(DAY_S, 0.35, 5, 0.7, 7, 5, nrmse=30),
    "pm10": Targets(DAY_S, 0.35, 10, 0.7, 14, 5, nrmse=30),
    "o3": Targets(HOUR_S, 0.2, 5, 0.8, 5, 5),
    "no2": Targets(HOUR_S, 0.35, 5, 0.7, 15, 5),
    "so2": Targets(HOUR_S, 0.35, 5, 0.7, 15, 5),
    "co": Targets(HOUR_S, 0.2, 0.05, 0.8, 0.15, 0.02),
}


class Figures(Struct, frozen=True):
    """The sensor regressed on the reference, over `count` means. `nrmse` is in percent."""

    count: int
    slope: float
    intercept: float
    r2: float
    rmse: float
    nrmse: float
    bias: float


class Precision(Struct, frozen=True):
    """Between `sensors`, over the `count` means that all of them have. `cv` is in percent."""

    sensors: int
    count: int
    sd: float
    cv: float


class Check(Struct, frozen=True):
    """`passed` is None where there is no figure."""

    figure: str
    target: str
    value: float
    passed: bool | None


def mean_length_s(name: str) -> float:
    return TARGETS[name].mean_s if name in TARGETS else HOUR_S


def longer_means(
    times: Floats, values: Floats, interval_s: float, length_s: float, zone: tzinfo
) -> Floats:
    """Each column's means over the hours or local days in which 75 % of the rows are whole."""
    whole = ~np.isnan(values).any(axis=1)
    times, values = times[whole], values[whole]
    if interval_s >= length_s or not len(times):
        return values
    starts = daily_bounds(times, zone)[0] if length_s == DAY_S else times // length_s
    _, firsts, counts = np.unique(starts, return_index=True, return_counts=True)
    means = np.add.reduceat(values, firsts) / counts[:, None]
    return np.asarray(means[counts * interval_s >= LEAST_COVERAGE * length_s])


def figures(sensor: Floats, reference: Floats) -> Figures:
    if len(sensor) < FEWEST_MEANS or not np.ptp(reference):
        return Figures(len(sensor), *[math.nan] * 6)
    slope, intercept = np.polyfit(reference, sensor, 1).tolist()
    error, level = rmse(sensor - reference), float(reference.mean())
    nrmse = 100 * error / level if level > 0 else math.nan
    r2, bias = correlation(sensor, reference) ** 2, float(sensor.mean()) - level
    return Figures(len(sensor), slope, intercept, r2, error, nrmse, bias)


def precision(means: Floats) -> Precision:
    """From a column per sensor."""
    count, sensors = means.shape
    if count < FEWEST_MEANS or sensors < 2:
        return Precision(sensors, count, math.nan, math.nan)
    squares = (means - means.mean(axis=1, keepdims=True)) ** 2
    sd, level = math.sqrt(squares.sum() / (means.size - 1)), float(means.mean())
    return Precision(sensors, count, sd, 100 * sd / level if level > 0 else math.nan)


def checks(name: str, found: Figures, between: Precision) -> Iterator[Check]:
    """None for a quantity without targets, such as CO2."""
    if not (goal := TARGETS.get(name)):
        return
    unit = quantity(name).unit
    small_error = found.rmse <= goal.rmse or found.nrmse <= (goal.nrmse or -1)
    or_share = f", or {goal.nrmse:g} % of the mean" if goal.nrmse else ""
    rows = (
        ("Slope", f"1 ± {goal.slope:g}", found.slope, abs(found.slope - 1) <= goal.slope),
        (
            "Intercept",
            f"± {goal.intercept:g} {unit}",
            found.intercept,
            abs(found.intercept) <= goal.intercept,
        ),
        ("R²", f"≥ {goal.r2:g}", found.r2, found.r2 >= goal.r2),
        ("RMSE", f"≤ {goal.rmse:g} {unit}{or_share}", found.rmse, small_error),
        ("SD", f"≤ {goal.sd:g} {unit}", between.sd, between.sd <= goal.sd),
        ("CV", f"≤ {MOST_CV_PERCENT:g} %", between.cv, between.cv <= MOST_CV_PERCENT),
    )
    for figure, target, value, passed in rows:
        yield Check(figure, target, value, None if math.isnan(value) else bool(passed))
