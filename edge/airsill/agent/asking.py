"""The commands' side of upkeep: check an action against the status, and hand it to the agent."""

import difflib
import getpass
import os
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from airsill.agent.status import AgentStatus, read_status
from airsill.alerts.actions import SHORT_ID, Action, Kind
from airsill.alerts.episode import Episode
from airsill.alerts.incidents import gravity, incident, leading
from airsill.config import Settings
from airsill.engine.status import DeviceStatus
from airsill.errors import InputError
from airsill.mqtt.client import Publisher
from airsill.outputs.home_assistant import discovery_topics
from airsill.outputs.mqtt import retained_topics
from airsill.storage import lock, queries, requests, schema

ANSWER_S = 20.0
FORGETTING_S = 3.0
SHORTEST_ID = 4
LISTED = 10
NO_ANSWER = (
    f"The agent has not confirmed this within {ANSWER_S:g} s. It may be starting, or its disk may "
    "be full: see its log. The request is kept, and `airsill status` shows when it is done."
)

# Makes an action from a status, or raises an InputError.
Plan = Callable[[AgentStatus], Action]


def acknowledgement(typed: Sequence[str], status: AgentStatus) -> Action:
    """Of the alerts whose ids start so, and of the lesser ones in their incidents."""
    firing = [alert for device in status.devices for alert in device.alerts]
    named = [_alert(start, firing) for start in typed]
    if len({one.device for one in named}) > 1:
        raise InputError(
            "These alerts are of several devices. Give those of one device at a time."
            + _listed(named, SHORT_ID)
        )
    lesser = [
        other
        for one in named
        for other in firing
        if incident(other) == incident(one) and gravity(other) <= gravity(one)
    ]
    ids = dict.fromkeys(one.id for one in (*named, *lesser))
    return replace(_action("acknowledge", named[0].device), alerts=tuple(ids))


def silence(device: str, duration_s: float, status: AgentStatus) -> Action:
    action = _action("silence", _device(device, status).device)
    return replace(action, until=action.time + duration_s)


def end_of_silence(device: str, status: AgentStatus) -> Action:
    if not _device(device, status).silence:
        raise InputError(f"{device} is not silenced.")
    return _action("end_silence", device)


def forgetting(device: str, status: AgentStatus) -> Action:
    return _action("forget", _device(device, status).device)


def ask(state_dir: Path, plan: Plan, reason: str) -> Action:
    """The action as it is on record. It is `pending` if the agent is stopped."""
    try:
        action = replace(_planned(state_dir, plan), reason=reason)
        is_taken = _is_taken(requests.submit(state_dir, action))
    except PermissionError:
        raise InputError(
            f"{state_dir} is not yours to change. Use sudo, or run this as the agent's user."
        ) from None
    if not is_taken and lock.is_held(state_dir):
        raise InputError(NO_ANSWER)
    if not is_taken:
        return action
    with schema.reading(state_dir) as db:
        if recorded := [one for one in queries.actions(db) if one.id == action.id]:
            return recorded[0]
    raise InputError("The agent could not read the request. See its log, and try again.")


def clear_retained(settings: Settings, device: str) -> None:
    """In place of a stopped agent. It is an InputError if the broker cannot be reached."""
    with schema.reading(settings.state_dir) as db:
        rules = {one.rule for one in queries.latest_episodes(db) if one.device == device}
    agent = read_status(settings.state_dir).status.name
    entities = discovery_topics(settings.home_assistant, device)
    with Publisher(settings.mqtt) as publisher:
        for topic in (*retained_topics(device, rules, agent), *entities):
            publisher.publish(topic, b"", retain=True)


def left_after_forgetting(state_dir: Path, device: str) -> tuple[bool, int]:
    """After a short wait: whether its topics are not yet cleared, and how many points wait."""
    end = time.monotonic() + FORGETTING_S
    while True:
        with schema.reading(state_dir) as db:
            left = device in queries.withdrawals(db), queries.ledger(db)["waiting_points"]
        if not any(left) or time.monotonic() >= end:
            return left
        time.sleep(0.05)


def _planned(state_dir: Path, plan: Plan) -> Action:
    found = read_status(state_dir)
    try:
        return plan(found.status)
    except InputError:
        # The stored status can be half a minute old.
        if not (found.running and _is_taken(requests.submit(state_dir, None))):
            raise
    return plan(read_status(state_dir).status)


def _is_taken(request: Path) -> bool:
    """Wait for the agent to remove it. False if no agent runs, or if it takes too long."""
    end = time.monotonic() + ANSWER_S
    while request.exists() and lock.is_held(request.parent) and time.monotonic() < end:
        time.sleep(0.05)
    return not request.exists()


def _action(kind: Kind, device: str) -> Action:
    return Action(
        id=secrets.token_hex(8),
        kind=kind,
        device=device,
        time=time.time(),
        user=_user(),
        pending=True,
    )


def _user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no name.
        return str(os.getuid())


def _alert(typed: str, firing: list[Episode]) -> Episode:
    start = typed.strip().lower()
    found = [alert for alert in firing if alert.id.startswith(start)]
    if len(start) < SHORTEST_ID or not found:
        raise InputError(
            f'"{typed}" is not the id of an open alert, nor its first {SHORTEST_ID} or more '
            f"characters.{_listed(leading(firing), SHORT_ID) or ' No alert is open.'}"
        )
    if len(found) > 1:
        raise InputError(f'Several ids start with "{typed}". Type more.{_listed(found, None)}')
    return found[0]


def _device(name: str, status: AgentStatus) -> DeviceStatus:
    known = {device.device: device for device in status.devices}
    if name in known:
        return known[name]
    if any(one.kind == "forget" and one.device == name for one in status.actions):
        raise InputError(f"{name} has been forgotten, and has not reported since.")
    nearest = difflib.get_close_matches(name, known, LISTED, cutoff=0)
    more = ", ..." * (len(known) > LISTED)
    raise InputError(
        f'The agent knows no device "{name}". Devices: {", ".join(nearest) or "none"}{more}.'
    )


def _listed(alerts: list[Episode], id_length: int | None) -> str:
    lines = (f"\n  {one.id[:id_length]}  {one.device}: {one.message}" for one in alerts[:LISTED])
    return "".join(lines) + "\n  `airsill status` lists the others." * (len(alerts) > LISTED)
