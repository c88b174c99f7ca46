"""Many simulated devices as one stream of readings."""

import math
from collections.abc import Iterator

from msgspec import Struct

from airsill.core.periods import Shift
from airsill.core.readings import Block
from airsill.errors import InputError
from airsill_sim.controller import Controllers
from airsill_sim.faults import IN_MEANS, IN_THE_AIR, Fault, drifted, inject
from airsill_sim.firmware import FIRMWARE, fit
from airsill_sim.physics.devices import START, SimulatedDevice, bus, generator, roadside
from airsill_sim.physics.instruments import TWIN
from airsill_sim.physics.places import BusCabin, Spell
from airsill_sim.physics.routes import ROUTES, Route
from airsill_sim.samples import SimulatedReading, merge, samples

# Each device holds only this many periods at a time, so memory does not grow with the run.
STRETCH_PERIODS = 90
# A bus that obeys the ventilation demand looks at it so often.
OBEYING_S = 10.0


class Fleet(Struct, frozen=True, kw_only=True):
    """Devices bus-1, bus-2, ... and roadside-1, ... They take routes and payloads in turn.

    Buses are powered in the daily shifts of `duty`, in UTC, or else always. They report their
    `ignition` if asked, and with `twins` have a second gas sensor. With `controllers` they obey
    the ventilation demand.
    """

    buses: int = 1
    boxes: int = 0
    seed: int = 0
    start: float = START
    seconds: float = math.inf
    period_s: float = 5.0
    crowding: float = 1.0
    routes: tuple[Route, ...] = ROUTES
    payloads: tuple[str, ...] = ("native",)
    faults: tuple[Fault, ...] = ()
    duty: tuple[Shift, ...] = ()
    ignition: bool = False
    twins: bool = False
    controllers: Controllers | None = None

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError("The fleet is empty. Give --buses or --roadside a number above 0.")
        if unknown := set(self.payloads) - {"native", *FIRMWARE}:
            raise InputError(
                f'--payloads: "{min(unknown)}" is not known. Use: native, {", ".join(FIRMWARE)}.'
            )
        if self.twins and self.payloads != ("native",):
            raise InputError(
                "No firmware carries two gas sensors. Leave out --twins or --payloads."
            )
        for fault in self.faults:
            if fault.sensor == TWIN and not self.twins:
                raise InputError(f"--fault {fault.kind}: no bus has a {TWIN}. Add --twins.")
            buses_only = fault.kind in IN_THE_AIR or fault.sensor == TWIN
            candidates = self.names[: self.buses] if buses_only else self.names
            if not any(map(fault.applies_to, candidates)):
                raise InputError(
                    f'--fault {fault.kind}: no device that it can hit is named "{fault.device}". '
                    "Names run bus-1, bus-2, ... and roadside-1, ..."
                )
            if fault.after_s >= self.seconds:
                raise InputError(
                    f"--fault {fault.kind} would start after the run has ended. "
                    "Give it an earlier start, such as after=0s."
                )

    @property
    def names(self) -> list[str]:
        counts = {"bus": self.buses, "roadside": self.boxes}
        return [f"{kind}-{n + 1}" for kind, count in counts.items() for n in range(count)]

    def devices(self) -> Iterator[SimulatedDevice]:
        for index, name in enumerate(self.names):
            route = self.routes[index % len(self.routes)]
            if index >= self.buses:
                yield roadside(
                    name, seed=self.seed, start=self.start, period_s=self.period_s, route=route
                )
                continue
            yield bus(
                name,
                seed=self.seed,
                start=self.start,
                period_s=self.period_s,
                route=route,
                crowding=self.crowding,
                crowds=self._spells(name, "crowd"),
                leaks=self._spells(name, "leak", "slow-leak"),
                smokes=self._spells(name, "smoke"),
                filters=self._spells(name, "filter"),
                dampers=self._spells(name, "damper"),
                duty=self.duty,
                ignition=self.ignition,
                twins=self.twins,
            )

    def samples(self, stretch_periods: int = STRETCH_PERIODS) -> Iterator[SimulatedReading]:
        """Every reading in the order of sending. Devices send in turn, not in one burst.

        Longer stretches give the same readings sooner, and take more memory.
        """
        stretch_s = stretch_periods * self.period_s
        turn_s = self.period_s / len(self.names)
        return merge(
            self._stream(
                device, self.payloads[index % len(self.payloads)], index * turn_s, stretch_s
            )
            for index, device in enumerate(self.devices())
        )

    def stretches(self, device: SimulatedDevice, stretch_s: float) -> Iterator[tuple[Block, ...]]:
        """The device's readings for the whole run, with no fault of reporting but drift."""
        done, place, controllers = 0.0, device.place, self.controllers
        while done < self.seconds:
            if controllers and device.name in controllers.buses and isinstance(place, BusCabin):
                stretch_s = math.ceil(OBEYING_S / self.period_s) * self.period_s
                place.obey(controllers.demand(device.name))
            blocks = device.run(min(stretch_s, self.seconds - done)).blocks
            for fault in self.faults:
                if fault.kind == "drift" and fault.applies_to(device.name):
                    blocks = tuple(drifted(fault, block, self.start) for block in blocks)
            yield blocks
            done += stretch_s

    def _spells(self, device: str, *kinds: str) -> list[Spell]:
        faults = (f for f in self.faults if f.kind in kinds and f.applies_to(device))
        return [fault.spell(self.start) for fault in faults]

    def _stream(
        self, device: SimulatedDevice, payload: str, delay_s: float, stretch_s: float
    ) -> Iterator[SimulatedReading]:
        stretches = self.stretches(device, stretch_s)
        stream: Iterator[SimulatedReading] = (
            sample for blocks in stretches for sample in samples(device.name, blocks, delay_s)
        )
        if payload != "native":
            stream = fit(payload, stream)
        for index, fault in enumerate(self.faults):
            if fault.kind not in IN_MEANS and fault.applies_to(device.name):
                rng = generator(self.seed, device.name, f"fault {index}")
                stream = inject(fault, stream, self.start, rng)
        return stream
