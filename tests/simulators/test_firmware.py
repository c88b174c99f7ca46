from types import SimpleNamespace

import numpy as np
import pytest

from airsill.agent.pipeline import Pipeline
from airsill.agent.refusals import Refusals
from airsill.config import Mqtt, Settings
from airsill.core.periods import parse_shifts
from airsill.core.readings import Message
from airsill.core.resample import join
from airsill.ingest.sensor_config import SensorConfig, preset_names
from airsill_sim.faults import Fault
from airsill_sim.firmware import FIRMWARE, posts
from airsill_sim.fleet import Fleet
from airsill_sim.physics.devices import START

PRESETS = tuple(FIRMWARE)
HSL_NAMES = {f"0001-{n:05}": f"bus-{n}" for n in range(1, len(PRESETS) + 1)}
BEGIN, END = START + 7 * 3600, START + 8.25 * 3600
# What each format's own resolution loses: whole km/h, or values cut to whole numbers.
RESOLUTION = {
    ("owntracks", "speed"): 0.14,
    ("enviroplus", "temperature"): 1,
    ("enviroplus", "rh"): 1,
}


def monitored(payloads):
    """Each device's intervals and results, and all alerts, for a crowded fleet with leaks."""
    faults = (Fault("crowd", after_s=0, lasting_s=9000), Fault("leak"))
    fleet = Fleet(
        buses=len(PRESETS), start=BEGIN, seconds=END - BEGIN, payloads=payloads, faults=faults
    )
    sources = tuple(SensorConfig(preset=name, devices=HSL_NAMES) for name in PRESETS)
    settings = Settings(
        mqtt=Mqtt(url="mqtt://127.0.0.1"), guidelines=("niosh", "bus-co2", "who"), sensors=sources
    )
    pipeline = Pipeline(settings.decoder(), settings.engine(settings.limits()), (), Refusals())
    pipeline.feed([Message(p.topic, p.payload, s.time) for s in fleet.samples() for p in posts(s)])
    pipeline.flush(END, listening=True)
    history = pipeline.take_unsaved().history
    assert pipeline.counts["used"] == pipeline.counts["received"]
    air = {
        name: join(piece.intervals for piece in history if piece.device == name)
        for name in fleet.names
    }
    results = {view.device: view.results for view in pipeline.engine.status()}
    return SimpleNamespace(air=air, results=results, alerts=pipeline.take_alerts())


@pytest.fixture(scope="module")
def native():
    return monitored(("native",))


@pytest.fixture(scope="module")
def mixed():
    return monitored(PRESETS)


def test_every_preset_can_be_simulated():
    assert sorted(PRESETS) == sorted(preset_names())


@pytest.mark.parametrize("preset", PRESETS)
def test_what_a_preset_carries_is_not_sent_natively_too(preset):
    sent = [post for s in Fleet(seconds=60, payloads=(preset,)).samples() for post in posts(s)]
    natively = b"".join(post.payload for post in sent if post.topic.startswith("sensors/"))
    assert not [name for name in FIRMWARE[preset].carries if f'"{name}"'.encode() in natively]
    assert b'"no2"' in natively


@pytest.mark.parametrize("preset", PRESETS)
def test_a_firmware_powered_up_between_two_slow_readings_waits_for_all_its_sensors(preset):
    # Power comes 5 s into the run. The climate sensor next reports at 30 s.
    start, duty = START + 6 * 3600 - 5, parse_shifts(["06:00-10:00"])
    fleet = Fleet(start=start, seconds=60, payloads=(preset,), duty=duty)
    reports = [s for s in fleet.samples() if posts(s) and s.sensor == preset]
    assert reports[0].time - start == (30 if "rh" in FIRMWARE[preset].carries else 5)
    assert all(set(report.values) == set(FIRMWARE[preset].carries) for report in reports)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_roadside_box_can_have_any_firmware(preset):
    fleet = Fleet(buses=0, boxes=1, seconds=60, payloads=(preset,))
    assert sum(bool(posts(s)) for s in fleet.samples() if s.sensor == preset) == 12


@pytest.mark.parametrize(("number", "preset"), list(enumerate(PRESETS, 1)))
def test_a_preset_gives_the_same_air_as_native_messages(native, mixed, number, preset):
    expected, found = (run.air[f"bus-{number}"] for run in (native, mixed))
    assert len(found) == len(expected) > 440
    assert set(found.names) == set(expected.names)
    for name in FIRMWARE[preset].carries:
        tolerance = RESOLUTION.get((preset, name), 0.003 if name == "speed" else 1e-6)
        assert np.isfinite(expected.column(name)).all()
        np.testing.assert_allclose(found.column(name), expected.column(name), 0, tolerance)


def test_a_mixed_fleet_has_the_same_exposure_and_alerts(native, mixed):
    verdicts = {result.verdict for results in native.results.values() for result in results}
    assert verdicts == {"exceeded", "within", "unknown"}
    assert mixed.results == native.results
    assert len(native.alerts) > 2 * len(PRESETS)
    assert mixed.alerts == native.alerts
