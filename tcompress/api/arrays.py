"""Arrays to bytes and back."""

from dataclasses import replace
from typing import Unpack

from numpy.typing import ArrayLike

from tcompress.base.arrays import Array, as_array, is_numeric
from tcompress.base.threads import worker_count
from tcompress.container.format import blob
from tcompress.errors import InputError
from tcompress.spec.keywords import ArrayKeywords, check_names, shows_keywords
from tcompress.spec.points import as_points
from tcompress.spec.settings import Settings


@shows_keywords
def encode(
    array: ArrayLike, *, workers: int | None = None, coords: ArrayLike | None = None, **keywords: Unpack[ArrayKeywords]
) -> bytes:
    """Compress an array of numbers. Name at least one bound; every one that is named holds.

    >>> import numpy as np
    >>> wave = np.sin(np.linspace(0, 9, 1000))
    >>> bool(np.abs(decode(encode(wave, abs_error=1e-3)) - wave).max() <= 1e-3)
    True

    Args:
        array: Booleans, integers, floats or complex numbers, in any memory layout. A masked array comes back masked.
        workers: Threads; by default one for each core. The bytes do not depend on it.
        coords: The points of a mesh, shaped like the trailing axes plus one. `decode` needs them again.
    """
    check_names(keywords, ArrayKeywords)
    array = as_array(array)
    if not is_numeric(array.dtype):
        raise InputError(f"array must hold numbers of up to 64 bits, not values of dtype {array.dtype}")
    settings = Settings.of(array.dtype, array.shape, keywords)
    if coords is not None:
        settings = replace(settings, points=as_points(coords, array.shape))
    return blob.pack(array, settings, worker_count(workers))


def decode(
    data: bytes | bytearray | memoryview, *, workers: int | None = None, coords: ArrayLike | None = None
) -> Array:
    """Return the array that `encode` made these bytes of, with its shape, its dtype and any mask.

    Args:
        data: What `encode` returned.
        workers: Threads; by default one for each core.
        coords: The points of the mesh, if `encode` was given any.
    """
    try:
        view = memoryview(data).cast("B")
    except TypeError as error:
        raise InputError(f"decode takes the bytes that encode gave, not a {type(data).__name__}") from error
    return blob.unpack(view, worker_count(workers), coords)
