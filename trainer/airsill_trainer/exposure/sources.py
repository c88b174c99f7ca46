"""What `airsill exposure` reads, cut to a period, and the interval that suits it."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from airsill.core.intervals import Intervals
from airsill.core.labels import Changes
from airsill.core.periods import Shift
from airsill.core.quantities import OUTDOOR, QUANTITIES, RAW, split_column
from airsill.core.readings import INVALID, Block
from airsill.core.spans import Span
from airsill.core.time import HOUR_S, time_zone
from airsill.core.units import Unit
from airsill.core.weighting import hold_ends
from airsill.errors import InputError, at
from airsill.exposure.groups import DeviceGroup
from airsill.exposure.limits import Limit
from airsill.intervals.buffer import ON_CHANGE_POLLUTANT_HOLD_S
from airsill.quality.corrections import VENTILATION
from airsill.quality.serials import Serials
from airsill_trainer.datasets.infer.columns import by_name, require_pollutant
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, paths_among, read_recordings
from airsill_trainer.datasets.recording import Recording, usual_step
from airsill_trainer.datasets.stored import pieces_of
from airsill_trainer.exposure.rivals import Rival, rivals_of
from airsill_trainer.exposure.stored import flag_saturated, on_one_grid

SAMPLE_INTERVAL_S = 10
# Beyond this many intervals, evenly stamped samples are judged on the grid of their stamps.
MANY_INTERVALS = 1_000_000


class DeviceData(Struct, frozen=True):
    """One device's readings, or its stored intervals; no blocks if the period has none.

    `last` is its newest stamp, and `units` are the file's. `other_columns` has, by name, the
    headers of all that is no known quantity. `rivals` are those of them that hold a pollutant.
    """

    device: str
    zone: tzinfo
    data: tuple[Block, ...] | Intervals
    last: float
    notes: tuple[str, ...] = ()
    units: dict[str, Unit] = {}
    other_columns: dict[str, str] = {}
    serials: dict[str, Serials] = {}
    rivals: tuple[Rival, ...] = ()
    labels: dict[str, Changes] = {}
    pooled: bool = False

    @property
    def first(self) -> float:
        if isinstance(self.data, Intervals):
            return self.data.start
        return min((float(block.times.min()) for block in self.data), default=self.last)

    def scheduled_pauses_s(self) -> dict[str, float]:
        """Per quantity that is sampled at regular steps, the time from one mean to the next."""
        pauses_s: dict[str, float] = {}
        for block in () if isinstance(self.data, Intervals) else self.data:
            step_s, regular = usual_step(block.times) if block.duration_s else (0, False)
            if regular and block.duration_s and step_s > block.duration_s:
                pauses_s |= dict.fromkeys(block.names, step_s)
        return pauses_s


def read_devices(
    sources: Sequence[Source],
    options: FileOptions,
    since: datetime | None,
    until: datetime | None,
    limited: Collection[str] = (),
) -> Iterator[DeviceData]:
    """Each device with its data in [since, until), which are local unless they have a zone.

    It is an error if the sources hold neither a pollutant nor one of the `limited` quantities.
    """
    paths = paths_among(sources)
    if any(Path(path).is_dir() for path in paths):
        if len(sources) > 1:
            raise InputError("Give either one agent's state folder, or files of readings.")
        if options.calibration is None:
            yield from _stored(Path(paths[0]), options, since, until, limited)
            return
    recordings = read_recordings(sources, options)
    names = [name for each in recordings for name in each.units]
    headers = [header for each in recordings for header in (*each.origins.values(), *each.ignored)]
    require_pollutant(", ".join(paths) or "frame", names, headers, limited)
    for recording in recordings:
        if recording.loss:
            raise InputError(
                f"{recording.device}: the frame holds an agent's intervals, but {recording.loss}, "
                "so a peak or a faulty sensor could hide. Keep the columns and the step that "
                "read() gave, or give the source itself."
            )
        data = in_period(recording, asked_period(recording.zone, since, until))
        rivals = tuple(rivals_of(recording, options.reference_c))
        yield structs.replace(data, rivals=rivals)


def groups_among(sources: Sequence[Source]) -> list[DeviceGroup]:
    """What the agent judged by, if the source is its state folder."""
    from airsill.storage.queries import read_groups

    folders = [Path(path) for path in paths_among(sources) if Path(path).is_dir()]
    return read_groups(folders[0]) if len(folders) == len(sources) == 1 else []


def in_period(recording: Recording, period: Span) -> DeviceData:
    """An agent's intervals are judged as they are, since they keep its peaks, flags and service."""
    plain = recording.plain_blocks
    cut = (_still_switched_off(_between(block, *period), block, period[0]) for block in plain)
    blocks = tuple(block for block in cut if len(block.times))
    with at(f"{recording.device}: "):
        pieces = [piece for rows in recording.stored for piece in pieces_of(rows)]
        grid = on_one_grid(pieces, period, blocks)
    data: tuple[Block, ...] | Intervals
    if grid is None:
        data = tuple(_ended(block, period[1]) for block in blocks)
        last = max(float(block.times.max()) for block in blocks or recording.blocks)
    else:
        flag_saturated(grid, recording.blocks[0].spec.full_scale)
        data, last = grid, grid.end - grid.interval_s
    others = {name: recording.origins.get(name, name) for name in _unknown(recording.units)}
    others |= {header: header for header in recording.ignored}
    return DeviceData(
        recording.device,
        recording.zone,
        data,
        last,
        recording.notes,
        recording.units,
        others,
        serials=recording.serials,
        labels=recording.labels,
        pooled=recording.pooled,
    )


def _unknown(names: Iterable[str]) -> list[str]:
    """The names that are no known quantity, nor made from one."""
    known = (*QUANTITIES, *VENTILATION)
    return [
        name
        for name in names
        if split_column(name)[0].removesuffix(RAW).removeprefix(OUTDOOR) not in known
    ]


def _stored(
    folder: Path,
    options: FileOptions,
    since: datetime | None,
    until: datetime | None,
    limited: Collection[str],
) -> Iterator[DeviceData]:
    """Straight from the store, without the series of means that only models need."""
    from airsill.storage.queries import read_intervals, read_labels, read_serials, read_timezone

    zone = options.zone or time_zone(read_timezone(folder))
    by_device = read_intervals(folder)
    if names := [name for stored in by_device.values() for piece in stored for name in piece.names]:
        require_pollutant(str(folder), names, names, limited)
    for device, stored in sorted(by_device.items()):
        if options.station not in (None, device):
            continue
        with at(f"{folder}: {device}: "):
            grid = on_one_grid(stored, asked_period(zone, since, until))
        if grid is None:
            yield DeviceData(device, zone, (), max((piece.end for piece in stored), default=0))
            continue
        flag_saturated(grid, by_name(options.full_scale, options))
        others = {name: name for name in _unknown(grid.names)}
        data = DeviceData(device, zone, grid, grid.end - grid.interval_s, other_columns=others)
        serials, labels = read_serials(folder, device), read_labels(folder, device)
        yield structs.replace(data, serials=serials, labels=labels)


def asked_period(zone: tzinfo, since: datetime | None, until: datetime | None) -> Span:
    return (
        since.replace(tzinfo=since.tzinfo or zone).timestamp() if since else -math.inf,
        until.replace(tzinfo=until.tzinfo or zone).timestamp() if until else math.inf,
    )


def _between(block: Block, start: float, end: float) -> Block:
    return block.rows((block.times >= start) & (block.times < end))


def _still_switched_off(cut: Block, whole: Block, start: float) -> Block:
    """An ignition that was last off is off when the period starts, though it says so no more."""
    if "ignition" not in whole.names or not len(cut.times) or cut.times[0] == start:
        return cut
    before = whole.values[whole.times < start, whole.names.index("ignition")]
    if before[np.isfinite(before)][-1:].tolist() != [0]:
        return cut
    row = [0 if name == "ignition" else np.nan for name in whole.names]
    return structs.replace(
        cut, times=np.append(start, cut.times), values=np.vstack((row, cut.values))
    )


def _ended(block: Block, end: float) -> Block:
    """The block, with a row that stops its last reading if that could hold beyond `end`."""
    spec, times = block.spec, block.times
    max_hold_s = spec.max_hold_s or (ON_CHANGE_POLLUTANT_HOLD_S if spec.on_change else None)
    durations = np.full(len(times), block.duration_s or np.nan)
    if end == math.inf or hold_ends(times, durations, max_hold_s, times[-1], math.inf)[-1] <= end:
        return block
    values = np.vstack((block.values, np.full(len(block.names), INVALID)))
    return structs.replace(block, times=np.append(block.times, end), values=values)


def interval_for(source: DeviceData, limits: Sequence[Limit], shifts: Sequence[Shift]) -> float:
    """The agent's 10 s for samples; for means, the longest interval that loses nothing.

    No mean, local hour or shift then begins inside an interval, and each window is a whole
    number of intervals, unless it is shorter than the means and so cannot be resolved anyway.
    """
    blocks = source.data
    if isinstance(blocks, Intervals):
        return blocks.interval_s
    sampled = [block.times for block in blocks if not block.duration_s]
    if sampled and max(map(np.ptp, sampled)) < MANY_INTERVALS * SAMPLE_INTERVAL_S:
        return SAMPLE_INTERVAL_S
    last = datetime.fromtimestamp(source.last, source.zone)
    offsets = ((last - timedelta(days)).utcoffset() or timedelta() for days in (0, 182))
    lengths = [
        HOUR_S,
        *(offset.total_seconds() for offset in offsets),
        *(60 * time.minute for shift in shifts for time in (shift.start, shift.end)),
    ]
    for block in blocks:
        period_s = block.duration_s or 0
        windows = (limit.window_s for limit in limits if limit.quantity in block.names)
        lengths += [period_s, *(window_s for window_s in windows if window_s >= period_s)]
    seconds = np.concatenate([lengths, *(block.times for block in blocks)])
    if (seconds % 1).any():
        return SAMPLE_INTERVAL_S
    return max(int(np.gcd.reduce(seconds.astype(np.int64))), SAMPLE_INTERVAL_S)
