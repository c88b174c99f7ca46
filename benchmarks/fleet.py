"""`airsill fleet` on simulated fleets: python benchmarks/fleet.py findings|changes|speed

findings  How many mild faults are found within five service days, and how many findings are false.
changes   How often the interval of a before-and-after holds the true effect.
speed     Time and memory for a month, against a plain pandas script.

The fleets come from Airsill's simulator, and from tests/other_fleet.py, whose physics is its own.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import Table, csv
from rich.console import Console
from rich.progress import track

from airsill.core.periods import parse_shifts
from airsill_sim.faults import parse_fault
from airsill_sim.fleet import Fleet
from airsill_sim.history import write_history
from airsill_trainer import assess_fleet
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.fleet.review import FleetRequest
from airsill_trainer.jobs.fleet import review_in
from commands import apart

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from other_fleet import EVERYTHING, FIRST_DAY, KINDS, Depot

DAYS, WITHIN_DAYS = 14, 5
# The report is made on each of these nights, and a false finding on any of them counts.
NIGHTS = (WITHIN_DAYS, 9, DAYS)
DEAD = ("co-stuck", "co2-stuck", "pm25-stuck", "co-zero", "pm25-zero", "outdoor_pm25-stuck")
OURS = {
    "leak": "slow-leak,strength=0.1",
    "filter": "filter",
    "damper": "damper",
    "co2-drift": "drift,quantity=co2",
    "co-drift": "drift,quantity=co",
}
PANDAS = """
import sys
import pandas as pd

names = ["co2 (ppm)", "co (ppm)", "pm25 (ug/m3)"]
hourly = []
for path in sys.argv[2:]:
    frame = pd.read_csv(path, usecols=["time", "device", "route", *names], parse_dates=["time"])
    keys = ["device", "route", frame["time"].dt.floor("h")]
    hourly.append(frame.groupby(keys)[names].agg(["sum", "count"]))
hours = pd.concat(hourly)
when = hours.index.get_level_values("time")
groups = {"vehicles": "device", "routes": "route", "hours": [when.day_of_week, when.hour]}
for name, keys in (groups | {"days": ["device", when.date]}).items():
    totals = hours.groupby(keys).sum()
    means = totals.xs("sum", axis=1, level=1) / totals.xs("count", axis=1, level=1)
    means.to_csv(f"{sys.argv[1]}/pandas-{name}.csv")
"""


def some_faults(rng, buses):
    """On up to half of the buses. A fault begins on the first day, or five days before the end."""
    chosen = rng.permutation(buses)[: rng.integers(0, min(buses // 2, 5) + 1)].tolist()
    kinds = rng.choice(list(KINDS), len(chosen), p=[0.28, 0.28, 0.28, 0.08, 0.08]).tolist()
    firsts = rng.choice([0, DAYS - WITHIN_DAYS], len(chosen), p=[0.4, 0.6]).tolist()
    return list(zip(chosen, kinds, firsts, strict=True))


def other_fleet(rng, seed, folder):
    buses, routes = int(rng.choice([4, 5, 6, 8, 12])), int(rng.integers(1, 4))
    faults = some_faults(rng, buses)
    sound = sorted(set(range(buses)) - {bus for bus, _, _ in faults})
    dead = [(sound[0], str(rng.choice(DEAD)), int(rng.integers(DAYS)))] * (rng.random() < 0.3)
    depot = Depot(
        buses=buses,
        days=DAYS,
        seed=seed,
        has=tuple(name for name in EVERYTHING if rng.random() < 0.6),
        crowding=tuple(rng.uniform(0.6, 1.8, routes)),
        dirt=tuple(rng.uniform(0.8, 2.2, routes)),
        rotates=rng.random() < 0.3,
        smoky_days=tuple(range(first := rng.integers(DAYS), first + rng.integers(3))),
        faults=faults + dead,
        hours=(int(rng.integers(5, 8)), int(rng.integers(15, 23))),
        every_min=int(rng.choice([1, 2, 5])),
    )
    return depot.frame(), FIRST_DAY.date(), buses, faults, depot


def our_fleet(rng, seed, folder):
    buses = int(rng.choice([4, 6, 8]))
    faults = some_faults(rng, buses)
    texts = [f"{OURS[kind]},device=bus-{bus + 1},after={day}d,for=99d" for bus, kind, day in faults]
    fleet = Fleet(
        buses=buses,
        seed=seed,
        seconds=DAYS * 86400,
        period_s=50,
        duty=parse_shifts("06:00-20:00"),
        faults=tuple(map(parse_fault, texts)),
    )
    write_history(fleet, folder / "data", 300)
    first_day = pd.Timestamp(fleet.start, unit="s").date()
    return folder / "data", first_day, buses, [(bus + 1, *rest) for bus, *rest in faults], seed


def findings(trials, first_seed, verbose, worlds):
    for world in (other_fleet, our_fleet):
        if world.__name__.split("_")[0] not in worlds:
            continue
        counts = Counter()
        for seed in progress(range(first_seed, first_seed + trials), world.__name__):
            with tempfile.TemporaryDirectory() as folder:
                trial(world, seed, Path(folder), counts, verbose)
        print(f"\n{world.__name__}: {trials} simulated fleets")
        for kind in KINDS:
            for start in ("midway", "first day"):
                found, unchecked, cases = (counts[kind, start, n] for n in ("found", "said", "all"))
                print(f"  {kind}, {start}: {found} of {cases}; {unchecked} named as not checked")
        print(f"  false findings: {counts['false']} in {counts['bus-weeks']} bus-weeks")
        print(f"  faults given another kind: {counts['mistaken']}")


def trial(world, seed, folder, counts, verbose):
    data, first_day, buses, faults, about = world(np.random.default_rng(seed), seed, folder)
    nights = {}
    for night in NIGHTS:
        nights[night] = review(data, folder, first_day + timedelta(night))
    named = {night: {(f.device, f.kind) for f in nights[night].findings} for night in NIGHTS}
    false = set().union(*named.values())
    for bus, kind, first in faults:
        key, start = (f"bus-{bus}", KINDS[kind]), "midway" if first else "first day"
        night = first + WITHIN_DAYS
        is_said = key in {(one.device, one.kind) for one in nights[night].unchecked}
        counts[kind, start, "all"] += 1
        counts[kind, start, "found"] += key in named[night]
        counts[kind, start, "said"] += is_said
        if verbose and key not in named[night]:
            print("missed", bus, kind, first, "said" * is_said, about)
        false.discard(key)
    faulty = {f"bus-{bus}" for bus, _, _ in faults}
    for device, kind in false:
        counts["mistaken" if device in faulty else "false"] += 1
        if verbose:
            print("FALSE", device, kind, [n for n in NIGHTS if (device, kind) in named[n]], about)
    counts["bus-weeks"] += (buses - len(faults)) * DAYS // 7


def review(data, folder, until):
    """As the command does it, but without drawing the report."""
    return review_in(folder / "out", [data], FileOptions(), FleetRequest(until=until, jobs=1))


def changes(trials, first_seed):
    counts = Counter()
    for seed in progress(range(first_seed, first_seed + trials), "changes"):
        rng = np.random.default_rng(seed)
        buses = int(rng.choice([4, 6, 8, 12]))
        changed = rng.permutation(buses)[: rng.integers(1, buses // 2 + 1)].tolist()
        days = rng.integers(5, 9, len(changed)).tolist()
        depot = Depot(buses, DAYS, seed, rotates=rng.random() < 0.3, hours=(7, 17), every_min=5)
        work = [(bus, "new-filter", day) for bus, day in zip(changed, days, strict=True)]
        rows = [f"bus-{bus},{FIRST_DAY.date() + timedelta(day)},filter\n" for bus, _, day in work]
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
            print("vehicle,date,what\n", *rows, sep="", file=file, flush=True)
            found = assess_fleet(replace(depot, faults=work).frame(), changes=file.name).changes
        # A filter changes neither gas, so those are the trials of no change.
        for one in found.itertuples():
            truth = -30 if one.quantity == "pm25" else 0
            counts[one.quantity, truth, "held"] += one.low <= truth <= one.high
            counts[one.quantity, truth, "clear"] += one.verdict in ("lower", "higher")
    for name, truth in dict.fromkeys(key[:2] for key in counts):
        held, clear = counts[name, truth, "held"], counts[name, truth, "clear"]
        print(f"{name}, truly {truth} %: inside {held} of {trials} intervals; clear in {clear}")


def speed(buses, kept):
    """A file for each bus and month, and then a file for each bus with one more day."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        month, day = apart(write_month, kept or folder, buses)
        command = ["airsill", "fleet", "--out", folder / "out", "--jobs", "1"]
        timed("pandas, the month", [sys.executable, "-c", PANDAS, folder, *month])
        timed("airsill, the month for the first time", [*command, *month])
        timed("airsill, the month again", [*command, *month])
        timed("airsill, one more day", [*command, *month, *day])
        print(f"report.html: {(folder / 'out/report.html').stat().st_size / 1e6:.2f} MB")
        timed("airsill, that day alone", [*command, "--out", folder / "alone", *day])


def write_month(folder, buses):
    """Ten simulated buses, one of which leaks, and copies of them under other names."""
    month, day = ([folder / f"bus-{n}-{part}.csv" for n in range(buses)] for part in ("a", "b"))
    depot = Depot(10, 31, hours=(0, 24), every_min=1, faults=[(0, "leak", 20)])
    rng = np.random.default_rng(0)
    for bus in progress(range(0 if day[-1].exists() else depot.buses), "writing"):
        frame = depot.bus(bus)
        frame = frame.loc[frame.index.repeat(6)].reset_index(drop=True)
        frame["time"] += pd.to_timedelta(frame.index % 6 * 10, unit="s")
        frame["time"] = frame["time"].dt.as_unit("s")
        for header in (header for header in frame if "(" in header):
            frame[header] = (frame[header] * rng.normal(1, 0.01, len(frame))).round(2)
        for paths, rows in ((month, frame[:-8640]), (day, frame[-8640:])):
            table, text = Table.from_pandas(rows, preserve_index=False), io.BytesIO()
            csv.write_csv(table, text, csv.WriteOptions(quoting_style="none"))
            for copy in range(bus, buses, depot.buses):
                paths[copy].write_bytes(text.getvalue().replace(b"bus-%d" % bus, b"bus-%d" % copy))
    return month, day


def timed(label, command):
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed.")
    cpu_s, wall_s = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    print(f"{label}: {cpu_s:.1f} s of CPU, {wall_s:.1f} s, {usage.ru_maxrss >> 10} MB", flush=True)


def progress(items, name):
    return track(items, name, console=Console(stderr=True), transient=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["findings", "changes", "speed"])
    parser.add_argument("--trials", type=int, default=80)
    parser.add_argument("--seed", type=int, default=50_000, help="The first trial's.")
    parser.add_argument("--buses", type=int, default=200)
    parser.add_argument("--data", type=Path, help="Keep the month's files in this folder.")
    parser.add_argument("--worlds", default="other,our")
    parser.add_argument("--verbose", action="store_true", help="List each miss and false finding.")
    given = parser.parse_args()
    if given.what == "speed":
        speed(given.buses, given.data)
    elif given.what == "changes":
        changes(given.trials, given.seed)
    else:
        findings(given.trials, given.seed, given.verbose, given.worlds)
