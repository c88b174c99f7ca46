"""`airsill fleet`: which vehicles need the workshop."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from airsill.errors import InputError, printable
from airsill_trainer.commands.options import FileOptions, file_options, jobs_option, json_option
from airsill_trainer.progress import Progress

DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.argument("sources", nargs=-1, required=True)
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the report, the tables, and the summary that the next run reuses.",
)
@click.option(
    "--changes",
    metavar="CSV",
    type=click.Path(path_type=Path),
    help="Work that was done, in the columns vehicle, date and what.",
)
@click.option(
    "--roster",
    metavar="CSV",
    type=click.Path(path_type=Path),
    help="Duties: vehicle, from, to, and maybe route and driver. Drivers give drivers.csv.",
)
@click.option(
    "--drivers", is_flag=True, help="Write drivers.csv, also for the drivers that the data names."
)
@click.option("--guidelines", metavar="A,B", help="For drivers.csv.  [default: a bus's]")
@click.option(
    "--gtfs",
    metavar="FEED",
    type=click.Path(path_type=Path),
    help="A zip file or folder, whose lines are drawn and whose stops name the hot spots.",
)
@click.option(
    "--upload",
    "settings",
    metavar="CONFIG",
    type=click.Path(path_type=Path),
    help="Write findings and hot spots for Grafana, to the InfluxDB in an agent's settings.",
)
@click.option("--from", "since", type=DAY, metavar="DAY", help="The first day, like 2027-01-15.")
@click.option("--to", "until", type=DAY, metavar="DAY", help="The end, itself not included.")
@click.option(
    "--days", type=click.IntRange(1, 3660), metavar="N", help="The N days before --to, or today."
)
@jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Read on Dask, as in tcp://10.0.0.5:8786.")
@json_option
@file_options
def fleet(
    sources: tuple[str, ...],
    out: Path,
    changes: Path | None,
    roster: Path | None,
    drivers: bool,
    guidelines: str | None,
    gtfs: Path | None,
    settings: Path | None,
    since: datetime | None,
    until: datetime | None,
    days: int | None,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    options: FileOptions,
) -> None:
    """Find which vehicles need the workshop, from InfluxDB, state folders or files."""
    import msgspec

    from airsill_trainer.fleet.results import document
    from airsill_trainer.fleet.review import FleetRequest
    from airsill_trainer.fleet.upload import output_in, upload
    from airsill_trainer.jobs.fleet import review_sources
    from airsill_trainer.reports.words import counted

    if days and since:
        raise InputError("--days and --from both set the first day. Give one of them.")
    if days:
        until = until or datetime.now(options.zone or UTC)
        since = until - timedelta(days)
    request = FleetRequest(
        since=since.date() if since else None,
        until=until.date() if until else None,
        changes=changes,
        roster=roster,
        drivers=drivers,
        guidelines=None if guidelines is None else [name.strip() for name in guidelines.split(",")],
        gtfs=gtfs,
        jobs=jobs,
        scheduler=scheduler,
    )
    influx = output_in(settings) if settings else None
    found = review_sources(sources, options, request, out, _in_tenths())
    for one in found.unread:
        click.echo(printable(f"Left out: {one.note}"), err=True)
    click.echo(f"Wrote {out / 'report.html'}", err=True)
    if found.drivers is not None:
        named = counted(found.drivers["driver"].nunique(), "driver")
        click.echo(f"Wrote {out / 'drivers.csv'}, which names {named}", err=True)
    if influx:
        upload(influx, found, datetime.now(UTC).timestamp())
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(document(found))))
    else:
        from airsill_trainer.reports.fleet_words import lines

        click.echo("\n".join(map(printable, lines(found))))


def _in_tenths() -> Progress:
    """Prints each stage as it starts, and then at every tenth of the way."""
    reached: dict[str, int] = {}

    def show(stage: str, share: float) -> None:
        tenths = int(share * 10)
        if stage not in reached:
            click.echo(stage, err=True)
        elif reached[stage] < tenths < 10:
            click.echo(f"{stage}: {10 * tenths} %", err=True)
        reached[stage] = tenths

    return show
