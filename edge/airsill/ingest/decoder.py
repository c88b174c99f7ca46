"""MQTT messages to readings: each topic's device and sensor, and its payloads' values."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from typing import Any

import msgspec
from msgspec import structs

from airsill.core.readings import LABELS, SERIAL, Reading
from airsill.errors import InputError, PayloadError, at
from airsill.ingest.mapping import FIRST_TWIN, NATIVE, SensorMapping
from airsill.ingest.names import name_fault, require_name, sensor_name
from airsill.ingest.paths import first, like
from airsill.ingest.payloads import (
    DRIVER_KEY,
    MAX_FIELDS,
    MAX_PAYLOAD_BYTES,
    NO_FIX,
    Document,
    bare_value,
    duration,
    instant,
    parse_json,
    repair_week,
    without_driver,
    word,
)
from airsill.ingest.protocols import senml
from airsill.ingest.sensor_config import SensorConfig
from airsill.ingest.topics import Pattern, covers, widest

MAX_TOPIC_CHARACTERS = 1000
MAX_TOPICS_REMEMBERED = 16_384
HIDDEN = "(not shown, as it may name a driver)"
UNREADABLE = f"its payload, time or device cannot be read {HIDDEN}"


def is_own(topic: str) -> bool:
    """Whether agents publish it. A wide filter must not feed that back as readings."""
    return topic.startswith(("airsill/", "airsill-pace/"))


class Decoder:
    """Reads each topic by the first source that matches it, or else as a native topic.

    `zone` is for times without an offset. `device` is for topics that name none, and for
    sources with `this_device`. Sources that cannot work are an InputError.
    """

    def __init__(self, sources: Sequence[SensorConfig], zone: tzinfo, device: str | None) -> None:
        if device is not None:
            require_name("device", device, "device")
        self._zone, self._device = zone, device
        self._routes: dict[str, TopicDecoder] = {}
        self.layouts: list[SensorMapping] = []
        for index, source in enumerate(sources):
            with at(f"sensors[{index}]."):
                self._add(SensorMapping(source))
        self.layouts.append(SensorMapping(SensorConfig(topic=NATIVE)))
        self.topics = widest(layout.pattern.filter for layout in self.layouts)

    def decode(self, topic: str, payload: bytes, received: float) -> Sequence[Reading]:
        """The readings in a message, which may be none. One that is unusable is a PayloadError."""
        if not (route := self._routes.get(topic) or self._route(topic)):
            return ()
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise PayloadError(f"the payload is over the limit of {MAX_PAYLOAD_BYTES:,} bytes")
        try:
            return route.decode(payload, received)
        except PayloadError:
            if self._hides(topic, payload):
                raise PayloadError(UNREADABLE) from None
            raise

    def shown(self, topic: str, payload: bytes) -> str:
        """A payload as text, without a driver's name."""
        if self._hides(topic, payload):
            return HIDDEN
        return without_driver(payload.decode(errors="backslashreplace"))

    def ignores(self, topic: str) -> bool:
        """Whether the settings say to pass over a topic that has just been decoded."""
        return topic not in self._routes

    def _hides(self, topic: str, payload: bytes) -> bool:
        """Whether a driver's name may be anywhere in the payload."""
        if DRIVER_KEY.fullmatch(topic.rpartition("/")[2]) and not payload.lstrip().startswith(b"{"):
            return True
        matching = (one for one in self.layouts if one.pattern.match(topic) is not None)
        return next((one.hides_payloads for one in matching), False)

    def _add(self, layout: SensorMapping) -> None:
        check_routing(layout, self._device)
        for index, earlier in enumerate(self.layouts):
            if covers(earlier.pattern.filter, layout.pattern.filter):
                raise InputError(
                    f'topic is "{layout.source.topic}", but sensors[{index}] takes all of that '
                    "first. Put the narrower table first, or join the two."
                )
        self.layouts.append(layout)

    def _route(self, topic: str) -> "TopicDecoder | None":
        """None for a topic that is to be ignored."""
        if len(topic) > MAX_TOPIC_CHARACTERS:
            raise PayloadError(f"the topic is over {MAX_TOPIC_CHARACTERS:,} characters long")
        for layout in self.layouts:
            if (places := layout.pattern.match(topic)) is not None:
                break
        else:
            raise PayloadError("no [[sensors]] table matches the topic")
        if is_own(topic) or any(like(pattern)(topic) for pattern in layout.source.ignore or ()):
            return None
        if len(self._routes) >= MAX_TOPICS_REMEMBERED:
            self._routes.clear()
        route = self._routes[topic] = TopicDecoder(layout, topic, places, self._zone, self._device)
        return route


SHARED_DEVICE = "shared"
_NATIVE = Pattern("sensors/{device}/{sensor}")
_FLAT = msgspec.json.Decoder(dict[str, float | str])
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class TopicDecoder:
    """`places` are the topic's levels by placeholder. `home` is the settings' own device."""

    def __init__(
        self,
        layout: SensorMapping,
        topic: str,
        places: dict[str, str],
        zone: tzinfo,
        home: str | None,
    ) -> None:
        self._layout, self._topic, self._zone, self._home = layout, topic, zone, home
        self._native = _NATIVE.match(topic) or {}
        self._places = self._native | places
        self._documents = _parser(layout, places)
        # The last id that a message gave, and the device and sensor that it stands for.
        self._sent_id: str | None = None
        self._names = self._named(None) if layout.flat else None
        # A serial that came without numbers, as it may at power-on. It joins the next reading.
        self._text: dict[str, str] = {}

    def decode(self, payload: bytes, received: float) -> Sequence[Reading]:
        names = self._layout.flat and self._names
        if names and not self._text and (reading := self._quickly(names, payload, received)):
            return (reading,)
        documents = self._documents(payload, received)
        return tuple([reading for one in documents for reading in self._carefully(one, received)])

    def _quickly(self, names: tuple[str, str], payload: bytes, received: float) -> Reading | None:
        """The usual message: a flat object of numbers under names seen before. Else None."""
        try:
            values: dict[str, Any] = _FLAT.decode(payload)
            stamp, seconds = values.pop("time", None), values.pop("duration", None)
            sum(values.values())  # The quickest way to find text among them.
        except (ValueError, TypeError):
            return None
        if not (0 < len(values) <= MAX_FIELDS and self._layout.plain.issuperset(values)):
            return None
        time = instant(stamp, self._zone, received)
        if "lat" in values and time is not None:
            time = repair_week(time, received, values)
        duration_s = None if seconds is None else duration(seconds)
        return Reading(names[0], names[1], time, values, duration_s, self._layout.spec)

    def _carefully(self, document: Document, received: float) -> Iterator[Reading]:
        if self._layout.wants(document.body):
            # The values come first, as they show under which keys a driver is named.
            by_twin = self._layout.values(document)
            text = self._text | self._layout.text(document)
            self._text = {SERIAL: text[SERIAL]} if SERIAL in text else {}
            for twin, values in by_twin.items():
                labels = twin == FIRST_TWIN and not text.keys().isdisjoint(LABELS)
                if reading := self._reading(document, twin, values, received, labels):
                    self._text = {} if reading.values else self._text
                    yield structs.replace(reading, text=text) if text else reading

    def _reading(
        self, document: Document, twin: str, values: dict[str, float], received: float, labels: bool
    ) -> Reading | None:
        """With `labels`, it needs no values."""
        layout, body = self._layout, document.body
        if faulty := layout.faulty(body):
            values = layout.void(values)
        if values.pop("fix", None) is not None and word(first(body, ("fix",))) in ("0", "false"):
            values |= NO_FIX
        if not (values or labels):
            return None
        # A receiver without a fix, like any faulty device, may not know the time.
        stamp = None if faulty else first(body, layout.time)
        time = instant(document.time if stamp is None else stamp, self._zone, received)
        if "lat" in values and time is not None:
            time = repair_week(time, received, values)
        duration_s = duration(first(body, ("duration",))) if layout.other_fields else None
        sent_id = word(first(body, layout.device_from))
        if not self._names or sent_id != self._sent_id:
            self._sent_id, self._names = sent_id, self._named(sent_id)
        device, sensor = self._names
        if twin != FIRST_TWIN:
            sensor = sensor_name(f"{sensor}/{twin}")
        return Reading(device, sensor, time, values, duration_s, layout.spec)

    def _named(self, sent_id: str | None) -> tuple[str, str]:
        """The device and the sensor. By default no two pieces of hardware get the same pair."""
        source, places = self._layout.source, self._places
        if source.this_device:
            device = self._home
        elif source.device is not None:
            device = self._filled(source.device)
        else:
            device = sent_id or places.get("device", self._home)
        if device is None and not source.shared:
            raise PayloadError(f'the message names no device at "{source.device_from}"')
        device = SHARED_DEVICE if device is None else source.devices.get(device, device)
        if fault := name_fault(device, "device"):
            raise PayloadError(f"{fault}. Rename it with `devices` in a [[sensors]] table")
        if source.sensor is not None:
            sensor = self._filled(source.sensor)
        else:
            own = device == self._native.get("device")
            sensor = self._native["sensor"] if own else self._topic
        if sent_id and sent_id != device:
            sensor = f"{sensor}/{sent_id}"
        return device, sensor_name(sensor)

    def _filled(self, template: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self._places[found[1]], template)


def _parser(
    layout: SensorMapping, places: dict[str, str]
) -> Callable[[bytes, float], list[Document]]:
    """What turns one topic's payloads, with their times of arrival, into documents."""
    match layout.format:
        case "senml":
            return senml.documents
        case "nmea":
            from airsill.ingest.protocols.nmea import Receiver

            return Receiver().documents
        case "value":
            key = places["key"] if "key" in places else next(iter(layout.columns))
            return lambda payload, _: [Document({key: bare_value(payload)})]
    return lambda payload, _: [Document(parse_json(payload))]


def check_routing(layout: SensorMapping, home: str | None) -> None:
    """Refuse a table whose messages could not be given a device, a sensor or a field."""
    source = layout.source
    places = {*layout.pattern.names, *(("device", "sensor") if layout.native else ())}
    names = [("device", "device", source.device), ("sensor", "sensor", source.sensor)]
    names += [(f"devices.{old}", "device", new) for old, new in source.devices.items()]
    for setting, kind, name in names:
        if unknown := set(_PLACEHOLDER.findall(name or "")) - places:
            raise InputError(f"{setting} uses {{{min(unknown)}}}. Put that in the topic too.")
        if name is not None:
            require_name(setting, name, kind)
    named = source.device or source.device_from or source.shared or "device" in places
    if home is None and (source.this_device or not named):
        raise InputError(
            f'device: nothing says which device "{source.topic}" belongs to. Put {{device}} in '
            "the topic, set `device` in this table, or set it at the top of the file."
        )
    paths = [column.field.path for column in layout.columns.values()]
    if layout.format == "value" and "key" not in places and paths != [None]:
        raise InputError(
            "fields: a bare value needs {key} in the topic, or just one field with no path, "
            'like fields.co2 = { unit = "ppm" }.'
        )
