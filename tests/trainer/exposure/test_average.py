"""`average` against means worked out by hand and by pandas."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

from airsill.errors import InputError
from airsill_trainer import assess, average
from airsill_trainer.commands.average import average as command


def minutes(count, **columns):
    times = pd.date_range("2026-03-02", periods=count, freq="1min", tz="UTC")
    return pd.DataFrame({"time": times, "device": "bus"} | columns)


def test_means_and_coverage_match_pandas_for_each_device():
    rng = np.random.default_rng(0)
    rows = pd.concat(
        minutes(3000, co2=rng.uniform(500, 900, 3000), device=d) for d in ("=a", "007")
    )
    rows = rows[rng.random(len(rows)) > 0.2].reset_index(drop=True)
    found = average(rows, "1h", stamp="start").set_index(["device", "date"]).sort_index()
    hours = rows.groupby("device").resample("1h", on="time").co2
    assert list(found.index) == list(hours.mean().index)
    assert found.co2.to_numpy() == approx(hours.mean().to_numpy())
    assert found.co2_coverage.to_numpy() == approx(hours.count().to_numpy() / 60, abs=1e-4)


def test_readings_are_weighted_by_time_and_wind_as_a_vector():
    rows = minutes(61, co2=600.0, wind_direction=[350, 20] * 30 + [350])
    burst = pd.date_range("2026-03-02 00:30", periods=6, freq="10s", tz="UTC")
    rows = pd.concat([rows.drop(30), minutes(6, co2=1200.0, wind_direction=350).assign(time=burst)])
    first = average(rows.sort_values("time")).iloc[0]
    assert (first.co2, first.wind_direction) == (approx(610), approx(5))


def test_the_file_keeps_a_peak_and_no_drivers_name(tmp_path):
    co = np.random.default_rng(0).uniform(1, 2, 180)
    co[70] = 250
    rows = minutes(180, **{"co (ppm)": co}, driver=["Ann", "Bob"] * 90, route="12A")
    rows.to_csv(tmp_path / "bus.csv", index=False)
    words = [str(tmp_path / "bus.csv"), "--interval", "1h", "--out", str(tmp_path / "means.csv")]
    CliRunner().invoke(command, words, catch_exceptions=False)
    text = (tmp_path / "means.csv").read_text()
    assert text.startswith("date,device,co,co_coverage,co_peak,co_flags,off_duty,interval_s,route")
    assert (text.count(",12A\n"), "Ann" in text) == (4, False)
    results = assess(tmp_path / "means.csv", "niosh").results.set_index("window")
    assert (results.verdict["ceiling"], results.value["ceiling"]) == ("exceeded", 250)
    with pytest.raises(InputError, match="would overwrite"):
        CliRunner().invoke(command, [*words[:-1], words[0]], catch_exceptions=False)


@pytest.mark.parametrize(("interval", "said"), [("7h", "divide a day"), ("10s", "means over 1min")])
def test_an_interval_that_cannot_be_made_is_refused(interval, said):
    with pytest.raises(InputError, match=said):
        average(minutes(100, co2=np.arange(100) * 3 + 500), interval, stamp="start")
