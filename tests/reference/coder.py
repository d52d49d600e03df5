"""coder.md, "Short lists", "Streams", "Strings of bits" and "Arrays of integers"."""

from bisect import bisect_right
from itertools import accumulate, islice

import numpy as np

from .notation import f32, unfold
from .sweeps import Context, Sweep

AFTER_EVEN_AND_ODD = np.array([[0, 5, 1, 6, 2, 4, 3, 7], [2, 7, 3, 4, 0, 6, 1, 5]])


def short_integers(fields):
    bits = "".join(f"{byte:08b}"[::-1] for byte in fields.rest())
    at = m = 0
    while True:
        k = (m >> 3).bit_length()
        one = bits.index("1", at)
        at = one + k + (one - at) + 1
        f = int(bits[one:at], 2) - 2**k
        m = (m >> 1) + 2 * f
        yield unfold(f)


def short_list(fields, n):
    return np.array(list(islice(short_integers(fields), n)), np.int64)


def table_roots(integers, tables):
    length, b = 0, None
    for _ in range(tables):
        length += next(integers)
        a = [0] * 128
        for t in range(length):
            if t == 0:
                guess = b[0] if b else 0
            elif b is None:
                guess = a[t - 1]
            else:
                guess = min((a[t - 1] * (b[t] + 2) + (b[t - 1] + 2) // 2) // (b[t - 1] + 2), 4096)
            a[t] = guess + next(integers)
        yield a
        b = a


def first_slots(roots):
    """Return each token's first slot, and then 4096."""
    whole = sum(root**2 for root in roots)
    frequencies = [int(root > 0 and root**2 * 4096 < whole) for root in roots]
    spare = 4096 - sum(frequencies)
    rest = whole - sum(root**2 for root, rare in zip(roots, frequencies) if rare)
    covered = given = 0
    for token, root in enumerate(roots):
        if root and not frequencies[token]:
            covered += root**2
            frequencies[token] = max(1, (covered * spare + rest // 2) // rest - given)
            given += frequencies[token]
    frequencies[roots.index(max(roots))] += spare - given
    return [0, *accumulate(frequencies)]


class Stream:
    def __init__(self, fields, kinds, signed):
        self.signed = signed
        self.sharing, self.lowest, self.per_kind = fields.counts(3)
        roots = table_roots(short_integers(fields.sized()), kinds * self.per_kind)
        self.tables = [first_slots(table) for table in roots]
        runs = fields.count()
        self.runs = short_list(fields.sized(), runs).tolist()
        self.sets = [fields.items(16, "u4").tolist() for _ in range(2 ** fields.count())]
        self.words = iter(np.frombuffer(fields.rest(), "<u2").tolist())
        self.decoded = 0

    def read(self, lanes, kinds, expected):
        """Return the integers of one step."""
        integers = np.zeros(len(lanes), np.int64)
        for j in np.unique(lanes // 16):
            vector = lanes // 16 == j
            sizes = expected[vector]
            if (sizes < 2**-6).all():
                if self.runs[0] > 0:
                    self.runs[0] -= 1
                    continue
                del self.runs[0]
                sizes[:] = 0.07
            cells = (lanes[vector] % 16, kinds[vector], sizes.view(np.int32))
            integers[vector] = self.read_vector(*(column.tolist() for column in cells))
        return integers

    def read_vector(self, lanes, kinds, size_bits):
        states = self.sets[self.decoded % len(self.sets)]
        self.decoded += 1
        highs, lengths, shifts = zip(*(self.read_token(states, *cell) for cell in zip(lanes, kinds, size_bits)))
        plains = [0] * len(lanes)
        for taken, most in (0, 4), (4, 16), (20, 16):
            for cell, lane in enumerate(lanes):
                n = min(max(lengths[cell] - taken, 0), most)
                plains[cell] |= states[lane] % 2**n << taken
                states[lane] >>= n
                if states[lane] < 2**16:
                    states[lane] = states[lane] << 16 | next(self.words)
        return [self.join(*parts) for parts in zip(highs, plains, shifts)]

    def read_token(self, states, lane, kind, size_bits):
        level = min(max((size_bits >> 21) - 476, 0), 147)
        shift = max((level >> 2) - 10, 0)
        level = min(level, (level & 3) + 60)
        number = min(max((level >> self.sharing) - self.lowest, 0), self.per_kind - 1)
        firsts = self.tables[kind * self.per_kind + number]
        slot = states[lane] & 4095
        token = bisect_right(firsts, slot) - 1
        states[lane] = (firsts[token + 1] - firsts[token]) * (states[lane] >> 12) + slot - firsts[token]
        dropped = max((token >> 2) - 1, 0)
        length = dropped + shift
        return (token - 4 * dropped) << length, length + bool(self.signed and (token or shift)), shift

    def join(self, high, plain, shift):
        if not self.signed:
            return high | plain
        u = high | (plain >> 1)
        return u if plain % 2 == 0 else -u if shift == 0 else -1 - u

    def finish(self):
        assert next(self.words, None) is None
        assert all(state == 2**16 for states in self.sets for state in states)


def bit_string(fields, classes):
    chances = fields.counts(16)
    states = fields.items(16 * 2 ** fields.count(), "u4").tolist()
    words, bits = iter(np.frombuffer(fields.rest(), "<u2").tolist()), []
    for i, number in enumerate(classes.ravel().tolist()):
        p, (high, slot) = chances[number], divmod(states[i % len(states)], 16384)
        bits.append(slot < p)
        x = p * high + slot if slot < p else (16384 - p) * high + slot - p
        states[i % len(states)] = x << 16 | next(words) if x < 2**16 else x
    assert next(words, None) is None and set(states) == {2**16}
    return np.reshape(bits, classes.shape)


def integer_array(fields, shape, skipped=None):
    integers = np.zeros(shape, np.int64)
    active = np.ones(shape, bool) if skipped is None else ~skipped
    if integers.size <= 320:
        integers[active] = short_list(fields, active.sum())
        return integers
    on_trellis, signed = divmod(fields.count(), 2)
    sweep = Sweep(fields, active)
    context = Context(fields, sweep)
    stream = Stream(fields, 2 if on_trellis else 1, signed)
    states = np.zeros(sweep.lane.max() + 1, int)
    for cells in sweep.steps():
        lanes, usual = sweep.lane[cells], context.usual(cells)
        if on_trellis:
            kind = states[lanes] % 2
            k = stream.read(lanes, kind, usual)
            states[lanes] = AFTER_EVEN_AND_ODD[k % 2, states[lanes]]
            k = 2 * k - np.sign(k) * kind
            size = np.abs(k).astype(f32) / 2
        else:
            k = stream.read(lanes, np.zeros_like(lanes), usual)
            size = np.abs(k).astype(f32)
        integers.flat[cells] = k
        context.leave(cells, size, usual)
    stream.finish()
    return integers


def skipping_places(fields, n):
    """Return flat places, from the number of cells skipped before each."""
    return np.cumsum(integer_array(fields, (n,)) + 1) - 1
