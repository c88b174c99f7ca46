"""Whether to deploy a model: its error on later data, against doing nothing."""

import hashlib

import numpy as np
import pandas as pd
from msgspec import Struct

from airsill.core.arrays import Floats, Ints
from airsill.core.time import DAY_S, format_duration
from airsill.models.correction import Corrector
from airsill_trainer.evaluation.criteria import share_of_wins
from airsill_trainer.evaluation.exceedances import ExceedanceScores
from airsill_trainer.formatting import pair
from airsill_trainer.training.design_matrix import USUAL_INTERVALS_S, DesignMatrix
from airsill_trainer.training.errors import stand_in
from airsill_trainer.training.splits import Split

MIN_GAIN = 0.02
MIN_SHARE_OF_WINS = 0.9
# An outage is a day long, or shorter where the test rows would hold fewer than so many.
MIN_OUTAGES = 10
NO_CHANGE = "assuming no change"


class Decision(Struct, frozen=True, kw_only=True):
    """`mae` and `baseline_mae` are on the same rows, of which `rows` is a digest."""

    deploy: bool
    reason: str
    mae: float
    baseline: str
    baseline_mae: float
    gain: float
    # For how long an estimate's sensor was taken to be out.
    outage_s: float
    rows: str


class _Contest(Struct, frozen=True):
    observed: Floats
    predicted: Floats
    # By what they do, in words.
    baselines: dict[str, Floats]
    outage_s: float = 0.0


def decide(
    name: str,
    matrix: DesignMatrix,
    split: Split,
    predicted: Floats,
    corrector: Corrector | None,
    warnings: ExceedanceScores | None = None,
) -> Decision:
    """`predicted` is for the test rows of a split by time. It must pass on any `warnings` too."""
    contest = _contest(matrix, split, predicted, corrector)
    errors = np.abs(contest.predicted - contest.observed)
    others = {way: np.abs(said - contest.observed) for way, said in contest.baselines.items()}
    baseline = min(others, key=lambda way: others[way].mean())
    mae, baseline_mae = float(errors.mean()), float(others[baseline].mean())
    gain = 1 - mae / baseline_mae if baseline_mae else 0.0
    deploy = gain >= MIN_GAIN and share_of_wins(errors, others[baseline]) >= MIN_SHARE_OF_WINS
    figures = f"that of {baseline} ({pair(mae, baseline_mae, matrix.unit.name)})"
    if deploy:
        finding = f"its error is {100 * gain:.0f} % below {figures}"
    elif gain > 0:
        finding = f"its error is not clearly below {figures}"
    else:
        finding = f"its error is no lower than {figures}"
    if deploy and warnings and warnings.probability.hits + warnings.probability.misses:
        level = f"values above {warnings.level:g} {matrix.unit.name}".rstrip()
        deploy = warnings.beats_persistence
        if deploy:
            finding += f", and it warns of {level} at least as well"
            finding += "" if baseline == NO_CHANGE else f" as {NO_CHANGE}"
        else:
            finding = f"its warnings of {level} are no better than {NO_CHANGE}"
    digest = hashlib.sha256(matrix.times[split.test].tobytes() + matrix.y[split.test].tobytes())
    return Decision(
        deploy=deploy,
        reason=f"{'Deploy' if deploy else 'Do not deploy'} {name}: "
        f"{_occasion(matrix, contest.outage_s)}, {finding}.",
        mae=mae,
        baseline=baseline,
        baseline_mae=baseline_mae,
        gain=gain,
        outage_s=contest.outage_s,
        rows=digest.hexdigest()[:16],
    )


def outages(matrix: DesignMatrix, rows: Ints) -> tuple[Ints, float]:
    """The rows cut into stretches of time: the number of each row's, from 0, and their length."""
    times = matrix.times[rows]
    longest_s = np.ptp(times) / MIN_OUTAGES
    lengths_s = [length for length in (*USUAL_INTERVALS_S, DAY_S) if length <= longest_s]
    length_s = float(max([matrix.interval_s, *lengths_s]))
    return ((times - times[0]) // length_s).astype(np.int64), length_s


def _occasion(matrix: DesignMatrix, outage_s: float) -> str:
    if matrix.horizon_s:
        return f"on later data, {format_duration(matrix.horizon_s)} ahead"
    if outage_s:
        return f"on later data, with the sensor out for {format_duration(outage_s)} at a time"
    return "on later data"


def _contest(
    matrix: DesignMatrix, split: Split, predicted: Floats, corrector: Corrector | None
) -> _Contest:
    rows = split.test
    observed = matrix.y[rows]
    # On noise, any constant near the middle beats an earlier reading.
    usual = np.full(len(rows), np.median(matrix.y[split.train]))
    baselines = {"giving the usual value": usual}
    if matrix.horizon_s:
        baselines[NO_CHANGE] = matrix.present(rows)
        return _Contest(observed, predicted, baselines)
    if matrix.has_background:
        baselines["repeating the earlier value"] = matrix.earlier(rows)
        return _Contest(observed, predicted, baselines)
    numbers, length_s = outages(matrix, rows)
    last = _last_readings(matrix.devices[rows], numbers, observed, usual)
    baselines["holding the last reading"] = last
    if corrector:
        predicted = stand_in(corrector, matrix, rows, predicted, numbers)
        baselines["going by the last readings"] = stand_in(corrector, matrix, rows, usual, numbers)
    return _Contest(observed, predicted, baselines, length_s)


def _last_readings(devices: Ints, numbers: Ints, observed: Floats, otherwise: Floats) -> Floats:
    """For each row, its device's last value before the row's outage."""
    before = pd.Series(observed).groupby(devices).shift().fillna(pd.Series(otherwise))
    return before.groupby([devices, numbers]).transform("first").to_numpy()
