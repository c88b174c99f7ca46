"""A route is kept in every source. A driver's name is kept in the state folder, and only there."""

import json
import logging
import random

import pytest
from click.testing import CliRunner

from airsill.commands.export import KINDS, export
from airsill.core.intervals import gaps
from airsill.core.labels import text_at
from airsill.core.readings import Message
from airsill.engine.records import HistoryPiece
from airsill.engine.status import GREEN
from airsill.ingest.diagnose import TopicReport
from airsill.storage.queries import read_labels
from airsill.storage.store import Store
from airsill.web import status_page
from airsill_trainer import assess_fleet, average, read
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.reader import read_recording
from servers import HTTP, Influx, free_port
from simulated import Box, Computer

START = 1_800_000_000
SETTINGS = """
clock = "system"
[influx]
url = "{url}"
database = "airsill"
raw = true
[web]
listen = "127.0.0.1:{port}"
[[sensors]]
topic = "crew/{{device}}"
fields.driver = "staff/name"
[[sensors]]
topic = "senml/{{device}}"
format = "senml"
"""
ODD = '=7, "night" \\'
# What the bus is told, without any number, so many seconds after the start.
TOLD = {
    0: ("sensors/bus/duty", {"route": 12, "driver": "Ann Quux"}),
    300: ("crew/bus", {"staff": {"name": "Bob Quux"}}),
    600: ("sensors/bus/duty", {"route": None, "driver": ""}),
    900: ("sensors/bus/duty", {"route": ODD}),
}
ROUTES = [(START, "12"), (START + 600, ""), (START + 900, ODD)]
BROKEN = [
    ("sensors/bus/duty", b'{"driver": "Ann Quux", "route": '),
    ("sensors/bus/log", b'{"Driver_Name": "Ann Quux",}'),
    ("sensors/bus/driver", b"Ann Quux"),
    ("crew/bus", b'{"staff": {"name": "Bob Quux"'),
    ("senml/bus", b'[{"vs": "Ann Quux", "n": "driver"}'),
]


class Log(logging.Handler):
    text = ""

    def emit(self, record):
        self.text += self.format(record)


def exported(folder, *options):
    words = [str(folder / "site.toml"), *options]
    return CliRunner().invoke(export, words, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The sources of a bus that restarts on its way, and all that its agent has shown."""
    folder, port, noise = tmp_path_factory.mktemp("bus"), free_port(), random.Random(0).random
    computer, shown, log = Computer(START - 10), {"mqtt": []}, Log()
    logging.getLogger().addHandler(log)

    def start():
        box = Box(folder, computer, SETTINGS.format(url=influx.url, port=port))
        box.broker.publish = lambda *message, **_: not shown["mqtt"].append(message)
        return box

    with Influx(folder / "influx") as influx:
        box = start()
        for at in range(0, 1200, 10):
            told = [(TOLD[at][0], json.dumps(TOLD[at][1]).encode())] if at in TOLD else []
            co = 250 if at == 400 else 2 + noise()
            box.after(10, {"time": START + at, "co": co}, *told, *BROKEN * (at == 1000))
            if at == 450:
                box.stop()
                box = start()
        box.after(60)
        while box.agent.status.ledger["waiting_points"]:
            box.after(0.1)
        with status_page(box.agent, box.settings):
            for path in ("metrics", "api/fleet", "api/device?name=bus"):
                shown[f"page /{path}"] = HTTP.open(f"http://127.0.0.1:{port}/{path}").read()
        shown["status"] = box.agent.status
        shown["influx"] = influx.query("SELECT * FROM /.*/")
        box.stop()
        logging.getLogger().removeHandler(log)
        shown["log"] = log.text
        shown |= {kind: exported(folder, "--what", kind) for kind in KINDS}
        (folder / "air.csv").write_text(shown["air"])
        sources = {"state": folder / "state", "export": folder / "air.csv"}
        sources["influx"] = f"{influx.url}/airsill"
        yield sources | {"frame": read(sources["state"])}, shown, box.settings


@pytest.mark.parametrize("source", ["state", "export", "influx", "frame"])
def test_every_source_has_the_same_routes(run, source):
    assert read_recording([run[0][source]]).labels["route"] == ROUTES
    assert average(run[0][source], "5min").route.fillna("").tolist()[:4] == ["12", "12", "", ODD]


def test_the_state_folder_keeps_the_drivers(run):
    drivers = read_recording([run[0]["state"]]).labels["driver"]
    assert drivers == [(START, "Ann Quux"), (START + 300, "Bob Quux"), (START + 600, "")]


def test_drivers_are_judged_from_the_state_folder(run):
    table = assess_fleet(run[0]["state"], drivers=True).drivers.set_index("driver")
    assert table["verdict"]["Bob Quux"] == "exceeded" != table["verdict"]["Ann Quux"]
    assert table["peak"]["Bob Quux"] == 250 > 3 > table["peak"]["Ann Quux"]


def test_no_output_of_the_agent_names_a_driver(run):
    sources, shown, settings = run
    for topic, payload in [*BROKEN, ("crew/bus", b'{"staff": {"name": "Bob Quux"}}')]:
        report = TopicReport(topic, True)
        report.hear(settings.decoder(), Message(topic, payload, START))
        shown[f"check {payload[:8]}"] = list(report.lines())
    shown["frame"] = sources["frame"].to_csv(), sources["frame"].attrs
    assert [name for name, output in shown.items() if "Quux" in repr(output)] == []
    assert all(shown[name] for name in ("mqtt", "log", "influx", "messages"))
    assert len(shown["status"].refusals) >= 3


@pytest.mark.parametrize("key", ["driver_id", "driverId", "Driver_No"])
def test_a_staff_number_is_the_driver_and_no_quantity(run, key):
    decoder, payload = run[2].decoder(), json.dumps({"co": 2, key: 4711}).encode()
    for _ in range(2):
        [reading] = decoder.decode("sensors/bus/gas", payload, START)
        assert (reading.values, reading.text) == ({"co": 2}, {"driver": "4711"})
    assert "4711" not in decoder.shown("sensors/bus/gas", payload)
    assert "4711" not in decoder.shown(f"sensors/bus/{key}", b"4711")


def test_a_backlog_keeps_its_own_route_and_leaves_the_present_one_alone(tmp_path):
    box = Box(tmp_path, Computer(START - 10), 'clock = "system"')

    def reading(at, route):
        return {"time": START + at, "co": 2 + at % 7 / 10, "route": route}

    for at in (*range(0, 100, 10), *range(1000, 1200, 10)):
        box.after(910 if at == 1000 else 10, reading(at, "B"))
    box.after(1, *(reading(at, "A") for at in range(100, 1000, 10)))
    box.after(60)
    box.stop()
    routes = read_recording([tmp_path / "state"]).labels["route"]
    assert routes == [(START, "B"), (START + 100, "A"), (START + 1000, "B")]


def test_a_file_names_its_routes_and_drivers_in_any_row_and_header(tmp_path):
    rows = [
        f"2027-01-15T08:{minute:02}:{second:02}Z,{minute % 3},{label}"
        for minute, label in enumerate(["007,Ann"] * 3 + [","] * 3 + ["12A,Bob"] * 3)
        for second, label in ((0, label), (30, ","))
    ]
    (tmp_path / "bus.csv").write_text("\n".join(["time,co (ppm),Linie,Driver name", *rows]))
    found = read_recording([tmp_path / "bus.csv"], FileOptions(columns={"Linie": "route"}))
    times = [START + 60 * minute + 40 for minute in (1, 4, 7)]
    assert [text_at(found.labels["route"], time) for time in times] == ["007", "", "12A"]
    assert [text_at(found.labels["driver"], time) for time in times] == ["Ann", "", "Bob"]
    assert (list(found.units), found.ignored) == (["co"], ())


def test_a_vehicle_that_has_given_only_its_route_is_not_green_and_survives_a_restart(tmp_path):
    computer = Computer(START)
    for messages in ([{"route": "12"}], []):
        box = Box(tmp_path, computer, 'clock = "system"')
        box.after(1, *messages)
        box.after(600)
        assert [view.standing in GREEN for view in box.agent.status.devices] == [False]
        box.stop()


def test_stored_routes_are_those_of_the_last_piece_written_however_pieces_are_merged(tmp_path):
    pick, store, expected = random.Random(0).randrange, Store(tmp_path, 10**8), {}
    for number in range(200):
        first, rows = max(0, 3 * number - pick(20)), 1 + pick(8)
        routes = {START + 10.0 * (first + row): ["", "A", "B"][pick(3)] for row in range(rows)}
        piece = gaps(START + 10.0 * first, 10.0, rows, ["co"])
        store.add_history([HistoryPiece("bus", piece, {"route": list(routes.items())})])
        store.commit()
        expected |= routes
    store.close()
    found = read_labels(tmp_path, "bus")["route"]
    assert {time: text_at(found, time) for time in expected} == expected
