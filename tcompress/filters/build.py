"""Compiles the C plugin, tied to this Python and this installation."""

import os
import tempfile
from pathlib import Path

from tcompress.bridge.compiler import helper_flags, run_tool
from tcompress.filters.parameters import FILTER_ID

_SOURCE = Path(__file__).with_name("plugin.c")
_HELPER = "from tcompress.filters.helper import serve; serve()"


def install(folder: Path) -> Path:
    """Build the plugin into a folder, replacing any earlier build, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "libh5tcompress.so")
        run_tool(
            "CC", "cc", *helper_flags(_HELPER), "-shared", f"-DFILTER_ID={FILTER_ID}", _SOURCE, "-o", draft, "-ldl"
        )
        return draft.replace(folder / draft.name)


def plugin_path(folder: Path) -> str:
    """Return HDF5_PLUGIN_PATH with the folder in front."""
    # Where the variable is unset, importing netCDF4 points it to that package's own plugins.
    import netCDF4  # noqa: F401

    folders = [str(folder.absolute()), *os.environ.get("HDF5_PLUGIN_PATH", "").split(os.pathsep)]
    return os.pathsep.join(dict.fromkeys(filter(None, folders)))
