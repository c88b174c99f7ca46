"""A step of the clock: the one place where the engine's times move.

The agent's clock dates arrivals, so those move at once. A device's past moves only when its
stamps are seen to follow. Readings then move by the step itself, and whatever lies on the grid
of intervals by the nearest whole number of them. A doubtful stamp stays as its sensor sent it.

Both work on snapshots, which hold all of a device's state.
"""

from msgspec.structs import replace

from airsill.alerts.episode import Episode
from airsill.core.intervals import Intervals
from airsill.core.spans import Span
from airsill.engine.snapshot import (
    SavedAlert,
    SavedBacklog,
    SavedBuffer,
    SavedFlatline,
    SavedModel,
    SavedMonitor,
    SavedProbation,
    SavedQueue,
    SavedSensor,
    SavedService,
    Snapshot,
)


def move_arrivals(queue: SavedQueue, step_s: float) -> SavedQueue:
    return replace(
        queue,
        received=queue.received + step_s,
        step_s=queue.step_s + step_s,
        sensors={name: _arrivals(sensor, step_s) for name, sensor in queue.sensors.items()},
    )


def move_past(snapshot: Snapshot, history: Intervals, step_s: float) -> tuple[Snapshot, Intervals]:
    interval_s = history.interval_s
    grid_s = (step_s + interval_s / 2) // interval_s * interval_s
    moved = replace(
        snapshot,
        queue=_queue(snapshot.queue, step_s),
        monitor=_monitor(snapshot.monitor, step_s, grid_s),
        backlog=_backlog(snapshot.backlog, step_s, grid_s),
        models={name: _model(model, grid_s) for name, model in snapshot.models.items()},
    )
    return moved, replace(history, start=history.start + grid_s)


def _arrivals(sensor: SavedSensor, step_s: float) -> SavedSensor:
    behind, repeat = sensor.behind, sensor.repeat
    return replace(
        sensor,
        behind=behind and (behind[0], behind[1] + step_s, behind[2]),
        repeat=repeat and (repeat[0], repeat[1] + step_s),
        probation=sensor.probation and _probation(sensor.probation, step_s),
    )


def _probation(probation: SavedProbation, step_s: float) -> SavedProbation:
    held = [(stamp, received + step_s, values) for stamp, received, values in probation.held]
    return replace(probation, held=held)


def _queue(queue: SavedQueue, step_s: float) -> SavedQueue:
    return replace(
        queue,
        latest=queue.latest + step_s,
        sensors={name: _sensor(sensor, step_s) for name, sensor in queue.sensors.items()},
        labels={
            name: ([(time + step_s, text) for time, text in changes], heard + step_s)
            for name, (changes, heard) in queue.labels.items()
        },
    )


def _sensor(sensor: SavedSensor, step_s: float) -> SavedSensor:
    return replace(
        sensor,
        times=[time + step_s for time in sensor.times],
        last=sensor.last + step_s,
        powered_on=sensor.powered_on + step_s,
        drained=sensor.drained + step_s,
        serials=[(time + step_s, serial) for time, serial in sensor.serials],
    )


def _monitor(monitor: SavedMonitor, step_s: float, grid_s: float) -> SavedMonitor:
    return replace(
        monitor,
        buffers={name: _buffer(buffer, step_s, grid_s) for name, buffer in monitor.buffers.items()},
        alerts={rule: _alert(alert, grid_s) for rule, alert in monitor.alerts.items()},
        setbacks=monitor.setbacks + (step_s < 0),
        since={name: time + grid_s for name, time in monitor.since.items()},
        twins_seen={name: time + grid_s for name, time in monitor.twins_seen.items()},
        service=_service(monitor.service, grid_s),
        closed=monitor.closed + grid_s,
        measured=monitor.measured + grid_s,
        revisable=monitor.revisable + grid_s,
        airings={name: _airings(own, grid_s) for name, own in monitor.airings.items()},
        # Once moved, they would no longer be periods of the calendar.
        finished={},
    )


def _airings(
    airings: list[tuple[float, float, float]], grid_s: float
) -> list[tuple[float, float, float]]:
    return [(time + grid_s, excess, leftover) for time, excess, leftover in airings]


def _backlog(backlog: SavedBacklog, step_s: float, grid_s: float) -> SavedBacklog:
    return replace(
        backlog,
        buffers={name: _buffer(buffer, step_s, grid_s) for name, buffer in backlog.buffers.items()},
        alerts={rule: _alert(alert, grid_s) for rule, alert in backlog.alerts.items()},
    )


def _buffer(buffer: SavedBuffer, step_s: float, grid_s: float) -> SavedBuffer:
    fix = buffer.fix
    return replace(
        buffer,
        times=buffer.times + step_s,
        fix=fix and (fix[0] + step_s, fix[1], fix[2]),
        flatlines={name: _flatline(line, step_s) for name, line in buffer.flatlines.items()},
        floor=buffer.floor + grid_s,
        settled=buffer.settled + grid_s,
    )


def _flatline(line: SavedFlatline, step_s: float) -> SavedFlatline:
    return replace(
        line,
        last_time=line.last_time + step_s,
        flat=_spans(line.flat, step_s),
        stuck=_spans(line.stuck, step_s),
    )


def _service(service: SavedService, grid_s: float) -> SavedService:
    stood = service.unconfirmed
    return replace(
        service,
        switched_off=_spans(service.switched_off, grid_s),
        parked=_spans(service.parked, grid_s),
        unconfirmed=stood and (stood[0] + grid_s, stood[1], stood[2]),
        disproved=[time + grid_s for time in service.disproved],
    )


def _spans(spans: list[Span], by_s: float) -> list[Span]:
    return [(start + by_s, end + by_s) for start, end in spans]


def _alert(alert: SavedAlert, grid_s: float) -> SavedAlert:
    return replace(
        alert,
        episode=alert.episode and _episode(alert.episode, grid_s),
        changed=alert.changed + grid_s,
        raised=alert.raised + grid_s,
        spans=_spans(alert.spans, grid_s),
    )


def _episode(episode: Episode, grid_s: float) -> Episode:
    return replace(
        episode,
        start=episode.start + grid_s,
        expected=episode.expected and episode.expected + grid_s,
    )


def _model(model: SavedModel, grid_s: float) -> SavedModel:
    return replace(
        model,
        steps={
            time + grid_s: replace(step, recent_time=step.recent_time + grid_s)
            for time, step in model.steps.items()
        },
        settled=model.settled + grid_s,
        latest=model.latest and replace(model.latest, time=model.latest.time + grid_s),
    )
