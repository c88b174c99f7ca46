"""Publishing at a chosen speed, without outrunning the agent."""

import math
import secrets
import threading
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from airsill.config import Mqtt
from airsill.errors import InputError
from airsill.mqtt.client import PACE_ANSWER, PACE_ASK, Publisher, connect, disconnect
from airsill_sim.samples import Post

# Mosquitto's default queue for a subscriber holds 1,000 messages, asks included.
MAX_AHEAD = 800
ASK_EVERY = 200
UNANSWERED_PER_S = 2000
FIRST_ANSWER_S = 2
PATIENCE_S = 60


class Pace:
    """Back-pressure through a broker, which acknowledges even the messages that it will drop.

    An agent echoes each ask once it has read that far. Where none does, the rate is capped.
    """

    def __init__(self, out: Publisher) -> None:
        self._out = out
        self._run = secrets.token_hex(6).encode()
        self._sent = 0
        self._read: int | None = None
        self._answered = threading.Condition()
        self._asked_at = 0.0
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_message = self._on_answer
        connect(self._client, out.broker, [PACE_ANSWER])

    def close(self) -> None:
        disconnect(self._client)

    def make_room(self) -> None:
        """Call before each message. It returns once that message is safe to send."""
        if self._sent % ASK_EVERY == 0:
            if self._sent == 0:
                self._ask_until(0, FIRST_ANSWER_S)
            elif self._read is None:
                _sleep_until(self._asked_at + ASK_EVERY / UNANSWERED_PER_S)
                self._ask_until(0, 0)
            elif not self._ask_until(self._sent + ASK_EVERY - MAX_AHEAD, PATIENCE_S):
                raise InputError(
                    f"The agent has read nothing for {PATIENCE_S} s, so the broker could drop "
                    f"further messages. Stopped after {self._sent:,}. Check that the agent runs."
                )
        self._sent += 1

    def catch_up(self) -> None:
        """Return once the agent has read everything so far, if there is an agent."""
        if self._read is not None:
            self._ask_until(self._sent, PATIENCE_S)

    def _ask_until(self, wanted: int, seconds: int) -> bool:
        # An agent that restarts can lose an ask, so each second brings another.
        for _ in range(max(seconds, 1)):
            self._asked_at = time.monotonic()
            self._out.publish(PACE_ASK, b"%s %d" % (self._run, self._sent))
            with self._answered:
                if self._answered.wait_for(
                    lambda: self._read is not None and self._read >= wanted, min(seconds, 1)
                ):
                    return True
        return False

    def _on_answer(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        run, _, count = message.payload.partition(b" ")
        if run == self._run and count.isdigit():
            with self._answered:
                self._read = int(count)
                self._answered.notify()


def send(
    posts: Iterable[Post], broker: Mqtt, speed: float, *, in_step_s: float = math.inf
) -> Generator[Post, None, None]:
    """Publish at `speed` times real time (infinite: flat out), yielding each post as it goes.

    It ends once the broker has acknowledged everything. Faster than real time it waits for the
    agent; in real time it does not, as no real sensor would. After each `in_step_s` of the posts'
    time it lets the agent catch up, so that its answers can act on what is sent next.
    """
    with Publisher(broker) as out, closing(Pace(out)) as pace:
        origin, waited = math.nan, math.inf
        for post in posts:
            if speed > 1:
                waited = min(waited, post.sent)
                if post.sent >= waited + in_step_s:
                    waited = post.sent
                    pace.catch_up()
                pace.make_room()
            if math.isnan(origin):
                origin, began = post.sent, time.monotonic()
            _sleep_until(began + (post.sent - origin) / speed)
            out.publish(post.topic, post.payload)
            yield post


def _sleep_until(moment: float) -> None:
    seconds = moment - time.monotonic()
    if seconds > 0:
        time.sleep(seconds)
