"""Small files that unpack to much."""

import gzip
import tracemalloc

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from airsill_trainer.datasets.parse import limits
from airsill_trainer.datasets.sources.parquet import read_parquet

START = b"time,co2\n1800000000,500\n"


@pytest.mark.parametrize(
    ("filling", "cause"),
    [
        (b"\n", "blank"),
        (b"\r", "blank"),
        (b",\n", "blank"),
        (b"x", "long"),
        (b"," * 20 + b"\n", "blank"),
        (b'"", ' * 20 + b"\n", "blank"),
    ],
)
def test_a_packed_text_of_no_rows_is_refused_before_it_is_held(refusal, tmp_path, filling, cause):
    path = tmp_path / "a.csv.gz"
    path.write_bytes(
        gzip.compress(START) + gzip.compress(filling * (1_000_000 // len(filling) + 1)) * 50
    )
    tracemalloc.start()
    message = refusal(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cause in message
    assert peak < 20e6


def test_blank_lines_under_many_headers_are_refused(refusal):
    row = "\n1800000000" + ",1" * 1999
    assert "blank" in refusal("time" + ",a" * 1999 + row + "\n" * 100_000 + row)


def test_a_spreadsheets_million_rows_of_separators_are_left_out(one):
    rows = "time,co2" + ",a" * 9 + "\n1800000000,500" + "," * 9 + "\n"
    assert one(rows + ("," * 10 + "\r\n") * 1_048_574).values == {"co2": [500]}


def test_parquet_numbers_and_times_take_no_more_memory_than_they_hold(tmp_path):
    rows = 200_000
    times = np.datetime64("2027-01-04") + np.arange(rows).astype("m8[s]")
    co2 = np.random.default_rng(1).uniform(400, 900, rows)
    parquet.write_table(pa.table({"time": times, "co2": co2}), tmp_path / "a.parquet")
    table = read_parquet(tmp_path / "a.parquet")
    assert sum(column.cells.nbytes for column in table.columns) < 17 * rows


def long_notes(path, rows):
    notes = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["x" * 100_000])
    columns = {"time": 1_800_000_000 + np.arange(rows), "co2": np.full(rows, 500), "note": notes}
    parquet.write_table(pa.table(columns), path, store_schema=False)
    return path


def test_a_long_string_that_parquet_repeats_is_not_unpacked(one, tmp_path):
    # It would take 3 GB.
    assert one(long_notes(tmp_path / "a.parquet", 30_000)).values == {"co2": [500] * 30_000}
    assert pa.default_memory_pool().max_memory() < 1e9


@pytest.mark.parametrize(("limit", "cause"), [("MAX_ROWS", "rows"), ("MAX_BYTES", "MiB")])
def test_parquet_has_the_same_limits(refusal, tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, {"MAX_ROWS": 9_999, "MAX_BYTES": 1 << 20}[limit])
    assert cause in refusal(long_notes(tmp_path / "a.parquet", 10_000))


def test_a_sheet_with_a_cell_far_away_is_refused(refusal, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["time", "co2"])
    book.active.append([1_800_000_000, 500])
    book.active["XFD3"] = "x"
    book.save(tmp_path / "a.xlsx")
    assert "16384 columns" in refusal(tmp_path / "a.xlsx")
