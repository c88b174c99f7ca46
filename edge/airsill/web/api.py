"""The documents behind the status page. They hold no settings but the time zone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from airsill.agent.status import AgentStatus
from airsill.alerts.episode import Episode
from airsill.alerts.incidents import SEVERITIES, gravity
from airsill.config import Settings
from airsill.core.quantities import QUANTITIES, quantity
from airsill.core.units import Unit
from airsill.engine.status import HEADLINES, DeviceStatus, worst_first
from airsill.exposure.limits import FIGURES, Limit
from airsill.exposure.verdicts import Result
from airsill.outputs.figures import against_limit
from airsill.outputs.incidents import incidents
from airsill.web.listing import entries, whole_reason

POSITION = ("lat", "lon")
MAX_QUANTITIES = 32
MAX_COLUMNS = 4
USUAL = ("co2", "co", "pm25", "no2", "pm10", "o3")
# A unit of so many stored units, like ppm for a gas that is stored in ppb.
COARSE = 100

LimitsOf = Callable[[str], Sequence[Limit]]


def faults(status: AgentStatus, working: bool) -> dict[str, str]:
    """What keeps the agent from doing its job. A failing upload does not: it waits on disk."""
    checks = {
        "loop": (working, "The agent is not making progress. Look at its log."),
        "broker": (status.broker.ok, status.broker.error or "Not connected to the broker yet."),
        "store": (status.store.ok, status.store.error),
    }
    if refusal := status.crowded_out:
        checks["room"] = False, f"Readings from {refusal.source} are refused: {refusal.reason}."
    return {name: text for name, (ok, text) in checks.items() if not ok}


def fleet(
    status: AgentStatus, working: bool, settings: Settings, limits_of: LimitsOf
) -> dict[str, Any]:
    """The agent's health, and a line for each device, worst first."""
    units = _columns(status.devices, limits_of)
    return {
        "name": status.name,
        "time": status.time,
        "started": status.started,
        "zone": settings.timezone,
        "span": "3h" if settings.profile == "bus" else "24h",
        "faults": faults(status, working),
        "clock": status.clock,
        "damage": status.damage,
        "outputs": status.outputs,
        "actions": status.actions[::-1],
        "ledger": status.ledger,
        "rollout": status.rollout,
        "refusals": status.refusals[::-1],
        "models": [
            {"name": m.name, "running": m.running, "version": m.version, "reason": m.reason}
            for m in status.models
        ],
        "devices": [_row(view, units) for view in worst_first(status.devices)],
        "columns": [{"label": quantity(n).label, "unit": unit.name} for n, unit in units.items()],
    }


def device(view: DeviceStatus, ended: Sequence[Episode], limits: Sequence[Limit]) -> dict[str, Any]:
    """`spells` are its incidents above a limit, among the `ended` and the open episodes."""
    measured = [name for sensor in view.sensors for name in sensor.quantities if ":" not in name]
    named = [e.quantity for e in view.alerts] + [p.quantity for p in view.predictions]
    named += [r.quantity for r in view.results] + measured
    # The store may already hold the end of an episode that is still open in the status.
    episodes = {episode.id: episode for episode in (*ended, *view.alerts)}.values()
    return _summary(view) | {
        "view": view,
        "current": not view.stale,
        "quantities": [_quantity(view, name, limits) for name in shown(view)],
        "limits": [limit_row(result) for result in view.results],
        "sensor_states": [view.sensor_state(sensor) for sensor in view.sensors],
        "incidents": entries(incidents(view.alerts)),
        "spells": entries(incidents(one for one in episodes if one.cause == "limit")),
        "labels": {name: quantity(name).label for name in named},
    }


def shown(view: DeviceStatus) -> list[str]:
    """What the device measures or once measured, but for its position and its categories."""
    names = {name for sensor in view.sensors for name in sensor.quantities if ":" not in name}
    first = [name for name in (*QUANTITIES, *(r.quantity for r in view.results)) if name in names]
    in_order = dict.fromkeys([*first, *sorted(names)])
    return [name for name in in_order if name not in POSITION][:MAX_QUANTITIES]


def is_plotted(name: str, limits: Sequence[Limit]) -> bool:
    return quantity(name).pollutant or any(limit.quantity == name for limit in limits)


def shown_unit(name: str, limits: Sequence[Limit]) -> Unit:
    """One of its limits', so that the two compare by eye: the stored one, or else the lowest's.

    Never one in which ordinary air would read like 0.0018.
    """
    own = [limit for limit in limits if limit.quantity == name and limit.scale < COARSE]
    in_stored_unit = [limit for limit in own if limit.unit == quantity(name).unit]
    lowest = min(in_stored_unit or own, key=lambda limit: limit.value * limit.scale, default=None)
    return Unit(lowest.unit, lowest.scale) if lowest else Unit(quantity(name).unit)


def _summary(view: DeviceStatus) -> dict[str, Any]:
    """`alarms` has the highest severity, from 1, at which each quantity is over a limit."""
    over = [alert for alert in sorted(view.alerts, key=gravity) if alert.cause == "limit"]
    alarms = {alert.quantity: 1 + SEVERITIES.index(alert.severity) for alert in over}
    return {
        "name": view.device,
        "profile": view.profile,
        "standing": view.standing,
        "critical": view.is_critical,
        "headline": view.headline,
        "reason": whole_reason(view),
        "last_seen": view.last_seen,
        "time": view.time,
        "alarm": view.alarm,
        "alarms": alarms,
        "silence": view.silence,
    }


def _row(view: DeviceStatus, units: Mapping[str, Unit]) -> dict[str, Any]:
    """With the level of each of the list's quantities, where a trusted sensor gives one."""
    air, over = view.trusted_air, {one.quantity for one in view.alerts if one.cause == "limit"}
    levels = [
        {"value": air[name] / unit.scale if name in air else None, "over": name in over}
        for name, unit in units.items()
    ]
    return _summary(view) | {"levels": levels}


def _columns(devices: Sequence[DeviceStatus], limits_of: LimitsOf) -> dict[str, Unit]:
    """The quantities of the list: of those that a limit covers, the usual ones first."""
    judged = {result.quantity for view in devices for result in view.results}
    limits = [limit for view in devices for limit in limits_of(view.device)]
    names = [name for name in dict.fromkeys([*USUAL, *sorted(judged)]) if name in judged]
    return {name: shown_unit(name, limits) for name in names[:MAX_COLUMNS]}


def _quantity(view: DeviceStatus, name: str, limits: Sequence[Limit]) -> dict[str, Any]:
    unit, standing = shown_unit(name, limits), view.standing_of(name)
    return {
        "name": name,
        "unit": unit.name,
        "plotted": is_plotted(name, limits),
        "value": view.air[name] / unit.scale if view.is_current(name) else None,
        "standing": standing,
        "headline": HEADLINES[standing],
    }


def limit_row(result: Result) -> dict[str, Any]:
    kind = FIGURES[result.kind].format(result.window)
    return {"result": result, "kind": kind, "figure": against_limit(result)}
