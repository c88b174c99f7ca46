"""The recordings that a model is for, and those of its neighbours."""

from collections.abc import Sequence

from msgspec import structs

from airsill.errors import InputError
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, of_station, read_recordings
from airsill_trainer.datasets.recording import Recording


def read_with_neighbours(
    sources: Sequence[Source], options: FileOptions
) -> tuple[Recording, list[Recording]]:
    """The recording of the station that the options name, and those of all other devices."""
    recordings = read_recordings(sources, structs.replace(options, station=None))
    if options.station is None and len(recordings) > 1:
        raise InputError(
            "A model with neighbours is for one device. "
            f"Choose it, as in --station '{recordings[0].device}'."
        )
    [own] = of_station(recordings, options.station)
    return own, [each for each in recordings if each is not own]
