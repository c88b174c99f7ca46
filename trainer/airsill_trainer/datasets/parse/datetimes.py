"""Dates and times of day as people write them, to epoch seconds.

`read_stamps` reads what the cells say. Where they give no offset, `to_utc` then places them in a
zone, through the nights on which clocks change.
"""

import contextlib
import re
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.time import DAY_S
from airsill.errors import InputError
from airsill_trainer.datasets.options import OpenQuestion
from airsill_trainer.datasets.parse.arrow import (
    Cells,
    as_text,
    encode,
    equals,
    floats,
    matches,
    only,
)
from airsill_trainer.datasets.parse.table import Column

SPREADSHEET_EPOCH_DAYS = 25569
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DATE = (
    r"\d{1,4}(?:st|nd|rd|th)?[-/. ]+(?:\d{1,2}|[a-z]{3,9})[-/., ]+\d{1,4}"
    r"|[a-z]{3,9}\.? +\d{1,2}(?:st|nd|rd|th)?,? \d{4}|(?:19|20)\d{6}"
)
STAMP = rf"(?i)^(?:[a-z]{{3,9}},? )??(?P<date>{DATE})\.?(?:[T\s\pZ,_@-]+(?:at )?(?P<clock>.*))?$"
CLOCK = (
    r"(?i)^(?P<hour>\d{1,2})(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)??"
    r"[\s\pZ]*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<utc>z|utc|gmt)?\s*"
    r"(?:(?P<sign>[-+])(?P<ahead_h>\d\d?):?(?P<ahead_min>\d\d)?)?(?: utc| \(.*\)|\[.*\])?$"
)
# Spellings that are brought into the order of STAMP: the time first, C's ctime, and bare digits.
REWRITES = {
    r"(?i)^(\d{1,2}:[\d:]+(?: ?[ap]m)?),? (.+\d{2})$": r"\2 \1",
    r"(?i)^(?:[a-z]{3} )?([a-z]{3} +\d+) (\d+:.*) (\d{4})$": r"\1 \3 \2",
    r"^((?:19|20)\d\d[01]\d[0-3]\d)([0-2]\d(?:[0-5]\d){0,2})$": r"\1 \2",
}


class Stamps(Struct, frozen=True):
    """Seconds since 1970, NaN where a cell is no time. Where not `absolute`, on a local clock."""

    seconds: Floats
    absolute: Bools

    def take(self, rows: Bools | Ints) -> "Stamps":
        return Stamps(self.seconds[rows], self.absolute[rows])


def read_stamps(column: Column, order: str | None, hint: str | None) -> Stamps:
    """Dates with or without a time of day. `order` is the user's; `hint` only settles a doubt."""
    if pa.types.is_timestamp(column.cells.type):
        return _stored(column.cells)
    if pa.types.is_float32(column.cells.type):
        raise InputError(
            f'"{column.header}" holds 32-bit floats, which round a time by up to a minute. '
            "Store it as timestamps or whole numbers."
        )
    cells = column.text
    if stamps := _iso(cells):
        return stamps
    sample = cells.drop_null()[:50]
    for pattern, replacement in REWRITES.items():
        if len(sample) and matches(sample, pattern).mean() > 0.9:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
            sample = cells.drop_null()[:50]
    if not matches(sample, STAMP).any():
        return _counted(cells)
    dates, clocks = pc.extract_regex(cells, STAMP).flatten()
    days = _days(Column(column.header, "", dates, column.lines), order, hint)
    clock = read_clock(clocks)
    return Stamps(days * DAY_S + np.where(equals(clocks, ""), 0, clock.seconds), clock.absolute)


def _iso(cells: Cells) -> Stamps | None:
    """The quick way, for a column that is all ISO 8601."""
    for zone in ("UTC", None):
        with contextlib.suppress(pa.ArrowInvalid):
            kind = pa.timestamp("us", zone)
            cells[:20].cast(kind)  # A cast that fails is slow, so fail on a few cells.
            return _stored(cells.cast(kind))
    return None


def _stored(timestamps: Cells) -> Stamps:
    zone = timestamps.type.tz
    if timestamps.type.unit == "ns":
        timestamps = timestamps.cast(pa.timestamp("us", zone), safe=False)
    seconds = floats(timestamps.cast(pa.int64())) / PER_SECOND[timestamps.type.unit]
    return Stamps(seconds, np.full(len(timestamps), zone is not None))


def _counted(cells: Cells) -> Stamps:
    """Epoch seconds (or ms, µs, ns), or a spreadsheet's count of days."""
    counts = read_counts(cells)
    usual = np.nanmedian(counts) if np.isfinite(counts).any() else 0
    if SPREADSHEET_EPOCH_DAYS < usual < 73000:
        seconds = (counts - SPREADSHEET_EPOCH_DAYS) * DAY_S
        # Days to five or six decimals miss the second that was meant by a little.
        return Stamps(seconds.round(), np.full(len(cells), False))
    per_second = next((n for n in PER_SECOND.values() if 3e8 < usual / n < 4e9), np.nan)
    return Stamps(counts / per_second, np.full(len(cells), True))


def read_counts(cells: Cells) -> Floats:
    """Plain positive numbers; NaN for anything else, such as 1.8E+09 whose digits are lost."""
    cells = as_text(cells)
    plain = matches(cells, r"^(\d+([.,]\d+)?|\d[.,]\d{7,}[eE]\+?\d\d?)$")
    return _floats(only(plain, cells))


def read_clock(cells: Cells) -> Stamps:
    """Times of day up to 24:00, less their offset from UTC where they give one."""
    texts, rows = encode(cells)
    hour, minute, second, half, utc, sign, ahead_h, ahead_min = (
        pc.utf8_lower(part) for part in pc.extract_regex(texts, CLOCK).flatten()
    )
    hours = _floats(hour)
    minutes, seconds, offset_h, offset_min = (
        np.nan_to_num(_floats(part)) for part in (minute, second, ahead_h, ahead_min)
    )
    am = equals(half, "a")
    pm = equals(half, "p")
    west = equals(sign, "-")
    hours = np.where(am | pm, np.where(hours <= 12, hours % 12 + 12 * pm, np.nan), hours)
    total = hours * 3600 + minutes * 60 + seconds
    total[(minutes > 59) | (seconds >= 61) | (total > DAY_S) | (offset_h > 14)] = np.nan
    total -= np.where(west, -1, 1) * (offset_h * 3600 + offset_min * 60)
    return Stamps(total[rows], (matches(utc, ".") | matches(sign, "."))[rows])


def named_offset_s(text: str) -> int | None:
    """The offset in a text such as "UTCDateTime" or "(GMT+05:30)"."""
    pattern = r"(?:UTC|GMT|Utc|(?<![a-z])(?:utc|gmt))(?: ?([-+−]) ?(\d\d?):?(\d\d)?)?"
    found = re.search(pattern, text)
    if not found:
        return None
    sign, hours, minutes = found.groups("0")
    return (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign in "-−" else 1)


def _days(column: Column, order: str | None, hint: str | None) -> Floats:
    """Days since 1970, in the one order of day and month that makes a date of the most cells."""
    texts, rows = column.levels()
    orders = [order] if order else ["dmy", "mdy", "ymd"]
    readings = {o: np.array([_day(text, o, o == order) for text in texts]) for o in orders}
    dated = {o: np.isfinite(days).sum() for o, days in readings.items()}
    fitting = [o for o in orders if dated[o] == max(dated.values())]
    chosen, *others = [hint] if hint in fitting else fitting
    for other in others:
        differ = np.nan_to_num(readings[other]) != np.nan_to_num(readings[chosen])
        if differ.any():
            raise OpenQuestion(
                f"{column.quote(int(differ[rows].argmax()))} is ambiguous, and no other date "
                f"settles the order of day and month. Add --date-order {chosen} or "
                f"--date-order {other}.",
                date_order=chosen,
            )
    return readings[chosen][rows]


def _day(text: str, order: str, declared: bool) -> float:
    parts = re.findall(
        r"\d+|[a-z]{3,}", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text.lower())
    )
    if len(parts) != 3:
        return np.nan
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0].isalpha() or parts[1].isalpha():
        order = "mdy" if parts[0].isalpha() else "dmy"
    elif order == "ymd" and not (declared or "-" in text):
        return np.nan
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
        century = {4: 0, 2: 1900 if int(year) > 69 else 2000}[len(year)]
        return (date(century + int(year), number, int(day)) - date(1970, 1, 1)).days
    except (ValueError, KeyError):
        return np.nan


def _floats(cells: Cells) -> Floats:
    return floats(pc.replace_substring(only(~equals(cells, ""), cells), ",", "."))


def to_utc(stamps: Stamps, zone: ZoneInfo | None, notes: list[str]) -> Floats:
    """Epoch seconds of one device's rows, which are in the order of the file."""
    if not zone or zone.key == "UTC" or stamps.absolute.all():
        return stamps.seconds
    import pandas as pd

    local = pd.DatetimeIndex(np.floor(stamps.seconds).astype(np.int64).astype("datetime64[s]"))

    def utc(summer: bool) -> Floats:
        placed = local.tz_localize(zone, np.full(len(local), summer), "NaT")
        seconds = (placed - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()
        return np.where(stamps.absolute, stamps.seconds, seconds + stamps.seconds % 1)

    one, other = utc(True), utc(False)
    if np.isnan(one).any():
        raise InputError(
            f"{local[np.isnan(one)][0]} does not exist in {zone.key}: clocks skipped it. For "
            "a logger that keeps standard time, give a fixed zone: --timezone Etc/GMT+5 is UTC-5."
        )
    twice = one != other
    if twice.any():
        notes.append(
            f"{twice.sum()} time(s) from {local[twice][0]} are ambiguous, as clocks went "
            "back. They were placed by the order of the rows; a lone one counts as the earlier."
        )
    return np.where(_repeats(stamps.seconds, twice), np.fmax(one, other), np.fmin(one, other))


def _repeats(local: Floats, twice: Bools) -> Bools:
    """The rows that belong to the second pass through an hour that came twice."""
    rows = np.flatnonzero(twice)[:: 1 if local[0] <= local[-1] else -1]
    second = np.zeros(len(local), bool)
    for night in np.split(rows, np.flatnonzero(np.abs(np.diff(local[rows])) > DAY_S) + 1):
        steps = np.diff(local[night])
        if len(steps) and steps.min() <= 0:
            second[night[steps.argmin() + 1 :]] = True
    return second
