"""Grimm 1.108 and 1.109 dust monitors: their serial lines, and what their counts amount to."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from airsill.core.arrays import Floats
from airsill.core.readings import INVALID
from airsill.errors import PayloadError
from airsill.ingest.payloads import excerpt

THRESHOLDS_UM = {
    "1.108": (0.3, 0.4, 0.5, 0.65, 0.8, 1.0, 1.6, 2.0, 3.0, 4.0, 5.0, 7.5, 10.0, 15.0, 20.0),
    "1.109": (
        0.25,
        0.28,
        0.3,
        0.35,
        0.4,
        0.45,
        0.5,
        0.58,
        0.65,
        0.7,
        0.8,
        1.0,
        1.3,
        1.6,
        2.0,
        2.5,
        3.0,
        3.5,
        4.0,
        5.0,
        6.5,
        7.5,
        8.5,
        10.0,
        12.5,
        15.0,
        17.5,
        20.0,
        25.0,
        30.0,
        32.0,
    ),
}
DENSITY_G_CM3 = 1.65
COUNT_BANDS_UM = {"pn03_04": (0.3, 0.4), "pn04_05": (0.4, 0.5)}
MASS_CUTS_UM = {"pm1": 1.0, "pm25": 2.5, "pm10": 10.0}


def quantities(
    thresholds_um: Sequence[float], above_per_l: ArrayLike, density_g_cm3: float = DENSITY_G_CM3
) -> dict[str, Floats]:
    """The two size bands per litre, and PM1, PM2.5 and PM10 in µg/m³, for one row or many.

    The last axis of `above_per_l` counts the particles larger than each rising threshold.
    The masses are derived: spheres of one density, spread evenly over log diameter in a bin,
    and nothing below the first threshold. A row whose counts rise with size, or are negative
    or missing, gives NaN. A quantity that the thresholds do not reach is left out.
    """
    edges = np.asarray(thresholds_um, dtype=float)
    above = np.asarray(above_per_l, dtype=float)
    bins = -np.diff(above, append=0.0)
    bins = np.where((bins >= 0).all(axis=-1, keepdims=True), bins, np.nan)[..., :-1]
    low, high = edges[:-1], edges[1:]
    width = np.log(high / low)
    found = {}
    for name, (start, end) in COUNT_BANDS_UM.items():
        if edges[0] <= start and end <= edges[-1]:
            share = np.log(np.clip(end, low, high) / np.clip(start, low, high)) / width
            found[name] = bins @ share
    for name, cut in MASS_CUTS_UM.items():
        if edges[0] < cut <= edges[-1]:
            volume_um3 = np.pi / 6 * (np.clip(cut, low, high) ** 3 - low**3) / (3 * width)
            # One µm³ per litre at 1 g/cm³ is 0.001 µg/m³.
            found[name] = bins @ volume_um3 * density_g_cm3 * 1e-3
    return found


INTERVALS_S = (60, 300, 600, 900, 1800, 3600, 6, 3, 2, 1)
FLOW_FAULTS = {1: "pump_high", 2: "pump_low", 3: "flow"}
FAULT_BITS = {
    4: "pump_current",
    8: "battery_low",
    16: "battery_empty",
    32: "inlet",
    64: "memory_card",
    128: "self_test",
}
HARMLESS_BITS = 8 | 64
CHANNELS_PER_LINE = 8
MODELS_BY_LINES = {2: "1.108", 4: "1.109"}
NO_MEASUREMENT = dict.fromkeys((*COUNT_BANDS_UM, *MASS_CUTS_UM), INVALID)
# Letter, six-second slot, mark, values. On a 1.109, ";" marks the second line of a letter.
_LINE = re.compile(r"([PCcNn])([\d_]?)[\d_]? ?([:;,]?)((?:\s+\d{1,10})+)")


class StatusLine(Struct, frozen=True):
    time: float
    error: int
    interval_s: int

    @property
    def flags(self) -> dict[str, float]:
        names = [name for bit, name in FAULT_BITS.items() if self.error & bit]
        names += [name for code, name in FLOW_FAULTS.items() if self.error & 3 == code]
        return {f"fault_{name}": 1.0 for name in names}

    @property
    def sound(self) -> bool:
        return not self.error & ~HARMLESS_BITS


class Instrument:
    """Turns lines into native messages, stamped by their arrival.

    Only a status line tells the unit of the counts and the instrument's health, so nothing is
    reported without a recent one.
    """

    def __init__(self, density_g_cm3: float = DENSITY_G_CM3) -> None:
        self._density_g_cm3 = density_g_cm3
        self._status: StatusLine | None = None
        self._tags: list[tuple[str, str]] = []
        self._counts: list[int] = []
        # Per kind of record, when the latest one ended.
        self._ends: dict[str, float] = {}

    def read(self, line: bytes, now: float) -> dict[str, float] | None:
        """The message that `line` completes, if any. A damaged line is a PayloadError."""
        text = line.decode("ascii", "replace").strip()
        if not re.match(r"P\s+\d|[CcNn][\d_ ]", text):
            return None  # An echoed command, a banner, or a calibration or summary line.
        tags, counts, self._tags, self._counts = self._tags, self._counts, [], []
        if text.startswith("P"):
            return self._read_status(text, now)
        if not (found := _LINE.fullmatch(text)):
            raise PayloadError(f"damaged line {excerpt(text)}")
        letter, slot, mark = found[1], found[2], found[3]
        numbers = [int(number) for number in found[4].split()]
        if letter in "Nn":
            return self._read_mass(mark, numbers, now)
        if letter == "C" and mark != ";":
            tags, counts = [], []
        tags.append((letter + ";" * (mark == ";"), slot))
        return self._read_counts(tags, counts + numbers[:CHANNELS_PER_LINE], now)

    def _read_status(self, text: str, now: float) -> dict[str, float] | None:
        self._status, fields = None, text.split()[1:]
        try:
            self._status = status = StatusLine(now, int(fields[7]), INTERVALS_S[int(fields[15])])
        except (ValueError, IndexError):
            raise PayloadError(f"damaged status line {excerpt(text)}") from None
        # A faulty instrument may send no counts at all, so its fault is reported at once.
        return None if status.sound else {"time": now} | NO_MEASUREMENT | status.flags

    def _read_mass(self, mark: str, tenths: list[int], now: float) -> dict[str, float] | None:
        if mark != "," or len(tenths) != 3:
            raise PayloadError("mass per channel has no documented scale: use count mode")
        pm10, pm25, pm1 = (value / 10 for value in tenths)
        return self._message("mass", {"pm1": pm1, "pm25": pm25, "pm10": pm10, "pm_derived": 0}, now)

    def _read_counts(
        self, tags: list[tuple[str, str]], counts: list[int], now: float
    ) -> dict[str, float] | None:
        order = " ".join(letter for letter, _ in tags)
        whole = len(counts) == CHANNELS_PER_LINE * len(tags) and tags[0][1] == tags[-1][1]
        if whole and order in ("C", "C C;", "C C; c"):
            self._tags, self._counts = tags, counts
            return None
        complete = whole and order in ("C c", "C C; c c;")
        # The channel that ends the "C" lines is sent again to start the "c" lines.
        middle = len(counts) // 2
        if not complete or counts[middle] != counts[middle - 1]:
            raise PayloadError("a record of counts is incomplete")
        del counts[middle]
        if not self._status:
            return None
        # At intervals under a minute the counts are per 0.1 litre.
        per_l = [count * (10 if self._status.interval_s < 60 else 1) for count in counts]
        found = quantities(THRESHOLDS_UM[MODELS_BY_LINES[len(tags)]], per_l, self._density_g_cm3)
        values = {name: round(float(value), 3) for name, value in found.items()}
        if "mass" in self._ends:
            return self._message("counts", {name: values[name] for name in COUNT_BANDS_UM}, now)
        return self._message("counts", values | {"pm_derived": 1}, now)

    def _message(self, kind: str, values: dict[str, float], now: float) -> dict[str, float] | None:
        """`values` are means over the interval that has just ended."""
        status = self._status
        if not status or now - status.time > 1.5 * max(status.interval_s, 60):
            return None
        if not status.sound:
            values |= {name: INVALID for name in values if name in NO_MEASUREMENT}
        start, previous = now - status.interval_s, self._ends.get(kind, 0.0)
        # Arrivals jitter. Without this, consecutive means would overlap or leave slivers.
        if abs(start - previous) < status.interval_s / 4:
            start = previous
        self._ends[kind] = now
        return {"time": start, "duration": round(now - start, 3)} | values | status.flags
