"""Whether work on some buses helped: their before and after, against the unchanged buses'."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
from msgspec import Struct

from airsill.cabin.roster import read_dated_rows
from airsill.core.arrays import Bools, Floats, Ints
from airsill.errors import InputError, at
from airsill_trainer.fleet.comparison import FEWEST_DAYS, FEWEST_HOURS
from airsill_trainer.fleet.indicators import CABIN, LEAST_UG_M3
from airsill_trainer.fleet.panel import Panel
from airsill_trainer.fleet.statistics import mean, means_by

COLUMNS = ("vehicle", "date", "what")
CONFIDENCE = 0.95
# Below these, a ratio of levels is a ratio of noise. CO2 is above the outdoor level.
LOWEST = {"co2": 25.0, "co": 0.05, "no2": 1.0}


class Change(Struct, frozen=True):
    vehicle: str
    day: date
    what: str


class Effect(Struct, frozen=True):
    """The change of a level, with its 95 % interval, in percent. None where it cannot be told."""

    what: str
    quantity: str
    changed: int
    unchanged: int
    percent: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def verdict(self) -> str:
        if self.low is None or self.high is None:
            return "unknown"
        return "lower" if self.high < 0 else "higher" if self.low > 0 else "no clear change"


def read_changes(path: Path) -> list[Change]:
    changes = []
    with at(f"{path}: "):
        for line, vehicle, day, what in read_dated_rows(path, COLUMNS):
            if not (vehicle and what):
                raise InputError(f"line {line}: write it like bus-12,2027-01-15,new filter.")
            changes.append(Change(vehicle, day, what))
    return changes


def changed_days(panel: Panel, changes: Sequence[Change]) -> Bools:
    changed = np.zeros(panel.shape, bool)
    for change in changes:
        if change.vehicle in panel.devices and change.day >= panel.days[0].date():
            changed[panel.devices.get_loc(change.vehicle)] |= panel.days.date >= change.day
    return changed


def effects(
    panel: Panel,
    changes: Sequence[Change],
    names: Sequence[str],
    faulty: Collection[tuple[str, str]],
    drifting: Collection[tuple[str, str]],
) -> Iterator[Effect]:
    """Of each kind of work on each pollutant. Vehicles and pollutants come in pairs.

    One that is `faulty` is not compared with, and one that is `drifting` is not used at all.
    """
    by_what: dict[str, dict[int, date]] = defaultdict(dict)
    spelling: dict[str, str] = {}
    for change in sorted(changes, key=lambda change: change.day):
        what = spelling.setdefault(change.what.casefold(), change.what)
        own = by_what[what]
        if change.vehicle in panel.devices:
            own.setdefault(panel.devices.get_indexer([change.vehicle]).item(), change.day)
    changed = changed_days(panel, changes)
    levels = {name: _daily_levels(panel, name, changed) for name in names if changes}
    for name, own_levels in levels.items():
        own_levels[[(device, name) in drifting for device in panel.devices]] = np.nan
    for (what, days), name in product(by_what.items(), names):
        is_sound = np.array([(device, name) not in faulty for device in panel.devices])
        yield _effect(what, name, panel, levels[name], days, is_sound & ~changed.any(axis=1))


def _daily_levels(panel: Panel, name: str, changed: Bools) -> Floats:
    """Logarithms, less the same hours' mean and the route's level."""
    values = panel.hourly(f"{name}_read") - (CABIN.outdoor_co2_ppm if name == "co2" else 0)
    values = np.log(np.maximum(values, LOWEST.get(name, LEAST_UG_M3)))
    # Hours, routes, and each bus before and after its change are fitted in turn.
    periods = 2 * np.arange(len(changed))[:, None] + changed
    routes, own = np.zeros(panel.shape), np.zeros(panel.shape)
    for _ in range(20):
        background = mean(values - (routes + own)[..., None], axis=0)
        daily = mean(values - background, axis=2, fewest=FEWEST_HOURS)
        own = _level_of_group(periods, daily - routes)
        routes = _level_of_group(panel.routes + 1, daily - own)
    return daily - routes


def _level_of_group(groups: Ints, values: Floats) -> Floats:
    """In each place, the mean of its group. That of a group without values is 0."""
    return np.nan_to_num(means_by(groups, values))[groups]


def _effect(
    what: str, name: str, panel: Panel, levels: Floats, days: dict[int, date], unchanged: Bools
) -> Effect:
    """Each bus gives one figure, so that days which are alike do not narrow the interval."""
    from scipy.stats import t

    own, others = [], []
    for bus, day in days.items():
        after = mean(levels[:, panel.days.date > day], axis=1, fewest=FEWEST_DAYS)
        steps = after - mean(levels[:, panel.days.date < day], axis=1, fewest=FEWEST_DAYS)
        if np.isfinite(steps[bus]) and np.isfinite(steps[unchanged]).any():
            usual = mean(steps[unchanged])
            own.append(steps[bus] - usual)
            others.append(steps[unchanged] - usual)
    controls = int(np.isfinite(others).any(axis=0).sum()) if others else 0
    freedom = len(own) + controls - 2
    if freedom < 1:
        return Effect(what, name, len(own), controls)
    size = float(np.mean(own))
    squares = np.sum((np.array(own) - size) ** 2) + np.nansum(mean(np.square(others), axis=0))
    # Where the dates differ, an unchanged bus's errors partly cancel.
    shared = np.nansum(mean(np.array(others), axis=0) ** 2) / max(
        np.nansum(mean(np.square(others), axis=0)), 1e-12
    )
    error = np.sqrt(squares / freedom * (1 / len(own) + (shared if controls > 1 else 1) / controls))
    reach = float(t.ppf((1 + CONFIDENCE) / 2, freedom) * error)
    percents = (100 * np.expm1([size, size - reach, size + reach])).round(1).tolist()
    return Effect(what, name, len(own), controls, *percents)
