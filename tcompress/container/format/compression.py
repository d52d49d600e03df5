"""How a root's bytes are compressed. The first byte names the method."""

import lzma

import zstandard

from tcompress.base.limits import MAX_METADATA_BYTES
from tcompress.codec import wire
from tcompress.container.format.frames import inflate
from tcompress.container.format.vocabulary import VOCABULARY
from tcompress.errors import CorruptError

_ZSTD, _LZMA = b"\1", b"\2"
_LZMA_WINDOW = 1 << 23
# Above the first size the vocabulary no longer makes up for LZMA's lead. Above the second, a deep search takes long.
_SHORT, _LONG = 1 << 17, 1 << 21
# What LZMA predicts a byte from: the byte before, or its place in an 8-byte word, as suits HDF5's addresses.
_TEXT, _RECORDS = {"lc": 3, "lp": 0, "pb": 0}, {"lc": 0, "lp": 3, "pb": 3}


def compress(raw: bytes, thorough: bool) -> bytes:
    """Compress quickly, as a stream's many commits need, or else in the way that gives the fewest bytes."""
    if not thorough:
        return _with_zstd(raw, 3)
    tried = [_with_lzma(raw, _TEXT)]
    if len(raw) <= _SHORT:
        tried += [_with_zstd(raw, 19), _with_lzma(raw, _RECORDS)]
    return min(tried, key=len)


def decompress(data: memoryview) -> bytes:
    if data[:1] == _ZSTD:
        return inflate(data[1:], MAX_METADATA_BYTES, _dictionary())
    if data[:1] != _LZMA:
        return inflate(data, MAX_METADATA_BYTES)  # format 1 has only the zstd frame
    reader = wire.Reader(data[1:])
    size = reader.count(MAX_METADATA_BYTES, "size")
    decoder = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[_lzma_filter(size)])
    try:
        raw = decoder.decompress(reader.rest(), size + 1)
    except lzma.LZMAError as error:
        raise CorruptError(f"compressed data does not parse: {error}") from error
    if len(raw) != size or not decoder.eof or decoder.unused_data:
        raise CorruptError(f"compressed data does not hold the {size} bytes that it claims")
    return raw


def _dictionary() -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(VOCABULARY, zstandard.DICT_TYPE_RAWCONTENT)


def _with_zstd(raw: bytes, level: int) -> bytes:
    return _ZSTD + zstandard.ZstdCompressor(level, _dictionary()).compress(raw)


def _lzma_filter(size: int) -> dict[str, int]:
    return {"id": lzma.FILTER_LZMA2, "dict_size": min(max(size, 1 << 12), _LZMA_WINDOW)}


def _with_lzma(raw: bytes, contexts: dict[str, int]) -> bytes:
    options = _lzma_filter(len(raw)) | contexts | {"preset": 6 if len(raw) <= _LONG else 1}
    return _LZMA + wire.counts(len(raw)) + lzma.compress(raw, lzma.FORMAT_RAW, filters=[options])
