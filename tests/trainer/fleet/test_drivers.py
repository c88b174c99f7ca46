"""Drivers' exposure, against worked numbers, and where their names may appear."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

from airsill_trainer import assess, assess_fleet
from airsill_trainer.commands.fleet import fleet

ROSTER = """Driver,Vehicle,Route,From,To
Ann Quux,bus-1,12,2027-01-15 06:00,2027-01-15 10:00
Ann Quux,bus-2,7,2027-01-15 15:00,2027-01-15 19:00
=Bob Quux,bus-1,12,2027-01-15 10:00,2027-01-15 12:00
=Bob Quux,bus-9,12,2027-01-15 12:00,2027-01-15 18:00
Cy Quux,bus-1,12,2027-01-15 20:00,2027-01-16 00:00
Cy Quux,bus-2,7,2027-01-15 21:00,2027-01-15 22:00
Di Quux,bus-2,7,2027-01-15 18:30,2027-01-15 20:00
Ed Quux,bus-9,7,2027-01-15 06:00,2027-01-15 07:00
Ann Quux,bus-1,12,2027-03-01 06:00,2027-03-01 10:00
"""


def bus(name, co, start="2027-01-15 05:00", hours=19):
    """`co` is by hour of the day, and None is silence. The times are local, without a zone."""
    times = pd.date_range(start, periods=120 * hours, freq="30s")
    wobble = np.random.default_rng(0).normal(0, 0.05, len(times))
    levels = np.array([co.get(hour, 2) for hour in times.hour], float)
    return pd.DataFrame({"time": times, "device": name, "co (ppm)": levels + wobble}).dropna()


def run(*words):
    return CliRunner().invoke(fleet, [*map(str, words), "--jobs=1"], catch_exceptions=False)


def naming_a_driver(out, done):
    files = [path for path in out.rglob("*") if path.is_file()]
    shown = {path.name: path.read_bytes() for path in files}
    shown |= {p.name: pd.read_parquet(p).to_csv().encode() for p in files if p.suffix == ".parquet"}
    shown["terminal"] = done.stdout_bytes + done.stderr_bytes
    return [name for name, content in shown.items() if b"Quux" in content]


@pytest.fixture(scope="module")
def rostered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers")
    one = bus("bus-1", dict.fromkeys(range(6, 10), 60) | {15: 150})
    two = bus("bus-2", dict.fromkeys(range(15, 19), 30) | {6: 150, 21: 6})
    two.loc[two["time"] == "2027-01-15 16:00", "co (ppm)"] = 250
    pd.concat([one, two]).assign(driver="Zed Quux").to_csv(folder / "buses.csv", index=False)
    (folder / "roster.csv").write_text(ROSTER)
    options = "--roster", folder / "roster.csv", "--timezone=Europe/Helsinki", "--guidelines=niosh"
    done = run(folder, "--out", folder / "out", "--json", *options)
    return folder / "out", done, pd.read_csv(folder / "out" / "drivers.csv", index_col="driver")


def test_a_split_shift_on_two_buses_adds_up_without_the_break(rostered):
    ann = rostered[2].loc["Ann Quux"]
    assert (ann["start"], ann["vehicles"]) == ("2027-01-15 06:00:00+02:00", "bus-1; bus-2")
    assert (ann["hours"], ann["coverage"], ann["verdict"], ann["peak"]) == (8, 1, "exceeded", 250)
    assert ann["twa_8h"] == approx((4 * 60 + 4 * 30 + 220 / 120) / 8, abs=0.02)
    assert ann["worst_15min"] == approx(60, abs=0.1)
    assert ann["exceeded"].count("niosh:co:") == 2


def test_time_that_was_not_measured_is_no_clean_air(rostered):
    bob, ed = rostered[2].loc["'=Bob Quux"], rostered[2].loc["Ed Quux"]
    assert (bob["coverage"], bob["verdict"], pd.isna(bob["twa_8h"])) == (0.25, "unknown", True)
    assert (bob["twa_8h_at_least"], bob["mean"]) == approx((0.5, 2), abs=0.01)
    assert (ed["coverage"], ed["verdict"], pd.isna(ed["mean"])) == (0, "unknown", True)


def test_a_short_shift_is_judged_and_of_two_buses_at_once_the_worse_counts(rostered):
    cy = rostered[2].loc["Cy Quux"]
    assert (cy["hours"], cy["verdict"]) == (4, "within")
    assert cy["twa_8h"] == approx((3 * 2 + 6) / 8, abs=0.01)


def test_a_stuck_sensor_clears_no_driver():
    rows = bus("bus-1", {}, hours=8).assign(driver="Ann Quux")
    rows.loc[60:, "co (ppm)"] = 1.37
    [shift] = assess_fleet(rows, drivers=True).drivers.itertuples()
    assert (shift.verdict, shift.coverage < 0.1, pd.isna(shift.twa_8h)) == ("unknown", True, True)


def test_the_rosters_faults_are_named_by_line_and_its_routes_are_ranked(rostered):
    out = rostered[0]
    page = (out / "report.html").read_text()
    assert "bus-9:</b> The roster names it, but the data has no such vehicle: lines 5, 9." in page
    assert (
        "bus-2:</b> Its duties overlap in the roster, and each counts in full: lines 3, 8." in page
    )
    assert "The roster overlaps: lines 6, 7." in page
    routes = pd.read_csv(out / "routes.csv", index_col="route")
    assert routes["hours"].to_dict() == {12: 10, 7: 6}


def test_names_are_only_in_the_file_that_was_asked_for(rostered):
    out, done, table = rostered
    assert naming_a_driver(out, done) == ["drivers.csv"]
    assert (len(table), "Zed Quux" in table.index) == (5, False)
    assert (out / "drivers.csv").stat().st_mode & 0o077 == 0


def test_drivers_in_the_data_are_judged_only_when_asked_and_go_home_at_night(tmp_path):
    days = [bus("bus-1", {7: 40}, f"2027-01-{day} 06:00", 8) for day in (15, 16)]
    text = pd.concat(days).assign(driver="Ann Quux").to_csv(index=False).splitlines()
    # A note quotes a cell that is no number.
    text[5] = text[5].rsplit(",", 2)[0] + ",Ann Quux,Ann Quux"
    (tmp_path / "bus.csv").write_text("\n".join(text))
    done = run(tmp_path / "bus.csv", "--out", tmp_path / "out")
    assert naming_a_driver(tmp_path / "out", done) == []
    assert "name in column" in (tmp_path / "out" / "report.html").read_text()
    table = assess_fleet(tmp_path / "bus.csv", drivers=True).drivers
    assert table["hours"].tolist() == approx([8, 8], abs=0.03)
    alone = assess(pd.read_csv(io.StringIO(days[1].to_csv(index=False))), "niosh").results
    assert table["twa_8h"][1] == approx(alone.set_index("kind")["value"]["twa"], abs=0.01)
    assert table["twa_8h"][1] == approx((40 + 7 * 2) / 8, abs=0.02)
