"""A long name in another script, from the sensor to everything that shows it."""

import csv
import io
import json
import subprocess
import time
from urllib.parse import urlencode

import pytest

from servers import HOST, Influx, program, until

DEVICE = ("Автобусный парк, маршрут сорок " * 9)[:249] + "都営\u3000バス🚌"
SENSOR, FIELD = "датчик у водителя " * 13 + "1", "шум двигателя " * 18 + "1"  # noqa: RUF001


@pytest.fixture(scope="module")
def influx(tmp_path_factory):
    with Influx(tmp_path_factory.mktemp("influx")) as server:
        yield server


@pytest.fixture(scope="module")
def site(start_site, influx):
    tables = f'[home_assistant]\n[influx]\nurl = "{influx.url}"\ndatabase = "airsill"'
    with start_site(tables=tables) as site:
        topic, now = f"sensors/{DEVICE}/{SENSOR}", time.time()
        site.send((topic, {"time": now - ago, "co": 250, FIELD: 70}) for ago in range(120, 0, -5))
        yield site


def retained(site, topic):
    command = [program("mosquitto_sub"), "-h", HOST, "-p", str(site.broker.port), "-t", topic]
    return json.loads(subprocess.check_output([*command, "-C", "1", "-W", "30"]))


def test_it_reaches_mqtt_and_home_assistant(site):
    assert retained(site, f"airsill/{DEVICE}/alert/#")["device"] == DEVICE
    assert retained(site, "homeassistant/sensor/+/co/config")["device"]["name"] == DEVICE


def test_it_reaches_the_page_s_answers_and_the_metrics(site):
    until(lambda: site.get(f"/api/device?{urlencode({'name': DEVICE})}").status == 200)
    assert f'device="{DEVICE}",sensor="{SENSOR}"' in site.get("/metrics").text


def test_it_reaches_influxdb_and_the_export(site, influx, airsill):
    assert site.agent.stop() == 0
    point = influx.query("SELECT * FROM air")[0]
    assert (point["device"], point["co"], point[FIELD]) == (DEVICE, 250, 70)
    table = airsill("export", site.agent.config, "--device", DEVICE).stdout
    row = next(csv.DictReader(io.StringIO(table)))
    assert (row["device"], row[FIELD]) == (DEVICE, "70.0")
