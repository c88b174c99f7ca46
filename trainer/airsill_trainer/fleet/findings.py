"""Which fault a shift is, the evidence for it, and what could not be checked."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Bools
from airsill.core.intervals import FAILED, INCONSISTENT, SATURATED, STUCK, UNRESPONSIVE
from airsill.core.quantities import OUTDOOR, quantity
from airsill_trainer.fleet import indicators
from airsill_trainer.fleet.comparison import FEWEST_DAYS, Comparison, LevelShift
from airsill_trainer.fleet.indicators import Indicator
from airsill_trainer.fleet.panel import Panel
from airsill_trainer.fleet.screening import (
    ADVICE,
    CHECKS,
    KINDS,
    FleetFinding,
    Gauge,
    Kind,
    Screening,
    Trace,
)
from airsill_trainer.fleet.statistics import mean
from airsill_trainer.formatting import number

DOUBTS = {
    STUCK: "is stuck",
    SATURATED: "is at the top of its range",
    UNRESPONSIVE: "does not answer to the passengers",
    INCONSISTENT: "disagrees with the finer fraction",
    FAILED: "sends error codes",
}
FILTER_OR_SENSOR = (
    f"A filter that fails slowly looks the same. {ADVICE['filter']} If it is sound, compare the "
    "sensor with a sound one in the same air, then calibrate or replace it."
)
# A second indicator agrees if it has shifted by this share of the first.
AGREEING_SHARE = 1 / 3
# A sensor's offset shows in full where a leak does not: in the cleanest air, and when parked.
OFFSET_SHARE = 0.7
# No filter takes out so much more than the others on the fleet.
TOO_CLEAN = math.log(4)
SAME_ONSET_DAYS = 1
# The US standard for 8 hours of outdoor air.
STREET_CO_PPM = 9.0


class Unchecked(Struct, frozen=True):
    """A check that could not be made, or only `partly`."""

    device: str
    kind: Kind
    reason: str
    partly: bool = False


class Diagnosis:
    """Every check of every bus. `changed` marks the days after work that `--changes` lists."""

    def __init__(self, panel: Panel, changed: Bools) -> None:
        self.panel = panel
        self.changed = changed
        # Buses that were improved must not make the rest look faulty.
        enough = (panel.in_service & ~changed).sum(axis=0) >= 2
        self.pool = ~(changed & enough)
        self._witnesses: dict[tuple[Screening, object], Comparison] = {}
        self.buses = range(panel.shape[0])
        self.pm = max(("pm25", "pm10", "pm1"), key=lambda name: self._has(name).sum())

    @cached_property
    def findings(self) -> list[FleetFinding]:
        """The gravest first."""
        found = [one for bus in self.buses for one in self._of_bus(bus)]
        return sorted(found, key=lambda one: (KINDS.index(one.kind), one.since, one.device))

    def unchecked(self) -> Iterator[Unchecked]:
        known = {(one.device, one.kind) for one in self.findings}
        drifting = {
            (one.device, one.quantity) for one in self.findings if one.kind == "sensor-drift"
        }
        for bus, device in enumerate(self.panel.devices):
            for kind in (kind for kind in CHECKS if (device, kind) not in known):
                screening = self._screening(kind, bus)
                name = screening.gauge.quantity
                if (device, name) in drifting:
                    yield Unchecked(device, kind, f"Its {quantity(name).label} sensor has drifted.")
                elif kind == "filter" and bus in screening.up and (device, KINDS[0]) in known:
                    yield Unchecked(device, kind, "Its leak's particles would hide a fault.")
                elif not screening.covers(bus):
                    yield Unchecked(device, kind, self._why_not(bus, name))
                elif screening.comparison.is_blunt(bus):
                    reason = (
                        "Too few buses are like it in route and sensors, so a mild fault that is "
                        "older than its data would not show."
                    )
                    yield Unchecked(device, kind, reason, partly=True)

    def _of_bus(self, bus: int) -> Iterator[FleetFinding]:
        gases = [one for name in ("co", "no2") if (one := self._gas(bus, name))]
        if not gases and (gross := self._gross_leak(bus)):
            gases = [gross]
        leaks = [one for one in gases if one.kind == "exhaust-leak"]
        others = [one for one in (self._co2(bus), self._particles(bus)) if one]
        if leaks:
            # Exhaust holds NO2, particles and CO2 too.
            leak = leaks[0]
            alongside = [
                one
                for one in (*leaks[1:], *others)
                if one.kind == leak.kind
                or (one.kind == "filter" and abs(one.since - leak.since).days <= SAME_ONSET_DAYS)
            ]
            if labels := [quantity(one.quantity).label for one in alongside]:
                evidence = f"{leak.evidence} {' and '.join(labels)} rose with it."
                leak = structs.replace(leak, evidence=evidence)
            yield leak
            others = [one for one in others if all(one is not other for other in alongside)]
        yield from (one for one in gases if one.kind == "sensor-drift")
        yield from others

    def _gas(self, bus: int, name: str) -> FleetFinding | None:
        screening = self._gases[name]
        creeps = screening.comparison.creeping_since
        if shift := screening.down.get(bus):
            is_negative = mean(screening.comparison.measured[bus, shift.first :]) < 0
            is_drift = is_negative or creeps(bus) is not None
            return screening.finding(bus, shift, "sensor-drift") if is_drift else None
        if not (shift := screening.up.get(bus)):
            return None
        parked = self._parked_share(bus, name, shift)
        if parked >= OFFSET_SHARE:
            return screening.finding(bus, shift, "sensor-drift", "It reads as high when parked.")
        if not math.isnan(parked):
            return screening.finding(bus, shift, "exhaust-leak", "It falls when the bus is parked.")
        if creeps(bus) is not None:
            floor = self._witness(screening, indicators.gas_floor, name).since(bus, shift.first)
            if floor and floor.size >= OFFSET_SHARE * shift.size:
                remark = "Each day's lowest reading has risen as much, which a leak would not do."
                return screening.finding(bus, shift, "sensor-drift", remark)
        return screening.finding(bus, shift, "exhaust-leak")

    def _gross_leak(self, bus: int) -> FleetFinding | None:
        """One that needs no comparison: the bus may be alone, or all the others may leak too."""
        daily = self.panel.daily("co_read")[bus]
        days = np.flatnonzero(np.isfinite(daily))
        last_low = days[daily[days] <= STREET_CO_PPM].max(initial=-1)
        high = days[days > last_low]
        if len(high) < FEWEST_DAYS:
            return None
        return FleetFinding(
            device=self.panel.devices[bus],
            kind="exhaust-leak",
            since=self.panel.days[high[0]].date(),
            evidence=f"CO was {number(float(daily[high].mean()), 2)} ppm in its last {len(high)} "
            f"service days, where street air seldom holds {STREET_CO_PPM:g} for a day.",
            advice=ADVICE["exhaust-leak"],
            quantity="co",
            trace=Trace("CO", "ppm", daily, np.full(len(daily), STREET_CO_PPM)),
        )

    def _parked_share(self, bus: int, name: str, shift: LevelShift) -> float:
        """How much of the shift remains off duty. NaN unless it reports for long when parked."""
        parked = self.panel.daily(f"{name}_parked")
        usual = mean(np.where(self._gases[name].comparison.pool, parked, np.nan))
        return float((mean(parked[bus, shift.first :], fewest=2) - usual) / shift.size)

    def _co2(self, bus: int) -> FleetFinding | None:
        screening = self._screening("ventilation", bus)
        if (shift := screening.up.get(bus)) and self._is_stale(bus, shift, screening):
            remark = "" if screening is self._staleness else "Its passengers are not counted."
            return screening.finding(bus, shift, "ventilation", remark)
        offset = self._offset
        if not (shift := offset.up.get(bus) or offset.down.get(bus)):
            return None
        # In buses that never air out, the load moves the lowest reading too, but not day by day.
        plain_ppm = offset.gauge.indicator.least + indicators.usual_co2_floor_ppm(self.panel)
        if abs(shift.size) < plain_ppm and offset.comparison.creeping_since(bus) is None:
            return None
        remark = "Its lowest and its mean readings have moved alike."
        return offset.finding(bus, shift, "sensor-drift", remark)

    def _is_stale(self, bus: int, shift: LevelShift, screening: Screening) -> bool:
        """Whether neither an offset of the sensor, nor the load or its counter, explains it."""
        is_counted = screening is self._staleness
        swing = indicators.co2_swing_per_passenger if is_counted else indicators.co2_swing
        swung = self._witness(screening, swing).since(bus, shift.first)
        if swung and swung.size < AGREEING_SHARE * shift.size:
            return False
        if is_counted:
            return not _contradicts(self._witness(screening, indicators.co2_excess), bus, shift)
        if shift.is_anchored:
            return True
        lingering = self._witness(screening, indicators.co2_lingering)
        slower = lingering.since(bus, shift.first)
        return slower is not None and slower.size >= lingering.indicator.least

    def _particles(self, bus: int) -> FleetFinding | None:
        screening = self._screening("filter", bus)
        shift = screening.up.get(bus) or screening.down.get(bus)
        if shift is None:
            return None
        if screening is self._penetration:
            inside = self._witness(screening, indicators.particles, self.pm)
            if _contradicts(inside, bus, shift):
                remark = "The level inside is as usual, so it is the outside sensor that has moved."
                found = screening.finding(bus, shift, "sensor-drift", remark)
                return structs.replace(found, quantity=OUTDOOR + self.pm)
        if screening.comparison.creeping_since(bus) is not None:
            found = screening.finding(bus, shift, "sensor-drift")
            return structs.replace(found, advice=FILTER_OR_SENSOR) if shift.size > 0 else found
        if shift.size > 0:
            is_open = screening is self._inside and not shift.is_anchored
            remark = "Its route is not known, and a dirtier one would look the same." * is_open
            return screening.finding(bus, shift, "filter", remark)
        if shift.size < -TOO_CLEAN and not self.changed[bus, -1]:
            return screening.finding(bus, shift, "sensor-drift")
        return None

    def _screening(self, kind: Kind, bus: int) -> Screening:
        """The best that the bus's sensors allow."""
        if kind == "exhaust-leak":
            has_co, has_no2 = (self._has(name)[bus] for name in ("co", "no2"))
            return self._gases["no2" if has_no2 and not has_co else "co"]
        if kind == "ventilation":
            return self._staleness if self._staleness.covers(bus) else self._excess
        return self._penetration if self._penetration.covers(bus) else self._inside

    def _has(self, name: str) -> Bools:
        """Which buses sent it."""
        return np.asarray((self.panel.daily(f"{name}_s") > 0).any(axis=1))

    def _witness(self, like: Screening, make: Callable[..., Indicator], *names: str) -> Comparison:
        """A second indicator, against the same sound buses."""
        if (like, make) not in self._witnesses:
            indicator, pool = make(self.panel, *names), like.comparison.pool
            self._witnesses[like, make] = Comparison(indicator, self.panel.routes, pool)
        return self._witnesses[like, make]

    def _why_not(self, bus: int, name: str) -> str:
        label = quantity(name).label
        latest = np.flatnonzero(self.panel.in_service[bus])[-FEWEST_DAYS:]
        flags = np.nan_to_num(self.panel.daily(f"{name}_flags")[bus, latest]).astype(int)
        seconds = self.panel.daily(f"{name}_s")[bus]
        for bit, doubt in DOUBTS.items():
            if (flags & bit).any():
                return f"Its {label} sensor {doubt}."
        if not (seconds > 0).any():
            return f"It has no {label} readings."
        if len(latest) < FEWEST_DAYS:
            return f"It has under {FEWEST_DAYS} service days."
        if not (seconds[latest] > 0).any():
            return f"Its {label} sensor has gone silent."
        return f"Too few of its latest {label} readings can be compared with other buses or days."

    @cached_property
    def _gases(self) -> dict[str, Screening]:
        gauges = (
            Gauge(name, indicators.gas(self.panel, name), quantity(name).label, quantity(name).unit)
            for name in ("co", "no2")
        )
        return {gauge.quantity: Screening(gauge, self.panel, self.pool) for gauge in gauges}

    @cached_property
    def _penetration(self) -> Screening:
        indicator = indicators.penetration(self.panel, self.pm)
        label = f"{quantity(self.pm).label} inside"
        gauge = Gauge(self.pm, indicator, label, "% of outside", lambda log: 100 * np.exp(log))
        return Screening(gauge, self.panel, self.pool)

    @cached_property
    def _inside(self) -> Screening:
        indicator, about = indicators.particles(self.panel, self.pm), quantity(self.pm)
        return Screening(
            Gauge(self.pm, indicator, about.label, about.unit, np.exp), self.panel, self.pool
        )

    @cached_property
    def _staleness(self) -> Screening:
        indicator = indicators.staleness(self.panel)
        gauge = Gauge(
            "co2", indicator, "Fresh air", "air changes an hour", lambda log: np.exp(-log)
        )
        return Screening(gauge, self.panel, self.pool)

    @cached_property
    def _excess(self) -> Screening:
        gauge = Gauge("co2", indicators.co2_excess(self.panel), "CO2", "ppm above outdoors", np.exp)
        return Screening(gauge, self.panel, self.pool)

    @cached_property
    def _offset(self) -> Screening:
        gauge = Gauge("co2", indicators.co2_offset(self.panel), "The CO2 sensor's offset", "ppm")
        return Screening(gauge, self.panel, self.pool)


def _contradicts(witness: Comparison, bus: int, shift: LevelShift) -> bool:
    """Whether an indicator that needs one sensor fewer has clearly not shifted."""
    own = witness.since(bus, shift.first)
    return own is not None and own.is_anchored and own.size / shift.size < AGREEING_SHARE
