"""`airsill compare`"""

from collections.abc import Callable
from pathlib import Path

import click

from airsill_trainer.commands import training_options
from airsill_trainer.commands.options import FileOptions, file_options, json_option
from airsill_trainer.training.options import INPUT_SETS, MODELS, Method, TrainingOptions


@click.command()
@click.option("--target", required=True, metavar="QUANTITY", help="What to predict, as in so2.")
@click.option(
    "--models",
    "--model",
    "models",
    metavar="A,B",
    multiple=True,
    callback=training_options.listed(MODELS),
    help=f"Default: all of {', '.join(MODELS)}.",
)
@training_options.common_options
@click.option(
    "--input-sets",
    "--input-set",
    "input_sets",
    metavar="A,B",
    multiple=True,
    callback=training_options.listed(INPUT_SETS),
    help="Fit each model on each of these: rt, pdg, td.",
)
@training_options.neighbours_option
@json_option
@file_options
def compare(
    files: tuple[str, ...],
    target: str,
    models: tuple[str, ...],
    out: Path,
    options_for: Callable[[str], TrainingOptions],
    input_sets: tuple[str, ...],
    as_json: bool,
    options: FileOptions,
) -> None:
    """Score every model and baseline on one split, and write a report."""
    from airsill_trainer.jobs.train import write_comparison
    from airsill_trainer.reports.model_terminal import shown_progress

    methods = [Method(model, each) for model in models or MODELS for each in input_sets or [None]]
    with shown_progress() as progress:
        result = write_comparison(files, options, options_for(target), methods, out, progress)
    training_options.tell_result(result, out, as_json)
