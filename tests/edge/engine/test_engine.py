"""`Engine` and `Reading`, as a program uses them."""

import doctest
import math
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from airsill import Engine, Reading
from airsill.core import readings
from airsill.engine import engine as module
from airsill.errors import InputError, PayloadError
from released import busy
from rig import HOUR, T0

MANUAL = Path(__file__).parents[3] / "docs/reference/python.md"


def run(engine, values, every_s=10):
    alerts = []
    for number, value in enumerate(values):
        now = T0 + number * every_s
        engine.add(Reading("bus", "gas", now, {"co": value}))
        alerts += engine.tick(now).alerts
    return alerts


def test_the_manual_s_script_gets_a_co_alert_with_no_broker_and_no_file(tmp_path):
    script, shown = re.search(
        r"```python\n(.*?)```.*?```text\n(.*?)```", MANUAL.read_text(), re.S
    ).groups()
    probe = (
        "import sys; assert not {'paho', 'sqlite3', 'pandas', 'airsill.config'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script + probe], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stderr, done.stdout) == ("", shown)
    assert "CO reading has reached 250 ppm" in shown
    assert len(script.splitlines()) <= 10
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("documented", [readings, module])
def test_the_docstrings_examples_run(documented):
    failed, tried = doctest.testmod(documented)
    assert tried > failed == 0


def test_oshas_published_example():
    engine = Engine(guidelines="osha", interval="1min")
    run(engine, [150] * 120 + [75] * 120 + [50] * 242, every_s=60)
    [status] = engine.status()
    assert (status.standing, status.time) == ("exceeded", T0 + 8 * HOUR)
    assert [(r.value, r.verdict) for r in status.results] == [(81.25, "exceeded")]


def test_one_tick_after_a_day_of_readings_judges_all_of_them():
    engine = Engine(guidelines=["niosh"])
    for second in range(0, 24 * HOUR, 10):
        co = 300 if second == 23 * HOUR else second % 30 / 10
        engine.add(Reading("bus", "gas", T0 + second, {"co": co}))
    opened, closed = engine.tick(T0 + 24 * HOUR).alerts
    assert (opened.start, closed.id) == (T0 + 23 * HOUR, opened.id)


def test_times_may_be_datetimes_and_values_any_kind_of_number():
    engine, when = Engine(), datetime(2027, 1, 15, 8, tzinfo=UTC)
    engine.add(Reading("bus", "gas", when, {"co": np.float32(250), "co2": np.int64(900)}))
    [alert] = engine.tick(when + timedelta(seconds=1)).alerts
    assert (alert.start, alert.value) == (1_800_000_000, 250)


@pytest.mark.parametrize("failed", [None, math.nan, math.inf, -math.inf])
def test_a_failed_measurement_is_never_within(failed):
    engine = Engine(guidelines=["niosh"])
    run(engine, [1, 2] * 10 + [failed] * 3)
    [status] = engine.status()
    assert (status.standing, {r.verdict for r in status.results}) == ("stale", {"unknown"})


def test_a_sensor_that_stops_is_stale_as_the_ticks_go_on():
    engine = Engine("roadside", guidelines=["niosh"], interval="10s")
    run(engine, [1, 2] * 10)
    assert "within" in {result.verdict for result in engine.status()[0].results}
    assert [alert.cause for alert in engine.tick(T0 + HOUR).alerts] == ["silent"]
    assert {result.verdict for result in engine.status()[0].results} == {"unknown"}


def test_a_dictionary_may_be_used_again_for_the_next_reading():
    engine, values = Engine(), {}
    for second, values["co"] in enumerate([250, 1]):
        engine.add(Reading("bus", "gas", T0 + second, values))
    assert [alert.value for alert in engine.tick(T0 + 1).alerts] == [250]


@pytest.mark.parametrize(
    ("time", "values", "message"),
    [
        (T0 * 1000, {"co": 1}, "epoch seconds"),
        (datetime.fromisoformat("2027-01-15"), {"co": 1}, "with a zone"),
        ("2027-01-15T08:00Z", {"co": 1}, "epoch seconds"),
        (None, {"co": 1}, "no time"),
        (T0, {"co": "250"}, "co is '250'"),
    ],
)
def test_a_reading_that_cannot_be_meant_is_refused(time, values, message):
    with pytest.raises(PayloadError, match=message):
        Engine().add(Reading("bus", "gas", time, values))


def test_a_name_that_no_limit_would_match_is_pointed_out(caplog):
    Engine().add(Reading("bus", "gas", T0, {"CO": 250}))
    assert 'CO would not be judged: the quantity\'s name is "co"' in caplog.text


@pytest.mark.parametrize(
    "options", [{"profile": "tram"}, {"guidelines": ["nosh"]}, {"interval": "7s"}, {"shift": "6"}]
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(InputError, match=r"tram|nosh|7s|not a shift"):
        Engine(**options)


def test_asking_for_the_status_changes_nothing(busy_rig, contents):
    asked, left_alone = busy_rig(6000), busy_rig(6000)
    for second in range(6000, 8000, 7):
        asked.engine.status()
        for rig in (asked, left_alone):
            rig.send(busy.START - T0 + second, sensor="front", co=second % 150)
        asked.engine.status()
    assert contents(asked.engine.take_snapshots()) == contents(left_alone.engine.take_snapshots())
    assert asked.collect().lines == left_alone.collect().lines
    assert asked.engine.status() == left_alone.engine.status()


def test_a_reading_without_an_arrival_is_taken_at_its_word_unless_it_is_weeks_ahead():
    engine = Engine(guidelines="niosh")
    engine.tick(T0)
    for second in range(0, 600, 10):
        engine.add(Reading("bus", "gas", T0 + 5 * HOUR + second, {"co": second % 7}))
    assert [alert.cause for alert in engine.tick(T0 + 5 * HOUR + 600).alerts] == []
    assert engine.status()[0].time > T0 + 5 * HOUR
    with pytest.raises(PayloadError, match="over a week after the last tick"):
        engine.add(Reading("bus", "gas", T0 + 30 * 24 * HOUR, {"co": 1}))


@pytest.mark.parametrize("duration_s", [-1, "60"])
def test_a_duration_that_is_no_length_of_time_is_refused(duration_s):
    with pytest.raises(PayloadError, match="Give a number of seconds"):
        Reading("bus", "gas", T0, {"co": 1}, duration_s)
