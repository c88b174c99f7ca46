"""Estimates beyond their training range, while their sensor is out, and the notices on them."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from airsill import Engine, Reading
from airsill.agent.onnx import load_bundle
from airsill.models.runner import ModelSlot
from airsill_sim.demo.setup import BUS
from airsill_sim.fleet import Fleet
from airsill_sim.history import write_history
from airsill_sim.physics.devices import START
from airsill_trainer import train
from sites import site

UNITS = {"units": {"no2": "ppb"}}


def two_boxes(hours, highest, seed=0):
    """PM2.5 is 1.2 times that of another box, which goes from 5 to `highest`."""
    rng = np.random.default_rng(seed)
    other = np.exp(rng.uniform(np.log(5), np.log(highest), hours))
    return pd.DataFrame(
        {"pm25": 1.2 * other * rng.lognormal(0, 0.1, hours), "other": other}, site(hours).index
    )


@pytest.mark.parametrize("model", ["auto", "mars-svr", "gart"])
def test_an_estimate_follows_a_peak_that_training_never_saw(tmp_path, model):
    trained = train(two_boxes(300, 100), target="pm25", model=model, out=tmp_path)
    later = two_boxes(300, 400, seed=1)
    said = trained.predict(later.drop(columns="pm25")).set_index("time").join(later)
    peak, usual = said[said.other > 200], said[said.other.between(20, 90)]
    assert (len(said), peak.beyond_range.all(), usual.beyond_range.any()) == (300, True, False)
    np.testing.assert_allclose(peak.predicted, 1.2 * peak.other, rtol=0.12)
    assert peak.pm25.between(peak.lower, peak.upper).mean() >= 0.9
    widths = [((one.upper - one.lower) / one.predicted).mean() for one in (peak, usual)]
    assert widths[0] > 1.3 * widths[1]


def test_a_model_of_august_follows_the_autumn_smog_in_beijing(data, tmp_path):
    def pm25(station):
        file = data / f"beijing-multisite/PRSA_Data_{station}_20130301-20170228.csv"
        rows = pd.read_csv(file)
        return rows["PM2.5"].set_axis(
            pd.to_datetime(rows[["year", "month", "day", "hour"]], utc=True)
        )

    frame = pd.DataFrame({"pm25": pm25("Dongsi"), "other": pm25("Aotizhongxin")}).rename_axis(
        "time"
    )
    august, autumn = frame.loc["2016-08"], frame.loc["2016-09":"2016-11"]
    model = train(august, target="pm25", model="gart", out=tmp_path)
    said = model.predict(autumn).set_index("time").join(autumn).dropna()
    smog = said[said.other > august.other.max()]
    assert smog.pm25.mean() > august.pm25.max()
    assert smog.predicted.mean() == pytest.approx(smog.pm25.mean(), rel=0.1)
    assert smog.pm25.between(smog.lower, smog.upper).mean() > 0.8


def test_a_plain_estimate_that_is_held_to_its_range_says_so(tmp_path):
    trained = train(two_boxes(300, 100), target="pm25", model="mars", plain=True, out=tmp_path)
    said = trained.predict(two_boxes(50, 100).assign(other=np.linspace(110, 180, 50)))
    assert said.predicted.nunique() == 1
    assert said.beyond_range.all()
    assert '"at least"' in said.attrs["notes"][-1]


def with_hidden_source(hours, seed):
    """A source that no input shows scales PM2.5, and comes and goes over days."""
    frame, noise = site(hours, seed), np.random.default_rng(seed + 9).normal(size=hours)
    return frame.assign(pm25=frame.pm25 * np.exp(lfilter([0.03], [1, -0.99], noise)))


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    out = tmp_path_factory.mktemp("corrected")
    inputs = "no2,temperature,hour"
    frame = with_hidden_source(1500, 0)
    return train(frame, target="pm25", model="mars", inputs=inputs, out=out, **UNITS)


def predictions(model, frame):
    return model.predict(frame, **UNITS).set_index("time")


def test_a_virtual_sensor_starts_from_the_error_it_had_when_the_sensor_died(corrected):
    truth = with_hidden_source(1200, 5)
    out = np.arange(1200) % 48 >= 36
    said = predictions(corrected, truth.assign(pm25=truth.pm25.mask(out)))
    alone = predictions(corrected, truth.drop(columns="pm25"))
    errors = [(one.predicted - truth.pm25)[out].abs().mean() for one in (said, alone)]
    assert errors[0] < 0.6 * errors[1]
    assert 0.85 < truth.pm25.between(said.lower, said.upper)[out].mean() < 0.99
    widths = ((said.upper - said.lower) / said.predicted).to_numpy().reshape(-1, 48).mean(axis=0)
    assert widths[47] > 1.2 * widths[36]


def test_a_corrected_estimate_never_reads_its_own_interval(corrected):
    frame = with_hidden_source(60, 5)
    whole = predictions(corrected, frame)
    for value in (900, np.nan):
        changed = frame.copy()
        changed.iloc[-2, 0] = value
        said = predictions(corrected, changed)
        assert said[:-1].equals(whole[:-1])
        assert said.predicted.iloc[-1] != whole.predicted.iloc[-1]


def test_a_sensor_that_reads_zero_before_it_dies_does_not_teach_clean_air(corrected):
    frame = site(120, 5)
    truth = frame.pm25.copy()
    frame.iloc[100:106, 0], frame.iloc[106:, 0] = 0, np.nan
    assert (predictions(corrected, frame).predicted / truth)[106:].min() > 0.8


def test_drift_is_noticed_although_the_correction_follows_it(corrected):
    frame = site(900, 5)
    frame["pm25"] *= np.linspace(1, 4, 900)
    said = corrected.predict(frame, **UNITS)
    assert (said.predicted.to_numpy() / frame.pm25)[-100:].mean() == pytest.approx(1, abs=0.1)
    assert "Drift notices: 1" in " ".join(said.attrs["notes"])


def test_sound_sensors_on_other_and_fuller_buses_raise_no_drift_notice(tmp_path):
    days = {"boxes": 0, "start": START, "seconds": 6 * 86400, "period_s": 10}
    write_history(Fleet(buses=1, **days), tmp_path / "past", 300.0)
    write_history(Fleet(buses=2, crowding=2.0, seed=4, **days), tmp_path / "later", 300.0)
    for horizon in ("0s", "15min"):
        past, out = tmp_path / "past/bus-1.csv", tmp_path / horizon
        model = train(past, target="co2", model="gart", horizon=horizon, out=out)
        assert model.metrics["deploy"]
        for file in (tmp_path / "later").iterdir():
            assert "Drift" not in " ".join(model.predict(file).attrs["notes"])


def test_a_spell_of_weather_is_no_drift_but_a_lasting_error_is(tmp_path):
    write_history(BUS, tmp_path / "past", 300.0)
    model = train(tmp_path / "past/bus-1.csv", target="co2", model="gart", out=tmp_path / "model")
    write_history(Fleet(seed=12, seconds=14 * 86400, period_s=10), tmp_path, 300.0)
    sound = pd.read_csv(tmp_path / "bus-1.csv")
    assert "Drift" not in " ".join(model.predict(sound).attrs["notes"])
    for gain in (0.6, 1.6):
        drifting = sound.copy()
        # It drifts through the first week, and stays there through the second.
        drifting["co2 (ppm)"] *= np.interp(sound.index, [0, len(sound) / 2], [1, gain])
        assert "Drift notices" in " ".join(model.predict(drifting).attrs["notes"])


def test_a_model_that_abstains_in_strange_air_raises_one_notice(estimator):
    frame = site(30, seed=5)
    frame.iloc[5:8, 1], frame.iloc[12:22, 1] = np.nan, 900 + np.arange(10)
    engine = Engine(
        "roadside", interval="10min", models=[ModelSlot("m", model=load_bundle(estimator))]
    )
    alerts = []
    for time, row in frame.resample("10min").ffill().iterrows():
        values = (row + time.minute / 100).dropna().to_dict()
        engine.add(Reading("kerb", "air", time.timestamp(), values))
        alerts += engine.tick(time.timestamp()).alerts
    opened, closed = (each for each in alerts if each.cause == "abstaining")
    assert opened.message.startswith("Model m gives no PM2.5 values: no2 is far outside")
    assert (opened.start, closed.end) == (frame.index[13].timestamp(), frame.index[23].timestamp())
