"""The demo itself: a morning of two crowded buses and a dead sensor, watched by the agent."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from rich.console import Console
from rich.live import Live

from airsill.agent.agent import Agent
from airsill.alerts.episode import Episode
from airsill.config import Mqtt, Settings, load
from airsill.mqtt.client import connect, disconnect
from airsill.web import status_page
from airsill_sim.controller import Controllers, controllers
from airsill_sim.demo import setup
from airsill_sim.demo.broker import embedded_broker, free_address
from airsill_sim.demo.view import PLOT, Asked, board, screen, story
from airsill_sim.faults import Fault
from airsill_sim.fleet import Fleet
from airsill_sim.physics.devices import START
from airsill_sim.physics.journeys import CAPACITY
from airsill_sim.progress import count
from airsill_sim.samples import SimulatedReading, native
from airsill_sim.sending import send

# Both fill up, with their air on recirculation. Only the second follows the ventilation demand.
CROWDED, OBEYING = "bus-1", "bus-2"
DYING = "bus-3"
FAULTS = (
    Fault("crowd", CROWDED, after_s=1500, lasting_s=2700),
    Fault("crowd", OBEYING, after_s=1500, lasting_s=2700),
    Fault("dropout", DYING, "gas", after_s=5400, lasting_s=3600),
)
STORY_S = 2.25 * 3600
LIVE_SPEED = 120
IN_STEP_S = 120.0
PATIENCE_S = 60.0


class DemoError(Exception):
    """The demo did not show what it should have."""


class Watched(msgspec.Struct):
    """A running agent, and the openings and closings of alerts that it has published."""

    agent: Agent
    running: Future[None]
    events: list[Episode] = []
    asked: list[Asked] = []

    def publish(self, broker: Mqtt, seconds: float, speed: float) -> Iterator[None]:
        """Yields once for each message."""
        with controllers(broker, [OBEYING]) as listening:
            fleet = Fleet(
                buses=3,
                boxes=1,
                start=START + 8.5 * 3600,
                seconds=seconds,
                period_s=10,
                faults=FAULTS,
                controllers=listening,
            )
            posts = map(native, self._noting_fresh_air(fleet.samples(), listening))
            with closing(send(posts, broker, speed, in_step_s=IN_STEP_S)) as sent:
                for _ in sent:
                    self.check()
                    yield

    def _noting_fresh_air(
        self, samples: Iterator[SimulatedReading], listening: Controllers
    ) -> Iterator[SimulatedReading]:
        """Notes the first time that each crowded bus is full and asks for it."""
        waiting = {CROWDED, OBEYING}
        for sample in samples:
            bus = sample.device
            if bus in waiting and sample.values.get("passengers") == CAPACITY:
                demand = listening.demand(bus)
                if demand and demand.mode == "fresh":
                    self.asked.append(Asked(sample.time, bus, bus == OBEYING))
                    waiting.remove(bus)
            yield sample

    def check(self) -> None:
        if self.running.done():
            self.running.result()

    def wait_until(self, done: Callable[[], bool], failure: str) -> None:
        end = time.monotonic() + PATIENCE_S
        while not done():
            self.check()
            if time.monotonic() > end:
                raise DemoError(failure)
            time.sleep(0.05)

    def has_cleared(self) -> bool:
        alerts = [e for e in self.events if (e.device, e.cause) == (CROWDED, "limit")]
        raised = {alert.id for alert in alerts if alert.end is None}
        return any(alert.id in raised for alert in alerts if alert.end is not None)


def play(folder: Path, console: Console, *, headless: bool) -> None:
    """Headless, it ends when the story does. Otherwise it goes on until Ctrl-C."""
    setup.claim(folder)
    console.print("Airsill demo. All of its data is simulated.")
    for line in setup.train_models(folder):
        console.print(line)
    broker, web = free_address(), free_address()
    settings = load(setup.write_settings(folder, broker, web))
    # The broker logs each client's coming and going as a warning.
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    footer = f"Status page: http://{web}/   Broker: mqtt://{broker}"
    with embedded_broker(broker), _watched(settings) as watched:
        watched.wait_until(lambda: watched.agent.status.broker.ok, "The agent did not connect.")
        (_headless if headless else _live)(watched, settings.mqtt, console, footer)


def _headless(watched: Watched, broker: Mqtt, console: Console, footer: str) -> None:
    console.print(footer)
    console.print(PLOT)
    sent = count(watched.publish(broker, STORY_S, math.inf), "Messages")
    watched.wait_until(
        lambda: watched.agent.status.ledger["used"] >= sent,
        f"The agent did not use all {sent:,} messages.",
    )
    watched.wait_until(watched.has_cleared, f"No alert was raised and cleared on {CROWDED}.")
    console.print(*story(watched.events, watched.asked), sep="\n")
    console.print(board(watched.agent.status.devices))


def _live(watched: Watched, broker: Mqtt, console: Console, footer: str) -> None:
    footer += f"\n{LIVE_SPEED} times real time. Ctrl-C ends the demo with a fleet report."
    with (
        Live(
            get_renderable=lambda: screen(
                watched.agent.status.devices, watched.events, watched.asked, footer
            ),
            console=console,
        ),
        suppress(KeyboardInterrupt),
    ):
        for _ in watched.publish(broker, math.inf, LIVE_SPEED):
            pass


@contextmanager
def _watched(settings: Settings) -> Iterator[Watched]:
    client = Client(CallbackAPIVersion.VERSION2)
    agent = Agent(settings)
    with status_page(agent, settings), ThreadPoolExecutor(1, "agent") as pool:
        watched = Watched(agent, pool.submit(agent.run))
        client.on_message = lambda _client, _data, message: watched.events.append(
            msgspec.json.decode(message.payload, type=Episode)
        )
        try:
            connect(client, settings.mqtt, ["airsill/+/alert/+"])
            yield watched
        finally:
            disconnect(client)
            agent.stop()
            watched.running.result()
