"""The engine's records as InfluxDB points. docs/reference/stored-data.md describes them."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from airsill.alerts.episode import Episode
from airsill.alerts.incidents import gravity
from airsill.core.columns import COVERAGE, LENGTH, ROUTE_FIELD, SERVICE, headers, to_columns
from airsill.core.labels import texts_at
from airsill.core.quantities import quantity
from airsill.core.time import format_duration
from airsill.engine.records import (
    Air,
    CheckedReadings,
    Exposure,
    HourlyAqi,
    Records,
    VentilationEstimates,
)
from airsill.exposure.limits import Limit
from airsill.exposure.verdicts import VERDICTS
from airsill.influx.line_protocol import Fields, field_set, line, series, table
from airsill.models.prediction import Prediction
from airsill.outputs.delivery import Chunk
from airsill.storage.schema import ALERTS, FIGURES, INFLUX, RAW

# The starts of lines are remembered for about so many devices.
DEVICES_CACHED = 1024


def chunks(records: Records, *, with_readings: bool) -> list[Chunk]:
    figures = (
        *map(air, records.air),
        *map(_means, records.exposure),
        *map(_verdicts, records.exposure),
        *map(_aqi, records.aqi),
        *map(_prediction, records.predictions),
        *map(_ventilation, records.ventilation),
    )
    by_priority = {
        ALERTS: b"".join(map(_alert, records.alerts)),
        FIGURES: b"".join(figures),
        RAW: b"".join(map(_readings, records.readings)) if with_readings else b"",
    }
    return [Chunk(INFLUX, priority, lines) for priority, lines in by_priority.items() if lines]


def health(agent: str, figures: Mapping[str, float | str], time: float) -> Chunk:
    return Chunk(INFLUX, FIGURES, line("health", {"device": agent}, figures, time))


def air(record: Air) -> bytes:
    """InfluxDB merges a rewritten point with the old one, so whatever can change is always sent.

    A mean and its peak cannot be removed. A coverage of 0 says that they no longer count.
    """
    part, kept = record.intervals, record.kept
    fields = to_columns(part)
    for name in headers(part.names).values():
        fields[name + COVERAGE] = fields[name + COVERAGE].round(4)
    fields[SERVICE] = np.nan_to_num(part.column(SERVICE))
    fields[LENGTH] = np.full(len(part), part.interval_s)
    values = np.array(list(fields.values())).T[kept].round(9)
    head = _air_head(record.device, record.adjustments)
    times = part.times[kept]
    heads = [head] * len(times)
    if record.routes is not None:
        heads = [head + _route(route) for route in texts_at(record.routes, times)]
    return table(heads, tuple(fields), values, times)


@lru_cache(DEVICES_CACHED)
def _route(route: str) -> bytes:
    """A field, since a tag would start a series for each route, and keep a revised point twice."""
    return field_set({ROUTE_FIELD: route}) + b","


@lru_cache(DEVICES_CACHED)
def _air_head(device: str, adjustments: tuple[str, ...]) -> bytes:
    adjusted = field_set({"adjusted": "; ".join(adjustments)}) + b"," if adjustments else b""
    return series("air", {"device": device}) + adjusted


def _readings(record: CheckedReadings) -> bytes:
    block = record.block
    heads = [_reading_head(record.device, block.sensor)] * len(block.times)
    return table(heads, block.names, block.values, block.times)


@lru_cache(4 * DEVICES_CACHED)
def _reading_head(device: str, sensor: str) -> bytes:
    return series("reading", {"device": device, "sensor": sensor})


def _means(record: Exposure) -> bytes:
    means = record.means
    heads = _mean_heads(record.device, means.windows)
    rows, columns = np.nonzero((means.coverage > 0) | record.withdraws)
    values = np.array((means.mean, means.coverage, means.lower_bound))[:, rows, columns]
    return table(
        [heads[column] for column in columns.tolist()],
        ("mean", "coverage", "lower_bound"),
        values.T.round(6),
        means.ends[rows],
    )


@lru_cache(DEVICES_CACHED)
def _mean_heads(device: str, windows: tuple[tuple[str, float], ...]) -> list[bytes]:
    return [
        series("exposure", _tags(device, name, format_duration(window_s)))
        + field_set({"unit": quantity(name).unit})
        + b","
        for name, window_s in windows
    ]


def _verdicts(record: Exposure) -> bytes:
    stats = record.stats
    heads = _verdict_heads(record.device, stats.limits)
    rows, columns = cells = np.nonzero((stats.coverage > 0) | record.withdraws)
    verdicts = stats.within[cells] + 2 * stats.exceeded[cells]
    values = np.array((stats.value, stats.coverage, stats.lower_bound, stats.final), float)
    return table(
        [heads[c][v] for c, v in zip(columns.tolist(), verdicts.tolist(), strict=True)],
        ("value", "coverage", "lower_bound", "final"),
        values[:, rows, columns].T.round(6),
        stats.times[rows],
    )


@lru_cache(DEVICES_CACHED)
def _verdict_heads(device: str, limits: tuple[Limit, ...]) -> list[list[bytes]]:
    """For each limit, the start of a line with each of `VERDICTS`."""
    heads = []
    for limit in limits:
        tags = _tags(device, limit.quantity, limit.window)
        head = series("exposure", tags | {"guideline": limit.guideline, "rule": limit.key})
        fields: dict[str, float | str] = {
            "limit": limit.value,
            "unit": limit.unit,
            "scale": limit.scale,
            "edition": limit.edition,
        }
        heads.append([head + field_set(fields | {"verdict": word}) + b"," for word in VERDICTS])
    return heads


def _aqi(record: HourlyAqi) -> bytes:
    index = record.index
    fields: Fields = {"aqi": index.value, "category": index.category, "set_by": index.quantity}
    return line("exposure", _tags(record.device, "aqi", "nowcast"), fields, index.time)


def _tags(device: str, name: str, window: str) -> dict[str, str]:
    return {"device": device, "quantity": name, "window": window}


def _ventilation(record: VentilationEstimates) -> bytes:
    tags = {"model": "mass-balance", "quantity": "ventilation", "kind": "estimate"}
    head = series("prediction", {"device": record.device} | tags)
    values = np.array(list(record.figures.values())).T.round(4)
    return table([head] * len(record.times), tuple(record.figures), values, record.times)


def _alert(episode: Episode) -> bytes:
    """One point when an episode opens, at its start, and one when it closes, at its end."""
    time = episode.start if episode.end is None else episode.end
    fields: Fields = {
        "id": episode.id,
        "state": episode.state,
        "firing": episode.end is None,
        "start": round(episode.start * 1000),
        "duration_s": time - episode.start,
        "value": episode.value,
        "peak": episode.peak,
        "limit": episode.limit,
        "unit": episode.unit,
        "lat": episode.lat,
        "lon": episode.lon,
        "message": episode.message,
        "advice": episode.advice,
        "expected": episode.expected and round(episode.expected * 1000),
        "air_changes": episode.air_changes,
        "air_changes_needed": episode.air_changes_needed,
        "outcome": episode.outcome or None,
        "gravity": gravity_number(episode),
        "acknowledged": episode.acknowledged,
        "silenced": episode.silenced,
    }
    return line("alert", alert_tags(episode), fields, time)


def alert_tags(episode: Episode) -> dict[str, str]:
    return {
        "device": episode.device,
        "rule": episode.rule,
        "cause": episode.cause,
        "guideline": episode.guideline,
        "quantity": episode.quantity,
        "window": episode.window,
        "severity": episode.severity,
    }


def gravity_number(episode: Episode) -> int:
    severity, measured = gravity(episode)
    return 1 + 2 * severity + measured


def _prediction(said: Prediction) -> bytes:
    tags = {
        "device": said.device,
        "model": said.model,
        "quantity": said.quantity,
        "kind": said.kind,
    }
    fields: Fields = {
        "predicted": said.predicted,
        "lower": said.lower,
        "upper": said.upper,
        "observed": said.observed,
        "unit": said.unit,
        "version": said.version,
        "horizon_s": said.horizon_s,
        "virtual": said.virtual,
        "reason": said.reason,
        "probability": said.probability,
        "above": said.above,
        "beyond_range": said.beyond_range,
    }
    return line("prediction", tags, fields, said.time)
