"""Revisions of the fleet's files on a vehicle: which one is in use, and what one may set."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from airsill.errors import InputError

FOLDER, RECORD, SETTINGS = "rollout", "record.json", "settings.toml"
# They say who the vehicle is, where its data and secrets go, and whom it trusts.
OWN_SETTINGS = frozenset(
    {"device", "clock", "state_dir", "state_max_mb", "mqtt", "influx", "notify", "web", "rollout"}
)
SHARED_VARIABLE = "AIRSILL_DEVICE"
SHORT = 12

# A commit's id. "" stands for the vehicle's own settings alone.
Commit = Annotated[str, Meta(pattern=r"^[0-9a-f]*\Z")]


class Trial(Struct, frozen=True, kw_only=True):
    """A revision that is in use but not yet kept.

    `faults` are those that the agent had before it. `watches` counts the times that judging began.
    """

    commit: Commit
    faults: tuple[str, ...]
    watches: int = 0


class Refused(Struct, frozen=True, kw_only=True):
    """It gets `tries_left` more trials, or new ones if the vehicle's `circumstances` change."""

    commit: Commit
    reason: str
    circumstances: str
    tries_left: int = 0


class Record(Struct, frozen=True, kw_only=True):
    """All that a vehicle knows of its rollout. Replacing its file is the switch.

    `obstacle` says why the last pull could not look at the newest revision.
    """

    kept: Commit = ""
    trial: Trial | None = None
    refused: Refused | None = None
    obstacle: str = ""

    @property
    def in_use(self) -> str:
        return self.trial.commit if self.trial else self.kept


def folder_of(state_dir: Path, commit: str) -> Path:
    return state_dir / FOLDER / "revisions" / commit


def read_record(state_dir: Path) -> Record:
    """A damaged one leaves the vehicle on its own settings, which is better than no agent."""
    path = state_dir / FOLDER / RECORD
    try:
        return msgspec.json.decode(path.read_bytes(), type=Record)
    except FileNotFoundError:
        return Record()
    except msgspec.DecodeError:
        return Record(obstacle=f"{path} is damaged. The next pull starts afresh.")


def write_record(state_dir: Path, record: Record) -> None:
    """A power cut leaves the old record or this one."""
    path = state_dir / FOLDER / RECORD
    draft = path.with_suffix(".draft")
    draft.write_bytes(msgspec.json.encode(record))
    flush(draft)
    draft.replace(path)
    flush(path.parent)


def flush(path: Path) -> None:
    """Return once a file's content, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_fleet_settings(table: dict[str, Any]) -> None:
    """Refuse what would let a revision read or redirect a vehicle's secrets."""
    if own := OWN_SETTINGS & table.keys():
        raise InputError(
            f"`{min(own)}` is each vehicle's own setting, which a revision cannot change. "
            "Remove it, and set it with the installer."
        )
    if variables := set(re.findall(r"\$\{(\w+)\}", repr(table))) - {SHARED_VARIABLE}:
        raise InputError(
            f"it reads ${{{min(variables)}}}, and a vehicle's variables hold its secrets. "
            f"Use only ${{{SHARED_VARIABLE}}}."
        )


def inside(folder: Path, name: str) -> Path:
    """The path that a revision's settings mean by `name`."""
    if name.startswith(("/", "~")) or ".." in Path(name).parts:
        raise InputError(f'"{name}" is outside the revision. Give a path within the repository.')
    return folder / name
