"""ε-SVR with a Gaussian kernel, by ADMM: every step is a ridge regression with the same matrix.

The regression runs in the span of a few centres, picked by randomly pivoted Cholesky, for many
(C, ε) at once. Where those centres prove too few it takes more, or every row of a small table.
Where they suffice, a final model sheds those that hardly matter.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack, solve_triangular

from airsill.core.arrays import Floats, Ints
from airsill_trainer.estimators.base import spread, thin
from airsill_trainer.estimators.functions import Gaussians, Reals, Scaling, chunks, gaussian

CENTRES = 1024
"""The number of centres that a fit tries first."""

_MOST_CENTRES = 4096
_EXACT_ROWS = 8192
_MAX_FEATURES = 150_000_000  # 600 MB
_BLOCK = 128
# Centres are picked from so many rows for each.
_POOL = 8
# A row whose kernel the centres explain this well adds nothing as a centre.
_EXPLAINED = 1e-9
# Centres suffice when their later half removes less than this share of the squared error. Test
# RMSE is then within about a quarter of that share of the exact solution's.
_ENOUGH = 0.03
# Pruning moves the fitted values, in root mean square, by at most this share of the median error.
_PRUNING = 0.1
_MAX_STEPS = 1000
_TOLERANCE = 2e-3
_RELAXATION = 1.7


def solve(
    X: Floats,
    y: Floats,
    scaling: Scaling,
    cells: Sequence[tuple[float, float]],
    max_centres: int | None,
    rng: np.random.Generator,
    prune: bool = False,
) -> list[Gaussians]:
    """One model for each (C, ε), with the kernel exp(-|z - z'|²) on z = scaling(X).

    Where the features of all rows would not fit in 600 MB, a random sample stands for them.
    `prune` is for a single cell, since several share their centres.
    """
    rows = thin(np.arange(len(X)), _MAX_FEATURES // CENTRES, rng)
    Z = scaling(X[rows])
    middle = float(y.mean())
    unit = spread(y)
    target = ((y[rows] - middle) / unit).astype(np.float32)
    costs, epsilons = np.array(cells, dtype=float).T / unit
    costs *= len(X) / len(rows)
    exact = len(Z) <= min(_EXACT_ROWS, max_centres or len(Z))
    most = len(Z) if exact else min(max_centres or _MOST_CENTRES, _MAX_FEATURES // len(Z))
    size = min(CENTRES, most)
    while True:
        ridge = _Exact(Z) if exact and size > CENTRES else _LowRank(Z, size, rng)
        residuals = _admm(ridge, target, costs, epsilons)
        if size == most or len(ridge.centres) < size:
            break
        assert isinstance(ridge, _LowRank)
        if (ridge.later_gain() <= _ENOUGH * np.square(residuals).sum(axis=1)).all():
            break
        size = most if exact else min(2 * size, most)
        del ridge
    # A fit with fewer centres is quick already, and one with more has none to spare.
    if prune and isinstance(ridge, _LowRank) and len(ridge.centres) == CENTRES:
        ridge.prune(len(Z) * (_PRUNING * float(np.median(np.abs(residuals)))) ** 2)
    return [
        Gaussians(scaling, ridge.centres, weights * unit, middle + float(bias) * unit)
        for weights, bias in zip(*ridge.solution(), strict=True)
    ]


def _admm(ridge: "_LowRank | _Exact", y: Reals, costs: Floats, epsilons: Floats) -> Reals:
    """Minimises |f|²/2 + C Σ max(0, |y - f - b| - ε), and leaves the solutions in `ridge`.

    Arrays have a row for each (C, ε). Returns the residuals.
    """
    tube = epsilons[:, None].astype(np.float32)
    # `state` is the residual plus the scaled dual, and `reach` is C over ADMM's penalty.
    state = np.zeros((len(costs), len(y)), np.float32)
    residuals, reach = np.tile(y, (len(costs), 1)), 0.3
    ridge.penalise(reach / costs)
    for step in range(1, _MAX_STEPS):
        dual = (state - state.clip(-tube, tube)).clip(-reach, reach)
        typical = float(np.abs(residuals).mean()) + 1e-4
        # Convergence is fastest when `reach` is about the size of a residual.
        ratio = typical / reach
        if step in (4, 8, 16, 32, 64) and not 0.4 < ratio < 2.5:
            state += dual * (ratio - 1)
            dual, reach = dual * ratio, reach * ratio
            ridge.penalise(reach / costs)
        residuals = y - ridge.fit(y - state + 2 * dual)
        change = residuals - state + dual
        state += _RELAXATION * change
        if step > 8 and np.square(change).mean(axis=1).max() <= (_TOLERANCE * typical) ** 2:
            break
    return residuals


class _LowRank:
    """Ridge regression on centred features whose products approximate the kernel.

    Whitening needs float64. Its result is well scaled, so the steps can run in float32.
    """

    def __init__(self, Z: Floats, size: int, rng: np.random.Generator) -> None:
        pool = Z[thin(np.arange(len(Z)), min(_POOL * size, _EXACT_ROWS), rng)]
        self.centres, factor = _pick_centres(pool, size, rng)
        self.whiten, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
        self.features = np.empty((len(Z), len(self.centres)), np.float32)
        for rows in chunks(len(Z)):
            kernel = gaussian(Z[rows], self.centres).T
            self.features[rows] = blas.dtrmm(1.0, self.whiten, kernel, lower=1, overwrite_b=1).T
        self.means = self.features.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.features -= self.means
        self.gram = np.zeros_like(self.whiten)
        for rows in chunks(len(Z), 8192):
            self.gram += self.features[rows].T @ self.features[rows]
        self.w: Floats = np.zeros((1, len(self.centres)))
        self.centred: Reals = np.zeros((1, len(Z)), np.float32)

    def penalise(self, penalties: Floats) -> None:
        """Sets the ridge penalty of each cell."""
        self.penalties = penalties
        # The added share outweighs float32's rounding. It slows a step, but moves no solution.
        diagonal = 1e-6 * self.gram.diagonal()
        self.factors = {
            penalty: cholesky(self.gram + np.diag(diagonal + penalty), overwrite_a=True)
            for penalty in set(penalties)
        }

    def fit(self, targets: Reals) -> Reals:
        """The fitted values. Solving for the change in weights corrects earlier rounding."""
        self.bias = targets.mean(axis=1, keepdims=True)
        slope = (targets - self.bias - self.centred) @ self.features
        steps = slope - self.penalties[:, None] * self.w
        for penalty, factor in self.factors.items():
            cells = self.penalties == penalty
            steps[cells] = cho_solve((factor, False), steps[cells].T, check_finite=False).T
        self.w = self.w + steps
        self.centred = self.w.astype(np.float32) @ self.features.T
        fitted: Reals = self.centred + self.bias
        return fitted

    def later_gain(self) -> Floats:
        """The rise in each cell's penalised error without the later half of the centres."""
        half = len(self.centres) // 2
        pairs = zip(self.penalties, self.w, strict=True)
        return np.array([np.square(self.factors[key][half:] @ w).sum() for key, w in pairs])

    def prune(self, budget: float) -> None:
        """Drops up to half of one cell's centres, and lets the others make up for them.

        The squared change in the fitted values, summed and penalised, stays within `budget`.
        """
        factor = self.factors[self.penalties.item()]
        # In these coordinates the change is a distance, and a centre's weight a dot product.
        normals = solve_triangular(factor, self.whiten, trans="T").T
        point, kept = _project(factor @ self.w[0], normals, budget)
        self.w = solve_triangular(factor, point)[None]
        self.centres = self.centres[kept]
        self.whiten = self.whiten[:, kept]

    def solution(self) -> tuple[Floats, Floats]:
        """Each cell's weights on the centres, and its bias."""
        return self.w @ self.whiten, self.bias[:, 0] - self.w @ self.means


class _Exact:
    """Ridge regression on the whole kernel, with `_LowRank`'s methods, for one cell."""

    def __init__(self, Z: Floats) -> None:
        self.centres = Z
        self.factor: Floats | None = None

    def penalise(self, penalties: Floats) -> None:
        # The floor keeps the kernel of repeated rows definite under an enormous C.
        self.penalty = max(penalties.item(), 1e-10)
        self.factor = None  # frees the old one before the new one is built
        kernel = gaussian(self.centres, self.centres)
        np.fill_diagonal(kernel, 1 + self.penalty)
        self.factor = cholesky(kernel.T, overwrite_a=True, check_finite=False)
        self.ones = self._solve(np.ones(len(kernel)))

    def _solve(self, vector: Reals) -> Reals:
        solved: Reals = blas.dtrsv(self.factor, blas.dtrsv(self.factor, vector, trans=1))
        return solved

    def fit(self, targets: Reals) -> Reals:
        weights = self._solve(targets[0])
        # The bias is free, so the weights must sum to zero.
        self.bias = weights.sum() / self.ones.sum()
        self.weights = weights - self.bias * self.ones
        fitted: Reals = targets - self.penalty * self.weights
        return fitted

    def solution(self) -> tuple[Floats, Floats]:
        return self.weights[None], np.array([self.bias])


def _project(point: Floats, normals: Floats, budget: float) -> tuple[Floats, Ints]:
    """Moves a point onto the nearest plane through 0, then within that onto the next, and so on.

    It stops at half of the planes, or within a squared distance of `budget` from its start.
    Returns the point, and the planes that it has not reached.
    """
    offsets = normals @ point
    lengths = np.square(normals).sum(axis=1)
    moves = np.empty((len(normals) // 2, len(point)))
    left = np.arange(len(normals))
    for done in range(len(moves)):
        nearest = left[np.argmax(lengths[left] / (np.square(offsets[left]) + 1e-100))]
        move = normals[nearest]
        for _ in range(2):  # the second pass removes the rounding of the first
            move = move - moves[:done] @ move @ moves[:done]
        moves[done] = move = move / np.linalg.norm(move)
        distance = point @ move
        budget = budget - distance**2
        if budget < 0:
            break
        point = point - distance * move
        left = left[left != nearest]
        overlaps = normals @ move
        offsets -= distance * overlaps
        lengths -= np.square(overlaps)
    return point, left


def _pick_centres(Z: Floats, most: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Rows drawn by how badly the earlier ones explain them, and their kernel's Cholesky factor."""
    most = min(most, len(Z))
    factor = np.empty((most, len(Z)))
    unexplained = np.ones(len(Z))
    chosen: list[int] = []
    while len(chosen) < most:
        size = len(chosen)
        left = np.flatnonzero(unexplained > _EXPLAINED)
        if not left.size:
            break
        odds = unexplained[left] / unexplained[left].sum()
        drawn = rng.choice(left, min(_BLOCK, most - size, len(left)), replace=False, p=odds)
        block = gaussian(Z[drawn], Z) - factor[:size, drawn].T @ factor[:size]
        corner, order, rank, _ = lapack.dpstrf(block[:, drawn], tol=_EXPLAINED / 2, lower=True)
        kept = order[:rank] - 1
        factor[size : size + rank] = solve_triangular(corner[:rank, :rank], block[kept], lower=True)
        unexplained -= np.square(factor[size : size + rank]).sum(axis=0)
        unexplained[drawn] = 0
        chosen.extend(drawn[kept])
    return Z[chosen], np.tril(factor[: len(chosen), chosen].T)
