"""Sweeping until a train is right on entries that it has not seen."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import Error, InputError
from tcompress.tensors.checks import Array, Seed, check_truncation, whole_number
from tcompress.tensors.decompositions.cross.samples import SAMPLE_SIZE, Sample, even_sample, guided_sample, peaks
from tcompress.tensors.decompositions.cross.source import OutOfEvaluationsError, Source
from tcompress.tensors.decompositions.cross.sweeps import NOISE, Sweeps
from tcompress.tensors.decompositions.rounding import tt_round
from tcompress.tensors.decompositions.train import TensorTrain, tt_svd

# A tensor with no more entries than this is evaluated whole.
SMALL = 2048
LEAST_ERROR = 1e-14
# The shares of l2_error for the error that is measured, and for the final rounding. The rest is for the doubt that
# a sample leaves.
MEASURED, ROUNDED = 0.4, 0.4
# The share of l2_error that the blocks are first interpolated to, together.
FIRST_SHARE = 0.3
# That share is lowered when the index sets stop growing, or grow by less than this and fail to halve the error.
CRAWL = 1.1
# A check takes one entry of each of its two kinds for so many evaluated before, up to a limit.
CHECKED_SHARE, MOST_CHECKED = 16, 1 << 14
# An entry is far off if its error passes this multiple of l2_error times the largest magnitude seen.
FAR_OFF = 8


class NotConvergedError(Error):
    """`cross` did not reach its error. The attributes `train` and `error` hold what it did reach.

    Args:
        message: What stopped it.
        train: The last train, or None if there was none yet.
        error: That train's relative error on the entries that were checked.
    """

    def __init__(self, message: str, train: TensorTrain | None = None, error: float = math.inf) -> None:
        super().__init__(message)
        self.train, self.error = train, error


def cross(
    function: Callable[[Array], ArrayLike],
    shape: Sequence[int],
    l2_error: float,
    max_rank: int | None = None,
    max_evaluations: int = 10_000_000,
    hints: ArrayLike | None = None,
    seed: Seed = 0,
) -> TensorTrain:
    """Build a train from entries that it chooses, for a tensor that is too large to form.

    It ends when the error on new random entries is well within l2_error, or when `max_rank` stops it, and otherwise
    raises `NotConvergedError`. That is an estimate and no bound: a feature that touches none of the entries is missed.

    Args:
        function: Takes an (n, d) array of indices, and returns the n entries, real or complex.
        shape: The lengths of the tensor's d axes.
        l2_error: The relative error wanted, in the Frobenius norm.
        max_rank: The highest rank allowed, or None for no limit.
        max_evaluations: The most entries to ask for.
        hints: Rows of indices at which the tensor has narrow features. The train is checked there too.
        seed: The seed of the random choices, or a NumPy generator.

    >>> train = cross(lambda indices: np.sin(indices.sum(axis=1) / 50), [100] * 12, l2_error=1e-9)
    >>> set(train.ranks), bool(np.isclose(train[(5,) * 12], np.sin(60 / 50)))
    ({2}, True)
    """
    check_truncation(l2_error, max_rank)
    if l2_error < LEAST_ERROR and max_rank is None:
        raise InputError(f"l2_error must be at least {LEAST_ERROR} unless max_rank is given, not {l2_error}")
    lengths = tuple(whole_number(length, "a length in shape") for length in np.ravel(shape).tolist())
    if not lengths:
        raise InputError("shape must have an axis")
    source = Source(function, lengths, whole_number(max_evaluations, "max_evaluations"))
    points = _checked_hints(hints, lengths)
    search = _Search(source, max(l2_error, LEAST_ERROR), max_rank, np.random.default_rng(seed))
    try:
        if math.prod(lengths) <= max(SMALL, *lengths):
            whole = source.entries(np.argwhere(np.ones(lengths, bool)))
            return tt_svd(whole.reshape(lengths), l2_error, max_rank, seed)
        train = search.run(points)
    except OutOfEvaluationsError:
        raise search.failure(f"it would pass max_evaluations={max_evaluations:,}") from None
    if not source.largest:
        warnings.warn(
            "every entry that cross tried is zero; if others are not, give their indices as hints", stacklevel=2
        )
    return train


class _Search:
    """The sweeps for one tensor, the entries that steer and check them, and the last train with its error.

    The random `sample` estimates the error. The `landmarks` show errors that are too rare for it: they are the hints,
    the peaks, and entries near the index sets at which a train was far off.
    """

    def __init__(self, source: Source, l2_error: float, max_rank: int | None, rng: np.random.Generator) -> None:
        self._source, self._l2_error, self._max_rank, self._rng = source, l2_error, max_rank, rng
        # Interpolating at a higher rank and then rounding comes closer to the best train of `max_rank`.
        self._rank_limit = max_rank and max_rank + max(max_rank // 2, 2)
        self._sweeps = Sweeps(source, self._rank_limit)
        self._train: TensorTrain | None = None
        self._error = math.inf

    def run(self, hints: Array) -> TensorTrain:
        source, sweeps, wanted = self._source, self._sweeps, MEASURED * self._l2_error
        sample = even_sample(source, self._rng)
        landmarks = Sample.at(source, np.vstack([hints, peaks(source, sample)]))
        missed, residuals = landmarks.worst(np.abs(landmarks.values)), np.abs(sample.values)
        tolerance = first_tolerance = FIRST_SHARE * self._l2_error / math.sqrt(len(source.shape))
        while True:
            size, probes = sweeps.size, np.vstack([missed.indices, sample.worst(residuals).indices])
            self._train = train = sweeps.sweep(probes, tolerance)
            missed, residuals = self._missed(landmarks, train), sample.residuals(train)
            last_error, self._error, stalled = self._error, sample.relative(residuals), sweeps.size == size
            crawling = self._error > max(wanted, last_error / 2) and size < sweeps.size < CRAWL * size
            if crawling and tolerance > max(first_tolerance / 16, NOISE):
                tolerance /= 4
            unfinished = self._error > wanted or missed.values.size or not size  # the first sweep leaves no columns
            if unfinished and not stalled:
                continue
            result = tt_round(train, ROUNDED * self._l2_error, self._max_rank)
            if stalled and self._rank_limit in train.ranks:
                return result

            # These entries have steered the sweeps, and so flatter the train. Check it on new ones.
            count = min(max(source.evaluations // CHECKED_SHARE, SAMPLE_SIZE), MOST_CHECKED)
            fresh = guided_sample(source, result, count, self._rng)
            fresh_residuals = fresh.residuals(train)
            sample, residuals = sample.joined(fresh), np.concatenate([residuals, fresh_residuals])
            self._error = max(sample.relative(residuals), fresh.relative(fresh_residuals))
            found = self._missed(Sample.at(source, sweeps.neighbours(count, self._rng)), train)
            landmarks, missed = landmarks.joined(found), missed.joined(found)
            if self._error <= wanted and not missed.values.size:
                return result
            if stalled and tolerance < NOISE:
                raise self.failure("more entries do not help")
            if stalled:
                tolerance /= 4

    def _missed(self, landmarks: Sample, train: TensorTrain) -> Sample:
        """Return the entries at which the train is far off, the worst first."""
        if not landmarks.values.size:
            return landmarks
        residuals = landmarks.residuals(train)
        limit = FAR_OFF * self._l2_error * self._source.largest
        return landmarks.worst(residuals, int(np.count_nonzero(residuals > limit)))

    def failure(self, cause: str) -> NotConvergedError:
        message = f"cross stopped before reaching l2_error={self._l2_error:g}, because {cause}"
        if self._train is None:
            return NotConvergedError(message)
        message += (
            f". The error is about {self._error:.2g} at rank {max(self._train.ranks)}, and the exception's `train`"
            " holds that result. Noise or jumps in the function keep the ranks from being low"
        )
        return NotConvergedError(message, self._train, self._error)


def _checked_hints(hints: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    if hints is None or not np.size(hints):
        return np.empty((0, len(shape)), np.intp)
    points = np.atleast_2d(hints)
    if points.dtype.kind not in "iu" or points.shape[1:] != (len(shape),) or ((points < 0) | (points >= shape)).any():
        raise InputError(f"hints must be rows of {len(shape)} whole numbers from 0, within the shape {shape}")
    return points.astype(np.intp)
