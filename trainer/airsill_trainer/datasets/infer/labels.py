"""The route and the driver of each row of a table."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Floats, Ints
from airsill.core.labels import Changes, without_repeats
from airsill.core.readings import DRIVER, LABELS, MAX_TEXT
from airsill.errors import printable
from airsill_trainer.datasets.infer.columns import label
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.table import Column, Table, quoted

# In a logger's file, the rows of other sensors leave a label empty for up to so long.
OTHER_ROWS_S = 60.0


class LabelColumn(Struct, frozen=True):
    """`codes` say which of the `texts` each row has."""

    name: str
    texts: list[str]
    codes: Ints


def label_columns(columns: Iterable[Column]) -> list[LabelColumn]:
    """The first column of each label, unless the user has chosen another."""
    found: dict[str, LabelColumn] = {}
    for column in sorted(columns, key=lambda column: not column.chosen):
        if column.role in LABELS and column.role not in found and column.filled:
            texts, codes = column.levels()
            texts = [printable(text)[:MAX_TEXT] for text in texts]
            found[column.role] = LabelColumn(column.role, texts, codes)
    return list(found.values())


def labels_of(
    columns: Sequence[LabelColumn], rows: Ints, times: Floats, *, exact: bool
) -> dict[str, Changes]:
    """Over one device's `rows`, which have these `times`. An agent's own rows are `exact`."""
    found: dict[str, Changes] = {}
    for column in columns:
        order = times.argsort(kind="stable")
        codes = column.codes[rows[order]]
        new = np.diff(codes, prepend=-1) != 0
        texts = [column.texts[code] for code in codes[new]]
        said = list(zip(times[order][new].tolist(), texts, strict=True))
        if changes := without_repeats(said if exact else _bridged(said)):
            found[column.name] = changes
    return found


def without_drivers(message: str, table: Table, options: FileOptions) -> str:
    """A message may quote a cell, and a name may have slipped into the wrong column."""
    if '" in column "' not in message:
        return message
    for column in label(table.columns, table.vendor, options):
        for name in filter(None, column.levels()[0] if column.role == DRIVER else ()):
            message = message.replace(f"{quoted(name)} in column", "a driver's name in column")
    return message


def _bridged(said: list[tuple[float, str]]) -> Iterator[tuple[float, str]]:
    for (time, text), (next_time, _) in zip(said, [*said[1:], (np.inf, "")], strict=True):
        if text or next_time - time > OTHER_ROWS_S:
            yield time, text
