"""What each released format stored still opens, whole. `make.py` says what is in it."""

import csv
import io
import shutil
from pathlib import Path

import pytest

from released.make import CUT_S, SETTINGS, START, reading
from simulated import Box, Computer

END_S = 1800


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("format-*")))
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "site")


def test_the_agent_goes_on_from_a_released_store_and_bundle(folder, influx, airsill):
    computer = Computer(START)
    computer.uptime = CUT_S
    box = Box(folder, computer, SETTINGS.format(influx.url))
    for second in range(CUT_S, END_S, 5):
        box.after(5, reading(second))
    view = box.agent.status.devices[0]
    box.stop()
    sent = [reading(second) for second in range(0, END_S, 5)]

    assert box.agent.status.ledger["used"] == len(sent)
    rows = influx.query("SELECT co, no2, pm25 FROM reading")
    assert [row | {"time": row["time"] / 1000} for row in rows] == sent

    (twa,) = (r for r in view.results if (r.quantity, r.kind) == ("co", "twa"))
    dose = sum(5 * one["co"] for one in sent if one["time"] < view.time)
    assert twa.value == pytest.approx(dose / (8 * 3600))

    opened, closed = influx.query("SELECT * FROM alert WHERE \"window\" = 'ceiling'")
    assert (opened["time"], closed["state"]) == (1000 * (START + 1150), "resolved")
    assert opened["id"] == closed["id"]

    said = influx.query("SELECT predicted FROM prediction WHERE model = 'bundle'")
    truth = [reading(second)["pm25"] for second in range(0, END_S - 60, 60)]
    assert [row["predicted"] for row in said] == pytest.approx(truth, abs=0.1)

    air = list(csv.DictReader(io.StringIO(airsill("export", folder / "site.toml").stdout)))
    means = [(a["co"] + b["co"]) / 2 for a, b in zip(sent[::2], sent[1::2], strict=True)]
    assert [float(row["co"]) for row in air] == means[:-1]
