"""Writes a Dataset, DataArray or DataTree to a .tcz file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import xarray as xr

from tcompress.container.read.locations import local_path
from tcompress.errors import InputError
from tcompress.files.encode import accepted_plans
from tcompress.files.inputs import Inputs
from tcompress.files.keywords import EncodingKeywords
from tcompress.files.plan import Planner, work_of
from tcompress.files.summary import FileSummary, summarize_file
from tcompress.files.write import write_tcz
from tcompress.plugins.xarray.lazy import OnCluster
from tcompress.sources.formats.xarray.objects import source_of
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
    groups = dict(_groups(data))
    names = (name for dataset in groups.values() for name in dataset.variables)
    if odd := [name for name in names if not isinstance(name, str) or not name or "/" in name]:
        raise InputError(f"a variable's name must be text with no slash, not {odd[0]!r}")
    source, work = source_of(groups, path, "xarray"), work_of(keywords)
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
