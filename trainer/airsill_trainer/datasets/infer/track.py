"""The units that a vehicle's positions show: their own, and that of its speed."""

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Floats
from airsill.core.units import Unit, unit_of
from airsill.quality.checks import METRES_PER_DEGREE
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.table import Column
from airsill_trainer.datasets.recording import Measurement
from airsill_trainer.datasets.vendors import VendorFormat

SPEED_UNITS = ("m/s", "km/h", "mph", "kn")
# A stretch is long enough to outgrow the error of a fix, and too short for many bends.
SHORTEST_STRETCH_S = 10
LONGEST_STRETCH_S = 130
SHORTEST_STRETCH_M = 20
# Miles and knots are 15 % apart, and a straight line is a little shorter than the road.
TOLERANCE = 0.15


class Track(Struct, frozen=True):
    """Each row's time, and the column that tells its device."""

    times: Floats
    devices: Column | None


def with_track_units(
    measurements: list[Measurement],
    track: Track,
    vendor: VendorFormat,
    options: FileOptions,
    notes: list[str],
) -> list[Measurement]:
    """With positions in degrees, and with the unit of a speed that states none."""
    whole = {each.name: each for each in measurements if each.rows is None}
    if not {"lat", "lon"} <= whole.keys():
        return measurements
    lat, lon = whole["lat"], whole["lon"]
    if lat.unit.name.lower().startswith("ddmm"):
        # Some loggers write degrees under such a header.
        fixes = np.abs(lat.values[np.isfinite(lat.values) & (lat.values != 0)])
        has_minutes = (fixes > 90).sum() > len(fixes) / 2
        for each in (lat, lon):
            values = _degrees(each.values) if has_minutes else each.values
            whole[each.name] = structs.replace(each, unit=Unit("°"), values=values)
        if not has_minutes:
            notes.append(f'"{lat.origin}" holds degrees, and was read so.')
    speed = whole.get("speed")
    if speed and not (speed.unit.name or vendor.unit("speed") or "speed" in options.units):
        unit = _speed_unit(speed.values, whole["lat"].values, whole["lon"].values, track)
        if unit:
            whole["speed"] = structs.replace(speed, unit=Unit(unit))
            notes.append(f'The positions show that "{speed.origin}" is in {unit}.')
    return [whole[each.name] if each.rows is None else each for each in measurements]


def _degrees(packed: Floats) -> Floats:
    """5536.0 is 55° 36'."""
    degrees = np.trunc(np.where(np.isfinite(packed), packed, 0) / 100)
    unpacked: Floats = degrees + (packed - 100 * degrees) / 60
    return unpacked


def _speed_unit(speed: Floats, lat: Floats, lon: Floats, track: Track) -> str | None:
    """The unit in which the speed covers the distances between the positions, if any does."""
    devices = track.devices.levels()[1] if track.devices else np.zeros(len(speed))
    rows = np.lexsort((track.times, devices))
    rows = rows[np.isfinite(speed + lat + lon + track.times)[rows]]
    if len(rows) < 2:
        return None
    times = track.times[rows]
    steps = np.diff(times) * (speed[rows][1:] + speed[rows][:-1]) / 2
    travelled = np.append(0, steps.cumsum())
    starts = np.flatnonzero(np.diff(times // SHORTEST_STRETCH_S, prepend=np.inf))
    ends = np.unique(np.append(starts, len(rows) - 1))
    at = rows[ends]
    east = np.diff(lon[at]) * np.cos(np.radians(lat[at][1:]))
    metres = METRES_PER_DEGREE * np.hypot(np.diff(lat[at]), east)
    claimed = np.diff(travelled[ends])
    usable = (np.diff(devices[at]) == 0) & (np.diff(times[ends]) <= LONGEST_STRETCH_S)
    usable &= (metres >= SHORTEST_STRETCH_M) & (claimed > 0)
    if not usable.any():
        return None
    scale = np.median(metres[usable] / claimed[usable])
    errors = {unit: abs(np.log(scale / unit_of("speed", unit).scale)) for unit in SPEED_UNITS}
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] <= TOLERANCE else None
