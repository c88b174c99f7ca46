"""What agents have stored in InfluxDB."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

import numpy as np
from msgspec import structs

from airsill.core.arrays import Bools, Floats
from airsill.core.columns import LENGTH, ROUTE_FIELD
from airsill.core.labels import without_repeats
from airsill.core.readings import ROUTE
from airsill.core.spans import Span
from airsill.core.time import iso
from airsill.errors import InputError, Unavailable, refuse_secrets
from airsill.influx.bounds import Bounds
from airsill.influx.client import InfluxClient, QueryRefused
from airsill.quality.serials import Serials, serials_in, with_serial
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.recording import Part, Series, stored_means, usual_step
from airsill_trainer.datasets.sources.influx_slices import AirSlices, Chunk
from airsill_trainer.datasets.stored import by_length, series_of

BOUNDS = Bounds(deadline_s=120, max_bytes=32_000_000)
ALL_TIME = {"since": "1970-01-01", "until": "2262-01-01"}
LONE_POINT_S = 10.0
ONLY_MEANS = (
    "Some points hold only means, as Airsill 0.2.0 wrote them. Each counts for its whole "
    "interval, and cannot show that a ceiling was kept."
)
FORM = "http://HOST:8086/DATABASE?since=2027-01-15&until=2027-02-01"


def read_influx(address: str, options: FileOptions) -> Iterator[Part]:
    """The `air` measurement, through InfluxQL."""
    slices, source = _connect(address, options.station)
    start, end = _period(_split(address))
    chunks: dict[str, list[dict[str, Floats]]] = defaultdict(list)
    serials: dict[str, dict[str, Serials]] = defaultdict(dict)
    routes: dict[str, list[tuple[float, str]]] = defaultdict(list)
    with _explained(source):
        for chunk in slices.read(start, end):
            chunks[chunk["tags"]["device"]].append(_columns(chunk))
            _note_serials(chunk, serials[chunk["tags"]["device"]])
            routes[chunk["tags"]["device"]] += _texts(chunk, ROUTE_FIELD)
    if not chunks:
        raise InputError(f'{source} has no such points in "air". Check the period and --station.')
    for device, found in chunks.items():
        columns = _joined(found)
        times = columns.pop("time") / 1000
        lengths_s = columns.get(LENGTH, np.full(len(times), np.nan))
        whole = ~np.isnan(lengths_s)
        stored = by_length(times[whole], lengths_s[whole], _fields(columns, whole))
        bare = _bare_means(times[~whole], _fields(columns, ~whole))
        if series := bare + series_of(stored):
            notes = (ONLY_MEANS,) if bare else ()
            name = device or "unnamed"
            rows, zone, own = len(times), options.zone, serials[device]
            part = Part(source, name, series, rows, zone, notes, stored=stored, serials=own)
            changes = without_repeats(routes[device])
            yield structs.replace(part, labels={ROUTE: changes} if changes else {})


def influx_days(
    address: str, fields: Sequence[str], period: Span
) -> Iterator[tuple[str, str, list[str]]]:
    """For each UTC day and device: the day's address, the device, and totals of the `fields`.

    The totals change when a point is added or revised. The server works them out.
    """
    slices, source = _connect(address, None)
    first, last = _period(_split(address))
    start, end = int(max(first, period[0] * 1000)), int(min(last, period[1] * 1000))
    with _explained(source):
        for since, until, chunk in slices.daily_totals(start, end, fields):
            day = f"{address.partition('?')[0]}?since={iso(since / 1000)}&until={iso(until / 1000)}"
            # A sum's last digits depend on the order in which the server adds.
            totals = [f"{total or 0:.10g}" for total in chunk["values"][0][1:]]
            yield day, chunk["tags"]["device"], totals


def _connect(address: str, device: str | None) -> tuple[AirSlices, str]:
    """Also the address as messages may show it."""
    url = _split(address)
    origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    proxy_path, _, database = url.path.rstrip("/").rpartition("/")
    client = _client(origin + proxy_path, url.username)
    # A proxy's path may hold a key.
    return AirSlices(client, unquote(database), device), f"{origin}/{database}"


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except QueryRefused as error:
        message = f"{source} answered HTTP {error.status}."
        if error.status in (401, 403):
            message += " Set INFLUX_TOKEN, or INFLUX_PASSWORD and a user as in http://USER@HOST."
        raise InputError(message) from None
    except Unavailable as error:
        raise InputError(f"{source} gave no whole answer: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{source} does not answer as InfluxDB does. Check the port.") from None


def _note_serials(chunk: Chunk, serials: dict[str, Serials]) -> None:
    """Add to one device's `serials` those that its points name."""
    for since, words in _texts(chunk, "adjusted"):
        for name, serial in serials_in(words).items():
            serials[name] = with_serial(serials.get(name, ()), since, serial)


def _texts(chunk: Chunk, field: str) -> Iterator[tuple[float, str]]:
    """The first point's text in a field, and each change. It is "" where a point has none."""
    time = chunk["columns"].index("time")
    if field not in chunk["columns"]:
        yield from ((row[time] / 1000, "") for row in chunk["values"][:1])
        return
    for text, rows in groupby(chunk["values"], itemgetter(chunk["columns"].index(field))):
        yield next(rows)[time] / 1000, text if isinstance(text, str) else ""


def _columns(chunk: Chunk) -> dict[str, Floats]:
    # A field of text, such as `adjusted`, is no measurement.
    rows = [[None if isinstance(v, str) else v for v in row] for row in chunk["values"]]
    return dict(zip(chunk["columns"], np.array(rows, np.float64).T, strict=True))


def _joined(chunks: list[dict[str, Floats]]) -> dict[str, Floats]:
    """A slice lacks the fields that were not in use at its time."""
    names = sorted({name for chunk in chunks for name in chunk})
    blanks = [np.full(len(chunk["time"]), np.nan) for chunk in chunks]
    pairs = list(zip(chunks, blanks, strict=True))
    return {n: np.concatenate([chunk.get(n, blank) for chunk, blank in pairs]) for n in names}


def _fields(columns: dict[str, Floats], rows: Bools) -> dict[str, Floats]:
    """Those that these points have."""
    own = ((name, values[rows]) for name, values in columns.items())
    return {name: values for name, values in own if not np.isnan(values).all()}


def _bare_means(times: Floats, fields: dict[str, Floats]) -> tuple[Series, ...]:
    """Points that do not say how long they are. Their interval is the usual step between them."""
    interval_s = usual_step(times)[0] or LONE_POINT_S
    return tuple(stored_means(name, times, means, interval_s) for name, means in fields.items())


def _split(address: str) -> SplitResult:
    refuse_secrets(address)
    try:
        # A caller that made a path of the address has lost one of its slashes.
        url = urlsplit(re.sub(":/+", "://", address, count=1))
        whole = url.hostname and url.port != 0 and url.path.strip("/")
    except ValueError:
        whole = False
    if not whole or url.scheme not in ("http", "https"):
        raise InputError(f"Write the address of InfluxDB as {FORM}; the period is optional.")
    return url


def _client(url: str, username: str | None) -> InfluxClient:
    return InfluxClient(
        url,
        BOUNDS,
        username=username and unquote(username),
        password=os.environ.get("INFLUX_PASSWORD", ""),
        token="" if username else os.environ.get("INFLUX_TOKEN", "").strip(),
    )


def _period(url: SplitResult) -> tuple[int, int]:
    """In epoch milliseconds."""
    period = ALL_TIME | dict(parse_qsl(url.query.replace("+", "%2B")))
    return _epoch_ms("since", period["since"]), _epoch_ms("until", period["until"])


def _epoch_ms(key: str, text: str) -> int:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f'"{key}" is not a time. Write the address as {FORM}.') from None
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
