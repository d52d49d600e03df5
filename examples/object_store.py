"""Read one plane from a file in an object store. fsspec's in-memory store stands in for s3:// or https://."""

import fsspec
import numpy as np

import tcompress

t, y, x = np.ogrid[0:6:40j, 0:6:100j, 0:6:100j]
wave = np.sin(x + 2 * np.cos(y - t))
with tcompress.create("wave.tcz", overwrite=True) as f:
    f.write("wave", wave, abs_error=1e-3, chunks=(10, 100, 100))
fsspec.filesystem("memory").put("wave.tcz", "bucket/wave.tcz")

with tcompress.open("memory://bucket/wave.tcz") as f:
    print("largest error:", np.abs(f["wave"][25] - wave[25]).max())
