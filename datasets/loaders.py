"""Fields on disk: .npy, .npz, and raw little-endian files named as SDRBench names them.

SDRBench (https://sdrbench.github.io) stores bare arrays in C order. The suffix gives the type, and
the shape is in the name of the file (`CLDHGH_1_1800_3600.f32`) or of a folder above it
(`SDRBENCH-Miranda-256x384x384/density.d64`).
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

RAW_TYPES = {".f32": "<f4", ".f64": "<f8", ".d64": "<f8", ".dat": None, ".bin": None, ".raw": None}
# The sets whose names hold no shape: S3D's 11 variables, and the particle lists.
UNNAMED_SHAPES = {r"stat_planar\..*": (11, 500, 500, 500), r"(v[xyz]|xx|yy|zz)\..*": (-1,)}


def find_fields(path: Path) -> list[Path]:
    """Return a file itself, or the files at any depth under a folder that `load` knows by suffix."""
    if not path.is_dir():
        return [path]
    known = {".npy", ".npz", *RAW_TYPES}
    return sorted(p for p in path.rglob("[!.]*") if p.suffix.lower() in known and p.is_file())


def load(path: Path, shape: tuple[int, ...] | None = None, dtype: str | None = None) -> np.ndarray:
    """Read one field; of an .npz, its largest array. `shape` and `dtype` describe a raw file."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.load(path)
    if suffix == ".npz":
        with np.load(path) as arrays:
            return max(arrays.values(), key=np.size)
    dtype = dtype or RAW_TYPES.get(suffix)
    if dtype is None:
        raise ValueError(f"the name of {path} does not tell its type: give --dtype")
    count, spare = divmod(path.stat().st_size, np.dtype(dtype).itemsize)
    for candidate in [shape] if shape else _named_shapes(path):
        if not spare and (candidate == (-1,) or math.prod(candidate) == count):
            return np.fromfile(path, dtype).reshape(candidate).squeeze()
    advice = f"shape {shape} does not fit" if shape else "no shape in its path fits: give --shape"
    raise ValueError(f"{path} holds {count} values of {np.dtype(dtype)}, and {advice}")


def _named_shapes(path: Path) -> Iterator[tuple[int, ...]]:
    """Every shape that the path suggests, the file's own name first."""
    for name in reversed(path.absolute().parts):
        for run in re.findall(r"\d+(?:[x_]\d+)*", name.lower()):
            sizes = tuple(map(int, re.split("[x_]", run)))
            # A run may begin with a step number, as in `CLDICE_1_26_1800_3600`.
            yield from (sizes[start:] for start in range(len(sizes)))
    yield from (shape for pattern, shape in UNNAMED_SHAPES.items() if re.fullmatch(pattern, path.name))
