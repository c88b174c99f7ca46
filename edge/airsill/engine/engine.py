"""The engine: readings and ticks in, typed records out."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, structs

from airsill.alerts.episode import Episode
from airsill.cabin.demand import Demand, DemandSetting
from airsill.cabin.service import Declared
from airsill.cabin.ventilation import Cabin
from airsill.core.intervals import Intervals, gaps
from airsill.core.periods import parse_shifts
from airsill.core.readings import Reading, epoch_seconds
from airsill.core.spans import Span
from airsill.core.time import DAY_S, time_zone
from airsill.engine import capacity, recovery
from airsill.engine.capacity import Claim, Gate
from airsill.engine.device import NEW, Device
from airsill.engine.records import Records
from airsill.engine.snapshot import Snapshot
from airsill.engine.status import DeviceStatus
from airsill.errors import DeviceError, NoRoom, PayloadError
from airsill.exposure.groups import EVERY_DEVICE, DeviceGroup
from airsill.exposure.limits import Limit
from airsill.exposure.options import SiteOptions, with_brief_scala
from airsill.models.runner import ModelSlot, history_needed_s
from airsill.quality.calibration import Calibrations
from airsill.quality.calibration_files import read_calibrations
from airsill.quality.timestamps import UNSET_BEFORE

T = TypeVar("T")

# One stamp from the future would empty a device's windows.
MAX_LEAD_S = 7 * DAY_S
MAX_SHARED = 32
# A device's stored intervals that reach into [start, end), in the order written.
Archive = Callable[[str, float, float], Iterable[Intervals]]


def no_archive(_device: str, _start: float, _end: float) -> Iterable[Intervals]:
    return ()


class SharedReading(Struct, frozen=True):
    """The newest reading of a source that applies to every device, and its arrival."""

    reading: Reading
    received: float

    @property
    def time(self) -> float:
        stamp = self.reading.time
        if stamp is not None and UNSET_BEFORE < stamp < self.received + DAY_S:
            return stamp
        return self.received


class Engine:
    """Judges the air of any number of devices, from their readings as they come.

    It reads no clock, and no file but its guideline packs and calibrations. `add` gives it a
    reading, and `tick` tells it the time and returns what has happened. It is for one thread,
    apart from `history`.

    Parameters
    ----------
    profile : "bus" or "roadside". It chooses the default guidelines and interval.
    guidelines : names of built-in packs, paths of your own, or limits.
    interval : the length of the means that are kept, such as "10s".
    groups : devices with another profile, guidelines or interval. The first that fits applies.
    timezone : for calendar days and the shift.
    shift : the daily hours in service, such as "06:00-14:00", or a list of them.
    brief_scala : lower each TWA's limit for a shift of over 8 hours.
    roster : per device, the start and end of each of its duties, in epoch seconds.
    cabin : a bus's volume and load, for ventilation advice.
    demand : a bus's ventilation demand: "live", "off", or "simulated" to answer old readings too.
    calibrations : a calibration file, or a folder of them.
    models : trained models to run.
    archive : gives back the `history` of earlier records. A backlog is judged among them.

    Example
    -------
    >>> engine = Engine(guidelines=["niosh"])
    >>> engine.add(Reading("bus-12", "gas", 1_800_000_000, {"co": 250}))
    True
    >>> engine.tick(1_800_000_000).alerts[0].message
    'CO reading has reached 250 ppm, above the niosh ceiling of 200 ppm'
    """

    def __init__(
        self,
        profile: str = "bus",
        *,
        guidelines: Sequence[str | Path | Limit] | str | None = None,
        interval: str | None = None,
        groups: Sequence[DeviceGroup] = (),
        timezone: str = "UTC",
        shift: str | Sequence[str] | None = None,
        brief_scala: bool = False,
        roster: Mapping[str, tuple[Span, ...]] | None = None,
        cabin: Cabin | None = None,
        demand: DemandSetting = "live",
        calibrations: str | Path | Calibrations | None = None,
        models: Sequence[ModelSlot] = (),
        archive: Archive = no_archive,
    ) -> None:
        shifts, calibrations_in_use = parse_shifts(shift), _calibrations(calibrations)

        def options(group: DeviceGroup) -> SiteOptions:
            limits, is_bus = group.limits(), group.profile == "bus"
            return SiteOptions(
                interval_s=group.interval_s,
                limits=with_brief_scala(limits, shifts) if brief_scala else limits,
                zone=time_zone(timezone),
                declared=Declared(shifts, roster or {}),
                parks=is_bus,
                lookback_s=max(DAY_S, history_needed_s(models)),
                cabin=(cabin or Cabin()) if is_bus else None,
                demand=demand,
                calibrations=calibrations_in_use,
            )

        others = DeviceGroup(EVERY_DEVICE, profile, _guidelines(guidelines), interval)
        self._options = [(group, options(group)) for group in (*groups, others)]
        self._slots = models
        self._archive = archive
        self._devices: dict[str, Device] = {}
        # The devices that are not yet established.
        self._new: set[str] = set()
        self._gate = Gate()
        self._shared: dict[str, SharedReading] = {}
        self._announced: dict[str, list[Episode]] = {}
        self._forgotten: dict[str, float] = {}
        self._records = Records()
        self._now = 0.0
        self._listening = False
        self._urgent = False
        self._behind = False

    @property
    def device_count(self) -> int:
        return len(self._devices)

    @property
    def urgent(self) -> bool:
        """Whether a reading has come since the last tick that may be above a ceiling."""
        return self._urgent

    @property
    def behind(self) -> bool:
        """Whether the last tick stopped at its `max_intervals`."""
        return self._behind

    def options_of(self, device: str) -> SiteOptions:
        """What a device is judged by. Safe on any thread."""
        return next(options for group, options in self._options if group.has(device))

    def add(
        self,
        reading: Reading,
        received: float | datetime | None = None,
        *,
        retained: bool = False,
        queued: bool = False,
        catching_up: bool = False,
        clock_trusted: bool = True,
    ) -> bool:
        """Take a reading. False if it is a duplicate; a PayloadError if it cannot be used.

        Parameters
        ----------
        received : when it arrived. With this, a sensor's wrong clock is found and repaired.
            The default takes the reading's own time at its word.
        retained : a broker had kept it, so its arrival says nothing of its age.
        queued : the same, but it comes only once. Without a time, it can still pass a ceiling.
        catching_up : it may have waited a little, from before its device was forgotten.
        clock_trusted : False while `received` may be wrong.
        """
        if received is None:
            return self._add_as_stamped(reading)
        arrival = epoch_seconds(received)
        if not reading.values and reading.text:
            return self._label(reading, arrival)
        was_kept = retained or queued
        if (was_kept or catching_up) and self._is_left_over(reading, retained):
            raise PayloadError("its device was forgotten, and it had been kept by the broker")
        if was_kept and reading.time is None and not reading.spec.on_change:
            return self._add_undated(reading, arrival, queued and not retained)
        if reading.spec.shared:
            return self._share(reading, arrival)
        device = self._device(reading, arrival)
        is_new = device.add(reading, arrival, was_kept, clock_trusted, self._records)
        self._urgent |= device.urgent
        return is_new

    def tick(
        self,
        now: float | datetime,
        *,
        listening: bool = True,
        slack_s: float = 0.0,
        max_intervals: float = math.inf,
    ) -> Records:
        """Close the intervals that are due at `now`, and return what has happened.

        Parameters
        ----------
        now : on the clock that gives `add` its `received`. It never goes back, but by `step_clock`.
        listening : False while new readings could not have come. That time is no silence.
        slack_s : how late a device that is far from every limit may close its intervals.
        max_intervals : stop soon after closing so many, and be `behind`.
        """
        now = max(epoch_seconds(now), self._now)
        listened_s = now - self._now if listening and self._listening else 0.0
        self._now, self._listening, self._urgent = now, listening, False
        neighbours = {name for slot in self._slots for name in slot.neighbours}
        devices: Iterable[tuple[str, Device]] = self._devices.items()
        if neighbours:
            # They go first, so that the models which read them seldom have to run twice.
            devices = sorted(devices, key=lambda one: one[0] not in neighbours)
        for name, device in devices:
            try:
                device.listen(listened_s, self._records)
                if max_intervals > 0 and device.is_due(slack_s):
                    max_intervals -= device.close(max_intervals, self._records)
            except Exception as error:
                raise DeviceError(name) from error
        self._behind = max_intervals <= 0
        self._tell_of(neighbours)
        return self._take_records()

    def flush(self) -> Records:
        """The records of readings whose intervals are still open."""
        self._each(lambda device: device.flush(self._records))
        return self._take_records()

    def status(self) -> list[DeviceStatus]:
        """Each device as of the last tick. Asking changes nothing."""
        return self._each(lambda device: device.status(self._now))

    def demand(self, device: str) -> Demand | None:
        """What the device's status has as its ventilation demand."""
        found = self._devices.get(device)
        return found.demand(self._now) if found else None

    def history(self, device: str, start: float, end: float, names: Sequence[str]) -> Intervals:
        """A copy of a device's intervals, from the last day or more. Safe on any thread."""
        if found := self._devices.get(device):
            return found.history(start, end, names)
        return gaps(start, self.options_of(device).interval_s, 0, names)

    def step_clock(self, step_s: float) -> None:
        """The clock behind `received` and `now` has been set `step_s` forward, or back."""
        self._now += step_s
        for sensor, shared in self._shared.items():
            self._shared[sensor] = SharedReading(shared.reading, shared.received + step_s)
        for device in self._devices.values():
            device.step_clock(step_s)

    def take_snapshots(self) -> dict[str, Snapshot]:
        """Of each device that has changed. They go with the `history` of all records so far."""
        snapshots = zip(self._devices, self._each(Device.take_snapshot), strict=True)
        return {name: snapshot for name, snapshot in snapshots if snapshot}

    def restore(self, device: str, snapshot: Snapshot, booted: float = math.inf) -> None:
        """Go on with a device. If it was heard since the machine `booted`, it kept its power."""
        self._create(device, snapshot).resume(booted, self._records)

    def rebuild(self, device: str, until: float | None, still_open: Iterable[Episode]) -> None:
        """Go on with a device that has no usable snapshot, from the archive up to `until`."""
        stored = partial(self._stored, device)
        options = self.options_of(device)
        self.restore(device, recovery.rebuilt(device, options, stored, until, still_open))

    def forget(self, device: str, why: str = "Its device was forgotten") -> None:
        """Close its intervals and alerts, and drop it. The next records have them."""
        if device in self._devices:
            self._new.discard(device)
            try:
                self._devices.pop(device).leave(self._records, why)
            except Exception as error:
                raise DeviceError(device) from error
            self._records.forgotten.append(device)

    def keep_out(self, forgotten: Mapping[str, float]) -> None:
        """What a broker has kept from before these times does not bring these devices back."""
        self._forgotten = dict(forgotten)

    def keep_ids(self, announced: Iterable[Episode]) -> None:
        """Until the next call, give the ids of these episodes to those of the same rules."""
        self._announced = {}
        for episode in announced:
            self._announced.setdefault(episode.device, []).append(episode)
        for name, device in self._devices.items():
            device.keep_ids(self._announced.get(name, ()))

    def _tell_of(self, neighbours: set[str]) -> None:
        """A model may have run before its neighbours' intervals closed, so it runs again."""
        changed: dict[str, float] = {}
        for piece in self._records.history if neighbours else ():
            if piece.device in neighbours:
                earliest = changed.get(piece.device, math.inf)
                changed[piece.device] = min(earliest, piece.intervals.start)
        if changed:
            self._each(lambda device: device.hear_neighbours(changed, self._records))

    def _take_records(self) -> Records:
        records, self._records = self._records, Records()
        return records

    def _each(self, ask: Callable[[Device], T]) -> list[T]:
        answers = []
        for name, device in self._devices.items():
            try:
                answers.append(ask(device))
            except Exception as error:
                raise DeviceError(name) from error
        return answers

    def _stored(self, device: str, start: float, end: float) -> Iterator[Intervals]:
        yield from self._archive(device, start, end)
        yield from (piece.intervals for piece in self._records.history if piece.device == device)

    def _is_left_over(self, reading: Reading, retained: bool) -> bool:
        """A retained reading comes at each connect. A queued one may be the news of a danger."""
        if reading.device in self._devices or reading.device not in self._forgotten:
            return False
        is_old = reading.time is None or reading.time <= self._forgotten[reading.device]
        return retained or (is_old and not self.options_of(reading.device).ceilings_passed(reading))

    def _add_undated(self, reading: Reading, received: float, comes_once: bool) -> bool:
        if not reading.spec.shared:
            device = self._device(reading, received)
            reading = device.admit(reading, self._records)
            if comes_once and device.add_undated(reading, received):
                self._urgent = True
                return True
        raise PayloadError("it has no time of its own, and was kept by the broker")

    def _add_as_stamped(self, reading: Reading) -> bool:
        if reading.time is None:
            raise PayloadError("it has no time. Give the reading one, or give `received`")
        if not reading.values and reading.text:
            return self._label(reading, reading.time)
        if reading.spec.shared:
            return self._share(reading, reading.time)
        device = self._device(reading, reading.time)
        if self._now and reading.time > max(self._now, device.latest) + MAX_LEAD_S:
            raise PayloadError(
                "its time is over a week after the last tick. If that is right, tick first"
            )
        is_new = device.add_as_stamped(reading, reading.time, self._records)
        self._urgent |= device.urgent
        return is_new

    def _label(self, reading: Reading, received: float) -> bool:
        if reading.spec.shared:
            raise PayloadError("a source that all devices share can give no route or driver")
        self._device(reading, received).label(reading, received)
        return True

    def _share(self, reading: Reading, received: float) -> bool:
        reading = structs.replace(reading, sensor=f"{reading.device}/{reading.sensor}")
        shared, known = SharedReading(reading, received), self._shared.get(reading.sensor)
        if known and (known.reading, known.time) == (reading, shared.time):
            return False
        for device in self._devices.values():
            with suppress(NoRoom):
                device.share(reading, shared.time, self._records)
        self._shared.pop(reading.sensor, None)
        self._shared[reading.sensor] = shared
        if len(self._shared) > MAX_SHARED:
            del self._shared[next(iter(self._shared))]
        return True

    def _device(self, reading: Reading, now: float) -> Device:
        if device := self._devices.get(reading.device):
            if reading.device in self._new and device.is_established:
                self._new.remove(reading.device)
            return device
        self._make_room(reading, now)
        device = self._create(reading.device, NEW)
        for shared in self._shared.values():
            device.share(shared.reading, shared.time, self._records)
        return device

    def _make_room(self, reading: Reading, now: float) -> None:
        rivals: Collection[str] = self._devices
        full = f"{capacity.MAX_DEVICES:,} devices are in use, which is the limit"
        if len(self._devices) < capacity.MAX_DEVICES:
            if len(self._new) < capacity.MAX_NEW_DEVICES:
                return
            rivals, full = self._new, f"{capacity.MAX_NEW_DEVICES} new devices are the limit"
        new = Claim.of_new(reading, self.options_of(reading.device), now)
        claims = partial(self._claims, rivals)
        if not (names := self._gate.giving_way(reading.device, new, claims)):
            raise NoRoom(full)
        for name in names:
            self.forget(name, "Its device was forgotten, to make room")
        self._records.counts["forgotten_devices"] += len(names)

    def _claims(self, names: Iterable[str]) -> dict[str, Claim]:
        return {name: self._devices[name].claim for name in names}

    def _create(self, name: str, snapshot: Snapshot) -> Device:
        stored = partial(self._stored, name)
        device = Device(name, self.options_of(name), self._slots, stored, snapshot, self.history)
        device.keep_ids(self._announced.get(name, ()))
        self._devices[name] = device
        if not device.is_established:
            self._new.add(name)
        return device


def _calibrations(given: str | Path | Calibrations | None) -> Calibrations:
    if isinstance(given, Calibrations):
        return given
    return Calibrations(() if given is None else read_calibrations(Path(given)))


def _guidelines(given: Sequence[str | Path | Limit] | str | None) -> tuple[str | Limit, ...] | None:
    if given is None:
        return None
    listed = given.split(",") if isinstance(given, str) else given
    return tuple(one if isinstance(one, Limit) else str(one).strip() for one in listed)
