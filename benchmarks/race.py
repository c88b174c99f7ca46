"""The agent against Node-RED: CPU per message and memory, on simulated messages from 100 buses.

Both store every reading in InfluxDB and keep time-weighted 15-minute and 8-hour means. Node-RED
keeps nothing on disk and uploads its means with each reading. The agent journals every message,
and uploads its figures per interval. Needs Linux, mosquitto, influxd and npm.
"""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from airsill.mqtt.client import Publisher, broker_at
from footprint import driving, seasoned
from servers import HOST, Agent, Influx, Mosquitto, Process, free_port, until

BUSES, START_MS = 100, 1_780_000_000_000
# Name, messages, and messages a second. The first lets Node.js compile its hot paths.
PHASES = (("warm-up", 5000, None), ("100 a second", 3000, 100), ("flat out", 100_000, None))
WARM_UP_S, MEASURED_S = 30, 120
LEVELS = {"co2": 1000, "no2": 30, "pm25": 14, "pm10": 24, "temperature": 21, "rh": 45}
PACKAGES = ("node-red@4", "node-red-contrib-influxdb@0.7")

AVERAGE = """
const limits = {co2: 1500, no2: 100, pm25: 35, pm10: 50}, names = Object.keys(limits);
const device = msg.topic.split("/")[1], {time, ...fields} = msg.payload;
let bus = context.get(device);
if (!bus) {
    const window = (label, length, bins) => ({
        keys: names.map(name => name + label), length, width: length / bins, bins: [],
        seconds: 0, doses: names.map(() => 0)});
    bus = {time, last: fields, windows: [window("_15min", 9e5, 90), window("_8h", 288e5, 480)]};
    context.set(device, bus);
}
const held = Math.max(0, Math.min(time - bus.time, 30000)) / 1000;
let alarm = false;
for (const w of bus.windows) {
    let bin = w.bins[w.bins.length - 1];
    if (!bin || time >= bin.start + w.width)
        w.bins.push(bin = {start: time, seconds: 0, doses: names.map(() => 0)});
    while (w.bins[0].start < time - w.length) {
        const old = w.bins.shift();
        w.seconds -= old.seconds;
        old.doses.forEach((dose, i) => w.doses[i] -= dose);
    }
    bin.seconds += held;
    w.seconds += held;
    for (let i = 0; i < names.length; i++) {
        const dose = bus.last[names[i]] * held;
        bin.doses[i] += dose;
        const mean = fields[w.keys[i]] = (w.doses[i] += dose) / (w.seconds || 1);
        alarm ||= mean > limits[names[i]];
    }
}
fields.alarm = alarm;
bus.time = time;
bus.last = fields;
msg.payload = {measurement: "reading", tags: {device}, fields, timestamp: time};
return msg;
"""


class NodeRed(Process):
    def __init__(self, folder, broker, influx):
        super().__init__(folder)
        self.broker = broker
        home = Path(tempfile.gettempdir(), f"airsill-benchmark-{os.getuid()}")
        if not (home / "node_modules/node-red").exists():
            subprocess.run(["npm", "install", "--silent", "--prefix", home, *PACKAGES], check=True)
        servers = [
            {"id": "tab", "type": "tab"},
            {
                "id": "mqtt",
                "type": "mqtt-broker",
                "broker": HOST,
                "port": broker.port,
                "clientid": "peer",
                "cleansession": False,
            },
            {
                "id": "db",
                "type": "influxdb",
                "hostname": HOST,
                "port": influx.port,
                "database": "airsill",
                "influxdbVersion": "1.x",
            },
        ]
        chain = [
            {
                "type": "mqtt in",
                "broker": "mqtt",
                "topic": "sensors/+/+",
                "qos": "1",
                "datatype": "json",
            },
            {"type": "function", "func": AVERAGE, "outputs": 1},
            {"type": "join", "mode": "custom", "build": "array", "count": "1000", "timeout": "1"},
            {"type": "influxdb batch", "influxdb": "db", "precision": "ms"},
        ]
        for n, node in enumerate(chain):
            following = [[f"n{n + 1}"]] if n + 1 < len(chain) else []
            node |= {"id": f"n{n}", "z": "tab", "x": 0, "y": 0, "wires": following}
        settings = {
            "uiHost": HOST,
            "uiPort": free_port(),
            "flowFile": "flow.json",
            "credentialSecret": False,
            "telemetry": {"enabled": False},
            "nodesDir": str(home / "node_modules/node-red-contrib-influxdb"),
        }
        (self.folder / "flow.json").write_text(json.dumps(servers + chain))
        (self.folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)}")
        red = home / "node_modules/node-red/red.js"
        self.command = ["node", red, "-u", self.folder, "-s", self.folder / "settings.js"]

    def ready(self):
        return "peer 1 sensors/+/+" in self.broker.log


def packets():
    """PUBLISH packets at QoS 1, made beforehand so that the sender is never the slow part."""
    draw = random.Random(1)
    levels = [dict(LEVELS) for _ in range(BUSES)]
    for number in range(sum(count for _, count, _ in PHASES)):
        second, bus = divmod(number, BUSES)
        level = levels[bus]
        for name, usual in LEVELS.items():
            level[name] += 0.02 * (usual - level[name]) + draw.gauss(0, 0.02 * usual)
        reading = {"time": START_MS + 1000 * second} | {k: round(v, 2) for k, v in level.items()}
        reading |= {"lat": round(41.6 + 6e-5 * second, 6), "lon": round(-83.5 - bus / 997, 6)}
        topic = b"sensors/bus-%03d/air" % bus
        body = len(topic).to_bytes(2) + topic + (1 + number % 60_000).to_bytes(2)
        body += json.dumps(reading).encode()
        yield bytes([0x32, len(body) % 128 + 128, len(body) // 128]) + body


def send(broker, batch, rate):
    with socket.create_connection((HOST, broker.port)) as link, link.makefile("rb") as replies:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01p")
        acknowledged = threading.Thread(target=replies.read, args=(4 + 4 * len(batch),))
        acknowledged.start()
        start = time.monotonic()
        for number, data in enumerate(batch if rate else [b"".join(batch)]):
            time.sleep(max(0, start + number / (rate or 1) - time.monotonic()))
            link.sendall(data)
        acknowledged.join()


def race(contender):
    """Microseconds of CPU per message in each phase, and megabytes of memory."""
    figures, waiting, sent = {}, list(packets()), 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder, "broker")) as broker,
        Influx(Path(folder, "influx")) as influx,
        contender(Path(folder, "contender"), broker, influx) as running,
    ):
        for name, count, rate in PHASES:
            before = running.cpu_s()
            send(broker, waiting[sent : sent + count], rate)
            sent += count
            until(lambda sent=sent: time.sleep(0.5) or influx.count("co2", "reading") >= sent, 180)
            figures[f"CPU per message, {name} (µs)"] = (running.cpu_s() - before) / count * 1e6
        figures["Peak memory (MB)"] = running.peak_mb()
    return figures


def one_bus(contender):
    """Seconds of CPU in an hour of one bus with 34 quantities, at 4 messages a second."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder, "broker")) as broker,
        Influx(Path(folder, "influx")) as influx,
        contender(Path(folder, "contender"), broker, influx) as running,
        Publisher(broker_at(broker.url)) as publisher,
    ):
        start = time.time()
        posts, spent_s = driving(start), []
        for until_s in (WARM_UP_S, WARM_UP_S + MEASURED_S):
            for post in posts:
                time.sleep(max(0, post.sent - time.time()))
                publisher.publish(post.topic, post.payload)
                if post.sent >= start + until_s:
                    break
            spent_s.append(running.cpu_s())
    return {"CPU per hour, one bus (s)": (spent_s[1] - spent_s[0]) * 3600 / MEASURED_S}


def with_models(folder, broker, influx):
    """On two days of history, so that every window is full and both models run."""
    folder.mkdir()
    return Agent(folder, broker, influx, seasoned(folder))


def main():
    ours = race(lambda *servers: Agent(*servers, raw=True)) | one_bus(with_models)
    theirs = race(NodeRed) | one_bus(NodeRed)
    print("| | Airsill | Node-RED | Ratio |\n|---|--:|--:|--:|")
    for name in list(ours)[1:]:
        print(
            f"| {name} | {ours[name]:.0f} | {theirs[name]:.0f} | {ours[name] / theirs[name]:.2f} |"
        )


if __name__ == "__main__":
    main()
