"""Puts alerts on record, and decides which outputs hear of each at once."""

import math
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from airsill.alerts.episode import Episode
from airsill.alerts.incidents import incident
from airsill.outputs.delivery import Output
from airsill.storage.store import Store


class Announcer:
    """What it writes waits for the store's next commit."""

    def __init__(self, store: Store, outputs: Sequence[Output]) -> None:
        self._store = store
        self._outputs = outputs
        # Openings and closings that are stored, for the agent to publish.
        self._unpublished: list[Episode] = []
        # Per device: the episodes that the store has as open, by id.
        self._open: dict[str, dict[str, Episode]] = defaultdict(dict)
        for episode in store.latest_episodes():
            if episode.end is None:
                self._open[episode.device][episode.id] = episode

    @property
    def open_episodes(self) -> list[Episode]:
        return [episode for own in self._open.values() for episode in own.values()]

    @property
    def unpublished_count(self) -> int:
        return len(self._unpublished)

    def take_unpublished(self) -> list[Episode]:
        alerts, self._unpublished = self._unpublished, []
        return alerts

    def add(self, episode: Episode) -> None:
        """An opening or a closing."""
        queues = self._queues_for(episode)
        own = self._open.pop(episode.device, {})
        own.pop(episode.id, None)
        if episode.end is None:
            own[episode.id] = episode
        if own:
            self._open[episode.device] = own
        self._store.add_episode(episode, queues)
        self._unpublished.append(episode)

    def amend(self, episode: Episode, *, announce: bool = False) -> None:
        """Change the record of an open episode."""
        queues = self._queues_for(episode) if announce else []
        self._open[episode.device][episode.id] = episode
        self._store.amend_episode(episode, queues)

    def reconcile(self, announced: list[Episode], first: int, now: float) -> None:
        """Square what was `announced` with what the journal gave: the unpublished from `first`."""
        again = {episode.id for episode in self._unpublished[first:]}
        for episode in announced:
            # It would otherwise stay open for ever.
            if episode.end is None and episode.id not in again:
                self.add(replace(episode, end=max(now, episode.start)))
        over = {episode.id for episode in announced if episode.end is not None}
        self._unpublished[first:] = [
            episode
            for episode in self._unpublished[first:]
            if episode.end is not None or episode.id not in over
        ]

    def _queues_for(self, episode: Episode) -> list[str]:
        """Silenced alerts do not make an opening old news, but they do hold back an all-clear."""
        is_opening = episode.end is None
        if episode.silenced and (is_opening or not self._was_announced_with(episode)):
            return []
        own = self._open.get(episode.device, {}).values()
        others = [one for one in own if one.id != episode.id]
        if is_opening:
            others = [one for one in others if not one.silenced]
        return [output.queue for output in self._outputs if output.wants_at_once(episode, others)]

    def _was_announced_with(self, episode: Episode) -> bool:
        """Whether people were told of its incident, and still wait to hear of the end."""
        announced = (one for one in self._store.latest_episodes() if not one.silenced)
        return any(
            incident(one) == incident(episode) and (one.end or math.inf) >= episode.start
            for one in announced
        )
