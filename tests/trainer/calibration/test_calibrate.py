"""`calibrate` on made-up co-locations, whose truth is known."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx
from scipy.stats import linregress

from airsill.errors import InputError
from airsill_trainer import assess, average, calibrate, read
from airsill_trainer.commands.calibrate import calibrate as command

UNITS = {"no2,o3": "ppb"}
HUMID = 'quantity = "pm25"\ngain = 1.3\n[terms.rh]\nrange = [30, 95]\ngain = -0.01'


def wandering(rng, rows, memory=10):
    smooth = pd.Series(rng.normal(size=rows)).ewm(span=memory).mean().to_numpy()
    return (smooth - smooth.mean()) / smooth.std()


def air(days=20, step="1h", seed=0):
    rng = np.random.default_rng(seed)
    times = pd.date_range(
        "2026-03-02", periods=pd.Timedelta(days=days) // pd.Timedelta(step), freq=step, tz="UTC"
    )
    memory = pd.Timedelta("10h") / pd.Timedelta(step)
    true, rh, other = (wandering(rng, len(times), memory) for _ in range(3))
    columns = {"true": 25 * np.exp(true / 3), "rh": (60 + 12 * rh).clip(20, 98)}
    columns |= {"other": 30 * np.exp(other / 3), "noise": rng.normal(size=len(times))}
    return pd.DataFrame({"time": times} | columns)


def box(rows, **columns):
    return pd.DataFrame({"time": rows["time"], "ref": rows["true"]} | columns)


@pytest.fixture
def fit(tmp_path):
    def run(data, quantity="pm25", reference="ref", **more):
        out = tmp_path / "cal.toml"
        return calibrate(data, quantity=quantity, reference=reference, out=out, units=UNITS, **more)

    run.out = tmp_path / "cal.toml"
    return run


@pytest.mark.parametrize("seed", range(3))
def test_a_line_is_recovered_and_kept_although_other_signals_are_there(fit, seed):
    rows = air(seed=seed)
    found = fit(box(rows, pm25=2 * rows.true + 6 + rows.noise, rh=rows.rh))
    file = tomllib.loads(fit.out.read_text())
    assert (file["gain"], file["offset"]) == (approx(0.5, abs=0.01), approx(-3, abs=0.4))
    assert (found["calibration"]["terms"], found["clock_offset_s"]) == ({}, 0)
    assert file["covered"] == approx([rows.true.min(), rows.true.max()])
    assert file["uncertainty"] == approx(1.96 * 0.5, rel=0.2)


def test_swelling_in_humid_air_is_taken_out_and_a_peak_is_not_capped(fit):
    rows = air()
    data = box(rows, pm25=rows.true / (1.3 - 0.009 * rows.rh) + rows.noise / 3, rh=rows.rh)
    fit(data)
    assert (read(data, calibration=fit.out).pm25 - rows.true).std() < 0.4
    smoke = read(data.assign(pm25=5000 / (1.3 - 0.009 * rows.rh)), calibration=fit.out)
    assert smoke.pm25.to_numpy() == approx(5000, rel=0.03)


@pytest.mark.parametrize(
    ("sensor", "gas", "reference", "named", "terms"),
    [
        ("LCS1", "LCS2", "NO2", {"LCS1": "no2", "LCS2": "o3"}, ["o3"]),
        ("no2", "o3", "NO2 ref", {}, ["o3"]),
        ("LCS1", "O3", "NO2", {"LCS1": "no2"}, []),
        ("no2", "O3 ref", "NO2 ref", {}, []),
    ],
)
def test_it_reads_the_boxs_other_gas_but_never_another_reference(
    fit, sensor, gas, reference, named, terms
):
    rows = air()
    data = box(rows, **{sensor: rows.true + 0.5 * rows.other + rows.noise, gas: rows.other})
    found = fit(data.rename(columns={"ref": reference}), "no2", reference, columns=named)
    assert list(found["calibration"]["terms"]) == terms


@pytest.mark.parametrize("spike", [0, 150])
def test_the_noise_of_a_sound_sensor_does_not_shrink_a_leak(fit, spike):
    rows = air(days=60)
    faults = spike * (rows.index == rows.true.idxmin())
    data = box(rows, no2=rows.true + 9 * rows.noise, ref=rows.true + faults)
    assert fit(data, "no2")["calibration"]["gain"] < 0.6
    leak = read(data.assign(no2=5000.0), calibration=fit.out, units=UNITS)
    assert leak.no2.to_numpy() == approx(5000, rel=0.1)


def test_a_stuck_humidity_does_not_make_dust_look_clean(tmp_path):
    (tmp_path / "a.toml").write_text(HUMID)
    rows = air(days=1, step="1min")
    data = pd.DataFrame({"time": rows.time, "pm25": 40 + rows.noise, "rh": 99.9})
    means = average(data, "1h", calibration=tmp_path / "a.toml")
    assert means.pm25[2:24].to_numpy() == approx(40 * (1.3 - 0.3), abs=0.5)


def test_a_stored_minute_of_humidity_does_not_correct_an_hour(tmp_path):
    (tmp_path / "a.toml").write_text(HUMID)
    rows = air(days=1, step="1min")[:180]
    data = pd.DataFrame({"time": rows.time, "pm25": 40 + rows.noise, "rh": 90 + rows.noise[:61]})
    average(data, "1h").to_csv(tmp_path / "hourly.csv", index=False)
    options = {"calibration": tmp_path / "a.toml"}
    for found in (
        average(tmp_path / "hourly.csv", **options),
        read(tmp_path / "hourly.csv", **options),
    ):
        assert found.pm25[:2].tolist() == approx([40 * (1.3 - 0.9), 40 * (1.3 - 0.3)], abs=0.5)


def test_values_that_a_wrong_calibration_sank_can_be_corrected_again(tmp_path):
    (tmp_path / "wrong.toml").write_text('quantity = "pm25"\noffset = -100')
    (tmp_path / "right.toml").write_text('quantity = "pm25"\ngain = 2')
    data = box(air(days=1), pm25=air(days=1).true)
    sunk = average(data, calibration=tmp_path / "wrong.toml")
    sunk.to_csv(tmp_path / "hourly.csv", index=False)
    found = average(tmp_path / "hourly.csv", calibration=tmp_path / "right.toml")
    assert found.pm25.to_numpy() == approx(2 * data.pm25)


def test_another_gas_may_not_stand_in_for_the_reading(fit):
    rows = air()
    data = box(rows, no2=rows.true + 5 * rows.noise, o3=rows.true + air(seed=1).noise / 10)
    assert fit(data, "no2")["calibration"]["terms"] == {}


@pytest.mark.parametrize("ahead", ["0min", "60min", "-330min", "20min"])
def test_another_file_at_another_rate_is_aligned_and_its_clock_offset_found(fit, ahead):
    rows = air(days=6, step="1min")
    sensor = pd.DataFrame(
        {"time": rows.time + pd.Timedelta(ahead), "pm25": 2 * rows.true + rows.noise}
    )
    hourly = rows.resample("1h", on="time").true.mean().rename("PM2.5").reset_index()
    found = fit(sensor, reference=hourly)
    assert found["clock_offset_s"] == approx(pd.Timedelta(ahead).total_seconds(), abs=300)
    assert found["calibration"]["gain"] == approx(0.5, abs=0.005)
    assert any("Clock offset" in note for note in found["notes"]) == (ahead != "0min")


def test_the_epa_figures_match_pandas_and_scipy(fit):
    rows = air(days=40)
    gains = {"a": 1.6, "b": 1.3, "c": 2.0}
    boxes = pd.concat(
        box(rows, device=name, pm25=gain * rows.true + 2 + 3 * air(40, seed=n + 1).noise)
        for n, (name, gain) in enumerate(gains.items())
    )
    # Seven hours are missing from one day, which then does not count, and six from another.
    hour = (boxes.time - boxes.time.min()) // pd.Timedelta("1h")
    boxes = boxes[~(hour.between(720, 726) | hour.between(744, 749))]
    found = fit(boxes, station="a")

    wide = boxes.pivot(index="time", columns="device", values="pm25")
    wide["ref"] = boxes.groupby("time").ref.first()
    later = wide[len(wide) // 2 :].resample("1D")
    days = later.mean()[later.size() >= 18]
    line, before = linregress(days.ref, days.a), found["before"]
    rmse = ((days.a - days.ref) ** 2).mean() ** 0.5
    assert before["means"] == approx(
        {
            "count": len(days),
            "slope": line.slope,
            "intercept": line.intercept,
            "r2": line.rvalue**2,
            "rmse": rmse,
            "nrmse": 100 * rmse / days.ref.mean(),
            "bias": (days.a - days.ref).mean(),
        }
    )
    three = days[list(gains)]
    sd = ((three.sub(three.mean(axis=1), axis=0) ** 2).sum().sum() / (three.size - 1)) ** 0.5
    cv = 100 * sd / three.mean().mean()
    assert before["precision"] == approx({"sensors": 3, "count": len(days), "sd": sd, "cv": cv})
    failed = [check["figure"] for check in before["checks"] if not check["passed"]]
    assert failed == ["Slope", "RMSE", "SD"]
    assert all(check["passed"] for check in found["after"]["checks"])


def test_the_held_out_error_has_not_seen_the_later_half(fit):
    rows = air()
    drift = 10 * (rows.index >= len(rows) // 2)
    assert fit(box(rows, pm25=2 * (rows.true + drift)))["after"]["pairs"]["rmse"] == approx(10)


DAILY = 30 + 10 * np.sin(np.arange(480) * np.pi / 12)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda data: data[:10], "too little overlap"),
        (lambda data: data.assign(pm25=data.pm25[:200], ref=data.ref[260:]), "too little overlap"),
        (lambda data: data.assign(pm25=12.0), "sensor is constant"),
        (lambda data: data.assign(ref=12.0), "reference is constant"),
        (lambda data: data.assign(pm25=air(seed=5).true), "does not follow"),
        (lambda data: data.assign(pm25=200 - data.pm25), "does not follow"),
        (lambda data: data.assign(pm25=100 - DAILY, ref=DAILY), "does not follow"),
        (lambda data: data.assign(pm25=data.pm25[:240].combine_first(air(seed=5).other)), "follow"),
        (lambda data: data.assign(ref=data.ref.mask(data.index % 99 == 5, 985)), "5 spike.*985"),
        (lambda data: data.assign(pm25=data.pm25[:240].combine_first(data.ref)), "have changed"),
        (lambda data: data.assign(pm25=data.ref), "the same data"),
        (lambda data: data.rename(columns={"pm25": "LCS"}), "no column holds PM2.5"),
        (lambda data: data.rename(columns={"ref": "BAM"}), 'no column "ref"'),
    ],
)
def test_bad_data_is_refused_and_leaves_no_file(fit, tmp_path, spoil, said):
    rows = air()
    with pytest.raises(InputError, match=said):
        fit(spoil(box(rows, pm25=2 * rows.true + rows.noise)), report=tmp_path / "cal.html")
    assert not list(tmp_path.iterdir())


def test_only_the_newest_serial_is_fitted_and_corrected(fit):
    rows = air()
    new = rows.index >= 200
    data = box(rows, device="bus", pm25=rows.true * np.where(new, 2, 5) + rows.noise / 10)
    data["serial"] = np.where(new, "B2", "A7")
    assert fit(data)["calibration"]["gain"] == approx(0.5, abs=0.005)
    frame = read(data, calibration=fit.out)
    assert frame.pm25.to_numpy() == approx(np.where(new, rows.true, data.pm25), abs=0.3)


def test_a_calibration_is_never_applied_twice_and_is_named(fit):
    rows = air()
    data = box(rows, device="bus", pm25=rows.true / 2 + rows.noise / 100)
    name = fit(data)["calibration"]["name"]
    once = read(data, calibration=fit.out, full_scale={"pm25": 40})
    twice = read(once, calibration=fit.out)
    assert twice.pm25.to_numpy() == approx(rows.true, abs=0.1)
    assert twice.pm25_raw.to_numpy() == approx(data.pm25)
    found = assess(once, "who", profile="roadside")
    assert found.quantities["peak"][0] == approx(rows.true.max(), abs=0.1)
    assert name in str(found.devices.notes[0])
    assert fit(once.assign(ref=rows.true))["calibration"]["gain"] == approx(2, abs=0.01)


def test_a_calibration_that_applies_to_nothing_is_an_error(fit):
    rows = air()
    data = box(rows, device="bus", pm25=2 * rows.true + rows.noise)
    fit(data)
    for other in (data.assign(device="tram"), data.assign(time=data.time + pd.Timedelta(days=400))):
        with pytest.raises(InputError, match=r"none applies.*device bus, until 2027-03-21"):
            read(other, calibration=fit.out)


def test_the_command_writes_a_report_in_which_names_stay_text(tmp_path):
    rows = air()
    data = box(rows, device='<b>"bus"', pm25=2 * rows.true + rows.rh / 5, rh=rows.rh, driver="Zoë")
    data.to_csv(tmp_path / "box.csv", index=False)
    words = [tmp_path / "box.csv", "--quantity", "PM2.5", "--reference", "ref", "--serial", 'A"7']
    words += ["--out", tmp_path / "c.toml", "--report", tmp_path / "c.html", "--json"]
    done = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False)
    assert json.loads(done.stdout)["calibration"]["serial"] == 'A"7'
    page = (tmp_path / "c.html").read_text()
    assert ("&lt;b&gt;" in page, '<b>"bus"' in page, "Zoë" in page) == (True, False, False)
    for part in ("error against humidity", "error over time", "Range covered", "Uncertainty"):
        assert part in page


def test_a_columns_role_is_neither_a_quantity_nor_a_term(fit):
    rows = air()
    data = box(rows, pm25=rows.true + rows.noise)
    with pytest.raises(InputError, match='`quantity` is "value"'):
        fit(data, "value")
    with pytest.raises(InputError, match='there is no "hour"'):
        fit(data, terms="hour")
