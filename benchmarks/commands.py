"""Each command at a usual size and at ten times that, on simulated inputs.

`train` and `compare` have benchmarks of their own.

Commands are whole processes, start-up included. The status page and the upload are timed inside a
real agent on a simulated clock, and their peak memory is that agent's. Needs Linux, mosquitto and
influxd: python benchmarks/commands.py [ROW...]
"""

import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from exposure import SIMULATE, cost

DAY_S = 86400
TURN_S = 600
REQUESTS = 20
LEVELS = {"co2": 900, "co": 3, "no2": 30, "pm25": 15, "pm10": 30}
# A roadside box's one-minute means of 24 quantities. This many days make 40,000 rows.
TRAINING_DAYS = 28
COMPARED_DAYS = 2
GOAL = "--target no2 --stamp start"


def airsill(arguments):
    return cost("-m", "airsill", *arguments.split())


def made(name, make):
    """An input that rows share. Its first user makes it."""
    if not Path(name).exists():
        make()
    return name


def samples(days):
    folder = Path(f"samples-{days}")
    folder.mkdir(exist_ok=True)
    return made(f"{folder}/bus.csv", lambda: cost("-c", SIMULATE, str(folder), str(days)))


def simulate(days):
    box = "--buses 0 --period 10s --interval 1m --start 2025-01-06T00:00"
    return airsill(f"simulate {box} --duration {days}d --history means-{days}")


def means(days):
    return made(f"means-{days}/roadside-1.csv", lambda: simulate(days))


def exposure(options, days):
    return airsill(f"exposure {samples(days)} --guidelines niosh,bus-co2 {options}")


def forecasting(days):
    """The default model, as a forecaster."""
    return f"train {means(days)} {GOAL} --horizon 15m"


def comparing(days):
    """Every model, as an estimate of the present from seven inputs."""
    return f"compare {means(days)} {GOAL} --inputs co,so2,pm10,temperature,rh,wind_speed,hour"


def predict(days):
    model = made("model", lambda: airsill(f"{forecasting(TRAINING_DAYS)} --out model"))
    return airsill(f"predict {model} {means(days)} --stamp start --out predicted.csv")


def publish(arguments):
    """An agent sets the pace, as it would for a user."""
    from servers import Agent, Mosquitto

    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(folder) as broker,
        Agent(Path(folder, "agent"), broker),
    ):
        return airsill(f"{arguments} --broker {broker.url} --speed max")


def filled(folder, days, devices=1, settings=""):
    """An agent that has heard 10-second means from each device until about now."""
    from simulated import Box, Computer

    start, seconds = int(time.time() // TURN_S * TURN_S - days * DAY_S), round(days * DAY_S)
    Path(folder).mkdir()
    box = Box(Path(folder), Computer(start), settings)
    for turn in range(start, start + seconds, TURN_S):
        posts = []
        for at in range(turn, turn + TURN_S, 10):
            air = {name: level * (1 + math.sin(at / level) / 3) for name, level in LEVELS.items()}
            payload = json.dumps({"time": at, "duration": 10} | air).encode()
            posts += [(f"sensors/bus-{n}/air", payload) for n in range(devices)]
        box.after(TURN_S, *posts)
    return box


def page(folder, days, devices):
    """The fleet, a device's last 24 hours and /metrics, none of them from the cache."""
    from airsill.web.routes import Routes
    from footprint import own

    box, cpu_s = filled(folder, days, devices), 0.0
    for _ in range(REQUESTS):
        site, before = Routes(box.agent, box.settings), time.thread_time()
        for path in ("/api/fleet", "/api/device", "/metrics"):
            assert site.get(path, {"name": "bus-0", "span": "24h"}).code == 200
        cpu_s += time.thread_time() - before
    box.stop()
    return cpu_s / REQUESTS, own("status", "VmHWM") / 1024


def backlog(days):
    from footprint import own, upload
    from servers import Influx

    with Influx(Path(f"influx-{days}")) as influx:
        influx.kill()
        settings = f'[influx]\nurl = "{influx.url}"\ndatabase = "airsill"'
        cpu_s = upload(filled(f"offline-{days}", days, settings=settings), influx)
        assert influx.count("co2", "air") >= (days * DAY_S - TURN_S) / 10
    return cpu_s, own("status", "VmHWM") / 1024


def apart(function, *arguments):
    """In a new process: the commands' peak memory would otherwise start from that of this one."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def history(days):
    return apart(page, f"history-{days}", days, 1)


def export(days):
    return airsill(f"export {made(f'history-{days}', lambda: history(days))}/site.toml")


# Per row: the usual size, what it counts, and the job.
ROWS = {
    "start-up": (1, "`--help`", lambda _: airsill("--help")),
    "inspect": (7, "days at 1 Hz", lambda n: airsill(f"inspect {samples(n)}")),
    "exposure": (7, "days at 1 Hz", partial(exposure, "--json")),
    "report": (7, "days at 1 Hz", partial(exposure, "--report report.html")),
    "simulate": (TRAINING_DAYS, "days of 1-minute means", simulate),
    "predict": (TRAINING_DAYS, "days (40,320 rows)", predict),
    "replay": (7, "days (10,080 rows)", lambda n: publish(f"replay {means(n)} --device box")),
    "publish": (
        2,
        "simulated buses, 2 h",
        lambda n: publish(
            f"simulate --buses {n} --roadside 0 --start 2025-01-06T07:00 --duration 2h"
        ),
    ),
    "page-fleet": (10, "devices", lambda n: apart(page, f"fleet-{n}", 1 / 12, n)),
    "page-history": (2, "days stored", history),
    "export": (2, "days stored", export),
    "backlog": (2, "days offline", partial(apart, backlog)),
}


def cells(name):
    size, unit, job = ROWS[name]
    cpu_s, mb = job(size)
    if name == "start-up":
        return name, unit, f"{cpu_s:.3g}", "", "", f"{mb:.0f}", "", ""
    more_s, more_mb = job(10 * size)
    times = f"{cpu_s:.3g}", f"{more_s:.3g}", f"{more_s / cpu_s:.1f}"
    return name, f"{size} {unit}", *times, f"{mb:.0f}", f"{more_mb:.0f}", f"{more_mb / mb:.1f}"


def main(*names):
    if not set(names) <= set(ROWS):
        sys.exit(f"The rows are: {', '.join(ROWS)}.")
    # Idle threads spin, which would count as work.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    print("| Simulated | Usual size | CPU s | at 10× | Growth | Peak MB | at 10× | Growth |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in names or ROWS:
            print(f"| {' | '.join(cells(name))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
