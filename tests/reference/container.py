"""container.md: the header, the frames, the root and the index of a .tcz file."""

import base64
import json
import lzma
import re
import struct
import zlib
from math import prod
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import zstandard

from .chunk import decode
from .notation import Fields
from .tiers import decode_tiers

VOCABULARY = (Path(__file__).parents[2] / "formats" / "vocabulary.bin").read_bytes()
DEFAULTS = {"role": "array", "missing": [[], -np.inf, np.inf], "sentinels": [], "coords": None, "tiers": []}
DEFAULTS |= {"attrs": {"map": {}}, "notes": {"map": {}}}
LISTED_DTYPE = re.compile(r"\|b1|\|[iu]1|<[iuf][248]|<c8|<c16|\|S\d+|<U\d+|<[Mm]8(\[\w+\])?")


def unpack(fields, form):
    return struct.unpack("<" + form, fields.take(struct.calcsize("<" + form)))


def is_sealed(data):
    return zlib.crc32(data[:-4]) == int.from_bytes(data[-4:], "little")


def inflated(payload):
    if payload[0] == 1:
        words = zstandard.ZstdCompressionDict(VOCABULARY, zstandard.DICT_TYPE_RAWCONTENT)
        return zstandard.ZstdDecompressor(words).decompress(payload[1:])
    if payload[0] == 2:
        fields = Fields(payload[1:])
        method = {"id": lzma.FILTER_LZMA2, "dict_size": min(max(fields.count(), 2**12), 2**23)}
        return lzma.decompress(fields.rest(), lzma.FORMAT_RAW, filters=[method])
    return zstandard.decompress(payload)


def description(fields, rank, version=2):
    if version == 1:
        start, shape = unpack(fields, f"{rank}Q"), unpack(fields, f"{rank}Q")
        counted, *figures, surplus, length = unpack(fields, "Q4dIB")
        tier, models, figures = 0, fields.take(length), [*figures, np.nan]
    else:
        start, shape, (uncounted, surplus, forms) = fields.counts(rank), fields.counts(rank), fields.counts(3)
        counted, tier, models, figures = prod(shape) - uncounted, forms // 1024, fields.sized().rest(), []
        for form in (forms >> 2 * place & 3 for place in range(5)):
            figures += [[0.0, np.nan][form]] if form < 2 else unpack(fields, "fd"[form - 2])
    box = tuple(slice(first, first + length) for first, length in zip(start, shape))
    return SimpleNamespace(
        box=box, shape=tuple(shape), counted=counted, surplus=surplus, tier=tier, models=models, figures=figures
    )


def value(data, arrays=None, order="<"):
    """Turn JSON into a value. `arrays` are the fields at the root's end."""
    if isinstance(data, list):
        return [value(each, arrays, order) for each in data]
    if not isinstance(data, dict):
        return data
    ((form, content),) = data.items()
    if form == "map":
        return {key: value(each, arrays, order) for key, each in content.items()}
    if form != "array":
        return float(content) if form == "float" else base64.b64decode(content)
    dtype, shape, text = np.dtype(content[0]), content[1] or (), content[2]
    assert (text is None) == (arrays is not None and bool(LISTED_DTYPE.fullmatch(content[0])))
    if text is None:
        array = np.frombuffer(arrays.take(prod(shape) * dtype.itemsize), dtype.newbyteorder(order)).astype(dtype)
    else:
        array = np.frombuffer(base64.b64decode(text), dtype)
    return array.reshape(shape) if content[1] is not None else array[0]


class File:
    """`about` holds the attributes, groups and notes, and `variables` each declaration by its number."""

    def __init__(self, data):
        assert data[:8] == b"\x89TCZ\r\n\x1a\n" and data[8:12] in (b"\1\0\0\0", b"\2\0\0\0") and is_sealed(data[:16])
        length, root = max(struct.unpack_from("<QQ", data, at) for at in (16, 36) if is_sealed(data[at : at + 20]))
        self.data, self.about, self.variables = data, None, {}
        self.read_root(root, length - root)

    def frame(self, kind, offset, size, checksum=0):
        head, payload = self.data[offset : offset + 20], self.data[offset + 20 : offset + size]
        head = head[:3] + head[3:4].replace(b"x", b"C") + head[4:]
        assert head[:16] == b"\xf7tc" + kind + struct.pack("<QI", len(payload), zlib.crc32(payload))
        assert is_sealed(head) and checksum in (0, zlib.crc32(payload))
        return payload

    def read_root(self, offset, size):
        fields = Fields(inflated(self.frame(b"R", offset, size)))
        root = json.loads(fields.take(*unpack(fields, "I")))
        if root["base"]:
            self.read_root(*root["base"])
        tops = [fields.take(length) for _, length, _ in root["variables"]]
        arrays = (fields, root["arrays"]) if "arrays" in root else ()
        if about := root["about"]:
            self.about = {key: value(about[key], *arrays) for key in ("attrs", "groups")}
            self.about["notes"] = value(about["notes"])
        for (number, _, declared), top in zip(root["variables"], tops):
            own = SimpleNamespace(**DEFAULTS | declared, number=number, top=top)
            if own.attrs is None:
                own.attrs, own.notes = self.variables[number].attrs, self.variables[number].notes
            else:
                own.attrs, own.notes = value(own.attrs, *arrays), value(own.notes)
            own.dtype, self.variables[number] = np.dtype(own.dtype), own
        assert not fields

    def named(self, blobs=False):
        return {each.name: each for each in self.variables.values() if (each.role == "blob") == blobs}

    def entries(self, data, rank):
        """Yield the descriptions of the chunks under some entries, each with where its bytes are."""
        fields = Fields(data)
        while fields:
            (first,) = fields.take(1)
            if first == 192:
                fields.count()
                yield SimpleNamespace(**vars(description(fields, rank)), kind=None, data=fields.sized().rest())
                continue
            offset, size, _, _ = unpack(fields, "4Q") if first < 128 else fields.counts(4)
            place = offset, size, *(unpack(fields, "I") if first >= 128 else ())
            entry = description(fields, rank, 1 + first // 128)
            if first in (0, 128, 193):
                yield SimpleNamespace(**vars(entry), kind=b"S" if first == 193 else b"C", place=place)
            else:
                yield from self.entries(self.frame(b"P", *place), rank)

    def chunk_bytes(self, entry):
        if entry.kind is None:
            return entry.data
        fields = Fields(self.frame(b"C", *entry.place))
        _, rank = unpack(fields, "IB")
        assert repr(vars(description(fields, rank % 128, 1 + rank // 128)))[:-1] in repr(vars(entry))
        return fields.rest()

    def points(self, variable):
        if not (names := variable.coords):
            return None
        arrays = [self.read(self.named()[name])[-1] for name in ([names] if isinstance(names, str) else names)]
        points = (arrays[0] if isinstance(names, str) else np.stack(arrays, -1)).astype("f8") + 0.0
        return np.where(np.isfinite(points), points, np.nan)

    def read(self, variable):
        """Return the values of each tier."""
        dtype, points, by_box = variable.dtype, self.points(variable), {}
        results = [np.zeros(variable.shape, dtype) for _ in range(len(variable.tiers) + 1)]
        for entry in sorted(self.entries(variable.top, len(variable.shape)), key=lambda entry: entry.tier):
            by_box.setdefault(repr(entry.box), []).append(entry)
        for entries in by_box.values():
            box, shape, surplus = entries[0].box, entries[0].shape, entries[0].surplus
            stored = (shape[0] + surplus, *shape[1:]) if surplus else shape
            own = None if points is None else points[box[1 - points.ndim :]]
            if entries[0].kind == b"S":
                tiers = [self.shared(variable, entries[0])]
            elif dtype.kind not in "biufc":
                data = self.chunk_bytes(entries[0])
                tiers = [np.frombuffer(zstandard.decompress(data) if entries[0].kind else data, dtype).reshape(stored)]
            elif variable.tiers:
                tiers = decode_tiers(map(self.chunk_bytes, entries), stored, dtype, own)
            else:
                tiers = [decode(self.chunk_bytes(entries[0]), stored, dtype, own)]
            for result, values in zip(results, tiers, strict=True):
                result[box] = values[tuple(map(slice, shape))]
        return results

    def shared(self, variable, entry):
        fields = Fields(self.frame(b"S", *entry.place))
        table = Fields(inflated(fields.sized().rest()))
        shape = tuple(table.counts(table.count()))
        n = table.count()
        columns = np.array(table.counts(n * (len(shape) + 3))).reshape(-1, n)
        member = columns[0].tolist().index(variable.number)
        _, *start, least_at, greatest_at = columns[:, member]
        figures = [description(table, len(shape) - 1) for _ in range(n)][member].figures
        least, greatest = np.array(figures[:2]).astype(variable.dtype)
        if entry.place not in (decoded := vars(self).setdefault("decoded", {})):
            decoded[entry.place] = decode(fields.rest(), shape, variable.dtype)
        box = tuple(slice(first, first + length) for first, length in zip(start, (1, *entry.shape)))
        values = decoded[entry.place][box][0].copy()
        counted = ~is_missing(values, variable)
        values[counted & (values < least)], values[counted & (values > greatest)] = least, greatest
        values.flat[least_at] = least
        values.flat[greatest_at] = greatest
        return values


def is_missing(values, variable):
    markers, low, high = value(variable.missing)
    with np.errstate(over="ignore"):
        *markers, low, high = np.array([*markers, *variable.sentinels, low, high]).astype(
            values.dtype if values.dtype.kind == "f" else "f8"
        )
    return ~np.isfinite(values) | np.isin(values, markers) | (values < low) | (values > high)
