"""Numbers and times that are never text mean what their text would."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from airsill.errors import InputError
from airsill_trainer.datasets.reader import read_recordings

EPOCHS = [1_800_000_000, 1_800_000_010]
TIMES = ["2027-01-15 08:00:00", "2027-01-15 08:00:10"]


@pytest.fixture
def stored(tmp_path):
    def write(time, **columns):
        table = pa.table({"time": time, "co2": [500] * len(time), **columns})
        parquet.write_table(table, tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    return write


def test_days_begin_in_the_zone_that_parquet_keeps(one, refusal, stored):
    found = one(stored(pa.array(EPOCHS, pa.timestamp("s", "Europe/Paris"))))
    assert (found.zone.key, found.times["co2"]) == ("Europe/Paris", TIMES)
    assert "Mars/Gale" in refusal(stored(pa.array(EPOCHS, pa.timestamp("s", "Mars/Gale"))))


@pytest.mark.parametrize(
    ("first", "second", "zone"), [("+00:00", "-01:00", "Etc/GMT+1"), ("Z", "+01:00", "UTC")]
)
def test_days_begin_at_the_lowest_offset_though_the_first_is_utc(one, first, second, zone):
    rows = f"time,co2\n2027-01-15T08:00{first},500\n2027-07-15T08:00{second},500\n"
    assert one(rows).zone.key == zone


def test_epochs_that_a_gap_has_made_floats_are_times_unless_digits_are_lost(one, refusal, stored):
    assert one(stored([EPOCHS[0] * 1e3, np.nan, EPOCHS[1] * 1e3])).times["co2"] == TIMES
    assert "32-bit floats" in refusal(stored(np.array(EPOCHS, np.float32)))


def test_a_time_far_out_of_range_does_not_wrap_round_to_1970(one, stored):
    times = pa.array([EPOCHS[0] * 1000, EPOCHS[1] * 1000, 2**62], pa.timestamp("ms"))
    assert one(stored(times)).times["co2"] == TIMES


def test_decimal_commas_beside_stored_numbers_do_not_change_them(one, stored):
    found = one(stored(EPOCHS, pm25=["1,5", "2,5"], temperature=[21.125, np.inf]))
    assert (found.values["pm25"], found.values["temperature"][0]) == ([1.5, 2.5], 21.125)


def test_a_frame_of_devices_cannot_lose_its_peak_with_a_time():
    times = pd.to_datetime([*TIMES, None])
    frame = pd.DataFrame({"time": times, "device": "a", "co (ppm)": [2, 3, 450]})
    with pytest.raises(InputError, match='row 2: "450"'):
        read_recordings([frame])


def test_a_frame_of_bytes_that_are_no_text_is_refused():
    with pytest.raises(InputError, match='"raw" holds bytes'):
        read_recordings([pd.DataFrame({"time": EPOCHS, "co2": 500, "raw": b"\xff"})])
