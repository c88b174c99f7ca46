"""A simulated bus or roadside box: its readings, together with the truth behind them."""

import zlib
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from airsill.cabin.ventilation import Cabin
from airsill.core.arrays import Bools, Floats
from airsill.core.periods import Shift
from airsill.core.readings import Block
from airsill_sim.physics.city import Air, City
from airsill_sim.physics.duty import Duty
from airsill_sim.physics.instruments import TWIN, USUAL_SENSORS, Instruments
from airsill_sim.physics.journeys import Journey
from airsill_sim.physics.places import BusCabin, Kerb, Spell
from airsill_sim.physics.routes import ROUTES, Route

# A Monday, 00:00 UTC.
START = 1740960000.0

# The ignition is switched off this long before the power goes, or one period if that is longer.
SWITCHED_OFF_S = 30.0

Spells = Sequence[tuple[float, float] | Spell]


class Run(Struct, frozen=True):
    """A stretch of one device's time: a block per sensor, and the truth at each of `times`.

    `truth` has every measured name, free of noise and lag. For a bus it also has `air_changes`
    (per hour), the fan's share of them as `fan_air_changes`, and `outdoor_co2`, which hold until
    the next time. The truth goes on through the night, but there are readings only while the
    device is `powered`.
    """

    blocks: tuple[Block, ...]
    times: Floats
    truth: Air
    powered: Bools


class SimulatedDevice:
    """Use `bus` or `roadside` to make one."""

    def __init__(
        self,
        name: str,
        place: BusCabin | Kerb,
        seed: int,
        start: float,
        period_s: float,
        *,
        duty: Duty,
        ignition: bool = False,
        twins: bool = False,
    ) -> None:
        self.name = name
        self.place = place
        self.start = start
        self.period_s = period_s
        self.duty = duty
        self.ignition = ignition
        sensors = (*USUAL_SENSORS, TWIN) if twins else USUAL_SENSORS
        self.instruments = Instruments(generator(seed, name, "noise"), period_s, sensors)

    def run(self, seconds: float) -> Run:
        """The next `seconds`, in whole periods. Many short runs give what one long run gives."""
        steps = self.instruments.steps + np.arange(max(1, round(seconds / self.period_s)))
        times = self.start + self.period_s * steps.astype(np.float64)
        truth = self.place.air(times)
        powered = self.duty.powered(times)
        if self.ignition:
            staying_on = self.duty.powered(times + max(SWITCHED_OFF_S, self.period_s))
            truth["ignition"] = (powered & staying_on).astype(np.float64)
        blocks = tuple(map(self._while_powered, self.instruments.measure(times, truth)))
        return Run(blocks, times, truth, powered)

    def _while_powered(self, block: Block) -> Block:
        rows = self.duty.powered(block.times)
        return structs.replace(block, times=block.times[rows], values=block.values[rows])


def bus(
    name: str = "bus-1",
    *,
    seed: int = 0,
    start: float = START,
    period_s: float = 5.0,
    route: Route = ROUTES[0],
    cabin: Cabin | None = None,
    crowding: float = 1.0,
    crowds: Spells = (),
    leaks: Spells = (),
    smokes: Spells = (),
    filters: Spells = (),
    dampers: Spells = (),
    duty: Sequence[Shift] = (),
    ignition: bool = False,
    twins: bool = False,
) -> SimulatedDevice:
    """A bus, powered in the shifts of its `duty` or else always. One `seed` gives one weather.

    `crowding` scales the demand. During `crowds`, each a (start, end), the bus is full and
    recirculates its air; during `leaks` its exhaust enters the cabin, and during `smokes` the air
    outside is full of smoke. During `filters` its filter fails, and during `dampers` its damper
    is blocked. It may report its `ignition`, and with `twins` has two gas sensors.
    """
    city = City(seed, route.lon[0])
    rng = generator(seed, name, "journey")
    hours = Duty(duty)

    def packed(time: float) -> bool:
        return any(crowd[0] <= time < crowd[1] for crowd in crowds)

    place = BusCabin(
        Journey(route, city, rng, start, crowding, packed, hours),
        cabin or Cabin(),
        period_s,
        leaks=[Spell(*spell) for spell in leaks],
        smokes=[Spell(*spell) for spell in smokes],
        filters=[Spell(*spell) for spell in filters],
        dampers=[Spell(*spell) for spell in dampers],
    )
    return SimulatedDevice(
        name, place, seed, start, period_s, duty=hours, ignition=ignition, twins=twins
    )


def roadside(
    name: str = "roadside-1",
    *,
    seed: int = 0,
    start: float = START,
    period_s: float = 5.0,
    route: Route = ROUTES[0],
) -> SimulatedDevice:
    """A box at the kerb, somewhere along `route`."""
    rng = generator(seed, name, "kerb")
    metres = rng.uniform(0, route.metres[-1])
    lat, lon = (float(np.interp(metres, route.metres, axis)) for axis in (route.lat, route.lon))
    place = Kerb(City(seed, route.lon[0]), rng, lat, lon, period_s)
    return SimulatedDevice(name, place, seed, start, period_s, duty=Duty())


def generator(seed: int, *names: str) -> np.random.Generator:
    """Random numbers for one purpose, which no other device or purpose disturbs."""
    return np.random.default_rng([seed, *(zlib.crc32(name.encode()) for name in names)])
