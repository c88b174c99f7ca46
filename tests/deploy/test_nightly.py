"""The depot's fleet job: its script and logins on a real InfluxDB, and its dashboard's queries."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from airsill.influx.line_protocol import line
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.fleet.review import FleetRequest
from airsill_trainer.fleet.upload import output_in, upload
from airsill_trainer.jobs.fleet import review_in
from local_depot import Database, Depot, Service

DAYS = 6
FIRST = (int(time.time()) // 86400 - DAYS - 1) * 86400 + 6 * 3600
# The command of the container, from the interpreter that runs the tests.
AIRSILL = f'#!/bin/sh\nexec {sys.executable} -m airsill "$@"\n'


def points():
    """Three buses pass a tunnel for three hours a day. The last one leaks."""
    rng = np.random.default_rng(0)
    for bus, day, at in np.ndindex(3, DAYS, 180):
        lon = 11 + 0.06 * (1 - abs(at / 15 % 2 - 1))
        fields = {"lat": 48.0, "lon": lon, "interval_s": 60, "route_name": "12"}
        fields["co"] = 0.4 + rng.uniform(0, 0.2) + 5 * (bus == 2)
        fields["pm25"] = rng.uniform(18, 22) * (3 if abs(lon - 11.028) < 0.001 else 1)
        yield line("air", {"device": f"bus-{bus}"}, fields, FIRST + 86400 * day + 60 * at)


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """InfluxDB and the job's folder, after one run."""
    folder = tmp_path_factory.mktemp("night")
    depot = Depot(folder)
    depot.run("./setup.sh", "a@example.org")
    start = time.strftime("%Y-%m-%d", time.gmtime(FIRST))
    roster = f"vehicle,driver,from,to\nbus-2,Ann Quux,{start} 06:00,{start} 09:00\n"
    (depot.folder / "private/fleet/roster.csv").write_text(roster)
    (folder / "airsill").write_text(AIRSILL)
    (folder / "airsill").chmod(0o755)
    services = depot.services()
    with Database(folder / "influx", services["influxdb"]["environment"]) as influx:
        write = "POST", "/write?db=airsill&precision=ms", influx.logins["WRITE"], b"".join(points())
        assert influx.send(*write)[0] == 204
        moved = {"influxdb:8086": influx.url.removeprefix("http://")}
        moved |= {path: f"{folder}/job{path}" for path in ("/inputs", "/var/lib/airsill")}
        # Its cores are shared with other tests.
        moved["airsill fleet "] = "airsill fleet --jobs=1 "
        service = services["fleet"] | {"command": [*services["fleet"]["entrypoint"], "once"]}
        job = Service(folder / "job", service, folder / "airsill", "/etc/airsill/", moved)
        environment = os.environ | job.environment | {"TMPDIR": str(folder)}
        done = subprocess.run(job.command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        yield influx, Path(job.folder), job.environment


def shown(influx, dashboards):
    """Each panel's rows, as Grafana's login gets them."""
    found = {}
    for panel in dashboards["workshop"]["panels"]:
        query = panel["targets"][0]["query"].replace("${lookback:raw}", "2d")
        found[panel["title"]] = influx.rows(query, influx.logins["READ"])
    return found


def test_grafana_gets_the_work_list_and_the_hot_spots_but_no_driver(night, dashboards):
    influx, folder, _ = night
    rows = shown(influx, dashboards)
    assert [(row["device"], row["kind"]) for row in rows["Work list"]] == [
        ("bus-2", "exhaust-leak")
    ]
    [spot], [dot], [run] = rows["Hot spots"], rows["Map of hot spots"], rows["Fleet report"]
    assert (spot["quantity"], spot["days"]) == ("pm25", DAYS)
    assert (dot["level"], dot["lon"]) == (pytest.approx(3, 0.1), pytest.approx(11.028, abs=0.003))
    assert (run["vehicles"], run["findings"], run["hot_spots"]) == (3, 1, 1)
    for panel in (one for one in dashboards["workshop"]["panels"] if one["type"] == "table"):
        columns = set(panel["transformations"][0]["options"]["include"]["names"]) - {"Time"}
        assert None not in [rows[panel["title"]][0][column] for column in columns]
    assert "Ann Quux" in (folder / "var/lib/airsill/fleet/drivers.csv").read_text()
    assert "Quux" not in repr(influx.query("SELECT * FROM finding, hot_spot, fleet_run"))


def test_what_the_next_run_no_longer_finds_leaves_the_dashboard(night, dashboards, monkeypatch):
    influx, folder, environment = night
    for name in ("INFLUX_PASSWORD", "AIRSILL_INFLUX_PASSWORD"):
        monkeypatch.setenv(name, environment[name])
    address = influx.url.replace("//", "//grafana@") + "/airsill"
    out, options = folder / "var/lib/airsill/fleet", FileOptions(timezone="UTC")
    review = review_in(out, [address], options, FleetRequest(jobs=1))
    mended = structs.replace(review, findings=[], spots=[])
    upload(output_in(folder / "airsill.toml"), mended, time.time())
    rows = shown(influx, dashboards)
    assert [len(own) for own in rows.values()] == [1, 0, 0, 0]
