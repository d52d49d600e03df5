"""Fitted functions: what they answer, and their files."""

import json
import zipfile
import zlib
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import CorruptError, InputError
from tcompress.tensors.checks import Array, real_array
from tcompress.tensors.decompositions.cp import Canonical
from tcompress.tensors.decompositions.train import TensorTrain
from tcompress.tensors.fitting.bases import Basis, Cosine, Hermite, Legendre, PiecewisePolynomial, Wavelet
from tcompress.tensors.fitting.routing import Router

FILE_VERSION = 1
BASES = {kind.__name__: kind for kind in (Legendre, Hermite, Cosine, PiecewisePolynomial, Wavelet)}
# Points are evaluated this many at a time, to keep their basis functions in the cache.
BLOCK = 2048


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
        values, known = np.full(len(flat), np.nan), np.flatnonzero(np.isfinite(flat).all(axis=1))
        for start in range(0, len(known), BLOCK):
            rows = known[start : start + BLOCK]
            values[rows] = self._evaluate(flat[rows])
        return values.reshape(array.shape[:-1])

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
    @abstractmethod
    def inputs(self) -> int: ...

    @abstractmethod
    def _evaluate(self, points: Array) -> Array: ...

    @abstractmethod
    def _describe(self, arrays: list[Array]) -> dict[str, Any]:
        """Append the arrays to save, and return what `load` needs to take them back in order."""


@dataclass(frozen=True, eq=False)
class Model(_Function):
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
    def inputs(self) -> int:
        return len(self.bases)

    @property
    def ranks(self) -> tuple[int, ...]:
        """The rank of each bond of a train, or the one rank of a canonical tensor."""
        return self.tensor.ranks

    def mean(self) -> float:
        """Return the mean for independent inputs, each distributed as its basis assumes."""
        return float(self.tensor.contract([basis.means[None] for basis in self.bases])[0])

    def variance(self) -> float:
        """Return the variance under the same distribution: the energy left once the mean is taken off."""
        train = self.tensor.as_train() if isinstance(self.tensor, Canonical) else self.tensor
        first, *others = (basis.means.reshape(1, -1, 1) for basis in self.bases)
        deviation = (train + TensorTrain((-self.mean() * first, *others))).norm()
        return deviation * deviation

    def _evaluate(self, points: Array) -> Array:
        return self.tensor.contract([basis(x) for basis, x in zip(self.bases, points.T)])

    def _describe(self, arrays: list[Array]) -> dict[str, Any]:
        arrays.extend(self.tensor.factors if isinstance(self.tensor, Canonical) else self.tensor.cores)
        bases = [[type(basis).__name__, asdict(basis)] for basis in self.bases]  # type: ignore[call-overload]
        return {"format": "cp" if isinstance(self.tensor, Canonical) else "tt", "bases": bases}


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


def load(path: str | PathLike[str]) -> Model | PiecewiseModel:
    """Read a model that `save` wrote. No code in the file is run.

    Args:
        path: The `.npz` file.
    """
    with Path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].item())
            if header["version"] != FILE_VERSION:
                raise CorruptError(f"{path} is a model of version {header['version']}: upgrade tcompress")
            arrays = [archive[f"arr_{index}"] for index in range(len(archive.files) - 1)]
            if header["format"] != "piecewise":
                return _restore(header, arrays)
            router = Router(arrays.pop(0), arrays.pop(0))
            return PiecewiseModel(tuple(_restore(piece, arrays) for piece in header["pieces"]), router)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            LookupError,
            TypeError,
            ValueError,
            OSError,
            RuntimeError,
        ) as error:
            raise CorruptError(f"{path} is not a saved model, or is damaged: {error}") from error


def _restore(header: dict[str, Any], arrays: list[Array]) -> Model:
    bases = tuple(BASES[name](**fields) for name, fields in header["bases"])
    parts = tuple(arrays.pop(0) for _ in bases)
    return Model(bases, Canonical(parts) if header["format"] == "cp" else TensorTrain(parts))
