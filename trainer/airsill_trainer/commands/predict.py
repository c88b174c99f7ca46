"""`airsill predict`"""

from pathlib import Path

import click

from airsill_trainer.commands.options import FileOptions, file_options


@click.command()
@click.argument("bundle", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--out",
    required=True,
    metavar="CSV",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write: time, predicted, lower, upper and more.",
)
@file_options
def predict(bundle: Path, files: tuple[str, ...], out: Path, options: FileOptions) -> None:
    """Run a bundle on a recording, exactly as the agent would have."""
    from airsill.agent.onnx import file_names, load_bundle
    from airsill_trainer.datasets.reader import refuse_overwriting
    from airsill_trainer.jobs.predict import predict_sources, write_csv

    of_bundle = (bundle / name for name in file_names(bundle))
    refuse_overwriting("--out", out, [*files, *of_bundle, options.calibration or ""])
    model = load_bundle(bundle)
    result = predict_sources(model, bundle.name, files, options)
    write_csv(out, model.manifest, result.predictions)
    for note in result.notes:
        click.echo(note, err=True)
    count = len(result.predictions)
    about = model.manifest
    click.echo(
        f"Wrote {count:,} predictions of {about.target} ({about.unit or 'no unit'}) to {out}."
    )
