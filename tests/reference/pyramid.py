"""pyramid.md, a row at a time."""

from functools import cache
from itertools import cycle
from math import prod
from types import SimpleNamespace

import numpy as np
import zstandard

from .coder import Stream, short_list
from .notation import f32, fma32, unfold
from .pyramid_stream import Coded, read_networks


def pyramid(fields, absent, top, step, coords):
    shape = absent.shape
    row_axis = len(shape) - 1 if shape[-1] >= 24 or shape[-1] == max(shape) else shape.index(max(shape))
    moved = np.moveaxis(absent, row_axis, -1)
    padded = (1, 1, 1, *moved.shape)
    four = (prod(padded[:-3]), *padded[-3:])
    step, first, in_a_stream = fields.counts(3)
    heads = fields.items(3 * sum((length - 1).bit_length() for length in four), "u1").reshape(-1, 3).tolist()
    taps = [(read_taps(fields, counts % 16), read_taps(fields, counts // 16)) for _, _, counts in heads]
    usual = [188, 160, 176, 120, 128]
    tunings = [fields.items(5, "u1").tolist() if counts and in_a_stream else usual for _, _, counts in heads]
    axes, numbers, views, holes = [head[0] % 4 for head in heads], np.full(four, first, np.int32), [], []
    for number, axis in enumerate(axes):
        cells = [slice(0, None, 2 ** axes[number:].count(each)) for each in range(4)]
        known = numbers[tuple(cells)]
        cells[axis] = slice(cells[axis].step // 2, None, cells[axis].step)
        views.append((axis, known, numbers[tuple(cells)]))
        holes.append(moved.reshape(four)[tuple(cells)])
    if in_a_stream:
        networks, stream = read_networks(fields), Stream(fields, 1, True)
        sources = [Coded(stream, tunings[n], networks.get(n), holes[n]) for n in range(len(heads))]
    else:
        sources = [lambda row, own=own: (own[row.index].astype(np.int32), row.r) for own in in_tiles(fields, views)]
    for (head, share, _), (pairs, details), view, source in zip(heads, taps, views, sources):
        run_pass(*view, head // 4, pairs, details, source, max(1, step * share // 128), top)
    if in_a_stream:
        stream.finish()
    return np.moveaxis(numbers.reshape(moved.shape), -1, row_axis)


def read_taps(fields, count):
    stored = fields.items(2 * count, "i2").reshape(-1, 2).tolist()
    return [(np.array(np.unravel_index(offset, (5,) * 4)) - 2, f32(weight / 4096)) for offset, weight in stored]


def with_ghosts(grid, axis, degree):
    """Return the grid with three ghosts at each end of an axis."""
    cells = list(np.moveaxis(grid, axis, 0))
    rule = [(1,), (2, -1), (3, -3, 1)][min(degree, len(cells) - 1)]
    for _ in range(2):
        for _ in range(3):
            cells.append(sum(np.int32(weight) * cell for weight, cell in zip(rule, reversed(cells))))
        cells.reverse()
    return np.stack(cells, axis)


def run_pass(axis, known, new, degree, pairs, details, source, step, top):
    """`source` takes a row, and returns its jumps and its final rises."""
    e, width, bare = np.eye(4, dtype=int)[axis], new.shape[3], [each for each in range(3) if each != axis]
    grid = with_ghosts(known, 3, degree if axis == 3 else 1)
    grid = grid if axis == 3 else with_ghosts(grid, axis, degree)
    origin, detail = np.array([0 if each in bare else 3 for each in range(4)]), np.zeros(new.shape, f32)

    def row_of(index):
        *row, x = index + origin
        return grid[tuple(row)][x : x + width]

    for index in np.ndindex(new.shape[:3]):
        i = np.array([*index, 0])
        b, c = row_of(i), row_of(i + e)
        s = (c - b).astype(f32) * f32(0.5)
        for o, w in [(e, pairs[0][1] if pairs else f32(-1 / 16)), *pairs[1:]]:
            if all(abs(o[each]) <= i[each] < new.shape[each] - abs(o[each]) for each in bare):
                s = fma32(row_of(i - o) + row_of(i + e + o) - b - c, w, s)
        terms, added = [], np.zeros(width, f32)
        for o, w in (tap for tap in details if tap[1]):
            *other, x = (i + o).tolist()
            applies = tuple(other) < index and all(0 <= at < length for at, length in zip(other, new.shape))
            terms.append(np.pad(detail[tuple(other)], 2)[2 + x : 2 + x + width] if applies else np.zeros(width, f32))
            added = fma32(terms[-1], w, added)
        row = SimpleNamespace(index=index, i=i, e=e, row_of=row_of, s=s, r=s + added, details=terms)
        vars(row).update(axis=axis, known=known.shape, step=step, top=top)
        jumps, r = source(row)
        guess = (b + np.rint(r.clip(-(2**29), 2**29)).astype(np.int32)).clip(0, top)
        new[index] = (guess + jumps * np.int32(step)).clip(0, top)
        detail[index] = (new[index] - b).astype(f32) - s


COUNTS = (
    (1, 0, 0, 7, 0, 1, 0, 0, 0, 24, 48),
    (1, 0, 0, 4, 4, 0, 2, 21, 1, 4, 44),
    (0, 1, 0, 4, 4, 12, 12, 10, 24, 2, 12),
    (0, 0, 0, 1, 7, 31, 21, 15, 6, 0, 0),
    (1, 0, 0, 4, 0, 6, 2, 8, 6, 2, 196),
    (0, 1, 0, 6, 2, 8, 6, 4, 16, 10, 172),
    (0, 0, 1, 4, 4, 14, 14, 12, 20, 20, 136),
    (0, 0, 0, 0, 1, 25, 32, 44, 46, 59, 18),
    (1, 0, 0, 3, 0, 4, 9, 10, 13, 21, 194),
    (0, 1, 2, 2, 4, 5, 5, 4, 2, 2, 228),
    (0, 0, 2, 5, 5, 7, 4, 5, 5, 6, 216),
    (0, 0, 0, 4, 12, 9, 10, 9, 9, 10, 192),
    (0, 0, 0, 0, 7, 26, 21, 21, 21, 21, 138),
    (0, 0, 0, 1, 1, 5, 53, 62, 54, 57, 22),
    (1, 0, 0, 0, 0, 1, 0, 3, 234, 16, 0),
)


@cache
def huffman_code(own):
    """Return the byte that each length and code stands for."""
    width = 2 if own < 5 else 4 if own < 9 else 8
    values = {byte: [byte >> at & 2**width - 1 for at in range(0, 8, width)] for byte in range(256)}
    possible = [byte for byte in range(256) if 2**width - 1 not in values[byte]]
    possible.sort(key=lambda byte: -1 if own >= 14 and byte == 254 else sum(unfold(f) ** 2 for f in values[byte]))
    table, code = {}, 0
    for length, count in enumerate(COUNTS[own - 1], 1):
        table |= {(length, code + number): possible.pop(0) for number in range(count)}
        code = 2 * (code + count)
    return table


def next_byte(bits, own):
    length = code = 0
    while (length, code) not in huffman_code(own):
        length, code = length + 1, 2 * code + next(bits)
    return huffman_code(own)[length, code]


def in_tiles(fields, views):
    from .arrays import plain

    packed = zstandard.decompress(fields.sized().rest())
    classes = [nibble for byte in packed for nibble in (byte % 16, byte // 16)]
    sizes = fields.items(8, "u4").tolist()
    unpacked = [np.unpackbits(np.frombuffer(fields.take(size), "u1"), bitorder="little") for size in sizes]
    streams = cycle([iter(bits.tolist()) for bits in unpacked])
    stored_words = [[] for _ in classes]
    for group in range(0, len(classes), 16):
        for least in (1, 5, 9, 9):
            for number in range(group, group + 16):
                if classes[number] >= least:
                    bits = next(streams)
                    stored_words[number].append([next_byte(bits, classes[number]) for _ in range(4)])
    remaining = iter(stored_words)

    def tile(own):
        words, stored = len(own), np.array(own, np.int64)
        if words == 1:
            return stored >> np.array([[0], [4], [2], [6]]) & 3
        if words == 2:
            return stored[[0, 0, 1, 1]] >> np.array([[0], [4], [0], [4]]) & 15
        return stored if words else np.zeros((4, 4), np.int64)

    folded, ends = [], np.cumsum([new.size for _, _, new in views])
    for (_, _, new), end in zip(views, ends):
        while len(folded) < end:
            across = max(1, min((new.shape[3] + 1) // 4, end // 16 - len(folded) // 16))
            folded += np.hstack([tile(next(remaining)) for _ in range(across)]).ravel().tolist()
    folded = np.array(folded)
    escapes = fields.count()
    folded[folded == 254] += plain(fields, escapes, "i4") if escapes > 1000 else short_list(fields, escapes)
    jumps = np.split(np.array([unfold(f) for f in folded]), ends)
    return [own.reshape(new.shape) for own, (_, _, new) in zip(jumps, views)]
