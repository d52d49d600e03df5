"""A variable of a filtered file, described by its dataset's filter and its attribute `tcompress`."""

import math
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from tcompress.base.arrays import storable
from tcompress.base.boxes import Box
from tcompress.container.format.entry import Entry
from tcompress.container.format.loss import Loss
from tcompress.container.format.metadata import Summary
from tcompress.filters import sealed
from tcompress.sources.conventions import missing_of
from tcompress.sources.formats.hdf5.members import CompoundMember
from tcompress.sources.model import SourceVariable
from tcompress.spec.attributes import numbers, packing_of
from tcompress.spec.bounds import Bounds

LOSSLESS = Bounds(lossless=True)


class FilteredVariable:
    """An `ArchivedVariable` of a filtered file, whether or not it has the filter itself."""

    coords: str | tuple[str, ...] | None = None
    lost: tuple[Box, ...] = ()
    lacking: tuple[str, ...] = ()
    points = None

    def __init__(self, variable: SourceVariable, dataset: h5py.Dataset, member: CompoundMember | None = None) -> None:
        self.variable, self.name, self.dims = variable, variable.name, variable.dims
        self.shape = variable.values.shape
        self.dtype = storable(variable.values.dtype)
        self.nbytes = variable.nbytes
        described = None if member else sealed.describe(dataset)  # the filter keeps every bit of records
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
        share = math.prod(member.shape) * member.dtype.itemsize / dataset.id.get_type().get_size() if member else 1
        sizes = self.nbytes, round(share * dataset.id.get_storage_size())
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

    def coarser_tiers(self) -> tuple[()]:
        return ()

    def entries(self, selection: Any = None) -> list[Entry]:
        return []
