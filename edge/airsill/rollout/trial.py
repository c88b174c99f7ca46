"""Whether the agent runs well on a revision.

Only what a revision can cause counts. It cannot change the broker, the store or the uploads, and
alerts, silence and refusals at a limit are about the air and the sensors.
"""

import math
from pathlib import Path

from airsill.agent.clock import System
from airsill.agent.status import OVERDUE_S, AgentStatus, StoredStatus, read_status
from airsill.errors import InputError
from airsill.mqtt.subscriber import REFUSES
from airsill.revisions import SHORT, Trial

DOWN = "The agent was not running."
# A step of the clock looks like a start too.
MAX_STARTS = 3
MAX_DOWN_S = 60.0
# As TimeoutStartSec in the agent's unit.
START_S = 900.0


def stored_status(state_dir: Path) -> StoredStatus | None:
    try:
        return read_status(state_dir)
    except InputError:
        return None


def faults_before(stored: StoredStatus | None) -> tuple[str, ...]:
    faults = _faults(stored.status) if stored else ()
    return faults if stored and stored.running else (DOWN, *faults)


def watch(state_dir: Path, trial: Trial, trial_s: float, system: System) -> None:
    """Return once the agent has run for `trial_s` at a stretch. A failure is an InputError."""
    step_s = min(1.0, trial_s / 20)
    deadline = system.monotonic() + START_S + 2 * trial_s
    starts: set[float] = set()
    down_s = steady_s = unchanged_s = 0.0
    reported = math.nan
    while steady_s < trial_s:
        system.sleep(step_s)
        stored = stored_status(state_dir)
        if stored is None or not stored.running:
            down_s, steady_s = down_s + step_s, 0.0
        elif (status := stored.status).rollout.revision == trial.commit[:SHORT]:
            if new := [fault for fault in _faults(status) if fault not in trial.faults]:
                raise InputError(new[0])
            # The two clocks may differ, so a report's age is counted here.
            unchanged_s = unchanged_s + step_s if status.time == reported else 0.0
            is_steady = status.started in starts and unchanged_s <= OVERDUE_S
            steady_s = steady_s + step_s if is_steady else 0.0
            reported = status.time
            starts.add(status.started)
        if len(starts) > MAX_STARTS or down_s > MAX_DOWN_S:
            raise InputError("The agent did not stay running on it. See the agent's log.")
        if system.monotonic() > deadline:
            raise InputError("The agent made no progress on it. See the agent's log.")


def _faults(status: AgentStatus) -> tuple[str, ...]:
    faults = [
        f"Model {model.name} fails: {model.reason}"
        for model in status.models
        if model.reason or not model.running
    ]
    if status.broker.error.startswith(REFUSES):
        faults.append(status.broker.error)
    if rebuilt := status.ledger.get("rebuilt_devices"):
        faults.append(f"The engine failed on a device ({rebuilt} in all). See the agent's log.")
    return tuple(faults)
