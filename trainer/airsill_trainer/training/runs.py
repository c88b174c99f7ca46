"""Training one model and comparing several: from recordings to the files of the result."""

import hashlib
import tempfile
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct, structs

from airsill.models import manifest
from airsill_trainer.datasets import Recording
from airsill_trainer.progress import Progress, silent
from airsill_trainer.reports import model as report
from airsill_trainer.sensitivity import sensitivity
from airsill_trainer.study import Entry, Study
from airsill_trainer.summary import Summary, summarise, to_json
from airsill_trainer.training import bundle, entries, fitting, splits
from airsill_trainer.training.inputs import label
from airsill_trainer.training.recipe import Method, Recipe
from airsill_trainer.training.table import Table, build

SENSITIVITY_ROWS = 50_000
# Matplotlib's settings are global, and a Dask worker runs jobs on several threads.
DRAWING = threading.Lock()


class Outcome(Struct, frozen=True):
    summary: Summary
    files: bundle.Files


def train(
    recordings: Sequence[Recording], recipe: Recipe, method: Method, progress: Progress = silent
) -> Outcome:
    """A bundle: model.onnx, manifest.json, metrics.json and report.html."""
    progress("Building the table", 0)
    table = build(recordings, recipe, background=method.input_set == "td")
    split = splits.holdout(table, recipe.split, recipe.seed)
    fitted, (entry, *others) = entries.of_model(method, table, split, recipe, progress)
    progress("Exporting to ONNX", 0)
    mark = fingerprint(recordings, recipe, method)
    about, graph = bundle.package(method.name, fitted, table, split, mark)
    # The bundle's width comes from the test rows, so the one that they judge starts elsewhere.
    start = bundle.calibrate(table.y[split.train], fitted.predict(table.X, split.train))
    lower, upper = bundle.tested_bands(about, start, table, split.test, entry.predicted)
    models = [structs.replace(entry, lower=lower, upper=upper), *others]
    study = _study(recordings, recipe, table, split, models, progress)
    outcome = _outcome(structs.replace(study, model=method.name), progress)
    outcome.files.update({"model.onnx": graph, "manifest.json": manifest.encode(about)})
    return outcome


def compare(
    recordings: Sequence[Recording],
    recipe: Recipe,
    methods: Sequence[Method],
    progress: Progress = silent,
) -> Outcome:
    """metrics.json and report.html for all `methods` and the baselines, on the same rows."""
    progress("Building the table", 0)
    table = build(recordings, recipe, background=any(m.input_set == "td" for m in methods))
    split = splits.holdout(table, recipe.split, recipe.seed)
    models = []
    for method in methods:
        own = table if method.input_set == "td" else table.without_background()
        named = partial(_prefixed, progress, method.name)
        models += entries.of_model(method, own, split, recipe, named)[1]
    return _outcome(_study(recordings, recipe, table, split, models, progress), progress)


def fingerprint(recordings: Sequence[Recording], recipe: Recipe, method: Method) -> str:
    """A digest of all that decides a bundle."""
    digest = hashlib.sha256(msgspec.json.encode((manifest.FORMAT, recipe, method)))
    for recording in recordings:
        digest.update(msgspec.json.encode((recording.zone.key, recording.units), order="sorted"))
        for block in recording.blocks:
            digest.update(msgspec.json.encode((block.names, block.duration_s, block.spec)))
            digest.update(block.times.tobytes())
            digest.update(block.values.tobytes())
    return digest.hexdigest()[:16]


def _prefixed(progress: Progress, name: str, stage: str, share: float) -> None:
    progress(f"{name}: {stage}", share)


def _study(
    recordings: Sequence[Recording],
    recipe: Recipe,
    table: Table,
    split: splits.Split,
    models: Sequence[Entry],
    progress: Progress,
) -> Study:
    progress("Fitting the baselines", 0)
    rows = fitting.sample(split.train, SENSITIVITY_ROWS, recipe.seed)
    notes = [note for recording in recordings for note in recording.notes]
    return Study(
        target=table.target,
        unit=table.unit.name,
        interval_s=table.interval_s,
        horizon_s=table.horizon_s,
        split=recipe.split,
        seed=recipe.seed,
        sources=tuple(recording.device for recording in recordings),
        zone=table.zone,
        times=table.times[split.test],
        observed=table.y[split.test],
        entries=(*models, *entries.of_baselines(table, split, recipe)),
        rows=split.counts,
        dropped_rows=table.dropped_rows,
        dropped_inputs=table.dropped_inputs | _constant(table, split),
        sensitivity=sensitivity(table.X[rows], table.y[rows], [label(f) for f in table.features]),
        notes=tuple(dict.fromkeys(notes)),
    )


def _constant(table: Table, split: splits.Split) -> dict[str, str]:
    """Inputs that a model cannot have learnt from, and so does not read."""
    trained = {name: values[split.train] for name, values in table.now.items()}
    return {
        name: "constant or missing in the training rows"
        for name, values in trained.items()
        if name != table.target and not np.fmax.reduce(values) > np.fmin.reduce(values)
    }


def _outcome(study: Study, progress: Progress) -> Outcome:
    progress("Scoring and writing the report", 0)
    summary = summarise(study)
    with DRAWING, tempfile.TemporaryDirectory() as folder:
        report.write(page := Path(folder, "report.html"), study, summary)
        return Outcome(summary, {"metrics.json": to_json(summary), page.name: page.read_bytes()})
