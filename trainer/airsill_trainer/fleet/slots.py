"""One vehicle's readings as means over five minutes, checked and flagged by the engine."""

from datetime import datetime, tzinfo

import numpy as np
import pyarrow as pa

from airsill.core.arrays import Floats
from airsill.core.columns import SERVICE
from airsill.core.intervals import OFF_DUTY, Intervals
from airsill.core.labels import texts_at
from airsill.core.readings import ROUTE
from airsill.core.resample import join
from airsill.core.time import HOUR_S
from airsill.exposure.options import SiteOptions
from airsill_trainer.exposure.assessment import assess_data
from airsill_trainer.exposure.sources import DeviceData

# Short enough to show CO2 falling, and the cleanest air of a day.
SLOT_S = 300
POLLUTANTS = ("co2", "co", "no2", "pm25", "pm10", "pm1")
CONTEXT = ("outdoor_pm25", "outdoor_pm10", "outdoor_pm1", "passengers", "lat", "lon")
# `time` is a slot's start in epoch seconds, and `local` the same on the vehicle's clock.
# A pollutant's `_s` is the time that was measured.
SLOTS = pa.schema(
    [
        ("device", pa.string()),
        ("time", pa.int64()),
        ("local", pa.timestamp("s")),
        ("route", pa.string()),
        ("off_duty", pa.bool_()),
        *((name, pa.float32()) for name in (*POLLUTANTS, *CONTEXT)),
        *((f"{name}_s", pa.float32()) for name in POLLUTANTS),
        *((f"{name}_flags", pa.int16()) for name in POLLUTANTS),
    ]
)


def slots_of(data: DeviceData) -> pa.Table:
    """A row for each slot in which any sensor sent something. Pooled readings have none."""
    if data.pooled:
        return SLOTS.empty_table()
    site = SiteOptions(SLOT_S, (), data.zone)
    runs = assess_data(data.device, site, data.data).runs
    return pa.concat_tables([SLOTS.empty_table(), *(_table(data, run) for run in runs)])


def _table(data: DeviceData, run: Intervals) -> pa.Table:
    air = join([run], names=(*POLLUTANTS, *CONTEXT))
    sent = air.sent[:, [name != SERVICE for name in air.names]].any(axis=1)
    # A last reading that holds a little past midnight must not add a day.
    is_tail = (air.times > data.last) & (air.coverage.max(axis=1) < 0.5)
    rows = np.flatnonzero(sent & ~is_tail)
    times, routes = air.times[rows], data.labels.get(ROUTE, ())
    columns: dict[str, object] = {
        "device": [data.device] * len(rows),
        "time": times.astype(np.int64),
        "local": local_times(times, data.zone).astype("datetime64[s]"),
        "route": [route or None for route in texts_at(routes, times + SLOT_S / 2)],
        "off_duty": (air.flags[rows] & OFF_DUTY).any(axis=1),
    }
    for place, name in enumerate((*POLLUTANTS, *CONTEXT)):
        means = air.mean[rows, place].astype(np.float32)
        columns[name] = pa.array(means, mask=np.isnan(means))
        if name in POLLUTANTS:
            columns[f"{name}_s"] = (air.coverage[rows, place] * SLOT_S).astype(np.float32)
            columns[f"{name}_flags"] = air.flags[rows, place]
    return pa.table(columns, SLOTS)


def local_times(times: Floats, zone: tzinfo) -> Floats:
    hours, which = np.unique(times // HOUR_S * HOUR_S, return_inverse=True)
    offsets = [datetime.fromtimestamp(hour, zone).utcoffset() for hour in hours.tolist()]
    seconds: Floats = np.array([offset.total_seconds() if offset else 0 for offset in offsets])
    return times + seconds.take(which)
