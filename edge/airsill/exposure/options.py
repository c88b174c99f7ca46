"""What a site is judged by."""

from collections.abc import Iterable
from datetime import UTC, tzinfo
from functools import cached_property
from typing import get_args

from msgspec import Struct, field, structs

from airsill.cabin.demand import DemandSetting
from airsill.cabin.service import Declared
from airsill.cabin.ventilation import Cabin
from airsill.core.periods import Shift
from airsill.core.quantities import RAW
from airsill.core.readings import INVALID, Reading
from airsill.core.time import DAY_S, HOUR_S, parse_duration
from airsill.errors import InputError
from airsill.exposure.limits import Limit
from airsill.quality.calibration import Calibrations


class Profile(Struct, frozen=True):
    interval: str
    guidelines: tuple[str, ...]


# A bus is a workplace and a public space. A roadside is ambient air.
PROFILES = {
    "bus": Profile("10s", ("niosh", "bus-co2", "cabin")),
    "roadside": Profile("1min", ("who",)),
}


class SiteOptions(Struct, frozen=True, dict=True):
    """`parks` is true for a vehicle, which can be off duty. Any other site is always in service."""

    interval_s: float
    limits: tuple[Limit, ...]
    zone: tzinfo = UTC
    declared: Declared = field(default_factory=Declared)
    parks: bool = True
    # How far back anything beside the limits looks.
    lookback_s: float = DAY_S
    # Where it is known, alerts say how much fresh air the cabin needs.
    cabin: Cabin | None = None
    demand: DemandSetting = "live"
    calibrations: Calibrations = field(default_factory=Calibrations)

    def __post_init__(self) -> None:
        if self.demand not in (known := get_args(DemandSetting)):
            raise InputError(f'demand is "{self.demand}". Use one of: {", ".join(known)}.')

    @property
    def history_s(self) -> float:
        """The longest window, and the hour that a day gains when summer time ends."""
        return max(self.lookback_s, *(limit.window_s for limit in self.applied), 0) + HOUR_S

    @cached_property
    def judged(self) -> frozenset[str]:
        """The quantities that a limit covers."""
        return frozenset(limit.quantity for limit in self.limits)

    def judges(self, names: Iterable[str]) -> bool:
        return not self.judged.isdisjoint(names)

    def lowest_limit(self, name: str) -> float | None:
        """In stored units, of those that are judged live."""
        return min((x.value * x.scale for x in self.applied if x.quantity == name), default=None)

    @cached_property
    def ceilings(self) -> tuple[Limit, ...]:
        """Those that raise alerts."""
        return tuple(limit for limit in self.limits if limit.kind == "ceiling" and limit.alerts)

    def ceilings_passed(self, reading: Reading, serials: Iterable[str] = ()) -> list[Limit]:
        """Those that an unchecked reading may pass, whichever calibration turns out to apply.

        `serials` are those that its sensor is known to have had.
        """
        passed, files = [], []
        if self.calibrations:
            files = self.calibrations.of(reading.device, reading.sensor, (*serials, reading.serial))
        for limit in self.ceilings:
            name = limit.quantity
            if (value := reading.values.get(name, INVALID)) == INVALID:
                continue
            if files or reading.spec.calibration:
                gain, offset = reading.spec.calibration.get(name, (1.0, 0.0))
                raw = reading.values.get(name + RAW, value)
                fitted = (one.highest(raw) for one in files if one.quantity == name)
                value = max(value, gain * value + offset, *fitted)
            if value > limit.value * limit.scale:
                passed.append(limit)
        return passed

    @property
    def reports_aqi(self) -> bool:
        return any(limit.guideline == "us-epa" for limit in self.limits)

    @property
    def applied(self) -> tuple[Limit, ...]:
        """The limits that the engine judges. Annual ones are for reports."""
        return tuple(limit for limit in self.limits if limit.kind != "year")


def profile_named(name: str) -> Profile:
    if name not in PROFILES:
        raise InputError(f'profile is "{name}". Use one of: {", ".join(PROFILES)}.')
    return PROFILES[name]


def with_brief_scala(limits: Iterable[Limit], shifts: Iterable[Shift]) -> tuple[Limit, ...]:
    """Each TWA over the longest shift, with its limit lowered as Brief and Scala (1975) advise."""
    hours = max((shift.hours for shift in shifts), default=None)
    if hours is None:
        raise InputError("Brief-Scala lowers a limit for a long shift. Declare the shift too.")
    if hours <= 8:
        return tuple(limits)
    factor = 8 / hours * (24 - hours) / 16

    def lowered(limit: Limit) -> Limit:
        words = f"{limit.value:g} {limit.unit}, lowered by Brief-Scala for {hours:g} h"
        return structs.replace(
            limit,
            value=round(limit.value * factor, 9),
            window_s=round(hours * HOUR_S),
            adjustment=words,
            note=f"{limit.note} The limit is {words}.".strip(),
        )

    return tuple(lowered(limit) if limit.kind == "twa" else limit for limit in limits)


def parse_interval(text: str) -> float:
    """The length of an interval, in seconds."""
    seconds = parse_duration(text)
    if seconds < 1 or seconds % 1 or HOUR_S % seconds:
        raise InputError(
            f'interval is "{text}", but it must be whole seconds that divide an hour. '
            'Use one like "10s", "1min" or "1h".'
        )
    return seconds
