"""`airsill fleet`: its sources, its summary, its rankings and its files."""

import csv
import json
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from airsill.core.intervals import Intervals
from airsill.engine.records import Air, HistoryPiece
from airsill.errors import InputError
from airsill.outputs import influx_points
from airsill.storage.store import Store
from airsill_trainer import assess_fleet
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.fleet.review import FleetRequest
from airsill_trainer.jobs.fleet import review_in
from other_fleet import FIRST_DAY, Depot
from report_pages import pictures, text
from servers import HTTP

DEPOT = Depot(buses=4, days=8, hours=(7, 13), every_min=1, faults=[(0, "leak", 4)])
FORMULA, TAG = "=1+1", "<b>9</b>"


@pytest.fixture(scope="module")
def frame():
    frame = DEPOT.frame().replace({"device": {"bus-0": FORMULA}, "route": {"Line 2": TAG}})
    frame.loc[frame["device"] == "bus-3", ["lat", "lon"]] = np.nan
    return pd.concat([frame, frame[["time"]][:5].assign(device="bus-8")])


@pytest.fixture(scope="module")
def run(frame, airsill, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    frame.to_csv(folder / "all.csv", index=False)
    (folder / "bus-9.csv").write_text("time,co2\n")
    options = ["--out", folder / "out", "--json", "--timezone", "Asia/Kolkata"]
    return folder / "out", json.loads(airsill("fleet", folder, *options).stdout)


def test_json_and_csv_name_the_finding_and_a_name_stays_text(run):
    out, document = run
    [finding] = document["findings"]
    assert [finding[key] for key in ("device", "kind", "since")] == [
        FORMULA,
        "exhaust-leak",
        "2026-03-06",
    ]
    with (out / "findings.csv").open() as file:
        assert list(csv.DictReader(file)) == [finding | {"device": f"'{FORMULA}"}]
    assert f"\n'{FORMULA},repair," in (out / "vehicles.csv").read_text()


def test_rankings_are_the_means_of_the_readings_by_local_time(run, frame):
    frame = frame[frame["device"] != "bus-8"]
    local = frame["time"].dt.tz_convert("Asia/Kolkata").dt
    frame = frame.assign(weekday=local.day_of_week + 1, hour=local.hour)
    for name, keys in {
        "vehicles": "device",
        "routes": "route",
        "hours": ["weekday", "hour"],
    }.items():
        expected = frame.groupby(keys)["pm25 (ug/m3)"].mean()
        found = pd.DataFrame(run[1][name]).set_index(keys).loc[expected.index]
        np.testing.assert_allclose(found["pm25"], expected, rtol=0.02)
        assert found["pm25_rank"].idxmin() == expected.idxmax()
        assert found["pm25_coverage"].mean() == approx(1, abs=0.03)


def test_the_report_opens_with_the_work_list_and_names_what_is_missing(run):
    page = run[0] / "report.html"
    words = text(page)
    assert re.search(r"1 of 6 vehicles needs the workshop Work list .* =1\+1 Exhaust leak", words)
    assert "bus-8 and bus-9 Exhaust, ventilation and filter It has no readings" in words
    assert "bus-3: It gives no positions" in words
    assert TAG in words
    assert TAG not in page.read_text()
    assert "=1+1: Exhaust leak, against time" in pictures(page)


def summarised(out, *sources, until=None, **options):
    """How many portions were read, and each vehicle's CO."""
    said = []
    request = FleetRequest(jobs=1, until=until)
    found = review_in(out, sources, FileOptions(**options), request, lambda s, _: said.append(s))
    made = int(re.search(r"made: (\d+)", " ".join(said))[1])
    return made, found.vehicles.set_index("device")["co"].round(1).to_dict()


def write_day(path, day, level):
    times = FIRST_DAY + pd.to_timedelta(day * 1440 + np.arange(0, 120), unit="min")
    path.parent.mkdir(exist_ok=True, parents=True)
    pd.DataFrame({"time": times, "co (ppm)": level + np.resize([-0.1, 0.1], 120)}).to_csv(
        path, index=False
    )


def test_a_file_is_read_again_only_if_it_or_its_summary_has_changed(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out [1]"
    write_day(data / "a" / "2026-03-02.csv", 0, 1)
    write_day(data / "b_2026-03-02.csv", 0, 5)
    assert summarised(out, data) == (2, {"a": 1, "b": 5})
    write_day(data / "a" / "2026-03-03.csv", 1, 3)
    assert summarised(out, data) == (1, {"a": 2, "b": 5})
    write_day(data / "b_2026-03-02.csv", 0, 17)
    assert summarised(out, data, until=date(2026, 3, 3)) == (1, {"a": 1, "b": 17})
    first, *others = (out / "summary" / "slots").iterdir()
    assert len(others) == 2
    first.write_bytes(first.read_bytes()[:100])
    assert summarised(out, data) == (1, {"a": 2, "b": 17})
    assert summarised(out, data, units={"co": "ppb"}) == (3, {"a": 0, "b": 0})


def stored_day(day, level):
    mean = level + np.resize([-0.1, 0.1], (120, 1))
    start = FIRST_DAY.timestamp() + day * 86400 + 3600
    return Intervals(start, 60, ("co",), mean, np.ones((120, 1)), mean, np.zeros((120, 1), "i2"))


@pytest.mark.parametrize("kind", ["state", "influx"])
def test_a_stored_day_is_read_again_only_if_it_was_revised(kind, tmp_path, request):
    if kind == "state":
        source = tmp_path / "state"
        source.mkdir()
        store = Store(source, 10**9)
    else:
        influx = request.getfixturevalue("influx")
        influx.query("CREATE DATABASE depot")
        source = f"{influx.url}/depot"

    def add(device, day, level):
        air = stored_day(day, level)
        if kind == "state":
            store.add_history([HistoryPiece(device, air)])
            store.commit(checkpoint=True)
        else:
            lines = influx_points.air(Air(device, air, np.ones(len(air), bool), ()))
            HTTP.open(f"{influx.url}/write?db=depot&precision=ms", lines).close()

    add("a", 0, 1)
    add("o'bus", 0, 5)
    assert summarised(tmp_path, source) == (2, {"a": 1, "o'bus": 5})
    add("a", 3, 3)
    assert summarised(tmp_path, source) == (1, {"a": 2, "o'bus": 5})
    add("a", 0, 7)
    assert summarised(tmp_path, source) == (1, {"a": 5, "o'bus": 5})


def test_dask_workers_make_the_same_summary_which_ends_with_the_readings(tmp_path):
    import distributed

    write_day(tmp_path / "a.csv", 22 / 24, 4)
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(1, **local) as cluster:
        found = assess_fleet(tmp_path / "a.csv", scheduler=cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count
    assert found.vehicles["co"].tolist() == [approx(4, abs=0.01)]
    assert found.vehicles[["days", "hours"]].to_numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ("vehicle,date,what\na,soon,filter\n", {}, 'line 2: "date" is "soon"'),
        ("vehicle,what\na,filter\n", {}, 'needs one header "date"'),
        ("vehicle,date,what\n", {"since": "2026-04-01"}, "Check `since`, `until`"),
    ],
)
def test_bad_input_says_where_and_what(tmp_path, changes, options, message):
    write_day(tmp_path / "a.csv", 0, 4)
    (tmp_path / "changes.csv").write_text(changes)
    with pytest.raises(InputError, match=message):
        assess_fleet(tmp_path, changes=tmp_path / "changes.csv", **options)
