"""A git repository, read with git's own commands. Nothing is ever checked out."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from airsill.config import Rollout
from airsill.errors import InputError, Unavailable

# What arrives is stored before its signature can be checked.
MAX_HISTORY_BYTES = 500 * 10**6
TIMEOUT_S, FETCH_TIMEOUT_S = 120, 1200
FETCHED = "refs/heads/fetched"
OPTIONS = {
    "core.hooksPath": os.devnull,
    "core.fsync": "all",
    "fetch.fsckObjects": "true",
    # One file to a fetch, which a limit on the size of files then bounds.
    "fetch.unpackLimit": "1",
    "gc.autoDetach": "false",
    # Only SSH signatures count, whatever keys GnuPG may hold.
    "gpg.openpgp.program": "false",
    "gpg.x509.program": "false",
}
ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "ssh:https:http:git:file",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
}
# git is given no other variable, as they hold the vehicle's secrets.
INHERITED = ("PATH", "https_proxy", "http_proxy", "no_proxy", "GIT_SSL_CAINFO")


class Entry(NamedTuple):
    """A file of a commit. `mode` is git's, such as "100644"."""

    mode: str
    blob: str
    size: int
    name: str


class Repository:
    """A command that fails is `Unavailable`: that says nothing about a revision."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def commit(self, name: str) -> str:
        found = self._output("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return found.decode().strip()

    def has_ssh_signature(self, commit: str) -> bool:
        header = self._output("cat-file", "commit", commit).partition(b"\n\n")[0]
        return b" -----BEGIN SSH SIGNATURE-----" in header

    def is_signed_by(self, commit: str, keys: Sequence[str]) -> bool:
        with tempfile.NamedTemporaryFile("w") as signers:
            signers.writelines(f'signer namespaces="git" {key}\n' for key in keys)
            signers.flush()
            option = f"gpg.ssh.allowedSignersFile={signers.name}"
            return not self._run("-c", option, "verify-commit", commit).returncode

    def descends(self, commit: str, ancestor: str) -> bool:
        return not self._run("merge-base", "--is-ancestor", ancestor, commit).returncode

    def entries(self, commit: str) -> Iterator[Entry]:
        listing = self._output("ls-tree", "-r", "-l", "-z", "--full-tree", commit)
        for line in listing.decode(errors="replace").split("\0")[:-1]:
            about, _, name = line.partition("\t")
            mode, _, blob, size = about.split()
            yield Entry(mode, blob, int(size) if size.isdigit() else 0, name)

    def contents(self, entries: Sequence[Entry]) -> Iterator[bytes]:
        wanted = "".join(f"{entry.blob}\n" for entry in entries).encode()
        answer = BytesIO(self._output("cat-file", "--batch", feed=wanted))
        for entry in entries:
            answer.readline()
            yield answer.read(entry.size)
            answer.readline()

    def _output(self, *arguments: str, feed: bytes = b"") -> bytes:
        return _succeeded(self._run(*arguments, feed=feed))

    def _run(
        self,
        *arguments: str,
        feed: bytes = b"",
        timeout_s: float = TIMEOUT_S,
        through: Sequence[str] = (),
    ) -> subprocess.CompletedProcess[bytes]:
        if missing := [name for name in ("git", "ssh-keygen") if not shutil.which(name)]:
            raise Unavailable(f"{missing[0]} is missing. Install git and OpenSSH's client.")
        options = [part for key, value in OPTIONS.items() for part in ("-c", f"{key}={value}")]
        command = [*through, "git", "-C", str(self._folder), *options, *arguments]
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        environment = inherited | ENVIRONMENT
        try:
            return subprocess.run(
                command, input=feed, capture_output=True, env=environment, timeout=timeout_s
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(f"git did not finish within {timeout_s:g} s.") from None


class Mirror(Repository):
    """A vehicle's copy of its branch. It is only a cache, and is made again if it is damaged."""

    def __init__(self, folder: Path, source: Rollout) -> None:
        super().__init__(folder / "mirror.git")
        self._source = source
        self._branch = f"refs/heads/{source.branch}"
        # A signature vouches for each revision, so the server's key is taken at first sight.
        ssh = ["ssh", "-F", "none", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=accept-new"]
        ssh += ["-o", f'UserKnownHostsFile="{folder / "known_hosts"}"']
        ssh += ["-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=30"]
        if source.key_file:
            ssh += ["-o", "IdentitiesOnly=yes", "-i", str(source.key_file)]
        self._remote = "-c", f"core.sshCommand={shlex.join(ssh)}"

    def newest(self) -> str:
        """The commit that the server says is the branch's newest. Nothing is downloaded."""
        self._folder.mkdir(exist_ok=True)
        # The null device is no repository, so a damaged mirror cannot get in the way.
        asked = f"--git-dir={os.devnull}", "ls-remote", "--", self._source.repository, self._branch
        for line in self._output(*self._remote, *asked).decode(errors="replace").splitlines():
            commit, _, name = line.partition("\t")
            if name == self._branch:
                return commit
        raise Unavailable(f'The repository has no branch "{self._source.branch}". Push it.')

    def fetch(self) -> str:
        """Download the branch, and return its newest commit."""
        self._repair()
        fetch = "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"
        what = "--", self._source.repository, f"+{self._branch}:{FETCHED}"
        limited = "prlimit", f"--fsize={MAX_HISTORY_BYTES}"
        done = self._run(*self._remote, *fetch, *what, timeout_s=FETCH_TIMEOUT_S, through=limited)
        if done.returncode and self._size() >= MAX_HISTORY_BYTES:
            shutil.rmtree(self._folder)
            raise InputError(
                f"The branch's history is over {MAX_HISTORY_BYTES / 1e6:,.0f} MB. "
                "Start a new repository, as docs/rollout.md describes."
            )
        _succeeded(done)
        return self.commit(FETCHED)

    def _size(self) -> int:
        return sum(file.stat().st_size for file in self._folder.rglob("*"))

    def _repair(self) -> None:
        """A power cut can leave locks, half a download or worse."""
        for leftover in (*self._folder.rglob("*.lock"), *self._folder.glob("objects/pack/tmp_*")):
            leftover.unlink()
        is_damaged = self._run("--git-dir=.", "fsck", "--no-dangling").returncode
        if is_damaged or self._size() > MAX_HISTORY_BYTES:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder.mkdir()
            self._output("init", "--quiet", "--bare", "--template=")


def _succeeded(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        raise Unavailable(f"git says: {' '.join(lines[:2])}")
    return done.stdout
