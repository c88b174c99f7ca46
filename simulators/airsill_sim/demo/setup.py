"""What the demo writes before it starts: history, trained models and the agent's settings."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from airsill.core.time import DAY_S
from airsill.errors import InputError
from airsill.storage.lock import is_held
from airsill_sim.faults import Fault
from airsill_sim.fleet import Fleet
from airsill_sim.history import write_history
from airsill_sim.physics.devices import START
from airsill_trainer.datasets.reader import read_recordings
from airsill_trainer.jobs import install
from airsill_trainer.jobs.train import train_model
from airsill_trainer.reports.model_terminal import shown_progress
from airsill_trainer.training.options import Method, TrainingOptions

SETTINGS = "demo.toml"
MADE = ("history", "models", "state", "fleet")
# A model forecasts only what it has seen, so the bus's past has a crowd every seven hours.
CROWDS = tuple(Fault("crowd", after_s=n * 7 * 3600.0, lasting_s=5400) for n in range(34))
BUS = Fleet(start=START - 10 * DAY_S, seconds=10 * DAY_S, period_s=10, faults=CROWDS)
BOX = Fleet(buses=0, boxes=1, start=START - 28 * DAY_S, seconds=28 * DAY_S, period_s=50)
BUS_INPUTS = ("passengers", "doors", "speed", "rh")
BOX_INPUTS = ("wind_speed", "wind_direction", "temperature", "no2", "co")
# Per model: whose history it learns from, in means of how many seconds, and what it predicts.
MODELS = {
    "gart": (BUS, 300.0, TrainingOptions(target="co2", horizon_s=600.0, inputs=BUS_INPUTS)),
    "mars-svr": (BOX, 600.0, TrainingOptions(target="so2", inputs=BOX_INPUTS)),
}
BANNER = "# Written by `airsill demo`, which replaces it and its folders on each run.\n"
TEMPLATE = """\
profile = "bus"
device = "demo (simulated data)"
clock = "system"
ventilation_demand = "simulated"

[mqtt]
url = "mqtt://{broker}"

[web]
listen = "{web}"

[[devices]]
names = ["roadside-*"]
profile = "roadside"

[[models]]
path = "models/co2-gart"
devices = ["bus-1", "bus-2", "bus-3"]

[[models]]
path = "models/so2-mars-svr"
devices = ["roadside-1"]
"""


def claim(folder: Path) -> None:
    """Clear away an earlier demo. Nobody else's files are touched."""
    settings = folder / SETTINGS
    ours = settings.is_file() and settings.read_bytes().startswith(BANNER.encode())
    present = [folder / name for name in (*MADE, SETTINGS) if (folder / name).exists()]
    if present and not ours:
        raise InputError(f"{present[0]} was not made by the demo. Choose another --out.")
    if is_held(folder / "state"):
        raise InputError(f"An agent is running in {folder}. Stop it, or choose another --out.")
    for path in present:
        if path != settings:
            shutil.rmtree(path)
    folder.mkdir(parents=True, exist_ok=True)
    settings.write_text(BANNER)


def write_settings(folder: Path, broker: str, web: str) -> Path:
    (folder / SETTINGS).write_text(BANNER + TEMPLATE.format(broker=broker, web=web))
    return folder / SETTINGS


def train_models(folder: Path) -> Iterator[str]:
    """Write the history and train on it as `airsill train` does. Yields a line for each model."""
    for model, (fleet, interval_s, options) in MODELS.items():
        write_history(fleet, folder / "history", interval_s)
        name = f"{options.target}-{model}"
        with shown_progress() as progress:
            recordings = read_recordings([folder / "history" / f"{fleet.names[0]}.csv"])
            result = train_model(recordings, options, Method(model), progress)
        install.write(folder / "models" / name, result.files)
        yield f"Trained {name} on simulated history. {result.summary['verdict']}"
