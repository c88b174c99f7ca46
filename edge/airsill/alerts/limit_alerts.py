"""When a limit's alert opens and closes, and what it says."""

import re
from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
from msgspec import structs

from airsill.alerts.episode import Episode, episode_id
from airsill.alerts.state import Condition, Rule
from airsill.core.arrays import Bools
from airsill.exposure.limits import Limit
from airsill.exposure.verdicts import ROUNDING, WindowStats
from airsill.intervals.buffer import ReadingBuffer

# A plume comes in puffs. They are one episode unless this much time lies between them.
CEILING_KEEPS_FIRING_S = 60.0


def rules(
    device: str,
    stats: WindowStats,
    firing: Collection[str],
    buffers: Collection[ReadingBuffer],
    interval_s: float,
) -> Iterator[Rule]:
    """The rule of each limit that is exceeded in `stats`, or whose alert is open."""
    exceeded = stats.exceeded.max(axis=0).tolist()
    for column, limit in enumerate(stats.limits):
        if limit.alerts and (exceeded[column] or (firing and limit.key in firing)):
            opening = partial(_opening, device, limit, buffers, interval_s)
            reworded = partial(_reworded, stats.resting[:, column])
            yield Rule(limit.key, _condition(stats, column), opening, reworded)


def ceiling_passed(
    device: str, limit: Limit, buffers: Collection[ReadingBuffer], start: float, end: float
) -> Episode | None:
    """The episode that the first reading above a ceiling in [start, end) opens."""
    level = limit.value * limit.scale * (1 + ROUNDING)
    found = (buffer.first_above(limit.quantity, level, start, end) for buffer in buffers)
    first = min(filter(None, found), default=None)
    if first is None:
        return None
    return _episode(device, limit, first.time, first.value / limit.scale)


def undated(episode: Episode) -> Episode:
    message = f"{episode.message}. The time is uncertain: it was while the agent was away"
    return structs.replace(episode, message=message, time_uncertain=True)


def without_value(episode: Episode) -> str:
    """Its message without the value at which it opened, which soon misleads."""
    return re.sub(r"has reached \S+ [^,]*, above", "went above", episode.message, count=1)


def _condition(stats: WindowStats, column: int) -> Condition:
    """Time off duty ends an episode. The dose left in the window does not open it again."""
    limit, final, values = stats.limits[column], stats.final[:, column], stats.value[:, column]
    resting, calm = stats.resting[:, column], stats.calm[:, column]
    raised = stats.exceeded[:, column] & (final | stats.measured[:, column]) & ~resting
    if limit.kind == "ceiling":
        return Condition(stats.times, values, raised, calm, CEILING_KEEPS_FIRING_S, resting)
    # Until a period is over, only its lower bound is certain.
    so_far = np.where(raised, stats.lower_bound[:, column], np.nan)
    return Condition(
        stats.times,
        np.where(final & ~resting, values, so_far),
        raised,
        calm,
        keep_firing_for_s=limit.window_s,
        clear=resting | (calm & stats.within[:, column]),
        echo=stats.rested[:, column] & (stats.level[:, column] <= limit.value),
        echo_from=stats.start[:, column],
    )


def _reworded(resting: Bools, episode: Episode, row: int, closes: bool) -> Episode:
    if not (closes and resting[row]):
        return episode
    message = f"{episode.message}. The vehicle went off duty before its air had cleared"
    return structs.replace(episode, message=message, outcome="off_duty")


def _opening(
    device: str,
    limit: Limit,
    buffers: Collection[ReadingBuffer],
    interval_s: float,
    end: float,
    value: float,
) -> Episode:
    """A mean's episode starts at the end of its interval, and a ceiling's at its reading."""
    if limit.kind != "ceiling":
        return _episode(device, limit, end, value)
    start = end - interval_s
    at_reading = ceiling_passed(device, limit, buffers, start, end)
    return at_reading or _episode(device, limit, start, value)


def _episode(device: str, limit: Limit, start: float, value: float) -> Episode:
    word = "ceiling" if limit.kind == "ceiling" else "limit"
    message = (
        f"{limit.figure} has reached {value:.5g} {limit.unit}, "
        f"above the {limit.guideline} {word} of {limit.value:g} {limit.unit}"
    )
    if limit.adjustment:
        message += f" ({limit.adjustment})"
    return Episode(
        id=episode_id(device, limit.key, start),
        device=device,
        cause="limit",
        rule=limit.key,
        quantity=limit.quantity,
        guideline=limit.guideline,
        window=limit.window,
        severity=limit.severity,
        message=message,
        advice=limit.advice,
        start=start,
        limit=limit.value,
        unit=limit.unit,
        value=round(value, 6),
        peak=round(value, 6),
    )
