"""A roster laid over a fleet's data: its routes, and what is wrong with it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, tzinfo

import duckdb
import pyarrow as pa
from msgspec import Struct

from airsill.cabin.roster import Duty
from airsill.core.spans import Span
from airsill_trainer.fleet.slots import SLOT_S

MOST_LINES = 12


class Stint(Struct, frozen=True, order=True):
    """A time at one vehicle's wheel, in epoch seconds. `line` is the roster's, or else 0."""

    start: float
    end: float
    vehicle: str
    driver: str
    route: str = ""
    line: int = 0


def stints_of(roster: Iterable[Duty], zones: Mapping[str, tzinfo]) -> list[Stint]:
    """In order of time. A vehicle that has no zone takes that of another."""
    other = next(iter(zones.values()), UTC)
    return sorted(
        Stint(
            *one.span(zones.get(one.vehicle, other)), one.vehicle, one.driver, one.route, one.line
        )
        for one in roster
    )


def period_of(db: duckdb.DuckDBPyConnection) -> Span:
    """From the fleet's first reading to its last. It is empty if there is none."""
    start, end = db.sql(f"SELECT min(time), max(time) + {SLOT_S} FROM slots").fetchall()[0]
    return start or 0.0, end or 0.0


def add_routes(db: duckdb.DuckDBPyConnection, stints: Sequence[Stint]) -> None:
    """To the slots whose readings name none. Where duties overlap, the later one's counts."""
    rows = [
        {"device": one.vehicle, "start": one.start, "stop": one.end, "route": one.route}
        for one in stints
        if one.route
    ]
    if not rows:
        return
    db.register("rostered", pa.Table.from_pylist(rows))
    db.execute(f"""
        UPDATE slots SET route = found.route FROM (
            SELECT device, time, arg_max(rostered.route, start) AS route
            FROM rostered JOIN (SELECT device, time FROM slots WHERE route IS NULL) USING (device)
            WHERE time + {SLOT_S / 2} >= start AND time + {SLOT_S / 2} < stop GROUP BY ALL
        ) AS found
        WHERE slots.device = found.device AND slots.time = found.time
    """)


def roster_faults(
    stints: Sequence[Stint], vehicles: Iterable[str], period: Span
) -> Iterator[tuple[str, str]]:
    """A vehicle, and what is wrong with its duties in the period. It names no driver."""
    during = [one for one in stints if one.start < period[1] and one.end > period[0]]
    if stints and not during:
        yield "", "No duty of the roster lies in this period. Check its dates."
    known, lines = set(vehicles), defaultdict(list)
    for one in (one for one in during if one.vehicle not in known):
        lines[one.vehicle, "The roster names it, but the data has no such vehicle"].append(one.line)
    for pair in _overlaps(during, "vehicle"):
        fault = "Its duties overlap in the roster, and each counts in full"
        lines[pair[0].vehicle, fault] += [one.line for one in pair]
    for pair in _overlaps([one for one in during if one.driver], "driver"):
        fault = "Its driver is on another vehicle at the same time, and the worse air counts"
        for one in pair if pair[0].vehicle != pair[1].vehicle else ():
            lines[one.vehicle, f"{fault}. The roster overlaps"] += [each.line for each in pair]
    for (vehicle, fault), own in sorted(lines.items()):
        yield vehicle, f"{fault}: {_lines(sorted(set(own)))}."


def _overlaps(stints: Sequence[Stint], key: str) -> Iterator[tuple[Stint, Stint]]:
    """Each that starts before an earlier one with the same `key` has ended."""
    longest: dict[str, Stint] = {}
    for one in stints:
        earlier = longest.setdefault(getattr(one, key), one)
        if earlier is not one and one.start < earlier.end:
            yield earlier, one
        if one.end > earlier.end:
            longest[getattr(one, key)] = one


def _lines(numbers: list[int]) -> str:
    more = f" and {len(numbers) - MOST_LINES} more" if len(numbers) > MOST_LINES else ""
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:MOST_LINES]))}{more}"
