"""The forward pass of MARS: adds the pair of hinges that lowers the squared error most.

Knots lie on a grid of each input's order statistics. The product of any vector with every
candidate hinge then follows from sums per bin, and each candidate's score is updated as terms
arrive, never recomputed. Scores are exact for the knots on the grid.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array

from airsill.core.arrays import Floats, Ints
from airsill_trainer.estimators.functions import Hinge, Term, chunks, product

KNOTS = 128
# So many of them are kept for each tail.
_TAIL_KNOTS = 12
# A column counts as new if this share of its squared norm lies outside the model.
_NEW = 1e-9
_CANCELLED = 0.01


class Basis(NamedTuple):
    """A least-squares problem, reduced: for any weights w the error is rss + |r w - qy|²."""

    terms: list[Term]
    r: Floats
    qy: Floats
    rss: float


def forward(X: Floats, y: Floats, max_degree: int, max_terms: int, min_gain: float) -> Basis:
    """Grows the model until it is full, or a step adds less than `min_gain` to R²."""
    search = _Search(X, y - y.mean(), max_degree, max_terms)
    search.add([()])
    total = search.rss
    while len(search.terms) < max_terms and search.rss > max(min_gain, 1e-14) * total:
        before = search.rss
        search.add(search.best())
        if before - search.rss <= min_gain * total:
            break
    size = len(search.terms)
    search.qy[0] += y.mean() * search.r[0, 0]
    return Basis(search.terms, search.r[:size, :size], search.qy[:size], search.rss)


def _tails(values: Floats) -> Floats:
    """Sums from each knot to the last."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _following(values: Floats) -> Floats:
    """The value at the next knot, and 0 after the last."""
    shifted = np.zeros_like(values)
    shifted[..., :-1] = values[..., 1:]
    return shifted


def _knots(x: Floats, inputs: int) -> Floats:
    """The minimum and then evenly spaced order statistics, closer in the tails; padded."""
    ordered, n = np.sort(x), len(x)
    min_span = max(int((2.9702 + np.log(inputs * n)) / 1.7329), 1)  # Friedman's equation 43
    step = max(min(min_span, n // 20), math.ceil(n / (KNOTS - 2 * _TAIL_KNOTS)), 1)
    tail = np.geomspace(min(8, step), step, _TAIL_KNOTS).astype(int) // min_span * min_span
    ranks = np.concatenate([np.arange(0, n, step), tail, n - 1 - tail]).clip(0, n - 1)
    knots = np.unique(ordered[ranks])
    return np.pad(knots, (0, KNOTS - len(knots)), constant_values=ordered[-1])


def _bins(x: Floats, knots: Floats) -> Ints:
    """The knot at or below each value. Real readings often lie on one, which saves work."""
    at_or_above = knots.searchsorted(x)
    return np.asarray(at_or_above - (knots[at_or_above.clip(max=KNOTS - 1)] != x))


class _Grid:
    """Products with max(0, x - knot) for every input and knot. Results end in [input, knot].

    `powers` and `squares` add a vector's entries into the bins between the knots, times 1 and
    the distance from the knot below, and times the square of that distance.
    """

    def __init__(self, knots: Floats, powers: csc_array, squares: csc_array) -> None:
        self.knots = knots
        self.gaps = np.diff(knots, append=knots[:, -1:])
        self.powers = powers
        self.squares = squares

    @classmethod
    def of(cls, X: Floats) -> Self:
        p = X.shape[1]
        knots = np.array([_knots(x, p) for x in X.T])
        bins = np.array([_bins(x, own) for x, own in zip(X.T, knots, strict=True)])
        # No hinge needs the plain sum of the first bin.
        counted = bins > 0
        bins += KNOTS * np.arange(p)[:, None]
        distances = X.T - knots.take(bins)
        both = np.vstack([bins, bins + knots.size])
        powers = _scatter(np.vstack([counted, distances]), both, 2 * knots.size)
        return cls(knots, powers, _scatter(np.square(distances), bins, knots.size))

    def only(self, rows: Ints) -> Self:
        """For vectors that are 0 in all other rows, and given without them."""
        return type(self)(self.knots, self.powers[:, rows], self.squares[:, rows])

    def rows_above(self) -> Floats:
        """How many rows are strictly above each knot."""
        entries = np.bincount(self.powers.indices, minlength=2 * self.knots.size)
        in_bin, off_its_knot = entries.reshape(2, *self.knots.shape)
        return np.asarray(_following(_tails(in_bin)) + off_its_knot)

    def sums(self, vectors: Floats) -> tuple[Floats, Floats]:
        """For each row of `vectors`: its sum from each knot on, and its product with the hinge."""
        binned = np.ascontiguousarray((self.powers @ vectors.T).T)
        plain, first = binned.reshape(-1, 2, *self.knots.shape).swapaxes(0, 1)
        above = _tails(plain)
        return above, _tails(first + self.gaps * _following(above))

    def squared(self, vector: Floats, above: Floats, hinged: Floats) -> Floats:
        """The product of a vector with each squared hinge, given its `sums`."""
        second = (self.squares @ vector).reshape(self.knots.shape)
        return _tails(second + self.gaps * (2 * _following(hinged) + self.gaps * _following(above)))


def _scatter(values: Floats, bins: Ints, size: int) -> csc_array:
    """The matrix that adds a vector's entry, times its column of `values`, into its `bins`."""
    starts = np.arange(0, values.size + 1, len(values), dtype=np.int32)
    entries = values.T.ravel(), bins.astype(np.int32).T.ravel(), starts
    matrix = csc_array(entries, shape=(size, values.shape[1]))
    matrix.eliminate_zeros()
    return matrix


class _Parent:
    """A term that may be multiplied by a hinge, and the running score of each such product.

    With h the part of a candidate that is outside the model, and l that of the candidate at the
    first knot (the input itself), it keeps h·h, h·l and h·y.
    """

    def __init__(self, term: Term, values: Floats, residual: Floats, q: Floats, grid: _Grid):
        self.term = term
        self.values = values
        # A hinge is 0 in about half of the rows, which add nothing to any sum.
        rows = np.flatnonzero(values)
        values, grid = values[rows], grid.only(rows)
        above, hinged = grid.sums(np.array([values**2, values * residual[rows]]))
        self.hh = grid.squared(values**2, above[0], hinged[0])
        self.hl = self.hh + (grid.knots - grid.knots[:, :1]) * hinged[0]
        self.hy = hinged[1]
        self.least = _NEW * self.hh
        # Friedman's equation 45. A product is given three times the margin, as in R's earth.
        end_span = int(7.32193 + np.log2(len(grid.knots))) * (3 if term else 1)
        end_span = max(min(end_span, len(residual) // 2 - 1), 1)
        rows_above = grid.rows_above()
        self.inner = (rows_above >= end_span) & (len(rows) - rows_above >= end_span)
        if term:
            # No input twice, nor one such as a rare category that would leave only a few rows.
            self.least[[hinge.column for hinge in term]] = np.inf
            self.least[rows_above[:, 0] < end_span] = np.inf
        # The residual lies outside the model already, so h·y needs no correction.
        self.remove(grid.sums(q.take(rows, axis=1) * values)[1], np.zeros(len(q)))

    def remove(self, hq: Floats, qy: Floats) -> None:
        """Takes out new directions q of the model, given their products with candidates and y."""
        self.hh -= np.square(hq).sum(axis=0)
        self.hl -= (hq * hq[..., :1]).sum(axis=0)
        self.hy -= (hq * qy[:, None, None]).sum(axis=0)

    def gains(self, pair: bool) -> Floats:
        """The fall in squared error from each pair of hinges, or else from the rising one alone."""
        ll = np.where(self.hh[:, :1] > self.least[:, :1], self.hh[:, :1], np.inf)
        linear = np.square(self.hy[:, :1]) / ll
        share = self.hl / ll * pair
        hh = self.hh - share * self.hl
        hy = self.hy - share * self.hy[:, :1]
        usable = self.inner & (hh > self.least)
        gains = np.where(usable, linear * pair + np.square(hy) / np.where(usable, hh, 1), 0)
        gains[:, :1] = linear
        return gains


class _Search:
    """The model so far, as an orthonormal basis q, and the parents of the next term."""

    def __init__(self, X: Floats, y: Floats, max_degree: int, max_terms: int) -> None:
        self.X = np.asfortranarray(X)  # It is read a column at a time.
        self.max_degree = max_degree
        self.grid = _Grid.of(self.X)
        self.terms: list[Term] = []
        self.parents: list[_Parent] = []
        self.q = np.empty((max_terms, len(y)))
        self.r = np.zeros((max_terms, max_terms))
        self.qy = np.zeros(max_terms)
        self.residual = y.copy()
        self.rss = float(y @ y)

    def best(self) -> list[Term]:
        """The next terms: a mirrored pair of hinges, or a linear factor, times a parent."""
        pair = len(self.terms) + 2 <= len(self.q)
        gains = np.array([parent.gains(pair) for parent in self.parents])
        index, column, position = map(int, np.unravel_index(gains.argmax(), gains.shape))
        if gains[index, column, position] <= 0:
            return []
        term = self.parents[index].term
        knot = float(self.grid.knots[column, position])
        if gains[index, column, 0] >= (1 - _NEW) * gains[index, column, position]:
            return [(*term, Hinge(column, float(self.grid.knots[column, 0]), 1.0, -np.inf))]
        return [(*term, Hinge(column, knot, sign)) for sign in (1.0, -1.0)[: 1 + pair]]

    def add(self, terms: list[Term]) -> None:
        """Adds those terms that are not already combinations of the others."""
        start = len(self.terms)
        for term in terms:
            self._orthogonalise(term)
        stop = len(self.terms)
        if stop in (start, len(self.q)):
            return
        self._update(self.q[start:stop], self.qy[start:stop])
        for term in self.terms[start:]:
            if len(term) < self.max_degree:
                values = product(term, self.X)
                self.parents.append(_Parent(term, values, self.residual, self.q[:stop], self.grid))

    def _orthogonalise(self, term: Term) -> None:
        size = len(self.terms)
        values = product(term, self.X)
        norm, inside = values @ values, np.zeros(size)
        for _ in range(2):
            overlap = self.q[:size] @ values
            values -= overlap @ self.q[:size]
            inside += overlap
            outside = values @ values
            # Gram-Schmidt needs its second round only where the first cancels nearly everything.
            if outside > _CANCELLED * norm:
                break
        if outside <= _NEW * norm / 2:
            return
        self.terms.append(term)
        self.r[: size + 1, size] = [*inside, np.sqrt(outside)]
        self.q[size] = values / np.sqrt(outside)
        self.qy[size] = self.q[size] @ self.residual
        self.residual -= self.qy[size] * self.q[size]
        self.rss = float(self.residual @ self.residual)

    def _update(self, q: Floats, qy: Floats) -> None:
        """Takes new directions of the model out of every parent's candidates."""
        # A few parents at a time share one pass over the rows, in bounded memory.
        for group in chunks(len(self.parents), 16):
            parents = self.parents[group]
            vectors = np.array([parent.values * q for parent in parents])
            _, hinged = self.grid.sums(vectors.reshape(-1, len(self.X)))
            for parent, hq in zip(parents, np.split(hinged, len(parents)), strict=True):
                parent.remove(hq, qy)
