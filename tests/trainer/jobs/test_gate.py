"""Only a model that beats doing nothing on later data replaces another, or runs."""

import json
import shutil

import numpy as np
import pytest

from airsill import config
from airsill.agent.bundles import Bundles
from airsill.agent.onnx import load_bundle
from airsill_trainer import train
from airsill_trainer.jobs.install import install
from airsill_trainer.jobs.train import train_model
from airsill_trainer.training.options import Method, TrainingOptions
from sites import recording, site, write


def files_of(frame, **options):
    asked = TrainingOptions(target="pm25", **options)
    return train_model([recording(frame)], asked, Method("mars")).files


def manifest_of(files):
    return json.loads(files["manifest.json"])


def law_reversed():
    """In the last quarter PM2.5 falls as NO2 rises, so what was learnt before misleads."""
    frame = site(400)
    frame.iloc[300:, 0] = 75 - frame.pm25.iloc[300:].clip(upper=70)
    return frame


@pytest.fixture(scope="module")
def unfit():
    return files_of(law_reversed())


def agent_models(folder):
    (folder / "site.toml").write_text('[mqtt]\nurl = "mqtt://127.0.0.1"\n[[models]]\npath = "m"')
    return Bundles(config.load(folder / "site.toml"))


def test_an_unfit_model_leaves_the_fit_one_in_place_unless_forced(airsill, tmp_path, estimator):
    out = shutil.copytree(estimator, tmp_path / "m")
    file = write(law_reversed(), tmp_path / "site.csv")
    command = ("train", file, "--target", "pm25", "--model", "mars", "--out", out)
    done = airsill(*command, status=1)
    assert done.stdout.splitlines()[-1].startswith("Do not deploy mars: on later data")
    assert "keeps its bundle" in done.stderr
    for name in ("manifest.json", "model.onnx", "report.html"):
        assert (out / name).read_bytes() == (estimator / name).read_bytes()
    assert "Do not deploy mars" in (out / "rejected/report.html").read_text()

    forced = train(file, target="pm25", model="mars", out=out, force=True)
    assert (forced.folder, forced.metrics["deploy"]) == (out, False)
    version = agent_models(tmp_path).slots[0].status().version
    assert version == load_bundle(out).manifest.version != load_bundle(estimator).manifest.version


def test_an_agent_starts_without_an_unfit_model_and_keeps_a_fit_one(tmp_path, estimator, unfit):
    assert install(tmp_path / "m", unfit) == ""
    models = agent_models(tmp_path)
    assert not models.slots[0].status().running
    assert "Do not deploy mars" in models.slots[0].status().reason

    shutil.copytree(estimator, tmp_path / "m", dirs_exist_ok=True)
    models.refresh()
    for name, content in unfit.items():
        (tmp_path / "m" / name).write_bytes(content)
    models.refresh()
    for running in (models, agent_models(tmp_path)):
        assert running.slots[0].status().version == load_bundle(estimator).manifest.version


def test_a_fit_model_does_not_replace_one_that_did_better_on_the_same_rows(tmp_path, estimator):
    poorer = files_of(site(), inputs=("no2", "hour"))
    assert manifest_of(poorer)["verdict"]["deploy"]
    out = shutil.copytree(estimator, tmp_path / "m")
    assert "did better on the same test rows" in install(out, poorer)
    assert load_bundle(out).manifest == load_bundle(estimator).manifest
    # Errors on other rows say nothing of which is better.
    assert install(out, files_of(site(400, seed=3), inputs=("no2", "hour"))) == ""


def test_a_random_split_cannot_hide_that_a_model_fails_later():
    assert not manifest_of(files_of(law_reversed(), split="random"))["verdict"]["deploy"]


def test_a_model_of_noise_is_unfit_although_its_correction_follows_the_sensor():
    frame = site(600)
    frame["pm25"] = 200 + np.random.default_rng(0).normal(0, 2, 600).cumsum()
    assert not manifest_of(files_of(frame))["verdict"]["deploy"]


@pytest.mark.parametrize("options", [{"horizon": "1h"}, {"input_set": "td"}])
def test_a_model_of_noise_is_unfit_although_it_beats_the_earlier_reading(tmp_path, options):
    frame = site(1200)[["pm25"]].assign(pm25=np.random.default_rng(0).lognormal(3, 0.8, 1200))
    gate = train(frame, target="pm25", model="mars", out=tmp_path, **options).metrics["gate"]
    assert gate["mae"] < 0.85 * frame.pm25.diff().abs()[900:].mean()
    assert (gate["deploy"], gate["baseline"]) == (False, "giving the usual value")


def test_a_forecast_is_judged_against_no_change(forecaster):
    gate = json.loads((forecaster / "metrics.json").read_text())["gate"]
    expected = site().pm25.diff(2).abs()[-374:].mean()
    assert (gate["deploy"], gate["baseline_mae"]) == (True, pytest.approx(expected))


@pytest.mark.parametrize("options", [{}, {"horizon_s": 3600.0, "above": 40.0}])
def test_widths_thresholds_and_corrections_owe_nothing_to_the_test_rows(options):
    frame, spoilt = site(400), site(400)
    spoilt.iloc[305:, 0] *= np.random.default_rng(0).uniform(0.5, 1.5, 95)
    ours, theirs = (manifest_of(files_of(each, **options)) for each in (frame, spoilt))
    assert ours["verdict"]["error"] < theirs["verdict"]["error"]
    for key in ("calibration", "correction", "above", "sha256"):
        assert ours[key] == theirs[key]


@pytest.mark.parametrize("above", [None, 35.5])
def test_a_probability_that_misses_later_peaks_is_left_out_or_fails_its_model(above):
    """In training 35.5 is passed in lone hours at random, and later in long spells."""
    frame = site(1200)
    frame["pm25"] = 27 + 5 * np.sin(frame.index.hour * np.pi / 12) + frame.no2 / 30
    frame.iloc[np.random.default_rng(0).choice(700, 25, replace=False), 0] = 36
    frame.iloc[1000:1030, 0] += 15
    asked = TrainingOptions(target="pm25", horizon_s=6 * 3600.0, above=above, inputs=("hour",))
    result = train_model([recording(frame)], asked, Method("mars"))
    if above:
        assert "warnings of values above 35.5 µg/m³ are no better" in result.summary["verdict"]
    else:
        assert manifest_of(result.files)["above"] is None
        assert result.summary["notes"][0].startswith("It gives no probability of passing 35.5")
    assert result.summary["deploy"] == (above is None)
