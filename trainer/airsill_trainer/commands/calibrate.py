"""`airsill calibrate`: a sensor fitted to a reference."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from airsill_trainer.commands.options import TIME, FileOptions, file_options, json_option

FILE = click.Path(dir_okay=False, path_type=Path)


def _in_utc(_: click.Context, __: click.Parameter, given: datetime | None) -> datetime | None:
    return given and given.replace(tzinfo=UTC)


def _names(_: click.Context, __: click.Parameter, given: str | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    return tuple(name.strip() for name in given.split(",") if name.strip() not in ("", "none"))


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--quantity", required=True, metavar="NAME", help="Such as pm25, no2 or co2.")
@click.option(
    "--reference",
    required=True,
    metavar="FILE|HEADER",
    help="The reference instrument: its own file, or a column of the source.",
)
@click.option("--out", required=True, metavar="CAL.toml", type=FILE, help="The file to write.")
@click.option("--report", metavar="HTML", type=FILE, help="Also write a report.")
@json_option
@click.option("--reference-unit", metavar="UNIT", help="If it is not the sensor's.")
@click.option(
    "--terms",
    metavar="A,B",
    callback=_names,
    help="The box's signals to try, or none.  [default: its humidity, temperature and gases]",
)
@click.option("--device", metavar="NAME", help="Whose it is.  [default: as in the source]")
@click.option("--sensor", metavar="NAME", help="Which of the device's sensors, if it has twins.")
@click.option("--serial", metavar="TEXT", help="The sensor's serial.  [default: as in the source]")
@click.option(
    "--from", "since", type=TIME, metavar="TIME", callback=_in_utc, help="Not valid before, in UTC."
)
@click.option(
    "--until",
    type=TIME,
    metavar="TIME",
    callback=_in_utc,
    help="When it expires, in UTC.  [default: a year after the data]",
)
@file_options
def calibrate(
    sources: tuple[str, ...],
    reference: str,
    out: Path,
    report: Path | None,
    as_json: bool,
    options: FileOptions,
    **request: Any,
) -> None:
    """Fit a sensor to a reference that stood beside it, and write the calibration."""
    import msgspec

    from airsill.errors import printable
    from airsill_trainer.calibration.colocation import Request
    from airsill_trainer.jobs.calibrate import calibrate_sources
    from airsill_trainer.reports import calibration_words as words

    def progress(stage: str, share: float) -> None:
        if not share:
            click.echo(stage, err=True)

    asked = Request(**request)
    found = calibrate_sources(sources, reference, asked, options, out, report, progress)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(words.document(found))))
        return
    for note in found.notes:
        click.secho(printable(note), dim=True)
    for line in (
        words.data(found),
        words.formula(found.calibration),
        f"{words.errors(found)}.",
        words.uncertainty(found),
        words.targets(found),
        words.precision(found),
        f"Wrote {out}{f' and {report}' if report else ''}. {found.calibration.purpose}.",
    ):
        click.echo(printable(line))
    for warning in words.warnings(found):
        click.secho(warning, fg="yellow")
