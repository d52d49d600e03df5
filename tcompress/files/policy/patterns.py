"""The patterns by which a rule chooses files."""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path


def absolute_name(path: Path) -> str:
    """Return a file's path as patterns see it, with slashes on every system. A link keeps its name."""
    return Path(os.path.abspath(path)).as_posix()  # noqa: PTH100


def matches(pattern: str, path: str, anywhere: bool = False) -> bool:
    r"""Tell whether a pattern means a path, or a folder above it. Only `**` crosses folders.

    A pattern with a slash in it starts at the path's start, unless it may lie `anywhere`. A backslash may stand for a
    slash, as Windows writes paths.

    >>> matches("atm/**", "atm/day/x.nc"), matches("ocean/*.nc", "ocean/day/x.nc"), matches("*.nc", "atm/x.nc")
    (True, False, True)
    >>> matches(r"atm\day\*.nc", "atm/day/x.nc")
    True
    """
    return any(_matches(spelling, path, anywhere) for spelling in {pattern, pattern.replace("\\", "/")})


def _matches(pattern: str, path: str, anywhere: bool) -> bool:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    floats = anywhere or "/" not in pattern.rstrip("/")
    return _starts(["**", *parts] if floats else parts, path.split("/"))


def _starts(parts: Sequence[str], names: Sequence[str]) -> bool:
    used = {0}  # how many of the names the parts so far can stand for
    for part in parts:
        if part == "**":
            used = set(range(min(used), len(names) + 1))
        else:
            used = {count + 1 for count in used if count < len(names) and _is_named(names[count], part)}
        if not used:
            return False
    return True


def _is_named(name: str, part: str) -> bool:
    return name == part or fnmatch.fnmatchcase(name, part)
