"""SZ3, SPERR and ZFP, on one thread, each given the best treatment that a user could give it."""

from collections.abc import Callable, Iterator
from functools import partial

import imagecodecs
import numpy as np
import pysz
import zstandard
from scipy import ndimage

# Takes an array and a tolerance; returns the compressed size in bytes, and a function that decodes.
Compressor = Callable[[np.ndarray, float], tuple[int, Callable[[], np.ndarray]]]
PEERS = ("sz3", "sperr", "zfp")


def _folded(array: np.ndarray, most_axes: int) -> np.ndarray:
    return array.reshape(-1, *array.shape[1 - most_axes :]) if array.ndim > most_axes else array


def sz3(array: np.ndarray, tolerance: float, algorithm: str = "INTERP_LORENZO") -> tuple[int, Callable]:
    config, folded = pysz.szConfig(), _folded(array, 4)
    config.cmprAlgo = getattr(pysz.szAlgorithm, algorithm)
    config.errorBoundMode, config.absErrorBound = pysz.szErrorBoundMode.ABS, tolerance
    blob, _ = pysz.sz.compress(folded, config)
    return blob.nbytes, lambda: pysz.sz.decompress(blob, array.dtype, folded.shape)[0].reshape(array.shape)


def zfp(array: np.ndarray, tolerance: float) -> tuple[int, Callable]:
    blob = imagecodecs.zfp_encode(_folded(array, 4), level=tolerance, mode="a")
    return len(blob), lambda: imagecodecs.zfp_decode(blob).reshape(array.shape)


def sperr(array: np.ndarray, tolerance: float, mode: str = "pwe", keep: int = -3) -> tuple[int, Callable]:
    """SPERR takes two or three axes: more go in as volumes of axis `keep` and the last two."""
    moved = np.moveaxis(array, keep, -3) if array.ndim > 3 else np.atleast_2d(array)
    blobs = []
    for volume in moved.reshape(-1, *moved.shape[-3:]):
        psnr = max(20 * np.log10((float(np.ptp(volume)) or 1.0) / tolerance), 1)
        level = tolerance if mode == "pwe" else psnr
        blobs.append(imagecodecs.sperr_encode(np.ascontiguousarray(volume), level, mode, numthreads=1))

    def decode() -> np.ndarray:
        volumes = [imagecodecs.sperr_decode(blob, numthreads=1) for blob in blobs]
        if array.ndim <= 3:
            return volumes[0].reshape(array.shape)
        return np.moveaxis(np.reshape(volumes, moved.shape), -3, keep)

    return sum(map(len, blobs)), decode


def settings(peer: str, contest: str, ndim: int) -> list[Compressor]:
    """The ways to run a peer in a contest, its default first."""
    if peer == "sz3":
        return [sz3, partial(sz3, algorithm="LORENZO_REG")]
    if peer == "sperr":
        mode = "pwe" if contest == "max" else "psnr"
        return [partial(sperr, mode=mode, keep=axis) for axis in ((-3, -4) if ndim > 3 else (-3,))]
    # ZFP's accuracy mode moves in powers of two, so it cannot be steered to an RMS error.
    return [zfp] if contest == "max" else []


def without_holes(field: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the field with its holes filled by the mean, then smoothly, and the size of their mask."""
    holes = ~np.isfinite(field)
    if not holes.any():
        yield field, 0
        return
    mask_size = len(zstandard.compress(np.packbits(holes).tobytes(), 9))
    yield np.where(holes, field[~holes].mean(dtype="f8").astype(field.dtype), field), mask_size
    filled = field[tuple(ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True))]
    for width in (9, 7, 5, 5, 3, 3, 3, 3, 3, 3):
        filled = np.where(holes, ndimage.uniform_filter(filled, width, mode="nearest"), field)
    yield filled, mask_size
