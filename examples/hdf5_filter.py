"""A heat solver that appends its steps to an ordinary HDF5 dataset, through the filter."""

import h5py
import numpy as np

from tcompress.plugins import hdf5

STEPS, SIZE = 64, 128

y, x = np.ogrid[:SIZE, :SIZE]
temperature = 280 + 60.0 * ((x - 50) ** 2 + (y - 70) ** 2 < 400)
history = []

# A cache that holds a whole chunk lets it be encoded once, not at every step.
with h5py.File("heat.h5", "w", rdcc_nbytes=2**26) as file:
    layout = {"shape": (0, SIZE, SIZE), "maxshape": (None, SIZE, SIZE), "chunks": (32, SIZE, SIZE)}
    stored = file.create_dataset("T", dtype="f8", **layout, **hdf5.Filter(abs_error=0.01))
    for step in range(STEPS):
        for _ in range(10):
            around = sum(np.roll(temperature, shift, axis) for shift in (-1, 1) for axis in (0, 1))
            temperature = temperature + 0.2 * (around - 4 * temperature)
        stored.resize(step + 1, axis=0)
        stored[step] = temperature
        history.append(temperature)
    hdf5.write(file, "T_sealed", np.stack(history), abs_error=0.01)

with h5py.File("heat.h5") as file:
    for name, dataset in file.items():
        ratio, error = dataset.nbytes / dataset.id.get_storage_size(), np.abs(dataset[...] - history).max()
        print(f"{name}: {ratio:.0f} times smaller, largest error {error:.4f}")
