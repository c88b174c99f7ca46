"""What holds for a GPS position in any format."""

from airsill.core.periods import DAY_S
from airsill.core.records import INVALID

ROLLOVER_S = 1024 * 7 * DAY_S
NO_FIX = {"lat": INVALID, "lon": INVALID, "speed": INVALID}


def repair_week(time: float, received: float, values: dict[str, float]) -> float:
    """The time of a fix, moved on by 1,024 weeks if its receiver's week counter rolled over.

    That is certain only if it then lands near `received`. The values gain a flag.
    """
    if received - time < ROLLOVER_S / 2:
        return time
    repaired = time + ROLLOVER_S * round((received - time) / ROLLOVER_S)
    if abs(repaired - received) > 7 * DAY_S:
        return time
    values["gps_rollover"] = 1.0
    return repaired
