"""The quantised cores of a functional train. Each polynomial stores its coefficients up to the last that is not 0."""

from collections.abc import Sequence

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import golomb


def _stored(lengths: Array, width: int) -> Array:
    """Return, as [rank before, rank after, degree], which coefficients are stored."""
    return np.arange(width) < lengths[..., None]


def encode(cores: Sequence[Array]) -> bytes:
    """Encode cores of shape (rank before, width, rank after)."""
    lengths = [((core.mT != 0) * np.arange(1, core.shape[1] + 1)).max(axis=2) for core in cores]
    values = [core.mT[_stored(own, core.shape[1])] for core, own in zip(cores, lengths)]
    changes = np.diff(np.concatenate(lengths, axis=None), prepend=0)
    return b"".join(wire.sized(golomb.encode(each.astype(np.int32))) for each in (changes, np.concatenate(values)))


def decode(reader: wire.Reader, shapes: Sequence[tuple[int, int, int]]) -> list[Array]:
    lengths = _in_parts(reader, [before * after for before, _, after in shapes], running=True)
    wire.require(all(0 <= own.min() <= own.max() <= shape[1] for own, shape in zip(lengths, shapes)), "degree")
    cores = [np.zeros(shape, np.int32) for shape in shapes]
    for core, own, values in zip(cores, lengths, _in_parts(reader, [int(own.sum()) for own in lengths])):
        core.mT[_stored(own.reshape(core.shape[::2]), core.shape[1])] = values
    return cores


def _in_parts(reader: wire.Reader, sizes: list[int], running: bool = False) -> list[Array]:
    """Read one list, or with `running` take its running sums, and cut it into parts of these sizes."""
    values = golomb.decode(reader.sized(), sum(sizes))
    return np.split(np.cumsum(values) if running else values, np.cumsum(sizes[:-1], dtype=int))
