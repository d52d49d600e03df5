"""What a compressed file holds, and what each variable cost."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from tcompress.base.boxes import Shape
from tcompress.container.format.loss import Loss
from tcompress.container.read.variable import StoredVariable
from tcompress.files.archives.interface import ArchivedVariable
from tcompress.files.archives.losses import loss_of
from tcompress.files.archives.opening import open_archive
from tcompress.sources.output import PathLike
from tcompress.spec.safeguards import Safeguards


@dataclass(frozen=True)
class VariableSummary:
    """Errors are in physical units, as the encoder measured them on the decoded values.

    Where the source was lossy already, they are sums with its errors. NaN stands for unknown.
    """

    name: str
    dtype: str
    shape: Shape
    dims: tuple[str, ...] | None
    raw_bytes: int
    stored_bytes: int
    ratio: float
    bounds: dict[str, Any]
    exact: str  # why it is exact, if it is
    max_error: float
    rms_error: float
    models: tuple[str, ...]
    chunks: int
    sentinels: tuple[float, ...]
    keep_zeros: bool
    lost: list[str]  # regions that `recover` could not save
    mean_error: float  # the bias: decoded less original
    earlier_error: float  # the part of `max_error` that the source had
    lacking: tuple[str, ...]  # the features that only a newer tcompress has
    piles: tuple[float, ...]  # the values other than zero that many cells have, and that were kept exact
    ordered: bool  # whether the order along time was kept
    tiers: "tuple[VariableSummary, ...]" = ()  # if it has tiers: what a reader gets at each, the coarsest first


@dataclass(frozen=True)
class FileSummary:
    """What a compressed file holds, and what it was made from. Sizes are in bytes."""

    path: str
    stored_bytes: int
    raw_bytes: int  # of all the variables, uncompressed
    ratio: float
    variables: list[VariableSummary]
    source_format: str | None = None
    source_files: list[str] = field(default_factory=list)
    source_bytes: int = 0
    concat: str | None = None
    carried: dict[str, str] = field(default_factory=dict)  # what is kept untouched, and why
    notes: list[str] = field(default_factory=list)


def summarize_file(path: PathLike) -> FileSummary:
    """Describe a compressed file from its index, decoding nothing."""
    with open_archive(Path(path)) as archive:
        variables = [
            with_tiers(summarize(variable, archive.loss(name)), variable)
            for name, variable in archive.variables.items()
        ]
        raw, origin = sum(variable.raw_bytes for variable in variables), archive.origin
        totals = str(path), archive.nbytes, raw, raw / archive.nbytes, variables
    if origin is None:
        return FileSummary(*totals)
    names, size = [each.name for each in origin.files], sum(each.size for each in origin.files)
    return FileSummary(*totals, origin.files[0].format, names, size, origin.concat, origin.carried, origin.notes)


def with_tiers(finest: VariableSummary, variable: ArchivedVariable) -> VariableSummary:
    coarser = [summarize(tier, loss_of(cast(StoredVariable, tier))) for tier in variable.coarser_tiers()]
    return replace(finest, tiers=(*coarser, finest)) if coarser else finest


def summarize(variable: ArchivedVariable, loss: Loss) -> VariableSummary:
    summary = variable.summary
    guards = variable.summary.safeguards or Safeguards()
    return VariableSummary(
        variable.name,
        variable.dtype.name if variable.dtype.kind not in "SU" else variable.dtype.str[1:],
        variable.shape,
        variable.dims,
        summary.raw_bytes,
        summary.nbytes,
        summary.ratio,
        loss.bounds.as_dict() if loss.bounds else {},
        str(variable.notes.get("exact", "lossless")) if loss.is_exact else "",
        loss.max_error,
        loss.rms_error,
        summary.models,
        summary.chunks,
        summary.sentinels,
        summary.keep_zeros,
        [str(box) for box in variable.lost],
        loss.mean_error,
        loss.earlier_error,
        variable.lacking,
        guards.piles,
        guards.structure.time_axis is not None,
    )
