"""Which device each source measured, where the sources do not all say."""

from collections import defaultdict

from msgspec import structs

from airsill.core.quantities import quantity
from airsill_trainer.datasets.headers import label_key, slug
from airsill_trainer.datasets.records import Part
from airsill_trainer.datasets.series import disagree, overlaps


def by_device(parts: list[Part]) -> dict[str, list[Part]]:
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


def respelling(written: str, device: str | None) -> str:
    return f'"{written}" was taken to be "{device}".'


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
    found, sources = defaultdict(list), defaultdict(list)
    for part in parts:
        for series in part.series:
            found[series.name].append(series)
            sources[series.name].append(part.source)
    return any(
        sources[name][one] != sources[name][other] and disagree(pieces[one], pieces[other])
        for name, pieces in found.items()
        if quantity(name).pollutant
        for other, earlier in enumerate(overlaps(pieces))
        for one in earlier
    )
