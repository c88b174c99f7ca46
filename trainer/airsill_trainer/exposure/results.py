"""Assessments as flat records, for `airsill exposure --json` and `assess`. Times are ISO 8601."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, structs

from airsill.alerts.episode import Episode
from airsill.core.time import iso
from airsill.exposure.aqi import Aqi
from airsill.exposure.verdicts import Result
from airsill_trainer.exposure.assessment import Assessment, Finding
from airsill_trainer.exposure.levels import Level

TIMES = ("start", "end", "time", "worst_15min_start")
ABOUT_A_LIMIT = ("source", "confirmed", "reference_c", "severity", "advice", "note")
NAMING_A_LIMIT = ("guideline", "quantity", "kind", "window", "unit")
# Only an agent knows what people have done about an alert.
UPKEEP = ("acknowledged", "silenced")
OF_EPISODE = (*(key for key in Episode.__struct_fields__ if key not in UPKEEP), "state")
# The keys of each list beside "device", for a table that has no record to take them from.
KEYS = {
    "results": (*Result.__struct_fields__, *ABOUT_A_LIMIT, "counts", "years", "unjudged"),
    "alerts": OF_EPISODE,
    "notices": OF_EPISODE,
    "not_measured": (*NAMING_A_LIMIT, "limit"),
    "quantities": Level.__struct_fields__,
    "aqi": Aqi.__struct_fields__,
    "devices": (
        "start",
        "end",
        "timezone",
        "interval_s",
        "off_duty_s",
        "unjudged",
        "minor_faults",
        "notes",
    ),
}


def document(assessments: Iterable[Assessment]) -> dict[str, list[dict[str, Any]]]:
    """Lists of flat records, each of which names its device."""
    lists: dict[str, list[dict[str, Any]]] = {}
    for one in assessments:
        episodes = list(map(_episode, one.alerts))
        own: dict[str, Iterable[dict[str, Any]]] = {
            "results": map(_result, one.findings),
            "alerts": (episode for episode in episodes if episode["cause"] == "limit"),
            "notices": (episode for episode in episodes if episode["cause"] != "limit"),
            "not_measured": (
                {key: getattr(limit, key) for key in NAMING_A_LIMIT} | {"limit": limit.value}
                for limit in one.not_measured
            ),
            "quantities": map(_plain, one.levels),
            "aqi": map(_plain, one.aqi),
            "devices": [_device(one)],
        }
        for key, records in own.items():
            lists.setdefault(key, []).extend({"device": one.device} | r for r in records)
    return lists


def _result(finding: Finding) -> dict[str, Any]:
    about = {key: getattr(finding.limit, key) for key in ABOUT_A_LIMIT}
    years = {"counts": finding.counts, "years": [_plain(year) for year in finding.years]}
    unjudged = [{"start": iso(start), "end": iso(end)} for start, end in finding.unjudged]
    return _plain(finding.worst) | about | years | {"unjudged": unjudged}


def _episode(episode: Episode) -> dict[str, Any]:
    record = _plain(episode) | {"state": episode.state}
    return {key: record[key] for key in OF_EPISODE}


def _device(one: Assessment) -> dict[str, Any]:
    return {
        "start": iso(one.start),
        "end": iso(one.end),
        "timezone": str(one.site.zone),
        "interval_s": one.site.interval_s,
        "off_duty_s": one.off_duty_s,
        "unjudged": one.unjudged,
        "minor_faults": [_plain(fault) for fault in one.minor_faults],
        "notes": one.notes,
    }


def _plain(record: Struct) -> dict[str, Any]:
    return {
        key: iso(value) if key in TIMES and value is not None else value
        for key, value in structs.asdict(record).items()
    }
