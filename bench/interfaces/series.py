"""Single steps of long series, beside the deflated netCDF originals. Files are written in the current folder."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter

import netCDF4
import numpy as np
import xarray as xr

import tcompress
from bench.interfaces.job import Job, Jobs

_SHAPES = (3000, 64, 128), (400, 192, 288), (100, 20, 96, 144), (48, 721, 1440)


def weather(shape: tuple[int, ...]) -> np.ndarray:
    """Return red noise that drifts eastwards and fades. It is too rough for Tucker, which reads steps more quickly."""
    rng, (rows, columns) = np.random.default_rng(0), shape[-2:]
    eastward = np.fft.rfftfreq(columns)
    amplitudes = (np.fft.fftfreq(rows)[:, None] ** 2 + eastward**2 + 1e-4) ** -0.9
    values, modes = np.empty(shape, np.float32), np.zeros((*shape[1:-1], len(eastward)), complex)
    for step in values:
        modes = 0.9 * np.exp(6j * eastward) * modes + rng.standard_normal((*modes.shape, 2)).view(complex)[..., 0]
        step[...] = np.fft.irfft2(modes * amplitudes, (rows, columns))
    return values


def _opened(opener: Callable, path: str, use: Callable) -> object:
    with opener(path) as file:
        return use(file["a"])


def _each_step(variable: tcompress.Variable) -> None:
    for step in range(len(variable)):
        variable[step]


def series(large: np.ndarray) -> Jobs:
    ours, original = partial(_opened, tcompress.open, "a.tcz"), partial(_opened, netCDF4.Dataset, "a.nc")
    for shape in _SHAPES:
        dims, name = ["time", *["lev", "lat", "lon"][1 - len(shape) :]], " × ".join(map(str, shape))
        deflated = {"zlib": True, "complevel": 1, "chunksizes": (1, *shape[1:])}
        xr.DataArray(weather(shape), dims=dims, name="a").to_netcdf("a.nc", encoding={"a": deflated})
        tcompress.encode_file("a.nc", "a.tcz", range_error=1e-3, overwrite=True)
        step = itemgetter(shape[0] // 2)
        yield Job(f"open {name}, read a step", partial(ours, step), {"netCDF with zlib": partial(original, step)})
        whole = {"reading it whole": partial(ours, itemgetter(...))}
        yield Job(f"open {name}, read each step", partial(ours, _each_step), whole)
