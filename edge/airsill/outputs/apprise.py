"""Alerts for people, through Apprise: e-mail, chat or a webhook."""

import logging
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo

import msgspec

from airsill.alerts.episode import Episode
from airsill.alerts.incidents import SEVERITIES, is_news
from airsill.config import Notify
from airsill.engine.records import Records
from airsill.errors import InputError, Unavailable
from airsill.outputs.delivery import Chunk, RefusedLines
from airsill.storage.codec import expand
from airsill.storage.outbox import Batch

ENDINGS = {"off_duty": "off duty", "withdrawn": "withdrawn", "unmeasured": "no data"}
DEADLINE_S = 60


class AppriseOutput:
    # What waited through an outage goes out as one message, up to so many alerts.
    max_lines = 20

    def __init__(self, name: str, settings: Notify, zone: tzinfo) -> None:
        import apprise

        # Its log can quote the URL, which holds the credentials.
        logging.getLogger("apprise").disabled = True
        self.queue = name
        self._least = SEVERITIES.index(settings.severity)
        self._zone = zone
        self._url = settings.url or settings.secret("url") or ""
        if not apprise.Apprise().add(self._url):
            raise InputError(
                f"{name}: Apprise does not understand this URL. Write it like "
                "mailtos://user:password@example.org or jsons://example.org/hook."
            )

    def wants_at_once(self, episode: Episode, others_open: Iterable[Episode]) -> bool:
        """A person hears when an incident begins, when it worsens and when it is over."""
        return self._is_grave(episode) and is_news(episode, filter(self._is_grave, others_open))

    def format(self, records: Records) -> list[Chunk]:
        """People get alerts, and no figures."""
        return []

    def send(self, batches: Sequence[Batch]) -> RefusedLines:
        episodes = [msgspec.json.decode(expand(batch.data), type=Episode) for batch in batches]
        firing = {episode.severity for episode in episodes if episode.end is None}
        calm = "info" if any(episode.outcome for episode in episodes) else "success"
        kind = "failure" if "critical" in firing else "warning" if firing else calm
        title = _headline(episodes[0]) if len(episodes) == 1 else f"{len(episodes)} Airsill alerts"
        body = "\n\n".join(map(self._describe, episodes))
        self._notify(title, body, kind)
        return []

    def _notify(self, title: str, body: str, kind: str) -> None:
        request = {"url": self._url, "title": title, "body": body, "kind": kind}
        try:
            status = subprocess.run(
                [sys.executable, "-P", "-m", "airsill.outputs.apprise_call"],
                input=msgspec.json.encode(request | {"deadline_s": DEADLINE_S}),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=False,
            ).returncode
        except OSError as error:
            raise Unavailable(f"Apprise could not be started: {error.strerror}") from None
        if status == -signal.SIGALRM:
            raise Unavailable(f"the service took over {DEADLINE_S} s to answer")
        if status:
            raise Unavailable("the service did not take the notification")

    def _is_grave(self, episode: Episode) -> bool:
        return SEVERITIES.index(episode.severity) >= self._least

    def _describe(self, episode: Episode) -> str:
        lines = [_headline(episode), f"Began {self._local(episode.start)}."]
        if episode.end is None:
            lines.append(episode.advice)
        else:
            lines.append(f"Ended {self._local(episode.end)}.")
        if episode.peak is not None:
            lines.append(f"Peak {episode.peak:g} {episode.unit}.")
        if episode.lat is not None and episode.lon is not None:
            lines.append(f"Position {episode.lat:.5f}, {episode.lon:.5f}.")
        return "\n".join([*lines, f"Alert {episode.id}"])

    def _local(self, time: float) -> str:
        return datetime.fromtimestamp(time, self._zone).strftime("%Y-%m-%d %H:%M:%S %Z")


def _headline(episode: Episode) -> str:
    state = episode.severity if episode.end is None else ENDINGS.get(episode.outcome, "resolved")
    return f"[{state}] {episode.device}: {episode.message}"
