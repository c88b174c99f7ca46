"""Readings that are mapped by the positions in another portion, such as a file of GPS tracks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pyarrow as pa
from msgspec import Struct

from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.exposure.sources import DeviceData
from airsill_trainer.fleet.cells import CELLS, cells_of, has_air_to_map, track_of
from airsill_trainer.fleet.portions import Portion
from airsill_trainer.fleet.slots import slots_of


class Half(Struct, frozen=True):
    """A vehicle's positions without readings to map, or else those readings without positions."""

    device: str
    is_track: bool
    first: float
    last: float


class Placing(Struct, frozen=True):
    """A portion with `tracks`, and the `readings` of the same vehicles and times."""

    tracks: Portion
    readings: list[Portion]
    vehicle: str = ""

    @property
    def identity(self) -> object:
        return [portion.identity for portion in (self.tracks, *self.readings)]

    def cells(self, options: FileOptions) -> pa.Table:
        tracks = {one.device: track_of(one) for one in self.tracks.read(options)}
        tables = [
            cells_of(one, slots_of(one), track)
            for portion in self.readings
            for one in portion.read(options)
            if track_of(one) is None and (track := tracks.get(one.device))
        ]
        return pa.concat_tables([CELLS.empty_table(), *tables])


def halves_of(devices: list[DeviceData]) -> Iterator[Half]:
    for one in devices:
        is_track = track_of(one) is not None
        if is_track != has_air_to_map(one) and not one.pooled:
            yield Half(one.device, is_track, one.first, one.last)


def placings(halves: Mapping[str, list[Half]], portions: Mapping[str, Portion]) -> list[Placing]:
    """Both are by the portions' keys."""
    unplaced = defaultdict(list)
    for key, own in halves.items():
        for half in (half for half in own if not half.is_track):
            unplaced[half.device].append((key, half))
    found = []
    for key, own in halves.items():
        others = {
            other
            for track in own
            if track.is_track
            for other, half in unplaced[track.device]
            if half.first <= track.last and track.first <= half.last
        }
        if others:
            found.append(Placing(portions[key], [portions[other] for other in sorted(others)]))
    return found
