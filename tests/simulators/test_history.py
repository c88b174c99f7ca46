import json

import numpy as np
import pandas as pd
import pytest

from airsill.errors import InputError
from airsill_sim.faults import Fault
from airsill_sim.fleet import Fleet
from airsill_sim.history import write_history
from airsill_sim.physics.devices import bus
from airsill_trainer import assess

# Kadiyala et al. (2013). The trainer makes their calendar and background variables itself.
BUS_PAPER = {
    "co2",
    "co",
    "no",
    "so2",
    "pn03_04",
    "pn04_05",
    "pm1",
    "pm25",
    "temperature",
    "rh",
    "sky_cover",
    "visibility",
    "outdoor_temperature",
    "outdoor_rh",
    "wind_speed",
    "weather:rain",
    "precipitation",
    "passengers",
    "light_vehicles",
    "heavy_vehicles",
    "ventilation:idle_open",
    "ventilation:idle_closed",
    "ventilation:running",
    "outdoor_pm25",
}


def test_a_historys_minute_means_do_not_show_that_a_ceiling_was_kept(tmp_path):
    write_history(Fleet(seed=2, seconds=86400), tmp_path, 60)
    results = assess(tmp_path / "bus-1.csv", guidelines=["niosh"]).results
    ceiling = results[(results["quantity"] == "co") & (results["window"] == "ceiling")]
    assert list(ceiling["verdict"]) == ["unknown"]


def test_a_history_holds_the_hourly_means_of_the_readings(tmp_path):
    write_history(Fleet(seed=2, seconds=3 * 86400), tmp_path, 3600)
    found = pd.read_csv(tmp_path / "bus-1.csv", index_col="time", parse_dates=True)
    found.columns = [heading.split(" (")[0] for heading in found.columns]
    assert set(found.columns) > BUS_PAPER
    for block in bus(seed=2).run(3 * 86400).blocks:
        times = pd.to_datetime(block.times, unit="s", utc=True)
        hours = pd.DataFrame(block.values, times, list(block.names)).resample("1h").mean()
        hours = hours.drop(columns="wind_direction", errors="ignore")
        assert list(found.index) == list(hours.index)
        np.testing.assert_allclose(found[hours.columns], hours, 1e-7, 1e-9)
    np.testing.assert_allclose(found["ventilation:idle_open"], found.doors)


def test_train_reads_a_history_with_no_option(airsill, tmp_path):
    options = "--roadside 0 --duration 30d --period 30s --start 2025-03-03"
    airsill("simulate", "--history", tmp_path, *options.split())
    options = ["--target", "co2", "--model", "mars", "--out", tmp_path / "model", "--json"]
    summary = json.loads(airsill("train", tmp_path / "bus-1.csv", *options).stdout)
    assert sum(summary["rows"].values()) == 720
    assert summary["models"]["mars"]["test"]["corr"] > 0.8


@pytest.mark.parametrize(
    ("fleet", "interval_s", "advice"),
    [
        (Fleet(seconds=7200), 45, "multiple of the slowest sensor's period, 30s"),
        (Fleet(seconds=600), 3600, "no longer than the run"),
        (Fleet(seconds=7200, faults=(Fault("stuck"),)), 3600, "means, not messages"),
    ],
)
def test_a_history_that_cannot_be_made_is_refused(tmp_path, fleet, interval_s, advice):
    with pytest.raises(InputError, match=advice):
        write_history(fleet, tmp_path, interval_s)
