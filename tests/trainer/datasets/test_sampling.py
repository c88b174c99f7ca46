"""Files of filters, tubes and personal samplers, and readings that a logger could not give."""

import pandas as pd
import pytest

from airsill.errors import InputError
from airsill_trainer import assess

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400


def daily(header, cells, at=" 06:00"):
    rows = (f"2027-03-{day:02}{at},{cell},40\n" for day, cell in enumerate(cells, 1))
    return f"time,{header},CO (ppm)\n" + "".join(rows)


@pytest.mark.parametrize(
    "headers",
    ["Date on,Date off", "Sample start,Sample stop", "Begin,Finish", "Deployed,Collected"],
)
def test_a_tube_is_a_mean_from_its_start_to_its_end(one, headers):
    found = one(f"{headers},NO2 (ppb)\n2027-03-01,2027-03-08,20\n2027-03-08,2027-03-15,30\n")
    assert found.durations == {"no2": WEEK}
    assert found.times["no2"] == ["2027-03-01 00:00:00", "2027-03-08 00:00:00"]


def test_a_sample_between_two_times_of_day_is_no_daily_mean(one):
    found = one("Date,Sample start,Sample stop,CO (ppm)\n2027-03-01,06:00,08:00,40\n")
    assert (found.times["co"], found.durations["co"]) == (["2027-03-01 06:00:00"], 2 * HOUR)


def test_the_start_of_a_shift_does_not_replace_the_time_of_a_reading(one):
    found = one("Date,Shift start,Time,CO (ppm)\n2027-03-01,06:00,07:10,4\n")
    assert found.times["co"] == ["2027-03-01 07:10:00"]


@pytest.mark.parametrize(
    "header", ["Duration (min)", "Sample time (min)", "Run time (min)", "Sampling duration (min)"]
)
def test_each_sample_lasts_as_long_as_its_pump_ran(one, header):
    minutes = [118, 119, 120, 121, 122, 123, 124]
    blocks = one(daily(header, minutes)).blocks
    assert [block.duration_s / 60 for block in blocks] == minutes


def test_a_running_total_is_no_length_of_a_mean(one):
    rows = "".join(f"2027-03-01 06:0{n},{500 + n},4\n" for n in range(9))
    assert one(f"time,Run time (min),CO (ppm)\n{rows}").durations["co"] is None


def test_a_duration_in_parquet_keeps_its_unit(one, tmp_path):
    times = pd.date_range("2027-03-01 06:00", periods=3, freq="1D")
    frame = pd.DataFrame({"time": times, "Duration": pd.Timedelta("2h"), "CO (ppm)": 40.0})
    frame.to_parquet(tmp_path / "log.parquet")
    assert one(tmp_path / "log.parquet").durations == {"co": 2 * HOUR}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (daily("Duration", [120] * 3), "has no unit"),
        (daily("Duration", ["02:00"] * 3), "has no unit"),
        (daily("Duration (min)", [15] * 3, at=""), "no time of day"),
    ],
)
def test_a_duration_that_cannot_be_placed_is_not_taken_for_a_day(refusal, text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize("cell", ["OL", "OVER", "Over range", "+++", ">1000"])
@pytest.mark.parametrize("row", ["{},3", "3,{}"])
def test_a_reading_over_the_range_is_never_left_out(refusal, cell, row):
    start = "time,CO (ppm),CO rear (ppm)\n2027-03-01 06:00,3,3\n2027-03-01 06:01,"
    message = refusal(f"{start}{row.format(cell)}\n", skip_damaged=True)
    assert "line 3" in message
    assert "for co with --full-scale" in message


@pytest.mark.parametrize("form", ["# tz=+0200\n{}", "{}\nAll times are UTC+02:00\n"])
def test_a_zone_in_a_comment_or_a_footer_is_believed(one, form):
    found = one(form.format("time,CO (ppm)\n2027-03-01 06:00,3\n"))
    assert found.times["co"] == ["2027-03-01 04:00:00"]


def test_a_running_stel_is_no_reading(one):
    assert "h2s" not in one("time,H2S STEL (ppm)\n2027-03-01 06:00,3\n").values


@pytest.mark.parametrize("returns", [False, True])
def test_a_lively_sensor_that_falls_silent_leaves_a_gap(tmp_path, returns):
    times = pd.date_range("2027-03-01 06:00", periods=600, freq="1min")
    rows = [("sensor.bus_co2", 600 + n % 50, time) for n, time in enumerate(times)]
    alive = [*times[:270], *times[599:]] if returns else times[:270]
    rows += [("sensor.bus_pm2_5", 2 + n % 5, time) for n, time in enumerate(alive)]
    path = tmp_path / "history.csv"
    pd.DataFrame(rows, columns=["entity_id", "state", "last_changed"]).to_csv(path, index=False)
    gaps_s = assess(path).quantities.set_index("quantity")["unsampled_s"]
    # Silent for five and a half hours, of which the first is believed.
    assert gaps_s["pm25"] == pytest.approx(4.5 * HOUR, abs=61)


def test_unnamed_devices_in_several_places_are_given_as_the_cause(refusal):
    rows = (f"2027-03-01 0{h}:00,22.{n},88.3,1{n}\n" for h in range(2) for n in range(5))
    message = refusal("time,lat,lon,pm25\n" + "".join(rows))
    assert "at 2 time(s)" in message
    assert "in different places" in message


def test_dust_of_no_size_is_given_as_the_cause(tmp_path):
    (path := tmp_path / "log.csv").write_text("time,pm\n2027-03-01 06:00,13\n")
    with pytest.raises(InputError, match='"pm" names no particle size'):
        assess(path)


@pytest.mark.parametrize(
    ("header", "cell"), [("Minutes", "15"), ("Elapsed (min)", "15"), ("Hours sampled", "0.25")]
)
def test_a_length_under_a_plain_header_is_believed(one, header, cell):
    rows = "".join(f"2027-01-04 {hour:02}:00,{cell},{hour}\n" for hour in range(8, 12))
    assert one(f"time,{header},pm25\n{rows}").durations["pm25"] == 900


def test_a_running_total_of_minutes_is_no_length(one):
    rows = "".join(f"2027-01-04 08:{n}0,{n}0,{n + 5}\n" for n in range(3))
    found = one(f"time,Elapsed (min),pm25\n{rows}")
    assert (found.durations["pm25"], len(found.values["pm25"])) == (600, 3)


def test_lengths_that_differ_between_buses_are_no_running_total(devices):
    rows = "".join(f"2027-01-04 0{h}:00,a,15,5\n2027-01-04 0{h}:00,b,15,5\n" for h in (7, 8, 9))
    found = devices("time,bus,Minutes,pm25\n" + rows.replace("a,15", "a,10", 1))
    assert found["b"].durations["pm25"] == 900


def test_a_running_total_may_have_its_newest_row_first(one):
    rows = "".join(f"2027-01-04 08:{n}0,{n}0,{n + 5}\n" for n in (2, 1, 0))
    assert one(f"time,Elapsed (min),pm25\n{rows}").values["pm25"] == [5, 6, 7]


@pytest.mark.parametrize(
    ("cell", "length_s"), [("0 days 00:15:00", 900), ("1 days 12:00:00", 129600)]
)
def test_a_length_as_pandas_writes_it_is_believed(one, cell, length_s):
    rows = "".join(f"2027-01-0{day} 08:00,{cell},5\n" for day in (2, 4, 6))
    assert one(f"time,duration,pm25\n{rows}").durations["pm25"] == length_s


def test_a_short_sample_in_each_hour_is_no_hourly_mean(one):
    rows = "".join(f"2027-01-04 0{hour}:00,2,5\n" for hour in range(4))
    assert one(f"time,Minutes,pm25\n{rows}").durations["pm25"] == 120


def test_the_second_that_a_frequent_reading_took_does_not_make_it_a_mean(one):
    rows = "".join(f"2027-01-04 08:0{minute},1,5\n" for minute in range(4))
    assert one(f"time,Measurement time (s),pm25\n{rows}").durations["pm25"] is None


def test_an_elapsed_time_without_a_unit_is_asked_for_unless_it_counts_on(one, refusal):
    assert "has no unit" in refusal(daily("Elapsed", [120] * 3))
    assert one(daily("Elapsed", [120] * 3), columns={"Elapsed": "ignore"}).durations == {"co": DAY}
    assert one(daily("Elapsed", [0, 24, 48])).durations == {"co": DAY}


def test_a_row_without_a_length_gets_the_shortest(one):
    blocks = one(daily("Duration (h)", [0.25, "", 0.5])).blocks
    assert [(block.duration_s, len(block.times)) for block in blocks] == [(900, 2), (1800, 1)]


@pytest.mark.parametrize("hours", [[0.25, 1.5], [1.5, 8]])
def test_a_length_may_have_a_decimal_comma(one, hours):
    text = daily("Duration (h)", hours).replace(",", ";").replace(".", ",")
    assert [block.duration_s / HOUR for block in one(text).blocks] == hours


@pytest.mark.parametrize("cell", ["1h 30min", "1h30m", "1h30", "1 hour 30 minutes"])
def test_a_length_in_hours_and_minutes_keeps_its_minutes(one, cell):
    assert one(daily("Duration", [cell] * 3)).durations == {"co": 1.5 * HOUR}


def test_a_length_whose_comma_may_mark_thousands_is_asked_for(one, refusal):
    assert "thousands" in refusal(daily("Duration (min)", ['"1,440"', 480, 480]))
    assert one(daily("Duration (h)", ['"0,250"'] * 3)).durations == {"co": 900}
