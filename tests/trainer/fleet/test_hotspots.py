"""Hot spots: a planted one is found, and what travels with a bus makes none."""

import json
import zipfile

import h3
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

from airsill.errors import InputError
from airsill_trainer import assess_fleet, read
from airsill_trainer.commands.fleet import fleet

DAYS = 6
TUNNEL, DEPOT, LONE_JUNCTION = (48.0, 11.03), (48.0, 11.0), (48.05, 11.03)
STOP = '<b>Tunnel & "Park"'
FEED = {
    "trips.txt": "route_id,trip_id\n1,t",
    "stops.txt": "stop_id,stop_name,stop_lat,stop_lon,location_type\n"
    'a,Depot,48,11,\nb,"<b>Tunnel & ""Park""",48.001,11.03,0\nc,Gate,48,11.03,2\nd,Node,,,3',
    "stop_times.txt": "trip_id,stop_id,stop_sequence\nt,a,1\nt,b,2",
}


def bus(number, lat=48.0, gain=1.0, leak=0.0):
    """Half an hour idling at the depot, then three hours to and fro. Days and hours differ."""
    rng = np.random.default_rng(number)
    day, at = np.meshgrid(np.arange(DAYS), np.arange(-1800, 3 * 3600, 20), indexing="ij")
    lon = 11 + 0.06 * (1 - abs(at.clip(0) / 900 % 2 - 1))
    background = np.array([10, 40, 15, 90, 20, 30])[day] * (1 + at // 3600 % 2)
    at_junction = abs(lon - TUNNEL[1]) < 0.005
    pm25 = gain * background * np.where(at_junction & (lat == TUNNEL[0]), 2, 1)
    co = rng.normal(0.1, 0.1, at.shape) + leak * np.where(at_junction, 3, 1)
    columns = {
        "time": pd.to_datetime((1_800_000_000 + 86400 * day + at).ravel(), unit="s", utc=True),
        "pm25 (ug/m3)": pm25 * np.where(at < 0, 8, 1) * rng.lognormal(0, 0.1, at.shape),
        "co (ppm)": co + 9 * (at < 0),
        "lat": lat + rng.normal(0, 1e-4, at.shape),
        "lon": lon + rng.normal(0, 1e-4, at.shape),
    }
    return pd.DataFrame({k: np.ravel(v) for k, v in columns.items()}).assign(device=f"bus-{number}")


def run(*words):
    return CliRunner().invoke(fleet, [*map(str, words), "--jobs=1"], catch_exceptions=False)


def features(out):
    return json.loads((out / "hotspots.geojson").read_text())["features"]


def cells(out, name):
    table = pd.DataFrame([one["properties"] for one in features(out)])
    return table[table["quantity"] == name].set_index("cell")


def cell_of(place):
    return h3.latlng_to_cell(*place, 9)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Two buses pass the tunnel. A third, alone on its route, leaks, and most at one junction."""
    folder = tmp_path_factory.mktemp("places")
    buses = [bus(1), bus(2, gain=1.5), bus(3, LONE_JUNCTION[0], gain=3, leak=4)]
    blind = bus(4).drop(columns=["lat", "lon"])
    # The second has its positions in a file of their own.
    apart = buses.pop(1).drop(columns="device")
    for kind, columns in {"gps": ["time", "lat", "lon"], "air": apart.columns[:3]}.items():
        (folder / "data" / kind).mkdir(parents=True)
        apart[columns].to_parquet(folder / "data" / kind / "bus-2.parquet")
    pd.concat([*buses, blind]).to_parquet(folder / "data" / "buses.parquet")
    with zipfile.ZipFile(folder / "feed.zip", "w") as feed:
        for name, text in FEED.items():
            feed.writestr(name, text)
    run(folder / "data", "--out", folder / "out", "--gtfs", folder / "feed.zip")
    return folder / "out"


def test_a_place_with_twice_the_dust_is_hot_whatever_the_day_and_the_bus(out):
    dust = cells(out, "pm25")
    tunnel = dust.loc[cell_of(TUNNEL)]
    assert (tunnel["hot"], tunnel["days"], tunnel["agreeing"]) == (True, DAYS, 2)
    assert tunnel["low"] < tunnel["excess"] == approx(2, rel=0.05)
    assert tunnel["excess"] < tunnel["high"] < 2.2
    # The median day has 25, half its hours twice that, and the cleaner of two buses counts.
    assert tunnel["median"] == approx(2 * 25 * 4 / 3, rel=0.1)
    assert (abs(dust[dust["hot"]]["lon"] - TUNNEL[1]) < 0.007).all()
    assert dust[dust["lat"] > 48.04]["excess"].agg(["min", "max"]).tolist() == approx([1, 1], 0.1)


def test_neither_the_depot_nor_one_leaking_bus_makes_a_hot_spot(out):
    gas = cells(out, "co")
    assert not gas["hot"].any()
    assert gas.loc[cell_of(DEPOT), "excess"] == approx(1, abs=0.05)
    assert cells(out, "pm25").loc[cell_of(DEPOT), "excess"] == approx(1, abs=0.1)
    assert gas.loc[cell_of(LONE_JUNCTION), "excess"] > 2
    assert "Unconfirmed" in (out / "report.html").read_text()


def test_a_polygon_is_a_closed_anticlockwise_ring_around_its_cell(out):
    for feature in features(out):
        [ring], about = feature["geometry"]["coordinates"], feature["properties"]
        lon, lat = np.transpose(ring)
        assert (len(ring), ring[0]) == (7, ring[-1])
        assert (lon[:-1] * lat[1:] - lon[1:] * lat[:-1]).sum() > 0
        assert cell_of((lat[1:].mean(), lon[1:].mean())) == about["cell"]


def test_a_spot_is_named_by_its_nearest_stop_if_that_is_near(out):
    assert cells(out, "pm25").loc[cell_of(TUNNEL), "stop"] == STOP
    assert pd.isna(cells(out, "co").loc[cell_of(LONE_JUNCTION), "stop"])
    page = (out / "report.html").read_text()
    assert (page.count("&lt;b&gt;Tunnel &amp;"), STOP in page) == (1, False)
    assert cells(out, "pm25")["hot"].sum() > 1


def test_four_days_make_no_map_and_the_report_says_why(out):
    run(out.parent / "data", "--out", out.parent / "short", "--to", "2027-01-19")
    assert features(out.parent / "short") == []
    assert "No hot spots could be looked for" in (out.parent / "short/report.html").read_text()


def test_a_missing_feed_is_refused_before_anything_is_read(tmp_path):
    with pytest.raises(InputError, match=r"feed\.zip is not a usable GTFS feed: No such file"):
        assess_fleet(tmp_path / "nothing.csv", gtfs=tmp_path / "feed.zip")


def test_the_two_halves_of_kolkatas_autumn_rank_the_cells_alike(data, tmp_path):
    source = data / "kolkata-bus" / "Mobile_Autumn.csv"
    with pytest.raises(InputError, match="--column 'pm=pm25'"):
        run(source, "--out", tmp_path)
    with pytest.raises(InputError, match="several devices that have no names"):
        read(source, columns={"pm": "pm25"})
    halves = []
    for half in ("--to", "--from"):
        options = "--column", "pm=pm25", "--timezone", "Asia/Kolkata", half, "2023-10-08"
        said = run(source, "--out", tmp_path, *options).stdout
        assert said.startswith("No vehicle was checked")
        halves.append(cells(tmp_path, "pm25")["excess"])
    both = pd.concat(halves, axis=1).dropna()
    assert len(both) > 60
    assert both.corr("spearman").iloc[0, 1] >= 0.8
