"""What a person has done about an alert or a device."""

from typing import Literal

from msgspec import Struct, structs

from airsill.alerts.episode import Episode

Kind = Literal["acknowledge", "silence", "end_silence", "forget"]
# So much of an alert's id is shown, and is enough to type.
SHORT_ID = 6


class Action(Struct, frozen=True, kw_only=True):
    """Done at `time` by the login `user`. It is `pending` until the agent has taken it up.

    An acknowledgement has the ids of its `alerts`, and a silence lasts `until` a time.
    """

    id: str
    kind: Kind
    device: str
    time: float
    user: str = ""
    reason: str = ""
    alerts: tuple[str, ...] = ()
    until: float | None = None
    pending: bool = False

    def moved(self, by_s: float) -> "Action":
        """As a clock that is `by_s` ahead has it."""
        return structs.replace(self, time=self.time + by_s, until=self.until and self.until + by_s)


def can_be_silenced(episode: Episode) -> bool:
    return episode.severity != "critical"
