"""origin.md and sources.md: from a .tcz file to its sources' skeletons, and to the values that go in them."""

import json
import re
import struct
from itertools import accumulate
from math import prod

import numpy as np

from .container import unpack
from .notation import Fields


def skeleton(file, number):
    """Return a source, with zeros in its holes."""
    (blob,) = file.read(file.named(blobs=True)["skeleton"])
    fields = Fields(blob.tobytes()[file.about["notes"]["origin"]["files"][number]["skeleton"] :])
    size, n = unpack(fields, "2q")
    pieces = [unpack(fields, "4q") for _ in range(abs(n))]
    offsets = [piece[0] for piece in pieces]
    runs = [
        (offset + i * stride, length)
        for offset, (_, length, count, stride) in zip(accumulate(offsets) if n < 0 else offsets, pieces)
        for i in range(count)
    ]
    body, source = fields.take(sum(length for _, length in runs)), bytearray(size)
    body = Fields(with_addresses(body, runs) if n < 0 else body)
    for offset, length in runs:
        source[offset : offset + length] = body.take(length)
    return source


def with_addresses(body, runs):
    offsets = np.concatenate([np.arange(offset, offset + length) for offset, length in runs])
    result, last = bytearray(body), 0
    for mark in re.finditer(b"[\xfc\xfb]\xfd\xfe\x7f", body):
        word = mark.start() - 4
        (distance,) = struct.unpack_from("<i", body, word)
        if mark[0][0] == 0xFB:
            last += distance
        struct.pack_into("<q", result, word, last if mark[0][0] == 0xFB else offsets[word + distance])
    return result


def own_values(variable, values, number):
    """Return one source's part of a variable, in that source's own units."""
    if "seam" not in variable.notes:
        return values
    axis, is_new, lengths, *conversions = variable.notes["seam"]
    start = lengths[0] * number if len(lengths) == 1 else sum(lengths[:number])
    own = values.take(start if is_new else range(start, start + lengths[number % len(lengths)]), axis)
    return converted(own, *conversions[number]) if conversions else own


def converted(stored, dtype, scale, offset, markers, low, high, rounding, verbatim):
    if verbatim is not None:
        return verbatim
    y = (stored - offset) / scale
    if np.dtype(dtype).kind == "f":
        return y.astype(dtype)

    def integer(y, bits):
        if np.isnan(y):
            return (bits + 2**31) % 2**32 - 2**31
        below = above = round(y := min(max(y, low), high))
        while below in markers:
            below -= 1
        while above in markers:
            above += 1
        return below if y - below < above - y else above

    return np.array([*map(integer, y.ravel(), stored.view("u8").ravel().tolist())]).astype(dtype).reshape(y.shape)


def binary(file, number=0):
    """Return the bytes of a raw or Fortran source."""
    source, origin = skeleton(file, number), file.about["notes"]["origin"]
    shape, dtype, is_fortran_order, start = [*origin["raw"], 0][:4]
    size, format = prod(shape) * np.dtype(dtype).itemsize, origin["files"][number]["format"]
    places = {"data": range(start, start + size)} if format == "RAW" else fortran_places(source, start, size, format)
    source = np.frombuffer(source, "u1")
    for name, variable in file.named().items():
        values = own_values(variable, file.read(variable)[-1], number).astype(dtype)
        source[places[name]] = np.frombuffer(values.tobytes("CF"[is_fortran_order]), "u1")
    return source


def fortran_places(source, at, size, format):
    marker, records, goes_on = {"L": "<", "B": ">"}[format[-2]] + {"4": "i", "8": "q"}[format[-3]], [], False
    while at < len(source):
        (leading,), first = struct.unpack_from(marker, source, at), at + struct.calcsize(marker)
        records += [] if goes_on else [[]]
        records[-1] += range(first, first + abs(leading))
        at, goes_on = first + abs(leading) + struct.calcsize(marker), leading < 0
    lengths = [len(record) for record in records]
    length = max(each for each in lengths if size in (each, each * lengths.count(each)))
    chosen = {f"record{n}": record for n, record in enumerate(records, 1) if len(record) == length}
    return chosen if length == size and len(chosen) > 1 else {"data": [at for each in chosen.values() for at in each]}


def store(file, number=0):
    """Return, by name, which chunks each array of a zarr store has, and the bytes of its other files."""
    fields = Fields(skeleton(file, number))
    table = json.loads(fields.take(*unpack(fields, "q")))
    present = {name: np.unpackbits(fields.items(size, "u1")) for name, size in table["arrays"]}
    files = {name: fields.take(size) for name, size in table["files"]}
    assert not fields
    return present, files
