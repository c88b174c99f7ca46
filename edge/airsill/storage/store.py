"""What the agent keeps: the journal, the engine's snapshots, its results and the outbox."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from airsill.alerts.actions import Action
from airsill.alerts.episode import Episode
from airsill.core.intervals import Intervals
from airsill.core.labels import Labelled, during, overlaid
from airsill.core.readings import Message
from airsill.core.resample import runs
from airsill.core.time import HOUR_S
from airsill.engine.records import HistoryPiece
from airsill.engine.snapshot import Snapshot
from airsill.models.prediction import Prediction
from airsill.storage import codec, queries, schema
from airsill.storage.disk import Disk
from airsill.storage.outbox import Outbox

T = TypeVar("T")

# So many pieces of a device's intervals become one, which keeps a restart quick.
PIECES = 60
LONG_PIECE = 1000


class Store:
    """Writes wait for `commit`, which makes them one transaction. For one thread only."""

    def __init__(self, state_dir: Path, max_bytes: int) -> None:
        self._disk = Disk(state_dir / schema.FILE, max_bytes)
        self.outbox = Outbox(self._disk)
        self._short_pieces: dict[str, list[int]] = defaultdict(list)
        # Rows up to this id are covered by a checkpoint. If the mark is lost, nothing is fed twice.
        position = self.get("position", int)
        self._position = self._disk.last_id if position is None else position
        self.put("position", self._position)

    @property
    def error(self) -> str:
        """Why new data is held in memory and not on disk, or ""."""
        return self._disk.error

    @property
    def commits(self) -> int:
        return self._disk.commits

    def retry_soon(self) -> None:
        self._disk.retry_soon()

    def opens_at_last(self) -> bool:
        """Whether a file that could not even be opened now can. It needs a new `Store`."""
        return self._disk.opens_at_last()

    def close(self) -> None:
        self._disk.close()

    def commit(self, *, checkpoint: bool = False) -> None:
        """A checkpoint says that the stored snapshots cover the whole journal."""
        before = self._position
        if checkpoint:
            self._position = self._disk.new_id()
            self.put("position", self._position)
        self._disk.commit(before)

    def get(self, key: str, kind: type[T]) -> T | None:
        return queries.meta(self._disk.db, key, kind)

    def put(self, key: str, value: object) -> None:
        data = codec.compress(msgspec.json.encode(value))
        self._disk.write("REPLACE INTO meta VALUES (?, ?)", key, data)

    def count(self, counts: Mapping[str, int]) -> None:
        self._disk.count(counts)

    def ledger(self) -> Counter[str]:
        return queries.ledger(*self._disk.stores)

    def add_messages(self, messages: Sequence[Message], row: int | None = None) -> None:
        """Append to the journal, or replace one of its rows."""
        row = row or self._disk.new_id()
        values = row, messages[-1].received, len(messages), codec.pack(messages)
        self._disk.write("REPLACE INTO journal VALUES (?, ?, ?, ?)", *values)

    def journal_rows(self) -> list[Any]:
        """The whole journal as it is stored, for another store to `adopt`."""
        return self._disk.query("SELECT time, n, data FROM journal ORDER BY id")

    def adopt(self, rows: Sequence[Any]) -> None:
        for row in rows:
            self._disk.write("INSERT INTO journal VALUES (?, ?, ?, ?)", self._disk.new_id(), *row)
        # The other store had marked them, as it could not know that they would be saved.
        self.count({"unstored_messages": -sum(messages for _, messages, _ in rows)})
        self.commit()

    def unfinished(self) -> Iterator[tuple[int, list[Message]]]:
        """The rows of the journal that no checkpoint covers."""
        return (row for db in self._disk.stores for row in queries.journal(db, self._position))

    def finished_since(self, time: float) -> Iterator[Message]:
        """The last messages that the checkpoint covers."""
        return queries.messages_between(self._disk.stores[0], time, self._position)

    def newest_messages(self) -> Iterator[Message]:
        """The journal, backwards."""
        return queries.newest_messages(self._disk.db)

    def add_snapshots(self, snapshots: Mapping[str, Snapshot]) -> None:
        for device, snapshot in snapshots.items():
            data = codec.pack_snapshot(snapshot)
            self._disk.write("REPLACE INTO devices VALUES (?, ?)", device, data)

    def snapshots(self) -> dict[str, bytes]:
        """Each device's, for `codec.unpack_snapshot`."""
        return dict(row for db in self._disk.stores for row in db.execute("SELECT * FROM devices"))

    def set_aside(self, device: str, snapshot: bytes) -> None:
        """Keep a snapshot that cannot be used, for whoever looks into the cause."""
        self._disk.write("REPLACE INTO meta VALUES (?, ?)", f"set aside: {device}", snapshot)

    def mark_lost_snapshots(self) -> None:
        """After a salvage: a device that has only its intervals left gets an empty snapshot.

        One that a person has forgotten needs intervals from after that.
        """
        ends = {one.device: one.time + HOUR_S for one in self.actions() if one.kind == "forget"}
        gone = "SELECT 1 FROM json_each(?) WHERE key = device AND value >= time"
        left = f"SELECT DISTINCT device, ? FROM intervals WHERE NOT EXISTS ({gone})"
        sql = f"INSERT OR IGNORE INTO devices {left}"
        self._disk.write(sql, codec.compress(b""), json.dumps(ends))

    def keep_serials(self, device: str) -> None:
        """Before it is forgotten. They are part of its history, and only its snapshot has them."""
        sql = "REPLACE INTO meta SELECT 'forgotten: ' || device, data FROM devices WHERE device = ?"
        self._disk.write(sql, device)

    def add_action(self, action: Action) -> None:
        """It is kept for good. One with the same id is replaced, and keeps its place."""
        sql = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET data = excluded.data"
        self._disk.write(sql, f"action: {action.id}", codec.compress(msgspec.json.encode(action)))

    def actions(self) -> list[Action]:
        return [action for db in self._disk.stores for action in queries.actions(db)]

    def withdrawals(self) -> list[str]:
        return queries.withdrawals(self._disk.db)

    def set_withdrawals(self, devices: Iterable[str]) -> None:
        self.put("withdrawals", sorted(devices))

    def forget(self, devices: Iterable[str]) -> None:
        """Their intervals and episodes stay."""
        for device in devices:
            self._disk.write("DELETE FROM devices WHERE device = ?", device)
            self._short_pieces.pop(device, None)

    def intervals(
        self, device: str, start: float, end: float, interval_s: float
    ) -> Iterator[Intervals]:
        """The pieces that reach into [start, end), in the order written."""
        for db in self._disk.stores:
            for piece in queries.pieces_between(db, device, start, end, interval_s):
                yield piece.intervals

    def end_of_intervals(self, device: str, before: float) -> float | None:
        ends = (queries.end_of_intervals(db, device, before) for db in self._disk.stores)
        return max(filter(None, ends), default=None)

    def add_history(self, pieces: Iterable[HistoryPiece]) -> None:
        by_device: dict[str, list[HistoryPiece]] = defaultdict(list)
        for piece in pieces:
            by_device[piece.device].append(piece)
        for device, own in by_device.items():
            self._add_pieces(device, own)

    def add_predictions(self, predictions: Sequence[Prediction]) -> None:
        if predictions:
            data = codec.pack(predictions)
            values = self._disk.new_id(), predictions[-1].time, len(predictions), data
            self._disk.write("INSERT INTO predictions VALUES (?, ?, ?, ?)", *values)

    def add_episode(self, episode: Episode, queues: Iterable[str]) -> None:
        """Record an opening or a closing, and put it in `queues` unless it is already known."""
        data, is_open = codec.pack_episode(episode), episode.end is None
        for queue in queues:
            self.outbox.add_notification(queue, episode, data)
        values = self._disk.new_id(), episode.id, f"{episode.device}/{episode.rule}", is_open, data
        already_closed = "SELECT 1 FROM episodes WHERE key = ? AND open < ?"
        sql = f"REPLACE INTO episodes SELECT ?, ?, ?, ?, ? WHERE NOT EXISTS ({already_closed})"
        self._disk.write(sql, *values, episode.id, is_open)

    def amend_episode(self, episode: Episode, queues: Iterable[str] = ()) -> None:
        """Change an open episode's record in its place, and put it in `queues`."""
        data = codec.pack_episode(episode)
        for queue in queues:
            self.outbox.add_lines(queue, schema.ALERTS, [codec.expand(data)])
        self._disk.write("UPDATE episodes SET data = ? WHERE key = ? AND open", data, episode.id)

    def latest_episodes(self) -> list[Episode]:
        """The open episodes, and the last one written of each rule on each device."""
        return queries.latest_episodes(self._disk.db)

    def unfinished_episodes(self) -> list[Episode]:
        """Those that were announced after the last checkpoint."""
        return queries.episodes(self._disk.db, after=self._position)

    def _add_pieces(self, device: str, new: list[HistoryPiece]) -> None:
        pieces = [one.intervals for one in new]
        labelled = [Labelled(one.intervals.start, one.intervals.end, one.labels) for one in new]
        short = self._short_pieces[device]
        merging = len(short) >= PIECES
        if merging:
            # Also from a file that takes no writes, as it may take this commit and its deletion.
            stores = self._disk.stores
            pieces[:0] = [p.intervals for db in stores for p in queries.pieces_in_rows(db, short)]
            labelled[:0] = [one for db in stores for one in queries.labels_in_rows(db, short)]
            self._disk.write(f"DELETE FROM intervals WHERE {queries.IN_ROWS}", json.dumps(short))
        labels = overlaid(labelled)
        for run in runs(pieces):
            row = self._disk.new_id()
            data = codec.pack_intervals(run, during(labels, run.start, run.end))
            values = row, device, run.end, len(run), data
            self._disk.write("INSERT INTO intervals VALUES (?, ?, ?, ?, ?)", *values)
            if merging or len(run) > LONG_PIECE:
                # What came before a finished piece is left alone, to keep the order of writing.
                short.clear()
            else:
                short.append(row)
