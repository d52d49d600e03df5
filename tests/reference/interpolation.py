"""models.md: interpolation, a cell at a time."""

from itertools import product

import numpy as np

from .coder import integer_array


def interpolation(fields, absent, top, step, coords):
    shape, (step, first), order = absent.shape, fields.counts(2), fields.counts(absent.ndim)
    jumps, numbers = integer_array(fields, shape), np.full(shape, first)
    levels = (max(shape) - 1).bit_length()
    spacings = [2**levels] * len(shape)
    for level, axis in product(reversed(range(levels)), order):
        half, known = 2**level, len(range(0, shape[axis], spacings[axis]))
        lines = [range(0, length, spacing) for length, spacing in zip(shape, spacings)]
        lines[axis] = range(half, shape[axis], 2 * half)
        for cell in product(*lines):
            line, at = numbers[(*cell[:axis], slice(None), *cell[axis + 1 :])], cell[axis]
            neighbours = [
                int(line[i]) if 0 <= i < len(line) else None for i in range(at - 3 * half, at + 4 * half, 2 * half)
            ]
            place = [index // spacing for index, spacing in zip(cell, spacings)]
            place[axis] = known + (at >> (level + 1))
            jump = int(jumps[tuple(place)]) * max(1, step * max(16 - 2 * level, 8) // 16)
            line[at] = np.clip(np.clip(guess(*neighbours), 0, top) + jump, 0, top)
        spacings[axis] = half
    return numbers


def guess(a, b, c, d):
    if c is None:
        return b if a is None else b + ((b - a) >> 1)
    bends = (0 if a is None else 2 * b - a - c) + (0 if d is None else 2 * c - b - d)
    return (b + c + (bends >> (2 if None in (a, d) else 3)) + 1) >> 1
