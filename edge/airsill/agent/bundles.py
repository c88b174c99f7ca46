"""The agent's models, which follow their folders and keep a copy of the last good bundle."""

import logging
from pathlib import Path
from urllib.parse import quote

import msgspec

from airsill.agent.following import keep_copy, stamp
from airsill.agent.onnx import Files, file_names, open_model, probe_runtime, read_files
from airsill.config import Settings
from airsill.core.time import format_duration
from airsill.errors import InputError
from airsill.exposure.groups import EVERY_DEVICE, groups_within_reach
from airsill.models.model import Model
from airsill.models.runner import ModelSlot

log = logging.getLogger(__name__)


class Unfit(InputError):
    """A sound bundle that training advised against. It never keeps the agent from starting."""


class Bundles:
    """The configured models. A bad bundle is an InputError only if it has never worked here."""

    def __init__(self, settings: Settings) -> None:
        names = [entry.path.name for entry in settings.models]
        self.slots = [
            ModelSlot(name if names.count(name) == 1 else str(one.path), one.path, one.devices)
            for name, one in zip(names, settings.models, strict=True)
        ]
        self._groups = settings.groups()
        self._copies = settings.state_dir / "models"
        self._stamps: dict[int, object] = {}
        self._unsaved: dict[Path, Files] = {}
        self._fault = probe_runtime() if self.slots else ""
        for slot in self.slots:
            self._start(slot)

    def refresh(self) -> None:
        """Take up the bundles that changed. One that fails leaves the old one running."""
        if self._fault:
            return
        for slot in self.slots:
            if self._stamps[id(slot)] != _stamp(slot.path):
                try:
                    self._load(slot)
                    log.info("Model %s was replaced.", slot.name)
                except InputError as error:
                    self._refuse(slot, error)
        while self._unsaved:
            path, files = self._unsaved.popitem()
            keep_copy(path, msgspec.msgpack.encode(files))

    def _start(self, slot: ModelSlot) -> None:
        if self._fault:
            slot.stop(f"{self._fault}. Exposure and alerts run without models.")
            log.error("Model %s: %s", slot.name, slot.status().reason)
            return
        try:
            self._load(slot)
        except InputError as error:
            if self._copy(slot).exists():
                # It has worked before, so nobody may be watching: carry on if possible.
                self._load_copy(slot)
            elif not isinstance(error, Unfit):
                raise InputError(f"{slot.path}: {error}") from None
            self._refuse(slot, error)

    def _load_copy(self, slot: ModelSlot) -> None:
        try:
            files = msgspec.msgpack.decode(self._copy(slot).read_bytes(), type=Files)
            slot.load(self._open(slot, files))
        except (InputError, OSError, ValueError, msgspec.DecodeError) as error:
            log.error("The kept copy of model %s cannot be used: %s", slot.name, error)

    def _load(self, slot: ModelSlot) -> None:
        self._stamps[id(slot)] = _stamp(slot.path)
        files = read_files(slot.path)
        slot.load(self._open(slot, files))
        self._unsaved[self._copy(slot)] = files

    def _open(self, slot: ModelSlot, files: Files) -> Model:
        model = open_model(files)
        about = model.manifest
        if about.objection:
            raise Unfit(f'training said "{about.objection}" Train with --force to run it anyway.')
        names = slot.devices or EVERY_DEVICE
        served = [group for name in names for group in groups_within_reach(self._groups, name)]
        for interval_s in {group.interval_s for group in served}:
            if about.interval_s % interval_s or about.offset_s % interval_s:
                choose = ", name its `devices`" * (len(self._groups) > 1)
                raise InputError(
                    f"the model's intervals of {format_duration(about.interval_s)} cannot be made "
                    f"from the agent's of {format_duration(interval_s)}. Set a finer `interval`"
                    f"{choose}, or train with --interval."
                )
        return model

    def _refuse(self, slot: ModelSlot, error: InputError) -> None:
        slot.refuse(f"the bundle was refused: {error}")
        kept = " The version before it keeps running." if slot.model else ""
        log.warning("Model %s: %s%s", slot.name, slot.status().reason, kept)

    def _copy(self, slot: ModelSlot) -> Path:
        return self._copies / f"{quote(slot.name, safe='')[-200:]}.last-good"


def _stamp(folder: Path) -> object:
    """Something that changes whenever the bundle does."""
    return stamp(folder / name for name in file_names(folder))
