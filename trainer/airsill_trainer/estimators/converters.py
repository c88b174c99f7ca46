"""skl2onnx converters. Whatever the type of a graph's input, its arithmetic is float64."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from airsill_trainer.estimators.forms import Form, Gaussians, Hinge, Scaling, Sigmoids, Splines
from airsill_trainer.selection import TreeAnovaSelector

_MAX_EXPONENT = 300
# The opset from which a reduction's axes are an input, and no longer an attribute.
_AXES_AS_INPUT = {"ReduceSum": 13, "ReduceSumSquare": 18}


def register(regressors: Iterable[type]) -> None:
    """Teaches skl2onnx the selector, and regressors that keep their fit in `form_`."""
    for regressor in regressors:
        name = f"Airsill{regressor.__name__}"
        update_registered_converter(regressor, name, _regressor_shape, _convert_regressor)
    update_registered_converter(
        TreeAnovaSelector, "AirsillTreeAnovaSelector", _selector_shape, _convert_selector
    )


def register_pyearth(earth: type) -> None:
    """Teaches skl2onnx `pyearth.Earth`."""
    update_registered_converter(earth, "PyEarth", _regressor_shape, _convert_earth)


class _Graph:
    """Adds nodes for one operator. An operand is a tensor's name or a constant."""

    def __init__(self, scope: Any, container: Any) -> None:
        self.scope, self.container = scope, container

    def __call__(self, op: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        inputs = [item if isinstance(item, str) else self._constant(item) for item in operands]
        output = output or self.scope.get_unique_variable_name(op)
        name = self.scope.get_unique_operator_name(op)
        self.container.add_node(op, inputs, output, name=name, **attributes)
        return output

    def by_row(self, reduction: str, X: str) -> str:
        if self.container.target_opset < _AXES_AS_INPUT[reduction]:
            return self(reduction, X, axes=[1])
        return self(reduction, X, [1])

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), self.scope.get_unique_variable_name("constant")
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.container.add_initializer(name, kind, array.shape, array.ravel())
        return str(name)


def _regressor_shape(operator: Any) -> None:
    source = operator.inputs[0]
    kind = FloatTensorType if isinstance(source.type, FloatTensorType) else DoubleTensorType
    operator.outputs[0].type = kind([source.get_first_dimension(), 1])


def _selector_shape(operator: Any) -> None:
    source, kept = operator.inputs[0], int(operator.raw_operator.support_.sum())
    operator.outputs[0].type = type(source.type)([source.get_first_dimension(), kept])


def _convert_selector(scope: Any, operator: Any, container: Any) -> None:
    columns = np.flatnonzero(operator.raw_operator.support_)
    source, output = operator.inputs[0].full_name, operator.outputs[0].full_name
    _Graph(scope, container)("Gather", source, columns, axis=1, output=output)


def _convert_regressor(scope: Any, operator: Any, container: Any) -> None:
    _convert(_Graph(scope, container), operator, operator.raw_operator.form_)


def _convert_earth(scope: Any, operator: Any, container: Any) -> None:
    _convert(_Graph(scope, container), operator, _earth_splines(operator.raw_operator))


def _convert(node: _Graph, operator: Any, form: Form) -> None:
    # onnxruntime removes this cast from a float64 graph, but would keep one that ends it.
    X = node("Cast", operator.inputs[0].full_name, to=TensorProto.DOUBLE)
    match form:
        case Gaussians():
            y = _gaussians(node, X, form, operator.raw_operator.n_features_in_)
        case Sigmoids():
            y = _sigmoids(node, X, form, operator.raw_operator.n_features_in_)
        case Splines():
            y = _splines(node, X, form)
    if isinstance(operator.outputs[0].type, FloatTensorType):
        y = node("Cast", y, to=TensorProto.FLOAT)
    node("Identity", y, output=operator.outputs[0].full_name)


def _scaled(node: _Graph, X: str, scaling: Scaling, inputs: int) -> str:
    if len(scaling.columns) < inputs:
        X = node("Gather", X, scaling.columns, axis=1)
    return node("Mul", node("Sub", X, scaling.offset), scaling.factor)


def _gaussians(node: _Graph, X: str, form: Gaussians, inputs: int) -> str:
    """exp(-|z - c|²) is exp(2 z·c - |z|²) exp(-|c|²), and the second factor joins the weights."""
    Z, norms = _scaled(node, X, form.scaling, inputs), np.square(form.centres).sum(axis=1)
    exponents = node("Gemm", Z, 2 * form.centres.T, node.by_row("ReduceSumSquare", Z), beta=-1.0)
    # Whatever the input, the first factor peaks at exp(|c|²). A far centre's must not overflow.
    if (excess := np.maximum(norms - _MAX_EXPONENT, 0)).any():
        exponents = node("Sub", exponents, excess)
    terms = node("Mul", node("Exp", exponents), [form.weights * np.exp(excess - norms)])
    # This is quicker than a Gemm, whose float64 weights onnxruntime packs anew for each call.
    return node("Add", node.by_row("ReduceSum", terms), [[form.bias]])


def _sigmoids(node: _Graph, X: str, form: Sigmoids, inputs: int) -> str:
    sums = node("Gemm", _scaled(node, X, form.scaling, inputs), form.hidden, form.hidden_bias)
    return node("Gemm", node("Tanh", sums), [form.weights], [form.bias], transB=1)


def _splines(node: _Graph, X: str, form: Splines) -> str:
    # Short terms are padded with max(1, 0 * x), on a column that the model reads anyway.
    one = Hinge(next((term[0].column for term in form.terms if term), 0), 0.0, 0.0, 1.0)
    factors = []
    for depth in range(max(1, *map(len, form.terms))):
        hinges = [term[depth] if depth < len(term) else one for term in form.terms]
        columns, knots, signs, floors = zip(*hinges, strict=True)
        shifted = node("Sub", node("Gather", X, columns, axis=1), knots)
        factors.append(node("Max", node("Mul", shifted, signs), floors))
    values = reduce(lambda left, right: node("Mul", left, right), factors)
    return node("MatMul", values, form.weights[:, None])


def _earth_splines(earth: Any) -> Splines:
    """The unpruned terms of a fitted `pyearth.Earth`."""
    if len(earth.coef_) != 1:
        raise NotImplementedError("an Earth model with several targets is not supported")
    terms = []
    for function in earth.basis_.piter():
        term: list[Hinge] = []
        while (kind := type(function).__name__) != "ConstantBasisFunction":
            if kind == "HingeBasisFunction":
                sign = -1.0 if function.get_reverse() else 1.0
                term.append(Hinge(function.get_variable(), function.get_knot(), sign))
            elif kind == "LinearBasisFunction":
                term.append(Hinge(function.get_variable(), 0.0, 1.0, -np.inf))
            else:
                raise NotImplementedError("fit Earth with smooth=False and allow_missing=False")
            function = function.get_parent()
        terms.append(tuple(term))
    return Splines(tuple(terms), earth.coef_[0])
