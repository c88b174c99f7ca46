"""The Python API: the commands' work, on files and DataFrames. `model_api` has that on models.

Each checks its keywords, calls the function that its command calls, and gives the answer as
DataFrames. Whatever cannot be used raises `airsill.errors.InputError`.
"""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, Unpack
from zoneinfo import ZoneInfo

import msgspec
import pandas as pd

from airsill.cabin.roster import read_roster
from airsill.cabin.service import Declared
from airsill.core.periods import parse_shifts
from airsill.core.time import time_zone
from airsill.errors import InputError
from airsill.exposure.options import PROFILES
from airsill.storage.csv_export import as_written
from airsill_trainer.datasets.frames import to_frame
from airsill_trainer.datasets.reader import Source, read_recordings
from airsill_trainer.exposure.assessment import Criteria, assess_sources
from airsill_trainer.exposure.averages import average_sources
from airsill_trainer.exposure.results import KEYS, TIMES, document
from airsill_trainer.keywords import (
    Data,
    FileKeywords,
    FilePath,
    duration_of,
    file_options_of,
    in_keywords,
    names_of,
    path_of,
    require_choice,
    sources_of,
    with_keywords,
)


@dataclass(frozen=True, eq=False, repr=False)
class ExposureTables:
    """Each list of `airsill exposure --json` as a DataFrame, with its keys as columns."""

    results: pd.DataFrame
    alerts: pd.DataFrame
    notices: pd.DataFrame
    not_measured: pd.DataFrame
    quantities: pd.DataFrame
    aqi: pd.DataFrame
    devices: pd.DataFrame

    def __repr__(self) -> str:
        sizes = ", ".join(f"{key}: {len(getattr(self, key))}" for key in KEYS)
        return f"<ExposureTables with rows in {sizes}>"


@dataclass(frozen=True, eq=False, repr=False)
class FleetTables:
    """Each list of `airsill fleet --json` as a DataFrame, with its keys as columns."""

    findings: pd.DataFrame
    vehicles: pd.DataFrame
    unchecked: pd.DataFrame
    routes: pd.DataFrame
    hours: pd.DataFrame
    changes: pd.DataFrame
    hotspots: pd.DataFrame
    notes: pd.DataFrame
    # The rows of drivers.csv, if they were asked for.
    drivers: pd.DataFrame | None

    def __repr__(self) -> str:
        return f"<FleetTables of {len(self.vehicles)} vehicles, with {len(self.findings)} findings>"


def read(data: Data, **options: Unpack[FileKeywords]) -> pd.DataFrame:
    """Read recordings as one DataFrame in stored units.

    Parameters
    ----------
    data
        A path, a DataFrame, or a list of them. A path is a file, an agent's state folder or an
        InfluxDB address. A DataFrame of your own is read like a file; its index may hold the time.
    **options
        The file options: `timezone`, `units`, `columns`, `station`, `stamp`, `missing`,
        `full_scale`, `resolution`, `date_order`, `decimal`, `encoding`, `sheet`, `reference_c`,
        `skip_damaged` and `calibration`.

    Returns
    -------
    A row per device and time: `time` in the data's zone, `device`, and a column per quantity, with
    NaN for no value. A mean is stamped at its start. Where they are needed, `duration`,
    `<name>_coverage` and `<name>_full_scale` follow, and of an agent's intervals also
    `<name>_peak`, `<name>_flags`, `off_duty` and twins. `attrs["notes"]` says what was assumed.

    Example
    -------
    >>> frame = read("roadside.csv", units={"no2": "ug/m3"}, timezone="Europe/London")
    >>> frame.groupby("device")["no2"].max()  # in ppb
    """
    with in_keywords():
        recordings = read_recordings(sources_of(data), file_options_of(options))
        frame = to_frame(recordings)
    notes = dict.fromkeys(note for recording in recordings for note in recording.notes)
    frame.attrs["notes"] = [with_keywords(note) for note in notes]
    return frame


def assess(
    data: Data,
    guidelines: FilePath | Iterable[FilePath] | None = None,
    *,
    profile: Literal["bus", "roadside"] | None = None,
    shift: str | Iterable[str] | None = None,
    roster: FilePath | None = None,
    brief_scala: bool = False,
    since: str | date | None = None,
    until: str | date | None = None,
    **options: Unpack[FileKeywords],
) -> ExposureTables:
    """Judge each device against guidelines, as `airsill exposure` does.

    Parameters
    ----------
    data, **options
        As for `read`.
    guidelines
        Names of packs, or paths of your own. The default is the profile's.
    profile
        What was monitored. Only a bus can be off duty. The default is "bus", but a state folder
        brings each device's own profile and guidelines.
    shift
        Daily hours in service in local time, as in "06:00-14:00", or a list of them.
    roster
        A CSV file of each vehicle's duties, in the columns `vehicle`, `from` and `to`.
    brief_scala
        Lower each TWA's limit for a shift over 8 h.
    since, until
        The period, which does not include its end. A time without a zone is local to the data.

    Returns
    -------
    The lists of `--json` as DataFrames: `results`, `alerts`, `notices`, `not_measured`,
    `quantities`, `aqi` and `devices`. Times are in the devices' zone, or in UTC if they differ.

    Example
    -------
    >>> found = assess("bus.csv", guidelines=["niosh"])
    >>> found.results[["quantity", "window", "value", "limit", "verdict"]]
    """
    with in_keywords():
        packs = None if guidelines is None else names_of(guidelines)
        if packs == ():
            raise InputError('`guidelines` is empty. Name a pack, as in guidelines=["niosh"].')
        if profile is not None:
            require_choice("profile", profile, tuple(PROFILES))
        criteria = Criteria(
            profile=profile,
            guidelines=packs,
            declared=Declared(parse_shifts(shift)),
            roster=() if roster is None else read_roster(path_of("roster", roster)),
            brief_scala=brief_scala,
        )
        assessments = assess_sources(
            sources_of(data),
            file_options_of(options),
            criteria,
            since=_moment("since", since),
            until=_moment("until", until),
        )
    lists = msgspec.to_builtins(document(assessments))
    for device in lists["devices"]:
        device["notes"] = tuple(map(with_keywords, device["notes"]))
    zones = {str(assessment.site.zone) for assessment in assessments}
    zone = time_zone(zones.pop() if len(zones) == 1 else "UTC")
    return ExposureTables(**{key: _table(lists[key], KEYS[key], zone) for key in KEYS})


def assess_fleet(
    data: Data,
    *,
    out: FilePath | None = None,
    changes: FilePath | None = None,
    roster: FilePath | None = None,
    drivers: bool = False,
    guidelines: FilePath | Iterable[FilePath] | None = None,
    gtfs: FilePath | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    **options: Unpack[FileKeywords],
) -> FleetTables:
    """Find which vehicles need the workshop, as `airsill fleet` does.

    Parameters
    ----------
    data, **options
        As for `read`. A path may also be a folder of files.
    out
        The folder for the report, the CSV files and the summary that later calls reuse.
        Without it nothing is kept.
    changes
        A CSV file of work done, in the columns `vehicle`, `date` and `what`.
    roster, drivers, guidelines
        A CSV file of duties; whether to judge the drivers that the data names too; and by what.
    gtfs
        A feed, whose lines are drawn and whose stops name the hot spots.
    since, until
        The first local day, and the one after the last.
    jobs, scheduler
        How many local processes read the data (None is one per core), or Dask's address.

    Returns
    -------
    The lists of `--json` as DataFrames: `findings`, `vehicles`, `unchecked`, `routes`, `hours`,
    `changes`, `hotspots` and `notes`. `drivers` is None unless it was asked for.

    Example
    -------
    >>> found = assess_fleet("history/", out="fleet")
    >>> found.findings[["device", "kind", "since"]]
    """
    # DuckDB is slow to import.
    from airsill_trainer.fleet.results import tables
    from airsill_trainer.fleet.review import FleetRequest
    from airsill_trainer.jobs.fleet import review_sources

    with in_keywords():
        start, end = _moment("since", since), _moment("until", until)
        request = FleetRequest(
            since=start.date() if start else None,
            until=end.date() if end else None,
            changes=None if changes is None else path_of("changes", changes),
            roster=None if roster is None else path_of("roster", roster),
            drivers=drivers,
            guidelines=None if guidelines is None else names_of(guidelines),
            gtfs=None if gtfs is None else path_of("gtfs", gtfs),
            jobs=jobs,
            scheduler=scheduler,
        )
        folder = None if out is None else path_of("out", out)
        review = review_sources(sources_of(data), file_options_of(options), request, folder)
    found = tables(review)
    found["notes"]["note"] = found["notes"]["note"].map(with_keywords)
    return FleetTables(**found, drivers=review.drivers)


def average(
    data: Data, interval: str | timedelta = "1h", **options: Unpack[FileKeywords]
) -> pd.DataFrame:
    """Time-weighted means with their coverage, as `airsill average` writes them.

    Parameters
    ----------
    data, **options
        As for `read`.
    interval
        The length of each mean. It must divide a day.

    Returns
    -------
    A row per device and interval, in the columns of `airsill export`. `date` is the interval's
    start, in UTC. `attrs["notes"]` says what was assumed.

    Example
    -------
    >>> hourly = average("bus.csv", "1h")
    >>> hourly[hourly["co2_coverage"] >= 0.75]["co2"].max()
    """
    with in_keywords():
        found = average_sources(sources_of(data), file_options_of(options), duration_of(interval))
    header, *lines = found.lines
    names = header.strip().split(",")
    texts = [name for name in names if name.endswith(("device", "_serial")) or name == "route"]
    table = io.StringIO("".join([header, *lines]))
    frame = pd.read_csv(table, converters=dict.fromkeys(texts, as_written), parse_dates=["date"])
    frame.attrs["notes"] = [with_keywords(note) for note in found.notes]
    return frame


def calibrate(
    data: Data,
    *,
    quantity: str,
    reference: Source,
    out: FilePath,
    report: FilePath | None = None,
    reference_unit: str | None = None,
    terms: str | Iterable[str] | None = None,
    device: str | None = None,
    sensor: str | None = None,
    serial: str | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    **options: Unpack[FileKeywords],
) -> dict[str, Any]:
    """Fit a sensor to a reference and write the calibration, as `airsill calibrate` does.

    Parameters
    ----------
    data, **options
        As for `read`. Where the data holds several devices, `station` chooses one.
    quantity
        What the sensor measures.
    reference
        A path, a DataFrame, or the header of a column of the data.
    out, report
        The calibration file, and an HTML report.
    reference_unit, terms, device, sensor, serial, since, until
        The options of `airsill calibrate`. `since` is `--from`.

    Returns
    -------
    What `--json` prints.

    Example
    -------
    >>> found = calibrate("box.csv", quantity="pm25", reference="station.csv", out="box.toml")
    >>> found["before"]["pairs"]["rmse"], found["after"]["pairs"]["rmse"]
    """
    # Only a calibration needs these, so they load on use.
    from airsill_trainer.calibration.colocation import Request
    from airsill_trainer.jobs.calibrate import calibrate_sources
    from airsill_trainer.reports import calibration_words

    with in_keywords():
        start, end = _moment("since", since), _moment("until", until)
        request = Request(
            quantity=quantity,
            terms=None if terms is None else names_of(terms),
            reference_unit=reference_unit,
            device=device,
            sensor=sensor,
            serial=serial,
            since=start and start.replace(tzinfo=start.tzinfo or UTC),
            until=end and end.replace(tzinfo=end.tzinfo or UTC),
        )
        files = path_of("out", out), None if report is None else path_of("report", report)
        true = sources_of([reference])[0]
        found = calibrate_sources(sources_of(data), true, request, file_options_of(options), *files)
    answer = calibration_words.document(found)
    return answer | {"notes": [with_keywords(note) for note in answer["notes"]]}


def _moment(keyword: str, given: str | date | None) -> datetime | None:
    try:
        return None if given is None else datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(f'`{keyword}` is "{given}". Write it like 2027-01-15 06:00.') from None


def _table(records: list[dict[str, Any]], keys: Iterable[str], zone: ZoneInfo) -> pd.DataFrame:
    table = pd.DataFrame(records, columns=list(dict.fromkeys(["device", *keys])))
    for key in table.columns.intersection(list(TIMES)):
        times = pd.to_datetime(table[key], format="ISO8601", utc=True)
        table[key] = times.dt.as_unit("us").dt.tz_convert(zone)
    return table
