"""Support vector regression: one fit, the Jeddah paper's grid search, and its MARS-SVR hybrid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from airsill.core.arrays import Bools, Floats
from airsill_trainer.estimators.base import SEARCH_ROWS, Regressor, hold_out, spread, thin
from airsill_trainer.estimators.functions import Gaussians, Scaling
from airsill_trainer.estimators.mars import MARS
from airsill_trainer.estimators.svr_solver import CENTRES, solve
from airsill_trainer.metrics import rmse
from airsill_trainer.progress import Progress, stage, tracked

CS = (500.0, 1000.0, 2000.0)
EPSILONS = (0.05, 0.1, 0.2, 0.5)
SIGMAS = (0.5, 1.0, 2.0, 5.0)
PAPER_SPREAD = 44.45
"""The standard deviation of the paper's target, for which its values of C and ε were chosen."""


@dataclass(eq=False, repr=False)
class FastSVR(Regressor):
    """ε-SVR with a Gaussian kernel. `C`, `epsilon` and `gamma` mean what they do in scikit-learn.

    As there, neither inputs nor target are scaled. The solution is sought in the span of 1,024
    training rows, so time grows linearly with the rows and the model stays small. Up to half of
    them are dropped afterwards, where the rest can stand in for them. If the fit shows that 1,024
    are too few, a table of up to 8,192 rows is solved exactly, and a larger one gets up to 4,096
    centres. `max_centres` sets another limit.
    """

    _min_rows = 1

    C: float = 1.0
    epsilon: float = 0.1
    gamma: float | str = "scale"
    max_centres: int | None = None
    random_state: int | None = 0

    def _fit(self, X: Floats, y: Floats) -> Gaussians:
        inputs = X.shape[1]
        named: dict[float | str, float] = {"scale": 1 / inputs / spread(X) ** 2, "auto": 1 / inputs}
        gamma = float(named.get(self.gamma, self.gamma))
        scaling = Scaling(np.arange(inputs), X.mean(axis=0), np.full(inputs, np.sqrt(gamma)))
        cell = (self.C, self.epsilon)
        return solve(X, y, scaling, [cell], self.max_centres, self._generator(), prune=True)[0]


@dataclass(eq=False, repr=False)
class TunedSVR(Regressor):
    """ε-SVR on inputs scaled to [-1, 1], tuned over the Jeddah paper's grid of C, ε and σ.

    The paper picks the cell by training error. We pick it on the last `validation` share of the
    rows, then refit on all. The target is rescaled to the spread of the paper's, so that the grid
    suits any unit. `tuning_` lists each cell's held-out RMSE, and `best_params_` is the winner.
    No fit has more than `centres`.
    """

    Cs: Sequence[float] = CS
    epsilons: Sequence[float] = EPSILONS
    sigmas: Sequence[float] = SIGMAS
    validation: float = 0.2
    progress: Progress | None = None
    random_state: int | None = 0
    centres: int = CENTRES

    def _select(self, X: Floats, y: Floats) -> Bools | None:
        return None

    def _fit(self, X: Floats, y: Floats) -> Gaussians:
        rng = self._generator()
        scaling = Scaling.min_max(X, self._select(X, y))
        unit = spread(y) / PAPER_SPREAD
        earlier, later = hold_out(len(y), self.validation)
        train = thin(earlier, SEARCH_ROWS, rng)
        held = thin(later, SEARCH_ROWS, rng)
        cells = list(product(self.Cs, self.epsilons))
        scaled = [(C * unit * len(earlier) / len(train), epsilon * unit) for C, epsilon in cells]
        tuning = []
        for sigma in tracked(self.sigmas, "Tuning the SVR", self.progress):
            kernel = _kernel(scaling, sigma)
            models = solve(X[train], y[train], kernel, scaled, self.centres, rng)
            errors = _predict_all(models, X[held]) - y[held]
            for (C, epsilon), error in zip(cells, errors, strict=True):
                tuning.append({"C": C, "epsilon": epsilon, "sigma": sigma, "rmse": rmse(error)})
        best = tuning[self._keep_best(tuning)]
        with stage("Fitting the SVR", self.progress):
            kernel = _kernel(scaling, best["sigma"])
            cell = (best["C"] * unit, best["epsilon"] * unit)
            [model] = solve(X, y, kernel, [cell], self.centres, rng, prune=True)
        return model


def _kernel(scaling: Scaling, sigma: float) -> Scaling:
    return scaling.times(np.sqrt(0.5) / sigma)


def _predict_all(models: list[Gaussians], X: Floats) -> Floats:
    """A row of predictions for each of some models with the same centres, from one kernel."""
    weights = np.column_stack([model.weights for model in models])
    sums = replace(models[0], weights=weights, bias=0.0)(X)
    return np.add(sums, [model.bias for model in models]).T


@dataclass(eq=False, repr=False)
class MarsSVR(TunedSVR):
    """The Jeddah paper's hybrid: MARS picks the inputs, and a `TunedSVR` is fitted to those.

    `mars_` is the fitted MARS, and `support_` marks the inputs kept: all, if MARS used none.
    """

    max_degree: int = 2
    max_terms: int | None = None

    def _select(self, X: Floats, y: Floats) -> Bools:
        with stage("Picking inputs with MARS", self.progress):
            self.mars_ = MARS(self.max_degree, self.max_terms).fit(X, y)
        self.feature_importances_ = self.mars_.feature_importances_
        self.support_: Bools = self.mars_.support_ | ~self.mars_.support_.any()
        return self.support_
