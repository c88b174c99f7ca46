"""`auto`: a weighted mean of unlike models, chosen on the latest of the training rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor

from airsill.core.arrays import Bools, Floats
from airsill_trainer.estimators import MARS, TunedSVR
from airsill_trainer.estimators.base import hold_out
from airsill_trainer.estimators.median_network import MedianNetwork
from airsill_trainer.progress import Progress, tracked

VOTES = 12
# The share of the fallback's error that a blend must save, or the fallback is used alone.
MIN_GAIN = 0.01


class Effort(NamedTuple):
    """Of boosting, of the networks, and of the SVR."""

    trees: int
    learning_rate: float
    epochs: int
    centres: int


ROUGH = Effort(trees=70, learning_rate=0.15, epochs=4, centres=256)
FULL = Effort(trees=200, learning_rate=0.07, epochs=18, centres=512)


class Blend(RegressorMixin, BaseEstimator):
    """Rows must be in order of time. Candidates are judged on the last `validation` share.

    With `forecast`, the target is a change, the loss is absolute and the fallback is 0, which is
    persistence. Otherwise the loss is squared and the fallback is the mean. `own` lists the
    columns that need no other sensor. `best_params_` has the weights.

    The weights need only a rough fit of each candidate. Those chosen get a full one, to all rows.
    """

    def __init__(
        self,
        forecast: bool = False,
        own: Sequence[int] = (),
        validation: float = 0.2,
        progress: Progress | None = None,
        random_state: int = 0,
    ) -> None:
        self.forecast = forecast
        self.own = own
        self.validation = validation
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Floats, y: Floats, sample_weight: Floats | None = None) -> Self:
        cost = np.ones(len(y)) if sample_weight is None else sample_weight
        cut = len(hold_out(len(y), self.validation)[0])
        candidates = self._candidates(X.shape[1], ROUGH)
        power = 1 if self.forecast else 2
        trials = [np.full(len(y) - cut, 0.0 if self.forecast else y[:cut].mean())]
        rows = _repeated(X[:cut], y[:cut], cost[:cut])
        for candidate in tracked(list(candidates.values()), "Trying candidates", self.progress):
            trials.append(candidate.fit(*rows).predict(X[cut:]))
        weights = _vote(np.array(trials), lambda p: np.abs(p - y[cut:]) ** power @ cost[cut:])
        shares = dict(zip(candidates, weights[1:].tolist(), strict=True))
        chosen = [name for name in candidates if shares[name]]
        self.trial_members_ = [(candidates[name], shares[name]) for name in chosen]
        self.trial_fallback_ = float(weights[0] * trials[0][0])
        rows = _repeated(X, y, cost)
        members = self._candidates(X.shape[1], FULL)
        self.members_ = [
            (members[name].fit(*rows), shares[name])
            for name in tracked(chosen, "Fitting the blend", self.progress)
        ]
        self.fallback_ = 0.0 if self.forecast else float(weights[0] * y.mean())
        names = ["persistence" if self.forecast else "mean", *candidates]
        self.best_params_ = dict(zip(names, weights.round(3).tolist(), strict=True))
        self.support_: Bools = np.zeros(X.shape[1], bool)
        for member, _ in self.members_:
            self.support_[getattr(member, "columns", getattr(member, "support_", ...))] = True
        return self

    def predict(self, X: Floats) -> Floats:
        return _blended(X, self.members_, self.fallback_)

    def predict_trial(self, X: Floats) -> Floats:
        """What the rough fits predict, which have not seen the validation rows."""
        return _blended(X, self.trial_members_, self.trial_fallback_)

    def _candidates(self, width: int, effort: Effort) -> dict[str, Any]:
        seed = self.random_state
        trees = HistGradientBoostingRegressor(
            loss="absolute_error" if self.forecast else "squared_error",
            learning_rate=effort.learning_rate,
            max_iter=effort.trees,
            max_depth=7,
            max_features=0.3,
            min_samples_leaf=40,
            early_stopping=False,
            random_state=seed,
        )
        found = {"trees": trees, "network": MedianNetwork(list(range(width)), effort.epochs, seed)}
        if not self.forecast:
            svr = TunedSVR((500.0,), (0.5,), random_state=seed, centres=effort.centres)
            return found | {"mars": MARS(), "svr": svr}
        if 0 < len(self.own) < width:
            found["own-history network"] = MedianNetwork(list(self.own), effort.epochs, seed)
        return found


def _blended(X: Floats, members: Sequence[tuple[Any, float]], fallback: float) -> Floats:
    parts = (weight * member.predict(X) for member, weight in members)
    return sum(parts, np.full(len(X), fallback))


def _repeated(X: Floats, y: Floats, cost: Floats) -> tuple[Floats, Floats]:
    """Costly rows several times over, which boosting fits far faster than it does weights."""
    if np.ptp(cost) == 0:
        return X, y
    # The root keeps a few polluted days from deciding the whole fit.
    counts = np.rint(1.4 * np.sqrt(cost) / np.sqrt(cost).mean()).clip(min=1).astype(int)
    return X.repeat(counts, axis=0), y.repeat(counts)


def _vote(trials: Floats, loss: Callable[[Floats], Floats]) -> Floats:
    """Weights for the rows of `trials`, of which the first is the fallback.

    Each candidate that beats the fallback starts with a vote, since one stretch of time ranks them
    only roughly. Each further vote goes where it lowers the loss most.
    """
    alone = loss(trials)
    votes: Floats = (alone < alone[0]).astype(float)
    while votes.sum() < VOTES:
        votes[loss((votes @ trials + trials) / (votes.sum() + 1)).argmin()] += 1
    if loss(votes @ trials / VOTES) < (1 - MIN_GAIN) * alone[0]:
        return votes / VOTES
    return np.where(np.arange(len(trials)) == 0, 1.0, 0.0)
