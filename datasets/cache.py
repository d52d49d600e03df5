"""Simulated fields, kept on disk between runs."""

import os
import zlib
from pathlib import Path

import numpy as np

from datasets import simulations


def simulated(name: str, seed: int = 0) -> np.ndarray:
    """Return a simulation's output, running it only if this seed and source have not run before."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tcompress" / "datasets"
    source = zlib.crc32(Path(simulations.__file__).read_bytes())
    path = root / f"{name}-{seed}-{source:08x}.npy"
    if not path.exists():
        root.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.npy")
        np.save(partial, np.ascontiguousarray(simulations.SIMULATIONS[name](np.random.default_rng(seed))))
        partial.replace(path)
    return np.load(path)
