"""The five dashboards. Run this file to rewrite dashboards/*.json."""

import json
import sys
from pathlib import Path

import panels as p
from panels import GREY, SLATE, Json

# As an escaped pattern, any name is only text. `= '$device'` would end at an apostrophe.
DEVICE = '"device" =~ /^${device:regex}$/'
QUANTITY = '"quantity" =~ /^${quantity:regex}$/'
MODEL = '"model" =~ /^${model:regex}$/'
LEVEL = "${quantity:doublequote}"
# Whatever claims to be the present ignores the time picker, and leaves out older points.
FRESH = "time > now() - 5m AND time <= now()"
# InfluxDB 3 Core answers for three days at most. So every query has a period, of two by default.
LOOK_BACKS = ("2d", "14d", "90d", "520w")
RECENT = "time > now() - ${lookback:raw} AND time <= now()"
# A revision cannot remove a field, so another says that it is withdrawn. Written as a denial, each
# of these also passes the older points that lack that other field.
MEASURED = '("${quantity:raw}_coverage" = 0) = false'
LOCATED = '"lat" >= -90 AND ("lat_coverage" = 0) = false'
PREDICTED = "(\"reason\" != '') = false"
OBSERVED = f'{PREDICTED} AND "virtual" = 0'
STANDS = '"rank" > 0'
LIMITS, MEANS = "\"rule\" != ''", "\"rule\" = ''"
COVERED = '"coverage" > 0'
TRAINED = "\"model\" != 'mass-balance'"
ABOUT_AIR = "(\"cause\" = 'limit' OR \"cause\" = 'forecast')"
ABOUT_SENSORS = "\"cause\" != 'limit' AND \"cause\" != 'forecast'"
STEP = "GROUP BY time($__interval)"

LINK = {"links": [p.TO_VEHICLE]}
AGO = {"unit": "dateTimeFromNow"}
PERCENT = {"unit": "percentunit", "decimals": 0}
SEVERITIES = {"critical": "red", "warning": "orange", "info": "blue"}
SEVERITY = p.cell({"mappings": p.words(**SEVERITIES)})
VERDICTS = p.words(within="green", exceeded="red", unknown=GREY)
SERVICE = [
    {
        "type": "value",
        "options": {
            "0": {"text": "in service", "color": "transparent"},
            "1": {"text": "off duty", "color": SLATE},
        },
    }
]
STANDINGS = p.words(
    exceeded="red",
    stale=GREY,
    attention="orange",
    unknown=GREY,
    off_duty=SLATE,
    on_track="green",
    within="green",
)
NARROW = {"custom.width": 130}
OPEN = {
    "start": AGO | {"displayName": "since"},
    "device": LINK,
    "severity": SEVERITY,
    "message": {},
    "advice": {},
    "Time": AGO | {"displayName": "confirmed"},
}
COVERAGE = PERCENT | p.cell(p.steps("orange", (0.75, "text")))
NONE_IS_GOOD = p.cell(p.steps("text", (1, "red")))
YES_IS_GOOD = p.cell(p.steps("red", (1, "text")) | {"unit": "bool_yes_no"})

LOOK_BACK = p.choice("lookback", "Look back", LOOK_BACKS)
DEVICES = f'SHOW TAG VALUES FROM "air", "standing", "health" WITH KEY = "device" WHERE {RECENT}'
# A name with a quote could not be part of a field's name in MEASURED.
QUANTITIES = (
    f'SHOW TAG VALUES FROM "exposure" WITH KEY = "quantity" WHERE {RECENT} '
    'AND "quantity" != \'aqi\' AND "quantity" !~ /"/'
)


def standing(where: str = FRESH, height: int = 10) -> Json:
    table = p.table(
        "Standing",
        "What each agent makes of its vehicle, and why. A vehicle that has uploaded nothing for 5 "
        "minutes is not listed: see Last seen.",
        'SELECT last("standing") AS "standing", "reason", "incidents", "rank" FROM "standing" '
        f'WHERE {STANDS} AND {where} GROUP BY "device"',
        columns={
            "device": LINK | NARROW,
            "standing": p.cell({"mappings": STANDINGS}) | NARROW,
            "reason": {},
            "incidents": {"displayName": "open alerts"} | NARROW,
            "rank": NARROW,
        },
        sort="rank",
        empty="Unknown: nothing for 5 minutes",
    )
    return table | {"gridPos": {"w": p.COLUMNS, "h": height}}


def all_of(*conditions: str) -> str:
    """An empty one is left out."""
    return " AND ".join(filter(None, conditions))


def episodes(where: str) -> str:
    """What was last said of each rule."""
    return (
        'SELECT last("firing") AS "open", "start", "gravity", "message", "advice" '
        f'FROM "alert_state" WHERE {where} AND {RECENT} '
        'GROUP BY "device", "quantity", "rule", "cause", "severity"'
    )


def open_alerts(where: str = "") -> Json:
    chosen = episodes(all_of(where, ABOUT_AIR))
    return p.table(
        "Open alerts",
        "One for each vehicle and pollutant: the gravest, however many limits are passed and "
        "however long ago it began. A vehicle that has been out of reach for longer than the "
        "look-back is only under Firing in Grafana.",
        'SELECT max("gravity") AS "gravity", "start", "rule", "severity", "message", "advice" '
        f'FROM ({chosen}) WHERE "open" = 1 GROUP BY "device", "quantity"',
        columns=OPEN,
        sort="-start",
        empty="None on the vehicles that reported within the look-back",
        width=24,
    )


def notices(where: str = "", width: int = 24) -> Json:
    chosen = episodes(all_of(where, ABOUT_SENSORS))
    return p.table(
        "Sensor notices",
        "Sensors that are silent, stuck, saturated, implausible, off their baseline, drifting or "
        "on a wrong clock, however long ago that began.",
        f'SELECT * FROM ({chosen}) WHERE "open" = 1',
        columns=OPEN | {"cause": {}},
        sort="-start",
        empty="None on the vehicles that reported within the look-back",
        width=width,
    )


def held_alerts() -> Json:
    return p.alert_list(
        "Firing in Grafana",
        "Each open warning and critical alert, however long its vehicle has been out of reach.",
        rule="Episode open",
    )


def last_reading(where: str = "") -> Json:
    return p.table(
        "Last seen",
        "The newest reading of any sensor, as far as the depot knows. Nothing is known of the air "
        "since. For a vehicle that is not listed, choose a longer look-back.",
        'SELECT last("heard") AS "heard", "off_duty" FROM "standing" '
        f'WHERE {all_of(where, STANDS, RECENT)} GROUP BY "device"',
        columns={
            "device": LINK,
            "heard": AGO | {"displayName": "last reading"},
            "off_duty": {"displayName": "off duty", "unit": "bool_yes_no"},
        },
        sort="heard",
        empty="Not within the look-back",
        width=8,
    )


def fleet() -> Json:
    where = p.geomap(
        "Vehicles",
        "Coloured by the level in the last 5 minutes, relative to each other. Grey is only a "
        "last known position.",
        {
            "Last position": 'SELECT last("lat") AS "lat", "lon" FROM "air" '
            f'WHERE {LOCATED} AND $timeFilter GROUP BY "device"',
            "Level now": f'SELECT last({LEVEL}) AS "level", "lat", "lon" FROM "air" '
            f'WHERE {MEASURED} AND {LOCATED} AND {FRESH} GROUP BY "device"',
        },
        size=7,
    )
    worst = p.table(
        "Worst vehicles",
        "The limit that each vehicle came closest to in the last 5 minutes. Silent vehicles are "
        "not listed: see Last seen.",
        'SELECT max("share") AS "of limit", "rule", "verdict", "coverage" FROM '
        '(SELECT "value" / "limit" AS "share", "verdict", "coverage" FROM "exposure" '
        f'WHERE {LIMITS} AND {COVERED} AND {FRESH} GROUP BY "device", "rule") GROUP BY "device"',
        columns={
            "device": LINK,
            "of limit": PERCENT | p.cell(p.steps("text", (0.8, "orange"))),
            # Not green: this limit may be met while another is unknown.
            "verdict": p.cell({"mappings": p.words(exceeded="red", unknown=GREY)}),
            "rule": {},
            "coverage": COVERAGE,
        },
        sort="-of limit",
        empty="Unknown: no vehicle has reported for 5 minutes",
    )
    backlog = p.table(
        "Upload backlog",
        "Points that waited on each agent at its last report to arrive, and the most in the time "
        "range. An agent that is out of reach cannot report its backlog.",
        'SELECT last("waiting_points") AS "waiting", max("waiting_points") AS "most", '
        'last("evicted_points") AS "evicted", last("refused_points") AS "refused" '
        'FROM "health" WHERE $timeFilter GROUP BY "device"',
        columns={
            "device": LINK,
            "waiting": {},
            "most": {},
            "evicted": NONE_IS_GOOD,
            "refused": NONE_IS_GOOD,
        },
        sort="-waiting",
        empty="Unknown: no agent has reported",
        width=16,
    )
    alerting = [open_alerts(), notices(), held_alerts()]
    panels = [standing(), where, worst, *alerting, last_reading(), backlog]
    quantity = p.variable("quantity", QUANTITIES, first="co2")
    return p.dashboard("fleet", "Fleet", ("now-24h", "now"), [LOOK_BACK, quantity], panels)


def exposure() -> list[Json]:
    chosen = f'FROM "exposure" WHERE {DEVICE} AND {QUANTITY} AND $timeFilter'
    limit = p.DASHED | {"color": p.fixed("red")}
    hues = {"15min": "yellow", "1h": "blue", "8h": "purple", "24h": "orange"}
    windows = {f"/^{window}/": {"color": p.fixed(hue)} for window, hue in hues.items()}
    return [
        p.plot(
            "Readings against limits",
            "In stored units. A limit applies to the mean over its window, so a reading above a "
            "line need not be an exceedance.",
            {
                "$col": f'SELECT mean({LEVEL}) AS "mean", max({LEVEL}) AS "highest" FROM "air" '
                f"WHERE {DEVICE} AND {MEASURED} AND $timeFilter {STEP} fill(null)",
                "limit $tag_rule": f'SELECT last("limit") * last("scale") {chosen} AND {LIMITS} '
                f'{STEP}, "rule" fill(null)',
            },
            styles={"/^limit /": limit, "highest": {"color": p.fixed("purple")}},
        ),
        p.timeline(
            "Verdicts",
            "At the end of each step. Grey is unknown. A blank had no data, and is a gap unless "
            "the row `service` says that the vehicle was off duty.",
            {
                "$tag_rule": f'SELECT last("verdict") {chosen} AND {LIMITS} '
                f'{STEP}, "rule" fill(null)',
                "service": f'SELECT last("off_duty") FROM "air" WHERE {DEVICE} AND $timeFilter '
                f"AND time <= now() {STEP} fill(previous)",
            },
            VERDICTS + SERVICE,
        ),
        p.plot(
            "Time-weighted averages",
            "In stored units. The mean is over the covered time. The lower bound takes gaps as "
            "zero, as a workplace TWA does.",
            {
                "$tag_window $col": 'SELECT last("mean") AS "mean", last("lower_bound") AS '
                f'"lower bound" {chosen} AND {MEANS} AND {COVERED} {STEP}, "window" fill(null)'
            },
            styles=windows | {"/lower bound$/": p.DASHED},
        ),
        p.plot(
            "Coverage",
            "The share of each window that was measured.",
            {
                "$tag_window": f'SELECT min("coverage") {chosen} AND {MEANS} '
                f'{STEP}, "window" fill(null)'
            },
            styles=windows,
            unit="percentunit",
        ),
    ]


def modelled() -> list[Json]:
    edge = {"custom.lineWidth": 0, "custom.showPoints": "never"}
    chosen = f'FROM "prediction" WHERE {DEVICE} AND {MODEL} AND $timeFilter'
    return [
        p.plot(
            "Forecast or estimate: ${model}",
            "Modelled, with its 90 % interval, in the unit that the health dashboard lists for the "
            "model. An estimate also has the measured value. A line spans up to an hour's gap.",
            {
                "$col": f'SELECT "predicted", "lower", "upper" {chosen} AND {PREDICTED}',
                "observed": f'SELECT "observed" {chosen} AND {OBSERVED}',
            },
            styles={
                "predicted": p.DASHED,
                "lower": edge,
                "upper": edge | {"custom.fillBelowTo": "lower", "custom.fillOpacity": 20},
                "observed": {"color": p.fixed("text")},
            },
            insertNulls=3_600_001,
        ),
        p.geomap(
            "Route",
            "Where the level was highest in each step: yellow for the lowest, red for the highest.",
            {
                "Level": f'SELECT max({LEVEL}) AS "level", "lat", "lon" FROM "air" '
                f"WHERE {DEVICE} AND {MEASURED} AND {LOCATED} AND $timeFilter {STEP} fill(none)"
            },
            size=4,
        ),
    ]


def vehicle() -> Json:
    now = p.table(
        "Limits now",
        "A limit that has had no verdict for 5 minutes is not listed, and is unknown.",
        'SELECT last("verdict") AS "verdict", "value", "limit", "unit", "coverage" '
        f'FROM "exposure" WHERE {DEVICE} AND {LIMITS} AND {COVERED} AND {FRESH} GROUP BY "rule"',
        columns={
            "rule": {},
            "verdict": p.cell({"mappings": VERDICTS}),
            "value": {},
            "limit": {},
            "unit": {},
            "coverage": COVERAGE,
        },
        sort="verdict",
        empty="Unknown: nothing for 5 minutes",
        width=16,
    )
    models = (
        'SHOW TAG VALUES FROM "prediction" WITH KEY = "model" '
        f"WHERE {DEVICE} AND {TRAINED} AND {RECENT}"
    )
    variables = [
        LOOK_BACK,
        p.variable("device", DEVICES),
        p.variable("quantity", f"{QUANTITIES} AND {DEVICE}", first="co2"),
        p.variable("model", models),
    ]
    marks = f'SELECT "message", "rule", "severity" FROM "alert" WHERE {DEVICE} AND $timeFilter'
    annotations = [
        p.annotation("Alert opened", "red", f'{marks} AND "firing" = 1'),
        p.annotation("Alert ended", GREY, f'{marks} AND "firing" = 0'),
    ]
    panels = [
        standing(f"{DEVICE} AND {FRESH}", height=4),
        last_reading(DEVICE),
        now,
        *exposure(),
        *modelled(),
        open_alerts(DEVICE),
        notices(DEVICE),
    ]
    return p.dashboard("vehicle", "Vehicle", ("now-8h", "now+1h"), variables, panels, annotations)


def alerts() -> Json:
    chosen = f'FROM "alert" WHERE {DEVICE} AND $timeFilter'
    opened = p.plot(
        "Alerts opened",
        "One for each rule, in each hour, at their true time however late they were uploaded.",
        {
            "$tag_severity": f'SELECT count("id") {chosen} AND "firing" = 1 '
            'GROUP BY time(1h), "severity" fill(0)'
        },
        styles={name: {"color": p.fixed(colour)} for name, colour in SEVERITIES.items()},
        drawStyle="bars",
        fillOpacity=80,
        stacking={"mode": "normal"},
    )
    totals = p.table(
        "Time in exceedance",
        "Of the measured exceedances that ended in the time range.",
        f'SELECT count("id") AS "episodes", sum("duration_s") AS "total" {chosen} '
        'AND "firing" = 0 AND "cause" = \'limit\' GROUP BY "device", "rule"',
        columns={"device": LINK, "rule": {}, "episodes": {}, "total": {"unit": "s"}},
        sort="-total",
        empty="None has been uploaded",
    )
    ended = p.table(
        "Ended alerts",
        "The latest 1,000 that ended in the time range, one for each rule. An outcome means that "
        "the ending was no all-clear.",
        'SELECT "device", "severity", "cause", "start", "duration_s", "peak", "limit", "unit", '
        f'"outcome", "message" {chosen} AND "firing" = 0 ORDER BY time DESC LIMIT 1000',
        columns={
            "start": {"unit": "dateTimeAsIso"},
            "duration_s": {"displayName": "lasted", "unit": "s"},
            "device": LINK,
            "severity": SEVERITY,
            "cause": {},
            "peak": {},
            "limit": {},
            "unit": {},
            "outcome": {},
            "message": {},
        },
        sort="-start",
        empty="None has been uploaded",
        width=24,
    )
    panels = [open_alerts(DEVICE), notices(DEVICE), held_alerts(), opened, totals, ended]
    device = p.variable("device", DEVICES, every=True)
    return p.dashboard("alerts", "Alert history", ("now-2d", "now"), [LOOK_BACK, device], panels)


def model_health() -> list[Json]:
    chosen = f'FROM "prediction" WHERE {DEVICE} AND {TRAINED} AND $timeFilter'
    latest = p.table(
        "Models",
        "When each model last ran. A model that abstains gives its reason.",
        f'SELECT last("version") AS "version", "unit", "reason" {chosen} '
        'GROUP BY "device", "model", "kind"',
        columns={
            "device": LINK,
            "model": {},
            "kind": {},
            "Time": AGO | {"displayName": "for"},
            "unit": {},
            "reason": {},
            "version": {},
        },
        sort="Time",
        empty="No model has reported",
    )
    error = p.plot(
        "Error of estimates",
        "The mean absolute difference from the sensor, in each model's unit. Estimates are "
        "watched by the agent, which raises a drift notice.",
        {
            "$tag_device $tag_model": 'SELECT mean("error") FROM (SELECT '
            f'abs("predicted" - "observed") AS "error" {chosen} AND "kind" = \'estimate\' '
            f'AND {OBSERVED} GROUP BY "device", "model") WHERE $timeFilter '
            'GROUP BY time(1h), "device", "model" fill(null)'
        },
    )
    return [latest, error]


def revisions() -> Json:
    states = p.words(current="green", trial="blue", refused="red", waiting=GREY, off=GREY)
    return p.table(
        "Revisions",
        "The commit of the fleet's files that each agent ran at its last report. Compare it with "
        "`git log`.",
        'SELECT last("rollout") AS "rollout", "revision", "rollout_reason" AS "reason" '
        f'FROM "health" WHERE {DEVICE} AND {RECENT} GROUP BY "device"',
        columns={
            "device": LINK | NARROW,
            "revision": NARROW,
            "rollout": p.cell({"mappings": states}) | NARROW,
            "Time": AGO | NARROW | {"displayName": "reported"},
            "reason": {},
        },
        sort="revision",
        empty="No agent has reported a revision within the look-back",
        width=24,
    )


def health() -> Json:
    agents = p.table(
        "Agents",
        "As of each agent's last report within the look-back. Counts are totals.",
        'SELECT last("uptime_s") AS "uptime", "broker_ok" AS "broker", "store_ok" AS "store", '
        '"clock_ok" AS "clock", "models_failing", "received", "duplicate", "rejected" '
        f'FROM "health" WHERE {DEVICE} AND {RECENT} GROUP BY "device"',
        columns={
            "device": LINK,
            "Time": AGO | {"displayName": "reported"},
            "uptime": {"unit": "s"},
            "broker": YES_IS_GOOD,
            "store": YES_IS_GOOD,
            "clock": YES_IS_GOOD,
            "models_failing": NONE_IS_GOOD,
            "received": {},
            "duplicate": {},
            "rejected": {},
        },
        sort="Time",
        empty="No agent has reported within the look-back",
        width=24,
    )
    coverage = p.table(
        "Sensor coverage",
        "The share of the 8 hours up to `as of` that was measured.",
        'SELECT last("coverage") AS "coverage" FROM "exposure" '
        f"WHERE {DEVICE} AND {MEANS} AND \"window\" = '8h' AND $timeFilter "
        'GROUP BY "device", "quantity"',
        columns={
            "device": LINK,
            "quantity": {},
            "coverage": COVERAGE,
            "Time": AGO | {"displayName": "as of"},
        },
        sort="coverage",
        empty="Unknown: nothing was measured",
        width=8,
    )
    panels = [agents, coverage, notices(DEVICE, width=16), *model_health(), revisions()]
    variables = [LOOK_BACK, p.variable("device", DEVICES, every=True)]
    return p.dashboard("health", "Model and sensor health", ("now-24h", "now"), variables, panels)


def of_last_run(measurement: str, fields: str, tags: str) -> str:
    """Each run of the fleet job writes every series again, with `listed` at 0 if it has ended."""
    last = f'SELECT last("listed") AS "listed", {fields} FROM "{measurement}" WHERE {RECENT}'
    return f'SELECT * FROM ({last} GROUP BY {tags}) WHERE "listed" = 1'


def workshop() -> Json:
    run = p.table(
        "Fleet report",
        "The nightly job's last run. Its report says what could not be checked.",
        'SELECT last("vehicles") AS "vehicles", "findings", "hot_spots", "first_day", "last_day" '
        f'FROM "fleet_run" WHERE {RECENT}',
        columns={
            "Time": AGO | {"displayName": "made"},
            "first_day": {"displayName": "from"},
            "last_day": {"displayName": "to"},
            "vehicles": {},
            "findings": {},
            "hot_spots": {"displayName": "hot spots"},
        },
        sort="Time",
        empty="Unknown: the fleet job has not run within the look-back",
        width=24,
    )
    none = "None listed. See above whether the fleet job has run"
    findings = p.table(
        "Work list",
        "What the last fleet report found on each vehicle, and what to check.",
        of_last_run("finding", '"since", "evidence", "advice"', '"device", "kind"'),
        columns={
            "device": LINK | NARROW,
            "kind": NARROW,
            "since": NARROW,
            "evidence": {},
            "advice": {},
        },
        sort="since",
        empty=none,
        width=24,
    )
    about = "Places where the air in passing buses is often above that of the rest of their hour."
    fields = '"place", "quantity", "excess", "low", "high", "days", "lat", "lon"'
    times = {"decimals": 2, "unit": "suffix: ×"}
    spots = p.table(
        "Hot spots",
        f"{about} Low and high are a 90 % interval of the excess.",
        of_last_run("hot_spot", fields, '"rank"'),
        columns={"place": {}, "quantity": {}, "excess": times, "low": times, "high": times}
        | {"days": {}},
        sort="-excess",
        empty=none,
    )
    levels = of_last_run("hot_spot", fields.replace('"excess"', '"excess" AS "level"'), '"rank"')
    places = p.geomap("Map of hot spots", f"{about} Red is the highest.", {"Excess": levels}, 8)
    panels = [run | {"gridPos": {"w": p.COLUMNS, "h": 4}}, findings, spots, places]
    return p.dashboard(
        "workshop", "Work list and hot spots", ("now-2d", "now"), [LOOK_BACK], panels
    )


def main(folder: Path) -> None:
    for make in (fleet, vehicle, alerts, health, workshop):
        text = json.dumps(make(), indent=2, ensure_ascii=False)
        (folder / f"{make.__name__}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "dashboards")
