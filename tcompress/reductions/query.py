"""The arguments that all reductions share, checked once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from tcompress.base.arguments import lengths
from tcompress.base.arrays import NUMERIC, Array
from tcompress.container.read.selection import Indexer
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.reductions.groupings import Grouping

Axes = int | str | Sequence[int | str] | None
Weights = Mapping[int | str, Any] | None


@dataclass(frozen=True)
class Query:
    variable: StoredVariable
    key: tuple[int | slice, ...]  # one for each axis
    indexer: Indexer  # the cells that `key` selects
    groupings: list[Grouping]
    dropped: tuple[int, ...]  # the axes that the result does not have
    dtype: Any = None

    @classmethod
    def of(
        cls,
        variable: Any,
        axis: Axes = None,
        box: Any = None,
        weights: Weights = None,
        signed: bool = False,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: None = None,
    ) -> "Query":
        """The last three keywords are those that `np.mean(variable)` and the like pass on."""
        if variable.dtype not in NUMERIC:
            raise InputError(f"{variable.name!r} holds {variable.dtype}, not numbers")
        if out is not None:
            raise InputError("a stored variable's reductions take no out=")
        listed = range(variable.ndim) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
        summed, key = axis_numbers(variable, listed), _key(variable, box)
        indexer, vectors = Indexer(key, variable.shape), _weights(variable, weights, signed)
        groupings = [
            Grouping(range(len(chosen)), int(n not in summed), 1, vectors[n][chosen] if n in vectors else None)
            for n, chosen in enumerate(indexer.axes)
        ]
        picked = (n for n, index in enumerate(key) if not isinstance(index, slice))
        return cls(variable, key, indexer, groupings, tuple({*picked, *(() if keepdims else summed)}), dtype)

    def one_per_axis(self, name: str, given: Any) -> tuple[int, ...]:
        """Check a positive number for each axis of the result."""
        numbers, rank = lengths(name, given), len(self.groupings) - len(self.dropped)
        if len(numbers) != rank or min(numbers, default=1) < 1:
            raise InputError(f"{name} must be {rank} positive numbers, one for each axis, not {given!r}")
        return numbers

    def regrouped(self, change: Callable[[Grouping], Grouping]) -> "Query":
        """Change the grouping of each axis of the result, in order."""
        groupings = [
            grouping if axis in self.dropped else change(grouping) for axis, grouping in enumerate(self.groupings)
        ]
        return replace(self, groupings=groupings)

    def shaped(self, result: Array) -> Any:
        return np.asarray(result, self.dtype).squeeze(self.dropped)[()]


def axis_numbers(variable: StoredVariable, axes: Any) -> list[int]:
    """Return the numbers of axes that are given by number or by name."""
    numbers, dims, rank = [], variable.dims or (), variable.ndim
    for axis in axes:
        if isinstance(axis, str) and axis in dims:
            numbers.append(dims.index(axis))
        elif isinstance(axis, Integral) and -rank <= int(axis) < rank:
            numbers.append(int(axis) % rank)
        else:
            raise InputError(f"{variable.name!r} has no axis {axis!r}; it has {', '.join(dims) or rank}")
    if len(set(numbers)) < len(numbers):
        raise InputError(f"an axis is named twice in {list(axes)}")
    return numbers


def _key(variable: StoredVariable, box: Any) -> tuple[Any, ...]:
    if isinstance(box, Mapping):
        picks = dict(zip(axis_numbers(variable, box), box.values()))
        box = tuple(picks.get(axis, slice(None)) for axis in range(variable.ndim))
    key = [] if box is None else list(box) if isinstance(box, tuple) else [box]
    place = next((n for n, index in enumerate(key) if index is Ellipsis), len(key))
    del key[place : place + 1]
    key[place:place] = [slice(None)] * (variable.ndim - len(key))
    for index in key:
        if not (isinstance(index, Integral) or (isinstance(index, slice) and (index.step or 1) > 0)):
            raise InputError(f"a box is made of integers and ascending slices, not {index!r}")
    return tuple(key)


def _weights(variable: StoredVariable, weights: Weights, signed: bool) -> dict[int, Array]:
    if weights is None:
        return {}
    if not isinstance(weights, Mapping):
        raise InputError("weights must map each axis to its own, as in weights={'lat': np.cos(latitude)}")
    vectors = {}
    for axis, (name, given) in zip(axis_numbers(variable, weights), weights.items()):
        vector = np.asarray(given)
        if vector.dtype.kind not in "biuf" or vector.shape != (variable.shape[axis],):
            raise InputError(
                f"the weights of axis {name!r} must be {variable.shape[axis]} real numbers, one for each of "
                f"its indices, not {vector.dtype} of shape {vector.shape}"
            )
        if np.ma.is_masked(given) or not np.isfinite(vector).all() or not (signed or (vector >= 0).all()):
            raise InputError(f"the weights of axis {name!r} must be finite{'' if signed else ', and not negative'}")
        vectors[axis] = vector.astype(float)
    return vectors
