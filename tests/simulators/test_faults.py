"""Each fault against the simulated truth. Sensor faults last from 1 h to 7 h of an 8 h run."""

import numpy as np
import pandas as pd
import pytest

from airsill.errors import InputError
from airsill_sim.faults import parse_fault
from airsill_sim.fleet import Fleet
from airsill_sim.physics.devices import START

SECONDS = 8 * 3600
DURING = slice(3600, 7 * 3600 - 1)


def simulated(*faults, **options):
    faults = tuple(parse_fault(f"{fault},after=1h,for=6h") for fault in faults)
    settings = {"start": START + 6 * 3600, "seconds": SECONDS, "period_s": 10, "twins": True}
    return Fleet(faults=faults, **settings | options)


def sent(*faults):
    """A frame per sensor, by the second of sending."""
    fleet, rows = simulated(*faults), {}
    for sample in fleet.samples(3000):
        rows.setdefault(sample.sensor, {})[sample.sent - fleet.start] = sample.values
    return {sensor: pd.DataFrame.from_dict(values, "index") for sensor, values in rows.items()}


def true_air(*faults, **options):
    fleet = simulated(*faults, **options)
    run = next(fleet.devices()).run(SECONDS)
    return pd.DataFrame(run.truth, run.times - fleet.start)


@pytest.fixture(scope="module")
def sound():
    return sent()


@pytest.fixture(scope="module")
def truth():
    return true_air()


@pytest.fixture
def spoiled(sound):
    """One quantity's readings during a fault, which must have changed nothing else."""

    def readings(kind, sensor, name):
        found = sent(f"{kind},sensor={sensor},quantity={name}")
        wrong = found[sensor].loc[DURING, name].copy()
        found[sensor].loc[DURING, name] = sound[sensor].loc[DURING, name]
        assert all(found[one].equals(sound[one]) for one in sound)
        return wrong

    return readings


def test_twins_follow_the_same_air_with_noise_of_their_own(sound, truth):
    first, twin = sound["gas"].co2, sound["gas-twin"].co2
    assert twin.mean() == pytest.approx(truth.co2.mean(), rel=0.002)
    assert ((first - twin) / (5 + 0.005 * truth.co2)).std() == pytest.approx(2**0.5, rel=0.05)


def test_a_twin_changes_no_other_reading():
    others = [one for one in simulated(seconds=900).samples() if one.sensor != "gas-twin"]
    assert others == list(simulated(seconds=900, twins=False).samples())


@pytest.mark.parametrize("sensor", ["gas", "gas-twin"])
def test_either_twin_can_stick_at_the_level_that_it_had(spoiled, truth, sensor):
    (level,) = set(spoiled("stuck", sensor, "co2"))
    assert level == pytest.approx(truth.co2[3600], rel=0.1)


def test_twins_that_stick_together_keep_their_own_values(sound):
    found = sent("stuck")
    for sensor in ("gas", "gas-twin"):
        assert (found[sensor].loc[DURING] == sound[sensor].loc[3600]).all(axis=None)


def test_blips_are_rare_and_single(spoiled, sound):
    blip = spoiled("blips", "gas", "co2") != sound["gas"].co2[3600]
    assert 3 <= blip.sum() <= 25
    assert blip.rolling(3).sum().max() < 3


@pytest.mark.parametrize(
    ("kind", "value"), [("zero", 0), ("error-code", 65535), ("saturated", 500)]
)
def test_a_fixed_reading_replaces_the_true_level(spoiled, truth, kind, value):
    assert set(spoiled(kind, "gas", "co")) == {value}
    assert 0 < truth.co.min() < truth.co.max() < 5


def test_pm25_can_be_zero_while_pm1_is_live(spoiled, sound, truth):
    assert set(spoiled("zero", "pm", "pm25")) == {0}
    assert sound["pm"].pm1.mean() == pytest.approx(truth.pm1.mean(), rel=0.02)


def test_a_deaf_co2_sensor_ignores_the_passengers(spoiled, truth):
    co2 = spoiled("deaf", "gas", "co2")
    assert (co2.mean(), co2.std()) == pytest.approx((430, 3), abs=0.3)
    assert truth.co2.loc[DURING].mean() > 1000


def test_a_negative_offset_still_follows_the_air(spoiled, truth):
    no2, true = spoiled("negative,strength=1.2", "gas", "no2"), truth.no2.loc[DURING]
    assert (no2 - true).mean() == pytest.approx(-42, abs=0.2)
    assert no2.mean() < -10
    assert no2.corr(true) > 0.8


def test_a_gps_jitters_only_while_the_bus_stands(spoiled, sound, truth):
    speed, standing = spoiled("jitter", "gps", "speed"), truth.speed.loc[DURING] == 0
    assert 0.6 < speed[standing].mean() < speed[standing].max() <= 1.5
    assert speed[~standing].equals(sound["gps"].speed.loc[DURING][~standing])


def test_one_quantity_can_go_missing_from_its_messages(spoiled):
    assert spoiled("dropout", "gas", "co").isna().all()


def test_one_sensor_can_go_silent_while_the_others_report(sound):
    found = sent("dropout,sensor=gas")
    assert found["gas"].loc[DURING].empty
    assert all(found[one].equals(sound[one]) for one in sound if one != "gas")


def test_a_power_cut_silences_everything_while_the_bus_drives_on():
    assert all(frame.loc[DURING].empty for frame in sent("dropout").values())
    assert true_air("dropout").speed.loc[DURING].mean() > 3


@pytest.mark.parametrize(("by", "error_s"), [("5.5h", 19800), ("-5h", -18000)])
def test_one_clock_can_be_hours_off(by, error_s):
    samples = simulated(f"clock,sensor=gas,by={by}").samples(3000)
    wrong = {(one.sensor, one.time - one.sent) for one in samples if one.time != one.sent}
    assert wrong == {("gas", error_s)}


def test_a_slow_leak_holds_co_near_20_ppm():
    means = [true_air("slow-leak", seed=seed).co.loc[DURING].mean() for seed in range(12)]
    assert 15 < min(means) < max(means) < 25


def test_strength_scales_what_a_leak_adds(truth):
    whole, half = true_air("leak").co - truth.co, true_air("leak,strength=0.5").co - truth.co
    np.testing.assert_allclose(2 * half, whole, atol=1e-9)


def test_smoke_comes_in_from_outside_and_clears(truth):
    smoky = true_air("smoke")
    assert 250 < smoky.pm25.loc[DURING].median() < 400 < smoky.outdoor_pm25.loc[DURING].min()
    assert (smoky.pm1 < smoky.pm25).all() and (smoky.pm25 < smoky.pm10).all()
    assert smoky.pm25.iloc[-1] == pytest.approx(truth.pm25.iloc[-1], abs=2)


@pytest.mark.parametrize(
    ("fault", "options", "advice"),
    [
        ("deaf,quantity=co", {}, "can hit there: co2"),
        ("zero,sensor=gas,quantity=pm25", {}, "can hit there: co2, co, no"),
        ("clock,quantity=co", {}, "Only these take a quantity"),
        ("stuck,strength=2", {}, "Only these have a strength"),
        ("leak,strength=-1", {}, "from 0 to 10"),
        ("stuck,sensor=gas-twin", {"twins": False}, "Add --twins"),
        ("stuck", {"payloads": ("senml",)}, "Leave out --twins or --payloads"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(fault, options, advice):
    with pytest.raises(InputError, match=advice):
        simulated(fault, **options)


def test_a_blocked_damper_takes_40_percent_of_the_air_changes(truth):
    share = true_air("damper").air_changes / truth.air_changes
    np.testing.assert_allclose(share.loc[DURING], 0.6)
    np.testing.assert_allclose(share.loc[: DURING.start - 1], 1)


def test_a_failing_filter_passes_half_as_much_again_and_no_more_gas(truth):
    found = true_air("filter")
    assert found.pm1.loc[DURING].mean() / truth.pm1.loc[DURING].mean() == pytest.approx(1.5, 0.02)
    assert found.co.equals(truth.co)


def test_a_drifting_sensor_gains_its_daily_offset_evenly(sound):
    added = (sent("drift,quantity=co2,strength=8")["gas"] - sound["gas"]).loc[DURING]
    np.testing.assert_allclose(added.co2, (added.index - 3600) / 360, atol=0.51)
    assert not added.co.any()
