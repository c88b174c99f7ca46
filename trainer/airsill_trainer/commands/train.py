"""`airsill train`"""

from collections.abc import Callable
from pathlib import Path

import click

from airsill_trainer.commands import training_options
from airsill_trainer.commands.options import FileOptions, file_options, json_option
from airsill_trainer.training.options import Method, TrainingOptions


@click.command()
@click.option("--target", required=True, metavar="QUANTITY", help="What to predict, as in so2.")
@training_options.model_option
@training_options.common_options
@training_options.input_set_option
@training_options.neighbours_option
@training_options.force_option
@json_option
@file_options
def train(
    files: tuple[str, ...],
    target: str,
    model: str,
    out: Path,
    options_for: Callable[[str], TrainingOptions],
    input_set: str | None,
    as_json: bool,
    options: FileOptions,
) -> None:
    """Fit a model, say whether to deploy it, and write a bundle for the agent."""
    from airsill_trainer.jobs.train import write_bundle
    from airsill_trainer.reports.model_terminal import shown_progress

    method = Method(model, input_set)
    with shown_progress() as progress:
        result = write_bundle(files, options, options_for(target), method, out, progress)
    training_options.tell_result(result, out, as_json)
