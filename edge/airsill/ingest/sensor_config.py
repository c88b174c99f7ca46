"""One `[[sensors]]` table of the settings, and the presets that it can start from."""

import tomllib
from datetime import date
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from airsill.errors import InputError
from airsill.quality.calibration import Number

PRESETS = files("airsill.ingest") / "presets"

Conditions = dict[str, tuple[str | int | bool, ...]]


class FieldConfig(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Where one quantity is in a payload, and what is known about its sensor.

    `error_codes` are as sent. `range`, `resolution` and `offset` are in `unit`, after `scale`.
    """

    path: str | tuple[str, ...] | None = None
    unit: str | None = None
    unit_from: str | None = None
    reference_c: Annotated[float, Meta(ge=-50, le=50)] | None = None
    scale: Number | None = None
    error_codes: tuple[Number, ...] | None = None
    levels: Annotated[tuple[str, ...], Meta(min_length=1, max_length=32)] | None = None
    range: tuple[Number, Number] | None = None
    resolution: Annotated[float, Meta(gt=0, le=1e15)] | None = None
    gain: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    offset: Number | None = None
    serial: str | None = None
    calibrated: date | None = None

    def provenance(self) -> list[str]:
        """The serial number and the calibration date, as far as they are given."""
        facts = {"serial": self.serial, "calibrated": self.calibrated}
        return [f"{label} {fact}" for label, fact in facts.items() if fact]


class SensorConfig(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Which topics carry readings, and how to read them. None leaves the preset's choice."""

    preset: str | None = None
    reference: str | None = None
    topic: str | None = None
    ignore: tuple[str, ...] | None = None
    format: Literal["json", "value", "senml", "nmea"] | None = None
    device: str | None = None
    device_from: str | None = None
    this_device: bool | None = None
    devices: dict[str, str] = {}
    sensor: str | None = None
    time: str | None = None
    root: str | None = None
    twins: str | None = None
    only_if: Conditions = {}
    invalid_if: Conditions = {}
    fields: dict[str, str | tuple[str, ...] | FieldConfig] = {}
    other_fields: bool | None = None
    period: str | None = None
    max_hold: str | None = None
    warm_up: str | None = None
    humidity_correction: Literal["kohler", "epa-purpleair"] | None = None
    kappa: Annotated[float, Meta(gt=0, le=2)] | None = None
    on_change: bool | None = None
    shared: bool | None = None

    def declared(self) -> dict[str, FieldConfig]:
        """The fields, with the short form `name = "path"` spelled out."""
        return {
            n: f if isinstance(f, FieldConfig) else FieldConfig(path=f)
            for n, f in self.fields.items()
        }


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in PRESETS.iterdir())


def with_preset(source: SensorConfig) -> SensorConfig:
    """The source laid over its preset: what it sets wins, down to one key of one field."""
    if source.preset is None:
        return source
    if source.preset not in preset_names():
        raise InputError(
            f'preset is "{source.preset}", which does not exist. '
            f"Use one of: {', '.join(preset_names())}."
        )
    text = (PRESETS / f"{source.preset}.toml").read_text(encoding="utf-8")
    preset = msgspec.convert(tomllib.loads(text), SensorConfig)
    under, over = (
        msgspec.to_builtins(msgspec.structs.replace(table, fields=dict(table.declared())))
        for table in (preset, source)
    )
    return msgspec.convert(_merged(under, over), SensorConfig)


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), value) for key, value in over.items()}
    return over
