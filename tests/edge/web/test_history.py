"""The alert history, read from a real store."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from airsill.alerts.episode import Episode
from airsill.outputs.incidents import incidents
from airsill.storage.store import Store
from airsill.web import history
from airsill.web.listing import entries

ZONE = ZoneInfo("Europe/London")


def episode(start, lasting_s=60, device="bus", rule="niosh:co:ceiling", **more):
    time = datetime.fromisoformat(start).replace(tzinfo=ZONE).timestamp()
    usual = {"cause": "limit", "severity": "warning", "quantity": "co", "message": rule}
    names = {"id": f"{device} {rule} {start}", "device": device, "rule": rule, "advice": ""}
    return Episode(start=time, end=time + lasting_s, **names, **usual | more)


@pytest.fixture
def add(tmp_path):
    store = Store(tmp_path, 10**8)

    def write(*episodes):
        for one in episodes:
            store.add_episode(one, ())
        store.commit()

    yield write
    store.close()


@pytest.fixture
def past(tmp_path):
    return history.AlertHistory(tmp_path, ZONE)


def counts(page):
    return {str(day["day"]): len(day["alerts"]) for day in page["days"]}


def test_an_incident_belongs_to_the_local_day_on_which_it_began(add, past):
    add(
        episode("2026-07-01T23:50", 7200),
        episode("2026-07-02T00:10", rule="graver", severity="critical"),
        episode("2026-07-03T00:30"),
        episode("2026-07-03T09:00", device="bus-2"),
    )
    assert counts(past.days("bus", date.max, ())) == {"2026-07-03": 1, "2026-07-01": 1}
    assert counts(past.days(None, date.max, ())) == {"2026-07-03": 2, "2026-07-01": 1}
    [day] = past.days("bus", date(2026, 7, 1), ())["days"]
    assert day["alerts"][0].alert.severity == "critical"


def test_every_day_is_reached_in_small_steps_whatever_the_order_of_writing(add, past, monkeypatch):
    monkeypatch.setattr(history, "READ_AT_ONCE", 4)
    days = [f"2026-03-{1 + n * 7 % 30:02}" for n in range(30)]
    add(*(episode(f"{day}T12:00") for day in days[:20]))
    assert not past.days("bus", date.max, ())["complete"]
    add(*(episode(f"{day}T12:00") for day in days[20:]))
    assert any(past.days("bus", date.max, ())["complete"] for _ in range(8))
    pages = [past.days("bus", date.max, ())]
    while pages[-1]["earlier"]:
        pages.append(past.days("bus", pages[-1]["earlier"], ()))
    found = [pair for page in pages for pair in counts(page).items()]
    assert found == [(day, 1) for day in sorted(days, reverse=True)]
    assert past.days("bus", pages[-1]["later"], ())["days"] == pages[-2]["days"]


def test_notices_displace_no_alert_from_the_plot_or_the_day(add, past):
    alert = episode("2026-03-01T06:00")
    gps = {"rule": "silent:lat", "cause": "silent", "quantity": "lat", "severity": "info"}
    add(
        alert, *(episode(f"2026-03-01T{7 + n // 60:02}:{n % 60:02}", 30, **gps) for n in range(300))
    )
    assert alert in past.ended_since("bus", alert.start)
    [day] = past.days("bus", date.max, ())["days"]
    assert [one.alert for one in day["alerts"]] == [alert]
    assert [(one["count"], one["lasted_s"]) for one in day["notices"]] == [(300, 9000)]


def test_the_time_under_an_early_warning_is_not_time_above_the_limit(add, past):
    alert = episode("2026-03-01T06:10", 300)
    add(episode("2026-03-01T06:00", 600, rule="warned", cause="forecast"), alert)
    [entry] = past.days("bus", date.max, ())["days"][0]["alerts"]
    assert (entry.start, entry.end) == (alert.start, alert.end)


def test_a_dead_instrument_is_one_entry_that_keeps_each_id_to_acknowledge():
    dead = {"cause": "silent", "message": "The CO sensor is dead"}
    notices = [
        episode("2026-03-01T06:00", rule=name, quantity=name, acknowledged=name == "co", **dead)
        for name in ("co", "no2", "so2")
    ]
    [entry] = entries(incidents(notices))
    assert entry.text == "The CO, NO2 and SO2 sensor is dead"
    assert entry.unacknowledged == ["bus no", "bus so"]
