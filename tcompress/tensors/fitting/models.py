"""Fitted functions: what they answer, and their files."""

import json
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, real_array, unit_of
from tcompress.tensors.decompositions.cp import Canonical
from tcompress.tensors.decompositions.train import TensorTrain, right_orthogonal
from tcompress.tensors.fitting import mixtures, moments
from tcompress.tensors.fitting.bases import Basis
from tcompress.tensors.fitting.mixtures import GaussianMixture
from tcompress.tensors.fitting.moments import SobolIndices
from tcompress.tensors.fitting.routing import Router
from tcompress.tensors.fitting.shared.chain import Chain

FILE_VERSION = 1
# Points are evaluated this many at a time, to keep their basis functions in the cache.
BLOCK = 2048
ROUNDING = 1e-14  # a deviation below this share of the mean is none
MOST_OUTSIDE = 0.01  # the probability, under a mixture, with which an input may leave its basis's range unremarked
Value = TypeVar("Value", float, Array)


class _Function(ABC):
    def __call__(self, points: ArrayLike) -> Array:
        """Return the function's value at each point.

        Args:
            points: An array of shape (..., inputs). A point that is not finite gives NaN.
        """
        array = real_array(points, "points")
        if self.inputs == 1 and array.ndim < 2:
            array = array[..., None]
        if array.shape[-1:] != (self.inputs,):
            raise InputError(f"points must have shape (..., {self.inputs}), not {array.shape}")
        flat = array.reshape(-1, self.inputs)
        values, known = np.full((len(flat), *self.shape), np.nan), np.flatnonzero(np.isfinite(flat).all(axis=1))
        for start in range(0, len(known), BLOCK):
            rows = known[start : start + BLOCK]
            values[rows] = self._evaluate(flat[rows])
        return values.reshape((*array.shape[:-1], *self.shape))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a `.npz` archive of plain arrays, which `load` reads.

        Args:
            path: The file to write. One that exists is replaced.
        """
        arrays: list[Array] = []
        header = json.dumps({"version": FILE_VERSION, **self._describe(arrays)}, default=np.generic.item)
        with Path(path).open("wb") as file:
            np.savez_compressed(file, *arrays, header=header)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the function's value at one point."""
        return ()

    @property
    @abstractmethod
    def inputs(self) -> int: ...

    @abstractmethod
    def _evaluate(self, points: Array) -> Array: ...

    @abstractmethod
    def _describe(self, arrays: list[Array]) -> dict[str, Any]:
        """Append the arrays to save, and return what `load` needs to take them back in order."""


class _OnBases(_Function, Generic[Value]):
    """A function that is a sum of products of its bases' functions, and so has moments."""

    bases: tuple[Basis, ...]

    @property
    def inputs(self) -> int:
        return len(self.bases)

    def mean(self, distribution: GaussianMixture | None = None) -> Value:
        """Return the mean of the function's value.

        Args:
            distribution: That of the inputs. By default they are independent, each distributed as its basis assumes.
        """
        return self._moments(distribution)[0]

    def variance(self, distribution: GaussianMixture | None = None) -> Value:
        """Return the variance of the function's value.

        Args:
            distribution: That of the inputs. By default they are independent, each distributed as its basis assumes.
        """
        return self._moments(distribution)[1]

    def sobol(self) -> SobolIndices:
        """Return the first-order and total Sobol indices, for independent inputs distributed as the bases assume.

        For a field, each input has a field of them.
        """
        field = self._as_field()
        found, modes = moments.variances(field.cores, field._means), field.modes / unit_of(field.modes)
        whole, places = _by_cell(found.whole, modes), np.argsort(field.order)
        whole = np.where(whole > 0, whole, np.nan)
        return SobolIndices(*(np.array([_by_cell(own[place], modes) / whole for place in places]) for own in found[1:]))

    def _moments(self, distribution: GaussianMixture | None) -> tuple[Any, Any]:
        field = self._as_field()
        if distribution is None:
            means, covariances = (
                moments.mean(field.cores, field._means),
                moments.variances(field.cores, field._means).whole,
            )
        else:
            self._check(distribution)
            means, covariances = mixtures.moments(distribution, field._scores)
        with np.errstate(over="ignore"):
            pair = (
                field.offset + np.tensordot(means, field.modes, 1),
                _by_cell(covariances, field.modes) + 0 * field.offset,
            )
        return pair if self.shape else (float(pair[0]), float(pair[1]))

    def _check(self, distribution: GaussianMixture) -> None:
        if not isinstance(distribution, GaussianMixture) or distribution.inputs != self.inputs:
            raise InputError(f"distribution must be a GaussianMixture of {self.inputs} inputs")
        for axis, basis in enumerate(self.bases):
            if (share := mixtures.share_outside(distribution, axis, *basis.limits)) > MOST_OUTSIDE:
                warnings.warn(
                    f"input {axis} lies outside its basis's range in {share:.0%} of the cases, so the result rests on "
                    "extrapolation; fit the model on samples of the same distribution",
                    stacklevel=4,
                )

    def _described_bases(self) -> list[Any]:
        return [[type(basis).__name__, asdict(basis)] for basis in self.bases]  # type: ignore[call-overload]

    @abstractmethod
    def _as_field(self) -> "FieldModel": ...


def _by_cell(covariances: Array, modes: Array) -> Array:
    """Return each cell's variance, from the covariances of the modes' weights."""
    return np.maximum((np.tensordot(covariances, modes, 1) * modes).sum(axis=0), 0)


@dataclass(frozen=True, eq=False)
class Model(_OnBases[float]):
    """A fitted function: f(x) = Σ tensor[i, j, ...] · bases[0](x₀)[i] · bases[1](x₁)[j] · ...

    Args:
        bases: The basis of each input.
        tensor: The coefficients, with one axis for each input.
    """

    bases: tuple[Basis, ...]
    tensor: TensorTrain | Canonical

    def __post_init__(self) -> None:
        if self.tensor.shape != tuple(basis.size for basis in self.bases):
            raise InputError(f"a tensor of shape {self.tensor.shape} does not match the bases")

    @property
    def ranks(self) -> tuple[int, ...]:
        """The rank of each bond of a train, or the one rank of a canonical tensor."""
        return self.tensor.ranks

    def _as_field(self) -> "FieldModel":
        """Take the mean off and make the rest a train of norm 1, so that its size costs the variances no digits."""
        train = self.tensor.as_train() if isinstance(self.tensor, Canonical) else self.tensor
        mean = moments.mean(train.cores, [basis.means for basis in self.bases])[0]
        one, *ones = (basis.means.reshape(1, -1, 1) for basis in self.bases)
        first, *others = right_orthogonal((train + TensorTrain((-mean * one, *ones))).cores)
        norm = math.hypot(*first.ravel())
        cores = (first / (norm or 1.0), *others)
        norm *= norm > ROUNDING * abs(mean)
        return FieldModel(self.bases, tuple(range(self.inputs)), cores, np.array([norm]), np.array(mean))

    def _evaluate(self, points: Array) -> Array:
        return self.tensor.contract([basis(x) for basis, x in zip(self.bases, points.T)])

    def _describe(self, arrays: list[Array]) -> dict[str, Any]:
        arrays.extend(self.tensor.factors if isinstance(self.tensor, Canonical) else self.tensor.cores)
        return {"format": "cp" if isinstance(self.tensor, Canonical) else "tt", "bases": self._described_bases()}


@dataclass(frozen=True, eq=False)
class FieldModel(_OnBases[Array]):
    """A fitted function whose value is an array: f(x) = offset + Σ modes[m] · (G₀ G₁ ...)[m].

    The matrix Gₖ is Σ cores[k][:, i, :] · bases[a](xₐ)[i], for the input a = order[k].

    Args:
        bases: The basis of each input.
        order: The input of each core.
        cores: Of shape (rank before, basis size, rank after). The first rank is the number of modes, and the last is 1.
        modes: Of shape (modes, *shape).
        offset: The mean of the fitted fields, with NaN in the cells that have no value.
    """

    bases: tuple[Basis, ...]
    order: tuple[int, ...]
    cores: tuple[Array, ...]
    modes: Array
    offset: Array

    def __post_init__(self) -> None:
        if sorted(self.order) != list(range(self.inputs)) or self.modes.shape[1:] != self.offset.shape:
            raise InputError("order must list each input once, and each mode must have the offset's shape")
        if TensorTrain(tuple(self._chain.cores)).shape[1:] != tuple(self.bases[axis].size for axis in self.order):
            raise InputError(f"cores of shapes {[core.shape for core in self.cores]} do not match the bases")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the function's value at one point."""
        return self.offset.shape

    @property
    def ranks(self) -> tuple[int, ...]:
        """The number of modes, and then the rank of each bond."""
        return tuple(map(len, self.cores))

    @property
    def _chain(self) -> Chain:
        return Chain(self.order, [np.eye(len(self.modes))[None], *self.cores])

    @property
    def _means(self) -> Sequence[Array]:
        return [self.bases[axis].means for axis in self.order]

    def _as_field(self) -> "FieldModel":
        return self

    def _scores(self, points: Array) -> Array:
        """Return the weight of each mode, as [point, mode]."""
        return self._chain([basis(x) for basis, x in zip(self.bases, points.T)])

    def _evaluate(self, points: Array) -> Array:
        values = np.tensordot(self._scores(points), self.modes, 1)
        return np.add(values, self.offset, out=values)

    def _describe(self, arrays: list[Array]) -> dict[str, Any]:
        arrays.extend([self.offset, self.modes, *self.cores])
        return {"format": "field", "bases": self._described_bases(), "order": self.order}


@dataclass(frozen=True, eq=False)
class PiecewiseModel(_Function):
    """A fitted function with one model in each region.

    Args:
        pieces: The model of each region.
        router: The labelled samples that tell in which region a point lies.
    """

    pieces: tuple[Model, ...]
    router: Router

    @property
    def inputs(self) -> int:
        return self.pieces[0].inputs

    @property
    def ranks(self) -> tuple[tuple[int, ...], ...]:
        return tuple(piece.ranks for piece in self.pieces)

    def _evaluate(self, points: Array) -> Array:
        labels, values = self.router(points), np.full(len(points), np.nan)
        for label, piece in enumerate(self.pieces):
            values[labels == label] = piece(points[labels == label])
        return values

    def _describe(self, arrays: list[Array]) -> dict[str, Any]:
        arrays.extend([self.router.points, self.router.labels])
        return {"format": "piecewise", "pieces": [piece._describe(arrays) for piece in self.pieces]}
