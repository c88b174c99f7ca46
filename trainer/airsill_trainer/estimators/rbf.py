"""The bus paper's radial basis network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from airsill.core.arrays import Floats
from airsill_trainer.estimators.base import SEARCH_ROWS, Regressor, hold_out, thin
from airsill_trainer.estimators.descent import GOAL
from airsill_trainer.estimators.functions import Gaussians, Scaling, chunks, gaussian
from airsill_trainer.metrics import rmse
from airsill_trainer.progress import Progress, tracked

_CANDIDATES = 600
# Neighbouring neurons are nearly collinear. This keeps their weights from cancelling at huge sizes.
_RIDGE = 1e-3


@dataclass(eq=False, repr=False)
class RBFNetwork(Regressor):
    """Gaussian neurons on training rows, added one by one where they lower the error most.

    A neuron's output halves at a distance of its spread, on inputs scaled to [-1, 1]. The paper
    adds neurons until the training error is 0.001, which fits the noise. We pick the spread and
    the count on the last `validation` share of the rows, then refit on all. `tuning_` lists each
    spread's best count and its RMSE there.
    """

    spreads: Sequence[float] = (0.5, 1.0, 2.0, 4.0)
    max_neurons: int = 200
    validation: float = 0.2
    progress: Progress | None = None
    random_state: int | None = 0

    def _fit(self, X: Floats, y: Floats) -> Gaussians:
        rng = self._generator()
        scaling = Scaling.min_max(X)
        train, held = (thin(rows, SEARCH_ROWS, rng) for rows in hold_out(len(y), self.validation))
        tuning = []
        for spread in tracked(self.spreads, "Trying spreads", self.progress):
            kernel = _kernel(scaling, spread)
            centres, weights, biases = _grow(kernel(X[train]), y[train], self.max_neurons, rng)
            predicted = Gaussians(kernel, centres, weights, 0.0)(X[held]) + biases
            scores = [rmse(column - y[held]) for column in predicted.T]
            neurons = 1 + int(np.argmin(scores))
            tuning.append({"spread": spread, "neurons": neurons, "rmse": min(scores)})
        kernel = _kernel(scaling, self.spreads[self._keep_best(tuning)])
        centres, weights, biases = _grow(kernel(X), y, int(self.best_params_["neurons"]), rng)
        return Gaussians(kernel, centres, weights[:, -1], float(biases[-1]))


def _kernel(scaling: Scaling, spread: float) -> Scaling:
    return scaling.times(np.sqrt(np.log(2)) / spread)


def _grow(
    Z: Floats, y: Floats, most: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Orthogonal least squares: centres in the order added, and weights and bias after each."""
    candidates = Z[thin(np.arange(len(Z)), max(_CANDIDATES, most), rng)]
    count, target = len(candidates), y - y.mean()
    gram = _RIDGE * np.eye(count)
    overlap = np.zeros(count)
    means = np.zeros(count)
    for rows in chunks(len(Z)):
        outputs = gaussian(Z[rows], candidates)
        gram += outputs.T @ outputs
        overlap += target[rows] @ outputs
        means += outputs.sum(axis=0) / len(Z)
    gram -= len(Z) * np.outer(means, means)
    factor = np.zeros((min(most, count), count))
    outside = gram.diagonal().copy()
    chosen, explained = [], []
    for size in range(len(factor)):
        gains = np.where(outside < np.inf, overlap**2 / outside, -1)
        best = int(np.argmax(gains))
        chosen.append(best)
        norm = np.sqrt(outside[best])
        factor[size] = (gram[best] - factor[:size, best] @ factor[:size]) / norm
        explained.append(overlap[best] / norm)
        overlap -= explained[-1] * factor[size]
        outside -= np.square(factor[size])
        outside[best] = np.inf
        if np.square(explained).sum() >= (1 - GOAL) * (target @ target):
            break
    steps = np.triu(np.tile(explained, (len(chosen), 1)).T)
    weights = solve_triangular(factor[: len(chosen), chosen], steps)
    return candidates[chosen], weights, y.mean() - means[chosen] @ weights
