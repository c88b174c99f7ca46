"""A period of InfluxDB's `air`, in queries small enough for InfluxDB 3 Core and for our bounds."""

from collections.abc import Iterator, Sequence
from typing import Any

from airsill.influx.client import InfluxClient, QueryTooLarge

SLICE_MS = 86_400_000
SHORTEST_MS = 60_000

# Part of one device's points: its `tags`, `columns` and rows of `values`.
Chunk = dict[str, Any]


class AirSlices:
    """Times are epoch milliseconds, and a period leaves out its end."""

    def __init__(self, client: InfluxClient, database: str, device: str | None) -> None:
        self._client = client
        self._database = database
        self._device = device

    def read(self, start: int, end: int) -> Iterator[Chunk]:
        """In order of time for each device. A slice that is too large is halved."""
        length_ms = SLICE_MS
        while start < end:
            stop = min(start + length_ms, end)
            try:
                chunks = self._select(start, stop, 'GROUP BY "device"')
            except QueryTooLarge:
                if stop - start <= SHORTEST_MS:
                    raise
                length_ms = (stop - start) // 2
                continue
            is_empty = True
            for chunk in chunks:
                is_empty = False
                yield chunk
            start = self._first_time(stop, end) if is_empty else stop

    def daily_totals(
        self, start: int, end: int, fields: Sequence[str]
    ) -> Iterator[tuple[int, int, Chunk]]:
        """Each UTC day's start and end, with one device's counts and sums of the fields."""
        totals = ", ".join(f'count("{field}"), sum("{field}")' for field in fields)
        while (first := self._first_time(start, end)) < end:
            midnight = first - first % SLICE_MS
            start, stop = max(start, midnight), min(midnight + SLICE_MS, end)
            for chunk in self._select(start, stop, 'GROUP BY "device"', totals):
                yield start, stop, chunk
            start = stop

    def _first_time(self, start: int, end: int) -> int:
        """That of the period's first point, or else `end`."""
        if start >= end:
            return end
        try:
            found = next(self._select(start, end, "LIMIT 1"), None)
        except QueryTooLarge:
            if end - start <= SLICE_MS:
                return start
            middle = (start + end) // 2
            first = self._first_time(start, middle)
            return first if first < middle else self._first_time(middle, end)
        return max(start, int(found["values"][0][0])) if found else end

    def _select(self, start: int, end: int, rest: str, what: str = "*::field") -> Iterator[Chunk]:
        where = f"time >= {start}ms AND time < {end}ms"
        if self._device is not None:
            where += ' AND "device" = $device'
        query = f'SELECT {what} FROM "air" WHERE {where} {rest}'
        return self._client.query(self._database, query, {"device": self._device or ""})
