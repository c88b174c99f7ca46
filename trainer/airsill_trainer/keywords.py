"""The keywords of the Python API: checking them, and naming them in messages."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pandas as pd

from airsill.errors import InputError
from airsill_trainer.datasets.options import FileOptions, per_name
from airsill_trainer.datasets.reader import Source

Data: TypeAlias = "Source | Iterable[Source]"
FilePath: TypeAlias = str | os.PathLike[str]

# The messages below this module name command-line options. These are their keywords.
KEYWORDS = {
    "unit": "units",
    "column": "columns",
    "from": "since",
    "to": "until",
    **{name.replace("_", "-"): name for name in FileOptions.__struct_fields__},
    **{name: name for name in ("target", "horizon", "interval", "inputs", "model", "out")},
    **{name: name for name in ("above", "neighbours", "force")},
    **{name: name for name in ("quantity", "reference", "report", "terms", "until")},
}
OPTION_WITH_VALUE = re.compile(
    r"--(timezone|date-order|decimal|encoding|stamp|sheet|station) "
    r"(?:'([^']*)'|(\w+/[\w/+-]+|dmy|mdy|ymd|point|comma|cp1252|utf-16|start|end|sample|NAME)\b)"
)


class FileKeywords(TypedDict, total=False):
    """The file options of `airsill inspect`, as keywords."""

    columns: Mapping[str, str]
    units: Mapping[str, str]
    timezone: str | ZoneInfo | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    stamp: Literal["start", "end", "sample"] | None
    missing: str | float | Iterable[str | float]
    full_scale: Mapping[str, float]
    resolution: Mapping[str, float]
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    station: str | None
    reference_c: float
    skip_damaged: bool
    calibration: FilePath | None


def sources_of(data: Data) -> list[Source]:
    kinds = (str, os.PathLike, pd.DataFrame)
    if isinstance(data, kinds):
        return [data]
    is_collection = isinstance(data, Iterable) and not isinstance(data, pd.Series | Mapping)
    sources = list(data) if is_collection else []
    if not sources or not all(isinstance(source, kinds) for source in sources):
        raise InputError(
            f"The data is a {type(data).__name__}. Give a path, a DataFrame, or a list of one or "
            "more of them."
        )
    return sources


def file_options_of(keywords: FileKeywords) -> FileOptions:
    given: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    unknown = sorted(keywords.keys() - set(FileOptions.__struct_fields__))
    if unknown:
        choices = ", ".join(FileOptions.__struct_fields__)
        raise TypeError(f"{unknown[0]!r} is not a keyword here. The file options are: {choices}.")
    if "timezone" in given:
        given["timezone"] = str(given["timezone"])
    if "calibration" in given:
        given["calibration"] = str(path_of("calibration", given["calibration"]))
    if "missing" in given:
        markers = given["missing"]
        if isinstance(markers, str) or not np.iterable(markers):
            markers = [markers]
        given["missing"] = [str(marker) for marker in markers]
    try:
        plain = msgspec.to_builtins(given, enc_hook=np.generic.item)
        options = msgspec.convert(plain, FileOptions)
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"A file option cannot be used: {str(error).replace('$.', '')}.") from None
    return msgspec.structs.replace(
        options,
        units=per_name(options.units),
        full_scale=per_name(options.full_scale),
        resolution=per_name(options.resolution),
    )


def path_of(keyword: str, given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"`{keyword}` is a {type(given).__name__}. Give the path of a file.")
    return Path(given)


def duration_of(given: object) -> str:
    return f"{given.total_seconds()}s" if isinstance(given, timedelta) else str(given)


def names_of(given: FilePath | Iterable[FilePath]) -> tuple[str, ...]:
    """From a list, or from "a,b" as on the command line."""
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    elif isinstance(given, os.PathLike):
        given = [given]
    return tuple(dict.fromkeys(os.fspath(name) for name in given))


def require_choice(keyword: str, given: object, choices: tuple[str | None, ...]) -> None:
    if given not in choices:
        raise InputError(f"`{keyword}` is {given!r}. Choose from: {', '.join(map(repr, choices))}.")


@contextmanager
def in_keywords() -> Iterator[None]:
    """Makes an InputError advise keywords, where it would advise command-line options."""
    try:
        yield
    except InputError as error:
        raise InputError(with_keywords(str(error))) from None


def with_keywords(message: str) -> str:
    """`--unit co=ppm` becomes `units={"co": "ppm"}`, and `--stamp end` becomes `stamp="end"`."""

    def units(found: re.Match[str]) -> str:
        pairs = dict(re.findall(r"--unit (\S+)=(\S+)", found[0]))
        return f"units={json.dumps(pairs, ensure_ascii=False)}"

    def with_value(found: re.Match[str]) -> str:
        return f'{KEYWORDS[found[1]]}="{found[2] or found[3]}"'

    def alone(found: re.Match[str]) -> str:
        return f"`{KEYWORDS[found[1]]}`" if found[1] in KEYWORDS else found[0]

    message = re.sub(r"(?:--unit \w+=[^\s,.]+ (?=--unit))*--unit \w+=[^\s,.]+", units, message)
    message = re.sub(r"--column '(.*?)=(\w+)'", r'columns={"\1": "\2"}', message)
    message = OPTION_WITH_VALUE.sub(with_value, message)
    message = message.replace("--skip-damaged", "skip_damaged=True")
    return re.sub(r"(?<![\w-])--([a-z]+(?:-[a-z]+)?)", alone, message)
