"""The bytes between the members of a record. They may be uninitialised memory, so only a restored file gets them."""

import posixpath
from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.sources.model import SourceVariable

PREFIX = "_padding_"  # of such a variable's name, before its offset


def is_padding(variable: SourceVariable) -> bool:
    group, name = posixpath.split(variable.name)
    return bool(group) and name.startswith(PREFIX) and variable.values.dtype.kind == "S"


@dataclass(frozen=True)
class LeftOut:
    """The slot of a variable that a new file does not get."""

    shape: Shape
    dtype: np.dtype
    grain = None

    @classmethod
    def of(cls, variable: SourceVariable) -> "LeftOut":
        return cls(variable.values.shape, variable.values.dtype)

    def write(self, box: Box, values: Array) -> None:
        pass
