"""Several columns of one pollutant: the choice of one hides no exceedance in another."""

import numpy as np
import pytest

from airsill.errors import InputError
from airsill_trainer import assess, read

CLEAN = 3 + np.arange(480) % 7 / 10
LEAK = np.where(np.arange(480) // 30 == 7, 450, CLEAN)


def exceeded(found):
    results = (r for r in found["results"] if r["verdict"] == "exceeded")
    return {(r["device"], r["window"]): r["value"] for r in results}


@pytest.mark.parametrize(
    ("header", "scale", "device"),
    [
        ("CO rear (ppm)", 1, "bus-co_rear"),
        ("CO rear (ppb)", 1000, "bus-co_rear"),
        ("CO_b", 1, "bus-co_b"),
    ],
)
def test_a_second_sensor_over_the_ceiling_is_reported(recording, judge, header, scale, device):
    path = recording("1min", co=CLEAN, **{header: LEAK * scale})
    assert exceeded(judge(path, "niosh")) == {(device, "ceiling"): pytest.approx(450)}


def test_the_first_screen_of_the_device_itself_says_so(recording, run, tmp_path):
    path = recording("1min", co=CLEAN, **{"CO rear (ppm)": LEAK})
    said = run(path, "niosh", "--report", tmp_path / "r.html").partition("Not measured")[0]
    assert 'Limits exceeded in "CO rear (ppm)"' in said
    assert "450.0 ppm against 200 ppm" in said
    assert "fresh air" in said
    assert "no action" not in said
    assert "Limits exceeded in" in (tmp_path / "r-bus-2027-01-15.html").read_text()


def test_only_the_shift_with_the_leak_says_so(recording, run, tmp_path):
    path = recording("1min", co=CLEAN, **{"CO rear (ppm)": LEAK})
    shifts = ("--shift", "06:00-11:00", "--shift", "11:30-14:00")
    run(path, "niosh", *shifts, "--report", tmp_path / "r.html")
    assert "Limits exceeded in" in (tmp_path / "r-bus-2027-01-15.html").read_text()
    assert "Limits exceeded in" not in (tmp_path / "r-bus-2027-01-15-2.html").read_text()


def test_choosing_a_column_hides_no_other_but_ignoring_one_does(recording, judge):
    path = recording("1min", co=CLEAN, **{"CO #2 (ppm)": LEAK})
    assert list(exceeded(judge(path, "niosh", "--column", "co (ppm)=co")).values()) == [450]
    assert not exceeded(judge(path, "niosh", "--column", "CO #2 (ppm)=ignore"))


def test_a_numbered_co_sensor_is_not_taken_for_carbon_dioxide(recording, judge):
    path = recording("1min", **{"CO_1 (ppm)": LEAK, "CO_2 (ppm)": CLEAN})
    with pytest.raises(InputError, match="second CO sensor, or CO2"):
        judge(path, "niosh")
    assert list(exceeded(judge(path, "niosh", "--column", "CO_2=co")).values()) == [450]


def test_columns_that_show_nothing_more_add_no_device(recording, judge):
    others = {"CO rear (ppm)": CLEAN + 1, "Outdoor CO (ppm)": LEAK, "CO (mV)": LEAK}
    (device,) = judge(recording("1min", co=CLEAN, **others), "niosh")["devices"]
    assert '"CO rear (ppm)" was judged too, and exceeds no further limit.' in device["notes"]


@pytest.mark.parametrize("beside", ["co", "no2"])
def test_peaks_count_against_a_ceiling_but_not_a_mean(recording, judge, beside):
    path = recording("1min", **{beside: CLEAN, "CO max (ppm)": LEAK + 100})
    assert exceeded(judge(path, "niosh")) == {("bus-co_max", "ceiling"): 550}


def test_a_second_sensor_has_the_roster_of_its_vehicle(recording, judge, tmp_path):
    path = recording("1min", co=CLEAN, **{"CO rear (ppm)": LEAK})
    (roster := tmp_path / "duties.csv").write_text(
        "vehicle,from,to\nbus,2027-01-15 06:00,2027-01-15 12:00\n"
    )
    bus, rear = judge(path, "niosh", "--roster", roster)["devices"]
    assert rear["off_duty_s"] == bus["off_duty_s"] >= 2 * 3600


def test_a_frame_keeps_the_second_sensor_and_its_unit(recording):
    path = recording("1min", **{"CO (ppb)": CLEAN * 1000, "CO rear": LEAK * 1000})
    results = assess(read(path), guidelines=["niosh"]).results
    assert results[results["verdict"] == "exceeded"]["value"].tolist() == pytest.approx([450])


@pytest.mark.parametrize(("gain", "peaks"), [(0.4, []), (0.5, [225])])
def test_a_calibrated_sensors_raw_readings_are_no_rival(recording, judge, tmp_path, gain, peaks):
    calibration = tmp_path / "co.toml"
    calibration.write_text(f'quantity = "co"\ngain = {gain}\n')
    found = judge(recording("1min", co=LEAK), "niosh", "--calibration", calibration)
    assert list(exceeded(found).values()) == peaks
    assert [each["device"] for each in found["devices"]] == ["bus"]
