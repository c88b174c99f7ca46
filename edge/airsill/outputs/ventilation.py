"""Each cabin's demand on `airsill/<device>/ventilation`. It is sent now or never."""

import math
from collections.abc import Mapping

import msgspec

from airsill.cabin.demand import Demand, auto
from airsill.mqtt.subscriber import Subscriber
from airsill.outputs.mqtt import topic

# The agent reports at least twice a minute, so one lost message lets no demand expire.
RENEW_S = 15.0
EXPIRES_S = 90
STOPPED = auto("The agent has stopped")
FORGOTTEN = auto("The device was forgotten")


class DemandPublisher:
    """At QoS 0, which neither the agent nor a broker queues for later."""

    def __init__(self, subscriber: Subscriber) -> None:
        self._subscriber = subscriber
        self._connections = 0
        # Per device: what the broker was last given, and when.
        self._sent: dict[str, tuple[Demand, float]] = {}

    def publish(self, device: str, demand: Demand, now: float) -> None:
        """What the broker does not take is dropped. The next report brings a newer demand."""
        last, sent = self._sent.get(device, (None, -math.inf))
        if (demand != last or abs(now - sent) >= RENEW_S) and self._send(device, demand, now):
            self._sent[device] = demand, now

    def publish_all(self, demands: Mapping[str, Demand], now: float) -> None:
        """A device that is not among them has been forgotten."""
        if self._connections != self._subscriber.connections:
            self._connections = self._subscriber.connections
            self._sent = {device: (last, -math.inf) for device, (last, _) in self._sent.items()}
        for device in self._sent.keys() - demands.keys():
            where = topic(device, "ventilation")
            if self._send(device, FORGOTTEN, now) and self._subscriber.publish(where, b"", qos=0):
                del self._sent[device]
        for device, demand in demands.items():
            self.publish(device, demand, now)

    def stop(self, now: float) -> None:
        for device in self._sent:
            self._send(device, STOPPED, now)

    def _send(self, device: str, demand: Demand, now: float) -> bool:
        document = msgspec.structs.asdict(demand) | {"expires": int(now) + EXPIRES_S}
        return self._subscriber.publish(
            topic(device, "ventilation"), msgspec.json.encode(document), qos=0, expires_s=EXPIRES_S
        )
