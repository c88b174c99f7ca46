"""The plots of every report. Each function returns an `<img>`, for a `<figure>` in a template.

A plot is drawn for a phone's width, and `<div class="plots">` sets two abreast where there is
room. So give each plot one panel and a short title. For a kind that is not here, draw inside
`figure` and call `picture`.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import tzinfo
from urllib.parse import quote

import matplotlib
import numpy as np
from cycler import cycler
from markupsafe import Markup
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from msgspec import Struct

from airsill.core.arrays import Floats
from airsill.core.spans import Span
from airsill.core.time import DAY_S

INK, MUTED, RULE = "#1c2733", "#5d6b7a", "#dde3ea"
BLUE, ORANGE, GREEN, RED, PURPLE = "#1f6fb2", "#c9720a", "#1d7f52", "#c0342b", "#7a52a8"
# On a screen 390 px wide, text is then 11 px high.
WIDTH_IN, FONT_PT = 4.3, 9.5
# More points on a line cannot be told apart, and only make the file larger.
MAX_POINTS = 400
# So many fit into half a plot's width.
LEGEND_CHARACTERS = 26
DASHES = ("--", ":", "-.", (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1)))


class Line(Struct, frozen=True):
    """`values` at `times`, in seconds since 1970. NaN breaks the line. Keep to `MAX_POINTS`.

    `band` is a lower and an upper edge, such as a prediction interval, drawn pale behind it.
    """

    label: str
    times: Floats
    values: Floats
    colour: str = BLUE
    band: tuple[Floats, Floats] | None = None
    band_label: str = ""


class Threshold(Struct, frozen=True):
    """A level to compare with, drawn as a dashed line across the plot."""

    label: str
    value: float
    colour: str = RED


class Shade(Struct, frozen=True):
    """Stretches of time, painted behind the lines. A later one covers an earlier one."""

    label: str
    spans: Sequence[Span]
    colour: str


def time_series(
    title: str,
    lines: Sequence[Line],
    *,
    unit: str,
    zone: tzinfo,
    thresholds: Sequence[Threshold] = (),
    shades: Sequence[Shade] = (),
    period: Span | None = None,
    from_zero: bool = False,
) -> Markup:
    """Lines against local time. Whatever has a label is in the legend."""
    keys = len(lines) + len(thresholds) + len(shades)
    with figure(2.4 + 0.09 * keys) as drawn:
        axes = drawn.subplots()
        for line in lines:
            _line(axes, line)
        for index, level in enumerate(thresholds):
            dashes = DASHES[index % len(DASHES)]
            axes.axhline(level.value, color=level.colour, linestyle=dashes, label=level.label)
        for shade in shades:
            _shade(axes, shade)
        axes.set(title=title, ylabel=unit, xmargin=0)
        if period:
            axes.set_xlim(period[0] / DAY_S, period[1] / DAY_S)
        if from_zero:
            axes.set_ylim(bottom=min(0, axes.dataLim.ymin))
        _time_axis(axes, zone)
        if labels := axes.get_legend_handles_labels()[1]:
            fit_abreast = max(map(len, labels)) <= LEGEND_CHARACTERS
            drawn.legend(loc="outside lower left", ncols=2 if fit_abreast else 1)
        return picture(drawn, f"{title}, against time")


def scatter(title: str, x: Floats, y: Floats, *, x_label: str, y_label: str) -> Markup:
    """Any number of pairs in one unit, and the line on which they would be equal."""
    with figure(3.4) as drawn:
        axes = drawn.subplots()
        opacity = float(np.clip(20 / np.sqrt(len(x)), 0.2, 0.8))
        axes.plot(x, y, ".", markersize=4, mew=0, alpha=opacity, rasterized=True)
        ends = np.nanmin([x, y]), np.nanmax([x, y])
        axes.plot(ends, ends, color=INK, linewidth=0.8)
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        axes.locator_params(nbins=5)
        return picture(drawn, title)


def histogram(title: str, errors: Floats, *, x_label: str) -> Markup:
    """Errors around zero. The outer bars also hold the largest 0.5 % of them."""
    reach = np.quantile(np.abs(errors), 0.995) or 1.0
    bins = min(int(np.sqrt(len(errors))), 30) * 2 + 1
    with figure(3.4) as drawn:
        axes = drawn.subplots()
        axes.stairs(*np.histogram(errors.clip(-reach, reach), bins, (-reach, reach)), fill=True)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set(title=title, xlabel=x_label, ylabel="Rows")
        axes.locator_params(nbins=5)
        return picture(drawn, title)


@contextmanager
def figure(height_in: float) -> Iterator[Figure]:
    """A figure in the reports' style. Draw on it, and call `picture`, inside the block."""
    with matplotlib.rc_context(
        {
            "axes.edgecolor": MUTED,
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.formatter.useoffset": False,
            "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PURPLE, RED, MUTED]),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlelocation": "left",
            "axes.titlesize": FONT_PT + 1,
            "axes.titleweight": "bold",
            "font.size": FONT_PT,
            "font.sans-serif": ["DejaVu Sans", "Arial"],
            "grid.color": RULE,
            "grid.linewidth": 0.6,
            "legend.borderpad": 0,
            "legend.columnspacing": 1,
            "legend.fontsize": FONT_PT - 0.5,
            "legend.frameon": False,
            "legend.handlelength": 1.6,
            "legend.handletextpad": 0.5,
            "legend.labelspacing": 0.3,
            "lines.linewidth": 1.2,
            "svg.fonttype": "none",
            "svg.hashsalt": "airsill",
            "text.color": INK,
            # A dollar sign in a user's column name is no formula.
            "text.parse_math": False,
            "xtick.bottom": False,
            "ytick.left": False,
        }
    ):
        yield Figure(figsize=(WIDTH_IN, height_in), layout="constrained")


def picture(drawn: Figure, description: str) -> Markup:
    """The figure as an `<img>`. Draw many thousands of points with `rasterized=True`."""
    svg = io.StringIO()
    drawn.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    small = re.sub(r' d="[^"]*"', _rounded, " ".join(svg.getvalue().split()))
    address = quote(small.replace("'", "&apos;").replace('"', "'"), safe=" '=:;/,()+")
    # Escaping would make each of the address's many apostrophes five characters long.
    return Markup(f'<img src="data:image/svg+xml,{address}" alt="{{}}">').format(description)


def _rounded(path: re.Match[str]) -> str:
    """A tenth of a point is fine enough, and halves the size of a line."""
    return re.sub(r"(\.\d)\d+", r"\1", path[0]).replace(" L ", "L")


def _line(axes: Axes, line: Line) -> None:
    days = line.times / DAY_S
    # A value between two gaps has no line to be seen on.
    missing = np.pad(np.isnan(line.values), 1, constant_values=True)
    alone = missing[:-2] & missing[2:] & ~missing[1:-1]
    axes.plot(days, line.values, color=line.colour, linewidth=1, label=line.label)
    axes.plot(days[alone], line.values[alone], ".", color=line.colour, markersize=4)
    if line.band:
        low, high = line.band
        axes.fill_between(
            days, low, high, color=line.colour, alpha=0.25, lw=0, label=line.band_label
        )
        axes.vlines(days[alone], low[alone], high[alone], color=line.colour, alpha=0.25)


def _shade(axes: Axes, shade: Shade) -> None:
    bars = [(start / DAY_S, (end - start) / DAY_S) for start, end in shade.spans]
    if bars:
        axes.broken_barh(
            bars,
            (0, 1),
            transform=axes.get_xaxis_transform(),
            facecolor=shade.colour,
            label=shade.label,
            rasterized=True,
            zorder=0,
        )


def _time_axis(axes: Axes, zone: tzinfo) -> None:
    locator = dates.AutoDateLocator(zone, 3, 7)  # type: ignore[no-untyped-call]
    labels = dates.ConciseDateFormatter(locator, zone)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=labels)
