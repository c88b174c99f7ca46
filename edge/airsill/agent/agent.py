"""The agent's one loop: read, run the engine, commit, acknowledge and report."""

import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from airsill.agent import systemd
from airsill.agent.bundles import Bundles
from airsill.agent.calibrations import CalibrationFolder
from airsill.agent.checkpoint import Checkpointer
from airsill.agent.clock import System
from airsill.agent.revision import Revision
from airsill.agent.schedule import FLOOD, STEADY, TICK_S, Schedule
from airsill.agent.status import AgentStatus, LinkStatus, in_order
from airsill.config import Settings
from airsill.core.intervals import Intervals
from airsill.core.time import DAY_S, iso_second
from airsill.errors import InputError
from airsill.exposure.limits import Limit
from airsill.mqtt.client import PACE_ANSWER, PACE_ASK
from airsill.mqtt.standby import Standby
from airsill.mqtt.subscriber import Subscriber
from airsill.outputs import influx_points, influx_states
from airsill.outputs.apprise import AppriseOutput
from airsill.outputs.delivery import Output, Uploader
from airsill.outputs.home_assistant import HomeAssistantDiscovery, discovery_topics
from airsill.outputs.influx import InfluxOutput
from airsill.outputs.mqtt import MqttPublisher, topic
from airsill.outputs.ventilation import DemandPublisher
from airsill.storage import requests, schema
from airsill.storage.lock import Lock
from airsill.storage.salvage import salvage
from airsill.storage.store import Store

log = logging.getLogger(__name__)

HOUSEKEEPING_S = 2.0
UPKEEP_S = 1.0
SALVAGE_S = 3600
SETTLING_S = 20.0
NOT_STORED = (
    "The agent has stopped while its store took no writes. Nothing since then was acknowledged, so "
    "the broker sends again as much as it could keep. Free some space before the next start."
)
REBUILT_SHOWN_S = 7 * DAY_S


def outputs_of(settings: Settings) -> list[Output]:
    """Secrets and certificates are loaded, but nothing is contacted."""
    outputs: list[Output] = [
        AppriseOutput(f"notify[{index}]", target, settings.zone)
        for index, target in enumerate(settings.notify)
    ]
    if settings.influx:
        outputs.append(InfluxOutput(settings.influx))
    return outputs


class Agent:
    """`run` works on any thread. Others may call `stop`, and read `status`, which is immutable.

    `system` gives the time, and `subscribe` makes the MQTT session.
    """

    status: AgentStatus

    def __init__(
        self,
        settings: Settings,
        system: System | None = None,
        subscribe: Callable[..., Subscriber] = Subscriber,
    ) -> None:
        self._settings = settings
        self._system = system or System()
        self._subscribe = subscribe
        self._name = settings.device or socket.gethostname()
        self._stop = threading.Event()
        self._kept_house = 0.0
        self._next_upkeep = -math.inf
        self._expecting = False
        self._limits = settings.limits()
        self._groups = settings.groups()
        self._duties = settings.duties()
        self._revision = Revision(settings)
        self._outputs = outputs_of(settings)
        self._standings = influx_states.StandingPoints()
        self._alert_states = influx_states.AlertStatePoints()
        with ExitStack() as held:
            self._lock = Lock(settings.state_dir)
            held.callback(self._lock.release)
            self._opened = held.enter_context(ExitStack())
            self._connected = held.enter_context(ExitStack())
            self._bundles = Bundles(settings)
            self._calibrations = CalibrationFolder(settings)
            try:
                self._start(damaged=not schema.is_sound(settings.state_dir / schema.FILE))
            except Exception as error:
                if not schema.is_damage(error):
                    raise
                self._start(damaged=True)
            self._held = held.pop_all()

    def run(self) -> None:
        """Until `stop`. A failure anywhere, on any thread, is raised here."""
        with self._held:
            self._held.callback(lambda: self._demands.stop(self._checkpointer.clock.now()))
            systemd.notify("READY=1")
            while not self._stop.is_set():
                self._turn_or_recover()
            systemd.notify("STOPPING=1")
            self._return_to_disk()
            self._checkpoint()
            self._finish_deliveries()
            if self._store.error:
                raise InputError(NOT_STORED)

    def stop(self) -> None:
        self._stop.set()

    @property
    def idle_s(self) -> float:
        """How long ago the loop last showed progress. For any thread."""
        return self._system.monotonic() - self._kept_house

    def history(self, device: str, start: float, end: float, names: Sequence[str]) -> Intervals:
        """A copy of a device's intervals, from the last day or more. For any thread."""
        return self._checkpointer.pipeline.engine.history(device, start, end, names)

    def limits(self, device: str) -> tuple[Limit, ...]:
        """Those that a device is judged by. For any thread."""
        return self._checkpointer.pipeline.engine.options_of(device).limits

    def turn(self) -> None:
        subscriber, checkpointer, schedule = self._subscriber, self._checkpointer, self._schedule
        if not self._expecting:
            uploading = any(uploader.busy for uploader in self._uploaders)
            subscriber.wait(TICK_S / 4 if uploading else TICK_S)
        now = self._system.monotonic()
        checkpointer.follow_clock()
        if now >= self._next_upkeep:
            self._next_upkeep = now + UPKEEP_S
            self._do_upkeep()
        count, replay_waits = self._read()
        schedule.note_read(count, now)
        flood = count >= FLOOD

        if not schedule.is_gathering(now):
            checkpointer.feed()
            if replay_waits or schedule.tick_is_due(now):
                checkpointer.tick(listening=not (subscriber.draining or flood))
                schedule.note_tick(self._system.monotonic())
        self._publish_alerts()
        self._publish_demands()

        window_is_full = len(subscriber.unacknowledged) >= subscriber.window
        hurry = replay_waits or flood or subscriber.draining or window_is_full
        if schedule.checkpoint_is_due(now):
            self._checkpoint()
        elif schedule.journal_is_due(now, flood=flood):
            checkpointer.journal()
            self._acknowledge()
        self._keep_house(now)

        self._expecting = count >= STEADY and not hurry
        if count and not hurry:
            self._system.sleep(max(0.0, now + TICK_S - self._system.monotonic()))

    def _turn_or_recover(self) -> None:
        try:
            self.turn()
        except Exception as error:
            if schema.is_damage(error):
                self._start(damaged=True)
            else:
                self._checkpointer.recover(error)

    def _return_to_disk(self) -> None:
        """Before a stop: store what is held in memory, if possible, and acknowledge it."""
        self._store.retry_soon()
        self._reopen_if_possible()
        if self._store.error:
            self._checkpoint()
        end = time.monotonic() + SETTLING_S
        while not self._store.error and self._standby.in_use and time.monotonic() < end:
            self._turn_or_recover()

    def _reopen_if_possible(self) -> None:
        if self._store.opens_at_last():
            log.info("The store opens again, and takes the messages held in memory.")
            self._checkpointer.journal()
            self._open(damaged=False, held=self._store.journal_rows())
            self._begin_reporting()

    def _start(self, *, damaged: bool) -> None:
        """From the store, on a new connection. So whatever is unacknowledged comes again."""
        self._connected.close()
        self._open(damaged=damaged)
        will = topic(self._name, "agent")
        self._subscriber = subscriber = self._new_subscriber("", will, self._checkpointer.away_s)
        self._connected.callback(subscriber.close)
        self._standby = Standby(partial(self._new_subscriber, "-standby", persistent=False))
        self._connected.callback(self._standby.close)
        self._connections = 0
        self._begin_reporting()

    def _new_subscriber(self, suffix: str, *more: Any, **options: Any) -> Subscriber:
        broker, topics = self._settings.mqtt, self._settings.decoder().topics
        client_id = broker.client_id or f"airsill-{self._lock.name}"
        return self._subscribe(broker, client_id + suffix, topics, *more, **options)

    def _open(self, *, damaged: bool, held: Sequence[Any] = ()) -> None:
        """Load the store, and any journal `held` in memory."""
        settings = self._settings
        self._opened.close()
        self._store = self._open_store(damaged, held)
        new_engine = partial(
            settings.engine,
            self._limits,
            self._bundles.slots,
            self._duties,
            calibrations=self._calibrations.in_use,
            groups=self._groups,
        )
        self._checkpointer = Checkpointer(
            settings, self._store, self._system, new_engine, self._outputs
        )
        self._uploaders = [Uploader(output) for output in self._outputs]
        for uploader in self._uploaders:
            self._opened.callback(uploader.close)

    def _begin_reporting(self) -> None:
        subscriber, home = self._subscriber, self._settings.home_assistant
        episodes = self._store.latest_episodes()
        self._alert_states.note(episodes)
        self._withdrawals = self._store.withdrawals()
        # A forgotten device's episodes stay in the store, but must not return to the broker.
        watched = {status.device for status in self._checkpointer.pipeline.engine.status()}
        retained = watched.union(self._withdrawals)
        episodes = [one for one in episodes if one.device in retained]
        entities = partial(discovery_topics, home)
        self._publisher = MqttPublisher(subscriber, self._name, episodes, entities)
        self._publisher.withdraw(set(self._withdrawals) - watched)
        self._demands = DemandPublisher(subscriber)
        self._discovery = home and HomeAssistantDiscovery(subscriber, self._name, home.prefix)
        self._schedule = Schedule(self._checkpointer, subscriber, self._system.monotonic())
        self._store_status()

    def _open_store(self, damaged: bool, held: Sequence[Any]) -> Store:
        settings = self._settings
        if damaged:
            systemd.notify(f"EXTEND_TIMEOUT_USEC={SALVAGE_S * 10**6}")
            saved = salvage(settings.state_dir)
        store = Store(settings.state_dir, settings.state_max_mb * 10**6)
        self._opened.callback(store.close)
        store.put("timezone", settings.timezone)
        store.put("groups", self._groups)
        if held:
            store.adopt(held)
        if damaged:
            report = (
                f"The store was found damaged at {iso_second(self._system.wall())} and set aside "
                f"as {schema.DAMAGED}. {saved:,} rows were saved."
            )
            log.error("%s", report)
            store.put("damage", report)
            store.count({"damaged_stores": 1})
            store.outbox.count_losses()
            store.mark_lost_snapshots()
            store.commit()
        return store

    def _read(self) -> tuple[int, bool]:
        """How many messages arrived, and whether a replay is waiting for us."""
        now = self._checkpointer.clock.now()
        messages, resent = self._subscriber.receive(now)
        if self._connections != self._subscriber.connections:
            self._connections = self._subscriber.connections
            self._checkpointer.reconnected()
            self._publisher.reconnected()
        if resent:
            messages = self._checkpointer.without_redelivered(messages, resent)
        messages = self._standby.merge(
            self._subscriber, messages, now, needed=bool(self._store.error)
        )
        asks = [message.payload for message in messages if message.topic == PACE_ASK]
        for ask in asks:
            self._subscriber.publish(PACE_ANSWER, ask[:64], qos=1, retain=False)
        if asks:
            messages = [message for message in messages if message.topic != PACE_ASK]
        self._checkpointer.accept(messages, now)
        return len(messages), bool(asks)

    def _publish_alerts(self) -> None:
        alerts = self._checkpointer.announcer.take_unpublished()
        self._publisher.alerts(alerts)
        self._alert_states.note(alerts)
        self._publisher.catch_up()
        for episode in alerts[:10]:
            log.info("%s: %s: %s", episode.device, episode.state, episode.message)
        if alerts:
            self._schedule.note_alert()

    def _publish_demands(self) -> None:
        """Those that have changed do not wait for a report, unless that has them as outdated."""
        for device, demand in self._checkpointer.pipeline.take_demands().items():
            if self.status.broker.ok:
                self._demands.publish(device, demand, self._checkpointer.clock.now())

    def _checkpoint(self) -> None:
        self._checkpointer.flush()
        status = self._report()
        self._store.put("status", status)
        points = []
        if self._settings.influx and not self._checkpointer.clock.waiting:
            health = influx_points.health(status.name, status.health(), status.time)
            points = [health, *self._standings.take_due(status.devices)]
            points += self._alert_states.take_due(status.devices, status.time)
        self._checkpointer.checkpoint(points)
        self._acknowledge()
        self._publish_alerts()
        self._publisher.health(status.health(), status.time)
        self._schedule.note_checkpoint(self._system.monotonic())

    def _acknowledge(self) -> None:
        self._subscriber.acknowledge(on_disk=not self._store.error)
        self._schedule.note_journal(self._system.monotonic())

    def _keep_house(self, now: float) -> None:
        if not self._subscriber.unacknowledged:
            self._subscriber.acknowledge(on_disk=not self._store.error)
        changed = [uploader.poll(self._store) for uploader in self._uploaders]
        links = self._broker(), self._output_links()
        if any(changed) or links != (self.status.broker, self.status.outputs):
            self._store_status()
        elif self._schedule.report_is_due(now):
            self._report()
        if now >= self._kept_house + HOUSEKEEPING_S:
            self._kept_house = now
            systemd.notify("WATCHDOG=1")
            self._bundles.refresh()
            self._calibrations.refresh()
            self._follow_rollout()
            self._reopen_if_possible()

    def _follow_rollout(self) -> None:
        self._revision.refresh()
        if self._revision.superseded:
            log.info("Stopping, to be started again on another revision.")
            self.stop()
        elif self._revision.status != self.status.rollout:
            self._checkpoint()

    def _do_upkeep(self) -> None:
        """Do what people have asked for, and what follows from it later."""
        self._take_requests()
        if self._checkpointer.announce_after_silence():
            self._checkpoint()
        if self._withdrawals and self._publisher.is_delivered:
            self._withdrawals = []
            self._store.set_withdrawals(())
            self._store.commit()

    def _take_requests(self) -> None:
        """A request is removed once the store has it, which is the command's confirmation."""
        waiting = requests.waiting(self._settings.state_dir)
        for action in filter(None, waiting.values()):
            if action.id not in self._checkpointer.upkeep.actions:
                self._checkpointer.act(action)
                log.info("%s: %s, by %s.", action.device, action.kind, action.user)
                self._publish_alerts()
                if action.kind == "forget":
                    self._withdrawals = self._store.withdrawals()
                    self._publisher.withdraw({action.device})
                self._checkpoint()
        if waiting and not self._store.error:
            self._checkpointer.flush()
            self._store_status()
        # That commit may have been the first to fail.
        if not self._store.error:
            for request in waiting:
                requests.remove(request)

    def _finish_deliveries(self) -> None:
        end = time.monotonic() + HOUSEKEEPING_S
        while time.monotonic() < end:
            for uploader in self._uploaders:
                uploader.poll(self._store)
            if not any(uploader.busy for uploader in self._uploaders):
                return
            time.sleep(0.01)

    def _store_status(self) -> None:
        self._store.put("status", self._report())
        self._store.commit()

    def _report(self) -> AgentStatus:
        """Show the newest status to other threads, and on MQTT."""
        self.status = status = self._current_status()
        self._schedule.note_report(self._system.monotonic())
        demands = {one.device: one.demand for one in status.devices if one.demand}
        self._demands.publish_all(demands, status.time)
        self._publisher.states(status.devices)
        if self._discovery:
            self._discovery.publish(status.devices, status.time)
        return status

    def _current_status(self) -> AgentStatus:
        state_dir, clock = self._settings.state_dir, self._checkpointer.clock
        status = AgentStatus(
            name=self._name,
            time=clock.now(),
            started=self._schedule.started + clock.state.offset_s,
            clock=clock.state.source,
            broker=self._broker(),
            store=LinkStatus(str(state_dir), not self._store.error, self._store.error),
            outputs=self._output_links(),
            damage=self._damage(),
            ledger=in_order(self._checkpointer.ledger()),
            models=tuple(slot.status() for slot in self._bundles.slots),
            devices=self._checkpointer.devices(),
            refusals=self._checkpointer.refusals.latest,
            rollout=self._revision.status,
            actions=self._checkpointer.upkeep.latest,
        )
        return status if status.broker.ok else status.outdated()

    def _damage(self) -> str:
        is_kept = (self._settings.state_dir / schema.DAMAGED).exists()
        of_store = self._store.get("damage", str) if is_kept else None
        when, of_devices = self._store.get("rebuilt", tuple[float, str]) or (0.0, "")
        is_recent = self._checkpointer.clock.now() < when + REBUILT_SHOWN_S
        return " ".join(filter(None, (of_store, of_devices if is_recent else None)))

    def _broker(self) -> LinkStatus:
        error = self._subscriber.error or self._standby.error
        return LinkStatus(self._settings.mqtt.url, self._subscriber.connected and not error, error)

    def _output_links(self) -> tuple[LinkStatus, ...]:
        """MQTT and the calibrations are among them only while something of theirs is refused."""
        errors = {uploader.queue: uploader.error for uploader in self._uploaders}
        if refused := self._subscriber.publish_error:
            errors["mqtt"] = refused
        if refused := self._calibrations.error:
            errors["calibrations"] = refused
        return tuple(LinkStatus(name, not error, error) for name, error in errors.items())
