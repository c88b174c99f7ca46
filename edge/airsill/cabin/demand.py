"""The ventilation demand: what a cabin's controller is asked to do."""

from typing import Literal

from msgspec import Struct

Mode = Literal["fresh", "recirculate", "auto"]


class Demand(Struct, frozen=True):
    """`air_changes` is the outside air to take in, per hour. `auto` leaves that to the unit."""

    mode: Mode
    air_changes: float | None
    reason: str


NOT_CURRENT = Demand("auto", None, "There is no current reading")
