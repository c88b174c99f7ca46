"""One trained model: intervals in, a value or a reason for abstaining out."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import Intervals
from airsill.core.time import format_duration, time_zone
from airsill.errors import InputError
from airsill.models import features
from airsill.models.manifest import Input, Manifest

# Bounds the memory of a kernel model, which holds rows × centres at once.
BATCH_ROWS = 512
PROBABILITY_TOLERANCE = 1e-6
MISSING = "is missing or stale"
# From rows of features to each of a graph's outputs, by name.
Graph = Callable[[Floats], dict[str, Floats]]


class ModelAnswer(Struct, frozen=True, gc=False):
    """What a model says from the interval at `time`, and what was measured in it.

    Values are in the model's unit. `predicted` is NaN exactly where there is a reason.
    """

    time: float
    predicted: float
    observed: float
    reason: str = ""
    probability: float = math.nan
    # How far its inputs lie beyond their training range, as a share of that range.
    beyond: float = 0.0
    # The share of an estimate's neighbours that had no value.
    unheard: float = 0.0

    @property
    def widening(self) -> float:
        """The factor by which its interval is wider than usual."""
        return 1 + 4 * self.beyond + self.unheard


class Model:
    """A manifest and the function that runs its graph, checked against the test vectors."""

    def __init__(self, manifest: Manifest, graph: Graph, further: Sequence["Model"] = ()) -> None:
        self.manifest = manifest
        self._graph = graph
        self._further = further
        self._zone = time_zone(manifest.zone)
        self._check_vectors()

    def horizons(self, name: str) -> dict[str, "Model"]:
        """Itself as `name`, and the model of each longer horizon as in `name@6h`."""
        ahead = {format_duration(model.manifest.horizon_s): model for model in self._further}
        return {name: self} | {f"{name}@{horizon}": model for horizon, model in ahead.items()}

    def run(self, rows: Floats) -> dict[str, Floats]:
        """`predicted`, `probability` and `beyond` for each row of features."""
        outputs = {name: np.full(len(rows), np.nan) for name in ("predicted", "probability")}
        outputs["beyond"] = np.zeros(len(rows))
        for first in range(0, len(rows), BATCH_ROWS):
            batch = slice(first, first + BATCH_ROWS)
            for name, values in self._graph(rows[batch]).items():
                outputs[name][batch] = values
        return outputs

    def answer(
        self, intervals: Intervals, first: int, neighbours: Mapping[str, Intervals]
    ) -> list[ModelAnswer]:
        """An answer for each row from `first` on. All intervals are on the model's own grid."""
        about = self.manifest
        columns = features.measured(intervals, about.units)
        nearby = {name: np.full(len(intervals), np.nan) for name in about.neighbours}
        for name in nearby.keys() & neighbours.keys():
            nearby[name] = features.of_neighbour(neighbours[name], about.target, intervals)
        times = intervals.times
        rows = features.compute(
            about.features, columns, about.units, times + about.horizon_s, self._zone, nearby
        )[first:]
        reasons = self._reasons(columns, len(intervals))[first:]
        unheard = np.zeros(len(rows))
        if nearby and not about.horizon_s:
            unheard = np.isnan(list(nearby.values())).mean(axis=0)[first:]
            if not about.inputs:
                reasons[unheard == 1] = f"every neighbour's {about.target} {MISSING}"
        able = reasons == ""
        said = np.full((3, len(rows)), np.nan)
        outputs = self.run(rows[able])
        said[:, able] = [outputs[name] for name in ("predicted", "probability", "beyond")]
        predicted, probability, beyond = said
        reasons[able & ~np.isfinite(predicted)] = "the model gave no finite value"
        observed = features.in_unit(columns[about.target][first:], about.units[about.target])
        fields = (times[first:], predicted, observed, reasons, probability, beyond, unheard)
        return list(map(ModelAnswer, *(field.tolist() for field in fields)))

    def _check_vectors(self) -> None:
        about = self.manifest
        found = self.run(np.array([vector.features for vector in about.vectors], dtype=np.float64))
        checks = [("predicted", about.tolerance, about.unit)]
        if about.above:
            checks.append(("probability", PROBABILITY_TOLERANCE, "in probability"))
        for name, tolerance, unit in checks:
            error = np.abs(found[name] - [getattr(one, name) for one in about.vectors]).max()
            if not error <= tolerance:
                raise InputError(
                    f"model.onnx misses its test vectors by {error:.3g} {unit}. "
                    "Try another release of onnxruntime, or train the model again."
                )

    def _reasons(self, columns: features.Columns, rows: int) -> np.ndarray:
        reasons = np.full(rows, "", dtype=object)
        for needed in reversed(self.manifest.inputs):
            values = columns[needed.name]
            if needed.name == self.manifest.target and not self.manifest.horizon_s:
                values = self._latest_lag(values)
            far = _is_far(needed, values)
            reasons[far] = f"{needed.name} is far outside the range that the model was trained on"
            if needed.required:
                reasons[np.isnan(values)] = f"{needed.name} {MISSING}"
        return reasons

    def _latest_lag(self, target: Floats) -> Floats:
        """An estimate reads its own target only as it was earlier, and is judged on that."""
        lags = [f.steps for f in self.manifest.features if self.manifest.target in f.reads]
        return features.lag(target, min(lags))


def _is_far(needed: Input, values: Floats) -> Bools:
    """Outside the training range by more than its width."""
    ends = np.array([needed.low, needed.high])
    if needed.logged and needed.high > 0:
        ends, values = np.log1p(ends.clip(min=0)), np.log1p(values.clip(min=0))
    low, high = ends.tolist()
    span = high - low
    return np.asarray((values < low - span) | (values > high + span))
