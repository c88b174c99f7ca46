"""The values and intervals that an agent would have given over the test rows."""

import numpy as np
from msgspec import structs

from airsill.core.arrays import Ints
from airsill.models.model import Model, ModelAnswer
from airsill.models.tracking import PredictionState
from airsill_trainer.evaluation.gate import outages
from airsill_trainer.evaluation.results import Entry
from airsill_trainer.training.design_matrix import DesignMatrix

# An estimate's sensor is hidden in one stretch of so many.
OUT_ONE_IN = 4


def as_followed(entry: Entry, model: Model, matrix: DesignMatrix, rows: Ints) -> Entry:
    """The entry, with `followed`, `lower` and `upper`."""
    outputs = model.run(matrix.X[rows])
    known = matrix.present(rows)
    if model.manifest.correction:
        known[outages(matrix, rows)[0] % OUT_ONE_IN == OUT_ONE_IN - 1] = np.nan
    times = matrix.times[rows] - matrix.horizon_s
    table = np.column_stack([times, outputs["predicted"], known, outputs["beyond"]])
    bands = np.empty((len(rows), 3))
    for device in np.unique(matrix.devices[rows]):
        own = matrix.devices[rows] == device
        answers = (
            ModelAnswer(time, predicted, observed, beyond=beyond)
            for time, predicted, observed, beyond in table[own].tolist()
        )
        said, _ = PredictionState("", "", "").follow(model.manifest, answers)
        bands[own] = [(each.predicted, each.lower, each.upper) for each in said]
    return structs.replace(entry, followed=bands[:, 0], lower=bands[:, 1], upper=bands[:, 2])
