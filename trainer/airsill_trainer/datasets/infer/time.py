"""When each row of a table was measured, and so which of its rows are data.

`dated_table` is the way in. It finds the columns that hold the time, reads them, and leaves out
blank rows, comments and footers.
"""

import re

import numpy as np
import pyarrow.compute as pc
from msgspec import Struct, structs

from airsill.core.arrays import Bools
from airsill.core.time import DAY_S
from airsill.errors import InputError
from airsill_trainer.datasets.infer.columns import label
from airsill_trainer.datasets.infer.undated import refuse_undated_peaks
from airsill_trainer.datasets.options import FileOptions, OpenQuestion
from airsill_trainer.datasets.parse.arrow import as_text, bools, equals, is_text, matches, strings
from airsill_trainer.datasets.parse.datetimes import (
    Stamps,
    named_offset_s,
    read_clock,
    read_counts,
    read_stamps,
)
from airsill_trainer.datasets.parse.layout import STAMP
from airsill_trainer.datasets.parse.numbers import MARKER
from airsill_trainer.datasets.parse.table import SKIP_ADVICE, Column, Table
from airsill_trainer.datasets.vocabulary import TIME_PARTS, VOCABULARY, words

ZONE_NAME = r"(:\d\d(?: ?[AP]M)?) [A-Z]{2,3}T$"
SAMPLE_ROWS = 200
# A spreadsheet gives a bare time of day a date of its own.
DAY_ZERO = r"^(1899-12-3[01]|1900-01-01)[ T]"
YEAR_2100 = 4102444800
STARTS, ENDS = (re.compile(rf"\b({VOCABULARY[side]})\b") for side in ("starts", "ends"))


class Timeline(Struct, frozen=True):
    """`text` is each row's time as written, and `used` are the headers that it came from.

    `offset_s` is the one that those headers state. The stamps have it applied.
    """

    stamps: Stamps
    text: Column
    used: tuple[str, ...]
    offset_s: int | None = None


def dated_table(table: Table, options: FileOptions, notes: list[str]) -> tuple[Table, Timeline]:
    """The rows of data, and their times."""
    vendor = table.vendor
    if vendor.name:
        notes.insert(0, f"Read as {vendor.name}. {vendor.note}".strip())
    columns = [
        _without_zone_name(c, options.timezone, notes)
        for c in label(table.columns, vendor, options)
    ]
    columns = [structs.replace(c, role="utc_offset") if _is_offset(c) else c for c in columns]
    table = structs.replace(table, columns=_with_bounds(columns))
    timeline = find_times(table, options.date_order)
    notes.append(f'Times are from "{timeline.text.header}".')
    keep = _data_rows(timeline, table, options, notes)
    columns = [
        structs.replace(column, role="time") if column.header in timeline.used else column
        for column in table.columns
    ]
    if not keep.all():
        table = structs.replace(table, title=table.title + _zone_in_footer(columns[0], keep))
        columns = [column.where(keep) for column in columns]
        timeline = structs.replace(
            timeline, stamps=timeline.stamps.take(keep), text=timeline.text.where(keep)
        )
    _note_stray_midnights(timeline, notes)
    return structs.replace(table, columns=columns), timeline


def _note_stray_midnights(timeline: Timeline, notes: list[str]) -> None:
    """Some programs write midnight as a date alone, so only its place shows a lost time of day."""
    seconds = timeline.stamps.seconds
    rows = 1 + np.flatnonzero((seconds[1:-1] < seconds[:-2]) & (seconds[1:-1] < seconds[2:]))
    rows = rows[(seconds[rows] + (timeline.offset_s or 0)) % DAY_S == 0]
    above_s, below_s = seconds[rows - 1] - seconds[rows], seconds[rows + 1] - seconds[rows]
    # The first row of another device's day lies between a late row and an early one.
    is_amid = np.abs(above_s - below_s) < np.minimum(above_s, below_s)
    strays = rows[is_amid & (np.minimum(above_s, below_s) < DAY_S)]
    if len(strays):
        notes.append(
            f"{len(strays)} row(s) were read as midnight, but stand among later rows of their "
            f"day, from {timeline.text.quote(int(strays[0]))}. Check their times."
        )


def _with_bounds(columns: list[Column]) -> list[Column]:
    """Columns such as "Sample start" and "Collected" give the time, unless another has it all."""

    def is_bound(column: Column) -> bool:
        return any(side.search(words(column.header)) for side in (STARTS, ENDS))

    def has_time_of_day(column: Column) -> bool:
        stamps = _sample(column)
        return bool(np.nansum(stamps.seconds % DAY_S)) if stamps else is_clock(column)

    def holds_times(column: Column) -> bool:
        if column.role or column.name or not column.filled or not is_bound(column):
            return False
        is_number = _head(column).matches(r"^[\d,]*\.?\d*$").all()
        return not is_number and (is_clock(column) or _is_dated(column))

    found = {column.header for column in columns if holds_times(column)}
    others = (c for c in columns if c.role in ("time", "hour") and c.filled and not is_bound(c))
    if not found or any(c.role == "hour" or has_time_of_day(c) for c in others):
        return columns
    return [structs.replace(c, role="time") if c.header in found else c for c in columns]


def _zone_in_footer(first: Column, data_rows: Bools) -> str:
    """The lines below the data that speak of its zone. They count as title rows do."""
    footer = first.cells[len(data_rows) - int(data_rows[::-1].argmax()) :].drop_null()
    lines = as_text(footer[:SAMPLE_ROWS]).to_pylist()
    return "".join(f"\n{line}" for line in lines if re.search(r"(?i)\btime(s\b| ?zone)", line))


def _without_zone_name(column: Column, timezone: str | None, notes: list[str]) -> Column:
    """Take an abbreviation such as EST off a column's times, once the user has said what it is."""
    if not (timezone and _zone_named(column).sum() > column.filled / 2):
        return column
    notes.append(f'The zone names in "{column.header}" were taken to mean {timezone}.')
    return structs.replace(column, cells=pc.replace_substring_regex(column.cells, ZONE_NAME, r"\1"))


def _is_offset(column: Column) -> bool:
    """A column called just "offset" is one from UTC only if its cells are like +02:00."""
    if column.role or column.name or not column.filled or words(column.header) != "offset":
        return False
    return bool(_head(column).matches(r"^[-+]\d\d?:\d\d$").all())


def _zone_named(column: Column) -> Bools:
    cells = column.cells if column.role == "time" and is_text(column.cells) else column.cells[:0]
    named = matches(cells, ZONE_NAME)
    return named & ~matches(cells, "GMT$") if named.any() else named


def find_times(table: Table, order: str | None) -> Timeline:
    """Read the time from one column, a date and a time of day, or year, month, day and hour.

    Among several columns the user's choice comes first, then one in UTC, then one that varies.
    Of several times of day, the one in the zone of the date and nearest to it is used.
    """
    if table.vendor.start:
        return _elapsed(table, order)
    filled = [c for c in table.columns if c.filled]
    parts = {c.role: c for c in reversed(filled) if c.role in TIME_PARTS}
    timed = [c for c in filled if c.role in ("time", "day", "hour")]
    clocks = [c for c in timed if is_clock(c)]
    dated = [c for c in timed if not is_clock(c) and _sample(c)]
    sources = [min(dated, key=lambda c: _demerit(c, timed))] if dated else []
    if not sources and all(part in parts for part in TIME_PARTS[:3]):
        sources = [parts[part] for part in TIME_PARTS[:3]]
    sources = sources or [c for c in filled if not (c.header and c.role) and _is_dated(c)][:1]
    if not sources:
        raise _undated(table.columns)
    offset_s = _stated_offset_s(sources[0])
    places = {column.header: place for place, column in enumerate(table.columns)}
    clocks.sort(
        key=lambda c: (
            not c.chosen,
            _is_sparse(c, timed),
            _stated_offset_s(c) != offset_s,
            abs(places[c.header] - places[sources[0].header] - 0.1),
        )
    )
    hours = [parts[part] for part in TIME_PARTS[3:] if part in parts and "hour" in parts]
    hint = _written_order(sources[0]) or table.vendor.date_order
    return _combine(sources, clocks[:1] or hours, order, hint)


def _undated(columns: list[Column]) -> InputError:
    """Why none of the columns gave a time."""
    for column in columns:
        named = _zone_named(column)
        if named.any():
            return OpenQuestion(
                f"{column.quote(int(named.argmax()))} ends in an abbreviation, which could be one "
                "of several zones. Say which, as in --timezone America/New_York.",
                timezone="UTC",
            )
    headers = ", ".join(column.header for column in columns)
    return InputError(
        f"no column holds whole dates. The columns are: {headers[:300]}. "
        "If one does, name it, as in --column 'When=time'."
    )


def _combine(
    dates: list[Column], clock: list[Column], order: str | None, hint: str | None
) -> Timeline:
    """The clock's columns count only where the dates have no time of day of their own."""
    text, used = join(dates, "-"), dates
    stamps = read_stamps(text, order, hint)
    timed = np.nan_to_num(stamps.seconds) % DAY_S != 0 if clock else None
    if timed is not None and timed.sum() <= np.isfinite(stamps.seconds).sum() / 4:
        written = join(clock, ":")
        within = read_clock(pc.replace_substring_regex(written.text, DAY_ZERO, ""))
        seconds = np.where(timed, np.nan, stamps.seconds + within.seconds)
        stamps = Stamps(seconds, within.absolute | stamps.absolute)
        text = join([text, written], " ")
        used = dates + clock
    offset_s = next((s for s in map(_stated_offset_s, used) if s is not None), None)
    if offset_s is not None:
        stamps = Stamps(stamps.seconds - offset_s * ~stamps.absolute, np.ones_like(stamps.absolute))
    return Timeline(stamps, text, tuple(column.header for column in used), offset_s)


def _elapsed(table: Table, order: str | None) -> Timeline:
    """Seconds in the first column, counted from a start that the title rows give."""
    found = [re.search(pattern, table.title) for pattern in table.vendor.start]
    text = " ".join(match[1].strip() for match in found if match)
    start = read_stamps(Column("start", "", strings([text]), np.array([1])), order, None)
    if not all(found) or np.isnan(start.seconds[0]):
        raise InputError(f'its title rows give no start date and time ("{text}"). Export it again.')
    seconds = start.seconds + read_counts(table.columns[0].cells)
    stamps = Stamps(seconds, np.zeros(len(seconds), bool))
    return Timeline(stamps, table.columns[0], (table.columns[0].header,))


def join(columns: list[Column], separator: str) -> Column:
    """One column from several, such as the parts of a date."""
    if len(columns) == 1 and (columns[0].role != "hour" or is_clock(columns[0])):
        return columns[0]
    cells = [column.text for column in columns]
    if separator != " ":  # Parts of a date or time: 3.0 becomes 03.
        cells = [pc.utf8_lpad(pc.replace_substring_regex(c, r"[.,]0+$", ""), 2, "0") for c in cells]
    joined = pc.binary_join_element_wise(*cells, *strings([separator]), null_handling="replace")
    header = " + ".join(column.header for column in columns)
    return Column(header, "", pc.utf8_trim(joined, " -"), columns[0].lines)


def _head(column: Column) -> Column:
    cells = column.cells.drop_null()[:SAMPLE_ROWS]
    return structs.replace(column, cells=cells, lines=column.lines[: len(cells)])


def _sample(column: Column) -> Stamps | None:
    """The first cells as stamps, if they are dates in any order."""
    readings = (read_stamps(_head(column), order, None) for order in ("dmy", "mdy", "ymd"))
    return next((stamps for stamps in readings if (stamps.seconds >= 0).any()), None)


def _is_dated(column: Column) -> bool:
    first = _head(column).at(0)
    return bool(len(first) > 7 and STAMP.match(first) and _sample(column))


def is_clock(column: Column) -> bool:
    pattern = rf"^({DAY_ZERO})?\d\d?(:\d\d|\.\d\d(\.\d\d)?$|h\d\d| ?[ap]m$)"
    return not _sample(column) and bool(_head(column).matches(pattern).mean() > 0.5)


def _is_sparse(column: Column, rivals: list[Column]) -> bool:
    return column.filled < max(rival.filled for rival in rivals) / 2


def _demerit(column: Column, rivals: list[Column]) -> tuple[bool, ...]:
    stamps = _sample(column)
    absolute = _stated_offset_s(column) is not None or (stamps and stamps.absolute.any())
    constant = len(pc.unique(_head(column).cells)) == 1
    return not column.chosen, _is_sparse(column, rivals), not absolute, constant


def _written_order(column: Column) -> str | None:
    """The order that a header such as "Time (DD/MM/YYYY)" gives."""
    found = re.search(r"\b(d+\Wm+|m+\Wd+)\Wy", f"{column.header} {column.unit}".lower())
    return {"d": "dmy", "m": "mdy"}[found[1][0]] if found else None


def _stated_offset_s(column: Column) -> int | None:
    """The offset that a header such as "UTCDateTime" or "Time (GMT+05:30)" gives."""
    return named_offset_s(f"{column.header} {column.unit}")


def _data_rows(timeline: Timeline, table: Table, options: FileOptions, notes: list[str]) -> Bools:
    """Which rows are data. Blank rows, comments and footers are not; a damaged time is an error."""
    seconds = timeline.stamps.seconds
    text, columns = timeline.text, table.columns
    good = (seconds >= 0) & (seconds < YEAR_2100)
    first = columns[0].cells
    comment = bools(pc.starts_with(first, "#")) if is_text(first) else np.zeros_like(good)
    good = good & ~comment
    if good.all():
        return good
    filled = np.sum([bools(column.cells.is_valid()) for column in columns], axis=0)
    inside = np.arange(len(good)) < len(good) - good[::-1].argmax()
    dated = text.matches(r"^\d") | (text.matches(r"\d") & inside)
    damaged = ~good & ~comment & dated & (filled > len(timeline.used)) & (not options.skip_damaged)
    timeless = ~good & ~comment & inside & (filled > 1)
    _refuse_other_headers(columns, timeline.used[0], timeless)
    if damaged.any() or timeless.sum() > good.sum():
        raise InputError(
            f"{text.quote(int((damaged if damaged.any() else timeless).argmax()))} is not a date "
            "and time from 1970 to 2099 in the order of the other rows. Write it like "
            f"2027-01-15 07:30:00, check --date-order, or {SKIP_ADVICE}."
        )
    undated = ~good & ~comment & (filled > 0)
    if undated.any():
        undated &= ~_is_summary(text, columns[0], inside)
        refuse_undated_peaks(table, good, undated, options)
    skipped = ~good & (filled > 0)
    if skipped.any():
        line = text.lines[skipped.argmax()]
        notes.append(f"Left out {skipped.sum()} row(s) without a time, the first on line {line}.")
    return good


def _is_summary(time: Column, first: Column, inside: Bools) -> Bools:
    """The rows with a word such as "Total" as their time, or first in a row below the data."""

    def is_worded(column: Column) -> Bools:
        if not is_text(column.cells):
            return np.zeros_like(inside)
        return column.matches(r"\pL") & ~column.matches(f"^nat$|{MARKER}")

    if first.role in ("device", "parameter"):
        return is_worded(time)
    return is_worded(time) | (is_worded(first) & ~inside)


def _refuse_other_headers(columns: list[Column], time_header: str, timeless: Bools) -> None:
    """Files that were pasted together may repeat their header, but not change it."""
    headers = [column.header.partition(" #")[0] for column in columns]
    repeated = np.any([equals(c.cells, time_header) for c in columns], 0)
    for row in np.flatnonzero(timeless & repeated).tolist():
        cells = [" ".join(column.at(row).split()) for column in columns]
        if cells != headers and cells != [*headers[1:], ""]:
            raise InputError(
                f"line {columns[0].lines[row]} starts a second table with other headers. "
                "Put each table in a file of its own."
            )
