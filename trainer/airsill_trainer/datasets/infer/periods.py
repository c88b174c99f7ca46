"""How long each row is a mean of: as the file states, and only otherwise by the rows' spacing."""

import re

import numpy as np
from msgspec import structs

from airsill.core.arrays import Floats
from airsill.core.time import DAY_S, HOUR_S, format_duration
from airsill.errors import InputError
from airsill_trainer.datasets.infer.time import ENDS, STARTS, Timeline, find_times, is_clock
from airsill_trainer.datasets.options import OpenQuestion
from airsill_trainer.datasets.parse.table import Column, Table
from airsill_trainer.datasets.recording import SHORTEST_MEAN_S
from airsill_trainer.datasets.vocabulary import role, split_unit, words

UNITS_S = {
    "s|secs?|seconds?": 1.0,
    "m|mins?|minutes?": 60.0,
    "h|hrs?|hours?|hourly": HOUR_S,
    "d|days?|daily": DAY_S,
    "weeks?|weekly": 7 * DAY_S,
}
IN_TITLE = re.compile(
    r"(?i)\b(?:averaging|average|avg\.?|aggregation)[ _]?(?:period|time|interval)"
    r"(?: ?\((?P<unit>\w+)\))?[\s:=]+(?P<length>.+)"
)
IN_HEADER = re.compile(r"\b(hourly|daily)\b|(\d+ ?(?:h|hr|hour|min|minute)) ?(?:avg|average|mean)")
# A title line that ends so describes the rows. One such as "Daily mean: 12" is a summary.
OF_MEANS = re.compile(r"(?i)(hourly|daily|\d[ -]?(h|hr|hour|min|minute)) (means|averages)\W*$")
OF_LENGTHS = re.compile(
    r"duration|period|(total )?(sampl(e|ing)|run|exposure|collection|measurement|test|elapsed) ?"
    r"(duration|period|length|time)|elapsed|((total|sampled|elapsed) )?(minutes|hours)( sampled)?"
)
UNCLEAR_COMMA = r"^[1-9]\d{0,2},\d{3}\b"
MAX_LENGTHS = 100
FEW_LENGTHS = 5
# Loggers that write so seldom often write means, in which a peak can hide.
OFTEN_MEANS_S = 60.0


def with_averaging_column(table: Table, timeline: Timeline) -> Table:
    """With that role for a column such as "Duration" or "Run time (min)" that holds lengths.

    They must fit between the rows, as a logger's running total does not, and the rows must be far
    enough apart to pass for means. Under the plainest headers it is enough that there are only a
    few lengths.
    """

    def is_averaging(column: Column) -> bool:
        name = words(split_unit(column.header)[0])
        if column.role not in (None, "time", "ignore") or column.header in timeline.used:
            return False
        if column.name or column.chosen or not column.filled or not OF_LENGTHS.fullmatch(name):
            return False
        lengths_s = _in_column_s(column)
        if lengths_s is None:
            return False
        if name in ("duration", "period") and len(column.levels()[0]) <= FEW_LENGTHS:
            return True
        if _is_running_total(lengths_s, timeline):
            return False
        return bool(max(SHORTEST_MEAN_S, np.median(lengths_s)) <= 1.05 * _step_s(timeline))

    columns = [
        structs.replace(c, role="averaging") if is_averaging(c) else c for c in table.columns
    ]
    return structs.replace(table, columns=columns)


def _is_running_total(lengths_s: Floats, timeline: Timeline) -> bool:
    """Whether it moves as the time does, in half of the steps or more."""
    steps_s = np.diff(timeline.stamps.seconds)
    alike = np.isclose(np.diff(lengths_s), steps_s, rtol=0.05)[steps_s != 0]
    return bool(alike.any() and alike.mean() >= 0.5)


def _step_s(timeline: Timeline) -> float:
    """The median one; infinite if there is only one time."""
    steps_s = np.diff(np.unique(timeline.stamps.seconds))
    return float(np.median(steps_s)) if len(steps_s) else np.inf


def require_usable_durations(table: Table, timeline: Timeline) -> None:
    """Refuse to let the spacing of rows stand in for a duration that is stated, but of no use."""
    for column in table.columns:
        name = words(split_unit(column.header)[0])
        if not (column.filled and OF_LENGTHS.fullmatch(name)) or column.name:
            continue
        is_elapsed = name == "elapsed" and not column.chosen and _repeats(column, timeline)
        if column.role not in (None, "averaging") and not is_elapsed:
            continue
        if not (is_daily(timeline) or SHORTEST_MEAN_S <= _step_s(timeline) < np.inf):
            continue
        header, lengths_s = column.header, _in_column_s(column)
        bare = column.matches(r"^\d[\d.,:]*$")
        if (unclear := column.matches(UNCLEAR_COMMA)).any():
            bare, fault = unclear, "could be thousands or a decimal. Write it without a comma"
        elif lengths_s is None and ("duration" in name or is_elapsed) and bare.any():
            fault = 'has no unit. Put one in the header, as in "Duration (min)"'
        elif lengths_s is not None and bare.any() and _lacks_start(lengths_s, timeline):
            fault = "is part of a day, but the rows have no time of day. Add their start times"
        else:
            continue
        raise OpenQuestion(
            f"{column.quote(int(bare.argmax()))} {fault}, or add --column '{header}=ignore'."
        )


def _repeats(column: Column, timeline: Timeline) -> bool:
    """Whether it has too few values for a running total, which has a new one at each time."""
    return len(column.levels()[0]) <= len(np.unique(timeline.stamps.seconds)) / 2


def _lacks_start(lengths_s: Floats, timeline: Timeline) -> bool:
    """Three quarters of a day may stand for it, as they do in a daily mean."""
    return is_daily(timeline) and bool(np.median(lengths_s) < 0.75 * DAY_S)


def stated_lengths_s(table: Table) -> Floats | None:
    """Each row's, from a column or else from the title."""
    for column in table.columns:
        if column.role == "averaging" and (lengths_s := _in_column_s(column)) is not None:
            return _limited(lengths_s)
    length_s = next(filter(None, map(_in_title_s, table.title_lines)), None)
    return np.full(len(table.columns[0].cells), length_s) if length_s else None


def _in_title_s(line: str) -> float | None:
    if stated := IN_TITLE.search(line):
        return _length_s(stated["length"], stated["unit"] or "")
    return header_length_s(line) if OF_MEANS.search(line) else None


def header_length_s(header: str) -> float | None:
    """From a header such as "Daily Mean PM2.5" or "NO2 (1-hour average)"."""
    found = IN_HEADER.search(words(re.sub(r"(?<=\d)(?=[A-Z])|(?<=[a-z])(?=\d)", " ", header)))
    return _length_s(found[1] or found[2], "") if found else None


def _in_column_s(column: Column) -> Floats | None:
    """A row that states no length gets the shortest."""
    texts, rows = column.levels()
    named = re.search(r"minutes|hours", words(column.header))
    unit = column.unit or split_unit(column.header)[1] or (named[0] if named else "")
    lengths_s = np.array([_length_s(text, unit) if text else None for text in texts], float)
    if np.isnan(lengths_s).all():
        return None
    return np.where(np.isnan(lengths_s), np.nanmin(lengths_s), lengths_s)[rows]


def _length_s(text: str, unit: str) -> float | None:
    """From "1h 30min", "24-HR BLK AVG", "day", "0 days 00:15:00", or a number and its `unit`."""
    if clock := re.fullmatch(r"(?:(\d\d?) days?,? )?(\d\d?):(\d\d):(\d\d)(?:\.\d+)?", text):
        days, hours, minutes, seconds = map(int, clock.groups("0"))
        return DAY_S * days + HOUR_S * hours + 60 * minutes + seconds or None
    text = re.sub(r"(?i)^(\d+ ?h ?\d\d)$", r"\1 min", text)
    if two := re.fullmatch(r"(?i)(\d+ ?[a-z]+) ?(\d+ ?[a-z]+)", text):
        return sum(_length_s(part, "") or 0 for part in two.groups()) or None
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    found = re.match(r"(\d{1,6}(?:\.\d+)?)?[ -]?([a-z]+)", f"{text} {unit}".lower())
    for pattern, unit_s in UNITS_S.items():
        if found and re.fullmatch(pattern, found[2]):
            length_s = float(found[1] or 1) * unit_s
            return length_s if 0 < length_s <= 366 * DAY_S else None
    return None


def between_columns(
    table: Table, timeline: Timeline, date_order: str | None
) -> tuple[str, Floats, tuple[str, ...]] | None:
    """Where rows have a start and an end: which the times are, the lengths, and the headers."""
    timed = [c for c in table.columns if c.role in ("time", "hour") and c.filled]
    timed = [structs.replace(c, role="hour") if role(c.header) == "hour" else c for c in timed]
    dates = [c for c in timed if c.header == timeline.used[0]]
    sides = [[c for c in timed if side.search(words(c.header))] for side in (STARTS, ENDS)]
    if not all(sides) or not dates:
        return None
    own_dates = not _are_clocks(sides[1])
    try:
        dated = (dates + side if _are_clocks(side) else side for side in sides)
        start, end = (find_times(structs.replace(table, columns=c), date_order) for c in dated)
    except OpenQuestion:
        raise
    except InputError:  # "From" and "To" may be places.
        return None
    seconds = timeline.stamps.seconds
    # A trip's start and end may stand beside each of its readings.
    matching = [np.mean(side.stamps.seconds == seconds) > 0.5 for side in (start, end)]
    if not any(matching):
        return None
    lengths_s = end.stamps.seconds - start.stamps.seconds
    if is_daily(start) and is_daily(end) and _names_last_days(start, end):
        lengths_s += DAY_S
    lengths_s = _as_meant_s(lengths_s if own_dates else lengths_s % DAY_S)
    if not (lengths_s > 0).any():
        return None
    if (wrong := ~(lengths_s > 0)).any():
        raise InputError(
            f"{end.text.quote(int(wrong.argmax()))} is no time after the start of its row. Mend it."
        )
    return "start" if matching[0] else "end", _limited(lengths_s), start.used + end.used


def _are_clocks(columns: list[Column]) -> bool:
    return all(is_clock(c) or (c.role == "hour" and _is_count(c)) for c in columns)


def _is_count(column: Column) -> bool:
    return bool(column.matches(r"^\d\d?([.,]0+)?$").any())


def is_daily(timeline: Timeline) -> bool:
    """Whether the rows give dates alone, to which a spreadsheet may have added midnight."""
    seconds, offset_s = timeline.stamps.seconds, timeline.offset_s or 0
    if any(((some + offset_s) % DAY_S).any() for some in (seconds[:2], seconds)):
        return False
    return bool(np.ptp(seconds) or not timeline.text.matches(":").any())


def _names_last_days(start: Timeline, end: Timeline) -> bool:
    """Whether an end date is part of its row: it is the start's, or the eve of the next row's."""
    starts, ends = start.stamps.seconds, end.stamps.seconds
    follow = np.isin(ends + DAY_S, starts).any() and (ends - starts > DAY_S).all()
    return bool((starts == ends).any() or (follow and not np.isin(ends, starts).any()))


def _as_meant_s(lengths_s: Floats) -> Floats:
    """An end may name the last second or minute, and clocks may change during a row."""
    lengths_s = np.round(lengths_s)
    lengths_s[(lengths_s > 0) & (lengths_s % 60 == 59)] += 1
    lengths_s[(lengths_s > 0) & (lengths_s % HOUR_S == HOUR_S - 60)] += 60
    distinct_s, counts = np.unique(lengths_s, return_counts=True)
    usual_s = distinct_s[counts.argmax()]
    changed = np.abs(lengths_s - usual_s) == HOUR_S
    is_rare = changed.sum() <= max(1, len(changed) / 100)
    return np.where(changed & is_rare, usual_s, lengths_s)


def _limited(lengths_s: Floats) -> Floats:
    if len(np.unique(lengths_s)) > MAX_LENGTHS:
        raise InputError(
            f"its rows are means of more than {MAX_LENGTHS} different lengths. Round their times, "
            "or read them as single readings with --stamp sample."
        )
    return lengths_s


def stated_starts(times: Floats, length_s: float, stamp: str | None, notes: list[str]) -> Floats:
    """The times as the starts of means of a known length."""
    side = "before" if stamp == "end" else "after"
    advice = "" if stamp or length_s >= DAY_S else " If times mark the end, add --stamp end."
    notes.append(f"Rows are means over the {format_duration(length_s)} {side} their times.{advice}")
    return times - length_s * (stamp == "end")


def mean_starts(
    times: Floats, step_s: float, regular: bool, stamp: str | None, notes: list[str]
) -> tuple[Floats, float | None]:
    """The times as starts, and how long each row lasts if the rows are means."""
    if stamp in ("start", "end") and not step_s:
        notes.append("A lone row does not show how long its mean is, so it counts as a reading.")
    elif stamp in ("start", "end"):
        return stated_starts(times, step_s, stamp, notes), step_s
    elif not stamp and regular and step_s > DAY_S:
        return stated_starts(times, DAY_S, stamp, notes), DAY_S
    elif not stamp and regular and step_s >= SHORTEST_MEAN_S:
        notes.append(
            f"Rows were taken as means over the {format_duration(step_s)} after their times. If "
            "times mark the end, add --stamp end; if rows are single readings, --stamp sample."
        )
        return times, step_s
    elif not stamp and regular and step_s >= OFTEN_MEANS_S:
        notes.append("Rows were taken as single readings. If they are means, add --stamp start.")
    return times, None
