"""Names of devices in the settings, which may be patterns like "roadside-*"."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase


def is_named(device: str, names: Iterable[str]) -> bool:
    return any(device == name or fnmatchcase(device, name) for name in names)


def may_overlap(pattern: str, other: str) -> bool:
    """Whether a device could fit both, going by how they start."""
    one, two = (re.split(r"[*?[]", name)[0] for name in (pattern, other))
    if one == pattern:
        return is_named(pattern, [other])
    return one.startswith(two) or two.startswith(one)
