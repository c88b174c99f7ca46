"""What an agent has stored in its state folder, as series of means."""

from collections.abc import Iterator
from pathlib import Path

from airsill.adapters.store import read_intervals, read_timezone
from airsill.core.averaging import join
from airsill.core.durations import time_zone
from airsill_trainer.datasets.records import FileOptions, Part
from airsill_trainer.datasets.series import partly_covered, stored_means


def read_state(folder: Path, options: FileOptions) -> Iterator[Part]:
    zone = options.zone or time_zone(read_timezone(folder))
    for device, pieces in sorted(read_intervals(folder).items()):
        air = join(pieces)
        rows = air.coverage.any(axis=1)
        columns = zip(air.names, air.mean[rows].T, air.coverage[rows].T, strict=True)
        series = tuple(
            partly_covered(stored_means(name, air.times[rows], means, air.interval_s), coverage)
            for name, means, coverage in columns
        )
        if rows.any():
            yield Part(str(folder), device, series, int(rows.sum()), zone)
