"""`airsill acknowledge`, `silence` and `forget`, on a running or a stopped agent."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from airsill.commands.status import described
from airsill.core.time import DAY_S, parse_duration
from airsill.errors import InputError, at, printable

if TYPE_CHECKING:
    from airsill.agent.asking import Plan
    from airsill.config import Settings

MAX_SILENCE_S = 7 * DAY_S
MAX_REASON = 500
STOPPED = "The agent is not running. This is on record, and `airsill status` shows it."
AT_NEXT_START = {
    "acknowledge": "At its next start, the agent tells MQTT and InfluxDB, and reminders stop.",
    "silence": "The agent keeps to it from its next start. The time runs from now.",
    "end_silence": "At its next start, the agent announces what is still open.",
    "forget": "At its next start, the agent closes the device's alerts and uploads what waits.",
}
DONE = {
    "acknowledge": "Reminders stop. It stays open, and an alert of a higher severity is announced.",
    "silence": "Critical alerts are still announced, and everything is recorded.",
    "end_silence": "What is still open is announced now.",
    "forget": "Its alerts are closed. `airsill export` still has its history.",
}

config_argument = click.argument("config", type=click.Path(path_type=Path))
reason_option = click.option("--reason", default="", help="Why, for the record.")


@click.command()
@config_argument
@click.argument("alerts", metavar="ID...", nargs=-1, required=True)
@reason_option
def acknowledge(config: Path, alerts: tuple[str, ...], reason: str) -> None:
    """Stop the reminders of open alerts on one device. `airsill status` shows each ID."""
    from airsill.agent import asking

    _ask(config, partial(asking.acknowledgement, alerts), reason)


@click.command()
@config_argument
@click.argument("device")
@click.option("--for", "duration", metavar="DURATION", help="Like 30min or 2h, up to 7d.")
@click.option("--end", is_flag=True, help="End its silence now.")
@reason_option
def silence(config: Path, device: str, duration: str | None, end: bool, reason: str) -> None:
    """Notify nobody of DEVICE during maintenance, unless an alert is critical."""
    from airsill.agent import asking

    if end == (duration is not None):
        raise InputError("Give either --for, like --for 2h, or --end.")
    if duration is None:
        _ask(config, partial(asking.end_of_silence, device), reason)
        return
    with at("--for: "):
        duration_s = parse_duration(duration)
    if not 0 < duration_s <= MAX_SILENCE_S:
        raise InputError(
            f"--for is {duration}, but a silence lasts from 1s to 7d. "
            "For a device that is gone, use `airsill forget`."
        )
    _ask(config, partial(asking.silence, device, duration_s), reason)


@click.command()
@config_argument
@click.argument("device")
@reason_option
def forget(config: Path, device: str, reason: str) -> None:
    """Stop watching DEVICE, until it reports again. Its history stays."""
    from airsill.agent import asking

    _ask(config, partial(asking.forgetting, device), reason)


def _ask(config: Path, plan: "Plan", reason: str) -> None:
    from airsill.agent import asking
    from airsill.config import load

    if len(reason) > MAX_REASON:
        raise InputError(f"--reason has {len(reason):,} characters. Use up to {MAX_REASON}.")
    settings = load(config)
    action = asking.ask(settings.state_dir, plan, printable(" ".join(reason.split())))
    click.echo(printable(described(action)))
    click.echo(f"{STOPPED}\n{AT_NEXT_START[action.kind]}" if action.pending else DONE[action.kind])
    if action.kind == "forget":
        rest = _clear_now if action.pending else _left_to_do
        click.echo("\n".join(rest(settings, action.device)))


def _clear_now(settings: "Settings", device: str) -> Iterator[str]:
    from airsill.agent import asking

    try:
        asking.clear_retained(settings, device)
        yield f"Its {_retained(settings)} are cleared already."
    except InputError as error:
        yield f"It clears its {_retained(settings)} then, too. {error}"


def _left_to_do(settings: "Settings", device: str) -> Iterator[str]:
    from airsill.agent import asking

    is_retained, points = asking.left_after_forgetting(settings.state_dir, device)
    when = "will be cleared once the broker takes that" if is_retained else "are cleared"
    yield f"Its {_retained(settings)} {when}."
    if settings.influx:
        waiting = f"{points:,} points wait on disk, and are uploaded as InfluxDB takes them."
        yield waiting if points else "Everything is uploaded."


def _retained(settings: "Settings") -> str:
    return "retained topics" + " and Home Assistant entities" * bool(settings.home_assistant)
