"""The fleet's tables as arrays: by vehicle and day, or by vehicle, day and hour."""

import duckdb
import numpy as np
import pandas as pd

from airsill.core.arrays import Bools, Floats, Ints
from airsill_trainer.fleet.routes import UNKNOWN, daily_routes

# An hour counts from 20 minutes in service.
FEWEST_SLOTS = 4


class Panel:
    """`days` are those on which any vehicle reported. NaN is what was not measured."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._days = db.sql("FROM days").df()
        self._hours = db.sql(f"FROM hours WHERE slots >= {FEWEST_SLOTS}").df()
        self.devices = pd.Index(sorted(set(self._days["device"])))
        self.days = pd.DatetimeIndex(sorted(set(self._days["day"])))
        self._day_places = self._places(self._days)
        self._hour_places = (*self._places(self._hours), self._hours["hour"].to_numpy())
        routes = daily_routes(db)
        self.routes: Ints = np.full(self.shape, UNKNOWN)
        self.routes[self._places(routes)] = routes["route"]
        self.in_service: Bools = np.asarray(np.isfinite(self.hourly("slots")).any(axis=2))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.devices), len(self.days)

    def hourly(self, column: str) -> Floats:
        values = np.full((*self.shape, 24), np.nan)
        values[self._hour_places] = self._hours[column].to_numpy(float, na_value=np.nan)
        return values

    def daily(self, column: str) -> Floats:
        values = np.full(self.shape, np.nan)
        values[self._day_places] = self._days[column].to_numpy(float, na_value=np.nan)
        return values

    def all_day(self, daily: Floats) -> Floats:
        """A day's figure in each of its hours in service."""
        return np.where(np.isnan(self.hourly("slots")), np.nan, daily[..., None])

    def _places(self, table: pd.DataFrame) -> tuple[Ints, Ints]:
        days = pd.DatetimeIndex(table["day"])
        return self.devices.get_indexer(pd.Index(table["device"])), self.days.get_indexer(days)
