"""`train` and `load_model`: the model commands' work, on files and DataFrames."""

import json
import logging
import os
from collections.abc import Iterable
from datetime import timedelta
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from airsill.agent.onnx import load_bundle
from airsill.core.time import time_zone
from airsill.errors import InputError, at
from airsill.exposure.options import PROFILES
from airsill_trainer.jobs.predict import predict_sources, table
from airsill_trainer.keywords import (
    Data,
    FileKeywords,
    FilePath,
    duration_of,
    file_options_of,
    in_keywords,
    names_of,
    require_choice,
    sources_of,
    with_keywords,
)
from airsill_trainer.training.options import (
    INPUT_SETS,
    MODELS,
    SPLITS,
    Method,
    TrainingOptions,
    parse_horizons,
    parse_interval,
)

log = logging.getLogger("airsill_trainer")


class TrainedModel:
    """A bundle that is ready to run. `load_model` and `train` give one.

    It predicts `target` for `horizon` ahead, in `unit`. That is the unit of the file that it was
    trained on, which need not be the stored unit of a frame from `read`. Of several horizons,
    `horizon` is the shortest.
    """

    def __init__(self, folder: Path) -> None:
        self._model = load_bundle(folder)
        self.folder = folder.absolute()
        self.target = self._model.manifest.target
        self.unit = self._model.manifest.unit
        self.horizon = timedelta(seconds=self._model.manifest.horizon_s)

    def __repr__(self) -> str:
        return f"<TrainedModel of {self.target} ({self.unit or 'no unit'}) in {self.folder}>"

    @property
    def metrics(self) -> dict[str, Any]:
        """The bundle's metrics.json: whether to deploy it, and its scores on the test rows."""
        metrics: dict[str, Any] = json.loads((self.folder / "metrics.json").read_bytes())
        return metrics

    def predict(self, data: Data, **options: Unpack[FileKeywords]) -> pd.DataFrame:
        """Run the model over one device's data, exactly as the agent would have.

        Parameters
        ----------
        data, **options
            As for `read`. Where the data holds several devices, `station` chooses one.

        Returns
        -------
        The columns of `airsill predict`: `time` (the start of the interval predicted, in the
        model's zone), `predicted`, `lower` and `upper`, in the model's `unit`, and the others of
        docs/reference/results.md. An interval for which the model abstains has no row.
        The reasons are logged, and are in `attrs["notes"]`.

        Example
        -------
        >>> load_model("models/co2").predict("bus.csv").tail()
        """
        with in_keywords():
            sources, file_options = sources_of(data), file_options_of(options)
            run = predict_sources(self._model, self.folder.name, sources, file_options)
        frame = pd.DataFrame(table(self._model.manifest, run.predictions))
        times = pd.to_datetime(frame["time"], unit="s", utc=True).dt.as_unit("us")
        frame["time"] = times.dt.tz_convert(time_zone(self._model.manifest.zone))
        frame.attrs["notes"] = [with_keywords(note) for note in run.notes]
        for note in frame.attrs["notes"]:
            log.warning(note)
        return frame


def train(
    data: Data,
    *,
    target: str,
    out: FilePath,
    horizon: str | timedelta | Iterable[str | timedelta] = "0s",
    model: str = "auto",
    interval: str | timedelta | None = None,
    inputs: str | Iterable[str] = (),
    input_set: Literal["rt", "pdg", "td"] | None = None,
    split: Literal["time", "random", "monthly"] = "time",
    cross_validate: bool = False,
    seed: int = 0,
    neighbours: bool = False,
    above: float | None = None,
    profile: Literal["bus", "roadside"] = "bus",
    plain: bool = False,
    force: bool = False,
    **options: Unpack[FileKeywords],
) -> TrainedModel:
    """Fit a model, say whether to deploy it, and write its bundle, as `airsill train` does.

    Parameters
    ----------
    data, **options
        As for `read`. Several devices are pooled into one model.
    target
        The quantity to predict.
    out
        The folder of the bundle.
    horizon
        How far ahead to forecast, as in "15min", or a list. The default estimates the present.
    model, interval, inputs, input_set, split, cross_validate, seed, neighbours, above, profile,
    plain, force
        The options of those names of `airsill train`.

    Returns
    -------
    The new model, as `load_model` gives it. If `out` keeps the bundle that it had, that is logged,
    and the new model's `folder` is `out/rejected`.

    Example
    -------
    >>> model = train("bus.csv", target="co2", horizon="15min", out="models/co2")
    >>> model.metrics["verdict"]
    """
    # scikit-learn and Matplotlib take seconds to import, and nothing else here needs them.
    from airsill_trainer.jobs.install import REJECTED
    from airsill_trainer.jobs.train import write_bundle

    with in_keywords():
        require_choice("model", model, MODELS)
        require_choice("input_set", input_set, (*INPUT_SETS, None))
        require_choice("split", split, SPLITS)
        require_choice("profile", profile, tuple(PROFILES))
        if not (above is None or isinstance(above, Real)):
            raise InputError(f"`above` is {above!r}. Give a number, in the unit of the data.")
        if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
            raise InputError(f"`seed` is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
        with at("`horizon`: "):
            listed = [horizon] if isinstance(horizon, str) or not np.iterable(horizon) else horizon
            horizon_s, *further_s = parse_horizons(map(duration_of, listed))
        with at("`interval`: "):
            interval_s = None if interval is None else parse_interval(duration_of(interval))
        asked = TrainingOptions(
            target=target,
            horizon_s=horizon_s,
            further_s=tuple(further_s),
            interval_s=interval_s,
            inputs=names_of(inputs),
            split=split,
            cross_validate=bool(cross_validate),
            seed=int(seed),
            neighbours=bool(neighbours),
            above=None if above is None else float(above),
            profile=profile,
            plain=bool(plain),
            force=bool(force),
        )
        method = Method(model, input_set)
        # As for the command: threads that spin for a busy core make a fit many times slower.
        with threadpool_limits(None if "OMP_NUM_THREADS" in os.environ else 1):
            sources, file_options = sources_of(data), file_options_of(options)
            result = write_bundle(sources, file_options, asked, method, Path(out))
    if not result.summary["deploy"]:
        log.warning(result.summary["verdict"])
    if result.rejection:
        log.warning(with_keywords(result.rejection))
    return load_model(Path(out, REJECTED) if result.rejection else out)


def load_model(folder: FilePath) -> TrainedModel:
    """Load a bundle, after checking its checksums and running its test vectors.

    Parameters
    ----------
    folder
        What `train` or `airsill train` wrote.

    Example
    -------
    >>> load_model("models/co2").predict(read("bus.csv"))
    """
    return TrainedModel(Path(folder))
