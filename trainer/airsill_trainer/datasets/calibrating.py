"""`--calibration`: recordings corrected by the code that the agent uses."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from airsill.core.arrays import Floats
from airsill.core.columns import COVERAGE, FLAGS, PEAK, describing, is_twin
from airsill.core.quantities import RAW, quantity, split_column
from airsill.core.readings import PLAIN_SENSOR, Block
from airsill.core.time import iso
from airsill.core.units import Unit
from airsill.errors import InputError, at
from airsill.quality.calibration import Calibrations
from airsill.quality.calibration_files import read_calibrations
from airsill.quality.calibrator import NONE, Calibrator, calibrators
from airsill.quality.signals import Readings, signal
from airsill_trainer.datasets.recording import Recording, StoredRows
from airsill_trainer.datasets.stored import counting_columns

# A stored mean of a signal counts if it covers this share of the time that the reading covers.
LEAST_SHARE_COVERED = 0.75


def calibrated(recordings: list[Recording], path: Path, stems: Collection[str]) -> list[Recording]:
    """It is an error if nothing applies. `stems` are the names of devices that had none."""
    files = read_calibrations(path)
    if path.is_file() and len(recordings) == 1 and recordings[0].device in stems:
        files = tuple(structs.replace(one, device=recordings[0].device) for one in files)
    folder, found, changed = Calibrations(files), [], False
    for recording in recordings:
        with at(f"{recording.device}: "):
            for calibrator in _calibrators(recording, folder):
                times = np.concatenate([b.times for b in _having(recording, calibrator.name)])
                changed |= bool((calibrator.in_force(times) != NONE).any())
                recording = _applied(recording, calibrator)
        found.append(recording)
    if not changed:
        first = min(block.times[0] for one in recordings for block in one.blocks)
        offered = "; ".join(one.purpose for one in files[:3]) or "it holds none"
        raise InputError(
            f"--calibration {path}: none applies to {recordings[0].device}, whose data starts on "
            f"{iso(first)[:10]}. Check the quantity, device, serial and dates: {offered}."
        )
    return found


def with_raw_beside(recording: Recording, name: str) -> Recording:
    """With `<name>_raw` in the blocks of `name`, although it may have only some of their rows."""
    unit = recording.units.get(name)
    is_own = recording.stored or name in recording.blocks[0].spec.corrected
    if name + RAW in recording.units and not is_own and unit and unit.scale != 1:
        raise InputError(
            f"{name}{RAW} could be in {unit.name} or in {quantity(name).unit}. Choose the column "
            f"to use, as in --column '{recording.origins[name + RAW]}=ignore'."
        )
    return structs.replace(
        recording,
        blocks=_gathered(recording.blocks, name),
        beside_stored=_gathered(recording.beside_stored, name),
    )


def _having(recording: Recording, name: str) -> list[Block]:
    return [block for block in recording.blocks if name in block.names]


def _calibrators(recording: Recording, folder: Calibrations) -> Iterator[Calibrator]:
    for name in dict.fromkeys(name for block in recording.blocks for name in block.names):
        serials = recording.serials.get(name, ())
        files = folder.of(recording.device, None, [serial for _, serial in serials])
        sensors = sorted({one.sensor for one in files if one.quantity == name} - {""})
        if len(sensors) > 1 and not serials:
            raise InputError(
                f"there are calibrations of {name} for the sensors {' and '.join(sensors)}, and "
                "the data does not say which it is from. Give --calibration one of the files."
            )
        yield from calibrators([name], PLAIN_SENSOR, files, serials)


def _applied(recording: Recording, calibrator: Calibrator) -> Recording:
    name, recording = calibrator.name, with_raw_beside(recording, calibrator.name)
    everything = _signals(recording, calibrator)
    spec = recording.blocks[0].spec
    spec = structs.replace(spec, corrected=tuple(dict.fromkeys((*spec.corrected, name))))

    def corrected(blocks: Sequence[Block]) -> Iterator[Block]:
        for block in blocks:
            yield structs.replace(calibrator.apply(Readings.of(block), everything), spec=spec)

    return structs.replace(
        recording,
        blocks=tuple(corrected(recording.blocks)),
        beside_stored=tuple(corrected(recording.beside_stored)),
        stored=tuple(_stored(rows, calibrator, everything) for rows in recording.stored),
        units={**recording.units, name + RAW: Unit("")},
        origins={name + RAW: recording.origins[name]} | recording.origins,
        notes=(*recording.notes, *_notes(recording, calibrator, everything)),
    )


def _signals(recording: Recording, calibrator: Calibrator) -> list[Readings]:
    """What the terms may read. A minute of humidity must not correct an hour of dust."""
    blocks = list(recording.plain_blocks)
    terms = sorted({term for one in calibrator.calibrations for term in one.terms})
    for rows in recording.stored:
        columns, whole = counting_columns(rows), np.ones(len(rows.times))
        least = LEAST_SHARE_COVERED * columns.get(calibrator.name + COVERAGE, whole)
        for term in (term for term in terms if term in columns):
            names = tuple(name for name in (term, term + RAW) if name in columns)
            values = np.column_stack([columns[name] for name in names])
            values[columns.get(term + COVERAGE, whole) < least] = np.nan
            blocks.append(Block("stored signals", names, rows.times, values, rows.interval_s))
    return [Readings.of(block) for block in blocks]


def _gathered(blocks: Sequence[Block], name: str) -> tuple[Block, ...]:
    raw = name + RAW
    apart = [block for block in blocks if raw in block.names and name not in block.names]
    if not apart:
        return tuple(blocks)
    found = []
    for block in blocks:
        columns = dict(zip(block.names, block.values.T, strict=True))
        if name not in columns:
            columns.pop(raw, None)
        elif raw not in columns:
            columns[raw] = np.full(len(block.times), np.nan)
            for other in (one for one in apart if one.duration_s == block.duration_s):
                _, rows, theirs = np.intersect1d(block.times, other.times, return_indices=True)
                columns[raw][rows] = other.values[theirs, other.names.index(raw)]
        if columns:
            values = np.column_stack(list(columns.values()))
            found.append(structs.replace(block, names=tuple(columns), values=values))
    return tuple(found or blocks)


def _stored(rows: StoredRows, calibrator: Calibrator, others: Sequence[Readings]) -> StoredRows:
    """An agent's intervals. A calibration rises, so it turns a peak into the new peak."""
    name, raw, columns = calibrator.name, calibrator.name + RAW, counting_columns(rows)
    if name not in columns:
        return rows
    twins = [h for h in describing(columns) if is_twin(h) and split_column(h)[0] == name]
    if any(np.isfinite(columns[h]).any() for h in twins if h + COVERAGE in columns):
        raise InputError(
            f"two sensors gave {name}, and stored intervals do not keep the raw values of each. "
            "Calibrate a file of each sensor's readings, or choose another device with --station."
        )
    nothing = np.full(len(rows.times), np.nan)

    def corrected(values: Floats, raws: Floats) -> Floats:
        table = np.column_stack((values, raws))
        block = Block("stored", (name, raw), rows.times, table, rows.interval_s)
        return calibrator.apply(Readings.of(block), others).values[:, 0]

    had_raw = ~np.isnan(columns.get(raw, nothing))
    new = {name: corrected(columns[name], columns.get(raw, nothing))}
    for end in ("", COVERAGE, PEAK, FLAGS):
        if name + end in columns:
            new[raw + end] = np.where(had_raw, columns.get(raw + end, nothing), columns[name + end])
    if name + PEAK in columns:
        # Where the raw peak was not kept, the old peak has to stand.
        peaks = corrected(columns[name + PEAK], new[raw + PEAK])
        new[name + PEAK] = np.where(np.isnan(new[raw + PEAK]), columns[name + PEAK], peaks)
    return structs.replace(rows, columns=columns | new)


def _notes(
    recording: Recording, calibrator: Calibrator, others: Sequence[Readings]
) -> Iterator[str]:
    name = calibrator.name
    for block in _having(recording, name):
        measured = np.isfinite(block.values[:, block.names.index(name)])
        readings, places = Readings.of(block), calibrator.in_force(block.times)
        for place in np.unique(places[measured]).tolist():
            rows = measured & (places == place)
            first, last = (iso(time)[:16].replace("T", " ") for time in block.times[rows][[0, -1]])
            period = f"from {first} to {last} UTC"
            if place == NONE:
                yield (
                    f"{rows.sum():,} value(s) of {name} {period} are left as they were: no "
                    "calibration has their serial and date."
                )
                continue
            one = calibrator.calibrations[place]
            unchecked = one.serial and not calibrator.serials
            chosen = " The data names no serial, so that was not checked." if unchecked else ""
            yield f"{name} is corrected by the calibration {one.name} {period}.{chosen}"
            for term in one.terms:
                levels = signal(term, readings.middles[rows], block.sensor, others)
                if count := int((~np.isfinite(levels)).sum()):
                    yield f"{count:,} value(s) of {name} had no sound {term}, and may be too high."
