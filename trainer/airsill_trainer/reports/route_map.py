"""The map of every report: places, coloured against a limit. It has no base map to load."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.patheffects import withStroke
from msgspec import Struct

from airsill.core.arrays import Floats
from airsill_trainer.reports import plots

KM_PER_DEGREE = 111.2
# A fixed sensor's position wanders less than this.
MIN_ROUTE_KM = 0.2
# A map is this many stretches across, though none is shorter than a GPS can tell.
STRETCHES_ACROSS, MIN_STRETCH_KM = 60, 0.025
# Shares of the limit at which the colour changes: blue below the limit, and red above it.
SHARES = (0, 0.25, 0.5, 1, 2, 4)
COLOURS = ListedColormap(["#b5d4ea", "#6aaed6", "#2b6fa8", "#f59a45", "#d13c2c"]).with_extremes(
    over="#6d0f1b", under="#b5d4ea", bad="#c9ced4"
)


class Places(Struct, frozen=True):
    """A value at each position, in degrees. A NaN value is a place that was not measured."""

    lat: Floats
    lon: Floats
    values: Floats

    @property
    def across_km(self) -> float:
        """The longer side of the box around them."""
        east_west = np.ptp(_unwrapped(self.lon)) * _squeeze(self.lat)
        return float(KM_PER_DEGREE * max(np.ptp(self.lat), east_west))


def stretches(track: Places, weights: Floats) -> Places | None:
    """The weighted mean of each stretch of a route, however often it was driven.

    Rows without a position are left out. None if nothing was measured on the move.
    """
    placed = ~np.isnan(track.lat + track.lon)
    track = Places(track.lat[placed], _unwrapped(track.lon[placed]), track.values[placed])
    if np.isnan(track.values).all() or track.across_km < MIN_ROUTE_KM:
        return None
    side = max(track.across_km / STRETCHES_ACROSS, MIN_STRETCH_KM) / KM_PER_DEGREE
    squares = np.stack([track.lat, track.lon * _squeeze(track.lat)]) // side
    _, stretch = np.unique(squares, axis=1, return_inverse=True)

    def mean(values: Floats, weight: Floats) -> Floats:
        total = np.bincount(stretch, weight)
        return np.bincount(stretch, np.nan_to_num(values) * weight) / np.where(total, total, np.nan)

    alike = np.ones(len(stretch))
    measured = weights[placed] * ~np.isnan(track.values)
    return Places(mean(track.lat, alike), mean(track.lon, alike), mean(track.values, measured))


def against(limit: float) -> list[float]:
    """The steps for a limit above 0."""
    return [limit * share for share in SHARES]


def draw(
    title: str,
    places: Places,
    *,
    steps: Sequence[float],
    legend: str,
    lines: Sequence[Floats] = (),
    marks: Mapping[str, tuple[float, float]] | None = None,
) -> Markup:
    """An `<img>` with north up. The colour changes at six `steps`, and to orange at the fourth.

    `lines`, and the texts in `marks`, are placed in latitudes and longitudes.
    """
    # Where dots overlap, the highest is on top.
    order = np.nan_to_num(places.values, nan=-np.inf).argsort()
    lon = _unwrapped(places.lon)
    with plots.figure(3.7) as figure:
        axes = figure.subplots()
        dots = axes.scatter(
            lon[order],
            places.lat[order],
            c=places.values[order],
            s=26,
            linewidths=0,
            antialiaseds=False,
            rasterized=True,
            cmap=COLOURS,
            # A value at the limit is not above it.
            norm=BoundaryNorm(np.nextafter(steps, np.inf), COLOURS.N),
            plotnonfinite=True,
        )
        _draw_beside(axes, lon.mean(), lines, marks or {})
        axes.set_aspect(1 / _squeeze(places.lat), adjustable="datalim")
        axes.locator_params(nbins=4)
        axes.xaxis.set_major_formatter("{x:.7g}°")
        axes.yaxis.set_major_formatter("{x:.7g}°")
        axes.set_title(f"{title}, {places.across_km:,.1f} km across")
        scale = figure.colorbar(dots, label=legend, extend="max", location="bottom", aspect=30)
        scale.set_ticks(steps, labels=[f"{float(f'{step:.3g}'):,g}" for step in steps])
        return plots.picture(figure, f"Map: {title}")


def _draw_beside(
    axes: Axes, centre: float, lines: Sequence[Floats], marks: Mapping[str, tuple[float, float]]
) -> None:
    """Neither widens the map."""

    def near(lon: Floats) -> Floats:
        return centre + (lon - centre + 180) % 360 - 180

    paths = [np.column_stack([_unwrapped(near(line[:, 1])), line[:, 0]]) for line in lines]
    drawn = LineCollection(paths, colors=plots.MUTED, linewidths=0.4, alpha=0.7, rasterized=True)
    axes.add_collection(drawn, autolim=False)
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for text, (lat, lon) in marks.items():
        place = near(np.array([lon])).item(), lat
        axes.annotate(text, place, (4, 4), textcoords="offset points", path_effects=halo)


def _unwrapped(lon: Floats) -> Floats:
    """A route may cross the 180th meridian."""
    return np.unwrap(lon, period=360)


def _squeeze(lat: Floats) -> float:
    """The length of a degree of longitude, in degrees of latitude."""
    return max(math.cos(math.radians(lat.mean())), 0.01)
