"""The ventilation demand on a real broker, and with the simulator's buses obeying it."""

import json
import runpy
import subprocess
import time
from pathlib import Path

from airsill_sim.physics.devices import START, bus
from servers import HOST, Agent, program, until

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "ventilation.py"


def subscribe(broker, *options):
    command = [program("mosquitto_sub"), "-h", HOST, "-p", str(broker.port), "-V", "5"]
    command += ["-t", "airsill/bus-1/ventilation", *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout


def retained(broker):
    """The payload, with the seconds for which the broker will keep it."""
    kept_s, _, payload = subscribe(broker, "-C", "1", "-W", "1", "-F", "%E %p").partition(" ")
    return json.loads(payload) | {"kept_s": int(kept_s)} if payload else {}


def test_a_demand_is_retained_expires_is_not_queued_and_ends_with_the_agent(mosquitto, tmp_path):
    session = ["-i", "controller", "-c", "-q", "1"]
    subscribe(mosquitto, *session, "-E")
    with Agent(tmp_path / "agent", mosquitto) as agent:
        mosquitto.publish([("sensors/bus-1/gas", {"co": 250})])
        until(lambda: retained(mosquitto).get("mode") == "fresh")
        demand = retained(mosquitto)
        assert demand.keys() == {"mode", "air_changes", "reason", "expires", "kept_s"}
        assert 0 < demand["expires"] - time.time() <= 90
        assert 0 < demand["kept_s"] <= 90
        assert agent.stop() == 0
    first = json.loads(subscribe(mosquitto, *session, "-C", "1", "-W", "5"))
    assert (first["mode"], first["air_changes"]) == ("auto", None)


def test_a_crowded_bus_that_obeys_over_mqtt_stays_under_the_limit(airsill, mosquitto, tmp_path):
    run = ["--roadside", "0", "--speed", "max", "--duration", "15min", "--period", "10s"]
    run += ["--start", "2025-03-03T08:00", "--fault", "crowd,after=0s"]
    own = bus(start=START + 8 * 3600, period_s=10, crowds=[(0, 2e9)]).run(900)
    assert own.truth["co2"][-1] > 3000
    with Agent(tmp_path / "agent", mosquitto, settings='ventilation_demand = "simulated"') as agent:
        airsill("simulate", "--broker", mosquitto.url, "--obey", *run)
        agent.stop()
        assert 1500 < agent.status()["devices"][0]["air"]["co2"] < 2500


def test_a_bus_that_obeys_spends_a_tenth_of_the_time_above_the_limit_at_most():
    def crowded():
        return bus(
            seed=500, start=START + 7 * 3600, crowds=[(START + 7.5 * 3600, START + 8 * 3600)]
        )

    own, fresh, obeying = runpy.run_path(str(BENCHMARK))["compare"](crowded, hours=1.5)
    assert own["above"] > 0.25
    assert obeying["above"] <= 0.1 * own["above"]
    assert obeying["fan_air_changes"] < fresh["fan_air_changes"]
