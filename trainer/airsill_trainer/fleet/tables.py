"""The summary in DuckDB: the tables `slots`, `days` and `hours` of a period, and its `cells`.

In all three, a pollutant's own column holds what sound sensors measured in service. `_read` is
what may show a fault: it keeps a sensor that reads too low, and leaves out one at its full scale.
"""

from collections.abc import Iterable
from datetime import date

import duckdb

from airsill.cabin.ventilation import LEAST_EXCESS_PPM, Cabin
from airsill.core.intervals import DOUBTED, STUCK, TOO_LOW, UNTRUSTED
from airsill_trainer.fleet.slots import CONTEXT, POLLUTANTS, SLOT_S
from airsill_trainer.fleet.summary import Summary

MEMORY_LIMIT = "1GB"
UNREADABLE = UNTRUSTED & ~TOO_LOW
OUTDOOR_PPM = Cabin().outdoor_co2_ppm
# In a day's service, the CO2 of any bus varies by more than this.
LEAST_CO2_SPREAD_PPM = 5
# A sensor that varies so much less than the fleet's in a day gives only its own noise.
LEAST_OF_USUAL_SPREAD = 0.1
FEWEST_SLOTS_FOR_SPREAD = 24
# Clean air can look constant to a gas cell, so CO and NO2 have none.
SPREADS = {
    "co2": "stddev(co2)",
    "co": "NULL::DOUBLE",
    "no2": "NULL::DOUBLE",
    **{name: f"stddev({name}) / greatest(avg({name}), 1)" for name in ("pm25", "pm10", "pm1")},
}
# After so long off duty, a leak has mostly left the cabin.
PARKED_S = 7200
# A fixed station's position wanders by less than about 200 m, and its CO2 varies by less than this.
FIXED_DEGREES, OUTDOOR_CO2_SPREAD_PPM = 0.002, 50
OUTSIDE = tuple(name for name in CONTEXT if name.startswith("outdoor_"))
CELLS = """
    CREATE TABLE cells AS FROM read_parquet($files)
    WHERE day >= $since AND day < $until AND ($device IS NULL OR device = $device)
"""


def open_tables(
    summary: Summary, since: date | None, until: date | None, device: str | None
) -> duckdb.DuckDBPyConnection:
    """Close it after use."""
    settings = {"memory_limit": MEMORY_LIMIT, "temp_directory": str(summary.folder / "spilled")}
    db = duckdb.connect(config={**settings, "preserve_insertion_order": False})
    chosen = {"since": since or date.min, "until": until or date.max, "device": device}
    db.execute(_merged(), {"files": _patterns(summary, "slots"), **chosen})
    db.execute(_slots())
    db.execute("DROP TABLE merged")
    db.execute(CELLS, {"files": _patterns(summary, "cells"), **chosen})
    return db


def _patterns(summary: Summary, table: str) -> list[str]:
    # DuckDB would take a bracket in a folder's name for a pattern.
    return [name.replace("[", "[[]") for name in summary.files(table)]


def drop_fixed_stations(db: duckdb.DuckDBPyConnection) -> list[str]:
    """Take out and name the devices that never move and carry nobody, unless all are such.

    A bus whose receiver is frozen still shows its route, its passengers or their CO2.
    """
    judged = db.sql(f"""
        SELECT device, count(route) = 0 AND count(lat) > count(*) / 2 AND max(abs(lat)) > 0
            AND greatest(max(lat) - min(lat), max(lon) - min(lon)) < {FIXED_DEGREES}
            AND coalesce(max(passengers), 0) = 0
            AND coalesce(stddev(co2_read), 0) < {OUTDOOR_CO2_SPREAD_PPM}
        FROM slots GROUP BY device ORDER BY device
    """).fetchall()
    fixed = [device for device, is_fixed in judged if is_fixed]
    if len(fixed) in (0, len(judged)):
        return []
    for table in ("slots", "cells"):
        db.execute(f"DELETE FROM {table} WHERE device IN $fixed", {"fixed": fixed})
    return fixed


def add_hours_and_days(db: duckdb.DuckDBPyConnection) -> None:
    db.execute(_hours())
    db.execute(_days())


def add_drifting(db: duckdb.DuckDBPyConnection, sensors: Iterable[tuple[str, str, date]]) -> None:
    """The table `drifting`. Rankings and hot spots leave each sensor out from its day on."""
    db.execute("CREATE TABLE drifting (device VARCHAR, quantity VARCHAR, since DATE)")
    for sensor in sensors:
        db.execute("INSERT INTO drifting VALUES (?, ?, ?)", sensor)


def _each(template: str, names: Iterable[str] = POLLUTANTS) -> str:
    return ", ".join(template.replace("@", name) for name in names)


def _merged() -> str:
    """Where several files hold a vehicle's slot, such as its gases and its positions."""
    return f"""
        CREATE TABLE merged AS
        WITH chosen AS NOT MATERIALIZED (
            SELECT *, local::DATE AS day FROM read_parquet($files)
            WHERE local >= $since AND local < $until AND device = coalesce($device, device)
        ), repeated AS MATERIALIZED (
            SELECT device, time FROM chosen GROUP BY ALL HAVING count(*) > 1
        )
        SELECT * FROM chosen ANTI JOIN repeated USING (device, time)
        UNION ALL BY NAME
        SELECT device, time, min(local) AS local, min(local)::DATE AS day, max(route) AS route,
            bool_or(off_duty) AS off_duty,
            {_each("(sum(@ * @_s) / nullif(sum(@_s), 0))::FLOAT AS @")},
            {_each(f"least(sum(@_s), {SLOT_S})::FLOAT AS @_s")},
            {_each("bit_or(@_flags) AS @_flags")},
            {_each("avg(@)::FLOAT AS @", CONTEXT)}
        FROM chosen SEMI JOIN repeated USING (device, time)
        GROUP BY device, time
    """


def _slots() -> str:
    """A doubt takes time to arise, so one that covers half a day is taken for all of it."""
    in_service = "FILTER (NOT off_duty AND @ IS NOT NULL)"
    half = f"avg((@_flags & {UNREADABLE} > 0)::INT) {in_service} > 0.5"
    doubts = f"(CASE WHEN {half} THEN bit_or(@_flags) & {UNREADABLE} ELSE 0 END) AS @_doubts"
    spreads = ", ".join(
        f"CASE WHEN count({name}) >= {FEWEST_SLOTS_FOR_SPREAD} THEN {spread} END AS {name}_spread"
        for name, spread in SPREADS.items()
    )
    usual = "quantile_disc(@_spread, 0.5) OVER (PARTITION BY day)"
    least = f"CASE WHEN '@' = 'co2' THEN {LEAST_CO2_SPREAD_PPM} ELSE 0 END"
    is_flat = f"@_spread < greatest({LEAST_OF_USUAL_SPREAD} * {usual}, {least})"
    return f"""
        CREATE TABLE slots AS
        WITH whole_days AS (
            SELECT device, day, {_each(doubts)}, {spreads},
                {_each("max(@) > min(@) AS @_varies", OUTSIDE)}
            FROM merged GROUP BY device, day
        ), judged AS (
            SELECT *, {_each(f"CASE WHEN {is_flat} THEN {STUCK} ELSE 0 END AS @_flat")}
            FROM whole_days
        ), flagged AS (
            SELECT * REPLACE ({_each("(@_flags | @_doubts | @_flat)::SMALLINT AS @_flags")})
            FROM merged JOIN judged USING (device, day)
        )
        SELECT device, time, local, day, route, off_duty, passengers, lat, lon,
            {_each("CASE WHEN @_varies THEN @ END AS @", OUTSIDE)},
            {_each(f"CASE WHEN @_flags & {DOUBTED} = 0 AND NOT off_duty THEN @ END AS @")},
            {_each(f"CASE WHEN @_flags & {UNREADABLE} = 0 THEN @ END AS @_read")},
            {_each("@_s, @_flags")}
        FROM flagged
    """


def _hours() -> str:
    """Hours in service. `co2_rise` is in ppm per hour."""
    return f"""
        CREATE TABLE hours AS
        SELECT device, day, hour(local) AS hour, count(*) AS slots,
            {_each("avg(@_read) AS @_read")},
            {_each("avg(@) AS @", OUTSIDE)},
            avg(passengers) FILTER (co2_read IS NOT NULL) AS passengers,
            (arg_max(co2_read, time) - arg_min(co2_read, time)) * 3600 / {SLOT_S}
                / nullif(count(co2_read) - 1, 0) AS co2_rise
        FROM slots WHERE NOT off_duty GROUP BY ALL
    """


def _days() -> str:
    """`co2_fall` is how fast CO2 fell from slot to slot at best, as a share of its excess."""
    long_enough = f"count(@_read) FILTER (off_duty) >= {PARKED_S / SLOT_S}"
    parked = f"CASE WHEN {long_enough} THEN median(@_read) FILTER (off_duty) END AS @_parked"
    return f"""
        CREATE TABLE days AS
        WITH steps AS (
            SELECT now.*, CASE WHEN before.co2_read > {OUTDOOR_PPM + LEAST_EXCESS_PPM} THEN
                (before.co2_read - now.co2_read) / (before.co2_read - {OUTDOOR_PPM}) END AS fall
            FROM slots AS now
            LEFT JOIN slots AS before ON before.device = now.device
                AND before.time = now.time - {SLOT_S}
        )
        SELECT device, day,
            quantile_cont(fall, 0.9) FILTER (NOT off_duty) AS co2_fall,
            {_each("avg(@_read) FILTER (NOT off_duty) AS @_read")},
            {_each("min(@_read) FILTER (NOT off_duty) AS @_floor")},
            {_each(parked, ("co", "no2"))},
            {_each("bit_or(@_flags) FILTER (NOT off_duty) AS @_flags")},
            {_each("sum(@_s) AS @_s")}
        FROM steps GROUP BY ALL
    """
