"""One table, saved in many ways, and tables that cannot be read."""

import gzip
import io
import math
import random
import subprocess
import sys

import pandas as pd
import pytest

from airsill.errors import InputError
from airsill_trainer.datasets.parse import limits

PLAIN = """\
time,CO2 (ppm),PM2.5 (µg/m³),Temp (°C)
2027-01-15 07:30:00,980,12.5,-1.5
2027-01-15 07:30:10,1420,8.25,-2
2027-01-15 07:30:20,1510,,0.5
"""
HEADER, *ROWS = PLAIN.splitlines()
VALUES = {"co2": [980, 1420, 1510], "pm25": [12.5, 8.25], "temperature": [-1.5, -2, 0.5]}
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


def lines(*rows):
    return "\n".join(rows) + "\n"


SAVES = {
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "returns doubled": PLAIN.replace("\n", "\r\r\n"),
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": PLAIN.replace(",", " , "),
    "quoted": lines(*('"' + row.replace(",", '","') + '"' for row in (HEADER, *ROWS))),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1420", "1.420").replace("1510", "1\xa0510"),
    "thousands commas": PLAIN.replace("1420", '"1,420.0"').replace("1510", '"1,510"'),
    "typographic minus": PLAIN.replace(",-", ",−"),
    "title": "sep=,\nBus 7, local time\nExported:,2027-02-01\n\n" + PLAIN,
    "footer": PLAIN + ",,,\n\nAverage,1303,10.4,-1\nEnd of 3 rows\n",
    "comments": lines("# " + HEADER, ROWS[0], "#2027-01-15 07:30:05,1,1,1", *ROWS[1:]),
    "row of units": lines("time,CO2,PM2.5,Temp", ",[ppm],ug/m^3,deg C", *ROWS),
    "units in cells": lines("time,CO2,PM2.5,Temp", *(row + " °C" for row in ROWS)),
    "pasted twice": PLAIN + PLAIN,
    "newest first": lines(HEADER, *ROWS[::-1]),
    "row numbers of R": lines(HEADER, *(f'"{n}",{row}' for n, row in enumerate(ROWS, 1))),
    "and a last comma": lines(HEADER + ",", *(f"{n},{row}," for n, row in enumerate(ROWS, 1))),
    "last commas": lines(HEADER, ROWS[0] + ",", ROWS[1], ROWS[2] + ",,"),
    "cut off": PLAIN + "2027-01-15 07:30:30,15",
}


@pytest.mark.parametrize("save", SAVES)
def test_each_way_of_saving_gives_the_same(one, save):
    found = one(SAVES[save])
    assert found.values == VALUES
    assert found.times["co2"] == [row[:19] for row in ROWS]


def test_gzip_xlsx_and_parquet(one, tmp_path):
    frame = pd.read_csv(io.StringIO(PLAIN), parse_dates=["time"])
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    frame.set_index("time").tz_localize("UTC").tz_convert("Asia/Kolkata").to_parquet(
        tmp_path / "a.parquet"
    )
    for name in ("a.csv.gz", "a.xlsx", "a.parquet"):
        found = one(tmp_path / name)
        assert (found.values, found.times["co2"]) == (VALUES, [row[:19] for row in ROWS])


def test_a_workbook_with_two_tables_needs_a_sheet(one, refusal, tmp_path):
    frame = pd.read_csv(io.StringIO(PLAIN))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame[:1].to_excel(book, sheet_name="Monday", index=False)
        frame[1:].to_excel(book, sheet_name="Tuesday", index=False)
    assert "Monday, Tuesday. Choose one with --sheet" in refusal(tmp_path / "a.xlsx")
    assert one(tmp_path / "a.xlsx", sheet="Tuesday").values["co2"] == [1420, 1510]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(one, refusal, encoding):
    assert f"--encoding {encoding}" in refusal(PLAIN.encode(encoding))
    assert one(PLAIN.encode(encoding), encoding=encoding).values == VALUES


def test_utf_16_that_passes_for_utf_8_is_asked_for_too(one, refusal):
    data = "time,co2\n2027-01-15 07:30,980\n".encode("utf-16-le")
    assert "--encoding utf-16" in refusal(data)
    assert one(data, encoding="utf-16-le").values == {"co2": [980]}


def test_a_file_of_many_chunks_keeps_each_value_on_its_row(devices):
    def level(n):
        return "NA" if n % 7001 == 0 else f"{n / 4}".replace(".", ",")

    rows = [f"{1_800_000_000 + n};bus-{n % 3};{level(n)}" for n in range(60_000)]
    found = devices(lines("time;bus;pm25", *rows[:40_000], "# restart", *rows[40_000:], "End"))
    for bus in range(3):
        expected = [n / 4 if n % 7001 else math.inf for n in range(bus, 60_000, 3)]
        assert found[f"bus-{bus}"].values["pm25"] == expected


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_mark_that_could_be_either_is_asked_for(one, refusal, separator):
    text = "time|pm25\n2027-01-15 07:30|1,234\n2027-01-15 07:31|987\n".replace("|", separator)
    assert 'line 2: "1,234" in column "pm25"' in refusal(text)
    assert one(text, decimal="point").values["pm25"] == [1234, 987]
    assert one(text, decimal="comma").values["pm25"] == [1.234, 987]


@pytest.mark.parametrize(
    "marker", ["N/A", "nan", "#DIV/0!", "No data", "-", "-200", "-999", "9999"]
)
def test_a_marker_ends_a_sample_and_is_a_gap_among_means(one, marker):
    text = PLAIN.replace("1420", marker)
    assert one(text, missing=("9999",)).values["co2"] == [980, math.inf, 1510]
    assert one(text, missing=("9999",), stamp="start").values["co2"] == [980, 1510]


def test_a_negative_number_that_could_be_real_stays(one):
    found = one("time,lon,offset\n2027-01-15 07:30,-99,-200\n")
    assert found.values == {"lon": [-99], "offset": [-200]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no table was found"),
        (HEADER, "no table was found"),
        (
            PLAIN.replace("8.25", ">1000"),
            'line 3: ">1000" in column "PM2.5 (µg/m³)" is not a number',
        ),
        (PLAIN.replace("8.25", "8,25"), "line 3 has 5 cells under 4 headers"),
        (lines(HEADER, *(row + ",7" for row in ROWS)), "5 cells under 4 headers"),
        (PLAIN.replace("-1.5", '"-1.5'), "never closed"),
        (PLAIN + "time,PM2.5,CO2,Temp\n2027-01-15 08:00,1,500,1\n", "line 5 starts a second table"),
        ("time,note\n2027-01-15 08:00,hello\n", "holds no measurements"),
        ("time" + ",a" * 2001 + "\n2027-01-15" + ",1" * 2001, "Keep at most 2000"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_refusal_names_the_file_and_the_cause(refusal, text, cause):
    message = refusal(text)
    assert "log1.csv: " in message
    assert cause in message


def test_damaged_rows_and_cells_can_be_skipped(one):
    found = one(PLAIN.replace("8.25", "8,25").replace("1510", "15x0"), skip_damaged=True)
    assert found.values["co2"] == [980, math.inf]
    assert "line 3" in found.notes
    assert "line 4" in found.notes


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.parquet", "a.xls"])
def test_a_file_that_is_not_what_its_name_says_is_refused(refusal, tmp_path, name):
    (tmp_path / name).write_text(PLAIN)
    assert name in refusal(tmp_path / name)


def test_a_file_that_unpacks_past_the_limit_is_refused(refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1 << 20)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(PLAIN.encode() * 10_000))
    assert "more than 1 MiB" in refusal(tmp_path / "a.csv.gz")


def test_mangled_files_are_read_or_refused_but_never_crash(devices):
    draw, outcomes = random.Random(1), set()
    for _ in range(300):
        text = list(draw.choice(list(SAVES.values())))
        for _ in range(draw.randint(1, 6)):
            text[draw.randrange(len(text))] = draw.choice(["", *'\n\0",;-:.e9#é'])
        try:
            outcomes.add(bool(devices("".join(text))))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_file_is_read_without_the_slow_import_of_pandas(tmp_path):
    text = SAVES["comments"].replace("1420", "NA").replace("time", "date,time")
    (tmp_path / "a.csv").write_text(text.replace("-15 ", "-15,") + "# note\n" + "End\n", "utf-8")
    code = "import sys, airsill_trainer.datasets.reader as d; d.read_recordings(['a.csv'])"
    code += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "pyarrow" in modules
    assert "pandas" not in modules


@pytest.mark.parametrize(("marks", "rows"), [((3, 4), 9), ((3, 7), 9), ((3,), 200_000)])
def test_stray_quotation_marks_never_swallow_rows(refusal, marks, rows):
    notes = ['"' if n in marks else "stop" for n in range(rows)]
    text = lines("time,note,co2", *(f"{1_800_000_000 + n},{notes[n]},500" for n in range(rows)))
    assert 'line 5: a quotation mark (") is never closed' in refusal(text)


def test_a_quoted_note_may_have_several_lines(one):
    note = '"Filter changed,\nsee ""log"", page 4, top"'
    found = one(lines("time,note,co2", f"1800000000,{note},500", "1800000001,,600"))
    assert found.values["co2"] == [500, 600]


@pytest.mark.parametrize(
    "note", ["Moved to Main St,\nSpringfield, IL, 62704", "Doors open, fan on, full\n07:45 fan off"]
)
def test_commas_and_numbers_do_not_make_a_quoted_note_rows(one, note):
    found = one(lines("time,note,co2", f'1800000000,"{note}",500', "1800000001,,600"))
    assert found.values["co2"] == [500, 600]


@pytest.mark.parametrize("row", ["{note},{time},500", '"Lee, J",{note},{time},500'])
def test_ditto_marks_before_the_time_swallow_no_row(refusal, row):
    header = row.format(note="note", time="time").replace("500", "co2")
    rows = (row.format(note=note, time=1_800_000_000 + n) for n, note in enumerate('aa""bb'))
    assert 'line 4: a quotation mark (") is never closed' in refusal(lines(header, *rows))


def test_a_long_log_of_events_may_stand_above_the_header(one):
    events = "".join(f"2027-01-03 10:{minute:02},pump checked\n" for minute in range(50))
    assert one(f"Events\n{events}time,co2,rh\n2027-01-04 10:00,500,40\n").values["co2"] == [500]
