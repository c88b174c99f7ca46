"""Where the air is bad day after day, from the cells of every vehicle.

After Apte et al. (2017), a cell gets one figure per day, and then the median of its days.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path

import duckdb
import msgspec
import numpy as np
from h3.api import basic_int as h3
from msgspec import Struct, structs

from airsill.core.quantities import quantity
from airsill_trainer.fleet.cells import LOWEST
from airsill_trainer.fleet.gtfs import Feed

# The least for which a median has a 90 % interval.
FEWEST_DAYS = 5
CONFIDENCE = 0.9
# A hot spot is so many times its background, and so many vehicles show that each by itself.
HOT_EXCESS, FEWEST_VEHICLES = 1.25, 2
# A stop that is further away does not name a place.
FURTHEST_STOP_M = 1000
DECIMALS = 3


class Spot(Struct, frozen=True, kw_only=True):
    """One pollutant in one cell. `median` is in `unit`, and `excess` lies from `low` to `high`.

    `agreeing` are the `vehicles` that show a hot spot by themselves. Both are None where pooled
    readings leave that open.
    """

    cell: str
    quantity: str
    unit: str
    days: int
    median: float
    excess: float
    low: float
    high: float
    vehicles: int | None
    agreeing: int | None
    hot: bool
    lat: float
    lon: float
    stop: str | None = None
    stop_m: int | None = None

    @property
    def place(self) -> str:
        return self.stop or f"{self.lat:.4f}, {self.lon:.4f}"

    @property
    def is_unconfirmed(self) -> bool:
        """It would be hot, but may be one vehicle's own exhaust."""
        return not self.hot and self.excess >= HOT_EXCESS and self.low > 1

    @property
    def outline(self) -> list[tuple[float, float]]:
        """A closed ring of longitudes and latitudes, anticlockwise, and whole at 180°."""
        corners = h3.cell_to_boundary(h3.str_to_int(self.cell))
        ring = [(self.lon + (lon - self.lon + 180) % 360 - 180, lat) for lat, lon in corners]
        return [(round(lon, 6), round(lat, 6)) for lon, lat in [*ring, ring[0]]]


def spots(db: duckdb.DuckDBPyConnection, feed: Feed | None) -> list[Spot]:
    """Every cell with enough days, the greatest excess first.

    A sensor is left out from its day in the table `drifting` on.
    """
    mapped = {name for (name,) in db.sql("SELECT DISTINCT quantity FROM cells").fetchall()}
    found = [spot for name in LOWEST if name in mapped for spot in _of_quantity(db, name)]
    if feed:
        places = {spot.cell: spot for spot in found}
        stops = {cell: feed.nearest_stop(spot.lat, spot.lon) for cell, spot in places.items()}
        found = [_named(spot, *stops[spot.cell]) for spot in found]
    return sorted(found, key=lambda spot: (-spot.excess, spot.cell))


def hot_spots(found: list[Spot]) -> list[Spot]:
    """Hot cells that touch are one hot spot, for which the worst of them stands."""
    return _peaks([spot for spot in found if spot.hot])


def unconfirmed_spots(found: list[Spot]) -> list[Spot]:
    """The same of those that too few vehicles show, without the edges of hot spots."""
    raised = [spot for spot in found if spot.hot] + [spot for spot in found if spot.is_unconfirmed]
    return [spot for spot in _peaks(raised) if not spot.hot]


def _peaks(ordered: list[Spot]) -> list[Spot]:
    """The first of each group of cells that touch."""
    left = {(spot.quantity, h3.str_to_int(spot.cell)) for spot in ordered}
    peaks = []
    for spot in ordered:
        group = left & {(spot.quantity, h3.str_to_int(spot.cell))}
        if group:
            peaks.append(spot)
        while group:
            left -= group
            group = left & {(name, near) for name, cell in group for near in h3.grid_disk(cell)}
    return peaks


def write_geojson(path: Path, found: list[Spot]) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [spot.outline]},
            "properties": spot,
        }
        for spot in found
    ]
    path.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": features}))


def _of_quantity(db: duckdb.DuckDBPyConnection, name: str) -> Iterator[Spot]:
    """A day's figure is that of its middle vehicle, and of two in the middle, the lower."""
    rows = db.sql(f"""
        WITH sound_days AS (
            SELECT DISTINCT device, day FROM slots WHERE {name} IS NOT NULL AND NOT EXISTS (
                FROM drifting WHERE drifting.device = slots.device
                    AND quantity = '{name}' AND since <= day
            )
        ), vehicle_days AS (
            SELECT cell, device, day,
                sum(level * passes) / sum(passes) AS level,
                sum(ratio * passes) / sum(passes) AS ratio
            FROM cells LEFT JOIN sound_days USING (device, day)
            WHERE quantity = '{name}' AND (cells.device IS NULL OR sound_days.device IS NOT NULL)
            GROUP BY ALL
        ), daily AS (
            SELECT cell, day, quantile_disc(level, 0.5) AS level, quantile_disc(ratio, 0.5) AS ratio
            FROM vehicle_days GROUP BY ALL
        ), by_vehicle AS (
            SELECT cell, device, quantile_disc(ratio, 0.5) AS ratio FROM vehicle_days GROUP BY ALL
        ), witnesses AS (
            SELECT cell, bool_or(device IS NULL) AS pooled, count(*) AS vehicles,
                count(*) FILTER (ratio >= {HOT_EXCESS}) AS agreeing
            FROM by_vehicle GROUP BY cell
        )
        SELECT cell, pooled, vehicles, agreeing, median(level), list_sort(list(ratio))
        FROM daily JOIN witnesses USING (cell) GROUP BY ALL HAVING count(*) >= {FEWEST_DAYS}
    """).fetchall()
    for cell, pooled, vehicles, agreeing, level, ratios in rows:
        outer = _outside_the_interval(len(ratios))
        lat, lon = h3.cell_to_latlng(cell)
        spot = Spot(
            cell=h3.int_to_str(cell),
            quantity=name,
            unit=quantity(name).unit,
            days=len(ratios),
            median=round(level, DECIMALS),
            excess=round(float(np.median(ratios)), DECIMALS),
            low=round(ratios[outer], DECIMALS),
            high=round(ratios[-1 - outer], DECIMALS),
            vehicles=None if pooled else vehicles,
            agreeing=None if pooled else agreeing,
            hot=False,
            lat=round(lat, 6),
            lon=round(lon, 6),
        )
        is_confirmed = pooled or agreeing >= FEWEST_VEHICLES
        yield structs.replace(spot, hot=spot.is_unconfirmed and is_confirmed)


@cache
def _outside_the_interval(days: int) -> int:
    """How many days lie below the median's interval, and as many above. It needs no model."""
    at_most = accumulate(math.comb(days, below) / 2**days for below in range(days))
    return sum(chance <= (1 - CONFIDENCE) / 2 for chance in at_most) - 1


def _named(spot: Spot, stop: str, metres: float) -> Spot:
    if metres > FURTHEST_STOP_M:
        return spot
    return structs.replace(spot, stop=stop, stop_m=round(metres))
