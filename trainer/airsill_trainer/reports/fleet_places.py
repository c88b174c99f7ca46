"""The hot spots of a fleet's report: their words and their maps."""

import numpy as np
from markupsafe import Markup
from msgspec import Struct

from airsill_trainer.fleet.cells import LOWEST
from airsill_trainer.fleet.hotspots import (
    FEWEST_DAYS,
    HOT_EXCESS,
    Spot,
    hot_spots,
    unconfirmed_spots,
)
from airsill_trainer.fleet.review import Review
from airsill_trainer.reports import route_map
from airsill_trainer.reports.words import counted, label

MOST_ROWS = 15
# Beside these, only a pollutant with a row gets a map.
FEWEST_MAPS = 2
# The excess at which the colour changes. The fourth is that of a hot spot.
STEPS = (0.8, 1.0, 1.1, HOT_EXCESS, 1.5, 2.0)


class PlacesSection(Struct, frozen=True):
    """`rows` are numbered from 1, on the maps too."""

    answer: str
    rows: list[Spot]
    maps: list[Markup]


def section(review: Review) -> PlacesSection:
    rows = [*hot_spots(review.spots), *unconfirmed_spots(review.spots)][:MOST_ROWS]
    mapped = {spot.quantity for spot in review.spots}
    usual = [name for name in LOWEST if name in mapped][:FEWEST_MAPS]
    names = dict.fromkeys([*(spot.quantity for spot in rows), *usual])
    maps = [_map(review, name, rows) for name in names]
    return PlacesSection(answer(review), rows, maps)


def answer(review: Review) -> str:
    cells = {spot.cell for spot in review.spots}
    hot = hot_spots(review.spots)
    if not cells:
        return (
            "No hot spots could be looked for. That needs PM, NO2 or CO with positions, from "
            f"vehicles that pass the same places on {FEWEST_DAYS} days."
        )
    found = counted(len(hot), "hot spot") if hot else "No hot spot"
    return f"{found} among {counted(len(cells), 'place')} passed on {FEWEST_DAYS} days or more."


def _map(review: Review, name: str, rows: list[Spot]) -> Markup:
    own = [(spot.lat, spot.lon, spot.excess) for spot in review.spots if spot.quantity == name]
    numbered = enumerate(rows, 1)
    return route_map.draw(
        label(name),
        route_map.Places(*np.transpose(own)),
        steps=STEPS,
        legend="Times the background of the same hours",
        lines=[line.path for line in review.lines],
        marks={str(n): (spot.lat, spot.lon) for n, spot in numbered if spot.quantity == name},
    )
