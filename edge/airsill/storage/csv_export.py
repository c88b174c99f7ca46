"""The store as CSV. `date` is in UTC, and for an interval it is the start, as openair has it."""

import csv
import io
import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import IO, Any

import msgspec
import numpy as np
from msgspec import Struct, structs

from airsill.alerts.actions import Action
from airsill.alerts.episode import Episode
from airsill.core.arrays import Floats, Ints
from airsill.core.columns import COVERAGE, LENGTH, SERVICE, headers, off_duty, to_columns
from airsill.core.intervals import Intervals, gaps
from airsill.core.labels import Changes, text_at
from airsill.core.readings import ROUTE, SERIAL
from airsill.core.resample import join, regrid
from airsill.core.spans import Span
from airsill.core.time import DAY_S
from airsill.ingest.decoder import Decoder
from airsill.models.prediction import Prediction
from airsill.quality.serials import Serials
from airsill.storage import queries

# The columns that start each row of air.
RESERVED = ("date", "device")
CELLS_AT_ONCE = 50_000
# Apostrophes count too, so that "=a" and "'=a" stay apart.
_FORMULA = re.compile(r"['\s]*[=+@-]")


class Selection(Struct, frozen=True):
    device: str | None
    since: float
    until: float
    # By device.
    interval_s: Callable[[str], float]

    def holds(self, device: str | None, time: float) -> bool:
        return self.device in (None, device) and self.since <= time < self.until


def write(
    db: sqlite3.Connection,
    what: str,
    wanted: Selection,
    file: IO[str],
    decoder: Decoder,
    asked: Iterable[Action] = (),
) -> None:
    """The `decoder` knows where messages name a driver. `asked` actions await the agent."""
    rows: Iterable[Sequence[Any]]
    header: Sequence[str]
    if what == "air":
        file.writelines(_air(db, wanted))
        return
    if what == "alerts":
        header = [name for name in Episode.__struct_fields__ if name not in ("start", "end")]
        episodes = sorted(queries.episodes(db), key=lambda episode: episode.start)
        rows = (
            [_date(e.start), _date(e.end), e.state, *(getattr(e, name) for name in header)]
            for e in episodes
            if wanted.holds(e.device, e.start)
        )
        columns = ["date", "end", "state", *header]
    elif what == "actions":
        actions = {action.id: action for action in (*asked, *queries.actions(db))}
        rows = (
            [_date(a.time), a.device, a.kind, " ".join(a.alerts), _date(a.until), a.user, a.reason]
            for a in sorted(actions.values(), key=lambda action: action.time)
            if wanted.holds(a.device, a.time)
        )
        columns = ["date", "device", "action", "alerts", "until", "user", "reason"]
    elif what == "predictions":
        header = [name for name in Prediction.__struct_fields__ if name != "time"]
        rows = (
            [_date(p.time), *(getattr(p, name) for name in header)]
            for p in queries.predictions(db)
            if wanted.holds(p.device, p.time)
        )
        columns = ["date", *header]
    elif what == "messages":
        rows = (
            [_date(m.received), m.topic, decoder.shown(m.topic, m.payload), m.retained or m.queued]
            for m in queries.messages(db)
            if wanted.holds(None, m.received)
        )
        columns = ["date", "topic", "payload", "retained"]
    else:
        rows, columns = queries.refused(db), ["line", "reason"]
    file.write(_row(columns))
    file.writelines(map(_row, rows))


def _air(db: sqlite3.Connection, wanted: Selection) -> Iterator[str]:
    """Only one day of one device is in memory, and only the columns that it has."""
    names, days = _contents(db, wanted)

    def stretches() -> Iterator[tuple[str, Intervals]]:
        for (device, day), ids in sorted(days.items()):
            pieces = [piece.intervals for piece in queries.pieces_in_rows(db, ids)]
            yield device, join(pieces, day * DAY_S, (day + 1) * DAY_S, [SERVICE])

    serials = {device: queries.serials(db, device) for device in {device for device, _ in days}}
    routes = {device: queries.labels(db, device).get(ROUTE, ()) for device in serials}
    period = wanted.since, wanted.until
    return air_lines(names, stretches(), wanted.interval_s, serials, routes, period)


def air_lines(
    names: tuple[str, ...],
    stretches: Iterable[tuple[str, Intervals]],
    interval_of: Callable[[str], float],
    serials: Mapping[str, Mapping[str, Serials]],
    routes: Mapping[str, Changes],
    period: Span = (-math.inf, math.inf),
) -> Iterator[str]:
    """In stored units. An empty interval is left out, unless the vehicle's service changed.

    Each device's `stretches` are whole days, in order. `serials` are by device and quantity,
    and `routes` by device.
    """
    routed = (ROUTE,) if any(routes.values()) else ()
    header_of = headers(names, RESERVED + routed)
    nothing = to_columns(gaps(0, 1, 1, names), RESERVED + routed)
    blanks = {header: _numbers(gap[None])[0] for header, gap in nothing.items()}
    numbered = [name for name in header_of if any(name in own for own in serials.values())]
    texts = [*(f"{name}_{SERIAL}" for name in numbered), *routed]
    yield _row([*RESERVED, *blanks, SERVICE, LENGTH, *texts])
    # Per device, at the end of its last day: its state, and its last row's share off duty.
    was_off: dict[str, float] = defaultdict(float)
    last_share: dict[str, float] = defaultdict(float)
    for device, whole in stretches:
        interval_s = interval_of(device)
        service = _service(whole, was_off[device])
        off_share = regrid(service, interval_s).column(SERVICE).round(4)
        changed = np.diff(off_share, prepend=last_share[device]) != 0
        was_off[device], last_share[device] = service.mean.item(-1), off_share.item(-1)
        air = regrid(whole.only(header_of), interval_s)
        air = structs.replace(air, names=tuple(header_of[name] for name in air.names))
        in_period = (air.times >= period[0]) & (air.times < period[1])
        kept = np.flatnonzero((air.sent.any(axis=1) | changed) & in_period)
        lines = _air_rows(device, air, off_share, kept, blanks)
        own = [serials[device].get(name, ()) for name in numbered]
        own += [routes[device]] if routed else []
        yield from _with_texts(lines, air.last_moments[kept], own) if own else lines


def _with_texts(lines: Iterable[str], times: Floats, columns: list[Changes]) -> Iterator[str]:
    for line, time in zip(lines, times.tolist(), strict=True):
        yield line[:-1] + _row(["", *(text_at(one, time) for one in columns)])


def _contents(
    db: sqlite3.Connection, wanted: Selection
) -> tuple[tuple[str, ...], dict[tuple[str, int], list[int]]]:
    """The names that are stored, and the store's rows by device and day."""
    names: dict[str, None] = {}
    days: dict[tuple[str, int], list[int]] = defaultdict(list)
    for row, device, piece in queries.pieces(db, wanted.device):
        start, end = max(piece.start, wanted.since - DAY_S), min(piece.end, wanted.until + DAY_S)
        if start < end:
            names |= dict.fromkeys(piece.names)
            for day in range(math.floor(start / DAY_S), math.ceil(end / DAY_S)):
                days[device, day].append(row)
    return tuple(names), days


def _service(air: Intervals, was_off: float) -> Intervals:
    """With a value in every interval, so that a longer one gets the share of its time off duty."""
    service = gaps(air.start, air.interval_s, len(air), [SERVICE])
    service.mean[:, 0] = off_duty(air, was_off)
    service.coverage[:] = 1
    return service


def _air_rows(
    device: str, air: Intervals, off_share: Floats, kept: Ints, blanks: dict[str, str]
) -> Iterator[str]:
    """`blanks` has each column of the table, with its cell for a device that lacks it."""
    columns = to_columns(air)
    own = [header for header in blanks if header in columns]
    cells = ("%s" if header in columns else blank for header, blank in blanks.items())
    name = _row([device])[:-1].replace("%", "%%")
    template = ",".join(["%s %s+00:00", name, *cells, "%s", f"{float(air.interval_s)}\n"])
    step = CELLS_AT_ONCE // (len(own) + 1) + 1
    for first in range(0, len(kept), step):
        rows = kept[first : first + step]
        values = [columns[h][rows].round(4 if h.endswith(COVERAGE) else 7) for h in own]
        lines = _numbers(np.column_stack([*values, off_share[rows]]))
        dates = air.times[rows].astype("datetime64[s]").astype(str).tolist()
        for date, line in zip(dates, lines, strict=True):
            yield template % (date[:10], date[11:], *line.split(","))


def _numbers(table: Floats) -> list[str]:
    """Each row's cells. JSON's encoder writes numbers many times faster than the csv module."""
    return msgspec.json.encode(table.tolist())[2:-2].decode().replace("null", "").split("],[")


def _date(time: float | None) -> str | None:
    """A space, not a T: R's as.POSIXct would silently drop the time of day after a T."""
    if time is None:
        return None
    return datetime.fromtimestamp(time, UTC).isoformat(" ", "milliseconds")


def _row(cells: Sequence[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(inert, cells))
    return text.getvalue()[:-2] + "\n"


def as_written(cell: str) -> str:
    """A cell of text without the apostrophe that kept it from being a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell)
    return f"'{cell}" if is_formula else cell
