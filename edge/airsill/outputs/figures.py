"""A result's figure as people read it, on the page and in the terminal."""

import math

from airsill.exposure.verdicts import Result


def against_limit(result: Result) -> str:
    """Such as "3,049 of 2,500 ppm" or "< 0.01 of 2 ppm". Rounding never crosses the limit."""
    return f"{_figure(result)} of {result.limit:,g} {result.unit}"


def _figure(result: Result) -> str:
    value, limit = result.value, result.limit
    if value is None:
        return "no value"
    negligible = 10.0 ** math.floor(math.log10(limit / 100))
    if value < negligible:
        return f"< {negligible:,g}"
    digits = 3 if value >= 10 else 2
    rounded = round(value) if value >= 100 else float(f"{value:.{digits}g}")
    if (rounded > limit) != (value > limit):
        rounded = value
    return f"{'≥ ' if result.saturated else ''}{rounded:,.7g}"
