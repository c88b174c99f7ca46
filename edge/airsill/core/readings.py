"""The records that travel from a sensor to the engine. Times are epoch seconds."""

import math
from datetime import datetime
from numbers import Real
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from airsill.core.arrays import Bools, Floats
from airsill.errors import PayloadError, printable

# A field that was sent but cannot be used. It ends the hold of the reading before it,
# whereas a field that was not sent at all (NaN in a block) lets that reading hold on.
INVALID = math.inf
# An unset clock reads 1970 in its own zone, which can be a little before the epoch.
FIRST_TIME = -86_400.0
LAST_TIME = 7_258_118_400.0  # The year 2200.
# Fields that are words, even where they are written in digits.
SERIAL, ROUTE, DRIVER = "serial", "route", "driver"
# These belong to the vehicle, and not to the sensor that sends them.
LABELS = (ROUTE, DRIVER)
TEXT_FIELDS = (SERIAL, *LABELS)
MAX_TEXT = 100


class Message(Struct, frozen=True, array_like=True, gc=False):
    """An MQTT message as journalled. `received` is on the agent's clock.

    One that was `queued` had waited at the broker, for who knows how long, and comes only once.
    One that was `catching_up` came just after connecting, so it may have waited a little.
    """

    topic: str
    payload: bytes
    received: float
    retained: bool = False
    packet_id: int = 0
    queued: bool = False
    catching_up: bool = False


class SensorSpec(Struct, frozen=True):
    """What the engine must know about a source of readings. Values are in stored units."""

    # How long a reading holds. None: three of the sensor's usual periods.
    max_hold_s: float | None = None
    # Readings this soon after power-on are kept in the journal but not used.
    warm_up_s: float = 0.0
    # Per quantity: a reading at or above this is saturated, and counts at full scale.
    full_scale: dict[str, float] = {}
    # Per quantity: the lowest possible reading, where it differs from the quantity's own.
    lowest: dict[str, float] = {}
    # Per quantity: the least step of its readings. A coarse sensor may rest on one value.
    resolution: dict[str, float] = {}
    # Per quantity: used value = gain * reading + offset. The reading is kept as `<name>_raw`.
    calibration: dict[str, tuple[float, float]] = {}
    # Per quantity: the serial of the sensor that the settings describe.
    serials: dict[str, str] = {}
    # The quantities of a block that have been through their checks and their calibration, and
    # those of them that a calibration file corrects, in place of `humidity_correction`.
    corrected: tuple[str, ...] = ()
    fitted: tuple[str, ...] = ()
    # For optical PM. The uncorrected value is kept as `<name>_raw`.
    humidity_correction: Literal["kohler", "epa-purpleair"] | None = None
    kappa: float = 0.4
    # Sent only when the value changes, as doors are: it holds until then, and may be retained.
    on_change: bool = False
    # Applies to every device, as a city's weather does.
    shared: bool = False
    # Stored beside the readings: serial numbers and calibration dates.
    note: str = ""


PLAIN_SENSOR = SensorSpec()


class Reading(Struct, frozen=True, gc=False):
    """What one sensor measured at one time.

    Parameters
    ----------
    device : the vehicle or site.
    sensor : the instrument on it.
    time : epoch seconds, or a datetime with a zone. None if the sensor has no clock.
    values : numbers by quantity, in stored units. None or NaN marks a failed measurement.
    duration_s : set where the values are already means, over [time, time + duration_s).
    spec : the sensor's range, warm-up and corrections.
    text : fields that are words. A `serial` decides which calibration applies. A `route` or
        `driver` holds until the next, and "" ends it. Those two may come without `values`.

    Example
    -------
    >>> Reading("bus-12", "gas", 1_800_000_000, {"co": 4.2, "co2": 950}).values["co"]
    4.2
    """

    device: str
    sensor: str
    time: float | None
    values: dict[str, float]
    duration_s: float | None = None
    spec: SensorSpec = PLAIN_SENSOR
    text: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.device, str) and isinstance(self.sensor, str)):
            raise PayloadError(
                f"the device is {self.device!r} and the sensor {self.sensor!r}. Name both in text"
            )
        force_setattr(self, "values", _numbers(self.values))
        if self.time is not None:
            force_setattr(self, "time", epoch_seconds(self.time))
        seconds = self.duration_s
        if seconds is not None and not (isinstance(seconds, float | Real) and seconds >= 0):
            raise PayloadError(f"duration_s is {seconds!r}. Give a number of seconds")
        if self.text is not None:
            force_setattr(self, "text", _words(self.text))

    @property
    def serial(self) -> str:
        return self.text.get(SERIAL, "") if self.text else ""


def epoch_seconds(time: float | datetime) -> float:
    """A time that a caller gave. One that cannot be meant is a PayloadError."""
    if isinstance(time, datetime) and time.tzinfo:
        time = time.timestamp()
    if not (isinstance(time, float | Real) and FIRST_TIME <= time < LAST_TIME):
        raise PayloadError(
            f"the time {time!r} is neither epoch seconds between 1970 and 2200, "
            "nor a datetime with a zone"
        )
    return float(time)


def _numbers(values: dict[str, float]) -> dict[str, float]:
    """A copy, in which whatever stands for a failed measurement is `INVALID`."""
    try:
        "".join(values)  # The quickest way to find a key that is not text.
        if not math.isnan(sum(values.values(), 0.0)):
            return dict(values)
    except (TypeError, AttributeError):
        pass
    if not hasattr(values, "items"):
        raise PayloadError(f'values is {values!r:.60}. Give numbers by name, like {{"co": 4.2}}')
    return {name: _number(name, value) for name, value in values.items()}


def _words(text: dict[str, str]) -> dict[str, str]:
    """A copy that is safe to print."""
    if not isinstance(text, dict) or not all(isinstance(one, str) for one in text.values()):
        raise PayloadError('text is not words by name. Give it like {"serial": "A7"}')
    return {name: printable(one.strip()[:MAX_TEXT]) for name, one in text.items()}


def _number(name: str, value: float | None) -> float:
    if not isinstance(name, str):
        raise PayloadError(f'a key of values is {name!r}. Name each value in text, like "co"')
    if value is None:
        return INVALID
    if not isinstance(value, Real):
        raise PayloadError(f"{name} is {value!r}. Give a number, or None if the sensor failed")
    return INVALID if math.isnan(value) else value


class Block(Struct, frozen=True):
    """Many readings of one sensor: a row per time, a column per name, NaN where not sent."""

    sensor: str
    names: tuple[str, ...]
    times: Floats
    values: Floats
    duration_s: float | None = None
    spec: SensorSpec = PLAIN_SENSOR

    def rows(self, chosen: Bools) -> "Block":
        if chosen.all():
            return self
        return replace(self, times=self.times[chosen], values=self.values[chosen])
