"""zstd and pcodec as rivals of the models. Their slow ways are tried only where they stand a chance."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from pcodec import wrapped

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.reading import PLAIN
from tcompress.spec.options import Effort

SMALL = 1 << 18  # cells; a larger chunk is judged by a sample
_SAMPLE = 1 << 15  # cells
_QUICK, _MIDDLING = 1, 9  # levels of zstd
# The format has version 4.1 of Pco. What a later pcodec writes in another, an earlier one might not read.
WRITES_PCO = wrapped.FileCompressor().write_header() == bytes([4, 1])


def _trial(encode: Callable[[Array], bytes], values: Array) -> tuple[float, bytes | None]:
    """Return the size of an encoding, and its bytes unless the size comes from a sample."""
    if values.size <= SMALL:
        return len(data := encode(values)), data
    return len(encode(values.reshape(-1)[values.size // 2 :][:_SAMPLE])) * values.size / _SAMPLE, None


def quick_size(values: Array) -> float:
    """Return about the bytes that zstd makes of the values as they lie, at its quickest."""
    return _trial(partial(plain.encode_items, level=_QUICK), values)[0]


def smallest(values: Array, found: Iterable[bytes | None], effort: Effort, thorough: bool = True) -> bytes:
    """Return the smallest of the chunks that were `found`, and of the plain ones."""
    chunks = list(filter(None, found))
    to_beat = min(map(len, chunks), default=math.inf)
    return min([*chunks, *(wire.counts(PLAIN) + data for data in _rivals(values, to_beat, effort, thorough))], key=len)


def _rivals(values: Array, to_beat: float, effort: Effort, thorough: bool) -> Iterator[bytes]:
    """Yield the plain arrays that may take fewer bytes than `to_beat`. Unless `thorough`, zstd stays quick."""
    if WRITES_PCO and values.itemsize > 1 and (effort != "fast" or values.size <= SMALL):
        size, data = _trial(plain.encode_pco, values)
        if size < 1.05 * to_beat:
            yield (data := data or plain.encode_pco(values))
            to_beat = min(to_beat, len(data))
    level = plain.highest_level(values.nbytes, effort)
    level = level if thorough else min(level, _MIDDLING)
    for encode in [plain.encode, plain.encode_items][: values.itemsize]:
        size, data = _trial(partial(encode, level=_QUICK), values)
        if size < 1.05 * to_beat:
            yield data or encode(values, _QUICK)
        # A high level gains the more over a low one, the more that has already found.
        if level > _QUICK and size * (size / values.nbytes) ** 0.25 < to_beat:
            yield encode(values, level)
