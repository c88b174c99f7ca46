"""Durations and instants as people write them."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from airsill.errors import InputError

HOUR_S = 3600.0
DAY_S = 86400.0


SECONDS = {"d": 86400, "h": 3600, "min": 60, "m": 60, "s": 1}


def parse_duration(text: str) -> float:
    """Seconds in "10s", "15min", "1.5h" or "7d"."""
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*(d|h|min|m|s)\s*", text)
    if not match:
        raise InputError(f'"{text}" is not a duration. Write it like 10s, 15min, 8h or 7d.')
    return float(match[1]) * SECONDS[match[2]]


def format_duration(seconds: float) -> str:
    """The inverse of `parse_duration`. A day reads "24h", as the guidelines have it."""
    unit = next((u for u in ("h", "min") if seconds and seconds % SECONDS[u] == 0), "s")
    return f"{seconds / SECONDS[unit]:g}{unit}"


def iso(time: float) -> str:
    """Epoch seconds as ISO 8601 in UTC."""
    return datetime.fromtimestamp(time, UTC).isoformat()


def iso_second(time: float) -> str:
    """The same for people to read: to the second, and ending in Z."""
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f'"{name}" is not a time zone. Use a name like Europe/London or UTC.'
        ) from None
