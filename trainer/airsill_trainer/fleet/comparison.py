"""Whether a bus has shifted: against its own past, and against the others at the same hours.

An indicator's hour is the fleet's background, plus the route's usual level, plus the bus's own.
A bus is expected to be like the others on its route, and like itself before. Both expectations are
weighted by their precision, so a fault from the first day and one that begins later are one test.
"""

import math

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Bools, Floats, Ints
from airsill_trainer.fleet.indicators import Indicator
from airsill_trainer.fleet.routes import UNKNOWN
from airsill_trainer.fleet.statistics import group_means, mean, median, median_of_others

FEWEST_HOURS = 2
FEWEST_DAYS = 3
# A shift must be so many standard errors, and show on this share of the days since it began.
CERTAIN_Z = 3.3
LASTING_SHARE = 0.75
# From so many, a bus is left out of what the others are compared with.
SUSPECT_Z = 2.0
# An expected deviation weighs as much as so many buses that show their own.
PRIOR_WEIGHT = 3
MAD_TO_SD = 1.4826


class LevelShift(Struct, frozen=True):
    """A bus's indicator from the day `first` on: `size` above what was expected.

    `past_days` are those of its own that went into the expectation. `is_anchored` says that these,
    or other buses on its route, rule out the route as the cause.
    """

    first: int
    size: float
    z: float
    days: int
    past_days: int
    is_anchored: bool


class Comparison:
    """One indicator of every bus, against the bus-days of the `pool`."""

    def __init__(self, indicator: Indicator, routes: Ints, pool: Bools, *, low: bool = False):
        self.indicator = indicator
        self.routes = routes
        self.pool = pool
        # With `low`, the others are taken to be at their lower third: most may be faulty.
        self._quantile = 1 / 3 if low else 0.5
        background = _background(indicator, routes, pool)
        self.local = mean(indicator.values - background, axis=2, fewest=FEWEST_HOURS)
        self.measured = np.where(np.isnan(self.local), np.nan, mean(indicator.values, axis=2))
        self.excess = np.full(routes.shape, np.nan)
        # By bus: how far a sound one may lie from the others, and whether any shares its route.
        self.peer_sd = np.full(len(routes), np.inf)
        self.has_peers = np.zeros(len(routes), bool)
        self._against_peers()
        self._scale_to_the_fleet()
        self.day_sd = self._day_sds()

    def usable_days(self, bus: int) -> Ints:
        return np.flatnonzero(np.isfinite(self.excess[bus]))

    def is_blunt(self, bus: int) -> bool:
        """Whether twice the least shift could hide, if it were older than the data."""
        days = max(len(self.usable_days(bus)), 1)
        error = math.sqrt(self.peer_sd[bus] ** 2 + self.day_sd[bus] ** 2 / days)
        return CERTAIN_Z * error > 2 * self.indicator.least

    def strongest(self, bus: int, sign: int = 1, least_z: float = CERTAIN_Z) -> LevelShift | None:
        """The most certain shift that is large enough and still lasts, if there is one."""
        days = self.usable_days(bus)
        if len(days) < FEWEST_DAYS:
            return None
        values, least = sign * self.excess[bus, days], self.indicator.least
        expected, after, z = self._splits(bus, values)
        starts = np.arange(len(days))
        passes = (z >= least_z) & (after - expected >= least) & (starts <= len(days) - FEWEST_DAYS)
        # One odd day must not make all that follow look faulty.
        passes &= after - self._expected_without_lowest(bus, values) >= least
        # Coming back to the others' level is no fault.
        passes &= after >= least - 2 * self.peer_sd[bus]
        for start in sorted(starts[passes].tolist(), key=lambda start: -z[start]):
            shows = values[start:] - expected[start] >= least / 2
            if shows.mean() >= LASTING_SHARE and shows[0] and shows[-FEWEST_DAYS:].sum() >= 2:
                return self.since(bus, int(days[start]))
        return None

    def since(self, bus: int, first: int) -> LevelShift | None:
        """Whatever the shift is from a given day on. None if nothing can be expected."""
        days = self.usable_days(bus)
        start = int(days.searchsorted(first))
        if start == len(days):
            return None
        expected, after, z = (one[start] for one in self._splits(bus, self.excess[bus, days]))
        if math.isnan(z):
            return None
        is_anchored = start >= 2 or bool(self.has_peers[bus])
        return LevelShift(first, after - expected, z, len(days) - start, start, is_anchored)

    def shared_by_route(self, bus: int, shift: LevelShift) -> bool:
        """Whether the other buses on its route shifted with it, as they do beside roadworks."""
        route = self.routes[bus, self.usable_days(bus)[-1]]
        on_route = np.where(self.routes == route, self.local, np.nan)
        on_route[bus] = np.nan
        steps = mean(on_route[:, shift.first :], axis=1) - mean(on_route[:, : shift.first], axis=1)
        steps = steps[np.isfinite(steps)] / shift.size
        fewest = 1 if self.indicator.route_sd is None else 2
        if route == UNKNOWN or len(steps) < fewest:
            return False
        return bool(np.quantile(steps, 0.25, method="lower") > 0.6)

    def creeping_since(self, bus: int) -> int | None:
        """The day from which it has kept moving one way, if that fits far better than a step."""
        days = self.usable_days(bus)
        values = self.excess[bus, days]
        elapsed = days[None, :] - days[: -FEWEST_DAYS - 1, None]
        if not len(elapsed):
            return None
        ramps = _unexplained(values, np.maximum(elapsed, 0).astype(float))
        steps = _unexplained(values, (days[None, :] >= days[1:, None]).astype(float))
        noise = ramps.min() / (len(days) - 2) + self.indicator.day_sd**2 / 4
        if steps.min() - ramps.min() < 6 * noise:
            return None
        start = int(ramps.argmin())
        return int(days[start + (start > 0)])

    def _splits(self, bus: int, values: Floats) -> tuple[Floats, Floats, Floats]:
        """For a shift that begins on each day: what is expected, what is found, and its z."""
        before = np.arange(len(values))
        total_before = np.cumsum(values) - values
        after = (values.sum() - total_before) / (len(values) - before)
        day_variance = self.day_sd[bus] ** 2
        expected, precision = self._expected(bus, total_before, before)
        # Sound buses also wander slowly, which no number of days averages out.
        variance = 1 / precision + day_variance / (len(values) - before) + self.indicator.day_sd**2
        return expected, after, (after - expected) / np.sqrt(variance)

    def _expected(self, bus: int, totals: Floats, days: Ints) -> tuple[Floats, Floats]:
        """From its peers and from so many `days` of its own: its level, and the precision."""
        day_variance = self.day_sd[bus] ** 2
        precision = 1 / self.peer_sd[bus] ** 2 + days / day_variance
        precision[precision == 0] = np.nan
        return totals / day_variance / precision, precision

    def _expected_without_lowest(self, bus: int, values: Floats) -> Floats:
        """For a shift that begins on each day, but for the lowest day before it."""
        totals = np.append(0, (values.cumsum() - np.minimum.accumulate(values))[:-1])
        return self._expected(bus, totals, np.maximum(np.arange(len(values)) - 1, 0))[0]

    def _against_peers(self) -> None:
        # The last column is that of the UNKNOWN route.
        size = int(self.routes.max()) + 2
        levels = group_means(np.where(self.pool, self.local, np.nan), self.routes % size, size)
        overall = mean(np.where(self.pool, self.local, np.nan), axis=1)
        for bus in np.flatnonzero(np.isfinite(self.local).any(axis=1)).tolist():
            self._place(bus, np.delete(levels, bus, axis=0), np.delete(overall, bus))

    def _place(self, bus: int, levels: Floats, overall: Floats) -> None:
        """Set one bus's excess over the others, whose `levels` are by route."""
        routes, overall = self.routes[bus], overall[np.isfinite(overall)]
        centre = self._middle(overall) if len(overall) else 0.0
        peers = np.where(routes == UNKNOWN, 0, np.isfinite(levels).sum(axis=0)[routes])
        bus_variance, route_sd = self.indicator.bus_sd**2, self.indicator.route_sd
        if route_sd is None:
            trust = (peers > 0).astype(float)
        else:
            trust = peers * route_sd**2 / (peers * route_sd**2 + bus_variance)
        effects = np.zeros(len(routes))
        for route in set(routes[peers > 0].tolist()):
            effects[routes == route] = self._middle(levels[:, route]) - centre
        excess = self.local[bus] - centre - trust * effects
        last = np.flatnonzero(np.isfinite(excess))[-1]
        # A route that no other bus drives can be compared only with itself.
        comparable = (routes == routes[last]) | ((peers > 0) & (peers[last] > 0))
        # Where routes differ within bounds, a bus that is on another each day is still checked.
        is_roving = (comparable & np.isfinite(excess)).sum() < FEWEST_DAYS
        if route_sd is not None and (route_sd < self.indicator.bus_sd or is_roving):
            comparable[:] = True
        self.excess[bus] = np.where(comparable, excess, np.nan)
        self.has_peers[bus] = peers[last] > 0
        if peers[last]:
            of_route = (trust / np.maximum(peers, 1))[comparable]
            variance = bus_variance * (1 + float(of_route.mean()))
        elif route_sd is not None and len(overall):
            variance = (bus_variance + route_sd**2) * (1 + 1 / len(overall))
        elif routes[last] == UNKNOWN:
            variance = bus_variance + self._unknown_route_variance(bus)
        else:
            variance = np.inf
        self.peer_sd[bus] = np.sqrt(variance)

    def _unknown_route_variance(self, bus: int) -> float:
        """Where nothing tells the routes, they may differ as much as any other buses do."""
        others = np.delete(self.local, bus, axis=0)
        early = np.where(np.isfinite(others).cumsum(axis=1) <= FEWEST_DAYS, others, np.nan)
        levels = mean(early, axis=1)
        return float(np.nanvar(levels, ddof=1)) if np.isfinite(levels).sum() >= 3 else math.inf

    def _middle(self, levels: Floats) -> float:
        ordered = np.sort(levels[np.isfinite(levels)])
        return float(np.interp(self._quantile * (len(ordered) - 1), range(len(ordered)), ordered))

    def _scale_to_the_fleet(self) -> None:
        """A fleet of like buses shows a smaller fault, and a mixed one needs a larger."""
        levels = mean(np.where(self.pool, self.excess, np.nan), axis=1) / self.peer_sd
        known = np.isfinite(levels) & np.isfinite(self.peer_sd)
        squares = np.where(known, np.minimum(levels**2, 2.5**2), 0)
        # Each bus is measured against the spread of the others.
        count = known.sum() - known
        scale = np.sqrt((PRIOR_WEIGHT + squares.sum() - squares) / (PRIOR_WEIGHT + count))
        self.peer_sd *= np.maximum(scale, 0.7)

    def _day_sds(self) -> Floats:
        """From successive days, so that a shift hardly adds to it. A restless bus keeps its own."""
        steps = [abs(np.diff(row[np.isfinite(row)])) / math.sqrt(2) for row in self.excess]
        fleet = float(np.nan_to_num(median(np.concatenate(steps)))) * MAD_TO_SD
        own = np.array([np.nan_to_num(median(one)) * MAD_TO_SD for one in steps])
        return np.asarray(np.maximum(own, max(fleet, self.indicator.day_sd)))


def shifts(
    indicator: Indicator, routes: Ints, pool: Bools
) -> tuple[Comparison, dict[int, LevelShift]]:
    """The buses that have shifted up, each against those that are not suspected of it."""
    sound = pool
    # The first search for suspects allows that most buses are faulty. The second leaves those out.
    for low in (True, False):
        rough = Comparison(indicator, routes, sound, low=low)
        sound = pool.copy()
        for bus in range(len(routes)):
            if suspect := rough.strongest(bus, least_z=SUSPECT_Z):
                sound[bus, suspect.first :] = False
        if (sound == pool).all():
            break
    final = Comparison(indicator, routes, sound)
    found = {bus: final.strongest(bus) for bus in range(len(routes))}
    return final, {
        bus: shift
        for bus, shift in found.items()
        if shift and not final.shared_by_route(bus, shift)
    }


def _background(indicator: Indicator, routes: Ints, pool: Bools) -> Floats:
    """For each bus and hour: the others' median, each less its own and its route's usual level."""
    values, counted = indicator.values, pool[..., None]
    background = np.broadcast_to(median(np.where(counted, values, np.nan), axis=0), values.shape)
    for _ in range(2):
        daily = np.where(pool, mean(values - background, axis=2), np.nan)
        usual = np.zeros(routes.shape)
        for route in np.unique(routes):
            usual[routes == route] = np.nan_to_num(median(daily[routes == route]))
        usual += np.nan_to_num(median(daily - usual, axis=1))[:, None]
        background = median_of_others(values - usual[..., None], counted, fewest=1)
    if indicator.route_sd is None:
        return background
    # These indicators mean something even for a bus that is out alone.
    alone = np.nan_to_num(median(background)) if len(values) > 1 else median(values)
    return np.where(np.isnan(background), alone, background)


def _unexplained(values: Floats, shapes: Floats) -> Floats:
    """The sum of squares that is left by a line through each of the shapes."""
    shapes, values = shapes - shapes.mean(axis=1, keepdims=True), values - values.mean()
    return np.asarray(values @ values - (shapes @ values) ** 2 / (shapes**2).sum(axis=1))
