"""Grafana's dashboard JSON, in a few words. Nothing here is green unless it is asked to be."""

from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

SOURCE = {"type": "influxdb", "uid": "airsill"}
COLUMNS = 24
GREY = "#8e8e8e"
# Off duty: a darker and bluer grey than that of the unknown.
SLATE = "#5b6f91"
LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
TOOLTIP = {"mode": "multi", "sort": "none"}
DASHED = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}
TO_VEHICLE = {
    "title": "Open this vehicle",
    "url": "/d/airsill-vehicle?var-device=${__value.raw:percentencode}",
}


def fixed(colour: str) -> Json:
    return {"mode": "fixed", "fixedColor": colour}


def words(**colours: str) -> list[Json]:
    """A colour for each of these values."""
    return [{"type": "value", "options": {word: {"color": c} for word, c in colours.items()}}]


def steps(first: str, *then: tuple[float, str]) -> Json:
    """A number's colour: `first`, and each of the others from its level upward."""
    levels = [{"value": level, "color": colour} for level, colour in ((None, first), *then)]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": levels}}


def cell(style: Json) -> Json:
    """A table column whose text takes the colours in `style`."""
    return style | {"custom.cellOptions": {"type": "color-text"}}


def panel(
    kind: str,
    title: str,
    about: str,
    targets: list[Json],
    width: int,
    options: Json,
    defaults: Json,
    styles: Json,
) -> Json:
    """`styles` holds the properties of single fields, by their name or a /pattern/."""
    overrides = [
        {
            "matcher": {"id": "byRegexp" if name.startswith("/") else "byName", "options": name},
            "properties": [{"id": key, "value": value} for key, value in style.items()],
        }
        for name, style in styles.items()
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "gridPos": {"w": width, "h": 10},
        "datasource": SOURCE,
        "interval": "1m",
        "targets": [
            {"refId": chr(ord("A") + index), "datasource": SOURCE, "rawQuery": True, **target}
            for index, target in enumerate(targets)
        ],
        "options": options,
        # Grafana's own default colours begin with green.
        "fieldConfig": {"defaults": {"color": fixed("text")} | defaults, "overrides": overrides},
    }


def rows(query: str) -> Json:
    return {"query": query, "resultFormat": "table"}


def lines(queries: dict[str, str]) -> list[Json]:
    """Each query under its legend, in which $col and $tag_<name> stand for those of a line."""
    return [{"query": q, "resultFormat": "time_series", "alias": a} for a, q in queries.items()]


def table(
    title: str, about: str, query: str, *, columns: Json, sort: str, empty: str, width: int = 12
) -> Json:
    """Shows `columns` alone, in that order. A "-" before `sort` puts the greatest first."""
    name = sort.removeprefix("-")
    order = [{"displayName": columns[name].get("displayName", name), "desc": name != sort}]
    options = {"showHeader": True, "frameIndex": 0, "sortBy": order}
    # An empty panel shows the default `noValue`, but so would an empty cell.
    styles = {"/.*/": {"noValue": "–"}} | {name: style for name, style in columns.items() if style}
    return panel(
        "table", title, about, [rows(query)], width, options, {"noValue": empty}, styles
    ) | {
        "transformations": [
            {"id": "filterFieldsByName", "options": {"include": {"names": list(columns)}}},
            {"id": "organize", "options": {"indexByName": {c: i for i, c in enumerate(columns)}}},
        ]
    }


def plot(
    title: str,
    about: str,
    queries: dict[str, str],
    *,
    styles: Json | None = None,
    unit: str = "none",
    **drawing: Any,
) -> Json:
    """Lines are blue unless `styles` says otherwise, and break at gaps."""
    custom = {"spanNulls": False, "showPoints": "auto", "axisSoftMin": 0} | drawing
    defaults = {"color": {"mode": "shades", "fixedColor": "blue"}, "unit": unit, "custom": custom}
    options = {"legend": LEGEND, "tooltip": TOOLTIP}
    return panel("timeseries", title, about, lines(queries), 12, options, defaults, styles or {})


def timeline(title: str, about: str, queries: dict[str, str], mappings: list[Json]) -> Json:
    options = {"legend": LEGEND, "tooltip": TOOLTIP, "rowHeight": 0.8, "showValue": "never"}
    defaults = {"color": fixed(GREY), "mappings": mappings}
    return panel("state-timeline", title, about, lines(queries), 12, options, defaults, {})


def geomap(title: str, about: str, layers: dict[str, str], size: int) -> Json:
    """A layer of dots for each query: from yellow to red by its `level`, or grey without one."""

    def layer(index: int, name: str, query: str) -> Json:
        colour = {"fixed": GREY} | ({"field": "level"} if '"level"' in query else {})
        return {
            "type": "markers",
            "name": name,
            "filterData": {"id": "byRefId", "options": chr(ord("A") + index)},
            "location": {"mode": "coords", "latitude": "lat", "longitude": "lon"},
            "tooltip": True,
            "config": {
                "showLegend": True,
                "style": {"color": colour, "size": {"fixed": size}, "opacity": 0.9},
            },
        }

    options = {
        "basemap": {"type": "default", "name": "Map"},
        "view": {"id": "fit", "allLayers": True, "padding": 10, "zoom": 15},
        "controls": {"showZoom": True, "showAttribution": True},
        "tooltip": {"mode": "details"},
        "layers": [layer(index, *item) for index, item in enumerate(layers.items())],
    }
    # Without `fieldMinMax`, the scale would span every number in the panel, `lat` and `lon` too.
    level = {"color": {"mode": "continuous-YlRd"}, "fieldMinMax": True}
    styles = {"level": level, "device": {"links": [TO_VEHICLE]}}
    return panel("geomap", title, about, list(map(rows, layers.values())), 12, options, {}, styles)


def alert_list(title: str, about: str, *, rule: str) -> Json:
    """The firing instances of one of Grafana's own alert rules. It asks no database."""
    states = {"firing": True, "pending": True, "recovering": True, "noData": True, "error": True}
    options = {
        "viewMode": "list",
        "groupMode": "custom",
        "groupBy": ["device"],
        "maxItems": 1000,
        "dashboardAlerts": False,
        "alertName": rule,
        "stateFilter": states | {"normal": False},
    }
    return panel("alertlist", title, about, [], COLUMNS, options, {}, {})


def choice(name: str, label: str, values: Sequence[str]) -> Json:
    """A fixed list, which starts at its first value."""
    return {
        "type": "custom",
        "name": name,
        "label": label,
        "query": ",".join(values),
        "current": {"text": values[0], "value": values[0]},
        "allowCustomValue": False,
    }


def variable(name: str, query: str, *, first: str = "", every: bool = False) -> Json:
    """A list of tag values that starts at `first`, or with `every` at all of them."""
    choice: Json = {"current": {"text": first, "value": first}} if first else {}
    if every:
        choice = {"multi": True, "includeAll": True, "allValue": ".*"}
        choice["current"] = {"text": "All", "value": "$__all"}
    return {
        "type": "query",
        "name": name,
        "datasource": SOURCE,
        "query": query,
        "refresh": 1,
        "sort": 7,
        "allowCustomValue": False,
        **choice,
    }


def annotation(name: str, colour: str, query: str) -> Json:
    target = {
        "refId": "Anno",
        "query": query,
        "rawQuery": True,
        "fromAnnotations": True,
        "titleColumn": "rule",
        "textColumn": "message",
        "tagsColumn": "severity",
    }
    return {
        "name": name,
        "datasource": SOURCE,
        "enable": True,
        "iconColor": colour,
        "target": target,
    }


def dashboard(
    name: str,
    title: str,
    span: tuple[str, str],
    variables: list[Json],
    panels: list[Json],
    annotations: Sequence[Json] = (),
) -> Json:
    """Lays the panels out from left to right, in rows."""
    placed, x, y = [], 0, 0
    for number, item in enumerate(panels, 1):
        size = item["gridPos"]
        placed.append(item | {"id": number, "gridPos": size | {"x": x, "y": y}})
        x += size["w"]
        if x >= COLUMNS:
            x, y = 0, y + size["h"]
    others = {
        "type": "dashboards",
        "tags": ["airsill"],
        "title": "",
        "icon": "",
        "tooltip": "",
        "asDropdown": False,
        "includeVars": False,
        "keepTime": False,
        "targetBlank": False,
    }
    return {
        "uid": f"airsill-{name}",
        "title": title,
        "tags": ["airsill"],
        "schemaVersion": 42,
        "time": {"from": span[0], "to": span[1]},
        "refresh": "1m",
        "graphTooltip": 1,
        "links": [others],
        "templating": {"list": variables},
        "annotations": {"list": list(annotations)},
        "panels": placed,
    }
