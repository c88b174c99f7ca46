import re

import numpy as np
import pandas as pd
import pytest

from airsill.errors import InputError
from airsill_trainer.datasets.options import FileOptions
from airsill_trainer.exposure.assessment import Criteria, assess_sources
from airsill_trainer.reports.exposure_answer import answer
from report_pages import links, pictures, text, wavering, words_of

pytestmark = pytest.mark.filterwarnings("error")


def test_a_report_is_one_file_with_figures_plot_and_route(run, recording, tmp_path):
    path = recording(
        "1min",
        co=[150] * 120 + [75] * 120 + [50] * 240,
        lat=np.linspace(51.4, 51.5, 480),
        lon=np.linspace(-0.2, -0.1, 480),
    )
    report = tmp_path / "out/report.html"
    run(path, "osha", "--report", report)
    assert list(report.parent.iterdir()) == [report]
    assert "CO 8h TWA exceeded 81.25 ppm 50 ppm 2027-01-15 06:00 to 14:00" in text(report)
    for words in ("area monitoring, not personal sampling", "29 CFR 1910.1000", "not judged: CO2"):
        assert words in text(report)
    assert set(re.findall(r'(?:src|href)="(#|[^:"]*)', report.read_text())) == {"#", "data"}
    assert list(pictures(report)) == ["CO, against time", "Map: CO"]


def test_each_shift_gets_its_own_file_and_figures(run, recording, tmp_path):
    co = wavering(60, 96) + wavering(500, 192) + wavering(20, 48)
    path = recording("5min", "2027-01-15 22:00", co=co)
    run(path, "osha", "--shift", "22:00-06:00", "--report", tmp_path / "week.html")
    whole, first, second = map(text, links(tmp_path / "week.html"))
    assert "exceeded 500.0 ppm 50 ppm" in whole
    assert "exceeded 60.00 ppm 50 ppm 2027-01-15 22:00 to 2027-01-16 06:00" in first
    assert "unknown, as trusted readings cover 50 % of the time in service" in second
    assert "500" not in first.partition("Alerts About")[0]


def test_an_exceedance_outside_the_shift_shows_on_every_page(run, recording, tmp_path):
    path = recording("1min", co=[*wavering(2, 540), 302, *wavering(2, 58)])
    index = tmp_path / "out/index.html"
    printed = run(path, "niosh", "--shift", "06:00-14:00", "--report", index)
    assert re.search("CO ceiling +exceeded +302.0 ppm +200 ppm", printed)
    whole, shift = links(index)
    for page in (index, whole):
        assert "CO ceiling 302.0 ppm against 200 ppm (niosh), 2027-01-15 15:00" in text(page)
    assert "Beyond this shift Exceeded over the whole period: CO ceiling" in text(shift)


@pytest.fixture
def both(run, tmp_path):
    """What the terminal says, and the page at the report's own path."""

    def shown(*arguments):
        printed = run(*arguments, "--report", tmp_path / "report.html")
        return " ".join(printed.split()), text(tmp_path / "report.html")

    return shown


def test_minutes_that_could_not_be_judged_are_named_in_local_time(both, recording):
    co2 = wavering(2400, 540) + [np.nan] * (43 * 60) + wavering(4500, 24) + [np.nan] * 600
    path = recording("1min", co2=co2)
    for shown in both(path, "bus-co2", "--timezone", "Asia/Riyadh"):
        # The last reading holds for three minutes.
        assert "the air was above the limit from 2027-01-17 10:00 to 10:26, with too" in shown


def test_time_that_was_asked_for_and_not_measured_is_unsampled(both, recording):
    path = recording("1h", "2027-01-15", pm25=wavering(10, 48))
    for shown in both(path, "who", "--from", "2027-01-15", "--to", "2027-01-22"):
        assert "Not measured In service: PM2.5 for 5 d." in shown
        assert "trusted readings cover 28 % of the time in service" in shown
        assert "too little of the year was measured" in shown


def test_several_shifts_and_the_time_off_duty_between_them(both, recording):
    path = recording("1min", co=wavering(45, 240) + [np.nan] * 300 + wavering(45, 240))
    options = "--shift", "06:00-10:00", "--shift", "15:00-19:00", "--to", "2027-01-15 19:00"
    printed, index = both(path, "niosh", *options)
    for shown in (printed, index):
        assert "Shifts: 06:00 to 10:00, 15:00 to 19:00. Time off duty: 5 h of 13 h." in shown
        assert "No gap in the time in service." in shown
        assert "Brief" not in shown
    listed = index.partition("Shift Result")[2]
    assert re.findall(r"2027-01-15 (\S+) to", listed) == ["06:00", "15:00"]


def test_brief_scala_is_named_where_it_was_asked_for(both, recording):
    path = recording("1min", co=wavering(40, 600))
    for shown in both(path, "osha", "--shift", "06:00-16:00", "--brief-scala"):
        assert "limit of 35 ppm is 50 ppm, lowered by Brief-Scala for 10 h" in shown


def test_a_pollutant_that_no_limit_covers_is_named(both, recording):
    for shown in both(recording("1min", co=wavering(2, 60), pm25=wavering(900, 60)), "niosh"):
        assert "Measured, but no limit covers it: PM2.5." in shown


def test_one_event_is_one_alert_and_minor_faults_are_summed_up_apart(both, recording):
    temperature = (wavering(20, 30) + [np.nan] * 20) * 3 + wavering(20, 30)
    pm25 = wavering(900, 30) + wavering(5, 150)
    for shown in both(recording("1min", pm25=pm25, temperature=temperature), "cabin"):
        assert re.findall(r"\d+ alerts?", shown) == ["1 alert"]
        assert re.search("above the cabin limit of 250.5.*Also .*500.4 .*35.5 .*20.5", shown)
        assert "no pollutant: Temperature silent 3 times" in shown


def test_a_devices_name_stays_text(run, recording, tmp_path):
    names = ["../<script>$x$", "[/script] X 北"]
    path = recording("1min", device=np.repeat(names, 5), co=range(10))
    index = tmp_path / "out/index.html"
    assert "[/script] X" in run(path, "osha", "--report", index)
    assert sorted(index.parent.iterdir()) == sorted({index, *(p.resolve() for p in links(index))})
    assert len(list(index.parent.iterdir())) == 3
    assert not any("<script" in page.read_text() for page in index.parent.iterdir())


def test_an_unconfirmed_limit_is_labelled(run, recording, tmp_path):
    report = tmp_path / "report.html"
    printed = run(recording("1min", no2=[0, 0, 0]), "eu-workplace", "--report", report)
    for shown in (printed, text(report)):
        assert "500 ppb *" in shown
        assert "* Not confirmed" in shown


def test_a_report_that_judges_nothing_claims_nothing(both, recording):
    for shown in both(recording("1min", pm25=wavering(900, 5)), "osha"):
        assert "No limit applies to what was measured" in shown
        assert "no action" not in shown


def test_both_open_with_the_same_answer_before_any_table(both, recording):
    co = wavering(2, 120) + [260] + wavering(2, 119) + [np.nan] * 62 + wavering(2, 178)
    co2 = wavering(900, 180) + [812] * 300
    printed, page = both(recording("1min", co=co, co2=co2), "niosh")
    answer = printed.partition("(UTC) ")[2].partition(" Figure Verdict")[0]
    assert answer in page.partition("Verdicts")[0]
    assert answer.startswith(
        "CO exceeded 1 of 4 limits "
        "Exceeded CO ceiling 260.0 ppm against 200 ppm (niosh), 2027-01-15 08:00. "
        "What to do CO: Stop, get everyone into fresh air"
    )
    assert "Not measured In service: CO for 1 h." in answer
    assert "Not trusted CO2 stuck for " in answer
    assert "Covered" not in printed + page


def test_clean_air_that_was_measured_calls_for_nothing(both, recording):
    for shown in both(recording("1min", co=wavering(2, 480)), "osha"):
        assert "Within 1 of 1 limit for what was measured" in shown
        assert "call for no action" in shown


def test_devices_without_usable_readings_are_listed_as_such(both, judge, recording):
    path = recording(
        "1min",
        "2027-01-15 05:00",
        device=np.repeat(["absent", "sound", "broken", "thermometer"], [60, 480, 60, 60]),
        co=wavering(2, 540) + [-999] * 60 + [np.nan] * 60,
        temperature=[np.nan] * 600 + wavering(20, 60),
    )
    arguments = path, "osha", "--from", "2027-01-15 06:00"
    printed, index = both(*arguments)
    assert "No exceedance shown, but 3 of 4 devices not fully judged" in index
    for name in ("broken", "thermometer", "absent"):
        assert f"{name} No usable readings of any pollutant" in index
        assert re.search(rf"{name}: [^(]+\(UTC\) No usable readings", printed)
    found = judge(*arguments)
    assert len(found["devices"]) == 4
    assert {result["device"] for result in found["results"]} == {"sound"}


def test_every_shift_is_listed_and_pages_are_linked_both_ways(run, recording, tmp_path):
    day = wavering(2, 48) + [np.nan] * 96
    paths = (
        recording("10min", name="a.csv", device=["a"] * 336, co=day + [np.nan] * 144 + day[:48]),
        recording("10min", name="b.csv", device=["b"] * 48, co=day[:48]),
    )
    index = tmp_path / "out/index.html"
    run(paths[0], "osha", paths[1], "--shift", "06:00-14:00", "--report", index)
    of_a, of_b = text(index).rpartition("Shifts of a")[2].split("Shifts of b")
    empty = r"2027-01-(\d+) 06:00 to 14:00 No usable readings"
    assert (re.findall(empty, of_a), re.findall(empty, of_b)) == (["16"], ["16", "17"])
    whole, _, first, last = links(index)[:4]
    assert links(whole) == [index, first, last]
    assert (links(first), links(last)) == ([index, whole, last], [index, whole, first])
    pages = [page.read_text() for page in index.parent.iterdir()]
    assert len({re.search("<title>.*</title>", page)[0] for page in pages}) == len(pages)
    for page in pages:
        assert set(re.findall('href="#([^"]+)', page)) == set(re.findall(' id="([^"]+)', page))


def test_a_pollutant_keeps_its_files_unit(both, recording, tmp_path):
    path = recording("1min", **{"no2 (ug/m3)": wavering(4000, 120)})
    printed, page = both(path, "niosh,us-epa,who")
    plot = words_of(pictures(tmp_path / "report.html")["NO2, against time"])
    for shown in (printed, page.partition("The limits as published")[0], plot):
        assert set(re.findall(r"ppm|ppb|[uµm]g/m.", shown)) == {"µg/m³"}
    # 1 ppm of NO2 is 46.006 g/mol over 24.055 L/mol at 20 °C.
    assert "NO2 15min STEL exceeded 4,000 µg/m³ 1,913 µg/m³" in page
    assert "NO2 15min STEL, 1 ppm" in page


def test_years_are_a_grid_of_days_and_hours(both, recording):
    def two_years(high, low):
        return (wavering(high, 96) + wavering(low, 24)) + (wavering(high, 24) + wavering(low, 96))

    path = recording("1h", "2026-12-27", pm10=two_years(60, 20), no2=two_years(150, 20))
    _, page = both(path, "eu")
    grid = page.partition("Limit 2026 2027 ")[2]
    assert re.search("allowed: 35 days unknown 4 days [^a-z]+of the year unknown 1 day ", grid)
    assert "allowed: 18 hours exceeded 96 hours exceeded 24 hours" in grid


def test_an_alert_that_recurs_is_said_once_with_its_gravest_times(both, recording):
    co = [x for peak in (210, 400, 220, 300, 230, 500) for x in (peak, *wavering(2, 59))]
    for shown in both(recording("1min", co=co), "niosh"):
        assert shown.count("above the niosh limit") == 1
        assert "reached 500.0 ppm" in shown
        assert "6 alerts" in shown
        assert re.findall(r"(\d\d):00, for", shown) == ["07", "09", "11"]


def test_columns_that_were_not_judged_are_named(both, recording):
    path = recording("1min", co=wavering(2, 9), formaldehyde=range(9), temperature=range(9))
    for shown in both(path, "osha"):
        assert 'Other columns, not judged: "formaldehyde".' in shown


def test_a_report_is_not_written_under_another_formats_name(run, recording, tmp_path):
    with pytest.raises(InputError, match=r"Name it x\.html"):
        run(recording("1min", co=[1, 2]), "osha", "--report", tmp_path / "x.pdf")
    assert not (tmp_path / "x.pdf").exists()


def test_the_london_trains_are_reported(run, data, tmp_path):
    run(data / "london-tube/LUexportMay2016.csv", "who", "--report", tmp_path / "tube.html")
    pages = [text(path) for path in links(tmp_path / "tube.html")]
    assert len(pages) == 2
    assert all("even with gaps as zero" in page for page in pages)
    assert not any("kept to its allowance" in page for page in pages)


def test_an_exceeded_ceiling_leads_though_a_mean_is_further_over_its_limit():
    times = pd.date_range("2027-01-04", periods=3240, freq="10s", tz="UTC")
    co = np.random.default_rng(1).normal(45, 1, len(times)).round(1)
    co[500:503] = 210
    frame = pd.DataFrame({"time": times, "co (ppm)": co})
    (found,) = assess_sources([frame], FileOptions(), Criteria())
    assert "ceiling 210.0 ppm against 200 ppm" in answer(found).points["Exceeded"][0]


@pytest.mark.parametrize(("missed", "blamed"), [([], False), ([20, 21, 22], True)])
def test_a_sampler_that_runs_every_sixth_day_is_blamed_only_for_missed_days(missed, blamed):
    days = pd.date_range("2026-01-01", periods=60, freq="6D").delete(missed)
    frame = pd.DataFrame({"date": days.date, "pm25": 8 + np.arange(len(days)) % 7 / 2})
    (found,) = assess_sources([frame], FileOptions(), Criteria(profile="roadside"))
    assert ("Check its power" in " ".join(answer(found).points["What to do"])) == blamed
