"""Paths into a payload, such as "SHT*/Temperature", and the values that they lead to."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from airsill.ingest.payloads import word
from airsill.ingest.spelling import SPELLINGS, spelled

Steps = tuple[str, ...]
# Not None, which is a null in the payload: a field that was sent, but has failed.
ABSENT = object()
# The steps that stand for any spelling of a quantity.
ANY_SPELLING = {f"<{name}>": name for name in SPELLINGS}


def steps(path: str) -> Steps:
    """As in a JSON Pointer, "~1" is a slash inside a key and "~0" is a tilde."""
    parts = path.removeprefix("/").split("/") if path else ()
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in parts)


@cache
def like(pattern: str) -> Callable[[str], object]:
    """A test of whether a text fits `pattern`, in which only "*" is special."""
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]").replace("?", "[?]"))).match


def find(node: Any, path: Steps) -> Any:
    """The first value at `path`, or `ABSENT`. In a list, a step is an index, "*" or "key=value"."""
    for step in path:
        path = path[1:]
        if isinstance(node, dict) and "*" not in step and step not in ANY_SPELLING:
            node = node.get(step, ABSENT)
            continue
        for child in _children(node, step):
            if (found := find(child, path)) is not ABSENT:
                return found
        return ABSENT
    return node


def first(node: Any, path: Steps) -> Any:
    """The first value at `path`. None if there is none, or if the path is empty."""
    return found if path and (found := find(node, path)) is not ABSENT else None


def _children(node: Any, step: str) -> Iterable[Any]:
    if isinstance(node, dict) and step in ANY_SPELLING:
        keys = [key for key in node if spelled(key) == ANY_SPELLING[step]]
        return map(node.get, sorted(keys, key=len))
    if isinstance(node, dict):
        return map(node.get, filter(like(step), node))
    if not isinstance(node, list):
        return ()
    key, selects, wanted = step.partition("=")
    if selects:
        return [item for item in node if isinstance(item, dict) and word(item.get(key)) == wanted]
    return [item for index, item in enumerate(node) if step in ("*", str(index))]
