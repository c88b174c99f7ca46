"""Fits a model or the baselines, and records what the report shows of each."""

from typing import Any

import numpy as np
from msgspec import structs
from sklearn.pipeline import Pipeline

from airsill_trainer.estimators.base import rmse
from airsill_trainer.metrics import score
from airsill_trainer.progress import Progress
from airsill_trainer.study import Entry
from airsill_trainer.training import fitting, splits
from airsill_trainer.training.fitting import Fitted
from airsill_trainer.training.inputs import BACKGROUND_HOURS, label
from airsill_trainer.training.recipe import Method, Recipe
from airsill_trainer.training.splits import Split
from airsill_trainer.training.table import Table


def of_model(
    method: Method, table: Table, split: Split, recipe: Recipe, progress: Progress
) -> tuple[Fitted, list[Entry]]:
    """The fit and its entry. A genetic network has a second entry, for before its polish."""
    progress("Fitting", 0)
    fits = [
        (part, fitting.model(method, table, part, recipe.seed, progress))
        for part in _parts(table, split, recipe)
    ]
    fitted = fits[0][1]
    found = [structs.replace(_entry(method.name, table, fits), **_details(fitted, table))]
    if hasattr(fitted.estimator, "predict_unpolished"):
        found.append(_entry(f"{method.name} (pure GA)", table, fits, "predict_unpolished"))
    return fitted, found


def of_baselines(table: Table, split: Split, recipe: Recipe) -> list[Entry]:
    parts = _parts(table, split, recipe)
    peers = [fitting.baselines(table, part, recipe.seed) for part in parts]
    found = [
        _entry(name, table, [(part, fits[name]) for part, fits in zip(parts, peers, strict=True)])
        for name in peers[0]
    ]
    if table.has_background:
        # A model that is told the last hour's value must do better than to repeat it.
        found.append(
            Entry(name="persistence", predicted=table.X[split.test, -len(BACKGROUND_HOURS)])
        )
    return [structs.replace(entry, baseline=True) for entry in found]


def _parts(table: Table, split: Split, recipe: Recipe) -> list[Split]:
    folds = splits.folds(table, recipe.split, recipe.seed) if recipe.cross_validate else []
    return [split, *folds]


def _entry(
    name: str, table: Table, fits: list[tuple[Split, Fitted]], how: str = "predict"
) -> Entry:
    """The first of `fits` is on the holdout split, and any others are on the folds."""
    (split, fitted), *folds = fits
    return Entry(
        name=name,
        predicted=fitted.predict(table.X, split.test, how),
        training=score(table.y[split.train], fitted.predict(table.X, split.train, how)),
        fold_rmse=tuple(
            rmse(fit.predict(table.X, part.test, how) - table.y[part.test]) for part, fit in folds
        ),
        fit_s=fitted.fit_s,
    )


def _details(fitted: Fitted, table: Table) -> dict[str, Any]:
    labels = names = np.array([label(feature) for feature in table.features])
    first = last = fitted.estimator
    if isinstance(last, Pipeline):
        first, last = last
        names = labels[first.support_]
    mars = getattr(last, "mars_", last)
    weights = getattr(first, "feature_importances_", np.zeros(0))
    return {
        "inputs": tuple(labels[fitted.support].tolist()),
        "settings": getattr(last, "best_params_", {}),
        "tuning": tuple(getattr(last, "tuning_", ())),
        "importance": dict(zip(labels.tolist(), weights.tolist(), strict=False)),
        "formula": mars.formula(names.tolist()) if hasattr(mars, "formula") else "",
    }
