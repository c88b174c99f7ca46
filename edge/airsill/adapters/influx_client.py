"""Requests to InfluxDB through influxdb-client's HTTP layer, the only part of it that fits.

Its write API cannot reach 1.x before 1.8, and hides failures when batching.
"""

import importlib.util
import logging
import ssl
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from urllib3.exceptions import HTTPError

from airsill.adapters.courier import Unavailable
from airsill.config import Influx

TIMEOUT_MS = 30_000


@contextmanager
def _without_init(package: str) -> Iterator[None]:
    """Import a package's modules alone, and leave no half-made package for others to find."""
    spec, before = importlib.util.find_spec(package), set(sys.modules)
    assert spec
    sys.modules.setdefault(package, importlib.util.module_from_spec(spec))
    try:
        yield
    finally:
        for name in sys.modules.keys() - before:
            if f"{name}.".startswith(f"{package}."):
                del sys.modules[name]


# Their `__init__` files load some 500 modules for other jobs, which take 14 MB.
with _without_init("influxdb_client"), _without_init("influxdb_client.client"):
    from influxdb_client._sync.rest import RESTClientObject
    from influxdb_client.configuration import Configuration
    from influxdb_client.rest import ApiException


class Client:
    """No text that it returns or raises holds one of `secrets`, or the URL's path."""

    def __init__(self, server: Influx, tls: ssl.SSLContext | None, secrets: Iterable[str]) -> None:
        # A proxy's path may hold a key. Answers can repeat it, and so can urllib3's log.
        logging.getLogger("urllib3").setLevel(logging.ERROR)
        self._url, self._origin = server.url.rstrip("/"), server.origin
        self._secrets = [text for text in (*secrets, urlsplit(self._url).path) if text]
        options = Configuration()
        options.timeout, options.ssl_context = TIMEOUT_MS, tls
        self._http = RESTClientObject(options)

    def post(
        self, path: str, query: dict[str, str], headers: dict[str, str], body: bytes | None = None
    ) -> tuple[int, str, float]:
        """The status, the start of the answer, and the seconds that it asks us to wait."""
        try:
            # A redirect could lead to a page that says 204 and stores nothing.
            reply = self._http.POST(
                self._url + path, dict(headers), query, body=body,
                _preload_content=False, redirect=False,
            )  # fmt: skip
            status, content, wait = reply.status, reply.data, ""
        except ApiException as error:
            if not error.status:
                raise Unavailable(self._shown(error.reason)) from None
            status, content, wait = error.status, error.body, error.headers.get("Retry-After", "")
        except (HTTPError, OSError) as error:
            reason = str(error.__cause__ or error.__context__ or error)
            raise Unavailable(f"no answer from {self._origin} ({self._shown(reason)})") from None
        text = (content or b"")[:10_000].decode(errors="replace")
        return status, self._shown(text), float(wait) if wait.isdecimal() else 0.0

    def _shown(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:500]
