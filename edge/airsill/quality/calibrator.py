"""Calibrations applied to one sensor's readings: live, from a file or from the past."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np
from msgspec import structs

from airsill.core.arrays import Bools, Floats, Ints
from airsill.core.labels import text_at
from airsill.core.quantities import RAW, quantity
from airsill.core.readings import Block, SensorSpec
from airsill.quality.calibration import ANY_SERIAL, Calibration
from airsill.quality.serials import Serials, had_serial
from airsill.quality.signals import Readings, as_measured, checked_column, signal

NONE = -1


class Calibrator:
    """Chooses among the calibrations that may concern one quantity of one sensor."""

    def __init__(self, name: str, calibrations: Sequence[Calibration], serials: Serials) -> None:
        self.name = name
        self.calibrations = sorted(calibrations, key=attrgetter("rank", "start"))
        self.serials = serials

    def chosen(self, times: Floats) -> Ints:
        """At each time, the place in `calibrations` of the sensor's own, expired or not.

        It is the latest that has started. Before the first, one without a `from` reaches back.
        """
        chosen = np.full(len(times), NONE)
        for _, alike in groupby(enumerate(self.calibrations), lambda entry: entry[1].rank):
            fitting = [(place, one, self._fits(one, times)) for place, one in alike]
            for place, one, fits in reversed(fitting):
                chosen[fits & (one.since is None)] = place
            for place, one, fits in fitting:
                chosen[fits & (times >= one.start)] = place
        return chosen

    def in_force(self, times: Floats) -> Ints:
        """As `chosen`, but `NONE` where that has expired."""
        chosen = self.chosen(times)
        ends = np.array([one.end for one in self.calibrations])
        return np.where(times < ends[chosen], chosen, NONE)

    def at(self, time: float) -> Calibration | None:
        place = self.in_force(np.array([time])).item()
        return None if place == NONE else self.calibrations[place]

    def serial_of(self, one: Calibration) -> str:
        """One that names no serial is for the sensor that was there when it started."""
        first = self.serials[0][1] if self.serials else ""
        return one.serial or text_at(self.serials, one.start) or first

    def apply(self, readings: Readings, sources: Sequence[Readings]) -> Block:
        """The block with its quantity corrected, and the checked reading in `<name>_raw`.

        A block that has that column is corrected from it, so nothing is corrected twice. Where
        no calibration is in force, the value stays. Terms read the `sources`: all of the device's
        readings, these included.
        """
        block, name = readings.block, self.name
        spec = self._marked(block.spec, float(block.times.max()))
        if name not in block.names:
            return structs.replace(block, spec=spec)
        raw = as_measured(block, name)
        values = checked_column(block, name, block.values[:, block.names.index(name)])
        places, middles = self.in_force(block.times), readings.middles
        for place, one in enumerate(self.calibrations):
            rows = (places == place) & np.isfinite(values)
            if rows.any() and not (one.in_settings and name + RAW in block.names):
                values[rows] = raw[rows]
                rows &= np.isfinite(raw)
                signals = {n: signal(n, middles[rows], block.sensor, sources) for n in one.terms}
                # An impossible value would cancel real exposure. The lowest possible is doubted.
                values[rows] = np.maximum(one.corrected(raw[rows], signals), quantity(name).low)
        columns = dict(zip(block.names, block.values.T, strict=True))
        columns |= {name: values, name + RAW: raw}
        table = np.column_stack(list(columns.values()))
        return structs.replace(block, names=tuple(columns), values=table, spec=spec)

    def _marked(self, spec: SensorSpec, time: float) -> SensorSpec:
        newest = self.at(time)
        fitted = (self.name,) if newest and not newest.in_settings else ()
        return structs.replace(
            spec, corrected=(*spec.corrected, self.name), fitted=(*spec.fitted, *fitted)
        )

    def _fits(self, one: Calibration, times: Floats) -> Bools:
        """While the sensor's serial is unknown, the device's name has to do."""
        if one.serial == ANY_SERIAL or not (serial := self.serial_of(one)):
            return np.ones(len(times), bool)
        needs_serial = bool(one.serial) and not (one.device or one.in_settings)
        unknown = had_serial(self.serials, "", times)
        return had_serial(self.serials, serial, times) | (unknown & (not needs_serial))


def calibrators(
    names: Iterable[str], spec: SensorSpec, files: Sequence[Calibration], serials: Serials
) -> list[Calibrator]:
    """For each of a sensor's quantities that one of the `files`, or its settings, calibrate."""
    found = []
    for name in names:
        own = [one for one in files if one.quantity == name]
        declared = spec.serials.get(name, "")
        if name in spec.calibration:
            gain, offset = spec.calibration[name]
            words = f"gain {gain:g}, offset {offset:g}"
            line = Calibration(name=words, quantity=name, gain=gain, offset=offset)
            own.append(structs.replace(line, serial=declared, in_settings=True))
        if own:
            known = [(-math.inf, declared)] if declared and not serials else serials
            found.append(Calibrator(name, own, known))
    return found
