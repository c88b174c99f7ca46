"""The time weighting that every figure rests on: how long a reading holds, and its integral."""

import numpy as np

from airsill.core.arrays import Floats, Ints

PERIODS_HELD = 3
# The usual period is the median of this many gaps, so an outage does not lengthen it.
GAPS_REMEMBERED = 31
# Assumed until a sensor has sent three readings.
ASSUMED_PERIOD_S = 60.0
# Networks deliver in bursts, so a shorter period says little about the next gap.
SHORTEST_PERIOD_S = 1.0
ANGLES = {"wind_direction", "outdoor_wind_direction", "lon"}


def usual_periods(times: Floats, which: Ints) -> Floats:
    """The sensor's period as known at each of the readings `which`, from the gaps before it."""
    gaps = times[1:] - times[:-1]
    distinct = np.flatnonzero(gaps)
    known = np.maximum(distinct.searchsorted(which), 2)
    gaps = np.concatenate((gaps[distinct], (ASSUMED_PERIOD_S, ASSUMED_PERIOD_S)))
    earlier = known[:, None] + np.arange(-GAPS_REMEMBERED, 0)
    recent = np.where(earlier < 0, np.inf, gaps.take(earlier, mode="clip"))
    recent.sort()
    middle = (np.minimum(known, GAPS_REMEMBERED) - 1) // 2
    periods: Floats = recent[np.arange(len(which)), middle]
    return np.maximum(periods, SHORTEST_PERIOD_S)


def hold_ends(
    times: Floats, durations: Floats, max_hold_s: float | None, start: float, end: float
) -> Floats:
    """When each reading stops holding; right for those that matter within [start, end).

    A reading holds until the next one, for at most `max_hold_s`, or three usual periods where
    that is None. One with a duration, which is NaN otherwise, holds for exactly that.
    """
    following = np.minimum(np.concatenate((times[1:], (end,))), end)
    limits = times + durations
    if max_hold_s is not None:
        limits = np.where(np.isnan(limits), times + max_hold_s, limits)
    elif ((held := following - times) > PERIODS_HELD * SHORTEST_PERIOD_S).any():
        # No usual period is below the least gap, so few readings need theirs worked out.
        gaps = times[1:] - times[:-1]
        least_s = gaps.min(initial=ASSUMED_PERIOD_S, where=gaps > 0)
        long = held > PERIODS_HELD * max(least_s, SHORTEST_PERIOD_S)
        if len(which := np.flatnonzero(long & (following > start) & np.isnan(limits))):
            limits[which] = times[which] + PERIODS_HELD * usual_periods(times, which)
    return np.fmin(following, limits)


def integrate(
    times: Floats, ends: Floats, values: Floats, edges: Floats
) -> tuple[Floats, Floats, Floats]:
    """Mean, covered seconds and peak of each column between consecutive `edges`.

    Row i of `values` holds over [times[i], ends[i]); a value that is not finite is a gap.
    Each interval is summed on its own, so one huge value cannot blur the others.
    """
    firsts = times.searchsorted(edges)
    # An interval is the tail of the reading before it, then a piece per reading within it.
    starts = np.concatenate((edges, times[firsts[0] : firsts[-1]]))
    order = starts.argsort(kind="stable")
    starts = starts[order]
    rows = np.concatenate((firsts - 1, np.arange(firsts[0], firsts[-1])))[order[:-1]]
    widths = np.minimum(ends[rows], starts[1:]) - starts[:-1]
    counted = (rows >= 0) & ((widths > 0) | (order[:-1] >= len(edges)))
    pieces = values.take(rows, axis=0).astype(float, copy=False)
    # A recording has many pieces, so they are changed in place and not copied.
    invalid = ~np.isfinite(pieces)
    invalid[~counted] = True
    heads = firsts[:-1] - firsts[0] + np.arange(len(edges) - 1)
    pieces[invalid] = np.nan
    peak = np.fmax.reduceat(pieces, heads)
    pieces *= widths[:, None]
    pieces[invalid] = 0.0
    area = np.add.reduceat(pieces, heads)
    covered = np.add.reduceat(np.multiply(widths[:, None], ~invalid, out=pieces), heads)
    return area / np.where(covered > 0, covered, np.nan), covered, peak


def is_angle(name: str, values: Floats) -> bool:
    """Whether a plain mean could be wrong: the mean of 359° and 1° is 0°, not 180°."""
    return name in ANGLES and (name != "lon" or bool((abs(values) > 179).any()))


def to_vector(degrees: Floats) -> Floats:
    radians = np.radians(np.where(np.isfinite(degrees), degrees, np.nan))
    return np.stack((np.sin(radians), np.cos(radians)), axis=-1)


def to_angle(name: str, vectors: Floats) -> Floats:
    degrees: Floats = np.degrees(np.arctan2(vectors[..., 0], vectors[..., 1]))
    return degrees if name == "lon" else degrees.round(9) % 360
