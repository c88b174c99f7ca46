"""What the displays share: incidents, a sensor's word, and the standing's point."""

import re
from types import SimpleNamespace

import pytest
from msgspec import structs

from airsill.alerts.episode import Episode
from airsill.engine.status import worst_first
from airsill.outputs.figures import against_limit
from airsill.outputs.incidents import incidents
from airsill.outputs.influx_states import StandingPoints
from rig import HOUR, Rig


def episode(rule, start, end, severity="warning", cause="limit", quantity="co"):
    words = {"id": rule, "rule": rule, "device": "bus", "message": "", "advice": ""}
    return Episode(cause=cause, quantity=quantity, severity=severity, start=start, end=end, **words)


def states(rig):
    return {sensor.name: rig.view.sensor_state(sensor) for sensor in rig.view.sensors}


def test_episodes_that_touch_are_one_incident_led_by_the_gravest():
    found = incidents(
        [
            episode("warned", 0, 10, cause="forecast"),
            episode("hourly", 10, 100),
            episode("ceiling", 20, 30, "critical"),
            episode("daily", 90, 120),
            episode("dust", 25, 40, quantity="pm25"),
            episode("stuck:co", 50, 60, cause="stuck"),
            episode("again", 121, None),
        ]
    )
    assert [(one.alert.rule, len(one.others), one.start, one.end) for one in found] == [
        ("ceiling", 3, 0, 120),
        ("dust", 0, 25, 40),
        ("stuck:co", 0, 50, 60),
        ("again", 0, 121, None),
    ]


def test_a_sensor_on_a_wrong_clock_is_not_called_ok():
    rig = Rig()
    for at in range(0, 600, 5):
        rig.send(at, sensor="gps", speed=9)
        rig.send(at - 5 * HOUR, arrives=at, co2=800 + at % 7)
    assert states(rig) == {"gps": "ok", "gas": "clock"}


def test_a_sensor_is_not_called_ok_while_its_notice_is_open():
    rig = Rig()
    for at in range(0, 600, 5):
        rig.send(at, co2=(300 if at < 300 else 800) + at % 7)
    assert [alert.cause for alert in rig.view.alerts] == ["baseline"]
    assert states(rig) == {"gas": "baseline"}


def test_a_standing_is_written_each_minute_and_when_it_changes():
    rig, points, written = Rig(), StandingPoints(), []
    for at in range(0, 290, 5):
        rig.send(at, co=1 + at % 7 / 10)
        written += points.take_due([rig.view])
    # Nothing is current until the first interval has closed.
    standings = [re.search(rb'standing="(\w+)"', chunk.lines)[1] for chunk in written]
    assert standings == [b"stale"] + [b"on_track"] * 5
    assert b'standing,device=bus standing="on_track",reason="Under every' in written[-1].lines
    rig.send(290, co=300)
    [chunk] = points.take_due([rig.view])
    assert b'standing="exceeded",reason="CO reading went above the niosh ceiling' in chunk.lines


def test_a_notice_does_not_lift_a_mild_alert_above_a_graver_one():
    rig = Rig()
    rig.series(0, 60, 10, co=1)
    mild, notice = episode("mild", 0, None, "info"), episode("dead", 0, None, "critical", "silent")
    views = [
        structs.replace(rig.view, device=device, standing="exceeded", alerts=alerts)
        for device, alerts in {"a": (mild, notice), "b": (episode("graver", 0, None),)}.items()
    ]
    assert [view.device for view in worst_first(views)] == ["b", "a"]


@pytest.mark.parametrize(
    ("value", "limit", "text"),
    [
        (3049.27, 2500, "3,049 of 2,500 ppm"),
        (0.9493, 10, "0.95 of 10 ppm"),
        (0.000016, 2, "< 0.01 of 2 ppm"),
        (500.45, 500.4, "500.45 of 500.4 ppm"),
        (250.49, 250.5, "250 of 250.5 ppm"),
        (2500.3, 2500, "2,500.3 of 2,500 ppm"),
    ],
)
def test_a_figure_is_rounded_but_never_across_its_limit(value, limit, text):
    assert (
        against_limit(SimpleNamespace(value=value, limit=limit, unit="ppm", saturated=False))
        == text
    )
