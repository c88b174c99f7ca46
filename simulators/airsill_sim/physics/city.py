"""The weather, the traffic and the outdoor air that all devices of a fleet share."""

import numpy as np

from airsill.core.arrays import Floats
from airsill.core.quantities import category
from airsill.core.time import DAY_S, HOUR_S

# A series of true values per name, in stored units.
Air = dict[str, Floats]

YEAR_S = 365.25 * DAY_S
KNOT_S = 600.0

# What one unit of exhaust adds: about one car close ahead.
EXHAUST = {
    "co2": 4.0,
    "co": 0.11,
    "no": 9.0,
    "no2": 2.0,
    "so2": 0.1,
    "pm1": 0.7,
    "pm25": 0.8,
    "pm10": 1.4,
    "pn03_04": 2200.0,
    "pn04_05": 500.0,
}
# Hours over which each random driver of the weather stays much the same.
MEMORY_H = {"warmth": 40, "damp": 14, "wind": 10, "east": 16, "north": 16, "haze": 24, "works": 3}


class City:
    """A temperate town with fairly clean air. Everything is a function of the seed and the time.

    Its day follows the sun at longitude `lon`, and its seasons are northern.
    """

    def __init__(self, seed: int = 0, lon: float = 0.0) -> None:
        self.offset_s = lon / 360 * DAY_S
        rng = np.random.default_rng(seed)
        memory_s = HOUR_S * np.array([*MEMORY_H.values()])[:, None]
        self.frequencies = rng.lognormal(0, 0.8, (len(MEMORY_H), 12)) / memory_s
        self.phases = rng.uniform(0, 2 * np.pi, self.frequencies.shape)

    def traffic(self, times: Floats | float) -> Floats:
        """From 0.08 at night to 1 in a weekday's rush hours, at 08:00 and 17:30."""
        day, hour = np.divmod((times + self.offset_s) / HOUR_S, 24)
        rush = np.exp(-(((hour - 8) / 1.3) ** 2)) + np.exp(-(((hour - 17.5) / 1.6) ** 2))
        weekday = (day + 3) % 7 < 5
        level: Floats = 0.08 + 0.37 * np.exp(-(((hour - 13.5) / 8) ** 6)) + 0.57 * rush * weekday
        return level

    def outdoors(self, times: Floats) -> tuple[Air, Air]:
        """The weather, and the pollutants away from any road. CO2 is left to the caller."""
        knots = KNOT_S * np.arange(times[0] // KNOT_S, times[-1] // KNOT_S + 2)
        waves = np.sin(self.frequencies[..., None] * knots + self.phases[..., None])
        drivers = waves.sum(axis=1) / np.sqrt(waves.shape[1] / 2)
        driver = {n: np.interp(times, knots, d) for n, d in zip(MEMORY_H, drivers, strict=True)}
        weather = _weather(times + self.offset_s, driver)
        return weather, _background(weather, driver, self.traffic(times))


def stillness(weather: Air) -> Floats:
    """How poorly the wind clears the air: about 1 on an ordinary day."""
    return 5 / (1.7 + weather["wind_speed"])


def vapour(temperature_c: Floats) -> Floats:
    """The saturation pressure of water in hPa, by the Magnus formula."""
    return 6.1094 * np.exp(17.625 * temperature_c / (243.04 + temperature_c))


def _weather(local: Floats, driver: Air) -> Air:
    summer = -np.cos(2 * np.pi * (local / YEAR_S - 0.05))
    afternoon = np.cos(2 * np.pi * (local / DAY_S - 15 / 24))
    temperature = 11 + 9 * summer + 3.5 * afternoon + 3 * driver["warmth"]
    rh = np.clip(72 - 5 * summer - 11 * afternoon + 11 * driver["damp"], 20, 100)
    rain = 2 * np.maximum(driver["damp"] - 1.3, 0)
    kinds = ["dry", "fog", "rain", "snow"]
    kind = np.select([(rain > 0) & (temperature < 0.5), rain > 0, rh > 95], [3, 2, 1], 0)
    return {
        "outdoor_temperature": temperature,
        "outdoor_rh": rh,
        "wind_speed": 3.2 * np.exp(0.45 * driver["wind"] + 0.15 * afternoon),
        "wind_direction": np.degrees(np.arctan2(driver["east"] - 0.5, driver["north"])) % 360,
        "precipitation": rain,
        "sky_cover": np.clip(np.round(4.5 + 2.7 * driver["damp"]), 0, 8),
        "visibility": 0.5 + 25 * np.exp(-0.35 * driver["haze"]) * (1.01 - rh / 100) ** 0.6,
    } | {category("weather", name): 1.0 * (kind == i) for i, name in enumerate(kinds)}


def _background(weather: Air, driver: Air, traffic: Floats) -> Air:
    still = stillness(weather)
    pm25 = 7.0 * np.exp(0.35 * driver["haze"]) * np.sqrt(still) / (1 + weather["precipitation"] / 2)
    heating = np.maximum(15 - weather["outdoor_temperature"], 0) / 10
    # A works to the east-south-east sends sulphur dioxide when the wind comes from there.
    downwind = np.exp(5 * (np.cos(np.radians(weather["wind_direction"] - 110)) - 1))
    return {
        "co": 0.12 + still * (0.08 * traffic + 0.06 * heating),
        "no": still**2 * (1 + 3 * traffic),
        "no2": still * (4 + 5 * traffic + heating),
        "so2": still * (0.8 + 1.2 * heating) + 9 * downwind * np.exp(0.2 * driver["works"]),
        "pm1": 0.68 * pm25,
        "pm25": pm25,
        "pm10": 1.6 * pm25,
        "pn03_04": 2400 * pm25,
        "pn04_05": 700 * pm25,
    }
