"""Readings as real firmware and feeds would publish them.

These are written from the makers' formats and share nothing with the agent's presets, so that
each is a check on the other.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from airsill_sim.samples import Post, SimulatedReading, native

Messages = dict[str, object]


class Firmware(NamedTuple):
    """`encode(device, moment, values)` gives a payload per topic: bytes, or else JSON."""

    carries: tuple[str, ...]
    encode: Callable[[str, datetime, dict[str, float]], Messages]
    stamped: bool = True


def _tasmota(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    pm = {"1": v["pm1"], "2.5": v["pm25"], "10": v["pm10"]}
    fahrenheit = round(v["temperature"] * 1.8 + 32, 3)
    report = {
        "Time": moment.replace(tzinfo=None),
        "SCD40": {"CarbonDioxide": int(v["co2"]), "eCO2": int(v["co2"] * 0.98)},
        "PMS5003": {f"CF{size}": int(level * 1.2) for size, level in pm.items()}
        | {f"PM{size}": int(level) for size, level in pm.items()},
        "BME280": {"Temperature": fahrenheit, "Humidity": v["rh"]},
        "TempUnit": "F",
    }
    return {f"tele/{device}/SENSOR": report}


def _esphome(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    ids = {"co2": "co2", "pm25": "pm_2_5", "temperature": "temperature", "rh": "humidity"}
    return {f"{device}/sensor/{ids[name]}/state": value for name, value in v.items()}


def _airgradient(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    report = {
        "serialno": device,
        "rco2": v["co2"],
        "pm01": v["pm1"],
        "pm02": v["pm25"],
        "pm10": v["pm10"],
        "atmp": v["temperature"],
        "rhum": v["rh"],
        "noxIndex": 1,
        "wifi": -60,
    }
    return {f"airgradient/readings/{device}": report}


def _enviroplus(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    report = {"humidity" if name == "rh" else name: int(value) for name, value in v.items()}
    return {"enviroplus": report | {"oxidised": 19, "reduced": 310, "nh3": 95, "serial": device}}


def _zigbee2mqtt(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    report = {"humidity" if name == "rh" else name: value for name, value in v.items()}
    return {f"zigbee2mqtt/{device}": report | {"voc_index": 100}}


def _things_stack(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    decoded = {"humidity" if name == "rh" else name: value for name, value in v.items()}
    report = {
        "end_device_ids": {"device_id": device},
        "received_at": f"{moment:%Y-%m-%dT%H:%M:%S.%f}000Z",
        "uplink_message": {"f_port": 1, "decoded_payload": decoded},
    }
    return {f"v3/airsill@ttn/devices/{device}/up": report}


def _senml(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    units = {"co2": "ppm", "co": "ppm", "pm25": "ug/m3", "temperature": "Cel", "rh": "%RH"}
    first, *others = ({"n": name, "u": units[name], "v": value} for name, value in v.items())
    return {f"senml/{device}": [{"bn": f"{device}:", "bt": moment.timestamp()} | first, *others]}


def _owntracks(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    report = {
        "_type": "location",
        "lat": v["lat"],
        "lon": v["lon"],
        "tst": int(moment.timestamp()),
        "vel": round(v["speed"] * 3.6),
        "acc": 5,
    }
    return {f"owntracks/fleet/{device}": report}


def _gpsd(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    return {f"gpsd/{device}": {"class": "TPV", "mode": 3, "time": _milliseconds(moment)} | v}


def _nmea(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    def angle(degrees: float, digits: int, sides: str) -> str:
        whole, minutes = divmod(round(abs(degrees) * 60, 5), 60)
        return f"{whole:0{digits}.0f}{minutes:08.5f},{sides[degrees < 0]}"

    position = f"{angle(v['lat'], 2, 'NS')},{angle(v['lon'], 3, 'EW')}"
    knots = v["speed"] * 3600 / 1852
    body = f"GPRMC,{moment:%H%M%S}.00,A,{position},{knots:.2f},,{moment:%d%m%y},,,A".encode()
    return {f"nmea/{device}": b"$%s*%02X" % (body, functools.reduce(operator.xor, body))}


def _hsl(device: str, moment: datetime, v: dict[str, float]) -> Messages:
    kind, _, number = device.rpartition("-")
    operator_id = 1 if kind == "bus" else 2
    report = {
        "oper": operator_id,
        "veh": int(number),
        "tst": _milliseconds(moment),
        "tsi": int(moment.timestamp()),
        "spd": v["speed"],
        "lat": v["lat"],
        "long": v["lon"],
        "drst": int(v.get("doors", 0)),
        "occu": 0,
        "loc": "GPS",
    }
    topic = f"/hfp/v2/journey/ongoing/vp/bus/{operator_id:04}/{int(number):05}/1001/1"
    return {topic: {"VP": report}}


def _milliseconds(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


PM, CLIMATE, POSITION = ("pm1", "pm25", "pm10"), ("temperature", "rh"), ("lat", "lon", "speed")
FIRMWARE = {
    "tasmota": Firmware(("co2", *PM, *CLIMATE), _tasmota),
    "esphome": Firmware(("co2", "pm25", *CLIMATE), _esphome, stamped=False),
    "airgradient": Firmware(("co2", *PM, *CLIMATE), _airgradient, stamped=False),
    "enviroplus": Firmware((*PM, *CLIMATE), _enviroplus, stamped=False),
    "zigbee2mqtt": Firmware(("co2", "pm25", *CLIMATE), _zigbee2mqtt, stamped=False),
    "things-stack": Firmware(("co2", "pm25", *CLIMATE), _things_stack),
    "senml": Firmware(("co2", "co", "pm25", *CLIMATE), _senml),
    "owntracks": Firmware(POSITION, _owntracks),
    "gpsd": Firmware(POSITION, _gpsd),
    "nmea": Firmware(POSITION, _nmea),
    "hsl": Firmware((*POSITION, "doors"), _hsl),
}


def fit(name: str, stream: Iterator[SimulatedReading]) -> Iterator[SimulatedReading]:
    """Move what the firmware carries to a sensor of its name. The rest stays native.

    As on a real device, each report has the latest value of everything, so there is none until
    every sensor has been read.
    """
    carries, latest = FIRMWARE[name].carries, {}
    needed = set(carries) - {"doors"}  # A roadside box has none.
    for _, together in itertools.groupby(stream, operator.attrgetter("time")):
        for sample in together:
            latest.update({k: value for k, value in sample.values.items() if k in carries})
            rest = {k: value for k, value in sample.values.items() if k not in carries}
            if rest:
                yield sample._replace(values=rest)
        if needed <= latest.keys():
            yield sample._replace(sensor=name, values=dict(latest))


def posts(sample: SimulatedReading) -> list[Post]:
    """The messages for a sample: its firmware's if `fit` made it, or else the native one."""
    firmware = FIRMWARE.get(sample.sensor)
    if not firmware:
        return [native(sample)]
    moment = datetime.fromtimestamp(sample.time, UTC)
    return [
        Post(sample.sent, topic, body if isinstance(body, bytes) else msgspec.json.encode(body))
        for topic, body in firmware.encode(sample.device, moment, sample.values).items()
    ]
