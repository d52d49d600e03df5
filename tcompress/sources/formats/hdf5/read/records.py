"""The members of a dataset of records, as variables."""

import math
import posixpath
import re
from dataclasses import dataclass, replace

import h5py
import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Box, Shape
from tcompress.container.format.loss import ATTRIBUTE
from tcompress.sources.access.flat import WINDOW_BYTES, FlatArray
from tcompress.sources.conventions import Reinterpreted, netcdf_default_fill
from tcompress.sources.fields.roles import SMALLEST_FIELD
from tcompress.sources.formats.hdf5.members import CompoundMember, members_of
from tcompress.sources.formats.hdf5.storage import whole_chunks
from tcompress.sources.model import Attrs, SourceVariable, unnamed_dim

# The names of what tells records apart. A table has no conventions that would say so.
_POSITION = re.compile(r"(.+_)?(pos|position|loc|location|coord|coordinate)s?_?[xyz0-3]?|[xyz]_?pos(ition)?", re.I)
_LABEL = re.compile(
    r"(.+[_ ])?(id|tag|index|idx)s?|p?id|.*(?-i:[a-z]I[Dd])s?|r?[xyz]|(?-i:t)|.*time(stamp)?s?|time_.+|date|epoch|m?jd",
    re.I,
)


def fields_among(dataset: h5py.Dataset) -> list[CompoundMember]:
    """Return all of a dataset's members if one of them may be a field, and else none."""
    members, count = members_of(dataset), math.prod(dataset.shape or (0,))
    has_field = any(each.dtype.kind in "fc" and count * math.prod(each.shape) >= SMALLEST_FIELD for each in members)
    return members if has_field else []


def member_variable(records: SourceVariable, member: CompoundMember, fill: Array, is_netcdf: bool) -> SourceVariable:
    """Describe one member, given the whole records as bytes, and the record that stands in unwritten cells."""
    stored, rank = records.values, len(records.values.shape)
    values = member.in_file(stored) if isinstance(stored, FlatArray) else MemberArray(stored, records.grain, member)
    # A compound's attributes are about all of it, and would give a member a wrong unit or scale.
    mark = {ATTRIBUTE: records.attrs[member.mark]} if member.mark in records.attrs else {}
    own_fill = member.of(fill).flat[0] if member.dtype.kind in "iuf" else None
    words = (posixpath.basename(records.name), *member.path)
    return replace(
        records,
        name=member.name(records.name),
        values=Reinterpreted(values, member.dtype),
        dims=records.dims and (*records.dims, *(unnamed_dim(rank + n, side) for n, side in enumerate(member.shape))),
        attrs=mark if member.path else records.attrs,
        grain=records.grain and records.grain + member.shape,
        default_fill=own_fill or (netcdf_default_fill(member.dtype) if is_netcdf else None),
        is_scale=records.is_scale or any(map(_POSITION.fullmatch, words)) or any(map(_LABEL.fullmatch, member.path)),
    )


def compound_attrs(records: SourceVariable, members: list[CompoundMember]) -> Attrs:
    marks = {member.mark for member in members}
    return {name: value for name, value in records.attrs.items() if name not in marks}


@dataclass(frozen=True)
class MemberArray:
    """One member of records that lie in chunks. They are read a few chunks at a time."""

    records: Sliceable
    grain: Shape | None
    member: CompoundMember

    @property
    def shape(self) -> Shape:
        return self.records.shape + self.member.shape

    @property
    def dtype(self) -> np.dtype:
        return self.member.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        rank = len(self.records.shape)
        box, grain = Box.of(key[:rank]), self.grain or (1,) * rank
        values, within = np.empty(Box.of(key).shape, self.dtype), (slice(None),) * rank + key[rank:]
        count = WINDOW_BYTES // (math.prod(grain) * self.records.dtype.itemsize)
        for part in whole_chunks(box, grain, count) if values.size else ():
            values[part.relative_to(box).slices] = self.member.of(self.records[part.slices])[within]
        return values
