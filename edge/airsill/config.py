"""The agent's settings. `sample.toml` is their commented reference."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field

from airsill import revisions
from airsill.cabin.demand import DemandSetting
from airsill.cabin.roster import Duty, read_roster, spans_by_vehicle
from airsill.cabin.ventilation import Cabin
from airsill.core.time import parse_duration, time_zone
from airsill.engine.engine import Archive, Engine, no_archive
from airsill.errors import InputError, at, plainly
from airsill.exposure.groups import EVERY_DEVICE, DeviceGroup
from airsill.exposure.guidelines import load_limits, pack_names
from airsill.exposure.limits import Limit, Severity
from airsill.exposure.options import PROFILES, parse_interval
from airsill.ingest.decoder import Decoder
from airsill.ingest.sensor_config import SensorConfig
from airsill.models.runner import ModelSlot
from airsill.quality.calibration import Calibrations

MAX_BYTES = 1_000_000
# Gives the path of a file that the settings name.
Locate = Callable[[str], Path]
S = TypeVar("S", bound="Settings")
Name = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]*\Z", max_length=1000)]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]


class SettingsTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def secret(self, name: Literal["password", "token", "url"]) -> str | None:
        """The text in the file `<name>_file`, or else in the variable `<name>_env`.

        No error repeats the name of either, which may be the secret, typed in its place.
        """
        variable, file = getattr(self, f"{name}_env"), getattr(self, f"{name}_file")
        with at(f"[{type(self).__name__.lower()}] {name}_{'file' if file else 'env'}: "):
            if file:
                return _secret_in(file)
            if variable and not os.environ.get(variable):
                raise InputError(
                    "no environment variable of that name is set. Give the variable's name, "
                    "not its value or ${NAME}, and set it where Airsill runs."
                )
        return os.environ[variable] if variable else None


class Mqtt(SettingsTable, frozen=True, kw_only=True):
    url: str
    client_id: Name | None = None
    username: Name | None = None
    password_env: Variable | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        _check_url(self.url, ("mqtt", "mqtts"), "mqtt://127.0.0.1:1883")
        if urlsplit(self.url).path.strip("/"):
            raise ValueError("the URL has a path, which MQTT does not use. End it after the port")
        if (self.ca_file or self.cert_file) and not self.url.startswith("mqtts:"):
            raise ValueError("certificates are set, but url is not encrypted. Use mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file is set without its certificate. Add cert_file")


class Influx(SettingsTable, frozen=True, kw_only=True):
    url: str
    raw: bool = False
    database: str | None = None
    username: str | None = None
    password_env: Variable | None = None
    password_file: Path | None = None
    bucket: str | None = None
    org: str = ""
    token_env: Variable | None = None
    token_file: Path | None = None
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        _check_url(self.url, ("http", "https"), "http://127.0.0.1:8086")
        if bool(self.database) == bool(self.bucket):
            raise ValueError("set either database (InfluxDB 1.x) or bucket (2.x and 3)")
        if self.ca_file and not self.url.startswith("https:"):
            raise ValueError("ca_file is set, but url is not encrypted. Use https://")
        if (self.password_env or self.password_file) and not self.username:
            raise ValueError("a password is set without a user name. Add username")

    @property
    def origin(self) -> str:
        """The URL for messages: without a proxy's path, which may hold a key."""
        return urlsplit(self.url)._replace(path="").geturl()


class Notify(SettingsTable, frozen=True, kw_only=True):
    url: str | None = None
    url_env: Variable | None = None
    url_file: Path | None = None
    severity: Severity = "warning"

    def __post_init__(self) -> None:
        if sum(map(bool, (self.url, self.url_env, self.url_file))) != 1:
            raise ValueError("set one of url, url_env and url_file")


class Web(SettingsTable, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8700"

    def __post_init__(self) -> None:
        _ = self.address

    @property
    def address(self) -> tuple[str, int]:
        found = re.fullmatch(r"(\w[\w.-]{0,62}|\[[\w:.%]+\]):(\d{1,5})", self.listen, re.ASCII)
        if not found or not 0 < int(found[2]) < 2**16:
            raise ValueError('listen must be an address and a port, like "127.0.0.1:8700"')
        return found[1].strip("[]"), int(found[2])


class HomeAssistant(SettingsTable, frozen=True, kw_only=True):
    prefix: Annotated[str, Meta(pattern=r"^[\w-]+(/[\w-]+)*$", max_length=200)] = "homeassistant"


class ModelConfig(SettingsTable, frozen=True, kw_only=True):
    path: Path
    devices: tuple[str, ...] = ()


class Rollout(SettingsTable, frozen=True, kw_only=True):
    repository: Annotated[str, Meta(pattern=r"^[\w/][^\x00-\x1f]*\Z")]
    signers: Annotated[tuple[Name, ...], Meta(min_length=1)]
    branch: Annotated[str, Meta(pattern=r"^\w[\w./-]*\Z")] = "main"
    key_file: Path | None = None
    trial: str = "5min"

    def __post_init__(self) -> None:
        if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", self.repository):
            raise ValueError("repository holds a login, which would show in logs. Use key_file")
        if not all(re.match(r"(sk-)?(ssh|ecdsa)-\S+ AAAA\S+", key) for key in self.signers):
            raise ValueError('each of signers must be a public key, like "ssh-ed25519 AAAA..."')
        with at("rollout.trial: "):
            if not 1 <= self.trial_s <= 1800:
                raise InputError(f'it is "{self.trial}". Use from 1s to 30min.')

    @property
    def trial_s(self) -> float:
        return parse_duration(self.trial)


class Devices(SettingsTable, frozen=True, kw_only=True):
    names: Annotated[tuple[Name, ...], Meta(min_length=1)]
    profile: Literal["bus", "roadside"] | None = None
    interval: str | None = None
    guidelines: tuple[str, ...] | None = None


class Settings(SettingsTable, frozen=True, kw_only=True):
    mqtt: Mqtt
    profile: Literal["bus", "roadside"] = "bus"
    device: str | None = None
    interval: str | None = None
    guidelines: tuple[str, ...] | None = None
    timezone: str = "UTC"
    shift: str | tuple[str, ...] | None = None
    roster: Path | None = None
    brief_scala: bool = False
    calibrations: Path | None = None
    ventilation_demand: DemandSetting = "live"
    clock: Literal["auto", "system"] = "auto"
    state_dir: Path = Path("state")
    state_max_mb: Annotated[int, Meta(ge=1)] = 2000
    influx: Influx | None = None
    notify: tuple[Notify, ...] = ()
    web: Web | None = None
    rollout: Rollout | None = None
    home_assistant: HomeAssistant | None = None
    cabin: Cabin = field(default_factory=Cabin)
    devices: tuple[Devices, ...] = ()
    models: tuple[ModelConfig, ...] = ()
    sensors: tuple[SensorConfig, ...] = ()

    @property
    def interval_s(self) -> float:
        return parse_interval(self.interval or PROFILES[self.profile].interval)

    @property
    def zone(self) -> tzinfo:
        return time_zone(self.timezone)

    def limits(self) -> tuple[Limit, ...]:
        names = PROFILES[self.profile].guidelines if self.guidelines is None else self.guidelines
        return load_limits(names, Path())

    def groups(self) -> tuple[DeviceGroup, ...]:
        """Each [[devices]] table, then all other devices. Packs of one's own are read in."""
        return tuple(map(self._group, (*self.devices, Devices(names=EVERY_DEVICE))))

    def _group(self, table: Devices) -> DeviceGroup:
        """The settings at the top are for their own profile, and would not suit the other."""
        profile = table.profile or self.profile
        above = self if profile == self.profile else table
        packs = above.guidelines if table.guidelines is None else table.guidelines
        guidelines = None if packs is None else _with_own_limits(packs)
        return DeviceGroup(table.names, profile, guidelines, table.interval or above.interval)

    def decoder(self) -> Decoder:
        return Decoder(self.sensors, self.zone, self.device)

    def duties(self) -> tuple[Duty, ...]:
        with at("roster: "):
            return read_roster(self.roster) if self.roster else ()

    def engine(
        self,
        limits: Sequence[Limit],
        models: Sequence[ModelSlot] = (),
        duties: Sequence[Duty] = (),
        archive: Archive = no_archive,
        calibrations: Calibrations | None = None,
        groups: Sequence[DeviceGroup] | None = None,
    ) -> Engine:
        """What comes from other files is passed in, as they may change while the agent runs."""
        return Engine(
            self.profile,
            guidelines=limits,
            interval=self.interval,
            # The last is all other devices, which `limits` are for.
            groups=(self.groups() if groups is None else groups)[:-1],
            timezone=self.timezone,
            shift=self.shift,
            brief_scala=self.brief_scala,
            roster=spans_by_vehicle(duties, self.zone),
            cabin=self.cabin,
            demand=self.ventilation_demand,
            models=models,
            archive=archive,
            calibrations=calibrations,
        )


class RevisedSettings(Settings, frozen=True, kw_only=True):
    """A vehicle's own settings under those of a `revision`. docs/rollout.md explains `retired`."""

    revision: str
    retired: tuple[str, ...] = ()


def load(path: Path | str) -> Settings:
    """Read and check a settings file, and the fleet's revision that is in use with it."""
    own = load_own(path)
    return revised(own, revisions.read_record(own.state_dir).in_use) if own.rollout else own


def load_own(path: Path | str) -> Settings:
    """The file alone. Its relative paths start at the file."""
    path = Path(path)
    folder = path.resolve().parent
    with _faults_of(path):
        table = {"state_dir": "state"} | _expand(_read(path))
        return _checked(_converted(table, Settings, lambda name: folder / Path(name).expanduser()))


def revised(own: Settings, commit: str) -> Settings:
    """With a revision that the vehicle has unpacked, or with none."""
    return revised_from(own, revisions.folder_of(own.state_dir, commit)) if commit else own


def revised_from(own: Settings, folder: Path) -> RevisedSettings:
    """Each setting or table in the revision's file replaces the vehicle's."""
    path = folder / revisions.SETTINGS
    with _faults_of(path):
        table = _read(path)
        revisions.check_fleet_settings(table)
        whole = _expand(table) | {"mqtt": {"url": own.mqtt.url}, "revision": folder.name}
        fleet = _converted(whole, RevisedSettings, lambda name: revisions.inside(folder, name))
        left = {name: getattr(own, name) for name in own.__struct_fields__ if name not in table}
        return _checked(msgspec.structs.replace(fleet, **left))


@contextmanager
def _faults_of(path: Path) -> Iterator[None]:
    with at(f"{path}: "):
        try:
            yield
        except (ValueError, RuntimeError) as error:  # RuntimeError: deep nesting, an unknown ~user
            problem = plainly(error)
            raise InputError(f"{problem}. `airsill init` writes a commented sample.") from None


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"it is over {MAX_BYTES:,} bytes, so it is not a settings file.")
    return tomllib.loads(content.decode("utf-8-sig"))


def _converted(table: dict[str, Any], kind: type[S], locate: Locate) -> S:
    def to_path(_: type, value: Any) -> Path:
        if not isinstance(value, str) or "\0" in value:
            raise ValueError("Expected a path")
        return locate(value)

    settings = msgspec.convert(table, kind, dec_hook=to_path)
    packs = _packs_at(locate, settings.guidelines)
    devices = tuple(_located(one, index, locate) for index, one in enumerate(settings.devices))
    return msgspec.structs.replace(settings, guidelines=packs, devices=devices)


def _checked(settings: S) -> S:
    settings.engine(limits=())
    settings.decoder()
    return settings


def _located(table: Devices, index: int, locate: Locate) -> Devices:
    with at(f"devices[{index}]: "):
        if table.interval:
            parse_interval(table.interval)
        return msgspec.structs.replace(table, guidelines=_packs_at(locate, table.guidelines))


def _packs_at(locate: Locate, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """Checked, and with the whole path of each file."""
    packs = names and tuple(name if name in pack_names() else str(locate(name)) for name in names)
    load_limits(packs or (), Path())
    return packs


def _with_own_limits(packs: Sequence[str]) -> tuple[str | Limit, ...]:
    built_in = [name for name in packs if name in pack_names()]
    return (*built_in, *load_limits((name for name in packs if name not in built_in), Path()))


def _secret_in(file: Path) -> str:
    try:
        text = file.read_text(errors="replace").strip()
    except OSError as error:
        raise InputError(f"{error.strerror}. Give the path of a readable file.") from None
    if not text:
        raise InputError("the file is empty. Write the secret into it.")
    return text


def _environment(variable: str) -> str:
    if not (value := os.environ.get(variable)):
        raise InputError(f"The environment variable {variable} is not set. The settings need it.")
    return value


def _expand(value: Any) -> Any:
    """Replace each ${NAME} from the environment, so that one file can serve a fleet."""
    match value:
        case str():
            return re.sub(r"\$\{(\w+)\}", lambda found: _environment(found[1]), value)
        case list():
            return [_expand(item) for item in value]
        case dict():
            return {key: _expand(item) for key, item in value.items()}
    return value


def _check_url(url: str, schemes: tuple[str, ...], example: str) -> None:
    # A mistaken URL may hold a password. So it is never echoed, nor are the parser's errors.
    if re.search("[@?#]", url):
        raise ValueError(
            "the URL holds a login or a query, which would show in logs. "
            "Give the user name and password separately"
        )
    with suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in schemes and re.fullmatch(rb"[\w.:%-]+", host) and parts.port != 0:
            return
    raise ValueError(
        f"the URL must start with {' or '.join(schemes)}, and go on with a host and maybe a port "
        f"up to 65535, like {example}"
    )
