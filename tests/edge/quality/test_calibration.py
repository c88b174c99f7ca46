"""Calibration files in a running engine. The rig's time starts on 2026-01-01."""

import json
from pathlib import Path

import pytest

from airsill import Engine, Reading
from airsill.core.readings import Message
from airsill.errors import InputError
from airsill.quality.calibration_files import read_calibrations
from days import near
from rig import HOUR, T0, Rig, limit

DOUBLE = 'quantity = "co"\ndevice = "bus"\ngain = 2\noffset = 1\n'
# true = 2 * reading + 1 - 0.5 * rh, with rh held between 20 and 80.
HUMID = DOUBLE + "[terms.rh]\nrange = [20, 80]\noffset = -0.5"
CEILING = limit("co", "ceiling", 200)


@pytest.fixture
def calibrated(tmp_path):
    def make(*texts, rig=None, **settings):
        for number, text in enumerate(texts):
            (tmp_path / f"cal{number}.toml").write_text(text)
        rig = rig or Rig(CEILING, **settings)
        rig.calibrations.replace(read_calibrations(tmp_path))
        return rig

    return make


def means(rig, name="co", device="bus"):
    return {at: fields.get(name) for at, fields in rig.points("air", f"device={device} ")}


def labels(rig):
    lines = [line for line in rig.collect().lines if line.startswith("air,")]
    return {int(line.split()[-1]) / 1000 - T0: line.split('"')[1] for line in lines if '"' in line}


@pytest.mark.parametrize(("rh", "true"), [(40, 81), (5, 91), (100, 61)])
def test_a_term_reads_another_sensor_and_is_held_to_its_range(calibrated, rh, true):
    rig = calibrated(HUMID)
    rig.send(0, sensor="climate", rh=rh)
    rig.series(0, 40, 5, co=50)
    assert (means(rig)[10], means(rig, "co_raw")[10]) == (true, 50)


@pytest.mark.parametrize(("rh", "peaks"), [(40, [201]), (60, []), (None, [211])])
def test_a_ceiling_is_judged_at_once_on_the_corrected_value(calibrated, rh, peaks):
    rig = calibrated(HUMID)
    rig.send(0, sensor="climate", rh=rh)
    rig.send(1, co=110)
    assert [episode.value for episode in rig.episodes] == peaks


def test_a_lost_signal_gives_the_highest_value_and_a_notice_until_it_is_back(calibrated):
    rig = calibrated(HUMID)
    rig.series(0, 60, 10, sensor="climate", rh=80)
    rig.series(0, HOUR, 10, co=near(50))
    raw = means(rig, "co_raw")
    assert means(rig)[600] == pytest.approx(2 * raw[600] - 39)
    assert means(rig)[1800] == pytest.approx(2 * raw[1800] - 9)
    assert (rig.view.standing, "gets no rh" in rig.view.reason) == ("attention", True)
    rig.series(HOUR, HOUR + 60, 10, co=near(50), rh=80)
    assert [e.state for e in rig.alerts("calibration")] == ["firing", "resolved"]


@pytest.mark.parametrize(("rh", "is_stuck"), [(99.9, True), (100, True), (80.5, True), (80, False)])
def test_a_stuck_signal_is_not_believed_even_after_a_restart(calibrated, rh, is_stuck):
    rig = calibrated(HUMID)
    rig.series(0, HOUR, 15, co=near(50), rh=rh)
    rig.restart()
    rig.series(HOUR, 2 * HOUR, 15, co=near(50), rh=rh)
    rig.series(2 * HOUR, 2 * HOUR + 120, 15, co=near(50), rh=near(90))
    co, raw = means(rig), means(rig, "co_raw")
    offsets = [co[at] - 2 * raw[at] for at in (5000, 6000, 2 * HOUR + 60)]
    assert offsets == pytest.approx([-39, -9 if is_stuck else -39, -39])
    assert [e.state for e in rig.alerts("calibration")] == ["firing", "resolved"] * is_stuck


def test_a_peak_is_scaled_up_in_time_for_the_ceiling(calibrated):
    rig = calibrated('quantity = "co"\ngain = 0.5\n[peaks]\nabove = 10\nfactor = 2')
    rig.series(0, 60, 10, co=8)
    rig.send(60, co=250)
    assert (means(rig)[20], [episode.value for episode in rig.episodes]) == (4, [240])


def test_an_impossible_value_cannot_cancel_exposure_and_is_doubted(calibrated):
    rig = calibrated('quantity = "co"\noffset = -100')
    rig.series(0, HOUR, 10, co=near(10))
    assert (means(rig)[600], rig.view.standing) == (-5, "attention")


def test_a_dead_sensor_does_not_look_alive_because_the_humidity_varies(calibrated):
    rig = calibrated(HUMID)
    rig.series(0, 600, 10, co=near(30), rh=near(50))
    rig.series(600, 3 * HOUR, 10, co=30, rh=near(50))
    assert [episode.quantity for episode in rig.alerts("stuck")] == ["co"]


def test_range_and_error_codes_are_those_of_the_raw_reading(calibrated):
    rig = calibrated(
        DOUBLE, sensors=[{"topic": "sensors/+/gas", "fields": {"co": {"range": [0, 80]}}}]
    )
    rig.series(0, 60, 10, co=lambda at: {10: 70, 20: 65535, 30: 500}.get(at, 1))
    assert [means(rig)[at] for at in (10, 20, 30)] == [141, None, 161]
    assert [episode.start - T0 for episode in rig.alerts("saturated")] == [40]


def test_a_sensor_that_sends_its_fields_apart_is_corrected_once_and_can_saturate(calibrated):
    table = {"topic": "sensors/+/gas", "humidity_correction": "kohler"}
    table["fields"] = {"pm25": {"range": [0, 1000]}}
    rig = calibrated('quantity = "pm25"\ngain = 0.5', sensors=[table])
    for at in range(0, 60, 2):
        rig.send(at, **({"rh": 80} if at % 10 else {"pm25": 1000}))
        rig.collect()
    assert (means(rig, "pm25")[20], len(rig.alerts("saturated"))) == (500, 1)


def test_the_manuals_file_gives_its_worked_number(calibrated):
    manual = (Path(__file__).parents[3] / "docs/reference/calibration-files.md").read_text("utf-8")
    rig = calibrated(manual.split("```toml\n")[1].split("```")[0])
    rig.series(0, 60, 10, device="bus-12", pm25=100, rh=80)
    assert means(rig, "pm25", "bus-12")[20] == pytest.approx(51.2)


def test_a_new_serial_ends_the_correction_until_it_has_its_own(calibrated):
    rig = calibrated(DOUBLE + 'serial = "A7"')
    rig.series(0, 120, 10, co=10, serial=lambda at: "A7" if at < 60 else 1234)
    assert (means(rig)[50], means(rig)[60]) == (21, 10)
    assert "calibration cal0#" in labels(rig)[50]
    assert labels(rig)[60] == "sensor gas (co): serial 1234"
    assert "serial 1234" in rig.view.reason
    assert rig.view.sensor_state(rig.view.sensors[0]) == "calibration"

    rig.restart()
    rig.series(120, 180, 10, co=10)
    assert (means(rig)[150], rig.view.standing) == (10, "attention")
    calibrated(DOUBLE + 'serial = "A7"', 'quantity = "co"\nserial = "1234"\ngain = 3', rig=rig)
    rig.series(180, 240, 10, co=10)
    assert means(rig)[200] == 30
    assert [e.state for e in rig.alerts("calibration")] == ["firing", "resolved"]


def test_a_late_reading_of_the_old_sensor_keeps_its_correction(calibrated):
    rig = calibrated(DOUBLE + 'serial = "A7"')
    rig.series(0, 30, 10, co=10, serial="A7")
    rig.series(100, 160, 10, co=10, serial="B2")
    rig.send(50, arrives=160, co=20, serial="A7")
    rig.series(160, 200, 10, co=10)
    assert (means(rig)[50], means(rig)[170]) == (41, 10)


@pytest.mark.parametrize("declared", [{"serial": "A7"}, {}])
def test_a_swap_also_ends_a_gain_in_the_settings(declared):
    rig = Rig(
        CEILING, sensors=[{"topic": "sensors/+/gas", "fields": {"co": {"gain": 2} | declared}}]
    )
    rig.series(0, 60, 10, co=10, serial="A7")
    rig.send(59, serial="B2")
    rig.series(60, 120, 10, co=10)
    assert (means(rig)[40], means(rig)[80], len(rig.alerts("calibration"))) == (20, 10, 1)


def test_an_expired_calibration_raises_a_notice_and_a_removed_one_ends_it(calibrated):
    rig = calibrated(DOUBLE + "until = 2026-01-01T00:01:00Z")
    rig.series(0, 120, 10, co=10)
    assert (means(rig)[50], means(rig)[60], "expired" in rig.view.reason) == (21, 10, True)
    rig.calibrations.replace(())
    rig.series(120, 180, 10, co=10)
    assert [e.outcome for e in rig.alerts("calibration")] == ["", "withdrawn"]


def test_one_folder_serves_a_fleet_and_a_later_calibration_takes_over(calibrated):
    later = 'quantity = "co"\ndevice = "bus"\ngain = 5\nfrom = 2026-01-01T00:00:30Z'
    other_sensor = 'quantity = "co"\ndevice = "tram"\nsensor = "rear"\ngain = 7'
    rig = calibrated(DOUBLE, later, other_sensor, 'quantity = "co"\ngain = 3')
    for device in ("bus", "tram"):
        rig.series(0, 60, 10, device=device, co=10)
    assert (means(rig)[20], means(rig)[30], means(rig, device="tram")[30]) == (21, 50, 30)


def test_a_file_replaces_the_corrections_in_the_settings(calibrated):
    table = {"topic": "sensors/+/gas", "humidity_correction": "kohler"}
    rig = calibrated(
        'quantity = "pm25"\ngain = 0.5', sensors=[table | {"fields": {"pm25": {"gain": 3}}}]
    )
    rig.series(0, 60, 10, pm25=80, pm10=100, rh=80)
    assert means(rig, "pm25")[20] == 40
    assert means(rig, "pm10")[20] == pytest.approx(100 / (1 + 0.4 / 1.65 * 4))


def test_a_corrected_reading_is_known_when_it_comes_again_or_is_replayed(calibrated):
    rig = calibrated(DOUBLE)
    rig.series(0, 60, 10, co=10)
    rig.send(20, arrives=60, co=10)
    rig.series(60, 120, 10, co=21, co_raw=10)
    assert (rig.collect().counts["duplicate"], means(rig)[80]) == (1, 21)


def test_the_python_engine_takes_a_file(tmp_path):
    (tmp_path / "a.toml").write_text(DOUBLE + 'serial = "A7"')
    for serial, alerts in (("A7", 1), ("B2", 0)):
        engine = Engine(guidelines=["niosh"], calibrations=tmp_path / "a.toml")
        engine.add(Reading("bus", "gas", T0, {"co": 110}, text={"serial": serial}))
        assert len(engine.tick(T0).alerts) == alerts


@pytest.mark.parametrize("driver", ['Ann O\'Neil, "Jr"', 40417])
def test_text_fields_are_no_numbers_and_the_driver_is_shown_nowhere(driver):
    rig = Rig()
    rig.series(0, 60, 10, co=1, route=12, driver=driver, serial=77)
    body = json.dumps({"driver": driver, "co": 1})
    for broken in (body[:-1], f"[{body}]"):
        rig.feed([Message(f"sensors/bus/{len(broken)}", broken.encode(), rig.now)])
    assert (rig.collect().counts["used"], set(rig.view.air)) == (6, {"co"})
    assert len(rig.refusals.latest) == 2
    shown = repr((rig.lines, rig.view, rig.refusals.latest, rig.engine.status()))
    assert not any(part in shown for part in ("Ann", "Neil", "Jr", "40417"))


def test_a_mapping_says_where_the_serial_is(calibrated):
    table = {"topic": "box/{device}", "fields": {"co": "gas/co", "serial": "gas/id"}}
    rig = calibrated(DOUBLE + 'serial = "A7"', sensors=[table])
    for at in range(0, 40, 5):
        rig.now = T0 + at
        rig.feed([Message("box/bus", b'{"gas": {"co": 10, "id": "B2"}}', rig.now)], listening=True)
    assert set(means(rig).values()) == {10}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('quantity = "co"\ngain = -1', "would not give a higher"),
        (HUMID + "\ngain = -0.03", "would not give a higher"),
        ('quantity = "co"\ngain = nan', "gain"),
        ('quantity = "co"\n[peaks]\nabove = 9\nfactor = 0.5', "factor"),
        ('quantity = "co"\ngian = 2', "unknown setting `gian`"),
        ('quantity = "PM2.5"', "such as co2"),
        ('quantity = "co"\nunit = "ppb"', "stored in ppm"),
        ('quantity = "co"\nuntil = "soon"', "without quotes"),
        ('quantity = "co"\nfrom = 2026-02-01\nuntil = 2026-01-01', "never apply"),
        ("gain = ", "airsill calibrate"),
        (DOUBLE, "calibrate the same sensor"),
    ],
)
def test_a_bad_file_is_refused_by_name(calibrated, text, said):
    with pytest.raises(InputError, match=f"cal1.toml.*{said}"):
        calibrated(DOUBLE, text)
