"""Writes to InfluxDB 1.x, 2.x and 3, and what each answer means for the data."""

import re
from collections.abc import Iterable, Sequence

from airsill.alerts.episode import Episode
from airsill.config import Influx
from airsill.engine.records import Records
from airsill.errors import Unavailable
from airsill.outputs import influx_points
from airsill.outputs.delivery import Chunk, RefusedLines
from airsill.storage.codec import compress, expand
from airsill.storage.outbox import Batch
from airsill.storage.schema import INFLUX

# Words with which a server blames points. A proxy or a wrong port can answer 400 too.
BLAMES_POINTS = re.compile(r"partial write|pars(e|ing)|conflict|retention|line protocol", re.I)
SAMPLE = 8
DEADLINE_S = 30.0
MAX_ANSWER_BYTES = 250_000


class InfluxOutput:
    queue = INFLUX
    max_lines = 5000

    def __init__(self, settings: Influx) -> None:
        # Its library takes 16 MB, and an agent may have no InfluxDB.
        from airsill.influx.bounds import Bounds
        from airsill.influx.client import InfluxClient

        self._settings = settings
        self._client = InfluxClient(
            settings.url,
            Bounds(DEADLINE_S, MAX_ANSWER_BYTES),
            username=settings.username,
            password=settings.secret("password") or "",
            token=settings.secret("token") or "",
            ca_file=settings.ca_file,
        )

    def wants_at_once(self, episode: Episode, others_open: Iterable[Episode]) -> bool:
        """An alert's point waits for the checkpoint, by when its time is certain."""
        return False

    def format(self, records: Records) -> list[Chunk]:
        return influx_points.chunks(records, with_readings=self._settings.raw)

    def send(self, batches: Sequence[Batch]) -> RefusedLines:
        """Write every line that the server will take, and return the others."""
        body = batches[0].data
        if len(batches) > 1:
            body = compress(b"".join(expand(batch.data) for batch in batches))
        problem = self._write(body)
        return self._sift(expand(body).split(b"\n")[:-1], problem) if problem else []

    def _sift(self, lines: list[bytes], problem: str) -> RefusedLines:
        """Halve a refused batch, in order, until only the lines at fault are left out."""
        refused: RefusedLines = []
        # Until something is stored or the server blames a point, the fault may be anywhere.
        if not (BLAMES_POINTS.search(problem) or self._takes_any(lines)):
            raise Unavailable(problem)
        halves = [lines]
        while halves:
            batch = halves.pop()
            if batch is not lines and not (problem := self._write_lines(batch)):
                continue
            if len(batch) == 1 or re.search(rf"dropped={len(batch)}\b", problem):
                refused += [(line, problem) for line in batch]
            else:
                halves += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        return refused

    def _takes_any(self, lines: list[bytes]) -> bool:
        sample = lines[:: -max(1, len(lines) // SAMPLE)]
        return any(not self._write_lines([line]) for line in sample)

    def _write_lines(self, lines: list[bytes]) -> str:
        return self._write(compress(b"\n".join(lines) + b"\n"))

    def _write(self, body: bytes) -> str:
        """The answer that refused some or all of these lines. Empty if all were stored."""
        settings = self._settings
        if settings.database:
            answer = self._client.write_to_database(settings.database, body)
        else:
            answer = self._client.write_to_bucket(settings.bucket or "", settings.org, body)
        # Only 204 is InfluxDB's word. A Wi-Fi portal says 200 to anything.
        if answer.status == 204:
            return ""
        problem = f"HTTP {answer.status} {answer.text}".strip()
        partly_written = answer.status == 500 and "partial write" in answer.text
        if answer.status in (400, 413, 422) or partly_written:
            return problem
        raise Unavailable(problem, answer.retry_after_s)
