"""Heat conduction on slabs of a 3-D grid, compressed in situ: mpiexec -n 4 python -m mpi4py heat_mpi.py

Run it again with more steps, on any number of ranks, and it restarts from its last checkpoint.
"""

import sys
from pathlib import Path

import numpy as np
from mpi4py import MPI

from tcompress.plugins import mpi

N = 48
CHECKPOINT_EVERY = 20
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 40
comm = MPI.COMM_WORLD
low, high = N * comm.rank // comm.size, N * (comm.rank + 1) // comm.size


def advance(u):
    """Take one explicit step on a periodic grid, after swapping edge planes with both neighbours."""
    before, after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    padded = np.stack([comm.sendrecv(u[-1], after, source=before), *u, comm.sendrecv(u[0], before, source=after)])
    around = padded[:-2] + padded[2:] + sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in (1, 2))
    return u + 0.15 * (around - 6 * u)


def save_checkpoint(step, u):
    slabs = comm.gather(u)
    if comm.rank == 0:
        np.savez("checkpoint.new.npz", step=step, u=np.concatenate(slabs))
        Path("checkpoint.new.npz").replace("checkpoint.npz")


if Path("checkpoint.npz").exists():
    with np.load("checkpoint.npz") as saved:
        first, u = int(saved["step"]), saved["u"][low:high]
else:
    z, y, x = np.ogrid[low:high, :N, :N]
    first, u = 0, 280 + 60 * np.exp(-((z - 20) ** 2 + (y - 24) ** 2 + (x - y) ** 2) / 90)

with mpi.create("heat.tcz", comm, append=True) as f:
    dims = ("time", "z", "y", "x")
    temperature = f.stream("T", (N, N, N), "f8", np.s_[low:high], abs_error=0.01, dims=dims)
    temperature.truncate(first)  # steps after the checkpoint are about to be computed again
    for step in range(first, steps):
        temperature.append(u)
        u = advance(u)
        if (step + 1) % CHECKPOINT_EVERY == 0:
            f.flush()  # first, so that the file never lags behind the checkpoint
            save_checkpoint(step + 1, u)

if comm.rank == 0:
    summary = temperature.summary
    print(f"{len(temperature)} steps, {summary.ratio:.0f} times smaller, largest error {summary.max_error:.4f}")
