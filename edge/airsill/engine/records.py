"""What the engine says. Outputs format these records, and the store keeps some of them."""

from collections import Counter

from msgspec import Struct, field

from airsill.alerts.episode import Episode
from airsill.cabin.demand import Demand
from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import Intervals
from airsill.core.labels import Changes, Labels
from airsill.core.readings import Block
from airsill.exposure.aqi import Aqi
from airsill.exposure.means import WindowMeans
from airsill.exposure.verdicts import WindowStats
from airsill.models.prediction import Prediction


class CheckedReadings(Struct, frozen=True):
    """One sensor's readings, dated, checked and calibrated."""

    device: str
    block: Block


class Air(Struct, frozen=True):
    """Intervals that have closed or been revised.

    In those marked `kept`, the device's own sensors sent something, its service changed, or a
    mean was withdrawn. `adjustments` say in words what was done to the readings. `routes` is None
    for a device that has never given one.
    """

    device: str
    intervals: Intervals
    kept: Bools
    adjustments: tuple[str, ...]
    routes: Changes | None = None


class Exposure(Struct, frozen=True):
    """The standard windows and each limit's verdict, at the end of each minute.

    If it `withdraws`, a window that is empty now may have had figures before.
    """

    device: str
    means: WindowMeans
    stats: WindowStats
    withdraws: bool = False


class VentilationEstimates(Struct, frozen=True):
    """The cabin's air changes by name, at each of `times`."""

    device: str
    times: Floats
    figures: dict[str, Floats]


class DemandChange(Struct, frozen=True):
    """What a cabin's ventilation is asked to do from now on."""

    device: str
    demand: Demand


class HourlyAqi(Struct, frozen=True):
    device: str
    index: Aqi


class HistoryPiece(Struct, frozen=True):
    """Intervals to hand back to `Engine.restore`. A later piece replaces an earlier one.

    `labels` may hold a driver's name, so they are for the store alone.
    """

    device: str
    intervals: Intervals
    labels: Labels = {}


class Refused(Struct, frozen=True):
    """A part of a sound reading that there was no room for."""

    device: str
    reason: str


class Records(Struct):
    """What has happened since the last records. Each list is in order for each device.

    `alerts` has an episode when it opens, and again, with its `end`, when it closes. `counts` are
    of readings that were "late", "repaired", "quarantined" or "released" from quarantine, of
    "invalid_fields", and of what gave way at a limit on names. `forgotten` names such devices.
    """

    alerts: list[Episode] = []
    predictions: list[Prediction] = []
    readings: list[CheckedReadings] = []
    air: list[Air] = []
    exposure: list[Exposure] = []
    ventilation: list[VentilationEstimates] = []
    demands: list[DemandChange] = []
    aqi: list[HourlyAqi] = []
    history: list[HistoryPiece] = []
    refused: list[Refused] = []
    forgotten: list[str] = []
    counts: Counter[str] = field(default_factory=Counter)
