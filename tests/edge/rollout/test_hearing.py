"""A bus's sensors went off on Friday night, and its tracker has talked until Monday."""

import json

import pytest

from airsill import config
from airsill.core.readings import Message
from airsill.errors import InputError
from airsill.rollout.hearing import check_hearing
from airsill.storage.store import Store

FRIDAY, MONDAY = 1_800_000_000, 1_800_000_000 + 60 * 3600
LOW = 'quantity = "pm25"\ndevice = "bus"\ncalibrated = 2020-01-01\ngain = 1.0\noffset = -500.0'
BOX = 'topic = "box/{device}", other_fields = true, fields.pm25 = "dust"'


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder, messages = tmp_path_factory.mktemp("bus"), []

    def send(topic, time, **values):
        messages.append(Message(topic, json.dumps(values).encode(), time))

    for time in range(FRIDAY, FRIDAY + 100, 5):
        send("sensors/bus/front", time, co=4 + time % 2, co2=900 + time % 7, no2=65535)
        send("sensors/bus/rear", time + 1, co2=800 + time % 7)
        send("box/bus", time + 2, dust=12 + time % 3, warmth=21)
    for time in range(FRIDAY + 100, MONDAY, 300):
        send("sensors/bus/gps", time, lat=51.5, lon=-0.1)
    store = Store(folder, 10**8)
    store.add_messages(messages)
    store.commit()
    store.close()
    own = f'state_dir = "."\nsensors = [{{ {BOX} }}]\nmqtt.url = "mqtt://127.0.0.1"'
    (folder / "site.toml").write_text(own)
    (folder / "low.toml").write_text(LOW)

    def check(tables, more=""):
        listed = ", ".join(f"{{ {table} }}" for table in tables)
        (folder / "settings.toml").write_text(f"sensors = [{listed}]\n{more}")
        before = config.load(folder / "site.toml")
        check_hearing(before, config.revised_from(before, folder))

    return check


def rear(setting):
    return [BOX, f'topic = "sensors/+/rear", {setting}']


@pytest.mark.parametrize(
    ("tables", "lost"),
    [
        ([], "pm25 on box/bus"),
        ([BOX.replace("box/", "boxes/")], "pm25 on box/bus"),
        ([BOX.replace("dust", "Dust")], "pm25 on box/bus"),
        ([BOX + ', ignore = ["box/*"]'], "pm25 on box/bus"),
        (rear('format = "senml"'), "co2 on sensors/bus/rear"),
        (rear('only_if = { kind = ["air"] }'), "co2 on sensors/bus/rear"),
        (rear('fields.co2 = { unit = "ppb" }'), "co2 on sensors/bus/rear"),
        (rear("fields.co2 = { range = [400, 500] }"), "co2 on sensors/bus/rear"),
        (rear('warm_up = "3d"'), "co2 on sensors/bus/rear"),
    ],
)
def test_a_mistake_that_loses_a_sensor_is_found(check, tables, lost):
    with pytest.raises(InputError, match=rf"no longer hears {lost}\. "):
        check(tables)


def test_a_calibration_that_makes_the_readings_impossible_is_found(check):
    with pytest.raises(InputError, match="no longer hears pm25 on box/bus"):
        check([BOX], 'calibrations = "low.toml"')


@pytest.mark.parametrize(
    ("tables", "more"),
    [
        ([BOX], 'interval = "1h"\nprofile = "roadside"'),
        ([BOX + ', devices = { bus = "bus-12" }, sensor = "dust"'], ""),
        ([BOX + ', fields.temperature = "warmth"'], ""),
        (rear('warm_up = "20min", fields.co2 = { gain = 1.1 }'), ""),
        ([BOX, 'topic = "sensors/+/front", fields.no2 = "gone"'], ""),
        ([], 'retired = ["pm25"]'),
        ([], 'retired = ["box/#"]'),
    ],
)
def test_other_changes_pass(check, tables, more):
    check(tables, more)
