"""The agent's persistent MQTT session. Nothing is acknowledged until the agent says so."""

import logging
import math
import select
import ssl
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from airsill.config import Mqtt
from airsill.core.readings import Message
from airsill.errors import without_number
from airsill.ingest.payloads import MAX_PAYLOAD_BYTES
from airsill.mqtt.client import KEEPALIVE_S, PACE_ASK, PATIENCE_S, prepare
from airsill.mqtt.outgoing import USUAL_RECEIVE_MAXIMUM, Outgoing, Publication

log = logging.getLogger(__name__)

# Unacknowledged messages that an MQTT 5 broker may send. Mosquitto gives a 3.1.1 client 20.
WINDOW = 20_000
SMALL_WINDOW = 20
SESSION_EXPIRY_S = 30 * 86400
# An MQTT 5 broker discards a larger message. One between this and a payload's limit is counted.
MAX_PACKET_BYTES = 2**20
MAX_READ_BYTES = 2**20
MAX_READ_PACKETS = 5000
MAX_DRAIN_S = 60.0
# After a longer absence, the time at which a queued message arrives says nothing of its age.
MAX_AWAY_S = 60.0
NO_RETAIN = "Retain not supported"
# Starts the error about subscriptions.
REFUSES = "The broker refuses"
# Unsubscribing from this changes nothing, but the answer follows all that was sent before it.
BARRIER = f"{PACE_ASK}/barrier"


class Subscriber:
    """Connects, subscribes and reconnects as a side effect of `receive`. It has no thread.

    `draining` is true from connecting until the broker has sent what it queued meanwhile.
    """

    def __init__(
        self,
        broker: Mqtt,
        client_id: str,
        topics: Sequence[str],
        will: str = "",
        away_s: float = 0.0,
        persistent: bool = True,
    ) -> None:
        """`away_s` is how long nobody has been listening.

        One that is not `persistent` gets only what is sent while it listens, at QoS 0.
        """
        self.connected = False
        self.draining = True
        self.error = ""
        self.connections = 0
        self.unacknowledged: list[int] = []
        self._broker = broker
        self._client_id = client_id
        self._topics = tuple(topics)
        self._will = will
        self._persistent = persistent
        self._mqtt5 = True
        # What the broker has said of itself, and why it last refused a connection.
        self._retain_available = True
        self._max_packet_bytes = math.inf
        self._too_large = self._refusal = ""
        self._client = self._new_client()
        self._outgoing = Outgoing()
        # What the read at a time has brought, and which of it may have been sent before.
        self._read_at = 0.0
        self._arrived: list[Message] = []
        self._resent: list[int] = []
        self._arrived_bytes = 0
        self._backlog = 0
        self._backlog_is_old = False
        self._barrier_due = False
        self._withheld: list[int] = []
        # Monotonic times.
        self._left = time.monotonic() - away_s
        self._heard = self._drain_began = self._attempted = self._retry_at = self._ping_at = 0.0
        self._delay_s = 0.0

    @property
    def window(self) -> int:
        return WINDOW if self._mqtt5 else SMALL_WINDOW

    @property
    def publish_error(self) -> str:
        """Why the broker does not take what is published, or ""."""
        return self._outgoing.error or self._too_large

    @property
    def is_delivered(self) -> bool:
        """Whether the broker has taken everything that was published at QoS 1."""
        return self.connected and self._outgoing.is_empty and not self._outgoing.error

    def wait(self, timeout_s: float) -> None:
        """Return when there is something to do, or after the timeout."""
        if self._client.socket() is None:
            time.sleep(max(0.0, min(timeout_s, self._retry_at - time.monotonic())))
        else:
            self._is_readable(timeout_s, or_writable=self._client.want_write())

    def receive(self, now: float) -> tuple[list[Message], list[int]]:
        """What has arrived, and the indices of those that the broker may have sent before."""
        if self._client.socket() is None and not self.connected:
            if time.monotonic() >= self._retry_at:
                self._connect()
            return [], []
        self._read_at = now
        try:
            self._exchange()
        except OSError as error:
            self._drop(error)
        arrived, resent = self._arrived, self._resent
        self._arrived, self._resent, self._arrived_bytes = [], [], 0
        if arrived:
            self._heard = time.monotonic()
        return arrived, resent

    def acknowledge(self, *, on_disk: bool = True) -> None:
        """Let the broker forget everything received so far, but only once it is `on_disk`."""
        self._withheld += self.unacknowledged
        self.unacknowledged = []
        if on_disk:
            for packet_id in self._withheld:
                self._client.ack(packet_id, qos=1)
            self._withheld = []
        if self._barrier_due:
            # Its answer follows whatever the acknowledgements release from the broker's queue.
            self._barrier_due, self._backlog = False, 0
            self._client.unsubscribe(BARRIER)

    def expect_backlog(self) -> None:
        """Be `draining` again, since the broker may have waited for acknowledgements."""
        now = time.monotonic()
        self._backlog_is_old |= now - self._heard > MAX_AWAY_S
        self.draining, self._barrier_due, self._drain_began = True, self.connected, now

    def publish(
        self, topic: str, payload: bytes, *, qos: int, retain: bool = True, expires_s: int = 0
    ) -> bool:
        """False, and nothing is kept, if the broker is away or not keeping up.

        An MQTT 5 broker drops a message of QoS 0 after `expires_s`, if that is given.
        """
        if not self.connected:
            return False
        retain &= self._retain_available
        # A fixed header, a topic's length, a packet id and properties take no more than this.
        if len(topic.encode()) + len(payload) + 15 > self._max_packet_bytes:
            self._too_large = f"The broker takes no message as large as that on {topic}."
            return True
        if qos:
            return self._outgoing.add(Publication(topic, payload, retain))
        if self._outgoing.is_all_refused:
            return False
        if self._client.want_write():
            return False
        properties: Any = None
        if expires_s and self._mqtt5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expires_s
        return not self._client.publish(topic, payload, 0, retain, properties).rc

    def close(self) -> None:
        """Hang up, reading on for a moment: a reset could make the broker drop our last words."""
        if self._will:
            self.publish(self._will, b"offline", qos=1)
        answered: list[bool] = []
        self._client.on_unsubscribe = lambda *_: answered.append(True)
        self._client.unsubscribe(BARRIER)
        end = time.monotonic() + 1
        while self.connected and time.monotonic() < end:
            if answered and self._outgoing.is_empty:
                break
            self.wait(0.1)
            self.receive(0.0)
        self._client.disconnect()

    def _exchange(self) -> None:
        client = self._client
        self._read()
        if self.connected:
            self._outgoing.send()
        if client.want_write():
            client.loop_write()
        if time.monotonic() >= self._ping_at:
            self._ping_at = time.monotonic() + KEEPALIVE_S / 30
            client.loop_misc()
        if client.socket() is None:
            raise ConnectionError("the broker closed the connection")
        if not self.connected and time.monotonic() > self._attempted + PATIENCE_S:
            raise ConnectionError("no MQTT answer")

    def _read(self) -> None:
        """paho reads a packet at a time, and does not say when the socket is empty."""
        for _ in range(MAX_READ_PACKETS):
            before = len(self._arrived)
            if self._client.loop_read():
                raise ConnectionError("the broker closed the connection")
            is_empty = len(self._arrived) == before and not self._is_readable()
            if is_empty or self._arrived_bytes >= MAX_READ_BYTES:
                return

    def _is_readable(self, timeout_s: float = 0.0, or_writable: bool = False) -> bool:
        link = self._client.socket()
        if link is None:
            return False
        if isinstance(link, ssl.SSLSocket) and link.pending():
            return True
        return bool(select.select([link], [link] if or_writable else [], [], timeout_s)[0])

    def _new_client(self) -> Client:
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=None if self._mqtt5 else not self._persistent,
            protocol=MQTTProtocolVersion.MQTTv5 if self._mqtt5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self._address = prepare(client, self._broker)
        client.max_inflight_messages = 0
        if self._will:
            client.will_set(self._will, b"offline", qos=1, retain=self._retain_available)
        client.on_publish = self._on_publish
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_unsubscribe = self._on_barrier
        client.on_message = self._on_message
        return client

    def _connect(self) -> None:
        self._client = self._new_client()
        options: dict[str, Any] = {}
        if self._mqtt5:
            wishes: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            wishes.ReceiveMaximum = WINDOW
            wishes.SessionExpiryInterval = SESSION_EXPIRY_S if self._persistent else 0
            wishes.MaximumPacketSize = MAX_PACKET_BYTES
            options = {"clean_start": not self._persistent, "properties": wishes}
        try:
            self._client.connect(*self._address, KEEPALIVE_S, **options)
            self._attempted = self._drain_began = time.monotonic()
        except OSError as error:
            self._drop(error)

    def _drop(self, error: Exception) -> None:
        now, reached = time.monotonic(), self._attempted > self._retry_at
        if link := self._client.socket():
            link.close()
        # A broker that speaks only 3.1.1 refuses MQTT 5 in many ways, so any refusal will do.
        was_refused = reached and not self.connected and self._refusal != NO_RETAIN
        self._mqtt5 = not (self._mqtt5 and was_refused)
        self._client = self._new_client()
        if not self.draining:
            self._left = now
        self.connected, self.draining, self._barrier_due = False, True, False
        self.unacknowledged, self._withheld = [], []
        self._retry_at = now
        if self._mqtt5:
            # Two agents with one client id throw each other off, so connecting is not yet success.
            lasted = reached and now > self._attempted + KEEPALIVE_S
            self._delay_s = min(0.25 if lasted else 2 * self._delay_s + 0.25, 5.0)
            self._retry_at += self._delay_s
            why = f"the broker says {self._refusal}" if self._refusal else without_number(error)
            self._complain(f"No connection to {self._broker.url}: {why}. Trying again.")
            self._refusal = ""

    def _complain(self, error: str) -> None:
        if error != self.error:
            log.warning("%s", error)
        self.error = error

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, says: Any) -> None:
        if reason.is_failure:
            self._refusal = str(reason)
            self._retain_available &= self._refusal != NO_RETAIN
            raise ConnectionError(self._refusal)
        if self._mqtt5:
            self._retain_available = bool(getattr(says, "RetainAvailable", True))
        self._max_packet_bytes = getattr(says, "MaximumPacketSize", math.inf)
        self._outgoing.connect(client, getattr(says, "ReceiveMaximum", USUAL_RECEIVE_MAXIMUM))
        self._too_large = self._refusal = ""
        self.connected, self.error, self._backlog = True, "", 0
        self.connections += 1
        self._backlog_is_old = self._persistent and time.monotonic() - self._left > MAX_AWAY_S
        client.subscribe([(topic, int(self._persistent)) for topic in (*self._topics, PACE_ASK)])

    def _on_publish(self, _client: Client, _data: Any, mid: int, reason: Any, _more: Any) -> None:
        self._outgoing.note_answer(mid, reason)

    def _on_subscribe(
        self, _client: Client, _data: Any, _id: int, reasons: Any, _more: Any
    ) -> None:
        pairs = zip(self._topics, reasons, strict=False)
        if refused := [topic for topic, reason in pairs if reason.is_failure]:
            self._complain(f"{REFUSES} {', '.join(refused)}. Check its access rules.")
        else:
            log.info("Subscribed to %s at %s.", ", ".join(self._topics), self._broker.url)
        self._on_barrier()

    def _on_barrier(self, *_: Any) -> None:
        """If a full window came before this answer, more may be queued behind it."""
        full = self._backlog >= SMALL_WINDOW
        self._barrier_due = full and time.monotonic() < self._drain_began + MAX_DRAIN_S
        self.draining = self._barrier_due
        self._backlog_is_old &= self.draining

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        """paho's own message takes kilobytes, so it is not kept."""
        if message.dup:
            self._resent.append(len(self._arrived))
        if message.qos:
            self.unacknowledged.append(message.mid)
        self._arrived.append(_message(message, self._read_at, self._backlog_is_old))
        self._arrived_bytes += len(message.payload)
        self._backlog += 1


def _message(message: MQTTMessage, now: float, is_old: bool) -> Message:
    try:
        topic = message.topic
    except UnicodeDecodeError:  # A broker should have refused it.
        topic = "\N{REPLACEMENT CHARACTER}"
    # One byte too many is enough for the payload to be rejected.
    payload = bytes(message.payload[: MAX_PAYLOAD_BYTES + 1])
    return Message(topic, payload, now, message.retain, message.mid, queued=is_old)
