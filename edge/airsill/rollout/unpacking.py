"""A commit's files, written to a folder if they are all data."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from airsill.errors import InputError
from airsill.revisions import SETTINGS, flush
from airsill.rollout.repository import Entry, Repository

MAX_FILES, MAX_BYTES = 5000, 100 * 10**6
DATA = (".toml", ".csv", ".json", ".onnx")
# Notes, training's reports and git's own files may be in the repository, and are not unpacked.
LEFT_OUT = (".md", ".txt", ".html", ".gitignore", ".gitattributes")
PLAIN_FILE = "100644"
KINDS = {"100755": "executable", "120000": "a link", "160000": "a submodule"}
SECRETS = {
    "a private key": rb"-----BEGIN [A-Z ]*PRIVATE KEY",
    "an address with a password": rb"://[^\s/:@\"]{0,100}:[^\s/@\"]{1,200}@",
    "a password or token": rb"""(?i)(password|secret|token|api_?key)"?[ \t]*=[ \t]*\S"""
    rb"""|(password|secret|token|api_?key)"\s*:\s*"[^"]""",
}


def unpack(repository: Repository, commit: str, folder: Path) -> None:
    """Into a new `folder`, which is on the disk when this returns."""
    entries = list(repository.entries(commit))
    _check_listing(entries)
    folder.mkdir(parents=True)
    for entry, content in zip(entries, repository.contents(entries), strict=True):
        if not entry.name.endswith(".onnx"):
            _check_for_secrets(entry.name, content)
        if entry.name.endswith(DATA):
            file = folder / entry.name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
    for path in (*folder.rglob("*"), folder, folder.parent):
        flush(path)


def _check_listing(entries: Sequence[Entry]) -> None:
    size = sum(entry.size for entry in entries)
    if len(entries) > MAX_FILES or size > MAX_BYTES:
        raise InputError(
            f"It has {len(entries):,} files of {size / 1e6:,.0f} MB, and the most is "
            f"{MAX_FILES:,} files of {MAX_BYTES / 1e6:,.0f} MB. Leave out old models."
        )
    for entry in entries:
        _check_entry(entry)
    if SETTINGS not in (entry.name for entry in entries):
        raise InputError(f"It has no {SETTINGS} at its top. Commit one.")


def _check_entry(entry: Entry) -> None:
    name, path = entry.name, PurePosixPath(entry.name)
    if entry.mode != PLAIN_FILE:
        kind = KINDS.get(entry.mode, "no plain file")
        raise InputError(f"{name} is {kind}, and only data travels. Commit a plain file instead.")
    if path.is_absolute() or {"..", ".git"} & set(path.parts) or not name.isprintable():
        raise InputError(f"{name!r} is not a usable path. Rename it.")
    if not name.endswith(DATA + LEFT_OUT):
        raise InputError(
            f"{name} is not data. Remove it: a revision holds {', '.join(DATA)} files, and notes."
        )


def _check_for_secrets(name: str, content: bytes) -> None:
    for secret, pattern in SECRETS.items():
        if found := re.search(pattern, content):
            line = content.count(b"\n", 0, found.start()) + 1
            raise InputError(
                f"{name}, line {line}, holds {secret}. Remove it, and if it was pushed, replace it."
            )
