"""What a decoder makes of some messages, topic by topic."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from airsill.core.durations import iso
from airsill.core.errors import PayloadError
from airsill.core.quantities import quantity
from airsill.core.records import INVALID, Message, Reading
from airsill.formats.decoder import Decoder, is_own
from airsill.formats.names import near_miss
from airsill.formats.payloads import excerpt
from airsill.formats.topics import covers

MAX_TOPICS = 200
MAX_READINGS = 5
CLOCK_DOUBT_S = 300


class Heard(Struct):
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
        self.payload = message.payload[:300].decode(errors="replace")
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
            yield f"      {', '.join(map(_value, reading.values.items()))}"
        yield from (f"    Note: {note}" for note in self.notes)
        if self.error:
            yield f"    {self.rejected} rejected: {self.error}"
        elif not self.readings:
            yield f"    {'no reading in ' * self.matched}{excerpt(self.payload, 300)}"


def _value(item: tuple[str, float]) -> str:
    name, value = item
    text = "invalid" if value == INVALID else f"{value:.8g} {quantity(name).unit}"
    return f"{name} {text}".rstrip()


def _doubts(reading: Reading, message: Message) -> Iterator[str]:
    """What would keep the agent from using a reading as it stands."""
    if message.retained:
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
        if value != INVALID and not reading.spec.lowest.get(name, about.low) <= value <= about.high:
            yield f"{_value((name, value))} is not possible. Check its unit and error codes."
        if miss := near_miss(name):
            yield f"{miss}. Map it under `fields`."


class Survey(Struct):
    topics: list[Heard]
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
    groups: dict[bool, dict[str, Heard]] = {True: {}, False: {}}
    silent, unlisted = [layout.pattern.filter for layout in decoder.layouts], 0
    for message in messages:
        if is_own(topic := message.topic):
            continue
        silent = [pattern for pattern in silent if not covers(pattern, topic)]
        matched = any(covers(pattern, topic) for pattern in decoder.topics)
        group = groups[matched]
        if topic in group or len(group) < MAX_TOPICS:
            group.setdefault(topic, Heard(topic, matched)).hear(decoder, message)
        else:
            unlisted += 1
    topics = [group[topic] for group in groups.values() for topic in sorted(group)]
    return Survey(topics, silent, unlisted)
