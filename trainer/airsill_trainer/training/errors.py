"""What a model's errors on held-out rows settle: its intervals, drift threshold and correction."""

import numpy as np
from msgspec import Struct, structs
from scipy.signal import lfilter

from airsill.core.arrays import Floats, Ints
from airsill.core.time import DAY_S
from airsill.models import conformal
from airsill.models.correction import Corrector, RecentError
from airsill.models.manifest import ErrorCorrection, IntervalCalibration
from airsill_trainer.metrics import rmse
from airsill_trainer.training.design_matrix import DesignMatrix
from airsill_trainer.training.fit import FittedModel, held_out_rows, predict_held_out
from airsill_trainer.training.options import TrainingOptions
from airsill_trainer.training.splits import Split

MEMORY_S, MIN_MEMORY = 3 * DAY_S, 30
MAX_FADE = 0.999
# The most that one observation can teach, in standard deviations of the error.
LIMIT_SD = 4
# About 15 % of a usual value. Sound low-cost sensors differ by nearly as much.
MIN_DRIFT = 0.075
# Drift is so many times the usual error. A few days of held-out rows have seen little weather.
DRIFT_FACTORS = {2 * DAY_S: 4.0, 14 * DAY_S: 2.0}
# A spell of weather puts a model off for hours, however many observations those hold. Drift lasts.
DRIFT_MEMORY_S, MIN_DRIFT_MEMORY = 2 * DAY_S, 100.0


class ErrorModel(Struct, frozen=True):
    calibration: IntervalCalibration
    corrector: Corrector | None


def fit_errors(
    fitted: FittedModel, matrix: DesignMatrix, split: Split, options: TrainingOptions
) -> ErrorModel:
    """From the latest training rows. The test rows play no part."""
    rows = held_out_rows(split)[1]
    predicted = predict_held_out(fitted, matrix, split, options)
    span_s = float(np.ptp(matrix.times[rows]))
    calibration = calibrate(matrix.y[rows], predicted, span_s, matrix.interval_s)
    # A forecast and a `td` estimate read the target's past for themselves.
    if matrix.horizon_s or matrix.has_background or options.plain:
        return ErrorModel(calibration, None)
    corrector = _corrector(fitted, matrix, rows, predicted)
    fresh = stand_in(corrector, matrix, rows, predicted, np.arange(len(rows)))
    width = _width(_relative_errors(matrix.y[rows], fresh, calibration.base))
    settings = structs.replace(corrector.settings, width=width)
    return ErrorModel(calibration, structs.replace(corrector, settings=settings))


def calibrate(
    observed: Floats, predicted: Floats, span_s: float, interval_s: float
) -> IntervalCalibration:
    base = float(np.median(np.abs(observed)) or np.abs(observed).mean() or 1.0)
    errors = _relative_errors(observed, predicted, base)
    mean = float(errors.mean())
    memory = max(DRIFT_MEMORY_S / interval_s, MIN_DRIFT_MEMORY)
    step = 1 / memory
    running = mean + lfilter([step], [1, step - 1], errors - mean)
    factor = float(np.interp(span_s, list(DRIFT_FACTORS), list(DRIFT_FACTORS.values())))
    bad_spell = float(np.quantile(running, 0.99))
    drift = max(factor * mean, 1.25 * bad_spell, MIN_DRIFT)
    return IntervalCalibration(base, _width(errors), mean, drift, memory)


def stand_in(
    corrector: Corrector, matrix: DesignMatrix, rows: Ints, predicted: Floats, outages: Ints
) -> Floats:
    """The corrected estimates, had the sensor failed at the start of each row's outage.

    `outages` numbers the rows, and those with one number are one outage.
    """
    recent: dict[int, RecentError] = {}
    at_failure: dict[tuple[int, int], RecentError] = {}
    columns = (matrix.devices[rows], outages, matrix.times[rows], predicted, matrix.y[rows])
    values = []
    for device, outage, time, raw, observed in zip(*(c.tolist() for c in columns), strict=True):
        latest = recent.get(device, RecentError())
        known = at_failure.setdefault((device, outage), latest)
        values.append(corrector.corrected(known, raw, corrector.freshness(known, time)))
        recent[device] = corrector.learn(latest, time, raw, observed)
    return np.array(values)


def _relative_errors(observed: Floats, predicted: Floats, base: float) -> Floats:
    # The least error is there for a perfect fit, whose interval could otherwise never widen.
    return np.maximum(np.abs(observed - predicted) / (np.abs(predicted) + base), 1e-6)


def _width(errors: Floats) -> float:
    rank = min(1.0, conformal.COVERAGE * (1 + 1 / len(errors)))
    return float(np.quantile(errors, rank, method="higher"))


def _corrector(
    fitted: FittedModel, matrix: DesignMatrix, rows: Ints, predicted: Floats
) -> Corrector:
    """The errors, less their running mean, are taken as noise plus a part that fades."""
    steps, X = fitted.preprocessor, matrix.X[rows, :1]
    memory = max(MEMORY_S / matrix.interval_s, MIN_MEMORY)
    by_device = np.argsort(matrix.devices[rows], kind="stable")
    errors = (steps.goal(X, matrix.y[rows]) - steps.goal(X, predicted))[by_device]
    limit = LIMIT_SD * rmse(errors)
    errors = errors - errors.mean()
    errors -= lfilter([1 / memory], [1, 1 / memory - 1], errors)
    first, second = (_autocorrelation(errors, lag) for lag in (1, 2))
    settings = ErrorCorrection(
        logged=steps.logged,
        memory=memory,
        share=first,
        fade=min(second / first, MAX_FADE) if first else 0.0,
        limit=limit,
        width=1.0,
    )
    return Corrector(settings, matrix.interval_s, matrix.unit.scale, steps.floor)


def _autocorrelation(errors: Floats, lag: int) -> float:
    """Zero where it is negative, or no more than chance gives."""
    found = float(errors[lag:] @ errors[:-lag] / (errors @ errors or 1.0))
    return found if found > 2 / np.sqrt(len(errors)) else 0.0
