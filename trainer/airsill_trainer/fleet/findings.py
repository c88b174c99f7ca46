"""Which fault a shift is, the evidence for it, and what could not be checked."""

import math
from collections.abc import Callable, Iterator
from datetime import date
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from airsill.core.arrays import Bools, Floats
from airsill.core.intervals import FAILED, INCONSISTENT, SATURATED, STUCK, UNRESPONSIVE
from airsill.core.quantities import quantity
from airsill_trainer.fleet import indicators
from airsill_trainer.fleet.comparison import FEWEST_DAYS, Comparison, Shift, shifts
from airsill_trainer.fleet.indicators import Indicator
from airsill_trainer.fleet.panel import Panel
from airsill_trainer.fleet.statistics import mean
from airsill_trainer.formatting import number

Kind = Literal["exhaust-leak", "filter", "ventilation", "sensor-drift"]
# The gravest first.
KINDS: tuple[Kind, ...] = ("exhaust-leak", "ventilation", "filter", "sensor-drift")
CHECKS = KINDS[:3]
ADVICE = {
    "exhaust-leak": "Before its next duty, check the exhaust, the heater and the engine bay's "
    "seals with a hand-held gas meter. If that finds nothing, zero the sensor.",
    "filter": "Check the cabin filter for tears, gaps and a wrong fit, and replace it.",
    "ventilation": "Check the fresh-air damper, the intake and the fans, and that the controls "
    "are not left on recirculation.",
    "sensor-drift": "Compare the sensor with a sound one in the same air, then calibrate or "
    "replace it. If both agree, the air has changed: check the bus.",
}
DOUBTS = {
    STUCK: "is stuck",
    SATURATED: "is at the top of its range",
    UNRESPONSIVE: "does not answer to the passengers",
    INCONSISTENT: "disagrees with the finer fraction",
    FAILED: "sends error codes",
}
# A second indicator agrees if it has shifted by this share of the first.
AGREEING_SHARE = 1 / 3
# A sensor's offset shows in full where a leak does not: in the cleanest air, and when parked.
OFFSET_SHARE = 0.7
# No filter takes out so much more than the others on the fleet.
TOO_CLEAN = math.log(4)
SAME_ONSET_DAYS = 1


class Trace(Struct, frozen=True):
    """What was measured on each of the panel's days, and what was expected, for a plot."""

    label: str
    unit: str
    measured: Floats
    expected: Floats


class FleetFinding(Struct, frozen=True):
    """`quantity` is the sensor's that shows it."""

    device: str
    kind: Kind
    since: date
    evidence: str
    advice: str
    quantity: str
    trace: Trace


class Unchecked(Struct, frozen=True):
    """A check that could not be made, or only `partly`."""

    device: str
    kind: Kind
    reason: str
    partly: bool = False


class Gauge(Struct, frozen=True):
    """An indicator of one sensor's `quantity`, and how to show its values."""

    quantity: str
    indicator: Indicator
    label: str
    unit: str
    shown: Callable[[Floats], Floats] = np.asarray


class Screening:
    """One gauge's shifts: up, and `down` for a sensor that may read low."""

    def __init__(self, gauge: Gauge, panel: Panel, pool: Bools) -> None:
        self.gauge = gauge
        self.panel = panel
        self.comparison, self.up = shifts(gauge.indicator, panel.routes, pool)
        self.down = self._down()
        # A sensor that reads low must not make the others look high.
        if self.down:
            without = pool.copy()
            for bus, shift in self.down.items():
                without[bus, self.comparison.creeping_since(bus) or shift.first :] = False
            self.comparison, self.up = shifts(gauge.indicator, panel.routes, without)
            self.down = self._down()

    def _down(self) -> dict[int, Shift]:
        found = {bus: self.comparison.strongest(bus, -1) for bus in range(self.panel.shape[0])}
        return {bus: shift for bus, shift in found.items() if shift and bus not in self.up}

    def covers(self, bus: int) -> bool:
        """Whether it has enough days of the bus, up to its latest in service."""
        days = self.comparison.usable_days(bus)
        served = np.flatnonzero(self.panel.in_service[bus])
        return len(days) >= FEWEST_DAYS and days[-1] >= served[-FEWEST_DAYS:][0]

    def finding(self, bus: int, shift: Shift, kind: Kind, *remarks: str) -> FleetFinding:
        comparison, gauge = self.comparison, self.gauge
        measured, excess = comparison.measured[bus], comparison.excess[bus]
        creeping = comparison.creeping_since(bus)
        if creeping is not None and creeping < shift.first:
            shift = comparison.since(bus, creeping) or shift
        expected = measured - excess + (mean(excess[shift.first :]) - shift.size)
        # A value that still moves is given as it is now.
        days = comparison.usable_days(bus)[-(shift.days if creeping is None else FEWEST_DAYS) :]
        found, usual = (
            _amount(gauge.shown(mean(one[days])), gauge.unit) for one in (measured, expected)
        )
        sentences = [
            f"{gauge.label} was {found} in its last {len(days)} service days, where {usual} was "
            f"expected from {self._basis(bus, shift)}.",
            "The gap has grown day by day." if creeping is not None else "",
            *remarks,
        ]
        if shift.first <= comparison.usable_days(bus)[0]:
            sentences.append("It shows from the first day that can be compared, and may be older.")
        return FleetFinding(
            device=self.panel.devices[bus],
            kind=kind,
            since=self.panel.days[shift.first].date(),
            evidence=" ".join(filter(None, sentences)),
            advice=ADVICE[kind],
            quantity=gauge.quantity,
            trace=Trace(gauge.label, gauge.unit, gauge.shown(measured), gauge.shown(expected)),
        )

    def _basis(self, bus: int, shift: Shift) -> str:
        past = f"its own {shift.past_days} days before" if shift.past_days > 1 else ""
        others = "the other buses at the same hours" if self.panel.shape[0] > 1 else ""
        if others and self.comparison.has_peers[bus]:
            others += ", allowing for its route"
        return " and ".join(filter(None, (past, others))) or "its first day"


class Diagnosis:
    """Every check of every bus. `changed` marks the days after work that `--changes` lists."""

    def __init__(self, panel: Panel, changed: Bools) -> None:
        self.panel = panel
        self.changed = changed
        # Buses that were improved must not make the rest look faulty.
        enough = (panel.in_service & ~changed).sum(axis=0) >= 2
        self.pool = ~(changed & enough)
        self.buses = range(panel.shape[0])
        sensors = {
            name: (panel.daily(f"{name}_s") > 0).any(axis=1).sum()
            for name in ("pm25", "pm10", "pm1")
        }
        self.pm = max(sensors, key=sensors.__getitem__)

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
            floor = self._against(indicators.gas_floor(self.panel, name), screening).since(
                bus, shift.first
            )
            if floor and floor.size >= OFFSET_SHARE * shift.size:
                remark = "Each day's lowest reading has risen as much, which a leak would not do."
                return screening.finding(bus, shift, "sensor-drift", remark)
        return screening.finding(bus, shift, "exhaust-leak")

    def _parked_share(self, bus: int, name: str, shift: Shift) -> float:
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

    def _is_stale(self, bus: int, shift: Shift, screening: Screening) -> bool:
        """Whether neither an offset of the sensor, nor the load or its counter, explains it."""
        is_counted = screening is self._staleness
        swing = indicators.co2_swing(self.panel, per_passenger=is_counted)
        swung = self._against(swing, screening).since(bus, shift.first)
        if swung and swung.size < AGREEING_SHARE * shift.size:
            return False
        if is_counted:
            return not _contradicts(
                self._against(self._excess.gauge.indicator, screening), bus, shift
            )
        if shift.is_anchored:
            return True
        lingering = indicators.co2_lingering(self.panel)
        slower = self._against(lingering, screening).since(bus, shift.first)
        return slower is not None and slower.size >= lingering.least

    def _particles(self, bus: int) -> FleetFinding | None:
        screening = self._screening("filter", bus)
        shift = screening.up.get(bus) or screening.down.get(bus)
        if shift is None:
            return None
        if screening is self._penetration:
            inside = self._against(self._inside.gauge.indicator, screening)
            if _contradicts(inside, bus, shift):
                remark = "The level inside is as usual, so it is the outside sensor that has moved."
                found = screening.finding(bus, shift, "sensor-drift", remark)
                return structs.replace(found, quantity=f"outdoor_{self.pm}")
        if screening.comparison.creeping_since(bus) is not None:
            return screening.finding(bus, shift, "sensor-drift")
        if shift.size > 0:
            is_open = screening is self._inside and not shift.is_anchored
            remark = "Its route is not known, and a dirtier one would look the same." * is_open
            return screening.finding(bus, shift, "filter", remark)
        if shift.size < -TOO_CLEAN and not self.changed[bus, -1]:
            return screening.finding(bus, shift, "sensor-drift")
        return None

    def _screening(self, kind: Kind, bus: int) -> Screening:
        """The best that the bus's sensors allow."""
        choices = {
            "exhaust-leak": (self._gases["co"], self._gases["no2"]),
            "ventilation": (self._staleness, self._excess),
            "filter": (self._penetration, self._inside),
        }[kind]
        has_co = (self.panel.daily("co_s")[bus] > 0).any()
        if kind == "exhaust-leak" and has_co:
            return choices[0]
        return next((one for one in choices if one.covers(bus)), choices[0])

    def _against(self, indicator: Indicator, like: Screening) -> Comparison:
        return Comparison(indicator, self.panel.routes, like.comparison.pool)

    def _why_not(self, bus: int, name: str) -> str:
        label = quantity(name).label
        latest = np.flatnonzero(self.panel.in_service[bus])[-FEWEST_DAYS:]
        flags = np.nan_to_num(self.panel.daily(f"{name}_flags")[bus, latest]).astype(int)
        seconds = self.panel.daily(f"{name}_s")[bus]
        for bit, doubt in DOUBTS.items():
            if len(flags) and (flags & bit).all():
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


def _contradicts(witness: Comparison, bus: int, shift: Shift) -> bool:
    """Whether an indicator that needs one sensor fewer has clearly not shifted."""
    own = witness.since(bus, shift.first)
    return own is not None and own.is_anchored and own.size / shift.size < AGREEING_SHARE


def _amount(value: Floats, unit: str) -> str:
    return f"{number(float(value), 2)} {unit}"
