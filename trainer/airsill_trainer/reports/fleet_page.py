"""A fleet's review as an HTML report, which opens with the work list."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np
import pandas as pd
from markupsafe import Markup

from airsill.core.quantities import quantity
from airsill.core.time import DAY_S
from airsill_trainer.fleet.review import Review
from airsill_trainer.fleet.screening import FleetFinding
from airsill_trainer.reports import fleet_places, fleet_words, page, plots, words

MOST_PLOTS = 24
# More pollutants do not fit across a page. The CSV files have them all.
MOST_COLUMNS = 4
WORST_HOURS = 5
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def write_report(path: Path, review: Review, inputs: Sequence[str]) -> None:
    names = review.quantities[:MOST_COLUMNS]
    page.write(
        path,
        "fleet.html",
        review=review,
        inputs=inputs,
        words=words,
        fleet=fleet_words,
        names=names,
        headings=[f"{quantity(name).label}, {quantity(name).unit}" for name in names],
        vehicles=_worst_first(review.vehicles, names),
        routes=_worst_first(review.routes, names),
        traces=[_trace(one, review.days) for one in review.findings[:MOST_PLOTS]],
        weeks=[_week(review.hours, name) for name in names if review.hours[name].notna().any()],
        worst_hours=_worst_first(review.hours, names)[:WORST_HOURS],
        weekdays=WEEKDAYS,
        places=fleet_places.section(review),
    )


def _worst_first(table: pd.DataFrame, names: list[str]) -> list[dict[str, object]]:
    """By each row's highest place in any ranking. What is missing is None."""
    places = table[[f"{name}_rank" for name in names]].astype(float)
    order = pd.DataFrame({"best": places.min(axis=1), "mean": places.mean(axis=1)})
    rows = table.loc[order.sort_values(["best", "mean"]).index].astype(object)
    records = rows.where(rows.notna(), None).to_dict("records")
    return [{str(key): value for key, value in record.items()} for record in records]


def _trace(finding: FleetFinding, days: list[date]) -> Markup:
    trace, times = finding.trace, np.array([_midnight(day) for day in days])
    known = np.isfinite(trace.expected)
    return plots.time_series(
        f"{finding.device[:22]}: {fleet_words.title(finding)}",
        [
            plots.Line(trace.label, times[known], trace.measured[known], plots.RED),
            plots.Line("Expected", times[known], trace.expected[known], plots.MUTED),
        ],
        unit=trace.unit,
        zone=UTC,
        shades=[plots.Shade("", [(_midnight(finding.since) - DAY_S / 2, times[-1])], "#fbe9e7")],
        period=(times[0], times[-1]),
        from_zero=True,
    )


def _week(hours: pd.DataFrame, name: str) -> Markup:
    levels = np.full((7, 24), np.nan)
    levels[hours["weekday"] - 1, hours["hour"]] = hours[name].where(hours[f"{name}_rank"].notna())
    about = quantity(name)
    with plots.figure(2.3) as drawn:
        axes = drawn.subplots()
        cells = axes.pcolormesh(levels, cmap="Blues", rasterized=True)
        axes.set(title=f"{about.label}, {about.unit}", xlabel="Local hour", ylim=(7, 0))
        axes.set(facecolor="#e8e4dc", xticks=range(0, 25, 6))
        axes.set_yticks(np.arange(7) + 0.5, WEEKDAYS)
        axes.grid(visible=False)
        drawn.colorbar(cells)
        return plots.picture(drawn, f"{about.label} by hour of the week")


def _midnight(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()
