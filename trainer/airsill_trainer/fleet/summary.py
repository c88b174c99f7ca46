"""The summary of every vehicle's days, in Parquet. A portion is read once, until it changes."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import joblib
import msgspec
import pyarrow as pa
from msgspec import Struct, structs
from pyarrow import parquet

from airsill.errors import InputError
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.fleet.cells import cells_of
from airsill_trainer.fleet.placing import Half, Placing, halves_of, placings
from airsill_trainer.fleet.portions import Portion
from airsill_trainer.fleet.slots import SLOTS, slots_of
from airsill_trainer.progress import Progress
from airsill_trainer.workers import workers

# Raise it when a table changes, so that older summaries are made again.
FORMAT = 1
TABLES = ("slots", "cells")
INDEX = "index.json"
# Starting a process takes as long as reading this many portions.
FEWEST_FOR_PROCESSES = 4


class Entry(Struct, frozen=True):
    """What is kept of a portion beside its tables: its devices, each with the reader's notes.

    `zones` are those of the vehicles. Pooled readings are no vehicle.
    """

    notes: dict[str, tuple[str, ...]]
    zones: dict[str, str]
    halves: list[Half]


class Unread(Struct, frozen=True):
    vehicle: str
    reason: str


class Summary(Struct, frozen=True):
    """`entries` are by the name of their files. `made` of them were read in this run."""

    folder: Path
    entries: dict[str, Entry]
    unread: list[Unread]
    made: int

    @property
    def zones(self) -> dict[str, str]:
        """Of every vehicle that was read."""
        entries = self.entries.values()
        return dict(sorted(pair for entry in entries for pair in entry.zones.items()))

    def files(self, table: str) -> list[str]:
        return [str(_file(self.folder, table, key)) for key in sorted(self.entries)]


def summarise(
    portions: Sequence[Portion],
    options: FileOptions,
    folder: Path,
    *,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
) -> Summary:
    """Bring the `folder` up to date. It is an error only if no portion can be read."""
    options = structs.replace(options, station=None)
    recipe = FORMAT, version("airsill"), options, _calibrations(options)
    entries = _kept(folder)
    reusable = set(entries)
    for table in TABLES:
        (folder / table).mkdir(parents=True, exist_ok=True)

    def make(wanted: Mapping[str, Portion | Placing], stage: str) -> Iterator[Unread]:
        missing = [key for key in wanted if key not in entries]
        calls = (joblib.delayed(_job)(key, wanted[key], options) for key in missing)
        with workers(jobs if len(missing) >= FEWEST_FOR_PROCESSES else 1, scheduler):
            results = joblib.Parallel(return_as="generator_unordered")(calls)
            for done, (key, result, tables) in enumerate(results, 1):
                for table, rows in tables.items():
                    parquet.write_table(rows, _file(folder, table, key), compression="zstd")
                if isinstance(result, Unread):
                    yield result
                else:
                    entries[key] = result
                progress(stage, done / len(missing))

    wanted = {_digest((recipe, portion.identity)): portion for portion in portions}
    try:
        unread = list(make(wanted, "Summarising"))
        halves = {key: entries[key].halves for key in wanted if key in entries}
        joined = {_digest((recipe, one.identity)): one for one in placings(halves, wanted)}
        if joined:
            unread += make(joined, "Joining positions to readings")
    finally:
        (folder / INDEX).write_bytes(msgspec.json.encode(entries))
    unread.sort(key=lambda one: one.reason)
    used = {key: entry for key, entry in entries.items() if key in wanted or key in joined}
    if not used:
        raise InputError(unread[0].reason if unread else "The sources hold nothing in this period.")
    _keep_only(folder, used)
    return Summary(folder, used, unread, len(used.keys() - reusable))


def _job(
    key: str, portion: Portion | Placing, options: FileOptions
) -> tuple[str, Entry | Unread, dict[str, pa.Table]]:
    try:
        if isinstance(portion, Placing):
            tables = {"slots": SLOTS.empty_table(), "cells": portion.cells(options)}
            return key, Entry({}, {}, []), tables
        devices = portion.read(options)
        slots = [slots_of(one) for one in devices]
        cells = map(cells_of, devices, slots)
        tables = {"slots": pa.concat_tables(slots), "cells": pa.concat_tables(cells)}
    except (InputError, OSError) as error:
        return key, Unread(portion.vehicle, str(error)), {}
    zones = {one.device: str(one.zone) for one in devices if not one.pooled}
    notes = {one.device: one.notes for one in devices}
    return key, Entry(notes, zones, list(halves_of(devices))), tables


def _kept(folder: Path) -> dict[str, Entry]:
    """The entries whose files are whole. A damaged summary costs only the time to make it again."""
    try:
        entries = msgspec.json.decode((folder / INDEX).read_bytes(), type=dict[str, Entry])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}
    return {
        key: entry
        for key, entry in entries.items()
        if all(_is_whole(_file(folder, table, key)) for table in TABLES)
    }


def _is_whole(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(-4, 2)
        return file.read() == b"PAR1"
    return False


def _keep_only(folder: Path, entries: dict[str, Entry]) -> None:
    (folder / INDEX).write_bytes(msgspec.json.encode(entries))
    for table in TABLES:
        for path in (folder / table).glob("[0-9a-f]" * 32 + ".parquet"):
            if path.stem not in entries:
                path.unlink()


def _calibrations(options: FileOptions) -> list[bytes]:
    if options.calibration is None:
        return []
    path = Path(options.calibration)
    return [
        file.read_bytes() for file in (sorted(path.glob("*.toml")) if path.is_dir() else [path])
    ]


def _digest(about: object) -> str:
    return hashlib.sha256(msgspec.json.encode(about)).hexdigest()[:32]


def _file(folder: Path, table: str, key: str) -> Path:
    return folder / table / f"{key}.parquet"
