"""`airsill status`: how the agent is doing, from its store."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from airsill.core.time import iso_second
from airsill.errors import printable

if TYPE_CHECKING:
    from airsill.agent.status import StoredStatus
    from airsill.alerts.actions import Action
    from airsill.alerts.episode import Episode
    from airsill.engine.status import DeviceStatus
    from airsill.exposure.verdicts import Result

MESSAGES = ("used", "duplicate", "empty", "rejected")
POINTS = ("uploaded", "waiting", "refused", "evicted", "lost")


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def status(config: Path, as_json: bool) -> None:
    """Show the agent's links, ledger, models, standings, verdicts and open alerts."""
    import msgspec

    from airsill.agent.status import read_status
    from airsill.config import load
    from airsill.engine.status import worst_first

    found = read_status(load(config).state_dir)
    if as_json:
        click.echo(json.dumps({"running": found.running, **msgspec.to_builtins(found.status)}))
        return
    lines = [f"{label:<10} {text}" for label, text in _summary(found)]
    for device in worst_first(found.status.devices):
        lines += ["", *_device(device, found.live and found.status.broker.ok)]
    click.echo("\n".join(map(printable, lines)))


def _summary(found: "StoredStatus") -> Iterator[tuple[str, str]]:
    status = found.status
    state = "running" if found.running else "not running"
    yield "Agent", f"{status.name}, {state}, as of {_when(status.time)}"
    if found.running and not found.live:
        yield "", "This report is old. The disk may be full: see the agent's log."
    yield "Clock", status.clock
    links = [("Broker", status.broker), ("Store", status.store)]
    fine = "ok" if found.live else "was ok"
    for label, link in links + [("Output", link) for link in status.outputs]:
        yield label, f"{link.name}: {fine if link.ok else link.error or 'not connected'}"
    if status.rollout.state != "off":
        yield "Revision", str(status.rollout)
    if status.damage:
        yield "Damage", status.damage
    for model in status.models:
        state = f"running {model.version}" if model.running else "not running"
        yield "Model", f"{model.name}: {state}. {model.reason}".strip()
    for action in reversed(status.actions):
        yield "Upkeep", described(action) + " (awaits the agent)" * action.pending
    yield from _ledger(dict(status.ledger))
    for one in reversed(status.refusals):
        yield (
            "Not used",
            f"{one.count:,}, last from {one.source} at {_when(one.time)}: {one.reason}",
        )


def described(action: "Action") -> str:
    from airsill.alerts.actions import SHORT_ID

    ids = ", ".join(one[:SHORT_ID] for one in action.alerts)
    what = {
        "acknowledge": f"{'alerts' if len(action.alerts) > 1 else 'alert'} {ids} acknowledged",
        "silence": f"silenced until {_when(action.until)}",
        "end_silence": "silence ended",
        "forget": "forgotten",
    }
    return f"{action.device}: {what[action.kind]}, {_signature(action)}"


def _signature(action: "Action") -> str:
    reason = f": {action.reason}" if action.reason else ""
    return f"by {action.user} at {_when(action.time)}{reason}"


def _ledger(counts: dict[str, int]) -> Iterator[tuple[str, str]]:
    messages = " + ".join(f"{counts.pop(name):,} {name}" for name in MESSAGES)
    yield "Messages", f"{counts.pop('received'):,} received = {messages}"
    points = " + ".join(f"{counts.pop(f'{name}_points'):,} {name}" for name in POINTS)
    if queued := counts.pop("queued_points"):
        yield "Points", f"{queued:,} queued = {points}"
    if others := [f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n]:
        yield "Also", ", ".join(others)


def _device(device: "DeviceStatus", heard: bool) -> Iterator[str]:
    from airsill.outputs.incidents import open_incidents

    stale = ", nothing current" if device.stale else ""
    yield f"{device.device}: last heard {_when(device.last_seen)}{stale}"
    yield f"  Profile: {device.profile}"
    yield f"  Standing: {device.headline} ({device.standing}). {device.reason}"
    if silence := device.silence:
        yield f"  Silenced until {_when(silence.until)}, {_signature(silence)}"
    states = (
        f"{one.name} {device.sensor_state(one)}" if heard else f"{one.name} was {one.state}"
        for one in device.sensors
    )
    yield "  Sensors: " + ", ".join(states)
    yield from (_result(result) for result in device.results if result.value is not None)
    for incident in open_incidents(device.alerts):
        alert = incident.alert
        yield f"  {alert.severity.upper()} since {_when(incident.start)}: {alert.message}"
        yield f"    {_handling(alert, device)}"
        yield from (f"    Also: {other.message}" for other in incident.others)


def _handling(alert: "Episode", device: "DeviceStatus") -> str:
    from airsill.alerts.actions import SHORT_ID

    words = [f"Id {alert.id[:SHORT_ID]}"]
    if alert.silenced:
        words.append("not announced during the silence")
    own = [action for action in device.acknowledgements if alert.id in action.alerts]
    if own:
        words.append(f"acknowledged {_signature(own[-1])}")
    return ", ".join(words)


def _result(result: "Result") -> str:
    from airsill.outputs.figures import against_limit

    word = "on_track" if result.on_track else result.verdict
    rule = f"{result.guideline} {result.quantity} {result.window}"
    figure = against_limit(result)
    why = f": {result.reason}" if result.reason else ""
    return f"  {word:<9} {rule:<24} {figure:<24} {result.coverage:.0%} covered{why}"


def _when(seconds: float | None) -> str:
    return "never" if seconds is None else iso_second(seconds)
