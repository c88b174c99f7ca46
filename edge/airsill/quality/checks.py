"""Quality checks on single readings. A bad field never costs its neighbours."""

import math
from functools import lru_cache

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Bools, Floats
from airsill.core.quantities import quantity
from airsill.core.readings import INVALID, SensorSpec

# A full 16-bit register, whole or in tenths, and a row of nines: how firmware says "no value".
ERROR_CODES = np.array([6553.5, 32767, 65534, 65535, 99999])
# The share of its range by which a reading may lie under it.
UNDER_RANGE = 0.05
METRES_PER_DEGREE = 111_195.0
FASTEST_M_S = 100.0
GPS_SCATTER_M = 300.0
# After this many refusals in a row, it was the position before them that was wrong.
REFUSALS_BEFORE_DOUBT = 5


def checked(names: tuple[str, ...], values: Floats, spec: SensorSpec) -> Floats:
    """A copy: `INVALID` for error codes and the impossible, full scale if saturated."""
    sent = values
    low, high, has_codes = _possible(names)
    if spec.lowest:
        low = np.array([lowest_usable(name, spec) for name in names])
    if (coded := (values >= ERROR_CODES.min()) & has_codes).any():
        values = np.where(coded & np.isin(values, ERROR_CODES), INVALID, values)
    if spec.full_scale:
        full = np.array([spec.full_scale.get(name, np.inf) for name in names])
        values = np.where(np.isfinite(values), np.minimum(values, full), values)
    values = np.where((values < low) | (values > high), INVALID, values)
    if spec.corrected:
        # Their sensor's range is that of their raw readings, which have been checked.
        values = np.where([name in spec.corrected for name in names], sent, values)
    return values


def lowest_usable(name: str, spec: SensorSpec) -> float:
    """A sensor reads on a little under its range, and dropping that would raise its mean."""
    possible = quantity(name).low
    if name not in spec.lowest:
        return possible
    lowest = spec.lowest[name]
    margin = UNDER_RANGE * (spec.full_scale.get(name, lowest) - lowest)
    return min(lowest, max(possible, lowest - margin))


@lru_cache(maxsize=256)
def _possible(names: tuple[str, ...]) -> tuple[Floats, Floats, Bools]:
    """The lowest and highest value of each name, and whether `ERROR_CODES` apply to it."""
    about = [quantity(name) for name in names]
    concentrations = np.array([q.pollutant and q.unit != "1/L" for q in about], bool)
    low, high = np.array([(q.low, q.high) for q in about], float).reshape(-1, 2).T
    return low, high, concentrations


def metres_between(from_lat: float, from_lon: float, lat: float, lon: float) -> float:
    east = ((lon - from_lon + 180) % 360 - 180) * math.cos(math.radians(lat))
    return math.hypot(lat - from_lat, east) * METRES_PER_DEGREE


class PositionFilter(Struct):
    """The last believable position, against which the next is checked."""

    fix: tuple[float, float, float] | None = None
    refused: int = 0

    def check(self, times: Floats, lat: Floats, lon: Floats) -> None:
        """Mark as `INVALID`, in place: half a position, 0,0, and a jump no vehicle could make."""
        good = np.isfinite(lat + lon) & ((lat != 0) | (lon != 0))
        fixes = np.array((times, lat, lon))[:, good]
        if fixes.size:
            path = np.column_stack((self.fix or fixes[:, 0], fixes))
            seconds, north, east = abs(path[:, 1:] - path[:, :-1])
            # Degrees of longitude are never longer than those of latitude, so this misses nothing.
            jumps = (north + east) * METRES_PER_DEGREE > FASTEST_M_S * seconds + GPS_SCATTER_M
            if jumps.any():
                good[good] = self._believed(fixes, np.flatnonzero(jumps).tolist())
            else:
                self.fix, self.refused = tuple(fixes[:, -1].tolist()), 0
        if not good.all():
            bad = ~good & ~(np.isnan(lat) & np.isnan(lon))
            lat[bad] = lon[bad] = INVALID

    def _believed(self, fixes: Floats, jumps: list[int]) -> Bools:
        """Fixes need a look one by one only from a jump until one is believed again."""
        believed, row = np.ones(fixes.shape[1], bool), 0
        for jump in [*jumps, len(believed)]:
            if jump > row:
                self.fix, self.refused, row = tuple(fixes[:, jump - 1].tolist()), 0, jump
            while row < len(believed) and (row == jump or (row > jump and not believed[row - 1])):
                believed[row] = self._reaches(*fixes[:, row].tolist())
                row += 1
        return believed

    def _reaches(self, time: float, lat: float, lon: float) -> bool:
        then, from_lat, from_lon = self.fix or (time, lat, lon)
        metres = metres_between(from_lat, from_lon, lat, lon)
        if metres > FASTEST_M_S * abs(time - then) + GPS_SCATTER_M:
            # Receivers that lose their fix send zero in one coordinate, for as long as it lasts.
            self.refused += lat != 0 and lon != 0
            if self.refused <= REFUSALS_BEFORE_DOUBT:
                return False
        self.fix, self.refused = (time, lat, lon), 0
        return True
