"""For `airsill check`: sensor tables in words, and what they make of some messages."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from airsill.core.quantities import quantity
from airsill.core.readings import DRIVER, INVALID, LABELS, Message, Reading
from airsill.core.time import format_duration, iso
from airsill.errors import PayloadError
from airsill.ingest.decoder import Decoder, is_own
from airsill.ingest.mapping import FieldReader, SensorMapping
from airsill.ingest.names import near_miss
from airsill.ingest.payloads import excerpt
from airsill.ingest.topics import covers
from airsill.quality.checks import lowest_usable


def describe(layout: SensorMapping) -> Iterator[str]:
    """A line for the source, and one for each field."""
    source, spec = layout.source, layout.spec
    device = "the file's own" if source.this_device else source.device or source.device_from
    facts = (
        f"preset {source.preset}" if source.preset else f"format {layout.format}",
        device and f"device: {device}",
        *(f"{old} is {new}" for old, new in source.devices.items()),
        source.twins and f"a sensor for each of {source.twins}",
        layout.other_fields and layout.format != "value" and "any number, under its own name",
        spec.max_hold_s and f"holds {format_duration(spec.max_hold_s)} at most",
        spec.warm_up_s and f"warms up for {format_duration(spec.warm_up_s)}",
        spec.humidity_correction and f"humidity correction {spec.humidity_correction}",
        spec.on_change and "sent on change",
        spec.shared and "applies to every device",
    )
    yield f"{source.topic}: {_joined(facts)}"
    yield from (f"  {c.name}: {_field(c)}" for c in layout.columns.values() if c.paths)


def _field(column: FieldReader) -> str:
    field, paths = column.field, ["/".join(path) for path in column.paths]
    facts = (
        f"from {' or '.join(paths[:3])}" + (f" or {len(paths) - 3} more" if paths[3:] else ""),
        f"unit from {field.unit_from}"
        if field.unit_from
        else column.unit.name and f"in {column.unit.name}",
        field.scale and f"times {field.scale:g}",
        column.levels and f"levels {', '.join(column.levels)}",
        field.error_codes and f"error codes {', '.join(f'{c:g}' for c in field.error_codes)}",
        field.range and "range {:g} to {:g}".format(*field.range),
        field.resolution and f"resolution {field.resolution:g}",
        field.gain and f"gain {field.gain:g}",
        field.offset and f"offset {field.offset:g}",
        *field.provenance(),
    )
    return _joined(facts)


def _joined(facts: Iterable[object]) -> str:
    return "; ".join(str(fact) for fact in facts if fact)


MAX_TOPICS = 200
MAX_READINGS = 5
CLOCK_DOUBT_S = 300


class TopicReport(Struct):
    """One topic: its latest readings, payload and error."""

    topic: str
    matched: bool
    messages: int = 0
    rejected: int = 0
    payload: str = ""
    error: str = ""
    readings: list[Reading] = []
    notes: list[str] = []

    def hear(self, decoder: Decoder, message: Message) -> None:
        self.messages += 1
        self.payload = decoder.shown(self.topic, message.payload[:300])
        if not self.matched:
            return
        try:
            readings = decoder.decode(self.topic, message.payload, message.received)
        except PayloadError as error:
            self.rejected, self.error = self.rejected + 1, str(error)
            return
        if readings:
            self.readings = list(readings[-MAX_READINGS:])
            self.notes = list(_doubts(readings[-1], message))

    def lines(self) -> Iterator[str]:
        yield f"  {excerpt(self.topic, 200)}, {self.messages} message{'s' * (self.messages > 1)}"
        for reading in self.readings:
            when = "on arrival" if reading.time is None else f"at {iso(reading.time)}"
            yield f"    device {reading.device}, sensor {reading.sensor}, {when}"
            yield f"      {', '.join([*map(_value, reading.values.items()), *_labels(reading)])}"
        yield from (f"    Note: {note}" for note in self.notes)
        if self.error:
            yield f"    {self.rejected} rejected: {self.error}"
        elif not self.readings:
            yield f"    {'no reading in ' * self.matched}{excerpt(self.payload, 300)}"


def _value(item: tuple[str, float]) -> str:
    name, value = item
    text = "invalid" if value == INVALID else f"{value:.8g} {quantity(name).unit}"
    return f"{name} {text}".rstrip()


def _labels(reading: Reading) -> Iterator[str]:
    for name, text in (reading.text or {}).items():
        if name in LABELS and text:
            yield "a driver (not shown)" if name == DRIVER else f"{name} {text}"


def _doubts(reading: Reading, message: Message) -> Iterator[str]:
    """What would keep the agent from using a reading as it stands."""
    if message.retained and reading.values:
        if reading.time is None and not reading.spec.on_change:
            yield "retained and unstamped, so it may be old. The agent waits for a fresh one."
    elif reading.time is not None:
        lead_s = reading.time + (reading.duration_s or 0) - message.received
        if abs(lead_s) > CLOCK_DOUBT_S:
            yield (
                f"stamped {abs(lead_s) / 60:,.0f} min {'ahead of' if lead_s > 0 else 'behind'} "
                "this machine. Check `timezone` and the sensor's clock."
            )
    for name, value in reading.values.items():
        about = quantity(name)
        if value != INVALID and not lowest_usable(name, reading.spec) <= value <= about.high:
            yield f"{_value((name, value))} is not possible. Check its unit and error codes."
        if miss := near_miss(name):
            yield f"{miss}. Map it under `fields`."


class Survey(Struct):
    topics: list[TopicReport]
    # Patterns that no message matched.
    silent: list[str]
    # Messages on topics beyond the first `MAX_TOPICS` matched, or unmatched, ones.
    unlisted: int

    def lines(self) -> Iterator[str]:
        for heading, matched in (("Matched", True), ("Matched nothing", False)):
            yield f"\n{heading}"
            lines = [line for one in self.topics if one.matched == matched for line in one.lines()]
            yield from lines or ["  none"]
        if self.silent:
            yield "\nNothing heard on (a slow sensor needs more --seconds)"
            yield from (f"  {pattern}" for pattern in self.silent)
        if self.unlisted:
            yield f"\n{self.unlisted:,} messages on more topics are not shown. Use --topic."


def survey(decoder: Decoder, messages: Iterable[Message]) -> Survey:
    groups: dict[bool, dict[str, TopicReport]] = {True: {}, False: {}}
    silent, unlisted = [layout.pattern.filter for layout in decoder.layouts], 0
    for message in messages:
        if is_own(topic := message.topic):
            continue
        silent = [pattern for pattern in silent if not covers(pattern, topic)]
        matched = any(covers(pattern, topic) for pattern in decoder.topics)
        group = groups[matched]
        if topic in group or len(group) < MAX_TOPICS:
            group.setdefault(topic, TopicReport(topic, matched)).hear(decoder, message)
        else:
            unlisted += 1
    topics = [group[topic] for group in groups.values() for topic in sorted(group)]
    return Survey(topics, silent, unlisted)
