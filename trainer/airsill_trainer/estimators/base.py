"""What the estimators share: input checks, held-out rows and the record of a search."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from airsill.core.arrays import Floats, Ints
from airsill_trainer.estimators.functions import FittedFunction
from airsill_trainer.hyperparameters import check_arguments

SEARCH_ROWS = 40_000
"""The most rows that a search fits each of its candidates to, or judges it by."""


class Regressor(RegressorMixin, BaseEstimator):
    """A regressor whose fit is a `FittedFunction`, kept in `function_`.

    Subclasses are dataclasses, whose `__init__` stores its arguments as scikit-learn requires.
    They leave equality and `repr` to scikit-learn.
    """

    _min_rows: ClassVar[int] = 2

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fits to finite, unscaled inputs and target."""
        check_arguments(self)
        inputs, target = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=self._min_rows
        )
        self.function_ = self._fit(inputs, target.astype(np.float64))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        inputs = self._checked(X)
        return self.function_(inputs)

    def _fit(self, X: Floats, y: Floats) -> FittedFunction:
        raise NotImplementedError

    def _checked(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        inputs: Floats = validate_data(self, X, dtype=np.float64, reset=False)
        return inputs

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _keep_best(self, tuning: list[dict[str, float]]) -> int:
        """Records a search, and returns the position of the candidate with the least error."""
        best = int(np.argmin([candidate["rmse"] for candidate in tuning]))
        self.tuning_ = tuning
        self.best_params_ = {name: value for name, value in tuning[best].items() if name != "rmse"}
        return best


def hold_out(rows: int, share: float) -> tuple[Ints, Ints]:
    """The rows to fit on and the last `share` of them to judge by, at least one of each."""
    cut = min(max(round(rows * (1 - share)), 1), rows - 1)
    return np.arange(cut), np.arange(cut, rows)


def thin(rows: Ints, most: int, rng: np.random.Generator) -> Ints:
    """The rows, or a random `most` of them in order. A stride could alias with the hour of day."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def spread(y: Floats) -> float:
    """The standard deviation as a divisor: 1 for a constant."""
    return float(y.std()) or 1.0
