"""What `airsill calibrate` reads: the boxes, the reference, and which columns are a box's own."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import structs

from airsill.core.quantities import QUANTITIES, quantity
from airsill.core.readings import Block
from airsill.errors import ADDRESS, InputError, at
from airsill.quality.corrections import uncorrected
from airsill.quality.signals import CLIMATE
from airsill_trainer.datasets.calibrating import with_raw_beside
from airsill_trainer.datasets.infer.columns import by_name
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import Source, read_recordings
from airsill_trainer.datasets.recording import Recording
from airsill_trainer.datasets.vocabulary import as_name, is_unit, split_unit, words

# Cells for these answer a little to each other's gases. An optical CO2 sensor does not.
CROSS_SENSITIVE = ("co", "no", "no2", "nox", "so2", "o3", "h2s")


def read_colocation(
    sources: Sequence[Source], reference: Source, name: str, options: FileOptions, unit: str | None
) -> tuple[list[Recording], Recording]:
    """Every device that has the quantity, and the reference, which may have its own `unit`."""
    options = structs.replace(options, station=None)
    units = by_name(options.units, options) | ({name: unit} if unit else {})
    theirs = structs.replace(options, units=units, full_scale={}, resolution={})
    with at("--reference: "):
        if isinstance(reference, str) and is_header(reference):
            others = {h: "ignore" if as_name(m) == name else m for h, m in options.columns.items()}
            theirs = structs.replace(theirs, columns={name: "ignore"} | others | {reference: name})
            found = read_recordings(sources, theirs, other_headers=[name])
            options = structs.replace(options, columns=options.columns | {reference: "ignore"})
        else:
            found = read_recordings([reference], theirs, other_headers=list(options.columns))
            if len(having := _having(found, name)) > 1:
                devices = ", ".join(one.device for one in having[:20])
                raise InputError(f"it holds several devices: {devices}. Give a file of one.")
        best = max(_having(found, name), key=lambda one: _count(one, name))
    headers = [*best.origins.values(), *best.ignored]
    return _having(read_recordings(sources, options, other_headers=headers), name), best


def is_header(reference: Source) -> bool:
    if not isinstance(reference, str) or ADDRESS.match(reference):
        return False
    names_a_file = Path(reference).suffix.lower() in (".csv", ".tsv", ".gz", ".xlsx", ".parquet")
    return not (names_a_file or os.path.lexists(reference))


def own_signals(box: Recording, name: str, reference: str, options: FileOptions) -> list[str]:
    """Its climate, and those of its gases that are surely not another reference instrument's.

    Such a gas was named with --column, or its header is built as the sensor's is, and not as the
    header `reference`.
    """
    marks = _marks(box.origins[name], name)
    named = {header.lower() for header in options.columns}

    def is_own(gas: str) -> bool:
        header = box.origins[gas]
        if {header.lower(), split_unit(header)[0].lower()} & named:
            return True
        return _marks(header, gas) == marks and not (reference and _marks(reference, name) == marks)

    gases = CROSS_SENSITIVE if name in CROSS_SENSITIVE else ()
    present = [one for one in (*CLIMATE, *gases) if one in box.origins and one != name]
    return [one for one in present if one in CLIMATE or is_own(one)]


def raw_blocks(box: Recording, names: Sequence[str], since: float = -np.inf) -> list[Block]:
    """The columns `names` from `since` on, as they were before any correction."""
    for name in names:
        box = with_raw_beside(box, name)
    found = []
    for block in box.blocks:
        own, rows = tuple(name for name in names if name in block.names), block.times >= since
        if own and rows.any():
            values = np.column_stack([uncorrected(block.names, block.values, n) for n in own])
            spec = structs.replace(block.spec, corrected=())
            found.append(structs.replace(block, names=own, values=values, spec=spec).rows(rows))
    return found


def column_blocks(recording: Recording, name: str) -> Iterator[Block]:
    for block in recording.blocks:
        if name in block.names:
            column = block.values[:, [block.names.index(name)]]
            yield structs.replace(block, names=(name,), values=column)


def _having(recordings: list[Recording], name: str) -> list[Recording]:
    if found := [one for one in recordings if _count(one, name)]:
        return found
    headers = dict.fromkeys(h for one in recordings for h in one.origins.values())
    label = quantity(name).label if name in QUANTITIES else name
    raise InputError(
        f"no column holds {label}. There are: {', '.join(headers)[:300]}. "
        f"Name one, as in --column 'HEADER={name}'."
    )


def _count(recording: Recording, name: str) -> int:
    return sum(int(np.isfinite(block.values).sum()) for block in column_blocks(recording, name))


def _marks(header: str, name: str) -> set[str]:
    """What a header says beside its quantity and unit, such as "ref" or "GT"."""
    label, bracket = split_unit(header)
    return set(words(f"{label} {'' if is_unit(bracket) else bracket}").split()) - {name}
