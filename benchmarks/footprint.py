"""What one simulated bus costs at 4 messages a second: disk, uplink, memory, restart and latency.

The long runs use the real agent and store on a simulated clock. Needs Linux, mosquitto, influxd
and the `sim` extra: python benchmarks/footprint.py [day] [live] [offline] [month]
"""

import itertools
import json
import multiprocessing
import queue
import random
import socket
import sys
import tempfile
import threading
import time
from collections import deque
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from airsill.mqtt import client as mqtt
from airsill_sim.fleet import Fleet
from airsill_sim.physics.devices import START
from airsill_sim.samples import native
from servers import Agent, Influx, Mosquitto
from simulated import Box, Computer
from standin import StandIn

DAY_S = 86400
SPIKES = 200
# Above NIOSH's ceilings, in stored units.
CEILINGS = (("co", 300), ("o3", 500))


def own(file, key):
    return int(Path("/proc/self", file).read_text().partition(f"{key}:")[2].split()[0])


def driving(start):
    """A bus that never parks: four hours of service at 4 messages a second, over and over."""
    first = START + 7 * 3600
    samples = list(Fleet(start=first, seconds=4 * 3600, period_s=2 / 3).samples())
    for shift_s in itertools.count(start - first, 4 * 3600):
        for sample in samples:
            yield native(sample._replace(sent=sample.sent + shift_s, time=sample.time + shift_s))


def drive(folder, days, turn_s, url=None):
    """Yields the box after each simulated day, the last of which ends about now."""
    start = time.time() // 60 * 60 - days * DAY_S
    influx = f'[influx]\nurl = "{url}"\ndatabase = "airsill"' if url else ""
    box = Box(folder, Computer(start), influx)
    posts = itertools.takewhile(lambda post: post.sent < start + days * DAY_S, driving(start))
    for turn, batch in itertools.groupby(posts, lambda post: (post.sent - start) // turn_s + 1):
        box.after(turn * turn_s - box.computer.uptime, *(post[1:] for post in batch))
        if turn * turn_s % DAY_S == 0:
            yield box


def day(folder):
    with StandIn() as server:
        before = own("io", "write_bytes")
        (box,) = drive(folder, 1, 1, server.url)
        box.stop()
        written = own("io", "write_bytes") - before
    sent = sum(len(path) + len(str(headers)) + 20 + size for path, headers, size in server.requests)
    return {
        "Messages in 24 h": box.agent.status.ledger["used"],
        "Written to disk in 24 h (MB)": written / 1e6,
        "Store after 24 h (MB)": (folder / "state/airsill.db").stat().st_size / 1e6,
        "Uploaded in 24 h, with HTTP headers (MB)": sent / 1e6,
        "Requests in 24 h": len(server.requests),
    }


def month(folder):
    with StandIn() as server:
        memory = []
        server.stored, server.requests = deque(maxlen=0), deque(maxlen=0)
        for _ in drive(folder, 30, 300, server.url):
            memory.append(own("status", "VmRSS") * 1024 / 1e6)
    return {
        f"Memory on days {first} to {last}, {name}, simulator included (MB)": pick(
            memory[first - 1 : last]
        )
        for first, last in ((3, 9), (10, 16), (17, 23), (24, 30))
        for name, pick in (("least", min), ("most", max))
    }


def upload(box, influx):
    """Starts InfluxDB. Returns the CPU seconds until the box has nothing left to send."""
    influx.start()
    before = time.process_time()
    while box.agent.status.ledger["waiting_points"]:
        time.sleep(0.01)
        box.after(0.01)
    return time.process_time() - before


def offline(folder):
    with Influx(folder / "influx") as influx:
        influx.kill()
        *_, box = drive(folder, 7, 30, influx.url)
        waiting, before = box.agent.status.ledger["waiting_points"], own("status", "VmHWM")
        cpu_s = upload(box, influx)
        return {
            "Points waiting after 7 days offline": waiting,
            "Intervals in InfluxDB after that (7 days are 60,480)": influx.count("co2", "air"),
            "CPU to upload them (s)": cpu_s,
            "Rise in peak memory meanwhile (MB)": (own("status", "VmHWM") - before) * 1024 / 1e6,
        }


def seasoned(folder):
    """Leaves a store with all the history that an agent keeps. Gives the settings of two models."""
    from airsill_sim.demo.setup import train_models

    list(train_models(folder))
    *_, box = drive(folder, 2, 30)
    box.cut_power()
    return "".join(f'[[models]]\npath = "{path}"\n' for path in (folder / "models").iterdir())


def live(folder):
    """A real agent with two models and a full history."""
    models = seasoned(folder)
    with Mosquitto(folder / "broker") as broker, Influx(folder / "influx") as influx:
        alerts, client = queue.SimpleQueue(), Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda *given: alerts.put((time.monotonic(), given[2]))
        mqtt.connect(client, mqtt.broker_at(broker.url), ["airsill/+/alert/+"])
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        started = time.monotonic()
        with Agent(folder, broker, influx, models) as agent:
            figures = {"Restart with a full history (s)": time.monotonic() - started}
            figures["Peak memory, two models and a full history (MB)"] = one_bus(client, agent)
            delays = sorted(spike_delays(client, alerts))
        with Agent(folder / "new", broker, influx, models) as agent:
            figures["Peak memory, two models and a new store (MB)"] = one_bus(client, agent)
        mqtt.disconnect(client)
    label = "Ceiling to MQTT alert at 100 messages a second"
    return figures | {
        f"{label}, median (ms)": 1000 * delays[SPIKES // 2],
        f"{label}, 99th percentile (ms)": 1000 * delays[SPIKES * 99 // 100 - 1],
    }


def one_bus(client, agent):
    for post in itertools.islice(driving(time.time()), 4 * 40):
        time.sleep(max(0, post.sent - time.time()))
        client.publish(post.topic, post.payload, qos=1)
    return agent.peak_mb()


def spike_delays(client, alerts):
    """100 vans report once a second, and one after the other passes a ceiling."""
    done, draw = threading.Event(), random.Random(1)

    def background():
        for number in itertools.count():
            if done.wait(0.01):
                return
            client.publish(f"sensors/van-{number % 100}/air", '{"co2": 800, "pm25": 9}', qos=1)

    threading.Thread(target=background, daemon=True).start()
    for spike in range(SPIKES):
        time.sleep(draw.uniform(0, 0.2))
        device, (name, level) = f"van-{spike % 100}", CEILINGS[spike // 100]
        sent = time.monotonic()
        client.publish(f"sensors/{device}/{name}", json.dumps({name: level}), qos=1)
        while True:
            heard, message = alerts.get(timeout=10)
            alert = json.loads(message.payload)
            if (alert["device"], alert["quantity"], alert["window"]) == (device, name, "ceiling"):
                yield heard - sent
                break
    done.set()


def measure(name):
    with tempfile.TemporaryDirectory() as folder:
        return PARTS[name](Path(folder))


PARTS = {"day": day, "live": live, "offline": offline, "month": month}


def main(*names):
    print("| One simulated bus | |\n|---|--:|")
    for name in names or PARTS:
        # A process for each part, so that its memory is its own.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            for label, value in pool.apply(measure, (name,)).items():
                print(f"| {label} | {round(value, 2):,} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
