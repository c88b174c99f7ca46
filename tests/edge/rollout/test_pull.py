"""Real git and the real agent, on a simulated clock and under a stand-in for systemd."""

import json
import os
import time

import pytest

from airsill import config
from airsill.agent.status import read_status
from airsill.errors import InputError
from airsill.rollout import pull, repository
from airsill.web.metrics import exposition
from simulated import Box, Computer

TRIAL_S = 10
DEAF = 'sensors = [{ topic = "sensors/+/air", root = "data" }]'


class PowerCut(BaseException):
    pass


class Bus:
    """While a pull waits, its agent runs, and is started again whenever it has ended.

    `meanwhile` is called at each step, for whatever else befalls the bus.
    """

    def __init__(self, folder, operator, **rollout):
        self.computer = Computer(time.time())
        self.monotonic = self.computer.monotonic
        folder.mkdir()
        self.folder, self.operator = folder, operator
        self.air, self.meanwhile, self.box, self.starts = {"co": 3}, lambda: None, None, 0
        self.may_start = lambda: True
        self.configure(**rollout)
        self.sleep(1)

    def configure(self, **rollout):
        self.own = self.operator.rollout_table(trial=f"{TRIAL_S}s", **rollout)
        self.crash()

    def sleep(self, seconds):
        if self.box and self.box.agent._stop.is_set():
            self.box.stop()
            self.box = None
        elif self.box is None and self.may_start():
            self.box, self.starts = Box(self.folder, self.computer, self.own), self.starts + 1
        if self.box:
            self.box.after(seconds, *filter(None, [self.air]))
        else:
            self.computer.uptime += seconds
        self.meanwhile()

    def run(self, seconds):
        for _ in range(seconds // 2):
            self.sleep(2)

    def crash(self):
        if self.box:
            self.box.cut_power()
        self.box = None

    @property
    def in_use(self):
        return getattr(config.load(self.folder / "site.toml"), "revision", "")[:12]

    def pull(self):
        """The revision, the state and the reason that the agent then reports."""
        pull.Puller(self.folder / "site.toml", self).pull()
        self.run(8)
        health = read_status(self.folder / "state").status.health()
        return health["revision"], health["rollout"], health["rollout_reason"]


@pytest.fixture
def bus(operator, tmp_path, monkeypatch):
    # It starts a process. test_admission.py and tests/deploy/test_rollout.py run it.
    monkeypatch.setattr(pull, "check_files", lambda *_: "")
    bus = Bus(tmp_path / "bus", operator)
    bus.run(10)
    yield bus
    bus.crash()


def test_a_revision_replaces_the_settings_that_it_names_and_shows_everywhere(bus, operator):
    assert bus.pull() == ("", "waiting", 'The repository has no branch "main". Push it.')
    revision = operator.push('guidelines = ["osha"]')
    assert bus.pull() == (revision, "current", "")
    status = bus.box.agent.status
    assert {result.guideline for result in status.devices[0].results} == {"osha"}
    assert f'airsill_rollout{{revision="{revision}",state="current"}} 1' in exposition(status, True)
    assert (bus.pull(), bus.starts) == ((revision, "current", ""), 2)


def test_without_a_link_the_revision_stays(bus, operator):
    revision = operator.push("")
    bus.pull()
    operator.served.rename(away := operator.folder / "away")
    assert bus.pull()[:2] == (revision, "waiting")
    away.rename(operator.served)
    assert bus.pull() == (revision, "current", "")


def test_only_a_signer_can_change_a_vehicle(bus, operator):
    operator.push("", signed=False)
    assert "no SSH signature" in bus.pull()[2]
    revision = operator.push(key=(key := operator.new_key("ben")))
    assert bus.pull() == (
        "",
        "refused",
        f"{revision} was refused: None of the signers has signed it. "
        "Sign it with one of their keys.",
    )
    bus.configure(signers=[key.with_suffix(".pub").read_text().strip()])
    bus.run(4)
    assert bus.pull() == (revision, "current", "")


def test_an_older_revision_is_refused_but_its_revert_is_taken(bus, operator):
    older, newer = operator.push('interval = "20s"'), operator.push('interval = "30s"')
    bus.pull()
    operator.serve(older)
    revision, state, reason = bus.pull()
    assert (revision, state) == (newer, "refused")
    assert f"{older} was refused: It does not follow {newer}" in reason
    reverted = operator.push('interval = "20s"')
    assert bus.pull() == (reverted, "current", "")
    assert len(list(bus.folder.glob("state/rollout/revisions/*"))) == 2


def test_a_vehicle_on_another_branch_takes_a_change_first(bus, operator, tmp_path):
    first = Bus(tmp_path / "first", operator, branch="early")
    old, new = operator.push(""), operator.push('interval = "20s"', branch="early")
    assert (first.pull()[0], bus.pull()[0]) == (new, old)
    first.crash()


def test_deaf_settings_never_reach_a_bus_that_is_parked_with_its_sensors_off(bus, operator):
    bus.air = None
    bus.run(10)
    operator.push(DEAF)
    assert "no longer hears co on sensors/bus/air" in bus.pull()[2]
    assert bus.starts == 1


def test_settings_that_turn_out_deaf_during_the_trial_are_taken_back(bus, operator):
    def new_sensor():
        if bus.box and bus.in_use:
            bus.box.after(0, {"co2": 900}, topic="sensors/bus/rear")

    bus.meanwhile = new_sensor
    operator.push('sensors = [{ topic = "sensors/+/rear", root = "data" }]')
    revision, state, reason = bus.pull()
    assert (revision, state, bus.starts) == ("", "refused", 3)
    assert "no longer hears co2 on sensors/bus/rear" in reason


def parked(bus):
    bus.air = None


def alarmed(bus):
    bus.air = {"co": 400}


def without_a_broker(bus):
    bus.box.broker.connected, bus.box.broker.error = False, "No connection."


def crowded(bus):
    bus.box.after(
        0, {f"field_{bus.monotonic():.0f}_{n}": 1 for n in range(60)}, topic="sensors/bus/x"
    )


@pytest.mark.parametrize("trouble", [parked, alarmed, without_a_broker, crowded])
def test_a_revision_is_not_blamed_for_unrelated_trouble(bus, operator, trouble):
    bus.meanwhile = lambda: bus.box and bus.in_use and trouble(bus)
    revision = operator.push("")
    assert bus.pull() == (revision, "current", "")
    assert trouble is not crowded or bus.box.agent.status.crowded_out


def test_a_subscription_that_the_broker_refuses_counts_only_if_it_is_new(bus, operator):
    def refuse():
        if bus.box and (bus.in_use or always):
            bus.box.broker.error = "The broker refuses tele/#."

    bus.meanwhile, always = refuse, False
    revision = operator.push("")
    assert bus.pull() == ("", "refused", f"{revision} was refused: The broker refuses tele/#.")
    always = True
    bus.run(4)
    assert bus.pull() == (revision, "current", "")


def never_starts(bus):
    bus.may_start = lambda: not bus.in_use


def keeps_crashing(bus):
    bus.meanwhile = lambda: bus.in_use and bus.monotonic() % 4 < 0.5 and bus.crash()


@pytest.mark.parametrize("failure", [never_starts, keeps_crashing])
def test_a_failing_revision_is_tried_twice_and_a_later_one_is_taken(bus, operator, failure):
    failure(bus)
    bad = operator.push("")
    for is_tried in (True, True, False):
        starts = bus.starts
        revision, state, reason = bus.pull()
        assert (revision, state, bus.starts > starts) == ("", "refused", is_tried)
        assert reason.startswith(f"{bad} was refused: The agent did not stay running")
    bus.may_start, bus.meanwhile = lambda: True, lambda: None
    assert operator.push() == bus.pull()[0]


def test_an_agent_that_hangs_on_a_revision_is_taken_back(bus, operator):
    def hang():
        if bus.box and bus.box.agent.status.rollout.revision:
            bus.box.agent._turn_or_recover = lambda: None

    bus.own, bus.meanwhile = operator.rollout_table(trial="2min"), hang
    bus.crash()
    bus.run(4)
    operator.push("")
    record = pull.Puller(bus.folder / "site.toml", bus).pull()
    assert "no progress" in record.refused.reason
    assert not bus.in_use


def test_a_stopped_agent_costs_a_revision_none_of_its_tries(bus, operator):
    bus.may_start = lambda: False
    bus.crash()
    revision = operator.push("")
    for _ in range(3):
        bus.pull()
        assert not bus.in_use
    bus.may_start = lambda: True
    assert bus.pull() == (revision, "current", "")


def cut_power_on_trial(bus):
    def cut():
        if bus.box and bus.box.agent.status.rollout.state == "trial" and bus.in_use:
            bus.crash()
            raise PowerCut

    bus.meanwhile = cut
    with pytest.raises(PowerCut):
        bus.pull()
    bus.meanwhile = lambda: None


@pytest.mark.parametrize("works", [True, False])
def test_a_trial_is_finished_after_a_power_cut_without_a_link(bus, operator, works):
    revision = operator.push("")
    cut_power_on_trial(bus)
    operator.served.rename(operator.folder / "away")
    if not works:
        never_starts(bus)
    assert bus.pull()[:2] == ((revision, "current") if works else ("", "refused"))


def test_a_revision_that_keeps_restarting_the_computer_is_taken_back(bus, operator):
    operator.push("")
    for _ in range(pull.MAX_WATCHES):
        cut_power_on_trial(bus)
    assert "cut short 10 times" in bus.pull()[2]


@pytest.mark.parametrize("writes", [0, 3, 4, 6])
def test_a_power_cut_at_any_write_leaves_the_old_or_the_new(bus, operator, monkeypatch, writes):
    left, fsync = iter(range(writes)), os.fsync

    def fsync_or_cut(descriptor):
        if next(left, None) is None:
            raise PowerCut
        fsync(descriptor)

    revision = operator.push('interval = "20s"')
    with monkeypatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(os, "fsync", fsync_or_cut)
        bus.pull()
    interval_s = config.load(bus.folder / "site.toml").interval_s
    assert (bus.in_use, interval_s) in {("", 10), (revision, 20)}
    assert bus.pull() == (revision, "current", "")


def test_a_damaged_mirror_and_record_are_made_again(bus, operator):
    operator.push("")
    bus.pull()
    for file in bus.folder.glob("state/rollout/mirror.git/**/*"):
        if file.is_file():
            file.unlink()
            file.write_text("[")
    revision = operator.push()
    assert bus.pull() == (revision, "current", "")
    (bus.folder / "state/rollout/record.json").write_text("")
    bus.run(8)
    assert "is damaged" in bus.box.agent.status.rollout.reason
    assert bus.pull() == (revision, "current", "")


def test_a_download_stops_at_its_limit_and_is_not_repeated(bus, operator, monkeypatch):
    monkeypatch.setattr(repository, "MAX_HISTORY_BYTES", 100_000)
    operator.write("big.json", json.dumps(os.urandom(200_000).hex()))
    operator.push("")
    assert "history is over" in bus.pull()[2]
    assert "history is over" in bus.pull()[2]
    assert not list(bus.folder.glob("state/rollout/mirror.git/*"))


def test_only_the_agents_user_may_pull(bus, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: bus.folder.stat().st_uid + 1)
    with pytest.raises(InputError, match="systemctl start airsill-rollout"):
        bus.pull()
