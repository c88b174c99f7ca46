"""One indicator of the whole fleet, screened for shifts, and a shift put into words."""

from collections.abc import Callable
from datetime import date
from typing import Literal

import numpy as np
from msgspec import Struct

from airsill.core.arrays import Bools, Floats
from airsill_trainer.fleet.comparison import FEWEST_DAYS, LevelShift, shifts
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
                creeping = self.comparison.creeping_since(bus)
                without[bus, shift.first if creeping is None else creeping :] = False
            self.comparison, self.up = shifts(gauge.indicator, panel.routes, without)
            self.down = self._down()

    def _down(self) -> dict[int, LevelShift]:
        found = {bus: self.comparison.strongest(bus, -1) for bus in range(self.panel.shape[0])}
        return {bus: shift for bus, shift in found.items() if shift and bus not in self.up}

    def covers(self, bus: int) -> bool:
        """Whether it has enough days of the bus, up to its latest in service."""
        days = self.comparison.usable_days(bus)
        served = np.flatnonzero(self.panel.in_service[bus])
        return len(days) >= FEWEST_DAYS and days[-1] >= served[-FEWEST_DAYS:][0]

    def finding(self, bus: int, shift: LevelShift, kind: Kind, *remarks: str) -> FleetFinding:
        comparison, gauge = self.comparison, self.gauge
        measured, excess = comparison.measured[bus], comparison.excess[bus]
        creeping = comparison.creeping_since(bus)
        if creeping is not None and creeping < shift.first:
            shift = comparison.since(bus, creeping) or shift
        expected = measured - excess + (mean(excess[shift.first :]) - shift.size)
        # A value that still moves is given as it is now.
        days = comparison.usable_days(bus)[-(shift.days if creeping is None else FEWEST_DAYS) :]
        found, usual = (
            number(float(gauge.shown(mean(one[days]))), 2) for one in (measured, expected)
        )
        sentences = [
            f"{gauge.label} was {found} {gauge.unit} in its last {len(days)} service days, "
            f"where {usual} was expected from {self._basis(bus, shift)}.",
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

    def _basis(self, bus: int, shift: LevelShift) -> str:
        past = f"its own {shift.past_days} days before" if shift.past_days > 1 else ""
        others = "the other buses at the same hours" if self.panel.shape[0] > 1 else ""
        if others and self.comparison.has_peers[bus]:
            others += ", allowing for its route"
        return " and ".join(filter(None, (past, others))) or "its first day"
