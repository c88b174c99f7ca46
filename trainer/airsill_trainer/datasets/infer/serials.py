"""The serial numbers in a table: of whichever sensor wrote a row, or of one quantity's."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Floats, Ints
from airsill.core.quantities import QUANTITIES
from airsill.core.readings import MAX_TEXT
from airsill.errors import printable
from airsill.quality.serials import Serials
from airsill_trainer.datasets.parse.table import Column
from airsill_trainer.datasets.recording import Measurement
from airsill_trainer.datasets.vocabulary import guess, words

SERIAL = re.compile(r"(?:(.+) )?serial(?: number| no)?|sn")


class SerialColumn(Struct, frozen=True):
    """`codes` say which of the `texts` each row has. An empty `name` is any quantity."""

    name: str
    texts: list[str]
    codes: Ints


def is_serial(column: Column) -> bool:
    is_named = column.role == "device" and bool(SERIAL.fullmatch(words(column.header)))
    return column.role == "serial" or is_named


def serial_columns(columns: Iterable[Column]) -> list[SerialColumn]:
    found = []
    for column in columns:
        if is_serial(column):
            header = SERIAL.fullmatch(words(column.header))
            about = guess(header[1]) if header and header[1] else None
            found.append(SerialColumn(about.name if about else "", *column.levels()))
    return sorted(found, key=lambda column: column.name)


def serials_of(
    columns: Sequence[SerialColumn], measurements: Iterable[Measurement], rows: Ints, times: Floats
) -> dict[str, Serials]:
    """Per known quantity, over one device's `rows`, which have these `times`."""
    found: dict[str, Serials] = {}
    if not columns:
        return found
    order = times.argsort(kind="stable")
    rows, times = rows[order], times[order]
    for one in (one for one in measurements if one.name in QUANTITIES):
        own = np.arange(len(one.values)) if one.rows is None else one.rows
        measured = np.isin(rows, own[~np.isnan(one.values)])
        for column in (column for column in columns if column.name in ("", one.name)):
            said = measured & np.array([bool(text) for text in column.texts])[column.codes[rows]]
            codes = column.codes[rows[said]]
            changes = np.diff(codes, prepend=-1) != 0
            texts = [printable(column.texts[code])[:MAX_TEXT] for code in codes[changes]]
            if texts:
                found[one.name] = list(zip(times[said][changes].tolist(), texts, strict=True))
    return found
