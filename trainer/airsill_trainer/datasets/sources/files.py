"""Files of any format, as the series of each device in them."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from msgspec import structs

from airsill.errors import InputError, at
from airsill_trainer.datasets.infer.columns import check_named
from airsill_trainer.datasets.infer.devices import (
    InferredTable,
    device_column,
    device_parts,
    infer_table,
)
from airsill_trainer.datasets.infer.fields import as_long_form, find_fields
from airsill_trainer.datasets.infer.labels import without_drivers
from airsill_trainer.datasets.infer.measurements import read_measurements
from airsill_trainer.datasets.infer.periods import with_averaging_column
from airsill_trainer.datasets.infer.time import dated_table
from airsill_trainer.datasets.infer.timing import find_timing
from airsill_trainer.datasets.infer.title import with_title_facts
from airsill_trainer.datasets.infer.track import Track
from airsill_trainer.datasets.options import FileOptions, OpenQuestion
from airsill_trainer.datasets.parse.table import Table
from airsill_trainer.datasets.recording import Part
from airsill_trainer.datasets.sources.text import read_text


def read_files(
    paths: Sequence[Path], options: FileOptions, other_headers: Sequence[str] = ()
) -> list[Part]:
    """A part per file and device.

    Each `--column` must name a column of one of the files, or one of the `other_headers`.
    """
    parts: list[Part] = []
    headers = list(other_headers)
    for path in paths:
        with at(f"{path}: "):
            notes: list[str] = []
            last = path is paths[-1]
            tables = infer_tables(_load(path, options, notes), options, notes, headers, last)
            pa.default_memory_pool().release_unused()  # NumPy cannot use what Arrow has freed.
            for table in tables:
                parts += device_parts(str(path), table)
    return parts


def infer_tables(
    whole: Table, options: FileOptions, notes: list[str], headers: list[str], last: bool
) -> list[InferredTable]:
    """A table per site. Adds its `headers` to those before it, and checks them all if `last`.

    All that the table leaves open is asked in one error.
    """
    questions: list[str] = []
    while True:
        try:
            inferred = _sites(whole, options, notes, headers, last)
        except OpenQuestion as question:
            answered = structs.replace(options, **question.provisional)
            questions.append(str(question))
            if answered != options:
                options = answered
                continue
        except InputError as error:
            if not questions:  # Otherwise a provisional answer may have caused it.
                raise InputError(without_drivers(str(error), whole, options)) from None
        if not questions:
            for table in inferred:
                table.notes[:] = [without_drivers(note, whole, options) for note in table.notes]
            return inferred
        if len(questions) > 1:
            numbered = (f"({number}) {text}" for number, text in enumerate(questions, 1))
            questions = [f"{len(questions)} questions are open:", *numbered]
        raise InputError(" ".join(questions))


def _sites(
    whole: Table, options: FileOptions, notes: list[str], headers: list[str], last: bool
) -> list[InferredTable]:
    inferred = []
    sites = with_title_facts(whole).by_site()
    for site in sites:
        own_notes = notes.copy()
        table, timeline = dated_table(site, options, own_notes)
        table = as_long_form(with_averaging_column(table, timeline))
        timing = find_timing(table, timeline, options, own_notes)
        fields = find_fields(table, options)
        headers += [column.header for column in table.columns]
        headers += [field.column.header for field in fields]
        if last and site is sites[-1]:
            check_named(options, headers)
        track = Track(timing.stamps.seconds, device_column(table))
        measurements = read_measurements(table, fields, track, options, own_notes)
        inferred.append(infer_table(table, timing, measurements, options, own_notes))
    return inferred


def _load(path: Path, options: FileOptions, notes: list[str]) -> Table:
    """The file as a table of text. Its suffix tells the format."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".zip", ".json", ".jsonl"):
        raise InputError(f"{suffix} files cannot be read. Give CSV, TSV, xlsx or Parquet.")
    # These two libraries are slow to import, and few files need them.
    if suffix in (".parquet", ".pq"):
        from airsill_trainer.datasets.sources.parquet import read_parquet

        return read_parquet(path)
    if suffix in (".xlsx", ".xlsm"):
        from airsill_trainer.datasets.sources.xlsx import read_workbook

        return read_workbook(path, options, notes)
    return read_text(path, options, notes)
