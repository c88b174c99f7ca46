"""The agent's clock, for a computer that may have booted without knowing the time."""

import ctypes
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from airsill.core.readings import INVALID, Reading

# "unconfirmed" waits for "ntp" or "gps", and becomes "assumed" if neither comes.
# "system" is a wall clock that nothing here can check.
TimeSource = Literal["unconfirmed", "assumed", "gps", "ntp", "system"]

MAX_WAIT_S = 4 * 3600
STEP_S = 2.0
GPS_WATCH_S = 10.0
MAX_OFF_S = 10 * 365 * 86400
# What adjtimex answers while the clock is not synchronised.
TIME_ERROR = 5


def is_confirmed(source: TimeSource) -> bool:
    return source not in ("unconfirmed", "assumed")


class System:
    """What the operating system knows about time."""

    wall = staticmethod(time.time)
    monotonic = staticmethod(time.monotonic)
    sleep = staticmethod(time.sleep)

    def boot(self) -> str:
        path = Path("/proc/sys/kernel/random/boot_id")
        return path.read_text().strip() if path.exists() else ""

    def synchronised(self) -> bool | None:
        """None where no time daemon runs, as in a container."""
        if not any(Path("/run", daemon).exists() for daemon in ("systemd/timesync", "chrony")):
            return None
        if Path("/run/systemd/timesync/synchronized").exists():
            return True
        # A zeroed `struct timex` only reads.
        state: int = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512))
        return 0 <= state < TIME_ERROR


class ClockState(Struct, frozen=True):
    """A clock as stored, under these names. It stays true until the next boot."""

    boot: str
    offset_s: float
    source: TimeSource
    started: float

    @property
    def confirmed(self) -> bool:
        return is_confirmed(self.source)


class Clock:
    """Monotonic time plus an offset, which changes only in `check`."""

    def __init__(self, system: System, saved: ClockState | None, last: float, trust: bool) -> None:
        """`last` is the latest time on record, and `trust` takes the wall clock at its word."""
        self._system, self._trust = system, trust
        self._fix: tuple[str, float, float] | None = None
        self._gps_offset_s: float | None = None
        boot, monotonic, wall = system.boot(), system.monotonic(), system.wall()
        if saved and boot and saved.boot == boot and saved.source not in ("ntp", "system"):
            self.state = saved
        elif trust or (synchronised := system.synchronised()) is None:
            self.state = ClockState(boot, wall - monotonic, "system", monotonic)
        elif synchronised:
            self.state = ClockState(boot, wall - monotonic, "ntp", monotonic)
        else:
            self.state = ClockState(boot, max(wall, last) - monotonic, "unconfirmed", monotonic)

    @property
    def waiting(self) -> bool:
        return self.state.source == "unconfirmed"

    @property
    def confirmed(self) -> bool:
        return self.state.confirmed

    def now(self) -> float:
        return self._system.monotonic() + self.state.offset_s

    def check(self, *, give_up: bool = False) -> float:
        """Follow the best source there is, and return the step that this took in seconds."""
        old, monotonic = self.state, self._system.monotonic()
        offset_s, source = old.offset_s, old.source
        # A time daemon that seems to be gone is only restarting, so that confirms nothing.
        if source not in ("ntp", "system") and (self._trust or self._system.synchronised()):
            source = "system" if self._trust else "ntp"
        if source in ("ntp", "system"):
            offset_s = self._system.wall() - monotonic
        elif self._gps_offset_s is not None:
            offset_s, source = self._gps_offset_s, "gps"
        elif self.waiting and (give_up or monotonic > old.started + MAX_WAIT_S):
            source = "assumed"
        if abs(offset_s - old.offset_s) < STEP_S:
            offset_s = old.offset_s
        self.state = ClockState(old.boot, offset_s, source, old.started)
        return offset_s - old.offset_s

    def watch(self, readings: Iterable[Reading]) -> None:
        """Look for GPS time in live readings: stamps with a fix, which advance at real pace."""
        monotonic, now = self._system.monotonic(), self.now()
        for reading in readings:
            position = reading.values.get("lat", INVALID), reading.values.get("lon", INVALID)
            if reading.time is None or INVALID in position or not any(position):
                continue
            # The clock starts at a time that has passed, so an earlier stamp is a replay or a
            # GPS week rollover.
            if not -60 < reading.time - now < MAX_OFF_S:
                continue
            offset_s = reading.time - monotonic
            if self._fix and self._fix[0] != reading.device:
                continue
            if not self._fix or abs(offset_s - self._fix[1]) > STEP_S:
                self._fix = reading.device, offset_s, monotonic
            elif monotonic - self._fix[2] >= GPS_WATCH_S:
                self._gps_offset_s = max(offset_s, self._fix[1])
