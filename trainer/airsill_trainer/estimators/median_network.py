"""Small networks that learn the median, which is the forecast with the least absolute error."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from airsill.core.arrays import Floats
from airsill_trainer.estimators.functions import Reals, chunks

# Weights as [network, neuron, input], and biases as [network, neuron, 1].
Layers = list[tuple[Reals, Reals]]

NETWORKS, WIDTHS = 4, (48, 24, 1)
BATCH = 256
# The fewest and the most batches that count as one pass over the rows.
EPOCH_STEPS = (10, 200)
RATE, DECAY = 0.01, 0.25
# Errors within this share of the mean absolute target count as squared, which steadies descent.
HUBER = 0.1


class MedianNetwork(RegressorMixin, BaseEstimator):
    """The mean of a few two-layer ReLU networks on `columns`, trained side by side with AdamW.

    scikit-learn's network has no absolute loss.
    """

    def __init__(self, columns: Sequence[int], epochs: int = 18, random_state: int = 0) -> None:
        self.columns = columns
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: Floats, y: Floats) -> Self:
        rng = np.random.default_rng(self.random_state)
        X = X.take(self.columns, axis=1)
        self.centre_ = X.mean(axis=0)
        self.spread_ = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
        middle = np.median(y)
        unit = np.abs(y - middle).mean() or 1.0
        Z = ((X - self.centre_) / self.spread_).astype(np.float32)
        target = ((y - middle) / unit).astype(np.float32)
        steps = int(self.epochs * np.clip(len(y) / BATCH, *EPOCH_STEPS))
        layers = _train(Z, target, steps, rng)
        *hidden, (weights, bias) = ((w.astype(float), b.astype(float)) for w, b in layers)
        self.layers_ = [*hidden, (weights * unit, bias * unit + middle)]
        return self

    def predict(self, X: Floats) -> Floats:
        Z = (X.take(self.columns, axis=1) - self.centre_) / self.spread_
        outputs = (_forward(self.layers_, Z[rows].T)[-1] for rows in chunks(len(Z), BATCH))
        return np.concatenate([output.mean(axis=0).ravel() for output in outputs])


def _forward(layers: Layers, Z: Reals) -> list[Reals]:
    """The input, as [column, row], and each layer's output, as [network, neuron, row]."""
    values = [Z]
    for number, (weights, bias) in enumerate(layers, 1):
        sums = weights @ values[-1]
        sums += bias
        values.append(sums if number == len(layers) else np.maximum(sums, 0, out=sums))
    return values


def _gradients(layers: Layers, Z: Reals, y: Reals) -> list[Reals]:
    *values, output = _forward(layers, Z)
    slope = ((output - y) / HUBER).clip(-1, 1)
    gradients: list[Reals] = []
    for (weights, _), below in zip(layers[::-1], values[::-1], strict=True):
        gradients = [slope @ below.mT, slope.sum(axis=2, keepdims=True), *gradients]
        if below is not Z:
            # With one output the two products are equal, and the plain one is quicker.
            slope = weights.mT * slope if weights.shape[1] == 1 else weights.mT @ slope
            slope *= below > 0
    return gradients


def _train(Z: Reals, y: Reals, steps: int, rng: np.random.Generator) -> Layers:
    layers: Layers = []
    for inputs, outputs in zip((Z.shape[1], *WIDTHS), WIDTHS, strict=False):
        # The last layer starts at zero, so an untrained network says the median.
        start = rng.standard_normal((NETWORKS, outputs, inputs), np.float32) * (outputs > 1)
        layers.append((start / inputs**0.5, np.zeros((NETWORKS, outputs, 1), np.float32)))
    parameters = [array for layer in layers for array in layer]
    means, squares = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    for step in range(1, steps + 1):
        rows = rng.integers(len(y), size=BATCH)
        rate = RATE * (1 - step / steps)
        gradients = _gradients(layers, Z.take(rows, axis=0).T, y[rows])
        for array, mean, square, gradient in zip(
            parameters, means, squares, gradients, strict=True
        ):
            # The small terms keep a dead neuron's averages from turning subnormal, which is slow.
            mean += 0.1 * (gradient - mean) + 1e-20
            square += 0.01 * (gradient * gradient - square) + 1e-14
            array *= 1 - rate * DECAY
            array -= rate * (1 - 0.99**step) ** 0.5 * mean / np.sqrt(square)
    return layers
