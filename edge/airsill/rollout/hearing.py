"""Whether new settings still hear a vehicle's sensors.

The last messages of each topic in the journal go through an engine, once under each of the
settings. So the answer is the same on a parked bus, and a sensor that was dead is not missed.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import structs

from airsill.config import RevisedSettings, Settings
from airsill.core.intervals import SATURATED, TOO_LOW
from airsill.core.quantities import OUTDOOR, QUANTITIES, quantity, sensor_column
from airsill.core.readings import INVALID, Message, Reading
from airsill.core.time import DAY_S, HOUR_S
from airsill.engine.records import HistoryPiece
from airsill.errors import DeviceError, InputError, PayloadError, Unavailable
from airsill.ingest.topics import covers
from airsill.quality.calibration import Calibrations
from airsill.quality.calibration_files import read_calibrations
from airsill.storage import queries, schema

# Back from the newest message. A tracker may have talked all weekend while the sensors were off.
LOOK_BACK_S, MAX_SCANNED = 4 * DAY_S, 1_000_000
PER_TOPIC, MAX_TOPICS = 200, 200
INTERVAL, CLOSING_S = "10s", 600.0
USUAL_WARM_UP_S = HOUR_S
NAMED = 3

# A topic, and a quantity that comes on it.
Signal = tuple[str, str]


def check_hearing(before: Settings, after: RevisedSettings) -> None:
    try:
        messages = last_messages(after.state_dir)
    except InputError as error:
        raise Unavailable(str(error)) from None
    try:
        expected = heard(before, messages)
    except DeviceError:
        return
    try:
        found = heard(after, messages)
    except DeviceError as error:
        raise InputError(f"Under it, {error}. Please report this.") from None
    lost = sorted(one for one in expected - found if not _is_retired(one, after.retired))
    if lost:
        some = ", ".join(f"{name} on {topic}" for topic, name in lost[:NAMED])
        more = f" and {len(lost) - NAMED} more" if len(lost) > NAMED else ""
        raise InputError(
            f"Under it, the agent no longer hears {some}{more}. Mend its [[sensors]] or its "
            "calibrations, or list the quantity or the topic in `retired`."
        )


def last_messages(state_dir: Path) -> list[Message]:
    """Of each topic, oldest first."""
    topics: dict[str, list[Message]] = {}
    newest = 0.0
    with schema.reading(state_dir) as db:
        for message in islice(queries.newest_messages(db), MAX_SCANNED):
            newest = max(newest, message.received)
            if message.received < newest - LOOK_BACK_S:
                break
            if message.topic in topics or len(topics) < MAX_TOPICS:
                kept = topics.setdefault(message.topic, [])
                if len(kept) < PER_TOPIC:
                    kept.append(message)
    return sorted((one for kept in topics.values() for one in kept), key=lambda one: one.received)


def heard(settings: Settings, messages: Sequence[Message]) -> set[Signal]:
    """The known quantities that each topic gives usable readings of."""
    decoder = settings.decoder()
    # One interval for both, so that a change of it is not taken for a change in hearing.
    alike = structs.replace(settings, interval=INTERVAL, devices=())
    engine = alike.engine(limits=(), calibrations=_calibrations(settings))
    sent: list[tuple[str, Reading]] = []
    for message in messages:
        with suppress(PayloadError):
            for reading in decoder.decode(message.topic, message.payload, message.received):
                engine.add(_warm(reading), message.received, retained=message.retained)
                sent.append((message.topic, reading))
    end = messages[-1].received if messages else 0.0
    history = engine.tick(end).history + engine.tick(end + CLOSING_S).history
    usable = _usable(history)
    return {
        (topic, name)
        for topic, reading in sent
        for name, value in reading.values.items()
        if value != INVALID and _is_known(name) and _was_used(reading, name, usable)
    }


def _calibrations(settings: Settings) -> Calibrations:
    """Those of a revision have been opened before. A vehicle's own may be broken."""
    with suppress(InputError):
        if settings.calibrations:
            return Calibrations(read_calibrations(settings.calibrations))
    return Calibrations()


def _warm(reading: Reading) -> Reading:
    """The usual warm-up can outlast these messages, though it costs a working day little."""
    if not 0 < reading.spec.warm_up_s <= USUAL_WARM_UP_S:
        return reading
    return structs.replace(reading, spec=structs.replace(reading.spec, warm_up_s=0.0))


def _usable(history: Iterable[HistoryPiece]) -> dict[tuple[str, str], bool]:
    """Per device and column: whether any interval was measured within its sensor's range."""
    usable: dict[tuple[str, str], bool] = defaultdict(bool)
    for piece in history:
        part = piece.intervals
        # A calibration that goes too low leaves the lowest possible value.
        floors = [q.low if q.pollutant else -math.inf for q in map(quantity, part.names)]
        good = (part.peak > floors) & (part.flags & (SATURATED | TOO_LOW) == 0)
        for name, is_good in zip(part.names, good.any(axis=0).tolist(), strict=True):
            usable[piece.device, name] |= is_good
    return dict(usable)


def _was_used(reading: Reading, name: str, usable: dict[tuple[str, str], bool]) -> bool:
    # A shared reading has no device of its own to be measured on.
    if reading.spec.shared:
        return True
    of_device = usable.get((reading.device, name), False)
    return usable.get((reading.device, sensor_column(name, reading.sensor)), of_device)


def _is_known(name: str) -> bool:
    """Another name is a field that no table maps yet, and mapping it takes the name away."""
    return name.removeprefix(OUTDOOR) in QUANTITIES


def _is_retired(signal: Signal, retired: Sequence[str]) -> bool:
    topic, name = signal
    return any(one == name or covers(one, topic) for one in retired)
