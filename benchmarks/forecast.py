"""Forecast error against persistence and gradient boosting, and the intervals' coverage.

The last quarter of real measurements: AIRSILL_DATA=FOLDER python benchmarks/forecast.py [MODEL...]
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec import structs
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from airsill.agent.onnx import open_model
from airsill.core.time import parse_duration
from airsill_trainer.datasets.reader import read_recording
from airsill_trainer.jobs.predict import predict_recording
from airsill_trainer.jobs.train import train_model
from airsill_trainer.training.options import Method, TrainingOptions

MODELS = ("auto", "mars-svr", "gart")
# Kept for the final check of deployment.py.
KEPT_BACK = ("Dingling", "Wanshouxigong")
GROUPS = (
    ("beijing-multisite", ("so2", "pm25"), ("1h", "3h")),
    ("robod", ("co2",), ("15min", "30min")),
)


def readings(recording, target):
    """The file on a regular grid, by pandas alone. The target is in the file's unit."""
    frames = [
        pd.DataFrame(block.values, pd.to_datetime(block.times, unit="s", utc=True), block.names)
        for block in recording.blocks
    ]
    frame = pd.concat(frames, axis=1).replace(np.inf, np.nan).asfreq(f"{recording.period_s:.0f}s")
    return frame.assign(**{target: frame[target] / recording.units[target].scale})


def boosting(frame, target, steps, start):
    """The peer: absolute loss on the change, from lags, every other input and the calendar."""
    now = frame[target]
    lags = {f"lag{n}": now - now.shift(n) for n in (1, 2, 3, 6, 12, 24)}
    clock = {"hour": frame.index.hour, "weekday": frame.index.day_of_week}
    X = frame.join(frame.diff().add_suffix("_change")).assign(**lags, **clock).shift(steps)
    change = now - X[target]
    train = change.notna() & (frame.index < start)
    peer = HistGradientBoostingRegressor(loss="absolute_error", random_state=0)
    return (X[target] + peer.fit(X[train], change[train]).predict(X)).clip(lower=0)


def forecasts(recording, options, model):
    """What `airsill predict` gives over the test rows, and the report's own boosting MAE ratio."""
    result = train_model([recording], options, Method(model))
    files = result.files["manifest.json"], result.files["model.onnx"]
    said = predict_recording(open_model(files), model, recording)
    frame = pd.DataFrame(map(structs.asdict, said.predictions))
    frame.index = pd.to_datetime(frame["time"], unit="s", utc=True)
    mae = {name: each["test"]["mae"] for name, each in result.summary["baselines"].items()}
    return frame[result.summary["test_start"] :], mae["gradient boosting"] / mae["persistence"]


def measure(recording, target, horizon, models):
    """MAE on every test row. Where a model abstains, it is charged with persistence."""
    options = TrainingOptions(target=target, horizon_s=parse_duration(horizon))
    frame, steps = readings(recording, target), round(options.horizon_s / recording.period_s)
    runs_ = {model: forecasts(recording, options, model) for model in models}
    first, ratio = runs_[models[0]]
    start = first.index[0]
    table = pd.DataFrame({"observed": frame[target], "persistence": frame[target].shift(steps)})
    table = table.assign(boosting=boosting(frame, target, steps, start))[start:].dropna()
    for model, (said, _) in runs_.items():
        table[model] = said["predicted"].reindex(table.index).fillna(table["persistence"])
    observed = table.pop("observed")
    mae = table.sub(observed, axis=0).abs().mean().to_dict()
    given = first.reindex(table.index).dropna(subset="predicted")
    covered = observed[given.index].between(given["lower"], given["upper"]).mean()
    return (
        mae | {"boosting, our features": ratio * mae["persistence"]},
        covered,
        len(given) / len(table),
    )


def main():
    models, data, results = sys.argv[1:] or MODELS, Path(os.environ["AIRSILL_DATA"]), []
    columns = ["persistence", "boosting", "boosting, our features", *models]
    print(f"| Site | Forecast | {' | '.join(columns)} | Covered | Answered |")
    print("|---|---|" + "--:|" * (len(columns) + 2))
    for folder, targets, horizons in GROUPS:
        for path in sorted((data / folder).glob("*.csv")):
            if any(station in path.name for station in KEPT_BACK):
                continue
            recording = read_recording([path])
            for target, horizon in ((t, h) for t in targets for h in horizons):
                mae, covered, answered = measure(recording, target, horizon, models)
                results.append(mae)
                cells = " | ".join(f"{mae[name]:.2f}" for name in columns)
                print(
                    f"| {recording.device} | {target} {horizon} | {cells} | {covered:.1%} "
                    f"| {answered:.1%} |",
                    flush=True,
                )
    mae = pd.DataFrame(results)[columns]
    gain = 1 - mae.div(mae["persistence"], axis=0)
    for name, row, style in (
        ("Mean MAE", mae.mean(), ".2f"),
        ("Mean gain over persistence", gain.mean(), ".1%"),
        ("Least gain over persistence", gain.min(), ".1%"),
    ):
        print(f"| {name} | | {' | '.join(format(value, style) for value in row)} | | |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
