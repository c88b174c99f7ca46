"""The provisioned rules and the panels of open alerts, on what a real agent uploads."""

import time

import pytest
import yaml

from airsill.agent import asking
from airsill.storage import requests
from servers import Influx
from simulated import Box, Computer
from standin import Core

HOUR, DAY = 3600, 86400
PACK = """[[limits]]
quantity = "pm25"
kind = "rolling"
window = "10s"
value = 35
unit = "ug/m3"
"""
SETTINGS = 'guidelines = ["pack.toml"]\n[influx]\nurl = "{url}"\ndatabase = "airsill"'
TAGS = ("device", "rule", "cause", "severity", "quantity")


class Grafana:
    """Evaluates rules as Grafana's source does, and asks the Fleet dashboard's queries."""

    def __init__(self, deploy, dashboards, server, clock=time.time):
        text = (deploy / "depot/grafana/provisioning/alerting/rules.yaml").read_text()
        [group] = yaml.safe_load(text)["groups"]
        assert group["interval"] == "1m"
        self.rules = {rule["title"]: rule for rule in group["rules"]}
        self.panels = {panel["title"]: panel for panel in dashboards["fleet"]["panels"]}
        self.server, self.clock = server, clock
        # Per rule and series: its values, and when they were last seen.
        self.states = {title: {} for title in self.rules}

    def firing(self, title):
        """By device: the values of each alert about a limit."""
        rule, now = self.rules[title], self.clock()
        states, found = self.states[title], self.evaluate(rule)
        if found is None and rule["noDataState"] == "OK":
            states.clear()
        elif found is not None:
            states.update({labels: (values, now) for labels, values in found.items()})
            held_s = 60 * rule.get("missing_series_evals_to_resolve", 2)
            for labels in [labels for labels, (_, seen) in states.items() if now - seen > held_s]:
                del states[labels]
        return {
            labels[0]: values
            for labels, (values, _) in states.items()
            if labels[2] == "limit" and values.get(rule["condition"])
        }

    def evaluate(self, rule):
        """None if any of its queries has no data."""
        steps, series = {step["refId"]: step for step in rule["data"]}, {}
        for name, step in steps.items():
            if source := steps.get(step["model"].get("expression")):
                span = f"time >= now() - {source['relativeTimeRange']['from']}s and time <= now()"
                rows = self.server.query(source["model"]["query"].replace("$timeFilter", span))
                if not rows:
                    return None
                for row in rows:
                    labels = tuple(row.pop(tag) for tag in TAGS)
                    # Notifications are grouped by the quantity, so every alert must carry it.
                    assert all(labels)
                    del row["time"]
                    [series.setdefault(labels, {})[name]] = row.values()
        return series

    def table(self, title, now="now()", lookback="2d"):
        query = self.panels[title]["targets"][0]["query"].replace("${lookback:raw}", lookback)
        return {row["device"]: row for row in self.server.query(query.replace("now()", now))}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Influx(tmp_path_factory.mktemp("influx")) as influx:
        yield influx


@pytest.fixture
def database(server):
    server.query("DROP SERIES FROM /.*/")
    return server


def vehicle(folder, computer, server):
    folder.mkdir(exist_ok=True)
    (folder / "pack.toml").write_text(PACK)
    return Box(folder, computer, SETTINGS.format(url=server.url))


def breathe(box, levels, device="bus"):
    """A minute at each level, live."""
    for level in levels:
        for second in range(0, 60, 10):
            box.after(10, {"pm25": level + second / 100}, topic=f"sensors/{device}/pm")
    upload(box)


def upload(box):
    for _ in range(8):
        box.after(0.01)


def test_late_episodes_alert_once_at_their_true_time(tmp_path, deploy, dashboards, database):
    now = time.time() // 60 * 60
    start, computer = now - 3 * HOUR, Computer(now)

    def backlog(device, at, levels):
        return [
            (f"sensors/{device}/pm", b'{"time": %d, "pm25": %d}' % (at + 60 * minute + s, level))
            for minute, level in enumerate(levels)
            for s in range(0, 60, 10)
        ]

    def deliver(messages):
        box.after(1, *messages)
        for _ in range(4):
            box.after(10)
        upload(box)

    with Core(database, clock=computer.wall) as core:
        box = vehicle(tmp_path, computer, core)
        grafana = Grafana(deploy, dashboards, core, computer.wall)
        flapping = [36, 34, 36, 34]
        deliver(
            backlog("open", start, flapping)
            + backlog("ended", start, flapping)
            + backlog("ended", start + 1200, [31, 31])
            + backlog("clean", start, [10, 11, 10])
        )
        assert grafana.firing("Episode open") == {"open": {"Firing": 1, "Start": start + 10}}
        ended = {"Count": 1, "Start": start + 10, "Duration": 1200, "Open": 0}
        assert grafana.firing("Episode ended") == {"ended": ended}

        # One episode ends and the next begins out of reach. The message of the end says so.
        deliver(backlog("open", start + HOUR, [20, 40, 41]))
        again = {"open": {"Firing": 1, "Start": start + HOUR + 70}}
        assert grafana.firing("Episode open") == again
        news = grafana.firing("Episode ended")["open"]
        assert (news["Start"], news["Open"]) == (start + 10, 1)

        # Silence changes neither alert, so neither is resolved or sent as a new one.
        box.cut_power()
        computer.uptime += 60 * HOUR
        assert grafana.firing("Episode ended")["ended"] == ended
        computer.uptime += 12 * HOUR
        assert grafana.firing("Episode ended") == {}
        assert grafana.firing("Episode open") == again


def test_an_alert_stays_open_for_weeks_and_out_of_reach(tmp_path, deploy, dashboards, database):
    computer = Computer(began := time.time() // 60 * 60 - 400 * DAY)
    with Core(database, clock=computer.wall) as core:
        box = vehicle(tmp_path / "bus", computer, core)
        breathe(box, [50, 50])
        for _ in range(21):
            box.after(DAY)
        upload(box)
        # A Grafana that starts now has only the database to go by.
        grafana = Grafana(deploy, dashboards, core, computer.wall)
        opened = {"bus": {"Firing": 1, "Start": began + 20}}
        assert grafana.firing("Episode open") == opened
        assert grafana.table("Open alerts")["bus"]["start"] == (began + 20) * 1000

        box.cut_power()
        computer.uptime += 47 * HOUR
        assert set(grafana.table("Open alerts")) == {"bus"}
        computer.uptime += 300 * DAY
        # Another vehicle reports, so that the rule's queries have data.
        breathe(other := vehicle(tmp_path / "other", computer, core), [50, 5, 5], "other")
        other.stop()
        assert grafana.firing("Episode open") == opened
        assert grafana.panels["Firing in Grafana"]["options"]["alertName"] == "Episode open"
        unlimited = Grafana(deploy, dashboards, database)
        assert set(unlimited.table("Open alerts", lookback="520w")) == {"bus"}

        breathe(box := vehicle(tmp_path / "bus", computer, core), [5, 5, 5])
        assert grafana.firing("Episode open") == grafana.table("Open alerts") == {}
        box.stop()


def test_upkeep_stops_reminders_and_leaves_the_alert_open(tmp_path, deploy, dashboards, database):
    box = vehicle(tmp_path, Computer(time.time() - 900), database)
    grafana = Grafana(deploy, dashboards, database)

    def ask(plan, *arguments):
        action = plan(*arguments, box.agent.status)
        requests.submit(box.settings.state_dir, action.moved(box.computer.wall() - action.time))
        box.after(1)

    def reminded_of():
        assert set(grafana.table("Open alerts")) == {"bus"}
        return set(grafana.firing("Episode open"))

    breathe(box, [5])
    ask(asking.silence, "bus", 300)
    breathe(box, [50, 5, 50, 50])
    assert reminded_of() == set(grafana.firing("Episode ended")) == set()
    breathe(box, [50, 50])
    assert reminded_of() == {"bus"}
    ask(asking.acknowledgement, [box.agent.status.devices[0].alerts[0].id])
    breathe(box, [50])
    assert reminded_of() == set()
    ask(asking.forgetting, "bus")
    upload(box)
    assert grafana.table("Open alerts") == {}
    assert grafana.firing("Episode ended")["bus"]["Count"] == 1
    box.stop()


def test_an_end_that_is_uploaded_weeks_late_still_ends_it(tmp_path, deploy, dashboards, database):
    computer = Computer(time.time() - 30 * DAY)
    with Core(database, clock=computer.wall) as core:
        grafana = Grafana(deploy, dashboards, core, computer.wall)
        breathe(box := vehicle(tmp_path, computer, core), [50, 50])
        assert set(grafana.firing("Episode open")) == {"bus"}
        box.stop()
    # The depot is away.
    breathe(box := vehicle(tmp_path, computer, core), [5, 5, 5])
    box.stop()
    computer.uptime += 20 * DAY
    with Core(database, clock=computer.wall) as grafana.server:
        upload(box := vehicle(tmp_path, computer, grafana.server))
        assert grafana.firing("Episode open") == {}
        box.stop()


@pytest.mark.parametrize("step_s", [-600, 600, -400 * DAY, 400 * DAY])
def test_an_end_after_a_clock_step_ends_it(tmp_path, deploy, dashboards, database, step_s):
    """The vehicle's clock is wrong until the step. InfluxDB itself dates what it is sent."""
    computer = Computer(time.time() - step_s - 300, synced=True)
    box, grafana = vehicle(tmp_path, computer, database), Grafana(deploy, dashboards, database)
    breathe(box, [50, 50])
    assert set(grafana.firing("Episode open")) == set(grafana.table("Open alerts")) == {"bus"}
    computer.booted += step_s
    breathe(box, [50, 5, 5, 5])
    box.stop()
    assert grafana.firing("Episode open") == grafana.table("Open alerts") == {}
    for later_s in range(0, 600, 60):
        shown = grafana.table("Standing", now=f"{round(computer.wall()) + later_s}s")
        assert [row["standing"] for row in shown.values()] in (["within"], [] if later_s else None)
