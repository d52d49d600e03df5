"""Reading a file whose fields go through the tcompress filter, as if it were a .tcz file."""

import math
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np

from tcompress.base.arrays import storable
from tcompress.container.format.loss import ATTRIBUTE, Loss
from tcompress.container.format.metadata import Summary
from tcompress.errors import InputError
from tcompress.files.losses import marks_of
from tcompress.files.views import View
from tcompress.files.work import Work
from tcompress.filters import sealed
from tcompress.sources.conventions import missing_of
from tcompress.sources.detect import open_source
from tcompress.sources.export import chunks_for
from tcompress.sources.hdf5.objects import datasets
from tcompress.sources.hdf5.refill import ChunkedSlot
from tcompress.sources.hdf5.rewrite import rewrite, with_tail_of, without_filters
from tcompress.sources.hdf5.storage import hdf5_errors
from tcompress.sources.marks import mark_hdf5
from tcompress.sources.model import SourceVariable
from tcompress.sources.tiles import blocks, copy
from tcompress.spec.attributes import numbers, packing_of
from tcompress.spec.bounds import Bounds

LOSSLESS = Bounds(lossless=True)


class FilteredVariable:
    """A variable of a filtered file, with as much of `tcompress.Variable` as the file commands use."""

    lost, points = (), None

    def __init__(self, variable: SourceVariable, dataset: h5py.Dataset) -> None:
        self.variable, self.name, self.dims = variable, variable.name, variable.dims
        self.shape = variable.values.shape
        self.dtype = storable(variable.values.dtype)
        self.nbytes = variable.nbytes
        described = sealed.describe(dataset)
        self.is_filtered, self.attrs, self.packing = described is not None, variable.attrs, packing_of(variable.attrs)
        loss = sealed.loss_of(dataset, self.attrs)
        self.loss: Loss = loss if described and loss else Loss(LOSSLESS, 0.0, 0.0, 0.0).after(loss)
        self.bounds = self.loss.bounds or LOSSLESS
        noted = described or {}
        self.missing, self.sentinels = missing_of(variable), tuple(numbers(noted, "sentinels").tolist())
        if "missing" in noted:
            self.missing = replace(self.missing, values=tuple(numbers(noted, "missing").tolist()))
        self.chunk_shape = variable.grain or (1,) * len(self.shape)
        self.notes = {"deflate": noted["deflate"] if noted.get("deflate") in range(10) else variable.deflate}
        self.notes |= {} if self.is_filtered else {"exact": "not filtered"}
        errors = self.loss.max_error, self.loss.rms_error
        chunks = dataset.id.get_num_chunks() if dataset.chunks else 1
        sizes = self.nbytes, dataset.id.get_storage_size()
        kept = self.sentinels, bool(noted.get("keep_zeros"))
        low, high = [*numbers(noted, "range").tolist(), math.nan, math.nan][:2]
        models = tuple(map(str, noted["models"])) if isinstance(noted.get("models"), list) else ()
        summary = Summary(self.name, *sizes, self.bounds, *errors, 0, low, high, models, chunks, *kept)
        self.summary = replace(summary, mean_error=self.loss.mean_error)

    def __getitem__(self, key: tuple[slice | int, ...]) -> Any:
        picks = [range(length)[index] for index, length in zip(key, self.shape)]
        spans = [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
        box = tuple(
            slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) if span else slice(0, 0) for span in spans
        )
        steps = tuple(slice(None, None, pick.step) if isinstance(pick, range) else 0 for pick in picks)
        return np.asarray(self.variable.values[box])[steps]


class FilteredFile(Mapping[str, Any]):
    """A filtered file, with as much of `tcompress.File` as the file commands use."""

    def __init__(self, path: Path, work: Work, or_marked: bool = False) -> None:
        self.path, self.work, self.source = path, work, open_source(path)
        self.nbytes = path.stat().st_size
        self.notes: dict[str, Any] = {}
        self.groups = dict(self.source.groups)
        self.attrs = self.groups.pop("")
        with hdf5_errors(f"cannot read {path}"), h5py.File(path, "r") as file:
            found = datasets(file, self.source.format != "HDF5")
            self._variables = {
                name: FilteredVariable(each, found[name]) for name, each in self.source.variables.items()
            }
        if not any(each.is_filtered or (or_marked and ATTRIBUTE in each.attrs) for each in self._variables.values()):
            raise InputError(f"{path} has no variable that was compressed by tcompress")

    def __getitem__(self, name: str) -> FilteredVariable:
        return self._variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.release()

    def check(self) -> list[str]:
        """Read every variable, which checks the checksum of each filtered chunk."""
        faults = []
        for variable in self.source.variables.values():
            try:
                for box in blocks(variable.values, variable.grain, self.work.space()):
                    variable.values[box.slices]
            except InputError as error:
                faults.append(str(error))
        return faults

    def write_plain(self, path: Path) -> None:
        """Write the same file without the filter."""
        filtered = {name: each for name, each in self.items() if each.is_filtered}
        is_netcdf = self.source.format != "HDF5"
        with h5py.File(self.path, "r") as source:
            found = datasets(source, is_netcdf)
            storage = {found[name].id: plain_storage(found[name], each) for name, each in filtered.items()}
            rewrite(source, path, storage, omit=ATTRIBUTE)
        advance = self.work.stage("decode", sum(each.nbytes for each in filtered.values()))
        with (
            hdf5_errors(f"cannot write {path.name}"),
            with_tail_of(self.path, path),
            h5py.File(path, "r+", rdcc_nbytes=0) as target,
            ThreadPoolExecutor(self.work.workers) as pool,
        ):
            found = datasets(target, is_netcdf)
            for name, each in filtered.items():
                slot = ChunkedSlot(found[name], np.dtype(found[name].dtype.str), pool, is_new=True)
                part = View(each, tuple(map(range, slot.shape)))
                copy(part, part.grain, slot, self.work.space(path.parent), advance)
        mark_hdf5(path, self.source.format, marks_of(self, filtered))


def remove_filter(path: Path, work: Work) -> None:
    """Make a restored file readable without the plugin, if its source was a filtered one."""
    with hdf5_errors(f"cannot read {path.name}"), h5py.File(path, "r") as restored:
        if not any(map(sealed.describe, datasets(restored, False).values())):
            return
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with FilteredFile(path, replace(work, progress=None)) as file:
            file.write_plain(Path(folder, path.name))
        Path(folder, path.name).replace(path)


def plain_storage(dataset: h5py.Dataset, stored: FilteredVariable) -> Any:
    properties = without_filters(dataset, chunks_for(stored.variable, growable=True) or ())
    if level := stored.notes["deflate"]:
        properties.set_shuffle()
        properties.set_deflate(level)
    return properties
