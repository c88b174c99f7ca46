"""Earlier predictions. Only so many are read, however large the store is."""

import sqlite3
from collections import deque
from contextlib import suppress
from pathlib import Path

from airsill.agent.status import AgentStatus
from airsill.errors import InputError
from airsill.models.prediction import Prediction
from airsill.storage import queries, schema

MAX_PREDICTIONS = 20_000
MAX_UNSTORED = 2000


class Past:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._status: AgentStatus | None = None
        # The store is up to half a minute behind, which is hours of a replay.
        self._seen: deque[Prediction] = deque(maxlen=MAX_UNSTORED)
        self._stored: deque[Prediction] = deque(maxlen=MAX_PREDICTIONS)
        self._row = 0

    def follow(self, status: AgentStatus) -> None:
        if status is not self._status:
            self._status = status
            self._seen.extend([said for view in status.devices for said in view.predictions])

    def since(self, device: str, start: float) -> list[Prediction]:
        """In time order."""
        # A store that fails is reported as such. The rest of the page is needed all the more.
        with suppress(InputError), schema.reading(self._state_dir) as db:
            self._catch_up(db)
        predictions = (*self._seen.copy(), *self._stored)
        latest = {
            (p.time, p.model): p for p in predictions if p.device == device and p.time >= start
        }
        return [latest[key] for key in sorted(latest)]

    def _catch_up(self, db: sqlite3.Connection) -> None:
        if rows := queries.newest_prediction_rows(db, self._row, MAX_PREDICTIONS):
            self._stored.extend(queries.predictions(db, first_row=rows[-1]))
            self._row = rows[0]
