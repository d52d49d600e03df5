"""masks.md: labels as masks."""

from math import prod

import numpy as np


class Coder:
    def __init__(self, data):
        self.data, self.dropped = data, 0
        self.low, self.high, self.point = 0, 2**32 - 1, int.from_bytes((data + bytes(4))[:4], "big")
        self.chances, self.seen = [2**23] * 4098, [0] * 4098

    def bit(self, context):
        chance, rate = self.chances[context], 2**17 // (2 * self.seen[context] + 3)
        middle = self.low + (self.high - self.low) * chance // 2**24
        if bit := self.point <= middle:
            self.high, self.chances[context] = middle, chance + (2**24 - chance) * rate // 2**16
        else:
            self.low, self.chances[context] = middle + 1, chance - chance * rate // 2**16
        self.seen[context] = min(self.seen[context] + 1, 127)
        while self.low // 2**24 == self.high // 2**24:
            self.low, self.high = self.low % 2**24 * 256, self.high % 2**24 * 256 + 255
            self.point = self.point % 2**24 * 256 + sum(self.data[self.dropped + 4 : self.dropped + 5])
            self.dropped += 1
        return int(bit)


def decode_row(coder, above, behind, *singles):
    own, width = [], len(above)

    def cell(row, x):
        return row[x] if 0 <= x < width else 0

    for first in range(0, width, 16):
        usual, stop, around = above[first], min(first + 16, width), slice(max(first - 1, 0), first + 17)
        has_flag = {*own[-1:], *above[around], *behind[around]} == {usual}
        if has_flag and coder.bit(4096 + usual):
            own += [usual] * (stop - first)
            continue
        for x in range(first, stop):
            bits = [
                cell(own, x - 2),
                cell(own, x - 1),
                *(cell(row, x + d) for row in (above, behind) for d in (-1, 0, 1)),
            ]
            bits += [*(row[x] for row in singles), has_flag]
            own.append(coder.bit(sum(bit << place for place, bit in enumerate(bits))))
    return own


def mask(data, shape):
    *leading, height, width = 1, 1, *(length for length in shape if length > 1)
    coder, rows = Coder(data), {}
    for z, y in np.ndindex(prod(leading), height):
        behind = rows.get((z - 1, y)) or rows.get((0, y - 1)) or [0] * width
        above = rows.get((z, y - 1), behind)
        singles = rows.get((z, y - 2), above), rows.get((z - 1, y - 1), behind), rows.get((z - 1, y + 1), behind)
        rows[z, y] = decode_row(coder, above, behind, *singles)
    assert len(data) == coder.dropped + 1
    return np.array(list(rows.values()), bool).reshape(shape)


def masked_labels(fields, shape, top):
    labels = np.zeros(shape, "u1")
    for label in range(1, top + 1):
        varying = fields.count()
        own = [length if varying >> axis & 1 else 1 for axis, length in enumerate(shape)]
        labels[np.broadcast_to(mask(fields.sized().rest(), own), shape)] = label
    return labels
