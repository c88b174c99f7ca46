"""Mean levels in service by vehicle, route and hour of the week, with their coverage."""

from collections.abc import Sequence

import duckdb
import pandas as pd

from airsill.core.time import HOUR_S
from airsill_trainer.fleet.slots import POLLUTANTS, SLOT_S

# A mean of less than this share of the time is not given.
LEAST_COVERAGE = 0.5
# What reported for less than this share of the usual time gets no place in a ranking.
LEAST_OF_USUAL_HOURS = 0.2
GROUPS = {
    "vehicles": "device",
    "routes": "route",
    "hours": "isodow(local) AS weekday, hour(local) AS hour",
}


def measured(db: duckdb.DuckDBPyConnection) -> list[str]:
    """The pollutants that any vehicle sent."""
    sums = db.sql(f"SELECT {', '.join(f'sum({name}_s)' for name in POLLUTANTS)} FROM slots")
    return [name for name, seconds in zip(POLLUTANTS, sums.fetchall()[0], strict=True) if seconds]


def ranking(db: duckdb.DuckDBPyConnection, group: str, names: Sequence[str]) -> pd.DataFrame:
    """Per pollutant: its mean, its coverage of the time reported in service, and 1 for the highest.

    A sensor counts as unmeasured from its day in the table `drifting` on.
    """
    starts = ", ".join(f"min(since) FILTER (quantity = '{n}') AS {n}_drifts" for n in names)
    figures = []
    for name in names:
        sound = f"FILTER ({name} IS NOT NULL AND coalesce(day < {name}_drifts, true))"
        figures += [
            f"sum({name} * {name}_s) {sound} / sum({name}_s) {sound} AS {name}",
            f"coalesce(sum({name}_s) {sound}, 0) / count(*) / {SLOT_S} AS {name}_coverage",
        ]
    table: pd.DataFrame = db.sql(f"""
        SELECT {GROUPS[group]}, count(DISTINCT device) AS vehicles, count(DISTINCT day) AS days,
            count(*) * {SLOT_S / HOUR_S}::DOUBLE AS hours, {", ".join(figures)}
        FROM slots LEFT JOIN (SELECT device, {starts} FROM drifting GROUP BY device) USING (device)
        WHERE NOT off_duty {"AND route IS NOT NULL" if group == "routes" else ""}
        GROUP BY ALL ORDER BY ALL
    """).df()
    is_brief = table["hours"] < LEAST_OF_USUAL_HOURS * table["hours"].median()
    for name in names:
        table[name] = table[name].where(table[f"{name}_coverage"] >= LEAST_COVERAGE)
        places = table[name].mask(is_brief).rank(ascending=False, method="min")
        table[f"{name}_rank"] = places.astype("Int64")
    return table
