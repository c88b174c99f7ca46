"""Writing a bundle to its folder, unless the one that is there should stay."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec

from airsill.agent.onnx import file_names, read_files
from airsill.errors import InputError
from airsill.models import manifest
from airsill.models.manifest import Manifest
from airsill_trainer.export import bundle
from airsill_trainer.formatting import pair

REJECTED = "rejected"
# On the same test rows, a model may be this much worse than the one that it replaces.
MAX_LOSS = 0.05


def install(folder: Path, files: bundle.Files) -> str:
    """Returns why the bundle went to the subfolder `REJECTED` instead; "" if it did not."""
    new = manifest.decode(files["manifest.json"], _graphs(files))
    old = read_manifest(folder)
    reason = _why_keep(old, new) if old else ""
    write(folder / REJECTED if reason else folder, files)
    return reason and (
        f"{folder} keeps its bundle, {reason}. The new one and its report are in "
        f"{folder / REJECTED}. --force replaces it anyway."
    )


def check_folder(folder: Path) -> None:
    """Refuse, before a long fit, a folder that cannot be written or is another program's."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"--out cannot be written: {nearest} is not a folder that you may change.")
    try:
        fields = msgspec.json.decode((folder / "manifest.json").read_bytes())
    except (FileNotFoundError, msgspec.DecodeError):
        return  # No manifest, or a damaged one, which training is the way to mend.
    if not (isinstance(fields, dict) and {"format", "sha256"} <= fields.keys()):
        raise InputError(f"{folder} holds a manifest.json that is no model's. Name another folder.")


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Nothing is replaced until all is on disk. The manifest, which vouches for it, goes last."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as drafts:
        for name, content in files.items():
            with Path(drafts, name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for name in sorted(files, key=lambda name: name == "manifest.json"):
            Path(drafts, name).replace(folder / name)
    if "manifest.json" in files:
        # The graphs of horizons that an earlier bundle had.
        for name in set(file_names(folder)) - files.keys():
            (folder / name).unlink(missing_ok=True)


def read_manifest(folder: Path) -> Manifest | None:
    """None if the folder holds no whole bundle."""
    try:
        text, *graphs = read_files(folder)
        return manifest.decode(text, graphs)
    except InputError:
        return None


def _graphs(files: bundle.Files) -> list[bytes]:
    names = map(manifest.graph_name, range(len(files)))
    return [files[name] for name in names if name in files]


def _why_keep(old: Manifest, new: Manifest) -> str:
    if old.objection or not new.verdict or new.verdict.forced:
        return ""
    if new.objection:
        return "since the new one is not fit to deploy"
    if not old.verdict or _task(old) != _task(new):
        return ""
    if new.verdict.error <= (1 + MAX_LOSS) * old.verdict.error:
        return ""
    errors = pair(old.verdict.error, new.verdict.error, old.unit)
    return f"which did better on the same test rows (an error of {errors})"


def _task(about: Manifest) -> object:
    """Errors are comparable only where all this is the same."""
    horizons = [part.horizon_s for part in (about, *about.further)]
    reads_own_past = any(about.target in feature.reads for feature in about.features)
    rows = about.verdict and about.verdict.rows
    return rows, horizons, reads_own_past, about.above and about.above.level
