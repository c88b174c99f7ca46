"""All that `airsill fleet` says of a period."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

import duckdb
import pandas as pd
from msgspec import Struct

from airsill.errors import InputError
from airsill_trainer.fleet.changes import Change, Effect, changed_days, effects
from airsill_trainer.fleet.findings import Diagnosis, Unchecked
from airsill_trainer.fleet.gtfs import Feed, Line
from airsill_trainer.fleet.hotspots import Spot, spots
from airsill_trainer.fleet.panel import Panel
from airsill_trainer.fleet.rankings import GROUPS, measured, ranking
from airsill_trainer.fleet.screening import CHECKS, FleetFinding
from airsill_trainer.fleet.summary import Summary
from airsill_trainer.fleet.tables import add_drifting, add_hours_and_days, drop_fixed_stations

NO_DATA = "It has no readings in service in this period."
NO_POSITIONS = "It gives no positions, so it is on no map."
FIXED = "never moves and shows no passengers, so it is taken for a fixed station."
# After so many days without a reading, a vehicle's monitor may be dead.
SILENT_DAYS = 4


class FleetRequest(Struct, frozen=True, kw_only=True):
    """The period is of local days, and does not include `until`."""

    since: date | None = None
    until: date | None = None
    changes: Path | None = None
    roster: Path | None = None
    # Judge the drivers whom the readings name, beside those of the roster.
    drivers: bool = False
    guidelines: Sequence[str] | None = None
    gtfs: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None


class Note(Struct, frozen=True):
    """What was assumed or left out. `device` is empty where it concerns none."""

    device: str
    note: str


class Review(Struct, frozen=True, kw_only=True):
    """`days` are those with any reading, and `quantities` the pollutants that are ranked."""

    days: list[date]
    quantities: list[str]
    findings: list[FleetFinding]
    unchecked: list[Unchecked]
    vehicles: pd.DataFrame
    routes: pd.DataFrame
    hours: pd.DataFrame
    effects: list[Effect]
    unread: list[Note]
    notes: list[Note]
    spots: list[Spot]
    lines: tuple[Line, ...] = ()
    # Personal data: only where it was asked for, and for drivers.csv alone.
    drivers: pd.DataFrame | None = None


def review(
    db: duckdb.DuckDBPyConnection,
    summary: Summary,
    changes: Sequence[Change],
    only: str | None,
    feed: Feed | None = None,
) -> Review:
    """Of the summary's tables in `db`, which hold all its vehicles or `only` one."""
    fixed = drop_fixed_stations(db)
    add_hours_and_days(db)
    names = measured(db)
    if not names and (days := db.sql("SELECT DISTINCT day FROM cells ORDER BY day").fetchall()):
        return _of_pooled_readings(db, summary, [day for (day,) in days], feed)
    if not names:
        raise InputError(
            "There is no CO2, CO, NO2 or PM reading to compare. Check --from, --to and --station, "
            "or try `airsill inspect`."
        )
    panel = Panel(db)
    diagnosis = Diagnosis(panel, changed_days(panel, changes))
    findings = diagnosis.findings
    drifts = [
        (one.device, one.quantity, one.since) for one in findings if one.kind == "sensor-drift"
    ]
    add_drifting(db, drifts)
    tables = {group: ranking(db, group, names) for group in GROUPS}

    serving = set(tables["vehicles"]["device"])
    heard = {*summary.zones, *(one.vehicle for one in summary.unread)}
    devices = [only] if only else sorted(heard - {"", *fixed})
    unchecked = [one for one in diagnosis.unchecked() if one.device in serving]
    unchecked += [
        Unchecked(d, kind, NO_DATA) for d in devices if d not in serving for kind in CHECKS
    ]
    unchecked += _fallen_silent(panel, unchecked)
    faulty = {(one.device, name) for one in findings for name in _affected(one, names)}
    return Review(
        days=list(panel.days.date),
        quantities=names,
        findings=findings,
        unchecked=unchecked,
        vehicles=_with_standing(tables["vehicles"], devices, findings, unchecked),
        routes=tables["routes"],
        hours=tables["hours"],
        effects=list(effects(panel, changes, names, faulty, {drift[:2] for drift in drifts})),
        unread=[
            *(Note(one.vehicle, one.reason) for one in summary.unread),
            *(Note(device, f"{device} {FIXED}") for device in fixed),
        ],
        notes=list(dict.fromkeys(_notes(db, summary, changes, devices))),
        spots=spots(db, feed),
    )


def _of_pooled_readings(
    db: duckdb.DuckDBPyConnection, summary: Summary, days: list[date], feed: Feed | None
) -> Review:
    """They name no vehicle, so there are only hot spots to find."""
    add_drifting(db, ())
    return Review(
        days=days,
        quantities=[],
        findings=[],
        unchecked=[],
        vehicles=pd.DataFrame(columns=["device", "standing"]),
        routes=pd.DataFrame(columns=["route"]),
        hours=pd.DataFrame(columns=["weekday", "hour"]),
        effects=[],
        unread=[Note(one.vehicle, one.reason) for one in summary.unread],
        notes=list(dict.fromkeys(_notes(db, summary, (), []))),
        spots=spots(db, feed),
    )


def _affected(finding: FleetFinding, names: list[str]) -> list[str]:
    """A fault of the bus changes all its air."""
    return [finding.quantity] if finding.kind == "sensor-drift" else names


def _fallen_silent(panel: Panel, known: list[Unchecked]) -> list[Unchecked]:
    said = {(one.device, one.kind) for one in known}
    found = []
    for device, served in zip(panel.devices, panel.in_service, strict=True):
        if served.any() and not served[-SILENT_DAYS:].any():
            reason = f"It has not reported in service since {panel.days[served][-1].date()}."
            found += [Unchecked(device, k, reason) for k in CHECKS if (device, k) not in said]
    return found


def _with_standing(
    ranked: pd.DataFrame,
    devices: list[str],
    findings: list[FleetFinding],
    unchecked: list[Unchecked],
) -> pd.DataFrame:
    """Every vehicle, also one without data. Only one that passed every check has "no finding"."""
    table = (
        ranked.drop(columns="vehicles")
        .set_index("device")
        .reindex(pd.Index(devices, name="device"))
    )
    standing = pd.Series("no finding", table.index)
    standing[table.index.isin([one.device for one in unchecked])] = "partly checked"
    standing[table["days"].isna()] = "no data"
    standing[table.index.isin([one.device for one in findings])] = "repair"
    counts = ["days", "hours", *table.filter(like="_coverage").columns]
    table[counts] = table[counts].fillna(0)
    table.insert(0, "standing", standing)
    return table.astype({"days": int}).reset_index()


def _notes(
    db: duckdb.DuckDBPyConnection, summary: Summary, changes: Sequence[Change], devices: list[str]
) -> Iterator[Note]:
    for change in changes:
        if change.vehicle not in devices:
            yield Note(change.vehicle, "--changes names it, but the data has no such vehicle.")
    lost = db.sql("SELECT device FROM slots GROUP BY device HAVING count(lat) = 0 ORDER BY device")
    yield from (Note(device, NO_POSITIONS) for (device,) in lost.fetchall())
    said = (
        (device, note)
        for entry in summary.entries.values()
        for device, notes in entry.notes.items()
        for note in notes
    )
    others = summary.zones.keys() - devices
    yield from (Note(device, note) for device, note in sorted(said) if device not in others)
