"""The sources, cut into portions that can be read apart and whose changes show without reading.

A portion is a file, a DataFrame, or one vehicle's day in InfluxDB or in a state folder.
"""

import contextlib
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, structs

from airsill.core.labels import overlaid
from airsill.core.spans import Span
from airsill.core.time import DAY_S, time_zone
from airsill.errors import ADDRESS, InputError
from airsill.storage import queries
from airsill.storage.schema import FILE, reading
from airsill_trainer.datasets.infer.columns import by_name, require_pollutant
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, paths_among, read_recordings
from airsill_trainer.datasets.recording import Recording, stem_of
from airsill_trainer.exposure.assessment import ALL_TIME
from airsill_trainer.exposure.sources import DeviceData, in_period
from airsill_trainer.exposure.stored import flag_saturated, on_one_grid
from airsill_trainer.fleet.slots import CONTEXT, POLLUTANTS

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".pq", ".xlsx")
DATE_IN_NAME = re.compile(r"[ _.-]*(?<!\d)20\d\d(-\d\d(-\d\d)?|[_.]?[01]\d[_.]?[0-3]\d)(?!\d)")


class Portion(Protocol):
    @property
    def identity(self) -> object:
        """Plain data that differs whenever the readings do."""

    @property
    def vehicle(self) -> str:
        """Whose data is missing if it cannot be read, where that is known."""

    def read(self, options: FileOptions) -> list[DeviceData]: ...


class FilePortion(Struct, frozen=True):
    """`vehicle` is the name of a device that the file does not name."""

    path: Path
    vehicle: str

    @property
    def identity(self) -> object:
        found = self.path.stat()
        return str(self.path), self.vehicle, found.st_size, found.st_mtime_ns

    def read(self, options: FileOptions) -> list[DeviceData]:
        names = {stem_of(self.path.name): self.vehicle}
        found = _devices(self.path, options)
        return [structs.replace(one, device=names.get(one.device, one.device)) for one in found]


class FramePortion(Struct, frozen=True):
    frame: "pd.DataFrame"
    vehicle: str = ""

    @property
    def identity(self) -> object:
        from pandas.util import hash_pandas_object

        rows = hashlib.sha256(hash_pandas_object(self.frame).to_numpy().tobytes())
        return rows.hexdigest(), repr(list(self.frame.columns)), repr(self.frame.attrs)

    def read(self, options: FileOptions) -> list[DeviceData]:
        return _devices(self.frame, options)


class InfluxDay(Struct, frozen=True):
    address: str
    vehicle: str
    totals: list[str]

    @property
    def identity(self) -> object:
        return self.address, self.vehicle, self.totals

    def read(self, options: FileOptions) -> list[DeviceData]:
        return _devices(self.address, structs.replace(options, station=self.vehicle or None))


class StoredDay(Struct, frozen=True):
    """The stored pieces that end in one UTC day. `sizes` are in bytes, by row."""

    folder: Path
    vehicle: str
    zone: tzinfo
    sizes: dict[int, int]

    @property
    def identity(self) -> object:
        return str(self.folder), self.vehicle, str(self.zone), self.sizes

    def read(self, options: FileOptions) -> list[DeviceData]:
        with reading(self.folder) as db:
            pieces = [piece.intervals for piece in queries.pieces_in_rows(db, self.sizes)]
            labels = overlaid(queries.labels_in_rows(db, self.sizes))
        grid = on_one_grid(pieces, ALL_TIME)
        if grid is None or len(pieces) < len(self.sizes):
            raise InputError(f"{self.folder}: the agent has just rewritten a day. Run it again.")
        flag_saturated(grid, by_name(options.full_scale, options))
        return [DeviceData(self.vehicle, options.zone or self.zone, grid, grid.end, labels=labels)]


class WholeStore(Struct, frozen=True):
    """A state folder that must go through the reader, to be calibrated."""

    folder: Path
    rows: list[tuple[int, str, float, int]]
    vehicle: str = ""

    @property
    def identity(self) -> object:
        return str(self.folder), self.rows

    def read(self, options: FileOptions) -> list[DeviceData]:
        return _devices(self.folder, options)


def portions_of(
    sources: Sequence[Source], options: FileOptions, period: Span, apart: Sequence[Path]
) -> list[Portion]:
    """Those that may reach into the `period`. A folder is searched, but for what is `apart`."""
    portions: list[Portion] = []
    paths = []
    for source in dict.fromkeys(paths_among(sources)):
        if ADDRESS.match(source):
            portions += _influx_days(source, period)
        else:
            paths += _paths(Path(source).absolute(), [path.resolve() for path in apart])
    for folder in (path for path in paths if path.is_dir()):
        portions += _stored_days(folder, options, period)
    portions += _files([path for path in dict.fromkeys(paths) if not path.is_dir()])
    frames = (source for source in sources if not paths_among([source]))
    return portions + [FramePortion(frame) for frame in frames]  # type: ignore[arg-type]


def _paths(source: Path, apart: list[Path]) -> list[Path]:
    """A file or a state folder, or all of those in a folder."""
    if not source.exists():
        raise InputError(f"{source}: there is no such file or folder.")
    if not source.is_dir() or (source / FILE).exists():
        return [source]
    if source.resolve() in apart:
        raise InputError(f"--out {source} is a source too. Name a folder of its own.")
    within = [path for path in apart if path.is_relative_to(source.resolve())]
    inside = (path for path in sorted(source.rglob("*")) if not path.name.startswith((".", "~")))
    found = [
        path.parent if path.name == FILE else path
        for path in inside
        if (path.name == FILE or path.suffix.lower() in SUFFIXES)
        and not any(map(path.resolve().is_relative_to, within))
    ]
    if not found:
        raise InputError(f"{source} holds no agent's state, and no CSV, xlsx or Parquet file.")
    return found


def _files(paths: list[Path]) -> Iterator[FilePortion]:
    """A file stands for the vehicle in its name, without a date, or else for its folder's."""
    stems = Counter(stem_of(path.name) for path in paths)
    for path in paths:
        stem, folder = stem_of(path.name), path.parent.name
        name = DATE_IN_NAME.sub("", stem).strip(" _.-")
        is_shared = stems[stem] > 1 and not DATE_IN_NAME.search(folder)
        # Vehicles have numbers: gps/bus-7.csv and bus-7/gps.csv are both of bus-7.
        has_the_number = bool(re.search(r"\d", name)) and not re.search(r"\d", folder)
        is_folders = not name or (is_shared and not has_the_number)
        yield FilePortion(path, folder if is_folders else name)


def _influx_days(address: str, period: Span) -> list[InfluxDay]:
    from airsill_trainer.datasets.sources.influx import influx_days

    return [InfluxDay(*day) for day in influx_days(address, (*POLLUTANTS, *CONTEXT), period)]


def _stored_days(folder: Path, options: FileOptions, period: Span) -> list[Portion]:
    with reading(folder) as db:
        rows = queries.piece_ends(db)
    if options.calibration:
        return [WholeStore(folder, rows)]
    days: dict[tuple[str, float], dict[int, int]] = defaultdict(dict)
    for row, device, end, size in rows:
        if period[0] < end <= period[1]:
            days[device, (end - 1) // DAY_S][row] = size
    zone = time_zone(queries.read_timezone(folder))
    return [StoredDay(folder, device, zone, sizes) for (device, _), sizes in days.items()]


def _devices(source: Source, options: FileOptions) -> list[DeviceData]:
    recordings = _recordings(source, options)
    blank = {name: one.zone for one in recordings for name in one.blank}
    empty = [DeviceData(name, zone, (), 0) for name, zone in blank.items()]
    return [*map(_whole, recordings), *empty]


def _recordings(source: Source, options: FileOptions) -> list[Recording]:
    """A `--column` may be meant for another file of the fleet, so its absence is only noted."""
    if not options.columns:
        return read_recordings([source], options, may_pool=True)
    with contextlib.suppress(InputError):
        return read_recordings([source], options, may_pool=True)
    recordings = read_recordings([source], options, list(options.columns), may_pool=True)
    note = "Its data lacks a header that --column names."
    return [structs.replace(one, notes=(*one.notes, note)) for one in recordings]


def _whole(recording: Recording) -> DeviceData:
    if recording.loss:
        raise InputError(
            f"{recording.device}: the frame holds an agent's intervals, but {recording.loss}, "
            "so a faulty sensor could hide. Give the source itself."
        )
    if recording.pooled:
        require_pollutant(recording.device, recording.units, list(recording.origins.values()), ())
    return in_period(recording, ALL_TIME)
