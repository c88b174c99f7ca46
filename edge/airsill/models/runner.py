"""The agent's models, run on each device's intervals as they close."""

import logging
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from airsill.core.intervals import Intervals
from airsill.core.patterns import is_named
from airsill.core.resample import resample
from airsill.models.features import sources
from airsill.models.manifest import Manifest
from airsill.models.model import Model
from airsill.models.prediction import Forecasts, Prediction
from airsill.models.tracking import PredictionState, RunningErrors
from airsill.quality.timestamps import REVISABLE_S

log = logging.getLogger(__name__)

# Any device's intervals from a start to an end, of some quantities. Gaps if it is not known.
AnyHistory = Callable[[str, float, float, Sequence[str]], Intervals]


class ModelStatus(Struct, frozen=True, kw_only=True):
    """`reason` says why a model is not running, or why a replacement for it was refused."""

    name: str
    path: str
    running: bool
    reason: str = ""
    version: str = ""
    quantity: str = ""
    horizon_s: float = 0.0


class ModelSlot:
    """One [[models]] table, and the model that now serves it. No `devices` means all."""

    def __init__(
        self,
        name: str,
        path: Path = Path(),
        devices: Sequence[str] = (),
        model: Model | None = None,
    ) -> None:
        self.name = name
        self.path = path
        self.model = model
        self.devices = devices
        self._reason = ""

    def serves(self, device: str) -> bool:
        return not self.devices or is_named(device, self.devices)

    @property
    def horizons(self) -> dict[str, Model]:
        """Its running models, by the name that their predictions carry."""
        return self.model.horizons(self.name) if self.model else {}

    @property
    def neighbours(self) -> tuple[str, ...]:
        return self.model.manifest.neighbours if self.model else ()

    def load(self, model: Model) -> None:
        self.model = model
        self._reason = ""

    def refuse(self, reason: str) -> None:
        """A replacement cannot be used. The model before it, if any, keeps running."""
        self._reason = reason

    def stop(self, reason: str) -> None:
        self.model = None
        self._reason = reason

    def status(self) -> ModelStatus:
        idle = ModelStatus(name=self.name, path=str(self.path), running=False, reason=self._reason)
        if self.model is None:
            return idle
        about = self.model.manifest
        return structs.replace(
            idle,
            running=True,
            version=about.version,
            quantity=about.target,
            horizon_s=about.horizon_s,
        )


def history_needed_s(slots: Iterable[ModelSlot]) -> float:
    """How far back the models look. It can change when one is replaced."""
    running = [model.manifest for slot in slots for model in slot.horizons.values()]
    return max((about.history_s + about.interval_s for about in running), default=0.0)


class ModelRunner:
    """Runs the models that serve one device. It drops the `states` of any others."""

    def __init__(
        self,
        device: str,
        slots: Iterable[ModelSlot],
        states: Iterable[PredictionState] = (),
        others: AnyHistory | None = None,
    ) -> None:
        self._device = device
        self._others = others
        self.slots = [slot for slot in slots if slot.serves(device)]
        self.states = {state.model: state for state in states}
        self._drop_unused_states()

    @property
    def latest(self) -> list[Prediction]:
        """Each model's newest prediction."""
        return [state.latest for state in self.states.values() if state.latest]

    def reading(self, devices: Collection[str]) -> list[ModelSlot]:
        """Its models that have one of `devices` as a neighbour."""
        return [slot for slot in self.slots if any(name in devices for name in slot.neighbours)]

    def step(
        self, history: Intervals, since: float, slots: Sequence[ModelSlot] | None = None
    ) -> tuple[list[Prediction], list[RunningErrors]]:
        """Predict from the rows of `history` from `since` on, which are new or revised.

        The errors are those of each bundle's shortest horizon.
        """
        predictions: list[Prediction] = []
        errors: list[RunningErrors] = []
        for slot in self.slots if slots is None else slots:
            if self._device in slot.neighbours:
                # It would be given its own target as an input.
                continue
            try:
                for name, model in slot.horizons.items():
                    said, running = self._run(name, model, history, since)
                    predictions += said
                    errors += [running] if running and name == slot.name else []
            except Exception as error:
                # Whatever goes wrong in a model, exposure and alerts must go on.
                slot.stop(f"the model failed: {error}")
                log.error("Model %s is stopped: %s", slot.name, error)
        if predictions:
            self._drop_unused_states()
        return predictions, errors

    def forecasts(self, predictions: Sequence[Prediction], quantity: str) -> Forecasts | None:
        """Of `predictions`, those of the quantity's model that looks least far ahead.

        Where the probability of passing its level is a warning, the value is at least that level.
        """
        running = {slot.name: slot.model.manifest for slot in self.slots if slot.model}
        for name in sorted(running, key=lambda name: (running[name].horizon_s, name)):
            about = running[name]
            said = [
                (p.time, p.predicted, p.probability)
                for p in predictions
                if p.model == name and not p.reason
            ]
            if about.target == quantity and about.horizon_s and said:
                times, values, probability = np.array(said, float).T
                if about.above:
                    warned = probability >= about.above.warn_at
                    values = np.where(warned, np.maximum(values, about.above.level), values)
                made = times - about.horizon_s + about.interval_s
                due = times + about.interval_s / 2
                unit = about.units[quantity]
                return Forecasts(made, due, values * unit.scale + unit.offset)
        return None

    def _drop_unused_states(self) -> None:
        names = {name for slot in self.slots for name in (slot.name, *slot.horizons)}
        self.states = {name: state for name, state in self.states.items() if name in names}

    def _run(
        self, name: str, model: Model, history: Intervals, since: float
    ) -> tuple[list[Prediction], RunningErrors | None]:
        about = model.manifest
        start = since - (since - about.offset_s) % about.interval_s
        if start + about.interval_s > history.end:
            return [], None
        recent = sources(history.between(start - about.history_s, math.inf), about.units)
        recent = resample(recent, about.interval_s, about.offset_s)
        first = max(0, round((start - recent.start) / about.interval_s))
        if first >= len(recent):
            return [], None
        state = self.states.get(name)
        time_went_back = state and state.settled > start + about.interval_s + REVISABLE_S
        if not state or state.version != about.version or time_went_back:
            state = self.states[name] = PredictionState(self._device, name, about.version)
        return state.follow(about, model.answer(recent, first, self._neighbours(about, recent)))

    def _neighbours(self, about: Manifest, recent: Intervals) -> dict[str, Intervals]:
        if self._others is None:
            return {}
        found = {}
        for name in about.neighbours:
            theirs = self._others(name, recent.start, recent.end, [about.target])
            found[name] = resample(theirs, about.interval_s, about.offset_s)
        return found
