"""The commands, as whole processes. Files are written in the current folder."""

import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from bench import files
from bench.interfaces.job import Action, Job, Jobs


def _process(*words: str) -> Action:
    return partial(files.timed, list(words))


def _round_trip(name: str) -> Jobs:
    """Encode, decode and verify in.nc."""
    has_peer = shutil.which("nccopy")
    deflate = {"nccopy -d 1": _process(*files.NCCOPY)} if has_peer else {}
    inflate = {"nccopy -d 0": _process("nccopy", "-d", "0", "copy.nc", "plain.nc")} if has_peer else {}
    yield Job(f"encode {name}", _process(*files.ENCODE), deflate)
    yield Job(f"decode {name}", _process(*files.DECODE), inflate)
    yield Job(f"verify {name}", _process(*files.VERIFY), inflate)


def commands(large: np.ndarray) -> Jobs:
    files.write_waves(6, (14, 96, 96))
    Path("floor.py").write_text(files.FLOOR)
    floor = {"importing the libraries": _process(sys.executable, "floor.py")}
    yield Job("encode 3 MB", _process(*files.ENCODE), floor)
    yield Job("decode 3 MB", _process(*files.DECODE), floor)
    for words in (["info", "in.tcz"], ["stats", "in.tcz"], ["tune", "in.nc"], ["report", "in.nc", "in.tcz", "-f"]):
        yield Job(f"{words[0]} 3 MB", _process(*files.TCOMPRESS, *words), floor)
    xr.DataArray(large, name="a").to_netcdf("in.nc")
    yield from _round_trip("the large field")


def many(large: np.ndarray) -> Jobs:
    files.write_waves(2000, (2, 50, 50))
    yield from _round_trip("2,000 small variables")
