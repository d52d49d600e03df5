"""Arrays to bytes and back, and .tcz files to write."""

import os
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from tcompress.base.arrays import Array, as_array, is_numeric
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.container.format import blob
from tcompress.container.write.writer import Writer
from tcompress.errors import InputError
from tcompress.pipeline.recipe import Recipe, slicing_of
from tcompress.spec.points import as_points


def encode(array: ArrayLike, *, workers: int | None = None, coords: ArrayLike | None = None, **settings: Any) -> bytes:
    """Compress an array of numbers, keeping every bound that is named.

    Bounds:
        abs_error: every value is within this of its original.
        range_error: within this fraction of max − min; with `range_per`, an axis, of its own level's.
        pointwise_rel_error: within this fraction of its own magnitude, or of `floor` if that is larger.
        rms_error, psnr, l2_error: root mean square; 20·log10(range / rms); ‖x − x̂‖ / ‖x‖.
        lossless: the same bits.

    Options:
        effort: "fast", "default" or "best".
        method: "auto", "tucker", "tt", "functional" or "predict".
        fill_value: a value, or several, that marks missing cells. Like NaN it comes back exactly.
        keep_zeros: whether exact zeros stay zero; "auto" keeps them if 1% of the values are.
        coords: the points of a mesh, shaped like the trailing axes plus one; `decode` needs them again.
        workers: threads; by default one for each core. The bytes do not depend on it.

    >>> import numpy as np
    >>> wave = np.sin(np.linspace(0, 9, 1000))
    >>> bool(np.abs(decode(encode(wave, abs_error=1e-3)) - wave).max() <= 1e-3)
    True
    """
    array = as_array(array)
    if not is_numeric(array.dtype):
        raise InputError(f"array must hold numbers of up to 64 bits, not values of dtype {array.dtype}")
    recipe = Recipe.of(array.dtype, array.ndim, **settings)
    recipe = replace(recipe, slicing=slicing_of(array.shape))
    if coords is not None:
        recipe = replace(recipe, points=as_points(coords, array.shape))
    return blob.pack(array, recipe, worker_count(workers))


def decode(
    data: bytes | bytearray | memoryview, *, workers: int | None = None, coords: ArrayLike | None = None
) -> Array:
    """Return the array that `encode` made these bytes of, with its shape, its dtype and any mask."""
    try:
        view = memoryview(data).cast("B")
    except TypeError as error:
        raise InputError(f"decode takes the bytes that encode gave, not a {type(data).__name__}") from error
    return blob.unpack(view, worker_count(workers), coords)


def create(
    path: str | os.PathLike[str],
    *,
    append: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
) -> Writer:
    """Start a .tcz file or, with `append`, carry on with one if it exists. `memory` is in bytes."""
    return Writer(path, append, overwrite, workers, memory)
