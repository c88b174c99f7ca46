"""The checks that a revision must pass, on an operator's computer and on each vehicle."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from airsill.errors import InputError, Unavailable
from airsill.rollout.repository import Repository

OPENING_S = 600


def check_signature(repository: Repository, commit: str, signers: Sequence[str]) -> None:
    """Without `signers`, any SSH signature will do."""
    if not repository.has_ssh_signature(commit):
        raise InputError("It has no SSH signature. Sign it as docs/rollout.md describes.")
    if signers and not repository.is_signed_by(commit, signers):
        raise InputError("None of the signers has signed it. Sign it with one of their keys.")


def check_files(config: Path, folder: Path) -> str:
    """What `airsill check` says of the settings in `config` under the revision in `folder`.

    A child process opens the files, because a bad model can crash whatever loads it.
    """
    command = [sys.executable, "-P", "-m", "airsill", "check", config, "--revision", folder]
    try:
        child = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=OPENING_S
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"Its files were not open after {OPENING_S} s.") from None
    if child.returncode:
        last = child.stderr.strip().rpartition("\n")[2].removeprefix("Error: ")
        problem = last.removeprefix(f"{config}: ").replace(f"{folder}/", "")
        raise InputError(problem or f"Opening its files crashed, with status {child.returncode}.")
    return child.stdout.replace(f"{folder}/", "")
