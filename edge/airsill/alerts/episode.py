"""An alert from its opening to its closing. Times are epoch seconds."""

import hashlib
from typing import Literal

from msgspec import Struct, structs

from airsill.exposure.limits import Severity

# "limit" is a measured exceedance. The others are notices, and never count as exposure.
Cause = Literal[
    "limit",
    "forecast",
    "silent",
    "stuck",
    "saturated",
    "baseline",
    "implausible",
    "clock",
    "drift",
    "abstaining",
    "calibration",
]
# How an episode ended, where that was not by clean air or a sound sensor. None is an all-clear.
Outcome = Literal["", "off_duty", "superseded", "withdrawn", "unmeasured"]


class Episode(Struct, frozen=True, kw_only=True):
    """One alert, from `start` to `end`. It is reported when it opens and when it closes.

    `limit`, `value` and `peak` are in `unit`. `stale` means that it is open and its sensor
    has gone quiet. The position is the one at `start`.
    """

    id: str
    device: str
    cause: Cause
    rule: str
    quantity: str
    severity: Severity
    message: str
    advice: str
    start: float
    end: float | None = None
    guideline: str = ""
    window: str = ""
    limit: float | None = None
    unit: str = ""
    value: float | None = None
    peak: float | None = None
    lat: float | None = None
    lon: float | None = None
    stale: bool = False
    # Modelled, not measured: when a forecast expects the limit to be passed, and the cabin's
    # air changes per hour at `start`, as they are and as they need to be.
    expected: float | None = None
    air_changes: float | None = None
    air_changes_needed: float | None = None
    outcome: Outcome = ""
    # Its reading had no time of its own and had waited at the broker. `start` is when it came.
    time_uncertain: bool = False
    acknowledged: bool = False
    # It opened during a silence, and nobody has been notified of it.
    silenced: bool = False

    @property
    def state(self) -> Literal["firing", "resolved"]:
        return "firing" if self.end is None else "resolved"

    @property
    def is_about_air(self) -> bool:
        """Any other is about a sensor or a model."""
        return self.cause in ("limit", "forecast")


def episode_id(device: str, rule: str, start: float) -> str:
    """The same episode gets the same id, live, after a restart and from a file."""
    return hashlib.blake2s(f"{device}\n{rule}\n{start:.3f}".encode(), digest_size=8).hexdigest()


def cut_short(episode: Episode, time: float, why: str, outcome: Outcome = "unmeasured") -> Episode:
    """The closing of an episode that its own rule can no longer close."""
    end = max(time, episode.start + 1)
    return structs.replace(episode, end=end, message=f"{episode.message}. {why}", outcome=outcome)
