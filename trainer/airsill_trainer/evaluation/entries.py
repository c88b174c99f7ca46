"""Fits a model or the baselines, and records what the report shows of each."""

from typing import Any

import numpy as np
from msgspec import structs
from sklearn.pipeline import Pipeline

from airsill_trainer.evaluation.results import Entry
from airsill_trainer.metrics import rmse, score
from airsill_trainer.progress import Progress
from airsill_trainer.training import splits
from airsill_trainer.training.design_matrix import DesignMatrix
from airsill_trainer.training.fit import FittedModel, fit_baselines, fit_model, sample_rows
from airsill_trainer.training.inputs import label
from airsill_trainer.training.options import Method, TrainingOptions
from airsill_trainer.training.splits import Split

# Scores on the training rows are there to show overfitting, and a sample does that.
TRAINING_SCORE_ROWS = 50_000


def of_model(
    method: Method, matrix: DesignMatrix, split: Split, options: TrainingOptions, progress: Progress
) -> tuple[FittedModel, list[Entry]]:
    """The fit and its entry. A genetic network has a second entry, for before its polish."""
    progress("Fitting", 0)
    fits = [
        (part, fit_model(method, matrix, part, options, progress))
        for part in _parts(matrix, split, options)
    ]
    fitted = fits[0][1]
    found = [structs.replace(_entry(method.name, matrix, fits), **_details(fitted, matrix))]
    if hasattr(fitted.estimator, "predict_unpolished"):
        found.append(_entry(f"{method.name} (pure GA)", matrix, fits, "predict_unpolished"))
    return fitted, found


def of_baselines(matrix: DesignMatrix, split: Split, options: TrainingOptions) -> list[Entry]:
    parts = _parts(matrix, split, options)
    peers = [fit_baselines(matrix, part, options.seed) for part in parts]
    found = [
        _entry(name, matrix, [(part, fits[name]) for part, fits in zip(parts, peers, strict=True)])
        for name in peers[0]
    ]
    if matrix.has_background:
        # A model that is told the last hour's value must do better than to repeat it.
        found.append(Entry(name="persistence", predicted=matrix.earlier(split.test)))
    return [structs.replace(entry, baseline=True) for entry in found]


def _parts(matrix: DesignMatrix, split: Split, options: TrainingOptions) -> list[Split]:
    folds = splits.folds(matrix, options.split, options.seed) if options.cross_validate else []
    return [split, *folds]


def _entry(
    name: str, matrix: DesignMatrix, fits: list[tuple[Split, FittedModel]], how: str = "predict"
) -> Entry:
    """The first of `fits` is on the holdout split, and any others are on the folds."""
    (split, fitted), *folds = fits
    seen = sample_rows(split.train, TRAINING_SCORE_ROWS, 0)
    return Entry(
        name=name,
        predicted=fitted.predict(matrix.X, split.test, how),
        training=score(matrix.y[seen], fitted.predict(matrix.X, seen, how)),
        fold_rmse=tuple(
            rmse(fit.predict(matrix.X, part.test, how) - matrix.y[part.test]) for part, fit in folds
        ),
        fit_s=fitted.fit_s,
    )


def _details(fitted: FittedModel, matrix: DesignMatrix) -> dict[str, Any]:
    labels = names = np.array([label(feature) for feature in matrix.features])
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
