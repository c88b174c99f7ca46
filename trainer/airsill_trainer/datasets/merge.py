"""From what each source holds to one recording per device.

First the parts are sorted by device, also where a source names none or spells a name otherwise.
Then each device's series are joined by name, and those that share their times become a block.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from airsill.core.labels import Changes, Labelled, during, overlaid
from airsill.core.quantities import OUTDOOR, QUANTITIES, RAW, quantity
from airsill.core.readings import Block, SensorSpec
from airsill.core.time import iso
from airsill.errors import InputError
from airsill.quality.serials import Serials, with_serial
from airsill_trainer.datasets.infer.columns import is_known
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.recording import (
    Part,
    Recording,
    Series,
    disagree,
    last_overlapping,
    neighbours,
    respelling,
    take_turns,
    usual_step,
)
from airsill_trainer.datasets.vocabulary import label_key, slug, unit_key

WEATHER = ("temperature", "rh", "pressure", "wind_speed", "wind_direction")
# About 100 m.
SCATTERED_DEGREES = 0.001
POOLED = (
    "Its rows name no vehicle, and many share a time in different places. "
    "They are taken as pooled readings, which count only for hot spots."
)


def merge(parts: list[Part], options: FileOptions, *, may_pool: bool = False) -> list[Recording]:
    names = {series.name for part in parts for series in part.series}
    for option, given in (
        ("--unit", options.units),
        ("--full-scale", options.full_scale),
        ("--resolution", options.resolution),
    ):
        if unknown := sorted(set(given) - names - set(QUANTITIES)):
            raise InputError(f'{option}: "{unknown[0]}" is none of {", ".join(sorted(names))}.')
    devices = _by_device(parts).items()
    return [_recording(device, own, options, may_pool) for device, own in devices]


def _by_device(parts: list[Part]) -> dict[str, list[Part]]:
    """Files that name no device are one device, unless they disagree about a pollutant.

    A source without pollutants, such as the weather, joins every device.
    """
    parts = _respelled(parts)
    sensors = [part for part in parts if part.has_pollutant] or parts
    sources = {part.source for part in sensors}
    devices: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        if part.device is not None and part.source in sources:
            devices[part.device].append(part)
    nameless = [part for part in sensors if part.device is None]
    together = nameless + [part for own in devices.values() for part in own]
    if nameless and len(devices) <= 1 and not _any_rivals(together):
        devices[next(iter(devices), nameless[0].stem)] += nameless
    else:
        stems = [part.stem for part in nameless]
        for stem, part in zip(stems, nameless, strict=True):
            devices[stem if stems.count(stem) == 1 else slug(part.source[-48:])].append(part)
    for part in (part for part in parts if part.source not in sources):
        stations = {p.device for p in parts if p.source == part.source}
        if part.device not in devices and len(stations) > 1:
            devices[part.device or part.stem].append(part)
            continue
        for device in [part.device] if part.device in devices else list(devices):
            devices[device].append(part)
    return devices


def _respelled(parts: list[Part]) -> list[Part]:
    """Names that differ in case or punctuation become the first, unless their readings disagree."""
    exact = {part.device for part in parts if part.exact}
    alike = defaultdict(list)
    for place, part in enumerate(parts):
        if part.device and part.device not in exact:
            alike[label_key(part.device)].append(place)
    parts = parts.copy()
    for places in alike.values():
        device = parts[places[0]].device
        others = [place for place in places if parts[place].device != device]
        if others and not _any_rivals([parts[place] for place in places]):
            for place in others:
                notes = (*parts[place].notes, respelling(str(parts[place].device), device))
                parts[place] = structs.replace(parts[place], device=device, notes=notes)
    return parts


def _any_rivals(parts: list[Part]) -> bool:
    """Whether two sources disagree about a pollutant."""
    found = defaultdict(list)
    sources = defaultdict(list)
    for part in parts:
        for series in part.series:
            found[series.name].append(series)
            sources[series.name].append(part.source)
    return any(
        sources[name][one] != sources[name][other] and disagree(pieces[one], pieces[other])
        for name, pieces in found.items()
        if quantity(name).pollutant
        for one, other in neighbours(pieces)
    )


def _recording(device: str, parts: list[Part], options: FileOptions, may_pool: bool) -> Recording:
    several = len({part.source for part in parts}) > 1
    notes = [
        f"{Path(part.source).name}: {note}" if several else note
        for part in parts
        for note in part.notes
    ]
    by_name = _by_name([part if part.has_pollutant else _plain(part) for part in parts], notes)
    merged = _merged(by_name.values())
    stored = tuple(rows for part in parts if part.has_pollutant for rows in part.stored)
    others = ([series for series in found if not series.stored] for found in by_name.values())
    scattered = any(series.name == "lat" and _is_scattered(series) for series in merged)
    pooled = may_pool and scattered and [part.device for part in parts] == [None]
    conflicts = [POOLED] if pooled else [_conflicts(device, one, scattered) for one in merged]
    _refuse_twins(device, by_name)
    notes += [note for note in conflicts if note][:1]
    notes += filter(None, map(_impossible, merged))
    units = {series.name: series.unit for series in reversed(merged)}
    full_scale = {name: level for part in parts for name, level in part.full_scale.items()}
    for name, level in options.full_scale.items():
        if name in units:
            full_scale[name] = level * units[name].scale + units[name].offset
    resolution = {name: step for part in parts for name, step in part.resolution.items()}
    for name, step in options.resolution.items():
        if name in units:
            resolution[name] = step * units[name].scale
    corrected = tuple(name for part in parts for name in part.corrected if name + RAW in units)
    spec = SensorSpec(full_scale=full_scale, resolution=resolution, corrected=corrected)
    main = next((s for s in merged if quantity(s.name).pollutant), merged[0])
    return Recording(
        device,
        _blocks(merged, spec),
        units,
        zone=next((part.zone for part in parts if part.zone), ZoneInfo("UTC")),
        period_s=main.duration_s or _sample_step(main),
        rows=sum(part.rows for part in parts),
        notes=tuple(dict.fromkeys(notes)),
        origins={series.name: series.origin for series in merged},
        ignored=tuple(dict.fromkeys(header for part in parts for header in part.ignored)),
        stored=stored,
        beside_stored=_blocks(_merged(others), spec) if stored else (),
        loss=next((part.loss for part in parts if part.loss), ""),
        serials=_serials(parts),
        labels=_labels(parts),
        pooled=pooled,
        blank=tuple(dict.fromkeys(name for part in parts for name in part.blank)),
    )


def _labels(parts: list[Part]) -> dict[str, Changes]:
    """A source without labels says nothing of them, unless it has readings that no other has."""
    spans = []
    for part in parts:
        start = min(series.times[0] for series in part.series)
        end = max(series.times[-1] for series in part.series) + 1
        if part.labels or part.has_pollutant:
            spans.append(Labelled(float(start), float(end), during(part.labels, start, end)))
    found = {}
    for name in {name for part in parts for name in part.labels}:
        found[name] = overlaid(sorted(spans, key=lambda one: name in one.labels)).get(name, ())
    return {name: changes for name, changes in found.items() if changes}


def _serials(parts: list[Part]) -> dict[str, Serials]:
    found: dict[str, Serials] = {}
    sent = (
        (*change, name) for part in parts for name, own in part.serials.items() for change in own
    )
    for time, serial, name in sorted(sent):
        found[name] = with_serial(found.get(name, ()), time, serial)
    return found


def _sample_step(series: Series) -> float:
    """Without the rows that only other sensors fill."""
    return usual_step(series.times[~np.isnan(series.values)])[0] or usual_step(series.times)[0]


def _plain(part: Part) -> Part:
    """Stored weather is only context, and must not set the interval of a device that it joins."""
    series = tuple(structs.replace(each, stored=False) for each in part.series)
    return structs.replace(part, series=series)


def _merged(by_name: Iterable[list[Series]]) -> list[Series]:
    return [
        _join([series for series in found if series.duration_s == duration_s])
        for found in by_name
        for duration_s in dict.fromkeys(series.duration_s for series in found)
    ]


def _by_name(parts: list[Part], notes: list[str]) -> dict[str, list[Series]]:
    """Each name's series. Where two files measure it differently, the later one's is renamed.

    Beside a sensor's own temperature, that of a weather file is the outdoor temperature.
    """
    kept: dict[str, list[Series]] = defaultdict(list)
    ends: dict[str, float] = defaultdict(float)

    def is_free(name: str, series: Series) -> bool:
        follows = series.times[0] >= ends[name]  # As a logger's files do, however many they are.
        others = kept.get(name, [])
        if others and not _same_kind(series, others[0]):
            return False
        return follows or not any(disagree(series, o) for o in last_overlapping(series, others))

    for part in parts:
        renamed = []
        for series in part.series:
            name = series.name
            may_be_outdoor = name in WEATHER and not part.has_pollutant
            names = [name, OUTDOOR + name] if may_be_outdoor else [name]
            free = (n for n in names if is_free(n, series))
            if not quantity(name).pollutant:
                name = next(free, f"{name}_{slug(part.stem)}"[:64])
            if name != series.name:
                notes.append(f"{series.name} of {Path(part.source).name} is kept as {name}.")
            renamed.append(structs.replace(series, name=name))
        for series in renamed:
            kept[series.name].append(series)
            ends[series.name] = max(ends[series.name], series.times[-1])
    return kept


def _same_kind(one: Series, other: Series) -> bool:
    """An input that is no known quantity is not converted, so its units must agree."""
    units = {unit_key(series.unit.name) for series in (one, other) if series.unit.name}
    return is_known(one.name) or len(units) < 2


def _join(pieces: list[Series]) -> Series:
    """One series in order of time. A value that an earlier file has for that time counts once."""
    if len(pieces) == 1:
        return pieces[0]
    times = np.concatenate([piece.times for piece in pieces])
    values = np.concatenate([piece.values for piece in pieces])
    joined = structs.replace(pieces[0], times=times, values=values)
    rows = np.arange(len(times))
    if any(neighbours(pieces)):
        sources = np.repeat(np.arange(len(pieces)), [len(piece.times) for piece in pieces])
        _, firsts, kinds = np.unique(_pairs(joined), return_index=True, return_inverse=True)
        rows = rows[sources == sources[firsts][kinds]]
    return joined.take(rows[times[rows].argsort(kind="stable")])


def _pairs(series: Series) -> NDArray[np.complex128]:
    """Each time and value as one number, so that NumPy can look for both at once."""
    values = np.nan_to_num(series.values, nan=-np.inf)
    return np.column_stack([series.times, values]).view(np.complex128)[:, 0]


def _is_scattered(lat: Series) -> bool:
    """Whether many rows share their time with a row from another place."""
    placed = lat.take(np.isfinite(lat.values))
    apart = (np.diff(placed.times) == 0) & (np.abs(np.diff(placed.values)) > SCATTERED_DEGREES)
    return bool(apart.sum() > len(lat.times) / 4)


def _conflicts(device: str, series: Series, scattered: bool) -> str | None:
    """A note if a series has several values at one time, and an error if a pollutant often has."""
    times = series.times[np.isfinite(series.values)]
    again = times[1:][np.diff(times) == 0]
    if not len(again):
        return None
    count = len(np.unique(again))
    found = f'"{series.origin}" has several values at {count} time(s), from {iso(again[0])}'
    # A logger may take two readings in a second and stamp them alike.
    rare = len(again) < max(3, len(times) / 4) or usual_step(times)[0] == 1
    if rare or not quantity(series.name).pollutant:
        return f"{found}. If clocks went back then, the times are ambiguous: give --timezone."
    if scattered:
        found += ", and in different places, as if from several devices that have no names"
        found += " (`airsill fleet` can map those)"
    raise InputError(
        f"{device}: {found}. If a column tells devices apart, add --column 'HEADER=device'. "
        "If a spreadsheet dropped the seconds or the time of day, export the file again."
    )


def _refuse_twins(device: str, by_name: dict[str, list[Series]]) -> None:
    """Merged by time, two sensors would be averaged, and one could hide the other's exceedance."""
    for name, pieces in by_name.items():
        for first, second in neighbours(pieces) if quantity(name).pollutant else ():
            one, other = pieces[first], pieces[second]
            if one.duration_s == other.duration_s and take_turns(one, other):
                raise InputError(
                    f"{device}: two files give different {name} over the same time. If they are "
                    "from two sensors, read them one at a time, or give them different devices."
                )


def _impossible(series: Series) -> str | None:
    about = quantity(series.name)
    values = series.values
    count = ((values < about.low) | ((values > about.high) & np.isfinite(values))).sum()
    if not count:
        return None
    return (
        f"{count} value(s) of {series.name} lie outside {about.low:g} to {about.high:g} "
        f"{about.unit}, and are not used for exposure or models."
    )


def _blocks(merged: list[Series], spec: SensorSpec) -> tuple[Block, ...]:
    """Series that share their times share a block."""
    groups: list[list[Series]] = []
    for series in merged:
        for group in groups:
            times = group[0].times
            duration_s = group[0].duration_s
            alike = times is series.times or np.array_equal(times, series.times)
            if alike and (duration_s, group[0].hold_s) == (series.duration_s, series.hold_s):
                group.append(series)
                break
        else:
            groups.append([series])
    return tuple(
        Block(
            f"file{number if number > 1 else ''}",
            tuple(series.name for series in group),
            group[0].times,
            np.column_stack([series.values for series in group]),
            group[0].duration_s,
            structs.replace(spec, max_hold_s=group[0].hold_s),
        )
        for number, group in enumerate(groups, 1)
    )
