"""Averages of arrays with gaps. Where there is nothing to average they are NaN, with no warning."""

import numpy as np

from airsill.core.arrays import Bools, Floats, Ints


def mean(values: Floats, axis: int | None = None, fewest: int = 1) -> Floats:
    count = np.isfinite(values).sum(axis)
    return np.asarray(np.nansum(values, axis) / np.where(count >= fewest, count, np.nan))


def median(values: Floats, axis: int | None = None) -> Floats:
    along = values.ravel() if axis is None else np.moveaxis(values, axis, 0)
    if not len(along):
        return np.full(along.shape[1:], np.nan)
    count = np.isfinite(along).sum(axis=0)
    ordered = np.sort(along, axis=0)
    return np.asarray(
        (_at(ordered, (count - 1)[None] // 2) + _at(ordered, count[None] // 2))[0] / 2
    )


def median_of_others(values: Floats, counted: Bools, fewest: int) -> Floats:
    """For each row: the median of the other rows' `counted` values, if there are the `fewest`."""
    pool = np.where(counted, values, np.nan)
    order = pool.argsort(axis=0)
    ordered = np.take_along_axis(pool, order, axis=0)
    is_in = np.isfinite(pool)
    own_place = np.where(is_in, order.argsort(axis=0), len(pool))
    others = is_in.sum(axis=0) - is_in
    middle = [
        _at(ordered, place + (place >= own_place)) for place in ((others - 1) // 2, others // 2)
    ]
    return np.where(others >= fewest, (middle[0] + middle[1]) / 2, np.nan)


def means_by(groups: Ints, values: Floats, size: int = 0) -> Floats:
    """For each group from 0 up to the highest, or up to `size`."""
    known = np.isfinite(values)
    counts = np.bincount(groups.ravel(), known.ravel(), size)
    totals = np.bincount(groups.ravel(), np.where(known, values, 0).ravel(), size)
    return totals / np.where(counts > 0, counts, np.nan)


def group_means(values: Floats, groups: Ints, size: int) -> Floats:
    """By row, and by group from 0 up to `size`."""
    places = np.arange(len(values))[:, None] * size + groups
    return means_by(places, values, len(values) * size).reshape(len(values), size)


def _at(ordered: Floats, places: Ints) -> Floats:
    return np.take_along_axis(ordered, np.clip(places, 0, len(ordered) - 1), axis=0)
