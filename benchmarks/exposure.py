"""`airsill exposure` against a plain pandas script, on simulated 1 Hz data. Whole processes."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import DEVNULL

PANDAS = """
import sys
import pandas as pd

if sys.argv[1].endswith(".parquet"):
    readings = pd.read_parquet(sys.argv[1]).set_index("time")
else:
    files = [pd.read_csv(path, parse_dates=["time"], index_col="time") for path in sys.argv[1:]]
    readings = files[0] if len(files) == 1 else pd.concat(files)
means = readings.resample("10s").mean()
for window in ("15min", "1h", "8h", "24h"):
    print(means.rolling(window).mean().max())
"""
# A process of its own: a child's peak memory starts from that of its parent.
SIMULATE = """
import sys
import numpy as np
import pandas as pd
from scipy.signal import lfilter

rows, random = int(sys.argv[2]) * 86400, np.random.default_rng(1)
times = np.datetime64("2027-01-04") + np.arange(rows).astype("m8[s]")
table = {"time": np.datetime_as_string(times, timezone="UTC")}
levels = {"co2": 900, "co (ppm)": 3, "no2 (ppb)": 30, "pm25": 15, "pm10": 30}
for name, level in levels.items():
    floor = 420 if name == "co2" else 0
    wander = lfilter([0.02], [1, -0.9995], random.normal(size=rows))
    table[name] = (floor + level * np.exp(wander + random.normal(0, 0.05, rows))).round(2)
frame = pd.DataFrame(table)
frame.to_csv(f"{sys.argv[1]}/bus.csv", index=False)
frame.assign(time=pd.to_datetime(times, utc=True)).to_parquet(f"{sys.argv[1]}/bus.parquet")
for part in range(500):
    frame[600 * part : 600 * (part + 1)].to_csv(f"{sys.argv[1]}/part-{part:03}.csv", index=False)
"""
REPEATS = 3


def cost(*arguments: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one Python process."""
    child = subprocess.Popen([sys.executable, *arguments], stdout=DEVNULL, stderr=DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, arguments)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def row(name, peer, ours):
    (peer_s, peer_mb), (cpu_s, megabytes) = (
        min(cost(*job) for _ in range(REPEATS)) for job in (peer, ours)
    )
    times = f"{cpu_s:.2f} | {peer_s:.2f} | {cpu_s / peer_s:.2f}"
    print(f"| {name} | {times} | {megabytes:.0f} | {peer_mb:.0f} | {megabytes / peer_mb:.2f} |")


def main(days: int) -> None:
    print(f"| {days} simulated days, 5 quantities at 1 Hz | CPU s | pandas | × | MB | pandas | × |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        cost("-c", SIMULATE, folder, str(days))
        sources = {
            "One CSV file": [f"{folder}/bus.csv"],
            "Parquet": [f"{folder}/bus.parquet"],
            "500 files of ten minutes": sorted(map(str, Path(folder).glob("part-*.csv"))),
        }
        for name, paths in sources.items():
            row(name, ("-c", PANDAS, *paths), ("-m", "airsill", "exposure", *paths, "--json"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=70)
    main(parser.parse_args().days)
