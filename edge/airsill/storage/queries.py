"""Every query of the store, and its rows as records."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from airsill.alerts.actions import Action
from airsill.alerts.episode import Episode
from airsill.core.intervals import Intervals
from airsill.core.labels import Changes, Labelled, overlaid
from airsill.core.quantities import quantity
from airsill.core.readings import Message
from airsill.exposure.groups import DeviceGroup
from airsill.models.prediction import Prediction
from airsill.quality.serials import Serials
from airsill.storage.codec import expand, unpack, unpack_intervals, unpack_labels, unpack_snapshot
from airsill.storage.schema import TABLES, reading

T = TypeVar("T")

IN_ROWS = "id IN (SELECT value FROM json_each(?))"


class StoredPiece(NamedTuple):
    """Pieces come in the order written: a later one wins where they overlap."""

    row: int
    device: str
    intervals: Intervals


def last_id(db: sqlite3.Connection) -> int:
    """The highest id given so far, to a row or to a checkpoint."""
    numbered = (name for name, columns in TABLES.items() if columns.startswith("id "))
    ids = [db.execute(f"SELECT max(id) FROM {table}").fetchone()[0] or 0 for table in numbered]
    return int(max(*ids, meta(db, "position", int) or 0))


def meta(db: sqlite3.Connection, key: str, kind: type[T]) -> T | None:
    row = db.execute("SELECT data FROM meta WHERE key = ?", (key,)).fetchone()
    try:
        return msgspec.json.decode(expand(row[0]), type=kind) if row else None
    except msgspec.DecodeError:
        # Each of these has a default, so none is worth a failed start.
        return None


def ledger(*stores: sqlite3.Connection) -> Counter[str]:
    """The stored counts, and what follows from them."""
    counts: Counter[str] = Counter()
    for db in stores:
        counts.update(dict(db.execute("SELECT name, n FROM counts")))
    for things in ("points", "notifications"):
        settled = counts.pop(f"settled_{things}", 0)
        gone = settled + counts[f"evicted_{things}"] + counts[f"lost_{things}"]
        counts[f"uploaded_{things}"] = settled - counts[f"refused_{things}"]
        counts[f"waiting_{things}"] = counts[f"queued_{things}"] - gone
    return counts


def devices(db: sqlite3.Connection) -> list[str]:
    sql = "SELECT device FROM devices UNION SELECT device FROM intervals ORDER BY 1"
    return [device for (device,) in db.execute(sql)]


def journal(db: sqlite3.Connection, after: int = 0) -> Iterator[tuple[int, list[Message]]]:
    for row, data in db.execute("SELECT id, data FROM journal WHERE id > ? ORDER BY id", (after,)):
        yield row, unpack(data, list[Message])


def messages_between(db: sqlite3.Connection, since: float, last_row: int) -> Iterator[Message]:
    """Those at the end of the journal up to `last_row`, from about the time `since`."""
    rows = db.execute("SELECT time, data FROM journal WHERE id <= ? ORDER BY id DESC", (last_row,))
    recent = [data for _, data in takewhile(lambda row: row[0] >= since, rows)]
    return (message for data in reversed(recent) for message in unpack(data, list[Message]))


def messages(db: sqlite3.Connection) -> Iterator[Message]:
    return (message for _, batch in journal(db) for message in batch)


def newest_messages(db: sqlite3.Connection) -> Iterator[Message]:
    """The journal, backwards."""
    for (data,) in db.execute("SELECT data FROM journal ORDER BY id DESC"):
        yield from reversed(unpack(data, list[Message]))


def pieces(db: sqlite3.Connection, device: str | None = None) -> Iterator[StoredPiece]:
    return _pieces(db, "?1 IS NULL OR device = ?1", device)


def pieces_in_rows(db: sqlite3.Connection, rows: Iterable[int]) -> Iterator[StoredPiece]:
    return _pieces(db, IN_ROWS, json.dumps(list(rows)))


def pieces_between(
    db: sqlite3.Connection, device: str, start: float, end: float, interval_s: float
) -> Iterator[StoredPiece]:
    """Those that reach into [start, end), and perhaps the one after."""
    # A row gives only its end and its length, and may be of another interval than today's.
    following = "SELECT min(time) FROM intervals WHERE device = ?1 AND time >= ?3"
    begins_before = f"time - n * ?4 < ?3 OR time = ({following})"
    condition = f"device = ?1 AND time > ?2 AND ({begins_before})"
    return _pieces(db, condition, device, start, end, interval_s)


def piece_ends(db: sqlite3.Connection) -> list[tuple[int, str, float, int]]:
    """Each piece's row, device, end and size in bytes, without unpacking it."""
    return db.execute("SELECT id, device, time, length(data) FROM intervals ORDER BY id").fetchall()


def end_of_intervals(db: sqlite3.Connection, device: str, before: float) -> float | None:
    sql = "SELECT max(time) FROM intervals WHERE device = ? AND time < ?"
    end: float | None = db.execute(sql, (device, before)).fetchone()[0]
    return end


def episodes(db: sqlite3.Connection, after: int = 0) -> list[Episode]:
    return _episodes(db, "id > ?", after)


def latest_episodes(db: sqlite3.Connection) -> list[Episode]:
    """The open episodes, and the last one written of each rule on each device."""
    return _episodes(db, "open OR id IN (SELECT max(id) FROM episodes GROUP BY topic)")


def ended_episodes(
    db: sqlite3.Connection, device: str | None, after: int, before: int, at_most: int
) -> Iterator[tuple[int, Episode]]:
    """Of one device or of all: the last written between two rows, backwards, each with its row."""
    # Topics are "<device>/<rule>", and "0" follows "/".
    of_device = "?1 IS NULL" if device is None else "topic > ?1 || '/' AND topic < ?1 || '0'"
    ended = f"{of_device} AND id > ?2 AND id < ?3 AND NOT open"
    rows = f"SELECT id FROM episodes WHERE {ended} ORDER BY id DESC LIMIT ?4"
    sql = f"SELECT id, data FROM episodes WHERE id IN ({rows}) ORDER BY id DESC"
    for row, data in db.execute(sql, (device, after, before, at_most)):
        yield row, msgspec.json.decode(expand(data), type=Episode)


def episodes_in_rows(db: sqlite3.Connection, rows: Iterable[int]) -> list[Episode]:
    return _episodes(db, IN_ROWS, json.dumps(list(rows)))


def actions(db: sqlite3.Connection) -> list[Action]:
    """In the order taken."""
    rows = db.execute("SELECT data FROM meta WHERE key GLOB 'action: *' ORDER BY rowid")
    return [msgspec.json.decode(expand(data), type=Action) for (data,) in rows]


def withdrawals(db: sqlite3.Connection) -> list[str]:
    """The forgotten devices of which the broker may still retain something."""
    return meta(db, "withdrawals", list[str]) or []


def predictions(db: sqlite3.Connection, first_row: int = 0) -> Iterator[Prediction]:
    sql = "SELECT data FROM predictions WHERE id >= ? ORDER BY id"
    for (data,) in db.execute(sql, (first_row,)):
        yield from unpack(data, list[Prediction])


def newest_prediction_rows(db: sqlite3.Connection, after: int, enough: int) -> list[int]:
    """Newest first, until they hold `enough` predictions."""
    rows = []
    sql = "SELECT id, n FROM predictions WHERE id > ? ORDER BY id DESC"
    for row, count in db.execute(sql, (after,)):
        rows.append(row)
        enough -= count
        if enough <= 0:
            break
    return rows


def refused(db: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    """The last lines that InfluxDB would not take, each with its answer."""
    for data, reason in db.execute("SELECT data, reason FROM refused ORDER BY id"):
        yield expand(data).decode(), reason


def serials(db: sqlite3.Connection, device: str) -> dict[str, Serials]:
    """Per quantity that can be calibrated: the serials that its sensor has sent."""
    row = db.execute("SELECT data FROM devices WHERE device = ?", (device,)).fetchone()
    kept = "SELECT data FROM meta WHERE key = 'forgotten: ' || ?"
    row = row or db.execute(kept, (device,)).fetchone()
    try:
        sensors = unpack_snapshot(row[0]).queue.sensors.values() if row else ()
    except (msgspec.DecodeError, LookupError, TypeError):
        # The agent builds such a snapshot anew, without them.
        return {}
    found: dict[str, list[tuple[float, str]]] = {}
    for sensor in (sensor for sensor in sensors if sensor.serials):
        for name in (name for name in sensor.names if quantity(name).unit):
            found[name] = sorted([*found.get(name, ()), *sensor.serials])
    return dict(found)


def labels(db: sqlite3.Connection, device: str) -> dict[str, Changes]:
    """Its routes and drivers, over all its stored intervals."""
    return overlaid(_labelled(db, "device = ?", device))


def labels_in_rows(db: sqlite3.Connection, rows: Iterable[int]) -> Iterator[Labelled]:
    return _labelled(db, IN_ROWS, json.dumps(list(rows)))


def read_labels(state_dir: Path, device: str) -> dict[str, Changes]:
    with reading(state_dir) as db:
        return labels(db, device)


def read_serials(state_dir: Path, device: str) -> dict[str, Serials]:
    with reading(state_dir) as db:
        return serials(db, device)


def read_intervals(state_dir: Path) -> dict[str, list[Intervals]]:
    """Each device's pieces in the order written: a later one wins where they overlap."""
    found: dict[str, list[Intervals]] = {}
    with reading(state_dir) as db:
        for _, device, piece in pieces(db):
            found.setdefault(device, []).append(piece)
    return found


def read_timezone(state_dir: Path) -> str:
    """The agent's `timezone` setting."""
    with reading(state_dir) as db:
        return meta(db, "timezone", str) or "UTC"


def read_groups(state_dir: Path) -> list[DeviceGroup]:
    """What the agent judged its devices by, at its last start. Earlier releases did not say."""
    with reading(state_dir) as db:
        return meta(db, "groups", list[DeviceGroup]) or []


def _pieces(db: sqlite3.Connection, condition: str, *arguments: Any) -> Iterator[StoredPiece]:
    sql = f"SELECT id, device, data FROM intervals WHERE {condition} ORDER BY id"
    for row, device, data in db.execute(sql, arguments):
        yield StoredPiece(row, device, unpack_intervals(data))


def _labelled(db: sqlite3.Connection, condition: str, *arguments: Any) -> Iterator[Labelled]:
    sql = f"SELECT data, time FROM intervals WHERE {condition} ORDER BY id"
    return (unpack_labels(data, end) for data, end in db.execute(sql, arguments))


def _episodes(db: sqlite3.Connection, condition: str, *arguments: Any) -> list[Episode]:
    rows = db.execute(f"SELECT data FROM episodes WHERE {condition} ORDER BY id", arguments)
    return [msgspec.json.decode(expand(data), type=Episode) for (data,) in rows]
