"""The lines and stops of a GTFS feed. The timetable is not used."""

import csv
import io
import math
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Floats
from airsill.errors import InputError, printable
from airsill.quality.checks import metres_between

MAX_TABLE_BYTES = 2_000_000_000
# Of `location_type`: a stop or a station, and no entrance or other part of one.
STOP_TYPES = ("", "0", "1")

Folder = Path | zipfile.Path


class FeedRow(NamedTuple):
    """A line of a table, and where it is. A cell that it lacks is empty."""

    place: str
    cells: defaultdict[str, str]

    def number(self, column: str, limit: float = 1e15) -> float:
        with suppress(ValueError):
            value = float(self.cells[column])
            if abs(value) <= limit:
                return value
        raise ValueError(f'{self.place}: {column} is "{self.cells[column][:40]}"')


class Line(Struct, frozen=True):
    """A route's first trip, as rows of latitude and longitude: its shape, else stop to stop."""

    name: str
    path: Floats
    stops: Floats | None


class Feed(Struct, frozen=True):
    """`stops` has a row of latitude and longitude for each of the `stop_names`."""

    lines: tuple[Line, ...]
    stop_names: tuple[str, ...]
    stops: Floats

    def nearest_stop(self, lat: float, lon: float) -> tuple[str, float]:
        """Its name, and its distance in metres, which is infinite in a feed without stops."""
        if not self.stop_names:
            return "", math.inf
        north = self.stops[:, 0] - lat
        east = ((self.stops[:, 1] - lon + 180) % 360 - 180) * math.cos(math.radians(lat))
        nearest = int(np.hypot(north, east).argmin())
        return self.stop_names[nearest], metres_between(lat, lon, *self.stops[nearest])


def read_feed(path: Path) -> Feed:
    """From a zip file or a folder."""
    try:
        return _feed(path if path.is_dir() else zipfile.Path(path))
    except OSError as error:
        raise unusable(path, error.strerror or str(error)) from None
    # RuntimeError: a zip file with a password, or with a kind of compression that Python lacks.
    except (ValueError, RuntimeError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise unusable(path, str(error)) from None


def unusable(path: Path, problem: str) -> InputError:
    return InputError(
        f"{path} is not a usable GTFS feed: {problem}. "
        "Give a zip file or folder with trips.txt, stops.txt and stop_times.txt."
    )


def _feed(feed: Folder) -> Feed:
    trips: dict[str, dict[str, str]] = {}
    for row in _table(feed, "trips.txt", "route_id", "trip_id"):
        trips.setdefault(row.cells["route_id"], row.cells)
    stops = {stop.cells["stop_id"]: stop for stop in _table(feed, "stops.txt", "stop_id")}
    placed = list(filter(_is_placed, stops.values()))
    names = (printable(stop.cells["stop_name"] or stop.cells["stop_id"])[:100] for stop in placed)
    return Feed(tuple(_lines(feed, trips, stops)), tuple(names), _points(placed, "stop"))


def _is_placed(stop: FeedRow) -> bool:
    """A faulty stop matters only to a line that calls at it."""
    with suppress(ValueError):
        _points([stop], "stop")
        return stop.cells["location_type"] in STOP_TYPES
    return False


def _lines(
    feed: Folder, trips: dict[str, dict[str, str]], stops: dict[str, FeedRow]
) -> Iterator[Line]:
    calls = _ordered(feed, "stop_times.txt", "trip_id", "stop_sequence", trips.values())
    shapes: dict[str, list[FeedRow]] = defaultdict(list)
    if (feed / "shapes.txt").exists():
        shapes = _ordered(feed, "shapes.txt", "shape_id", "shape_pt_sequence", trips.values())
    for name, trip in trips.items():
        called = [_stop(call, stops) for call in calls[trip["trip_id"]]]
        shape = shapes[trip["shape_id"]]
        if shape or called:
            path = _points(shape, "shape_pt") if shape else _points(called, "stop")
            yield Line(name, path, _points(called, "stop") if called else None)


def _stop(call: FeedRow, stops: dict[str, FeedRow]) -> FeedRow:
    name = call.cells["stop_id"]
    if name not in stops:
        raise ValueError(f'{call.place}: the stop "{name[:40]}" is not in stops.txt')
    return stops[name]


def _ordered(
    feed: Folder, name: str, key: str, order: str, trips: Iterable[dict[str, str]]
) -> dict[str, list[FeedRow]]:
    """The rows of a table that belong to `trips`, by `key`. No other row is kept in memory."""
    groups = defaultdict(list)
    rows = _table(feed, name, key, order, only={trip[key] for trip in trips})
    for row in sorted(rows, key=lambda row: row.number(order)):
        groups[row.cells[key]].append(row)
    return groups


def _points(rows: list[FeedRow], prefix: str) -> Floats:
    return np.array([(r.number(f"{prefix}_lat", 90), r.number(f"{prefix}_lon", 180)) for r in rows])


def _table(
    feed: Folder, name: str, *needed: str, only: Container[str] | None = None
) -> Iterator[FeedRow]:
    """The rows, without spaces around their cells. `only` selects by the first needed column."""
    file = feed / name
    if not file.exists():
        raise ValueError(f"it has no {name}")
    if isinstance(file, zipfile.Path) and file.root.getinfo(file.at).file_size > MAX_TABLE_BYTES:
        raise ValueError(f"{name} unpacks to over {MAX_TABLE_BYTES:,} bytes")
    with io.TextIOWrapper(file.open("rb"), "utf-8-sig", "replace", newline="") as text:
        reader = csv.reader(text, skipinitialspace=True)
        lines = filter(any, reader)
        header = [cell.strip() for cell in next(lines, needed)]
        missing = [column for column in needed if column not in header]
        if missing:
            raise ValueError(f"the first line of {name} has no column {missing[0]} between commas")
        key = header.index(needed[0])
        for line in lines:
            if only is None or (key < len(line) and line[key].strip() in only):
                cells = defaultdict(str, zip(header, map(str.strip, line), strict=False))
                yield FeedRow(f"{name}, line {reader.line_num}", cells)
