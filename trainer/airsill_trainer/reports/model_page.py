"""The HTML report of `train` and `compare`. None of its figures grows with the test rows."""

from datetime import datetime

import numpy as np
from msgspec import Struct

from airsill.core.quantities import quantity
from airsill.core.time import format_duration
from airsill_trainer.evaluation import criteria
from airsill_trainer.evaluation.results import Study, Summary
from airsill_trainer.reports import model_plots, page


class Grid(Struct, frozen=True):
    """Tuning errors, with one setting down the side where every combination was tried."""

    columns: dict[str, list[float]]
    side: str
    rows: dict[float | None, list[float]]


def render(study: Study, summary: Summary) -> str:
    """One self-contained page. A comparison has a section for each model, best first."""
    scored = summary["models"] | summary["baselines"]
    ranked = sorted(study.entries, key=lambda entry: scored[entry.name]["test"]["rmse"])
    chosen = next(entry for entry in ranked if entry.name == summary["model"])
    detailed = [chosen] if study.model else [entry for entry in ranked if not entry.baseline]
    weighed = next((entry for entry in detailed if entry.importance), chosen)
    tests = [(entry, scored[entry.name]["test"]) for entry in ranked]
    horizons = [summary, *summary.get("further", ())]
    return page.render(
        "model.html",
        study=study,
        summary=summary,
        scored=scored,
        ranked=ranked,
        chosen=chosen,
        detailed=detailed,
        criteria=criteria.CRITERIA,
        label=quantity(study.target).label,
        duration=format_duration,
        horizons=horizons,
        ahead=[format_duration(each["horizon_s"]) for each in horizons],
        period=[datetime.fromtimestamp(time, study.zone) for time in study.times[[0, -1]]],
        weighed=weighed,
        inputs=_by_weight(study, weighed.importance),
        grids={entry.name: _grid(entry.tuning) for entry in detailed if entry.tuning},
        agreement={entry.name: model_plots.agreement(study, entry) for entry in detailed},
        time_series=model_plots.over_time(study, chosen),
        taylor=model_plots.taylor(tests) if np.ptp(study.observed) else None,
    )


def _by_weight(study: Study, importance: dict[str, float]) -> list[str]:
    strength = {name: np.nan_to_num(abs(s.correlation)) for name, s in study.sensitivity.items()}
    return sorted(
        strength | importance, key=lambda name: (-importance.get(name, 0), -strength.get(name, 0))
    )


def _grid(tuning: tuple[dict[str, float], ...]) -> Grid:
    names = [name for name in tuning[0] if name != "rmse"]
    levels = [{trial[name] for trial in tuning} for name in names]
    crossed = len(names) > 1 and np.prod([len(level) for level in levels]) == len(tuning)
    side = names.pop(1) if crossed else ""
    rows: dict[float | None, list[dict[str, float]]] = {}
    for trial in sorted(tuning, key=lambda trial: [trial[name] for name in names]):
        rows.setdefault(trial.get(side), []).append(trial)
    first = next(iter(rows.values()))
    return Grid(
        columns={name: [trial[name] for trial in first] for name in names},
        side=side,
        rows={level: [trial["rmse"] for trial in trials] for level, trials in rows.items()},
    )
