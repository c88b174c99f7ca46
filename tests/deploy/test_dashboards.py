"""Every dashboard query, against InfluxDB, after the agent has watched a simulated fleet."""

import json
import re
import time

import pytest

from airsill_sim.faults import parse_fault
from airsill_sim.fleet import Fleet
from airsill_sim.samples import native
from rig import T0, Rig
from servers import HTTP, Agent, Influx, Mosquitto, until
from simulated import Box, Computer
from standin import SECONDS, Core

START = (int(time.time()) // 86400 - 1) * 86400 + 7 * 3600
END = START + 5400
ODD = "o'neil\"; (a|.*) ${b}, c=<i>"
LIVE = {"bus-1", "bus-2", ODD}
CO2_LIMIT = "bus-co2:co2:rolling:1h:2500"
CO_CEILING = "niosh:co:ceiling:ceiling:200"
MODELS = {"estimate": [], "forecast": ["--horizon", "10min"]}


def messages():
    """Two simulated buses, one of which loses its dust sensor, and two with known answers."""
    fault = parse_fault("dropout,device=bus-2,sensor=pm,after=45min,for=2h")
    fleet = Fleet(buses=2, start=START, seconds=END - START, period_s=10, faults=(fault,))
    yield from (native(sample)[1:] for sample in fleet.samples())
    for at in range(0, END - START, 10):
        wobble = (-1) ** (at // 10)
        air = {"time": START + at, "co2": 3200 + wobble, "no2": 100 + wobble, "lon": 39.2}
        air |= {"lat": 21.5 + at / 1e6, "co": 260 if 600 <= at < 720 else 2 + wobble / 10}
        yield f"sensors/{ODD}/air", air
        if at < 1200:
            yield "sensors/gone/air", air | {"co2": 600 + wobble, "co": 260 if at > 1100 else 2}


@pytest.fixture(scope="module")
def depot(tmp_path_factory, airsill):
    folder, settings = tmp_path_factory.mktemp("depot"), 'device = "depot"\nclock = "system"\n'
    history = ["--roadside=0", "--start=2026-01-05", "--duration=4d", "--interval=5min"]
    airsill("simulate", "--history", folder, *history)
    for name, options in MODELS.items():
        recipe = ["--target=co2", "--model=mars", "--inputs=passengers,speed", *options]
        airsill("train", folder / "bus-1.csv", *recipe, "--force", "--out", folder / name)
        settings += f'[[models]]\npath = "../{name}"\ndevices = ["bus-1"]\n'
    with Influx(folder / "influx") as influx:
        with (
            Mosquitto(folder / "broker") as broker,
            Agent(folder / "agent", broker, influx, settings) as agent,
        ):
            broker.publish(sent := list(messages()))

            def uploaded():
                ledger = agent.status()["ledger"]
                return ledger["received"] == len(sent) and not ledger["waiting_points"]

            until(uploaded, 120, lambda: agent.log)
            assert agent.stop() == 0
        influx.received = len(sent)
        yield influx


def interpolate(query, device=ODD, quantity="co2", model="forecast", period=None, step="1m"):
    """As Grafana does. What is about the present is about the period's end. None is "All"."""
    if period or "now() - 5m" in query:
        query = query.replace("now()", f"{period[1] if period else END}s")
    start, end = period or (START, int(time.time()) + 1)
    query = query.replace("$timeFilter", f"time >= {start}s and time <= {end}s")
    query = query.replace("$__interval", step)
    values = {"device": device, "quantity": quantity, "model": model, "lookback": "2d"}
    formats = {
        "regex": lambda text: re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", text) if text else ".*",
        "doublequote": json.dumps,
        "raw": str,
    }
    return re.sub(r"\$\{(\w+):(\w+)\}", lambda m: formats[m[2]](values[m[1]]), query)


def queries(dashboard):
    """By the title of each panel, variable and annotation."""
    return (
        {p["title"]: [t["query"] for t in p["targets"]] for p in dashboard["panels"]}
        | {v["name"]: [v["query"]] for v in dashboard["templating"]["list"] if "datasource" in v}
        | {a["name"]: [a["target"]["query"]] for a in dashboard["annotations"]["list"]}
    )


@pytest.fixture
def ask(depot, dashboards):
    def rows(dashboard, title, target=0, **variables):
        return depot.query(interpolate(queries(dashboards[dashboard])[title][target], **variables))

    return rows


def by(key, rows):
    assert len({row[key] for row in rows}) == len(rows)
    return {row[key]: row for row in rows}


def values(key, rows):
    return {row[key] for row in rows} - {None}


def test_every_query_has_rows_and_every_table_column_has_a_value(depot, dashboards):
    # The workshop's points come from the fleet job, which test_nightly.py runs.
    for dashboard in (one for name, one in dashboards.items() if name != "workshop"):
        tables = {p["title"]: p for p in dashboard["panels"] if p["type"] == "table"}
        for title, texts in queries(dashboard).items():
            for text in texts:
                rows = depot.query(interpolate(text, device=None, model="estimate"))
                filled = {key for row in rows for key in row if row[key] is not None}
                assert filled - {"time"}, title
                if title in tables:
                    shown = tables[title]["transformations"][0]["options"]["include"]["names"]
                    assert set(shown) - {"Time", "reason"} <= filled, title


def test_every_query_is_short_enough_for_influxdb_3_core(depot, dashboards):
    now = int(time.time())
    with Core(depot) as core:
        with pytest.raises(AssertionError, match="file limit"):
            core.query('SELECT last("firing") FROM "alert" WHERE time > now() - 4d')
        for dashboard in dashboards.values():
            [lookback] = (v for v in dashboard["templating"]["list"] if v["name"] == "lookback")
            assert lookback["current"]["value"] == "2d"
            number, unit = re.fullmatch(r"now-(\d+)(\w)", dashboard["time"]["from"]).groups()
            period = now - int(number) * SECONDS[unit], now + 3600
            for texts in queries(dashboard).values():
                for text in texts:
                    core.query(interpolate(text, period=period, step="1h"))


def test_a_name_selects_its_own_vehicle_and_no_other(depot, dashboards, ask):
    assert values("value", ask("vehicle", "device")) == LIVE | {"gone", "depot"}
    assert values("device", ask("vehicle", "Last seen")) == {ODD}
    for name in ("bus-.", "bus", "' OR 1=1 --", "x/ OR 1=1 --", "\\"):
        for title, texts in queries(dashboards["vehicle"]).items():
            for text in texts * (title != "device"):
                assert depot.query(interpolate(text, device=name)) == [], title


def test_variables_offer_what_there_is(ask):
    assert values("value", ask("vehicle", "quantity")) == {"co", "co2", "no2"}
    assert values("value", ask("fleet", "quantity")) >= {"co2", "pm25"}
    assert values("value", ask("vehicle", "model", device="bus-1")) == set(MODELS)


def test_a_silent_vehicle_keeps_its_place_and_alert_but_has_no_present(ask):
    assert by("device", ask("fleet", "Vehicles", 0))["gone"]["lat"] == pytest.approx(21.50119)
    assert values("device", ask("fleet", "Vehicles", 1)) == LIVE
    assert values("device", ask("fleet", "Worst vehicles")) == LIVE
    assert ask("vehicle", "Limits now", device="gone") == []
    seen = by("device", ask("fleet", "Last seen"))
    assert seen["gone"]["heard"] / 1000 == pytest.approx(START + 1200, abs=30)
    assert seen[ODD]["heard"] / 1000 == pytest.approx(END, abs=30)
    assert values("rule", ask("vehicle", "Open alerts", device="gone")) == {CO_CEILING}
    assert values("device", ask("fleet", "Standing")) == LIVE
    verdicts = ask("vehicle", "Verdicts", device="gone", quantity="co")
    assert not values("last", [row for row in verdicts if row["time"] > (START + 1500) * 1000])


def test_the_fleet_shows_the_worst_limit_the_open_alerts_and_the_backlog(ask):
    worst = by("device", ask("fleet", "Worst vehicles"))[ODD]
    assert (worst["rule"], worst["verdict"], worst["coverage"]) == (CO2_LIMIT, "exceeded", 1)
    assert worst["of limit"] == pytest.approx(3200 / 2500)
    here = by("device", ask("fleet", "Vehicles", 1))[ODD]
    assert (here["level"], here["lat"], here["lon"]) == pytest.approx((3200, 21.505, 39.2), 1e-3)
    alerts = {(row["device"], row["rule"]): row for row in ask("fleet", "Open alerts")}
    assert (ODD, CO_CEILING) not in alerts
    # At 75 % of the hour, the mean so far counts.
    assert alerts[ODD, CO2_LIMIT]["start"] == (START + 2700) * 1000
    [backlog] = ask("fleet", "Upload backlog")
    assert (backlog["device"], backlog["evicted"], backlog["refused"]) == ("depot", 0, 0)


def test_each_vehicle_has_its_standing_and_the_reason(ask):
    fleet = by("device", ask("fleet", "Standing"))
    assert [fleet[name]["standing"] for name in (ODD, "bus-2")] == ["exceeded", "attention"]
    assert fleet[ODD]["rank"] < fleet["bus-2"]["rank"]
    assert "sends no usable readings" in fleet["bus-2"]["reason"]
    [own] = ask("vehicle", "Standing")
    assert "above the bus-co2 limit of 2500 ppm" in own["reason"]


def test_open_alerts_are_one_for_each_event(influx, dashboards):
    def point(device, rule, severity, second, fields):
        tags = f"device={device},rule={rule},cause=limit,quantity=pm25,severity={severity}"
        return f'alert_state,{tags} {fields},start=1,message="{rule}",advice="-" {START + second}'

    points = [
        point("smoky", "mild", "info", 0, "firing=1,gravity=2"),
        point("smoky", "bad", "warning", 1, "firing=1,gravity=4"),
        point("smoky", "worst", "critical", 2, "firing=1,gravity=6"),
        point("smoky", "worst", "critical", 3, "firing=0,gravity=6"),
        point("dusty", "mild", "info", 4, "firing=1,gravity=2"),
    ]
    HTTP.open(f"{influx.url}/write?db=airsill&precision=s", "\n".join(points).encode()).close()
    [query] = queries(dashboards["fleet"])["Open alerts"]
    rows = influx.query(interpolate(query))
    shown = [(row["device"], row["severity"], row["message"]) for row in rows]
    assert sorted(shown) == [("dusty", "info", "mild"), ("smoky", "warning", "bad")]


def test_a_vehicle_shows_verdicts_means_and_coverage(ask):
    now = by("rule", ask("vehicle", "Limits now"))
    assert (now[CO2_LIMIT]["verdict"], now[CO2_LIMIT]["value"]) == ("exceeded", 3200)
    assert now[CO_CEILING]["verdict"] == "within"
    assert now["niosh:co2:twa:8h:5000"]["verdict"] == "unknown"

    def at_one_hour(title, key):
        return by(key, [r for r in ask("vehicle", title) if r["time"] == (START + 3600) * 1000])

    assert at_one_hour("Verdicts", "rule")[CO2_LIMIT]["last"] == "exceeded"
    shift = at_one_hour("Time-weighted averages", "window")["8h"]
    assert (shift["mean"], shift["lower bound"]) == (3200, 3200 / 8)
    assert at_one_hour("Coverage", "window")["8h"]["min"] == 1 / 8


def test_a_limit_is_drawn_in_the_unit_of_the_readings(ask):
    readings, limits = (
        ask("vehicle", "Readings against limits", n, quantity="no2") for n in (0, 1)
    )
    assert (readings[30]["mean"], readings[30]["highest"]) == (100, 101)
    assert values("last_last", limits) == {1000}  # 1 ppm, in ppb


def test_a_vehicle_shows_its_route_its_forecast_and_its_alerts(ask):
    route = ask("vehicle", "Route")
    assert [row["lat"] for row in route[:90]] == pytest.approx([21.5 + n * 6e-5 for n in range(90)])
    assert values("level", route[:90]) == {3201}
    forecast = ask("vehicle", "Forecast or estimate: ${model}", device="bus-1")
    assert all(row["lower"] <= row["predicted"] <= row["upper"] for row in forecast)
    assert forecast[-1]["time"] >= END * 1000
    opened, ended = (by("rule", ask("vehicle", f"Alert {word}")) for word in ("opened", "ended"))
    assert opened[CO_CEILING]["time"] == (START + 600) * 1000 < ended[CO_CEILING]["time"]
    assert CO2_LIMIT in opened.keys() - ended.keys()


def test_the_history_counts_each_episode_once(ask):
    [ended] = [row for row in ask("alerts", "Ended alerts") if row["cause"] == "limit"]
    assert (ended["start"], ended["peak"], ended["limit"]) == ((START + 600) * 1000, 260, 200)
    [total] = ask("alerts", "Time in exceedance")
    assert (total["rule"], total["episodes"], total["total"]) == (
        CO_CEILING,
        1,
        ended["duration_s"],
    )
    critical = [row for row in ask("alerts", "Alerts opened") if row["severity"] == "critical"]
    assert [(row["time"], row["count"]) for row in critical if row["count"]] == [(START * 1000, 1)]
    assert values("rule", ask("alerts", "Open alerts")) == {CO2_LIMIT}


def test_health_shows_the_dead_sensor_the_agent_and_the_models(ask, depot):
    notices = ask("health", "Sensor notices", device=None)
    assert values("device", [row for row in notices if row["rule"] == "silent:pm25"]) == {"bus-2"}
    assert CO2_LIMIT not in values("rule", notices)
    coverage = by("quantity", ask("health", "Sensor coverage", device="bus-2"))
    assert coverage["pm25"]["coverage"] == pytest.approx(0.75 / 8, abs=0.005)
    assert coverage["co2"]["coverage"] == pytest.approx(1.5 / 8, abs=0.005)
    [agent] = ask("health", "Agents", device=None)
    assert (agent["received"], agent["rejected"], agent["broker"]) == (depot.received, 0, 1)
    [rollout] = ask("health", "Revisions", device=None)
    assert (rollout["rollout"], rollout["revision"], rollout["reason"]) == ("off", "", "")
    assert {r["model"]: r["kind"] for r in ask("health", "Models", device=None)} == {
        kind: kind for kind in MODELS
    }
    said = depot.query(
        f"SELECT * FROM prediction WHERE model = 'estimate' AND time < {START}s + 1h"
    )
    errors = [abs(r["predicted"] - r["observed"]) for r in said if r["predicted"] and r["observed"]]
    first = ask("health", "Error of estimates", device=None)[0]
    assert first["mean"] == pytest.approx(sum(errors) / len(errors))


def own_database(depot, dashboards, name, period):
    """Its address for writing, and a function that asks it a panel's query about "bus"."""
    depot.query(f"CREATE DATABASE {name}")

    def ask(title, target=0, dashboard="vehicle"):
        query = queries(dashboards[dashboard])[title][target]
        return depot.query(interpolate(query, "bus", "co", period=period, step="10s"), name)

    return f"{depot.url}/write?db={name}&precision=ms", ask


def test_a_mean_that_a_revision_took_away_is_not_drawn(depot, dashboards):
    start = int(T0)
    address, ask = own_database(depot, dashboards, "revised", (start, start + 60))
    rig = Rig()

    def upload():
        HTTP.open(address, "\n".join(rig.collect().lines).encode()).close()

    def drawn(title, column):
        return {r["time"] / 1000 - T0 for r in ask(title) if r[column] is not None}

    for at in range(0, 300, 30):
        rig.send(at, co=2 + at % 7 / 3, lat=37.7, lon=-122.4)
    upload()
    assert drawn("Readings against limits", "mean") == drawn("Route", "level") >= {10, 20, 40, 50}
    assert CO_CEILING in values("rule", ask("Limits now"))
    # Error codes, which come late. The readings before them no longer hold until the next.
    for at in (1, 31):
        rig.send(at, arrives=300, co=-9999, lat=37.7, lon=-122.4)
    rig.send(330, co=2, lat=37.7, lon=-122.4)
    upload()
    assert drawn("Readings against limits", "mean") == drawn("Route", "level") == {0, 30, 60}
    assert CO_CEILING not in values("rule", ask("Limits now"))
    assert values("last", [r for r in ask("Verdicts") if r["rule"] == CO_CEILING]) == {"unknown"}


def test_withdrawn_values_are_left_out_and_points_without_a_coverage_are_not(depot, dashboards):
    address, ask = own_database(depot, dashboards, "mixed", (0, 60))
    model = "prediction,device=bus,model=forecast"
    lines = f"""air,device=bus co=1,lat=1,lon=1 0
        air,device=bus co=2,lat=2,lon=2,co_coverage=1,lat_coverage=0 10000
        {model} predicted=1,observed=1,virtual=0 0
        {model} predicted=2,observed=2,virtual=1,reason="" 10000
        {model} predicted=3,observed=3,virtual=0,reason="an input is missing" 20000"""
    HTTP.open(address, lines.encode()).close()
    assert values("mean", ask("Readings against limits")) == {1, 2}
    assert values("lat", ask("Route")) == values("lat", ask("Vehicles", 0, "fleet")) == {1}
    assert values("predicted", ask("Forecast or estimate: ${model}")) == {1, 2}
    assert values("observed", ask("Forecast or estimate: ${model}", 1)) == {1}


def test_time_off_duty_is_no_gap_and_no_sign_of_life(depot, dashboards, tmp_path):
    start = START - 86400 * 9
    _, ask = own_database(depot, dashboards, "duty", (start, start + 7200))
    influx = f'[influx]\nurl = "{depot.url}"\ndatabase = "duty"'
    box = Box(tmp_path, Computer(start), f'shift = "07:00-08:00"\n{influx}')
    for minute in range(120):
        box.after(60, *[{"co": 2 + minute % 3 / 10}] * (minute < 30))
    box.stop()
    [seen] = ask("Last seen")
    assert (seen["heard"] / 1000, seen["off_duty"]) == (pytest.approx(start + 1800), 1)
    service = {row["time"] / 1000 - start: row["last"] for row in ask("Verdicts", 1)}
    assert [service[minute * 60] for minute in (15, 45, 75, 115)] == [0, 0, 1, 1]
