"""Fitting the Tucker model: the analysis, the search for the core's step, and the corrections."""

import math
from functools import partial

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models import cores, correction, filling, rates, search
from tcompress.codec.models.base import ABSENT, Encoded, Field
from tcompress.codec.models.tucker import analysis
from tcompress.codec.models.tucker.model import TuckerModel
from tcompress.spec.options import Effort

_SAMPLED_CELLS = 1 << 15
# The quantiser steps that are tried for the core, as multiples of the field's step.
_STEPS = 1.15 ** np.arange(-4, 19)
# The core's usual step where the values must come back exactly.
_EXACT_STEP = 0.6
_EXACT_STEPS = (0.36, 0.46, 0.6, 0.75, 0.95, 1.2)
# Flips take about this many bits a cell for each unit of the approximation's RMS error.
_FLIP_BITS = 2.0
# The core's usual step, as a multiple of the field's.
_USUAL_STEP = 1.9
# Corrections cluster, so they take about this share of the bits that scattered ones would.
_CLUSTERING = 0.6
# The share of the squared RMS limit that the basis of one axis may use up by dropping noise.
_MOST_DROPPED = 0.4
# The trellis quantiser's error, as a multiple of the plain quantiser's.
_ERROR_GAIN = 1.08


def _correction_bits(errors: Array, scale: float) -> float:
    """Return about the bits per cell that correcting takes, where errors * scale, ascending, are in steps."""
    edges = (np.arange(63) + 0.5) / scale
    shares = np.diff(np.searchsorted(errors, edges.astype(errors.dtype)), prepend=0, append=errors.size) / errors.size
    return _CLUSTERING * float(1 - shares[0] - shares @ np.log2(shares + 1e-12))


class TuckerFit:
    """A field's factors and unquantised core. `bonus` is as in `analysis.analyse`."""

    def __init__(self, field: Field, effort: Effort, workers: int, bonus: float) -> None:
        self._field, self._effort, self._workers = field, effort, workers
        self._guess = (
            _EXACT_STEP if field.step == 1 else field.error_scale * (_USUAL_STEP if field.rms == math.inf else 1.4)
        )
        values, self._middle = filling.centred(field)
        droppable = _MOST_DROPPED * field.rms**2
        self._factors, self._core = analysis.analyse(values, self._guess, effort, workers, bonus, droppable)
        self.bases = tuple((factor.kind, factor.directions is None) for factor in self._factors)
        self._sample = self._core.reshape(-1)[:: rates.stride(self._core.size, _SAMPLED_CELLS)].astype(np.float32)

    def _bits_and_rms(self, step: float) -> tuple[float, float]:
        """Return the core's bits per cell of the field, and the error that quantising it leaves."""
        bits, error = rates.bits_and_error(self._sample, step)
        share = self._core.size / self._sample.size / self._field.values.size
        return bits * share, math.sqrt(error * share) + 1e-9 * step

    def _sampled_errors(self, step: float) -> Array:
        """Return the sizes of the errors on a coarse grid of cells under a plain quantiser, ascending."""
        field, indices = self._field, rates.coarse_grid(self._field.values.shape, _SAMPLED_CELLS)
        tensor = cores.rounded(self._core, step)
        for axis, (factor, along) in enumerate(zip(self._factors, indices)):
            tensor = factor.synthesis(tensor.dtype.type, along).apply(tensor, axis)
        values = field.values[np.ix_(*indices)]
        errors = np.abs((tensor + self._middle).clip(0, field.top) - values)[values != ABSENT]
        return np.sort(errors.astype(np.float32)) if errors.size else np.zeros(1, np.float32)

    def _cheapest_step(self) -> tuple[float, float]:
        """Balance the core against the corrections, taking the errors to keep their shape as they grow.

        Return the step, and about the bits per cell that it comes to; for exact values, only the usual core's.
        """
        if self._field.step == 1:
            costs = (self._bits_and_rms(step) for step in _EXACT_STEPS)
            step = min((bits + _FLIP_BITS * rms, step) for (bits, rms), step in zip(costs, _EXACT_STEPS))[1]
            return step, self._bits_and_rms(self._guess)[0]
        errors = (
            self._sampled_errors(self._guess) / (self._field.step * self._bits_and_rms(self._guess)[1]) * _ERROR_GAIN
        )

        def bits(step: float) -> float:
            core_bits, rms = self._bits_and_rms(step)
            return core_bits + _correction_bits(errors, rms)

        steps = (_STEPS * self._field.step).tolist()
        at = int(np.searchsorted(steps, self._guess))
        least = bits(steps[at])
        for direction in (1, -1):
            while 0 <= at + direction < len(steps) and (next_bits := bits(steps[at + direction])) < least:
                at, least = at + direction, next_bits
        return steps[at], least

    def _attempt(self, step: float) -> tuple[TuckerModel, Encoded]:
        core = cores.quantise(self._core, step, self._effort)
        cropped = [factor.cropped(rank) for factor, rank in zip(self._factors, core.levels.shape)]
        tucker = TuckerModel(self._middle, self._core.dtype.type, cropped, core)
        synthesise = partial(tucker.synthesise, core.values(tucker.precision))
        return tucker, correction.encode(self._field, synthesise, self._effort, self._workers)

    def _step_for_rms(self, largest: float) -> float:
        def attempt(step: float) -> tuple[float, None]:
            return _ERROR_GAIN * self._bits_and_rms(step)[1], None

        found = search.coarsest(attempt, self._guess, self._field.rms, 0.01, 6, largest)
        return found[0] if found else self._guess

    def _meet_rms(self, start: float, largest: float) -> tuple[TuckerModel, Encoded] | None:
        def attempt(step: float) -> tuple[float, tuple[TuckerModel, Encoded]]:
            result = self._attempt(step)
            return self._field.rms_error(result[1].decoded), result

        slope = math.log(self._bits_and_rms(start * 1.2)[1] / self._bits_and_rms(start / 1.2)[1], 1.44)
        found = search.coarsest(
            attempt, start, self._field.rms, search.SLACK[self._effort], 6, largest, max(slope, 0.5)
        )
        return found and found[1]

    def encode(self, most_bits: float) -> Encoded | None:
        """Encode the field, unless the estimate passes `most_bits` a value. This frees the core, so call it once."""
        field = self._field
        step = largest = 1e3 * (field.top + 1) * field.values.size
        if field.step < 8 * field.rms:
            step, bits = self._cheapest_step()
        if field.rms < math.inf:
            step, largest = self._step_for_rms(step), step
            bits = self._bits_and_rms(step)[0]
        if bits * field.values.size > most_bits * field.count:
            return None
        result = self._meet_rms(step, largest) if field.rms < math.inf else self._attempt(step)
        del self._core  # coding its levels takes the most memory
        return result and Encoded(result[0].to_bytes(self._effort) + result[1].data, result[1].decoded, ("tucker",))


def encode(field: Field, effort: Effort, workers: int, most_bits: float = math.inf) -> Encoded | None:
    """Encode a field with no axis longer than `factors.LONGEST`.

    Return None if it looks set to take more than `most_bits` a value, or if the slices that the
    analysis dropped already pass an RMS limit.
    """
    # The best effort makes two fits: one takes learned bases only where they clearly win, one wherever they might.
    trials: dict[tuple[tuple[int, bool], ...], Encoded | None] = {}
    for bonus in (0.0, 1000.0) if effort == "best" else (analysis.USUAL_BONUS,):
        fit = TuckerFit(field, effort, workers, bonus)
        if fit.bases not in trials:
            trials[fit.bases] = fit.encode(most_bits)
        del fit
    return min(filter(None, trials.values()), key=lambda trial: len(trial.data), default=None)
