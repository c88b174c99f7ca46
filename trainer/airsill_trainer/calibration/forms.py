"""Fits a line, and adds a term only where it clearly helps on later data."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Floats
from airsill.quality.calibration import Calibration, Peaks, Term
from airsill_trainer.calibration.pairing import Pairs
from airsill_trainer.metrics import correlation, rmse

# A term must cut the error on later data by this share, and help in most of the trials.
CLEAR_GAIN = 0.05
# Each trial fits up to one of these shares of the pairs, and is scored up to the next.
TRIALS = (0.4, 0.6, 0.8, 1.0)
PAIRS_PER_COEFFICIENT = 15
LEAST_SHARE_KNOWN = 0.75
# The reading must follow the reference at least so closely, beyond what the terms explain.
LEAST_CORRELATION = 0.5
# A residual beyond so many standard deviations counts less (Huber, 1964).
OUTLYING = 3.0
MEDIAN_TO_SD = 1.4826
REWEIGHTINGS = 15
DIGITS = 7
# A value is far out from so many interquartile ranges above the third quartile.
FAR_OUT = 6.0
LEAST_PEAK_FACTOR = 1.02


class Form(Struct, frozen=True):
    """The signals that change the offset, and those of them that change the gain as well."""

    offsets: tuple[str, ...] = ()
    gains: tuple[str, ...] = ()

    @property
    def coefficients(self) -> int:
        return 2 + len(self.offsets) + len(self.gains)


class Trial(Struct, frozen=True):
    """A form's RMSE on each stretch of later data."""

    form: Form
    errors: Floats

    @property
    def rmse(self) -> float:
        return rmse(self.errors)

    def clearly_beats(self, other: "Trial") -> bool:
        mostly = (self.errors < other.errors).mean() > 0.5
        return bool(mostly and self.rmse < (1 - CLEAR_GAIN) * other.rmse)


def choose(pairs: Pairs, name: str) -> tuple[Form, list[Trial]]:
    """The form to use, and all that were tried, on the pairs that have every usable signal."""
    usable = {n: values for n, values in pairs.signals.items() if _is_usable(values)}
    pairs = _complete(Form(tuple(usable)), structs.replace(pairs, signals=usable))
    best = _trial(Form(), pairs, name)
    tried = [best]
    while True:
        least = min(LEAST_CORRELATION, following(best.form, pairs))
        forms = [one for one in _next_forms(best.form, pairs) if _is_sound(one, least, pairs, name)]
        trials = [_trial(form, pairs, name) for form in forms]
        tried += trials
        better = [trial for trial in trials if trial.clearly_beats(best)]
        if not better:
            return best.form, tried
        # Each further coefficient has to earn its place.
        best = min(better, key=lambda one: one.rmse / (1 - CLEAR_GAIN) ** one.form.coefficients)


def fit(form: Form, pairs: Pairs, name: str) -> Calibration:
    """Least squares in which outliers count less, and the oldest pair half as much as the newest.

    A sensor ages, so its latest weeks say most about its next.
    """
    pairs = _complete(form, pairs)
    signals, reading = pairs.signals, pairs.reading
    inputs = np.column_stack([reading, *_term_columns(form, pairs)])
    gain, offset, *rest = map(_rounded, _robustly_solved(inputs, pairs.reference, pairs.times))
    offsets = dict(zip(form.offsets, rest, strict=False))
    gains = dict(zip(form.gains, rest[len(offsets) :], strict=True))
    terms = {
        n: Term(range=span_of(signals[n]), offset=offsets[n], gain=gains.get(n, 0.0))
        for n in form.offsets
    }
    return Calibration(name="", quantity=name, gain=gain, offset=offset, terms=terms)


def fit_with_peaks(form: Form, pairs: Pairs, name: str) -> Calibration:
    """As `fit`, but far above the reference's range it rises as fast as the air does.

    Least squares flattens the line of a noisy sensor. That is best among the noise, but would
    shrink a leak far above it. Regressing the other way shows by how much (classical calibration).
    """
    line, pairs = fit(form, pairs, name), _complete(form, pairs)
    pairs = pairs.take(~lone_spikes(pairs.reference, pairs.reading))
    inputs = np.column_stack([pairs.reference, *_term_columns(Form(form.offsets), pairs)])
    response = _robustly_solved(inputs, corrected(line, pairs), pairs.times)[0]
    factor = float(f"{1 / max(response, LEAST_CORRELATION**2):.3g}")
    if factor < LEAST_PEAK_FACTOR:
        return line
    # Just beyond the range, as in the next season, the line still does better.
    above = _rounded(pairs.reference.max() + np.ptp(pairs.reference))
    return structs.replace(line, peaks=Peaks(above=above, factor=factor))


def lone_spikes(values: Floats, others: Floats) -> Bools:
    """Where the `values` are far out, while the `others` are not even in their highest tenth."""
    low, high = np.quantile(values, (0.25, 0.75))
    far_out = values > high + FAR_OUT * (high - low)
    return np.asarray(far_out & (others < np.quantile(others, 0.9)))


def following(form: Form, pairs: Pairs) -> float:
    """The partial correlation of reading and reference, given the form's signals."""
    pairs = _complete(form, pairs)
    others = np.column_stack(_term_columns(Form(form.offsets), pairs))
    ones = np.ones(len(pairs))
    rests = [y - others @ _solved(others, y, ones) for y in (pairs.reading, pairs.reference)]
    return float(np.nan_to_num(correlation(*rests)))


def corrected(calibration: Calibration, pairs: Pairs) -> Floats:
    return calibration.corrected(pairs.reading, pairs.signals)


def span_of(values: Floats) -> tuple[float, float]:
    return _rounded(values.min()), _rounded(values.max())


def _is_usable(signal: Floats) -> bool:
    known = signal[np.isfinite(signal)]
    return len(known) >= LEAST_SHARE_KNOWN * len(signal) and len(np.unique(known)) > 2


def _next_forms(form: Form, pairs: Pairs) -> Iterator[Form]:
    """With one more signal, or all of them. Water swells particles, so it may change the gain."""
    unused = [name for name in pairs.signals if name not in form.offsets]
    yield from (Form((*form.offsets, name), form.gains) for name in unused)
    if len(unused) > 1:
        yield Form((*form.offsets, *unused), form.gains)
    if not form.gains and "rh" in (*unused, *form.offsets):
        yield Form(tuple(dict.fromkeys((*form.offsets, "rh"))), ("rh",))


def _is_sound(form: Form, least: float, pairs: Pairs, name: str) -> bool:
    """Terms may correct the reading, but not stand in for it: a leak shows on this sensor alone.

    `least` is how closely the reading must still follow the reference.
    """
    if len(pairs) < PAIRS_PER_COEFFICIENT * form.coefficients:
        return False
    return following(form, pairs) >= least and fit(form, pairs, name).least_gain > 0


def _trial(form: Form, pairs: Pairs, name: str) -> Trial:
    errors = []
    for first, stop in pairwise(int(share * len(pairs)) for share in TRIALS):
        earlier, later = pairs.take(slice(first)), pairs.take(slice(first, stop))
        if len(earlier) <= form.coefficients:
            return Trial(form, np.full(len(TRIALS) - 1, np.inf))
        errors.append(rmse(corrected(fit(form, earlier, name), later) - later.reference))
    return Trial(form, np.array(errors))


def _complete(form: Form, pairs: Pairs) -> Pairs:
    return pairs.take(~np.isnan(sum((pairs.signals[n] for n in form.offsets), pairs.reading)))


def _term_columns(form: Form, pairs: Pairs) -> list[Floats]:
    offsets = [pairs.signals[name] for name in form.offsets]
    gains = [pairs.signals[name] * pairs.reading for name in form.gains]
    return [np.ones(len(pairs)), *offsets, *gains]


def _robustly_solved(inputs: Floats, target: Floats, times: Floats) -> Floats:
    age = (times[-1] - times) / max(np.ptp(times), 1.0)
    weights = recency = 0.5**age
    for _ in range(REWEIGHTINGS):
        solution = _solved(inputs, target, weights)
        errors = abs(inputs @ solution - target)
        outlying = OUTLYING * MEDIAN_TO_SD * np.median(errors) + 1e-12
        weights = recency * outlying / np.maximum(errors, outlying)
    return solution


def _solved(inputs: Floats, target: Floats, weights: Floats) -> Floats:
    roots = np.sqrt(weights)
    return np.asarray(np.linalg.lstsq(inputs * roots[:, None], target * roots)[0], np.float64)


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")
