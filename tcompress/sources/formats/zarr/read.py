"""A store as a source."""

import itertools
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from tcompress.base.arrays import NUMERIC, Array
from tcompress.base.boxes import Box, Shape
from tcompress.container.format.loss import Loss
from tcompress.errors import InputError
from tcompress.sources.formats.zarr.attributes import dims_of, read_attrs, visible
from tcompress.sources.formats.zarr.bundle import Bundle
from tcompress.sources.formats.zarr.chunks import StoreChunking, array_of, batches, quietly
from tcompress.sources.formats.zarr.codecs import codecs_of, lossy_codecs, unknown_codecs
from tcompress.sources.formats.zarr.members import members_of
from tcompress.sources.formats.zarr.nodes import Node, nodes_of
from tcompress.sources.model import Source, SourceVariable, listing, pieces_around

MOST_LABELS = 1 << 16  # Text of any length is a variable only if it is this short, since it is read whole.
LABELS = "text of any length"


@dataclass(frozen=True)
class StoredValues:
    node: Node
    array: Any  # of the zarr library
    shape: Shape
    dtype: np.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        box = Box.of(key)
        values = np.empty(box.shape, self.dtype)
        try:
            for part in batches(box, self.array.chunks, self.shape):
                values[part.relative_to(box).key] = self.array[part.slices]
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Each codec has errors of its own.
            raise InputError(f"cannot read the store's {self.node.name}: {error}") from error
        return values


def open_store(path: Path, format: str) -> Source:
    members, source = members_of(path), Source(path, format, {}, np.empty(0))
    store, present, holes, recoded = members.store(), {}, set[str](), []
    for node in nodes_of(members):
        if not node.is_array:
            source.groups[node.path] = visible(node.attrs)
        elif reason := why_carried(node):
            source.carried[node.name] = reason
        else:
            variable = source.variables[node.name] = _variable(node, array_of(node.document, store, node.path))
            if not variable.pinned:
                present[node.path], files = StoreChunking(node.document).stored(members, node.folder)
                holes.update(files)
                recoded += [node.name] * bool(lossy_codecs(node.document, variable.values.dtype))
    if recoded:
        source.notes.append(f"the codecs of {listing(recoded, 5)} may lose digits, so decoding replaces them by zstd")
    # Folders come back with the files in them, so only empty ones need to be listed.
    names = list(members.sizes)
    full = {name for name, following in itertools.pairwise(names) if name.endswith("/") and following.startswith(name)}
    bundle = Bundle(members, [name for name in names if name not in holes and name not in full], present)
    return replace(source, bundle=bundle, pieces=pieces_around(np.empty(0), bundle.shape[0]))


def why_carried(node: Node) -> str:
    """Say why an array's files are kept as they are, if they are."""
    try:
        if unknown := unknown_codecs(node.document):
            return f"codec {unknown[0]}"
        chunking = StoreChunking(node.document)
    except Exception as error:  # It may need an extension of zarr, or a codec's library.
        return f"not readable here: {error}"
    dtype = chunking.dtype
    if "\\" in node.path:  # The library would take it for a slash.
        return "a backslash in its name"
    if dtype.kind in "OT":
        is_text = any(name == "vlen-utf8" for name, _ in codecs_of(node.document))
        return "" if is_text and math.prod(chunking.shape) <= MOST_LABELS else LABELS
    return "" if dtype.newbyteorder("=") in NUMERIC or (dtype.kind in "SUMm" and dtype.itemsize) else f"type {dtype}"


def _variable(node: Node, array: Any) -> SourceVariable:
    dims, values = dims_of(node.document, node.attrs), StoredValues(node, array, array.shape, array.dtype)
    attrs = read_attrs(node.document, node.attrs, array.dtype, array.fill_value)
    if array.dtype.kind in "OT":
        labels = np.array(values[Box.whole(array.shape).slices].tolist(), str).reshape(array.shape)
        return SourceVariable(node.name, labels, dims, attrs, pinned=LABELS)
    # Every array has a fill value, so the usual one of 0 marks nothing as missing.
    fill = (array.fill_value or None) if array.dtype.kind in "iuf" else None
    return SourceVariable(node.name, values, dims, attrs, array.chunks or None, default_fill=fill)


def loss_of(variable: SourceVariable) -> Loss | None:
    """Add what tcompress's own codec has lost, which it does not record, to what a mark says."""
    marked, values = Loss.marked(variable.attrs), variable.values
    for name, settings in codecs_of(values.node.document) if isinstance(values, StoredValues) else ():
        if name == "tcompress" and not settings.get("lossless"):
            return Loss(max_error=settings.get("abs_error") or math.nan).after(marked)
    return marked


def through_zarr(source: Source) -> Source:
    """Let the library find each array and its metadata, as any program that reads the store does."""
    store, variables = members_of(source.path).store(), dict(source.variables)
    for name, variable in variables.items():
        if isinstance(values := variable.values, StoredValues):
            with quietly():
                array = zarr.open_array(store, path=values.node.path, mode="r")
            variables[name] = replace(variable, values=StoredValues(values.node, array, array.shape, array.dtype))
    return replace(source, variables=variables)
