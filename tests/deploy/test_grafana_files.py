"""The dashboards against Grafana's own libraries, and provisioning against its documentation."""

import fcntl
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
import pytest
import yaml
from msgspec import Meta, Struct, field

from airsill.engine.status import GREEN, Standing
from servers import program

PANELS = {
    "geomap": "GeomapPanelCfg",
    "state-timeline": "StateTimelinePanelCfg",
    "table": "TablePanelCfg",
    "timeseries": "TimeSeriesPanelCfg",
}
# JSON spells an enum as its string. The annotation's target is the InfluxDB plugin's own.
PRELUDE = """import type * as schema from "@grafana/schema";
type Plain<T> = T extends string ? `${T}` : T extends object ? {[K in keyof T]: Plain<T[K]>} : T;
type FieldConfig = Plain<schema.FieldConfig>
  & Pick<import("@grafana/data").FieldConfig, "fieldMinMax">;
type Target = schema.DataQuery & {query: string; rawQuery: boolean; fromAnnotations: boolean;
  titleColumn: string; textColumn: string; tagsColumn: string};
type Dashboard = Omit<schema.Dashboard, "annotations">
  & {annotations: {list: schema.AnnotationQuery<Target>[]}};
"""


def typescript(dashboard):
    """A program that compiles only if the dashboard, and each panel's own options, fit."""
    checks = [(dashboard, "Plain<Dashboard>")]
    for panel in dashboard["panels"]:
        kind, fields = panel["type"], panel["fieldConfig"]
        if kind == "alertlist":  # The schema does not have its options.
            continue
        path = f"composable/{kind.replace('-', '')}/panelcfg/x/{PANELS[kind]}_types.gen"
        types = f'import("@grafana/schema/dist/esm/raw/{path}")'
        checks.append((panel["options"], f"Plain<{types}.Options>"))
        custom = dict(fields["defaults"].get("custom", {}))
        for item in (item for override in fields["overrides"] for item in override["properties"]):
            if item["id"].startswith("custom."):
                custom[item["id"].removeprefix("custom.")] = item["value"]
            else:
                checks.append(({item["id"]: item["value"]}, "FieldConfig"))
        if custom:
            checks.append((custom, f"Partial<Plain<{types}.FieldConfig>>"))
    return PRELUDE + "".join(f"({json.dumps(v, indent=1)}) satisfies {t};\n" for v, t in checks)


@pytest.fixture(scope="module")
def version(deploy):
    return re.search(r"grafana/grafana:(\S+)", (deploy / "depot/compose.yaml").read_text())[1]


@pytest.fixture(scope="module")
def node_modules(version, pytestconfig):
    """The libraries of the depot's Grafana. They are kept in pytest's cache."""
    folder = pytestconfig.cache.mkdir(f"grafana-{version}")
    install = [program("npm"), "install", "--prefix=.", "--ignore-scripts", "--prefer-offline"]
    packages = [f"@grafana/schema@{version}", f"@grafana/data@{version}", "typescript@5.9.3"]
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([*install, "--no-audit", *packages], cwd=folder, check=True)
    return folder / "node_modules"


@pytest.fixture
def display(node_modules):
    """For each panel and its frames: by field, the text and colour of each value."""

    def run(*cases):
        command = [program("node"), Path(__file__).with_name("display.cjs"), node_modules]
        done = subprocess.run(command, input=json.dumps(cases), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "Unknown field matcher" not in done.stderr
        return json.loads(done.stdout)

    return run


def panels(dashboards, key, *wanted):
    return [p for one in dashboards.values() for p in one["panels"] if p[key] in wanted]


def is_green(shown):
    red, green, blue = shown["rgb"]
    return green > 1.2 * max(red, blue)


def test_the_committed_dashboards_are_current(deploy, dashboards, tmp_path):
    subprocess.run([sys.executable, deploy / "depot/grafana/generate.py", tmp_path], check=True)
    made = {path.stem: json.loads(path.read_bytes()) for path in tmp_path.iterdir()}
    assert made == dashboards, "run deploy/depot/grafana/generate.py"


def test_the_dashboards_fit_the_schema_of_the_pinned_grafana(dashboards, node_modules, tmp_path):
    (tmp_path / "node_modules").symlink_to(node_modules)
    programs = {name: typescript(dashboard) for name, dashboard in dashboards.items()}
    mistakes = {
        "key": ('"gridPos"', '"gridPosition"'),
        "type": ('"showHeader": true', '"showHeader": "yes"'),
        "layer": ('"latitude"', '"lattitude"'),
        "enum": ('"continuous-YlRd"', '"continuous-YlRed"'),
        "custom": ('"fillBelowTo"', '"fillDownTo"'),
    }
    programs |= {name: programs["vehicle"].replace(*swap) for name, swap in mistakes.items()}
    for name, text in programs.items():
        (tmp_path / f"{name}.ts").write_text(text)
    options = ["--noEmit", "--strict", "--skipLibCheck", "--lib", "es2022", "--module", "preserve"]
    command = ["node_modules/.bin/tsc", *options, *(f"{name}.ts" for name in programs)]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    refused = set(re.findall(r"^(\w+)\.ts\(", report, re.M))
    assert refused == set(mistakes), report


def test_the_pinned_grafana_has_map_tiles_that_need_no_key(version, dashboards):
    assert {p["options"]["basemap"]["type"] for p in panels(dashboards, "type", "geomap")} == {
        "default"
    }
    assert tuple(map(int, version.split("."))) >= (13, 2, 3)


def test_a_maps_colours_follow_the_level_wherever_the_vehicles_are(dashboards, display):
    places = [(37.8, -122.4), (21.5, 39.2), (-33.9, 151.2)]
    cases = [
        (panel, [{"level": [1, 5, 9], "lat": [lat] * 3, "lon": [lon] * 3}])
        for panel in panels(dashboards, "type", "geomap")
        for lat, lon in places
    ]
    colours = [[shown["rgb"] for shown in fields["level"]] for fields in display(*cases)]
    assert colours == [colours[0]] * 9
    yellow, orange, red = (green for _, green, _ in colours[0])
    assert yellow > 180 > orange > 80 > red


def test_only_within_and_on_track_are_green(dashboards, display):
    words = [*get_args(Standing), "critical", "warning", "info", "another", None]
    numbers = [-1, 0, 0.5, 0.8, 1, 2, 1000, None]
    cases = []
    for panel in panels(dashboards, "type", "table", "timeseries", "state-timeline", "geomap"):
        matchers = (override["matcher"] for override in panel["fieldConfig"]["overrides"])
        names = ["another", *(one["options"] for one in matchers if one["id"] == "byName")]
        cases += [(panel, [dict.fromkeys(names, column)]) for column in (words, numbers)]
    green = set()
    for (panel, _), fields in zip(cases, display(*cases), strict=True):
        for shown in filter(is_green, (shown for one in fields.values() for shown in one)):
            green.add(shown["text"])
            # It must be about the present, or break at a gap.
            assert re.search(r"time > now\(\) - 5m|fill\(null\)", panel["targets"][0]["query"])
    assert green == set(GREEN)


def test_off_duty_has_a_colour_of_its_own(dashboards, display):
    standings = list(get_args(Standing))
    [timeline] = panels(dashboards, "title", "Verdicts")
    table, rows = display(
        (panels(dashboards, "title", "Standing")[0], [{"standing": standings}]),
        (timeline, [{"service": [1, 0]}, {"a rule": ["unknown"]}]),
    )
    colours = {shown["text"]: shown["rgb"] for shown in table["standing"]}
    assert [word for word in standings if colours[word] == colours["off_duty"]] == ["off_duty"]
    assert [shown["text"] for shown in rows["service"]] == ["off duty", "in service"]
    assert rows["service"][0]["rgb"] == colours["off_duty"] != rows["a rule"][0]["rgb"]


def test_a_table_shows_its_columns_in_their_order_and_units(dashboards, display):
    three_hours_ago_ms = (time.time() - 3 * 3600) * 1000
    row = {"Time": [0], "off_duty": [1], "heard": [three_hours_ago_ms], "device": ["bus-1"]}
    [fields] = display((panels(dashboards, "title", "Last seen")[0], [row]))
    assert [(name, shown["text"]) for name, [shown] in fields.items()] == [
        ("device", "bus-1"),
        ("last reading", "3 hours ago"),
        ("off duty", "Yes"),
    ]


def test_variables_are_always_escaped(dashboards):
    for dashboard in dashboards.values():
        for query in re.findall(r'"query": (".*")', json.dumps(dashboard, indent=1)):
            safe = r"/\^\$\{\w+:regex\}\$/|\$\{quantity:doublequote\}|\$timeFilter|\$__interval"
            # These two offer only durations, and names without a quote.
            listed = r'now\(\) - \$\{lookback:raw\}|"\$\{quantity:raw\}_coverage'
            assert "$" not in re.sub(f"{safe}|{listed}", "", query)


# The fields that we use, from "Provision Grafana", "Configure the InfluxDB data source" and "Use
# configuration files to provision alerting resources" on grafana.com, and from
# pkg/services/provisioning/alerting/rules_types.go. Grafana ignores a misspelt one.
Uid = Annotated[str, Meta(pattern=r"^[\w-]{1,40}$")]
Duration = Annotated[str, Meta(pattern=r"^\d+[smhd]$")]


class Fields(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class InfluxData(Fields):
    dbName: str
    httpMode: Literal["GET", "POST"]


class Source(Fields):
    name: str
    uid: Uid
    type: Literal["influxdb"]
    access: Literal["proxy"]
    url: str
    user: str
    isDefault: bool
    jsonData: InfluxData
    secureJsonData: dict[Literal["password"], str]


class Provider(Fields):
    name: str
    folder: str
    type: Literal["file"]
    options: dict[Literal["path"], str]


class Receiver(Fields):
    uid: Uid
    type: Literal["email"]
    disableResolveMessage: bool
    settings: dict[Literal["addresses"], str]


class ContactPoint(Fields):
    orgId: int
    name: str
    receivers: list[Receiver]


class Query(Fields):
    rawQuery: bool
    resultFormat: Literal["time_series"]
    query: str


class Reduce(Fields):
    type: Literal["reduce"]
    reducer: Literal["last"]
    expression: str


class Step(Fields):
    refId: str
    datasourceUid: str
    model: dict
    relativeTimeRange: dict[Literal["from", "to"], int] = field(default_factory=dict)


class Routing(Fields):
    receiver: str
    group_by: list[str]
    repeat_interval: Duration


class Rule(Fields):
    uid: Uid
    title: str
    condition: str
    data: list[Step]
    pending: Duration = field(name="for")
    noDataState: Literal["NoData", "Alerting", "OK", "KeepLast"]
    execErrState: Literal["Error", "Alerting", "OK", "KeepLast"]
    annotations: dict[str, str]
    notification_settings: Routing
    labels: dict[str, str] = field(default_factory=dict)
    missing_series_evals_to_resolve: int = 2


class Group(Fields):
    orgId: int
    name: str
    folder: str
    interval: Duration
    rules: list[Rule]


class Provisioning(Fields):
    apiVersion: Literal[1]
    datasources: tuple[Source, ...] = ()
    providers: tuple[Provider, ...] = ()
    contactPoints: tuple[ContactPoint, ...] = ()
    groups: tuple[Group, ...] = ()


@pytest.fixture
def provisioned(deploy):
    files = (deploy / "depot/grafana/provisioning").glob("*/*")
    parts = {key: part for path in files for key, part in yaml.safe_load(path.read_text()).items()}
    return msgspec.convert(parts, Provisioning)


def test_provisioning_names_only_things_that_exist(deploy, provisioned, dashboards):
    services = yaml.safe_load((deploy / "depot/compose.yaml").read_text())["services"]
    grafana, influx = services["grafana"], services["influxdb"]["environment"]
    [source], [provider] = provisioned.datasources, provisioned.providers
    assert (source.user, source.jsonData.dbName) == (
        influx["INFLUXDB_READ_USER"],
        influx["INFLUXDB_DB"],
    )
    password = grafana["environment"][source.secureJsonData["password"].removeprefix("$")]
    assert password == influx["INFLUXDB_READ_USER_PASSWORD"]
    assert f"./grafana/dashboards:{provider.options['path']}:ro" in grafana["volumes"]
    assert {p["datasource"]["uid"] for d in dashboards.values() for p in d["panels"]} == {
        source.uid
    }
    [contact] = provisioned.contactPoints
    assert contact.receivers[0].settings["addresses"].removeprefix("$") in grafana["environment"]
    for rule in provisioned.groups[0].rules:
        queries = {s.refId: s for s in rule.data if s.datasourceUid == source.uid}
        reduced = {s.refId: s for s in rule.data if s.datasourceUid == "__expr__"}
        assert len(queries) + len(reduced) == len(rule.data)
        assert all(msgspec.convert(s.model, Query).rawQuery for s in queries.values())
        assert {msgspec.convert(s.model, Reduce).expression for s in reduced.values()} == set(
            queries
        )
        texts = " ".join([*rule.labels.values(), *rule.annotations.values()])
        assert {rule.condition, *re.findall(r"values\.(\w+)", texts)} <= set(reduced)
        assert "$" not in "".join(rule.labels.values()).replace("$$", "")
        assert rule.notification_settings.receiver == contact.name


def test_no_data_resolves_no_open_episode_and_an_ended_one_is_not_repeated(provisioned):
    opened, ended = provisioned.groups[0].rules
    assert (opened.noDataState, opened.execErrState, ended.execErrState) == ("KeepLast",) * 3
    # An alert that is held must not be named after one episode, or it would outlast that.
    assert not opened.labels
    repeat_s = int(ended.notification_settings.repeat_interval.removesuffix("d")) * 86400
    assert repeat_s > ended.data[0].relativeTimeRange["from"]
