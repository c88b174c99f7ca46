"""Faults to inject into a fleet."""

import heapq
import math
from collections.abc import Iterator
from fnmatch import fnmatchcase

import numpy as np
from msgspec import Struct, structs

from airsill.core.quantities import quantity
from airsill.core.readings import Block
from airsill.core.time import DAY_S, parse_duration
from airsill.errors import InputError
from airsill_sim.firmware import FIRMWARE
from airsill_sim.physics.instruments import CHANNELS, SENSORS
from airsill_sim.physics.places import SLOW_LEAK, Spell
from airsill_sim.samples import SimulatedReading

# These change the air itself. The others change only what is reported of it.
IN_THE_AIR = ("leak", "slow-leak", "smoke", "crowd", "filter", "damper")
# A history of means can hold these.
IN_MEANS = (*IN_THE_AIR, "drift")
# These last until they are repaired.
LASTING = ("filter", "damper", "drift")
OF_MESSAGES = ("dropout", "duplicate", "reorder", "clock")
POLLUTANTS = tuple(name for name in CHANNELS if quantity(name).pollutant)
# In stored units: enough to take ordinary air below zero, but not to an impossible value.
OFFSETS = {"co": -3.0, "no": -45.0, "no2": -35.0, "so2": -15.0}
# In stored units a day.
DRIFTS = {"co2": 30.0, "co": 0.35, "no2": 7.0, "pm25": 1.0}
# The faults of values, and the quantities that each can hit.
OF_VALUES = {
    "stuck": POLLUTANTS,
    "blips": POLLUTANTS,
    "zero": POLLUTANTS,
    "saturated": POLLUTANTS,
    "error-code": POLLUTANTS,
    "deaf": ("co2",),
    "negative": tuple(OFFSETS),
    "drift": tuple(DRIFTS),
    "jitter": ("speed",),
}
KINDS = (*OF_MESSAGES, *OF_VALUES, *IN_THE_AIR)
SCALABLE = ("leak", "slow-leak", "smoke", "negative", *LASTING)

BLIP_SHARE = 0.005
ERROR_CODE = 65535.0
DEAF_PPM, DEAF_NOISE_PPM = 430.0, 3.0
JITTER_M_S = 1.5


class Fault(Struct, frozen=True):
    """Hits `share` of the matching messages, from `after_s` into the run, for `lasting_s`.

    `by_s` is the error of a wrong clock, or the longest delay of a reordered message. A `quantity`
    narrows a dropout or a fault of values to that field. `strength` scales a source or an offset.
    """

    kind: str
    device: str = "*"
    sensor: str = "*"
    after_s: float = 600.0
    lasting_s: float = 1800.0
    share: float = 1.0
    by_s: float = 60.0
    quantity: str = "*"
    strength: float = 1.0

    def applies_to(self, device: str) -> bool:
        return fnmatchcase(device, self.device)

    def spell(self, start: float) -> Spell:
        """Its time in a run from `start`. A slow leak is a weak spell of a leak."""
        begin = start + self.after_s
        strength = self.strength * (SLOW_LEAK if self.kind == "slow-leak" else 1)
        return Spell(begin, begin + self.lasting_s, strength)


def parse_fault(text: str) -> Fault:
    """A fault written like "stuck,device=bus-1,sensor=gas,after=1h,for=3h"."""
    kind, *settings = (part.strip() for part in text.split(","))
    given = {"device": "*", "sensor": "*", "after": "10min", "for": "30min", "share": "1"}
    given["by"] = "-9h" if kind == "clock" else "1min"
    given["for"] = "3660d" if kind in LASTING else given["for"]
    given |= {"quantity": "*", "strength": "1"}
    try:
        if kind not in KINDS:
            raise InputError(f"Start with one of: {', '.join(KINDS)}.")
        for key, _, value in (setting.partition("=") for setting in settings):
            if key not in given:
                raise InputError(f'"{key}" is not a setting. Use: {", ".join(given)}.')
            given[key] = value
        if given["sensor"] not in ("*", *SENSORS, *FIRMWARE):
            raise InputError(f"The sensors are: {', '.join(SENSORS)}, or a preset's name.")
        _check_quantity(kind, given["sensor"], given["quantity"])
        share = _number("share", given["share"], highest=1)
        strength = _number("strength", given["strength"], highest=10)
        if strength != 1 and kind not in SCALABLE:
            raise InputError(f"Only these have a strength: {', '.join(SCALABLE)}.")
        by_s = parse_duration(given["by"].lstrip("+-")) * (-1 if given["by"][0] == "-" else 1)
        after_s = parse_duration(given["after"])
        lasting_s = parse_duration(given["for"])
    except InputError as error:
        raise InputError(f'--fault "{text}": {error}') from None
    return Fault(
        kind,
        device=given["device"],
        sensor=given["sensor"],
        after_s=after_s,
        lasting_s=lasting_s,
        share=share,
        by_s=by_s,
        quantity=given["quantity"],
        strength=strength,
    )


def _number(setting: str, text: str, highest: float) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > highest:
        raise InputError(f"The {setting} is a number from 0 to {highest}.")
    return float(text)


def _check_quantity(kind: str, sensor: str, name: str) -> None:
    if name == "*":
        return
    if kind != "dropout" and kind not in OF_VALUES:
        raise InputError(f"Only these take a quantity: dropout, {', '.join(OF_VALUES)}.")
    carried = FIRMWARE[sensor].carries if sensor in FIRMWARE else SENSORS.get(sensor, CHANNELS)
    possible = [one for one in OF_VALUES.get(kind, CHANNELS) if one in carried]
    if name not in possible:
        raise InputError(f"The quantities that it can hit there: {', '.join(possible) or 'none'}.")


def drifted(fault: Fault, block: Block, start: float) -> Block:
    """The block with an offset that grows from the fault's start, and is gone at its end."""
    begin, end, strength = fault.spell(start)
    days = np.where(block.times < end, np.maximum(block.times - begin, 0), 0) / DAY_S
    values = block.values.copy()
    for column, name in enumerate(block.names):
        if name in DRIFTS and fault.quantity in ("*", name) and fault.sensor in ("*", block.sensor):
            values[:, column] += (strength * DRIFTS[name] * days).round(CHANNELS[name].decimals)
    return structs.replace(block, values=values)


def inject(
    fault: Fault, stream: Iterator[SimulatedReading], start: float, rng: np.random.Generator
) -> Iterator[SimulatedReading]:
    """One device's `stream` with the fault in it, still in the order of sending."""
    begin, end, _ = fault.spell(start)
    frozen: dict[tuple[str, str], float] = {}
    waiting: list[tuple[float, int, SimulatedReading]] = []
    for order, sample in enumerate(stream):
        matches = begin <= sample.sent < end and fault.sensor in ("*", sample.sensor)
        hit = matches and rng.random() < fault.share
        if not hit and not waiting:
            yield sample
            continue
        for result in _spoil(fault, sample, frozen, rng) if hit else [sample]:
            heapq.heappush(waiting, (result.sent, order, result))
        while waiting and waiting[0][0] <= sample.sent:
            yield heapq.heappop(waiting)[2]
    yield from (sample for *_, sample in sorted(waiting))


def _spoil(
    fault: Fault,
    sample: SimulatedReading,
    frozen: dict[tuple[str, str], float],
    rng: np.random.Generator,
) -> list[SimulatedReading]:
    """What is sent in place of `sample`. `frozen` keeps each sensor's first values in the fault."""
    hit = [name for name in sample.values if fault.quantity in ("*", name)]
    match fault.kind:
        case "dropout":
            rest = {name: value for name, value in sample.values.items() if name not in hit}
            # A firmware's payload has a fixed form, so it is lost whole.
            lost = not rest or (hit and sample.sensor in FIRMWARE)
            return [] if lost else [sample._replace(values=rest)]
        case "duplicate":
            return [sample, sample]
        case "reorder":
            return [sample._replace(sent=sample.sent + rng.uniform(0, abs(fault.by_s)))]
        case "clock":
            return [sample._replace(time=sample.time + fault.by_s)]
    values = dict(sample.values)
    for name in hit:
        if name in OF_VALUES[fault.kind]:
            first = frozen.setdefault((sample.sensor, name), values[name])
            values[name] = _misread(fault, name, values[name], first, rng)
    return [sample._replace(values=values)]


def _misread(
    fault: Fault, name: str, value: float, first: float, rng: np.random.Generator
) -> float:
    channel = CHANNELS[name]
    match fault.kind:
        case "stuck":
            return first
        case "blips":
            if rng.random() >= BLIP_SHARE:
                return first
            step = max(0.2 * abs(first), math.pow(10, -channel.decimals))
            return round(first + step * (1 if rng.random() < 0.5 else -1), channel.decimals)
        case "zero":
            return 0.0
        case "saturated":
            return channel.full_scale
        case "error-code":
            return ERROR_CODE
        case "deaf":
            return round(rng.normal(DEAF_PPM, DEAF_NOISE_PPM), channel.decimals)
        case "negative":
            return round(value + fault.strength * OFFSETS[name], channel.decimals)
        case _:
            return value or round(rng.uniform(0, JITTER_M_S), channel.decimals)
