"""`airsill exposure`: verdicts, alerts and reports from a recording or an agent's state."""

from datetime import datetime
from pathlib import Path

import click

from airsill.errors import InputError
from airsill_trainer.commands.options import TIME, FileOptions, file_options, json_option


@click.command()
@click.argument("files", nargs=-1, required=True)
@click.option(
    "--guidelines",
    metavar="A,B",
    help="who, us-epa, eu, eu-2030, saudi, osha, niosh, eu-workplace, bus-co2, cabin, or your own "
    "file.  [default: the profile's]",
)
@click.option(
    "--profile",
    type=click.Choice(["bus", "roadside"]),
    help="What was monitored. Only a bus can be off duty.  [default: bus; for a state folder, "
    "each device's own, with the agent's guidelines]",
)
@json_option
@click.option(
    "--report",
    metavar="HTML",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a printable report; for several devices or shifts, an index of them.",
)
@click.option(
    "--shift",
    "shifts",
    multiple=True,
    metavar="06:00-14:00",
    help="Daily hours in service, in local time. Repeat it for several.",
)
@click.option(
    "--roster",
    metavar="CSV",
    type=click.Path(path_type=Path),
    help="Each vehicle's duties, in the columns vehicle, from and to.",
)
@click.option("--brief-scala", is_flag=True, help="Lower each TWA's limit for a shift over 8 h.")
@click.option("--from", "since", type=TIME, metavar="TIME", help="Start, like 2027-01-15.")
@click.option("--to", "until", type=TIME, metavar="TIME", help="End, itself not included.")
@file_options
def exposure(
    files: tuple[str, ...],
    guidelines: str | None,
    profile: str | None,
    as_json: bool,
    report: Path | None,
    shifts: tuple[str, ...],
    roster: Path | None,
    brief_scala: bool,
    since: datetime | None,
    until: datetime | None,
    options: FileOptions,
) -> None:
    """Judge recordings, or an agent's state folder, against guidelines."""
    import msgspec

    from airsill.cabin.roster import read_roster
    from airsill.cabin.service import Declared
    from airsill.core.periods import parse_shifts
    from airsill_trainer.datasets.reader import refuse_overwriting
    from airsill_trainer.exposure.assessment import Criteria, assess_sources
    from airsill_trainer.exposure.results import document

    if report:
        refuse_overwriting("--report", report, [*files, roster or ""])
    if report and report.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(
            f"--report {report}: the report is HTML. Name it {report.stem}.html, "
            "and print it from a browser if you need a PDF."
        )
    criteria = Criteria(
        profile=profile,
        guidelines=None if guidelines is None else [name.strip() for name in guidelines.split(",")],
        declared=Declared(parse_shifts(shifts)),
        roster=read_roster(roster) if roster else (),
        brief_scala=brief_scala,
    )
    assessments = assess_sources(
        files,
        options,
        criteria,
        since=since,
        until=until,
        progress=lambda stage, _: click.echo(stage, err=True),
    )
    if not any(one.findings for one in assessments):
        click.echo(
            "No limit applies to this data. `airsill inspect` shows how it was read.", err=True
        )
    if report:
        from airsill_trainer.reports.exposure_page import write_report

        write_report(report, assessments, [Path(file).resolve().name for file in files])
        click.echo(f"Wrote {report}", err=True)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(document(assessments))))
    else:
        from airsill_trainer.reports.exposure_terminal import show

        show(assessments)
