"""Compiles the C plugin, tied to this Python and this installation."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tcompress.errors import Error
from tcompress.filters.parameters import FILTER_ID

_SOURCE = Path(__file__).with_name("plugin.c")
_HELPER = "import sys; sys.path[:] = sys.argv[1:]; from tcompress.filters.helper import serve; serve()"


def install(folder: Path) -> Path:
    """Build the plugin into a folder, replacing any earlier build, and return its path."""
    # -I keeps the helper from importing files that lie beside the user's data. It also hides user and
    # PYTHONPATH installations, so today's path is spelled out, less the script's folder at its head.
    search = [os.path.realpath(entry) for entry in (*sys.path[1:], str(_SOURCE.parents[2]))]
    command = ", ".join(map(_literal, [sys.executable, "-I", "-c", _HELPER, *search]))
    compiler = shlex.split(os.environ.get("CC") or "cc")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "libh5tcompress.so")
        flags = ["-O2", "-shared", "-fPIC", "-pthread", f"-DFILTER_ID={FILTER_ID}", f"-DHELPER_COMMAND={command}"]
        try:
            subprocess.run([*compiler, *flags, _SOURCE, "-o", draft, "-ldl"], check=True)
        except FileNotFoundError:
            raise Error(f"there is no C compiler {compiler[0]!r}: install one, or name it in CC") from None
        except subprocess.CalledProcessError:
            raise Error(f"{compiler[0]} could not build the plugin") from None
        return draft.replace(folder / draft.name)


def plugin_path(folder: Path) -> str:
    """Return HDF5_PLUGIN_PATH with the folder in front."""
    # Where the variable is unset, importing netCDF4 points it to that package's own plugins.
    import netCDF4  # noqa: F401

    folders = [str(folder.absolute()), *os.environ.get("HDF5_PLUGIN_PATH", "").split(os.pathsep)]
    return os.pathsep.join(dict.fromkeys(filter(None, folders)))


def _literal(text: str) -> str:
    """Return a C string, in which no character of the text can act as code."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
