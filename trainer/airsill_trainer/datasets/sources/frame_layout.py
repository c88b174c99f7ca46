"""A DataFrame in the layout of `frames`, which is taken at its word.

Its columns say which rows are means and which values cannot be used, and its provenance says which
columns are in stored units already.
"""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from msgspec import structs

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.columns import COVERAGE, FLAGS, SERVICE, belonging_to, describing
from airsill.core.quantities import quantity
from airsill.core.time import DAY_S
from airsill.core.units import Unit, unit_of
from airsill.errors import InputError
from airsill_trainer.datasets.frames import DURATION, FULL_SCALE, Provenance
from airsill_trainer.datasets.infer.columns import DEW_POINT, label, measured_as
from airsill_trainer.datasets.infer.devices import device_column
from airsill_trainer.datasets.infer.fields import find_fields
from airsill_trainer.datasets.infer.labels import label_columns, labels_of
from airsill_trainer.datasets.infer.measurements import read_measurements
from airsill_trainer.datasets.infer.serials import serial_columns, serials_of
from airsill_trainer.datasets.infer.track import Track
from airsill_trainer.datasets.infer.undated import refuse_undated_peaks
from airsill_trainer.datasets.infer.zones import TAKEN_AS_UTC
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.datasets.parse.datetimes import to_utc
from airsill_trainer.datasets.parse.table import Column, Table
from airsill_trainer.datasets.recording import Measurement, Part, Series, StoredRows
from airsill_trainer.datasets.sources.frame_cells import named_zone, stamps_of, text_columns
from airsill_trainer.datasets.sources.frame_series import (
    DeviceColumns,
    as_first_read,
    changed_step,
    device_columns,
    frame_series,
)
from airsill_trainer.datasets.stored import by_length, series_of, with_details
from airsill_trainer.datasets.vendors import VendorFormat


def laid_out_parts(
    source: str,
    frame: pd.DataFrame,
    time: pd.Series,
    provenance: dict[str, Provenance],
    options: FileOptions,
) -> list[Part]:
    """The devices of a frame in the layout of `frames`. Its `time` column comes apart."""
    notes: list[str] = []
    stamps = stamps_of(time, notes)
    # The earliest device's unit stands for a device that has been renamed.
    units = {n: u for each in reversed(provenance.values()) for n, u in each.units.items()}
    about_rows = _row_descriptions(frame, units)
    details = _details(frame, provenance)
    frame = frame.drop(columns=list(about_rows | details))
    columns = label(
        text_columns(frame, exact=["device"] if provenance else []), VendorFormat(), options
    )
    dated = np.isfinite(stamps.seconds)
    refuse_undated_peaks(Table(columns, VendorFormat()), dated, ~dated, options)
    measurements = _measurements(columns, stamps.seconds, units, options, notes)
    only = next(iter(provenance)) if len(provenance) == 1 else None
    of_serials, of_labels = serial_columns(columns), label_columns(columns)
    parts = []
    for device, rows in _device_rows(columns, only, dated):
        known = provenance.get(device or "") or provenance.get(only or "")
        own_notes = [*(known.notes if known else ()), *notes]
        zone = _device_zone(time.iloc[int(rows[0])].tzinfo, known, options, own_notes)
        times = to_utc(stamps.take(rows), zone, own_notes)
        serials = serials_of(of_serials, measurements.values(), rows, times)
        own = device_columns(times, rows, measurements, about_rows)
        origins = [known] if known else list(provenance.values())
        stored: tuple[StoredRows, ...] = ()
        loss = next(filter(None, (_loss(own, details, each, options) for each in origins)), "")
        if SERVICE in details and not (loss or changed_step(own, known)):
            stored = _stored_rows(own, measurements, details)
            beside = np.isnan(details[SERVICE][own.rows] + own.durations)
            own = device_columns(own.times[beside], own.rows[beside], measurements, about_rows)
        series = series_of(stored, as_first_read(measurements, known))
        if len(own.times):
            series += frame_series(own, measurements, known, options.stamp, own_notes)
        if series:
            part = Part(
                source,
                device,
                series,
                len(rows),
                zone,
                tuple(own_notes),
                full_scale=_full_scale(series, rows, about_rows, known),
                resolution=known.resolution if known else {},
                stored=stored,
                loss=loss,
                serials=(known.serials if known else {}) | serials,
                labels=labels_of(of_labels, rows, times, exact=bool(known)),
                corrected=known.corrected if known else (),
            )
            parts.append(part)
    return parts


def _row_descriptions(frame: pd.DataFrame, units: dict[str, Unit]) -> dict[str, Floats]:
    """The columns of duration, coverage and full scale, which are no measurements."""
    found = {}
    for header in map(str, frame):
        is_coverage = header.endswith(COVERAGE)
        name = header.removesuffix(COVERAGE if is_coverage else FULL_SCALE)
        describes = name != header and (name in frame or name in units)
        if header in units or not (describes or header == DURATION):
            continue
        most = DAY_S * 366 if header == DURATION else 1.0 if is_coverage else np.inf
        if pd.api.types.is_numeric_dtype(frame[header]):
            values = frame[header].to_numpy(np.float64, na_value=np.nan)
            if not ((values < 0) | (values > most)).any():
                found[header] = values
                continue
        raise InputError(
            f'the column "{header}" must hold numbers from 0 to {most:g}, as read() gives it. '
            "If it means something else, rename it."
        )
    return found


def _details(frame: pd.DataFrame, provenance: dict[str, Provenance]) -> dict[str, Floats]:
    """The columns that describe an agent's intervals, if the frame holds any."""
    headers = [str(header) for header in frame]
    found = describing(headers)
    has_flags = any(header.endswith(FLAGS) for header in found)
    if not (has_flags and SERVICE in found):
        found &= {header for each in provenance.values() for header in each.details}
    for header in found:
        if not pd.api.types.is_numeric_dtype(frame[header]):
            raise InputError(f'the column "{header}" must hold numbers, as read() gives it.')
    return {h: frame[h].to_numpy(np.float64, na_value=np.nan) for h in headers if h in found}


def _loss(
    own: DeviceColumns, details: dict[str, Floats], known: Provenance, options: FileOptions
) -> str:
    """What was done to an agent's intervals that their verdicts cannot do without."""
    if known.loss or not known.details:
        return known.loss
    needed = [header for name in own.values for header in belonging_to(name, known.details)]
    lost = [header for header in (*needed, SERVICE) if header not in details]
    if lost or np.isnan(own.durations).all():
        return f'it has lost the column "{lost[0] if lost else DURATION}"'
    if options.stamp in ("end", "sample"):
        return "--stamp changes what its rows are"
    return changed_step(own, known)


def _stored_rows(
    own: DeviceColumns, measurements: dict[str, Measurement], details: dict[str, Floats]
) -> tuple[StoredRows, ...]:
    """A device's rows that are an agent's intervals, in the columns that they have values in."""
    lengths_s = np.where(np.isnan(details[SERVICE][own.rows]), np.nan, own.durations)
    rows = own.rows[~np.isnan(lengths_s)]
    present = (
        each
        for each in measurements.values()
        if any(
            not np.isnan(values[rows]).all()
            for values in (each.values, details.get(each.origin + COVERAGE, each.values))
        )
    )
    return by_length(own.times, lengths_s, with_details(present, details, own.rows))


def _measurements(
    columns: list[Column],
    times: Floats,
    units: dict[str, Unit],
    options: FileOptions,
    notes: list[str],
) -> dict[str, Measurement]:
    """By name, each over all rows. Columns that `read` gave are taken as they are."""
    stored = {
        column.header: quantity(measured_as(column.header)).unit
        for column in columns
        if column.header in units and not column.chosen
    }
    _refuse_second_conversion(stored, units, options)
    columns = [
        structs.replace(column, role=None, name=column.header)
        if column.header in stored
        else column
        for column in columns
    ]
    options = structs.replace(options, units=options.units | stored)
    table = Table(columns, VendorFormat())
    found: dict[str, Measurement] = {}
    track = Track(times, device_column(table))
    for each in read_measurements(table, find_fields(table, options), track, options, notes):
        is_derived = all(each.origin != column.header for column in columns)
        if is_derived and each.name == "rh" and DEW_POINT in stored:
            continue  # `read` has derived humidity already, wherever it should be.
        values = each.values
        if each.rows is not None:  # A column of units has split it.
            earlier = found.get(each.name)
            values = earlier.values if earlier else np.full(len(columns[0].cells), np.nan)
            values[each.rows] = each.values
        unit = units[each.name] if each.name in stored else each.unit
        found[each.name] = Measurement(each.name, each.origin, unit, values)
    return found


def _refuse_second_conversion(
    stored: dict[str, str], units: dict[str, Unit], options: FileOptions
) -> None:
    """An option that was meant for the file must not be applied to what was read of it."""
    for name, unit in stored.items():
        if name in options.units:
            given = unit_of(measured_as(name), options.units[name], options.reference_c)
            if (given.scale, given.offset) != (1, 0):
                raise InputError(
                    f"read() has converted {name} to {unit} already, so leave it out of --unit. "
                    f'If you have converted it since, name the column "{name} ({given.name})".'
                )
        if name in options.resolution and units[name].scale != 1:
            raise InputError(
                f"--resolution for {name} could be in the file's {units[name].name} or in the "
                f"frame's {unit}. Give it to read()."
            )
        if name in options.full_scale and (units[name].scale, units[name].offset) != (1, 0):
            raise InputError(
                f"--full-scale for {name} could be in the file's {units[name].name} or in the "
                f'frame\'s {unit}. Give it to read(), or as a column "{name}{FULL_SCALE}".'
            )


def _device_rows(
    columns: list[Column], default: str | None, dated: Bools
) -> Iterator[tuple[str | None, Ints]]:
    """Each device's name, exactly as written, and its rows that have a time."""
    named = [column for column in columns if column.role == "device"]
    if not named:
        yield default, np.flatnonzero(dated)
        return
    names, codes = min(named, key=lambda column: column.header != "device").levels()
    for code, name in enumerate(names):
        rows = np.flatnonzero((codes == code) & dated)
        if len(rows):
            yield name or "unnamed", rows


def _device_zone(
    own: tzinfo | None, known: Provenance | None, options: FileOptions, notes: list[str]
) -> ZoneInfo | None:
    if options.zone:
        return options.zone
    if own:
        return named_zone(own)
    if known and known.zone != "UTC":
        raise InputError(
            f"its times were in {known.zone}, and have lost their zone. Say which they are in now, "
            f"as in --timezone {known.zone}."
        )
    notes.append(TAKEN_AS_UTC)
    return None


def _full_scale(
    series: Sequence[Series], rows: Ints, about_rows: dict[str, Floats], known: Provenance | None
) -> dict[str, float]:
    found = dict(known.full_scale) if known else {}
    for name in dict.fromkeys(each.name for each in series):
        if name + FULL_SCALE not in about_rows:
            continue
        levels = about_rows[name + FULL_SCALE][rows]
        levels = levels[~np.isnan(levels)]
        if not len(levels):
            continue
        if not np.allclose(levels, levels[0]):
            raise InputError(
                f'"{name}{FULL_SCALE}" differs between the rows of one device. '
                "Give each sensor a device name of its own."
            )
        found[name] = float(levels.min())
    return found
