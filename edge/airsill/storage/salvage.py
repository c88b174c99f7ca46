"""Saves what can still be read of a damaged store."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from airsill.storage.codec import expand
from airsill.storage.schema import (
    DAMAGED,
    FAILURES,
    FILE,
    SALVAGING,
    TABLES,
    connect,
    insert,
    read_only,
)


def salvage(state_dir: Path) -> int:
    """Set the store aside and copy its readable rows to a new one. Returns how many."""
    mark = state_dir / SALVAGING
    for suffix in ("-shm", "-wal", ""):
        file, aside = state_dir / f"{FILE}{suffix}", state_dir / f"{DAMAGED}{suffix}"
        if not mark.exists():
            aside.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                file.rename(aside)
        file.unlink(missing_ok=True)
    with suppress(OSError):
        mark.touch()
    saved = 0
    with (
        suppress(sqlite3.OperationalError),  # no room for more
        closing(read_only(state_dir / DAMAGED)) as old,
        closing(connect(state_dir / FILE)) as new,
    ):
        with suppress(*FAILURES):
            old.execute("PRAGMA writable_schema = ON")  # accepts a file that is cut short
        for table in TABLES:
            with new:
                for row in _readable_rows(old, table):
                    # A damaged definition can give a row other columns.
                    if len(row) == TABLES[table].count(",") + 1:
                        with suppress(sqlite3.IntegrityError):
                            saved += insert(new, table, row)
    mark.unlink(missing_ok=True)
    return saved


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    after, leap = 0, 1
    query = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
    while after < 2**60:
        try:
            row = db.execute(query, (after,)).fetchone()
        except FAILURES:
            after, leap = after + 1 + leap // 64, leap + 1 + leap // 64
            continue
        if row is None:
            return
        after, leap = max(row[0], after + 1), 1
        if _is_intact(table, row[-1]):
            yield row[1:]


def _is_intact(table: str, last_column: Any) -> bool:
    """A count must be a number. Every other row ends in gzip, which has a checksum."""
    if table == "counts":
        return isinstance(last_column, int | float)
    try:
        expand(last_column)
    except (zlib.error, TypeError):
        return False
    return True
