"""Compiles C code that is tied to this Python and this installation."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from tcompress.errors import Error

CHANNEL = Path(__file__).with_name("channel.h")
_PRELUDE = [
    "import importlib.util as util, os, sys",
    "sys.path[:] = sys.argv[1:]",
    # BLAS would start a thread for each core as it loads, and the codec holds it to one in any case.
    "os.environ['OPENBLAS_NUM_THREADS'] = '1'",
    # Running the package's own module would import all of the public API, most of which a helper never calls.
    "sys.modules['tcompress'] = util.module_from_spec(util.find_spec('tcompress'))",
]


def helper_flags(statement: str) -> list[str]:
    """Return the compiler's flags for code that includes channel.h, and whose helper runs a Python statement."""
    # -I keeps the helper from importing files that lie beside the user's data. It also hides user and
    # PYTHONPATH installations, so today's path is spelled out, less the script's folder at its head.
    search = [os.path.realpath(entry) for entry in (*sys.path[1:], str(CHANNEL.parents[2]))]
    command = ", ".join(map(_literal, [sys.executable, "-I", "-c", "; ".join([*_PRELUDE, statement]), *search]))
    return ["-O2", "-fPIC", "-pthread", f"-I{CHANNEL.parent}", f"-DHELPER_COMMAND={command}"]


def run_tool(variable: str, default: str, *arguments: str | Path) -> None:
    """Run the build tool that an environment variable names, such as CC."""
    tool = shlex.split(os.environ.get(variable) or default)
    try:
        subprocess.run([*tool, *arguments], check=True)
    except FileNotFoundError:
        kind = "C compiler" if variable == "CC" else "program"
        raise Error(f"there is no {kind} {tool[0]!r}: install one, or name it in {variable}") from None
    except subprocess.CalledProcessError:
        raise Error(f"{tool[0]} could not build tcompress's C code") from None


def _literal(text: str) -> str:
    """Return a C string, in which no character of the text can act as code."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
