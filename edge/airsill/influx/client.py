"""Every request to InfluxDB 1.x, 2.x and 3: the agent's writes and the trainer's queries.

influxdb-client's write API cannot reach 1.x before 1.8 and hides failures when batching, and its
query API speaks only Flux. So requests go through its general `call_api`.
"""

import base64
import json
import logging
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.rest import ApiException
from msgspec import Struct
from urllib3.exceptions import HTTPError

from airsill.errors import InputError, Unavailable, without_number
from airsill.influx.bounds import Bounds, TooLong

GZIP_LINES = {"Content-Type": "text/plain; charset=utf-8", "Content-Encoding": "gzip"}
MAX_QUOTED_BYTES = 10_000
# How InfluxDB 3 Core refuses a period that spans too many of its files.
TOO_MANY_FILES = "file limit"
NOT_SPACE = re.compile(r"\S")


class Answer(Struct, frozen=True):
    """An HTTP status, the start of the text, and how long the server asks us to wait."""

    status: int
    text: str
    retry_after_s: float = 0.0


class QueryRefused(Exception):
    """The server answered a query with an HTTP error."""

    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


class QueryTooLarge(Unavailable):
    """The query is too much for the server, or its answer for us. A shorter period may do."""


class InfluxClient:
    """A token wins over a user name. Without an answer within `bounds`, it raises `Unavailable`.

    No text that the client returns or raises holds a secret, or the URL's path.
    """

    def __init__(
        self,
        url: str,
        bounds: Bounds,
        *,
        username: str | None = None,
        password: str = "",
        token: str = "",
        ca_file: Path | None = None,
    ) -> None:
        if not (token.isascii() and token.isprintable()):
            raise InputError("The InfluxDB token holds a line break or another odd character.")
        login = base64.b64encode(f"{username}:{password}".encode()).decode()
        self._headers = {}
        if token:
            self._headers["Authorization"] = f"Token {token}"
        elif username:
            self._headers["Authorization"] = f"Basic {login}"
        address = urlsplit(url.rstrip("/"))
        self._origin = f"{address.scheme}://{address.netloc}"
        self._secrets = [text for text in (password, token, login, address.path) if text]
        tls = _tls(ca_file) if address.scheme == "https" else None
        timeout_ms = round(bounds.deadline_s * 1000)
        self._client = InfluxDBClient(address.geturl(), timeout=timeout_ms, ssl_context=tls)
        pools = self._client.api_client.rest_client.pool_manager
        bounds.apply_to(pools.connection_from_url(self._origin))
        # A proxy's path may hold a key, and urllib3's warnings repeat it.
        logging.getLogger("urllib3").setLevel(logging.ERROR)

    def write_to_database(self, database: str, gzipped_lines: bytes) -> Answer:
        """Write to 1.x. A missing database is created, if the user may."""
        query = {"db": database, "precision": "ms"}
        answer = self._post("/write", query, gzipped_lines)
        if answer.status == 404 and "database not found" in answer.text:
            quoted = database.replace("\\", "\\\\").replace('"', '\\"')
            self._post("/query", {"q": f'CREATE DATABASE "{quoted}"'})
            answer = self._post("/write", query, gzipped_lines)
        return answer

    def write_to_bucket(self, bucket: str, org: str, gzipped_lines: bytes) -> Answer:
        """Write to 2.x or 3."""
        query = {"bucket": bucket, "org": org, "precision": "ms"}
        return self._post("/api/v2/write", query, gzipped_lines)

    def query(
        self, database: str, influxql: str, parameters: dict[str, str]
    ) -> Iterator[dict[str, Any]]:
        """Each chunk of each series in the result, with times in epoch milliseconds.

        The call itself raises `QueryTooLarge`, before any chunk is taken.
        """
        query = {
            "db": database,
            "q": influxql,
            "params": json.dumps(parameters),
            "epoch": "ms",
            "chunked": "true",
        }
        try:
            with self._reaching_the_server():
                text = self._request("GET", "/query", query).data.decode()
        except ApiException as error:
            self._check_file_limit(self._answer(error.status, error.body).text)
            raise QueryRefused(error.status) from None
        chunks = map(self._series, _json_values(text))
        first = next(chunks, [])
        return chain(first, chain.from_iterable(chunks))

    def _series(self, chunk: dict[str, Any]) -> list[dict[str, Any]]:
        result = chunk if "error" in chunk else chunk["results"][0]
        if "error" in result:
            problem = self._shown(str(result["error"]))
            self._check_file_limit(problem)
            raise InputError(f"InfluxDB at {self._origin} says: {problem}")
        return list(result.get("series", []))

    def _check_file_limit(self, problem: str) -> None:
        if TOO_MANY_FILES in problem:
            raise QueryTooLarge(problem) from None

    def _post(self, path: str, query: dict[str, str], gzipped_lines: bytes | None = None) -> Answer:
        try:
            with self._reaching_the_server():
                reply = self._request("POST", path, query, gzipped_lines)
                return self._answer(reply.status, reply.data)
        except ApiException as error:
            return self._answer(error.status, error.body, error.headers.get("Retry-After", ""))

    def _request(
        self, method: str, path: str, query: dict[str, str], gzipped_lines: bytes | None = None
    ) -> Any:
        """urllib3's response, still unread. A status other than 2xx is an `ApiException`."""
        return self._client.api_client.call_api(
            path,
            method,
            query_params=query,
            header_params=self._headers | (GZIP_LINES if gzipped_lines else {}),
            body=gzipped_lines,
            _return_http_data_only=True,
            _preload_content=False,
            # A redirect could lead to a page that says 204 and stores nothing. We ask for no
            # compression, and an answer that has it could unpack to any size.
            urlopen_kw={"redirect": False, "decode_content": False},
        )

    @contextmanager
    def _reaching_the_server(self) -> Iterator[None]:
        try:
            yield
        except ApiException as error:
            if error.status:
                raise
            raise Unavailable(self._shown(error.reason)) from None
        except (HTTPError, OSError) as error:
            cause = error.__cause__ or error.__context__ or error
            kind = QueryTooLarge if isinstance(cause, TooLong) else Unavailable
            why = self._shown(without_number(cause))
            raise kind(f"no answer from {self._origin} ({why})") from None

    def _answer(self, status: int, content: bytes | None, retry_after: str = "") -> Answer:
        text = (content or b"")[:MAX_QUOTED_BYTES].decode(errors="replace")
        return Answer(
            status, self._shown(text), float(retry_after) if retry_after.isdecimal() else 0
        )

    def _shown(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:500]


def _json_values(text: str) -> Iterator[Any]:
    """InfluxDB 1 and 2 put a line break between chunks. From 3.7 there is nothing."""
    decoder, position = json.JSONDecoder(), 0
    while found := NOT_SPACE.search(text, position):
        value, position = decoder.raw_decode(text, found.start())
        yield value


def _tls(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"{ca_file} is no usable PEM file: {error}") from None
