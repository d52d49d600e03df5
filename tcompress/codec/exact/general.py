"""Whether zstd or pcodec makes a chunk smaller than it is so far. Slow ways are tried only where they stand a chance."""

from collections.abc import Callable, Iterator
from functools import partial

from tcompress.base.arrays import Array
from tcompress.codec import plain
from tcompress.spec.options import Effort

SMALL = 1 << 18  # cells; a larger chunk is judged by a sample
_SAMPLE = 1 << 15  # cells
_QUICK = 1  # zstd's level


def _trial(encode: Callable[[Array], bytes], values: Array) -> tuple[float, bytes | None]:
    """Return the size of an encoding, and its bytes unless the size comes from a sample."""
    if values.size <= SMALL:
        return len(data := encode(values)), data
    return len(encode(values.reshape(-1)[values.size // 2 :][:_SAMPLE])) * values.size / _SAMPLE, None


def rivals(values: Array, to_beat: int, effort: Effort) -> Iterator[bytes]:
    """Yield the plain arrays that may take fewer bytes than `to_beat`."""
    if values.itemsize > 1 and (effort != "fast" or values.size <= SMALL):
        size, data = _trial(plain.encode_pco, values)
        if size < 1.05 * to_beat:
            yield (data := data or plain.encode_pco(values))
            to_beat = min(to_beat, len(data))
    level = plain.highest_level(values.nbytes, effort)
    for encode in [plain.encode, plain.encode_items][: values.itemsize]:
        size, data = _trial(partial(encode, level=_QUICK), values)
        if size < 1.05 * to_beat:
            yield data or encode(values, _QUICK)
        # A high level gains the more over a low one, the more that has already found.
        if level > _QUICK and size * (size / values.nbytes) ** 0.25 < to_beat:
            yield encode(values, level)
