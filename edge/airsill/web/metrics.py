"""The agent's status in Prometheus's text format. What is not known now has no sample."""

from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from airsill.agent.clock import is_confirmed
from airsill.agent.status import AgentStatus
from airsill.alerts.incidents import leading
from airsill.core.quantities import quantity
from airsill.engine.status import DeviceStatus
from airsill.exposure.limits import Severity
from airsill.web.api import faults

KIND = "text/plain; version=0.0.4; charset=utf-8"
HELP = {
    "healthy": "1 while /healthz answers 200.",
    "start_time_seconds": "When the agent started.",
    "status_time_seconds": "When these figures were worked out.",
    "clock_confirmed": "1 once the agent trusts its clock.",
    "rollout": "1 for the revision of the fleet's files that runs, and its rollout's state.",
    "link_up": "1 while the broker, the store or an output works.",
    "ledger_total": "Messages, points and notifications, by what became of them.",
    "refusal_time_seconds": "When a message was last not used, for each of the latest reasons.",
    "waiting": "Points and notifications that have yet to be delivered.",
    "model_running": "1 while the model is loaded and works.",
    "device_last_seen_time_seconds": "When the device was last heard, on the agent's clock.",
    "device_standing": "1 for the word that sums up the device.",
    "device_reason": "1 for the words that say why the device has its standing.",
    "device_off_duty": "1 while the vehicle is off duty, when its sensors may be quiet.",
    "alerts_open": "Open alerts and notices.",
    "incidents_open": "Open alerts and notices, with those of one event counted once.",
    "unjudged": "1 for a measured pollutant that no limit covers.",
    "sensor_up": "1 while the sensor gives usable readings.",
    "sensor_state": "1 for the sensor's state: ok, or what is wrong with it.",
    "air": "The newest interval's measured mean.",
    "limit_ratio": "The guideline's figure divided by its limit.",
    "limit_coverage_ratio": "The share of the limit's window that was measured.",
    "limit_exceeded": "1 if exceeded, 0 if within, and absent if unknown.",
    "limit_on_track": "1 while a window that is not yet full is under its limit so far.",
    "prediction": "A model's newest value. It is not a measurement.",
}
ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Sample = tuple[str, dict[str, str], float]


def exposition(status: AgentStatus, working: bool) -> str:
    samples = list(_agent(status, working))
    for view in status.devices:
        samples += _device(view)
    families: dict[str, dict[str, float]] = defaultdict(dict)
    for name, labels, value in samples:
        pairs = ",".join([f'{key}="{text.translate(ESCAPES)}"' for key, text in labels.items()])
        families[name][f"{{{pairs}}}" if pairs else ""] = value
    lines = []
    for name, series in families.items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP airsill_{name} {HELP[name]}", f"# TYPE airsill_{name} {kind}"]
        lines += [f"airsill_{name}{labels} {value:.13g}" for labels, value in series.items()]
    return "\n".join([*lines, ""])


def _agent(status: AgentStatus, working: bool) -> Iterator[Sample]:
    yield "healthy", {}, not faults(status, working)
    yield "start_time_seconds", {}, round(status.started)
    yield "status_time_seconds", {}, status.time
    yield "clock_confirmed", {}, is_confirmed(status.clock)
    yield "rollout", {"revision": status.rollout.revision, "state": status.rollout.state}, 1
    links = {"broker": status.broker, "store": status.store} | {o.name: o for o in status.outputs}
    for name, link in links.items():
        yield "link_up", {"link": name}, link.ok
    for entry, count in status.ledger.items():
        if entry.startswith("waiting_"):
            yield "waiting", {"kind": entry.removeprefix("waiting_")}, count
        else:
            yield "ledger_total", {"entry": entry}, count
    for refusal in status.refusals:
        yield "refusal_time_seconds", {"reason": refusal.reason}, refusal.time
    for model in status.models:
        yield "model_running", {"model": model.name}, model.running


def _device(view: DeviceStatus) -> Iterator[Sample]:
    device = {"device": view.device}
    if view.last_seen is not None:
        yield "device_last_seen_time_seconds", device, view.last_seen
    yield "device_standing", device | {"standing": view.standing}, 1
    yield "device_reason", device | {"reason": view.reason}, 1
    yield "device_off_duty", device, view.off_duty
    leaders = leading(view.alerts)
    for severity in get_args(Severity):
        count = sum(alert.severity == severity for alert in view.alerts)
        yield "alerts_open", device | {"severity": severity}, count
        count = sum(alert.severity == severity for alert in leaders)
        yield "incidents_open", device | {"severity": severity}, count
    for sensor in view.sensors:
        state = view.sensor_state(sensor)
        yield "sensor_up", device | {"sensor": sensor.name}, state in ("ok", "clock")
        yield "sensor_state", device | {"sensor": sensor.name, "state": state}, 1
    yield from _limits(view)
    if view.stale:
        return
    for name in view.unjudged:
        yield "unjudged", device | {"quantity": name}, 1
    for name, value in view.trusted_air.items():
        yield "air", device | {"quantity": name, "unit": quantity(name).unit}, value
    for said in view.predictions:
        if said.predicted is not None:
            about = {"model": said.model, "kind": said.kind, "quantity": said.quantity}
            yield "prediction", device | about | {"unit": said.unit}, said.predicted


def _limits(view: DeviceStatus) -> Iterator[Sample]:
    for r in view.results:
        labels = {"device": view.device, "guideline": r.guideline, "quantity": r.quantity}
        labels |= {"window": r.window, "kind": r.kind, "limit": f"{r.limit:g} {r.unit}"}
        if r.verdict != "unknown":
            yield "limit_exceeded", labels, r.verdict == "exceeded"
        if r.on_track:
            yield "limit_on_track", labels, 1
        if r.value is not None and view.is_current(r.quantity):
            yield "limit_ratio", labels, round(r.value / r.limit, 6)
            yield "limit_coverage_ratio", labels, round(r.coverage, 6)
