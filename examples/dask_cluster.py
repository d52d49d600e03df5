"""Compute a field on a Dask cluster, compress it there, and analyse it there."""

import dask.array as da
from distributed import Client

import tcompress
import tcompress.plugins.dask as tdask

if __name__ == "__main__":
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        t, y, x = da.meshgrid(*(da.linspace(0, 6, n, chunks=64) for n in (64, 128, 128)), indexing="ij")
        wave = da.sin(x + 2 * da.cos(y - t)) * da.exp(-t / 9)

        with tcompress.create("wave.tcz", overwrite=True) as f:
            summary = tdask.write(f, "wave", wave, range_error=1e-4, chunks=(64, 64, 128))
        print(f"{summary.ratio:.0f} times smaller")

        with tcompress.open("wave.tcz") as f:
            print("largest error:", abs(tdask.to_dask(f["wave"]) - wave).max().compute())
