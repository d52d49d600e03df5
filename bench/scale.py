"""What a 10 TB run on 1,000 cores needs: python -m bench.scale [SIMULATION or FILE]

It measures one core's rates on a simulated series, and then builds the whole run's index, with one
tiny chunk standing in for each real one.
"""

import math
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import tcompress
from bench.measure import least_seconds
from datasets import SIMULATIONS, load, simulated
from tcompress.api.writing import file_of
from tcompress.base.boxes import grid
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.read.file import StoredFile
from tcompress.container.streams.stream import ENCODER_SHARE, block_steps
from tcompress.pipeline.chunking import chunk_shape

SHAPE = (2500, 1000, 1000, 1000)  # float32
SUBDOMAIN = (100, 100, 100)
RANK_MEMORY = 2**28
CORES = 1000
TOTAL = 4 * math.prod(SHAPE)


def core_rates(field: np.ndarray, folder: Path) -> None:
    """Stream a series as one rank would, and read it back."""
    path = folder / "rates.tcz"

    def stream() -> None:
        with tcompress.create(path, overwrite=True, workers=1, memory=RANK_MEMORY) as f:
            steps = f.stream("v", field.shape[1:], field.dtype, range_error=1e-3)
            for step in field:
                steps.append(step)

    def read() -> None:
        with tcompress.open(path, workers=1) as f:
            f["v"][...]

    for name, action in (("encode", stream), ("decode", read)):
        rate = field.nbytes / least_seconds(action, budget=2)
        print(f"{name}: {rate / 1e6:.0f} MB/s a core; 10 TB on {CORES} cores in {TOTAL / rate / CORES:.0f} s")
    ratio = field.nbytes / path.stat().st_size
    print(f"ratio {ratio:.0f}: {TOTAL / ratio / 1e9:.0f} GB to write")


def writer_rate(folder: Path) -> None:
    """Time the one writer on chunks of 1 MB that were encoded elsewhere, with its final sync."""
    noise = np.frombuffer(np.random.default_rng(0).bytes(10**6), "u1")
    with tcompress.create(folder / "writer.tcz") as f:
        declared, ((_, chunk),) = file_of(f).prepare("v", noise, {"lossless": True})
        declared, start = replace(declared, shape=(300 * noise.size,)), time.perf_counter()
        file_of(f).write_encoded(declared, ((box, chunk) for box in grid(declared.shape, noise.shape)))
    print(f"writer: {300 / (time.perf_counter() - start):.0f} MB/s of compressed chunks")


def index_costs(name: str, chunk: tuple[int, ...], folder: Path) -> None:
    path, start = folder / f"{name}.tcz", time.perf_counter()
    with tcompress.create(path) as f:
        declared, ((_, zeros),) = file_of(f).prepare("v", np.zeros((1,) * len(SHAPE), "f4"), {"lossless": True})
        declared = replace(declared, shape=SHAPE, chunk_shape=chunk)
        chunks = file_of(f).write_encoded(declared, ((box, zeros) for box in grid(SHAPE, chunk))).chunks
    built = time.perf_counter() - start

    def look_up(*key: object) -> float:
        def action() -> None:
            with StoredFile(path) as f:
                if key:
                    f["v"].entries(key)

        return 1e3 * least_seconds(action)

    print(
        f"{name}: {chunks} chunks of {chunk}; index and frames {path.stat().st_size / 1e6:.0f} MB, built in "
        f"{built:.0f} s; open {look_up():.1f} ms; open and find a point {look_up(1234, 567, 89, 10):.1f} ms, "
        f"its series {look_up(slice(None), 567, 89, 10):.0f} ms, a step {look_up(1234):.0f} ms"
    )


def main(field: str) -> None:
    float32 = np.dtype("f4")
    block = (block_steps(SUBDOMAIN, float32, RANK_MEMORY), *SUBDOMAIN)
    with tempfile.TemporaryDirectory() as folder:
        core_rates(simulated(field) if field in SIMULATIONS else load(Path(field)), Path(folder))
        writer_rate(Path(folder))
        index_costs("Dask", chunk_shape(SHAPE, float32, "default", DEFAULT_MEMORY), Path(folder))
        index_costs("MPI", chunk_shape(block, float32, "default", RANK_MEMORY // ENCODER_SHARE), Path(folder))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "tsunami")
