"""What people's actions mean for alerts and for a status. The engine's judgement stays as it is."""

from collections.abc import Iterable

from msgspec.structs import replace

from airsill.alerts.actions import Action, can_be_silenced
from airsill.alerts.episode import Episode
from airsill.engine.status import DeviceStatus

ACTIONS_SHOWN = 10
# A clock that is set back further ends a silence, which it would otherwise lengthen.
SETBACK_S = 60.0


class Upkeep:
    """`actions` are by id, in the order taken. `forgotten` has the time for each such device."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self.actions: dict[str, Action] = {}
        self.forgotten: dict[str, float] = {}
        self._silences: dict[str, Action] = {}
        self._acknowledgements: dict[str, Action] = {}
        # By id, for each episode whose opening is on record: whether that was kept from people.
        self._silenced: dict[str, bool] = {}
        for action in actions:
            self.add(action)

    @property
    def latest(self) -> tuple[Action, ...]:
        return tuple(self.actions.values())[-ACTIONS_SHOWN:]

    def add(self, action: Action) -> None:
        self.actions[action.id] = action
        if action.kind == "acknowledge":
            self._acknowledgements |= dict.fromkeys(action.alerts, action)
        elif action.kind == "silence":
            self._silences[action.device] = action
        else:
            self._silences.pop(action.device, None)
        if action.kind == "forget":
            self.forgotten[action.device] = action.time

    def recall(self, episodes: Iterable[Episode]) -> None:
        """Whether these were announced is settled, also if the journal opens them again."""
        self._silenced |= {episode.id: episode.silenced for episode in episodes}

    def silence(self, device: str, now: float) -> Action | None:
        """The one in force."""
        found = self._silences.get(device)
        return found if found and found.time - SETBACK_S <= now < (found.until or 0) else None

    def follow(self, event: Episode, now: float) -> Episode:
        """An opening or a closing, marked. One is `silenced` only if the other was."""
        if event.end is None:
            self._silenced.setdefault(event.id, self._falls_under_silence(event, now))
        marked = self.marked(event)
        if event.end is not None:
            self._silenced.pop(event.id, None)
        return marked

    def marked(self, episode: Episode) -> Episode:
        return replace(
            episode,
            acknowledged=episode.id in self._acknowledgements,
            silenced=self._silenced.get(episode.id, episode.silenced),
        )

    def shown(self, status: DeviceStatus, now: float) -> DeviceStatus:
        silence = self.silence(status.device, now)
        if not (silence or status.alerts or status.silence):
            return status
        own = (self._acknowledgements.get(alert.id) for alert in status.alerts)
        return replace(
            status,
            silence=silence,
            alerts=tuple(map(self.marked, status.alerts)),
            acknowledgements=tuple(dict.fromkeys(filter(None, own))),
        )

    def _falls_under_silence(self, episode: Episode, now: float) -> bool:
        silence = self.silence(episode.device, now)
        if silence is None or not can_be_silenced(episode):
            return False
        # A backlog can show an exceedance from before the maintenance.
        return episode.cause != "limit" or episode.start >= silence.time
