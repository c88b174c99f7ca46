"""A simulated roadside site, and bundles trained on it."""

import pytest

from airsill_trainer.jobs import install
from airsill_trainer.jobs.train import train_model
from airsill_trainer.training.options import Method, TrainingOptions
from sites import recording, site


def trained(folder, model, **options):
    result = train_model(
        [recording(site())], TrainingOptions(target="pm25", **options), Method(model)
    )
    install.write(folder, result.files)
    return folder


@pytest.fixture(scope="session")
def estimator(tmp_path_factory):
    """Estimates pm25 from no2, temperature and the hour."""
    folder = tmp_path_factory.mktemp("bundles") / "now"
    return trained(folder, "mars", inputs=("no2", "temperature", "hour"))


@pytest.fixture(scope="session")
def forecaster(tmp_path_factory):
    """Forecasts pm25 two hours ahead, with `auto`."""
    return trained(tmp_path_factory.mktemp("bundles") / "ahead", "auto", horizon_s=7200.0)
