"""Incidents as the page lists them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, structs

from airsill.alerts.actions import SHORT_ID
from airsill.alerts.episode import Episode
from airsill.alerts.limit_alerts import without_value
from airsill.core.quantities import quantity
from airsill.engine.status import DeviceStatus, urgency
from airsill.outputs.incidents import Incident, incidents

# What an instrument that dies or hangs does to all its quantities at once.
OF_INSTRUMENT = ("silent", "stuck")


class Entry(Struct, frozen=True):
    """`alert` is the incident's most urgent episode, which `text` words. `end` is None while open.

    `passed` are the other limits that it went above, and `expected` those that it still may.
    `unacknowledged` has the ids that `airsill acknowledge` has yet to be given.
    """

    alert: Episode
    unacknowledged: list[str]
    text: str
    start: float
    end: float | None
    passed: list[Episode]
    expected: list[Episode]


def entries(listed: Iterable[Incident]) -> list[Entry]:
    """Alerts about limits first, and the most urgent first. An instrument's notices are one."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in map(_entry, listed):
        groups[_group(entry.alert)].append(entry)
    found = map(_merged, groups.values())
    return sorted(found, key=lambda e: (e.alert.cause == "limit", urgency(e.alert)), reverse=True)


def whole_reason(view: DeviceStatus) -> str:
    """The reason for its standing. Of an instrument's fault, it names every quantity."""
    for alert in view.alerts:
        if alert.cause in OF_INSTRUMENT and alert.message == view.reason:
            together = (one for one in view.alerts if _group(one) == _group(alert))
            return entries(incidents(together))[0].text
    return view.reason


def of_day(listed: Iterable[Incident]) -> dict[str, Any]:
    """Each exceedance, newest first. Notices are summed up apart, so that they displace none."""
    newest_first = sorted(entries(listed), key=lambda entry: entry.start, reverse=True)
    alike: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in newest_first:
        if entry.alert.cause != "limit":
            alike[entry.alert.device, _kind(entry)].append(entry)
    notices = [
        {
            "device": device,
            "text": text,
            "count": len(group),
            "first": group[-1].start,
            "lasted_s": sum(one.end - one.start for one in group if one.end is not None),
            "open": any(one.end is None for one in group),
        }
        for (device, text), group in alike.items()
    ]
    return {"alerts": [e for e in newest_first if e.alert.cause == "limit"], "notices": notices}


def _group(alert: Episode) -> object:
    """It is the same for the notices of one fault of an instrument, and for no others."""
    if alert.cause not in OF_INSTRUMENT or alert.quantity == "lat":
        return alert.id
    twin = alert.rule.split(":", 2)[2:]
    return alert.device, alert.cause, alert.severity, alert.start, alert.end, *twin


def _kind(entry: Entry) -> str:
    if entry.alert.cause == "forecast":
        return f"Early warning of {quantity(entry.alert.quantity).label}"
    return entry.text


def _entry(incident: Incident) -> Entry:
    episodes = sorted((incident.alert, *incident.others), key=urgency, reverse=True)
    measured = [episode for episode in episodes if episode.cause == "limit"]
    alert = (measured or episodes)[0]
    others = {one.rule: one for one in episodes if one.rule != alert.rule}.values()
    # The time under an early warning was not time above a limit.
    counted = measured or episodes
    ends = [episode.end for episode in counted if episode.end is not None]
    return Entry(
        alert=alert,
        unacknowledged=[] if alert.acknowledged else [alert.id[:SHORT_ID]],
        text=without_value(alert),
        start=min(episode.start for episode in counted),
        end=max(ends) if len(ends) == len(counted) else None,
        passed=[one for one in others if one.cause == "limit"],
        expected=[one for one in others if one.expected and one.end is None],
    )


def _merged(group: Sequence[Entry]) -> Entry:
    first = group[0]
    *labels, last = sorted(quantity(entry.alert.quantity).label for entry in group)
    if not labels:
        return first
    own, together = quantity(first.alert.quantity).label, f"{', '.join(labels)} and {last}"
    ids = [one for entry in group for one in entry.unacknowledged]
    return structs.replace(first, text=first.text.replace(own, together, 1), unacknowledged=ids)
