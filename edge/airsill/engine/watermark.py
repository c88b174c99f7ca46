"""Up to when a device's intervals may close, and whether that has moved on."""

import math

from airsill.engine.queue import ReadingQueue

# An interval closes this long after its end, so that slower sensors are in it.
ALLOWED_LATENESS_S = 2.0


class Watermark:
    """A device's time is its newest stamp, and runs on while the engine listens in vain."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        # How long the engine has listened to live traffic without hearing the device.
        self.silence_s = 0.0
        self._just_heard = False
        # The time between the two ticks around its last reading, which is not counted as silence.
        self._uncounted_s = 0.0
        self._next_close = -math.inf

    @property
    def is_quiet(self) -> bool:
        return self.silence_s >= ALLOWED_LATENESS_S

    @property
    def listened_s(self) -> float:
        """Since its last reading. The first tick's share counts as a silence bears it out."""
        return self.silence_s + min(self._uncounted_s, self.silence_s)

    def hear(self) -> None:
        self._just_heard = True

    def listen(self, seconds: float) -> None:
        if self._just_heard:
            self._uncounted_s = seconds
        self.silence_s = 0.0 if self._just_heard else self.silence_s + seconds
        self._just_heard = False

    def time(self, queue: ReadingQueue) -> float:
        now = queue.clock.latest
        if self.is_quiet:
            now = max(now, queue.reach) + self.silence_s
        return now - ALLOWED_LATENESS_S

    def is_due(self, queue: ReadingQueue, slack_s: float) -> bool:
        """Whether there is work, if intervals may close `slack_s` late."""
        if self.is_quiet and queue.has_readings:
            return True
        ahead_s = self._next_close - self.time(queue)
        # NaN, before there is any time, is overdue too.
        overdue = not ahead_s > -slack_s
        # When a backlog follows a silence, or a clock is corrected.
        time_went_back = ahead_s > self._interval_s
        return overdue or time_went_back

    def closed_until(self, boundary: float) -> None:
        self._next_close = boundary + self._interval_s

    def hurry(self) -> None:
        """Be due at the next chance."""
        self._next_close = -math.inf
