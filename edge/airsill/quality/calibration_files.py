"""Calibration files, read and checked. See docs/reference/calibration-files.md."""

import hashlib
import tomllib
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

import msgspec

from airsill.core.quantities import quantity
from airsill.errors import InputError, at, plainly, printable
from airsill.quality.calibration import Calibration

MAX_BYTES = 100_000
DATES = ("calibrated", "from", "until")


def files_at(path: Path) -> list[Path]:
    """The file itself, or those in a folder and below it. Hidden ones are editors' and git's."""
    if not path.is_dir():
        return [path]
    found = path.rglob("*.toml")
    return sorted(f for f in found if not any(p[0] == "." for p in f.relative_to(path).parts))


def read_calibrations(path: Path) -> tuple[Calibration, ...]:
    """From a file or a folder."""
    found: dict[object, tuple[Path, Calibration]] = {}
    for file in files_at(path):
        with at(f"{file}: "):
            one = parse_calibration(file.stem, _content(file))
        key = one.quantity, one.device, one.sensor, one.serial, one.start
        if key in found:
            raise InputError(
                f"{found[key][0]} and {file} calibrate the same sensor from the same time. "
                "Remove one, or give it another `from`."
            )
        found[key] = file, one
    return tuple(one for _, one in found.values())


def parse_calibration(stem: str, content: bytes) -> Calibration:
    """Its name is its file's, with a checksum that changes whenever a key does."""
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
        checksum = hashlib.blake2s(repr(sorted(table.items())).encode(), digest_size=3)
        own = {"name": f"{printable(stem)}#{checksum.hexdigest()}", "in_settings": False}
        if taken := own.keys() & table.keys():
            raise ValueError(f"unknown setting `{min(taken)}`")
        dates = {key: _moment(key, table[key]) for key in DATES if key in table}
        calibration = msgspec.convert(table | dates | own, Calibration)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{plainly(error)}. `airsill calibrate` writes such files.") from None
    _check(calibration)
    return calibration


def _content(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{error.strerror}. Give a calibration file, or a folder.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"it is over {MAX_BYTES:,} bytes, so it is not a calibration file.")
    return content


def _moment(key: str, written: Any) -> datetime:
    """A date starts at midnight. A time without an offset is in UTC."""
    if not isinstance(written, date):
        raise ValueError(f"{key} is {written!r:.40}. Write it like 2027-01-15, without quotes")
    moment = written if isinstance(written, datetime) else datetime.combine(written, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _check(one: Calibration) -> None:
    unit = quantity(one.quantity).unit
    if not unit:
        raise InputError(f'quantity is "{one.quantity}". Use a name such as co2, no2 or pm25.')
    if one.unit not in (None, unit):
        raise InputError(f'unit is "{one.unit}", but {one.quantity} is stored in {unit}. Convert.')
    if one.end <= one.start:
        raise InputError("until is not after its start, so it would never apply. Set a later one.")
    for name, term in one.terms.items():
        if name == one.quantity:
            raise InputError(f"terms.{name} is the quantity itself. Use gain for that.")
        if term.range[0] > term.range[1]:
            raise InputError(f"terms.{name}.range is reversed. Write it as [lowest, highest].")
    if one.least_gain <= 0:
        raise InputError(
            f"its gain can be {one.least_gain:g}, so a higher reading would not give a higher "
            "value. Keep the gain above zero over the range of every term."
        )
