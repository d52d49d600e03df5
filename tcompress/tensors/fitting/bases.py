"""Functions of one input, orthonormal under that input's probability distribution.

The first axis of a fitted tensor runs over the functions of the first input's basis, and so on.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e, legendre
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, finite_array, one_of, unit_of, whole_number
from tcompress.tensors.fitting import polynomials

MAX_FUNCTIONS = 512
ORTHONORMAL = 1e-7  # by how much the inner products of polynomials from samples may be off


class Basis(ABC):
    """Called on n values, a basis returns an (n, size) matrix."""

    @abstractmethod
    def __call__(self, x: Array) -> Array: ...

    @property
    @abstractmethod
    def roughness(self) -> Array:
        """The degree or level of each function: a fit penalises rougher ones more."""

    @property
    def size(self) -> int:
        return len(self.roughness)

    @property
    def means(self) -> Array:
        """The mean of each function, which is also its coefficient in the constant 1."""
        return np.eye(self.size)[0]

    @property
    def limits(self) -> tuple[float, float]:
        """The range of the input, outside which the functions are extrapolated."""
        return -math.inf, math.inf


@dataclass(frozen=True)
class Hermite(Basis):
    """Polynomials for an input that is normal or log-normal.

    Args:
        mean: The mean of the input or, with `log`, of its logarithm.
        std: The standard deviation of the same.
        degree: The highest degree.
        log: Whether the polynomials are in the logarithm of the input.
    """

    mean: float = 0.0
    std: float = 1.0
    degree: int = 8
    log: bool = False

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.std < math.inf):
            raise InputError(f"a Hermite basis needs a finite mean and a positive std, not {self}")
        _check_size(whole_number(self.degree, "degree", least=0) + 1)

    def __call__(self, x: Array) -> Array:
        standard = ((_logarithm(x) if self.log else x) - self.mean) / self.std
        norms = np.cumprod(np.sqrt(np.maximum(self.roughness, 1)))
        return hermite_e.hermevander(standard, self.degree) / norms

    @property
    def roughness(self) -> Array:
        return np.arange(self.degree + 1)


@dataclass(frozen=True)
class _OnInterval(Basis):
    low: float = -1.0
    high: float = 1.0
    degree: int = 8

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(f"a basis needs finite limits with low < high, not {self}")
        _check_size((whole_number(self.degree, "degree", least=0) + 1) * self._pieces())

    @property
    def roughness(self) -> Array:
        return np.tile(np.arange(self.degree + 1), self._pieces())

    @property
    def limits(self) -> tuple[float, float]:
        return self.low, self.high

    def _pieces(self) -> int:
        return 1

    def _fraction(self, x: Array) -> Array:
        return (x - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Legendre(_OnInterval):
    """Polynomials for an input that is uniform on [low, high].

    Args:
        low: The lower end of the input's interval.
        high: The upper end.
        degree: The highest degree.

    >>> Legendre(0, 2, degree=1)(np.array([1.0, 2.0])).round(3)
    array([[1.   , 0.   ],
           [1.   , 1.732]])
    """

    def __call__(self, x: Array) -> Array:
        return _piecewise(self._fraction(x), self.degree, 1)


@dataclass(frozen=True)
class Cosine(_OnInterval):
    """Cosines for an input that is uniform on [low, high].

    Args:
        low: The lower end of the input's interval.
        high: The upper end.
        degree: The most half periods on the interval.
    """

    def __call__(self, x: Array) -> Array:
        waves = np.cos(np.pi * np.outer(self._fraction(x), self.roughness))
        return waves * np.where(self.roughness > 0, math.sqrt(2), 1.0)


@dataclass(frozen=True)
class PiecewisePolynomial(_OnInterval):
    """Separate polynomials on equal intervals of [low, high], which may jump between them.

    Args:
        low: The lower end of the input's interval.
        high: The upper end.
        degree: The highest degree on each interval.
        intervals: The number of intervals.
    """

    degree: int = 2
    intervals: int = 4

    def __call__(self, x: Array) -> Array:
        return _piecewise(self._fraction(x), self.degree, self.intervals)

    @property
    def means(self) -> Array:
        return (self.roughness == 0) / math.sqrt(self.intervals)

    def _pieces(self) -> int:
        return whole_number(self.intervals, "intervals")


@dataclass(frozen=True)
class Wavelet(_OnInterval):
    """Polynomial multiwavelets (Haar's at degree 0): a local feature takes few of them.

    They span the piecewise polynomials on 2**levels intervals.

    Args:
        low: The lower end of the input's interval.
        high: The upper end.
        degree: The highest degree of the polynomials.
        levels: How many times the interval is halved.
    """

    degree: int = 2
    levels: int = 3

    def __call__(self, x: Array) -> Array:
        fraction, details = self._fraction(x), _details(self.degree)
        blocks = [_piecewise(fraction, self.degree, 1)]
        for level in range(self.levels):
            halves = _piecewise(fraction, self.degree, 2 << level).reshape(len(x), 1 << level, len(details))
            blocks.append((halves @ details).reshape(len(x), (self.degree + 1) << level))
        return np.hstack(blocks)

    @property
    def roughness(self) -> Array:
        counts = (self.degree + 1) << np.arange(self.levels)
        return np.concatenate([np.arange(self.degree + 1), np.repeat(np.arange(self.levels) + 2, counts)])

    def _pieces(self) -> int:
        return 2 ** min(whole_number(self.levels, "levels", least=0), 64)


@dataclass(frozen=True)
class Empirical(_OnInterval):
    """Polynomials for an input of any distribution, such as another model's output. `from_samples` makes them.

    Args:
        low: The least sample.
        high: The greatest sample.
        degree: The highest degree.
        centres: The a[k] of the recurrence b[k] p[k + 1] = (u − a[k]) p[k] − b[k − 1] p[k − 1], in which u is the
            input's place in [low, high], from 0 to 1.
        norms: The b[k] of the same.
    """

    degree: int = 0
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "centres", "norms":
            object.__setattr__(self, name, tuple(finite_array(getattr(self, name), name).tolist()))
        if not self.degree == len(self.centres) == len(self.norms) or min(self.norms, default=1) <= 0:
            raise InputError("an Empirical basis needs a centre and a positive norm for each degree: use from_samples")

    @classmethod
    def from_samples(cls, samples: ArrayLike, degree: int = 8) -> "Empirical":
        """Return the polynomials that are orthonormal over samples of the input.

        Args:
            samples: A vector of the input's values, of which at least two differ.
            degree: The highest degree. It is lowered to what the samples can fix.

        >>> Empirical.from_samples([1, 3, 3, 1])(np.array([1.0, 3.0]))
        array([[ 1., -1.],
               [ 1.,  1.]])
        """
        x = finite_array(samples, "samples")
        if x.ndim != 1 or not x.min(initial=math.inf) < x.max(initial=-math.inf):
            raise InputError("samples must be a vector with at least two different values")
        places = (x - x.min()) / np.ptp(x)
        _check_size(whole_number(degree, "degree", least=0) + 1)
        with np.errstate(all="ignore"):
            centres, norms = polynomials.recurrence(places, min(degree, polynomials.highest_degree(places)))
            values = polynomials.evaluate(places, centres, norms)
            # Rounding undoes the recurrence once a polynomial has singled out a far sample.
            exact = np.abs(np.tril(values @ values.T / len(x) - np.eye(len(values)))).max(axis=1) < ORTHONORMAL
        degree = int(np.cumprod(exact).sum()) - 1
        return cls(float(x.min()), float(x.max()), degree, tuple(centres[:degree]), tuple(norms[:degree]))

    def __call__(self, x: Array) -> Array:
        return polynomials.evaluate(self._fraction(x), np.array(self.centres), np.array(self.norms)).T


def basis_for(name: str, x: Array) -> Basis:
    """Return the basis of a name, such as "legendre" or "piecewise:2:6", for the samples of one input.

    The numbers are the degree, and then the intervals or levels. The limits, or the mean and the
    deviation, are those of the samples.

    >>> basis_for("cosine:3", np.arange(10.0))
    Cosine(low=0.0, high=9.0, degree=3)
    """
    kind, *numbers = str(name).strip().lower().split(":")
    one_of(kind, "a basis", tuple(NAMED))
    if len(numbers) > 1 + (kind in ("piecewise", "wavelet")) or not all(map(str.isdecimal, numbers)):
        raise InputError(f"cannot read the basis {name!r}: write it like legendre:8 or piecewise:2:6")
    x = _logarithm(x) if kind == "log-hermite" else x
    low, high, unit = float(x.min()), float(x.max()), unit_of(x)
    if low == high:
        return Legendre(degree=0)
    if kind == "empirical":
        return Empirical.from_samples(x, *map(int, numbers))
    limits = (float(np.mean(x / unit) * unit), float(np.std(x / unit) * unit)) if "hermite" in kind else (low, high)
    basis = NAMED[kind](*limits, *map(int, numbers))
    if kind in ("piecewise", "wavelet"):
        return basis
    # Samples with k distinct values determine at most k coefficients.
    return replace(basis, degree=min(basis.degree, len(np.unique(x)) - 1))


NAMED: dict[str, Any] = {
    "legendre": Legendre,
    "hermite": Hermite,
    "log-hermite": partial(Hermite, log=True),
    "cosine": Cosine,
    "piecewise": PiecewisePolynomial,
    "wavelet": Wavelet,
    "empirical": Empirical,
}


def _logarithm(x: Array) -> Array:
    if (x <= 0).any():
        raise InputError(f"a log-normal input must be positive, but one value is {x.min()}")
    return np.log(x)


def _piecewise(fraction: Array, degree: int, intervals: int) -> Array:
    """Evaluate Legendre polynomials on each interval of [0, 1]; the outer ones go on beyond it."""
    interval = np.clip(np.floor(fraction * intervals), 0, intervals - 1).astype(np.intp)
    local = legendre.legvander(2 * (fraction * intervals - interval) - 1, degree)
    values = np.zeros((len(fraction), intervals, degree + 1))
    values[np.arange(len(fraction)), interval] = local * np.sqrt(intervals * (2 * np.arange(degree + 1) + 1))
    return values.reshape(len(fraction), intervals * (degree + 1))


def _details(degree: int) -> Array:
    """Return the combinations of polynomials on two halves that are orthogonal to those on the whole.

    Orthogonalising the polynomials of the next degrees in turn makes them unique, so that a saved
    model means the same under any LAPACK.
    """
    nodes, weights = legendre.leggauss(2 * degree + 2)
    fraction = np.concatenate([nodes + 1, nodes + 3]) / 4
    weighted = _piecewise(fraction, degree, 2).T * np.tile(weights, 2)
    basis, triangle = np.linalg.qr(weighted @ _piecewise(fraction, 2 * degree + 1, 1))
    return (basis * np.sign(np.diag(triangle)))[:, degree + 1 :]


def _check_size(size: int) -> None:
    if size > MAX_FUNCTIONS:
        raise InputError(f"a basis may have {MAX_FUNCTIONS} functions, not {size}")
