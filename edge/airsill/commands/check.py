"""`airsill check`: what the settings mean, and what they make of the broker's traffic."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from airsill.config import Settings
    from airsill.exposure.groups import DeviceGroup
    from airsill.ingest.decoder import Decoder
    from airsill.ingest.diagnose import Survey


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--listen", is_flag=True, help="Also watch the broker, and decode what arrives.")
@click.option(
    "--seconds",
    type=click.IntRange(1, 86_400),
    default=10,
    show_default=True,
    metavar="N",
    help="How long to listen.",
)
@click.option("--topic", default="#", show_default=True, help="Listen only to these topics.")
@click.option(
    "--revision",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder of the fleet's files, in place of the revision in use.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def check(
    config: Path, listen: bool, seconds: int, topic: str, revision: Path | None, as_json: bool
) -> None:
    """Check the settings in CONFIG and say what they mean. It is safe beside a running agent."""
    import msgspec

    from airsill.config import load, load_own, revised_from
    from airsill.errors import at

    settings = revised_from(load_own(config), revision.absolute()) if revision else load(config)
    with at(f"{config}: "):
        decoder = settings.decoder()
        understood = _understood(settings, decoder)
    if not as_json:
        click.echo(f"{config} is valid.")
        for heading, lines in understood.items():
            click.echo("\n  ".join([f"\n{heading.capitalize()}", *(lines or ["none"])]))
    survey = _listen(settings, decoder, topic, seconds) if listen else None
    if as_json:
        click.echo(msgspec.json.encode({**understood, "heard": survey}))
    elif survey:
        click.echo("\n".join(survey.lines()))


def _understood(settings: "Settings", decoder: "Decoder") -> dict[str, list[str]]:
    """The settings in words. Whatever would stop the agent from starting is an InputError."""
    from airsill.core.time import format_duration
    from airsill.ingest.diagnose import describe

    *groups, others = settings.groups()
    limits = dict.fromkeys(limit for group in (others, *groups) for limit in group.limits())
    shifts = [settings.shift] if isinstance(settings.shift, str) else settings.shift or ()
    packs: dict[str, list[str]] = {}
    for limit in limits:
        text = f"{limit.quantity} {limit.window} {limit.value:g} {limit.unit}"
        packs.setdefault(limit.guideline, []).append(text)
    return {
        "agent": [
            f"profile {settings.profile}, intervals of {format_duration(settings.interval_s)}, "
            f"time zone {settings.timezone}" + "".join(f", shift {shift}" for shift in shifts),
            *map(_group, [*groups, others] if groups else []),
            f"state in {settings.state_dir}",
            *_revision(settings),
            *_roster(settings),
        ],
        "connections": _connections(settings),
        "guidelines": [f"{name}: {', '.join(texts)}" for name, texts in packs.items()],
        "sensors": [line for layout in decoder.layouts for line in describe(layout)],
        "models": _models(settings),
        "calibrations": _calibrations(settings),
    }


def _revision(settings: "Settings") -> list[str]:
    from airsill.config import RevisedSettings
    from airsill.revisions import SHORT

    if not isinstance(settings, RevisedSettings):
        return []
    return [f"revision {settings.revision[:SHORT]}, whose settings replace those of this file"]


def _group(group: "DeviceGroup") -> str:
    from airsill.core.time import format_duration
    from airsill.exposure.groups import EVERY_DEVICE

    names = "any other device" if group.names == EVERY_DEVICE else ", ".join(group.names)
    packs = ", ".join(dict.fromkeys(limit.guideline for limit in group.limits())) or "none"
    return (
        f"{names}: profile {group.profile}, "
        f"intervals of {format_duration(group.interval_s)}, guidelines {packs}"
    )


def _roster(settings: "Settings") -> list[str]:
    from datetime import datetime

    duties = settings.duties()
    if not duties:
        return []
    vehicles = sorted({duty.vehicle for duty in duties})
    some = ", ".join(vehicles[:5]) + ", ..." * (len(vehicles) > 5)
    end = datetime.fromtimestamp(max(duty.span(settings.zone)[1] for duty in duties), settings.zone)
    return [f"roster {settings.roster} for {some}, whose last duty ends {end:%Y-%m-%d %H:%M}"]


def _connections(settings: "Settings") -> list[str]:
    """Secrets and certificates are loaded, but nothing is contacted."""
    from paho.mqtt.client import Client
    from paho.mqtt.enums import CallbackAPIVersion

    from airsill.agent.agent import outputs_of
    from airsill.mqtt import client as mqtt

    mqtt.prepare(Client(CallbackAPIVersion.VERSION2), settings.mqtt)
    outputs_of(settings)
    lines = [f"broker {settings.mqtt.url}"]
    if database := settings.influx:
        lines.append(f"InfluxDB {database.origin}, into {database.database or database.bucket}")
    for index, target in enumerate(settings.notify):
        lines.append(f"notify[{index}] from severity {target.severity}")
    if source := settings.rollout:
        lines.append(f"rollout from {source.repository}, branch {source.branch}")
    if settings.web:
        lines.append(f"status page on {settings.web.listen}")
    return lines


def _models(settings: "Settings") -> list[str]:
    from airsill.agent.bundles import Bundles
    from airsill.core.time import format_duration
    from airsill.errors import InputError

    lines = []
    for model in (slot.status() for slot in Bundles(settings).slots):
        if model.reason:
            raise InputError(f"{model.path}: {model.reason}")
        when = f"{format_duration(model.horizon_s)} ahead" if model.horizon_s else "now"
        lines.append(f"{model.name}: {model.quantity} {when}, version {model.version}")
    return lines


def _calibrations(settings: "Settings") -> list[str]:
    from airsill.errors import at
    from airsill.quality.calibration_files import read_calibrations

    with at("calibrations: "):
        found = read_calibrations(settings.calibrations) if settings.calibrations else ()
    return [one.purpose for one in found]


def _listen(settings: "Settings", decoder: "Decoder", topic: str, seconds: int) -> "Survey":
    from airsill.errors import at
    from airsill.ingest.diagnose import survey
    from airsill.ingest.topics import Pattern
    from airsill.mqtt import client as mqtt

    with at("--topic: "):
        wanted = Pattern(topic).filter
    click.echo(f"\nListening to {wanted} for {seconds} s...", err=True)
    # This connection has no client id, so it cannot take over the agent's session.
    return survey(decoder, mqtt.listen(settings.mqtt, [wanted], seconds))
