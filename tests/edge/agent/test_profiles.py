"""Buses and roadside boxes in one agent. An agent with one profile is the independent answer."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from airsill import config
from airsill.commands.check import check
from airsill.commands.export import export
from airsill.errors import InputError
from airsill.web.routes import Routes
from airsill_trainer import assess
from simulated import Box, Computer

START = 1_800_000_000.0
ROADSIDE = '[[devices]]\nnames = ["kerb-*"]\nprofile = "roadside"\n'
MIXED = f'guidelines = ["niosh", "own.toml"]\ninterval = "20s"\n{ROADSIDE}'
OWN = '[[limits]]\nquantity = "no2"\nwindow = "1min"\nvalue = 40\nunit = "ppb"'


def run(folder, settings, computer=None, minutes=4, **values):
    folder.mkdir(exist_ok=True)
    (folder / "own.toml").write_text(OWN)
    box = Box(folder, computer or Computer(START), settings)
    for n in range(6 * minutes):
        reading = json.dumps({"co": 250 + n % 3, "no2": 300 + n % 5} | values).encode()
        box.after(10, *((f"sensors/{name}/air", reading) for name in ("bus-1", "kerb-1")))
    box.stop()
    return box


def devices(box):
    return {one.device: replace(one, last_seen=None) for one in box.agent.status.devices}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return run(tmp_path_factory.mktemp("mixed"), MIXED)


def test_each_device_is_judged_as_by_an_agent_of_its_own_profile(mixed, tmp_path):
    buses = run(tmp_path / "buses", MIXED.removesuffix(ROADSIDE))
    roadside = run(tmp_path / "roadside", 'profile = "roadside"')
    assert devices(mixed)["bus-1"] == devices(buses)["bus-1"] != devices(roadside)["bus-1"]
    assert devices(mixed)["kerb-1"] == devices(roadside)["kerb-1"]
    assert [one.profile for one in devices(mixed).values()] == ["bus", "roadside"]


def test_a_state_folder_brings_each_device_s_profile_and_packs(mixed):
    def packs(**asked):
        results = assess(mixed.settings.state_dir, **asked).results
        return results.groupby("device").guideline.agg(set).to_dict()

    own = mixed.settings.state_dir.parent / "own.toml"
    own.unlink()
    try:
        assert packs() == {"bus-1": {"niosh", "own"}, "kerb-1": {"who"}}
        assert packs(guidelines="osha") == {"bus-1": {"osha"}, "kerb-1": {"osha"}}
        assert packs(profile="roadside") == {"bus-1": {"who"}, "kerb-1": {"who"}}
    finally:
        own.write_text(OWN)


def test_an_export_keeps_each_device_s_interval(mixed, tmp_path):
    site, out = str(mixed.settings.state_dir.parent / "site.toml"), tmp_path / "air.csv"
    CliRunner().invoke(export, [site, "--out", str(out)], catch_exceptions=False)
    found = assess(out).devices
    assert dict(zip(found.device, found.interval_s, strict=True)) == {"bus-1": 20, "kerb-1": 60}
    with pytest.raises(InputError, match="multiple of the agent's 60 s"):
        CliRunner().invoke(export, [site, "--interval", "40s"], catch_exceptions=False)


def test_the_page_plots_each_device_against_its_own_limits(mixed):
    routes = Routes(mixed.agent, mixed.settings)
    assert routes.get("/api/fleet", {}).code == 200
    for name, packs in (("bus-1", {"niosh", "own"}), ("kerb-1", {"who"})):
        plots = json.loads(routes.get("/api/device", {"name": name}).body)["plots"]
        assert {one["result"]["guideline"] for plot in plots for one in plot["limits"]} == packs


def test_a_roadside_box_does_not_change_the_unit_in_which_buses_list_their_co(mixed):
    fleet = json.loads(Routes(mixed.agent, mixed.settings).get("/api/fleet", {}).body)
    assert fleet["columns"][0] == {"label": "CO", "unit": "ppm"}


def test_check_says_who_is_judged_by_what(mixed):
    said = CliRunner().invoke(check, [str(mixed.settings.state_dir.parent / "site.toml")]).output
    assert "kerb-*: profile roadside, intervals of 1min, guidelines who\n" in said
    assert "any other device: profile bus, intervals of 20s, guidelines niosh, own\n" in said
    assert "  who: " in said


@pytest.mark.parametrize("ignition", [0, 1])
def test_a_bus_that_becomes_a_roadside_box_loses_its_old_alerts_and_is_in_service(
    tmp_path, ignition
):
    before = run(tmp_path, "", minutes=2, ignition=ignition)
    assert devices(before)["kerb-1"].off_duty != ignition
    after = devices(run(tmp_path, ROADSIDE, before.computer, minutes=3))
    assert not after["kerb-1"].off_duty
    assert {one.guideline for one in after["kerb-1"].alerts} <= {"who", ""}
    assert {one.guideline for one in after["kerb-1"].results} == {"who"}
    assert "niosh" in {one.guideline for one in after["bus-1"].alerts}


def settings_of(folder, text):
    (folder / "site.toml").write_text(f'{text}\n[mqtt]\nurl = "mqtt://127.0.0.1"')
    return config.load(folder / "site.toml")


def test_the_first_table_that_fits_applies_and_keeps_the_settings_of_its_own_profile(tmp_path):
    first = '[[devices]]\nnames = ["kerb-[1]", "kerb-2"]\ninterval = "5s"\n'
    settings = settings_of(tmp_path, f'guidelines = ["osha"]\n{first}{ROADSIDE}')
    engine = settings.engine(settings.limits())
    found = map(engine.options_of, ("kerb-[1]", "kerb-2", "kerb-3", "Kerb-3"))
    assert [(one.interval_s, one.limits[0].guideline) for one in found] == [
        (5, "osha"),
        (5, "osha"),
        (60, "who"),
        (10, "osha"),
    ]


@pytest.mark.parametrize(
    "fault", ['interval = "7s"', 'guidelines = ["whoo"]', 'profile = "tram"', 'name = "x"']
)
def test_a_faulty_table_is_named(tmp_path, fault):
    with pytest.raises(InputError, match=r"devices\[1\]"):
        settings_of(tmp_path, f'{ROADSIDE}[[devices]]\nnames = ["a"]\n{fault}')
