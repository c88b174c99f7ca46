"""The plots of a model's report."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from airsill.core.arrays import Floats
from airsill_trainer.evaluation.results import Entry, Study
from airsill_trainer.metrics import Scores
from airsill_trainer.reports import plots
from airsill_trainer.reports.plots import Line

CLOSE_UP_ROWS = 160
OVERVIEW_POINTS = 160
TAYLOR_CORRELATIONS = (-0.99, -0.9, -0.6, 0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
# Points of the Taylor diagram that are nearer than this share of its radius share one mark.
TAYLOR_NEAR = 0.06


def agreement(study: Study, entry: Entry) -> list[Markup]:
    """Observed against predicted, their quantiles, and the errors."""
    observed, predicted = study.observed, entry.predicted
    labels = {"x_label": _label("Observed", study), "y_label": _label("Predicted", study)}
    # Ranks thin out toward the middle, so that every extreme value has its own dot.
    from_end = np.geomspace(1, len(observed) / 2 + 1, 60).astype(int) - 1
    ranks = np.unique([from_end, len(observed) - 1 - from_end])
    error_label = _label("Predicted − observed", study)
    return [
        plots.scatter("Observed against predicted", observed, predicted, **labels),
        plots.scatter("Q-Q plot", np.sort(observed)[ranks], np.sort(predicted)[ranks], **labels),
        plots.histogram("Residuals", predicted - observed, x_label=error_label),
    ]


def over_time(study: Study, entry: Entry) -> list[Markup]:
    """The whole test period, and the rows around the highest observation."""
    return [_overview(study, entry), _close_up(study, entry)]


def taylor(ranked: list[tuple[Entry, Scores]]) -> Markup:
    """Spread as distance from the origin and correlation as angle, numbered by rank."""
    # A constant prediction has no correlation, and sits at the origin whatever its angle.
    angles = np.arccos(np.nan_to_num([scores["corr"] for _, scores in ranked]))
    spreads = np.array([scores["sd_predicted"] / scores["sd_observed"] for _, scores in ranked])
    reach = float(np.clip(1.1 * spreads.max(), 1.25, 2.5))
    places = np.minimum(spreads, reach) * np.exp(1j * angles)
    with plots.figure(4.0) as figure:
        axes = figure.add_subplot(projection="polar")
        _taylor_frame(axes, reach, np.pi if angles.max() > np.pi / 2 else np.pi / 2)
        for ranks in _groups(places, TAYLOR_NEAR * reach):
            place = np.angle(places[ranks]), np.abs(places[ranks])
            axes.plot(*place, "o", color=plots.BLUE, markersize=4, clip_on=False)
            axes.annotate(
                ", ".join(str(rank + 1) for rank in ranks),
                (place[0][0], place[1][0]),
                xytext=(-6, 6),
                textcoords="offset points",
                ha="right" if ranks[1:] else "center",
                weight="bold",
            )
        return plots.picture(figure, "Taylor diagram of all models and baselines")


def _groups(places: np.ndarray, near: float) -> list[list[int]]:
    """The positions in `places`, each with the first one that it is near."""
    groups: list[list[int]] = []
    for position, place in enumerate(places):
        found = next((group for group in groups if abs(places[group[0]] - place) < near), None)
        if found is None:
            groups.append([position])
        else:
            found.append(position)
    return groups


def _overview(study: Study, entry: Entry) -> Markup:
    intervals = np.ptp(study.times) // study.interval_s // OVERVIEW_POINTS + 1
    width_s = intervals * study.interval_s
    bins = ((study.times - study.times[0]) // width_s).astype(int)
    counts = np.bincount(bins)
    times = study.times[0] + width_s * np.arange(len(counts))
    observed, predicted = (
        np.bincount(bins, values) / np.where(counts > 0, counts, np.nan)
        for values in (study.observed, entry.given)
    )
    lines = [Line("Observed", times, observed, plots.INK), Line(entry.name, times, predicted)]
    title = "The test period" + (f", in means of {intervals:.0f} rows" if intervals > 1 else "")
    return plots.time_series(title, lines, unit=study.unit, zone=study.zone)


def _close_up(study: Study, entry: Entry) -> Markup:
    peak = study.times[study.observed.argmax()]
    rows = np.flatnonzero(np.abs(study.times - peak) <= CLOSE_UP_ROWS / 2 * study.interval_s)
    # Of pooled devices, one row an instant: the highest.
    rows = rows[np.lexsort((-study.observed[rows], study.times[rows]))]
    rows = rows[np.unique(study.times[rows], return_index=True)[1]]
    gaps = np.flatnonzero(np.diff(study.times[rows]) > 1.5 * study.interval_s) + 1
    times = np.insert(study.times[rows], gaps, study.times[rows][gaps])

    def broken(values: Floats) -> Floats:
        return np.insert(values[rows].astype(float), gaps, np.nan)

    band = None
    if entry.lower is not None and entry.upper is not None:
        band = broken(entry.lower), broken(entry.upper)
    lines = [
        Line("Observed", times, broken(study.observed), plots.INK),
        Line(entry.name, times, broken(entry.given), band=band, band_label="90 % interval"),
    ]
    return plots.time_series("Around the highest value", lines, unit=study.unit, zone=study.zone)


def _taylor_frame(axes: Axes, reach: float, widest: float) -> None:
    shown = [r for r in TAYLOR_CORRELATIONS if np.arccos(r) <= widest]
    axes.set_xticks(np.arccos(shown), [f"{r:g}" for r in shown])
    axes.set(xlim=(0, widest), ylim=(0, reach), title="Taylor diagram: correlation along the arc")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2.5, 5]))
    axes.set_xlabel("Standard deviation ÷ that of the observations", labelpad=16)
    turn = np.exp(1j * np.linspace(0, np.pi, 80))
    axes.plot(np.angle(turn), np.abs(turn), color=plots.MUTED, linewidth=0.8)
    for error in (0.25, 0.5, 0.75, 1):
        arc = 1 + error * turn
        axes.plot(np.angle(arc), np.abs(arc), ":", color=plots.GREEN, linewidth=0.8)
    axes.plot(0, 1, "*", color=plots.INK, markersize=13, clip_on=False, zorder=3)


def _label(text: str, study: Study) -> str:
    return f"{text} ({study.unit})" if study.unit else text
