"""What a monitor's readings say of its vehicle's service."""

import math
from collections.abc import Collection

import numpy as np

from airsill.cabin.service import Fix
from airsill.core.arrays import Bools
from airsill.core.intervals import Intervals
from airsill.intervals.buffer import ReadingBuffer

# A device has gone quiet when none of its sensors has sent a reading for so long.
QUIET_S = 30.0
QUIET_INTERVALS = 6


def reporting(part: Intervals, awake: Bools, buffers: Collection[ReadingBuffer]) -> Bools:
    """The `awake` intervals, without those in which a slow sensor's last reading only holds on."""
    active = [buffer for buffer in buffers if not buffer.passive]
    if not active or not np.isnan(part.column("speed")).any():
        return awake
    ends = part.ends
    quiet_s = max(min(QUIET_S, QUIET_INTERVALS * part.interval_s), part.interval_s)
    heard = np.zeros(len(part), bool)
    for buffer in active:
        newest = buffer.times.searchsorted(ends) - 1
        last_heard = buffer.times[newest] + np.nan_to_num(buffer.durations[newest])
        heard |= (newest >= 0) & (last_heard >= ends - quiet_s)
    return awake & heard


def next_fix(
    buffers: Collection[ReadingBuffer], stored: Intervals | None, time: float
) -> Fix | None:
    """The first position from `time` on: in the readings, or in stored intervals and a backlog."""
    active = [b for b in buffers if not b.passive and (stored is None or b.fills_gaps)]
    rows = [(b, slice(b.times.searchsorted(time), None)) for b in active]
    tracks = [
        (b.times[later], b.column("lat")[later], b.column("lon")[later])
        for b, later in rows
        if "lat" in b.names and "lon" in b.names
    ]
    woke = min((b.times[later][:1].min(initial=math.inf) for b, later in rows), default=math.inf)
    if stored is not None:
        past = stored.between(time, math.inf)
        sent = past.times[past.sent[:, [n != "off_duty" for n in past.names]].any(axis=1)]
        tracks.append((past.times, past.column("lat"), past.column("lon")))
        woke = sent.min(initial=woke)
    fixes = [
        (times.item(row), lat.item(row), lon.item(row))
        for times, lat, lon in tracks
        for row in np.flatnonzero(np.isfinite(lat + lon))[:1]
    ]
    if not fixes:
        return None
    fixed, *place = min(fixes)
    return Fix(place[0], place[1], awake_s=fixed - woke)
