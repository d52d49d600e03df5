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
Weights = Mapping[Any, Any] | None  # by an axis, or by a tuple of axes


@dataclass(frozen=True)
class Query:
    variable: StoredVariable
    key: tuple[int | slice, ...]  # one for each axis
    indexer: Indexer  # the cells that `key` selects
    groupings: list[Grouping]
    dropped: tuple[int, ...]  # the axes that the result does not have
    dtype: Any = None
    cell_weights: tuple[Array, ...] = ()  # those of several axes, each broadcast to the selected cells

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
        indexer, arrays = Indexer(key, variable.shape), _weights(variable, weights, signed)
        vectors = {axes[0]: array for axes, array in arrays.items() if len(axes) == 1}
        spread = tuple(_spread(array, axes, indexer) for axes, array in arrays.items() if len(axes) > 1)
        groupings = [
            Grouping(range(len(chosen)), int(n not in summed), 1, vectors[n][chosen] if n in vectors else None)
            for n, chosen in enumerate(indexer.axes)
        ]
        picked = (n for n, index in enumerate(key) if not isinstance(index, slice))
        return cls(variable, key, indexer, groupings, tuple({*picked, *(() if keepdims else summed)}), dtype, spread)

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


def _weights(variable: StoredVariable, weights: Weights, signed: bool) -> dict[tuple[int, ...], Array]:
    """Check the weights. Those of several axes may be missing, as an ocean model's cell areas are on land."""
    if weights is None:
        return {}
    if not isinstance(weights, Mapping):
        raise InputError("weights must map each axis to its own, as in weights={'lat': np.cos(latitude)}")
    arrays = {}
    for name, given in weights.items():
        axes = tuple(axis_numbers(variable, name if isinstance(name, tuple) and name else [name]))
        if axes in arrays:
            raise InputError(f"an axis is named twice in {list(weights)}")
        if len(axes) > 1 and set(own := getattr(given, "dims", None) or ()) == set(name) and tuple(own) != name:
            raise InputError(f"the weights of {name!r} have their dimensions in the order {own!r}")
        array, shape = np.asarray(given), tuple(variable.shape[axis] for axis in axes)
        if array.dtype.kind not in "biuf" or array.shape != shape:
            raise InputError(
                f"the weights of axis {name!r} must be {' x '.join(map(str, shape))} real numbers, one for each of "
                f"its indices, not {array.dtype} of shape {array.shape}"
            )
        array = np.where(np.ma.getmask(given), np.nan, array.astype(float))
        if np.any(np.isinf(array) if len(axes) > 1 else ~np.isfinite(array)) or (not signed and np.any(array < 0)):
            raise InputError(f"the weights of axis {name!r} must be finite{'' if signed else ', and not negative'}")
        arrays[axes] = array
    return arrays


def _spread(weights: Array, axes: tuple[int, ...], indexer: Indexer) -> Array:
    """Give each selected cell its weight, in no more memory than the weights take."""
    chosen = weights[np.ix_(*(indexer.axes[axis] for axis in axes))].transpose(np.argsort(axes))
    others = tuple(axis for axis in range(len(indexer.axes)) if axis not in axes)
    return np.broadcast_to(np.expand_dims(chosen, others), tuple(map(len, indexer.axes)))
