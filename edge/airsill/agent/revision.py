"""The revision that the agent runs, and how the vehicle's rollout is going."""

from typing import Literal

from msgspec import Struct

from airsill.config import RevisedSettings, Settings
from airsill.revisions import SHORT, Record, read_record

# "waiting": the last pull could not look at the newest revision, as when there is no link.
RolloutState = Literal["off", "current", "trial", "refused", "waiting"]


class RolloutStatus(Struct, frozen=True):
    """`revision` is the start of a commit's id, or "" on the vehicle's own settings alone."""

    revision: str = ""
    state: RolloutState = "off"
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.revision or 'none'}, {self.state}. {self.reason}".strip()


class Revision:
    """An agent runs one revision. Once it is `superseded`, the agent stops and is started again."""

    def __init__(self, settings: Settings) -> None:
        self.status = RolloutStatus()
        self.superseded = False
        self._settings = settings
        self._commit = settings.revision if isinstance(settings, RevisedSettings) else ""
        self.refresh()

    def refresh(self) -> None:
        if self._settings.rollout is None:
            return
        try:
            record = read_record(self._settings.state_dir)
        except OSError:
            # A failing card must not stop the monitoring.
            return
        self.superseded = record.in_use != self._commit
        self.status = rollout_status(record, self._commit)


def rollout_status(record: Record, commit: str) -> RolloutStatus:
    revision = commit[:SHORT]
    if record.trial:
        return RolloutStatus(revision, "trial", f"{record.trial.commit[:SHORT]} is on trial.")
    if refused := record.refused:
        reason = f"{refused.commit[:SHORT]} was refused: {refused.reason}"
        return RolloutStatus(revision, "refused", reason)
    if record.obstacle or not record.kept:
        return RolloutStatus(revision, "waiting", record.obstacle or "Nothing has been pulled yet.")
    return RolloutStatus(revision, "current")
