"""One record of how the agent is doing, for the terminal, MQTT, InfluxDB and the web."""

import time
from collections import Counter
from pathlib import Path

from msgspec import Struct, structs

from airsill.agent.clock import TimeSource, is_confirmed
from airsill.agent.refusals import Refusal
from airsill.agent.revision import RolloutStatus
from airsill.agent.upkeep import Upkeep
from airsill.alerts.actions import Action
from airsill.engine.status import DeviceStatus
from airsill.errors import InputError
from airsill.models.runner import ModelStatus
from airsill.storage import lock, queries, requests, schema

# A running agent stores its status twice a minute.
OVERDUE_S = 90
RECENT_S = 300
# Always in the ledger. Other counts appear once they are above zero.
# received = used + duplicate + empty + rejected
# queued_points = uploaded_points + waiting_points + refused_points + evicted_points + lost_points
LEDGER = (
    "received",
    "used",
    "duplicate",
    "empty",
    "rejected",
    "queued_points",
    "uploaded_points",
    "waiting_points",
    "refused_points",
    "evicted_points",
    "lost_points",
    "evicted_messages",
)


class LinkStatus(Struct, frozen=True):
    """The broker, the store or a server that the agent writes to. `error` is "" if all is well."""

    name: str
    ok: bool
    error: str = ""


class AgentStatus(Struct, frozen=True, kw_only=True):
    """As of `time`. `damage` tells of a corrupt store that is kept, or of a rebuilt device."""

    name: str
    time: float
    started: float
    clock: TimeSource
    broker: LinkStatus
    store: LinkStatus
    outputs: tuple[LinkStatus, ...]
    damage: str
    ledger: dict[str, int]
    models: tuple[ModelStatus, ...]
    devices: tuple[DeviceStatus, ...]
    refusals: tuple[Refusal, ...] = ()
    rollout: RolloutStatus = RolloutStatus()
    # The latest acknowledgements, silences and forgotten devices, oldest first.
    actions: tuple[Action, ...] = ()

    @property
    def crowded_out(self) -> Refusal | None:
        """A sound message that has lately been refused at a limit."""
        recent = (one for one in self.refusals if one.time > self.time - RECENT_S)
        return next((one for one in recent if one.at_limit), None)

    def health(self) -> dict[str, float | str]:
        """The status as numbers, and the rollout in words."""
        return {
            **{name: float(n) for name, n in self.ledger.items()},
            "revision": self.rollout.revision,
            "rollout": self.rollout.state,
            "rollout_reason": self.rollout.reason,
            "uptime_s": float(round(self.time - self.started)),
            "broker_ok": float(self.broker.ok),
            "store_ok": float(self.store.ok),
            "clock_ok": float(is_confirmed(self.clock)),
            "outputs_failing": float(sum(not link.ok for link in self.outputs)),
            "models_failing": float(sum(not model.running for model in self.models)),
            "devices": float(len(self.devices)),
        }

    def outdated(self) -> "AgentStatus":
        """What is left of it when the agent hears nothing, hangs or has stopped."""
        return structs.replace(self, devices=tuple(device.outdated() for device in self.devices))


def in_order(counts: Counter[str]) -> dict[str, int]:
    return dict.fromkeys(LEDGER, 0) | {name: n for name, n in sorted(counts.items()) if n}


class StoredStatus(Struct, frozen=True):
    """`live` means that the agent is running, and that its status is recent."""

    status: AgentStatus
    running: bool
    live: bool


def read_status(state_dir: Path) -> StoredStatus:
    """The last status that the agent stored, with the newest ledger and actions."""
    asked = requests.pending_actions(state_dir)
    with schema.reading(state_dir) as db:
        status = queries.meta(db, "status", AgentStatus)
        counts, actions = queries.ledger(db), queries.actions(db)
    if status is None:
        raise InputError(f"The agent on {state_dir} has not finished starting. Try again.")
    # Messages are counted in the store only once they can be dated.
    if status.clock != "unconfirmed":
        status = structs.replace(status, ledger=in_order(counts))
    running = lock.is_held(state_dir)
    live = running and time.time() - status.time <= OVERDUE_S
    if not live:
        status = _with_actions(status.outdated(), actions, asked)
    return StoredStatus(status, running, live)


def _with_actions(status: AgentStatus, taken: list[Action], asked: list[Action]) -> AgentStatus:
    """What has been asked of an agent that is away, as it will show it."""
    upkeep, now = Upkeep(taken), time.time()
    pending = [action for action in asked if action.id not in upkeep.actions]
    for action in pending:
        upkeep.add(action)
    gone = {action.device for action in pending if action.kind == "forget"}
    devices = (upkeep.shown(one, now) for one in status.devices if one.device not in gone)
    return structs.replace(status, devices=tuple(devices), actions=upkeep.latest)
