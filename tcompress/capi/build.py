"""Builds the library, and lays it out with its headers, Fortran modules and packages as an installation prefix.

The library is static and names this Python, so a program that is linked with it needs no setting when it runs.
"""

import hashlib
import os
import platform
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from string import Template

import numpy as np

from tcompress.bridge.compiler import CHANNEL, helper_flags, run_tool
from tcompress.capi.arguments import TYPES
from tcompress.capi.messages import protocol

_HERE = Path(__file__).parent
CMAKE_FOLDER, PKG_CONFIG_FOLDER = "lib/cmake/tcompress", "lib/pkgconfig"
_FOLDERS = {
    "c/tcompress.h": "include",
    "c/tcompress_mpi.h": "include",
    "fortran/tcompress.f90.in": "include",
    "fortran/tcompress_mpi.f90": "include",
    "packages/tcompress.pc.in": PKG_CONFIG_FOLDER,
    "packages/tcompressConfig.cmake": CMAKE_FOLDER,
    "packages/tcompressConfigVersion.cmake.in": CMAKE_FOLDER,
}
_FORTRAN_TYPES = {
    **{f"int{bits}": f"integer(c_int{bits}_t)" for bits in (8, 16, 32, 64)},
    "float32": "real(c_float)",
    "float64": "real(c_double)",
    "complex64": "complex(c_float_complex)",
    "complex128": "complex(c_double_complex)",
}
_FOR_EACH_TYPE = re.compile(r"^ *!for each type\n(.*?)^ *!end for\n", re.MULTILINE | re.DOTALL)


def own_prefix(parent: Path) -> Path:
    """Return a folder that no other installation shares, nor another kind of machine with the same home folder."""
    return parent / _digest(str(_HERE), sys.executable, platform.machine(), os.environ.get("CC", ""))


def build(prefix: Path) -> None:
    """Bring a prefix up to date. Each file is replaced at once, so the jobs of a parallel make may all call this."""
    texts = {
        Path(folder, Path(name).name.removesuffix(".in")): _text(_HERE / name) for name, folder in _FOLDERS.items()
    }
    sources = [path.read_text("utf-8") for path in (CHANNEL, *sorted(_HERE.glob("c/*.[ch]")))]
    stamp, library = Path("lib/tcompress.stamp"), Path("lib/libtcompress.a")
    texts[stamp] = _digest(*texts.values(), *sources, *_flags())
    if all((prefix / path).exists() for path in (library, *texts)) and (prefix / stamp).read_text() == texts[stamp]:
        return
    prefix.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix) as folder:
        scratch = Path(folder)
        objects = {source: scratch / f"{source.stem}.o" for source in sorted(_HERE.glob("c/*.c"))}
        for source, compiled in objects.items():
            run_tool("CC", "cc", *_flags(), "-c", source, "-o", compiled)
        run_tool("AR", "ar", "rcs", scratch / library.name, *objects.values())
        for path, text in texts.items():
            (scratch / path.name).write_text(text, "utf-8")
        for path in (library, *texts):
            (prefix / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch / path.name).replace(prefix / path)


def _flags() -> list[str]:
    return helper_flags(f"from tcompress.capi.helper import serve; serve({protocol()!r})")


def _digest(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:16]


def _text(source: Path) -> str:
    text = _FOR_EACH_TYPE.sub(_for_each_type, source.read_text("utf-8"))
    return Template(text).safe_substitute(version=version("tcompress"))


def _for_each_type(block: re.Match[str]) -> str:
    """Fortran has no templates, so a generic function needs one of its own for each type."""
    return "".join(
        Template(block[1]).substitute(
            name=name, declaration=declaration, constant=f"TCZ_{name.upper()}", code=1 + TYPES.index(np.dtype(name))
        )
        for name, declaration in _FORTRAN_TYPES.items()
    )
