"""`acknowledge`, `silence` and `forget`, with a real agent and a real broker."""

import csv
import re
import time

import pytest
from click.testing import CliRunner

from airsill.agent import asking
from airsill.commands.export import export
from airsill.commands.status import status
from airsill.commands.upkeep import acknowledge, forget, silence
from airsill.errors import InputError
from airsill.mqtt.client import broker_at, listen
from servers import Agent, until

SETTINGS = 'device = "box"\n[home_assistant]'


def run(command, *arguments):
    done = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def retained(broker):
    """The devices that have topics under airsill/, and those that have entities."""
    found = [one for one in listen(broker_at(broker.url), ["#"], 0.2) if one.retained]
    own = {one.topic.split("/")[1] for one in found if one.topic.startswith("airsill/")}
    names = (re.search(rb'"name":"([\w-]+)","manufacturer"', one.payload) for one in found)
    return own - {"box"}, {name[1].decode() for name in names if name}


def test_upkeep_of_a_running_a_stopped_and_a_cut_off_agent(tmp_path, mosquitto, monkeypatch):
    monkeypatch.setattr(asking, "FORGETTING_S", 0)
    names = {"running", "stopped", "cut-off", "kept"}
    with Agent(tmp_path / "agent", mosquitto, settings=SETTINGS) as agent:
        site, reading = agent.config, {"time": time.time(), "co": 250}
        waiting = [{"co": 3}, {"time": reading["time"] + 0.01, "co": 4}]
        mosquitto.publish([(f"sensors/{name}/gas", reading) for name in names], retain=True)
        mosquitto.publish([("airsill/running/ventilation", "{}")], retain=True)
        until(lambda: retained(mosquitto) == (names, names))
        assert "running: forgotten" in run(forget, site, "running")
        names.remove("running")
        until(lambda: retained(mosquitto) == (names, names))

        [short] = re.findall(r"(?s)\nkept:.*?Id (\w+)", run(status, site))
        assert "Reminders stop" in run(acknowledge, site, short, "--reason", "=on my\nway")
        mosquitto.stop()
        assert "will be cleared" in run(forget, site, "cut-off")
        agent.kill()
        mosquitto.start()
        mosquitto.publish([("sensors/stopped/gas", one) for one in waiting])
        assert "cleared already" in run(forget, site, "stopped")
        assert retained(mosquitto) == ({"kept", "cut-off"},) * 2
        assert "not running" in run(silence, site, "kept", "--for", "2h", "--reason", "filter")
        assert run(status, site).count("(awaits the agent)") == 2

        agent.start()
        until(lambda: retained(mosquitto) == ({"kept"}, {"kept"}))
        until(lambda: agent.status()["ledger"]["rejected"] >= 5)
        assert [device["device"] for device in agent.status()["devices"]] == ["kept"]
        shown = run(status, site)
    assert re.search(rf"Id {short}, acknowledged by .*: =on my way", shown)
    assert re.search(r"Standing: .*exceeded.*\n  Silenced until .*: filter", shown)
    actions = csv.DictReader(run(export, site, "--what", "actions").splitlines())
    assert [(row["device"], row["action"], row["reason"]) for row in actions] == [
        ("running", "forget", ""),
        ("kept", "acknowledge", "'=on my way"),
        ("cut-off", "forget", ""),
        ("stopped", "forget", ""),
        ("kept", "silence", "filter"),
    ]
    [row, *_] = csv.DictReader(run(export, site, "--device", "stopped").splitlines())
    assert row["co"] == "250.0"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "either --for"),
        (["--for", "1h", "--end"], "either --for"),
        (["--for", "2"], '--for: "2" is not a duration'),
        (["--for", "0s"], "from 1s to 7d"),
        (["--for", "8d"], "from 1s to 7d"),
        (["--for", "1h"], "holds no agent's state"),
    ],
)
def test_a_silence_that_cannot_be_is_refused(tmp_path, options, said):
    (tmp_path / "site.toml").write_text('[mqtt]\nurl = "mqtt://127.0.0.1:1"')
    with pytest.raises(InputError, match=said):
        run(silence, tmp_path / "site.toml", "bus", *options)
