"""JSON, numbers and times as firmware really writes them, and the limits on a payload."""

import math
import re
from codecs import BOM_UTF8
from datetime import datetime, tzinfo
from typing import Any

import msgspec

from airsill.core.errors import PayloadError
from airsill.core.records import INVALID

MAX_PAYLOAD_BYTES = 65_536
MAX_DEPTH = 16
MAX_FIELDS = 128
MAX_DURATION_S = 31 * 86_400
LAST_TIME = 7_258_118_400.0  # The year 2200.
PADDING = b"\0 \t\r\n"


class Document(msgspec.Struct, frozen=True):
    """A parsed payload. A format with times and units of its own gives them beside the body."""

    body: Any
    time: float | None = None
    units: dict[str, str] = {}


_JSON = msgspec.json.Decoder(float_hook=float)
# The closing quote is optional, so that an unfinished string is scanned only once.
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_NOT_A_NUMBER = re.compile(rf"({_STRING})|[-+]?\b(?:nan|inf(?:inity)?|none|ovf)\b", re.I | re.S)
_NOT_A_BRACKET = re.compile(rf'{_STRING}|[^"\[\]{{}}]+', re.S)


def parse_json(payload: bytes) -> Any:
    """The JSON value, in which a bare `nan` or `inf` reads as null."""
    text = payload.strip(PADDING).removeprefix(BOM_UTF8).decode(errors="replace")
    _check_depth(text)
    try:
        return _JSON.decode(text)
    except msgspec.DecodeError:
        text = _NOT_A_NUMBER.sub(lambda found: found[1] or "null", text)
    try:
        return _JSON.decode(text)
    except msgspec.DecodeError as error:
        raise PayloadError(f"{error} in {excerpt(payload)}") from None


def bare_value(payload: bytes) -> str:
    return payload.strip(PADDING + b'"').decode(errors="replace")


def _check_depth(text: str) -> None:
    if text.count("{") + text.count("[") <= MAX_DEPTH:
        return
    depth = 0
    for bracket in _NOT_A_BRACKET.sub("", text):
        depth += 1 if bracket in "[{" else -1
        if depth > MAX_DEPTH:
            raise PayloadError(f"the JSON is nested more than {MAX_DEPTH} deep")


def number(raw: Any) -> float | None:
    """A number or numeric text as a float, `INVALID` if not finite. None for anything else."""
    if type(raw) not in (float, int, str):
        return None
    try:
        value = float(raw)
    except ValueError:
        return None
    except OverflowError:
        return INVALID
    return value if math.isfinite(value) else INVALID


def word(raw: object) -> str | None:
    """Text, a number or a boolean as text, to compare with a name or a level."""
    if raw is None or isinstance(raw, str):
        return raw
    if isinstance(raw, bool):
        return str(raw).lower()
    if isinstance(raw, float):
        return str(raw).removesuffix(".0")
    return str(raw) if isinstance(raw, int) else None


def instant(raw: object, zone: tzinfo, received: float) -> float | None:
    """Epoch seconds from ISO 8601, epoch seconds or epoch milliseconds."""
    if raw is None:
        return None
    if isinstance(raw, str) and ":" in raw:
        time = _iso(raw, zone, received)
    elif (time := raw if type(raw) is float else number(raw)) and time >= 1e11:
        time /= 1000
    # An unset clock reads 1970 in its own zone, which can be a little before the epoch.
    if time is None or not -86_400 <= time < LAST_TIME:
        raise PayloadError(
            f"the time {excerpt(raw)} is not ISO 8601, epoch seconds or epoch milliseconds "
            "between 1970 and 2200"
        )
    return time


def _iso(text: str, zone: tzinfo, received: float) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if moment.tzinfo:
        return moment.timestamp()
    # When the clocks go back an hour occurs twice. Take the one nearer to the arrival.
    both = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return min(both, key=lambda time: abs(time - received))


def duration(raw: object) -> float | None:
    """The seconds that a mean covers. None, like zero, marks a spot reading."""
    seconds = 0.0 if raw is None else number(raw)
    if seconds is None or not (seconds == 0 or 0.001 <= seconds <= MAX_DURATION_S):
        raise PayloadError(f"the duration {excerpt(raw)} is not seconds, from 0.001 to 31 days")
    return seconds or None


def excerpt(raw: object, length: int = 60) -> str:
    """Outside text, made short and safe for a log line."""
    return repr(raw)[:length]
