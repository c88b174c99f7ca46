"""Snapshots of earlier releases, brought up to date as they are read.

A snapshot names its own version, and is rewritten only by the next checkpoint. So an upgrade
that is cut short has changed nothing, and a salvage can copy rows without knowing their age.
"""

import math
from typing import Any

import msgspec

from airsill.core.quantities import sensor_column
from airsill.engine.capacity import ESTABLISHED_BY

Stored = dict[str, Any]


def upgraded(snapshot: Stored) -> Stored:
    """In the layout of `engine.snapshot`."""
    if "version" not in snapshot:
        snapshot = _from_format_1(snapshot)
    return snapshot


def _from_format_1(old: Stored) -> Stored:
    """Format 1 kept the models' state as nested MessagePack, with their drift notices inside."""
    intake, monitor = old["intake"], old["monitor"]
    tracks = msgspec.msgpack.decode(old["models"]) if old["models"] else {}
    notices = [track["notice"] for track in tracks.values() if track["notice"]]
    sensors = {name: _sensor(inlet) for name, inlet in intake["inlets"].items()}
    dead_twins = _dead_twins(monitor["watches"], sensors)
    return {
        "version": 2,
        "queue": intake["clock"] | {"sensors": sensors, "labels": {}},
        "monitor": {
            "buffers": {name: _buffer(stream) for name, stream in monitor["streams"].items()},
            "alerts": monitor["watches"] | {notice["rule"]: _alert(notice) for notice in notices},
            "setbacks": monitor.get("setbacks", 0),
            "service": {"switched_off": [], "parked": [], "unconfirmed": None, "disproved": []},
            "since": monitor["since"] | dead_twins,
            "twins_seen": dead_twins,
            "closed": monitor["closed"],
            "measured": monitor["measured"],
            "revisable": monitor["revisable"],
            "finished": old["finished"],
            "airings": {},
        },
        "backlog": {"buffers": {}, "alerts": {}},
        "models": {
            name: _model(track, old["predictions"].get(name)) for name, track in tracks.items()
        },
    }


def _dead_twins(alerts: Stored, sensors: Stored) -> dict[str, float]:
    """When each twin with an open notice last reported. Format 1 gave twins no columns."""
    notices = (rule.split(":", 2) for rule, alert in alerts.items() if alert["episode"])
    return {
        sensor_column(*twin): sensors[twin[1]]["last"]
        for cause, *twin in notices
        if cause == "silent" and len(twin) == 2 and twin[1] in sensors
    }


def _sensor(inlet: Stored) -> Stored:
    clock: Stored = inlet.pop("clock")
    held = inlet["quarantined"]
    quarantined = held and (held["time"], held["values"], held["duration_s"])
    added = {"quarantined": quarantined, "probation": None, "readings": ESTABLISHED_BY}
    return inlet | clock | added | {"spec": _spec(inlet), "serials": []}


def _buffer(stream: Stored) -> Stored:
    track = stream.pop("track")
    added = {"fix": track["fix"], "refused_fixes": track["refused"], "flatlines": {}}
    return stream | added | {"spec": _spec(stream)}


def _spec(owner: Stored) -> Stored:
    return {**owner["spec"], "resolution": {}, "serials": {}, "corrected": [], "fitted": []}


def _alert(notice: Stored) -> Stored:
    return {"episode": notice, "changed": notice["start"], "raised": -math.inf, "spans": []}


def _model(track: Stored, latest: Stored | None) -> Stored:
    uncorrected = {
        "recent_mean": 0.0,
        "recent_last": 0.0,
        "recent_count": 0,
        "recent_time": -math.inf,
        "fresh_width": 0.0,
    }
    steps = {
        time: {"width": width, "error": error, "band": band, "reason": reason} | uncorrected
        for time, ((width, error), band, reason) in track["marks"].items()
    }
    return {
        "version": track["version"],
        "steps": steps,
        "settled": track["settled"],
        "latest": latest,
    }
