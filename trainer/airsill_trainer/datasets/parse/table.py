"""A table of text, in which each cell knows its line of the file."""

import csv
import json
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Ints
from airsill_trainer.datasets.parse.arrow import (
    Cells,
    as_text,
    bools,
    encode,
    equals,
    is_text,
    mask,
    matches,
    only,
    without_nan,
)
from airsill_trainer.datasets.vendors import VendorFormat
from airsill_trainer.datasets.vocabulary import MAX_HEADER, label_key

# A spreadsheet's mark of a number kept as text, and an export's of text that is no formula.
TEXT_MARK = r"^'(?:([^']*)'$|(['\s]*[=+@-]|[\d.−]))"
SKIP_ADVICE = "add --skip-damaged to leave out what cannot be read"


class Column(Struct, frozen=True):
    """Cells, null where empty, with the line of the file that each is on.

    They are text, or numbers and times where the source leaves no doubt of those. `text` always is.

    A measurement has no `role`. It has a `name` if a vendor format gives one, or if the user
    has `chosen` it.
    """

    header: str
    unit: str
    cells: Cells
    lines: Ints
    role: str | None = None
    name: str | None = None
    chosen: bool = False

    @property
    def text(self) -> Cells:
        return as_text(self.cells)

    def at(self, row: int) -> str:
        """A cell as text. A stored time is given without idle zeros."""
        text = as_text(self.cells[row : row + 1])[0].as_py() or ""
        return text if is_text(self.cells) else re.sub(r"(:00)?\.0+(?=Z?$)", "", text)

    @property
    def filled(self) -> int:
        """How many cells are not empty."""
        return int(len(self.cells) - self.cells.null_count)

    def where(self, keep: Bools) -> "Column":
        count = int(keep.sum())
        if keep[:count].all():  # Leaving out a footer needs no copy.
            return structs.replace(self, cells=self.cells[:count], lines=self.lines[:count])
        return structs.replace(self, cells=self.cells.filter(mask(keep)), lines=self.lines[keep])

    def matches(self, pattern: str) -> Bools:
        return matches(self.cells, f"(?i){pattern}")

    def levels(self) -> tuple[list[str], Ints]:
        """The different cells, "" for an empty one, and for each row which of them it holds."""
        texts, rows = encode(self.cells)
        return [text or "" for text in texts.to_pylist()], rows

    def labels(self) -> tuple[list[str], Ints]:
        """As `levels`, but "Bus 1" and "bus 1." are one, under the commoner spelling."""
        texts, rows = self.levels()
        spellings: dict[str, str] = {}
        for index in np.argsort(-np.bincount(rows, minlength=len(texts)), kind="stable"):
            spellings.setdefault(label_key(texts[index]), texts[index])
        meant = [spellings[label_key(text)] for text in texts]
        places = {name: place for place, name in enumerate(dict.fromkeys(meant))}
        return list(places), np.array([places[name] for name in meant], np.int64)[rows]

    def quote(self, row: int) -> str:
        """Where a cell is and what it holds, to begin a message."""
        cell = quoted(self.at(row))
        return f'line {self.lines[row]}: {cell} in column "{self.header}"'


class Table(Struct, frozen=True):
    """`title` is all text above the header, and `site` the device that it names."""

    columns: list[Column]
    vendor: VendorFormat
    title: str = ""
    delimiter: str = ","
    site: str | None = None

    @property
    def title_rows(self) -> list[list[str]]:
        """Each line of the title, as cells."""
        lines = (line[: csv.field_size_limit()] for line in self.title.split("\n") if line)
        rows = (next(csv.reader([line], delimiter=self.delimiter)) for line in lines)
        return [[cell.strip() for cell in row] for row in rows]

    @property
    def title_lines(self) -> list[str]:
        """The start of each line of the title, with spaces for its separators."""
        return [" ".join(filter(None, row))[:MAX_HEADER] for row in self.title_rows]

    def by_site(self) -> list["Table"]:
        """A table for each site that a title row names. They share the columns before the first."""
        for label, *cells in self.title_rows if self.vendor.site_row else ():
            sites = {place: cell for place, cell in enumerate(cells, 1) if cell}
            if sites and re.fullmatch(self.vendor.site_row or "", label):
                starts = list(sites)
                ends = [*starts[1:], len(self.columns)]
                return [
                    self._only(sites[start], self.columns[: starts[0]] + self.columns[start:end])
                    for start, end in zip(starts, ends, strict=True)
                ]
        return [self]

    def _only(self, site: str, columns: list[Column]) -> "Table":
        headers = distinct([column.header.partition(" #")[0] for column in columns])
        columns = [structs.replace(c, header=h) for c, h in zip(columns, headers, strict=True)]
        return structs.replace(self, columns=columns, site=site)


def quoted(cell: str) -> str:
    return json.dumps(cell[:60], ensure_ascii=False)


def distinct(headers: list[str]) -> list[str]:
    """A repeated header becomes "Status #2", so that an option can name it."""
    seen: Counter[str] = Counter()
    numbered = []
    for header in headers:
        seen[header] += 1
        numbered.append(f"{header} #{seen[header]}" if header and seen[header] > 1 else header)
    return numbered


def trimmed(cells: pa.ChunkedArray) -> Cells:
    """Without the spaces and quotation marks around each cell; null where nothing is left."""
    if not is_text(cells):
        return cells
    text = (np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in cells.chunks)
    # Most columns hold only ASCII that sorts after the apostrophe, and so need no trimming.
    if any(codes.min(initial=127) <= ord("'") for codes in text):
        cells = pc.utf8_trim(cells, ' \t\n\0"\xa0\u202f\u200b\ufeff\x1a')
        if bools(pc.starts_with(cells, "'")).any():
            cells = pc.replace_substring_regex(cells, TEXT_MARK, r"\1\2")
    return only(~equals(cells, ""), cells)


def stays_typed(cells: Cells) -> bool:
    """Numbers and times do, as their text would take several times the memory."""
    kinds = (pa.types.is_floating, pa.types.is_integer, pa.types.is_timestamp)
    return any(is_kind(cells.type) for is_kind in kinds)


def from_typed(cells: pa.ChunkedArray) -> Cells:
    """A column of Parquet or of a DataFrame, as the cells of a table."""
    if not stays_typed(cells):
        return trimmed(as_text(cells))
    if pa.types.is_float32(cells.type) and not _lacks_digits(cells):
        return as_text(cells).cast(pa.float64())  # Directly, 0.1 would become 0.10000000149.
    return without_nan(cells)


def _lacks_digits(cells: Cells) -> bool:
    """Whether all are too large for 32 bits to keep them whole, as epochs are."""
    return bool((pc.min(cells).as_py() or 0) > 1 << 24)
