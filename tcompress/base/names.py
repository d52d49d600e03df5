"""File names that come from another system, inside an archive."""

import re

from tcompress.base.system import system

# On Windows a backslash or a colon leads to another folder, drive or stream, and a last dot or space is dropped.
_FORBIDDEN = re.compile(r'[<>:"\\|?*\x01-\x1f]|[. ]\Z')
_DEVICE = re.compile(r"\A(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³])(?= *(\.|\Z))", re.IGNORECASE)


def local_name(path: str) -> str:
    """Return what a name, or a path with slashes, is called on this system."""
    return path if system.TAKES_ANY_NAME else "/".join(map(windows_name, path.split("/")))


def windows_name(name: str) -> str:
    r"""Put an underscore in the place of what Windows forbids, as programs that unpack archives do.

    >>> [windows_name(name) for name in ("wrfout_12:00:00", r"..\x", "aux.nc", "auxiliary.nc", "end.", ".")]
    ['wrfout_12_00_00', '.._x', '_aux.nc', 'auxiliary.nc', 'end_', '.']
    """
    return name if name in (".", "..") else _DEVICE.sub(r"_\1", _FORBIDDEN.sub("_", name))
