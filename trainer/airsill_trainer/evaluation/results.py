"""The results of training and testing on one split, and their summary: metrics.json.

A `Study` holds what each model predicted, and `summarise` scores it. Values are in the study's
unit, but for tuning errors and formulas, which are of the logarithm or change that is learnt.
An empty field is left out of the report.
"""

from collections.abc import Sequence
from datetime import UTC, tzinfo
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from airsill.core.arrays import Floats
from airsill.core.time import iso
from airsill_trainer.evaluation import criteria
from airsill_trainer.evaluation.exceedances import ExceedanceScores
from airsill_trainer.evaluation.gate import Decision
from airsill_trainer.evaluation.sensitivity import Sensitivity
from airsill_trainer.formatting import pair
from airsill_trainer.metrics import Scores, score

Summary = dict[str, Any]


class Entry(Struct, frozen=True, kw_only=True):
    """A model or a baseline. `predicted` has a finite value for each of the study's test rows."""

    name: str
    predicted: Floats
    baseline: bool = False
    # Per test row: the agent's value, which for an estimate is corrected, and its 90 % interval.
    followed: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    training: Scores = {}
    fold_rmse: tuple[float, ...] = ()
    fit_s: float | None = None
    inputs: tuple[str, ...] = ()
    settings: dict[str, float | str] = {}
    # One row per candidate: its settings, and its "rmse" on held-out training rows.
    tuning: tuple[dict[str, float], ...] = ()
    # Any non-negative weights, by input.
    importance: dict[str, float] = {}
    formula: str = ""

    @property
    def given(self) -> Floats:
        """The agent's values where they were worked out, and else the predicted ones."""
        return self.predicted if self.followed is None else self.followed


class Study(Struct, frozen=True, kw_only=True):
    """`times` (epoch seconds, ascending) and `observed` describe the test rows."""

    target: str
    unit: str
    interval_s: float
    horizon_s: float = 0.0
    split: Literal["time", "random", "monthly"] = "time"
    seed: int = 0
    plain: bool = False
    sources: tuple[str, ...] = ()
    zone: tzinfo = UTC
    times: Floats
    observed: Floats
    entries: tuple[Entry, ...]
    decision: Decision
    exceedance: ExceedanceScores | None = None
    # The entry that was exported, where one was.
    model: str | None = None
    # Rows by the part of the split that they are in.
    rows: dict[str, int] = {}
    # Rows by the reason for dropping them, and reasons by input.
    dropped_rows: dict[str, int] = {}
    dropped_inputs: dict[str, str] = {}
    sensitivity: dict[str, Sensitivity] = {}
    notes: tuple[str, ...] = ()


def summarise(study: Study) -> Summary:
    """Score every entry on the test rows. `models` and `baselines` are by name, best RMSE first."""
    scored = {entry.name: _scored(study, entry) for entry in study.entries}
    ranked = sorted(study.entries, key=lambda entry: scored[entry.name]["test"]["rmse"])
    models = {e.name: scored[e.name] for e in ranked if not e.baseline}
    baselines = {e.name: scored[e.name] for e in ranked if e.baseline}
    model = study.model or next(iter(models))
    return {
        "target": study.target,
        "unit": study.unit,
        "model": model,
        "deploy": study.decision.deploy,
        "verdict": study.decision.reason,
        "gate": study.decision,
        "test": scored[model]["test"],
        "exceedance": study.exceedance,
        "best_baseline": _best_baseline(study, model, scored),
        "best": ranked[0].name,
        "horizon_s": study.horizon_s,
        "interval_s": study.interval_s,
        "split": study.split,
        "seed": study.seed,
        "rows": study.rows,
        "test_start": iso(study.times[0]),
        "test_end": iso(study.times[-1] + study.interval_s),
        "dropped_rows": study.dropped_rows,
        "dropped_inputs": study.dropped_inputs,
        "notes": study.notes,
        "models": models,
        "baselines": baselines,
        "criteria_not_assessed": criteria.NOT_ASSESSED,
        "sensitivity": study.sensitivity,
    }


def summarise_horizons(by_horizon: Sequence[Study]) -> Summary:
    """That of the shortest horizon, with the others as `further`, and the weakest's verdict."""
    first, *further = map(summarise, by_horizon)
    weakest = min((study.decision for study in by_horizon), key=lambda one: (one.deploy, one.gain))
    return first | {"deploy": weakest.deploy, "verdict": weakest.reason, "further": further}


def to_json(summary: Summary) -> bytes:
    """Strict JSON: an undefined measure is null."""
    return msgspec.json.format(msgspec.json.encode(summary, enc_hook=np.generic.item)) + b"\n"


def _scored(study: Study, entry: Entry) -> Summary:
    test = score(study.observed, entry.predicted)
    met = criteria.judge(test)
    result: Summary = {
        "test": test,
        "limits_95": criteria.confidence_limits(study.observed, entry.predicted, study.seed),
        "criteria_passed": [name for name in met if met[name]],
        "criteria_failed": [name for name in met if not met[name]],
    }
    if entry.lower is not None and entry.upper is not None:
        inside = (entry.lower <= study.observed) & (study.observed <= entry.upper)
        highest = entry.given >= np.quantile(entry.given, 0.9)
        result["interval"] = {
            "coverage": inside.mean(),
            "coverage_of_highest": inside[highest].mean(),
            "width": np.mean(entry.upper - entry.lower),
        }
    if entry.fold_rmse:
        result["cross_validation"] = {"rmse": np.mean(entry.fold_rmse), "folds": entry.fold_rmse}
    optional = ("training", "fit_s", "inputs", "settings", "tuning", "importance", "formula")
    return result | {name: value for name in optional if (value := getattr(entry, name))}


def _best_baseline(study: Study, model: str, scored: Summary) -> Summary:
    """The model against the baseline with the lowest RMSE, in figures and in plain words."""
    predicted = {entry.name: entry.predicted for entry in study.entries}
    rmse = {name: result["test"]["rmse"] for name, result in scored.items()}
    rival = min((entry.name for entry in study.entries if entry.baseline), key=rmse.__getitem__)
    low, high = criteria.rmse_difference(
        study.observed, predicted[model], predicted[rival], study.seed
    )
    wins, clear = rmse[rival] <= rmse[model], low > 0 or high < 0
    figures = f"test RMSE {pair(rmse[rival], rmse[model], study.unit)}"
    if not clear or rmse[rival] == rmse[model]:
        words = f"The {rival} baseline is level with {model}, within chance: {figures}."
    elif wins:
        words = f"The {rival} baseline beats {model}: {figures}."
    else:
        words = f"The best baseline, {rival}, is behind {model}: {figures}."
    return {
        "name": rival,
        "wins": wins,
        "significant": clear,
        "rmse_difference_95": (low, high),
        "comparison": words,
    }
