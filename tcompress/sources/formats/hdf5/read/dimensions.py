"""The dimensions of an HDF5 file's datasets: dimension scales, and what netCDF-4 builds on them."""

import posixpath
from collections.abc import Mapping

import h5py
import numpy as np

from tcompress.base.boxes import Shape
from tcompress.sources.formats.hdf5.storage import HDF5_ERRORS
from tcompress.sources.model import Attrs, unnamed_dim

BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
NETCDF_MARKS = {"_NCProperties", "_nc3_strict"}
BOOKKEEPING = {"DIMENSION_LABELS", "_Netcdf4Dimid", "_Netcdf4Coordinates", *NETCDF_MARKS}
SCALE_BOOKKEEPING = {"CLASS", "NAME"}


class Dimensions:
    """A dimension goes by the path of its scale."""

    def __init__(self, datasets: Mapping[str, h5py.Dataset], attrs: Mapping[str, Attrs]) -> None:
        self._datasets, self._attrs = datasets, attrs
        self.scales = {
            name: dataset
            for name, dataset in datasets.items()
            if str(attrs[name].get("CLASS")) == "DIMENSION_SCALE" and dataset.shape
        }
        self._by_object = {dataset.id: name for name, dataset in self.scales.items()}
        self._by_number = {
            int(attrs[name]["_Netcdf4Dimid"]): name for name in self.scales if "_Netcdf4Dimid" in attrs[name]
        }
        bare = {name for name in self.scales if str(attrs[name].get("NAME")).startswith(BARE_DIMENSION)}
        self.is_netcdf = bool(self._by_number or bare or attrs[""].keys() & NETCDF_MARKS)
        # For each dataset that is a variable, the scale of each axis, or "" where it has none.
        self.axes = {name: self._scales_of(name) for name in datasets if name not in bare}
        # netCDF lets variables lag behind on an unlimited dimension, whose length is that of the longest.
        self.unlimited = {
            name: 0 for name, scale in self.scales.items() if self.is_netcdf and scale.maxshape[0] is None
        }
        for name, scales in self.axes.items():
            for scale, length in zip(scales, datasets[name].shape or ()):
                if scale in self.unlimited:
                    self.unlimited[scale] = max(length, self.unlimited[scale])

    def _scales_of(self, name: str) -> list[str]:
        dataset = self._datasets[name]
        rank = len(dataset.shape or ())
        numbers = np.ravel(self._attrs[name].get("_Netcdf4Coordinates", ()))
        if numbers.size == rank and all(number in self._by_number for number in numbers):
            return [self._by_number[number] for number in numbers]
        if name in self.scales and rank == 1:
            return [name]
        try:
            attached = dataset.attrs.get("DIMENSION_LIST", ())
            found = [h5py.h5r.dereference(refs[0], dataset.id) if len(refs) else None for refs in attached]
        except HDF5_ERRORS:  # a scale that was deleted
            found = []
        return [self._by_object.get(scale, "") for scale in found] if len(found) == rank else [""] * rank

    def of_root(self) -> dict[str, int]:
        """Return the lengths of netCDF's dimensions in the root group, in order."""
        if not self.is_netcdf:
            return {}
        names = [self._by_number[number] for number in sorted(self._by_number)] or self.scales
        return {name: self.unlimited.get(name, len(self.scales[name])) for name in names if "/" not in name}

    def shape(self, name: str) -> Shape:
        """Return a variable's shape, which may be greater than its dataset's."""
        lengths = zip(self.axes[name], self._datasets[name].shape)
        return tuple(self.unlimited.get(scale, length) for scale, length in lengths)

    def names(self, name: str) -> tuple[str, ...] | None:
        """Name a variable's axes after their scales, or else their labels."""
        shape = self._datasets[name].shape
        labels = dict(enumerate(np.ravel(self._attrs[name].get("DIMENSION_LABELS", ())).tolist()))
        dims = []
        for axis, (scale, length) in enumerate(zip(self.axes[name], shape)):
            fits = scale and (self.is_netcdf or self.scales[scale].shape == (length,))
            dims.append(posixpath.basename(scale) if fits else str(labels.get(axis, "")))
        return tuple(dim or unnamed_dim(axis, shape[axis]) for axis, dim in enumerate(dims)) if any(dims) else None

    def visible_attrs(self, name: str) -> Attrs:
        hidden = BOOKKEEPING | SCALE_BOOKKEEPING if name in self.scales else BOOKKEEPING
        return {key: value for key, value in self._attrs[name].items() if key not in hidden}
