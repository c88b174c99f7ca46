"""A bundle per device and target, trained in parallel. Finished ones are not trained again."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import joblib
from msgspec import Struct, structs

from airsill.errors import InputError
from airsill_trainer.datasets.recording import Recording
from airsill_trainer.export import bundle
from airsill_trainer.jobs.install import REJECTED, install, read_manifest
from airsill_trainer.jobs.train import fingerprint, train_model
from airsill_trainer.training.options import Method, TrainingOptions

MAX_FOLDER_NAME_BYTES = 255


class JobResult(Struct, frozen=True):
    """`detail` is the verdict, or why the job failed."""

    device: str
    target: str
    path: str
    state: Literal["trained", "kept", "rejected", "failed"]
    detail: str = ""


def train(
    recordings: Sequence[Recording],
    per_target: Sequence[TrainingOptions],
    method: Method,
    out: Path,
) -> Iterator[JobResult]:
    """Results as they finish, on the backend that `workers` has set.

    Data goes to the workers and bundles come back, so they need no shared disk.
    """
    jobs = []
    for recording in recordings:
        for options in per_target:
            folder = out / _folder_name(recording.device) / _folder_name(options.target)
            if _is_done(folder, fingerprint([recording], options, method)):
                yield JobResult(recording.device, options.target, str(folder), "kept")
            else:
                jobs.append(joblib.delayed(_job)(recording, options, method, str(folder)))
    # One job a batch, so that each bundle is on disk as soon as it is trained.
    for result, files in joblib.Parallel(return_as="generator_unordered", batch_size=1)(jobs):
        if files and (rejection := install(Path(result.path), files)):
            yield structs.replace(result, state="rejected", detail=f"{result.detail} {rejection}")
        else:
            yield result


def _job(
    recording: Recording, options: TrainingOptions, method: Method, path: str
) -> tuple[JobResult, bundle.Files]:
    names = recording.device, options.target, path
    try:
        trained = train_model([recording], options, method)
    except InputError as error:
        return JobResult(*names, "failed", str(error)), {}
    return JobResult(*names, "trained", trained.summary["verdict"]), trained.files


def _is_done(folder: Path, fingerprint: str) -> bool:
    found = (read_manifest(each) for each in (folder, folder / REJECTED))
    installed, rejected = (about and about.recipe for about in found)
    return installed is not None and fingerprint in (installed, rejected)


def _folder_name(name: str) -> str:
    """One path component, whatever the name holds; different names stay different."""
    quoted = quote(name, safe=" ")
    if len(quoted) > MAX_FOLDER_NAME_BYTES:
        quoted = f"{quoted[:180]}~{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return "%2E" + quoted[1:] if quoted.startswith(".") else quoted
