"""Gradient training of a network with one hidden layer.

A network is one flat vector: each hidden neuron's input weights and bias, then the output's
weights and bias. Inputs are float32, one row per input and a last row of ones. The trainers yield
ever better networks, and `Problem.stop_early` decides which to keep.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from airsill.core.arrays import Floats, Ints
from airsill_trainer.estimators.base import SEARCH_ROWS, hold_out, spread, thin
from airsill_trainer.estimators.functions import Reals, Scaling, Sigmoids, chunks
from airsill_trainer.metrics import rmse

GOAL = 0.001
"""The mean squared error, on the standardised target, at which the bus paper stops training."""

_PATIENCE = 12
# A mild pull toward zero. Huge weights that cancel on the training rows would not on others.
_DECAY = 0.1


class Rows(NamedTuple):
    inputs: Reals
    target: Reals

    def take(self, rows: Ints | slice) -> "Rows":
        return Rows(np.ascontiguousarray(self.inputs[:, rows]), self.target[rows])


class Kept(NamedTuple):
    """A network, the steps that led to it, and its held-out RMSE in the target's unit."""

    network: Reals
    step: int
    rmse: float


def size(inputs: Reals, neurons: int) -> int:
    """The number of weights in a network."""
    return neurons * (len(inputs) + 1) + 1


def layers(networks: Reals, inputs: Reals) -> tuple[Reals, Reals, Reals]:
    """The hidden weights, output weights and output bias of a network, or of each row of them."""
    neurons = networks.shape[-1] // (len(inputs) + 1)
    hidden = networks[..., : -neurons - 1].reshape(*networks.shape[:-1], neurons, len(inputs))
    return hidden, networks[..., -neurons - 1 : -1], networks[..., -1:]


def errors(networks: Reals, rows: Rows) -> Reals:
    """Output less target on each row, for a network or for each of several."""
    hidden, weights, bias = layers(networks.astype(np.float32, copy=False), rows.inputs)
    neurons = hidden.reshape(-1, len(rows.inputs)) @ rows.inputs
    np.tanh(neurons, out=neurons)
    outputs: Reals = (weights[..., None, :] @ neurons.reshape(*weights.shape, -1))[..., 0, :]
    outputs += bias
    outputs -= rows.target
    return outputs


def _jacobian(network: Reals, inputs: Reals) -> Reals:
    """The derivative of the output by each weight (down) on each row (across)."""
    hidden, weights, _ = layers(network.astype(np.float32), inputs)
    neurons = np.tanh(hidden @ inputs)
    slopes = (1 - np.square(neurons)) * weights[:, None]
    return np.vstack([(slopes[:, None] * inputs).reshape(hidden.size, -1), neurons, inputs[-1]])


def initial(inputs: Reals, neurons: int, rng: np.random.Generator) -> Reals:
    """A random network whose neurons start on their slopes, spread over the data."""
    network = rng.normal(0, 0.1, size(inputs, neurons))
    hidden, _, _ = layers(network, inputs)
    hidden *= 10 / np.sqrt(len(inputs))
    hidden[:, -1] = rng.uniform(-1, 1, neurons) - hidden[:, :-1] @ inputs[:-1].mean(axis=1)
    return network


def levenberg_marquardt(network: Reals, rows: Rows, steps: int = 150) -> Iterator[Reals]:
    """Damped Gauss-Newton steps, until they no longer lower the error."""

    def loss(weights: Reals) -> float:
        squares = np.square(errors(weights, rows)).sum(dtype=np.float64)
        return float(squares + _DECAY * weights @ weights)

    identity = np.eye(len(network))
    damping = 0.01 * len(rows.target)
    current = loss(network)
    for _ in range(steps):
        yield network
        curvature = _DECAY * identity
        slope = _DECAY * network
        for part in map(rows.take, chunks(len(rows.target))):
            jacobian = _jacobian(network, part.inputs)
            curvature += jacobian @ jacobian.T
            slope += jacobian @ errors(network, part)
        for _ in range(20):
            _, step, failed = lapack.dposv(curvature + damping * identity, slope)
            if not failed and (trial := loss(network - step)) < current:
                break
            damping *= 4
        else:
            return
        network = network - step
        current = trial
        damping = damping / 3


def backpropagate(network: Reals, rows: Rows, rng: np.random.Generator) -> Iterator[Reals]:
    """Adam steps of falling size on batches of 128 rows, until the error reaches `GOAL`."""
    momentum = np.zeros_like(network)
    power = np.zeros_like(network)
    steps = min(max(10 * len(rows.target), 500), 5000)
    for step in range(1, steps + 1):
        batch = rows.take(rng.integers(len(rows.target), size=128))
        slope = _jacobian(network, batch.inputs) @ errors(network, batch) / 128
        momentum += 0.1 * (slope - momentum)
        power += max(0.01, 1 / step) * (np.square(slope) - power)
        network = network - 0.03 * (1 - step / steps) * momentum / (np.sqrt(power) + 1e-8)
        if step % (steps // 20) == 0:
            yield network
            if rmse(errors(network, rows)) ** 2 <= GOAL:
                return


@dataclass(frozen=True)
class Problem:
    """Scaled rows to train on and to judge by, and the way back to the target's unit."""

    scaling: Scaling
    middle: float
    unit: float
    train: Rows
    held: Rows

    @classmethod
    def of(
        cls, X: Floats, y: Floats, scaling: Scaling, validation: float, rng: np.random.Generator
    ) -> Self:
        middle, unit = float(y.mean()), spread(y)

        def scaled(rows: Ints) -> Rows:
            rows = thin(rows, SEARCH_ROWS, rng)
            inputs = np.vstack([scaling(X[rows]).T, np.ones(len(rows))])
            target = (y[rows] - middle) / unit
            return Rows(inputs.astype(np.float32, order="C"), target.astype(np.float32))

        return cls(scaling, middle, unit, *map(scaled, hold_out(len(y), validation)))

    def stop_early(self, networks: Iterator[Reals], enough: float = np.inf) -> Kept:
        """The network that does best on the held-out rows.

        Judging begins with the first whose RMSE on the training rows is at most `enough`.
        """
        judging = False
        for step, network in enumerate(networks):
            found = Kept(network, step, rmse(errors(network, self.held)) * self.unit)
            if not judging:
                best = found
                judging = rmse(errors(network, self.train)) <= enough
            elif found.rmse < best.rmse:
                best = found
            elif step - best.step == _PATIENCE:
                break
        return best

    def function(self, network: Reals) -> Sigmoids:
        parts = layers(network, self.train.inputs)
        hidden, weights, bias = (part.astype(np.float64) for part in parts)
        # A constant target has no spread to learn, so what is left in the weights is noise.
        unit = self.unit * bool(self.train.target.any() or self.held.target.any())
        offset = self.middle + float(bias[0]) * unit
        return Sigmoids(self.scaling, hidden[:, :-1].T, hidden[:, -1], weights * unit, offset)
