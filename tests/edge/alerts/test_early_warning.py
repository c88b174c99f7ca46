"""Early warning and ventilation, against the mass balance solved by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from airsill.alerts import early_warning
from airsill.cabin.ventilation import BALANCE_S, Cabin, ventilation
from airsill.core.units import unit_of
from airsill.intervals.averaging import to_intervals
from airsill.models.prediction import Prediction
from airsill.models.runner import ModelRunner, ModelSlot
from airsill_sim.physics.devices import bus
from rig import HOUR, T0, Rig, limit

CABIN = {"volume_m3": 55, "outdoor_co2_ppm": 420, "co2_per_person_l_s": 0.0036}


def boarding(at):
    """Fifty people board at one hour, with two air changes an hour."""
    excess = 3.6e6 * 50 * 0.0036 / 55 / 2
    return 420 + excess * -math.expm1(-2 * max(at - HOUR, 0) / HOUR) + at % 7


@pytest.mark.parametrize("counted", [True, False])
def test_a_warning_comes_in_time_is_labelled_and_gives_way_to_the_alert(counted):
    rig = Rig(guidelines=["bus-co2"], cabin=CABIN)
    load = {"passengers": lambda at: 50 * (at >= HOUR)} if counted else {}
    rig.series(0, 2 * HOUR - 300, 5, co2=boarding, **load)
    [alert], (warning, ended, *_) = rig.alerts(), rig.alerts("forecast")
    assert 600 <= alert.start - warning.start <= 780
    assert warning.expected == pytest.approx(alert.start, abs=120)
    assert warning.message.startswith("Forecast: the CO2 1h mean will pass the bus-co2 limit")
    assert (ended.id, 0 <= ended.end - alert.start <= 60) == (warning.id, True)


def test_warnings_do_not_depend_on_how_the_readings_are_batched():
    rigs = [Rig(guidelines=["bus-co2"], cabin=CABIN) for _ in range(2)]
    for rig, batch_s in zip(rigs, (3 * HOUR, 45), strict=True):
        for start in range(0, 3 * HOUR, batch_s):
            rig.series(start, start + batch_s, 5, co2=boarding, passengers=50)
    assert rigs[0].alerts("forecast")
    assert rigs[0].episodes == rigs[1].collect().episodes


def test_a_passing_plume_raises_no_warning():
    rig = Rig(limit("co", "rolling", 35))
    rig.series(0, 2 * HOUR, 5, co=lambda at: 180 if HOUR < at < HOUR + 70 else 20 + at % 3)
    assert not rig.collect().episodes


def test_a_warning_is_withdrawn_when_the_air_turns():
    rig = Rig(limit("co", "rolling", 35))
    rig.series(0, 3 * HOUR, 5, co=lambda at: 60 if HOUR < at < HOUR + 1000 else 20 + at % 3)
    assert [e.state for e in rig.alerts("forecast")] == ["firing", "resolved"]
    assert not rig.alerts()


def test_a_warning_does_not_outlive_its_bus():
    rig = Rig(limit("co", "rolling", 35))
    rig.series(0, HOUR + 900, 5, co=lambda at: 60 if at > HOUR else 20 + at % 3, speed=0)
    rig.wait(HOUR)
    assert [e.state for e in rig.alerts("forecast")] == ["firing", "resolved"]


def test_a_trained_forecast_replaces_the_trend():
    rig = Rig(limit("co", "rolling", 35))
    rig.series(0, HOUR + 5, 1, co=30)
    monitor = rig.engine._devices["bus"]._monitor
    figures = monitor.stats(monitor.history.grid.between(T0 + HOUR - 10, T0 + HOUR))
    rising = early_warning.Forecasts(*np.array([[T0 + HOUR], [T0 + HOUR + 1200], [70]]))
    left = [
        early_warning.minutes_left(monitor.evaluator, figures, np.array([0]), 0, f)
        for f in (None, rising)
    ]
    # The level gains 2 a minute, so the hour's mean gains m * m / 60, and needs over 5.
    assert np.isnan(left[0][0])
    assert left[1][0] == pytest.approx(math.sqrt(300), abs=1 / 6)


def test_a_forecast_in_fahrenheit_is_compared_in_celsius():
    name, units = "temperature", {"temperature": unit_of("temperature", "F")}
    about = SimpleNamespace(target=name, units=units, horizon_s=600, interval_s=60, above=None)
    model = SimpleNamespace(manifest=about, horizons=lambda _: {})
    source = {"device": "bus", "model": "m", "version": "", "kind": "forecast", "time": T0}
    said = Prediction(**source, quantity=name, unit="F", predicted=86)
    forecasts = ModelRunner("bus", [ModelSlot("m", model=model)]).forecasts([said], name)
    assert forecasts.values.tolist() == pytest.approx([30])


def test_the_alert_says_how_much_air_the_load_needs():
    rig = Rig(limit("co2", "rolling", 1500), cabin=CABIN)
    rig.series(0, HOUR, 5, co2=2000, passengers=30)
    [alert] = rig.alerts()
    assert (alert.air_changes, alert.air_changes_needed) == (4.47, 6.55)
    assert "about 4.5 air changes an hour, and this load needs 6.5" in alert.advice
    assert rig.view.ventilation["rebreathed"] == pytest.approx(0.0416, abs=1e-4)
    assert rig.points("prediction")[-1][1]["air_changes"] == pytest.approx(4.474, abs=1e-3)


@pytest.mark.parametrize(
    ("load", "name"), [({"passengers": 0}, "air_changes"), ({}, "air_changes_at_least")]
)
def test_decay_in_an_empty_bus_gives_the_air_changes(load, name):
    rig = Rig(cabin=CABIN)
    rig.series(0, 1000, 5, co2=lambda at: 420 + 1580 * (580 / 1580) ** (at / 900), **load)
    assert rig.view.ventilation[name] == pytest.approx(4.01, abs=0.01)


@pytest.mark.parametrize(("outdoor", "recirculate"), [(120, True), (10, False)])
def test_recirculation_is_advised_when_the_dust_comes_from_outside(outdoor, recirculate):
    rig = Rig(limit("pm25", "rolling", 35, 900, advice="Ventilate."))
    rig.series(0, 1000, 5, pm25=80, outdoor_pm25=outdoor)
    assert ("recirculate" in rig.alerts()[0].advice) == recirculate


def test_the_estimate_follows_a_simulated_bus_through_noise_and_lag():
    run = bus(seed=7, crowding=1.5).run(24 * HOUR)
    grid, stops = to_intervals(run.blocks, 10), np.arange(180, 8640, 90)
    truth = run.truth["air_changes"].reshape(-1, round(BALANCE_S / 5)).mean(axis=1)[1:-1]
    errors = abs(ventilation(grid, stops, Cabin()).air_changes / truth - 1)
    assert np.mean(errors < 0.15) > 0.9
