"""A roster file, as people save it and as the settings name it."""

from zoneinfo import ZoneInfo

import pytest

from airsill.cabin.roster import read_dated_rows, read_roster, spans_by_vehicle
from airsill.errors import InputError

HEADER = "vehicle,from,to\n"
PLAIN = HEADER + "bus-1,2027-01-15 09:00,2027-01-15 10:00\n"
PARIS = ZoneInfo("Europe/Paris")
NINE_IN_PARIS = 1_800_000_000


@pytest.fixture
def spans(tmp_path):
    def read(content):
        path = tmp_path / "roster.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return spans_by_vehicle(read_roster(path), PARIS)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", ";") + ";;\n",
        PLAIN.replace(",", "\t"),
        "\n" + PLAIN.replace("\n", "\n\n").replace(",", ", "),
        "Week 2\n\n" + PLAIN.replace(",", ";"),
        PLAIN.replace("2027-01-15 09", "15/01/2027 9").replace("2027-01-15", "15/01/2027"),
        PLAIN.replace("2027-01-15", "15.01.27"),
        PLAIN.replace("2027-01-15", "1/15/2027").replace(":00", ":00:00 AM"),
        PLAIN.replace("2027-01-15", "15-Jan-27"),
        HEADER + "bus-1,46402.375,46402.41667\n",
        'Driver,To,From,Vehicle\n"Roe, A",2027-01-15T09:00Z,2027-01-15T03:00-05:00,bus-1\n',
    ],
)
def test_a_roster_reads_the_same_however_it_is_saved(spans, content):
    assert spans(content) == {"bus-1": ((NINE_IN_PARIS, NINE_IN_PARIS + 3600),)}


def test_a_duty_through_a_repeated_hour_takes_in_both(spans):
    [(start, end)] = spans(HEADER + "a,2027-10-31 02:10,2027-10-31 02:40")["a"]
    assert end - start == 90 * 60


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (HEADER, "no duty"),
        ("bus,from,to\n", 'line 1: the first row needs one header "vehicle"'),
        (PLAIN + "\nb,01/02/2027 06:00,x", 'line 4: "01/02/2027" could have its day or its month'),
        (HEADER + "b,15/01/2027 06:00,1/16/2027 06:00", 'line 2: "to" is "1/16/2027 06:00"'),
        (PLAIN + "b,2027-01-15 06:00,2027-01-15 07,30", "line 3: it has 4 cells under 3 headers"),
        (PLAIN + "b,2027-01-15,2027-01-16", "line 3: .* a time of day"),
        (PLAIN + "b,2027-01-15 06:00", 'line 3: "to" is ""'),
        (PLAIN + ",2027-01-15 06:00,2027-01-15 07:00", "line 3: the vehicle is empty"),
        (PLAIN + "b,2027-01-15 22:00,2027-01-15 02:00", "line 3: .* next date"),
        (PLAIN + "b,2027-01-15 06:00Z,2027-01-15 09:00", "line 3: only one of its times"),
        (PLAIN + '"b,2027-01-15 06:00', "line 3: .* quotes"),
        (PLAIN.replace("bus-1", "bus\t1"), "line 2: .* does not print"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_roster_is_explained(spans, content, message):
    with pytest.raises(InputError, match=f"roster.csv: .*{message}"):
        spans(content)


def test_check_reads_the_roster(airsill, tmp_path):
    settings = tmp_path / "site.toml"
    settings.write_text('roster = "roster.csv"\n[mqtt]\nurl = "mqtt://127.0.0.1:1"\n')
    assert "roster.csv: No such file" in airsill("check", settings, status=2).stderr
    (tmp_path / "roster.csv").write_text(PLAIN + "bus-2,soon,later\n")
    assert "roster.csv: line 3" in airsill("check", settings, status=2).stderr
    (tmp_path / "roster.csv").write_text(PLAIN)
    assert "for bus-1, whose last duty ends 2027-01-15 10:00" in airsill("check", settings).stdout


def test_a_driver_is_one_person_however_the_spaces_and_accents_were_typed(tmp_path):
    names = ["Zo\u00eb Hill", "Zoe\u0308 Hill", "Zo\u00eb\u00a0Hill", "Zo\u00eb  Hill"]
    rows = "".join(f"bus-1,2027-01-15 09:00,2027-01-15 10:00,{name}\n" for name in names)
    (tmp_path / "a.csv").write_text(f"vehicle,from,to,driver\n{rows}", "utf-8")
    assert {duty.driver for duty in read_roster(tmp_path / "a.csv")} == {names[0]}


def test_a_comma_cannot_cut_short_the_text_of_a_dated_row(tmp_path):
    (tmp_path / "a.csv").write_text("vehicle,date,what\nbus-1,2027-01-15,Filter, rear\n")
    with pytest.raises(InputError, match="line 2: it has 4 cells under 3 headers"):
        list(read_dated_rows(tmp_path / "a.csv", ("vehicle", "date", "what")))
