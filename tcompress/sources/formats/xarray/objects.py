"""xarray's datasets as a source."""

import posixpath
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray import conventions

from tcompress.base.arrays import storable
from tcompress.errors import InputError
from tcompress.sources.conventions import unpacked_attrs
from tcompress.sources.model import Source, SourceVariable


class Lazy:
    """A variable that is read a box at a time."""

    def __init__(self, variable: xr.Variable) -> None:
        self.variable, self.shape, self.dtype = variable, variable.shape, storable(variable.dtype)

    def __getitem__(self, box: Any) -> np.ndarray:
        return np.asarray(self.variable[box].values, self.dtype)


def source_of(groups: Mapping[str, xr.Dataset], path: Path, format: str, lazy: type[Lazy] = Lazy) -> Source:
    """Describe the values that xarray shows, however their file had packed them. The root group is ""."""
    source = Source(path, format, {}, np.empty(0))
    for group, dataset in groups.items():
        variables, source.groups[group] = _encoded(dataset)
        for name, variable in variables.items():
            # A backend that knows no groups may give paths as names.
            if (full := posixpath.join(group, str(name).strip("/"))) in source.variables:
                raise InputError(f"two variables would be named {full}")
            described = _described(full, variable, dataset.variables[name], lazy)
            source.variables[described.name] = replace(described, is_scale=name in dataset.coords)
    return source


def _encoded(dataset: xr.Dataset) -> tuple[dict[str, xr.Variable], dict[str, Any]]:
    """Apply the CF conventions to times and coordinates. Numbers stay as they are, and lazy."""
    if odd := [name for name, each in dataset.variables.items() if not isinstance(each.dtype, np.dtype)]:
        raise InputError(f"{odd[0]} is of pandas' type {dataset[odd[0]].dtype}: convert it to one of NumPy's")
    variables, attrs = conventions.encode_dataset_coordinates(dataset)
    for variable in variables.values():  # `decode_coords="all"` has moved these out of the attributes
        links = [key for key in conventions.CF_RELATED_DATA if key in variable.encoding]
        variable.attrs |= {key: variable.encoding.pop(key) for key in links}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about encodings that round, and none of those is kept
        others = {name: _unrounded(each) for name, each in variables.items() if each.dtype.kind not in "biufc"}
        return variables | conventions.cf_encoder(others, attrs)[0], attrs


def _unrounded(variable: xr.Variable) -> xr.Variable:
    """Load times or text. They keep their units and stored type only if those give the same values back."""
    loaded = variable.compute()
    with suppress(KeyError, OverflowError, ValueError):
        if conventions.decode_cf_variable("", conventions.encode_cf_variable(loaded)).equals(loaded):
            return loaded
    loaded.encoding = {key: value for key, value in loaded.encoding.items() if key == "calendar"}
    return loaded


def _described(name: str, variable: xr.Variable, original: xr.Variable, lazy: type[Lazy]) -> SourceVariable:
    attrs, encoding, pinned = dict(variable.attrs), variable.encoding, ""
    if original.dtype.kind in "mMO" and variable.dtype.kind in "iuf":
        pinned = "time"
    elif variable.dtype.kind == "f":
        stored = np.dtype(encoding.get("dtype", variable.dtype))
        if packing := {key: encoding[key] for key in ("scale_factor", "add_offset") if key in encoding}:
            attrs = unpacked_attrs(attrs | packing, stored)
        elif stored.kind in "iu":
            pinned = "integers"
    values: Any = lazy(variable) if variable.dtype.kind in "biufc" else _text(name, variable.values)
    grain = tuple(max(lengths) for lengths in variable.chunks or ())
    return SourceVariable(name, values, tuple(map(str, variable.dims)), attrs, grain or None, pinned=pinned)


def _text(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "SU" or not values.itemsize:
        kinds = [kind for kind in (str, bytes) if all(isinstance(item, kind) for item in values.flat)]
        if not kinds:
            found = ", ".join(sorted({type(item).__name__ for item in values.flat}))
            raise InputError(f"{name} holds objects ({found}) that are not all text or all times: convert it")
        values = np.array(values.tolist(), kinds[0]).reshape(values.shape)
    # xarray would read single bytes back as the characters of longer strings.
    return values.astype("S2") if values.dtype == "S1" else values
