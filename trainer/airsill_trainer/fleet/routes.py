"""Which vehicles drove the same way on each day: by the route's name, or else by their tracks."""

from collections import Counter

import duckdb
import pandas as pd

UNKNOWN = -1
# A route that takes less of a day does not shape that day's air.
LEAST_SHARE = 0.2
# About a kilometre.
CELL_DEGREES = 0.01
# Two tracks are one route if they share so much of the cells that either visits.
SHARED_CELLS = 0.6
FEWEST_DAYS = 3


def daily_routes(db: duckdb.DuckDBPyConnection) -> pd.DataFrame:
    """`device`, `day` and `route`, a number that is UNKNOWN where nothing tells."""
    days = db.sql(f"""
        WITH shares AS (
            SELECT device, day, route,
                count(*) / sum(count(*)) OVER (PARTITION BY device, day) AS share
            FROM slots WHERE NOT off_duty AND route IS NOT NULL GROUP BY device, day, route
        ), named AS (
            SELECT device, day, string_agg(route, chr(10) ORDER BY route) AS name
            FROM shares WHERE share >= {LEAST_SHARE} GROUP BY ALL
        ), tracks AS (
            SELECT device, day, list(DISTINCT
                floor(lat / {CELL_DEGREES})::BIGINT * 100000 + floor(lon / {CELL_DEGREES})::BIGINT
            ) FILTER (lat + lon IS NOT NULL) AS cells
            FROM slots WHERE NOT off_duty GROUP BY ALL
        )
        SELECT device, day, name, CASE WHEN name IS NULL THEN cells END
        FROM tracks LEFT JOIN named USING (device, day) ORDER BY device, day
    """).fetchall()
    tracks: list[set[int]] = []
    keys = [name or (cells and _track(set(cells), tracks)) for _, _, name, cells in days]
    counts = Counter(keys)
    # A track that is seldom driven again is no route.
    known = (key for key in counts if isinstance(key, str) or (key and counts[key] >= FEWEST_DAYS))
    numbers = {key: number for number, key in enumerate(known)}
    rows = [(*day[:2], numbers.get(key, UNKNOWN)) for day, key in zip(days, keys, strict=True)]
    return pd.DataFrame(rows, columns=["device", "day", "route"])


def _track(cells: set[int], tracks: list[set[int]]) -> int:
    """The number, from 1, of the first track that is alike. A new one is added."""
    for number, other in enumerate(tracks, 1):
        shared = len(cells & other)
        if shared >= SHARED_CELLS * (len(cells) + len(other) - shared):
            return number
    tracks.append(cells)
    return len(tracks)
