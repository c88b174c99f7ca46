"""The true air in a bus's cabin and at a kerb."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from airsill.cabin.demand import Demand
from airsill.cabin.ventilation import Cabin
from airsill.core.arrays import Floats
from airsill.core.time import HOUR_S
from airsill_sim.physics.city import EXHAUST, Air, City, stillness, vapour
from airsill_sim.physics.journeys import Journey, Leg
from airsill_sim.physics.mixing import Lags

# Air changes per hour, on top of the fan's.
DOORS_PER_H = 15.0
LEAKAGE_PER_H = 0.5
LEAKAGE_PER_H_PER_M_S = 0.2
# The most that the fan can take in, which is the top of its own schedule.
FULL_FAN_PER_H = 9.0
# Loss to surfaces and to the filter, per hour.
LOSS_PER_H = {
    "no2": 1.5,
    "so2": 2.5,
    "pm1": 1.0,
    "pm25": 1.5,
    "pm10": 4.0,
    "pn03_04": 0.8,
    "pn04_05": 1.0,
}
# Sources are in the stored unit times m³ per hour. Passengers raise dust and breathe out water.
PER_PASSENGER = {"pm25": 40.0, "pm10": 450.0}
WATER_HPA_M3_PER_H = 55.0
# An exhaust leak into the cabin.
LEAK = {
    "co2": 1.5e5,
    "co": 1.2e5,
    "no": 3e6,
    "no2": 9e5,
    "so2": 1e4,
    "pm1": 5e4,
    "pm25": 6e4,
    "pm10": 7e4,
    "pn03_04": 1.5e8,
    "pn04_05": 3.5e7,
}
# The share of that which holds the cabin near 20 ppm of CO.
SLOW_LEAK = 0.08
# A failing filter passes so much more of the particles, and a blocked damper so much of the air.
FAILING_FILTER, BLOCKED_DAMPER = 1.5, 0.6
# What a wildfire's smoke adds to the air outside.
SMOKE = {"pm1": 340.0, "pm25": 400.0, "pm10": 460.0, "pn03_04": 9e5, "pn04_05": 3e5}


class Spell(NamedTuple):
    """A source that is on over [start, end), at `strength` times its usual rate."""

    start: float
    end: float
    strength: float = 1.0


class BusCabin:
    """One well-mixed volume: dC/dt = air changes * (outside - C) - loss * C + source / volume."""

    def __init__(
        self,
        journey: Journey,
        cabin: Cabin,
        step_s: float,
        leaks: Sequence[Spell],
        smokes: Sequence[Spell],
        filters: Sequence[Spell] = (),
        dampers: Sequence[Spell] = (),
    ) -> None:
        self.city = journey.city
        self.route = journey.route
        self.cabin = cabin
        self.duty = journey.duty
        self.leaks = leaks
        self.smokes = smokes
        self.filters = filters
        self.dampers = dampers
        self.coming = journey.legs()
        self.legs = [next(self.coming)]
        self.lags = Lags(step_s)
        self._set_point_per_h: float | None = None

    def obey(self, demand: Demand | None) -> None:
        """From now on. On `auto`, or without a demand or power, the fan keeps its own schedule."""
        self._set_point_per_h = demand.air_changes if demand else None

    def air(self, times: Floats) -> Air:
        leg = self._legs_at(times)
        if self._set_point_per_h is not None:
            leg["fan_per_h"][self.duty.powered(times)] = min(self._set_point_per_h, FULL_FAN_PER_H)
        weather, background = self.city.outdoors(times)
        speed = np.abs(leg["velocity"])
        passengers = leg["passengers"]
        changes = leg["fan_per_h"] + LEAKAGE_PER_H + LEAKAGE_PER_H_PER_M_S * speed
        changes += DOORS_PER_H * leg["doors"]
        changes *= BLOCKED_DAMPER ** _strength(self.dampers, times)
        passing = FAILING_FILTER ** _strength(self.filters, times)
        outside = _beside_traffic(background, leg["exhaust"], self.cabin)
        breath = {"co2": self.cabin.co2_per_person_l_s * HOUR_S * 1e3}
        per_passenger = PER_PASSENGER | breath
        leaking = _strength(self.leaks, times) * self.duty.powered(times)
        inside = {}
        for name, level in outside.items():
            source = per_passenger.get(name, 0) * passengers + LEAK.get(name, 0) * leaking
            rate = changes + LOSS_PER_H.get(name, 0)
            entering = level * passing if name in SMOKE else level
            steady = (changes * entering + source / self.cabin.volume_m3) / rate
            inside[name] = self.lags.follow(name, steady, rate / HOUR_S)
        if self.smokes:
            self._add_smoke(_strength(self.smokes, times), changes, passing, inside, outside)
        metres = leg["metres"] + leg["velocity"] * (times - leg["start"])
        return {
            **inside,
            **weather,
            **self._climate(weather, passengers, changes),
            **{n: leg[n] for n in ("passengers", "doors", "light_vehicles", "heavy_vehicles")},
            "lat": np.interp(metres, self.route.metres, self.route.lat),
            "lon": np.interp(metres, self.route.metres, self.route.lon),
            "speed": speed,
            "air_changes": changes,
            "fan_air_changes": leg["fan_per_h"],
            "outdoor_co2": outside["co2"],
            "outdoor_pm25": outside["pm25"],
        }

    def _add_smoke(
        self, strength: Floats, changes: Floats, passing: Floats, inside: Air, outside: Air
    ) -> None:
        # Smoke is fine particles, so its share of every size class is lost as PM2.5 is.
        rate = changes + LOSS_PER_H["pm25"]
        entered = self.lags.follow("smoke", strength * passing * changes / rate, rate / HOUR_S)
        for name, added in SMOKE.items():
            inside[name] = inside[name] + added * entered
            outside[name] = outside[name] + added * strength

    def _legs_at(self, times: Floats) -> Air:
        while self.legs[-1].start <= times[-1]:
            self.legs.append(next(self.coming))
        table = np.array(self.legs, dtype=np.float64)
        del self.legs[:-2]
        current = np.searchsorted(table[:, 0], times, side="right") - 1
        return {name: column[current] for name, column in zip(Leg._fields, table.T, strict=True)}

    def _climate(self, weather: Air, passengers: Floats, changes: Floats) -> Air:
        outdoor = weather["outdoor_temperature"]
        # The heater and the air conditioner pull toward 21 °C, against the incoming air.
        pull_per_h = 45.0
        rate = pull_per_h + changes
        steady = (pull_per_h * 21 + changes * outdoor + 2.5 * passengers) / rate
        temperature = self.lags.follow("temperature", steady, rate / HOUR_S / 5)
        exhaled = WATER_HPA_M3_PER_H * passengers / self.cabin.volume_m3
        wet = vapour(outdoor) * weather["outdoor_rh"] / 100 + exhaled / changes
        # The air conditioner's coil takes out the water above a dew point of 16 °C.
        water = np.minimum(self.lags.follow("water", wet, changes / HOUR_S), 18.0)
        return {"temperature": temperature, "rh": np.minimum(100 * water / vapour(temperature), 99)}


class Kerb:
    """The town's air, plus puffs of exhaust from passing traffic that the wind clears."""

    def __init__(
        self, city: City, rng: np.random.Generator, lat: float, lon: float, step_s: float
    ) -> None:
        self.city = city
        self.rng = rng
        self.position = {"lat": lat, "lon": lon, "speed": 0.0}
        self.lags = Lags(step_s)

    def air(self, times: Floats) -> Air:
        weather, background = self.city.outdoors(times)
        puffs = self.city.traffic(times) * self.rng.lognormal(0, 1.1, len(times))
        exhaust = self.lags.follow("exhaust", puffs * stillness(weather), 1 / 30)
        weather["temperature"] = weather.pop("outdoor_temperature")
        weather["rh"] = weather.pop("outdoor_rh")
        position = {name: np.full(len(times), value) for name, value in self.position.items()}
        return _beside_traffic(background, exhaust, Cabin()) | weather | position


def _strength(spells: Sequence[Spell], times: Floats) -> Floats:
    """Where spells overlap, the strongest holds."""
    strength = np.zeros(len(times))
    for spell in spells:
        during = (spell.start <= times) & (times < spell.end)
        strength = np.maximum(strength, spell.strength * during)
    return strength


def _beside_traffic(background: Air, exhaust: Floats, cabin: Cabin) -> Air:
    clean = background | {"co2": np.full_like(exhaust, cabin.outdoor_co2_ppm)}
    return {name: clean[name] + added * exhaust for name, added in EXHAUST.items()}
