"""Models and baselines by name, each fitted with its preprocessing."""

import time
from typing import Any

import numpy as np
from msgspec import Struct, structs
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from airsill.core.arrays import Bools, Floats, Ints
from airsill_trainer import estimators
from airsill_trainer.estimators.base import hold_out, thin
from airsill_trainer.estimators.blend import Blend
from airsill_trainer.estimators.functions import chunks
from airsill_trainer.progress import Progress
from airsill_trainer.selection import TreeAnovaSelector
from airsill_trainer.training.design_matrix import DesignMatrix
from airsill_trainer.training.options import Method, TrainingOptions
from airsill_trainer.training.preprocessing import Preprocessor
from airsill_trainer.training.splits import Split

ESTIMATORS = {
    "mars-svr": estimators.MarsSVR,
    "gart": estimators.GART,
    "mars": estimators.MARS,
    "svr": estimators.TunedSVR,
    "ann": estimators.LMNetwork,
    "bpn": estimators.BackpropNetwork,
    "rbfn": estimators.RBFNetwork,
    "auto": Blend,
}
# Changes are mostly noise and have many more features than the paper's 13, so a forecasting SVR
# needs softer margins and wider kernels than the paper's grid has.
FORECAST_GRID = {"Cs": (20.0, 100.0, 500.0), "sigmas": (1.0, 2.0, 5.0, 10.0)}
# Bounds the memory of a fit. A wider or longer matrix is thinned at random.
MAX_CELLS = 8_000_000
# An estimate is fitted without its neighbours in this share of the rows.
NEIGHBOURS_OUT = 0.08


class FittedModel(Struct, frozen=True):
    preprocessor: Preprocessor
    estimator: Any
    fit_s: float

    def predict(self, X: Floats, rows: Ints | None = None, how: str = "predict") -> Floats:
        """For all of `X` or some `rows`, in the file's unit. `how` is the estimator's method."""
        rows = np.arange(len(X)) if rows is None else rows
        answer = getattr(self.estimator, how)
        # Each tree reads all rows of a part, so a part should fit in the processor's cache.
        parts = (X[rows[c]] for c in chunks(len(rows)))
        return np.concatenate(
            [self.preprocessor.output(x, answer(self.preprocessor.inputs(x))) for x in parts]
        )

    @property
    def support(self) -> Bools:
        """The features that the prediction depends on."""
        used: Bools = self.preprocessor.high > self.preprocessor.low
        steps = list(self.estimator) if isinstance(self.estimator, Pipeline) else [self.estimator]
        among = np.arange(len(used))
        for step in steps:
            among = among[getattr(step, "support_", slice(None))]
        used &= np.isin(np.arange(len(used)), among)
        used[0] |= self.preprocessor.forecast
        return used


def fit_model(
    method: Method, matrix: DesignMatrix, split: Split, options: TrainingOptions, progress: Progress
) -> FittedModel:
    seed = options.seed
    whole_set = method.model == "gart" and method.input_set in ("pdg", "td")
    estimator = estimators.GeneticNetwork() if whole_set else ESTIMATORS[method.model]()
    selected = method.input_set == "rt" and method.model != "gart"
    own = [
        position
        for position, feature in enumerate(matrix.features)
        if feature.reads in ((), (matrix.target,)) and not feature.neighbour
    ]
    offered: dict[str, Any] = {
        "validation": split.validation,
        "random_state": seed,
        "progress": progress,
        "forecast": matrix.horizon_s > 0,
        # A selector renumbers the columns.
        "own": [] if selected else own,
    }
    offered |= FORECAST_GRID if matrix.horizon_s else {}
    estimator.set_params(**{k: offered[k] for k in offered.keys() & estimator.get_params()})
    if selected:
        estimator = make_pipeline(TreeAnovaSelector(random_state=seed), estimator)
    # The blend validates on its latest rows, whatever the split.
    rows = np.sort(split.train) if method.model == "auto" else split.train
    return _fit(estimator, _with_outages(matrix, seed), rows, seed, options.plain)


def held_out_rows(split: Split) -> tuple[Ints, Ints]:
    """The earlier training rows, and the latest ones, which stand in for later data."""
    rows = np.sort(split.train)
    earlier, latest = hold_out(len(rows), split.validation)
    return rows[earlier], rows[latest]


def predict_held_out(
    fitted: FittedModel, matrix: DesignMatrix, split: Split, options: TrainingOptions
) -> Floats:
    """For the latest training rows, by the same method fitted to the earlier ones alone."""
    earlier, latest = held_out_rows(split)
    if isinstance(fitted.estimator, Blend):
        return fitted.predict(matrix.X, latest, "predict_trial")
    estimator = clone(fitted.estimator)
    if isinstance(estimator, estimators.TunedSVR):
        best = fitted.estimator.best_params_
        estimator.set_params(Cs=[best["C"]], epsilons=[best["epsilon"]], sigmas=[best["sigma"]])
    # With an input that the model itself has passed over, the trial could do far better than it.
    X = np.where(fitted.support, _with_outages(matrix, options.seed).X, np.nan)
    trial = _fit(estimator, structs.replace(matrix, X=X), earlier, options.seed, options.plain)
    return trial.predict(matrix.X, latest)


def fit_baselines(matrix: DesignMatrix, split: Split, seed: int) -> dict[str, FittedModel]:
    """What a model must beat to be worth having. Each sees all of the matrix's features."""
    forecast = matrix.horizon_s > 0
    plain = DummyRegressor(strategy="constant", constant=0.0) if forecast else DummyRegressor()
    loss = "absolute_error" if forecast else "squared_error"
    peers = {
        "persistence" if forecast else "mean": plain,
        "linear": make_pipeline(StandardScaler(), Ridge()),
        "gradient boosting": HistGradientBoostingRegressor(loss=loss, random_state=seed),
    }
    return {name: _fit(peer, matrix, split.train, seed, True) for name, peer in peers.items()}


def _with_outages(matrix: DesignMatrix, seed: int) -> DesignMatrix:
    """An estimate would lean on its neighbours alone, so it is shown how to do without them."""
    has_own_inputs = any(feature.reads for feature in matrix.features)
    if matrix.horizon_s or not matrix.neighbours or not has_own_inputs:
        return matrix
    X = matrix.X.copy()
    out = np.random.default_rng(seed).random(len(X)) < NEIGHBOURS_OUT
    for column, feature in enumerate(matrix.features):
        if feature.neighbour:
            X[out, column] = 0.0 if feature.kind == "heard" else np.nan
    return structs.replace(matrix, X=X)


def _fit(estimator: Any, matrix: DesignMatrix, rows: Ints, seed: int, plain: bool) -> FittedModel:
    began = time.process_time()
    preprocessor = Preprocessor.fit(matrix, rows, plain)
    rows = sample_rows(rows, MAX_CELLS // len(matrix.features), seed)
    X = preprocessor.inputs(matrix.X[rows])
    goal = preprocessor.goal(matrix.X[rows, :1], matrix.y[rows])
    # An error in log units costs more where the level is high.
    weighted = isinstance(estimator, Blend) and preprocessor.logged and preprocessor.forecast
    estimator.fit(X, goal, **({"sample_weight": np.exp(X[:, 0])} if weighted else {}))
    fitted = FittedModel(preprocessor, estimator, time.process_time() - began)
    preprocessor = preprocessor.watching(fitted.support)
    if not (plain or preprocessor.forecast):
        is_level = np.array([feature.kind == "level" for feature in matrix.features])
        preprocessor = preprocessor.with_trend(X, goal, fitted.support, is_level)
    return structs.replace(fitted, preprocessor=preprocessor)


def sample_rows(rows: Ints, most: int, seed: int) -> Ints:
    """The rows, or a random `most` of them in their order."""
    return rows[thin(np.arange(len(rows)), most, np.random.default_rng(seed))]
