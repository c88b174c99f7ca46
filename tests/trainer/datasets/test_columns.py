"""What each column is taken to hold, and in which unit."""

import pytest


def row(headers, cells):
    return f"time,{headers}\n2027-01-15 07:30,{cells}\n"


# A mole of gas fills 24.055 litres at 20 °C.
@pytest.mark.parametrize(
    ("header", "cell", "name", "value"),
    [
        ("PM2.5", 12, "pm25", 12),
        ("pm2_5_mg/m3", 0.012, "pm25", 12),
        ("PM 1.0 [μg m⁻³]", 5, "pm1", 5),
        ("PM10.0_ugm3", 5, "pm10", 5),
        ("Daily Mean PM2.5 Concentration", 12, "pm25", 12),
        ("CO₂_(µmol_mol⁻¹)", 450, "co2", 450),
        ("PM2.5_raw", 12, "pm25", 12),
        ("PM2.5 (raw)", 12, "pm25", 12),
        ("PM2.5 (CF=1)", 12, "pm25", 12),
        ("MyPM2.5", 12, "pm25", 12),
        ("pm25conc", 12, "pm25", 12),
        ("PM2.5 count", 12, "pm2_5_count", 12),
        ("PM2.5-10", 12, "pm2_5_10", 12),
        ("PM10-PM2.5", 12, "pm10_pm2_5", 12),
        ("PM2.5/PM10", 0.6, "pm2_5_pm10", 0.6),
        ("CO2 ratio", 0.6, "co2_ratio", 0.6),
        ("co2ppm", 450, "co2", 450),
        ("COppb", 2500, "co", 2.5),
        ("C02", 450, "co2", 450),
        ("SCD41 CO2 (%)", 0.1, "co2", 1000),
        ("co_ppb", 2500, "co", 2.5),
        ("Nitrogen dioxide (ug/m3)", 46.006, "no2", 24.055),
        ("NO (ppb)", 7, "no", 7),
        ("Temperature_F", 68, "temperature", 20),
        ("tempC", 20, "temperature", 20),
        ("Temperature (outdoor)", 4, "outdoor_temperature", 4),
        ("indoor_relative_humidity", 40, "rh", 40),
        ("RH(%)", 0.719, "rh", 71.9),
        ("pressure", 101325, "pressure", 1013.25),
        ("Speed (km/h)", 36, "speed", 10),
        ("wd", "NNW", "wind_direction", 337.5),
        ("Door", "open", "doors", 1),
        ("occupant_count", 3, "passengers", 3),
        ("fan_speed", 3, "fan_speed", 3),
        ("CO2 setpoint", 800, "co2_setpoint", 800),
        ("PT08.S1(CO)", 1360, "pt08_s1", 1360),
        ("NO2 (mV)", 230, "no2_mv", 230),
        ("Lead in PM10", 2, "lead_in_pm10", 2),
        ("visibility (km)", 8, "visibility", 8),
        ("ventilation:running", 0.5, "ventilation:running", 0.5),
        ("=cmd|/<b>../x", 1, "cmd_b_x", 1),
        ("duration", 1, "duration_2", 1),
    ],
)
def test_ordinary_headers(one, header, cell, name, value):
    assert one(row(header, cell)).values == {name: [pytest.approx(value, rel=1e-4)]}


@pytest.mark.parametrize(
    ("header", "cell", "name"),
    [
        ("CO", 1.2, "co"),
        ("NO2(GT)", 113, "no2"),
        ("PM2.5 (grains)", 3, "pm25"),
        ("PM2.5", 0.09, "pm25"),
        ("CO2", 0.08, "co2"),
        ("Temp", 72, "temperature"),
    ],
)
def test_a_unit_that_is_open_is_asked_for(refusal, header, cell, name):
    assert f"--unit {name}=" in refusal(row(header, cell))


def test_a_declared_unit_and_full_scale_are_those_of_the_file(one):
    found = one(row("CO", 28.01), units={"co": "mg/m3"}, full_scale={"co": 28.01}, reference_c=25)
    assert found.values["co"] == [pytest.approx(24.465, rel=1e-4)]
    assert found.blocks[0].spec.full_scale == {"co": found.values["co"][0]}
    assert found.units["co"].name == "mg/m3"


def test_two_candidates_are_settled_by_an_option(one, refusal):
    text = row("pm25,PM2.5 corrected (ug/m3)", "20,14")
    assert "2 columns could be pm25" in refusal(text)
    assert one(text, columns={"pm2.5 corrected": "PM2.5"}).values == {"pm25": [14], "pm25_2": [20]}
    assert one(text, columns={"pm25": "ignore"}).values == {"pm25": [14]}


def test_one_thermometer_in_two_units_needs_no_option_but_two_do(one, refusal):
    assert one(row("Temp(C),Temp(F)", "20,68")).values["temperature"] == [20]
    assert "2 columns could be temperature" in refusal(row("Temp(C),Temp(C)", "20,25"))


def test_an_option_that_names_nothing_is_refused(refusal):
    assert "The nearest are: AEROSOL" in refusal(row("AEROSOL", 1), columns={"AEROSAL": "pm25"})
    assert '--unit: "c0"' in refusal(row("pm25", 1), units={"c0": "ppm"})
    assert "not a unit of pm25" in refusal(row("pm25", 1), units={"pm25": "ppm"})


def test_humidity_comes_from_the_dew_point_only_where_there_is_none(one):
    # Saturation pressures are 12.28 hPa at 10 °C and 23.39 hPa at 20 °C.
    assert one(row("TEMP,DEWP", "20,10")).values["rh"] == [pytest.approx(52.5, abs=0.1)]
    assert one(row("TEMP,DEWP,RH", "20,10,60")).values["rh"] == [60]


def test_text_becomes_categories_and_bookkeeping_is_listed_as_ignored(one):
    rows = (
        f"{n},{1800000000 + n},{n % 3 + 5},{50 + n % 2},{['Heavy rain', 'dry'][n % 2]},Doha,n{n}"
        for n in range(14)
    )
    found = one("No,time,pm25,PM2.5 AQI,Sky,city,remark\n" + "\n".join(rows))
    assert found.ignored == ("No", "PM2.5 AQI", "city", "remark")
    assert list(found.values) == ["pm25", "sky:dry", "sky:heavy_rain"]
    assert found.values["sky:dry"] == [0, 1] * 7


def test_an_impossible_value_is_present_but_pointed_out(one):
    found = one(row("co2 (ppm)", 124))
    assert found.values["co2"] == [124]
    assert "1 value(s) of co2 lie outside" in found.notes


def test_long_form_with_a_unit_per_row(devices):
    found = devices(
        "site,time,parameter,value,unit\n"
        "A,2027-01-15 07:01,co,1500,ppb\n"
        "A,2027-01-15 07:00,co,2,ppm\n"
        "A,2027-01-15 07:00,Soot,7,ug/m3\n"
        "B,2027-01-15 07:00,co,3,ppm\n",
        columns={"Soot": "black_carbon"},
    )
    assert found["A"].values == {"co": [2, 1.5], "black_carbon": [7]}
    assert (found["B"].values, found["B"].rows) == ({"co": [3]}, 1)


def test_a_gas_that_is_listed_in_two_units_counts_once(one):
    rows = [f"2027-01-15 0{hour}:00,co,{hour},ppm" for hour in (1, 2, 3, 4)]
    rows += [f"2027-01-15 0{hour}:00,co,{hour}001,ppb" for hour in (1, 2, 3, 4, 5)]
    found = one("\n".join(["time,parameter,value,unit", *rows]))
    assert found.values["co"] == pytest.approx([1, 2, 3, 4, 5.001])
    assert "Left out co in ppb" in found.notes


def test_a_raw_column_is_no_rival_of_a_plain_one(one):
    assert one(row("PM2.5 raw,PM2.5", "20,14")).values == {"pm2_5_raw": [20], "pm25": [14]}


@pytest.mark.parametrize(
    "options",
    [
        {"units": {"co(gt)": "ppb", "pm2.5": "ug/m3", "no2": "ppb"}},
        {"units": {"co(gt)": "ppb"}, "columns": {"CO(GT)": "co", "PM2.5 (ug/m3)": "pm25"}},
    ],
)
def test_options_may_name_a_header_with_or_without_its_unit(one, options):
    assert one(row("CO(GT),PM2.5", "2000,7"), **options).values == {"co": [2], "pm25": [7]}


def test_a_failed_co2_sensor_is_still_in_ppm(one, refusal):
    assert "lie outside" in one(row("co2", 50)).notes
    assert "unlikely in ppm" in refusal(row("co2", 0.08))


def test_a_unit_that_overrules_the_header_is_pointed_out(one):
    assert "says ppm, but was read as ppb" in one(row("CO (ppm)", 1), units={"co": "ppb"}).notes
    assert "but was read" not in one(row("CO (ppm)", 1), units={"co": "PPM"}).notes


def test_a_header_may_be_typed_with_a_plainer_unit(one):
    assert one(row("Dust (µg/m³)", 7), columns={"Dust (ug/m3)": "pm25"}).values == {"pm25": [7]}


def test_a_unit_spelled_two_ways_does_not_stretch_the_means(one):
    units = ["ug/m3", "µg/m³"] * 3
    rows = [f"2027-01-15 0{hour}:00,pm25,{9 * hour},{unit}\n" for hour, unit in enumerate(units)]
    found = one("time,parameter,value,unit\n" + "".join(rows))
    assert (found.values, found.durations) == ({"pm25": [0, 9, 18, 27, 36, 45]}, {"pm25": 3600})


def test_punctuation_does_not_hide_the_state_of_a_door(one):
    assert one("time,door\n1800000000,Open!\n1800000001,closed.\n").values == {"doors": [1, 0]}


@pytest.mark.parametrize(
    "headers",
    [
        "pm25_wanliu,pm25",
        "pm25_wanliu (ug/m3),pm25",
        "pm25 corrected,pm25",
        "PM2.5 (particles),PM2.5 (ug/m3)",
        "PM2.5 (AU),PM2.5 optical (ug/m3)",
        "PM2.5 b,PM2.5 a (ug/m3)",
    ],
)
def test_the_plain_name_or_the_fitting_unit_wins(one, headers):
    found = one(row(headers, "20,14"))
    assert found.values["pm25"] == [14]
    assert [20] in found.values.values()


def test_a_unit_may_be_given_for_a_column_that_is_ignored(one):
    options = {"units": {"no2": "ppb", "o3": "ppb"}, "columns": {"O3": "ignore"}}
    assert one(row("NO2,O3", "20,14"), **options).values == {"no2": [20]}
    options["columns"] |= {"LCS": "o3"}
    assert one(row("NO2,O3,LCS", "20,14,9"), **options).values == {"no2": [20], "o3": [9]}


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        ("what,value", "{name},{value}"),
        ("sensor,reading", "{name},{value}"),
        ("Stoff,Ergebnis", "{name},{value}"),
        ("parameter,label,QC,Result,Unit", "8{value},{name},0,{value},{unit}"),
    ],
)
def test_long_form_is_known_by_its_shape(one, headers, cells):
    readings = [("CO2", 600, "ppm"), ("PM2.5", 8, "ug/m3")]
    rows = (
        f"{time},{cells.format(name=name, value=value, unit=unit)}\n"
        for time in (1800000000, 1800000010)
        for name, value, unit in readings
    )
    assert one(f"time,{headers}\n{''.join(rows)}").values == {"co2": [600] * 2, "pm25": [8] * 2}


def test_a_column_of_the_main_pollutant_does_not_make_long_form(one):
    found = one("time,Main,Level\n1800000000,PM2.5,3\n1800000010,O3,2\n1800000020,O3,2\n")
    assert not {"pm25", "o3"} & set(found.values)


def test_an_input_in_two_units_is_two_inputs(one):
    long = "time,parameter,value,unit\n1800000000,voc,120,ppb\n1800000010,voc,0.5,mg/m3\n"
    assert one(long).values == {"voc": [120], "voc_mg_m3": [0.5]}
    files = row("VOC (ppb)", 120), row("VOC (mg/m3)", 0.5).replace("07:30", "08:30")
    assert one(*files).values == {"voc": [120], "voc_log2": [0.5]}


def test_a_sensor_that_was_replaced_does_not_split_its_bus(one):
    rows = (f"{1800000000 + n},bus-1,S{n // 3},{500 + n}\n" for n in range(6))
    found = one("time,device,serial,co2\n" + "".join(rows))
    assert (found.device, len(found.values["co2"])) == ("bus-1", 6)


def two_columns(header, first, second):
    return f"time,CO (ppm),{header} (ppm)\n1800000000,2,{first}\n1800000010,3,{second}\n"


def test_a_second_co_sensor_is_not_taken_for_carbon_dioxide(refusal, one):
    assert "--column 'CO_2 (ppm)=co'" in refusal(two_columns("CO_2", 4, 60))
    assert "second CO sensor" in refusal(two_columns("CO_2", 600, 640).replace("ppm", "ppb"))
    assert one(two_columns("CO_2", 600, 640)).values["co2"] == [600, 640]


@pytest.mark.parametrize("cell", ["inf", "+Infinity", "∞", "1.#INF"])
def test_an_infinite_pollutant_is_over_range_unless_it_is_said_to_be_missing(refusal, one, cell):
    rows = f"time,co (ppm)\n1800000000,2\n1800000010,{cell}\n"
    assert "line 3" in refusal(rows)
    assert "over its range" in refusal(rows)
    assert one(rows, missing=(cell,)).values["co"][0] == 2


def test_a_row_without_a_time_cannot_take_the_highest_reading_with_it(refusal, one):
    rows = "time,co (ppm),rh\n1800000000,2,50\n,{},50\n1800000020,3,50\n"
    assert 'line 3: "450"' in refusal(rows.format(450))
    assert one(rows.format(2.5)).values["co"] == [2, 3]


@pytest.mark.parametrize(
    "rows",
    [
        "time,co (ppm)\n1800000000,2\n,450\n1800000020,3\n",
        "time,co (ppm)\n1800000000,2\n1800000020,3\n,450\n",
        "time,co (ppm)\n1800000000,2\nNaT,450\n1800000020,NA\n",
        "time,co (ppm)\n1800000000,2\nNA,>1000\n1800000020,3\n",
        "bus,time,co (ppm)\na,1800000000,500\nb,1800000000,2\nb,,450\n",
        "time,parameter,value,unit\n1800000000,co2,900,ppm\n1800000000,co,2,ppm\n,co,450,ppm\n",
    ],
    ids=["two columns", "last row", "NaT", "over range", "own device", "long form"],
)
def test_an_undated_peak_is_found_wherever_it_is(refusal, rows):
    assert "its row has no time" in refusal(rows)


def test_a_total_or_a_missing_value_is_no_undated_peak(one):
    rows = "n,time,co (ppm)\n1,1800000000,2\n2,1800000020,3\n"
    assert one(rows + "Total,,5\n").values["co"] == [2, 3]
    assert one(rows + "3,,9999\n", missing=("9999",)).values["co"] == [2, 3]


def test_a_column_that_is_given_a_role_keeps_its_spelling(devices):
    rows = "time,T,co2\n1800000000,1.1,500\n1800000000,1.10,600\n"
    assert set(devices(rows, columns={"T": "device"})) == {"1.1", "1.10"}
