"""Dates, times of day, zones, and whether rows are samples or means."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airsill.intervals.averaging import to_intervals

NEW_YORK = "America/New_York"


def log(*stamps, header="time"):
    return f"{header},pm25\n" + "".join(f"{stamp},{10 + 3 * n}\n" for n, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    "stamp",
    [
        "2027-01-15T19:30:00Z",
        "2027-01-15 19:30",
        "2027-01-16T01:00:00+05:30",
        "2027-01-15 14:30 -0500",
        "2027-01-15 19:30:00 UTC",
        "2027/01/15T19:30:00z",
        "15/01/2027 19:30",
        "1/15/2027 7:30:00 PM",
        "1/15/27 7:30\u202fpm",
        "15.01.2027 19.30.00",
        "15-Jan-27 19:30",
        '"January 15, 2027 at 7:30 PM"',
        '"Fri, 15 Jan 2027 19:30:00 GMT"',
        "Fri Jan 15 19:30:00 2027",
        "19:30:00 15/01/2027",
        "20270115T193000Z",
        "202701151930",
        "1800041400",
        "1800041400000",
        "1800041400000000000",
        "46402.8125",
    ],
)
def test_spellings_of_one_instant(one, stamp):
    assert one(log(stamp)).times["pm25"] == ["2027-01-15 19:30:00"]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Date,Time", "15/01/2027,19:00:00"),
        ("Time,Date", "7:00 PM,2027-01-15"),
        ("Date,Time", "2027-01-15 00:00:00,1899-12-31 19:00:00"),
        ("date,hour", "2027-01-15,19"),
        ("year,month,day,hour", "2027,1,15,19.0"),
        ("Year,Month,Day,Hour,Minute", "2027,Jan,15,19,0"),
        ("Date Local,Time Local,Date GMT,Time GMT", "2027-01-15,14:00,2027-01-15,19:00"),
        ('"Date Time, GMT-05:00"', "01/15/27 02:00:00 PM"),
        ("timestamp(America/New_York)", "2027-01-15 14:00"),
        ("Date,Elapsed time,Time", "2027-01-15,00:00:01,19:00"),
        ("local,utc", "2027-01-15 20:00,2027-01-15 19:00"),
        ("", "2027-01-15 19:00"),
        ("Messung", "2027-01-15 19:00"),
    ],
)
def test_the_time_in_one_column_or_several(one, header, cells):
    assert one(log(cells, header=header)).times["pm25"] == ["2027-01-15 19:00:00"]


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.integers(0, 10**9), min_size=1, max_size=8, unique=True),
    st.sampled_from(["%d/%m/%Y %H:%M:%S", "%d.%m.%y %I:%M:%S %p", "%d %B %Y %H:%M:%S"]),
)
def test_any_written_times_read_back(one, seconds, spelling):
    times = [datetime(2000, 1, 1, tzinfo=UTC) + timedelta(seconds=second) for second in seconds]
    found = one(log(*(time.strftime(spelling) for time in times)), date_order="dmy")
    assert found.times["pm25"] == [f"{time:%Y-%m-%d %H:%M:%S}" for time in sorted(times)]


def test_an_open_order_of_day_and_month_is_asked_for(one, refusal):
    text = log("01/02/2027 10:00", "01/02/2027 10:01")
    assert 'line 2: "01/02/2027"' in refusal(text)
    assert "--date-order" in refusal(log("19-09-25 10:00"))
    assert one(text, date_order="dmy").times["pm25"][0] == "2027-02-01 10:00:00"
    assert one(text, date_order="mdy").times["pm25"][0] == "2027-01-02 10:00:00"


def test_a_later_date_or_the_header_settles_the_order(one):
    assert one(log("1/2/2027", "13/2/2027")).times["pm25"][0].startswith("2027-02-01")
    assert (
        one(log("1/2/2027", header="Date (MM/DD/YYYY)")).times["pm25"][0].startswith("2027-01-02")
    )


@pytest.mark.parametrize(
    "bad", ["1/14/2027 10:00", "31/02/2027 10:00", "13/01/2027 25:00", "13/01/2027 10:00 IST"]
)
def test_a_damaged_time_is_refused_or_skipped_on_request(one, refusal, bad):
    text = log("13/01/2027 09:00", bad, "14/01/2027 09:01", "15/01/2027 09:03")
    assert "line 3" in refusal(text)
    found = one(text, skip_damaged=True)
    assert found.values["pm25"] == [10, 16, 19]
    assert "line 3" in found.notes


def test_an_epoch_that_a_spreadsheet_rounded_is_refused(refusal):
    assert "no column holds whole dates" in refusal(log("1.80004E+09", "1.80005E+09"))


def test_midnight_without_a_time_and_as_24_00(one):
    found = one(
        log("1/15/2027 11:59:00 PM", "1/16/2027", "1/16/2027 24:00"), timezone="Asia/Riyadh"
    )
    assert [time[8:16] for time in found.times["pm25"]] == ["15 20:59", "15 21:00", "16 21:00"]


@pytest.mark.parametrize("day", ["2027-01-15", "15/01/2027"])
def test_a_date_that_may_have_lost_its_time_of_day_is_pointed_out(one, day):
    found = one(log(f"{day} 10:00", day, f"{day} 10:02"))
    assert "1 row(s) were read as midnight" in found.notes
    assert "line 3" in found.notes
    assert "midnight" not in one(log(f"{day} 23:59", day, f"{day} 00:01")).notes


def test_offsets_tell_the_two_autumn_hours_apart(one):
    found = one(log("2026-11-01 01:30-04:00", "2026-11-01 01:30-05:00"), timezone=NEW_YORK)
    assert found.times["pm25"] == ["2026-11-01 05:30:00", "2026-11-01 06:30:00"]
    assert "ambiguous" not in found.notes


@pytest.mark.parametrize("direction", [1, -1])
def test_without_offsets_the_autumn_hour_is_flagged_and_neither_doubled_nor_lost(one, direction):
    stamps = [f"2026-11-01 0{hour}:30" for hour in (0, 1, 1, 2)]
    found = one(log(*stamps[::direction]), timezone=NEW_YORK)
    assert [time[11:16] for time in found.times["pm25"]] == ["04:30", "05:30", "06:30", "07:30"]
    assert found.values["pm25"] == [10, 13, 16, 19][::direction]
    assert "2 time(s) from 2026-11-01 01:30:00 are ambiguous" in found.notes


def test_the_autumn_hour_is_flagged_without_a_zone_too(one):
    assert "ambiguous: give --timezone" in one(log("2026-11-01 01:30", "2026-11-01 01:30")).notes


def test_a_time_that_the_clocks_skipped_is_refused(refusal):
    assert "Etc/GMT+5" in refusal(log("2026-03-08 02:30"), timezone=NEW_YORK)


@pytest.mark.parametrize(("header", "stamp"), [("time", "end"), ("Hour ending", None)])
def test_a_mean_that_ends_at_midnight_belongs_to_the_day_before(one, header, stamp):
    found = one(
        log("2026-11-01 23:00", "2026-11-02 00:00", "2026-11-02 01:00", header=header), stamp=stamp
    )
    days = to_intervals(found.blocks, 86400)
    assert days.column("pm25").tolist() == [11.5, 16]
    assert days.coverage[:, 0].tolist() == pytest.approx([2 / 24, 1 / 24])


@pytest.mark.parametrize(
    ("minutes", "stamp", "duration_s"),
    [
        ((0, 5, 10, 25), None, 300),
        ((0, 15, 45, 75, 105), None, 900),
        ((0, 1, 2, 3), None, None),
        ((0, 7, 18, 31), None, None),
        ((0, 1, 2, 3), "start", 60),
        ((0, 5, 10, 15), "sample", None),
    ],
)
def test_regular_rows_five_minutes_apart_or_more_are_means(one, minutes, stamp, duration_s):
    found = one(log(*(1800000000 + 60 * minute for minute in minutes)), stamp=stamp)
    assert found.durations["pm25"] == duration_s


def test_times_that_lost_their_seconds_are_refused(refusal):
    assert "dropped the seconds" in refusal(log(*[f"2027-01-15 10:0{n // 6}" for n in range(18)]))


def test_a_zones_abbreviation_is_settled_by_the_zone(one, refusal):
    text = "time,co2\n2027-03-14 01:59:00 EST,500\n2027-03-14 03:00:00 EDT,510\n"
    assert 'line 2: "2027-03-14 01:59:00 EST"' in refusal(text)
    assert "--timezone" in refusal(text)
    found = one(text, timezone="America/New_York")
    assert found.times["co2"] == ["2027-03-14 06:59:00", "2027-03-14 07:00:00"]


def test_blank_lines_between_the_rows_change_no_time(one):
    named = log("2027-03-14 01:59:00 EST", "2027-03-14 03:00:00 EDT").replace("\n", "\n\n")
    assert one(named, timezone=NEW_YORK).times["pm25"][1] == "2027-03-14 07:00:00"
    cells = [f"2027-01-15 20:0{n},2027-01-15 19:0{n}" for n in range(4)]
    both = log(*cells, header="local,utc").replace("\n", "\n\n").replace("2027-01-15 19:01", "")
    assert one(both.rstrip()).times["pm25"][0] == "2027-01-15 19:00:00"
