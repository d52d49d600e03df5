"""What each rank does in test_mpi.py: mpiexec -n N python mpi_ranks.py SCENARIO..."""

import os
import signal
import sys

import numpy as np
import pytest
from promises import smooth

import tcompress

VALUES = smooth((14, 20, 24)) * np.linspace(1, 5, 14, dtype="f4")[:, None, None]
VALUES[9:, 2, 3] = -9999
BOUNDS = {"range": {"range_error": 1e-3}, "levels": {"range_error": 1e-3, "range_per": 1}}
BOUNDS |= {"l2": {"l2_error": 1e-3}, "rms": {"rms_error": 1e-2}, "psnr": {"psnr": 50}}
# Only the last rows hold anything but zeros.
LOCAL = smooth((20, 400), noise=0.1) * (np.arange(20) >= 15)[:, None]
SLOW = np.fromfunction(lambda t, y, x: np.sin(x / 20 + np.cos(y / 30 - t / 50)), (26, 128, 96)).astype("f4")
SIDE = float(np.nanmedian(VALUES[0]))


def run(regions, first, stop):
    region = regions[comm.rank]
    with mpi.create("run.tcz", append=True, memory=40_000) as f:
        f.attrs["ranks"] = comm.size
        streams = [f.stream(name, (20, 24), "f4", region, **bounds) for name, bounds in BOUNDS.items()]
        for stream in streams:
            stream.truncate(first)
        for n in range(first, stop):
            for stream in streams:
                stream.append(None if region is None else VALUES[n][region])
            if n == 6:
                f.flush()
        if not first:
            f.write("last", None if region is None else VALUES[-1][region], (20, 24), region, psnr=60, tiers=[10])
            rows = np.s_[5 * comm.rank : 5 * comm.rank + 5]
            f.write("local", LOCAL[rows], LOCAL.shape, rows, rms_error=1e-2)
            f.write("x", np.arange(24), lossless=True)


def start():
    run([None, np.s_[:3, :], np.s_[3:, :17], np.s_[3:, 17:]], 0, 10)


def restart():
    run([np.s_[:, :9], np.s_[:, 9:9], np.s_[:, 9:]], 6, 14)


def expect(culprit, error, text):
    return pytest.raises(error if comm.rank == culprit else mpi.RankError, match=text)


def errors():
    mine = np.s_[comm.rank : comm.rank + 1]
    with expect(0, tcompress.InputError, "exists"):
        mpi.create("run.tcz")
    with expect(2, ZeroDivisionError, "rank 2|division"), mpi.create("errors.tcz") as f:
        with pytest.raises(tcompress.InputError, match="overlap"):
            f.stream("v", comm.size, "f8", np.s_[:2], lossless=True)
        with expect(0, tcompress.InputError, "derived cannot be kept for a variable that is split"):
            f.stream("v", comm.size, "f8", mine, abs_error=1, derived={"x**2": 1})
        f.write(
            "sides", VALUES[comm.rank :][:1], (comm.size, *VALUES.shape[1:]), mine, range_error=0.1, thresholds=SIDE
        )
        with pytest.raises(mpi.RankError, match="different calls"):
            f.write("w", [1.0], comm.size if comm.rank else None, mine, lossless=True)
        f.write("u", [1.0] if comm.rank == 1 else None, 1, np.s_[: comm.rank % 2], lossless=True)
        stream = f.stream("v", comm.size, "f8", mine, lossless=True)
        with expect(1, tcompress.InputError, "must have the shape"):
            stream.append([1, 2] if comm.rank == 1 else [1])
        with pytest.raises(mpi.RankError, match="different calls"):
            f.flush() if comm.rank else stream.append([1])
        for n in range(5):
            stream.append([n if n < 3 or comm.rank != 2 else n / 0])
    with expect(0, OSError, "disk is full"), mpi.create("full.tcz") as f:
        stream = f.stream("v", comm.size, "f8", mine, lossless=True)
        stream.append([1])
        f.flush()
        stream.append([2])
        os.pwrite = full


def starved():
    """Twelve streams share the memory for one block. The first rank has no region."""
    edges = np.linspace(0, SLOW.shape[1], comm.size).astype(int)
    region = np.s_[edges[comm.rank - 1] : edges[comm.rank]] if comm.rank else None
    with mpi.create("starved.tcz", memory=5 * SLOW.nbytes // (comm.size - 1)) as f:
        streams = [f.stream(f"v{n}", SLOW.shape[1:], "f4", region, range_error=2e-3) for n in range(12)]
        for step in SLOW:
            for stream in streams[:2]:
                stream.append(step[region] if region else None)


def full(*_):
    raise OSError("the disk is full")


def terminated():
    with mpi.create("terminated.tcz") as f:
        f.stream("v", comm.size, "f8", np.s_[comm.rank : comm.rank + 1], lossless=True).append([comm.rank])
        signal.raise_signal(signal.SIGTERM)


def deadlock():
    """One rank fails while the others wait for it in an exchange of the solver's own."""
    mpi.team.PATIENCE_SECONDS = 0.2
    with mpi.create("deadlock.tcz"):
        if comm.rank == 1:
            raise ArithmeticError("the solver diverged")
        comm.barrier()


if __name__ == "__main__":
    from mpi4py.MPI import COMM_WORLD as comm

    from tcompress.plugins import mpi

    for scenario in sys.argv[1:]:
        globals()[scenario]()
