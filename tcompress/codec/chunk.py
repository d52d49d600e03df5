"""How a chunk becomes bytes. `reading` is the way back.

A chunk is holes + lattice + model + stragglers. The holes are set aside. The lattice turns the other
values into whole numbers, and the bound into a step. A model, with its corrections, returns each
number to within half a step. The audit then measures the very values that will be decoded, and any
straggler that rounding left outside the bound is stored exactly.

The bytes hold no shape, dtype or checksum: whoever stores them keeps those.
"""

import math
from dataclasses import replace

import numpy as np

from tcompress.codec import exceptions, labels, plain, repeats, wire
from tcompress.codec.audit import Auditor
from tcompress.codec.lattices import choice as lattices
from tcompress.codec.lattices import exact
from tcompress.codec.lattices.base import Placed
from tcompress.codec.models import choice as models
from tcompress.codec.models import sharing
from tcompress.codec.models.base import ABSENT, Encoded
from tcompress.codec.reading import COMPLEX, CONSTANT, MODELLED, PLAIN, REPEATS, Chunk, model_shape
from tcompress.codec.settings import LOSSLESS, Array, EncodedChunk, Options, Tolerance

__all__ = ["Chunk", "demand", "encode_chunk"]

_FEWEST_TO_MODEL = 24
_FEWEST_TO_SAMPLE = 1 << 16
_RMS_MARGIN = 1 - 2.0**-30


def encode_chunk(
    values: Array, tolerance: Tolerance, options: Options, workers: int = 1, coords: Array | None = None
) -> EncodedChunk:
    """Encode a non-empty numeric array of any layout. The bytes do not depend on `workers`."""
    values = np.require(values, values.dtype.newbyteorder("="), ("C", "A"))
    values = values.view(np.uint8) if values.dtype == bool else values
    with np.errstate(all="ignore"):
        if values.dtype.kind == "c":
            return _encode_complex(values, tolerance, options, workers, coords)
        job = _Job(np.atleast_1d(values), tolerance, options, workers, coords)
        return job.lossy() or job.lossless()


class _Job:
    """The encoding of one real chunk."""

    def __init__(
        self, values: Array, tolerance: Tolerance, options: Options, workers: int, coords: Array | None
    ) -> None:
        self.values, self.tolerance, self.options, self.workers, self.coords = (
            values,
            tolerance,
            options,
            workers,
            coords,
        )

    def lossy(self) -> EncodedChunk | None:
        """Return None where the values' own bits serve as well."""
        values, tolerance = self.values, self.tolerance
        if 0 in (tolerance.absolute, tolerance.rms, tolerance.relative) or values.size < _FEWEST_TO_MODEL:
            return None
        floats, zeros = _with_holes_blanked(values, tolerance)
        low, high = lattices.span(floats)
        auditor = Auditor(floats, max(-low, high), values.dtype, tolerance, self.options.snapped)
        for attempt in range(4):
            placed = lattices.place(floats, low, high, values.dtype, tolerance, self.options)
            if placed is None:
                return None
            model = self._model(placed, self.options)
            checked = auditor.measure(placed.lattice, model.decoded, self.workers)
            count = placed.field.count + zeros
            rms = checked.norm / math.sqrt(count)
            if rms <= self.tolerance.rms * _RMS_MARGIN:
                data = self._bytes(placed, model, checked.stragglers)
                ends = (min(checked.minimum, 0), max(checked.maximum, 0)) if zeros else checked[1:3]
                chunk = EncodedChunk(data, model.names, count, *ends, checked.max_error, rms)
                return min(self.lossless(), chunk, key=_size) if self._may_lose(placed, chunk) else chunk
            tolerance = replace(
                tolerance, rms=tolerance.rms * self.tolerance.rms / rms * (1 - 0.002 * 8**attempt)
            )
        return None

    def _may_lose(self, placed: Placed, chunk: EncodedChunk) -> bool:
        """Tell whether lossless coding may be smaller: the gain is poor, or the values are coarser than the bound."""
        if 2 * len(chunk.data) >= self.values.nbytes:
            return True
        if self.options.effort == "fast" or self.options.snapped or self.values.size < _FEWEST_TO_SAMPLE:
            return False
        return (
            16 * len(chunk.data) > chunk.count
            and exact.distinct_values(self.values)
            < min(placed.field.top / placed.field.error_scale, self.values.size) / 3
        )

    def lossless(self) -> EncodedChunk:
        values, bits = self.values, plain.bits_of(self.values).reshape(-1)
        holes = self.tolerance.missing.mask(values)
        present = values[~holes] if holes.any() else values
        low, high = (float(present.min()), float(present.max())) if present.size else (math.nan, math.nan)
        if bits[0] == bits[-1] and bits.min() == bits.max():
            choices = [(wire.counts(CONSTANT) + plain.item_bytes(bits[0]), "constant")]
        else:
            choices = [
                (
                    wire.counts(PLAIN) + plain.encode(values, 1),
                    "exact",
                )
            ]
            if present.size >= _FEWEST_TO_MODEL:
                # Down to the last bit a transform seldom wins, and it takes long to find out.
                plainly = (
                    self.options.method == "auto" and self.options.effort != "best" and self.coords is None
                )
                options = replace(self.options, method="predict") if plainly else self.options
                placed = exact.place(values, holes if present.size < values.size else None)
                choices.append((self._bytes(placed, self._model(placed, options), np.zeros(0, int)), "exact"))
                if len(choices[0][0]) < len(choices[1][0]) and self.options.effort != "fast":
                    choices += self._with_repeats_removed()
        data, name = min(choices, key=lambda choice: len(choice[0]))
        return EncodedChunk(data, (name,), present.size, low, high, 0.0, 0.0)

    def _with_repeats_removed(self) -> list[tuple[bytes, str]]:
        """Where zstd beats the model, it has found repeats, or there is nothing to find."""
        if exact.distinct_values(self.values) > 2 * self.values.size:
            return []
        distinct, pointers = repeats.split(self.values)
        if len(distinct) > 0.9 * self.values.size:
            return []
        inner = _Job(distinct, LOSSLESS, Options(self.options.effort), self.workers, None).lossless()
        return [(wire.counts(REPEATS, len(distinct)) + wire.sized(pointers) + inner.data, "exact")]

    def _model(self, placed: Placed, options: Options) -> Encoded:
        field, shape = placed.field, model_shape(self.values.shape, self.coords)
        fractions = None if field.fractions is None else field.fractions.reshape(shape)
        field = replace(field, values=field.values.reshape(shape), fractions=fractions, coords=self.coords)
        model = models.encode(field, options, self.workers)
        return model._replace(decoded=model.decoded.reshape(self.values.shape))

    def _bytes(self, placed: Placed, model: Encoded, stragglers: Array) -> bytes:
        field = placed.field
        holes = field.values == ABSENT if field.holes else None
        return b"".join(
            [
                wire.counts(MODELLED, field.top, field.step),
                wire.sized(exceptions.encode_holes(self.values, holes, self.options.effort, self.workers)),
                wire.sized(exceptions.encode_stragglers(self.values, stragglers)),
                placed.lattice.to_bytes(),
                model.data,
            ]
        )


def demand(values: Array, tolerance: Tolerance) -> sharing.Demand:
    """Return what a real chunk asks of an RMS limit that it shares with others; see `sharing.shares`."""
    floats, _ = _with_holes_blanked(
        np.atleast_1d(values), replace(tolerance, keep_zeros=False, relative=math.inf)
    )
    return sharing.demand(floats, tolerance.rms)


def _size(chunk: EncodedChunk) -> int:
    return len(chunk.data)


def _with_holes_blanked(values: Array, tolerance: Tolerance) -> tuple[Array, int]:
    """Return the values as floats that are not finite in the holes, and how many of the holes are zeros."""
    floats = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    keep_zeros = tolerance.keep_zeros or (tolerance.relative < math.inf and not tolerance.floor)
    if tolerance.missing == LOSSLESS.missing and not keep_zeros:
        return floats, 0
    holes = tolerance.missing.mask(values)
    zeros = (values == 0) & ~holes if keep_zeros else np.False_
    holes |= zeros
    return np.where(holes, np.nan, floats) if holes.any() else floats, int(np.count_nonzero(zeros))


def _encode_complex(
    values: Array, tolerance: Tolerance, options: Options, workers: int, coords: Array | None
) -> EncodedChunk:
    """Each part gets 1/√2 of every limit. Where one part is missing, both are stored exactly."""
    share = math.sqrt(0.5) * (1 - 2.0**-40)
    limits = {name: getattr(tolerance, name) * share for name in ("absolute", "rms", "floor")}
    each = replace(
        tolerance,
        **limits,
        relative=tolerance.relative * (share if tolerance.floor else 1 - 2.0**-40),
        level_errors=tuple(error * share for error in tolerance.level_errors),
    )
    values = np.atleast_1d(values)
    holes = tolerance.missing.mask(values.real) | tolerance.missing.mask(values.imag)
    parts = [
        encode_chunk(np.where(holes, np.nan, part), each, options, workers, coords)
        for part in (values.real, values.imag)
    ]
    hole_bytes = b""
    if holes.any():
        hole_bytes = wire.sized(labels.encode(holes.view(np.uint8), options.effort, workers)) + plain.encode(
            values[holes]
        )
    data = wire.counts(COMPLEX) + wire.sized(parts[0].data) + wire.sized(parts[1].data) + hole_bytes
    if len(data) > values.nbytes:
        return EncodedChunk(
            wire.counts(PLAIN) + plain.encode(values),
            ("exact",),
            parts[0].count,
            math.nan,
            math.nan,
            0.0,
            0.0,
        )
    errors = (
        math.hypot(parts[0].max_error, parts[1].max_error),
        math.hypot(parts[0].rms_error, parts[1].rms_error),
    )
    return EncodedChunk(
        data,
        tuple(dict.fromkeys(parts[0].models + parts[1].models)),
        parts[0].count,
        math.nan,
        math.nan,
        *errors,
    )
