"""A fitted model as the files that an agent loads."""

import hashlib

import numpy as np

from airsill.agent.onnx import open_graph
from airsill.core.arrays import Floats, Ints
from airsill.errors import InputError
from airsill.models.features import is_logged
from airsill.models.manifest import Input, Manifest, Vector
from airsill.models.model import PROBABILITY_TOLERANCE
from airsill_trainer.export import TOLERANCE, extreme_rows
from airsill_trainer.export.graph import GraphBuilder, add_estimator, add_probability
from airsill_trainer.training.design_matrix import DesignMatrix
from airsill_trainer.training.errors import ErrorModel
from airsill_trainer.training.exceedance import FittedExceedance
from airsill_trainer.training.fit import FittedModel, sample_rows
from airsill_trainer.training.preprocessing import LOG_STEPS, TREND_FROM, Preprocessor, Trend

Files = dict[str, bytes]
CHECKED_ROWS = 2000
VECTORS = 4


def package(
    name: str,
    fitted: FittedModel,
    errors: ErrorModel,
    exceedance: FittedExceedance | None,
    matrix: DesignMatrix,
    rows: Ints,
) -> tuple[Manifest, bytes]:
    """The manifest, as yet without a verdict or a recipe, and the graph. `rows` were trained on."""
    X = matrix.X[sample_rows(rows, CHECKED_ROWS, 0)]
    target_range = float(np.ptp(matrix.y))
    graph = to_graph(fitted, X, target_range, exceedance)
    manifest = Manifest(
        model=name,
        target=matrix.target,
        unit=matrix.unit.name,
        interval_s=matrix.interval_s,
        offset_s=matrix.offset_s,
        horizon_s=matrix.horizon_s,
        zone=matrix.zone.key,
        floor=fitted.preprocessor.floor,
        units=matrix.units,
        inputs=_inputs(fitted, matrix, rows),
        features=matrix.features,
        calibration=errors.calibration,
        vectors=_vectors(fitted, exceedance, X),
        tolerance=TOLERANCE * target_range,
        sha256=hashlib.sha256(graph).hexdigest(),
        recipe="",
        trained=(float(matrix.times[rows].min()), float(matrix.times[rows].max())),
        correction=errors.corrector.settings if errors.corrector else None,
        above=exceedance.above if exceedance else None,
        neighbours=matrix.neighbours,
    )
    return manifest, graph


def to_graph(
    fitted: FittedModel, X: Floats, target_range: float, exceedance: FittedExceedance | None = None
) -> bytes:
    """Input `features` [n, p], NaN where missing; outputs `predicted`, `beyond` and `probability`.

    It is refused unless it agrees with the fits on the rows `X`, on extreme rows and with gaps.
    """
    steps, width, node = fitted.preprocessor, X.shape[1], GraphBuilder()
    scaled = _scaled(node, steps)
    inputs = node("Min", node("Max", scaled, steps.low), steps.high)
    excess = node("Sub", scaled, inputs)
    answer = add_estimator(node, fitted.estimator, inputs, width)
    answer = node("Min", node("Max", answer, steps.answers[0]), steps.answers[1])
    beyond = _beyond(node, steps, excess)
    if steps.trend:
        line = _line(node, steps.trend, inputs, excess)
        share = node("Min", node("Div", beyond, TREND_FROM), 1.0)
        answer = node("Add", answer, node("Mul", node("Sub", line, answer), share))
    outputs = {"predicted": _output(node, steps, answer), "beyond": beyond}
    extreme = extreme_rows(steps.filled(X))
    # Twice the range of a logarithm is no concentration at all.
    logs = (steps.log_scale == 0) & steps.logged
    extreme[:, logs] = extreme[:, logs].clip(steps.low[logs] - 0.1, steps.high[logs] + 0.1)
    rows = np.vstack([X, extreme, with_gaps(X[:32])])
    expected = {"predicted": (fitted.predict(rows), TOLERANCE * target_range)}
    if exceedance:
        outputs["probability"] = add_probability(node, exceedance.classifier, inputs)
        expected["probability"] = exceedance.probability(rows), PROBABILITY_TOLERANCE
    for name, result in outputs.items():
        node("Identity", result, output=name)
    graph = node.serialise("features", width, list(outputs))
    found = open_graph(graph)(rows)
    for name, (values, tolerance) in expected.items():
        difference = np.abs(found[name] - values).max()
        if not difference <= tolerance:
            raise InputError(
                f"The ONNX graph differs from the fitted model by {difference:.3g}, so it is not "
                "written. Try another --model."
            )
    return graph


def with_gaps(X: Floats) -> Floats:
    """The rows with every other feature missing. A forecast cannot do without the first."""
    return np.where(np.arange(X.shape[1]) % 2, np.nan, X)


def _scaled(node: GraphBuilder, steps: Preprocessor) -> str:
    filled = node("Where", node("IsNaN", "features"), steps.fill, "features")
    if not steps.log_scale.any():
        return filled
    stored = node("Max", node("Mul", filled, steps.log_scale), 0.0)
    logs = node("Log", node("Add", stored, 1.0))
    rounded = node("Div", node("Round", node("Mul", logs, LOG_STEPS)), LOG_STEPS)
    return node("Where", steps.log_scale > 0, rounded, filled)


def _output(node: GraphBuilder, steps: Preprocessor, y: str) -> str:
    """The end of `Preprocessor.output`, as nodes."""
    if steps.forecast:
        y = node("Add", y, node("Gather", "features", [0], axis=1))
    if steps.logged:
        y = node("Sub", node("Exp", y), 1.0)
    if steps.forecast or steps.logged:
        y = node("Div", node("Sub", y, float(steps.unit.offset)), float(steps.unit.scale))
    return y if steps.floor is None else node("Max", y, steps.floor)


def _line(node: GraphBuilder, trend: Trend, inputs: str, excess: str) -> str:
    within = node("Gemm", inputs, trend.slopes[:, None], [trend.intercept])
    return node("Add", within, node("MatMul", excess, trend.onward[:, None]))


def _beyond(node: GraphBuilder, steps: Preprocessor, excess: str) -> str:
    """The furthest that a feature lies beyond its training range, as a share of that range."""
    furthest = node.by_row("ReduceMax", node("Mul", node("Abs", excess), steps.per_range))
    return node("Max", node("Sub", furthest, steps.margin), 0.0)


def _vectors(
    fitted: FittedModel, exceedance: FittedExceedance | None, X: Floats
) -> tuple[Vector, ...]:
    picked = X[np.linspace(0, len(X) - 1, VECTORS).astype(int)]
    picked = np.vstack([picked, with_gaps(picked[:1])])
    rows = [tuple(None if np.isnan(value) else value for value in row) for row in picked.tolist()]
    probabilities = exceedance.probability(picked).tolist() if exceedance else [None] * len(rows)
    return tuple(map(Vector, rows, fitted.predict(picked).tolist(), probabilities))


def _inputs(fitted: FittedModel, matrix: DesignMatrix, rows: Ints) -> tuple[Input, ...]:
    used = (feature for feature, read in zip(matrix.features, fitted.support, strict=True) if read)
    scales = zip(matrix.features, fitted.preprocessor.log_scale, strict=True)
    logged = {feature.name for feature, scale in scales if scale}
    found = []
    for name in dict.fromkeys(name for feature in used for name in feature.reads):
        values = matrix.now[name][rows]
        low = float(np.nanmin(values))
        high = float(np.nanmax(values))
        required = name == matrix.target or not matrix.horizon_s
        found.append(Input(name, low, high, required, name in logged or is_logged(name)))
    return tuple(found)
