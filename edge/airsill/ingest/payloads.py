"""JSON, numbers and times as firmware really writes them, and how a payload is shown."""

import math
import re
from codecs import BOM_UTF8
from datetime import datetime, tzinfo
from typing import Any

import msgspec

from airsill.core.readings import FIRST_TIME, INVALID, LAST_TIME
from airsill.core.time import DAY_S
from airsill.errors import PayloadError

MAX_PAYLOAD_BYTES = 65_536
MAX_DEPTH = 16
MAX_FIELDS = 128
MAX_DURATION_S = 31 * 86_400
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


# Some of Tasmota's languages change ISO 8601's signs. A date that ends in its year is taken only
# with dots, as with slashes it may start with the day or with the month.
_CLOCK = r"[T ](?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?(?P<rest>.*)"
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-./](?P<month>\d\d?)[-./](?P<day>\d\d?)" + _CLOCK)
_DAY_FIRST = re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})" + _CLOCK)
_ISO = "{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute}:{second}{rest}"


def instant(raw: object, zone: tzinfo, received: float) -> float | None:
    """Epoch seconds from a date and time of day, epoch seconds or epoch milliseconds."""
    if raw is None:
        return None
    if isinstance(raw, str) and (":" in raw or raw.count(".") > 1):
        time = _written(raw, zone, received)
    elif (time := raw if type(raw) is float else number(raw)) and time >= 1e11:
        time /= 1000
    if time is None or not FIRST_TIME <= time < LAST_TIME:
        raise PayloadError(
            f"the time {excerpt(raw)} is not ISO 8601, epoch seconds or epoch milliseconds "
            "between 1970 and 2200"
        )
    return time


def _written(text: str, zone: tzinfo, received: float) -> float | None:
    if "." in text[:17] or "/" in text[:17]:
        found = _YEAR_FIRST.fullmatch(text) or _DAY_FIRST.fullmatch(text)
        text = _ISO.format_map(found.groupdict("00")) if found else text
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
    if isinstance(raw, bytes):
        return repr(without_driver(raw.decode("latin-1")).encode("latin-1"))[:length]
    shown = repr(without_driver(raw)) if isinstance(raw, str) else without_driver(repr(raw))
    return shown[:length]


DRIVER_KEY = re.compile(r"driver(?:[ _-]?(?:name|id|no|number))?", re.I)
_DRIVER = re.compile(
    rf"""(\b{DRIVER_KEY.pattern}["']?\s*[:=]\s*)(?:"(?:[^"\\]|\\.)*+"?|\d+|null|[^}}]*)""", re.I
)
_SENML_RECORD = re.compile(r"\{[^{}]*")
_SENML_DRIVER = re.compile(r"""n["']\s*:\s*["'][^"']{0,200}""" + DRIVER_KEY.pattern + "[\"']")


def without_driver(payload: str) -> str:
    """A payload to be shown, whether sound or broken, with null for the driver's name."""
    return _DRIVER.sub(r"\1null", _SENML_RECORD.sub(_without_senml_driver, payload))


def _without_senml_driver(record: re.Match[str]) -> str:
    return '{"n":"driver"' if _SENML_DRIVER.search(record[0]) else record[0]


ROLLOVER_S = 1024 * 7 * DAY_S
NO_FIX = {"lat": INVALID, "lon": INVALID, "speed": INVALID}


def repair_week(time: float, received: float, values: dict[str, float]) -> float:
    """The time of a fix, moved on by 1,024 weeks if its receiver's week counter rolled over.

    That is certain only if it then lands near `received`. The values gain a flag.
    """
    if received - time < ROLLOVER_S / 2:
        return time
    repaired = time + ROLLOVER_S * round((received - time) / ROLLOVER_S)
    if abs(repaired - received) > 7 * DAY_S:
        return time
    values["gps_rollover"] = 1.0
    return repaired
