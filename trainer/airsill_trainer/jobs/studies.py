"""One horizon's models: fitted, tested against the baselines, and judged."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct, structs

from airsill.agent.onnx import open_graph
from airsill.core.arrays import Floats
from airsill.models.manifest import Manifest
from airsill.models.model import Model
from airsill_trainer.datasets.recording import Recording
from airsill_trainer.evaluation import entries, gate, replay
from airsill_trainer.evaluation.exceedances import ExceedanceScores, score_exceedances
from airsill_trainer.evaluation.results import Entry, Study
from airsill_trainer.evaluation.sensitivity import sensitivity
from airsill_trainer.export import bundle
from airsill_trainer.metrics import rmse
from airsill_trainer.progress import Progress, prefixed
from airsill_trainer.training import splits
from airsill_trainer.training.design_matrix import DesignMatrix, build_matrix
from airsill_trainer.training.errors import ErrorModel, fit_errors
from airsill_trainer.training.exceedance import FittedExceedance, fit_exceedance, level_to_warn_of
from airsill_trainer.training.fit import FittedModel, fit_model, sample_rows
from airsill_trainer.training.inputs import label
from airsill_trainer.training.options import Method, TrainingOptions
from airsill_trainer.training.splits import Split

SENSITIVITY_ROWS = 50_000


class Task(Struct, frozen=True):
    """What is to be learnt at one horizon. Making it finds the faults of the data and options."""

    recordings: Sequence[Recording]
    options: TrainingOptions
    matrix: DesignMatrix
    split: Split
    # The level to give the probability of passing.
    level: float | None
    notes: list[str]


class Trained(Struct, frozen=True):
    study: Study
    manifest: Manifest
    graph: bytes


class _Tested(Struct, frozen=True):
    errors: ErrorModel
    exceedance: FittedExceedance | None
    warnings: ExceedanceScores | None
    decision: gate.Decision
    notes: list[str]


def prepare(
    recordings: Sequence[Recording],
    neighbours: Sequence[Recording],
    options: TrainingOptions,
    methods: Sequence[Method],
) -> Task:
    background = any(method.input_set == "td" for method in methods)
    matrix = build_matrix(recordings, options, background, neighbours)
    split = splits.holdout(matrix, options.split, options.seed)
    level, notes = level_to_warn_of(matrix, split, options)
    notes += [note for recording in (*recordings, *neighbours) for note in recording.notes]
    return Task(recordings, options, matrix, split, level, notes)


def train(task: Task, method: Method, progress: Progress) -> Trained:
    matrix, split = task.matrix, task.split
    fitted, (entry, *others) = entries.of_model(method, matrix, split, task.options, progress)
    tested = _tested(task, method, fitted, entry.predicted, progress)
    progress("Exporting to ONNX", 0)
    about, graph = bundle.package(
        method.name, fitted, tested.errors, tested.exceedance, matrix, split.train
    )
    entry = replay.as_followed(entry, Model(about, open_graph(graph)), matrix, split.test)
    study = _study(task, [entry, *others], tested, progress)
    return Trained(structs.replace(study, model=method.name), about, graph)


def compare(task: Task, methods: Sequence[Method], progress: Progress) -> Study:
    """The decision is on the method with the lowest test RMSE."""
    models, candidates = [], []
    for method in methods:
        matrix = task.matrix if method.input_set == "td" else task.matrix.without_background()
        named = partial(prefixed, progress, method.name)
        fitted, found = entries.of_model(method, matrix, task.split, task.options, named)
        models += found
        own_task = structs.replace(task, matrix=matrix)
        candidates.append((own_task, method, fitted, found[0].predicted))
    observed = task.matrix.y[task.split.test]
    own_task, best, fitted, predicted = min(candidates, key=lambda one: rmse(one[-1] - observed))
    return _study(task, models, _tested(own_task, best, fitted, predicted, progress), progress)


def _tested(
    task: Task, method: Method, fitted: FittedModel, predicted: Floats, progress: Progress
) -> _Tested:
    """`predicted` is for the test rows."""
    matrix, split, options = task.matrix, task.split, task.options
    progress("Learning its errors on held-out rows", 0)
    errors = fit_errors(fitted, matrix, split, options)
    exceedance = warnings = None
    if task.level is not None:
        progress("Fitting the probability", 0)
        exceedance = fit_exceedance(task.level, fitted.preprocessor, matrix, split, options.seed)
        probability = exceedance.probability(matrix.X[split.test])
        present = matrix.present(split.test)
        observed = matrix.y[split.test]
        warnings = score_exceedances(exceedance.above, observed, probability, predicted, present)
    notes = []
    if warnings and options.above is None and not warnings.beats_persistence:
        notes.append(
            f"It gives no probability of passing {warnings.level:g} {matrix.unit.name}: the test "
            "rows did not show that to warn as well as assuming no change."
        )
        exceedance = warnings = None
    if options.split == "time":
        # Only a level that was asked for can fail a model.
        asked = None if options.above is None else warnings
        decision = gate.decide(method.name, matrix, split, predicted, errors.corrector, asked)
    else:
        decision = _on_later_data(task, method, partial(prefixed, progress, "For later data"))
    return _Tested(errors, exceedance, warnings, decision, notes)


def _on_later_data(task: Task, method: Method, progress: Progress) -> gate.Decision:
    """The other splits flatter a model, so its method is fitted again and judged by time."""
    options = structs.replace(task.options, split="time")
    split = splits.holdout(task.matrix, "time", options.seed)
    level = None if options.above is None else level_to_warn_of(task.matrix, split, options)[0]
    fitted = fit_model(method, task.matrix, split, options, progress)
    by_time = structs.replace(task, options=options, split=split, level=level)
    predicted = fitted.predict(task.matrix.X, split.test)
    return _tested(by_time, method, fitted, predicted, progress).decision


def _study(task: Task, models: Sequence[Entry], tested: _Tested, progress: Progress) -> Study:
    matrix, split, options = task.matrix, task.split, task.options
    progress("Fitting the baselines", 0)
    rows = sample_rows(split.train, SENSITIVITY_ROWS, options.seed)
    return Study(
        target=matrix.target,
        unit=matrix.unit.name,
        interval_s=matrix.interval_s,
        horizon_s=matrix.horizon_s,
        split=options.split,
        seed=options.seed,
        plain=options.plain,
        sources=tuple(recording.device for recording in task.recordings),
        zone=matrix.zone,
        times=matrix.times[split.test],
        observed=matrix.y[split.test],
        entries=(*models, *entries.of_baselines(matrix, split, options)),
        decision=tested.decision,
        exceedance=tested.warnings,
        rows=split.counts,
        dropped_rows=matrix.dropped_rows,
        dropped_inputs=matrix.dropped_inputs | _constant(matrix, split),
        sensitivity=sensitivity(
            matrix.X[rows], matrix.y[rows], [label(f) for f in matrix.features]
        ),
        notes=tuple(dict.fromkeys(tested.notes + task.notes)),
    )


def _constant(matrix: DesignMatrix, split: Split) -> dict[str, str]:
    """Inputs that a model cannot have learnt from, and so does not read."""
    trained = {name: values[split.train] for name, values in matrix.now.items()}
    return {
        name: "constant or missing in the training rows"
        for name, values in trained.items()
        if name != matrix.target and not np.fmax.reduce(values) > np.fmin.reduce(values)
    }
