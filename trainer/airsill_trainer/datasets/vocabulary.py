"""What a header says: a role or a quantity, and a unit. The words are in vocabulary.toml."""

import contextlib
import re
import tomllib
import unicodedata
from functools import lru_cache
from importlib.resources import files

from msgspec import Struct

from airsill.core.quantities import OUTDOOR, QUANTITIES
from airsill.core.units import unit_of
from airsill.errors import InputError

VOCABULARY = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text("utf-8"))
TIME_PARTS = ("year", "month", "day", "hour", "minute", "second")
ROLES = {*VOCABULARY["roles"], "size_bin", "coverage", "detail"} - {"dew_point"}
BRACKETS = re.compile(r"[(\[{]([^()\[\]{}]*)[)\]}]")
# Between them, these quantities have every unit.
ONE_OF_EACH_KIND = ("co", "temperature", "rh", "pressure", "speed", "pn03_04", "lat")
MAX_HEADER = 200
LAST_ACCENT = 0x36F
# A header is looked at many times, and again in each file of a logger.
REMEMBERED = 4096
# Spreadsheets correct "(C)" to "©", and East Asian keyboards have wide brackets.
PLAIN = str.maketrans({"©": "(C)", "˚": "°", "\uff08": "(", "\uff09": ")"})


class Guess(Struct, frozen=True):
    """The quantity that a header mentions. It is `exact` if the header says nothing else."""

    name: str
    exact: bool


@lru_cache(REMEMBERED)
def split_unit(header: str) -> tuple[str, str]:
    """The name and the unit in "CO (ppm)", "co_ppm" or "CO, ppm".

    Brackets that hold no known unit come back as the unit too, unless they hold a word such as
    "outdoor": a unit that is not understood must not pass for no unit.
    """
    header = re.sub(r"</?su[bp]>| #\d+$|(?<=\w) ?#\d+\b", "", header[:MAX_HEADER].translate(PLAIN))
    name = BRACKETS.sub(" ", header).strip(" _")
    inside = BRACKETS.findall(header)
    harmless = f"(?:(?:{VOCABULARY['neutral']}|{VOCABULARY['outdoor']}|raw) ?)+"
    qualifiers = [text for text in inside if re.fullmatch(harmless, words(text))]
    units = [text.strip() for text in inside if text not in qualifiers]
    unit = next(filter(is_unit, units), "")
    if not unit:
        name, unit = _split_suffix(name)
    return " ".join([name, *qualifiers]), unit or next(iter(units), "")


def _split_suffix(name: str) -> tuple[str, str]:
    for gap in re.finditer(r"[\s_,./:-]+|(?=[%°]|(?i:pp[mb]|[uµμ]g/?m))|(?<=[a-z])(?=[CF]$)", name):
        if gap.start() and is_unit(name[gap.end() :]):
            return name[: gap.start()], name[gap.end() :]
    return name, ""


@lru_cache(REMEMBERED)
def is_unit(text: str, *names: str) -> bool:
    """Whether the text is a unit of one of the names, or else of any quantity."""
    return unit_key(text, *names) != text


def unit_key(text: str, *names: str) -> tuple[str, float, float] | str:
    """The same for each spelling of a unit; the text itself where it is none."""
    for name in (names or ONE_OF_EACH_KIND) if text else ():
        with contextlib.suppress(InputError):
            unit = unit_of(name, text)
            return name, unit.scale, unit.offset
    return text


@lru_cache(REMEMBERED)
def words(text: str) -> str:
    """ "PM2.5_avg" is "pm2 5 avg", and "SiteCode" is "site code"."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text[:MAX_HEADER])
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def label_key(text: str) -> str:
    """The same for "Bus 1" and "bus-1.". Signs count, and so do marks other than accents."""
    text = re.sub(r"(?<!\S)[-−](?=\d)", " minus ", text).replace("+", " plus ")
    letters = unicodedata.normalize("NFKD", text)
    marks = {ord(c): f"{ord(c):x}" for c in letters if unicodedata.category(c)[0] == "M"}
    kept = {code: digits for code, digits in marks.items() if code > LAST_ACCENT}
    return words(letters.translate(kept) if kept else text) or text


def slug(text: str) -> str:
    """A name that is safe in a topic, a query or a file name; "" if nothing of it is left."""
    return "_".join(re.findall("[a-z0-9]+", words(text)))[:48]


@lru_cache(REMEMBERED)
def role(header: str) -> str | None:
    """What a column is for, if it is not simply a measurement."""
    name, unit = split_unit(header)
    if header not in ("", "#") and not words(name):
        return None
    if quantity_of_units(header):
        return "unit"
    patterns = VOCABULARY["roles"].items()
    found = next((r for r, pattern in patterns if re.fullmatch(pattern, words(name))), None)
    # "Room (°C)" and "PM2.5 data" are measurements after all.
    measured = found in ("time", "device") and (is_unit(unit) or guess(header))
    return None if measured else found


def quantity_of_units(header: str) -> str | None:
    """The quantity in a header such as "NO2 Units" or "TEMPUNIT"."""
    named = re.fullmatch(r"(.+?) ?units?", words(header))
    found = guess(named[1]) if named else None
    return found.name if found and found.exact else None


@lru_cache(REMEMBERED)
def is_bare(header: str) -> bool:
    """Whether a header is the name of a quantity, with no other word but its unit."""
    name = words(split_unit(header)[0])
    return any(re.fullmatch(pattern, name) for pattern in VOCABULARY["quantities"].values())


def as_name(written: str) -> str:
    """A quantity as a user wrote it: "PM2.5" is pm25. Anything else only loses its capitals."""
    found = guess(written.lower())
    return found.name if found and found.exact else written.lower()


def names_time(header: str) -> bool:
    return role(header) in ("time", *TIME_PARTS)


@lru_cache(REMEMBERED)
def guess(header: str) -> Guess | None:
    name = words(split_unit(header)[0])
    for quantity, pattern in VOCABULARY["quantities"].items():
        rest, found = re.subn(rf"\b(?:{pattern})\b", "", name, count=1)
        if not found or re.search(rf"\b(?:{VOCABULARY['other']})\b|\w in $", rest):
            continue
        rest, outdoor = re.subn(rf"\b(?:{VOCABULARY['outdoor']})\b", "", rest)
        exact = not re.sub(rf"\b(?:{VOCABULARY['neutral']})\b", "", rest).strip()
        # "LI-COR CO2" is CO2, but "fan speed" is no speed, and "serial no" is no gas.
        if exact or (QUANTITIES[quantity].pollutant and quantity != "no"):
            return Guess(OUTDOOR * bool(outdoor) + quantity, exact)
    return None
