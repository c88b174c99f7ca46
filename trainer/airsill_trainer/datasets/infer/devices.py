"""Which device each row of a table belongs to, and a part for each device."""

import re
from collections.abc import Iterator

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Floats, Ints
from airsill.core.columns import LENGTH
from airsill.core.quantities import QUANTITIES, quantity
from airsill.core.readings import LABELS
from airsill.core.time import iso
from airsill.errors import InputError
from airsill_trainer.datasets.infer.labels import LabelColumn, label_columns, labels_of
from airsill_trainer.datasets.infer.measurements import read_details
from airsill_trainer.datasets.infer.serials import (
    SerialColumn,
    is_serial,
    serial_columns,
    serials_of,
)
from airsill_trainer.datasets.infer.series import device_series, time_order
from airsill_trainer.datasets.infer.time import join
from airsill_trainer.datasets.infer.timing import Timing
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.datetimes import to_utc
from airsill_trainer.datasets.parse.table import Column, Table
from airsill_trainer.datasets.recording import (
    FEWEST_TURNS,
    Measurement,
    Part,
    Series,
    StoredRows,
    respelling,
)
from airsill_trainer.datasets.stored import by_length, series_of, with_details
from airsill_trainer.datasets.vocabulary import words

MAX_DEVICES = 2000
SERVING_ROLES = ("unit", "status", "averaging", "utc_offset", "size_bin", "coverage", "detail")
# Its name, its rows in the order of the file, and the other spellings of its name.
DeviceRows = tuple[str | None, Ints, list[str]]


class InferredTable(Struct, frozen=True):
    """All that is needed of a table, so that its text, which is most of the memory, can go."""

    measurements: list[Measurement]
    devices: list[DeviceRows]
    native: bool
    timing: Timing
    notes: list[str]
    ignored: tuple[str, ...]
    # Of an agent's export: its peaks, flags, twins and service.
    details: dict[str, Floats]
    serials: list[SerialColumn]
    labels: list[LabelColumn]


def infer_table(
    table: Table,
    timing: Timing,
    measurements: list[Measurement],
    options: FileOptions,
    notes: list[str],
) -> InferredTable:
    """Settles the devices, and lets go of the table's text."""
    if not measurements or not len(timing.stamps.seconds):
        headers = ", ".join(column.header for column in table.columns)
        raise InputError(f"it holds no measurements. Its columns are: {headers[:300]}.")
    names = device_column(table)
    if names and (twins := _twins_column(table, names, measurements, timing.stamps.seconds)):
        names = join([names, twins], "-")
        notes.append(f'Each "{twins.header}" is read as a device, as they give the same pollutant.')
    used = {*timing.used, *(measurement.origin for measurement in measurements)}
    used.update((names.header, *names.header.split(" + ")) if names else ())
    ignored = tuple(
        column.header
        for column in table.columns
        if column.header and column.header not in used and not _serves(column, table)
    )
    devices = list(_devices(table, names))
    details, serials = read_details(table, options), serial_columns(table.columns)
    if details and timing.stamp != "start":
        raise InputError("an agent's export stamps each mean at its start, so leave out --stamp.")
    native, labels = table.vendor.native, label_columns(table.columns)
    return InferredTable(
        measurements, devices, native, timing, notes, ignored, details, serials, labels
    )


def device_parts(source: str, inferred: InferredTable) -> list[Part]:
    """A part for each device that has a series. Each names those that have none."""
    parts = list(_parts(source, inferred))
    read = {part.device for part in parts}
    blank = tuple(device for device, _, _ in inferred.devices if device and device not in read)
    return [structs.replace(part, blank=blank) for part in parts]


def _parts(source: str, inferred: InferredTable) -> Iterator[Part]:
    for device, rows, spellings in inferred.devices:
        notes = inferred.notes + [respelling(name, device) for name in spellings]
        zone = inferred.timing.zone
        if inferred.details:
            stored = _stored_rows(inferred, rows, notes)
            series = series_of(stored, inferred.measurements)
        else:
            stored = ()
            series = device_series(inferred.measurements, rows, inferred.timing, notes)
        if series:
            times = _starts(inferred, rows, series)
            yield Part(
                source,
                device,
                series,
                len(rows),
                zone,
                tuple(notes),
                inferred.ignored,
                exact=inferred.native,
                stored=stored,
                serials=serials_of(inferred.serials, inferred.measurements, rows, times),
                labels=labels_of(inferred.labels, rows, times, exact=inferred.native),
            )


def _starts(inferred: InferredTable, rows: Ints, series: tuple[Series, ...]) -> Floats:
    """When each row's text begins to hold. None is worked out for a table without any."""
    if not (inferred.serials or inferred.labels):
        return np.zeros(0)
    times = to_utc(inferred.timing.stamps.take(rows), inferred.timing.zone, [])
    if inferred.timing.stamp == "end":
        times = times - (series[0].duration_s or 0)
    return times


def _stored_rows(inferred: InferredTable, rows: Ints, notes: list[str]) -> tuple[StoredRows, ...]:
    """One device's `rows` of an agent's export."""
    details = inferred.details
    # The export of a fleet has a column for each field of any device.
    measurements = [
        each
        for each in inferred.measurements
        if each.name in QUANTITIES or not np.isnan(each.values[rows]).all()
    ]
    times = to_utc(inferred.timing.stamps.take(rows), inferred.timing.zone, notes)
    if (unsaid := np.isnan(details[LENGTH][rows])).any():
        raise InputError(f'"{LENGTH}" is empty at {iso(times[unsaid][0])}. Export the data again.')
    order = time_order(times, [each.values[rows] for each in measurements])
    columns = with_details(measurements, details, rows[order], convert=True)
    return by_length(times[order], details[LENGTH][rows[order]], columns)


def _serves(column: Column, table: Table) -> bool:
    """Whether a column that gave no measurement of its own was needed for one."""
    if column.role in ("parameter", "value"):
        return {"parameter", "value"} <= {other.role for other in table.columns}
    return is_serial(column) or column.role in (*SERVING_ROLES, *LABELS)


def device_column(table: Table) -> Column | None:
    """Of the columns that name a device the finest, by name rather than by number.

    Beside another, a column such as "sensor" or "serial" names the parts of a device. Several that
    the user or the vendor format has picked make one name together.
    """

    def merit(column: Column) -> tuple[bool, int, bool]:
        names = column.levels()[0]
        return not _names_parts(column), len(names), not names[0].replace(".", "").isdigit()

    named = [c for c in table.columns if c.role == "device" and c.filled]
    stated = "device" in table.vendor.columns.values() or any(c.chosen for c in named)
    return join(named, "-") if stated and len(named) > 1 else max(named, key=merit, default=None)


def _twins_column(
    table: Table, devices: Column, measurements: list[Measurement], times: Floats
) -> Column | None:
    """A column such as "sensor", if it shows that a device's sensors take turns at a pollutant."""
    parts = [c for c in table.columns if c.role == "device" and c.filled and _names_parts(c)]
    for sensors in (c for c in parts if c.header not in devices.header.split(" + ")):
        device, sensor = devices.levels()[1], sensors.levels()[1]
        for one in (one for one in measurements if quantity(one.name).pollutant):
            rows = (np.arange(len(times)) if one.rows is None else one.rows)[
                np.isfinite(one.values)
            ]
            rows = rows[np.lexsort((times[rows], device[rows]))]
            turns = (np.diff(sensor[rows]) != 0) & (np.diff(device[rows]) == 0)
            at_once = turns & (np.diff(times[rows]) == 0)
            if turns.sum() >= FEWEST_TURNS or at_once.sum() > 1:
                return sensors
    return None


def _names_parts(column: Column) -> bool:
    return bool(re.fullmatch(r"sensor|serial( number| no)?|sn|poc", words(column.header)))


def _devices(table: Table, column: Column | None) -> Iterator[DeviceRows]:
    if column is None:
        yield table.site, np.arange(len(table.columns[0].cells)), []
        return
    texts, written = column.levels()
    names, rows = texts, written
    if len(names) <= MAX_DEVICES and not table.vendor.native:
        names, rows = column.labels()
    if len(names) > MAX_DEVICES:
        raise InputError(
            f"it names {len(names)} devices, and at most {MAX_DEVICES} can be read. If the column "
            f"is something else, add --column '{column.header}=ignore'."
        )
    groups = np.split(rows.argsort(kind="stable"), np.bincount(rows).cumsum()[:-1])
    for name, own in zip(names, groups, strict=True):
        spellings = [texts[level] for level in np.flatnonzero(np.bincount(written[own]))]
        yield name or "unnamed", own, [text for text in spellings if text != name]
