"""Writes a Dataset, DataArray or DataTree to a .tcz file."""

import posixpath
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import xarray as xr
from xarray import conventions

from tcompress.container.read.locations import local_path
from tcompress.errors import InputError
from tcompress.files.encode import accepted_plans
from tcompress.files.inputs import Inputs
from tcompress.files.keywords import EncodingKeywords
from tcompress.files.plan import Planner, work_of
from tcompress.files.summary import FileSummary, summarize_file
from tcompress.files.write import write_tcz
from tcompress.plugins.xarray.lazy import Lazy, OnCluster
from tcompress.sources.conventions import unpacked_attrs
from tcompress.sources.model import Source, SourceVariable
from tcompress.sources.output import PathLike, new_file
from tcompress.spec.keywords import check_names, shows_keywords


@shows_keywords
def write(
    data: xr.Dataset | xr.DataArray | xr.DataTree,
    path: PathLike,
    *,
    overwrite: bool = False,
    **keywords: Unpack[EncodingKeywords],
) -> FileSummary:
    """Compress the fields, and keep all else exactly, as `tcompress.encode_file` does.

    The bounds hold against the values that xarray shows, however their source had packed them.
    Dask arrays are encoded on the current `distributed` cluster, if there is one.

    Args:
        data: What to store.
        path: The .tcz file.
        overwrite: Replace the file if it exists.
    """
    check_names(keywords, EncodingKeywords)
    path = local_path(path)
    source, work = Source(path, "xarray", {}, np.empty(0)), work_of(keywords)
    for group, dataset in _groups(data):
        variables, source.groups[group] = _encoded(dataset)
        for name, variable in variables.items():
            described = _described(posixpath.join(group, name), variable, dataset.variables[name])
            source.variables[described.name] = replace(described, is_scale=name in dataset.coords)
    if any(each.grain for each in source.variables.values()):
        work = replace(work, cluster=OnCluster.current())
    inputs = Inputs([], source, {}, None, None, [])
    with new_file(path, overwrite) as draft:
        planner = Planner(inputs, work, keywords)
        write_tcz(draft, inputs, plans := accepted_plans(planner), work)
    return replace(summarize_file(path), notes=planner.notes(plans))


def _groups(data: Any) -> Iterator[tuple[str, xr.Dataset]]:
    if isinstance(data, xr.DataTree):
        for path, node in data.subtree_with_keys:
            yield "" if path == "." else path, node.to_dataset(inherit=node is data)
    elif isinstance(data, xr.DataArray):
        is_named = data.name is not None and data.name not in data.coords
        yield "", data.to_dataset(name=data.name if is_named else "__xarray_dataarray_variable__")
    elif isinstance(data, xr.Dataset):
        yield "", data
    else:
        raise InputError(f"write takes a Dataset, a DataArray or a DataTree, not a {type(data).__name__}")


def _encoded(dataset: xr.Dataset) -> tuple[dict[str, xr.Variable], dict[str, Any]]:
    """Apply the CF conventions to times and coordinates. Numbers stay as they are, and lazy."""
    if odd := [name for name in dataset.variables if not isinstance(name, str) or not name or "/" in name]:
        raise InputError(f"a variable's name must be text with no slash, not {odd[0]!r}")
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


def _described(name: str, variable: xr.Variable, original: xr.Variable) -> SourceVariable:
    attrs, encoding, pinned = dict(variable.attrs), variable.encoding, ""
    if original.dtype.kind in "mMO" and variable.dtype.kind in "iuf":
        pinned = "time"
    elif variable.dtype.kind == "f":
        stored = np.dtype(encoding.get("dtype", variable.dtype))
        if packing := {key: encoding[key] for key in ("scale_factor", "add_offset") if key in encoding}:
            attrs = unpacked_attrs(attrs | packing, stored)
        elif stored.kind in "iu":
            pinned = "integers"
    values: Any = Lazy(variable) if variable.dtype.kind in "biufc" else _text(name, variable.values)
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
