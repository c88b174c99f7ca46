"""`calibrate`, from its sources to its files."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from airsill.errors import InputError
from airsill_trainer.calibration.colocation import Colocation, Request, colocate
from airsill_trainer.calibration.file import write_calibration
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, refuse_overwriting
from airsill_trainer.progress import Progress, silent


def calibrate_sources(
    sources: Sequence[Source],
    reference: Source,
    request: Request,
    options: FileOptions,
    out: Path,
    report: Path | None,
    progress: Progress = silent,
) -> Colocation:
    """A refusal writes nothing."""
    if out.suffix != ".toml":
        raise InputError(f"--out is {out}. End its name in .toml, or no folder of them reads it.")
    if report:
        refuse_overwriting("--report", report, [*sources, reference, out])
    found = colocate(sources, reference, request, options, progress)
    found = structs.replace(found, calibration=write_calibration(found.calibration, out))
    if report:
        # Matplotlib takes a second to import.
        from airsill_trainer.reports.calibration_page import write_report

        write_report(report, found)
    return found
