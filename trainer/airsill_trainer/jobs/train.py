"""Training one model and comparing several: from recordings to the files of the result."""

import hashlib
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from airsill.core.time import format_duration
from airsill.errors import InputError
from airsill.models import manifest
from airsill.models.manifest import Verdict
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, read_recordings
from airsill_trainer.datasets.recording import Recording
from airsill_trainer.evaluation.results import Study, Summary, summarise_horizons, to_json
from airsill_trainer.export import bundle
from airsill_trainer.jobs import studies
from airsill_trainer.jobs.install import check_folder, install, write
from airsill_trainer.jobs.stations import read_with_neighbours
from airsill_trainer.progress import Progress, prefixed, silent
from airsill_trainer.reports import model_page
from airsill_trainer.training.options import Method, TrainingOptions

# Matplotlib's settings are global, and a Dask worker runs jobs on several threads.
DRAWING = threading.Lock()


class TrainingResult(Struct, frozen=True):
    """`rejection` says why the files did not replace the bundle in their folder."""

    summary: Summary
    files: bundle.Files
    rejection: str = ""


def write_bundle(
    sources: Sequence[Source],
    file_options: FileOptions,
    options: TrainingOptions,
    method: Method,
    out: Path,
    progress: Progress = silent,
) -> TrainingResult:
    """Reads the sources, trains on them, and installs the bundle in the folder `out`."""
    check_folder(out)
    progress("Reading", 0)
    recordings, neighbours = _read(sources, file_options, options)
    result = train_model(recordings, options, method, progress, neighbours)
    return structs.replace(result, rejection=install(out, result.files))


def write_comparison(
    sources: Sequence[Source],
    file_options: FileOptions,
    options: TrainingOptions,
    methods: Sequence[Method],
    out: Path,
    progress: Progress = silent,
) -> TrainingResult:
    """As `write_bundle`, for the scores and the report of several methods."""
    check_folder(out)
    if (out / "manifest.json").exists():
        raise InputError(f"{out} holds a bundle, whose report would be lost. Name another folder.")
    if options.further_s:
        raise InputError("--horizon has several values, and a comparison is at one. Give one.")
    progress("Reading", 0)
    recordings, neighbours = _read(sources, file_options, options)
    result = compare_models(recordings, options, methods, progress, neighbours)
    write(out, result.files)
    return result


def train_model(
    recordings: Sequence[Recording],
    options: TrainingOptions,
    method: Method,
    progress: Progress = silent,
    neighbours: Sequence[Recording] = (),
) -> TrainingResult:
    """A bundle: a graph for each horizon, manifest.json, metrics.json and report.html."""
    progress("Building the table", 0)
    tasks = [
        studies.prepare(recordings, neighbours, structs.replace(options, horizon_s=one), [method])
        for one in (options.horizon_s, *options.further_s)
    ]
    trained = []
    for task in tasks:
        named = partial(prefixed, progress, f"{format_duration(task.options.horizon_s)} ahead")
        trained.append(studies.train(task, method, named if options.further_s else progress))
    result = _reported([each.study for each in trained], progress)
    first, *further = trained
    verdict = Verdict(
        deploy=result.summary["deploy"],
        reason=result.summary["verdict"],
        error=first.study.decision.mae,
        rows=first.study.decision.rows,
        forced=options.force,
    )
    about = structs.replace(
        first.manifest,
        recipe=fingerprint([*recordings, *neighbours], options, method),
        verdict=verdict,
        further=tuple(each.manifest for each in further),
    )
    result.files.update({manifest.graph_name(n): each.graph for n, each in enumerate(trained)})
    result.files["manifest.json"] = manifest.encode(about)
    return result


def compare_models(
    recordings: Sequence[Recording],
    options: TrainingOptions,
    methods: Sequence[Method],
    progress: Progress = silent,
    neighbours: Sequence[Recording] = (),
) -> TrainingResult:
    """metrics.json and report.html for all `methods` and the baselines, on the same rows."""
    progress("Building the table", 0)
    task = studies.prepare(recordings, neighbours, options, methods)
    return _reported([studies.compare(task, methods, progress)], progress)


def fingerprint(recordings: Sequence[Recording], options: TrainingOptions, method: Method) -> str:
    """A digest of all that decides a bundle, which its manifest keeps as `recipe`.

    The fields' names are part of it: renaming one makes every fleet train all its bundles again.
    """
    digest = hashlib.sha256(msgspec.json.encode((manifest.FORMAT, options, method)))
    for recording in recordings:
        digest.update(msgspec.json.encode((recording.zone.key, recording.units), order="sorted"))
        for block in recording.blocks:
            digest.update(msgspec.json.encode((block.names, block.duration_s, block.spec)))
            digest.update(block.times.tobytes())
            digest.update(block.values.tobytes())
    return digest.hexdigest()[:16]


def _read(
    sources: Sequence[Source], file_options: FileOptions, options: TrainingOptions
) -> tuple[list[Recording], list[Recording]]:
    """The recordings to learn from, and their neighbours."""
    if not options.neighbours:
        return read_recordings(sources, file_options), []
    own, neighbours = read_with_neighbours(sources, file_options)
    if not neighbours:
        raise InputError(f"--neighbours: the data holds only {own.device}. Add the others' files.")
    return [own], neighbours


def _reported(by_horizon: Sequence[Study], progress: Progress) -> TrainingResult:
    progress("Scoring and writing the report", 0)
    summary = summarise_horizons(by_horizon)
    with DRAWING:
        html = model_page.render(by_horizon[0], summary)
    return TrainingResult(summary, {"metrics.json": to_json(summary), "report.html": html.encode()})
