"""A device's state as it is stored, and the way there and back.

The names in the `Saved` classes are the store's format: to change them, raise `VERSION` and add
a step to `storage.migration`. The live classes can change freely. Episodes, results and
predictions are stored as they are, since their field names are public.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from airsill.alerts.episode import Episode
from airsill.alerts.state import AlertState, DeviceAlerts
from airsill.cabin.airing import Airing
from airsill.cabin.service import Service, Standstill
from airsill.core.arrays import Floats
from airsill.core.labels import Label
from airsill.core.readings import Reading, SensorSpec
from airsill.core.spans import Span
from airsill.engine.backlog import BacklogState
from airsill.engine.monitor import MonitorState
from airsill.engine.queue import ReadingQueue, SensorQueue
from airsill.exposure.verdicts import Result
from airsill.intervals.buffer import ReadingBuffer
from airsill.models.conformal import Band, ConformalState
from airsill.models.correction import RecentError
from airsill.models.prediction import Prediction
from airsill.models.tracking import PredictionState, PredictionStep
from airsill.quality.checks import PositionFilter
from airsill.quality.flatline import Flatline
from airsill.quality.probation import Held, Probation
from airsill.quality.timestamps import DeviceClock, PastStamps, RepeatedStamp, SensorClock

VERSION = 2


class Saved(Struct, frozen=True, forbid_unknown_fields=True):
    """No field has a default, so a snapshot is either read whole or refused."""


class SavedSpec(Saved, frozen=True, kw_only=True):
    max_hold_s: float | None
    warm_up_s: float
    full_scale: dict[str, float]
    lowest: dict[str, float]
    resolution: dict[str, float]
    calibration: dict[str, tuple[float, float]]
    serials: dict[str, str]
    corrected: tuple[str, ...]
    fitted: tuple[str, ...]
    humidity_correction: Literal["kohler", "epa-purpleair"] | None
    kappa: float
    on_change: bool
    shared: bool
    note: str

    @classmethod
    def of(cls, spec: SensorSpec) -> "SavedSpec":
        return cls(
            max_hold_s=spec.max_hold_s,
            warm_up_s=spec.warm_up_s,
            full_scale=spec.full_scale,
            lowest=spec.lowest,
            resolution=spec.resolution,
            calibration=spec.calibration,
            serials=spec.serials,
            corrected=spec.corrected,
            fitted=spec.fitted,
            humidity_correction=spec.humidity_correction,
            kappa=spec.kappa,
            on_change=spec.on_change,
            shared=spec.shared,
            note=spec.note,
        )

    def load(self) -> SensorSpec:
        return SensorSpec(
            max_hold_s=self.max_hold_s,
            warm_up_s=self.warm_up_s,
            full_scale=self.full_scale,
            lowest=self.lowest,
            resolution=self.resolution,
            calibration=self.calibration,
            serials=self.serials,
            corrected=self.corrected,
            fitted=self.fitted,
            humidity_correction=self.humidity_correction,
            kappa=self.kappa,
            on_change=self.on_change,
            shared=self.shared,
            note=self.note,
        )


class SavedProbation(Saved, frozen=True, kw_only=True):
    error_s: float
    device_readings: int
    # Stamp, arrival and values.
    held: list[tuple[float, float, dict[str, float]]]
    waited_s: float

    @classmethod
    def of(cls, probation: Probation) -> "SavedProbation":
        return cls(
            error_s=probation.error_s,
            device_readings=probation.device_readings,
            held=[(one.stamp, one.received, one.reading.values) for one in probation.held],
            waited_s=probation.waited_s,
        )

    def load(self, device: str, sensor: str, spec: SensorSpec) -> Probation:
        held = [
            Held(Reading(device, sensor, stamp, values, None, spec), stamp, received)
            for stamp, received, values in self.held
        ]
        return Probation(
            error_s=self.error_s,
            device_readings=self.device_readings,
            held=held,
            waited_s=self.waited_s,
        )


class SavedSensor(Saved, frozen=True, kw_only=True):
    """`suspect`, and the first time in `behind`, `repeat` and `quarantined`, are as stamped."""

    spec: SavedSpec
    names: list[str]
    readings: int
    times: list[float]
    rows: list[dict[str, float]]
    durations: list[float | None]
    last: float
    gain_s: float
    offset_s: float
    suspect: float | None
    # Stamp, arrival and count.
    behind: tuple[float, float, int] | None
    # Stamp and arrival.
    repeat: tuple[float, float] | None
    # Stamp, values and duration.
    quarantined: tuple[float | None, dict[str, float], float | None] | None
    probation: SavedProbation | None
    powered_on: float
    stayed_on: bool
    lag_s: float
    duration_s: float
    drained: float
    serials: list[tuple[float, str]]

    @classmethod
    def of(cls, sensor: SensorQueue) -> "SavedSensor":
        clock, held = sensor.clock, sensor.quarantined
        behind, repeat = clock.behind, clock.repeat
        return cls(
            spec=SavedSpec.of(sensor.spec),
            names=sorted(sensor.names),
            readings=sensor.readings,
            times=list(sensor.times),
            rows=list(sensor.rows),
            durations=list(sensor.durations),
            last=clock.last,
            gain_s=clock.gain_s,
            offset_s=clock.offset_s,
            suspect=clock.suspect,
            behind=(behind.stamp, behind.received, behind.count) if behind else None,
            repeat=(repeat.stamp, repeat.received) if repeat else None,
            quarantined=(held.time, held.values, held.duration_s) if held else None,
            probation=SavedProbation.of(sensor.probation) if sensor.probation else None,
            powered_on=sensor.powered_on,
            stayed_on=sensor.stayed_on,
            lag_s=sensor.lag_s,
            duration_s=sensor.duration_s,
            drained=sensor.drained,
            serials=list(sensor.serials),
        )

    def load(self, device: str, sensor: str) -> SensorQueue:
        spec, held = self.spec.load(), self.quarantined
        clock = SensorClock(
            last=self.last,
            gain_s=self.gain_s,
            offset_s=self.offset_s,
            suspect=self.suspect,
            behind=PastStamps(*self.behind) if self.behind else None,
            repeat=RepeatedStamp(*self.repeat) if self.repeat else None,
        )
        return SensorQueue(
            spec=spec,
            clock=clock,
            times=list(self.times),
            rows=list(self.rows),
            durations=list(self.durations),
            names=set(self.names),
            readings=self.readings,
            quarantined=Reading(device, sensor, *held, spec) if held else None,
            probation=self.probation.load(device, sensor, spec) if self.probation else None,
            powered_on=self.powered_on,
            stayed_on=self.stayed_on,
            lag_s=self.lag_s,
            duration_s=self.duration_s,
            drained=self.drained,
            serials=list(self.serials),
        )


class SavedQueue(Saved, frozen=True, kw_only=True):
    latest: float
    received: float
    readings: int
    step_s: float
    sensors: dict[str, SavedSensor]
    # Each one's changes, and when it was last heard.
    labels: dict[str, tuple[list[tuple[float, str]], float]]

    @classmethod
    def of(cls, queue: ReadingQueue) -> "SavedQueue":
        clock = queue.clock
        return cls(
            latest=clock.latest,
            received=clock.received,
            readings=clock.readings,
            step_s=clock.step_s,
            sensors={name: SavedSensor.of(sensor) for name, sensor in queue.sensors.items()},
            labels={name: (list(one.changes), one.heard) for name, one in queue.labels.items()},
        )

    def load(self, device: str) -> ReadingQueue:
        clock = DeviceClock(
            latest=self.latest, received=self.received, readings=self.readings, step_s=self.step_s
        )
        sensors = {name: sensor.load(device, name) for name, sensor in self.sensors.items()}
        labels = {name: Label(list(own), heard) for name, (own, heard) in self.labels.items()}
        return ReadingQueue(clock=clock, sensors=sensors, labels=labels)


class SavedFlatline(Saved, frozen=True, kw_only=True):
    value: float
    readings: int
    seconds: float
    arrival: float
    others: int
    last: float
    last_time: float
    in_a_row: int
    resolution: float
    highest: float
    lively: bool
    flat: list[Span]
    stuck: list[Span]

    @classmethod
    def of(cls, line: Flatline) -> "SavedFlatline":
        return cls(
            value=line.value,
            readings=line.readings,
            seconds=line.seconds,
            arrival=line.arrival,
            others=line.others,
            last=line.last,
            last_time=line.last_time,
            in_a_row=line.in_a_row,
            resolution=line.resolution,
            highest=line.highest,
            lively=line.lively,
            flat=list(line.flat),
            stuck=list(line.stuck),
        )

    def load(self) -> Flatline:
        return Flatline(
            value=self.value,
            readings=self.readings,
            seconds=self.seconds,
            arrival=self.arrival,
            others=self.others,
            last=self.last,
            last_time=self.last_time,
            in_a_row=self.in_a_row,
            resolution=self.resolution,
            highest=self.highest,
            lively=self.lively,
            flat=list(self.flat),
            stuck=list(self.stuck),
        )


class SavedBuffer(Saved, frozen=True, kw_only=True):
    spec: SavedSpec
    names: tuple[str, ...]
    times: Floats
    durations: Floats
    values: Floats
    # Time, latitude and longitude.
    fix: tuple[float, float, float] | None
    refused_fixes: int
    flatlines: dict[str, SavedFlatline]
    floor: float
    settled: float
    fills_gaps: bool

    @classmethod
    def of(cls, buffer: ReadingBuffer) -> "SavedBuffer":
        return cls(
            spec=SavedSpec.of(buffer.spec),
            names=buffer.names,
            times=buffer.times.copy(),
            durations=buffer.durations.copy(),
            values=buffer.values.copy(),
            fix=buffer.positions.fix,
            refused_fixes=buffer.positions.refused,
            flatlines={name: SavedFlatline.of(line) for name, line in buffer.flatlines.items()},
            floor=buffer.floor,
            settled=buffer.settled,
            fills_gaps=buffer.fills_gaps,
        )

    def load(self) -> ReadingBuffer:
        return ReadingBuffer(
            spec=self.spec.load(),
            names=self.names,
            times=self.times.copy(),
            durations=self.durations.copy(),
            values=self.values.copy(),
            positions=PositionFilter(fix=self.fix, refused=self.refused_fixes),
            flatlines={name: line.load() for name, line in self.flatlines.items()},
            floor=self.floor,
            settled=self.settled,
            fills_gaps=self.fills_gaps,
        )


class SavedAlert(Saved, frozen=True, kw_only=True):
    episode: Episode | None
    changed: float
    raised: float
    spans: list[tuple[float, float]]

    @classmethod
    def of(cls, state: AlertState) -> "SavedAlert":
        return cls(
            episode=state.episode,
            changed=state.changed,
            raised=state.raised,
            spans=list(state.spans),
        )

    def load(self) -> AlertState:
        return AlertState(
            episode=self.episode, changed=self.changed, raised=self.raised, spans=list(self.spans)
        )


class SavedService(Saved, frozen=True, kw_only=True):
    switched_off: list[Span]
    parked: list[Span]
    # Start, latitude and longitude.
    unconfirmed: tuple[float, float, float] | None
    disproved: list[float]

    @classmethod
    def of(cls, service: Service) -> "SavedService":
        stood = service.unconfirmed
        return cls(
            switched_off=list(service.switched_off),
            parked=list(service.parked),
            unconfirmed=(stood.start, stood.lat, stood.lon) if stood else None,
            disproved=list(service.disproved),
        )

    def load(self) -> Service:
        return Service(
            switched_off=list(self.switched_off),
            parked=list(self.parked),
            unconfirmed=Standstill(*self.unconfirmed) if self.unconfirmed else None,
            disproved=list(self.disproved),
        )


class SavedMonitor(Saved, frozen=True, kw_only=True):
    buffers: dict[str, SavedBuffer]
    alerts: dict[str, SavedAlert]
    setbacks: int
    service: SavedService
    since: dict[str, float]
    twins_seen: dict[str, float]
    closed: float
    measured: float
    revisable: float
    finished: dict[str, Result]
    # Time, excess and leftover.
    airings: dict[str, list[tuple[float, float, float]]]

    @classmethod
    def of(cls, state: MonitorState) -> "SavedMonitor":
        return cls(
            buffers={name: SavedBuffer.of(buffer) for name, buffer in state.buffers.items()},
            alerts={rule: SavedAlert.of(alert) for rule, alert in state.alerts.states.items()},
            setbacks=state.alerts.setbacks,
            service=SavedService.of(state.service),
            since=dict(state.since),
            twins_seen=dict(state.twins_seen),
            closed=state.closed,
            measured=state.measured,
            revisable=state.revisable,
            finished=dict(state.finished),
            airings={name: list(own) for name, own in state.airings.items()},
        )

    def load(self) -> MonitorState:
        states = {rule: alert.load() for rule, alert in self.alerts.items()}
        return MonitorState(
            buffers={name: buffer.load() for name, buffer in self.buffers.items()},
            alerts=DeviceAlerts(states=states, setbacks=self.setbacks),
            service=self.service.load(),
            since=dict(self.since),
            twins_seen=dict(self.twins_seen),
            closed=self.closed,
            measured=self.measured,
            revisable=self.revisable,
            finished=dict(self.finished),
            airings={name: list(map(Airing._make, own)) for name, own in self.airings.items()},
        )


class SavedBacklog(Saved, frozen=True, kw_only=True):
    buffers: dict[str, SavedBuffer]
    alerts: dict[str, SavedAlert]

    @classmethod
    def of(cls, state: BacklogState) -> "SavedBacklog":
        return cls(
            buffers={name: SavedBuffer.of(buffer) for name, buffer in state.buffers.items()},
            alerts={rule: SavedAlert.of(alert) for rule, alert in state.alerts.states.items()},
        )

    def load(self) -> BacklogState:
        return BacklogState(
            buffers={name: buffer.load() for name, buffer in self.buffers.items()},
            alerts=DeviceAlerts({rule: alert.load() for rule, alert in self.alerts.items()}),
        )


class SavedStep(Saved, frozen=True, kw_only=True):
    width: float
    error: float
    # Predicted, lower and upper.
    band: tuple[float, float, float] | None
    reason: str
    recent_mean: float
    recent_last: float
    recent_count: int
    recent_time: float
    fresh_width: float

    @classmethod
    def of(cls, step: PredictionStep) -> "SavedStep":
        band = step.band
        return cls(
            width=step.conformal.width,
            error=step.conformal.error,
            band=(band.predicted, band.lower, band.upper) if band else None,
            reason=step.reason,
            recent_mean=step.recent.mean,
            recent_last=step.recent.last,
            recent_count=step.recent.count,
            recent_time=step.recent.time,
            fresh_width=step.fresh_width,
        )

    def load(self) -> PredictionStep:
        return PredictionStep(
            conformal=ConformalState(width=self.width, error=self.error),
            band=Band(*self.band) if self.band else None,
            reason=self.reason,
            recent=RecentError(
                self.recent_mean, self.recent_last, self.recent_count, self.recent_time
            ),
            fresh_width=self.fresh_width,
        )


class SavedModel(Saved, frozen=True, kw_only=True):
    version: str
    steps: dict[float, SavedStep]
    settled: float
    latest: Prediction | None

    @classmethod
    def of(cls, state: PredictionState) -> "SavedModel":
        steps = {time: SavedStep.of(step) for time, step in state.steps.items()}
        return cls(version=state.version, steps=steps, settled=state.settled, latest=state.latest)

    def load(self, device: str, model: str) -> PredictionState:
        return PredictionState(
            device=device,
            model=model,
            version=self.version,
            steps={time: step.load() for time, step in self.steps.items()},
            settled=self.settled,
            latest=self.latest,
        )


class Snapshot(Saved, frozen=True, kw_only=True):
    """All that the engine holds of one device, apart from its history of intervals."""

    version: int
    queue: SavedQueue
    monitor: SavedMonitor
    backlog: SavedBacklog
    models: dict[str, SavedModel]

    @classmethod
    def of(
        cls,
        queue: ReadingQueue,
        monitor: MonitorState,
        backlog: BacklogState,
        models: Iterable[PredictionState],
    ) -> "Snapshot":
        return cls(
            version=VERSION,
            queue=SavedQueue.of(queue),
            monitor=SavedMonitor.of(monitor),
            backlog=SavedBacklog.of(backlog),
            models={state.model: SavedModel.of(state) for state in models},
        )
