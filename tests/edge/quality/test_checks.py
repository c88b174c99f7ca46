"""Quality checks: each costs only the field at fault, and none makes bad air look clean."""

import numpy as np
import pytest

from rig import HOUR, T0, Rig, limit


def gas(**table):
    return {"sensors": [{"topic": "sensors/+/gas", **table}]}


def means(rig, *names):
    return [{n: fields[n] for n in names if n in fields} for _, fields in rig.points("air")]


@pytest.mark.parametrize("bad", [None, float("nan"), "nan", True, -1000, 1e300])
def test_a_bad_field_is_a_gap_and_spares_its_neighbours(bad):
    rig = Rig()
    rig.series(0, 35, 1, co=3.1, rh=lambda at: bad if 10 <= at < 20 else 50)
    assert means(rig, "co", "rh") == [
        {"co": 3.1, "rh": 50},
        {"co": 3.1},
        {"co": 3.1, "rh": 50},
    ]
    assert rig.counts["invalid_fields"] == 10


def test_a_small_negative_reading_is_noise_and_a_large_one_an_error():
    rig = Rig()
    rig.series(0, 15, 1, co=-0.2, pm25=-1, pm10=-999)
    [(_, air)] = rig.points("air")
    assert (air["co"], air["pm25"], "pm10" in air) == (-0.2, -1, False)


def test_fields_of_one_sensor_keep_their_own_pace():
    rig = Rig()
    rig.now = T0 + HOUR
    for at in range(HOUR):
        rig.feed([rig.message(at, co=1, **({"pm25": at / 60} if at % 60 == 0 else {}))])
    minutes = rig.intervals().column("pm25")[:354].reshape(-1, 6)
    assert (minutes == np.arange(59)[:, None]).all()


def test_saturation_counts_at_full_scale_and_cannot_be_within():
    rig = Rig(limit("co", "rolling", 10), **gas(fields={"co": {"range": [0, 20]}}))
    rig.series(0, HOUR + 20, 10, co=lambda at: 2 if at < 2700 else 20.5)
    [result] = rig.view.results
    figure = dict(rig.points("exposure", "guideline=test"))[HOUR]
    assert (figure["lower_bound"], figure["verdict"], result.saturated) == (6.5, "unknown", True)
    assert [e.start - T0 for e in rig.alerts("saturated")] == [2710]


def test_a_flat_line_is_stuck_but_full_scale_still_alarms():
    limits = limit("pm25", "rolling", 35), limit("no2", "rolling", 10)
    rig = Rig(*limits, **gas(fields={"no2": {"range": [0, 20]}}))
    rig.series(0, 3 * HOUR, 10, pm25=lambda at: 18.0 if at > HOUR else 18 + at % 7, no2=20)
    assert [e.quantity for e in rig.alerts("stuck")] == ["pm25"]
    assert [e.quantity for e in rig.alerts("saturated")] == ["no2"]
    assert [r.verdict for r in rig.view.results] == ["unknown", "exceeded"]


@pytest.mark.parametrize(("co", "verdict"), [({"resolution": 1}, "within"), ({}, "unknown")])
def test_a_sensor_that_only_ever_reads_zero_is_believed_if_its_resolution_says_so(co, verdict):
    rig = Rig(limit("co", "rolling", 9), **gas(fields={"co": co}))
    rig.series(0, 3 * HOUR, 10, co=0)
    assert [r.verdict for r in rig.view.results] == [verdict]


@pytest.mark.parametrize("period", [10, 60, 300])
def test_a_frozen_sensor_stays_suspect_through_dropouts(period):
    def dust(at):
        return 10 + at % 17 if at < 2 * HOUR else None if at % HOUR == 0 else 18.0

    rig = Rig(limit("pm25", "rolling", 35))
    rig.series(0, 6 * HOUR, period, pm25=dust)
    assert [e.state for e in rig.alerts("stuck")] == ["firing"]
    assert rig.view.results[0].verdict == "unknown"


def test_warm_up_is_left_out_at_each_ignition():
    rig = Rig(**gas(warm_up="180s"))
    for start in (0, HOUR):
        rig.series(start, start + 600, 5, co2=lambda at: 400 if at % HOUR < 180 else 620)
    co2 = rig.intervals().column("co2")
    assert set(co2[np.isfinite(co2)]) == {620}


@pytest.mark.parametrize(("booted", "blind"), [(T0 - 100, False), (T0 + 700, True)])
def test_restarting_only_the_agent_starts_no_warm_up(booted, blind):
    rig = Rig(**gas(warm_up="180s"))
    for at in (*range(0, 600, 5), *range(800, 900, 5)):
        if at == 800:
            rig.restart(booted)
        rig.send(at, stamped=False, co2=620)
    assert ("co2" not in rig.view.air) == blind


@pytest.mark.parametrize("after", [400, 320])
def test_a_self_calibration_is_flagged_and_not_corrected(after):
    rig = Rig()
    rig.series(0, 1200, 10, co2=lambda at: 900 if at < 600 else after)
    assert [e.start - T0 for e in rig.alerts("baseline")] == [610]
    assert rig.view.air["co2"] == after


def test_a_self_calibration_is_flagged_beside_a_sound_twin():
    rig = Rig()
    for at in range(0, 700, 10):
        rig.send(at, sensor="front", co2=900 + at % 7)
        rig.send(at, sensor="rear", co2=(900 if at < 600 else 400) + at % 7)
    assert [(e.rule, e.start - T0) for e in rig.alerts("baseline")] == [("baseline:co2:rear", 610)]


def test_calibration_is_applied_and_recorded_beside_the_raw_value():
    rig = Rig(limit("co", "ceiling", 200), **gas(fields={"co": {"gain": 2, "offset": 1}}))
    rig.series(0, 15, 1, co=110)
    [(_, fields)] = rig.points("air")
    assert (fields["co"], fields["co_raw"], rig.alerts()[0].value) == (221, 110, 221)
    assert any("gain 2, offset 1" in line for line in rig.lines)


@pytest.mark.parametrize(
    ("method", "pm", "rh", "rh_at", "dry"),
    [
        ("kohler", 80, 80, HOUR, 80 / (1 + 0.4 / 1.65 * 4)),
        ("kohler", 80, 80, 0, 80),
        ("kohler", 80, 100, HOUR, 80 / (1 + 0.4 / 1.65 * 19)),
        ("epa-purpleair", 20, 50, HOUR, 11.92),
    ],
)
def test_humidity_correction_stays_finite_and_needs_fresh_humidity(method, pm, rh, rh_at, dry):
    rig = Rig(**gas(humidity_correction=method))
    rig.series(rh_at, rh_at + 20, 5, sensor="climate", rh=rh)
    rig.series(HOUR, HOUR + 15, 1, pm25=pm)
    rig.wait(15)
    fields = dict(rig.points("air"))[HOUR]
    assert (fields["pm25"], fields["pm25_raw"]) == (pytest.approx(dry), pm)


@pytest.mark.parametrize("batch_s", [60, 3 * HOUR])
@pytest.mark.parametrize("sensor", ["gas", "climate"])
def test_a_wet_humidity_sensor_does_not_go_on_hiding_dust(sensor, batch_s):
    rig = Rig(**gas(humidity_correction="kohler"))
    for start in range(0, 3 * HOUR, batch_s):
        batch = []
        for at in range(start, start + batch_s, 10):
            sent = {"gas": {"pm25": 80 + at % 7}}
            sent.setdefault(sensor, {})["rh"] = 100
            batch += [rig.message(at, sensor=name, **values) for name, values in sent.items()]
        rig.now = T0 + start + batch_s
        rig.feed(batch)
    lowered = [at for at, fields in rig.points("air") if fields["pm25"] < fields["pm25_raw"]]
    assert lowered == list(range(0, 90 * 60, 10))


def test_bad_and_stale_positions_go_but_the_air_stays():
    rig = Rig(interval="1s")
    for at, (lat, lon) in enumerate([(41.65, -83.54), (0, 0), *[(41.65, 0)] * 8, (41.65, -83.54)]):
        rig.send(at, co=1, lat=lat, lon=lon)
    rig.series(11, 600, 1, co=1)
    points = rig.points("air")
    assert [at for at, fields in points if "lon" in fields] == [0, 10, 11, 12]
    assert all(fields["co"] == 1 and ("lat" in fields) == ("lon" in fields) for _, fields in points)


def test_the_prime_meridian_is_a_place():
    rig = Rig()
    rig.series(0, 15, 1, lat=51.48, lon=0)
    assert means(rig, "lat", "lon") == [{"lat": 51.48, "lon": 0}]


def test_of_two_sensors_for_one_quantity_the_higher_counts():
    rig = Rig()
    rig.series(0, 25, 1, sensor="front", co=40)
    rig.series(0, 25, 1, sensor="rear", co=0)
    assert [fields["co"] for _, fields in rig.points("air")] == [40, 40]


def test_ventilation_follows_speed_and_doors_that_speak_only_on_change():
    rig = Rig(sensors=[{"topic": "sensors/+/doors", "on_change": True}])
    for at in range(3 * HOUR // 10):
        if at in (0, 1005):
            rig.send(at, sensor="doors", doors=int(at > 0))
        rig.send(at, sensor="gps", speed=8 if at < 1002 else 0)
    fields = dict(rig.points("air"))[1000]
    shares = [fields[f"ventilation:{s}"] for s in ("running", "idle_closed", "idle_open")]
    assert shares == [0.2, 0.3, 0.5]
    rig.wait(HOUR)
    assert rig.points("air")[-1][0] == 1080


def test_a_shared_source_reaches_every_device_and_wakes_none():
    rig = Rig(sensors=[{"topic": "sensors/+/weather", "shared": True, "max_hold": "2h"}])
    rig.send(0, device="city", sensor="weather", wind_speed=4)
    for device in ("a", "b"):
        rig.series(100, 125, 1, device=device, co=1)
    rig.wait(HOUR)
    assert means(rig, "wind_speed", "co") == [{"wind_speed": 4, "co": 1}] * 6
