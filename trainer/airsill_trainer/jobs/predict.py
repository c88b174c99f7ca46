"""A bundle run over a whole recording, by the agent's own code."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import compress
from pathlib import Path
from typing import Any

from msgspec import Struct

from airsill.alerts import drift
from airsill.alerts.state import DeviceAlerts
from airsill.core.intervals import Intervals
from airsill.core.time import format_duration, iso, time_zone
from airsill.errors import InputError
from airsill.intervals.averaging import to_intervals
from airsill.models.manifest import Manifest
from airsill.models.model import Model
from airsill.models.prediction import Prediction
from airsill.models.tracking import PredictionState
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, read_recording
from airsill_trainer.datasets.recording import Recording
from airsill_trainer.jobs.stations import read_with_neighbours
from airsill_trainer.training.design_matrix import is_fine_enough

# Features take many times the memory of the intervals, so they are made in stretches.
ROWS_PER_STEP = 16_384


class PredictionRun(Struct, frozen=True):
    """The predictions that have a value, by horizon. `notes` tell of abstentions and drift."""

    predictions: list[Prediction]
    notes: list[str]


def predict_sources(
    model: Model, name: str, sources: Sequence[Source], options: FileOptions
) -> PredictionRun:
    if model.manifest.neighbours:
        return predict_recording(model, name, *read_with_neighbours(sources, options))
    return predict_recording(model, name, read_recording(sources, options))


def predict_recording(
    model: Model, name: str, recording: Recording, others: Sequence[Recording] = ()
) -> PredictionRun:
    """Of the `others`, the model reads those that were its neighbours in training."""
    about = model.manifest
    if recording.device in about.neighbours:
        raise InputError(
            f"{recording.device} is one of the model's neighbours, so its {about.target} is an "
            "input. Name the device that the model was trained for, with --station."
        )
    coarse = _coarse_rows(about, recording)
    grid = to_intervals(recording.blocks, about.interval_s, about.offset_s)
    neighbours = {
        each.device: to_intervals(each.blocks, about.interval_s, about.offset_s)
        for each in others
        if each.device in about.neighbours
    }
    first, *further = (
        _run(part, PredictionState(recording.device, part_name, about.version), grid, neighbours)
        for part_name, part in model.horizons(name).items()
    )
    if not first.predictions:
        needed = ", ".join(each.name for each in about.inputs if each.required) or "its neighbours"
        raise InputError(
            f"{recording.device}: {' '.join(first.notes)} The model needs {needed}. "
            "`airsill inspect` shows what was read; --column and --unit correct it."
        )
    notes = first.notes + _other_inputs(about, grid.names) + coarse
    if absent := [name for name in about.neighbours if name not in neighbours]:
        notes.append(f"Neighbours that are not in the data: {', '.join(absent)}.")
    if recording.zone.key != about.zone:
        notes.append(
            f"The data was read in {recording.zone.key} and the model was trained in {about.zone}. "
            "If its times have no offset, check --timezone."
        )
    notes += _cautions(about, first.predictions)
    return PredictionRun([each for run in (first, *further) for each in run.predictions], notes)


def table(about: Manifest, predictions: Sequence[Prediction]) -> dict[str, list[Any]]:
    """The columns of `airsill predict`, with `time` in epoch seconds."""
    names = ["time", "predicted", "lower", "upper"]
    if any(part.above for part in (about, *about.further)):
        names.append("probability")
    if about.further:
        names.append("horizon_s")
    columns = {name: [getattr(each, name) for each in predictions] for name in names}
    if about.trained:
        columns["in_training"] = [_in_training(about, each) for each in predictions]
        columns["beyond_range"] = [each.beyond_range for each in predictions]
    return columns


def _run(
    model: Model, track: PredictionState, grid: Intervals, neighbours: Mapping[str, Intervals]
) -> PredictionRun:
    about, alerts = model.manifest, DeviceAlerts()
    lookback = round(about.history_s / about.interval_s)
    predictions = []
    episodes = []
    reasons = Counter[str]()
    for first in range(0, len(grid), ROWS_PER_STEP):
        earlier = min(first, lookback)
        stop = first + ROWS_PER_STEP
        answers = model.answer(grid.rows(first - earlier, stop), earlier, neighbours)
        said, errors = track.follow(about, answers)
        predictions += [each for each in said if not each.reason]
        for rule in drift.rules(track.device, errors) if errors else ():
            episodes += alerts.follow(rule, lambda episode: episode)
        # An outage is no news, so only intervals in which something was measured are counted.
        measured = grid.coverage[first:stop].sum(axis=1)
        reasons.update(each.reason for each in compress(answers, measured) if each.reason)
    notes = [f"No prediction for {n:,} intervals: {why}." for why, n in reasons.most_common()]
    drifts = [each for each in episodes if each.cause == "drift" and each.end is None]
    if drifts:
        notes.append(f"Drift notices: {len(drifts)}, the first at {iso(drifts[0].start)}.")
    return PredictionRun(predictions, notes)


def _in_training(about: Manifest, prediction: Prediction) -> bool:
    return about.trained is not None and about.trained[0] <= prediction.time <= about.trained[1]


def _cautions(about: Manifest, predictions: Sequence[Prediction]) -> list[str]:
    notes = [f'Training said "{about.objection}"'] if about.objection else []
    if seen := sum(_in_training(about, each) for each in predictions):
        notes.append(
            f"{seen:,} predictions are for the period that the model was trained on (in_training). "
            "Leave them out when you judge it."
        )
    if beyond := sum(each.beyond_range for each in predictions):
        notes.append(
            f"{beyond:,} predictions are from inputs beyond their training range (beyond_range). "
            'Read a high one as "at least".'
        )
    return notes


def _other_inputs(about: Manifest, names: Sequence[str]) -> list[str]:
    """Notes on the inputs that the data lacks, and on levels of a category that training did."""
    given = {name.partition(":")[0] for name in names}
    read = dict.fromkeys(each.name.partition(":")[0] for each in about.inputs)
    found = {
        "Not in the data": [name for name in read if name not in given],
        "Not seen in training, so taken as none of the known levels": [
            name for name in names if name.partition(":")[0] in read and name not in about.units
        ],
    }
    return [f"{what}: {', '.join(which)}." for what, which in found.items() if which]


def _coarse_rows(about: Manifest, recording: Recording) -> list[str]:
    """A note if a row fills several intervals. A forecast would then read its own answer."""
    if is_fine_enough(recording.period_s, about.interval_s):
        return []
    rows = format_duration(recording.period_s)
    length = format_duration(about.interval_s)
    fact = f"The rows are {rows} apart, but the model works on intervals of {length}"
    if about.horizon_s:
        raise InputError(f"{recording.device}: {fact}. Give finer data, or train with --interval.")
    return [f"{fact}, so it is less accurate than in its test."]


def write_csv(path: Path, about: Manifest, predictions: Sequence[Prediction]) -> None:
    columns, local = table(about, predictions), time_zone(about.zone)
    columns["time"] = [datetime.fromtimestamp(time, local).isoformat() for time in columns["time"]]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
