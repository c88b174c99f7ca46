"""The one place where ONNX nodes are made: a builder, and the nodes of each kind of fit.

All arithmetic is float64. A bundle's graph is made of these nodes alone, and `converters` hands
the same nodes to skl2onnx for a user's own pipeline.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline

from airsill_trainer.estimators.blend import Blend
from airsill_trainer.estimators.exceedance import ExceedanceClassifier
from airsill_trainer.estimators.functions import (
    FittedFunction,
    Gaussians,
    Hinge,
    Scaling,
    Sigmoids,
    Splines,
)
from airsill_trainer.estimators.median_network import MedianNetwork
from airsill_trainer.selection import TreeAnovaSelector

OPSET = 17
IR_VERSION = 8
Booster: TypeAlias = HistGradientBoostingRegressor | HistGradientBoostingClassifier
_MAX_EXPONENT = 300
# The opset from which a reduction's axes are an input, and no longer an attribute.
_AXES_AS_INPUT = {"ReduceSum": 13, "ReduceSumSquare": 18, "ReduceMax": 18}


class GraphBuilder:
    """Collects nodes and their constants. Every name that it makes begins with `prefix`."""

    def __init__(self, opset: int = OPSET, prefix: str = "") -> None:
        self.opset = opset
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, op: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        """Adds a node and returns its output's name. An operand is such a name, or a constant."""
        inputs = [self.tensor(operand) for operand in operands]
        output = output or f"{self.prefix}n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def tensor(self, operand: Any) -> str:
        """The name of an operand. A constant is stored each time that it is given."""
        if isinstance(operand, str):
            return operand
        name = f"{self.prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def by_row(self, reduction: str, X: str) -> str:
        """Reduces [n, p] to [n, 1]."""
        if self.opset < _AXES_AS_INPUT[reduction]:
            return self(reduction, X, axes=[1])
        return self(reduction, X, [1])

    def serialise(self, source: str, width: int, results: Sequence[str]) -> bytes:
        """The nodes as a model from the input `source` [n, width] to outputs, each [n, 1]."""
        graph = helper.make_graph(
            self.nodes,
            "airsill",
            [helper.make_tensor_value_info(source, TensorProto.DOUBLE, [None, width])],
            [helper.make_tensor_value_info(y, TensorProto.DOUBLE, [None, 1]) for y in results],
            self.constants,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return bytes(model.SerializeToString())


def add_estimator(node: GraphBuilder, estimator: Any, X: str, width: int) -> str:
    """The prediction [n, 1] from `X` [n, width] of any estimator that training fits."""
    match estimator:
        case Pipeline():
            selector, last = estimator
            picked = add_selector(node, selector, X)
            return add_estimator(node, last, picked, int(selector.support_.sum()))
        case Blend():
            total = node("Gemm", X, np.zeros((width, 1)), [estimator.fallback_])
            for member, weight in estimator.members_:
                answer = add_estimator(node, member, X, width)
                total = node("Add", total, node("Mul", answer, weight))
            return total
        case MedianNetwork():
            return _networks(node, estimator, X)
        case HistGradientBoostingRegressor():
            return _trees(node, estimator, X)
    return add_function(node, estimator.function_, X, width)


def add_probability(node: GraphBuilder, classifier: ExceedanceClassifier, X: str) -> str:
    """The probability [n, 1] from `X`."""
    scaler, logistic = classifier.line_
    Z = node("Div", node("Sub", X, scaler.mean_), scaler.scale_)
    line = node("Gemm", Z, logistic.coef_, logistic.intercept_, transB=1)
    trees = _trees(node, classifier.trees_, X)
    return node("Div", node("Add", node("Sigmoid", line), node("Sigmoid", trees)), 2.0)


def add_selector(node: GraphBuilder, selector: TreeAnovaSelector, X: str) -> str:
    """The columns of `X` that the selector keeps."""
    return node("Gather", X, np.flatnonzero(selector.support_), axis=1)


def add_function(node: GraphBuilder, function: FittedFunction, X: str, width: int) -> str:
    """The value [n, 1] of a fitted function of `X` [n, width]."""
    match function:
        case Gaussians():
            return _gaussians(node, X, function, width)
        case Sigmoids():
            return _sigmoids(node, X, function, width)
        case Splines():
            return _splines(node, X, function)


def _scaled(node: GraphBuilder, X: str, scaling: Scaling, width: int) -> str:
    if len(scaling.columns) < width:
        X = node("Gather", X, scaling.columns, axis=1)
    return node("Mul", node("Sub", X, scaling.offset), scaling.factor)


def _gaussians(node: GraphBuilder, X: str, function: Gaussians, width: int) -> str:
    """exp(-|z - c|²) is exp(2 z·c - |z|²) exp(-|c|²), and the second factor joins the weights."""
    Z = _scaled(node, X, function.scaling, width)
    norms = np.square(function.centres).sum(axis=1)
    exponents = node(
        "Gemm", Z, 2 * function.centres.T, node.by_row("ReduceSumSquare", Z), beta=-1.0
    )
    # Whatever the input, the first factor peaks at exp(|c|²). A far centre's must not overflow.
    excess = np.maximum(norms - _MAX_EXPONENT, 0)
    if excess.any():
        exponents = node("Sub", exponents, excess)
    terms = node("Mul", node("Exp", exponents), [function.weights * np.exp(excess - norms)])
    # This is quicker than a Gemm, whose float64 weights onnxruntime packs anew for each call.
    return node("Add", node.by_row("ReduceSum", terms), [[function.bias]])


def _sigmoids(node: GraphBuilder, X: str, function: Sigmoids, width: int) -> str:
    sums = node(
        "Gemm", _scaled(node, X, function.scaling, width), function.hidden, function.hidden_bias
    )
    return node("Gemm", node("Tanh", sums), [function.weights], [function.bias], transB=1)


def _splines(node: GraphBuilder, X: str, function: Splines) -> str:
    # Short terms are padded with max(1, 0 * x), on a column that the model reads anyway.
    one = Hinge(next((term[0].column for term in function.terms if term), 0), 0.0, 0.0, 1.0)
    factors = []
    for depth in range(max(1, *map(len, function.terms))):
        hinges = [term[depth] if depth < len(term) else one for term in function.terms]
        columns, knots, signs, floors = zip(*hinges, strict=True)
        shifted = node("Sub", node("Gather", X, columns, axis=1), knots)
        factors.append(node("Max", node("Mul", shifted, signs), floors))
    values = reduce(lambda left, right: node("Mul", left, right), factors)
    return node("MatMul", values, function.weights[:, None])


def _networks(node: GraphBuilder, network: MedianNetwork, X: str) -> str:
    values = node("Gather", X, network.columns, axis=1)
    values = node("Div", node("Sub", values, network.centre_), network.spread_)
    for weights, bias in network.layers_:
        sums = node("Add", node("MatMul", values, weights.mT), bias.mT)
        values = node("Max", sums, 0.0) if weights.shape[1] > 1 else sums
    return node("ReduceMean", values, axes=[0], keepdims=0)


def _trees(node: GraphBuilder, booster: Booster, X: str) -> str:
    """All trees descend together, a level at a time, through tables with a column for each.

    Of ONNX's own tree operators, one ends in float32 and the other costs an agent 4 MB more.
    """
    # scikit-learn has no public way to read these trees, so pyproject.toml bounds its version.
    # Should the fields change their meaning, the check of every graph against its model fails.
    baseline = booster._baseline_prediction.ravel()
    trees = [predictor.nodes for [predictor] in booster._predictors]
    size = max(map(len, trees))
    nodes = np.column_stack([np.resize(tree, size) for tree in trees])
    # A leaf leads to itself, so that shallow branches wait for the deep ones.
    own = np.arange(size)[:, None]
    sides = [np.where(nodes["is_leaf"], own, nodes[side]) for side in ("left", "right")]
    branches = node.tensor(np.vstack(sides).astype("i4"))
    columns = node.tensor(nodes["feature_idx"].astype("i4"))
    thresholds = node.tensor(nodes["num_threshold"])
    at = node("Expand", np.zeros(len(trees), "i4"), node("Shape", node("Gather", X, [0], axis=1)))
    # Gather, which copies slices, is several times slower than GatherElements on single numbers.
    for _ in range(nodes["depth"].max()):
        value = node("GatherElements", X, node("GatherElements", columns, at), axis=1)
        above = node("Greater", value, node("GatherElements", thresholds, at))
        side = node("Mul", node("Cast", above, to=TensorProto.INT32), np.int32(size))
        at = node("GatherElements", branches, node("Add", at, side))
    leaves = node("GatherElements", nodes["value"], at)
    return node("Gemm", leaves, np.ones((len(trees), 1)), baseline)
