"""What each address answers. A document is made once for each status that the agent reports."""

import threading
from collections.abc import Callable
from datetime import date
from functools import partial
from importlib.resources import files

import msgspec
from msgspec import Struct

from airsill.agent.agent import Agent
from airsill.agent.status import AgentStatus
from airsill.config import Settings
from airsill.errors import InputError
from airsill.web import api, metrics
from airsill.web.history import AlertHistory
from airsill.web.past import Past
from airsill.web.plots import SPANS_S, plots

# The loop reports progress every two seconds. A slow card or broker can hold it up for a few.
STALLED_S = 15.0
MAX_CACHED = 16
KINDS = {
    "html": "text/html; charset=utf-8",
    "css": "text/css; charset=utf-8",
    "js": "text/javascript; charset=utf-8",
    "svg": "image/svg+xml",
}


class Reply(Struct, frozen=True):
    body: bytes
    kind: str = "application/json"
    code: int = 200


def refusal(code: int, text: str) -> Reply:
    return Reply(f"{text}\n".encode(), "text/plain; charset=utf-8", code)


class Routes:
    def __init__(self, agent: Agent, settings: Settings) -> None:
        self._agent, self._settings = agent, settings
        self._past = Past(settings.state_dir)
        self._history = AlertHistory(settings.state_dir, settings.zone)
        self._assets = {
            f"/{file.name}": Reply(file.read_bytes(), KINDS[file.name.rpartition(".")[2]])
            for file in files("airsill.web").joinpath("assets").iterdir()
        }
        self._assets["/"] = self._assets.pop("/index.html")
        self._one_at_a_time = threading.Lock()
        self._made_from: tuple[AgentStatus, bool] | None = None
        self._cache: dict[object, Reply] = {}

    def follow(self) -> None:
        """To be called a few times a second."""
        self._past.follow(self._agent.status)

    def get(self, path: str, query: dict[str, str]) -> Reply:
        match path:
            case "/healthz":
                faults = api.faults(self._agent.status, self._working)
                body = msgspec.json.encode({"ok": not faults, "faults": faults})
                return Reply(body, code=503 if faults else 200)
            case "/metrics":
                return self._cached(path, self._metrics)
            case "/api/fleet":
                return self._cached(path, self._fleet)
            case "/api/device":
                asked = query.get("name", ""), query.get("span", "3h")
                return self._cached(asked, partial(self._device, *asked))
            case "/api/history":
                name, day = query.get("name"), query.get("day", str(date.max))
                return self._cached((path, name, day), partial(self._days, name, day))
        return self._assets.get(path) or refusal(404, "Try /, /healthz or /metrics.")

    @property
    def _working(self) -> bool:
        return self._agent.idle_s < STALLED_S

    def _cached(self, key: object, make: Callable[[AgentStatus, bool], Reply]) -> Reply:
        with self._one_at_a_time:
            source = self._agent.status, self._working
            if source != self._made_from or len(self._cache) >= MAX_CACHED:
                self._made_from, self._cache = source, {}
            if key not in self._cache:
                status, working = source
                self._cache[key] = make(status if working else status.outdated(), working)
            return self._cache[key]

    def _metrics(self, status: AgentStatus, working: bool) -> Reply:
        return Reply(metrics.exposition(status, working).encode(), metrics.KIND)

    def _fleet(self, status: AgentStatus, working: bool) -> Reply:
        document = api.fleet(status, working, self._settings, self._agent.limits)
        return Reply(msgspec.json.encode(document))

    def _device(self, name: str, span: str, status: AgentStatus, working: bool) -> Reply:
        if span not in SPANS_S:
            return refusal(400, f"span must be one of {', '.join(SPANS_S)}.")
        view = next((view for view in status.devices if view.device == name), None)
        if view is None:
            return refusal(404, "No device of that name has been heard.")
        start = (view.time or 0.0) - SPANS_S[span]
        predictions, limits = self._past.since(name, start), self._agent.limits(name)
        document = api.device(view, self._history.ended_since(name, start), limits)
        if view.time is not None:
            history = partial(self._agent.history, name)
            document |= plots(view, history, start, predictions, limits)
        return Reply(msgspec.json.encode(document))

    def _days(self, name: str | None, day: str, status: AgentStatus, working: bool) -> Reply:
        try:
            last = date.fromisoformat(day)
        except ValueError:
            return refusal(400, "day must be a date, like 2026-03-31.")
        views = (view for view in status.devices if name in (None, view.device))
        firing = (alert for view in views for alert in view.alerts)
        try:
            return Reply(msgspec.json.encode(self._history.days(name, last, firing)))
        except InputError as error:
            return refusal(503, str(error))
