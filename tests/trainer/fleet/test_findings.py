"""Faults that were put into a simulated fleet are named, and nothing else is."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import ttest_ind

from airsill_trainer import assess_fleet
from airsill_trainer.fleet.statistics import median_of_others
from other_fleet import Depot

SMALL = Depot(buses=6, days=12, hours=(7, 15), every_min=5, smoky_days=(4, 9))


def named(found):
    return {(one.device, one.kind) for one in found.findings.itertuples()}


def reasons(found):
    return {(one.device, one.kind): one.reason for one in found.unchecked.itertuples()}


@pytest.fixture(scope="module")
def troubled():
    faults = [(0, "leak", 7), (1, "filter", 0), (2, "damper", 7), (3, "co2-drift", 3)]
    faults += [(4, "co-drift", 4), (5, "pm25-zero", 3), (6, "co-stuck", 6), (7, "co2-silent", 6)]
    faults += [(8, "outdoor_pm25-stuck", 5)]
    return assess_fleet(replace(SMALL, buses=10, faults=faults).frame())


def test_each_fault_is_named_with_its_first_day_and_the_gravest_first(troubled):
    found = troubled.findings[["device", "kind", "since"]].to_numpy().tolist()
    assert found[:3] == [
        ["bus-0", "exhaust-leak", "2026-03-09"],
        ["bus-2", "ventilation", "2026-03-09"],
        ["bus-1", "filter", "2026-03-02"],
    ]
    drifts = troubled.findings[3:][["device", "kind", "quantity"]].to_numpy().tolist()
    assert sorted(drifts) == [["bus-3", "sensor-drift", "co2"], ["bus-4", "sensor-drift", "co"]]


def test_the_evidence_gives_the_size_of_the_fault(troubled):
    figures = troubled.findings["evidence"].str.extract(r"was ([\d.]+) .* where ([\d.]+) ")
    (co, usual_co), (air, usual_air), (pm, usual_pm) = figures[:3].astype(float).to_numpy()
    assert co - usual_co == approx(2, abs=0.4)
    assert (air / usual_air, pm / usual_pm) == approx((0.6, 1.5), rel=0.15)


def test_a_dead_sensor_is_named_and_never_looks_good(troubled):
    why, vehicles = reasons(troubled), troubled.vehicles.set_index("device")
    assert why["bus-5", "filter"] == "Its PM2.5 sensor is stuck."
    assert why["bus-6", "exhaust-leak"] == "Its CO sensor is stuck."
    assert why["bus-7", "ventilation"] == "Its CO2 sensor has gone silent."
    assert set(vehicles.loc["bus-5":"bus-7", "standing"]) == {"partly checked"}
    assert vehicles.loc["bus-9", "standing"] == "no finding"
    assert vehicles.loc["bus-5", "pm25_coverage"] == approx(3 / 12, abs=0.02)
    assert vehicles.loc["bus-5", ["pm25", "pm25_rank"]].isna().all()
    assert vehicles.loc["bus-3", ["co2", "co2_rank"]].isna().all()


@pytest.mark.parametrize("has", [("route",), ("gps",), ()])
def test_without_passengers_or_an_outside_sensor_only_the_faulty_buses_are_blamed(has):
    faults = [(0, "filter", 7), (1, "damper", 7), (2, "leak", 0)]
    found = assess_fleet(replace(SMALL, has=has, faults=faults).frame())
    assert named(found) == {
        ("bus-0", "filter"),
        ("bus-1", "ventilation"),
        ("bus-2", "exhaust-leak"),
    }


def test_a_bus_alone_on_a_dirty_and_crowded_route_is_not_blamed_and_not_cleared():
    routes = {"dirt": (2.5, 1, 1, 1), "crowding": (2.2, 1, 1, 1)}
    found = assess_fleet(replace(SMALL, has=("gps",), buses=4, **routes).frame())
    assert not named(found)
    assert "would not show" in reasons(found)["bus-0", "filter"]


def test_roadworks_are_not_blamed_on_the_buses_of_their_route():
    assert not named(assess_fleet(replace(SMALL, has=("route",), roadworks=(1, 6)).frame()))


def test_half_of_a_small_fleet_may_have_one_fault_from_the_start():
    faults = [(0, "damper", 0), (2, "damper", 0)]
    found = assess_fleet(replace(SMALL, buses=4, faults=faults).frame())
    assert named(found) == {("bus-0", "ventilation"), ("bus-2", "ventilation")}


def test_co_that_stays_high_when_parked_is_the_sensor_and_a_repaired_leak_is_gone():
    frame = replace(SMALL, hours=(7, 18)).frame()
    day, running = frame["time"].dt.day - 2, frame["time"].dt.hour < 14
    spoiled = {"bus-0": day >= 7, "bus-1": (day >= 7) & running, "bus-2": day.between(3, 7)}
    for device, rows in spoiled.items():
        frame.loc[rows & (frame["device"] == device), "co (ppm)"] += 2
    found = assess_fleet(frame.drop(columns=["lat", "lon"]).assign(ignition=running.astype(int)))
    assert named(found) == {("bus-0", "sensor-drift"), ("bus-1", "exhaust-leak")}


def test_a_sensor_that_gives_only_noise_is_no_fault_of_its_bus():
    frame = replace(SMALL, has=("route",)).frame()
    noise = np.random.default_rng(0).normal(0, 0.01, len(frame))
    dead = (frame["device"] == "bus-1") & (frame["time"].dt.day > 8)
    frame.loc[dead, ["pm25 (ug/m3)", "co2 (ppm)"]] = np.outer(1 + noise[dead], [40, 1200])
    found = assess_fleet(frame)
    assert not named(found)
    assert reasons(found)["bus-1", "filter"] == "Its PM2.5 sensor is stuck."
    assert reasons(found)["bus-1", "ventilation"] == "Its CO2 sensor is stuck."


def test_neither_a_roadside_box_nor_an_odd_first_day_is_blamed_and_a_slow_filter_is_named():
    frame = replace(SMALL, has=("gps",), smoky_days=()).frame()
    day, device = frame["time"].dt.day - 2, frame["device"]
    frame.loc[(device == "bus-0") & (day == 0), "pm25 (ug/m3)"] *= 0.4
    frame.loc[device == "bus-1", "pm25 (ug/m3)"] *= 1 + 0.12 * (day - 3).clip(0)
    frame.loc[device == "bus-2", ["lat", "lon"]] = 48, 11
    box = frame[device == "bus-2"].assign(device="kerb")
    box["co2 (ppm)"] = 410 + box["co2 (ppm)"] / 100
    box["co (ppm)"] += 3
    found = assess_fleet(pd.concat([frame, box], ignore_index=True))
    [finding] = found.findings.itertuples()
    assert finding.device == "bus-1"
    assert "cabin filter" in finding.advice
    assert "calibrate" in finding.advice
    assert found.vehicles["device"].tolist() == [f"bus-{number}" for number in range(6)]
    assert "fixed station" in found.notes.set_index("device").loc["kerb", "note"]


def test_a_leak_is_found_on_a_bus_that_has_another_route_each_day():
    frame = replace(SMALL, buses=4, has=(), dirt=(1,), faults=[(0, "leak", 7)]).frame()
    found = assess_fleet(frame.assign(route=frame["device"] + frame["time"].dt.day.astype(str)))
    assert named(found) == {("bus-0", "exhaust-leak")}


def test_a_gross_leak_needs_no_other_bus():
    frame = SMALL.bus(0)
    frame["co (ppm)"] += 20
    assert named(assess_fleet(frame)) == {("bus-0", "exhaust-leak")}


def test_new_filters_are_measured_against_the_rest_which_are_not_blamed(tmp_path):
    changed = range(5)
    rows = "".join(f"bus-{bus};08/03/2026;New filter\n" for bus in changed)
    (tmp_path / "work.csv").write_text(f"Vehicle;Date;What\n{rows}bus-77;13/03/2026;New filter\n")
    depot = replace(SMALL, buses=8, faults=[(bus, "new-filter", 6) for bus in changed])
    frame = depot.frame()
    found = assess_fleet(frame, changes=tmp_path / "work.csv")
    effects = found.changes.set_index("quantity")
    assert effects.loc["pm25", ["changed", "unchanged", "verdict"]].tolist() == [5, 3, "lower"]
    assert effects.loc["pm25", "percent"] == approx(-30, abs=5)
    # Student's test of each bus's own step, leaving out the day of the work.
    side = np.sign(frame["time"].dt.day - 8)
    levels = np.log(frame["pm25 (ug/m3)"]).groupby([frame["device"], side]).mean().unstack()
    steps = levels[1] - levels[-1]
    interval = ttest_ind(steps[:5], steps[5:]).confidence_interval()
    assert effects.loc["pm25", ["low", "high"]].tolist() == approx(
        100 * np.expm1(interval), abs=0.5
    )
    assert effects.loc["co", "verdict"] == "no clear change"
    assert not named(found)
    assert "no such vehicle" in found.notes.set_index("device").loc["bus-77", "note"]


def test_the_median_of_the_others_is_that_of_each_row_left_out():
    rng = np.random.default_rng(0)
    values, counted = rng.normal(size=(6, 50)), rng.random((6, 50)) < 0.7
    values[rng.random(values.shape) < 0.3] = np.nan
    table = pd.DataFrame(values).where(counted)
    expected = [table.drop(row).median().where(table.drop(row).count() >= 2) for row in range(6)]
    np.testing.assert_allclose(median_of_others(values, counted, fewest=2), expected)
