"""Networks with one hidden layer, trained by gradient, with a search for the layer's size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from airsill.core.arrays import Floats
from airsill_trainer.estimators import descent
from airsill_trainer.estimators.base import Regressor
from airsill_trainer.estimators.descent import Kept, Problem
from airsill_trainer.estimators.functions import Reals, Scaling, Sigmoids
from airsill_trainer.metrics import rmse
from airsill_trainer.progress import Progress, tracked


@dataclass(eq=False, repr=False)
class LMNetwork(Regressor):
    """The Jeddah paper's network, trained by Levenberg-Marquardt for each of `hidden_sizes`.

    The paper picks the size by training error. We pick it, and the number of steps, on the last
    `validation` share of the rows, then train again on all. `tuning_` lists each size's RMSE there.
    """

    hidden_sizes: Sequence[int] = tuple(range(5, 16))
    validation: float = 0.2
    progress: Progress | None = None
    random_state: int | None = 0

    def _train(self, start: Reals, problem: Problem, rng: np.random.Generator) -> Kept:
        # If the held-out rows lie at another level than the rest, a network that has learnt nothing
        # can be the closest to them. So it must first explain half of what a linear model does.
        inputs, target = (part.astype(np.float64) for part in problem.train)
        linear = rmse(np.linalg.lstsq(inputs.T, target)[0] @ inputs - target)
        enough = np.sqrt((target.var() + linear**2) / 2)
        return problem.stop_early(descent.levenberg_marquardt(start, problem.train), enough)

    def _finish(self, start: Reals, kept: Kept, problem: Problem) -> Reals:
        rows = descent.Rows(*map(np.hstack, zip(problem.train, problem.held, strict=True)))
        *_, network = descent.levenberg_marquardt(start, rows, kept.step + 1)
        return network

    def _fit(self, X: Floats, y: Floats) -> Sigmoids:
        rng = self._generator()
        problem = Problem.of(X, y, Scaling.min_max(X), self.validation, rng)
        trials, tuning = [], []
        for neurons in tracked(self.hidden_sizes, "Trying hidden sizes", self.progress):
            start = descent.initial(problem.train.inputs, neurons, rng)
            kept = self._train(start, problem, rng)
            trials.append((start, kept))
            tuning.append({"hidden_size": neurons, "rmse": kept.rmse})
        return problem.function(self._finish(*trials[self._keep_best(tuning)], problem))


@dataclass(eq=False, repr=False)
class BackpropNetwork(LMNetwork):
    """The bus paper's back-propagation network, over the hidden sizes of its Table 2.

    The paper gives no learning rate, so Adam sets the steps. The search is `LMNetwork`'s, but
    the weights that were judged are kept.
    """

    hidden_sizes: Sequence[int] = (3, 4, 5, 6, 7, 8, 9, 10, 12, 16)

    def _train(self, start: Reals, problem: Problem, rng: np.random.Generator) -> Kept:
        return problem.stop_early(descent.backpropagate(start, problem.train, rng))

    def _finish(self, start: Reals, kept: Kept, problem: Problem) -> Reals:
        return kept.network
