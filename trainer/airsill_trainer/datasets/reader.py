"""Recordings from files, agents' state folders, InfluxDB addresses and DataFrames."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from msgspec import structs

from airsill.errors import ADDRESS, InputError
from airsill_trainer.datasets.calibrating import calibrated
from airsill_trainer.datasets.infer.columns import by_name
from airsill_trainer.datasets.merge import merge
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.recording import Part, Recording
from airsill_trainer.datasets.sources.files import read_files
from airsill_trainer.datasets.vocabulary import label_key

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"
NO_OPTIONS = FileOptions()


def read_recordings(
    sources: Sequence[Source],
    options: FileOptions = NO_OPTIONS,
    other_headers: Sequence[str] = (),
    *,
    may_pool: bool = False,
) -> list[Recording]:
    """One recording per device, or that of the station which the options name.

    Each `--column` must name a column of the sources, or one of the `other_headers`. Readings of
    several vehicles without names are an error, unless the caller `may_pool` them.
    """
    options = structs.replace(
        options,
        units=by_name(options.units, options),
        full_scale=by_name(options.full_scale, options),
        resolution=by_name(options.resolution, options),
    )
    parts = _parts(sources, options, list(other_headers))
    if not parts:
        raise InputError(f"{', '.join(paths_among(sources))}: nothing is stored there yet.")
    recordings = of_station(merge(parts, options, may_pool=may_pool), options.station)
    if options.calibration is None:
        return recordings
    stems = {part.stem for part in parts if part.device is None}
    return calibrated(recordings, Path(options.calibration), stems)


def of_station(recordings: list[Recording], station: str | None) -> list[Recording]:
    if station is None:
        return recordings
    for key in (str, label_key):  # As written, or else in any case and punctuation.
        chosen = [each for each in recordings if key(each.device) == key(station)]
        if len(chosen) == 1:
            return chosen
    raise InputError(f'--station is "{station}", but there is only {_list(recordings)}.')


def read_recording(sources: Sequence[Source], options: FileOptions = NO_OPTIONS) -> Recording:
    """As `read_recordings`, for work on a single device."""
    return only_one(read_recordings(sources, options))


def only_one(recordings: list[Recording]) -> Recording:
    if len(recordings) > 1:
        raise InputError(
            f"The data holds {len(recordings)} devices: {_list(recordings)}. "
            f"Choose one, as in --station '{recordings[0].device}'."
        )
    return recordings[0]


def paths_among(sources: Sequence[Source]) -> list[str]:
    """The paths and addresses, without the DataFrames."""
    return [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]


def refuse_overwriting(option: str, out: Path, sources: Sequence[Source]) -> None:
    """Also of an agent's store, which lies in its folder."""
    target = out.resolve()
    for source in (Path(path).resolve() for path in paths_among(sources) if path):
        if target == source or (target.parent == source and target.match("airsill.db*")):
            raise InputError(f"{option} would overwrite {out}. Name another file.")


def _parts(sources: Sequence[Source], options: FileOptions, headers: list[str]) -> list[Part]:
    # Each kind of source needs a library that takes longer to import than a file takes to read.
    parts: list[Part] = []
    files = []
    for path in dict.fromkeys(paths_among(sources)):
        if ADDRESS.match(path):
            from airsill_trainer.datasets.sources.influx import read_influx

            parts += read_influx(path, options)
        elif Path(path).is_dir():
            from airsill_trainer.datasets.sources.state import read_state

            parts += read_state(Path(path), options)
        else:
            files.append(Path(path))
    frames = [source for source in sources if not isinstance(source, str | os.PathLike)]
    if not frames:
        return parts + read_files(files, options, headers)
    from airsill_trainer.datasets.sources.dataframe import read_frames

    frame_parts = read_frames(frames, options, headers, last=not files)
    return parts + read_files(files, options, headers) + frame_parts


def _list(recordings: list[Recording]) -> str:
    shown = ", ".join(each.device for each in recordings[:20])
    return f"{shown}, ..." if len(recordings) > 20 else shown
