"""An engine with every kind of state in it, and a way to see all that it holds."""

import tomllib

import msgspec
import numpy as np
import pytest
from msgspec import structs

from airsill.agent.onnx import load_bundle
from airsill.cabin.airing import Airing
from airsill.cabin.service import Service, Standstill
from airsill.core.readings import Message
from airsill.models.manifest import ErrorCorrection
from airsill.models.runner import ModelSlot
from released import busy
from rig import T0, Rig


@pytest.fixture(scope="session")
def busy_rig():
    """Makes a rig that has run the busy bus until `end_s`, with some misbehaving sensors."""
    model = load_bundle(busy.BUNDLE)
    # With a correction, so that its steps hold all that steps can.
    correction = ErrorCorrection(logged=True, memory=30, share=0.8, fade=0.9, limit=1, width=0.1)
    model.manifest = structs.replace(model.manifest, correction=correction)
    table = tomllib.loads(busy.SETTINGS.format(influx="", hook=""))
    weather = {"topic": "sensors/+/weather", "shared": True}

    def run(rig, first_s, end_s):
        for second in range(first_s, end_s, busy.PERIOD_S):
            rig.now = busy.START + second
            stuck = rig.message(rig.now - T0, sensor="stuck", so2=40 if second else 39)
            rig.pipeline.feed([stuck, *(Message(*sent, rig.now) for sent in busy.messages(second))])
        rig.feed([], listening=True)

    def make(end_s=busy.CUT_S):
        rig = Rig(
            guidelines=table["guidelines"], interval="1min", sensors=[*table["sensors"], weather]
        )
        rig.models = [ModelSlot("bundle", model=model)]
        rig.start()
        run(rig, 0, 600)
        run(rig.collect(), 600, 1200)
        # As if the store had evicted the first intervals.
        del rig.collect().pieces["bus"][0]
        rig.restart()
        run(rig, 1200, end_s)
        now = rig.now - T0
        # A backlog is under way, and is in the middle of an exceedance.
        old = [rig.message(now - 3 * 86400 + s, sensor="late", co=300) for s in range(0, 200, 20)]
        rig.feed([rig.message(now, sensor="late", rh=40, serial="A7", route="12"), *old])
        rig.collect().feed([])
        rig.pipeline.feed(
            [
                rig.message(now, device="city", sensor="weather", stamped=False, wind_speed=3),
                *(rig.message(now, sensor="stopped", rh=rh) for rh in (40, 41)),
                *(rig.message(now - back_s, sensor="backlog", rh=40) for back_s in (0, 900)),
                rig.message(now + 90_000, sensor="ahead", rh=40),
            ]
        )
        # No one vehicle is switched off, parked and found elsewhere within two hours of driving.
        night = busy.START - 9000.0, busy.START - 6000.0
        rig.engine._devices["bus"]._monitor.state.service = Service(
            [night], [night], Standstill(night[0], 41.6, -83.5), [night[0]]
        )
        rig.engine._devices["bus"]._monitor.state.airings = {"co2": [Airing(night[1], 80.0, 2.0)]}
        return rig

    return make


@pytest.fixture(scope="session")
def contents():
    """Every plain value that an object holds, however deep, by its path."""

    def walk(thing, path):
        if isinstance(thing, np.ndarray):
            thing = thing.tolist() if thing.ndim == 1 else hash(thing.tobytes())
        if isinstance(thing, set):
            thing = sorted(thing)
        if isinstance(thing, dict) and not all(isinstance(key, str) for key in thing):
            thing = list(thing.items())
        if isinstance(thing, msgspec.Struct):
            thing = msgspec.structs.asdict(thing)
        elif type(thing).__module__.startswith("airsill.") and not isinstance(thing, tuple):
            thing = vars(thing)
        if isinstance(thing, list | tuple):
            thing = dict(enumerate(thing))
        if isinstance(thing, dict):
            for key, part in thing.items():
                yield from walk(part, f"{path}.{key}")
        elif isinstance(thing, float | int | str | None):
            yield path, "NaN" if thing != thing else thing

    return lambda thing: dict(walk(thing, ""))
