"""The numbers behind a device's plots and its route, thinned to what a screen can show."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from airsill.core.arrays import Floats
from airsill.core.intervals import DOUBTED, Intervals
from airsill.core.quantities import quantity
from airsill.core.resample import resample
from airsill.core.units import Unit, unit_of
from airsill.engine.status import DeviceStatus
from airsill.exposure.limits import Limit
from airsill.models.prediction import Prediction
from airsill.web.api import POSITION, is_plotted, limit_row, shown, shown_unit

SPANS_S = {"1h": 3600, "3h": 3 * 3600, "8h": 8 * 3600, "24h": 24 * 3600}
POINTS, ROUTE_POINTS = 360, 720
# A point with less coverage is marked as a gap, so that averaging cannot hide an outage.
COVERED = 0.75


def plots(
    view: DeviceStatus,
    history: Callable[[float, float, Sequence[str]], Intervals],
    start: float,
    predictions: Sequence[Prediction],
    limits: Sequence[Limit],
) -> dict[str, Any]:
    """From `start` to the device's own time: a plot for each pollutant or modelled quantity."""
    names = [name for name in shown(view) if is_plotted(name, limits)]
    names = list(dict.fromkeys([*names, *(said.quantity for said in predictions)]))
    recent = history(start, view.time or start, list(dict.fromkeys([*names, *POSITION])))
    coarse, fine = _thinned(recent, POINTS), _thinned(recent, ROUTE_POINTS)
    units = {name: shown_unit(name, limits) for name in names}
    scales = {(limit.guideline, limit.quantity, limit.unit): limit.scale for limit in limits}
    found = [
        _measured(coarse, name, unit)
        | {
            "models": _modelled([p for p in predictions if p.quantity == name], unit),
            "limits": [
                limit_row(r) | {"at": r.limit * scales[r.guideline, name, r.unit] / unit.scale}
                for r in view.results
                if r.quantity == name
            ],
            "along_route": _rounded(fine.column(name) / unit.scale),
        }
        for name, unit in units.items()
    ]
    fixes = {name: np.round(fine.column(name), 5).tolist() for name in POSITION}
    route = {"start": fine.start, "step_s": fine.interval_s, **fixes}
    return {"start": coarse.start, "step_s": coarse.interval_s, "plots": found, "route": route}


def _thinned(intervals: Intervals, points: int) -> Intervals:
    step_s = math.ceil(len(intervals) / points) * intervals.interval_s
    return resample(intervals, step_s, intervals.end % step_s)


def _measured(intervals: Intervals, name: str, unit: Unit) -> dict[str, Any]:
    column = intervals.names.index(name)
    mean, coverage, peak = (array[:, column] for array in intervals.arrays[:3])
    return {
        "name": name,
        "label": quantity(name).label,
        "unit": unit.name,
        "mean": _rounded(mean / unit.scale),
        "peak": _rounded(peak / unit.scale),
        "gap": ((coverage < COVERED) | (intervals.flags[:, column] & DOUBTED > 0)).tolist(),
    }


def _modelled(predictions: Sequence[Prediction], unit: Unit) -> list[dict[str, Any]]:
    """For each model, rows of time, value, lower and upper bound."""
    models = []
    for model in dict.fromkeys(said.model for said in predictions):
        said = [p for p in predictions if p.model == model]
        # A value belongs to the middle of its interval, whose length shows in their spacing.
        half_s = min((b.time - a.time for a, b in pairwise(said)), default=0.0) / 2
        said = said[:: -math.ceil(len(said) / POINTS)][::-1]
        values = np.array([(p.predicted, p.lower, p.upper) for p in said], float)
        own = [unit_of(p.quantity, p.unit) if p.unit != unit.name else unit for p in said]
        stored = values * [[u.scale] for u in own] + [[u.offset] for u in own]
        rows = np.column_stack([[p.time + half_s for p in said], np.round(stored / unit.scale, 4)])
        models.append({"name": model, "kind": said[-1].kind, "rows": rows.tolist()})
    return models


def _rounded(values: Floats) -> Any:
    return np.round(values, 4).tolist()
