"""The notice that a CO2 sensor has drifted: in an empty, aired bus it misreads outdoor air."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from airsill.alerts.episode import Episode, episode_id
from airsill.alerts.state import Condition, Rule
from airsill.cabin.airing import Airing
from airsill.core.quantities import split_column
from airsill.core.time import DAY_S, HOUR_S

# A sound sensor's error and a town's own CO2 may add up to this.
RAISED_PPM = 60.0
CLEARED_PPM = 40.0
# One morning could be a cleaner's visit or a smoky garage, so another day must agree.
APART_S = 12 * HOUR_S
AT_MOST_APART_S = 14 * DAY_S
AIRINGS_KEPT = 4


def rule_name(column: str) -> str:
    return ":".join(filter(None, ("offset", *split_column(column))))


def remembered(known: Iterable[Airing], new: Airing) -> list[Airing]:
    """A revision of an airing replaces it."""
    others = [one for one in known if abs(one.time - new.time) > HOUR_S]
    return sorted([*others, new])[-AIRINGS_KEPT:]


def rule(device: str, column: str, known: Iterable[Airing], new: Airing) -> Rule:
    """What a new airing says, beside the `known` ones."""
    recent = [one for one in known if APART_S <= new.time - one.time <= AT_MOST_APART_S]
    # After a short rest, old breath may explain a high reading. That says nothing either way.
    recent = [one for one in recent if not 0 < one.excess_ppm - RAISED_PPM <= one.leftover_ppm]
    both = [*recent[-1:], new]
    high = all(one.excess_ppm - one.leftover_ppm > RAISED_PPM for one in both)
    low = all(one.excess_ppm < -RAISED_PPM for one in both)
    excess_ppm = sum(one.excess_ppm for one in both) / len(both)
    condition = Condition(
        np.array([new.time]),
        np.array([excess_ppm]),
        raised=np.array([bool(recent) and (high or low)]),
        calm=np.array([abs(new.excess_ppm) < CLEARED_PPM]),
    )
    return Rule(rule_name(column), condition, partial(_episode, device, column))


def _episode(device: str, column: str, start: float, excess_ppm: float) -> Episode:
    rule, sensor = rule_name(column), split_column(column)[1]
    what = (
        f"has drifted: on two days it read about {abs(excess_ppm):.0f} ppm "
        f"{'above' if excess_ppm > 0 else 'below'} outdoor air in the empty, aired bus"
    )
    return Episode(
        id=episode_id(device, rule, start),
        device=device,
        cause="baseline",
        rule=rule,
        quantity="co2",
        start=start,
        severity="warning",
        message=" ".join(filter(None, ("The CO2 sensor", sensor, what))),
        advice=f"Check it in outdoor air. If that agrees, add {-excess_ppm:+.0f} ppm to its "
        "offset. Nothing has been corrected.",
    )
