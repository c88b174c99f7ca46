import errno
import os
import random
import resource
import shutil
import sqlite3
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from airsill.alerts.episode import Episode
from airsill.core.intervals import gaps
from airsill.core.readings import Message
from airsill.core.resample import join
from airsill.engine.records import HistoryPiece
from airsill.errors import InputError
from airsill.storage import disk, queries, schema
from airsill.storage.lock import Lock, is_held
from airsill.storage.queries import read_intervals
from airsill.storage.salvage import salvage
from airsill.storage.schema import ALERTS, FIGURES, INFLUX, RAW
from airsill.storage.store import PIECES, Store


def noise(size):
    return os.urandom(size // 2).hex().encode()


def piece(start, values):
    made = gaps(start, 10.0, len(values), ["co"])
    made.mean[:, 0], made.coverage[:] = values, 1
    return made


def episode(number, end=None):
    return Episode(
        id=f"e{number}",
        device="bus",
        cause="limit",
        rule="co",
        quantity="co",
        severity="warning",
        message="",
        advice="",
        start=number,
        end=end,
    )


def fill(store, rounds, kinds=(RAW, FIGURES, ALERTS)):
    for number in range(rounds):
        store.add_messages([Message("t", noise(2000), number)])
        for rank in kinds:
            store.outbox.add_lines(INFLUX, rank, [noise(100 if rank == ALERTS else 2000) + b"\n"])
        store.add_history([HistoryPiece("bus", piece(1000.0 * number, np.random.random(100)))])
        store.commit(checkpoint=True)


def rows(store, table):
    return store._disk.query(f"SELECT count(*) FROM {table}")[0][0]


@contextmanager
def disk_full_at(size):
    """No file of this process can grow past `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_at_the_cap_raw_data_goes_first_then_intervals_and_all_is_counted(tmp_path):
    store = Store(tmp_path, 200_000)
    fill(store, 30)
    ledger = store.ledger()
    assert ledger["evicted_messages"] > 0
    assert ledger["evicted_intervals"] == 0
    fill(store, 150)
    ledger = store.ledger()
    assert ledger["evicted_intervals"] == 100 * (180 - rows(store, "intervals")) > 0
    assert ledger["evicted_messages"] == 180 - rows(store, "journal")
    assert ledger["evicted_points"] == 3 * 180 - rows(store, "outbox")
    assert ledger["waiting_points"] == rows(store, "outbox")
    assert rows(store, f"outbox WHERE rank = {ALERTS}") == 180
    store.close()
    assert (tmp_path / schema.FILE).stat().st_size < 300_000


def test_the_cap_never_takes_a_message_that_no_checkpoint_covers(tmp_path):
    store = Store(tmp_path, 1)
    for number in range(5):
        store.add_messages([Message("t", b"1", number)])
        store.commit()
    assert len(list(store.unfinished())) == 5


def test_a_full_disk_is_bridged_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "RETRY_S", 0)
    store = Store(tmp_path, 10**9)
    fill(store, 3, [ALERTS])
    with disk_full_at(0):
        fill(store, 4, [ALERTS])
        assert "takes no writes" in store.error
        assert len(store.outbox.head("influx", 100)) == 4
    store.commit()
    assert not store.error
    assert (rows(store, "journal"), store.ledger()["waiting_points"]) == (7, 7)


def test_a_disk_that_is_full_from_the_start_still_gives_a_store(tmp_path):
    with disk_full_at(0):
        store = Store(tmp_path, 10**9)
        fill(store, 2)
    assert "takes no writes" in store.error
    assert store.ledger()["waiting_points"] == 6


def test_small_pieces_are_merged_and_a_revision_still_wins(tmp_path):
    store, draw, expected = Store(tmp_path, 10**9), random.Random(1), {}
    for step in range(8 * PIECES):
        first = max(0, 3 * step - draw.choice([0] * 20 + [2, 200]))
        values = [draw.random() for _ in range(draw.choice([3] * 200 + [70]))]
        expected |= dict(enumerate(values, first))
        store.add_history([HistoryPiece("bus", piece(10.0 * first, values))])
        store.commit()
    pieces = read_intervals(tmp_path)["bus"]
    assert len(pieces) < 3 * PIECES
    found = enumerate(join(pieces, 0.0).column("co"))
    assert {row: value for row, value in found if value == value} == expected


@pytest.mark.parametrize("commits_while_full", [1, 5, 6, 10])
def test_a_merge_loses_no_piece_whenever_a_full_disk_recovers(
    tmp_path, monkeypatch, commits_while_full
):
    monkeypatch.setattr(disk, "RETRY_S", 0)
    store, steps = Store(tmp_path, 10**9), iter(range(1000))

    def add(count):
        for step in islice(steps, count):
            store.add_history([HistoryPiece("bus", piece(10.0 * step, [step]))])
            store.commit()

    add(PIECES - 5)
    with disk_full_at(0):
        add(commits_while_full)
    add(20 - commits_while_full)
    stored = join(read_intervals(tmp_path)["bus"], 0.0).column("co")
    assert stored.tolist() == list(range(PIECES + 15))


def test_an_episode_is_queued_once_for_opening_and_once_for_closing(tmp_path):
    store = Store(tmp_path, 10**9)
    for end in (None, None, 5.0, None, 5.0):
        store.add_episode(episode(1, end), ["mail"])
    store.commit()
    assert len(store.outbox.head("mail", 10)) == store.ledger()["waiting_notifications"] == 2
    assert store.latest_episodes() == [episode(1, 5.0)]


@pytest.mark.parametrize("where", [0.3, 0.5, 0.7, "tail"])
def test_salvage_loses_only_the_damaged_part(tmp_path, where):
    store = Store(tmp_path, 10**9)
    fill(store, 100)
    before = sum(rows(store, table) for table in schema.TABLES)
    store.close()
    with (tmp_path / schema.FILE).open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        if where == "tail":
            file.truncate(size - 5000)
        else:
            file.seek(int(size * where) // 4096 * 4096)
            file.write(bytes(4096))
    assert not schema.is_sound(tmp_path / schema.FILE)
    assert before - 12 <= salvage(tmp_path) < before
    assert schema.is_sound(tmp_path / schema.FILE)
    store = Store(tmp_path, 10**9)
    store.outbox.count_losses()
    store.commit()
    assert store.ledger()["waiting_points"] == rows(store, "outbox")
    assert len(list(queries.messages(store._disk.db))) >= 96


def test_a_torn_last_commit_costs_only_that_commit(tmp_path):
    (tmp_path / "live").mkdir()
    store = Store(tmp_path / "live", 10**9)
    fill(store, 10)
    copy = shutil.copytree(
        tmp_path / "live", tmp_path / "copy", ignore=lambda *_: ["airsill.db-shm"]
    )
    log = copy / "airsill.db-wal"
    log.write_bytes(log.read_bytes()[:-7])
    assert rows(Store(copy, 10**9), "journal") == 9


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    with sqlite3.connect(tmp_path / schema.FILE) as db:
        db.execute("PRAGMA user_version = 99")
    before = (tmp_path / schema.FILE).read_bytes()
    for use in (lambda: Store(tmp_path, 10**9), lambda: read_intervals(tmp_path)):
        with pytest.raises(InputError, match="format 99"):
            use()
    assert (tmp_path / schema.FILE).read_bytes() == before


def test_a_folder_has_one_agent_and_one_lasting_name(tmp_path):
    lock = Lock(tmp_path)
    assert is_held(tmp_path)
    with pytest.raises(InputError, match="Another agent"):
        Lock(tmp_path)
    lock.release()
    assert not is_held(tmp_path)
    assert Lock(tmp_path).name == lock.name != Lock(tmp_path / "other").name


def test_a_card_that_turns_read_only_can_still_be_locked(tmp_path, monkeypatch):
    used, opened = Lock(tmp_path / "used"), Path.open
    used.release()

    def read_only(path, mode="r", **options):
        if mode not in ("r", "rb"):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return opened(path, mode, **options)

    monkeypatch.setattr(Path, "open", read_only)
    lock = Lock(tmp_path / "used")
    assert (lock.name, is_held(tmp_path / "used")) == (used.name, True)
    with pytest.raises(OSError, match="Read-only"):
        Lock(tmp_path / "never used")
