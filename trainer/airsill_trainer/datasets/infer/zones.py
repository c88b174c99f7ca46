"""The zone of a table's times, wherever the file states it: in cells, headers or title rows."""

import contextlib
import re
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from airsill.core.arrays import Floats
from airsill.core.time import HOUR_S, time_zone
from airsill.errors import InputError
from airsill_trainer.datasets.infer.time import Timeline
from airsill_trainer.datasets.options import FileOptions, OpenQuestion
from airsill_trainer.datasets.parse.arrow import as_text, spread
from airsill_trainer.datasets.parse.datetimes import Stamps, named_offset_s
from airsill_trainer.datasets.parse.table import Column, Table
from airsill_trainer.datasets.vocabulary import split_unit

TAKEN_AS_UTC = "Times have no offset and were taken as UTC. --timezone changes that."
ZONE_NAME = re.compile(
    r"\b(Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)(/[\w-]+)+"
)
# LST and LDT mean local time, wherever that is.
ABBREVIATION = r"\b(?!L[SD]T)(?:A?[A-Z][SD]T|[CEW]ES?T)\b"
ZONE_LABEL = re.compile(
    r"(?i)(?:time[ _]?zone(?: offset)?|\btz|(?:utc|gmt)[ _]?offset)"
    r"(?P<unit> ?\(\w+\))?[\s:=]+(?P<zone>[^\s:=].*)"
)
# The zone of a single instant, such as that of the download, says nothing about the rows.
ONE_INSTANT = r"\d:\d\d ?(?:[AP]M )?(?:UTC|GMT)\S*"
OFFSET = r"([-+−]?)(\d\d?):(\d\d)(?::00)?|([-+−])(\d\d)(\d\d)"
LARGEST_OFFSET_H = 14
# Zones that keep these offsets all year. Whole hours have theirs under Etc.
FRACTIONAL_ZONES = {
    3.5: "Asia/Tehran",
    4.5: "Asia/Kabul",
    5.5: "Asia/Kolkata",
    5.75: "Asia/Kathmandu",
    6.5: "Asia/Yangon",
    9.5: "Australia/Darwin",
}
SAMPLE_ROWS = 100


def in_zone(
    table: Table, timeline: Timeline, options: FileOptions, notes: list[str]
) -> tuple[Stamps, ZoneInfo | None]:
    """The stamps, with each row's own offset applied, and the zone of the others and of days."""
    stamps = timeline.stamps
    if table.vendor.timezone == "UTC":  # Then --timezone only says where days begin.
        stamps = Stamps(stamps.seconds, np.ones_like(stamps.absolute))
    heading = " ".join(f"{c.header} {c.unit}" for c in table.columns if c.header in timeline.used)
    statements = [heading]
    offsets_s = [*_offsets_in_cells(timeline.text), timeline.offset_s]
    column = next((c for c in table.columns if c.role == "utc_offset" and c.filled), None)
    if column and not stamps.absolute.all():
        per_row_s = _offsets_in_column(column)
        if per_row_s is None:
            statements += [f"time zone: {text}" for text in column.levels()[0] if text]
        else:
            seconds = stamps.seconds - per_row_s * ~stamps.absolute
            stamps = Stamps(seconds, np.ones_like(stamps.absolute))
            offsets_s.append(per_row_s.min())
    if given := options.timezone or table.vendor.timezone:
        return stamps, time_zone(given)
    if not stamps.absolute.all():
        statements += table.title_lines
    if name := _stored_zone(timeline.text) or _zone_named(heading):
        return stamps, name
    if stamps.absolute.all():
        # Of summer and winter time, the winter's is the standard.
        offset_s = min((offset_s for offset_s in offsets_s if offset_s is not None), default=0)
        return stamps, _fixed_zone(offset_s) if offset_s else None
    zone = _stated_zone(statements)
    if isinstance(zone, ZoneInfo):
        notes.append(f"Times are in {zone.key}, as the file states.")
        return stamps, zone
    if zone is None:
        notes.append(TAKEN_AS_UTC)
        return stamps, None
    notes.append(
        f"Times are in UTC{zone / HOUR_S:+g}, as the file states. --timezone changes that."
    )
    seconds = stamps.seconds - zone * ~stamps.absolute
    return Stamps(seconds, np.ones_like(stamps.absolute)), _fixed_zone(zone)


def _stated_zone(statements: list[str]) -> ZoneInfo | float | None:
    """A zone, or else an offset in seconds. The first statement is the header of the times."""
    names = {zone for text in statements if (zone := _zone_named(text))}
    offsets_s = {_offset_stated_s(text) for text in statements} - {None}
    found = names or offsets_s
    if len(found) == 1:
        return found.pop()
    if found:
        raise _question("it states several time zones")
    for number, text in enumerate(statements):
        labelled = ZONE_LABEL.search(text)
        if labelled and not re.match(r"(?i)local|none|unknown|n/?a\b", labelled["zone"]):
            raise _question(f'"{labelled["zone"][:40]}" could be one of several time zones')
        about_times = number == 0 or re.search(r"(?i)\btime(s|stamps| ?base| standard)\b", text)
        if about_times and (short := re.search(ABBREVIATION, text)):
            raise _question(f'"{short[0]}" could be one of several time zones')
    return None


def _question(found: str) -> OpenQuestion:
    advice = "Say which, as in --timezone America/New_York."
    return OpenQuestion(f"{found}. {advice}", timezone="UTC")


def _zone_named(text: str) -> ZoneInfo | None:
    found = ZONE_NAME.search(text)
    with contextlib.suppress(InputError):
        return time_zone(found[0]) if found else None
    return None


def _stored_zone(times: Column) -> ZoneInfo | None:
    """The one that Parquet keeps with its timestamps."""
    kind = times.cells.type
    return _zone_named(kind.tz or "") if pa.types.is_timestamp(kind) else None


def _offset_stated_s(text: str) -> float | None:
    if labelled := ZONE_LABEL.search(text):
        zone = labelled["zone"].replace("Coordinated Universal Time", "UTC")
        in_first_word = _offset_s(zone.split()[0], (labelled["unit"] or "").strip(" ()"))
        named_s = named_offset_s(zone)
        return in_first_word if named_s is None else named_s
    return named_offset_s(re.sub(ONE_INSTANT, "", text))


def _offset_s(text: str, unit: str) -> float | None:
    """From "UTC+2", "+02:00", "2" or "120". Without a unit, a number's size shows it."""
    if clock := re.fullmatch(OFFSET, text):
        sign, hours, minutes = (part for part in clock.groups() if part is not None)
        text = f"UTC{sign or '+'}{hours}:{minutes}"
    if not re.fullmatch(r"[-+−]?\d+([.,]\d+)?", text):
        return named_offset_s(text)
    number = float(text.replace("−", "-").replace(",", "."))
    scales = {"h": [3600], "m": [60], "s": [1]}.get(unit[:1].lower(), [3600, 60, 1])
    offsets_s = (number * scale for scale in scales)
    possible = (s for s in offsets_s if abs(s) <= LARGEST_OFFSET_H * HOUR_S and s % 900 == 0)
    return next(possible, None)


def _offsets_in_column(column: Column) -> Floats | None:
    """Each row's offset in seconds; None if the column holds something else, such as names."""
    texts, rows = column.levels()
    unit = column.unit or split_unit(column.header)[1]
    offsets_s = np.array([_offset_s(text, unit) for text in texts], float)[rows]
    unread = np.isnan(offsets_s)
    if unread.all():
        return None
    if unread.any():
        raise InputError(
            f"{column.quote(int(unread.argmax()))} is no offset from UTC. Write it like +02:00."
        )
    return offsets_s


def _offsets_in_cells(text: Column) -> list[float | None]:
    if pa.types.is_timestamp(text.cells.type) and text.cells.type.tz in (None, "UTC"):
        return []
    cells = as_text(spread(text.cells, SAMPLE_ROWS)).drop_null().to_pylist()
    found = (re.search(r":\d\d(?:\.\d+)? ?(?:UTC|GMT)?([-+][\d:]+|Z)$", cell) for cell in cells)
    return [named_offset_s(f"UTC{offset}") for offset in {each[1] for each in found if each}]


def _fixed_zone(offset_s: float) -> ZoneInfo | None:
    hours = offset_s / HOUR_S
    if hours % 1 == 0 and -12 <= hours <= LARGEST_OFFSET_H:
        return time_zone(f"Etc/GMT{-hours:+.0f}" if hours else "UTC")
    return time_zone(FRACTIONAL_ZONES[hours]) if hours in FRACTIONAL_ZONES else None
