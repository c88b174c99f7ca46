"""Routes from a GTFS feed. The timetable is not used."""

from pathlib import Path

from airsill_sim.physics.routes import Route, route
from airsill_trainer.fleet.gtfs import read_feed, unusable

MIN_LENGTH_M = 100


def read_routes(path: Path) -> tuple[Route, ...]:
    """The first trip of each line in a zip file or folder: along its shape, else stop to stop."""
    routes = (route(line.name, line.path, line.stops) for line in read_feed(path).lines)
    if long_enough := tuple(one for one in routes if one.metres[-1] > MIN_LENGTH_M):
        return long_enough
    raise unusable(path, f"no trip is longer than {MIN_LENGTH_M} m")
