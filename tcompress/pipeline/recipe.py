"""Everything that a user asks for one variable, checked once, and the tolerance that follows from it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import numpy as np

from tcompress.base.arrays import NUMERIC, Array, Sliceable, is_masked, storable
from tcompress.base.boxes import Box, Shape, grid
from tcompress.base.limits import DEFAULT_MEMORY, MAX_RANK
from tcompress.base.threads import ordered_map, share_workers
from tcompress.codec.encoded import EncodedChunk
from tcompress.errors import InputError
from tcompress.pipeline import mesh
from tcompress.pipeline.chunking import working_bytes
from tcompress.pipeline.chunks import encode_box, rms_demand, rms_shares, shares_rms
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.bounds import Bounds
from tcompress.spec.missing import Missing
from tcompress.spec.options import Effort, Method, Options
from tcompress.spec.packing import Packing
from tcompress.spec.survey import Survey, merged
from tcompress.spec.tolerance import Slicing, Tolerance

if TYPE_CHECKING:
    from tcompress.codec.models.sharing import Demand

# Called with the stage, "survey" or "encode", and the raw bytes that it has just got through.
Progress = Callable[[str, int], None]
Result = TypeVar("Result")
ZERO_SHARE = 0.01  # keep_zeros="auto" keeps zeros that make up this much of a variable
_BOUND_KEYWORDS = tuple(each.name for each in fields(Bounds))


@dataclass(frozen=True)
class Recipe:
    dtype: np.dtype
    bounds: Bounds
    options: Options
    missing: Missing
    keep_zeros: bool | Literal["auto"] = False
    packing: Packing | None = None
    level_axis: int | None = None
    slicing: Slicing = ()
    points: Array | None = field(default=None, compare=False)  # of a mesh, on the trailing axes
    thresholds: tuple[float, ...] = ()

    @classmethod
    def of(
        cls,
        dtype: Any,
        rank: int,
        dims: tuple[str, ...] | None = None,
        *,
        bounds: Bounds | None = None,
        effort: Effort = "default",
        method: Method = "auto",
        fill_value: Any = None,
        missing: Missing | None = None,
        keep_zeros: bool | Literal["auto"] = False,
        packing: Packing | None = None,
        thresholds: tuple[float, ...] = (),
        **bound_keywords: Any,
    ) -> "Recipe":
        """Check the keywords that `encode`, `write` and `stream` share."""
        dtype = storable(dtype)
        if rank > MAX_RANK:
            raise InputError(f"an array can have at most {MAX_RANK} axes, not {rank}")
        _check_keywords(bound_keywords)
        if bounds is not None and bound_keywords:
            raise InputError(f"give bounds= or {', '.join(bound_keywords)}, not both")
        bounds = bounds or Bounds(**bound_keywords)
        if dtype not in NUMERIC and not bounds.lossless:
            raise InputError(f"values of dtype {dtype} are not numbers: store them with lossless=True")
        _check_choice("effort", effort, get_args(Effort))
        _check_choice("method", method, get_args(Method))
        _check_choice("keep_zeros", keep_zeros, (False, True, "auto"))
        missing = missing or Missing()
        if fill_value is not None:
            missing = replace(missing, values=_fill_values(fill_value, dtype) + missing.values)
        level_axis = bounds.level_axis(rank, dims)
        return cls(
            dtype, bounds, Options(effort, method), missing, keep_zeros, packing, level_axis, thresholds=thresholds
        )

    @property
    def origin(self) -> float:
        """The stored value that stands for zero."""
        return self.packing.origin if self.packing else 0.0

    def chunk_shape(self, shape: Shape, memory: int = DEFAULT_MEMORY) -> Shape:
        # Large chunks gain nothing without loss, and a lossless chunk may have to be decoded whole.
        effort = "fast" if self.bounds.lossless else self.options.effort
        return mesh.plan(shape, self.dtype, effort, memory, self.points)

    def unmasked(self, values: Any) -> Array:
        """Return a plain array, with a missing value in each masked cell."""
        if not is_masked(values) or not np.ma.is_masked(values):
            return np.asarray(values)
        if not self.missing.values and self.dtype.kind not in "fc":
            raise InputError(f"masked values of dtype {self.dtype} need a fill_value to stand for them")
        return np.where(values.mask, self.dtype.type((*self.missing.values, math.nan)[0]), values.data)

    def read(self, source: Sliceable, box: Box) -> Array:
        return self.checked(source[box.slices or ...], box)

    def checked(self, values: Any, box: Box) -> Array:
        """Return what a source gave for a box, as a plain array in native byte order."""
        values = self.unmasked(values)
        if values.shape != box.shape or not np.can_cast(values.dtype, self.dtype, "safe"):
            raise InputError(
                f"the source gave {values.dtype} of shape {values.shape} for {box}, "
                f"where {self.dtype} of shape {box.shape} was expected"
            )
        return values.astype(self.dtype, copy=False)

    def surveyor(self, sentinels: tuple[float, ...] = ()) -> Surveyor:
        """Return what finds the statistics that this recipe needs, and no more."""
        origin = None if self.bounds.l2_error is None else self.origin
        return Surveyor(self._missing(sentinels), self.keep_zeros == "auto", origin, self.level_axis)

    def gather(self, run: Callable[[Surveyor], Survey]) -> Survey:
        """Return a variable's survey, given a way to run a surveyor over all of it."""
        if self.bounds.lossless:
            return Survey()
        surveyor = self.surveyor()
        survey = run(surveyor).without_sentinels()
        if survey.sentinels and not surveyor.extremes_only:
            survey = replace(run(self.surveyor(survey.sentinels)), sentinels=survey.sentinels)
        return survey

    def survey(
        self, source: Sliceable, progress: Progress | None = None, boxes: Iterable[Box] | None = None, workers: int = 1
    ) -> Survey:
        """Survey a source, one box at a time; more `workers` are for a source that any thread may read."""
        shape = tuple(source.shape)
        if boxes is None:
            boxes = grid(shape, self.chunk_shape(shape))
        boxes = list(boxes)

        def survey_box(surveyor: Surveyor, box: Box) -> Survey:
            survey = surveyor(self.read(source, box), box.start, shape)
            if progress and surveyor.missing == self.missing:
                progress("survey", box.size * self.dtype.itemsize)
            return survey

        return self.gather(lambda surveyor: merged(ordered_map(partial(survey_box, surveyor), boxes, workers)))

    def tolerance(self, survey: Survey, ranges: Survey | None = None) -> Tolerance:
        """Return the tolerance of the whole variable."""
        many_zeros = survey.zeros > 0 and survey.zeros >= ZERO_SHARE * survey.count
        return replace(
            self.bounds.tolerance(survey, self.packing, ranges),
            missing=self._missing(survey.sentinels),
            kept=(0.0,) * (many_zeros if self.keep_zeros == "auto" else bool(self.keep_zeros)),
            extremes=() if survey.imaginary else survey.extremes[:1] + survey.extremes[-1:],
            slicing=self.slicing,
            thresholds=tuple(each for each in self.thresholds if survey.minimum < each <= survey.maximum),
        )

    def encode(
        self,
        source: Sliceable,
        boxes: Iterable[Box],
        tolerance: Tolerance,
        workers: int,
        memory: int,
        rms_limits: Sequence[float] | None = None,
    ) -> Iterator[tuple[Box, EncodedChunk]]:
        """Encode boxes of a source, in order, with as many in flight as `memory` allows.

        Under an RMS limit they are first read to share it among them, unless each is given its own.
        """
        boxes = list(boxes)
        at_once, each = self._in_flight(boxes, workers, memory)
        if rms_limits is None and shares_rms(tolerance, self.dtype, len(boxes)):
            rms_limits = rms_shares(self.demands(source, boxes, tolerance, workers, memory), tolerance)

        def encode(job: tuple[Box, Array, float]) -> tuple[Box, EncodedChunk]:
            box, values, rms = job
            return box, encode_box(values, box, replace(tolerance, rms=rms), self.options, each, self.points)

        limits = zip(boxes, rms_limits or repeat(tolerance.rms))
        return ordered_map(encode, ((box, self.read(source, box), rms) for box, rms in limits), at_once)

    def demands(
        self, source: Sliceable, boxes: Sequence[Box], tolerance: Tolerance, workers: int, memory: int
    ) -> "list[Demand]":
        """Return what each box asks of an RMS limit that they share."""
        at_once, _ = self._in_flight(boxes, workers, memory)
        parts = (self.read(source, box) for box in boxes)
        return list(ordered_map(partial(rms_demand, tolerance=tolerance), parts, at_once))

    def _in_flight(self, boxes: Sequence[Box], workers: int, memory: int) -> tuple[int, int]:
        largest = max((box.size for box in boxes), default=1)
        return share_workers(workers, len(boxes), memory // working_bytes(largest, self.dtype))

    def _missing(self, sentinels: tuple[float, ...]) -> Missing:
        return replace(self.missing, values=self.missing.values + sentinels) if sentinels else self.missing


def reported(
    results: Iterable[tuple[Box, Result]], stage: str, dtype: np.dtype, progress: Progress | None
) -> Iterator[tuple[Box, Result]]:
    """Pass on each box's result, and then tell `progress` of it."""
    for box, result in results:
        yield box, result
        if progress:
            progress(stage, box.size * dtype.itemsize)


def _check_keywords(keywords: Iterable[str]) -> None:
    for name in keywords:
        if name == "rel_error":
            raise InputError("rel_error is ambiguous: use range_error, pointwise_rel_error or l2_error")
        if name not in _BOUND_KEYWORDS:
            raise InputError(f"unknown argument {name}; the bounds are {', '.join(_BOUND_KEYWORDS)}")


def _check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def _fill_values(fill_value: Any, dtype: np.dtype) -> tuple[float, ...]:
    """Return one fill value, or several, as the dtype holds them."""
    given = np.ravel(fill_value)
    if given.dtype.kind not in "biuf" or dtype not in NUMERIC:
        raise InputError(f"fill_value must be a real number, for an array of numbers, not {fill_value!r}")
    given = given[np.isfinite(given)]
    with np.errstate(all="ignore"):
        held = given.astype(dtype).real
    if not np.all(np.isfinite(held) if dtype.kind in "fc" else held == given):
        raise InputError(f"fill_value {fill_value!r} does not fit the dtype {dtype}")
    return tuple(held.tolist())


LARGE_SLICE = 10_000  # cells


def slicing_of(shape: Shape, named_axes: Iterable[int] = ()) -> Slicing:
    """Return the ways to cut a variable into steps or levels that are large enough to be kept free of bias.

    Steps and levels lie along the axes that are named as such, and along those before a map's two.

    >>> slicing_of((12, 30, 180, 360)), slicing_of((12, 30, 50, 50)), slicing_of((500, 500))
    (((0, 1),), ((0,), (1,)), ())
    """
    size, named = math.prod(shape), tuple(sorted(named_axes))
    leading = [tuple(range(stop)) for stop in range(1, len(shape))]
    candidates = {*leading, named, *((axis,) for axis in (*range(len(shape) - 2), *named))}
    large = [axes for axes in candidates if size >= LARGE_SLICE * math.prod(shape[axis] for axis in axes)]
    return tuple(sorted(axes for axes in large if axes and not any(set(axes) < set(other) for other in large)))
