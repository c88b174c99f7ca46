"""Models as the agent runs them."""

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from airsill.agent.onnx import load_bundle
from airsill.alerts import drift
from airsill.alerts.state import DeviceAlerts
from airsill.core.resample import join
from airsill.engine.snapshot import SavedAlert, SavedModel
from airsill.errors import InputError
from airsill.intervals.averaging import to_intervals
from airsill.models.runner import ModelRunner, ModelSlot, history_needed_s
from airsill_trainer.jobs import install, predict
from airsill_trainer.jobs.predict import predict_recording
from airsill_trainer.jobs.train import train_model
from airsill_trainer.training.design_matrix import build_matrix
from airsill_trainer.training.options import Method, TrainingOptions
from rig import HOUR, Rig
from sites import block, recording, site, with_gaps

VALUES = ["predicted", "lower", "upper"]


def frame_of(predictions):
    """By the time predicted. A later prediction replaces an earlier one."""
    frame = pd.DataFrame(map(structs.asdict, predictions)).drop_duplicates("time", keep="last")
    return frame.set_index(pd.to_datetime(frame["time"], unit="s", utc=True))


def live(folder, frame, interval_s=3600, batch=None, restarts=False):
    """What the agent says, if it has only the history that it asked for."""
    slots = [ModelSlot("m", model=load_bundle(folder))]
    runner, grid = ModelRunner("site", slots), to_intervals([block(frame)], interval_s)
    predictions, episodes, batch, alert = [], [], batch or len(grid), DeviceAlerts()
    for since in grid.times[::batch].tolist():
        history = grid.between(since - history_needed_s(slots), since + batch * interval_s)
        said, errors = runner.step(history, since)
        predictions += said
        for rule in (rule for one in errors for rule in drift.rules("site", one)):
            episodes += alert.follow(rule, lambda episode: episode)
        if restarts:
            saved = map(SavedModel.of, runner.states.values())
            runner = ModelRunner("site", slots, [one.load("site", "m") for one in saved])
            alert = DeviceAlerts({n: SavedAlert.of(one).load() for n, one in alert.states.items()})
    assert slots[0].status().running
    return frame_of(predictions), episodes


def offline(folder, frame):
    return frame_of(predict_recording(load_bundle(folder), "m", recording(frame)).predictions)


@pytest.mark.parametrize("kind", ["estimator", "forecaster"])
@pytest.mark.parametrize(
    ("interval_s", "batch", "restarts"), [(3600, 1, True), (3600, 37, False), (600, 5, True)]
)
def test_the_agent_equals_predict_on_a_gappy_series(request, kind, interval_s, batch, restarts):
    folder, frame = request.getfixturevalue(kind), with_gaps(site(400, seed=5))
    said = live(folder, frame, interval_s, batch, restarts)[0].dropna(subset="predicted")
    expected = offline(folder, frame)
    assert len(expected) > 220
    pd.testing.assert_frame_equal(said[VALUES], expected[VALUES], rtol=1e-8)


@pytest.mark.parametrize("kind", ["estimator", "forecaster"])
def test_predict_says_the_same_however_the_file_is_cut_into_stretches(request, kind, monkeypatch):
    model, frame = load_bundle(request.getfixturevalue(kind)), with_gaps(site(600, seed=5))
    frame.iloc[350:, 0] *= 2
    whole = predict_recording(model, "m", recording(frame))
    monkeypatch.setattr(predict, "ROWS_PER_STEP", 37)
    cut = predict_recording(model, "m", recording(frame))
    pd.testing.assert_frame_equal(frame_of(cut.predictions), frame_of(whole.predictions), rtol=1e-9)
    assert (len(cut.predictions), cut.notes) == (len(whole.predictions), whole.notes)
    assert "No prediction for" in cut.notes[0]


def test_the_agent_computes_the_rows_that_the_trainer_does(forecaster):
    frame = with_gaps(site(1500, seed=5))
    table = build_matrix([recording(frame)], TrainingOptions(target="pm25", horizon_s=7200))
    said = live(forecaster, frame, batch=50)[0].set_index("time")["predicted"]
    expected = load_bundle(forecaster).run(table.X)["predicted"]
    np.testing.assert_allclose(said[table.times], expected, rtol=1e-9)


def test_no_forecast_changes_when_later_data_is_removed(forecaster):
    frame = with_gaps(site(400, seed=5))
    whole = offline(forecaster, frame)
    for rows in (30, 120, 201, 290):
        part = offline(forecaster, frame[:rows])
        assert part.index[-1] > frame.index[rows - 1]
        pd.testing.assert_frame_equal(part[VALUES], whole[VALUES][: len(part)], rtol=1e-12)


def test_an_estimate_and_its_interval_owe_nothing_to_the_value_estimated(estimator):
    frame, changed = site(60, seed=5), site(60, seed=5)
    changed.iloc[-1, 0] = 900
    assert offline(estimator, frame)[VALUES].equals(offline(estimator, changed)[VALUES])


@pytest.mark.parametrize("kind", ["estimator", "forecaster"])
def test_a_late_reading_gives_what_a_punctual_one_would(request, kind):
    folder, frame = request.getfixturevalue(kind), site(60, seed=5)
    models, predictions = ModelRunner("site", [ModelSlot("m", model=load_bundle(folder))]), []
    for rows in range(4, 61):
        lacking = frame[:rows].copy()
        lacking.iloc[-2:, 1] = np.nan
        for known in (lacking, frame[:rows]):
            grid = to_intervals([block(known)], 3600)
            since = grid.start if rows == 4 else grid.end - 7200
            predictions += models.step(grid, since)[0]
    said = frame_of(predictions)[VALUES].astype(float).sort_index()
    pd.testing.assert_frame_equal(said, offline(folder, frame)[VALUES], rtol=1e-9)


@pytest.mark.parametrize("kind", ["estimator", "forecaster"])
@pytest.mark.parametrize("noise", [0, 8])
def test_intervals_cover_nine_in_ten_even_when_the_errors_grow(request, kind, noise):
    frame = site(2000, seed=6)
    frame["pm25"] = (frame.pm25 + np.random.default_rng(0).normal(0, noise, 2000)).clip(lower=1)
    said = offline(request.getfixturevalue(kind), frame).join(frame, how="inner")
    assert 0.87 < said.pm25.between(said.lower, said.upper).mean() < 0.93
    assert said.lower.min() >= 0


def test_the_backlog_after_an_outage_is_predicted_in_full(forecaster):
    frame, models = (
        site(100, seed=5),
        ModelRunner("site", [ModelSlot("m", model=load_bundle(forecaster))]),
    )
    whole = to_intervals([block(frame)], 3600)
    silent = join([whole.rows(0, 30)], end=whole.end)
    said = models.step(silent, silent.start)[0] + models.step(whole, whole.times[30])[0]
    pd.testing.assert_frame_equal(frame_of(said)[VALUES], offline(forecaster, frame)[VALUES])


def test_a_forecast_beats_persistence_and_goes_on_without_its_other_inputs(forecaster):
    frame = site(600, seed=7)
    persistence = frame.pm25.diff(2).abs().mean()
    for given, gain in ((frame, 0.8), (frame[["pm25"]], 0.95)):
        said = offline(forecaster, given)
        assert len(said) == 600
        assert (said.predicted - frame.pm25).abs().mean() < gain * persistence


def test_daily_means_do_not_pass_for_hourly_data(estimator, forecaster):
    daily = recording(site(240).resample("D").mean(), period_s=86400.0)
    assert "intervals of 1h" in " ".join(
        predict_recording(load_bundle(estimator), "m", daily).notes
    )
    with pytest.raises(InputError, match="intervals of 1h"):
        predict_recording(load_bundle(forecaster), "m", daily)


def test_a_level_that_training_never_saw_is_named(tmp_path):
    wet, frame = np.arange(100) % 3 == 0, site(100)
    known = frame.assign(pm25=frame.pm25 - 9 * wet, **{"sky:wet": wet, "sky:dry": ~wet})
    result = train_model([recording(known)], TrainingOptions(target="pm25"), Method("mars"))
    install.write(tmp_path, result.files)
    result = predict_recording(
        load_bundle(tmp_path), "m", recording(frame[:9].assign(**{"sky:fog": 1}))
    )
    assert len(result.predictions) == 9
    assert "Not seen in training, so taken as none of the known levels: sky:fog." in result.notes


def test_a_model_abstains_once_and_says_why(estimator, forecaster):
    frame = site(60, seed=5)
    frame.iloc[10:15, 1], frame.iloc[20:25, 1], frame.iloc[30:35, 0] = np.nan, 5000, np.nan
    far = "no2 is far outside the range that the model was trained on"
    for folder, reasons in (
        (estimator, ["no2 is missing or stale", far]),
        (forecaster, [far, "pm25 is missing or stale"]),
    ):
        said, _ = live(folder, frame, batch=1)
        assert said.reason[said.predicted.isna()].tolist() == reasons
        assert said.predicted.count() == 50


def test_an_estimate_stands_in_for_a_dead_sensor_and_says_so(estimator):
    truth = site(200, seed=5)
    frame = truth.copy()
    frame.iloc[20:90, 0] = np.nan
    said, _ = live(estimator, frame)
    assert said.virtual.tolist() == frame.pm25.isna().tolist()
    assert said.observed[said.virtual].isna().all()
    assert (said.predicted - truth.pm25)[said.virtual].abs().mean() < 2


def test_drift_raises_one_notice_that_survives_restarts_and_clears(estimator):
    frame = site(1200, seed=5)
    assert live(estimator, frame)[1] == []
    frame.iloc[100, 0] = 5000
    frame.iloc[400:600, 0] *= 1.4
    opened, closed = live(estimator, frame, batch=7, restarts=True)[1]
    assert (opened.cause, opened.state, closed.id) == ("drift", "firing", opened.id)
    assert frame.index[400].timestamp() < opened.start < frame.index[460].timestamp()
    assert closed.end > frame.index[600].timestamp()


@pytest.mark.parametrize("devices", [None, ("kerb",), ("bus",)])
def test_a_model_taken_from_a_device_leaves_no_notice_or_prediction(estimator, devices):
    model, frame = load_bundle(estimator), site(80, seed=5)
    frame["pm25"] *= 2
    rig = Rig(interval="10min")
    rig.models = [ModelSlot("m", model=model)]
    rig.start()
    columns = {name: lambda at, name=name: frame[name].iloc[at // HOUR] for name in frame}
    rig.series(0, 80 * HOUR, HOUR, duration=HOUR, **columns)
    rig.wait(60)
    [opened] = rig.alerts("drift")
    assert opened in rig.view.alerts
    rig.models = [ModelSlot("m", devices=devices, model=model)] if devices else []
    for _ in range(2):
        rig.restart()
        later = [(each.id, each.state) for each in rig.alerts("drift")[1:]]
        assert later == ([] if devices == ("bus",) else [(opened.id, "resolved")])
        assert bool(rig.engine._devices["bus"].snapshot().models) == (devices == ("bus",))


def test_predictions_go_on_after_the_clock_is_set_back(estimator):
    models = ModelRunner("site", [ModelSlot("m", model=load_bundle(estimator))])
    for start in ("2036-03-01", "2026-03-01"):
        grid = to_intervals([block(site(50, start=start))], 3600)
        assert len(models.step(grid, grid.start)[0]) == 50


def test_a_model_runs_only_for_its_devices(estimator):
    slots = [ModelSlot("m", devices=("kerb", "gate-*"), model=load_bundle(estimator))]
    grid = to_intervals([block(site(5))], 3600)
    names = ("kerb", "gate-2", "kerb-2", "bus")
    said = [ModelRunner(name, slots).step(grid, grid.start)[0] for name in names]
    assert list(map(len, said)) == [5, 5, 0, 0]


def test_a_failing_model_is_stopped_and_the_others_go_on(estimator):
    broken, sound = load_bundle(estimator), load_bundle(estimator)
    broken.run = lambda rows: 1 / 0
    models = ModelRunner(
        "site", [ModelSlot("broken", model=broken), ModelSlot("sound", model=sound)]
    )
    grid = to_intervals([block(site(5))], 3600)
    assert {each.model for each in models.step(grid, grid.start)[0]} == {"sound"}
    assert [(each.running, each.reason) for each in map(ModelSlot.status, models.slots)] == [
        (False, "the model failed: division by zero"),
        (True, ""),
    ]
