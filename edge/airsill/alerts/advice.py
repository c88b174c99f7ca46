"""Turns an alert's general advice into figures for this cabin."""

import math

import numpy as np
from msgspec import structs

from airsill.alerts.episode import Episode
from airsill.cabin.conditions import SHUT_OUT
from airsill.cabin.ventilation import BALANCE_S, Cabin, ventilation
from airsill.core.quantities import OUTDOOR
from airsill.core.units import unit_of
from airsill.intervals.history import History


def advised(episode: Episode, history: History, cabin: Cabin) -> Episode:
    """With the air changes that would keep CO2 down, or a call to shut dirty outside air out."""
    recent = history.grid.between(episode.start - BALANCE_S, episode.start)
    if episode.limit is None or not len(recent):
        return episode

    def mean(name: str) -> float:
        values = recent.column(name)[np.isfinite(recent.column(name))]
        return float(values.mean()) if len(values) else math.nan

    outdoor = mean(OUTDOOR + "pm25")
    if episode.quantity in ("pm1", "pm25", "pm10") and outdoor > mean("pm25"):
        advice = (
            f"The outside air is the source, with PM2.5 at {outdoor:.0f} µg/m³. Close the windows "
            "and recirculate, for as long as CO2 stays under its limit."
        )
        return structs.replace(episode, advice=advice)
    if episode.quantity != "co2":
        return episode
    air = ventilation(history.grid, np.array([history.row(recent.end)]), cabin)
    limit_ppm = episode.limit * unit_of("co2", episode.unit).scale
    changes, needed = float(air.air_changes[0]), float(air.needed(limit_ppm, cabin)[0])
    if math.isnan(changes + needed):
        return episode
    advice = f"{episode.advice} The cabin gets about {changes:.1f} air changes an hour"
    advice += (
        f", and this load needs {needed:.1f}." if needed > changes else ", enough for this load."
    )
    if outdoor > SHUT_OUT["pm25"].dirty:
        advice += f" Take in no more than that: outside PM2.5 is at {outdoor:.0f} µg/m³."
    return structs.replace(
        episode, advice=advice, air_changes=round(changes, 2), air_changes_needed=round(needed, 2)
    )
