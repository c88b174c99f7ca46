import json
import os
import signal
import subprocess
import sys
from concurrent.futures import Future

import pytest

from airsill.alerts.episode import Episode
from airsill.errors import InputError
from airsill_sim.demo import setup, story, view
from servers import until


@pytest.fixture(scope="module")
def headless(airsill, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, airsill("demo", "--headless", "--out", "out", cwd=folder).stdout


def test_the_headless_demo_raises_and_clears_an_alert(headless):
    said = " ".join(headless[1].split())
    assert "simulated" in said
    assert said.index("ALERT bus-1: CO2") < said.index("Cleared bus-1: CO2")
    assert said.count("ALERT") == 1
    assert "warming up" not in said


def test_a_crowded_bus_asks_for_fresh_air_and_a_dead_sensor_is_not_green(headless):
    said = " ".join(headless[1].split())
    assert said.index("Fresh air bus-1: It is full") < said.index("ALERT bus-1: CO2")
    assert "Fresh air bus-2: It is full" in said
    assert "ALERT bus-2" not in said
    assert said.count("Dead sensor bus-3: No readings of CO2, CO") == 1
    assert "bus-3 attention" in said


def test_it_ends_with_a_fleet_report_that_names_the_leaking_bus(headless):
    *_, summary, finding, place = headless[1].splitlines()
    assert "1 of 4 vehicles needs the workshop" in summary
    assert finding.startswith("bus-4: Exhaust leak")
    report = headless[0] / "out" / "fleet" / "report.html"
    assert place.endswith(str(report))
    assert "simulated" in report.read_text()


def test_it_leaves_bundles_settings_and_state_that_other_commands_read(airsill, headless):
    out = headless[0] / "out"
    for model in ("co2-gart", "so2-mars-svr"):
        assert {"model.onnx", "report.html"} < {p.name for p in (out / "models" / model).iterdir()}
    report = airsill("exposure", out / "state", "--guidelines", "bus-co2", "--json").stdout
    exceeded = [r for r in json.loads(report)["results"] if r["verdict"] == "exceeded"]
    assert [(result["device"], result["limit"]) for result in exceeded] == [("bus-1", 2500)]


def test_the_live_view_runs_in_the_same_folder_and_ends_on_ctrl_c(headless, tmp_path):
    screen = tmp_path / "screen"
    command = [sys.executable, "-m", "airsill", "demo", "--out", headless[0] / "out"]
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"}
    with screen.open("w") as file:
        demo = subprocess.Popen(command, stdout=file, stderr=file, env=terminal)
    try:
        until(lambda: b"roadside-1" in screen.read_bytes() or demo.poll() is not None, 300)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    finally:
        demo.kill()
    assert "Ctrl-C ends the demo" in screen.read_text()
    assert "Traceback" not in screen.read_text()


def test_it_never_clears_a_folder_that_is_not_its_own(tmp_path):
    (tmp_path / "state").mkdir()
    with pytest.raises(InputError, match="was not made by the demo"):
        setup.claim(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_it_fails_on_an_alert_that_does_not_clear(monkeypatch):
    monkeypatch.setattr(story, "PATIENCE_S", 0)
    names = dict.fromkeys(("id", "rule", "quantity", "severity", "message", "advice"), "")
    opened = Episode(device="bus-1", cause="limit", start=0, **names)
    watched = story.Watched(None, Future(), [opened])
    with pytest.raises(story.DemoError, match="not cleared"):
        watched.wait_until(watched.has_cleared, "not cleared")


def test_its_story_tells_an_event_once_and_going_off_duty_is_no_all_clear():
    def event(rule, severity, **ending):
        words = {"id": rule, "rule": rule, "message": rule, "advice": "", "quantity": "co"}
        return Episode(device="bus", cause="limit", severity=severity, start=0, **words, **ending)

    night = {"end": 600, "outcome": "off_duty"}
    rules = ("grave", "critical"), ("mild", "warning")
    events = [event(*rule) for rule in rules] + [event(*rule, **night) for rule in rules[::-1]]
    told = [line.plain.strip() for line in view.story(events)]
    assert told == ["00:00 ALERT bus: grave.", "00:10 Ended bus: grave."]
