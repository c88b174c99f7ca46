"""Neighbours, several horizons and probabilities: in the trainer, and live in an engine."""

import shutil

import numpy as np
import pandas as pd
import pytest
from msgspec import structs
from scipy.signal import lfilter
from scipy.stats import norm

from airsill.agent.onnx import load_bundle
from airsill.errors import InputError
from airsill.models.prediction import Prediction
from airsill.models.runner import ModelRunner, ModelSlot
from airsill_trainer import train
from airsill_trainer.jobs.studies import prepare
from airsill_trainer.training.options import Method, TrainingOptions
from rig import HOUR, T0, Rig
from sites import recording, site

LEVEL = 45
VALUES = ["predicted", "lower", "upper"]


def town(hours, seed):
    """Simulated air that passes `upwind` an hour before `kerb`, and `beside` at the same time."""
    rng = np.random.default_rng(seed)
    air = 30 * np.exp(lfilter([0.3], [1, -0.8], rng.normal(size=hours + 1)))
    index = site(hours, start="2026-01-01").index
    frames = [
        pd.DataFrame({"device": name, "pm25": pm25 * rng.lognormal(0, 0.05, hours)}, index)
        for name, pm25 in {"kerb": air[:-1], "upwind": air[1:], "beside": 2 * air[:-1]}.items()
    ]
    frames[0]["rh"] = (40 + air[:-1] / 5 * rng.lognormal(0, 0.2, hours)).clip(max=99)
    return pd.concat(frames)


def trained(folder, **options):
    asked = {"target": "pm25", "model": "mars", "station": "kerb", "neighbours": True}
    return train(town(900, 0), out=folder / "m", **asked, **options)


@pytest.fixture(scope="module")
def ahead(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("ahead"), horizon="3h,1h", above=LEVEL)


@pytest.fixture(scope="module")
def now(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("now"))


def errors(model, data):
    said = model.predict(data, station="kerb").set_index("time")
    said = said[said.horizon_s == HOUR] if "horizon_s" in said else said
    assert len(said) == 300
    return (said.predicted - town(300, 1).query("device == 'kerb'").pm25).abs().mean()


def test_a_forecast_sees_what_comes_from_upwind_and_goes_on_without_it(ahead):
    data = town(300, 1)
    alone = data.query("device == 'kerb'")
    persistence = alone.pm25.diff().abs().mean()
    assert errors(ahead, data) < 0.4 * persistence < errors(ahead, alone) < 1.1 * persistence
    assert "not in the data: beside, upwind." in " ".join(ahead.predict(alone).attrs["notes"])


def test_an_estimate_falls_back_on_its_own_inputs_when_its_neighbours_are_gone(now):
    data = town(300, 1)
    truth = data.query("device == 'kerb'").pm25
    data.loc[data.device == "kerb", "pm25"] = np.nan
    spread = (truth - truth.median()).abs().mean()
    alone = errors(now, data.query("device == 'kerb'"))
    assert errors(now, data) < 0.25 * spread < alone < 0.7 * spread


def test_a_model_is_for_its_station_and_not_for_a_neighbour(now):
    with pytest.raises(InputError, match="Choose it, as in station="):
        now.predict(town(60, 1))
    with pytest.raises(InputError, match="upwind is one of the model's neighbours"):
        now.predict(town(60, 1), station="upwind")


@pytest.mark.parametrize("kind", ["ahead", "now"])
def test_the_agent_equals_predict_with_a_late_neighbour_and_across_restarts(request, kind):
    model, data = request.getfixturevalue(kind), town(40, 1)
    hour = ((data.index - data.index[0]).total_seconds() // HOUR).to_numpy()
    data.loc[(data.device == "kerb") & (hour >= 28) & (hour < 33), "pm25"] = np.nan
    rig = Rig(profile="roadside", interval="10min")
    rig.models = [ModelSlot("m", model=load_bundle(model.folder))]
    rig.start()
    for step in range(43):
        # Each sends the mean of an hour that has ended, and `upwind` sends it two hours late.
        due = data[hour == step - 1 - 2 * (data.device == "upwind")]
        rig.now = T0 + step * HOUR
        for time, row in due.iterrows():
            at = time.timestamp() - T0
            rig.pipeline.feed([rig.message(at, duration=HOUR, **row.dropna())])
        rig.feed([], listening=True)
        rig.wait(900)
        if step in (15, 30):
            rig.restart()
    live = pd.DataFrame(map(structs.asdict, rig.collect().predictions))
    assert set(live.device) == {"kerb"}
    live = live.drop_duplicates(["horizon_s", "time"], keep="last").dropna(subset="predicted")
    expected = model.predict(data, station="kerb")
    columns = [*VALUES, "probability"] if kind == "ahead" else VALUES
    found = live.sort_values(["horizon_s", "time"])[columns].astype(float)
    np.testing.assert_allclose(found, expected[columns], rtol=1e-8)
    assert set(live.model) == ({"m", "m@3h"} if kind == "ahead" else {"m"})


def test_a_bundle_needs_the_graph_of_each_horizon(ahead, tmp_path):
    folder = shutil.copytree(ahead.folder, tmp_path / "m")
    (folder / "model-2.onnx").unlink()
    with pytest.raises(InputError, match=r"model-2\.onnx is missing"):
        load_bundle(folder)


def test_the_scores_of_warnings_are_those_of_predict(ahead):
    data, scores = town(900, 0), ahead.metrics["further"][0]["exceedance"]
    truth = data.query("device == 'kerb'").pm25
    said = ahead.predict(data, station="kerb").query("horizon_s == 10800").set_index("time")
    said = said.join(truth, how="inner")[ahead.metrics["further"][0]["test_start"] :]
    warned, passed = said.probability >= scores["warn_at"], said.pm25 > LEVEL
    counts = [(warned & passed).sum(), (~warned & passed).sum(), (warned & ~passed).sum()]
    assert list(scores["probability"].values()) == [*counts, counts[0] / sum(counts)]
    assert sum(band["rows"] for band in scores["reliability"]) == len(said)


def test_a_probability_is_true_and_foresees_peaks_that_the_predicted_value_misses(tmp_path):
    """Simulated: each hour's log level keeps 0.6 of the last one's, plus noise of sd 0.5."""
    logs = lfilter([0.5], [1, -0.6], np.random.default_rng(0).normal(size=3000))
    frame = pd.DataFrame({"pm25": 40 * np.exp(logs)}, site(3000).index)
    model = train(frame, target="pm25", model="mars", horizon="1h", above=90, out=tmp_path)
    exact = norm.sf(np.log(90 / 40), 0.6 * logs, 0.5)
    assert np.abs(model.predict(frame).probability - exact)[2250:].mean() < 0.035
    scores = model.metrics["exceedance"]
    assert scores["probability"]["hits"] > 2 * scores["predicted"]["hits"]
    assert scores["probability"]["csi"] > scores["persistence"]["csi"]


def test_a_level_far_below_the_smog_that_is_forecast_is_probably_passed(data, tmp_path):
    rows = pd.read_csv(data / "beijing-multisite/PRSA_Data_Wanliu_20130301-20170228.csv")
    times = pd.to_datetime(rows[["year", "month", "day", "hour"]], utc=True).rename("time")
    frame = pd.DataFrame({"pm25": rows["PM2.5"], "temperature": rows["TEMP"], "pm10": rows["PM10"]})
    summer, winter = (
        frame.set_axis(times).loc[span] for span in np.s_["2015-06":"2015-08", "2015-12"]
    )
    model = train(summer, target="pm25", model="mars", horizon="1h", above=100, out=tmp_path)
    said = model.predict(winter).set_index("time").join(winter).dropna()
    smog, clean = said[said.predicted > 250], said[said.predicted < 30]
    assert (smog.pm25 > 100).mean() > 0.98
    assert smog.probability.min() >= 0.9
    assert clean.probability.mean() < 0.05


@pytest.mark.parametrize(
    ("profile", "added", "level"),
    [("bus", -10, 20.5), ("bus", 10, 35.5), ("roadside", -20, 15), ("roadside", 20, None)],
)
def test_the_default_level_is_the_lowest_limit_with_rows_on_both_sides(profile, added, level):
    """The cabin pack has 20.5 and 35.5 µg/m³, and WHO's daily limit is 15."""
    frame = site(600).assign(pm25=lambda frame: (frame.pm25 + added).clip(lower=1))
    options = TrainingOptions(target="pm25", horizon_s=3600.0, profile=profile)
    task = prepare([recording(frame)], [], options, [Method("mars")])
    assert (task.level, bool(task.notes)) == (level, level is None)


def test_early_warning_expects_at_least_the_level_once_that_is_probable(ahead):
    model = load_bundle(ahead.folder)
    runner, warn_at = (
        ModelRunner("kerb", [ModelSlot("m", model=model)]),
        model.manifest.above.warn_at,
    )
    about = {"device": "kerb", "model": "m", "version": "", "quantity": "pm25", "unit": ""}
    said = [
        Prediction(**about, kind="forecast", time=T0, predicted=value, probability=probability)
        for value, probability in [(30, warn_at - 0.01), (30, warn_at), (80, 0.99)]
    ]
    assert runner.forecasts(said, "pm25").values.tolist() == [30, LEVEL, 80]
