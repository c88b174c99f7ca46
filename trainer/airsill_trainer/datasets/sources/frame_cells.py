"""A DataFrame's headers, cells and timestamps, in the forms that a file gives."""

from collections.abc import Sequence
from datetime import timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from airsill.core.time import time_zone
from airsill.errors import InputError
from airsill_trainer.datasets.infer.time import YEAR_2100
from airsill_trainer.datasets.parse.arrow import as_text
from airsill_trainer.datasets.parse.datetimes import Stamps
from airsill_trainer.datasets.parse.table import Column, distinct, from_typed

NUMERIC = ("floating", "integer", "mixed-integer-float", "empty")


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """With distinct headers of text. An index that holds times or has a name becomes columns."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError("its headers have several levels. Give each column a single name.")
    index = frame.index
    flat = frame.set_axis(distinct([str(header) for header in frame]), axis=1)
    flat = flat.reset_index(drop=True)
    for header in flat.columns[flat.dtypes == np.dtype(object)]:
        # pd.NA among plain numbers makes a column of objects.
        if pd.api.types.infer_dtype(flat[header].dropna()) in NUMERIC:
            flat[header] = pd.to_numeric(flat[header].mask(flat[header].isna(), np.nan))
    for level in reversed(range(index.nlevels)):
        labels = index.get_level_values(level)
        is_time = isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex)
        header = str(labels.name or ("time" if is_time else ""))
        if header and header not in flat:
            flat.insert(0, header, labels)
    return flat


def holds_timestamps(column: pd.Series) -> bool:
    """Timestamps in several zones make a column of objects."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    return kind in ("datetime64", "datetime") and bool(column.notna().any())


def text_columns(frame: pd.DataFrame, exact: Sequence[str] = ()) -> list[Column]:
    """The `exact` ones are text that is not trimmed. A cell's line is its position."""
    columns = []
    for header in map(str, frame):
        column = frame[header]
        if holds_timestamps(column):
            column = _instants(column)
        elif not pd.api.types.is_numeric_dtype(column):
            column = _decoded(column)
        cells = pa.Table.from_pandas(column.to_frame(), preserve_index=False).column(0)
        cells = as_text(cells) if header in exact else from_typed(cells)
        columns.append(Column(header, "", cells, np.arange(len(frame))))
    return columns


def _decoded(column: pd.Series) -> "pd.Series[str]":
    try:
        return column.astype("string")
    except UnicodeDecodeError:
        raise InputError(f'"{column.name}" holds bytes that are not UTF-8. Drop it.') from None


def _instants(column: pd.Series) -> "pd.Series[pd.Timestamp]":
    """In UTC where the timestamps have a zone, and otherwise as they are."""
    present = column.dropna()
    kinds = {bool(time.tzinfo) for time in (present if column.dtype == object else present[:1])}
    if len(kinds) > 1:
        raise InputError(
            f'only some times in "{column.name}" have a zone. Give one to all of them.'
        )
    return pd.to_datetime(column, utc=kinds.pop())


def named_zone(zone: tzinfo) -> ZoneInfo:
    """The zone of a timestamp, in which days begin. A model records it by name."""
    offset = zone.utcoffset(None)
    if offset == timedelta():
        return ZoneInfo("UTC")
    try:
        if offset and not offset % timedelta(hours=1):
            return time_zone(f"Etc/GMT{-offset // timedelta(hours=1):+}")
        return time_zone(str(zone))
    except InputError:
        raise InputError(
            f"its times are in {zone}, which is not the name of a zone. Say where days begin, "
            "as in --timezone Asia/Kolkata."
        ) from None


def stamps_of(time: pd.Series, notes: list[str]) -> Stamps:
    instants = pd.DatetimeIndex(_instants(time))
    microseconds = instants.tz_localize(None).to_numpy("datetime64[us]").astype(np.int64)
    seconds = np.where(instants.isna(), np.nan, microseconds / 1e6)
    outside = np.flatnonzero((seconds < 0) | (seconds >= YEAR_2100))
    if len(outside):
        raise InputError(f"row {outside[0]}: {instants[outside[0]]} is not from 1970 to 2099.")
    if instants.hasnans:
        notes.append(f"Left out {np.isnan(seconds).sum()} row(s) without a time.")
    return Stamps(seconds, np.full(len(seconds), instants.tz is not None))
