"""`airsill simulate`"""

import math
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from airsill.core.periods import parse_shifts
from airsill.core.time import iso, parse_duration
from airsill.errors import InputError
from airsill_sim.commands.options import parse_speed

if TYPE_CHECKING:
    from airsill_sim.fleet import Fleet

COUNT = click.IntRange(0, 100_000)
# Buses that obey the ventilation demand get no further ahead of the agent.
IN_STEP_S = 20.0
MAX_SECONDS = 3660 * 86400


@click.command(context_settings={"show_default": True})
@click.option("--broker", metavar="URL", help="Publish here, like mqtt://127.0.0.1:1883.")
@click.option(
    "--history",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Instead, write a CSV file of means for each device.",
)
@click.option("--buses", type=COUNT, default=1, metavar="N", help="How many buses.")
@click.option("--roadside", "boxes", type=COUNT, default=1, metavar="N", help="How many boxes.")
@click.option(
    "--speed", type=parse_speed, default="1", metavar="N|max", help="Times faster than real time."
)
@click.option(
    "--duration",
    metavar="TIME",
    help="Like 8h.  [default: until Ctrl-C; 1d if faster than real time; 60d of history]",
)
@click.option(
    "--start",
    metavar="ISO",
    help="Like 2025-03-03T06:00.  [default: now, or early enough for a fast run to end now]",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="Picks the world.")
@click.option("--period", default="5s", metavar="TIME", help="Between gas or GPS readings.")
@click.option("--interval", default="1h", metavar="TIME", help="Of the means in a history file.")
@click.option("--crowding", default=1.0, metavar="X", help="Scales the number of passengers.")
@click.option(
    "--duty",
    multiple=True,
    metavar="HH:MM-HH:MM",
    help="Power the buses only in these daily hours, in UTC. Repeatable.  [default: always]",
)
@click.option("--ignition", is_flag=True, help="Buses report their ignition.")
@click.option("--twins", is_flag=True, help="Buses have a second gas sensor, gas-twin.")
@click.option("--obey", is_flag=True, help="Buses follow the agent's ventilation demand.")
@click.option("--gtfs", type=click.Path(exists=True, path_type=Path), help="Take its routes.")
@click.option(
    "--payloads",
    default="native",
    metavar="a,b",
    help="Preset names, or native. Devices take them in turn.",
)
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="KIND[,k=v]",
    help="Of messages: dropout, duplicate, reorder, clock. Of values: stuck, blips, zero, "
    "saturated, error-code, deaf, negative, drift, jitter. In the air: leak, slow-leak, smoke, "
    "crowd, filter, damper. With any of device, sensor, quantity, after, for, share, by and "
    "strength: stuck,device=bus-1,after=1h,for=3h. Repeatable.",
)
def simulate(
    broker: str | None,
    history: Path | None,
    speed: float,
    interval: str,
    obey: bool,
    **options: Any,
) -> None:
    """Simulate buses and roadside boxes: publish their readings, or write their history."""
    if obey and not broker:
        raise click.UsageError("--obey needs --broker URL, where an agent publishes the demand.")
    if history and not broker:
        from airsill_sim.history import write_history

        interval_s = parse_duration(interval)
        fleet = _fleet(math.inf, "60d", interval_s, **options)
        write_history(fleet, history, interval_s)
        click.echo(f"Wrote simulated history to {history}, in a file for each device.")
    elif broker and not history:
        _publish(_fleet(speed, "1d" if speed > 1 else None, 1, **options), broker, speed, obey)
    else:
        raise click.UsageError("Give either --broker URL or --history DIR.")


def _fleet(
    speed: float,
    usual_duration: str | None,
    grid_s: float,
    *,
    duration: str | None,
    start: str | None,
    period: str,
    crowding: float,
    gtfs: Path | None,
    payloads: str,
    faults: tuple[str, ...],
    duty: tuple[str, ...],
    ignition: bool,
    twins: bool,
    buses: int,
    boxes: int,
    seed: int,
) -> "Fleet":
    from airsill_sim.faults import parse_fault
    from airsill_sim.fleet import Fleet
    from airsill_sim.gtfs import read_routes
    from airsill_sim.physics.routes import ROUTES

    duration = duration or usual_duration
    seconds = parse_duration(duration) if duration else math.inf
    period_s = parse_duration(period)
    if not 1 <= period_s <= 60 or period_s % 1:
        raise InputError(f"--period is {period}. Give whole seconds, from 1s to 60s.")
    if duration and not period_s <= seconds <= MAX_SECONDS:
        raise InputError(f"--duration is {duration}. Give from one period to 3660d.")
    if not 0 <= crowding <= 10:
        raise InputError(f"--crowding is {crowding}. Give a number from 0 to 10.")
    # The agent sets aside readings from the future, so a fast run starts in the past.
    first = _instant(start) if start else time.time() - (seconds if speed > 1 else 0)
    return Fleet(
        start=first - first % max(grid_s, 1),
        seconds=seconds,
        period_s=period_s,
        crowding=crowding,
        routes=read_routes(gtfs) if gtfs else ROUTES,
        payloads=tuple(name.strip() for name in payloads.split(",")),
        faults=tuple(map(parse_fault, faults)),
        duty=parse_shifts(duty),
        ignition=ignition,
        twins=twins,
        buses=buses,
        boxes=boxes,
        seed=seed,
    )


def _instant(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or not 1980 <= moment.year < 2150:
        raise InputError(
            f'--start "{text}" is not a time from 1980 to 2149. Write it like 2025-03-03T06:00.'
        )
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _publish(fleet: "Fleet", url: str, speed: float, obey: bool) -> None:
    from msgspec.structs import replace

    from airsill.mqtt.client import broker_at
    from airsill_sim.controller import controllers
    from airsill_sim.firmware import FIRMWARE, posts
    from airsill_sim.progress import count
    from airsill_sim.sending import send

    unstamped = [name for name in fleet.payloads if name in FIRMWARE and not FIRMWARE[name].stamped]
    if unstamped and (speed != 1 or abs(fleet.start - time.time()) > 60):
        raise InputError(
            f"{unstamped[0]} payloads have no time stamp, so they only make sense in real time. "
            "Leave out --speed and --start."
        )
    broker = broker_at(url)
    click.echo(f"Simulated data from {iso(fleet.start)}. Ctrl-C stops it.", err=True)
    if obey and speed > 1:
        click.echo('At this speed, the agent needs ventilation_demand = "simulated".', err=True)
    try:
        with controllers(broker, fleet.names) if obey else nullcontext() as listening:
            samples = replace(fleet, controllers=listening).samples()
            stream = (post for sample in samples for post in posts(sample))
            sent = count(
                send(stream, broker, speed, in_step_s=IN_STEP_S if obey else math.inf), "Messages"
            )
    except KeyboardInterrupt:
        click.echo("Stopped.")
    else:
        click.echo(f"The broker acknowledged {sent:,} simulated messages.")
