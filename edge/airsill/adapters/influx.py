"""Writes to InfluxDB 1.x, 2.x and 3, and what each answer means for the data."""

import base64
import re
import ssl
from collections.abc import Sequence

from airsill.adapters.courier import Refusals, Unavailable
from airsill.adapters.database import compress, expand
from airsill.adapters.store import Parcel
from airsill.config import Influx
from airsill.core.errors import InputError

MAX_LINES = 5000
# Words with which a server blames points. A proxy or a wrong port can answer 400 too.
BLAMES_POINTS = re.compile(r"partial write|pars(e|ing)|conflict|retention|line protocol", re.I)
SAMPLE = 8
GZIP_LINES = {"Content-Type": "text/plain; charset=utf-8", "Content-Encoding": "gzip"}


class Writer:
    def __init__(self, settings: Influx) -> None:
        from airsill.adapters.influx_client import Client  # An agent may have no InfluxDB.

        self._settings = settings
        self._headers: dict[str, str] = {}
        password = settings.secret("password") or ""
        token = settings.secret("token") or ""
        if not (token.isascii() and token.isprintable()):
            raise InputError("The InfluxDB token holds a line break or another odd character.")
        login = base64.b64encode(f"{settings.username}:{password}".encode()).decode()
        if token:
            self._headers["Authorization"] = f"Token {token}"
        elif settings.username:
            self._headers["Authorization"] = f"Basic {login}"
        tls = None
        if settings.url.startswith("https:"):
            try:
                tls = ssl.create_default_context(cafile=settings.ca_file)
            except OSError as error:
                raise InputError(f"{settings.ca_file} is no usable PEM file: {error}") from None
        self._client = Client(settings, tls, (password, token, login))

    def send(self, parcels: Sequence[Parcel]) -> Refusals:
        """Write every line that the server will take, and return the others."""
        body = parcels[0].data
        if len(parcels) > 1:
            body = compress(b"".join(expand(parcel.data) for parcel in parcels))
        problem = self._write(body)
        return self._sift(expand(body).split(b"\n")[:-1], problem) if problem else []

    def _sift(self, lines: list[bytes], problem: str) -> Refusals:
        """Halve a refused batch, in order, until only the lines at fault are left out."""
        refused: Refusals = []
        # Until something is stored or the server blames a point, the fault may be anywhere.
        if not (BLAMES_POINTS.search(problem) or self._takes_any(lines)):
            raise Unavailable(problem)
        batches = [lines]
        while batches:
            batch = batches.pop()
            if batch is not lines and not (problem := self._write_lines(batch)):
                continue
            if len(batch) == 1 or re.search(rf"dropped={len(batch)}\b", problem):
                refused += [(line, problem) for line in batch]
            else:
                batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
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
            path, query = "/write", {"db": settings.database}
        else:
            path, query = "/api/v2/write", {"bucket": settings.bucket or "", "org": settings.org}
        request = path, query | {"precision": "ms"}, self._headers | GZIP_LINES, body
        status, text, wait_s = self._client.post(*request)
        if status == 404 and settings.database and "database not found" in text:
            name = settings.database.replace("\\", "\\\\").replace('"', '\\"')
            self._client.post("/query", {"q": f'CREATE DATABASE "{name}"'}, self._headers)
            status, text, wait_s = self._client.post(*request)
        # Only 204 is InfluxDB's word. A Wi-Fi portal says 200 to anything.
        if status == 204:
            return ""
        problem = f"HTTP {status} {text}".strip()
        if status in (400, 413, 422) or (status == 500 and "partial write" in text):
            return problem
        raise Unavailable(problem, wait_s)
