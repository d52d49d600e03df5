"""What the attributes of a lossy variable must say, and what they may no longer claim."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tcompress.container.format.loss import ATTRIBUTE, Loss
from tcompress.sources.model import Attrs
from tcompress.spec.attributes import numbers

# The claims of the netCDF library, CF, NCO, netCDF4-python and xbitinfo.
_DIGITS = re.compile(r"(_?Quantize\w*Significant|(number_of_)?significant_)[Dd]igits|\w+_nsd")
_BITS = re.compile(r"(_?Quantize\w*Significant|(number_of_)?significant_)[Bb]its|\w+_nsb")
_RELATIVE = re.compile(r"(quantization|lossy_compression)_maximum_relative_error")
_DECIMALS = "least_significant_digit"
# These name the algorithm of a claim, and so go when it goes.
_POINTERS = ("quantization", "lossy_compression")


@dataclass(frozen=True)
class Mark:
    loss: Loss
    relative_error: float = math.inf  # at most, of any value's own magnitude

    def outdated(self, attrs: Attrs) -> list[str]:
        """Name the attributes to remove: an older mark, and the claims of precision that the error breaks."""
        claims = {name: holds for name in attrs if (holds := self._holds(name, attrs)) is not None}
        names = [name for name, holds in claims.items() if not holds]
        if self.loss.max_error != 0 and not any(holds for name, holds in claims.items() if name != _DECIMALS):
            names += [name for name in _POINTERS if name in attrs]
        return names + [ATTRIBUTE] * (ATTRIBUTE in attrs)

    def applied(self, attrs: Attrs) -> Attrs:
        outdated = self.outdated(attrs)
        return {name: attrs[name] for name in attrs if name not in outdated} | {ATTRIBUTE: self.loss.mark(attrs)}

    def _holds(self, name: str, attrs: Attrs) -> bool | None:
        """Tell whether the error is within half of the last place that an attribute claims, if it claims one."""
        figure = next(iter(numbers(attrs, name).astype(float)), math.nan)
        with np.errstate(all="ignore"):
            if name == _DECIMALS:
                holds = self.loss.max_error <= np.power(10.0, -figure) / 2
            elif _DIGITS.fullmatch(name):
                holds = self.relative_error <= np.power(10.0, -figure) / 2
            elif _BITS.fullmatch(name):
                holds = self.relative_error <= np.power(2.0, -figure - 1) / 2
            elif _RELATIVE.fullmatch(name):
                holds = False  # It is the quantizer's own error, to which any other adds.
            else:
                return None
        return bool(holds) or self.loss.max_error == 0


def mark_hdf5(path: Path, format: str, marks: Mapping[str, Mark]) -> None:
    """Mark the named variables of an HDF5 or netCDF-4 file."""
    if not marks:
        return
    import h5py

    from tcompress.sources.hdf5.objects import datasets, plain_attrs
    from tcompress.sources.hdf5.rewrite import with_tail_of
    from tcompress.sources.hdf5.storage import hdf5_errors

    with hdf5_errors(f"cannot write {path.name}"), with_tail_of(path, path), h5py.File(path, "r+") as file:
        found = datasets(file, format != "HDF5")
        for name in filter(found.__contains__, marks):
            dataset, attrs = found[name], plain_attrs(found[name])
            for outdated in marks[name].outdated(attrs):
                del dataset.attrs[outdated]
            # The classic netCDF model allows text of fixed length only.
            dataset.attrs[ATTRIBUTE] = np.bytes_(marks[name].loss.mark(attrs))
