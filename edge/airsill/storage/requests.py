"""The way from a command to the agent: files in the state folder, which the agent removes.

So whoever may write there may ask, whether or not the agent runs. An empty file asks only for
a new status.
"""

import logging
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from airsill.alerts.actions import Action
from airsill.revisions import flush

log = logging.getLogger(__name__)

SUFFIX = ".request"


def submit(state_dir: Path, action: Action | None) -> Path:
    """The file is whole, on disk and the agent's own, even if root asks."""
    folder = state_dir.stat()
    descriptor, draft = tempfile.mkstemp(".draft", f"{time.time_ns()}-", state_dir)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(msgspec.json.encode(action) if action else b"")
            file.flush()
            os.fchmod(descriptor, 0o644)
            if os.geteuid() == 0:
                os.fchown(descriptor, folder.st_uid, folder.st_gid)
            os.fsync(descriptor)
        request = Path(draft).rename(Path(draft).with_suffix(SUFFIX))
    finally:
        Path(draft).unlink(missing_ok=True)
    flush(state_dir)
    return request


def waiting(state_dir: Path) -> dict[Path, Action | None]:
    """Oldest first."""
    return {file: _read(file) for file in sorted(state_dir.glob(f"*{SUFFIX}"))}


def pending_actions(state_dir: Path) -> list[Action]:
    return list(filter(None, waiting(state_dir).values()))


def remove(request: Path) -> None:
    """One that stays is known by its id, and is not done twice."""
    with suppress(OSError):
        request.unlink()


def _read(file: Path) -> Action | None:
    try:
        content = file.read_bytes()
        return msgspec.json.decode(content, type=Action) if content else None
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        log.warning("%s is not a request, and is ignored: %s", file, error)
        return None
