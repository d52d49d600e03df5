"""A field to compress, and the measure of its error."""

import numpy as np


def smooth(shape, phase=0.0):
    axes = np.ogrid[tuple(slice(0, length) for length in shape)]
    return np.sin(sum(axis / (5 + 2 * n) for n, axis in enumerate(axes)) + phase) * np.cos(axes[-1] / 9)


def largest_error(decoded, values):
    return np.abs(np.asarray(decoded, "c16") - values).max()
