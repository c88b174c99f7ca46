"""A message that is not used shows wherever the agent's health does."""

import pytest

from servers import until

REASON = "the device has 64 sensors in use, which is the limit"


@pytest.fixture(scope="module")
def site(start_site):
    with start_site() as site:
        site.send((f"sensors/bus/<b>{n}", {"x": 1}) for n in range(70))
        yield site


def test_a_refusal_at_a_limit_fails_the_health_check_and_is_in_the_metrics(site):
    assert REASON in site.json("/healthz")["faults"]["room"]
    metrics = site.get("/metrics").text
    assert 'airsill_ledger_total{entry="over_limit"} 6' in metrics
    assert f'airsill_refusal_time_seconds{{reason="{REASON}"}}' in metrics


def test_it_is_in_the_terminal_after_a_restart_too(site, airsill):
    until(lambda: site.agent.status()["refusals"])
    site.agent.stop()
    site.agent.start()
    assert "6, last from sensors/bus/<b>69" in airsill("status", site.agent.config).stdout
