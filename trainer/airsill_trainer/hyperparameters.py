"""What the constructor arguments of the estimators and the selector may be, by name."""

from collections.abc import Callable
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

Rule = tuple[str, Callable[[Any], bool]]


def _number(words: str, accepts: Callable[[Any], bool]) -> Rule:
    return words, lambda value: isinstance(value, Real) and accepts(value)


def _list(rule: Rule) -> Rule:
    def accepts(values: Any) -> bool:
        return np.ndim(values) == 1 and len(values) > 0 and all(map(rule[1], values))

    return f"a list of one or more values, each {rule[0]}", accepts


def _or(rule: Rule, *others: str | None) -> Rule:
    words = " or ".join([rule[0], *map(repr, others)])
    return words, lambda value: rule[1](value) or value in others


_COUNT = _number("a whole number from 1", lambda value: value > 0 and isinstance(value, Integral))

_POSITIVE = _number("a finite number above 0", lambda value: 0 < value < inf)

_NOT_NEGATIVE = _number("a finite number from 0", lambda value: 0 <= value < inf)

_SHARE = _number("a number between 0 and 1", lambda value: 0 < value < 1)

_RULES = {
    **dict.fromkeys(["max_degree", "max_neurons", "hidden_size", "generations"], _COUNT),
    **dict.fromkeys(["max_terms", "max_centres"], _or(_COUNT, None)),
    **dict.fromkeys(["Cs", "sigmas", "spreads"], _list(_POSITIVE)),
    **dict.fromkeys(["epsilon", "min_gain"], _NOT_NEGATIVE),
    **dict.fromkeys(["validation", "alpha"], _SHARE),
    "C": _POSITIVE,
    "centres": _COUNT,
    "epsilons": _list(_NOT_NEGATIVE),
    "gamma": _or(_NOT_NEGATIVE, "scale", "auto"),
    "hidden_sizes": _list(_COUNT),
    "penalty": _or(_NOT_NEGATIVE, None),
}


def check_arguments(estimator: Any) -> None:
    """Raises ValueError, as scikit-learn does, for the first argument that cannot be used."""
    for name, value in estimator.get_params(deep=False).items():
        if name in _RULES and not _RULES[name][1](value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} is {value!r}, "
                f"but must be {_RULES[name][0]}."
            )
