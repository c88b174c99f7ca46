"""One event is one alert to a person, however many limits it passes.

The open limit alerts and early warnings of one quantity on one device are an incident. The
gravest of them speaks for it. Each notice about a sensor stands alone.
"""

from collections.abc import Iterable
from typing import get_args

from airsill.alerts.episode import Episode
from airsill.exposure.limits import Severity

SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def incident(episode: Episode) -> tuple[str, str]:
    return episode.device, episode.quantity if episode.is_about_air else episode.rule


def gravity(episode: Episode) -> tuple[int, bool]:
    """At one severity, what was measured outranks what is expected."""
    return SEVERITIES.index(episode.severity), episode.cause == "limit"


def leading(episodes: Iterable[Episode]) -> list[Episode]:
    """Of open episodes: the one that speaks for each incident, gravest first."""
    leaders: dict[tuple[str, str], Episode] = {}
    for episode in sorted(episodes, key=lambda one: (gravity(one), -one.start), reverse=True):
        leaders.setdefault(incident(episode), episode)
    return list(leaders.values())


def is_news(episode: Episode, others_open: Iterable[Episode]) -> bool:
    """Whether this opening begins or worsens its incident, or this closing ends it."""
    others = [one for one in others_open if incident(one) == incident(episode)]
    if episode.end is None:
        return all(gravity(episode) > gravity(one) for one in others)
    return not others and episode.outcome != "superseded"


def in_order(events: Iterable[Episode]) -> list[Episode]:
    """By time. At one time the gravest opening comes first, and the gravest closing last."""

    def place(event: Episode) -> tuple[float, bool, int]:
        severity, measured = gravity(event)
        rank = 2 * severity + measured
        return (event.start, False, -rank) if event.end is None else (event.end, True, rank)

    return sorted(events, key=place)
