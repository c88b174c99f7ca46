"""Alerts by day, as far back as the store has them."""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, tzinfo
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from airsill.alerts.episode import Episode
from airsill.errors import InputError
from airsill.outputs.incidents import Incident, incidents
from airsill.storage import queries, schema
from airsill.web import listing

# The store's episodes are taken in so many at a time, so that no answer takes long.
READ_AT_ONCE = 3000
DAYS_SHOWN = 7
# No further day is added to an answer that has so many episodes.
ENOUGH = 1000
INDEXES_KEPT = 8
LAST_ROW = 2**63 - 1


class DayIndex:
    """The rows of the episodes that began or ended on each local day, for one device or for all.

    The store has them in the order written, and a backlog writes old days late.
    """

    def __init__(self, zone: tzinfo, device: str | None) -> None:
        self._zone, self._device = zone, device
        self._rows: dict[date, array[int]] = defaultdict(partial(array, "q"))
        self._newest = 0
        # The rows between these have yet to be read. The newest are last.
        self._unread: list[tuple[int, int]] = []

    @property
    def is_complete(self) -> bool:
        return not self._unread

    def sizes(self) -> dict[date, int]:
        """Newest first."""
        return {day: len(self._rows[day]) for day in sorted(self._rows, reverse=True)}

    def episodes(self, db: sqlite3.Connection, days: Iterable[date]) -> list[Episode]:
        return queries.episodes_in_rows(db, chain.from_iterable(self._rows[day] for day in days))

    def catch_up(self, db: sqlite3.Connection) -> None:
        self._unread += self._read(db, self._newest, LAST_ROW)

    def reach_back(self, db: sqlite3.Connection) -> None:
        if self._unread:
            self._unread[-1:] = self._read(db, *self._unread[-1])

    def _read(self, db: sqlite3.Connection, after: int, before: int) -> list[tuple[int, int]]:
        """Returns what it has left of these rows, if anything."""
        found = list(queries.ended_episodes(db, self._device, after, before, READ_AT_ONCE))
        for row, episode in found:
            self._newest = max(self._newest, row)
            times = episode.start, episode.end or episode.start
            for day in {_day(time, self._zone) for time in times}:
                self._rows[day].append(row)
        return [(after, found[-1][0])] if len(found) == READ_AT_ONCE else []


class AlertHistory:
    def __init__(self, state_dir: Path, zone: tzinfo) -> None:
        self._state_dir, self._zone = state_dir, zone
        self._index = lru_cache(INDEXES_KEPT)(partial(DayIndex, zone))

    def ended_since(self, device: str, start: float) -> list[Episode]:
        # A store that fails is reported as such. The rest of the page is needed all the more.
        with suppress(InputError), schema.reading(self._state_dir) as db:
            index = self._index(device)
            index.catch_up(db)
            days = [day for day in index.sizes() if day >= _day(start, self._zone)]
            return [one for one in index.episodes(db, days) if (one.end or 0) >= start]
        return []

    def days(self, device: str | None, last: date, firing: Iterable[Episode]) -> dict[str, Any]:
        """Some days with alerts, from `last` backwards, and the `last` of the pages beside them.

        An incident belongs to the day on which it began. While `complete` is false, asking again
        finds more. An InputError means that the store cannot be read.
        """
        firing = list(firing)
        with schema.reading(self._state_dir) as db:
            index = self._index(device)
            index.catch_up(db)
            index.reach_back(db)
            sizes = {_day(one.start, self._zone): 0 for one in firing} | index.sizes()
            earlier = sorted((day for day in sizes if day <= last), reverse=True)
            later = sorted(day for day in sizes if day > last)
            shown = _page(earlier, sizes)
            # An incident may run over midnight, at either end.
            ended = index.episodes(db, {*earlier[: len(shown) + 1], *later[:1]} & {*index.sizes()})
        # The store may already hold the end of an episode that is still open in the status.
        episodes = {episode.id: episode for episode in (*firing, *ended)}.values()
        by_day: dict[date, list[Incident]] = defaultdict(list)
        for incident in incidents(episodes):
            by_day[_day(incident.start, self._zone)].append(incident)
        return {
            "days": [{"day": day} | listing.of_day(by_day[day]) for day in shown if by_day[day]],
            "earlier": next(iter(earlier[len(shown) :]), None),
            "later": max(_page(later, sizes), default=None),
            "complete": index.is_complete,
        }


def _page(days: list[date], sizes: dict[date, int]) -> list[date]:
    page: list[date] = []
    for day in days[:DAYS_SHOWN]:
        if sum(sizes[one] for one in page) < ENOUGH:
            page.append(day)
    return page


def _day(time: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(time, zone).date()
