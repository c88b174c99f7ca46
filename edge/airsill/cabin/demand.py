"""The ventilation demand: what a cabin's controller is asked to do.

It answers to measured levels, and assumes nothing of what the controller did. So it cannot wind
up when it is ignored, and it needs no model of the unit.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from airsill.cabin.conditions import Conditions
from airsill.cabin.ventilation import LEAST_EXCESS_PPM, Cabin

Mode = Literal["fresh", "recirculate", "auto"]
# "simulated" also answers readings that are old, as those of a fast simulation are.
DemandSetting = Literal["live", "simulated", "off"]


class Band(NamedTuple):
    """Levels of the CO2 ahead, as shares of the way from outdoor air to the limit."""

    fresh_until: float
    recirculate_below: float
    fresh_from: float


# Where no guideline has a CO2 limit: level 1 of the bus-co2 pack.
USUAL_CO2_LIMIT_PPM = 2500.0
USUAL = Band(fresh_until=0.4, recirculate_below=0.5, fresh_from=0.6)
# Where outside air does harm, more of the room under the limit is used.
IN_DIRTY_AIR = Band(fresh_until=0.55, recirculate_below=0.7, fresh_from=0.85)
# The set point rises from the least where fresh air ends, to the most at the limit.
LEAST_AIR_CHANGES = 4.0
MOST_AIR_CHANGES = 20.0
AIR_CHANGES_STEP = 4.0
# WHO's 8-hour guideline, rounded. A lower limit of the site's takes its place.
HIGH_CO_PPM = 9.0
# From WHO's 1-hour guideline on, no outside sensor is taken at its word.
ALWAYS_FRESH_CO_PPM = 30.0
# Fresh air hides a leak, so it goes on this long after CO has fallen under half of high.
CO_HOLD_S = 600.0
SHORTEST_FRESH_S = 300.0
SET_POINT_HOLD_S = 120.0
SHORTEST_RECIRCULATION_S = 120.0
# Recirculation outlasts its plume by so long.
PLUME_HOLD_S = 300.0
# Traffic brings a small plume every few minutes, and a damper must not follow each.
PAUSE_S = 600.0
PAUSE_IN_DIRTY_AIR_S = 120.0
PAUSE_AFTER_RISK_S = 300.0
# Not every failing CO2 sensor can be found out, so the unit gets the air back at times.
LONGEST_RECIRCULATION_S = 1200.0


class Demand(Struct, frozen=True):
    """`air_changes` is the outside air to take in, per hour. `auto` leaves that to the unit."""

    mode: Mode
    air_changes: float | None
    reason: str


def auto(reason: str) -> Demand:
    return Demand("auto", None, reason)


NO_READING = auto("There is no current reading")
NO_NEED = auto("The air needs no change")
FOR_CO = Demand("fresh", MOST_AIR_CHANGES, "CO is high, or was in the last few minutes")


class DemandRule:
    """One cabin's demand from moment to moment. Times are those of its readings."""

    def __init__(
        self, cabin: Cabin, co2_limit_ppm: float | None = None, co_limit_ppm: float | None = None
    ) -> None:
        """The limits are the lowest that the site has."""
        self._cabin = cabin
        self._co2_limit_ppm = co2_limit_ppm or USUAL_CO2_LIMIT_PPM
        self._room_ppm = max(self._co2_limit_ppm - cabin.outdoor_co2_ppm, LEAST_EXCESS_PPM)
        self._high_co_ppm = min(co_limit_ppm or math.inf, HIGH_CO_PPM)
        self._demand = NO_READING
        # When the mode began, and when the set point was last called for.
        self._since = self._needed = -math.inf
        # When each was last seen.
        self._co = self._co2 = self._plume = self._dirty = self._recirculated = -math.inf
        self._paused_until = -math.inf

    @property
    def raised_co_ppm(self) -> float:
        """CO under this has no say."""
        return self._high_co_ppm / 2

    def decide(self, time: float, air: Conditions, *, off_duty: bool = False) -> Demand:
        """The demand at `time`."""
        if air.plume:
            self._plume = time
        if air.dirty_outside:
            self._dirty = time
        band = IN_DIRTY_AIR if time < self._dirty + PLUME_HOLD_S else USUAL
        demand = self._for_co(time, air)
        if off_duty and not air.in_use:
            demand = demand or auto("The vehicle is off duty")
        demand = demand or self._for_co2(time, air, band) or self._for_plume(time, air, band)
        if self._demand.mode == "recirculate":
            self._recirculated = time
        if demand.mode != self._demand.mode:
            self._since = time
        self._demand = demand
        return demand

    def _for_co(self, time: float, air: Conditions) -> Demand | None:
        is_held = time < self._co + CO_HOLD_S
        high_ppm = self.raised_co_ppm if is_held else self._high_co_ppm
        if air.co >= ALWAYS_FRESH_CO_PPM or (air.co >= high_ppm and not air.co_is_from_outside):
            self._co = time
            return FOR_CO
        return FOR_CO if is_held and air.reporting else None

    def _for_co2(self, time: float, air: Conditions, band: Band) -> Demand | None:
        """A sensor in doubt counts once it reads above the limit, as it does for an alert."""
        is_over = air.co2 > self._co2_limit_ppm or air.co2_at_full_scale
        share = 1.0 if is_over else self._share(air.co2_ahead)
        is_on = self._demand.mode == "fresh" and self._demand != FOR_CO
        if math.isnan(share):
            # Or a sensor that comes and goes would switch the unit each time.
            is_held = is_on and air.reporting and time < self._co2 + SHORTEST_FRESH_S
            return self._demand if is_held else None
        self._co2 = time
        goes_on = is_on and (share > band.fresh_until or time < self._since + SHORTEST_FRESH_S)
        if share < band.fresh_from and not goes_on:
            return None
        changes = self._air_changes(share, air.passengers, band)
        before = (self._demand.air_changes or 0.0) if is_on else 0.0
        if changes < before and time < self._needed + SET_POINT_HOLD_S:
            changes = before
        else:
            self._needed = time
        reason = f"To keep CO2 under {self._co2_limit_ppm:,.0f} ppm"
        return Demand("fresh", changes, reason)

    def _for_plume(self, time: float, air: Conditions, band: Band) -> Demand:
        is_on = self._demand.mode == "recirculate"
        pause_s = PAUSE_IN_DIRTY_AIR_S if band == IN_DIRTY_AIR else PAUSE_S
        is_paused = time < max(self._paused_until, self._recirculated + pause_s)
        if risk := self._risk(air, recirculated_s=time - self._since if is_on else 0.0):
            if is_on or time < self._paused_until:
                self._paused_until = time + PAUSE_AFTER_RISK_S
            return auto(risk)
        if air.worse_inside and not (is_on and time < self._since + SHORTEST_RECIRCULATION_S):
            return NO_NEED
        if is_on and time < self._plume + PLUME_HOLD_S:
            return self._demand
        if not air.plume:
            return NO_NEED
        plume = f"{air.plume} is {'high' if air.dirty_outside else 'higher than usual'} outside"
        if self._share(air.co2_ahead) >= band.recirculate_below:
            return auto(f"{plume}, but CO2 leaves no room to recirculate")
        if is_paused:
            return auto(f"{plume}, but recirculation is paused")
        return Demand("recirculate", 0.0, plume)

    def _risk(self, air: Conditions, recirculated_s: float) -> str:
        """Why the air must not be recirculated, or ""."""
        if air.co >= self.raised_co_ppm and not air.co_is_from_outside:
            return "CO is raised, so the air is not recirculated"
        if air.co2_alert:
            return "A CO2 alert is open, so the air is not recirculated"
        if air.dirty_inside:
            return f"{air.dirty_inside} is high inside, so the air is not recirculated"
        if recirculated_s >= LONGEST_RECIRCULATION_S:
            return "The air has been recirculated for long enough"
        return air.doubt

    def _share(self, co2_ppm: float) -> float:
        return (co2_ppm - self._cabin.outdoor_co2_ppm) / self._room_ppm

    def _air_changes(self, share: float, passengers: float, band: Band) -> float:
        """By the level. A count can only raise it, to what would hold that load at the limit."""
        by_level = np.interp(share, (band.fresh_until, 1.0), (LEAST_AIR_CHANGES, MOST_AIR_CHANGES))
        by_load = self._cabin.source_ppm_h(np.array(passengers)) / self._room_ppm
        steps = math.ceil(np.fmax(by_level, by_load) / AIR_CHANGES_STEP)
        return min(steps * AIR_CHANGES_STEP, MOST_AIR_CHANGES)
