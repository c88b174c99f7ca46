"""Fitted models as float64 ONNX graphs, each checked against the model that it came from.

`to_onnx` exports any estimator or pipeline, and `bundle` packs a trained model for the agent.
"""

import math
import warnings
from typing import Any

import numpy as np
import onnx
import onnxruntime
import skl2onnx
from numpy.typing import ArrayLike
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.pipeline import Pipeline

from airsill.core.arrays import Floats
from airsill.errors import InputError
from airsill_trainer.export import converters
from airsill_trainer.export.graph import OPSET

TOLERANCE = 1e-6
"""The largest difference from the estimator that an export may have, over the target's range."""

_CHECKED_ROWS = 2000


def to_onnx(
    estimator: Any, X_check: ArrayLike, *, target_range: float | None = None
) -> onnx.ModelProto:
    """The graph of a fitted regressor or pipeline: input `X` [n, p], output `y` [n, 1].

    It is run on rows of `X_check` and on extreme rows made from them. Raises InputError if it
    cannot be built or run, or differs from the estimator by more than `TOLERANCE` of
    `target_range`. That defaults to the range of the predictions for `X_check`.
    """
    X = np.asarray(X_check, dtype=np.float64)
    if X.ndim != 2 or not X.size or not np.isfinite(X).all():
        raise InputError("An export is checked on a table of finite inputs. Pass training rows.")
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    name = type(last).__name__
    if type(last).__module__.startswith("pyearth."):
        converters.register_pyearth(type(last))
    usual = X[:: math.ceil(len(X) / _CHECKED_ROWS)]
    rows = np.vstack([usual, extreme_rows(X)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        expected = np.ravel(estimator.predict(rows))
    model, found = _convert_and_run(estimator, name, rows)
    if target_range is None:
        target_range = float(np.ptp(expected[: len(usual)]))
    # The second term is rounding, for a model that predicts a constant.
    allowed = TOLERANCE * target_range + 1e-14 * np.abs(expected[: len(usual)]).max()
    difference = np.abs(found - expected).max()
    if not difference <= allowed:
        raise InputError(
            f"The ONNX export of {name} differs from the estimator by {difference:.3g}, and at "
            f"most {allowed:.3g} is allowed. Scale the inputs, and keep every step in float64."
        )
    return model


def extreme_rows(X: Floats) -> Floats:
    """Rows at each input's ends and a whole range beyond them: one input at a time, and corners."""
    low = X.min(axis=0)
    high = X.max(axis=0)
    middle = np.median(X, axis=0)
    alone = np.eye(X.shape[1], dtype=bool)
    corners = np.random.default_rng(0).random((32, X.shape[1])) < 0.5
    rows = [X[X.argmin(axis=0)], X[X.argmax(axis=0)]]
    for below, above in [(low, high), (2 * low - high, 2 * high - low)]:
        rows += [np.where(alone, below, middle), np.where(alone, above, middle)]
        rows += [below[None], above[None], np.where(corners, below, above)]
    return np.vstack(rows)


def _convert_and_run(estimator: Any, name: str, rows: Floats) -> tuple[onnx.ModelProto, Floats]:
    try:
        model = skl2onnx.convert_sklearn(
            estimator,
            name,
            initial_types=[("X", DoubleTensorType([None, rows.shape[1]]))],
            final_types=[("y", None)],
            target_opset={"": OPSET, "ai.onnx.ml": 3},
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return model, session.run(None, {"X": rows})[0].ravel()
    except Exception as error:  # neither library has a base class for its errors
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{name} cannot be exported as float64 ONNX: {reason.rstrip('.')}. "
            "Airsill's estimators, scalers and linear models can."
        ) from error
