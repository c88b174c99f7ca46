"""Calibrations on real co-locations, and the CO2 drift notice on simulated buses.

    python benchmarks/calibration.py [--buses 25] [--weeks 4]

docs/methods/calibration.md has the method and the figures.
"""

import argparse
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec import structs

from airsill.cabin.ventilation import Cabin
from airsill.core.periods import parse_shifts
from airsill.core.time import DAY_S
from airsill.engine.batch import BatchRun
from airsill.exposure.options import SiteOptions
from airsill_sim.physics.devices import START, bus
from airsill_sim.physics.routes import ROUTES
from airsill_trainer import calibrate, read


class Case(NamedTuple):
    """`signals` are the box's other columns, by the names that they get."""

    file: str
    quantity: str
    sensor: str
    reference: str
    signals: dict[str, str] = {}  # noqa: RUF012


CLIMATE = {"rh": "RH", "temperature": "T"}
OXIDES = {"s1": "PT08.S1(CO)", "s2": "PT08.S2(NMHC)", "s3": "PT08.S3(NOx)"}
OXIDES |= {"s4": "PT08.S4(NO2)", "s5": "PT08.S5(O3)"}
UCI = "uci-airquality/AirQualityUCI.csv"
KOLKATA = "pm25", "pm2_5", "pm", {"rh": "rh", "temperature": "tc"}
SPRING = Case("quant/Fig6_a_c.csv", "pm25", "LCS3", "PM2.5_Fidas200")
AUTUMN = SPRING._replace(file="quant/Fig6b.csv")


def _oxides_but(own):
    return CLIMATE | {name: header for name, header in OXIDES.items() if name != own}


CASES = {
    "QUANT NO2": Case("quant/Fig5.csv", "no2", "LCS1", "NO2", {"o3": "LCS2"}),
    "QUANT O3": Case("quant/Fig5.csv", "o3", "LCS2", "O3", {"no2": "LCS1"}),
    "QUANT PM2.5, LCS3, spring": SPRING,
    "QUANT PM2.5, LCS3, autumn": AUTUMN,
    "QUANT PM2.5, LCS4": Case("quant/Fig6_a_c.csv", "pm25", "LCS4", "PM2.5_BAM1020"),
    "Kolkata PM2.5, BN": Case("kolkata-bus/colocation-BN.csv", *KOLKATA),
    "Kolkata PM2.5, CP": Case("kolkata-bus/colocation-CP.csv", *KOLKATA),
    "UCI CO, with climate": Case(UCI, "co", OXIDES["s1"], "CO(GT)", CLIMATE),
    "UCI NO2, with climate": Case(UCI, "no2", OXIDES["s4"], "NO2(GT)", CLIMATE),
    "UCI CO, with all five oxides": Case(UCI, "co", OXIDES["s1"], "CO(GT)", _oxides_but("s1")),
    "UCI NO2, with all five oxides": Case(UCI, "no2", OXIDES["s4"], "NO2(GT)", _oxides_but("s4")),
}
UNITS = {"no2": "ppb", "o3": "ppb", "co": "ppm", "pm25": "ug/m3"}


def table(folder, case):
    """The whole rows, read by pandas alone. Levels stay in the file's unit."""
    if case.file == UCI:
        rows = pd.read_csv(folder / case.file, sep=";", decimal=",", na_values=["-200", "-200,0"])
        times = pd.to_datetime(rows["Date"] + rows["Time"], format="%d/%m/%Y%H.%M.%S", utc=True)
    else:
        rows = pd.read_csv(folder / case.file)
        times = pd.to_datetime(rows.iloc[:, 0], utc=True)
    columns = {case.quantity: case.sensor, "true": case.reference} | case.signals
    return pd.DataFrame({"time": times} | {n: rows[h] for n, h in columns.items()}).dropna()


def corrected(case, fitted_on, used_on):
    """The later rows as `--calibration` gives them, and what `calibrate` said."""
    options = {"units": UNITS | {"temperature": "C"}, "stamp": "start"}
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "sensor.toml"
        asked = {"quantity": case.quantity, "terms": list(case.signals), "until": "2100-01-01"}
        found = calibrate(fitted_on, reference="true", out=out, **asked, **options)
        values = read(used_on.drop(columns="true"), calibration=out, **options)
    return values.set_index("time")[case.quantity].loc[used_on["time"]].to_numpy(), found


def rmse(values, rows):
    return float(np.sqrt(np.mean((values - rows["true"].to_numpy()) ** 2)))


def least_squares(columns, earlier, later):
    inputs = [np.column_stack((np.ones(len(rows)), rows[columns])) for rows in (earlier, later)]
    return inputs[1] @ np.linalg.lstsq(inputs[0], earlier["true"])[0]


def score(case, earlier, later):
    ours, found = corrected(case, earlier, later)
    return {
        "raw": rmse(later[case.quantity].to_numpy(), later),
        "line": rmse(least_squares([case.quantity], earlier, later), later),
        "regression": rmse(least_squares([case.quantity, *case.signals], earlier, later), later),
        "airsill": rmse(ours, later),
        "terms": " ".join(found["calibration"]["terms"]),
        "ahead_h": found["clock_offset_s"] / 3600,
    }


def later_half(folder, case):
    rows = table(folder, case)
    return score(case, rows[: len(rows) // 2], rows[len(rows) // 2 :])


DUTIES = (["05:00-23:00"], ["06:00-20:00"], ["06:00-10:00", "15:00-19:00"], ["05:30-00:30"])
DRIFT_PPM = 100.0
# A sound sensor's own error lies within this. The town's CO2 wanders from day to day.
SENSOR_ERROR_PPM = 25.0
TOWN_SD_PPM = 10.0


def co2_notices(number, days, drift_ppm=0.0, from_day=0.0, period_s=20.0):
    """For one simulated bus: the day and the proposed offset of each notice, and the true one."""
    rng = np.random.default_rng(number)
    device = bus(
        f"bus-{number}",
        seed=number,
        period_s=period_s,
        route=ROUTES[number % len(ROUTES)],
        crowding=rng.uniform(0.5, 1.5),
        duty=parse_shifts(DUTIES[number % len(DUTIES)]),
        ignition=number % 3 == 0,
    )
    own_ppm = rng.uniform(-SENSOR_ERROR_PPM, SENSOR_ERROR_PPM)
    town_ppm = rng.normal(0, TOWN_SD_PPM, days + 1)
    wanted = {"co2", "lat", "lon", "speed", "ignition", *["passengers"] * (number % 5 > 0)}
    blocks = []
    for block in device.run(days * DAY_S).blocks:
        if names := tuple(name for name in block.names if name in wanted):
            values = block.values[:, [block.names.index(name) for name in names]]
            if "co2" in names:
                day = (block.times - START) / DAY_S
                values[:, 0] += own_ppm + town_ppm[day.astype(int)] + drift_ppm * (day >= from_day)
            blocks.append(structs.replace(block, names=names, values=values))
    site = SiteOptions(max(period_s, 10.0), (), cabin=Cabin())
    episodes = (e for step in BatchRun(device.name, site, blocks).steps() for e in step.episodes)
    notices = {e.id: e for e in episodes if e.rule == "offset:co2"}.values()
    proposed = [
        ((e.start - START) / DAY_S, int(re.findall(r"[+-]\d+", e.advice)[0])) for e in notices
    ]
    return proposed, -(own_ppm + drift_ppm)


def drifting(number):
    """Days until a drift is noticed, and the error of the proposed offset. It starts on day 3."""
    from_day = 2 + np.random.default_rng([number, 1]).random()
    notices, true_ppm = co2_notices(number, 8, DRIFT_PPM * (-1) ** (number // 4), from_day)
    return (notices[0][0] - from_day, notices[0][1] - true_ppm) if notices else (np.inf, np.nan)


def report_colocations(folder):
    scores = pd.DataFrame({name: later_half(folder, case) for name, case in CASES.items()}).T
    figures = scores[["line", "regression", "airsill"]].astype(float)
    scores["of the better"] = figures["airsill"] / figures[["line", "regression"]].min(axis=1)
    print(scores.to_string(float_format="{:.3f}".format))
    print(f"Mean ratio to the better: {scores['of the better'].mean():.3f}")
    print("Spring on autumn:", score(SPRING, table(folder, SPRING), table(folder, AUTUMN)))


def report_drift(buses, weeks):
    false = 0
    for number in range(buses):
        false += len(co2_notices(number, 7 * weeks)[0])
        print(f"\rSimulated sound buses: {number + 1} of {buses}", end="", flush=True)
    print(f"\n{false} false notice(s) in {buses * weeks} bus-weeks")
    days, errors = np.array([drifting(number) for number in range(100, 100 + 2 * buses)]).T
    print(
        f"A drift of {DRIFT_PPM:g} ppm: {(days <= 3).sum()} of {len(days)} noticed within 3 days; "
        f"median {np.median(days):.1f}, longest {days.max():.1f}. The proposed offset is out by "
        f"{np.nanmedian(abs(errors)):.0f} ppm at the median, {np.nanmax(abs(errors)):.0f} at most"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--buses", type=int, default=25)
    parser.add_argument("--weeks", type=int, default=4)
    arguments = parser.parse_args()
    if "AIRSILL_DATA" in os.environ:
        report_colocations(Path(os.environ["AIRSILL_DATA"]))
    if arguments.buses:
        report_drift(arguments.buses, arguments.weeks)
