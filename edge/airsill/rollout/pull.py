"""One run of a vehicle's timer: finish a trial, or look for a new revision and try it."""

import fcntl
import hashlib
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from airsill.agent.clock import System
from airsill.config import Settings, load_own, revised, revised_from
from airsill.errors import InputError, Unavailable, printable
from airsill.revisions import (
    FOLDER,
    SHORT,
    Record,
    Refused,
    Trial,
    folder_of,
    read_record,
    write_record,
)
from airsill.rollout.admission import check_files, check_signature
from airsill.rollout.hearing import check_hearing
from airsill.rollout.repository import Mirror
from airsill.rollout.trial import DOWN, faults_before, stored_status, watch
from airsill.rollout.unpacking import unpack
from airsill.storage import schema

log = logging.getLogger(__name__)

# A trial can fail by chance, so it is made twice.
TRIES = 2
# A revision that makes the computer restart would otherwise be on trial for ever.
MAX_WATCHES = 10
MAX_CHARACTERS = 400


class Puller:
    """Every step ends in one write of the record, so a power cut can come between any two."""

    def __init__(self, config: Path, system: System | None = None) -> None:
        self._config = config
        self._system = system or System()
        self._own = own = load_own(config)
        if own.rollout is None:
            raise InputError(f"{config} has no [rollout] table. See docs/rollout.md.")
        self._source = own.rollout
        self._state_dir = own.state_dir
        self._mirror = Mirror(own.state_dir / FOLDER, own.rollout)
        # New signers, other settings or another release may accept what was refused.
        facts = f"{own} {Path(sys.prefix).resolve()}"
        self._circumstances = hashlib.sha256(facts.encode()).hexdigest()
        self._record = Record()

    def pull(self) -> Record:
        with _alone(self._state_dir):
            self._record = read_record(self._state_dir)
            try:
                if not self._record.trial:
                    self._take_newest()
                if trial := self._record.trial:
                    self._judge(trial)
            except Unavailable as error:
                self._save(replace(self._record, obstacle=_brief(error)))
        return self._record

    def _take_newest(self) -> None:
        commit = self._mirror.newest()
        if self._is_wanted(commit):
            try:
                commit = self._mirror.fetch()
            except InputError as error:
                self._refuse(commit, error, tries_left=0)
        if commit == self._record.kept:
            self._save(Record(kept=commit))
        elif not self._is_wanted(commit):
            self._save(replace(self._record, obstacle=""))
        else:
            self._switch_to(commit)

    def _is_wanted(self, commit: str) -> bool:
        return commit != self._record.kept and self._tries_left(commit) > 0

    def _tries_left(self, commit: str) -> int:
        refused = self._record.refused
        if refused and (refused.commit, refused.circumstances) == (commit, self._circumstances):
            return refused.tries_left
        return TRIES

    def _switch_to(self, commit: str) -> None:
        stored = stored_status(self._state_dir)
        if stored and stored.running and not (stored.live and stored.status.store.ok):
            raise Unavailable("The agent is storing no reports, so no trial could be judged.")
        log.info("Checking %s.", commit[:SHORT])
        try:
            self._admit(commit)
        except InputError as error:
            self._refuse(commit, error, tries_left=0)
            return
        except OSError as error:
            raise Unavailable(f"{commit[:SHORT]} cannot be unpacked: {error.strerror}.") from None
        trial = Trial(commit=commit, faults=faults_before(stored))
        self._save(replace(self._record, trial=trial, obstacle=""))

    def _admit(self, commit: str) -> None:
        kept, folder = self._record.kept, folder_of(self._state_dir, commit)
        check_signature(self._mirror, commit, self._source.signers)
        if kept and not self._mirror.descends(commit, kept):
            raise InputError(
                f"It does not follow {kept[:SHORT]}, which this vehicle runs. "
                "To undo a change, push a `git revert` of it."
            )
        for other in folder.parent.glob("*"):
            if other.name != kept:
                shutil.rmtree(other)
        unpack(self._mirror, commit, folder)
        check_files(self._config, folder)
        self._check_hearing(commit)

    def _check_hearing(self, commit: str) -> None:
        after = revised_from(self._own, folder_of(self._state_dir, commit))
        check_hearing(self._kept_settings(), after)

    def _kept_settings(self) -> Settings:
        """A revision must be able to replace one whose files are damaged."""
        try:
            return revised(self._own, self._record.kept)
        except (InputError, OSError):
            return self._own

    def _judge(self, trial: Trial) -> None:
        log.info("Trying %s for %s.", trial.commit[:SHORT], self._source.trial)
        try:
            if trial.watches >= MAX_WATCHES:
                raise InputError(f"Its trial was cut short {MAX_WATCHES} times.")
            self._save(replace(self._record, trial=replace(trial, watches=trial.watches + 1)))
            watch(self._state_dir, trial, self._source.trial_s, self._system)
            # A sensor may have been heard for the first time since the switch.
            self._check_hearing(trial.commit)
        except InputError as error:
            if DOWN in trial.faults:
                obstacle = f"{trial.commit[:SHORT]} could not be tried. {DOWN}"
                self._save(replace(self._record, trial=None, obstacle=obstacle))
            else:
                self._refuse(trial.commit, error, self._tries_left(trial.commit) - 1)
        else:
            self._save(Record(kept=trial.commit))

    def _refuse(self, commit: str, error: InputError, tries_left: int) -> None:
        refused = Refused(
            commit=commit,
            reason=_brief(error),
            circumstances=self._circumstances,
            tries_left=tries_left,
        )
        self._save(Record(kept=self._record.kept, refused=refused))

    def _save(self, record: Record) -> None:
        if record != self._record:
            write_record(self._state_dir, record)
            self._record = record


@contextmanager
def _alone(state_dir: Path) -> Iterator[None]:
    if not (state_dir / schema.FILE).exists():
        raise InputError(f"{state_dir} holds no agent's state. Start the agent first.")
    if state_dir.stat().st_uid != os.getuid():
        raise InputError(
            f"The agent could not use files that this user writes in {state_dir}. "
            "Run: sudo systemctl start airsill-rollout"
        )
    (state_dir / FOLDER).mkdir(exist_ok=True)
    with (state_dir / FOLDER / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("Another pull is running. Wait for it to end.") from None
        yield


def _brief(error: Exception) -> str:
    """It goes into every `health` point, and part of it may be the server's."""
    return printable(str(error))[:MAX_CHARACTERS]
