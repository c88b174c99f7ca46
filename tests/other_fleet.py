"""A simulated fleet that shares nothing with `airsill_sim`, to check findings on other physics.

Each cabin is stepped once a minute. Buses differ in their fans, filters and sensors, and days
differ in their weather and demand. Routes differ in their load and their traffic.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.signal import lfilter

FIRST_DAY = pd.Timestamp("2026-03-02", tz="UTC")
HEADERS = {"co2": "co2 (ppm)", "co": "co (ppm)", "pm25": "pm25 (ug/m3)"}
HEADERS["outdoor_pm25"] = "outdoor_pm25 (ug/m3)"
EVERYTHING = ("passengers", "route", "outdoor_pm25", "gps")
# Each fault, and the finding that it should give.
KINDS = {
    "leak": "exhaust-leak",
    "filter": "filter",
    "damper": "ventilation",
    "co2-drift": "sensor-drift",
    "co-drift": "sensor-drift",
}


@dataclass(frozen=True)
class Depot:
    """`faults` are (bus, kind, first day). Beside `KINDS` there are "new-filter" and dead sensors.

    `crowding` and `dirt` are by route. `roadworks` is a route and its first day.
    """

    buses: int = 6
    days: int = 14
    seed: int = 0
    has: tuple[str, ...] = EVERYTHING
    crowding: tuple[float, ...] = (1.0, 1.8)
    dirt: tuple[float, ...] = (1.8, 1.0)
    rotates: bool = False
    smoky_days: tuple[int, ...] = ()
    roadworks: tuple[int, int] | None = None
    faults: list[tuple[int, str, int]] = field(default_factory=list)
    hours: tuple[int, int] = (6, 21)
    every_min: int = 2
    # How much sound buses differ in each of their fans, filters and sensors' gains.
    variety: float = 0.04

    def frame(self) -> pd.DataFrame:
        return pd.concat([self.bus(number) for number in range(self.buses)], ignore_index=True)

    def bus(self, number: int) -> pd.DataFrame:
        rng = np.random.default_rng([self.seed, 1 + number])
        minutes = np.arange(60 * self.hours[0], 60 * self.hours[1])
        day, shape = np.arange(self.days)[:, None], (self.days, len(minutes))
        haze, demand = self._town(minutes)
        routes = len(self.dirt)
        route = np.full_like(day, number % routes)
        if self.rotates:
            route = rng.integers(routes, size=day.shape)

        def since(kind):
            """Days since the fault began, counting from 1; 0 before."""
            first = [start for bus, own, start in self.faults if (bus, own) == (number, kind)]
            return np.maximum(day - min(first, default=self.days) + 1, 0)

        def own(daily=0.0):
            return rng.lognormal(0, self.variety) * rng.lognormal(0, daily, day.shape)

        along = ((minutes + rng.integers(0, 100, day.shape)) / 50) % 2
        load = 30 * demand * np.take(self.crowding, route) * rng.lognormal(0, 0.1, day.shape)
        riders = np.round(load * np.sin(np.pi * along) ** 2 * np.exp(_wander(rng, shape, 15, 0.25)))
        changes = 11 * own(0.06) * np.exp(_wander(rng, shape, 30, 0.2))
        changes *= np.where(since("damper"), 0.6, 1)
        dirt = np.take(self.dirt, route) * np.exp(_wander(rng, shape, 10, 0.3))
        if self.roadworks:
            dirt *= np.where((route == self.roadworks[0]) & (day >= self.roadworks[1]), 1.7, 1)
        outside = 12 * haze * dirt + np.where(np.isin(day, self.smoky_days), 120, 0)
        passing = 0.5 * own(0.04) * np.where(since("filter"), 1.5, 1)
        passing *= np.where(since("new-filter"), 0.7, 1)
        leak = np.where(since("leak"), 2 * 11 / changes, 0)
        columns = {
            "co2": 415 + _mixed(riders * 270 / changes, changes),
            "co": 0.2 * haze + _mixed(0.4 * dirt * demand + leak, changes),
            "pm25": _mixed(passing * outside, changes, start=(passing * outside)[:, 0]),
            "outdoor_pm25": outside,
        }
        columns["co2"] += rng.normal(0, 20) + rng.normal(0, 12, shape) + 30 * since("co2-drift")
        columns["co"] += rng.normal(0, 0.1) + rng.normal(0, 0.08, shape) + 0.35 * since("co-drift")
        for name in ("pm25", "outdoor_pm25"):
            columns[name] = columns[name] * own() * rng.lognormal(0, 0.1, shape)
        for name in HEADERS:
            columns[name] = np.where(
                since(f"{name}-stuck"), 2 * columns[name].mean(), columns[name]
            )
            columns[name] = np.where(since(f"{name}-zero"), 0, columns[name])
            columns[name] = np.where(since(f"{name}-silent"), np.nan, columns[name]).round(2)
        way = 0.07 * abs(along - 1)
        columns |= {
            "passengers": riders,
            "lat": (48 + way * np.sin(route * 0.9) + rng.normal(0, 3e-5, shape)).round(6),
            "lon": (11 + way * np.cos(route * 0.9) + rng.normal(0, 3e-5, shape)).round(6),
            "route": np.broadcast_to(np.char.add("Line ", (route + 1).astype(str)), shape),
            "time": day * 1440 + minutes,
        }
        kept = ["time", "co2", "co", "pm25", *(name for name in self.has if name != "gps")]
        kept += ["lat", "lon"] * ("gps" in self.has)
        frame = pd.DataFrame({name: columns[name][:, :: self.every_min].ravel() for name in kept})
        frame["time"] = FIRST_DAY + pd.to_timedelta(frame["time"], unit="min")
        return frame.assign(device=f"bus-{number}").rename(columns=HEADERS)

    def _town(self, minutes):
        rng = np.random.default_rng([self.seed, 0])
        haze = np.exp(_wander(rng, (1, self.days * 1440), 900, 0.5)).reshape(-1, 1440)[:, minutes]
        rush = np.exp(-(((minutes - 480) / 80) ** 2)) + np.exp(-(((minutes - 1040) / 100) ** 2))
        weekday = (np.arange(self.days) % 7 < 5)[:, None]
        return haze, np.where(weekday, 0.7 + rush, 0.55)


def _wander(rng, shape, minutes, sd):
    kept = np.exp(-1 / minutes)
    noise = rng.normal(0, sd * np.sqrt(1 - kept**2), shape)
    noise[:, 0] = rng.normal(0, sd, shape[0])
    return lfilter([1], [1, -kept], noise)


def _mixed(steady, changes_per_h, start=0.0):
    """The cabin's level, which moves toward `steady` from a fresh start each morning."""
    kept, levels = np.exp(-changes_per_h / 60), np.empty(steady.shape)
    level = start
    for minute in range(steady.shape[1]):
        level = levels[:, minute] = (
            steady[:, minute] + (level - steady[:, minute]) * kept[:, minute]
        )
    return levels
