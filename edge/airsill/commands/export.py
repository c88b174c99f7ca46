"""`airsill export`: stored data as CSV."""

import math
from datetime import UTC, datetime
from pathlib import Path

import click

from airsill.core.time import parse_duration
from airsill.errors import InputError

KINDS = ("air", "alerts", "actions", "predictions", "messages", "refused")


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--out", default="-", metavar="CSV", help="Default: standard output.")
@click.option("--what", type=click.Choice(KINDS), default="air", show_default=True)
@click.option("--device", help="Only this device.")
@click.option("--since", metavar="TIME", help="Like 2027-01-15 or 2027-01-15T06:00+01:00.")
@click.option("--until", metavar="TIME", help="Not included. Times without an offset are UTC.")
@click.option("--interval", metavar="DURATION", help="Average air over longer intervals, like 1h.")
def export(
    config: Path,
    out: str,
    what: str,
    device: str | None,
    since: str | None,
    until: str | None,
    interval: str | None,
) -> None:
    """Write what the agent has stored as CSV, for openair, pandas or a spreadsheet."""
    from airsill.config import load
    from airsill.exposure.groups import group_of
    from airsill.storage import csv_export, queries, requests, schema

    settings = load(config)
    if device and what in ("messages", "refused"):
        raise InputError(f"--device does not apply to {what}, which are not stored by device.")
    if (since or until) and what == "refused":
        raise InputError(
            "--since and --until do not apply to refused, which are not stored by time."
        )
    target = Path(out).resolve()
    # SQLite keeps the newest data in files whose names start as the database's does.
    in_store = target.parent == settings.state_dir.resolve() and target.match(f"{schema.FILE}*")
    if in_store or target == config.resolve():
        raise InputError(f"--out {out} is one of the agent's own files. Name another.")
    if interval and what != "air":
        raise InputError(f"--interval averages air, not {what}.")
    groups = settings.groups()
    asked_s = parse_duration(interval) if interval else None
    for own_s in {group.interval_s for group in ([group_of(groups, device)] if device else groups)}:
        if asked_s is not None and (not asked_s or asked_s % own_s or 86400 % asked_s):
            raise InputError(
                f"--interval {interval} must divide a day, and be a multiple of the agent's "
                f"{own_s:g} s."
            )

    def interval_s(name: str) -> float:
        return asked_s or group_of(groups, name).interval_s

    wanted = csv_export.Selection(
        device, _time(since, -math.inf), _time(until, math.inf), interval_s
    )
    if wanted.since >= wanted.until:
        raise InputError(f"--since {since} is not before --until {until}.")
    asked = requests.pending_actions(settings.state_dir)
    with schema.reading(settings.state_dir) as db:
        if device and device not in (known := queries.devices(db)):
            some = ", ".join(known[:10]) or "none yet"
            raise InputError(f'Nothing is stored of the device "{device}". Devices: {some}.')
        with click.open_file(out, "w", encoding="utf-8") as file:
            csv_export.write(db, what, wanted, file, settings.decoder(), asked)


def _time(text: str | None, default: float) -> float:
    if text is None:
        return default
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f'"{text}" is not a time. Write it like 2027-01-15T06:00Z.') from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
