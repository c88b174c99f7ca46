"""Devices that are judged by a profile, packs and an interval of their own."""

from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path

from msgspec import Struct

from airsill.core.patterns import is_named, may_overlap
from airsill.exposure.guidelines import load_limits
from airsill.exposure.limits import Limit
from airsill.exposure.options import parse_interval, profile_named


class DeviceGroup(Struct, frozen=True):
    """`names` are of devices, or patterns like "roadside-*". What is None is the profile's.

    A guideline is the name of a built-in pack, the path of another, or a limit.
    """

    names: tuple[str, ...]
    profile: str
    guidelines: tuple[str | Limit, ...] | None = None
    interval: str | None = None

    def __post_init__(self) -> None:
        profile_named(self.profile)

    @property
    def interval_s(self) -> float:
        return parse_interval(self.interval or profile_named(self.profile).interval)

    def has(self, device: str) -> bool:
        return is_named(device, self.names)

    def limits(self, on: date | None = None) -> tuple[Limit, ...]:
        given = self.guidelines
        chosen = profile_named(self.profile).guidelines if given is None else given
        packs = [one for one in chosen if isinstance(one, str)]
        return (*load_limits(packs, Path(), on), *(x for x in chosen if isinstance(x, Limit)))


EVERY_DEVICE = ("*",)


def groups_within_reach(groups: Iterable[DeviceGroup], pattern: str) -> Iterator[DeviceGroup]:
    """The groups that devices of this name or pattern may be in. In doubt, a group counts."""
    for group in groups:
        if any(may_overlap(pattern, name) for name in group.names):
            yield group
        if group.has(pattern):
            return


def group_of(groups: Iterable[DeviceGroup], device: str) -> DeviceGroup:
    """The first that has it. A device that none has is a bus."""
    return next((group for group in groups if group.has(device)), DeviceGroup((device,), "bus"))
