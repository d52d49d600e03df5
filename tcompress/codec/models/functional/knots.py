"""Finding the grid from which values were interpolated linearly, as those of probes and particles are.

No smooth spline follows the kinks in such values, but a linear one on the same grid does exactly.
Between two knots, a smooth fit misses by about f″·h²·(t(1 − t) − 1/6) / 2. So its misses, times its
curvature, oscillate at the grid's frequency and are least at the knots.
"""

import math

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models.functional import spline
from tcompress.codec.models.functional.model import LONGEST, SHORTEST, Domain

_BINS, _PADDING = 16 * LONGEST, 4
_FINE = 1 / 32  # of a cycle over the box: the spacing of the frequencies around which a peak is refined
# A grid is accepted if its oscillations explain this share of the misses' energy.
_LEAST_SHARE = 0.3
# Points that lie past the last knot by less than this share of a cell get no cell of their own.
_SLACK = 0.01


def source_grid(
    domain: Domain, coefficients: Array, places: Array, misses: Array
) -> tuple[Domain, tuple[int, ...]] | None:
    """Return the grid's box and its numbers of knots, given a cubic spline's [slice, point] misses."""
    shares, starts, ends, sides = zip(*(_ripple(coefficients, places, misses, axis) for axis in range(places.shape[1])))
    if not sum(shares) > _LEAST_SHARE or not SHORTEST <= min(sides) <= max(sides) <= LONGEST:
        return None
    lows, highs, spread = domain.lows.copy(), domain.highs.copy(), domain.highs > domain.lows
    lows[spread], highs[spread] = lows[spread] + np.array([starts, ends]) * (highs - lows)[spread]
    return Domain(lows, highs, linear=True), sides


def _ripple(coefficients: Array, places: Array, misses: Array, axis: int) -> tuple[float, float, float, int]:
    """Return the share that the strongest oscillation along an axis explains, and its outer knots and their count."""
    widths = [(int(each == axis + 1),) * 2 for each in range(coefficients.ndim)]
    curvature = spline.evaluate(np.pad(np.diff(coefficients, 2, axis + 1), widths, mode="edge"), places)
    signal = np.bincount(np.rint(places[:, axis] * _BINS).astype(np.intp), (misses * curvature).sum(axis=0))
    spectrum = np.abs(np.fft.rfft(signal, _BINS * _PADDING)[: LONGEST * _PADDING + 1])
    peak = 1 + int(np.argmax(spectrum[1:-1]))
    frequency = (peak + _summit(spectrum[peak - 1 : peak + 2])) / _PADDING
    frequency += _FINE * _summit(np.abs([_wave(signal, frequency + _FINE * side) for side in (-1, 0, 1)]))
    wave = _wave(signal, frequency)
    phase = np.angle(-wave) / (2 * np.pi)  # a knot lies wherever frequency · place + phase is whole
    first, last = math.floor(phase + _SLACK), math.ceil(frequency + phase - _SLACK)
    share = 2 * abs(wave) ** 2 / (np.vdot(curvature, curvature) * np.vdot(misses, misses) + 1e-300)
    return share, (first - phase) / frequency, (last - phase) / frequency, last - first + 1


def _wave(signal: Array, frequency: float) -> complex:
    """Return one Fourier coefficient. As a square, the signal needs the phases of only one row and one column."""
    side = math.isqrt(len(signal)) + 1
    turns = -2j * np.pi * frequency / _BINS * np.arange(side)
    return np.exp(turns * side) @ np.pad(signal, (0, side * side - len(signal))).reshape(side, side) @ np.exp(turns)


def _summit(heights: Array) -> float:
    """Return where the parabola through three heights is highest, counted from the middle one."""
    before, at, after = heights
    return float(np.clip((before - after) / (2 * (before - 2 * at + after) - 1e-300), -0.5, 0.5))
