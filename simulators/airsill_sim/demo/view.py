"""The demo's screen: what the agent says about each device, and its alerts so far."""

from collections.abc import Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import NamedTuple

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from airsill.alerts.episode import Episode
from airsill.alerts.incidents import is_news
from airsill.core.quantities import quantity
from airsill.core.time import format_duration
from airsill.engine.status import DeviceStatus
from airsill.exposure.verdicts import Result

AIR = {"passengers": "Riders", "co2": "CO2\nppm", "pm25": "PM2.5\nµg/m³", "no2": "NO2\nppb"}
COLOURS = {
    "exceeded": "bold red",
    "stale": "dim",
    "attention": "yellow",
    "unknown": "yellow",
    "off_duty": "dim",
    "on_track": "green",
    "within": "green",
}
BAR_CELLS = 7
EVENTS_SHOWN = 2
PLOT = (
    "bus-1 and bus-2 will fill up, with their air on recirculation. Only bus-2 follows the "
    "ventilation demand. Later, the gas sensor of bus-3 will die."
)


class Asked(NamedTuple):
    """A crowded bus has asked for fresh air."""

    time: float
    device: str
    obeyed: bool


def screen(
    devices: Sequence[DeviceStatus], events: Sequence[Episode], asked: Sequence[Asked], footer: str
) -> Group:
    log = story(events, asked)[-EVENTS_SHOWN:]
    return Group(board(devices), *(log or [Text(PLOT)]), "", Text(footer, "dim"))


def board(devices: Sequence[DeviceStatus]) -> Group:
    now = max((device.time for device in devices if device.time), default=None)
    title = Text.assemble(
        ("Airsill demo ", "bold"),
        (" SIMULATED DATA ", "bold black on yellow"),
        f"  simulated time {_clock(now)}" if now else "  starting",
    )
    devices = sorted(devices, key=lambda device: device.device)
    return Group(title, "", _air(devices), _standings(devices), "")


def story(events: Sequence[Episode], asked: Sequence[Asked] = ()) -> list[Text]:
    """A line when an incident begins or worsens, when a measured one ends, and for each `asked`."""
    lines = [(one.time, _asked_line(one)) for one in asked]
    firing: dict[str, Episode] = {}
    silent: dict[tuple[float, str], list[str]] = {}
    for event in events:
        was_open = firing.pop(event.id, None) is not None
        is_told = not was_open if event.end is None else event.cause == "limit"
        if is_told and event.cause == "silent":
            silent.setdefault((event.start, event.device), []).append(event.quantity)
        elif is_told and is_news(event, firing.values()):
            lines.append((event.end or event.start, _line(event)))
        if event.end is None:
            firing[event.id] = event
    lines += [(time, _dead_line(time, bus, names)) for (time, bus), names in silent.items()]
    return [line for _, line in sorted(lines, key=itemgetter(0))]


def _asked_line(asked: Asked) -> Text:
    head = (f"{_clock(asked.time)} Fresh air {asked.device}: ", "bold cyan")
    answer = "Its fan obeys." if asked.obeyed else "Its fan ignores that."
    return Text.assemble(head, f"It is full, and asks for fresh air. {answer}")


def _dead_line(time: float, device: str, names: Sequence[str]) -> Text:
    head = (f"{_clock(time)} Dead sensor {device}: ", "bold yellow")
    labels = ", ".join(quantity(name).label for name in names)
    return Text.assemble(head, f"No readings of {labels}. Its air is unknown, so it is not green.")


def _line(event: Episode) -> Text:
    if event.end is None:
        word, style = ("ALERT", "bold red") if event.cause == "limit" else ("Notice", "yellow")
        head = (f"{_clock(event.start)} {word} {event.device}: ", style)
        return Text.assemble(head, f"{event.message.rstrip('.')}. {event.advice}")
    if event.outcome:
        head = (f"{_clock(event.end)} Ended {event.device}: ", "dim")
        return Text.assemble(head, f"{event.message}.")
    return Text.assemble(
        (f"{_clock(event.end)} Cleared {event.device}: ", "bold green"),
        f"{quantity(event.quantity).label} is back under {event.limit:g} {event.unit}, "
        f"after {(event.end - event.start) / 60:.0f} min.",
    )


def _air(devices: Sequence[DeviceStatus]) -> Table:
    table = Table("Device", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False)
    for heading in AIR.values():
        table.add_column(heading, justify="right")
    table.add_column("CO2 1 h mean,\nagainst its limit")
    table.add_column("Model")
    for device in devices:
        air = (f"{device.air[name]:,.0f}" if name in device.air else "–" for name in AIR)
        hourly = [r for r in device.results if (r.quantity, r.window) == ("co2", "1h")]
        gauge = _gauge(min(hourly, key=lambda result: result.limit)) if hourly else "–"
        table.add_row(Text(device.device), *air, gauge, _prediction(device))
    return table


def _standings(devices: Sequence[DeviceStatus]) -> Table:
    """A line each, so that the screen keeps its height."""
    table = Table.grid(padding=(0, 0, 0, 1), pad_edge=True, expand=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True, ratio=1)
    for device in devices:
        standing = Text(device.standing.replace("_", " "), COLOURS[device.standing])
        table.add_row(Text(device.device), standing, _demand(device), Text(device.reason))
    return table


def _demand(device: DeviceStatus) -> Text:
    mode = device.demand.mode if device.demand else None
    return Text(f"air: {mode}" if mode else "", "dim" if mode == "auto" else "cyan")


def _gauge(result: Result) -> Text:
    if result.value is None:
        return Text("no data", COLOURS["unknown"])
    filled = min(BAR_CELLS, int(BAR_CELLS * result.value / result.limit))
    bar = "█" * filled + "·" * (BAR_CELLS - filled)
    word = "on_track" if result.on_track else result.verdict
    return Text(f"{bar} {result.value:5,.0f} {word.replace('_', ' '):8}", COLOURS[word])


def _prediction(device: DeviceStatus) -> Text:
    for said in device.predictions:
        if said.predicted is not None:
            when = f"+{format_duration(said.horizon_s)}" if said.horizon_s else "now"
            value = f"{said.predicted:,.0f}" if said.predicted > 100 else f"{said.predicted:.1f}"
            return Text(f"{quantity(said.quantity).label} {when} {value}", "cyan")
    return Text("warming up" if "co2" in device.air else "no readings", "dim")


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%H:%M}"
