"""Encoding a group of variables as one chunk, and measuring each of them in what comes back."""

import math
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape, hull
from tcompress.container.format.chunks import parse_chunk
from tcompress.container.format.entry import Entry
from tcompress.container.format.shared import Member, SharedChunk
from tcompress.files.sharing.groups import FEWEST_MEMBERS, Group, is_large, joint_guards
from tcompress.files.sharing.mosaic import mosaic_places
from tcompress.pipeline.chunks import encode_box
from tcompress.pipeline.executor import Executor
from tcompress.spec.missing import Missing
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

_EVEN = 2.0  # limits within this factor are all set to the least: a limit for each member would cost more
# The codec holds a slice's mean error to 3% of what it is judged against, and a variable's must be within 1%.
_SLICE_AS_WHOLE = 0.3
_SAMPLE_CELLS, _RELATED = 2048, 0.85  # the least correlation at which large variables are tried together
_PROBES = 3  # members that are also encoded alone, to tell whether sharing pays


def encode_group(group: Group, executor: Executor) -> SharedChunk | None:
    """Return a chunk whose members go by their places in the group, unless sharing gains nothing.

    A variable that is not among the members has to be stored alone.
    """
    first, (guards, served) = group.plans[0], joint_guards(group.plans)
    if len(served) < FEWEST_MEMBERS:
        return None
    ranges = [(plan.survey.minimum, plan.survey.maximum) for plan in group.plans]
    job = _Job(guards, served, ranges, first.settings.options, is_large(first))
    ((_, chunk),) = executor.blocks(group, first.settings, group.shape).map(job.run)
    return chunk


@dataclass(frozen=True)
class _Job:
    guards: Tolerance
    served: Mapping[int, Tolerance]
    ranges: list[tuple[float, float]]
    options: Options
    is_large: bool

    def run(self, values: Array, box: Box, workers: int) -> SharedChunk | None:
        missing = self.guards.missing
        if self.is_large and not _follow_each_other(values, missing) and not mosaic_places(values, missing):
            return None
        alone = self._bytes_alone(values, workers)

        def cost(chunk: SharedChunk) -> float:
            return len(chunk.data) + alone * (len(self.served) - len(chunk.members))

        tried = (self._encoded(values, *layout, workers) for layout in self._layouts(values))
        best = min(tried, key=cost)
        return best if cost(best) < alone * len(self.served) else None

    def _bytes_alone(self, values: Array, workers: int) -> float:
        """Estimate what a member takes in a chunk of its own."""
        places, box = list(self.served), Box.whole(values.shape[1:])
        count = max(1, min(_PROBES, len(places) // 4)) if self.is_large else min(len(places), 4 * _PROBES)
        probes = [places[(2 * pick + 1) * len(places) // (2 * count)] for pick in range(count)]
        chunks = (encode_box(values[place], box, self.served[place], self.options, workers) for place in probes)
        return statistics.fmean(len(chunk.data) for chunk in chunks)

    def _layouts(self, values: Array) -> Iterator[tuple[dict[int, Shape], Tolerance]]:
        """Yield each way to lay the variables out in a chunk: their starts by place, and the chunk's tolerance."""
        limits = tuple(each.absolute for each in self.served.values())
        are_even, least = max(limits) <= _EVEN * min(limits), replace(self.guards, absolute=min(limits))
        if places := mosaic_places(values, self.guards.missing):
            starts = (np.multiply(places, values.shape[1:])).tolist()
            yield {place: (0, *start) for place, start in enumerate(starts)}, least
        if places and are_even and not self.is_large:
            return
        layers = {place: (layer, *[0] * (values.ndim - 1)) for layer, place in enumerate(self.served)}
        if self.is_large:
            own = next(iter(self.served.values())).slicing
            least = replace(least, slicing=tuple((0, *(axis + 1 for axis in axes)) for axes in own or [()]))
            yield layers, replace(least, variable_rms=_SLICE_AS_WHOLE * min(limits))
        elif are_even:
            yield layers, least
        if not are_even:
            yield layers, replace(least, absolute=max(limits), level_axis=0, level_errors=limits)

    def _encoded(self, values: Array, starts: Mapping[int, Shape], tolerance: Tolerance, workers: int) -> SharedChunk:
        boxes = {place: Box(start, (1, *values.shape[1:])) for place, start in starts.items()}
        whole = hull(boxes.values())
        joined = np.empty(whole.shape, values.dtype)
        for place, box in boxes.items():
            joined[box.slices] = values[place] if place in self.served else self._filler(values[place], place)
        chunk = encode_box(joined, whole, tolerance, self.options, workers)
        decoded = parse_chunk(chunk.data, whole.shape, joined.dtype).read(None, joined, workers)
        models = tuple(sorted(set(chunk.models)))
        found = {place: self._member(place, values[place], decoded, starts[place], models) for place in self.served}
        return SharedChunk(whole.shape, {place: member for place, member in found.items() if member}, chunk.data)

    def _filler(self, values: Array, place: int) -> Array:
        """Return a block that is stored alone, without the sentinels that would spoil a mosaic."""
        low, high = self.ranges[place]
        return values if math.isnan(low) else np.where(self.guards.missing.mask(values), values, values.clip(low, high))

    def _member(
        self, place: int, values: Array, decoded: Array, start: Shape, models: tuple[str, ...]
    ) -> Member | None:
        """Describe a variable as it will be read, unless it would then have a bias."""
        own = self.served[place]
        present = ~own.missing.mask(values)
        low, high, ends = _extremes(values, own.missing)
        entry = Entry(Box.whole(values.shape), int(np.count_nonzero(present)), low, high, 0.0, 0.0, 0.0, models)
        member = Member(entry, start, ends)
        errors = np.zeros(values.shape)
        np.subtract(member.values(decoded, own.missing), values, out=errors, where=present, dtype=float)
        if self.is_large and _is_biased(errors, present & ~np.isin(values, own.kept), own):
            return None
        if largest := float(np.abs(errors).max()):
            rms = largest * math.sqrt(np.square(errors / largest).sum() / entry.count)
            mean = float((errors / entry.count).sum())
            entry = entry._replace(max_error=largest, rms_error=min(_short(rms), largest), mean_error=_short(mean))
        return member._replace(entry=entry)


def _follow_each_other(values: Array, missing: Missing) -> bool:
    """Tell from a sample whether neighbours are correlated, as steps are. Trying unrelated fields only takes time."""
    sample = values.reshape(len(values), -1)[:, :: values[0].size // _SAMPLE_CELLS | 1]
    with np.errstate(all="ignore"):
        masked = np.ma.masked_array(sample.astype(float), missing.mask(sample))
        scores = ((masked - masked.mean(axis=1, keepdims=True)) / masked.std(axis=1, keepdims=True)).filled(0)
    return bool(np.median((scores[1:] * scores[:-1]).sum(axis=1)) > _RELATED * masked.count() / len(values))


def _extremes(values: Array, missing: Missing) -> tuple[float, float, tuple[int, int]]:
    """Return the least and the greatest value that is not missing, and their first flat places."""
    places = np.flatnonzero(~missing.mask(values))
    present = values.ravel()[places]
    low, high = present.argmin(), present.argmax()
    return float(present[low]), float(present[high]), (int(places[low]), int(places[high]))


def _is_biased(errors: Array, counted: Array, tolerance: Tolerance) -> bool:
    from tcompress.codec.bias.balance import ErrorShares

    return ErrorShares((errors / tolerance.absolute).astype(np.float32), counted).are_biased(tolerance.slicing)


def _short(figure: float) -> float:
    """Round up in size to 8 bits: each member's figures are stored twice, and more would be noise."""
    fraction, exponent = math.frexp(abs(figure))
    return math.copysign(math.ldexp(math.ceil(fraction * 2**8), exponent - 8), figure)
