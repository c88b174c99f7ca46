"""Requests to InfluxDB through influxdb-client's HTTP layer, the only part of it that fits.

Its write API cannot reach 1.x before 1.8, and hides failures when batching.
"""

import importlib.util
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from urllib3.exceptions import HTTPError

from airsill.adapters.courier import Unavailable

TIMEOUT_MS = 30_000


@contextmanager
def _without_init(package: str) -> Iterator[None]:
    """Import a package's modules alone, and leave no half-made package for others to find."""
    spec, before = importlib.util.find_spec(package), set(sys.modules)
    assert spec
    sys.modules.setdefault(package, importlib.util.module_from_spec(spec))
    yield
    for name in sys.modules.keys() - before:
        if f"{name}.".startswith(f"{package}."):
            del sys.modules[name]


# Their `__init__` files load some 500 modules for other jobs, which take 14 MB.
with _without_init("influxdb_client"), _without_init("influxdb_client.client"):
    from influxdb_client._sync.rest import RESTClientObject
    from influxdb_client.configuration import Configuration
    from influxdb_client.rest import ApiException


class Client:
    """`shown` is the server's name in messages."""

    def __init__(self, url: str, shown: str, tls: ssl.SSLContext | None) -> None:
        options = Configuration()
        options.timeout, options.ssl_context = TIMEOUT_MS, tls
        self._http, self._url, self._shown = RESTClientObject(options), url.rstrip("/"), shown

    def post(
        self, path: str, query: dict[str, str], headers: dict[str, str], body: bytes | None
    ) -> tuple[int, bytes, float]:
        """The status, the answer, and the seconds that the server asks us to wait."""
        try:
            reply = self._http.POST(
                self._url + path, dict(headers), query, body=body, _preload_content=False
            )
            return reply.status, reply.data, 0.0
        except ApiException as error:
            if not error.status:
                raise Unavailable(" ".join(error.reason.split())) from None
            wait = error.headers.get("Retry-After", "")
            return error.status, error.body or b"", float(wait) if wait.isdecimal() else 0.0
        except (HTTPError, OSError) as error:
            reason = error.__cause__ or error.__context__ or error
            raise Unavailable(f"no answer from {self._shown} ({reason})") from None
