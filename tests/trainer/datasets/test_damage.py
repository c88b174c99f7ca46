"""A damaged line is refused or left out, and never changes what the other lines say."""

import math
import os
import random
from pathlib import Path

import pytest

from airsill.errors import InputError

FILES = Path(__file__).parent / "files"
TRIALS = int(os.environ.get("AIRSILL_DAMAGE_TRIALS", "60"))


def table(separator, header, row):
    """Twelve rows, in which {n} counts from 10 and {k} from 0 to 2."""
    rows = [row.format(n=10 + n, k=n % 3) for n in range(12)]
    return separator, [header, *rows]


GOOD = {
    "plain": table(
        ",",
        "time,note,remark,co2 (ppm),co (ppm),temp (C)",
        "2026-05-14 06:00:{n},front,idle,8{n},{k}.5,2{k}",
    ),
    "decimal commas": table(
        ";", "Date;Time;PM10;PM2.5;RH;note", "25.05.2026;06:{n}:00;{n},5;{k},25;0,4{k};"
    ),
    "quoted": table(",", '"id","time","co2","pm25"', '"{n}","05/25/2026 6:{n} PM","9{n}","{k}.5"'),
    "long": table(
        "\t", "site\tparameter\ttime\tvalue\tunit", "A\tno2\t2026-05-14T{n}:00Z\t{n}\tppb"
    ),
    "epochs": table(",", "co2,pm25,epoch,pm10", "20{n},{k}.5,18000000{n},{n}"),
}


def damaged(line, separator, draw):
    """As loggers, cards and people damage a line, without making another true row of it."""
    cells = line.split(separator)
    cell, other = draw.randrange(len(cells)), draw.randrange(len(cells))
    place = draw.randrange(1, len(line))
    last_cell = line.rindex(separator)

    def with_cells(changed):
        return separator.join(changed.get(index, text) for index, text in enumerate(cells))

    return draw.choice(
        [
            separator.join(cells[:cell] + cells[cell + 1 :]),
            separator.join([*cells[:cell], "7", *cells[cell:]]),
            with_cells({cell: cells[cell] + separator}),
            line.replace('"', "")[:place] + separator + line.replace('"', "")[place:],
            line[: min(place, last_cell)],
            line[line.index(separator) + 1 :],
            line[: min(place, last_cell)] + line[: last_cell + 1] + separator + cells[-1],
            line + line,
            line.replace(separator, " "),
            line.replace(separator, "|"),
            with_cells({cell: '"' + cells[cell]}),
            with_cells({cell: '"', other: '"'}),
            with_cells({cell: "\0\0\0" + cells[cell]}),
            "\0" * 20,
            "ets Jul 29 2019 12:21:46 rst:0x1",
            "SD card error, retry 3",
        ]
    )


def readings(found):
    return {
        (name, time): value
        for each in found.values()
        for name in each.values
        for time, value in zip(each.times[name], each.values[name], strict=True)
        if math.isfinite(value)
        and name in ("co2", "co", "no2", "pm25", "pm10", "temperature", "rh")
    }


@pytest.mark.parametrize("name", GOOD)
def test_one_damaged_line_is_an_error_or_changes_no_other_value(devices, name):
    separator, lines = GOOD[name]
    whole = readings(devices("\n".join(lines) + "\n"))
    draw, outcomes = random.Random(name), set()
    for _ in range(TRIALS):
        number = draw.choice([1, len(lines) - 1, draw.randrange(1, len(lines))])
        before, after = lines[:number], lines[number + 1 :]
        text = "\n".join([*before, damaged(lines[number], separator, draw), *after])
        text += draw.choice(["", "\n"])
        try:
            found = readings(devices(text, skip_damaged=draw.random() < 0.3))
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        without = readings(devices("\n".join([*before, *after]) + "\n"))
        # Whatever is left of the damaged line is what it said before.
        assert without.items() <= found.items() <= whole.items(), text
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ditto-marks.csv", "line 4 has 5 cells under 6 headers"),
        ("sc-short-rows-pm.csv", "line 6 has 5 cells under 7 headers"),
    ],
)
def test_a_short_row_is_refused_with_its_line(refusal, name, cause):
    assert cause in refusal(FILES / name)


def test_short_rows_can_be_left_out(one):
    assert one(FILES / "sc-short-rows-pm.csv", skip_damaged=True).values["pm10"] == [19.2] * 10


def test_short_rows_are_refused_where_most_rows_are_short(refusal):
    rows = "".join(f"{1_800_000_000 + n},19.2,10.8\n" for n in range(5))
    assert "line 2 has 3 cells under 5 headers" in refusal("time,temp,rh,pm10,pm25\n" + rows)


@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize("cells", ['"stop,450,21', 'stop,450,"21', '",450,21'])
def test_a_quotation_mark_left_open_on_the_last_line_is_refused(refusal, cells, ending):
    text = f"time,note,co (ppm),temp\n1800000000,go,1,20\n1800000001,go,1,20\n1800000002,{cells}"
    assert 'line 4: a quotation mark (") is never closed' in refusal(text + ending)


def test_a_spare_separator_is_refused_where_it_could_hide_a_shift(refusal):
    text = "time,pm25,pm10,note\n1800000000,8.5,20,\n1800000001,8.5,20,\n1800000002,8,5,20,\n"
    assert "line 4 has 5 cells under 4 headers" in refusal(text)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("plain", ",2.5,22", ",2.5 ppb,22"),
        ("decimal commas", "0,42", "42"),
        ("decimal commas", "2026;06:12", "2026 06:12;06:12"),
    ],
)
def test_one_odd_cell_changes_no_unit_or_time_of_the_others(devices, name, old, new):
    _, lines = GOOD[name]
    odd = [*lines[:3], lines[3].replace(old, new), *lines[4:]]
    assert odd != lines
    found = readings(devices("\n".join(odd), skip_damaged=True))
    assert readings(devices("\n".join(lines[:3] + lines[4:]))).items() <= found.items()


def test_one_slipped_point_does_not_make_decimals_of_a_columns_thousands(refusal):
    rows = (f"{1_800_000_000 + n};{co2};1,5\n" for n, co2 in enumerate(["1.420", "14.30", "1.440"]))
    assert "--decimal" in refusal("time;co2 (ppm);pm25\n" + "".join(rows))


def test_a_cell_too_many_cannot_hide_among_spare_separators_far_down(one, refusal):
    rows = "".join(f"{1800000000 + n},2,20,\n" for n in range(50))
    text = f"time,co (ppm),temperature\n{rows}1800000050,4,5,20\n"
    assert "line 52 has a cell beyond the last header" in refusal(text)
    assert one(text, skip_damaged=True).values["temperature"] == [20] * 50
