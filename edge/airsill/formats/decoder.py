"""MQTT messages to readings."""

from collections.abc import Sequence
from datetime import tzinfo

from airsill.core.errors import InputError, PayloadError
from airsill.core.records import Reading
from airsill.formats.layout import NATIVE, Layout
from airsill.formats.mapping import Source, at
from airsill.formats.names import require_name
from airsill.formats.paths import like
from airsill.formats.payloads import MAX_PAYLOAD_BYTES
from airsill.formats.route import Route, check_routing
from airsill.formats.topics import covers, widest

MAX_TOPIC_CHARACTERS = 1000
MAX_TOPICS_REMEMBERED = 16_384


def is_own(topic: str) -> bool:
    """Whether agents publish it. A wide filter must not feed that back as readings."""
    return topic.startswith(("airsill/", "airsill-pace/"))


class Decoder:
    """Reads each topic by the first source that matches it, or else as a native topic.

    `zone` is for times without an offset. `device` is for topics that name none, and for
    sources with `this_device`. Sources that cannot work are an InputError.
    """

    def __init__(self, sources: Sequence[Source], zone: tzinfo, device: str | None) -> None:
        if device is not None:
            require_name("device", device, "device")
        self._zone, self._device = zone, device
        self._routes: dict[str, Route] = {}
        self.layouts: list[Layout] = []
        for index, source in enumerate(sources):
            with at(f"sensors[{index}]."):
                self._add(Layout(source))
        self.layouts.append(Layout(Source(topic=NATIVE)))
        self.topics = widest(layout.pattern.filter for layout in self.layouts)

    def decode(self, topic: str, payload: bytes, received: float) -> Sequence[Reading]:
        """The readings in a message, which may be none. One that is unusable is a PayloadError."""
        if not (route := self._routes.get(topic) or self._route(topic)):
            return ()
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise PayloadError(f"the payload is over the limit of {MAX_PAYLOAD_BYTES:,} bytes")
        return route.decode(payload, received)

    def _add(self, layout: Layout) -> None:
        check_routing(layout, self._device)
        for index, earlier in enumerate(self.layouts):
            if covers(earlier.pattern.filter, layout.pattern.filter):
                raise InputError(
                    f'topic is "{layout.source.topic}", but sensors[{index}] takes all of that '
                    "first. Put the narrower table first, or join the two."
                )
        self.layouts.append(layout)

    def _route(self, topic: str) -> Route | None:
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
        route = self._routes[topic] = Route(layout, topic, places, self._zone, self._device)
        return route
