"""Finds a sensor that rests on one value, and whether its resolution explains that."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Floats, Ints
from airsill.core.intervals import COARSE_ABOVE_S
from airsill.core.quantities import quantity
from airsill.core.spans import Span
from airsill.core.time import DAY_S

# A flatline is so many equal readings over so long a time of measuring.
FEWEST_READINGS = 10
FLAT_S = 1800.0
# A sensor that has never varied may be a coarse one in steady air, and is given longer.
NEVER_VARIED_S = 5400.0
# A longer gap before a spot reading is no time of measuring.
LONGEST_STEP_S = 600.0
# A value that has come so often in a row outlasts fewer than `OTHERS_TO_MOVE` other readings.
SETTLED_READINGS = 8
OTHERS_TO_MOVE = 3
# Air varies by more than a step of a sensor that is so many steps above clean air.
DECLARED_STEPS = 10
SEEN_STEPS = 5
# A lively sensor that rests on its highest reading, so many steps up, is at its full scale.
# One that falls to zero by so many at once has died.
MANY_STEPS = 100
CLIPPED_S = 300.0
DEAD_S = 30.0
CLEAN_AIR = {"co2": 400.0}


class Steps(NamedTuple):
    """From a step of `coarse`, clean air looks constant. No sensor's is above `coarsest`."""

    coarse: float
    coarsest: float
    # Networks give an hour of clean air as their detection limit.
    detection_limit: float


# By stored unit. Any CO2 sensor resolves the air's own variation.
STEPS = {
    "ppm": Steps(0.5, 2.0, 0.3),
    "ppb": Steps(10.0, 100.0, 2.0),
    "µg/m³": Steps(math.inf, 2.0, 6.0),
}


class Flatline(Struct):
    """One quantity of one sensor, followed from reading to reading."""

    # The value that it rests on: how often and how long it has come, and by what step it began.
    value: float = math.nan
    readings: int = 0
    seconds: float = 0.0
    arrival: float = math.inf
    # Readings of other values that have come in between.
    others: int = 0
    # The newest reading, and how often it has come in a row.
    last: float = math.nan
    last_time: float = -math.inf
    in_a_row: int = 0
    # The least step that its readings have taken.
    resolution: float = math.inf
    highest: float = -math.inf
    # It has not rested on a value, unless at its full scale, dead or stuck.
    lively: bool = True
    # When it was flat at all, and when with nothing to explain it.
    flat: list[Span] = []
    stuck: list[Span] = []

    def follow(
        self, name: str, times: Floats, durations: Floats, values: Floats, declared: float | None
    ) -> None:
        """Take usable readings in stamp order, all newer than the last."""
        steps = abs(_changes(self.last, values))
        before = self.last_time if math.isfinite(self.last_time) else times.item(0)
        gaps_s = np.minimum(_changes(before, times), LONGEST_STEP_S)
        seconds = np.where(np.isnan(durations), gaps_s, durations)
        firsts, stops = _worth_a_look(steps)
        # Each run takes in the readings since the one before it began.
        since = np.concatenate(((0,), firsts[:-1] + 1))
        least = np.minimum.reduceat(np.where(steps > 0, steps, math.inf), since)
        highest = np.maximum.reduceat(values, since)
        for run, (first, stop) in enumerate(zip(firsts.tolist(), stops.tolist(), strict=True)):
            self.highest = max(self.highest, highest.item(run))
            self.resolution = min(self.resolution, least.item(run))
            if self._take(values.item(first), stop - first, steps.item(first), times.item(first)):
                is_mean = durations.item(first) > COARSE_ABOVE_S
                self._rest(name, times[first:stop], seconds[first:stop], declared, is_mean)
        self.last_time = times.item(-1)

    def is_coarse(self, name: str, declared: float | None) -> bool:
        """Whether its steps, declared or seen, are so large that clean air looks constant."""
        steps = STEPS[quantity(name).unit]
        return steps.coarse <= (declared or self.resolution) <= steps.coarsest

    def forget(self, before: float) -> None:
        self.flat = [span for span in self.flat if span[1] > before]
        self.stuck = [span for span in self.stuck if span[1] > before]

    def _take(self, value: float, count: int, step: float, time: float) -> bool:
        """Note a run of equal readings. True if they are of the value that it rests on."""
        self.in_a_row = count + (self.in_a_row if step == 0 else 0)
        self.last = value
        if value == self.value:
            if self.in_a_row >= SETTLED_READINGS:
                self.others = 0
            return True
        self.others += count
        if self.readings >= SETTLED_READINGS and self.others < OTHERS_TO_MOVE:
            return False
        self.value, self.readings, self.seconds, self.others = value, 0, 0.0, 0
        self.arrival = step or self.arrival
        # To have been stuck is a fault, and says nothing of its habits.
        self.lively |= bool(self.stuck) and self.stuck[-1][1] == math.inf
        for spans in (self.flat, self.stuck):
            if spans and spans[-1][1] == math.inf:
                spans[-1] = spans[-1][0], time
        return True

    def _rest(
        self, name: str, times: Floats, seconds: Floats, declared: float | None, is_mean: bool
    ) -> None:
        readings, before_s = self.readings, self.seconds
        self.readings += len(times)
        self.seconds += seconds.item(0) if len(seconds) == 1 else float(seconds.sum())
        if self.readings < SETTLED_READINGS:
            return
        if self.lively and not is_mean and (plain_s := self._plain_after_s(name)):
            flat_s = believed_s = plain_s
        else:
            self.lively = False
            flat_s = FLAT_S if math.isfinite(self.resolution) else NEVER_VARIED_S
            believed_s = max(flat_s, self._believed_s(name, declared, is_mean))
        if is_mean:
            # A station's means come from separate analysers, which say nothing of each other.
            flat_s = believed_s
        lasted_s = before_s + seconds.cumsum()
        for spans, after_s in ((self.flat, flat_s), (self.stuck, believed_s)):
            row = max(int(lasted_s.searchsorted(after_s)), FEWEST_READINGS - 1 - readings)
            if row < len(times) and not (spans and spans[-1][1] == math.inf):
                spans.append((times.item(row), math.inf))

    def _plain_after_s(self, name: str) -> float | None:
        """How soon it is plain that a lively sensor is clipped or dead, if it looks so."""
        far = MANY_STEPS * self.resolution
        if self.value == self.highest and self.value - CLEAN_AIR.get(name, 0.0) >= far:
            return CLIPPED_S
        return DEAD_S if self.value == 0 and far <= self.arrival < math.inf else None

    def _believed_s(self, name: str, declared: float | None, is_mean: bool) -> float:
        """For how long the sensor's resolution explains the value that it rests on."""
        level = self.value - CLEAN_AIR.get(name, 0.0)
        if declared and abs(level) <= DECLARED_STEPS * declared:
            return math.inf
        steps = STEPS.get(quantity(name).unit)
        if steps is None or name in CLEAN_AIR:
            return 0.0
        if is_mean and 0 < level <= steps.detection_limit:
            return math.inf
        if self.resolution > steps.coarsest or level < 0:
            return 0.0
        in_steps = round(level / self.resolution)
        if self.resolution >= steps.coarse and in_steps <= SEEN_STEPS:
            return math.inf
        # A finer sensor can sink to its floor in clean air, but no air stays there for a day.
        came_gently = self.arrival <= 2.5 * self.resolution
        return DAY_S if came_gently and in_steps <= (DECLARED_STEPS if is_mean else 1) else 0.0


def _changes(before: float, values: Floats) -> Floats:
    return values - np.concatenate(((before,), values[:-1]))


def _worth_a_look(steps: Floats) -> tuple[Ints, Ints]:
    """Of runs of equal readings: the long ones, and those close enough to a long one or an end.

    The others only tell a sensor that is moving that it is moving still.
    """
    edges = np.concatenate(((True,), steps[1:] != 0, (True,))).nonzero()[0]
    firsts, stops = edges[:-1], edges[1:]
    if len(firsts) > 2 * SETTLED_READINGS:
        matters = stops - firsts >= SETTLED_READINGS
        matters[[0, -1]] = True
        around = np.arange(-2 * OTHERS_TO_MOVE, 2 * OTHERS_TO_MOVE + 1)
        near = np.zeros(len(firsts), bool)
        near.put(np.flatnonzero(matters)[:, None] + around, True, mode="clip")
        firsts, stops = firsts[near], stops[near]
    return firsts, stops
