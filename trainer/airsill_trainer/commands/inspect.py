"""`airsill inspect`: what was read of a file, what was assumed and what was ignored."""

import json

import click

from airsill_trainer.commands.options import FileOptions, file_options, json_option


@click.command()
@click.argument("files", nargs=-1, required=True)
@json_option
@file_options
def inspect(files: tuple[str, ...], as_json: bool, options: FileOptions) -> None:
    """Show what is understood of FILES, an agent's state folder or an InfluxDB address."""
    from airsill_trainer.datasets.reader import read_recordings
    from airsill_trainer.datasets.summary import describe, summarise

    recordings = read_recordings(files, options)
    if as_json:
        click.echo(json.dumps(summarise(recordings), indent=2))
    else:
        click.echo("\n\n".join(map(describe, recordings)))
