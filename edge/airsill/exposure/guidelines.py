"""Guideline packs: TOML files of limits, built in or a user's own."""

import math
import tomllib
from collections.abc import Iterable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from airsill.core.quantities import OUTDOOR, QUANTITIES
from airsill.core.time import format_duration, parse_duration
from airsill.core.units import unit_of
from airsill.errors import InputError, at
from airsill.exposure.limits import Kind, Limit, Severity

PACKS = Path(__file__).parent / "packs"
# Names for a built-in pack as it will stand on a later day.
PREVIEWS = {"eu-2030": ("eu", date(2030, 1, 1))}
MAX_PACK_BYTES = 100_000
MAX_WINDOW_S = 86400
WINDOWS: dict[Kind, str] = {
    "clock_hour": "1h",
    "day": "24h",
    "max_8h": "8h",
    "twa": "8h",
    "stel": "15min",
    "ceiling": "0s",
    "year": "365d",
}

Share = Annotated[float, Meta(gt=0, le=1)]


class Defaults(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Keys that stand at the top of a pack for all its limits, or in one limit for itself."""

    source: str = ""
    edition: str = "undated"
    advice: str = "Ventilate, and look for the source."
    severity: Severity = "warning"
    note: str = ""
    confirmed: bool = True
    alerts: bool = True
    reference_c: Annotated[float, Meta(ge=-50, le=60)] = 20.0
    min_coverage: Share = 0.75
    min_year_coverage: Share | None = None
    clear_at: Share = 0.9
    standard_time: bool = False


class LimitEntry(Defaults, frozen=True, kw_only=True):
    """One `[[limits]]` table, in force from `since` up to the day before `until`."""

    quantity: str
    value: Annotated[float, Meta(gt=0)]
    unit: str
    kind: Kind = "rolling"
    window: str | None = None
    allowed_per_year: Annotated[int, Meta(ge=0)] | None = None
    since: date = date.min
    until: date = date.max
    # Says that an unknown quantity is meant, and is no slip that would never be judged.
    own_quantity: bool = False


class Pack(Defaults, frozen=True, kw_only=True):
    limits: Annotated[tuple[LimitEntry, ...], Meta(min_length=1)]


def pack_names() -> list[str]:
    return sorted([*(path.stem for path in PACKS.glob("*.toml")), *PREVIEWS])


def load_limits(names: Iterable[str], folder: Path, on: date | None = None) -> tuple[Limit, ...]:
    """The limits in force `on` a day (default: today) in the named packs.

    A name is that of a built-in pack, or the path of a TOML file, relative to `folder`.
    """
    on = on or datetime.now(UTC).date()
    limits: dict[str, Limit] = {}
    for name in dict.fromkeys(names):
        for limit in _load(name, folder, on):
            if limits.setdefault(limit.key, limit) != limit:
                raise InputError(
                    f"{name}: two different limits are both {limit.key}. "
                    "Remove one, or rename the file if another pack has the same name."
                )
    return tuple(limits.values())


def _load(name: str, folder: Path, on: date) -> list[Limit]:
    if name in pack_names():
        stem, on = PREVIEWS.get(name, (name, on))
        path, guideline = PACKS / f"{stem}.toml", name
    elif (path := folder / name).is_file():
        guideline = path.stem
    else:
        raise InputError(
            f'"{name}" is neither a guideline pack nor a file. '
            f"Use {', '.join(pack_names())}, or the path of your own TOML pack."
        )
    limits = []
    for index, entry in enumerate(_read(path).limits):
        with at(f"{path}: limits[{index}]: "):
            limit = _limit(guideline, entry)
        if entry.since <= on < entry.until:
            limits.append(limit)
    return limits


def _read(path: Path) -> Pack:
    if path.stat().st_size > MAX_PACK_BYTES:
        raise InputError(f"{path} is over {MAX_PACK_BYTES} bytes. Is it a guideline pack?")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        msgspec.convert(table, Pack)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: {error}. A pack is TOML, with a [[limits]] table for each limit "
            "(see docs/reference/guidelines.md)."
        ) from None
    entries = table.pop("limits")
    shared = {"source": path.name} | table
    return msgspec.convert({"limits": [shared | entry for entry in entries]}, Pack)


def _limit(guideline: str, entry: LimitEntry) -> Limit:
    if entry.quantity.startswith(OUTDOOR):
        raise InputError(f"{entry.quantity} is outside air, which is never judged as exposure.")
    if entry.quantity not in QUANTITIES and not entry.own_quantity:
        raise InputError(
            f'"{entry.quantity}" is not a known quantity. Use one of {", ".join(QUANTITIES)}, '
            "or add own_quantity = true if your sensors send this name."
        )
    if not math.isfinite(entry.value):
        raise InputError(f"value is {entry.value}. Give a finite number.")
    if entry.since >= entry.until:
        raise InputError("until is not after since, so the limit would never apply.")
    unit = unit_of(entry.quantity, entry.unit, entry.reference_c)
    if unit.offset:
        raise InputError(
            f'Write the limit in {QUANTITIES[entry.quantity].unit}, not "{unit.name}".'
        )
    settings = {key: getattr(entry, key) for key in Defaults.__struct_fields__}
    settings["min_year_coverage"] = entry.min_year_coverage or entry.min_coverage
    return Limit(
        guideline=guideline,
        quantity=entry.quantity,
        kind=entry.kind,
        window_s=_window_s(entry),
        value=entry.value,
        unit=entry.unit,
        scale=unit.scale,
        allowed_per_year=entry.allowed_per_year,
        **settings,
    )


def _window_s(entry: LimitEntry) -> float:
    usual = WINDOWS.get(entry.kind)
    if not (window := entry.window or usual):
        raise InputError('a rolling mean needs a window, such as window = "1h". Or give a kind.')
    window_s = parse_duration(window)
    if entry.kind in ("rolling", "stel"):
        if not 0 < window_s <= MAX_WINDOW_S or window_s % 10:
            longest = format_duration(MAX_WINDOW_S)
            raise InputError(f'window is "{window}". Use a multiple of 10s, up to {longest}.')
    elif window_s != parse_duration(WINDOWS[entry.kind]):
        raise InputError(f'kind "{entry.kind}" sets its own window. Remove window = "{window}".')
    return window_s
