"""An HDF5 file's groups, datasets and attributes, by name."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np

from tcompress.sources.conventions import netcdf_fill
from tcompress.sources.formats.hdf5.storage import HDF5_ERRORS, record_fill, require_readable
from tcompress.sources.model import Attrs, plain_text

NON_COORDINATE = "_nc4_non_coord_"
SCALE_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")  # the attributes that tie datasets to their dimension scales


def objects(file: h5py.File) -> Iterator[tuple[str, Any]]:
    """Yield each group and dataset once, in the file's own order, following hard links only."""
    return iter(Objects.of(file).items())


class Objects(Mapping[str, Any]):
    """Groups and datasets by name. Each is opened when it is asked for, since an open one takes 5 to 15 kB."""

    def __init__(self, file: h5py.File, paths: dict[str, tuple[bytes, int]]) -> None:
        self._file, self._paths = file, paths  # each one's path as stored, and its kind
        self._last: tuple[str | None, Any] = None, None

    @classmethod
    def of(cls, file: h5py.File) -> "Objects":
        seen, paths = {h5py.h5g.get_objinfo(file["/"].id).objno}, {}
        pending = [("", b"/", h5py.h5g.GROUP)]
        while pending:
            name, path, kind = pending.pop()
            paths[name] = path, kind
            if kind != h5py.h5g.GROUP:
                continue
            group, children = h5py.h5o.open(file.id, path), []
            for link in group:
                if group.links.get_info(link).type != h5py.h5l.TYPE_HARD:
                    continue
                child = h5py.h5g.get_objinfo(group, link)
                if child.objno not in seen and child.type in (h5py.h5g.GROUP, h5py.h5g.DATASET):
                    seen.add(child.objno)
                    children.append((posixpath.join(name, plain_text(link)), posixpath.join(path, link), child.type))
            pending.extend(reversed(children))
        return cls(file, paths)

    def datasets(self) -> "Objects":
        return Objects(self._file, {name: each for name, each in self._paths.items() if each[1] == h5py.h5g.DATASET})

    def __getitem__(self, name: str) -> Any:
        if self._last[0] != name:
            path, kind = self._paths[name]
            wrap = h5py.Group if kind == h5py.h5g.GROUP else h5py.Dataset
            self._last = name, wrap(h5py.h5o.open(self._file.id, path))
        return self._last[1]

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def other_links(items: Mapping[str, Any]) -> Iterator[str]:
    """Given what `objects` yields, name the soft and external links, and the second names of objects."""
    for name, group in items.items():
        for link in group.id if isinstance(group, h5py.Group) else ():
            if (path := posixpath.join(name, plain_text(link))) not in items and not is_type(group, link):
                yield path


def is_type(group: h5py.Group, link: bytes) -> bool:
    is_hard = group.id.links.get_info(link).type == h5py.h5l.TYPE_HARD
    return is_hard and isinstance(h5py.h5o.open(group.id, link), h5py.h5t.TypeID)


def variable_name(dataset_name: str) -> str:
    """Undo netCDF's renaming of a variable that shares its name with a dimension."""
    group, name = posixpath.split(dataset_name)
    return posixpath.join(group, name.removeprefix(NON_COORDINATE))


def datasets(file: h5py.File, is_netcdf: bool) -> dict[str, h5py.Dataset]:
    """Find the dataset of each variable."""
    found = {name: item for name, item in objects(file) if isinstance(item, h5py.Dataset)}
    renamed = {variable_name(name): item for name, item in found.items() if is_netcdf and NON_COORDINATE in name}
    return {name: item for name, item in found.items() if not (is_netcdf and NON_COORDINATE in name)} | renamed


def plain_attrs(item: Any) -> Attrs:
    """Read the attributes that are numbers or text. The skeleton holds these and all the others."""
    attrs = {}
    for name in item.attrs:
        if name in SCALE_LINKS:
            continue
        try:
            require_readable(item.attrs.get_id(name).get_type())
            value = plain_value(item.attrs[name])
        except HDF5_ERRORS:  # a type that h5py cannot convert
            continue
        if value is not None:
            attrs[as_text(name)] = value
    return attrs


def lagging_fill(dataset: h5py.Dataset, dtype: np.dtype, attrs: Attrs) -> Any:
    """Return what netCDF gives past a dataset's end: its own fill value, even where HDF5 was told of none."""
    return record_fill(dataset) if dtype.kind == "V" else netcdf_fill(dtype, attrs)


def as_text(value: str | bytes) -> str:
    return plain_text(value.encode(errors="surrogateescape") if isinstance(value, str) else bytes(value))


def plain_value(value: Any) -> Any:
    if isinstance(value, h5py.Empty):
        return "" if value.dtype.kind in "SO" else plain_value(np.empty(0, value.dtype))
    array = np.asarray(value)
    if array.dtype.kind in "biufc" and array.dtype.char not in "gG":
        array = array.astype(array.dtype.str[1:])
        return array.reshape(())[()] if array.size == 1 else array
    if all(isinstance(item, str | bytes) for item in array.flat):
        texts = [as_text(item) for item in array.flat]
        return texts[0] if len(texts) == 1 else texts
    return None
