from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from airsill.errors import InputError
from airsill_trainer import estimators as e
from airsill_trainer.export import to_onnx
from airsill_trainer.selection import TreeAnovaSelector
from regression import friedman

MODELS = [
    *(getattr(e, name)() for name in e.__all__ if name != "BackpropNetwork"),
    e.BackpropNetwork((4,)),
    e.MARS(3),
    e.MARS(max_terms=1),
    make_pipeline(StandardScaler(), TreeAnovaSelector(), e.FastSVR()),
    make_pipeline(StandardScaler(), LinearRegression()),
]


def run(model, X):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"X": X})[0]


@pytest.fixture(scope="module")
def unscaled():
    """Inputs that float32 would spoil: epoch seconds within a minute, and pressures."""
    X, y, X_test, _ = friedman(200)
    offset, factor = np.r_[1.78e9, 1006, np.zeros(8)], np.r_[60, 0.01, np.ones(8)]
    far = np.r_[X_test[:200], 20 * X_test[:200] - 10]
    return offset + factor * X, y, offset + factor * far


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_graph_predicts_as_the_estimator_does(model, unscaled):
    X, y, new = unscaled
    fitted = clone(model).fit(X, y)
    for graph in (to_onnx(fitted, X), skl2onnx.to_onnx(fitted, X[:1])):
        onnx.checker.check_model(graph, full_check=True)
        found = run(graph, new)
        assert (found.dtype, found.shape) == (np.float64, (400, 1))
        np.testing.assert_allclose(found[:, 0], fitted.predict(new), rtol=1e-9, atol=1e-8)


def test_a_narrow_kernel_overflows_neither_at_its_centres_nor_far_from_them():
    X = np.linspace(-100, 100, 201)[:, None]
    svr = e.FastSVR(C=100, epsilon=0, gamma=1).fit(X, np.sin(X[:, 0]))
    rows = np.r_[X, X + 0.5, [[-1e9], [1e9], [1e150]]]
    found = run(to_onnx(svr, X), rows)[:, 0]
    np.testing.assert_allclose(found, svr.predict(rows), atol=1e-9)
    np.testing.assert_allclose(found[:201], np.sin(X[:, 0]), atol=0.01)


@pytest.mark.parametrize("opset", [12, 13, 17, 18])
def test_an_svr_converts_in_the_opset_asked_for(opset):
    X, y, *_ = friedman(100)
    svr = e.FastSVR().fit(X, y)
    found = run(skl2onnx.to_onnx(svr, X[:1], target_opset=opset), X)
    np.testing.assert_allclose(found[:, 0], svr.predict(X))


def test_a_float32_graph_loses_only_its_last_rounding():
    X, y, *_ = friedman(200)
    X = X.astype(np.float32)
    svr = e.FastSVR(C=1e4, gamma=0.05).fit(X, y)
    found = run(skl2onnx.to_onnx(svr, X[:1]), X)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found[:, 0], svr.predict(X), rtol=2e-7)


@pytest.mark.parametrize("model", [e.MARS(), e.MarsSVR(), e.GART()])
def test_an_input_that_was_not_selected_may_be_missing(model):
    X, y, *_ = friedman(300)
    X = np.c_[np.zeros(300), X]
    fitted = clone(model).fit(X, y)
    found = run(to_onnx(fitted, X), np.where(fitted.support_, X, np.nan))
    np.testing.assert_allclose(found[:, 0], fitted.predict(X))


@pytest.mark.filterwarnings("error")
def test_a_model_fitted_on_a_frame_exports_quietly():
    X, y, *_ = friedman(100)
    frame = pd.DataFrame(X, columns=list("abcdefghij"))
    mars = e.MARS().fit(frame, y)
    np.testing.assert_allclose(run(to_onnx(mars, frame), X)[:, 0], mars.predict(frame))


def test_pyearth_exports():
    X, y, X_test, _ = friedman(300)
    earth = pytest.importorskip("pyearth").Earth(max_degree=2).fit(X, y)
    np.testing.assert_allclose(run(to_onnx(earth, X), X_test)[:, 0], earth.predict(X_test))


def test_pyearths_smoothed_hinges_are_refused():
    X, y, *_ = friedman(100)
    earth = pytest.importorskip("pyearth").Earth(smooth=True).fit(X, y)
    with pytest.raises(InputError, match="smooth=False"):
        to_onnx(earth, X)


def test_an_export_that_works_in_float32_is_refused(unscaled):
    X, y, _ = unscaled
    with pytest.raises(InputError, match="DecisionTreeRegressor"):
        to_onnx(DecisionTreeRegressor(random_state=0).fit(X[:, 1:2], y), X[:, 1:2])


@pytest.mark.parametrize(("error", "refused"), [(2e-6, True), (5e-7, False), (np.nan, True)])
def test_a_difference_on_extreme_rows_alone_decides(error, refused):
    X, y, *_ = friedman(100)
    mars = e.MARS().fit(X, y)
    exact = mars.predict
    mars.predict = lambda rows: exact(rows) + np.where(rows[:, 3] > 1.5, error * 25, 0)
    if refused:
        with pytest.raises(InputError, match="differs from the estimator"):
            to_onnx(mars, X, target_range=25)
    else:
        assert to_onnx(mars, X, target_range=25).graph.output[0].name == "y"


def test_a_step_without_a_converter_is_refused():
    X, y, *_ = friedman(100)
    with pytest.raises(InputError, match="cannot be exported"):
        to_onnx(make_pipeline(FunctionTransformer(np.cbrt), e.MARS()).fit(X, y), X)


@pytest.mark.parametrize("rows", [np.empty((0, 10)), np.full((2, 10), np.nan), np.ones(10)])
def test_there_must_be_rows_to_check_on(rows):
    with pytest.raises(InputError, match="finite inputs"):
        to_onnx(e.MARS().fit(*friedman(50)[:2]), rows)


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/reference/models.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python")[1].split("```")[0], names := {})
    found = run(onnx.load("model.onnx"), names["X"])
    np.testing.assert_allclose(found[:, 0], names["model"].predict(names["X"]), atol=1e-6)
