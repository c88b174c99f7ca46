"""What a cabin's newest intervals say of its air, as far as ventilation can act on it."""

import math
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from airsill.cabin.service import STANDING_M_S
from airsill.core.arrays import Floats
from airsill.core.intervals import DOUBTED, SATURATED, UNTRUSTED, Intervals
from airsill.core.quantities import OUTDOOR, quantity, split_column

# The usual level outside is the median of so long a time. Nothing here looks further back.
LOOKBACK_S = 1800.0
# However late a sensor may report, an older reading says nothing of the present.
OLDEST_S = 120.0
# High CO is worth knowing of even so late.
OLDEST_CO_S = 600.0
# A level that is known for so long after its last reading bridges a few lost messages.
BRIDGED_S = 60.0
# The rise of CO2 is taken over so long a time, and carried forward as far.
TREND_S = 120.0
# CO2 or CO that has not moved for so long may be frozen, well before it counts as stuck.
STILL_S = 300.0
# Air is worse than other air if it is above it by this factor, and by a `margin`.
WORSE = 1.15
# A plume also stands out from the usual step between two intervals by this factor.
NOISE_STEPS = 3.0
# The air inside and outside is compared over so long a time.
COMPARED_S = 20.0


class Outside(NamedTuple):
    """In stored units. Air above `dirty` is worth shutting out, however long it has been so."""

    margin: float
    dirty: float


# `dirty` is the US short-term standard: of 24 hours for PM, 1 for NO2 and 8 for CO.
SHUT_OUT = {
    "pm25": Outside(2.0, 35.0),
    "pm10": Outside(10.0, 150.0),
    "no2": Outside(10.0, 100.0),
    "co": Outside(2.0, 9.0),
}
# Smoke raises both, so an outside sensor of either speaks for the other.
PARTICLES = {"pm25", "pm10"}


class Level(NamedTuple):
    """A column's newest mean. One that is not `current` only bridges a gap."""

    value: float = math.nan
    flags: int = 0
    current: bool = False

    @property
    def trusted(self) -> bool:
        return self.current and not self.flags & UNTRUSTED


class Conditions(Struct, frozen=True, kw_only=True):
    """Levels are the worst of twins, in ppm, and NaN where unknown.

    `co2` is from any sensor, and `co2_ahead` only from those that are not in doubt. `doubt` says
    why recirculation cannot be risked, and `plume` names what is worse outside. Either may be "".
    `worse_inside` means that a pollutant which is measured on both sides has its source within.
    `dirty_inside` names one that is high inside, with no outside sensor to show where it is from.
    A vehicle is `in_use` if it moves or has passengers, and `reporting` if any of its sensors is.
    """

    co2: float = math.nan
    co2_ahead: float = math.nan
    co2_at_full_scale: bool = False
    # Its advice is to take in fresh air, which a demand must not contradict.
    co2_alert: bool = False
    co: float = math.nan
    co_is_from_outside: bool = False
    passengers: float = math.nan
    doubt: str = ""
    plume: str = ""
    dirty_outside: bool = False
    worse_inside: bool = False
    dirty_inside: str = ""
    in_use: bool = False
    reporting: bool = False


def conditions(
    recent: Intervals,
    expected: Collection[str],
    lateness_s: Mapping[str, float],
    distrusted: Collection[str] = (),
    *,
    co_is_coarse: bool = False,
    co2_alert: bool = False,
) -> Conditions:
    """At the end of `recent`, which holds up to `LOOKBACK_S`.

    `expected` are the columns of CO2 and CO that should have readings, and `distrusted` the
    quantities that a notice puts in doubt. `lateness_s` is how late a quantity's readings come.
    If `co_is_coarse`, its sensors' steps are so large that clean air looks constant.
    """

    def level(column: str) -> Level:
        return _level(recent, column, lateness_s.get(split_column(column)[0], 0.0))

    co2, co = (
        {column: level(column) for column in expected if split_column(column)[0] == name}
        for name in ("co2", "co")
    )
    believed = [column for column, one in co2.items() if not one.flags & DOUBTED]
    outside = {name: one for name in SHUT_OUT if (one := level(OUTDOOR + name)).current}
    plumes = [name for name, one in outside.items() if _is_plume(recent, name, one, level(name))]
    explained = {"co", *outside, *(PARTICLES if PARTICLES & outside.keys() else ())}
    others = [name for name in SHUT_OUT if name not in explained]
    dirty_inside = [name for name in others if level(name).value > SHUT_OUT[name].dirty]
    lively = co2 if co_is_coarse else co2 | co
    passengers = level("passengers").value
    has_gas = any(not math.isnan(one.value) for one in (co2 | co).values())
    return Conditions(
        co2=_highest([one.value for one in co2.values()]),
        co2_ahead=_highest([co2[one].value + _rise(recent, one) for one in believed]),
        co2_at_full_scale=any(one.flags & SATURATED for one in co2.values()),
        co2_alert=co2_alert,
        co=_highest([one.value for one in co.values()]),
        co_is_from_outside="co" in plumes and all(one.trusted for one in co.values()),
        passengers=passengers,
        doubt=_doubt(co2, co, distrusted) or _frozen(recent, lively),
        plume=quantity(plumes[0]).label if plumes else "",
        dirty_outside=any(outside[name].value > SHUT_OUT[name].dirty for name in plumes),
        worse_inside=any(_is_worse_inside(recent, name) for name in outside),
        dirty_inside=quantity(dirty_inside[0]).label if dirty_inside else "",
        in_use=passengers > 0 or level("speed").value > STANDING_M_S,
        reporting=has_gas or any(_last(recent, name, BRIDGED_S) for name in recent.names),
    )


def _level(recent: Intervals, name: str, lateness_s: float) -> Level:
    if name not in recent.names:
        return Level()
    column, current_s = recent.names.index(name), min(lateness_s, OLDEST_S)
    known_s = min(lateness_s, OLDEST_CO_S) if split_column(name)[0] == "co" else current_s
    for age in range(min(int((known_s + BRIDGED_S) // recent.interval_s) + 1, len(recent))):
        cell = -1 - age, column
        if recent.coverage.item(cell) > 0:
            current = age * recent.interval_s <= current_s
            return Level(recent.mean.item(cell), recent.flags.item(cell), current)
    return Level()


def _highest(values: list[float]) -> float:
    return max((value for value in values if not math.isnan(value)), default=math.nan)


def _last(recent: Intervals, name: str, seconds: float) -> list[float]:
    """The means that were measured in the last `seconds`, or in the last two intervals."""
    rows = max(round(seconds / recent.interval_s), 1) + 1
    return [mean for mean in recent.column(name)[-rows:].tolist() if not math.isnan(mean)]


def _rise(recent: Intervals, name: str) -> float:
    means = _last(recent, name, TREND_S)
    return max(means[-1] - means[0], 0.0) if means else 0.0


def _is_still(recent: Intervals, name: str, seconds: float) -> bool:
    means = _last(recent, name, seconds)
    return not means or math.isclose(min(means), max(means))


def _doubt(co2: Mapping[str, Level], co: Mapping[str, Level], distrusted: Collection[str]) -> str:
    if not co2:
        return "No CO2 has been measured"
    for name, levels in (("co2", co2), ("co", co)):
        label = quantity(name).label
        if not all(one.current for one in levels.values()):
            return f"A {label} sensor has no current reading"
        if name in distrusted or not all(one.trusted for one in levels.values()):
            return f"A {label} sensor is in doubt"
    return ""


def _frozen(recent: Intervals, columns: Collection[str]) -> str:
    for column in columns:
        if _is_still(recent, column, STILL_S):
            return f"The {quantity(split_column(column)[0]).label} reading is not moving"
    return ""


def _is_plume(recent: Intervals, name: str, outside: Level, inside: Level) -> bool:
    """Whether the air outside is unusually bad, and worse than that inside.

    Behind a good filter the cabin is always the cleaner, so that alone makes no plume.
    """
    margin, dirty = SHUT_OUT[name]
    if inside.value > outside.value:
        return False
    # CO that could as well be from inside is no plume.
    if name == "co" and not _is_worse(outside.value, inside.value, margin):
        return False
    # No other check watches an outside sensor.
    if _is_still(recent, OUTDOOR + name, LOOKBACK_S) and not outside.flags & SATURATED:
        return False
    if outside.value > dirty:
        return True
    means = recent.column(OUTDOOR + name)
    means = means[~np.isnan(means)]
    # A slow sensor repeats itself from interval to interval, which says nothing of its noise.
    steps = abs(np.diff(means))
    noise = NOISE_STEPS * _median(steps[steps > 0])
    return _is_worse(outside.value, _median(means), max(margin, noise))


def _is_worse_inside(recent: Intervals, name: str) -> bool:
    inside, outside = (_last(recent, one, COMPARED_S) for one in (name, OUTDOOR + name))
    if not (inside and outside):
        return False
    return _is_worse(fmean(inside), fmean(outside), SHUT_OUT[name].margin)


def _is_worse(level: float, other: float, margin: float) -> bool:
    return level > max(WORSE * other, other + margin)


def _median(values: Floats) -> float:
    """Several times as fast as NumPy's on so few."""
    return np.sort(values).item(len(values) // 2) if len(values) else 0.0
