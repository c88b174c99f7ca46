"""A review as InfluxDB points, for Grafana. docs/reference/stored-data.md describes them.

A point cannot be taken back, so each run writes every series again, and `listed` says if it counts.
"""

from collections.abc import Iterator
from pathlib import Path

from airsill import config
from airsill.errors import InputError, Unavailable
from airsill.influx.line_protocol import Fields, line
from airsill.outputs.influx import InfluxOutput
from airsill.storage.codec import compress
from airsill.storage.outbox import Batch
from airsill.storage.schema import FIGURES
from airsill_trainer.fleet.hotspots import hot_spots
from airsill_trainer.fleet.review import Review
from airsill_trainer.fleet.screening import KINDS

MOST_SPOTS = 100
SPOT_FIELDS = ("place", "quantity", "days", "median", "excess", "low", "high", "lat", "lon")


def output_in(settings: Path) -> InfluxOutput:
    if (influx := config.load(settings).influx) is None:
        raise InputError(f"--upload {settings} has no [influx] table. Give an agent's settings.")
    return InfluxOutput(influx)


def upload(output: InfluxOutput, review: Review, time: float) -> None:
    lines = [line(*point, time) for point in _points(review)]
    try:
        refused = output.send([Batch(0, FIGURES, len(lines), compress(b"".join(lines)))])
    except Unavailable as error:
        raise InputError(f"The report is written, but --upload failed: {error}") from None
    if refused:
        raise InputError(f"The report is written, but InfluxDB refused points: {refused[0][1]}")


def _points(review: Review) -> Iterator[tuple[str, dict[str, str], Fields]]:
    for device in review.vehicles["device"]:
        of_device = [one for one in review.findings if one.device == device]
        for kind in KINDS:
            fields: dict[str, float | str] = {"listed": 0}
            if own := [one for one in of_device if one.kind == kind]:
                since, evidence = min(one.since for one in own), (one.evidence for one in own)
                fields = {"listed": 1, "since": str(since), "evidence": " ".join(evidence)}
                fields["advice"] = own[0].advice
            yield "finding", {"device": device, "kind": kind}, fields
    hot = hot_spots(review.spots)
    for rank in range(MOST_SPOTS):
        about = {name: getattr(hot[rank], name) for name in SPOT_FIELDS} if hot[rank:] else {}
        yield "hot_spot", {"rank": str(rank + 1)}, {"listed": int(bool(about)), **about}
    counts = {"vehicles": len(review.vehicles), "findings": len(review.findings)}
    period = {"first_day": str(review.days[0]), "last_day": str(review.days[-1])}
    yield "fleet_run", {}, {**counts, "hot_spots": len(hot), **period}
