"""The demo's last scene: `airsill fleet` on a week of simulated buses, one of which leaks."""

from collections.abc import Iterator
from pathlib import Path

from airsill.core.time import DAY_S
from airsill_sim.faults import Fault
from airsill_sim.fleet import Fleet
from airsill_sim.history import write_history
from airsill_sim.physics.devices import START
from airsill_sim.physics.routes import ROUTES
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.fleet.review import FleetRequest
from airsill_trainer.jobs.fleet import review_sources
from airsill_trainer.reports.fleet_words import day, headline, title

LEAK = Fault("slow-leak", "bus-4", after_s=4 * DAY_S, lasting_s=3 * DAY_S, strength=0.3)
WEEK = Fleet(
    buses=4,
    start=START - 7 * DAY_S,
    seconds=7 * DAY_S,
    period_s=50,
    routes=ROUTES[:1],
    faults=(LEAK,),
)
INTERVAL_S = 300.0


def review_week(folder: Path, out: Path) -> Iterator[str]:
    """Write the history in the `folder`, and its report in `out`. Yields what to tell of it."""
    history = folder / "history" / "simulated-buses"
    write_history(WEEK, history, INTERVAL_S)
    found = review_sources([history], FileOptions(), FleetRequest(jobs=1), out)
    yield f"At the depot, `airsill fleet` compares a simulated week: {headline(found)[1]}."
    for one in found.findings:
        yield f"{one.device}: {title(one)}, since {day(one.since)}. {one.evidence}"
    yield f"The fleet report is {(out / 'report.html').absolute()}"
