"""What the ventilation demand does to simulated buses: python benchmarks/ventilation.py [BUSES]

Each bus drives the same day three times: on its own fan schedule, with the fan at full fresh air
throughout, and obeying the real engine. No HVAC unit was tried. The rule's levels were chosen on
seeds 0 to 11 on the routes east and south, and eased once after seeds 1000 to 1011 on the other
two. This takes those two routes, with new seeds.
"""

import sys
from collections import Counter

import numpy as np

from airsill import Engine, Reading
from airsill.cabin.demand import Demand
from airsill.core.time import DAY_S, HOUR_S
from airsill_sim.physics.devices import START, bus
from airsill_sim.physics.places import FULL_FAN_PER_H
from airsill_sim.physics.routes import ROUTES
from airsill_sim.samples import samples

FIRST_SEED = 2000
STEP_S = 10.0
DAY_HOURS = 14
LIMIT_PPM = 2500
FULL = Demand("fresh", FULL_FAN_PER_H, "always")
# The other sensors have no say in the demand, and would only slow this down.
SENT = {"co2", "co", "pm25", "outdoor_pm25", "passengers", "speed"}


def drive(device, hours, follow):
    """Totals of the true air. `follow` turns the engine's demand into what the fan does."""
    engine, totals, demand = Engine(), Counter(), None
    for _ in range(round(hours * HOUR_S / STEP_S)):
        device.place.obey(demand and follow(demand))
        run = device.run(STEP_S)
        for sample in samples(device.name, run.blocks):
            if values := {name: value for name, value in sample.values.items() if name in SENT}:
                engine.add(Reading(device.name, sample.sensor, sample.time, values))
        totals.update(totalled(run))
        for change in engine.tick(run.times[-1]).demands:
            totals["changes"] += bool(demand and demand.mode != change.demand.mode)
            demand = change.demand
    return totals


def fixed(device, hours, demand):
    device.place.obey(demand)
    return Counter(totalled(device.run(hours * HOUR_S)))


def totalled(run):
    truth, hours = run.truth, STEP_S / 2 / HOUR_S
    series = {name: truth[name] for name in ("pm25", "no2", "fan_air_changes", "air_changes")}
    series |= {"hours": np.ones(len(run.times)), "above": truth["co2"] > LIMIT_PPM}
    return {name: float(values.sum()) * hours for name, values in series.items()}


def by_mode(demand):
    return FULL if demand.mode == "fresh" else demand


def compare(make, hours=DAY_HOURS, follow=lambda demand: demand):
    """The totals of one bus: on its own schedule, with fresh air always, and obeying."""
    return fixed(make(), hours, None), fixed(make(), hours, FULL), drive(make(), hours, follow)


def maker(number, smoke=False, **options):
    """Weekdays from 06:00, spread over the seasons."""
    start = START + (35 * number + number % 5) * DAY_S + 6 * HOUR_S
    smokes = [(start + 4 * HOUR_S, start + 8 * HOUR_S, 0.5)] if smoke else []
    route, seed = ROUTES[2 + number % 2], FIRST_SEED + number
    return lambda: bus(
        seed=seed, start=start, period_s=STEP_S / 2, route=route, smokes=smokes, **options
    )


def row(name, days):
    own, fresh, obeying = (sum(column, Counter()) for column in zip(*days, strict=True))
    names = ("pm25", "no2", "fan_air_changes", "air_changes")
    shares = " | ".join(f"{100 * obeying[one] / fresh[one]:.1f} %" for one in names)
    above = f"{60 * own['above']:.0f} | {60 * obeying['above']:.0f}"
    changes = obeying["changes"] / obeying["hours"]
    each = [day[2]["pm25"] / day[1]["pm25"] for day in days]
    spread = f"{100 * min(each):.1f} to {100 * max(each):.1f} %"
    print(f"| {name} | {len(days)} | {above} | {shares} | {changes:.1f} | {spread} |", flush=True)


def main(buses=12):
    print(f"Simulated days of {DAY_HOURS} hours. Shares are of those with fresh air always.\n")
    print(
        "| Case | Days | Minutes above 2,500 ppm, own schedule | Obeying | PM2.5 | NO2 "
        "| Air through the fan | With doors and leaks | Mode changes an hour | PM2.5 by day |"
    )
    print("|---" + "|--:" * 9 + "|", flush=True)
    few = range(max(buses // 3, 1))
    row("Usual", [compare(maker(n)) for n in range(buses)])
    row("Following only `mode`", [compare(maker(n), follow=by_mode) for n in few])
    row("Half as many riders again", [compare(maker(n, crowding=1.5)) for n in few])
    row("Four hours of smoke", [compare(maker(n, smoke=True)) for n in few])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
