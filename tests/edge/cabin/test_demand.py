"""The ventilation demand, in a loop with a cabin that shares nothing with the simulator's."""

import random
from itertools import groupby, pairwise

import pytest

from airsill import Engine, Reading
from rig import T0, Rig, limit

MINUTE = 60


class Coach:
    """Smaller and tighter than the engine assumes, with a filter, a slow damper and a slow sensor.

    Its unit follows the `set point`, only the `mode`, or `nothing`. By itself it takes in little.
    """

    VOLUME_M3, BREATH_M3_H, LEAKS_PER_H, OWN_PER_H, MOST_PER_H = 40, 0.018, 0.7, 2.0, 16.0

    def __init__(self, follows="set point", period_s=10, sends=("co2",)):
        self.follows, self.period_s, self.sends = follows, period_s, sends
        self.engine, self.noise, self.second = Engine(), random.Random(1), 0
        self.co2 = self.sensed_co2 = 600.0
        self.co, self.pm25, self.fan_per_h = 0.3, 5.0, self.OWN_PER_H
        self.demand, self.modes, self.highest_co2, self.pm25_dose = None, [], 0.0, 0.0

    def drive(self, minutes, passengers, outdoor_pm25=10.0, leak_ppm_h=0.0):
        for _ in range(minutes * MINUTE):
            self.fan_per_h += (self.wanted_per_h() - self.fan_per_h) / 20
            fan, leaks = self.fan_per_h, self.LEAKS_PER_H
            breath_ppm_h = passengers * self.BREATH_M3_H / self.VOLUME_M3 * 1e6
            self.co2 += (breath_ppm_h - (fan + leaks) * (self.co2 - 440)) / 3600
            self.co += (leak_ppm_h - (fan + leaks) * (self.co - 0.3)) / 3600
            self.pm25 += ((0.6 * fan + leaks) * outdoor_pm25 - (fan + leaks + 4) * self.pm25) / 3600
            self.sensed_co2 += (self.co2 - self.sensed_co2) / 30
            self.highest_co2 = max(self.highest_co2, self.co2)
            self.pm25_dose += self.pm25
            self.second += 1
            if self.second % self.period_s == 0:
                self.report(passengers=passengers, outdoor_pm25=outdoor_pm25)
            if self.second % 10 == 3:
                self.tick()
        return self

    def wanted_per_h(self):
        if self.follows == "nothing" or not self.demand or self.demand.mode == "auto":
            return self.OWN_PER_H
        if self.follows == "mode":
            return self.MOST_PER_H * (self.demand.mode == "fresh")
        return min(self.demand.air_changes, self.MOST_PER_H)

    def report(self, **true):
        true |= {"co2": self.sensed_co2, "co": self.co, "pm25": self.pm25}
        values = {name: true[name] * self.noise.gauss(1, 0.02) for name in self.sends}
        self.engine.add(Reading("coach", "box", T0 + self.second, values))

    def tick(self):
        for change in self.engine.tick(T0 + self.second).demands:
            self.demand = change.demand
        self.modes.append(self.demand and self.demand.mode)


def changes(modes):
    return sum(one != other for one, other in pairwise(filter(None, modes)))


@pytest.mark.parametrize(
    ("follows", "period_s", "sends"),
    [
        ("set point", 1, ("co2",)),
        ("set point", 60, ("co2", "passengers")),
        ("mode", 60, ("co2",)),
    ],
)
def test_fresh_air_comes_ahead_of_the_limit_and_ends_when_the_crowd_has_gone(
    follows, period_s, sends
):
    coach = Coach(follows, period_s, sends).drive(5, passengers=2)
    assert coach.demand.mode == "auto"
    coach.drive(25, passengers=55).drive(15, passengers=2)
    assert coach.highest_co2 < 2500
    assert coach.demand.mode == "auto"
    assert changes(coach.modes) == 2


def test_a_demand_that_is_ignored_stays_and_does_not_wind_up():
    coach = Coach("nothing").drive(25, passengers=55)
    assert coach.highest_co2 > 5000
    assert (coach.demand.mode, coach.demand.air_changes, changes(coach.modes)) == ("fresh", 20, 1)


@pytest.mark.parametrize("sends", [("co2", "outdoor_pm25"), ("co2", "co", "pm25", "outdoor_pm25")])
def test_smoke_is_shut_out_for_as_long_as_co2_allows(sends):
    obeying, ignoring = (
        Coach(follows, sends=sends).drive(3, passengers=2).drive(8, 15, outdoor_pm25=300)
        for follows in ("mode", "nothing")
    )
    assert obeying.pm25_dose < 0.6 * ignoring.pm25_dose
    assert (obeying.demand.mode, obeying.demand.air_changes) == ("recirculate", 0)
    obeying.drive(30, 15, outdoor_pm25=300)
    assert "fresh" in obeying.modes
    assert obeying.highest_co2 < 2500


def test_a_filter_that_keeps_the_cabin_clean_makes_no_plume():
    coach = Coach(sends=("co2", "pm25", "outdoor_pm25")).drive(15, 2, outdoor_pm25=25)
    assert coach.pm25 < 10
    assert set(coach.modes) <= {None, "auto"}


def test_an_exhaust_leak_gets_fresh_air_even_in_smoke_and_although_that_hides_it():
    coach = Coach(sends=("co2", "co", "outdoor_pm25")).drive(3, 2, outdoor_pm25=300)
    assert coach.demand.mode == "recirculate"
    coach.drive(15, 2, outdoor_pm25=300, leak_ppm_h=100)
    assert coach.co < 9
    assert (coach.demand.mode, coach.demand.reason[:10]) == ("fresh", "CO is high")


def lively(level, spread=0.02):
    return lambda at: level * random.Random(at + level).gauss(1, spread)


def live(rig, start, end, every=10, **values):
    """The mode after each reading. A value may be a function of the time."""
    modes = []
    for at in range(start, end, every):
        rig.send(at, **{name: one(at) if callable(one) else one for name, one in values.items()})
        modes.append(rig.view.demand.mode)
    return modes


SMOKE = {"co2": lively(700), "co": lively(0.5), "outdoor_pm25": lively(200)}


def test_no_recirculation_is_asked_for_against_the_advice_of_an_open_co2_alert():
    rig = Rig(limit("co2", "stel", 2500))
    live(rig, 0, 15 * MINUTE, **SMOKE | {"co2": lively(4500)})
    modes = live(rig, 15 * MINUTE, 22 * MINUTE, **SMOKE)
    assert "recirculate" not in modes
    assert rig.view.demand.reason == "A CO2 alert is open, so the air is not recirculated"
    assert "recirculate" in live(rig, 22 * MINUTE, 35 * MINUTE, **SMOKE)


@pytest.mark.parametrize(("plume", "word"), [(9, "higher than usual"), (90, "high")])
def test_only_dirty_air_is_called_high(plume, word):
    rig = Rig()
    live(rig, 0, 600, **SMOKE | {"outdoor_pm25": lively(4)})
    live(rig, 600, 660, **SMOKE | {"outdoor_pm25": lively(plume)})
    assert rig.view.demand.reason == f"PM2.5 is {word} outside"


@pytest.fixture
def recirculating():
    rig = Rig()
    assert live(rig, 0, 60, **SMOKE)[-1] == "recirculate"
    return rig


@pytest.mark.parametrize(
    "noisy",
    [
        {"co2": lively(1600, 0.04)},
        {"co": lively(9, 0.2)},
        {"co": lively(4.3, 0.1), "outdoor_pm25": lively(200)},
        {"outdoor_pm25": lively(35, 0.1), "pm25": lively(33, 0.1)},
        {"outdoor_pm25": lively(200), "co2": lively(1900, 0.04)},
    ],
)
def test_noise_about_a_threshold_changes_the_mode_at_most_once_in_five_minutes(noisy):
    assert changes(live(Rig(), 0, 30 * MINUTE, **{"co2": lively(700)} | noisy)) <= 6


@pytest.mark.parametrize(
    ("fault", "within_s"),
    [
        ({"co2": None}, 40),
        ({"co": None}, 40),
        ({"co2": 200}, 40),
        ({"co2": 700}, 340),
        ({"co": lively(6)}, 40),
        ({"co": 0.5}, 340),
        ({"no2": lively(3000)}, 40),
    ],
)
def test_recirculation_ends_when_the_cabins_air_gives_cause_for_doubt(
    recirculating, fault, within_s
):
    modes = live(recirculating, 60, 160 + within_s, **SMOKE | fault)
    assert set(modes[within_s // 10 :]) == {"auto"}


@pytest.mark.parametrize(("resolution", "mode"), [({}, "auto"), ({"resolution": 1}, "recirculate")])
def test_co_that_is_always_zero_is_believed_only_of_a_coarse_sensor(resolution, mode):
    rig = Rig(sensors=[{"topic": "sensors/+/gas", "fields": {"co": resolution}}])
    assert live(rig, 0, 60, **SMOKE | {"co": 0})[-1] == mode


def test_smoke_that_has_come_in_is_no_reason_to_let_in_more():
    assert live(Rig(), 0, 60, **SMOKE, pm10=lively(180))[-1] == "recirculate"


def test_puffs_of_traffic_do_not_work_the_damper_every_few_minutes():
    def outside(at):
        return lively(25 if at % 180 >= 140 else 8)(at)

    modes = live(Rig(), 0, 15 * MINUTE, co2=lively(700), pm25=lively(12), outdoor_pm25=outside)
    spells = [10 * len(list(same)) for _, same in groupby(modes)]
    assert 1 <= changes(modes) <= 4
    assert min(spells[1:-1]) >= 2 * MINUTE


def test_fresh_air_outlasts_a_gap_in_co2_but_not_a_dead_sensor():
    rig = Rig()
    live(rig, 0, 40, co2=lively(2300))
    modes = live(rig, 40, 520, every=20, co2=None, speed=lively(8))
    assert set(modes[:15]) == {"fresh"}
    assert modes[-1] == "auto"


@pytest.mark.parametrize("use", [{"passengers": 40}, {"speed": lively(10)}])
def test_a_bus_in_use_after_its_shift_still_gets_fresh_air(use):
    assert live(Rig(shift="06:00-14:00"), 0, 60, co2=lively(4000), **use)[-1] == "fresh"


def test_a_restart_does_not_cut_short_the_fresh_air_that_hides_a_leak(recirculating):
    live(recirculating, 60, 90, **SMOKE | {"co": lively(15)})
    live(recirculating, 90, 130, **SMOKE)
    recirculating.restart()
    assert set(live(recirculating, 130, 180, **SMOKE)) == {"fresh"}


def test_one_dead_twin_ends_recirculation(recirculating):
    for at in range(60, 120, 10):
        recirculating.send(at, sensor="rear", co2=lively(710)(at))
        live(recirculating, at, at + 10, **SMOKE)
    assert live(recirculating, 120, 200, **SMOKE)[-1] == "auto"


def test_without_a_co2_sensor_the_air_is_never_recirculated():
    assert set(live(Rig(), 0, 120, outdoor_pm25=lively(200), pm25=lively(20))) == {"auto"}


def test_recirculation_does_not_go_on_for_ever(recirculating):
    assert "auto" in live(recirculating, 60, 22 * MINUTE, every=20, **SMOKE)


def test_co_above_a_ceiling_asks_at_once_whatever_else_is_in_doubt(recirculating):
    recirculating.send(53, co=250, co2=None, outdoor_co=900, ignition=0)
    assert recirculating.view.time < T0 + 53
    assert recirculating.pipeline.take_demands()["bus"].mode == "fresh"


def test_co_from_a_sensor_with_a_slow_clock_still_asks_for_fresh_air():
    rig = Rig()
    for at in range(0, 60, 10):
        rig.send(at, arrives=at + 200, co=60 + at)
    assert rig.view.demand.mode == "fresh"


@pytest.mark.parametrize(
    ("inside", "outside", "mode"),
    [(12, 40, "recirculate"), (12, 12.5, "fresh"), (12, None, "fresh"), (40, 90, "fresh")],
)
def test_co_counts_as_from_inside_unless_it_is_low_and_plainly_worse_outside(inside, outside, mode):
    air = {"co2": lively(700), "co": lively(inside), "outdoor_co": outside and lively(outside)}
    rig = Rig()
    live(rig, 0, 30, **air | {"co": 1})
    assert live(rig, 30, 90, **air)[-1] == mode


def test_a_co2_sensor_at_full_scale_asks_for_all_the_air_there_is():
    rig = Rig(sensors=[{"topic": "sensors/+/gas", "fields": {"co2": {"range": [400, 2000]}}}])
    live(rig, 0, 60, co2=2000)
    assert rig.view.demand.air_changes == 20


def test_it_keeps_to_the_sites_own_limit():
    modes = [
        live(rig, 0, 60, co2=lively(900))[-1] for rig in (Rig(), Rig(limit("co2", "twa", 1000)))
    ]
    assert modes == ["auto", "fresh"]


def test_a_silence_the_end_of_duty_and_an_agent_that_hears_nothing_give_auto(recirculating):
    assert recirculating.view.outdated().demand.mode == "auto"
    live(recirculating, 60, 120, co2=lively(3000), ignition=1)
    assert live(recirculating, 120, 160, co2=lively(3000), ignition=0)[-1] == "auto"
    assert live(recirculating, 160, 200, co2=lively(3000), ignition=1)[-1] == "fresh"
    recirculating.wait(120)
    assert recirculating.view.demand.mode == "auto"


def test_a_restart_brings_no_old_demand_back(recirculating):
    recirculating.restart()
    recirculating.now += 300
    recirculating.feed([])
    assert recirculating.view.demand.mode == "auto"
    recirculating.send(360, sensor="gps", speed=3)
    assert recirculating.view.demand.mode == "auto"


@pytest.mark.parametrize(("setting", "mode"), [("live", "auto"), ("simulated", "fresh")])
def test_a_backlog_makes_no_demand(setting, mode):
    rig = Rig(ventilation_demand=setting)
    rig.now = T0 + 1200
    rig.feed([rig.message(at, co2=3000 + at, co=250) for at in range(0, 300, 10)])
    assert [demand.mode for demand in rig.pipeline.take_demands().values()] == [mode]


def test_means_of_a_minute_give_a_steady_demand():
    rig, modes = Rig(), []
    for at in range(7, 600, 60):
        rig.send(at, arrives=at + 62, duration=60, co2=lively(700)(at), outdoor_pm25=200 + at)
        for _ in range(5):
            modes.append(rig.view.demand.mode)
            rig.wait(11)
    assert set(modes[15:]) == {"recirculate"}


@pytest.mark.parametrize("settings", [{"profile": "roadside"}, {"ventilation_demand": "off"}])
def test_a_roadside_box_makes_no_demand_and_nor_does_a_bus_that_is_told_not_to(settings):
    rig = Rig(**settings)
    rig.series(0, 200, 10, co=250)
    assert (rig.view.demand, rig.pipeline.take_demands()) == (None, {})
