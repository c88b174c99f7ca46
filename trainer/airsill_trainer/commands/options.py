"""The options that commands share, above all those for reading a file."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import click

from airsill_trainer.datasets.options import FileOptions, per_name

__all__ = ["TIME", "FileOptions", "file_options", "jobs_option", "json_option"]

TIME = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M"])

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

jobs_option = click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Local processes. Default: one per core."
)


def _pairs(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for text in given:
        key, equals, value = (part.strip() for part in text.rpartition("="))
        if not (equals and value):
            raise click.BadParameter(f'"{text}" is not of the form {option.metavar}.')
        pairs[key] = value
    return pairs


def _per_name(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    return per_name(_pairs(ctx, option, given))


def _levels(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, float]:
    pairs = _per_name(ctx, option, given).items()
    with contextlib.suppress(ValueError):
        levels = {name: float(text) for name, text in pairs}
        if all(0 < level < math.inf for level in levels.values()):
            return levels
    raise click.BadParameter("give a number above zero, as in co=1.")


OPTIONS = (
    click.option(
        "--column",
        "columns",
        metavar="HEADER=NAME",
        multiple=True,
        callback=_pairs,
        help="What a column holds: a quantity such as pm25, any name, time, device or ignore.",
    ),
    click.option(
        "--unit",
        "units",
        metavar="NAME=UNIT",
        multiple=True,
        callback=_per_name,
        help="The file's unit of a quantity, as in co=ppm or no2,so2=ug/m3.",
    ),
    click.option(
        "--timezone", metavar="ZONE", help="The zone of times without an offset. Default: UTC."
    ),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 01/02/2024."
    ),
    click.option(
        "--stamp",
        type=click.Choice(["start", "end", "sample"]),
        help="Rows are means, stamped at this end of their interval, or else single readings.",
    ),
    click.option(
        "--missing",
        metavar="VALUE",
        multiple=True,
        help="What stands for no value, as in --missing=-200.",
    ),
    click.option(
        "--full-scale",
        metavar="NAME=LEVEL",
        multiple=True,
        callback=_levels,
        help="The top of a sensor's range in the file's unit, as in co=20.",
    ),
    click.option(
        "--resolution",
        metavar="NAME=STEP",
        multiple=True,
        callback=_levels,
        help="The least step of a sensor's readings in the file's unit, as in co=1.",
    ),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="How to read 1,234."),
    click.option("--encoding", metavar="NAME", help="Such as cp1252 or utf-16. Default: UTF-8."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--station", metavar="NAME", help="Use only this device or station."),
    click.option(
        "--reference-c",
        type=click.FloatRange(-50, 60),
        default=20.0,
        metavar="CELSIUS",
        help="The temperature that gases in µg/m³ or mg/m³ refer to. Default: 20.",
    ),
    click.option(
        "--skip-damaged", is_flag=True, help="Leave out rows and cells that cannot be read."
    ),
    click.option(
        "--calibration", metavar="CAL.toml", help="Apply a calibration, or a folder of them."
    ),
)


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the file options to a command, which receives them together as `options`."""

    @functools.wraps(command)
    def gather(*arguments: Any, **named: Any) -> None:
        given = {field: named.pop(field) for field in FileOptions.__struct_fields__}
        command(*arguments, options=FileOptions(**given), **named)

    for option in reversed(OPTIONS):
        option(gather)
    return gather
