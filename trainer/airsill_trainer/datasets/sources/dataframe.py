"""DataFrames as the series of each device in them.

A user's own frame is read like a file. One with timestamps in `time` beside `device` is in the
layout of `frames`, and is read by `frame_layout`.
"""

import re
from collections.abc import Sequence

import pandas as pd
from msgspec import structs

from airsill.core.quantities import quantity
from airsill.errors import InputError
from airsill_trainer.datasets.frames import provenance_of
from airsill_trainer.datasets.infer.columns import check_named, measured_as
from airsill_trainer.datasets.infer.devices import device_parts
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.limits import check_width
from airsill_trainer.datasets.parse.table import Table
from airsill_trainer.datasets.recording import Part
from airsill_trainer.datasets.sources.files import infer_tables
from airsill_trainer.datasets.sources.frame_cells import (
    flattened,
    holds_timestamps,
    named_zone,
    text_columns,
)
from airsill_trainer.datasets.sources.frame_layout import laid_out_parts
from airsill_trainer.datasets.vendors import recognise
from airsill_trainer.datasets.vocabulary import role


def read_frames(
    frames: Sequence[pd.DataFrame], options: FileOptions, headers: list[str], last: bool
) -> list[Part]:
    """A part per frame and device. Adds their `headers`, and checks them all if `last`."""
    parts: list[Part] = []
    for number, frame in enumerate(frames, 1):
        source = f"frame-{number}" if len(frames) > 1 else "frame"
        try:
            parts += _read_frame(source, frame, options, headers, last and number == len(frames))
        except InputError as error:
            message = re.sub(r"^line (?=\d)", "row ", str(error))
            raise InputError(f"{source}: {message}{_lost_units_advice(frame, message)}") from None
    return parts


def _read_frame(
    source: str, frame: pd.DataFrame, options: FileOptions, headers: list[str], last: bool
) -> list[Part]:
    provenance = provenance_of(frame)
    frame = flattened(frame)
    if frame.empty:
        raise InputError("it is empty.")
    check_width(len(frame.columns))
    timed = [header for header in map(str, frame) if holds_timestamps(frame[header])]
    is_long = any(role(str(header)) in ("parameter", "value") for header in frame)
    if provenance or ("time" in timed and "device" in frame and not is_long):
        if "time" not in timed and len(timed) != 1:
            raise InputError('it came from read(), and needs its timestamps in a column "time".')
        headers += map(str, frame)
        if last:
            check_named(options, headers)
        time = "time" if "time" in timed else timed[0]
        parts = laid_out_parts(source, frame.drop(columns=time), frame[time], provenance, options)
    else:
        table = Table(text_columns(frame), recognise(",".join(map(str, frame))))
        zones = (frame[header].dropna().iloc[0].tzinfo for header in timed)
        own = next(filter(None, zones), None)
        if own and not options.timezone:
            options = structs.replace(options, timezone=named_zone(own).key)
        tables = infer_tables(table, options, [], headers, last)
        parts = [part for each in tables for part in device_parts(source, each)]
    if not parts:
        raise InputError("it holds no measurements.")
    return parts


def _lost_units_advice(frame: pd.DataFrame, message: str) -> str:
    """For a frame that looks like one of `read`, but has no provenance and so no known units."""
    names = re.findall(r"--unit (\w+)=UNIT", message)
    if not names or provenance_of(frame) or not all(name in frame for name in names):
        return ""
    stored = " ".join(f"--unit {name}={quantity(measured_as(name)).unit}" for name in names)
    return (
        " If it came from read(), pandas has dropped its attrs, as concat and merge do. Then give "
        f"a list of the frames instead, or say that they are in stored units: {stored}."
    )
