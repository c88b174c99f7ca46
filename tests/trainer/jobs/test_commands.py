import json
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

from airsill.agent.onnx import load_bundle
from airsill_trainer.jobs import install
from servers import free_port
from sites import site, write

BUNDLE = ["manifest.json", "metrics.json", "model.onnx", "report.html"]


def test_train_and_predict_agree_in_the_files_unit_and_zone(airsill, tmp_path):
    frame = site(400).tz_localize(None)
    frame["pm25"] /= 1000
    file, out = write(frame, tmp_path / "site.csv"), tmp_path / "model"
    options = ("--unit", "pm25=mg/m3", "--timezone", "Asia/Kolkata")
    done = airsill(
        "train", file, "--target", "pm25", "--model", "gart", "--out", out, "--json", *options
    )
    metrics = json.loads(done.stdout)
    assert "Evolving" in done.stderr
    assert sorted(path.name for path in out.iterdir()) == BUNDLE
    assert metrics["models"].keys() == {"gart", "gart (pure GA)"}

    # The papers' scores are of the model alone, which has no sensor to learn from.
    frame.assign(pm25=np.nan).pipe(write, file)
    airsill("predict", out, file, "--out", tmp_path / "p.csv", *options)
    said = pd.read_csv(tmp_path / "p.csv")
    assert list(said) == ["time", "predicted", "lower", "upper", "in_training", "beyond_range"]
    assert said.time[0] == "2026-03-01T00:00:00+05:30"
    assert said.in_training.tolist() == [True] * 300 + [False] * 100
    errors = said.predicted[-100:].to_numpy() - frame.pm25[-100:]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(metrics["test"]["rmse"])
    assert metrics["test"]["rmse"] < 0.003


def test_compare_scores_every_input_set_and_baseline_on_the_same_rows(airsill, tmp_path):
    done = airsill(
        "compare",
        write(site(400), tmp_path / "site.csv"),
        "--target",
        "pm25",
        "--models",
        "mars",
        "--input-sets",
        "rt,pdg,td",
        "--split",
        "monthly",
        "--cross-validate",
        "--plain",
        "--out",
        tmp_path,
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["models"].keys() == {"mars-rt", "mars-pdg", "mars-td"}
    assert metrics["baselines"].keys() == {"mean", "persistence", "linear", "gradient boosting"}
    assert metrics["dropped_rows"] == {"an input is missing": 3}
    assert len(metrics["models"]["mars-rt"]["cross_validation"]["folds"]) == 3
    # The simulated law is linear, so the honest verdict is against the model.
    assert metrics["best"] == "linear"
    assert "The linear baseline" in done.stdout


def test_bad_input_ends_with_a_message_and_writes_nothing(airsill, tmp_path, estimator):
    file, out = write(site(99).drop(columns="no2"), tmp_path / "site.csv"), tmp_path / "out"
    for arguments, message in [
        (("train", file, "--target", "pm25", "--horizon", "soon"), "not a duration"),
        (("predict", tmp_path, file), "Name a folder that `airsill train` wrote"),
        (("predict", estimator, file), "no2 is missing"),
    ]:
        assert message in airsill(*arguments, "--out", out, status=2).stderr
        assert not out.exists()


@pytest.mark.parametrize("text", ['{"name": "a web app"}', '[{"Config": "an image"}]'])
def test_a_bad_folder_is_refused_before_any_work(airsill, tmp_path, text):
    file, theirs = write(site(99), tmp_path / "site.csv"), tmp_path / "manifest.json"
    theirs.write_text(text)
    for out, message in [(tmp_path, "no model's"), (file / "model", "cannot be written")]:
        done = airsill("train", file, "--target", "pm25", "--out", out, status=2)
        assert message in done.stderr
        assert "Reading" not in done.stderr
    assert theirs.read_text() == text


def test_a_bundle_may_be_trained_over_even_if_damaged(tmp_path, estimator):
    (tmp_path / "manifest.json").write_bytes((estimator / "manifest.json").read_bytes()[:99])
    (tmp_path / "notes.txt").write_text("mine")
    for _ in range(2):
        install.check_folder(tmp_path)
        install.write(tmp_path, {name: (estimator / name).read_bytes() for name in BUNDLE})
    assert load_bundle(tmp_path).manifest == load_bundle(estimator).manifest
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_predict_does_not_overwrite_an_agents_store(airsill, tmp_path, estimator):
    done = airsill("predict", estimator, tmp_path, "--out", tmp_path / "airsill.db", status=2)
    assert "would overwrite" in done.stderr


def test_predict_does_not_overwrite_what_it_reads(airsill, tmp_path, estimator):
    file = write(site(9), tmp_path / "site.csv")
    before = file.read_bytes()
    done = airsill("predict", estimator, file, "--out", file, status=2)
    assert "would overwrite" in done.stderr
    assert file.read_bytes() == before


def train_fleet(airsill, folder, sites, *options, status=0):
    frames = [frame.assign(device=name) for name, frame in sites.items()]
    done = airsill(
        "train-fleet",
        write(pd.concat(frames), folder / "fleet.csv"),
        "--target",
        "pm25",
        "--model",
        "mars",
        "--out",
        folder / "models",
        "--json",
        *options,
        status=status,
    )
    return {each["device"]: each["state"] for each in json.loads(done.stdout)["bundles"]}


def test_a_fleet_run_outlasts_a_bad_device_and_resumes(airsill, tmp_path):
    sites = {name: site(150, seed) for seed, name in enumerate(["a", "b", "c"])} | {"d": site(9)}
    states = train_fleet(airsill, tmp_path, sites, "--jobs", 2, status=2)
    assert states == {"a": "trained", "b": "trained", "c": "trained", "d": "failed"}
    # An interruption leaves a bundle without its manifest, which is written last.
    (tmp_path / "models/b/pm25/manifest.json").unlink()
    sites |= {"c": site(160), "d": site(150)}
    states = train_fleet(airsill, tmp_path, sites, "--jobs", 1)
    assert states == {"a": "kept", "b": "trained", "c": "trained", "d": "trained"}


@pytest.fixture
def scheduler(tmp_path):
    """A Dask scheduler and two workers, each a process of its own, all on loopback."""
    port = free_port()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", f"tcp://127.0.0.1:{port}", "--nthreads", "1", "--no-nanny"]
    with ExitStack() as stack:
        for command in (["scheduler", "--port", str(port)], worker, worker):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *local], cwd=tmp_path
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        yield f"tcp://127.0.0.1:{port}"


def test_a_dask_cluster_trains_the_same_bundles(airsill, tmp_path, scheduler):
    import distributed

    sites = {"a": site(150, 1), "b": site(150, 2)}
    with distributed.Client(scheduler) as client:
        client.wait_for_workers(2, 60)
        assert set(train_fleet(airsill, tmp_path, sites, "--scheduler", scheduler).values()) == {
            "trained"
        }
        worked = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(worked.values()) >= 2
    remote = (tmp_path / "models").rename(tmp_path / "remote")
    train_fleet(airsill, tmp_path, sites, "--jobs", 1)
    for name in sites:
        ours, theirs = (load_bundle(top / name / "pm25") for top in (tmp_path / "models", remote))
        assert ours.manifest == theirs.manifest
