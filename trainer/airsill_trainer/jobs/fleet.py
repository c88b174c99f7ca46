"""`airsill fleet` from end to end: the summary, the review, and the files."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from itertools import starmap
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import structs

from airsill.cabin.roster import read_roster
from airsill.core.time import DAY_S, time_zone
from airsill.errors import ADDRESS, InputError
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, paths_among, refuse_overwriting
from airsill_trainer.exposure.assessment import Criteria
from airsill_trainer.fleet.changes import read_changes
from airsill_trainer.fleet.drivers import DriverRequest, drivers_exposure
from airsill_trainer.fleet.duties import add_routes, period_of, roster_faults, stints_of
from airsill_trainer.fleet.gtfs import read_feed
from airsill_trainer.fleet.hotspots import write_geojson
from airsill_trainer.fleet.portions import portions_of
from airsill_trainer.fleet.results import CSV_FILES, write_csv_files
from airsill_trainer.fleet.review import FleetRequest, Note, Review, review
from airsill_trainer.fleet.summary import FEWEST_FOR_PROCESSES, summarise
from airsill_trainer.fleet.tables import open_tables
from airsill_trainer.progress import Progress, silent, stage
from airsill_trainer.workers import workers


def review_sources(
    sources: Sequence[Source],
    options: FileOptions,
    request: FleetRequest,
    out: Path | None,
    progress: Progress = silent,
) -> Review:
    """Without a folder `out`, nothing is kept."""
    if out is None:
        with TemporaryDirectory() as folder:
            return review_in(Path(folder), sources, options, request, progress)
    inputs = [*sources, *filter(None, [request.changes, request.roster])]
    for name in (*CSV_FILES, "drivers"):
        refuse_overwriting("--out", out / f"{name}.csv", inputs)
    found = review_in(out, sources, options, request, progress)
    with stage("Writing the report", progress):
        from airsill_trainer.reports.fleet_page import write_report

        write_csv_files(found, out)
        write_geojson(out / "hotspots.geojson", found.spots)
        write_report(out / "report.html", found, [_shown(path) for path in paths_among(sources)])
    return found


def review_in(
    out: Path,
    sources: Sequence[Source],
    options: FileOptions,
    request: FleetRequest,
    progress: Progress = silent,
) -> Review:
    """Writes nothing into `out` but the summary."""
    changes = read_changes(request.changes) if request.changes else []
    roster = read_roster(request.roster) if request.roster else ()
    feed = read_feed(request.gtfs) if request.gtfs else None
    criteria = Criteria(guidelines=request.guidelines)
    criteria.limits()  # A faulty pack is refused before a month is read.
    if request.since and request.until and request.since >= request.until:
        raise InputError(f"--from {request.since} is not before --to {request.until}.")
    # A local day reaches into the UTC days on either side of it.
    period = _midnight(request.since, -math.inf) - DAY_S, _midnight(request.until, math.inf) + DAY_S
    beside = [path for path in [request.changes, request.roster, request.gtfs] if path]
    portions = portions_of(sources, options, period, [out, *beside])
    summary = summarise(
        portions,
        options,
        out / "summary",
        jobs=request.jobs,
        scheduler=request.scheduler,
        progress=progress,
    )
    progress(f"Summaries made: {summary.made}, reused: {len(summary.entries) - summary.made}", 1)
    zones = {vehicle: time_zone(name) for vehicle, name in summary.zones.items()}
    stints = stints_of(roster, zones)
    with (
        stage("Comparing", progress),
        open_tables(summary, request.since, request.until, options.station) as db,
    ):
        add_routes(db, stints)
        found, measured = review(db, summary, changes, options.station, feed), period_of(db)
    notes = [*starmap(Note, roster_faults(stints, zones, measured)), *found.notes]
    found = structs.replace(found, notes=notes, lines=feed.lines if feed else ())
    if not (request.drivers or any(duty.driver for duty in roster)):
        return found
    asked = DriverRequest(
        stints=stints,
        in_data=request.drivers,
        criteria=criteria,
        period=measured,
        zone=next(iter(zones.values()), UTC),
    )
    with workers(request.jobs if len(portions) >= FEWEST_FOR_PROCESSES else 1, request.scheduler):
        drivers = drivers_exposure(portions, options, asked, progress)
    return structs.replace(found, drivers=drivers)


def _midnight(day: date | None, otherwise: float) -> float:
    return datetime.combine(day, time(), UTC).timestamp() if day else otherwise


def _shown(source: str) -> str:
    """A proxy's path may hold a key."""
    return "InfluxDB" if ADDRESS.match(source) else Path(source).resolve().name
