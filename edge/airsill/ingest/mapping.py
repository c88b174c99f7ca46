"""A `[[sensors]]` table, checked and made ready: where its values are, and what they mean."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from airsill.core.quantities import OUTDOOR, QUANTITIES, category, quantity
from airsill.core.readings import DRIVER, INVALID, LABELS, PLAIN_SENSOR, TEXT_FIELDS, SensorSpec
from airsill.core.time import parse_duration
from airsill.core.units import Unit, unit_of
from airsill.core.weighting import PERIODS_HELD
from airsill.errors import InputError, PayloadError, at
from airsill.ingest.names import name_fault, near_miss
from airsill.ingest.paths import ABSENT, Steps, find, first, steps
from airsill.ingest.payloads import DRIVER_KEY, MAX_FIELDS, Document, excerpt, number, word
from airsill.ingest.sensor_config import Conditions, FieldConfig, SensorConfig, with_preset
from airsill.ingest.topics import Pattern, covers
from airsill.quality.corrections import VENTILATION_LEVELS

SWITCH_WORDS = {"true": 1.0, "on": 1.0, "open": 1.0, "false": 0.0, "off": 0.0, "closed": 0.0}
UNDECLARED = FieldConfig()


class FieldReader:
    """Reads the field that the settings, or else the payload, call `key`."""

    def __init__(self, key: str, field: FieldConfig = UNDECLARED, *, shared: bool = False) -> None:
        # A city's air must never stand in for a vehicle's own dead sensor.
        self.name = OUTDOOR + key if shared and quantity(key).pollutant else key
        self.field = field
        self.levels = field.levels or (VENTILATION_LEVELS if key == "ventilation" else ())
        self.names = tuple(category(key, level) for level in self.levels) or (self.name,)
        written = (field.path,) if isinstance(field.path, str) else field.path
        self.paths = ((key,),) if written is None else tuple(map(steps, written))
        self.unit_from = steps(field.unit_from or "")
        self._reference_c = 20.0 if field.reference_c is None else field.reference_c
        with at("unit: "):
            self.unit = Unit(quantity(key).unit)
            if field.unit is not None:
                self.unit = unit_of(key, field.unit, self._reference_c)
        # Text and nested objects are skipped, unless a number was expected of this field.
        self._expected = field is not UNDECLARED or key.removeprefix(OUTDOOR) in QUANTITIES

    @property
    def plain(self) -> bool:
        """Whether any finite number under its own name is stored unchanged."""
        changes = (self.levels, self.unit_from, self.field.scale, self.field.error_codes)
        same_unit = (self.unit.scale, self.unit.offset) == (1, 0)
        return same_unit and not any(changes) and self.paths == ((self.name,),)

    def check(self) -> None:
        """Refuse a declaration that cannot be meant."""
        field = self.field
        for name in self.names:
            if fault := name_fault(name, "field") or near_miss(name):
                raise InputError(f"{fault}. Rename it, and give the key as `path`.")
        if field.range and field.range[0] >= field.range[1]:
            raise InputError(f"range is {list(field.range)}. Write it as [lowest, highest].")
        if () in self.paths:
            raise InputError('path is empty. Give one like "air/co2", or [] to drop the field.')
        if field.scale == 0:
            raise InputError("scale is 0, so every reading would be zero. Use one like 0.1.")
        numeric = (field.unit, field.scale, field.range, field.resolution, field.gain, field.offset)
        if self.levels and (self.name in QUANTITIES or any(v is not None for v in numeric)):
            raise InputError(
                "levels is for a categorical input, which has a name of its own and no unit, "
                "scale, range or calibration. Remove levels, or those."
            )

    def stored(self, value: float) -> float:
        """A value in the declared unit, in the stored unit."""
        return value * self.unit.scale + self.unit.offset

    def read(self, raw: object, unit_sent: str | None = None) -> dict[str, float]:
        """The values that `raw` stands for. A unit in the payload beats the declared one."""
        if self.levels:
            if (level := word(raw)) not in self.levels:
                return dict.fromkeys(self.names, INVALID)
            return {n: float(level == it) for n, it in zip(self.names, self.levels, strict=True)}
        value = number(raw)
        if value is None and self.name in ("doors", "ignition"):
            value = SWITCH_WORDS.get(str(word(raw)).lower())
        if value is None and not self._expected and isinstance(raw, str | list | dict):
            return {}
        unit = _unit(self.name, unit_sent[:32], self._reference_c) if unit_sent else self.unit
        if value is None or unit is None or value in (self.field.error_codes or ()):
            return {self.name: INVALID}
        value = value * (self.field.scale or 1.0) * unit.scale + unit.offset
        return {self.name: value if -INVALID < value < INVALID else INVALID}


@lru_cache(maxsize=256)
def _unit(name: str, written: str, reference_c: float) -> Unit | None:
    try:
        return unit_of(name, written, reference_c)
    except InputError:
        return None


NATIVE = "sensors/+/+"
MAX_KEYS_REMEMBERED = 4096
MAX_DRIVER_KEYS = 8
MAX_TWINS = 16
# This twin goes by the name of the whole instrument, so gaining a second renames nothing.
FIRST_TWIN = "1"

Tests = list[tuple[Steps, set[str | None]]]


class SensorMapping:
    """A table that cannot work is an InputError, whose message starts with the setting at fault."""

    def __init__(self, table: SensorConfig) -> None:
        self.source = source = with_preset(table)
        if source.topic is None:
            raise InputError('topic is missing. Give one like "site/{device}/air", or a preset.')
        with at("topic: "):
            self.pattern = Pattern(source.topic)
        self.format = source.format or "json"
        self.native = covers(NATIVE, self.pattern.filter)
        self.columns = dict(_columns(source))
        declared_text = {n: self.columns.pop(n).paths for n in _text_fields(self.columns)}
        self.spec = _spec(source, list(self.columns.values()))
        mapped = any(column.field.path for column in self.columns.values())
        by_default = not mapped or (self.native and self.format == "json")
        self.other_fields = by_default if source.other_fields is None else source.other_fields
        stamp = "time" if self.other_fields and self.format == "json" else ""
        undeclared = (
            name for name in TEXT_FIELDS if self.other_fields and name not in self.columns
        )
        self._text: dict[str, tuple[Steps, ...]] = {name: ((name,),) for name in undeclared}
        self._learns_driver = DRIVER in self._text and DRIVER not in declared_text
        self._text |= declared_text
        # Under its usual key, a driver's name can be blanked in a payload. Elsewhere it cannot.
        self.hides_payloads = any(path[-1:] != (DRIVER,) for path in declared_text.get(DRIVER, ()))
        self.time = steps(stamp if source.time is None else source.time)
        self.device_from = steps(source.device_from or "")
        self._root = steps(source.root or "")
        self._twins = steps(source.twins or "")
        self._only_if, self._invalid_if = _tests(source.only_if), _tests(source.invalid_if)
        paths = [path for column in self.columns.values() for path in column.paths]
        paths += chain(*self._text.values())
        claimed = (path[0] for path in (*paths, self.time, self.device_from) if path)
        self._taken = {*claimed, *self.columns, *TEXT_FIELDS}
        self._others: dict[str, FieldReader] = {}
        # Keys whose numbers are stored as sent. A message of only these takes the short cut.
        self.plain = {key for key, column in self.columns.items() if column.plain} - {"fix"}
        indirect = (self._root, self._twins, self.device_from, source.only_if, source.invalid_if)
        self.flat = self.format == "json" and self.time == ("time",) and not any(indirect)
        self.flat &= self.other_fields and not mapped

    def wants(self, body: Any) -> bool:
        return not self._only_if or all(_outcomes(self._only_if, body))

    def faulty(self, body: Any) -> bool:
        return bool(self._invalid_if) and any(_outcomes(self._invalid_if, body))

    def values(self, document: Document) -> dict[str, dict[str, float]]:
        """What a document holds, in stored units, by twin. Most have only `FIRST_TWIN`."""
        body = first(document.body, self._root) if self._root else document.body
        if body is None and self._root:
            return {}
        whole = self._read(body, document)
        entries = first(body, self._twins)
        if not isinstance(entries, dict):
            return {FIRST_TWIN: whole}
        if len(entries) > MAX_TWINS:
            raise PayloadError(f"the message has more than {MAX_TWINS} twins")
        twins = {
            twin: self._read(entry, document)
            for twin, entry in entries.items()
            if isinstance(entry, dict)
        }
        twinned = set[str]().union(*twins.values())
        rest = {name: value for name, value in whole.items() if name not in twinned}
        return twins | {FIRST_TWIN: rest | twins.get(FIRST_TWIN, {})}

    def text(self, document: Document) -> dict[str, str]:
        """A document's fields that are words. A route or a driver that is null has ended."""
        body = first(document.body, self._root) if self._root else document.body
        sent = (
            (name, find(body, path)) for name, own in self._text.items() for path in reversed(own)
        )
        return {
            name: word(raw) or ""
            for name, raw in sent
            if word(raw) or (name in LABELS and raw in (None, ""))
        }

    def void(self, values: dict[str, float]) -> dict[str, float]:
        """Every field that is declared or was sent, as `INVALID`."""
        declared = (name for c in self.columns.values() if c.paths for name in c.names)
        return dict.fromkeys((*declared, *values), INVALID)

    def _read(self, body: Any, document: Document) -> dict[str, float]:
        if not isinstance(body, dict | list) or (self.other_fields and isinstance(body, list)):
            raise PayloadError(f'expected a JSON object like {{"co2": 800}}, not {excerpt(body)}')
        values: dict[str, float] = {}
        for key, column, raw in self._found(body):
            unit = document.units.get(key)
            if column.unit_from and not unit:
                unit = word(first(document.body, column.unit_from))
            values |= column.read(raw, unit)
            if len(values) > MAX_FIELDS:
                raise PayloadError(f"the message has more than {MAX_FIELDS} fields")
        if isinstance(body, dict) and self.other_fields:
            values = {name: values[name] for name in body if name in values} | values
        return values

    def _found(self, body: Any) -> Iterator[tuple[str, FieldReader, Any]]:
        for column in self.columns.values():
            for path in column.paths:
                if (raw := find(body, path)) is not ABSENT:
                    yield path[-1], column, raw
                    break
        for key, raw in body.items() if self.other_fields else ():
            if key not in self._taken and (other := self._others.get(key) or self._learn(key)):
                yield key, other, raw

    def _learn(self, key: str) -> FieldReader | None:
        if DRIVER_KEY.fullmatch(key):
            # A staff number is personal data too, and must not be stored as a quantity.
            if self._learns_driver and len(self._text[DRIVER]) < MAX_DRIVER_KEYS:
                self._taken.add(key)
                self._text[DRIVER] += ((key,),)
            return None
        if name_fault(key, "field"):
            return None
        column = FieldReader(key, shared=self.spec.shared)
        if len(self._others) < MAX_KEYS_REMEMBERED:
            self._others[key] = column
            if column.plain and key != "fix":
                self.plain.add(key)
        return column


def _tests(conditions: Conditions) -> Tests:
    return [(steps(path), set(map(word, choices))) for path, choices in conditions.items()]


def _outcomes(tests: Tests, body: Any) -> list[bool]:
    return [word(first(body, path)) in choices for path, choices in tests]


def _columns(source: SensorConfig) -> Iterator[tuple[str, FieldReader]]:
    for key, field in source.declared().items():
        with at(f"fields.{key}: "):
            column = FieldReader(key, field, shared=bool(source.shared))
            column.check()
        yield key, column


def _text_fields(columns: dict[str, FieldReader]) -> list[str]:
    """With `levels`, a route is a categorical input like any other."""
    return [name for name in TEXT_FIELDS if name in columns and not columns[name].levels]


def _spec(source: SensorConfig, columns: list[FieldReader]) -> SensorSpec:
    if source.kappa is not None and source.humidity_correction != "kohler":
        raise InputError('kappa has no effect here. Add humidity_correction = "kohler".')
    period_s = _seconds(source.period, "period")
    hold_s = _seconds(source.max_hold, "max_hold")
    if hold_s == 0 or period_s == 0:
        raise InputError(f'{"period" if period_s == 0 else "max_hold"} is 0. Use one like "30s".')
    ranges = {c.name: tuple(map(c.stored, c.field.range)) for c in columns if c.field.range}
    known = {column.name: column.field.provenance() for column in columns}
    spec = SensorSpec(
        max_hold_s=hold_s or (period_s and PERIODS_HELD * period_s),
        warm_up_s=_seconds(source.warm_up, "warm_up") or 0.0,
        lowest={name: ends[0] for name, ends in ranges.items()},
        full_scale={name: ends[1] for name, ends in ranges.items()},
        resolution={
            c.name: c.field.resolution * c.unit.scale for c in columns if c.field.resolution
        },
        calibration={c.name: _calibration(c) for c in columns if c.field.gain or c.field.offset},
        serials={c.name: c.field.serial for c in columns if c.field.serial},
        humidity_correction=source.humidity_correction,
        kappa=source.kappa or PLAIN_SENSOR.kappa,
        on_change=bool(source.on_change),
        shared=bool(source.shared),
        note="; ".join(f"{name}: {', '.join(facts)}" for name, facts in known.items() if facts),
    )
    return PLAIN_SENSOR if spec == PLAIN_SENSOR else spec


def _calibration(column: FieldReader) -> tuple[float, float]:
    """The same line in the stored unit, whose zero may lie elsewhere, as that of °C and °F do."""
    gain = column.field.gain or 1.0
    return gain, column.stored(column.field.offset or 0.0) - gain * column.stored(0.0)


def _seconds(text: str | None, setting: str) -> float | None:
    with at(f"{setting}: "):
        return None if text is None else parse_duration(text)
