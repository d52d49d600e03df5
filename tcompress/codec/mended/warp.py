"""A map of the values under which one step serves all, where a cell's limit depends on its value."""

from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.compiled.jit import inline, kernel

MOST_KNOTS = 32
_RUN = 8  # cells of the sample, in order of value, whose least limit stands for them all
_STORED_BITS = 12  # of a limit


@inline
def _interval(knots: Array, value: float) -> int:
    """Return the last of the padded knots that is not above a value, or else the first."""
    at = 0
    for half in (16, 8, 4, 2, 1):
        at += half * (knots[np.uint64(at + half)] <= value)
    return np.uint64(at)  # type: ignore[return-value]


@kernel
def _warp(
    values: Array, knots: Array, places: Array, per_limit: Array, curves: Array, scratch: Array, out: Array
) -> None:
    """Solve each cell's quadratic. The look-ups come first for a run of cells, so that the roots vectorise."""
    starts, steps, terms = scratch[0], scratch[1], scratch[2]
    for first in range(0, values.size, len(steps)):
        run, warped = values[first : first + len(steps)], out[first : first + len(steps)]
        for cell in range(run.size):
            at = _interval(knots, run[cell])
            starts[cell], steps[cell], terms[cell] = places[at], (run[cell] - knots[at]) * per_limit[at], curves[at]
        for cell in range(run.size):
            warped[cell] = starts[cell] + 2 * steps[cell] / (1 + np.sqrt(abs(1 + terms[cell] * steps[cell])))


@kernel
def _unwarp(values: Array, knots: Array, places: Array, limits: Array, bends: Array) -> None:
    for cell in range(values.size):
        at = _interval(places, values[cell])
        past = values[cell] - places[at]
        values[cell] = knots[at] + past * (limits[at] + past * bends[at])


@dataclass(frozen=True)
class Warp:
    """A value is a quadratic spline of its warped form, and the spline's slope at each knot is the limit there."""

    knots: Array  # ascending values
    limits: Array

    @property
    def places(self) -> Array:
        """The knots, warped."""
        return np.append(0.0, np.cumsum(2 * np.diff(self.knots) / (self.limits[:-1] + self.limits[1:])))

    def _tables(self) -> list[Array]:
        places = self.places
        bends = np.append(np.diff(self.limits) / (2 * np.diff(places)), 0.0)
        padding = np.full(MOST_KNOTS - len(places), np.nan)
        return [np.append(each, padding) for each in (self.knots, places, self.limits, bends)]

    def warp(self, values: Array, dtype: np.dtype) -> Array:
        (knots, places, limits, bends), out = self._tables(), np.empty(values.shape, dtype)
        _warp(values.reshape(-1), knots, places, 1 / limits, 4 * bends / limits, np.empty((3, 512)), out.reshape(-1))
        return out

    def unwarp(self, warped: Array) -> None:
        """Turn contiguous float64 back, in place."""
        _unwarp(warped.reshape(-1), *self._tables())

    def limits_at(self, values: Array) -> Array:
        largest = self.limits.max()
        return np.sqrt(np.interp(values, self.knots, (self.limits / largest) ** 2)) * largest

    def to_bytes(self) -> bytes:
        return wire.counts(len(self.knots)) + plain.encode(np.stack([self.knots, self.limits]))

    @staticmethod
    def from_bytes(data: wire.Buffer) -> "Warp":
        reader = wire.Reader(data)
        count = reader.count(MOST_KNOTS, "number of knots", least=2)
        warp = Warp(*plain.decode(reader.rest(), (2, count), np.dtype(float)))
        wire.require(warp.is_valid, "warp")
        return warp

    @property
    def is_valid(self) -> bool:
        places = self.places
        return bool(np.isfinite(places).all() and (np.diff(places) > 0).all() and (self.limits > 0).all())


def fitted(values: Array, limits: Array) -> Warp | None:
    """Return a warp that stays within the limits of a sample of cells, which holds the least and the greatest."""
    order = np.argsort(values[limits > 0], kind="stable")
    values, limits = values[limits > 0][order], limits[limits > 0][order]
    if len(values) < MOST_KNOTS * _RUN:
        return None
    # Knots lie closer where there are many cells, and where the limit changes by a large factor.
    least = np.lib.stride_tricks.sliding_window_view(np.pad(limits, _RUN, "edge"), 2 * _RUN + 1).min(axis=1)
    change = np.append(0.0, np.cumsum(np.abs(np.diff(np.log(least)))))
    progress = np.linspace(0, 1, len(values)) + 4 * change / max(change[-1], 1e-9)
    chosen = np.unique(progress.searchsorted(np.linspace(0, progress[-1], MOST_KNOTS)).clip(max=len(values) - 1))
    knots, firsts = np.unique(values[chosen], return_index=True)
    if len(knots) < 2:
        return None
    rough = Warp(knots, np.minimum(limits, 1.25 * least)[chosen[firsts]])
    # Each knot is then lowered until the intervals on both its sides pass no limit.
    shares, intervals = np.ones(len(knots) + 1), knots.searchsorted(values, "right").clip(1, len(knots) - 1)
    np.minimum.at(shares, intervals, limits / rough.limits_at(values))
    fractions, exponents = np.frexp(rough.limits * np.minimum(shares[:-1], shares[1:]) * 0.998)
    warp = Warp(knots, np.ldexp(np.floor(np.ldexp(fractions, _STORED_BITS)), exponents - _STORED_BITS))
    return warp if warp.is_valid and np.isfinite(1 / warp.limits).all() else None
