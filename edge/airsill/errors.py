"""Errors, named for what the caller does next, and text that is safe to show."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# One slash is enough, since a path that was made of an address has lost the other.
ADDRESS = re.compile(r"(?<![\w/.])[a-z][a-z0-9+.-]+:/", re.I)
# Only InfluxDB's address may have a user name and a query, which is its period.
FREE_OF_SECRETS = re.compile(
    r"((?i:https?):/+[^:/?#@]+@)?[^?#@]*(\?((since|until)=[^&#@]*(&|$))*)?"
)
WORDINGS = {
    r"(.*) - at `\$\.(.*)`": r"\2: \1",
    "Object contains unknown field": "unknown setting",
    "Object missing required field": "missing setting",
    "Invalid enum value (.*)": r"\1 is not one of its choices",
    "_env: Expected `str` matching.*": "_env: not a variable's name",
}


class InputError(Exception):
    """A file, setting or option cannot be used. The command stops and shows the message."""


class PayloadError(Exception):
    """One message cannot be used. It is counted, and the others go on."""


class NoRoom(PayloadError):
    """A sound message cannot be used, because a limit has been reached."""


class DeviceError(Exception):
    """The engine has failed on one device. Its state is set aside and built again."""

    def __init__(self, device: str) -> None:
        super().__init__(f"the engine failed on device {device!r}")
        self.device = device


class Unavailable(Exception):
    """A server cannot be used now. Nothing is wrong with the data: keep it, and try again later."""

    def __init__(self, reason: str, retry_after_s: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


@contextmanager
def at(place: str) -> Iterator[None]:
    """Start the message of an InputError with the place in the settings that caused it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{error}") from None


def without_number(error: BaseException) -> str:
    """As in "Connection refused", where Python would begin with "[Errno 111]"."""
    return re.sub(r"\[Errno -?\d+\] ", "", str(error))


def plainly(error: Exception) -> str:
    """A parser's complaint in the words of a settings file."""
    problem = str(error)
    for pattern, wording in WORDINGS.items():
        problem = re.sub(pattern, wording, problem)
    return problem.rstrip(".")


def refuse_secrets(argument: str) -> None:
    """Messages and reports repeat their arguments, so no address in one may hold a secret."""
    found = ADDRESS.search(argument)
    if found and not FREE_OF_SECRETS.fullmatch(argument, found.start()):
        raise InputError(
            "An address holds a login or a query, which would show in logs. Set "
            "INFLUX_PASSWORD, INFLUX_TOKEN or AIRSILL_MQTT_PASSWORD instead. "
            "InfluxDB's address is like http://USER@HOST:8086/DATABASE?since=2027-01-15."
        )


def printable(text: str) -> str:
    """Without the control characters that could steer the terminal, or start a line."""
    return "".join(c if c.isprintable() else "?" for c in text)
