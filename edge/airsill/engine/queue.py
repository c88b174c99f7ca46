"""A device's readings on their way in: dated, and queued for its monitor.

This is the only work done per message, so it uses no arrays unless a reading is out of order.
"""

import logging
import math
import re
from collections.abc import Collection, Iterator

import numpy as np
from msgspec import Struct, field, structs

from airsill.alerts.sensor_alerts import WrongClock
from airsill.core.arrays import Floats
from airsill.core.intervals import Intervals
from airsill.core.labels import Label, Labels, during, on_grid
from airsill.core.quantities import QUANTITIES, quantity
from airsill.core.readings import INVALID, LABELS, Block, Reading, SensorSpec
from airsill.core.time import DAY_S
from airsill.errors import PayloadError
from airsill.ingest.names import near_miss
from airsill.quality.probation import Held, Probation
from airsill.quality.serials import Serials, with_serial
from airsill.quality.timestamps import AHEAD_S, FAR_S, NEAR_S, DeviceClock, Placing, SensorClock

log = logging.getLogger(__name__)

QUEUE_SEARCHED = 2048
# A lagging sensor revises every interval since its stamp, so it waits this share of its lag more.
LAG_SHARE = 0.1


class SensorQueue(Struct):
    """One sensor's waiting readings, and what is known of its habits."""

    spec: SensorSpec
    clock: SensorClock = field(default_factory=SensorClock)
    times: list[float] = []
    rows: list[dict[str, float]] = []
    durations: list[float | None] = []
    names: set[str] = set()
    readings: int = 0
    quarantined: Reading | None = None
    probation: Probation | None = None
    powered_on: float = -math.inf
    # The agent restarted but the machine did not, so a gap in the readings is no power-on.
    stayed_on: bool = False
    # How far behind the rest of the device its last reading came.
    lag_s: float = 0.0
    duration_s: float = 0.0
    # The device's time when the queue was last emptied.
    drained: float = -math.inf
    serials: Serials = ()

    @property
    def known_serials(self) -> list[str]:
        """All that it has sent, and those in its settings."""
        return [*(serial for _, serial in self.serials), *self.spec.serials.values()]

    @property
    def allowed_lateness_s(self) -> float:
        """How long after its time a healthy reading may still be missing from the intervals."""
        # A sensor that is hours behind says nothing of the present, and may as well be dead.
        lag_s = min(self.lag_s, FAR_S + 2 * self.duration_s)
        lag_s = lag_s * (1 + LAG_SHARE) if lag_s > NEAR_S else 0.0
        return lag_s + self.duration_s + self.spec.warm_up_s

    def learn(self, names: set[str]) -> None:
        self.names |= names

    def unlearn(self, names: Collection[str]) -> None:
        self.names.difference_update(names)

    def note_restart(self, machine_stayed_on: bool) -> None:
        self.stayed_on = machine_stayed_on

    def begin_probation(self, first: Held, device: DeviceClock, trusted: bool) -> bool:
        if self.clock.last == -math.inf and not self.clock.suspect and not self.clock.offset_s:
            self.probation = Probation.begin(first, device, trusted)
        return self.probation is not None

    def end_probation(self) -> None:
        self.probation = None

    def place(
        self, reading: Reading, stamp: float, received: float, device: DeviceClock, trusted: bool
    ) -> tuple[Placing, tuple[Reading, float] | None]:
        """Where a reading belongs, and any quarantined one that it confirms, with its time."""
        clock = self.clock
        held, suspect, offset_s = self.quarantined, clock.suspect, clock.offset_s
        placing = clock.place(stamp, reading.duration_s or 0.0, received, device, trusted)
        self.quarantined = reading if placing.time is None else None
        if placing.time is not None and held and suspect and stamp + offset_s > suspect:
            return placing, (held, suspect + clock.offset_s - offset_s)
        return placing, None

    def put(self, reading: Reading, time: float, device_time: float) -> None:
        self.spec, values = reading.spec, reading.values
        if reading.spec.warm_up_s:
            self._note_power_on(reading, time)
            values = self.usable_values(reading, time)
        self.append(time, values, reading.duration_s)
        if reading.text and reading.serial:
            self.serials = with_serial(self.serials, time, reading.serial)
        if time > self.clock.last:
            self.clock.note(time)
            self.duration_s = reading.duration_s or 0.0
            self.lag_s = device_time - time

    def append(self, time: float, values: dict[str, float], duration_s: float | None) -> None:
        self.readings += 1
        self.times.append(time)
        self.rows.append(values)
        self.durations.append(duration_s)

    def usable_values(self, reading: Reading, time: float) -> dict[str, float]:
        """Its values, but for the pollutants of a sensor that is still warming up."""
        if not 0 <= time - self.powered_on < reading.spec.warm_up_s:
            return reading.values
        return {n: INVALID if quantity(n).pollutant else v for n, v in reading.values.items()}

    def holds(self, time: float, values: dict[str, float]) -> bool:
        times, rows = self.times[-QUEUE_SEARCHED:], self.rows[-QUEUE_SEARCHED:]
        return time in times and (time, values) in zip(times, rows, strict=True)

    def is_gathering(self, device_time: float) -> bool:
        """Whether it lags, and has not yet waited long enough to be worth a revision."""
        return self.lag_s > NEAR_S and abs(device_time - self.drained) < LAG_SHARE * self.lag_s

    def drain(self, sensor: str, device_time: float) -> tuple[Block, Floats]:
        """Empty the queue. The durations are NaN for spot readings."""
        block = to_block(sensor, self.spec, self.times, self.rows)
        durations = np.array(self.durations, float)
        self.times, self.rows, self.durations = [], [], []
        self.drained = device_time
        return block, durations

    def _note_power_on(self, reading: Reading, time: float) -> None:
        """From the sensor's own `uptime` in seconds if it sends one, else from a gap."""
        uptime_s = reading.values.get("uptime", INVALID)
        if uptime_s != INVALID:
            self.powered_on = time - uptime_s
        elif time > self.clock.last + (reading.spec.max_hold_s or 0) + NEAR_S:
            if reading.time is not None or not self.stayed_on:
                self.powered_on = time
            self.stayed_on = False


class ReadingQueue(Struct):
    """The queues of all of a device's sensors, and the device's time."""

    clock: DeviceClock = field(default_factory=DeviceClock)
    sensors: dict[str, SensorQueue] = {}
    labels: dict[str, Label] = {}

    @property
    def has_readings(self) -> bool:
        return any(sensor.times for sensor in self.sensors.values())

    @property
    def wrong_clocks(self) -> dict[str, WrongClock]:
        return {
            name: WrongClock(-sensor.clock.offset_s, min(sensor.names, default=""))
            for name, sensor in self.sensors.items()
            if abs(sensor.clock.offset_s) > AHEAD_S
        }

    @property
    def reach(self) -> float:
        """The end of the newest reading, which for a mean lies ahead of its stamp."""
        ends = (sensor.clock.last + sensor.duration_s for sensor in self.sensors.values())
        return max(ends, default=-math.inf)

    @property
    def names(self) -> set[str]:
        return set[str]().union(*(sensor.names for sensor in self.sensors.values()))

    def knows(self, reading: Reading) -> bool:
        """Whether its sensor and all of its fields have been admitted."""
        sensor = self.sensors.get(reading.sensor)
        return sensor is not None and sensor.names.issuperset(reading.values)

    def admit(self, reading: Reading) -> None:
        for miss in filter(None, map(_misnamed, reading.values.keys() - self.names)):
            log.warning("%s: %s.", reading.device, miss)
        sensor = self.sensors.setdefault(reading.sensor, SensorQueue(reading.spec))
        sensor.learn(set(reading.values))

    def forget(self, sensors: Collection[str], fields: Collection[str]) -> None:
        for name in sensors:
            del self.sensors[name]
        for sensor in self.sensors.values():
            sensor.unlearn(fields)

    def put(self, reading: Reading, time: float, received: float) -> None:
        """Queue a reading of a sensor that has been admitted."""
        self.clock.note(time, received)
        self.sensors[reading.sensor].put(reading, time, self.clock.latest)
        if reading.text:
            self.label(reading.text, time)

    def label(self, text: dict[str, str], time: float) -> None:
        for name in text.keys() & LABELS:
            self.labels.setdefault(name, Label()).hear(time, text[name])

    def labels_of(self, part: Intervals) -> Labels:
        """Each changes only where an interval starts."""
        if not self.labels:
            return {}
        changes = {name: label.changes for name, label in self.labels.items()}
        return on_grid(during(changes, part.start, part.end), part.interval_s)

    def drain(self, *, lagging_too: bool) -> Iterator[tuple[Block, Floats]]:
        """Each sensor's readings and their durations."""
        for name, sensor in self.sensors.items():
            if sensor.times and (lagging_too or not sensor.is_gathering(self.clock.latest)):
                yield sensor.drain(name, self.clock.latest)


def _misnamed(name: str) -> str | None:
    meant = re.sub(r"[_ ]\(?(ppm|ppb|[umµ]g.?m.?3)\)?$", "", name.lower())
    if meant != name.lower() and meant in QUANTITIES:
        return f'{name} would not be judged: the quantity\'s name is "{meant}"'
    return near_miss(name)


def past_mean(reading: Reading, received: float, trusted: bool) -> tuple[Reading, float]:
    """A mean and its stamp. One that would vouch for time still to come is a spot reading."""
    duration_s = reading.duration_s or 0.0
    if duration_s > DAY_S:
        raise PayloadError("its duration is over the limit of one day")
    if reading.time is None:
        return reading, received - duration_s
    if trusted and reading.time - NEAR_S <= received < reading.time + duration_s - NEAR_S:
        return structs.replace(reading, duration_s=None), reading.time
    return reading, reading.time


def to_block(
    sensor: str, spec: SensorSpec, times: list[float], rows: list[dict[str, float]]
) -> Block:
    names = tuple(rows[0])
    names += tuple(sorted(set().union(*rows).difference(names)))
    values = np.array([row.get(name, math.nan) for row in rows for name in names], float)
    return Block(sensor, names, np.array(times), values.reshape(len(rows), -1), None, spec)
