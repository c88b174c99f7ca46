"""Columns that lost a pollutant to another column, as recordings that can be judged too."""

import re
from collections.abc import Iterator

from msgspec import Struct, structs

from airsill.core.quantities import QUANTITIES, RAW, quantity
from airsill.core.readings import Block, SensorSpec
from airsill.core.units import Unit, unit_of
from airsill_trainer.datasets.infer.columns import LEVEL, claimed_by
from airsill_trainer.datasets.recording import Recording
from airsill_trainer.datasets.vocabulary import is_unit, split_unit, words

PEAK = re.compile(r"\b(max|maximum|peak)\b")


class Rival(Struct, frozen=True):
    """A second sensor's column, or one of `peaks`, which only a ceiling can be held against."""

    header: str
    peaks: bool
    recording: Recording


def rivals_of(recording: Recording, reference_c: float) -> Iterator[Rival]:
    """Each with the device's service and positions. Without a unit, it has the chosen column's."""
    if recording.stored:  # An agent has judged its twins already.
        return
    for name, header in recording.origins.items():
        stated = recording.units[name].name
        pollutant = claimed_by(PEAK.sub("", words(split_unit(header)[0])), stated)
        if name in QUANTITIES or LEVEL.fullmatch(name) or pollutant is None:
            continue
        if name == pollutant + RAW and pollutant in recording.units:  # Its own, uncorrected.
            continue
        peaks, unit = bool(PEAK.search(words(header))), recording.units.get(pollutant)
        if is_unit(stated, pollutant) and (unit or peaks):
            unit = unit_of(pollutant, stated, reference_c)
        if unit is None or not quantity(pollutant).pollutant:
            continue
        blocks = (_in_place(block, name, pollutant, unit) for block in recording.blocks)
        own = Recording(
            f"{recording.device}-{name}",
            tuple(block for block in blocks if block.names),
            {pollutant: unit},
            recording.zone,
            recording.period_s,
            recording.rows,
            notes=(f'This is the column "{header}" of {recording.device}, in {unit.name}.',),
        )
        yield Rival(header, peaks, own)


def _in_place(block: Block, name: str, pollutant: str, unit: Unit) -> Block:
    """The block with `name` as its only pollutant."""
    kept = [n for n in block.names if n == name or (n in QUANTITIES and not quantity(n).pollutant)]
    values = block.values[:, [block.names.index(each) for each in kept]]
    if name in kept:
        values[:, kept.index(name)] *= unit.scale
    names = tuple(pollutant if each == name else each for each in kept)
    spec = SensorSpec(max_hold_s=block.spec.max_hold_s, resolution=block.spec.resolution)
    return structs.replace(block, names=names, values=values, spec=spec)
