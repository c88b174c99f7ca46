import json
import os
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from airsill.core.readings import Block
from airsill.engine.records import HistoryPiece
from airsill.errors import InputError
from airsill.intervals.averaging import to_intervals
from airsill.storage.store import Store
from report_pages import wavering

NAN = np.nan
OSHA_EXAMPLE = [150] * 120 + [75] * 120 + [50] * 240


def one(found, quantity, window, key="results"):
    (result,) = (r for r in found[key] if (r["quantity"], r["window"]) == (quantity, window))
    return result


def test_oshas_example_without_plotting_or_training_libraries(airsill, recording):
    path, verbose = recording("1min", co=OSHA_EXAMPLE), {"PYTHONPROFILEIMPORTTIME": "1"}
    done = airsill("exposure", path, "--guidelines", "osha", "--json", env=os.environ | verbose)
    found = json.loads(done.stdout)
    expected = {
        "device": "bus",
        "guideline": "osha",
        "quantity": "co",
        "window": "8h",
        "limit": 50,
        "unit": "ppm",
        "value": 81.25,
        "coverage": 1,
        "verdict": "exceeded",
    }
    assert [{key: result[key] for key in expected} for result in found["results"]] == [expected]
    assert [alert["peak"] for alert in found["alerts"]] == [81.25]
    assert not {"acknowledged", "silenced"} & found["alerts"][0].keys()
    assert "numpy" in done.stderr
    assert "matplotlib" not in done.stderr
    assert "sklearn" not in done.stderr


def test_what_was_never_measured_has_no_verdict(judge, run, recording):
    path = recording("1min", co=wavering(2, 480), no2=[NAN] * 480)
    found = judge(path, "niosh")
    assert {result["quantity"] for result in found["results"]} == {"co"}
    assert "verdict" not in one(found, "no2", "15min", "not_measured")
    assert "No readings, so not judged: CO2, NO, NO2" in run(path, "niosh")


def test_two_hours_can_prove_an_exceedance_but_not_compliance(judge, recording):
    found = judge(recording("1s", co=wavering(60, 7200)), "osha,us-epa")
    osha, epa = (r for r in found["results"] if r["window"] == "8h")
    assert (osha["verdict"], epa["verdict"]) == ("unknown", "exceeded")
    figures = osha["mean"], osha["coverage"], osha["lower_bound"]
    assert figures == pytest.approx((60, 0.25, 15), rel=1e-3)


def test_a_saturated_sensor_gives_a_lower_bound_and_a_notice(judge, run, recording, tmp_path):
    pack = tmp_path / "depot.toml"
    pack.write_text('[[limits]]\nquantity = "co"\nvalue = 10\nunit = "ppm"\nwindow = "1h"')
    arguments = (
        recording("1s", co=wavering(2, 1350) + [20] * 900 + wavering(2, 1346) + [2, 2]),
        pack,
        "--full-scale",
        "co=20",
    )
    found = judge(*arguments)
    result = one(found, "co", "1h")
    assert (result["value"], result["verdict"]) == (pytest.approx(6.5), "unknown")
    assert (found["alerts"], [notice["cause"] for notice in found["notices"]]) == (
        [],
        ["saturated"],
    )
    assert "≥ 6.500" in run(*arguments)


def test_uneven_samples_are_weighted_by_time(judge, tmp_path):
    seconds = [*range(0, 600, 10), *range(600, 1800, 20), 1800]
    rows = [f"{1800000000 + s},{100 if s < 600 else 10 if s < 1800 else 0}" for s in seconds]
    (tmp_path / "uneven.csv").write_text("\n".join(["time,co (ppm)", *rows]))
    (level,) = judge(tmp_path / "uneven.csv", "osha")["quantities"]
    assert level["dose"] == pytest.approx(100 / 6 + 10 / 3)
    assert level["worst_15min"] == pytest.approx((100 * 10 + 10 * 5) / 15)
    assert level["worst_15min_start"] == "2027-01-15T08:00:00+00:00"


def test_a_gap_is_unsampled_and_adds_no_dose(judge, recording):
    path = recording("1min", co=[6] * 60 + [NAN] * 62 + [6] * 58)
    (level,) = judge(path, "osha")["quantities"]
    # The last reading before a gap holds for three periods.
    assert level["unsampled_s"] == 3600
    assert (level["mean"], level["dose"]) == pytest.approx((6, 6 * 122 / 60))


def test_a_recording_without_gaps_has_no_unsampled_time(judge, recording):
    (level,) = judge(recording("1s", "2027-01-15 06:00:04", co=range(100)), "osha")["quantities"]
    assert (level["unsampled_s"], level["coverage"]) == (0, 1)


def test_one_second_over_a_ceiling_is_not_averaged_away(judge, recording):
    found = judge(recording("1s", co=[1] * 303 + [230] + [1] * 300), "niosh")
    ceiling = one(found, "co", "ceiling")
    assert (ceiling["value"], ceiling["verdict"]) == (230, "exceeded")
    assert [alert["start"] for alert in found["alerts"]] == ["2027-01-15T06:05:03+00:00"]


def test_an_alert_that_is_open_at_the_end_has_its_peak(judge, recording):
    found = judge(recording("1min", co=[1, 1, 210, 300, 250]), "niosh")
    assert [(alert["state"], alert["peak"]) for alert in found["alerts"]] == [("firing", 300)]


def test_a_declared_shift_counts_the_rest_as_unexposed(judge, recording):
    twa = one(
        judge(recording("1min", co=wavering(60, 240)), "osha", "--shift", "06:00-10:00"), "co", "8h"
    )
    # The last reading, of 60.5, holds for two minutes beyond the shift, and those count too.
    assert twa["value"] == pytest.approx((60 * 240 + 60.5 * 2) / 480)
    assert (twa["coverage"], twa["verdict"]) == (1, "within")


def test_a_long_shift_lowers_the_limit_only_when_asked_and_says_so(judge, run, recording):
    arguments = recording("1min", co=wavering(30, 720)), "osha", "--shift", "06:00-18:00"
    twa = one(judge(*arguments), "co", "8h")
    assert (twa["limit"], twa["verdict"]) == (50, "within")
    assert "Brief" not in run(*arguments)
    twa = one(judge(*arguments, "--brief-scala"), "co", "12h")
    assert (twa["limit"], twa["verdict"]) == (25, "exceeded")
    assert twa["value"] == pytest.approx(30, abs=0.01)
    assert "25 ppm is 50 ppm, lowered by Brief-Scala for 12 h" in run(*arguments, "--brief-scala")


@pytest.mark.parametrize(("days_above", "verdict"), [(35, "within"), (36, "exceeded")])
def test_exceedances_are_counted_per_calendar_year(judge, recording, days_above, verdict):
    days = [60] * days_above + [20] * (365 - days_above) + [60] * 2
    pm10 = np.repeat(days, 24) + wavering(0, 24 * len(days))
    found = judge(recording("1h", "2026-01-01", pm10=pm10), "eu")
    counts = one(found, "pm10", "24h")["counts"]
    assert [(c["year"], c["exceedances"], c["verdict"]) for c in counts] == [
        (2026, days_above, verdict),
        (2027, 2, "unknown"),
    ]
    first, second = one(found, "pm10", "year")["years"]
    assert (first["value"], first["verdict"]) == (pytest.approx(np.mean(days[:365])), "within")
    assert (second["coverage"], second["verdict"]) == (pytest.approx(2 / 365), "unknown")


def test_overlapping_windows_count_once(judge, recording):
    co = wavering(1, 10) + wavering(14, 8) + wavering(1, 30)
    found = judge(recording("1h", "2027-01-01", co=co), "us-epa,eu")
    counts = [r["counts"][0]["exceedances"] for r in found["results"] if r["window"] == "8h"]
    assert counts == [1, 1]


@pytest.mark.parametrize(("stuck_days", "verdict"), [(3, "within"), (120, "unknown")])
def test_stuck_time_cannot_clear_an_annual_limit(judge, recording, stuck_days, verdict):
    pm25 = wavering(10, 24 * (365 - stuck_days)) + [7] * 24 * stuck_days
    found = judge(recording("1h", "2026-01-01", pm25=pm25), "eu")
    assert found["quantities"][0]["stuck_s"] > 0
    assert one(found, "pm25", "year")["verdict"] == verdict


@pytest.mark.parametrize(
    ("pm25", "reason"),
    [
        (wavering(10, 24 * 37), "too little of the year was measured"),
        (
            wavering(10, 24 * 245) + [7] * 24 * 120,
            "its sensor was in doubt for too much of the year",
        ),
    ],
)
def test_an_annual_limit_says_why_it_is_unknown(judge, recording, pm25, reason):
    annual = one(judge(recording("1h", "2026-01-01", pm25=pm25), "eu"), "pm25", "year")
    assert (annual["verdict"], annual["reason"]) == ("unknown", reason)


def test_part_of_a_year_can_exceed_an_annual_limit(judge, recording):
    annual = one(judge(recording("1h", pm25=wavering(200, 240)), "who"), "pm25", "year")
    assert (annual["lower_bound"], annual["verdict"]) == (pytest.approx(2000 / 365), "exceeded")


@pytest.mark.parametrize(("start", "limit"), [("2029-06-01", 50), ("2030-06-01", 45)])
def test_the_date_of_the_data_picks_the_edition(judge, recording, start, limit):
    assert one(judge(recording("1h", start, pm10=range(48)), "eu"), "pm10", "24h")["limit"] == limit


@pytest.mark.parametrize(("every", "is_said"), [("10s", False), ("1min", True), ("2min", True)])
def test_rows_that_may_be_means_are_said_to_count_as_readings(run, recording, every, is_said):
    said = run(recording(every, co=wavering(2, 480)), "niosh", "--json")
    assert ("taken as single readings" in said) == is_said


def test_hourly_means_cannot_clear_a_short_term_limit(judge, recording):
    found = judge(recording("1h", co=wavering(2, 24)), "niosh")
    assert one(found, "co", "ceiling")["verdict"] == "unknown"
    assert one(found, "co", "8h")["verdict"] == "within"
    assert found["quantities"][0]["worst_15min"] is None


@pytest.mark.parametrize(("zone", "interval_s"), [("UTC", 3600), ("Asia/Kathmandu", 900)])
def test_days_and_hours_follow_the_sites_clock(judge, recording, zone, interval_s):
    path = recording("1h", "2027-01-15", pm25=wavering(10, 24) + wavering(40, 24))
    found = judge(path, "us-epa", "--timezone", zone)
    assert found["devices"][0]["interval_s"] == interval_s
    assert (one(found, "pm25", "24h")["value"], one(found, "pm25", "24h")["coverage"]) == (40, 1)
    hours = pd.to_datetime([hour["time"] for hour in found["aqi"]]).tz_convert(zone)
    assert list(hours.strftime("%H:%M")[[0, -1]]) == ["02:00", "00:00"]


def test_a_period_can_be_chosen(judge, recording):
    path = recording("1h", "2027-01-15", pm25=wavering(90, 24) + wavering(10, 24) + [90])
    found = judge(path, "who", "--from", "2027-01-16", "--to", "2027-01-17")
    assert one(found, "pm25", "24h")["value"] == 10
    assert found["aqi"] == []
    with pytest.raises(InputError, match="Check --from"):
        judge(path, "who", "--from", "2028-01-01")


def test_no_reading_holds_beyond_the_period(judge, recording):
    path = recording("1min", co=[*wavering(2, 59), 900])
    found = judge(path, "who", "--to", "2027-01-15 07:00")
    assert found["quantities"][0]["dose"] == pytest.approx((2 * 59 - 0.5 + 900) / 60)
    quarter = one(found, "co", "15min")
    assert quarter["value"] == pytest.approx((2 * 14 + 900) / 15 * 1.1644, rel=1e-3)
    assert (quarter["end"], found["notices"]) == ("2027-01-15T07:00:00+00:00", [])


def test_a_period_that_starts_in_the_night_starts_off_duty(judge, recording):
    co = wavering(2, 480) + [NAN] * 960
    ignition = [1] * 479 + [0] + [NAN] * 960
    path = recording("1min", co=co * 2, ignition=ignition * 2)
    found = judge(path, "osha", "--from", "2027-01-16", "--to", "2027-01-16 14:00")
    assert found["quantities"][0]["unsampled_s"] == 0
    assert one(found, "co", "8h")["verdict"] == "within"


def test_no_mean_reaches_beyond_the_period(judge, recording):
    path = recording("1h", pm25=[10, 11, 500, 12])
    found = judge(path, "who", "--to", "2027-01-15 08:30")
    assert found["quantities"][0]["dose"] == pytest.approx(10 + 11 + 500 / 2)
    assert found["notices"] == []


def test_time_at_full_scale_is_the_worst_though_it_cannot_be_judged(judge, run, recording):
    co = wavering(2, 600) + [40] * 240 + wavering(2, 600)
    arguments = recording("1min", co=co), "osha", "--full-scale", "co=40"
    twa = one(judge(*arguments), "co", "8h")
    assert (twa["value"], twa["verdict"]) == (pytest.approx((40 + 2) / 2, abs=0.01), "unknown")
    assert "≥ 21.00 ppm" in run(*arguments)


def test_ones_own_pack_and_quantity(judge, recording, tmp_path):
    pack = tmp_path / "depot.toml"
    pack.write_text(
        '[[limits]]\nquantity = "tvoc"\nown_quantity = true\nvalue = 5\nunit = "ppb"\nwindow = "1h"'
    )
    result = one(judge(recording("1min", tvoc=[8] * 60), pack), "tvoc", "1h")
    assert (result["guideline"], result["value"], result["verdict"]) == ("depot", 8, "exceeded")


def test_a_state_folder_keeps_its_peaks_and_its_zone(judge, tmp_path):
    midnight = datetime(2027, 1, 15, tzinfo=ZoneInfo("Asia/Kolkata")).timestamp()
    co = np.array(wavering(2, 86400))
    co[5000] = 230
    stored = to_intervals([Block("gas", ("co",), midnight + np.arange(86400.0), co[:, None])], 10)
    store = Store(tmp_path, max_bytes=2**30)
    store.put("timezone", "Asia/Kolkata")
    store.add_history([HistoryPiece("bus-1", stored), HistoryPiece("bus-2", stored.rows(0, 360))])
    store.commit()
    found = judge(tmp_path, "niosh,who", "--station", "bus-1")
    assert one(found, "co", "ceiling")["value"] == 230
    day = one(found, "co", "24h")
    assert (day["value"], day["coverage"]) == pytest.approx((co.mean() * 1.1644, 1), rel=1e-4)
    assert len(judge(tmp_path, "osha")["results"]) == 2


def test_bad_input_ends_with_a_message(airsill, run, recording, tmp_path):
    path = recording("1min", co=[1, 2, 3])
    assert "neither" in airsill("exposure", path, "--guidelines", "nosh", status=2).stderr
    with pytest.raises(InputError, match="not a shift"):
        run(path, "osha", "--shift", "mornings")
    with pytest.raises(InputError, match="would overwrite"):
        run(path, "osha", "--report", path)
    with pytest.raises(InputError, match="no agent's state"):
        run(tmp_path, "osha")


def test_real_days_and_years_match_pandas(judge, data):
    path = data / "beijing-multisite/PRSA_Data_Dongsi_20130301-20170228.csv"
    table = pd.read_csv(path)
    pm10 = table["PM10"].set_axis(pd.to_datetime(table[["year", "month", "day", "hour"]]))
    days = pm10.resample("D").agg(["mean", "count", "sum"])
    above = ((days["count"] >= 18) & (days["mean"] > 50)) | (days["sum"] / 24 > 50)
    found = judge(path, "eu", "--timezone", "Asia/Shanghai")
    counts = {count["year"]: count["exceedances"] for count in one(found, "pm10", "24h")["counts"]}
    assert counts == above.groupby(above.index.year).sum().to_dict()
    means = [year["value"] for year in one(found, "pm10", "year")["years"]]
    assert means == pytest.approx(list(pm10.groupby(pm10.index.year).mean()))


def test_a_files_text_cannot_steer_the_terminal(run, tmp_path):
    rows = "".join(f"{1_800_000_000 + n},\x1b]0;bus\x07,500\n" for n in range(3))
    (tmp_path / "a.csv").write_text("time\x1b[2J,bus,co2\n" + rows)
    text = run(tmp_path / "a.csv", "niosh")
    assert "]0;bus" in text
    assert "\x1b" not in text


def test_a_terminal_without_unicode_gets_the_table_too(airsill, tmp_path):
    rows = "".join(f"2027-01-01 0{hour}:00,Zürich,9\n" for hour in range(4))
    (tmp_path / "air.csv").write_text(f"date,station,pm25\n{rows}", encoding="utf-8")
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    shown = airsill("exposure", tmp_path / "air.csv", "--guidelines", "who", env=plain).stdout
    assert r"Z\xfcrich" in shown
