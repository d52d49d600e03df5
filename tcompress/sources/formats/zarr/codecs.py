"""Which of an array's codecs give back the bits that they were given."""

from collections.abc import Iterator
from typing import Any

import numpy as np

Document = dict[str, Any]  # a metadata file's JSON

SHARDING = "sharding_indexed"
LOSSLESS = {
    *("bytes", "transpose", "shuffle", "packbits", "vlen-utf8", SHARDING),
    *("blosc", "bz2", "gzip", "lz4", "lzma", "pcodec", "zlib", "zstd"),
    *("adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"),
}
MAY_LOSE = {"astype", "bitround", "delta", "fixedscaleoffset", "quantize", "tcompress", "zfpy"}
ZSTD_LEVEL = 3


def codecs_of(document: Document) -> Iterator[tuple[str, Document]]:
    """Yield the name and the settings of each codec, also of those within shards."""
    if document.get("zarr_format") == 2:
        listed = [*(document.get("filters") or ()), document.get("compressor")]
        yield from ((each["id"], each) for each in listed if each)
        return
    for each in [*document.get("codecs", ()), *document.get("index_codecs", ())]:
        name, settings = (each, {}) if isinstance(each, str) else (each["name"], each.get("configuration", {}))
        yield name.removeprefix("numcodecs."), settings
        if name == SHARDING:
            yield from codecs_of(settings)


def unknown_codecs(document: Document) -> list[str]:
    """These are never run: `pickle`, for one, would run whatever the store's author chose."""
    return [name for name, _ in codecs_of(document) if name not in LOSSLESS | MAY_LOSE]


def lossy_codecs(document: Document, dtype: np.dtype) -> list[str]:
    return [name for name, settings in codecs_of(document) if name in MAY_LOSE and not _wraps(name, settings, dtype)]


def _wraps(name: str, settings: Document, dtype: np.dtype) -> bool:
    """Differences of integers, kept in their own type, wrap around and so lose nothing."""
    types = (settings.get(key) or dtype for key in ("dtype", "astype"))
    return name == "delta" and dtype.kind in "iu" and all(np.dtype(each) == dtype for each in types)


def sharding_of(document: Document) -> Document | None:
    """Return the settings of an array's shards, if their chunks can be read one by one."""
    first, *others = document.get("codecs") or [{}]
    is_sharded = not others and isinstance(first, dict) and first.get("name") == SHARDING
    return first["configuration"] if is_sharded else None


def lossless_codecs(document: Document) -> Document:
    """Return the entries that give an array Zstandard in the place of its codecs, and keep its chunks and shards."""
    if document["zarr_format"] == 2:
        return {"filters": None, "compressor": {"id": "zstd", "level": ZSTD_LEVEL}}
    codecs = [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}},
    ]
    if sharding := sharding_of(document):
        codecs = [{"name": SHARDING, "configuration": sharding | {"codecs": codecs}}]
    return {"codecs": codecs}
