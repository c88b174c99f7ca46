"""Loading bundles, replacing them, and doing without onnxruntime."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from msgspec import structs

from airsill import config
from airsill.agent.bundles import Bundles
from airsill.agent.onnx import load_bundle
from airsill.errors import InputError
from airsill.intervals.averaging import to_intervals
from airsill.models import manifest
from airsill.models.runner import ModelRunner
from sites import block, site


def settings_in(folder, top="", model=""):
    (folder / "site.toml").write_text(
        f'{top}\n[mqtt]\nurl = "mqtt://127.0.0.1"\n[[models]]\npath = "pm25"\n{model}'
    )
    return config.load(folder / "site.toml")


@pytest.fixture
def deployed(tmp_path, estimator):
    return shutil.copytree(estimator, tmp_path / "pm25")


def versions(models):
    grid = to_intervals([block(site(3))], 3600)
    return {each.version for each in ModelRunner("site", models.slots).step(grid, grid.start)[0]}


def version_of(folder):
    return json.loads((folder / "manifest.json").read_text())["version"]


def edit(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def reissue(folder, **fields):
    """A change with checksums to match, as a faulty trainer would write it."""
    about = structs.replace(load_bundle(folder).manifest, **fields)
    (folder / "manifest.json").write_bytes(manifest.encode(about))


def wrong_answers(folder):
    vectors = load_bundle(folder).manifest.vectors
    reissue(folder, vectors=[structs.replace(v, predicted=v.predicted + 0.01) for v in vectors])


def no_graph(folder):
    reissue(folder, sha256=hashlib.sha256(b"text").hexdigest())
    (folder / "model.onnx").write_bytes(b"text")


FAULTS = {
    "model.onnx does not match its checksum": lambda f: os.truncate(f / "model.onnx", 100),
    "manifest.json does not match its checksum": lambda f: edit(f, horizon_s=3600),
    "manifest.json is not valid": lambda f: os.truncate(f / "manifest.json", 100),
    "format 3, newer than": lambda f: edit(f, format=3, features="of another kind"),
    "misses its test vectors": wrong_answers,
    "onnxruntime cannot run model.onnx": no_graph,
    "over 64 MiB": lambda f: os.truncate(f / "model.onnx", 2**27),
    "No such file": shutil.rmtree,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_bundle_is_refused_and_the_old_one_runs_on(tmp_path, deployed, estimator, message):
    models = Bundles(settings_in(tmp_path))
    FAULTS[message](deployed)
    models.refresh()
    status = models.slots[0].status()
    assert status.running
    assert message in status.reason
    assert versions(models) == {version_of(estimator)}
    with pytest.raises(InputError, match=message):
        load_bundle(deployed)


def test_a_new_bundle_takes_over_without_a_restart(tmp_path, deployed, estimator, forecaster):
    models = Bundles(settings_in(tmp_path))
    assert versions(models) == {version_of(estimator)}
    for name in ("model.onnx", "manifest.json"):
        shutil.copy(forecaster / name, deployed)
        models.refresh()
    assert versions(models) == {version_of(forecaster)} != {version_of(estimator)}
    assert models.slots[0].status().reason == ""


def test_a_bad_bundle_stops_a_first_start_but_no_later_one(tmp_path, deployed, estimator):
    settings = settings_in(tmp_path)
    Bundles(settings).refresh()
    os.truncate(deployed / "model.onnx", 100)
    assert versions(Bundles(settings)) == {version_of(estimator)}
    shutil.rmtree(settings.state_dir)
    with pytest.raises(InputError, match=r"pm25: model\.onnx does not match"):
        Bundles(settings)


def test_a_model_must_fit_the_interval_of_every_device_that_its_patterns_can_name(
    tmp_path, deployed
):
    def load(pattern):
        roadside = '[[devices]]\nnames = ["kerb-*"]\nprofile = "roadside"'
        return Bundles(settings_in(tmp_path, roadside, f'devices = ["{pattern}"]'))

    reissue(deployed, interval_s=10.0)
    for pattern in ("bus-*", "k"):
        assert load(pattern).slots[0].status().running
    for pattern in ("kerb-1", "kerb-1?", "k*", "*-1"):
        with pytest.raises(InputError, match="cannot be made from the agent's of 1min"):
            load(pattern)


def test_a_model_finer_than_the_agents_interval_is_refused(tmp_path, deployed):
    reissue(deployed, interval_s=10.0)
    with pytest.raises(
        InputError, match="intervals of 10s cannot be made from the agent's of 1min"
    ):
        Bundles(settings_in(tmp_path, 'interval = "1min"'))


STATUS = """
import pathlib, sys
from airsill import config
from airsill.agent.bundles import Bundles
(models := Bundles(config.load(pathlib.Path(sys.argv[1])))).refresh()
print([slot.status() for slot in models.slots], "onnxruntime" in sys.modules)
"""


@pytest.mark.parametrize(
    ("stub", "reason"),
    [
        ("raise ModuleNotFoundError('no onnxruntime here')", "no onnxruntime here"),
        ("import signal; signal.raise_signal(signal.SIGILL)", "Illegal instruction"),
    ],
)
def test_a_missing_or_crashing_runtime_is_survived_and_explained(tmp_path, deployed, stub, reason):
    settings_in(tmp_path)
    (tmp_path / "onnxruntime.py").write_text(stub)
    printed = subprocess.check_output(
        [sys.executable, "-c", STATUS, tmp_path / "site.toml"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        cwd=tmp_path,
        text=True,
    )
    assert "running=False" in printed
    assert reason in printed


def test_the_runtime_is_not_imported_without_a_model(tmp_path):
    (tmp_path / "site.toml").write_text('[mqtt]\nurl = "mqtt://127.0.0.1"')
    command = [sys.executable, "-c", STATUS, tmp_path / "site.toml"]
    assert subprocess.check_output(command, text=True) == "[] False\n"
