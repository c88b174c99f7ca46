"""Recordings as one DataFrame that loses nothing which a verdict or a model depends on.

Whatever belongs to a row is a column of numbers, so that it stays with its row when the frame is
filtered, sorted or concatenated. Each such column is there only where it is needed:

- `duration`: the seconds over which the row is a mean, and 0 for a sample.
- `<name>_coverage`: the share of a mean that was measured; 0 for a sample that cannot be used.
- `<name>_full_scale`: the top of the sensor's range.
- `<name>_peak`, `<name>_flags`, `off_duty` and twins such as `co@rear`: in an agent's intervals.
- `route`, which alone is text. Drivers' names are left out.

The rest is a `Provenance` per device in `DataFrame.attrs`. It names no row, so it cannot go stale
when rows change. Where pandas drops it, the reader asks for what it no longer knows.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct

from airsill.core.arrays import Floats, Ints
from airsill.core.columns import COVERAGE, SERVICE, describing
from airsill.core.labels import texts_at
from airsill.core.readings import ROUTE, Block
from airsill.core.units import Unit
from airsill.errors import InputError
from airsill.quality.serials import Serials
from airsill_trainer.datasets.recording import SHORTEST_MEAN_S, Recording, StoredRows, usual_step
from airsill_trainer.datasets.stored import counting_columns

DURATION = "duration"
FULL_SCALE = "_full_scale"
ATTRIBUTE = "airsill"


class ColumnGroup(Struct, frozen=True):
    """Columns that shared their rows, before they were joined with the others by time."""

    names: tuple[str, ...]
    duration_s: float | None
    hold_s: float | None = None


class Provenance(Struct, frozen=True):
    """What `read` knew of a device. The columns in `units` are in stored units, and came in these.

    `steps_s` is the usual step between each column's values. `covered` are the names that have
    a column of coverage, and `details` the columns that a verdict on an agent's intervals needs.
    """

    units: dict[str, Unit]
    zone: str
    groups: tuple[ColumnGroup, ...]
    steps_s: dict[str, float]
    covered: tuple[str, ...]
    full_scale: dict[str, float]
    origins: dict[str, str]
    notes: tuple[str, ...]
    resolution: dict[str, float] = {}
    details: tuple[str, ...] = ()
    loss: str = ""
    corrected: tuple[str, ...] = ()
    serials: dict[str, Serials] = {}


def to_frame(recordings: Sequence[Recording]) -> pd.DataFrame:
    """A row per device and time, in that order. Devices in different zones each keep their own."""
    names = dict.fromkeys(n for each in recordings for block in each.blocks for n in block.names)
    pieces = [_device_frame(recording, list(names)) for recording in recordings]
    frame = pd.concat(pieces, ignore_index=True)
    if not any(map(_needs_duration, recordings)):
        del frame[DURATION]
    first = ["time", "device", *names]
    frame = frame[first + [header for header in frame if header not in first]]
    provenance = {
        recording.device: _provenance(recording, piece)
        for recording, piece in zip(recordings, pieces, strict=True)
    }
    # As text, because pandas copies attrs in depth at every step, and stores them as JSON.
    frame.attrs[ATTRIBUTE] = msgspec.json.encode(provenance).decode()
    return frame


def provenance_of(frame: pd.DataFrame) -> dict[str, Provenance]:
    """By device. It is empty for a user's own frame, and for one that has lost its attrs."""
    try:
        return msgspec.json.decode(frame.attrs.get(ATTRIBUTE, "{}"), type=dict[str, Provenance])
    except (msgspec.DecodeError, TypeError) as error:
        raise InputError(
            f'its attrs["{ATTRIBUTE}"] is not as read() leaves it ({error}). Read the data again.'
        ) from None


def _device_frame(recording: Recording, names: list[str]) -> pd.DataFrame:
    """Blocks of one duration are joined by time. `names` are those of all devices."""
    spec = recording.blocks[0].spec
    by_duration = [_stored_frame(rows, spec.full_scale) for rows in recording.stored]
    plain = recording.plain_blocks
    for duration_s in dict.fromkeys(block.duration_s for block in plain):
        blocks = [block for block in plain if block.duration_s == duration_s]
        joined = _side_by_side([_block_frame(block, names) for block in blocks])
        by_duration.append(joined.assign(**{DURATION: duration_s or 0.0}))
    frame = pd.concat(by_duration).sort_index(kind="stable")
    microseconds = frame.index.to_numpy()
    times = pd.DatetimeIndex(microseconds.astype("datetime64[us]"), tz="UTC")
    frame = frame.reset_index(drop=True)
    if ROUTE in recording.labels and ROUTE not in names:
        # Rounding to microseconds may have put a row just before the change that it made.
        frame[ROUTE] = texts_at(recording.labels[ROUTE], microseconds / 1e6 + 1e-6)
    return frame.assign(time=times.tz_convert(recording.zone), device=recording.device)


def _block_frame(block: Block, names: list[str]) -> pd.DataFrame:
    times, values, shares = _without_end_marks(block)
    unusable = np.isinf(values)
    usable = np.where(unusable, np.nan, values) if unusable.any() else values
    added = {}
    for name, column in zip(block.names, values.T, strict=True):
        if (shares < 1).any() or (usable is not values and np.isinf(column).any()):
            absent = 0.0 if block.duration_s else np.where(np.isinf(column), 0.0, np.nan)
            added[name + COVERAGE] = np.where(np.isfinite(column), shares, absent)
        if name in block.spec.full_scale:
            added[name + FULL_SCALE] = np.full(len(times), block.spec.full_scale[name])
    if taken := sorted(added.keys() & names):
        raise InputError(
            f"The name {taken[0]} is needed for a column of Airsill's own. "
            "Give yours another with --column."
        )
    return pd.DataFrame(usable, _microseconds(times), block.names).assign(**added)


def _stored_frame(rows: StoredRows, full_scale: dict[str, float]) -> pd.DataFrame:
    """An agent's intervals. Only these rows have a value in `off_duty`."""
    columns = {SERVICE: np.zeros(len(rows.times))} | counting_columns(rows)
    levels = {name + FULL_SCALE: level for name, level in full_scale.items() if name in columns}
    frame = pd.DataFrame(columns, _microseconds(rows.times))
    return frame.assign(**levels, **{DURATION: rows.interval_s})


def _microseconds(times: Floats) -> Ints:
    return np.rint(times * 1e6).astype(np.int64)


def _side_by_side(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Joined by time and by how often that time came before, so that no two rows are alike."""
    if len(frames) == 1:
        return frames[0]
    counted = (one.set_index(one.groupby(level=0).cumcount(), append=True) for one in frames)
    return pd.concat(list(counted), axis=1).sort_index().droplevel(1)


def _without_end_marks(block: Block) -> tuple[Floats, Floats, Floats]:
    """The times, the values and each row's covered share: the inverse of `partly_covered`."""
    if not block.duration_s:
        return block.times, block.values, np.ones(len(block.times))
    marks = np.isinf(block.values).all(axis=1)
    times = block.times[~marks]
    ends = block.times[marks]
    cut = times.searchsorted(ends) - 1
    shares = np.ones(len(times))
    np.minimum.at(shares, cut, (ends - times[cut]) / block.duration_s)
    return times, block.values[~marks], shares


def _needs_duration(recording: Recording) -> bool:
    """Whether it has means, or samples so far apart that they could be taken for means."""
    has_means = any(block.duration_s for block in recording.blocks)
    return has_means or recording.period_s >= SHORTEST_MEAN_S


def _provenance(recording: Recording, frame: pd.DataFrame) -> Provenance:
    steps_s = {}
    full_scale: dict[str, float] = {}
    for block in recording.blocks:
        full_scale |= block.spec.full_scale
        for name, values in zip(block.names, block.values.T, strict=True):
            steps_s[name] = usual_step(block.times[np.isfinite(values)])[0]
    own = {header for header in frame if header not in steps_s}
    details = {header for rows in recording.stored for header in describing(rows.columns)}
    return Provenance(
        units=recording.units,
        zone=recording.zone.key,
        groups=tuple(
            ColumnGroup(b.names, b.duration_s, b.spec.max_hold_s) for b in recording.blocks
        ),
        steps_s=steps_s,
        covered=tuple(name for name in steps_s if name + COVERAGE in own),
        full_scale=full_scale,
        origins=recording.origins,
        notes=recording.notes,
        resolution=recording.blocks[0].spec.resolution,
        details=tuple(sorted(details)),
        loss=recording.loss,
        corrected=recording.blocks[0].spec.corrected,
        serials=recording.serials,
    )
