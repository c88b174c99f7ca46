"""What the reader hands back, and the series that it is put together from.

Each source gives a `Part` per device, which holds a `Series` per name. `merge` makes one
`Recording` of all the parts of a device. Times are epoch seconds, and values are in stored units:
NaN where nothing was sent, and `INVALID` where what was sent cannot be used.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.labels import Changes
from airsill.core.quantities import quantity
from airsill.core.readings import INVALID, Block
from airsill.core.units import Unit
from airsill.quality.serials import Serials

SHORTEST_MEAN_S = 300
# Readings that alternate so often are from two sensors side by side, and not from a replaced one.
FEWEST_TURNS = 10
COMPARED = 3


class StoredRows(Struct, frozen=True):
    """An agent's intervals that start at `times`, with the columns of `airsill.core.columns`."""

    times: Floats
    interval_s: float
    columns: dict[str, Floats]


class Recording(Struct, frozen=True):
    """All that was read of one device. Blocks are in stored units, in order of time.

    A mean is stamped at its start. `units` are the file's own, `period_s` is the usual step
    between rows (0 for a single row), and `notes` say what was assumed or left out.
    """

    device: str
    blocks: tuple[Block, ...]
    units: dict[str, Unit]
    zone: ZoneInfo
    period_s: float
    rows: int
    notes: tuple[str, ...] = ()
    # Per name, the column that it came from.
    origins: dict[str, str] = {}
    ignored: tuple[str, ...] = ()
    # An agent's intervals, of which `blocks` has only the means, and what was read beside them.
    stored: tuple[StoredRows, ...] = ()
    beside_stored: tuple[Block, ...] = ()
    # Why its means can no longer be judged as their agent judged them.
    loss: str = ""
    # Per quantity, where the source says so.
    serials: dict[str, Serials] = {}
    # Its `route` and `driver`. A driver's name is personal data: show it only where asked to.
    labels: dict[str, Changes] = {}
    # Its rows are from several vehicles that have no names, so they are no series in time.
    pooled: bool = False
    # Other devices of its sources, whose rows hold no value.
    blank: tuple[str, ...] = ()

    @property
    def plain_blocks(self) -> tuple[Block, ...]:
        """Those that do not come from an agent's intervals."""
        return self.beside_stored if self.stored else self.blocks


class Measurement(Struct, frozen=True):
    """One name's values for the `rows` of a table, or for all of them. `origin` is its header."""

    name: str
    origin: str
    unit: Unit
    values: Floats
    rows: Ints | None = None
    coverage: Floats | None = None


class Series(Struct, frozen=True):
    """One name's values in stored units. With `duration_s` they are means, stamped at the start."""

    name: str
    origin: str
    unit: Unit
    times: Floats
    values: Floats
    duration_s: float | None = None
    # Whether its part's `stored` rows have it too.
    stored: bool = False
    # How long a sample holds at most, where only changes are written.
    hold_s: float | None = None

    def take(self, rows: Bools | Ints) -> "Series":
        return structs.replace(self, times=self.times[rows], values=self.values[rows])


class Part(Struct, frozen=True):
    """What one source holds of one device. `device` is None where the source names none.

    Airsill's own names are `exact`: "Bus 1" and "bus-1" are two devices.
    """

    source: str
    device: str | None
    series: tuple[Series, ...]
    rows: int
    zone: ZoneInfo | None = None
    notes: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    exact: bool = True
    # Per name, in stored units, where the source itself says so.
    full_scale: dict[str, float] = {}
    resolution: dict[str, float] = {}
    stored: tuple[StoredRows, ...] = ()
    loss: str = ""
    serials: dict[str, Serials] = {}
    labels: dict[str, Changes] = {}
    # The quantities that `read` has calibrated.
    corrected: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()

    @property
    def stem(self) -> str:
        return stem_of(self.source)

    @property
    def has_pollutant(self) -> bool:
        return any(quantity(series.name).pollutant for series in self.series)


def stem_of(path: str) -> str:
    """What a device is called if its file does not name it: "bus" for logs/bus.csv.gz."""
    return Path(path.removesuffix(".gz")).stem


def stored_means(name: str, times: Floats, values: Floats, interval_s: float) -> Series:
    return Series(name, name, Unit(quantity(name).unit), times, values, interval_s or None)


def partly_covered(series: Series, coverage: Floats) -> Series:
    """End each mean when its covered time is up, so that a gap is not filled with it."""
    if not series.duration_s:
        return series
    cut = np.flatnonzero(np.isfinite(series.values) & (coverage > 0) & (coverage < 0.9999))
    ends = series.times[cut] + coverage[cut] * series.duration_s
    times = np.insert(series.times, cut + 1, ends)
    return structs.replace(series, times=times, values=np.insert(series.values, cut + 1, INVALID))


def usual_step(times: Floats) -> tuple[float, bool]:
    """The period of sorted times (0 for a single one), and whether they keep to it but for gaps.

    It is the shortest common step: where rows are often missing, a longer one can be commoner.
    """
    steps = np.diff(times)
    steps = steps[steps > 0]
    if not len(steps):
        return 0.0, False
    # A logger's stamps wander by a second or two around its period.
    steps = steps[:: len(steps) // 50_000 * 2 + 1]
    middle = np.median(steps)
    grain = 60 if middle > SHORTEST_MEAN_S - 10 else 1 if middle > 0.9 else 0.001
    lengths, counts = np.unique(np.maximum(1, np.round(steps / grain)), return_counts=True)
    commonest = lengths[counts.argmax()]
    for step in lengths[(counts >= counts.max() / 4) & (commonest % lengths == 0)] * grain:
        multiples = np.maximum(1, np.round(steps / step))
        if np.mean(np.abs(steps / step - multiples) < 0.05) >= 0.9:
            return float(step), True
    return float(commonest * grain), False


def neighbours(found: Sequence[Series]) -> Iterator[tuple[int, int]]:
    """The places of series that overlap, the one that starts earlier first.

    Each is paired with only a few of those before it. They have been compared among themselves, so
    they stand for the rest, and hundreds of overlapping exports take linear time.
    """
    reaching: list[int] = []
    for place in sorted(range(len(found)), key=lambda place: found[place].times[0]):
        yield from (
            (one, place) for one in reaching if found[one].times[-1] >= found[place].times[0]
        )
        reaching = heapq.nlargest(COMPARED, [place, *reaching], key=lambda p: found[p].times[-1])


def last_overlapping(series: Series, others: Sequence[Series]) -> Iterator[Series]:
    """The last few of the `others` that share some time with it."""
    start, end = series.times[0], series.times[-1]
    found = (o for o in reversed(others) if o.times[0] < end and o.times[-1] > start)
    return islice(found, COMPARED)


def disagree(one: Series, other: Series) -> bool:
    """Whether two series have different values over a stretch of time that both span."""
    start = max(one.times[0], other.times[0])
    end = min(one.times[-1], other.times[-1])
    if start >= end:
        return False
    a, b = (np.isfinite(s.values) & (s.times >= start) & (s.times <= end) for s in (one, other))
    _, i, j = np.intersect1d(one.times[a], other.times[b], return_indices=True)
    same = np.isclose(one.values[a][i], other.values[b][j], rtol=1e-6).sum()
    return bool(same < min(a.sum(), b.sum()) / 2)


def take_turns(one: Series, other: Series) -> bool:
    """Whether two series that disagree alternate from reading to reading."""
    turns = len(np.unique(one.times.searchsorted(other.times)))
    needed = max(FEWEST_TURNS, min(len(one.times), len(other.times)) / 4)
    return turns >= needed and disagree(one, other)


def respelling(written: str, device: str | None) -> str:
    return f'"{written}" was taken to be "{device}".'
