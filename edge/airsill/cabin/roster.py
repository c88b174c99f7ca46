"""A roster: a CSV file that says from when to when each vehicle is in service."""

import contextlib
import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta, tzinfo
from itertools import product
from pathlib import Path

from msgspec import Struct, structs

from airsill.core.readings import LABELS, MAX_TEXT
from airsill.core.spans import Span
from airsill.errors import InputError, at, printable
from airsill.ingest.names import prints

Columns = tuple[str, ...]
COLUMNS = ("vehicle", "from", "to")
LABEL_HEADER = re.compile(rf"({'|'.join(LABELS)})[ _]?(name|id|no\.?|number)?", re.I)
EXAMPLE = "2027-01-15 06:00"
YEARS = range(1970, 2200)
MAX_BYTES = 50_000_000
HEAD_CHARACTERS = 10_000
YEAR_LAST = re.compile(r"(\d\d?)[/.-] ?(\d\d?)[/.-] ?(?:\d{4}|\d\d)\b")
# With spaces in place of their punctuation, as spreadsheets write them.
DATES = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
SPREADSHEET_DAY_ZERO = datetime.fromisoformat("1899-12-30")
CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")


class Duty(Struct, frozen=True):
    """A time without a zone is local. `line` is where it stands in its file."""

    vehicle: str
    start: datetime
    end: datetime
    driver: str = ""
    route: str = ""
    line: int = 0

    def span(self, zone: tzinfo) -> Span:
        """Of a local time that the clocks repeat or skip, the reading that lengthens the duty."""
        return min(_instants(self.start, zone)), max(_instants(self.end, zone))


def read_roster(path: Path) -> tuple[Duty, ...]:
    """Its columns are `vehicle`, `from` and `to`, and maybe `driver` and `route`, in any order."""
    with at(f"{path}: "):
        headers, places, rows = _read_table(path, COLUMNS)
        labelled = _label_places(headers)
        order = _date_order([(line, cells[p]) for line, cells in rows for p in places[1:]])
        duties = []
        for line, cells in rows:
            with at(f"line {line}: "):
                duty = _duty(order, *(cells[p] for p in places))
            labels = {name: _as_seen(cells[p])[:MAX_TEXT] for name, p in labelled.items()}
            duties.append(structs.replace(duty, line=line, **labels))
        if not duties:
            raise InputError(f"it has no duty. Add a row like bus-12,{EXAMPLE},2027-01-15 14:00.")
    return tuple(duties)


def spans_by_vehicle(duties: Iterable[Duty], zone: tzinfo) -> dict[str, tuple[Span, ...]]:
    spans = defaultdict(list)
    for duty in duties:
        spans[duty.vehicle].append(duty.span(zone))
    return {vehicle: tuple(sorted(own)) for vehicle, own in spans.items()}


def read_dated_rows(path: Path, columns: Columns) -> Iterator[tuple[int, str, date, str]]:
    """A list kept like a roster: each row's line, and its three `columns`, the second a day."""
    _, places, rows = _read_table(path, columns)
    order = _date_order([(line, cells[places[1]]) for line, cells in rows])
    for line, cells in rows:
        name, day, text = (cells[p] for p in places)
        # A day alone becomes a time with a clock, or with a spreadsheet's fraction of a day.
        written = day, f"{day} 00:00", f"{day}.0"
        times = (_iso_time(one) or _spreadsheet_time(one, order) for one in written)
        time = next(filter(None, times), None)
        if not time or time.year not in YEARS:
            found = printable(day[:60])
            raise InputError(f'line {line}: "{columns[1]}" is "{found}". Write it like 2027-01-15.')
        yield line, name, time.date(), _as_seen(text)


def _as_seen(text: str) -> str:
    """Names that look the same must be the same, however their spaces and accents were typed."""
    return printable(unicodedata.normalize("NFC", " ".join(text.split())))


def _read_table(
    path: Path, columns: Columns
) -> tuple[list[str], list[int], list[tuple[int, list[str]]]]:
    """The headers, the places of the `columns` among them, and each row with its line."""
    text = _text(path)
    reader = csv.reader(
        io.StringIO(text), delimiter=_delimiter(text, columns), skipinitialspace=True, strict=True
    )
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}. Check its quotes.") from None
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if not rows:
        raise InputError(f"it is empty. Start it with the headers {','.join(columns)}.")
    # Title rows may stand above the headers.
    first = next((n for n, (_, cells) in enumerate(rows) if _is_header(cells, columns)), 0)
    (line, headers), *rows = rows[first:]
    with at(f"line {line}: "):
        places = _places(headers, columns)
    filled = [(line, _filled(line, cells, headers)) for line, cells in rows if cells != headers]
    return headers, places, filled


def _filled(line: int, cells: list[str], headers: list[str]) -> list[str]:
    """A cell for every header. More than that are refused, as a comma has cut one in two."""
    if any(cells[len(headers) :]):
        raise InputError(
            f"line {line}: it has {len(cells)} cells under {len(headers)} headers. Mend it."
        )
    return cells + [""] * (len(headers) - len(cells))


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is over {MAX_BYTES:,} bytes. Keep only the duties that matter.")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{error.strerror}. Give the path of a CSV file.") from None
    except UnicodeDecodeError:
        raise InputError('it is not UTF-8 text. Save it as "CSV UTF-8".') from None
    return text


def _delimiter(text: str, columns: Columns) -> str:
    """The one that splits a line into the most of the headers."""
    lines = text[:HEAD_CHARACTERS].lower().splitlines()

    def headers_found(mark: str) -> int:
        rows = ({cell.strip('" ') for cell in line.split(mark)} for line in lines)
        return max((len(cells.intersection(columns)) for cells in rows), default=0)

    return max(",;\t", key=headers_found)


def _is_header(cells: list[str], columns: Columns) -> bool:
    return {cell.lower() for cell in cells}.issuperset(columns)


def _date_order(times: list[tuple[int, str]]) -> str:
    """The format of day and month in dates such as 15/01/2027. Each has its line."""
    dates = [(line, found) for line, text in times if (found := YEAR_LAST.match(text))]
    for _, found in dates:
        if max(int(found[1]), int(found[2])) > 12:
            return "%d %m" if int(found[1]) > 12 else "%m %d"
    for line, found in dates:
        if int(found[1]) != int(found[2]):
            raise InputError(
                f'line {line}: "{found[0]}" could have its day or its month first, and no other '
                f"date settles that. Write it like {EXAMPLE}; in a spreadsheet, yyyy-mm-dd hh:mm."
            )
    return "%d %m"


def _places(headers: list[str], columns: Columns) -> list[int]:
    names = [header.lower() for header in headers]
    for column in columns:
        if names.count(column) != 1:
            found = printable(", ".join(f'"{header}"' for header in headers)[:200])
            raise InputError(
                f'the first row needs one header "{column}", but has {found}. '
                f"Start the file with {','.join(columns)}."
            )
    return [names.index(column) for column in columns]


def _label_places(headers: list[str]) -> dict[str, int]:
    """A header may go on, as "Driver name" and "route_id" do. The first counts."""
    found = [(place, LABEL_HEADER.fullmatch(header)) for place, header in enumerate(headers)]
    return {match[1].lower(): place for place, match in reversed(found) if match}


def _duty(order: str, vehicle: str, start: str, end: str) -> Duty:
    if not vehicle:
        raise InputError("the vehicle is empty. Name it on every row.")
    if not prints(vehicle):
        raise InputError(f"the vehicle {vehicle[:64]!r} holds a character that does not print.")
    duty = Duty(vehicle, _time("from", start, order), _time("to", end, order))
    if bool(duty.start.tzinfo) != bool(duty.end.tzinfo):
        raise InputError("only one of its times has a zone. Give it to both, or to neither.")
    if duty.end <= duty.start:
        raise InputError(
            f"the duty ends at {end}, which is not after {start}. "
            "One that passes midnight ends on the next date."
        )
    return duty


def _time(column: str, text: str, order: str) -> datetime:
    time = _iso_time(text) or _spreadsheet_time(text, order)
    if not time or time.year not in YEARS:
        raise InputError(
            f'"{column}" is "{printable(text[:60])}". Write a date and a time of day, '
            f"like {EXAMPLE} or {EXAMPLE}+01:00."
        )
    return time


def _iso_time(text: str) -> datetime | None:
    # A date alone could mean the start of its day or the end.
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text) if len(text) > len("2027-01-15") else None
    return None


def _spreadsheet_time(text: str, order: str) -> datetime | None:
    if re.fullmatch(r"\d{5}\.\d+", text):
        return SPREADSHEET_DAY_ZERO + timedelta(minutes=round(float(text) * 24 * 60))
    spaced = re.sub(r"[-/.,\s]+", " ", text)
    # In 27-01-15 the year could be first.
    short_year = [] if re.match(r"\d\d-\d\d-", text) else [f"{order} %y"]
    for day, clock in product([f"{order} %Y", *short_year, *DATES], CLOCKS):
        with contextlib.suppress(ValueError):
            return datetime.strptime(spaced, f"{day} {clock}")  # noqa: DTZ007 (it is local)
    return None


def _instants(time: datetime, zone: tzinfo) -> list[float]:
    return [time.replace(tzinfo=time.tzinfo or zone, fold=fold).timestamp() for fold in (0, 1)]
