"""200 simulated vehicles upload through the depot's proxy, over TLS, to a real InfluxDB.

Each has its own credential, and sends what the real agent uploaded for one simulated bus. First
they keep the agent's pace, and then all send a backlog at once, as when they come
home to the depot's Wi-Fi. Needs nginx, influxd and docker-compose.
"""

import itertools
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np

from airsill.errors import Unavailable
from airsill.influx.bounds import Bounds
from airsill.influx.client import InfluxClient
from airsill.outputs.influx import DEADLINE_S, MAX_ANSWER_BYTES, InfluxOutput
from airsill.storage.codec import compress
from footprint import drive
from local_depot import Database, Depot, Proxy
from standin import StandIn

VEHICLES, PERIOD_S, PACED_UPLOADS, BACKLOG_H = 200, 30, 3, 2


def uploads(folder):
    """The lines of each request of one bus."""
    requests = []

    def answer(lines):
        requests.append([line.decode() for line in lines])
        return 204, "", {}

    with StandIn(answer) as server:
        folder.mkdir()
        list(drive(folder, (PACED_UPLOADS * PERIOD_S / 3600 + BACKLOG_H) / 24, 5, server.url))
    return requests


class Vehicle:
    def __init__(self, number, depot, proxy):
        self.name, self.delay_s = f"bus-{number:03}", PERIOD_S * number / VEHICLES
        username, password = depot.issue(self.name)
        self.client = InfluxClient(
            proxy.url,
            Bounds(DEADLINE_S, MAX_ANSWER_BYTES),
            username=username,
            password=password,
            ca_file=depot.folder / "ca.pem",
        )

    def body(self, lines):
        return compress(re.sub(r"device=[^ ,]+", f"device={self.name}", "\n".join(lines)).encode())

    def send(self, body):
        """Seconds until the answer, and whether the points were stored."""
        start = time.monotonic()
        try:
            stored = self.client.write_to_database("airsill", body).status == 204
        except Unavailable:
            stored = False
        return time.monotonic() - start, stored


def phase(name, vehicles, batches, paced, database):
    bodies = [[vehicle.body(lines) for lines in batches] for vehicle in vehicles]
    start, cpu_s = time.monotonic(), database.cpu_s()

    def upload(vehicle, own):
        answers = []
        for number, body in enumerate(own):
            due = start + paced * (vehicle.delay_s + number * PERIOD_S)
            time.sleep(max(0, due - time.monotonic()))
            answers.append(vehicle.send(body))
        return answers

    with ThreadPoolExecutor(VEHICLES) as pool:
        answers = itertools.chain(*pool.map(upload, vehicles, bodies))
        delays_s, stored = np.array(list(answers)).T
    lasted_s, points = time.monotonic() - start, VEHICLES * sum(map(len, batches))
    figures = (
        f"{points:,}",
        f"{lasted_s:.0f}",
        f"{1000 * np.median(delays_s):,.0f}",
        f"{1000 * np.quantile(delays_s, 0.99):,.0f}",
        f"{np.count_nonzero(stored == 0)} of {len(stored)}",
        f"{(database.cpu_s() - cpu_s) / lasted_s:.0%}",
        f"{database.peak_mb():.0f}",
    )
    print(f"| {name} | {' | '.join(figures)} |", flush=True)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        requests, depot = uploads(folder / "bus"), Depot(folder)
        depot.run("./setup.sh", "a@example.org")
        lines, most = list(itertools.chain(*requests[PACED_UPLOADS:])), InfluxOutput.max_lines
        backlog = [lines[first : first + most] for first in range(0, len(lines), most)]
        with (
            Database(folder / "influx", depot.services()["influxdb"]["environment"]) as database,
            Proxy(folder / "nginx", depot, database) as proxy,
        ):
            vehicles = [Vehicle(number, depot, proxy) for number in range(VEHICLES)]
            print("| | Points | Seconds | Median, ms | 99th percentile | Failed | CPU | MB |")
            print("|---|--:|--:|--:|--:|--:|--:|--:|")
            phase("In service", vehicles, requests[:PACED_UPLOADS], True, database)
            phase(f"{BACKLOG_H} h of backlog each", vehicles, backlog, False, database)
            air = (line for line in itertools.chain(*requests) if line.startswith("air,"))
            sent = VEHICLES * len({line.rpartition(" ")[2] for line in air if "co2=" in line})
            [[_, stored]] = database.query("SELECT count(co2) FROM air")
            print(f"\n{stored:,} of {sent:,} intervals are stored.")


if __name__ == "__main__":
    main()
