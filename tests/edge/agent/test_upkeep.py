"""Acknowledging, silencing and forgetting, with the real agent on a simulated clock."""

from functools import partial

import pytest
from msgspec.structs import replace

from airsill.agent import agent, asking
from airsill.agent.status import read_status
from airsill.errors import InputError
from airsill.outputs.apprise import AppriseOutput
from airsill.storage import queries, requests, schema
from simulated import Box, Computer

START, HOUR = 1_800_000_000.0, 3600
PACK = """
[[limits]]
quantity = "co"
kind = "ceiling"
value = 200
unit = "ppm"
severity = "critical"
[[limits]]
quantity = "co"
window = "10s"
value = 50
unit = "ppm"
[[limits]]
quantity = "co"
window = "20s"
value = 60
unit = "ppm"
"""
SETTINGS = 'guidelines = ["pack.toml"]\n[[notify]]\nurl = "json://127.0.0.1:1"'


class Site:
    """`told` has the headlines that people get."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.state, self.told = folder, folder / "state", []
        (folder / "pack.toml").write_text(PACK)
        monkeypatch.setattr(AppriseOutput, "_notify", self.note)

    def note(self, _title, body, _kind):
        self.told += [alert.partition("]")[0][1:] for alert in body.split("\n\n")]

    def start(self, computer=None):
        self.box = Box(self.folder, computer or self.box.computer, SETTINGS)
        self.settle()

    def kill_and_start(self, after_s=0):
        self.box.cut_power()
        self.box.computer.uptime += after_s
        self.start()

    def settle(self):
        for _ in range(4):
            self.box.after(0.01)

    def breathe(self, co, seconds=40):
        for n in range(seconds // 5):
            self.box.after(5, {"co": co + n % 3})
        self.settle()

    def ask(self, plan, *arguments):
        self.box.after(1)
        action = plan(*arguments, self.box.agent.status)
        action = replace(action.moved(self.box.computer.wall() - action.time), reason="a test")
        request = requests.submit(self.state, action)
        self.box.after(1)
        assert not request.exists()
        self.settle()

    @property
    def bus(self):
        self.box.after(1)
        [bus] = self.box.agent.status.devices
        return bus

    def stored(self, what):
        with schema.reading(self.state) as db:
            return what(db)


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path, monkeypatch)
    site.start(Computer(START))
    site.breathe(5, 10)
    yield site
    site.box.cut_power()


@pytest.fixture
def unsure(tmp_path, monkeypatch):
    """It has booted 8 hours behind, so it writes no checkpoint."""
    site = Site(tmp_path, monkeypatch)
    site.start(Computer(START - 8 * HOUR, synced=False))
    yield site
    site.box.cut_power()


def test_an_acknowledged_incident_stays_open_and_its_escalation_is_announced(site):
    site.breathe(100)
    before = site.bus
    site.ask(asking.acknowledgement, [before.alerts[0].id[:6].upper()])
    site.kill_and_start()
    site.breathe(100, 10)
    assert [(a.id, a.acknowledged) for a in site.bus.alerts] == [
        (alert.id, True) for alert in before.alerts
    ]
    assert (site.bus.standing, site.bus.acknowledgements[0].reason) == ("exceeded", "a test")
    assert [one.acknowledged for one in site.stored(queries.episodes)] == [True, True]
    site.breathe(300, 10)
    assert [a.severity for a in site.bus.alerts if not a.acknowledged] == ["critical"]
    site.breathe(5, 100)
    assert site.told == ["warning", "critical", "resolved"]


def test_acknowledging_a_lesser_alert_leaves_the_graver_one_to_remind(site):
    site.breathe(300)
    lesser = next(alert for alert in site.bus.alerts if alert.severity == "warning")
    site.ask(asking.acknowledgement, [lesser.id])
    assert {(a.severity, a.acknowledged) for a in site.bus.alerts} == {
        ("warning", True),
        ("critical", False),
    }
    assert site.box.broker.published[-1]["acknowledged"]


def test_several_alerts_of_one_device_are_acknowledged_at_once(site):
    for n in range(30):
        site.box.after(5, {"co": 5 + n % 3, "co2": 700 + n, "no2": 20 + n})
    for n in range(30):
        site.box.after(10, {"pm25": 5 + n % 3}, topic="sensors/bus/dust")
    ids = {alert.quantity: alert.id for alert in site.bus.alerts}
    site.ask(asking.acknowledgement, [ids["co"], ids["no2"][:4], ids["co"][:6]])
    assert {one.quantity: one.acknowledged for one in site.bus.alerts} == {
        "co": True,
        "no2": True,
        "co2": False,
    }
    site.box.after(1, {"co": 300}, topic="sensors/tram/air")
    site.box.after(1)
    bus, tram = site.box.agent.status.devices
    with pytest.raises(InputError, match="several devices"):
        asking.acknowledgement([bus.alerts[0].id, tram.alerts[0].id], site.box.agent.status)


def test_a_silence_records_everything_and_tells_only_of_what_is_critical(site):
    site.ask(asking.silence, "bus", HOUR)
    site.breathe(100)
    assert (site.bus.standing, site.told) == ("exceeded", [])
    site.breathe(5)
    assert [(e.state, e.silenced) for e in site.stored(queries.episodes)] == [
        ("resolved", True)
    ] * 2
    site.breathe(100)
    site.breathe(300, 10)
    site.breathe(100, 90)
    assert {alert.severity for alert in site.bus.alerts} == {"warning"}
    assert site.told == ["critical"]
    site.kill_and_start()
    site.breathe(5)
    assert site.told == ["critical", "resolved"]
    site.breathe(100)
    site.breathe(5)
    assert site.told == ["critical", "resolved"]


@pytest.mark.parametrize("ending", ["expiry", "command", "expiry while it is off", "set back"])
def test_what_is_open_when_a_silence_ends_is_announced_once(site, ending):
    site.ask(asking.silence, "bus", 120)
    site.breathe(100)
    site.kill_and_start()
    assert (site.bus.silence.reason, site.told) == ("a test", [])
    if ending == "command":
        site.ask(asking.end_of_silence, "bus")
    elif ending == "expiry":
        site.breathe(100, 85)
    elif ending == "set back":
        site.box.computer.booted -= HOUR
    else:
        site.kill_and_start(after_s=100)
    site.breathe(100, 5)
    assert (site.bus.silence, site.told) == (None, ["warning"])
    site.kill_and_start()
    site.breathe(5, 100)
    assert site.told == ["warning", "resolved"]


def test_the_end_of_an_alert_that_people_were_told_of_is_sent_during_a_silence(site):
    site.breathe(100)
    site.ask(asking.silence, "bus", HOUR)
    site.breathe(5)
    assert site.told == ["warning", "resolved"]


def test_a_silence_does_not_cover_an_exceedance_from_before_it(site):
    site.box.after(100)
    site.ask(asking.silence, "bus", HOUR)
    site.box.after(1, *({"time": START + s, "co": 100 + s % 3} for s in range(20, 100, 5)))
    site.breathe(5, 10)
    assert site.told[:1] == ["warning"]


def test_a_silence_keeps_its_length_when_the_clock_is_confirmed(unsure):
    unsure.breathe(5, 10)
    unsure.ask(asking.silence, "bus", HOUR)
    asked_at = unsure.box.computer.uptime - 1
    unsure.breathe(100)
    unsure.kill_and_start()
    unsure.box.computer.booted, unsure.box.computer.synced = START, True
    unsure.breathe(100, 10)
    assert unsure.bus.silence.until == pytest.approx(START + asked_at + HOUR, abs=1)
    assert unsure.told == []


def test_a_forgotten_device_stays_away_until_it_reports_again(site):
    site.box.after(1, {"co": 5, "serial": "A17"})
    site.breathe(300)
    last = site.box.computer.wall()
    site.ask(asking.silence, "bus", HOUR)
    site.ask(asking.forgetting, "bus")
    episodes = site.stored(queries.episodes)
    assert {(one.state, one.outcome) for one in episodes} == {("resolved", "unmeasured")}
    assert all(one.message.endswith("forgotten: a test") for one in episodes)
    assert site.told == ["critical", "no data"]
    assert max(piece.end for piece in queries.read_intervals(site.state)["bus"]) >= last
    assert [serial for _, serial in queries.read_serials(site.state, "bus")["co"]] == ["A17"]
    site.kill_and_start()
    assert (site.box.agent.status.devices, site.box.broker.published) == ((), [])
    site.breathe(5, 10)
    assert (site.bus.alerts, site.bus.silence) == ((), None)
    site.kill_and_start()
    assert site.bus.device == "bus"


@pytest.mark.parametrize("reports_again", [False, True])
def test_forgetting_keeps_its_place_in_a_journal_that_is_fed_again(unsure, reports_again):
    unsure.breathe(300)
    unsure.ask(asking.forgetting, "bus")
    unsure.breathe(5, 10 * reports_again)
    unsure.kill_and_start()
    unsure.box.computer.booted, unsure.box.computer.synced = START, True
    unsure.settle()
    assert [one.alerts for one in unsure.box.agent.status.devices] == [()] * reports_again
    assert {one.state for one in unsure.stored(queries.episodes)} == {"resolved"}
    assert unsure.told == ["critical", "no data"]
    assert queries.read_intervals(unsure.state)["bus"][0].start == pytest.approx(START, abs=10)


def test_a_salvage_does_not_bring_back_a_forgotten_device(site, monkeypatch):
    site.breathe(5)
    site.box.after(1, {"co": 5}, topic="sensors/tram/air")
    site.ask(asking.forgetting, "bus")
    monkeypatch.setattr(agent.schema, "is_sound", lambda _: False)
    site.kill_and_start()
    assert site.box.agent.status.damage
    assert site.bus.device == "tram"


def test_a_request_that_outlives_its_commit_is_not_done_twice(site):
    site.ask(asking.forgetting, "bus")
    site.breathe(5, 10)
    requests.submit(site.state, *site.stored(queries.actions))
    (site.state / "0.request").write_text("not JSON")
    assert site.bus.device == "bus"
    site.box.after(1)
    assert not requests.waiting(site.state)


def test_a_stopped_agent_s_status_shows_what_awaits_it(tmp_path, monkeypatch):
    site = Site(tmp_path, monkeypatch)
    site.start(Computer(asking.time.time() - 45))
    site.box.after(0, {"co": 5}, topic="sensors/tram/air")
    site.breathe(100)
    alert = site.box.agent.status.devices[1].alerts[0]
    site.box.stop()
    asking.ask(site.state, partial(asking.acknowledgement, [alert.id]), "seen")
    asking.ask(site.state, partial(asking.silence, "bus", HOUR), "filter")
    asking.ask(site.state, partial(asking.forgetting, "tram"), "sold")

    def check(status, pending):
        [bus] = status.devices
        assert (bus.silence.reason, bus.alerts[0].acknowledged) == ("filter", True)
        assert [(one.reason, one.pending) for one in status.actions] == [
            (reason, pending) for reason in ("seen", "filter", "sold")
        ]

    check(read_status(site.state).status, pending=True)
    site.start()
    check(site.box.agent.status, pending=False)
    site.box.stop()


def test_an_agent_that_does_not_answer_is_not_said_to_have_done_it(site, monkeypatch):
    monkeypatch.setattr(asking, "ANSWER_S", 0)
    with pytest.raises(InputError, match="no device"):
        asking.ask(site.state, partial(asking.forgetting, "tram"), "")
    with pytest.raises(InputError, match="has not confirmed"):
        asking.ask(site.state, partial(asking.forgetting, "bus"), "")
    site.box.after(1)
    assert site.box.agent.status.devices == ()


def test_what_is_unknown_is_refused_with_the_choices(site):
    site.breathe(300)
    status = site.box.agent.status
    [critical] = (alert for alert in site.bus.alerts if alert.severity == "critical")
    for typed in ("zzzzzz", "", critical.id[:3]):
        with pytest.raises(InputError, match=f"(?s)not the id.*{critical.id[:6]}  bus: CO"):
            asking.acknowledgement([critical.id, typed], status)
    with pytest.raises(InputError, match=r'no device "buss"\. Devices: bus\.'):
        asking.forgetting("buss", status)
    with pytest.raises(InputError, match="not silenced"):
        asking.end_of_silence("bus", status)
    twins = (replace(critical, id="abcd1"), replace(critical, id="abcd2"))
    with pytest.raises(InputError, match="Several ids"):
        asking.acknowledgement(
            ["abcd"], replace(status, devices=(replace(site.bus, alerts=twins),))
        )
