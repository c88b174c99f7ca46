"""Messages that hold several readings, of which one is refused."""

import json

from airsill.core.readings import Message
from rig import T0, Rig, limit

YEAR = 365 * 86400
TWINS = {"topic": "twins/{device}", "twins": "channels", "time": "time", "fields": {"co": "co"}}


def message(topic, body, at, **flags):
    return Message(topic, json.dumps(body).encode(), T0 + at, **flags)


def test_a_clock_that_jumps_ahead_does_not_cost_the_rest_of_a_pack():
    rig = Rig(limit("co", "ceiling", 200), sensors=[{"preset": "senml", "topic": "senml/{device}"}])
    packs = [[(at, 2 + at % 3)] for at in range(20)] + [[(YEAR, 2), (YEAR + 1, 250)]]
    for at, pack in enumerate(packs):
        records = [{"n": "co", "u": "ppm", "t": T0 + time, "v": co} for time, co in pack]
        rig.now = T0 + at
        rig.feed([message("senml/bus", records, at)], listening=True)
    assert [alert.peak for alert in rig.alerts()] == [250]
    assert (rig.counts["used"], rig.counts["rejected"]) == (21, 0)


def test_a_second_twin_passes_a_ceiling_in_an_undated_message_that_waited():
    rig = Rig(limit("co", "ceiling", 200), sensors=[TWINS])
    body = {"channels": {"1": {"co": 2}, "2": {"co": 250}}}
    rig.feed([message("twins/bus", body, 0, queued=True)])
    assert [alert.peak for alert in rig.alerts()] == [250]


def test_twins_whose_clock_jumps_ahead_leave_the_ledger_sound():
    rig = Rig(limit("co", "ceiling", 200), sensors=[TWINS])
    for at in range(40):
        body = {"time": T0 + at + YEAR * (at >= 20), "channels": {"1": {"co": 2}, "2": {"co": 3}}}
        rig.now = T0 + at
        rig.feed([message("twins/bus", body, at)], listening=True)
    assert (rig.collect().counts["used"], rig.counts["rejected"]) == (40, 0)
