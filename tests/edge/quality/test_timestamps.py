"""Wrong clocks, duplicates, retained and late messages."""

from datetime import UTC, datetime

import msgspec
import pytest

from rig import HOUR, T0, Rig, limit

YEAR = 365 * 24 * HOUR


def times(rig):
    return [at for at, _ in rig.points("reading")]


def eight_hours(rig):
    [result] = rig.view.results
    return round(result.coverage * 8 * HOUR), result.mean


def test_a_duplicate_counts_once_across_a_restart():
    rig = Rig()
    for at in (10, 20, None, 10, 20, 30, 30):
        rig.send(at, arrives=31, co=1) if at else rig.restart()
    assert times(rig) == [10, 20, 30]
    assert [rig.counts[name] for name in ("received", "used", "duplicate")] == [6, 3, 3]


def test_another_value_at_the_same_stamp_is_no_duplicate():
    rig = Rig(limit("co", "ceiling", 200))
    for value in (2, 300, 2):
        rig.send(1, co=value)
    assert [e.value for e in rig.alerts()] == [300]


@pytest.mark.parametrize("failed", [None, 65535])
def test_a_reading_is_no_duplicate_of_a_failed_one_with_its_stamp(failed):
    rig = Rig(limit("co", "ceiling", 200))
    rig.send(1, co=failed)
    # Its clock has stopped.
    for arrives in (30, 40):
        rig.send(1, arrives=arrives, co=270 + arrives)
    assert ([e.value for e in rig.alerts()], rig.counts["duplicate"]) == ([300], 0)


@pytest.mark.parametrize("first", [{"co": 400}, {"lat": 0, "lon": 0}])
def test_a_reading_that_was_refused_for_its_circumstances_has_duplicates(first):
    rig = Rig(sensors=[{"topic": "sensors/+/gas", "warm_up": "60s"}] * ("co" in first))
    rig.send(1, **first)
    rig.send(600, **first)
    rig.wait(60)
    rig.send(1, arrives=661, **first)
    assert rig.collect().counts["duplicate"] == 1


@pytest.mark.parametrize(("stamped", "expected"), [(False, []), (True, [0])])
def test_a_retained_message_is_not_fresh(stamped, expected):
    rig = Rig()
    for reconnect in range(1, 4):
        rig.send(0, arrives=reconnect * HOUR, stamped=stamped, retained=True, co=40)
        rig.restart()
    assert times(rig) == expected
    assert rig.counts["used"] == len(expected)


def test_a_sensor_known_only_from_a_retained_message_is_shown_silent():
    rig = Rig()
    rig.send(0, stamped=False, retained=True, co=40)
    assert (rig.view.stale, [sensor.state for sensor in rig.view.sensors]) == (True, ["silent"])


def test_a_retained_message_is_not_shown_as_the_current_air():
    rig = Rig(limit("co", "ceiling", 200))
    rig.send(0, arrives=24 * HOUR, retained=True, co=4)
    rig.wait(20)
    assert all(view.stale and not view.air for view in rig.engine.status())


def test_readings_from_before_the_clock_was_set_are_dated_again():
    rig, error = Rig(limit("co", "ceiling", 200)), 8 * HOUR + 7
    journal = []
    for uptime, stamped in ((10, False), (20, True)):
        rig.now = T0 - error + uptime
        journal.append(rig.message(uptime - error, stamped=stamped, co=300))
    rig.feed(journal)
    [announced] = rig.alerts()
    rig.start()
    rig.lines = []
    rig.counts.clear()
    rig.engine.keep_ids([announced])
    corrected = [msgspec.structs.replace(m, received=m.received + error) for m in journal]
    rig.pipeline.feed(corrected, clock_error_s=error)
    rig.now = T0 + 60
    rig.feed([])
    assert (times(rig), rig.counts["repaired"]) == ([10, 20], 2)
    assert (rig.alerts()[-1].id, rig.alerts()[-1].start) == (announced.id, T0 + 10)


def test_an_unset_sensor_clock_gives_way_to_the_time_of_arrival():
    rig = Rig()
    for at in range(3):
        rig.send(at + 90_000 - T0, arrives=at, co=1)
    assert (times(rig), rig.counts["repaired"]) == ([0, 1, 2], 3)


def test_a_gps_date_from_before_the_week_rollover_is_corrected():
    rig = Rig()
    sent, true = (
        datetime(*day, tzinfo=UTC).timestamp() - T0 for day in ((2006, 10, 1), (2026, 5, 17))
    )
    for at in range(3):
        rig.send(sent + at, arrives=true + at, sensor="gps", lat=41.65, lon=-83.54)
    assert rig.points("reading")[-1] == (true + 2, {"lat": 41.65, "lon": -83.54, "gps_rollover": 1})


@pytest.mark.parametrize("stamped", [False, True])
def test_steps_of_the_agents_clock_keep_durations_true(stamped):
    rig, error = Rig(limit("co", "twa", 35)), 0
    for at in range(1803):
        if step := {600: 9 * HOUR, 1200: -HOUR}.get(at):
            error += step
            rig.step_clock(step)
        rig.send(at + error, stamped=stamped, co=10)
    assert eight_hours(rig) == (1800, 10)
    assert rig.view.time == T0 + 1800 + 8 * HOUR


def test_steps_of_a_sensors_clock_keep_durations_true():
    rig = Rig(limit("co", "twa", 35))
    for at in range(2403):
        error = [0, 9 * HOUR, 8 * HOUR, 0, 0][at // 600]
        rig.send(at + error, arrives=at, co=10)
    # The two readings that show a step back are taken as late ones, and hold for 2 s in all.
    assert eight_hours(rig) == (2402, 10)
    assert rig.view.time == T0 + 2400


@pytest.mark.parametrize("position", [0, 1, 300])
@pytest.mark.parametrize("live", [True, False])
def test_one_stamp_from_the_future_does_not_strand_the_window(position, live):
    rig = Rig(limit("co", "twa", 35))
    for at in range(603):
        arrives = at if live else YEAR
        if at == position:
            rig.send(10 * YEAR, arrives=arrives, co=10)
        rig.send(at, arrives=arrives, co=10)
    assert eight_hours(rig) == (600, 10)
    counts = rig.collect().counts
    assert counts["received"] == counts["used"] + counts["duplicate"] + counts["rejected"] == 604


def test_a_sensor_that_lives_in_another_year_does_not_blind_its_device():
    rig = Rig(limit("co", "rolling", 35, 900), limit("pm25", "rolling", 35, 900))
    for at in range(1200):
        rig.send(at, sensor="gps", speed=9)
        rig.send(at + 10 * YEAR, arrives=at, co=50)
        rig.send(at - 20 * YEAR, arrives=at, sensor="pm", pm25=50)
    assert [result.verdict for result in rig.view.results] == ["exceeded"] * 2
    assert rig.view.time == T0 + 1190


def test_a_simulation_may_run_ahead_of_the_clock():
    rig = Rig(interval="1h")
    rig.feed([rig.message(YEAR + hour * HOUR, pm25=hour) for hour in (0, 1, 2, 3, 50, 51, 52)])
    assert times(rig) == [YEAR + hour * HOUR for hour in (0, 1, 2, 3, 50, 51, 52)]
    assert rig.counts["used"] == 7


def test_a_backlog_sent_after_newer_readings_fills_its_gap_and_alerts():
    rig = Rig(limit("co", "ceiling", 200))
    rig.series(0, 600, 1, co=1)
    rig.series(1200, 1800, 1, co=1)
    rig.feed([rig.message(at, co=300 if at == 900 else 2) for at in (5, *range(600, 1200))])
    co = rig.intervals().between(T0, T0 + 1790)
    assert co.coverage.min() == 1
    assert co.mean[[0, 70, 90, 130], 0] == pytest.approx([1, 2, 31.8, 1])
    assert [e.state for e in rig.alerts()] == ["firing", "resolved"]
    assert rig.counts["late"] == 601


def test_a_reading_from_years_ago_is_stored_and_counted():
    rig = Rig(limit("co", "twa", 35))
    rig.series(0, 63, 1, co=10)
    rig.send(-5 * YEAR, arrives=63, co=99)
    assert (times(rig)[0], rig.counts["late"], eight_hours(rig)) == (-5 * YEAR, 1, (60, 10))


def test_a_changed_interval_keeps_the_windows():
    rig = Rig(limit("co", "twa", 35))
    for start in range(0, HOUR + 25, 25):
        rig.series(start, start + 25, 5, co=10)
        rig.collect()
    rig.settings = msgspec.structs.replace(rig.settings, interval="1min")
    rig.restart()
    rig.series(HOUR + 25, 2 * HOUR + 10, 5, co=10)
    assert eight_hours(rig) == (2 * HOUR, 10)


def test_a_stopped_clock_does_not_freeze_the_air():
    rig = Rig(limit("co", "stel", 50))
    for at in range(0, 2400, 5):
        rig.send(min(at, 1195), arrives=at, co=(2 if at < 1200 else 150) + at % 7)
    assert (rig.view.air["co"] > 150, len(rig.alerts())) == (True, 1)


def test_one_stamp_some_minutes_ahead_moves_nothing():
    rig = Rig(limit("co", "twa", 35))
    for at in range(0, 1205, 5):
        rig.send(at, co=10)
        if at == 600:
            rig.send(900, arrives=at, co=99)
    assert (eight_hours(rig), rig.intervals().start) == ((1190, 10), T0)


@pytest.mark.parametrize("step", [9 * HOUR, -HOUR])
def test_a_restart_after_a_clock_step_keeps_the_dose_once(step):
    rig = Rig(limit("co", "twa", 35))
    for at in range(0, 3 * HOUR + 10, 5):
        if at == 2 * HOUR:
            rig.step_clock(step)
        if at == 2 * HOUR + 600:
            rig.restart()
        rig.send(at + step * (at >= 2 * HOUR), stamped=False, co=60 if at < 2 * HOUR else 0)
    assert eight_hours(rig) == (3 * HOUR, 40)
    assert rig.intervals().coverage.sum() * 10 == 3 * HOUR


@pytest.mark.parametrize("duration", [24 * HOUR, 48 * HOUR])
@pytest.mark.parametrize("delay", [0, YEAR])
def test_a_long_duration_does_not_blind_the_device(duration, delay):
    rig = Rig(limit("co", "stel", 50), interval="1min")
    rig.send(0, arrives=delay, co=2, duration=duration)
    rig.wait(5)
    for at in range(10, 1800, 10):
        rig.send(at, arrives=delay + at, co=500)
    assert len(rig.alerts()) == 1
    assert rig.view.air == {"co": 500}


def test_a_mean_cannot_vouch_for_the_future():
    rig = Rig(limit("co", "stel", 50))
    rig.send(0, co=2, duration=24 * HOUR)
    rig.wait(600)
    assert rig.view.stale


def test_a_backlog_is_announced_even_if_a_later_episode_came_first():
    rig = Rig(limit("co", "ceiling", 200))
    rig.series(0, 600, 10, co=2)
    rig.series(HOUR, HOUR + 600, 10, co=lambda at: 300 if at == HOUR + 100 else at % 3)
    for first in range(600, HOUR, 600):
        backlog = range(first, first + 600, 10)
        rig.feed([rig.message(at, co=900 if 700 <= at < 1000 else at % 3) for at in backlog])
        rig.wait(15)
    closed = [(e.start - T0, e.peak) for e in rig.alerts() if e.end]
    assert (closed, len(rig.alerts())) == ([(HOUR + 100, 300), (700, 900)], 4)


def test_an_hour_that_the_clock_repeats_gives_new_episode_ids():
    rig = Rig(limit("co", "ceiling", 200))
    for _ in range(2):
        for at in range(0, HOUR, 5):
            rig.send(at, stamped=False, co=300 if at == 600 else 1 + at % 3)
        rig.step_clock(-HOUR)
    opened = [episode for episode in rig.alerts() if episode.end is None]
    assert [episode.start - T0 for episode in opened] == [600, 600]
    assert opened[0].id != opened[1].id
