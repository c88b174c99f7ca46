"""The hourly figures in which faults show, and how much they differ between sound buses."""

import numpy as np
from msgspec import Struct, structs

from airsill.cabin.ventilation import LEAST_EXCESS_PPM, Cabin
from airsill.core.arrays import Floats
from airsill_trainer.fleet.panel import Panel
from airsill_trainer.fleet.statistics import mean, median

CABIN = Cabin()
# An optical sensor's steps are as large as this.
LEAST_UG_M3 = 0.5
# In smoke, routes differ otherwise than they usually do.
SMOKY_FACTOR = 2.5
FEWEST_PASSENGERS = 3
# A bus's lowest CO2 is taken for its sensor's reading of outdoor air, within these.
OUTDOOR_RANGE_PPM = (370.0, 470.0)


class Indicator(Struct, frozen=True):
    """`values` are by vehicle, day and hour, and higher is worse.

    `least` is the least shift that is worth a visit to the workshop. The rest are the standard
    deviations that are expected of sound buses, until the fleet shows its own: from day to day,
    between buses, and between routes. Without a `route_sd`, a route may explain any level.
    """

    values: Floats
    least: float
    day_sd: float
    bus_sd: float
    route_sd: float | None


def gas(panel: Panel, name: str) -> Indicator:
    """CO or NO2, in its stored unit."""
    values = panel.hourly(f"{name}_read")
    least = {"co": 1.0, "no2": 20.0}[name]
    usual = float(np.nan_to_num(median(values)))
    return Indicator(values, least, 0.05 * least, 0.2 * least, max(0.3 * least, 0.35 * usual))


def gas_floor(panel: Panel, name: str) -> Indicator:
    """The day's lowest five minutes."""
    return structs.replace(gas(panel, name), values=panel.all_day(panel.daily(f"{name}_floor")))


def particles(panel: Panel, name: str) -> Indicator:
    """The logarithm of the level inside, without the fleet's smoky hours."""
    values = _log_mass(panel.hourly(f"{name}_read"))
    background = median(values, axis=0)
    is_smoky = background > median(background) + np.log(SMOKY_FACTOR)
    return Indicator(
        np.where(is_smoky, np.nan, values), least=0.24, day_sd=0.03, bus_sd=0.08, route_sd=None
    )


def penetration(panel: Panel, name: str) -> Indicator:
    """The logarithm of the level inside over that outside."""
    inside, outside = panel.hourly(f"{name}_read"), panel.hourly(f"outdoor_{name}")
    values = np.where(outside > 2 * LEAST_UG_M3, _log_mass(inside) - _log_mass(outside), np.nan)
    return Indicator(values, least=0.24, day_sd=0.03, bus_sd=0.08, route_sd=0.05)


def staleness(panel: Panel) -> Indicator:
    """Minus the logarithm of the air changes per hour, by the mass balance of each hour."""
    passengers, excess = panel.hourly("passengers"), _excess(panel)
    removed = CABIN.source_ppm_h(passengers) - np.nan_to_num(panel.hourly("co2_rise"))
    usable = (passengers >= FEWEST_PASSENGERS) & (excess > LEAST_EXCESS_PPM / 2)
    values = np.where(usable, _log(excess) - _log(removed), np.nan)
    return Indicator(values, least=0.28, day_sd=0.03, bus_sd=0.09, route_sd=0.07)


def co2_excess(panel: Panel) -> Indicator:
    """The logarithm of CO2 above the outdoor level, whatever the load."""
    return Indicator(
        _log(np.maximum(_excess(panel), LEAST_EXCESS_PPM / 2)),
        least=0.28,
        day_sd=0.04,
        bus_sd=0.1,
        route_sd=None,
    )


def co2_swing(panel: Panel) -> Indicator:
    """The logarithm of the day's mean CO2 above its lowest. A sensor's offset cannot move it."""
    swing = _log(panel.daily("co2_read") - panel.daily("co2_floor"))
    return Indicator(panel.all_day(swing), least=0.28, day_sd=0.04, bus_sd=0.1, route_sd=None)


def co2_swing_per_passenger(panel: Panel) -> Indicator:
    load = _log(mean(panel.hourly("passengers"), axis=2))
    return structs.replace(staleness(panel), values=co2_swing(panel).values - load[..., None])


def co2_lingering(panel: Panel) -> Indicator:
    """Minus the logarithm of how fast CO2 falls at best. A greater load leaves that as it is."""
    return Indicator(
        panel.all_day(-_log(panel.daily("co2_fall"))),
        least=0.1,
        day_sd=0.03,
        bus_sd=0.05,
        route_sd=0.05,
    )


def co2_offset(panel: Panel) -> Indicator:
    """What the sensor adds, in ppm. Load and ventilation scale the mean and the floor alike."""
    floor, level = (
        panel.daily(f"co2_{name}") - CABIN.outdoor_co2_ppm for name in ("floor", "read")
    )
    shares = floor / np.maximum(level, LEAST_EXCESS_PPM)
    # The lower half of the fleet, in case several of its sensors read high.
    share = np.clip(
        np.nan_to_num(median(np.where(shares <= median(shares), shares, np.nan))), 0, 0.7
    )
    offset = (floor - share * level) / (1 - share)
    return Indicator(panel.all_day(offset), least=90.0, day_sd=8.0, bus_sd=30.0, route_sd=20.0)


def usual_co2_floor_ppm(panel: Panel) -> float:
    """How far above the outdoor level the fleet's cleanest air of a day is."""
    return max(float(np.nan_to_num(median(panel.daily("co2_floor")) - CABIN.outdoor_co2_ppm)), 0)


def _excess(panel: Panel) -> Floats:
    lowest = np.fmin.reduce(panel.daily("co2_floor"), axis=1)
    outdoor: Floats = np.clip(lowest, *OUTDOOR_RANGE_PPM)
    return panel.hourly("co2_read") - outdoor[:, None, None]


def _log_mass(values: Floats) -> Floats:
    return _log(np.maximum(values, LEAST_UG_M3))


def _log(values: Floats) -> Floats:
    return np.log(np.where(values > 0, values, np.nan))
