"""A live device's ventilation demand: its rule, fed from its monitor."""

import math
from collections.abc import Mapping
from typing import Self

from airsill.alerts.sensor_alerts import FAULTS
from airsill.cabin.conditions import LOOKBACK_S, Conditions, conditions
from airsill.cabin.demand import (
    ALWAYS_FRESH_CO_PPM,
    CO_HOLD_S,
    FOR_CO,
    NO_READING,
    Demand,
    DemandRule,
    auto,
)
from airsill.cabin.ventilation import Cabin
from airsill.core.intervals import OFF_DUTY
from airsill.core.quantities import split_column
from airsill.engine.monitor import Monitor
from airsill.intervals.buffer import Sample

# Beside its interval, the newest reading may have been under way for so long.
UNDER_WAY_S = 90.0
OLD = auto("The readings are old, or the sensors' clock is slow")
# A silence shows in the intervals sooner than in its notice, and ends sooner too.
DISTRUST = {*FAULTS, "calibration"} - {"silent"}


class Demanding:
    """It keeps nothing over a restart. High CO is found again in the intervals."""

    def __init__(self, monitor: Monitor, cabin: Cabin) -> None:
        self._monitor = monitor
        options = monitor.options
        self._rule = DemandRule(cabin, options.lowest_limit("co2"), options.lowest_limit("co"))
        self._demand = NO_READING
        self._told: Demand | None = None
        self._time = -math.inf

    @classmethod
    def of(cls, monitor: Monitor) -> Self | None:
        """None for a device that makes no demand."""
        options = monitor.options
        return cls(monitor, options.cabin) if options.cabin and options.demand != "off" else None

    def follow(self, lateness_s: Mapping[str, float], received: float) -> Demand | None:
        """Decide again. Returns the `current` demand if it has changed."""
        # High CO does not wait for its interval to close.
        if reading := self._open_high_co():
            self._decide(reading.time, Conditions(co=reading.value), off_duty=False)
        else:
            self._follow_intervals(lateness_s)
        told, self._told = self._told, self.current(received)
        return None if told == self._told else self._told

    def current(self, received: float) -> Demand:
        """When the newest message was `received`. A backlog says nothing of the present."""
        options = self._monitor.options
        if self._time == -math.inf or options.demand == "simulated":
            return self._demand
        oldest_s = CO_HOLD_S if self._demand == FOR_CO else UNDER_WAY_S
        return OLD if received - self._time > options.interval_s + oldest_s else self._demand

    def _follow_intervals(self, lateness_s: Mapping[str, float]) -> None:
        end = self._monitor.state.closed
        if math.isfinite(end):
            for time in (*self._missed_co(end), end):
                self._decide_on_interval(time, lateness_s)

    def _missed_co(self, end: float) -> list[float]:
        """The ends of intervals with raised CO that closed in a batch, or before a restart."""
        grid = self._monitor.history.grid
        start, stop = max(self._time, end - LOOKBACK_S), end - grid.interval_s
        if start >= stop:
            return []
        missed = grid.between(start, stop)
        is_co = [split_column(name)[0] == "co" for name in missed.names]
        raised = (missed.mean[:, is_co] >= self._rule.raised_co_ppm).any(axis=1)
        return list(missed.ends[raised])

    def _decide_on_interval(self, end: float, lateness_s: Mapping[str, float]) -> None:
        monitor = self._monitor
        grid = monitor.history.grid
        recent = grid.between(end - max(LOOKBACK_S, 2 * grid.interval_s), end)
        firing = monitor.firing.values()
        distrusted = {one.quantity for one in firing if one.cause in DISTRUST}
        co2_alert = any(one.quantity == "co2" and one.is_about_air for one in firing)
        expected, coarse = self._expected(end), self._co_is_coarse()
        air = conditions(
            recent, expected, lateness_s, distrusted, co_is_coarse=coarse, co2_alert=co2_alert
        )
        off_duty = recent.flags.size > 0 and recent.flags.item(-1, 0) & OFF_DUTY > 0
        self._decide(end, air, off_duty)

    def _co_is_coarse(self) -> bool:
        return all(
            buffer.flatlines["co"].is_coarse("co", buffer.spec.resolution.get("co"))
            for buffer in self._monitor.state.buffers.values()
            if "co" in buffer.flatlines
        )

    def _open_high_co(self) -> Sample | None:
        state = self._monitor.state
        since = state.closed if state.since else -math.inf
        buffers = state.buffers.values()
        found = (one.first_above("co", ALWAYS_FRESH_CO_PPM, since, math.inf) for one in buffers)
        return max(filter(None, found), default=None)

    def _decide(self, time: float, air: Conditions, off_duty: bool) -> None:
        self._time = time
        self._demand = self._rule.decide(time, air, off_duty=off_duty)

    def _expected(self, time: float) -> list[str]:
        monitor = self._monitor
        return [
            column
            for column in monitor.state.since
            if split_column(column)[0] in ("co2", "co") and time < monitor.expected_until(column)
        ]
