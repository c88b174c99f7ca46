import csv
import io
import json
import random
import tracemalloc
from datetime import UTC
from itertools import product

import pytest

from airsill.core.columns import LENGTH, SERVICE, describing, headers, to_columns
from airsill.core.intervals import gaps
from airsill.ingest.decoder import Decoder
from airsill.storage import csv_export, schema
from airsill_trainer import assess, read
from simulated import Box, Computer

START = 1_800_000_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    box = Box(folder, Computer(1_800_000_000.0))
    for _ in range(6):
        box.after(10, {"co": 7, "date": 20270115})
    box.stop()
    return folder


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--device buss", "Devices: bus."),
        ("--since 2027-02-01 --until 2027-01-01", "is not before"),
        ("--what refused --since 2027-02-01", "do not apply"),
        ("--out site.toml", "own files"),
        ("--out state/airsill.db", "own files"),
        ("--out state/airsill.db-wal", "own files"),
    ],
)
def test_a_slip_gives_a_message_and_no_empty_table(folder, airsill, options, message):
    assert message in airsill("export", "site.toml", *options.split(), cwd=folder, status=2).stderr


def test_a_field_cannot_take_the_name_of_the_date_column(folder, airsill):
    table = airsill("export", "site.toml", "--device", "bus", cwd=folder).stdout
    means, added = "co,date_,co_coverage,date__coverage", "co_peak,co_flags,off_duty,interval_s"
    assert table.startswith(f"date,device,{means},{added}\n2027-01-15 08:00:")


def test_a_field_cannot_take_the_name_of_an_added_column(tmp_path, airsill):
    box = Box(tmp_path, Computer(1_800_000_000.0))
    for _ in range(6):
        box.after(10, {"co": 7, "co_coverage": 5, "co_peak": 6, "co_peak_": 8, "interval_s": 9})
    box.stop()
    first, _, row, *_ = airsill("export", tmp_path / "site.toml").stdout.splitlines()
    cells = dict(zip(first.split(","), row.split(","), strict=True))
    assert len(cells) == len(row.split(","))
    own = [cells[name] for name in ("co_coverage_", "co_peak__", "co_peak_", "interval_s_")]
    assert own == ["5.0", "6.0", "8.0", "9.0"]
    assert [cells[name] for name in ("co_coverage", "co_peak", "interval_s")] == [
        "1.0",
        "7.0",
        "10.0",
    ]


def test_whatever_fields_are_called_each_has_a_header_that_no_reader_mistakes():
    stems = ("co", "no2", "co@rear", "lux", "date", "device", LENGTH, SERVICE)
    endings = ("", "_", "_coverage", "_peak", "_flags")
    pool = sorted({"".join(parts) for parts in product(stems, *[endings] * 3)} - {SERVICE})
    rng, reserved = random.Random(0), csv_export.RESERVED
    for stem in stems * 40:
        names = tuple(rng.sample([name for name in pool if name.startswith(stem)], 25))
        means = set(headers(names, reserved).values())
        air = gaps(0, 10, 1, names)
        air.mean[:], air.coverage[:], air.peak[:] = range(1000, 1025), 1, 2
        columns = to_columns(air, reserved)
        assert sorted(columns[header].item() for header in means) == list(range(1000, 1025))
        assert not {*reserved, SERVICE, LENGTH} & columns.keys()
        details = describing([*reserved, *columns, SERVICE, LENGTH])
        assert {header for header in means & details if "@" not in header} == set()


def record(folder, seconds, every_s, fields_at):
    """Runs an agent. `fields_at` gives each device's fields, so many seconds after the start."""
    box = Box(folder, Computer(START), 'clock = "system"')
    step_s = min(seconds, 600)
    for first in range(0, seconds, step_s):
        messages = [
            (f"sensors/{device}/air", json.dumps({"time": START + at} | fields).encode())
            for at in range(first, first + step_s, every_s)
            for device, fields in fields_at(at).items()
        ]
        box.after(step_s, *messages)
    box.stop()


def test_the_trainer_reads_back_fields_of_any_name(tmp_path, airsill):
    renamed = ["date", "date__coverage", "co_coverage", "no2_coverage", "co_peak_coverage"]
    renamed += ["co_flags", "interval_s", "interval_s_coverage"]
    plain = ["co", "hour", "status", "value", "parameter", "unit", "timestamp", "station", "Date"]
    plain += ["cloud_coverage", "шум", 'a,"b', "100%s"]
    fields = {name: 10 + place for place, name in enumerate(renamed + plain)}
    record(tmp_path, 60, 10, lambda at: {"100% bus": fields})
    airsill("export", "site.toml", "--out", "air.csv", cwd=tmp_path)
    row = read(tmp_path / "air.csv").iloc[1]
    assert (row["device"], row["co_coverage"], row["co_peak"]) == ("100% bus", 1, fields["co"])
    assert {name: row[name + "_" * (name in renamed)] for name in fields} == fields


def test_names_stay_apart_when_formulas_are_made_harmless(tmp_path, airsill):
    record(tmp_path, 30, 10, lambda at: {device: {"=a": 1, "'=a": 2} for device in ("-1", "'-1")})
    first, *rows = csv.reader(io.StringIO(airsill("export", tmp_path / "site.toml").stdout))
    assert first[2:4] == ["'=a", "''=a"]
    assert {row[1] for row in rows} == {"'-1", "''-1"}


def test_a_fleet_with_fields_of_its_own_is_exported_in_little_memory(tmp_path):
    def own(device):
        return {f"{'long_name_' * 5}{device}_{n}": 10 * device + n for n in range(5)}

    record(tmp_path, 30, 10, lambda at: {f"bus{n}": {"co": 2} | own(n) for n in range(40)})
    everything = csv_export.Selection(None, START, START + 60, lambda _: 10)
    with schema.reading(tmp_path / "state") as db, (tmp_path / "air.csv").open("w") as file:
        tracemalloc.start()
        csv_export.write(db, "air", everything, file, Decoder((), UTC, None))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    # A day of all 201 fields is 45 MB.
    assert peak_bytes < 15e6
    row = read(tmp_path / "air.csv").query("device == 'bus7'").iloc[0].dropna()
    means = {name: row[name] for name in row.index if name[-1].isdigit()}
    assert (means, row["co"]) == (own(7), 2)


def test_hourly_rows_are_never_within_where_the_agents_own_were_not(tmp_path, airsill):
    noise = random.Random(0).random

    def fields_at(at):
        minute = at % 3600 / 60
        return {
            "healthy": {"co2": 700 + 50 * noise()},
            "too-low": {"co2": (300 if minute < 20 else 700) + 9 * noise()},
            "inconsistent": {"pm1": (30 if minute < 20 else 2) + noise(), "pm25": 3 + noise()},
            "unresponsive": {"co2": (425 if minute < 40 else 900) + 9 * noise(), "passengers": 60},
            "across-the-hour": {"co2": (3000 if 5400 <= at < 9000 else 700) + 50 * noise()},
            "lost-while-high": {"co2": (4500 if 7200 <= at < 7800 else 700) + 50 * noise()}
            | ({"co2": None} if 7800 <= at < 10_200 else {}),
            "dead-in-service": {"ignition": int(minute < 20)}
            | ({"co": 2 + noise()} if minute < 8 else {}),
        }

    record(tmp_path, 5 * 3600, 30, fields_at)
    airsill("export", "site.toml", "--interval", "1h", "--out", "air.csv", cwd=tmp_path)

    def within(source):
        results = assess(tmp_path / source, until="2027-01-15 12:00").results
        found = results.query("verdict == 'within'")
        return set(zip(found["device"], found["quantity"], found["limit"], strict=True))

    assert {("healthy", "co2", 2500)} <= within("air.csv") <= within("state")
