"""Every measure of agreement between observed and predicted values in the two papers.

A measure that the values leave undefined, such as the correlation of a constant, is NaN.
"""

import numpy as np
from numpy.typing import ArrayLike

from airsill.core.arrays import Bools, Floats

Scores = dict[str, float]

# Cox and Tikvart's number of highest values.
RHC_COUNT = 26
# Logarithms need positive values, so anything lower counts as this share of the observed mean.
LOG_FLOOR = 0.01


def score(observed: ArrayLike, predicted: ArrayLike) -> Scores:
    """All measures of agreement, by the names in docs/reference/scores.md.

    Parameters
    ----------
    observed, predicted
        Two series of one length, paired by position. A pair with a gap (NaN) in either is left
        out. It is a ValueError if no pair is left.

    Example
    -------
    >>> score([1.0, 2.0, float("nan"), 4.0], [2.0, 3.0, 9.0, 5.0])["mae"]
    1.0
    """
    o = np.asarray(observed, dtype=float)
    p = np.asarray(predicted, dtype=float)
    if o.ndim != 1 or o.shape != p.shape or not o.size:
        raise ValueError(f"Expected two series of one length, got shapes {o.shape} and {p.shape}.")
    paired = ~(np.isnan(o) | np.isnan(p))
    if not paired.any():
        raise ValueError("No pair has both an observed and a predicted value.")
    o, p = o[paired], p[paired]
    with np.errstate(all="ignore"):
        measures = from_means(terms(o, p).mean(axis=1)) | _agreement(o, p) | _extremes(o, p)
        measures["d_per_rmse"] = measures["d"] / measures["rmse"]
    return {name: float(v) if np.isfinite(v) else np.nan for name, v in measures.items()}


def terms(o: Floats, p: Floats) -> Floats:
    """One column per pair, holding the terms whose means `from_means` takes."""
    floor = LOG_FLOOR * o.mean()
    log_ratio = np.log(np.maximum(o, floor) / np.maximum(p, floor)) if floor > 0 else o * np.nan
    do, dp = _centred(o), _centred(p)
    return np.stack(
        [o, p, do, dp, do**2, dp**2, do * dp, np.abs(p - o), (p - o) ** 2, log_ratio, log_ratio**2]
    )


def from_means(means: Floats) -> dict[str, Floats]:
    """The measures that follow from the means of `terms`, for one sample or a column per sample."""
    o, p, do, dp, do2, dp2, dodp, absolute, squared, log_ratio, log_ratio2 = means
    var_o = do2 - do**2
    var_p = dp2 - dp**2
    covariance = dodp - do * dp
    slope = covariance / var_o
    return {
        "rmse": np.sqrt(squared),
        "mae": absolute,
        "rmse_percent": 100 * np.sqrt(squared) / o,
        "bias": p - o,
        "error_sd": np.sqrt(np.maximum(squared - (p - o) ** 2, 0)),
        "nse": 1 - squared / var_o,
        "mean_observed": o,
        "mean_predicted": p,
        "sd_observed": np.sqrt(var_o),
        "sd_predicted": np.sqrt(var_p),
        "corr": np.clip(covariance / np.sqrt(var_o * var_p), -1, 1),
        "slope": slope,
        "intercept_percent": 100 * (p - slope * o) / o,
        "nmse": squared / (o * p),
        "fb": 2 * (o - p) / (o + p),
        "fv": 2 * (var_o - var_p) / (var_o + var_p),
        "mg": np.exp(log_ratio),
        "vg": np.exp(log_ratio2),
    }


def rmse(errors: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def correlation(a: Floats, b: Floats) -> float:
    """Pearson's r."""
    da, db = _centred(a), _centred(b)
    spread = np.sqrt((da @ da) * (db @ db))
    return float(np.clip(da @ db / spread, -1, 1)) if spread else np.nan


def rank_correlation(a: Floats, b: Floats) -> float:
    """Spearman's ρ."""
    return correlation(ranks(a), ranks(b))


def ranks(values: Floats) -> Floats:
    """From 1. Tied values share their mean rank, and a gap stays NaN."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    shared = counts.cumsum() - (counts - 1) / 2
    return np.where(np.isnan(values), np.nan, shared[group])


def robust_highest(values: Floats) -> float:
    """The robust highest concentration: an exponential tail fitted to the 26 highest values."""
    if len(values) < RHC_COUNT:
        return np.nan
    lowest, *others = np.sort(values)[-RHC_COUNT:]
    return float(lowest + (np.mean(others) - lowest) * np.log((3 * RHC_COUNT - 1) / 2))


def _agreement(o: Floats, p: Floats) -> Scores:
    error = np.abs(p - o).sum()
    deviation = np.abs(_centred(o)).sum()
    relative = error / (2 * deviation)
    # Comparing without dividing lets a zero that is predicted as zero count.
    within_two = (p >= np.minimum(o / 2, 2 * o)) & (p <= np.maximum(o / 2, 2 * o))
    return {
        "d": 1 - error / (deviation + np.abs(p - o.mean()).sum()),
        "nse_absolute": 1 - error / deviation,
        "ioa_r": 1 - relative if relative <= 1 else 1 / relative - 1,
        "fa2": within_two.mean(),
        "spearman": rank_correlation(o, p),
    }


def _extremes(o: Floats, p: Floats) -> Scores:
    # An instrument at full scale repeats its highest value.
    at_peak = p[o == o.max()].mean()
    return {
        "rhc_ratio": np.divide(robust_highest(p), robust_highest(o)),
        "peak_percent": 100 * (at_peak - o.max()) / o.max(),
    }


def _centred(values: Floats) -> Floats:
    # Taking one value off first makes a constant series exactly zero, whatever its mean rounds to.
    shifted: Floats = values - values[0]
    return shifted - float(shifted.mean())


def success_index(warned: Bools, passed: Bools) -> float:
    """The critical success index: hits over hits, misses and false alarms. NaN if there is none."""
    either = int((warned | passed).sum())
    return int((warned & passed).sum()) / either if either else np.nan
