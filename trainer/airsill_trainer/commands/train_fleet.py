"""`airsill train-fleet`"""

from collections.abc import Callable
from pathlib import Path

import click

from airsill_trainer.commands import training_options
from airsill_trainer.commands.options import FileOptions, file_options, jobs_option, json_option
from airsill_trainer.training.options import Method, TrainingOptions


@click.command()
@click.option(
    "--target",
    "--targets",
    "targets",
    required=True,
    metavar="A,B",
    multiple=True,
    callback=training_options.listed(),
    help="What to predict, as in co2,pm25.",
)
@training_options.model_option
@training_options.common_options
@training_options.input_set_option
@jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Train on Dask, as in tcp://10.0.0.5:8786.")
@training_options.force_option
@json_option
@file_options
def train_fleet(
    files: tuple[str, ...],
    targets: tuple[str, ...],
    model: str,
    out: Path,
    options_for: Callable[[str], TrainingOptions],
    input_set: str | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    options: FileOptions,
) -> None:
    """Train a bundle per device and target, in DIR/DEVICE/TARGET. Run it again to resume."""
    import msgspec

    from airsill.errors import InputError
    from airsill_trainer.datasets.reader import read_recordings
    from airsill_trainer.jobs import install
    from airsill_trainer.jobs.train_fleet import train
    from airsill_trainer.workers import workers

    install.check_folder(out)
    recordings = read_recordings(files, options)
    results = []
    total = len(recordings) * len(targets)
    method = Method(model, input_set)
    click.echo(f"Bundles to make: {total}", err=True)
    with workers(jobs, scheduler):
        for result in train(recordings, [*map(options_for, targets)], method, out):
            results.append(result)
            line = f"[{len(results)}/{total}] {result.path}: {result.state}. {result.detail}"
            click.echo(line.rstrip(), err=as_json)
    if as_json:
        ordered = sorted(results, key=lambda result: result.path)
        click.echo(msgspec.json.format(msgspec.json.encode({"bundles": ordered})))
    failed = sum(result.state == "failed" for result in results)
    if failed:
        raise InputError(
            f"{failed} of {total} bundles could not be trained; the reasons are above."
        )
