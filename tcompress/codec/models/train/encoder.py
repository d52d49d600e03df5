"""Fitting the tensor-train model: the folding, the order of the sites, and the quantised cores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models import balance, cores, filling, rates
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.cores import Core
from tcompress.codec.models.correction import Synthesis
from tcompress.codec.models.periods import Period, period_of
from tcompress.codec.models.train.model import MOST_PADDING, MOST_RANK, MOST_SITES, Train, unit_columns
from tcompress.codec.models.tucker import analysis
from tcompress.codec.models.tucker.factors import LONGEST
from tcompress.spec.options import Effort
from tcompress.tensors.decompositions.folding import Folding, choose_axis_order, quantized_folding
from tcompress.tensors.decompositions.subspace import GRAM_RESOLUTION, singular_vectors
from tcompress.tensors.decompositions.train import right_orthogonal, tt_svd

# A folded axis is split into digits of this base.
_BASE = 8
_GUESS = 1.9  # the cores' step, in steps of the field
_WORTHWHILE = 0.2  # the least size, in steps, of a typical coefficient that one more rank adds
# The next core makes up for a quantised core only in directions with this share of its largest singular value.
_WEAKEST = 0.05
_CUT = {"fast": 0.02, "default": 0.02, "best": 0.0}  # in steps, the root mean square that a large core may lose
_SEARCH_RATIO = {"fast": 1.0, "default": 1.0, "best": 1.3}
_ORDER_SAMPLE = {"fast": 1 << 14, "default": 1 << 18, "best": 1 << 20}
_TRIAL_CELLS, _SAMPLED_CELLS = 1 << 14, 1 << 15


class Prospects(NamedTuple):
    """When to give up: the most bits that a train may take, for each bit of the Tucker core that it starts from."""

    in_corner: float = math.inf  # for a small corner of the core, which is quick to try
    in_all: float = math.inf
    per_value: float = math.inf  # not a ratio: the bits for each value of the field that the corner foretells


_ANY = Prospects()


def encode(
    field: Field, effort: Effort, workers: int, prospects: Prospects = _ANY, period: Period | None = None
) -> Encoded | None:
    """Try the usual foldings, or only that at a period. Return None if none suits the shape and has the prospects."""
    trials = (
        _encode_folded(field, folding, effort, workers, prospects)
        for folding in ([_at_period(field.values.shape, period)] if period else _foldings(field, effort))
        if len(folding.order) <= MOST_SITES
        and max(folding.sites) <= LONGEST
        and math.prod(folding.sites) <= MOST_PADDING * field.values.size
    )
    return min(filter(None, trials), key=lambda encoded: len(encoded.data), default=None)


def _at_period(shape: tuple[int, ...], period: Period) -> Folding:
    digits: list[tuple[int, ...]] = [(length,) for length in shape]
    digits[period.axis] = -(-shape[period.axis] // period.length), period.length
    return Folding(shape, tuple(digits), tuple(range(len(shape) + 1)))


def _foldings(field: Field, effort: Effort) -> list[Folding]:
    """Fold only the axes that are too long; where there are few, all as in a TT-matrix; and one that repeats."""
    shape = field.values.shape
    folded = quantized_folding(shape, _BASE, interleave=True)
    longest = LONGEST if len(shape) > 1 else _BASE
    digits = tuple(axis if length > longest else (length,) for axis, length in zip(folded.digits, shape))
    plain = Folding(shape, digits, tuple(range(sum(map(len, digits)))))
    both = len(shape) == 2 or (len(shape) == 3 and effort == "best")
    foldings = [plain, folded] if both and folded != plain else [plain]
    return [*foldings, _at_period(shape, period)] if (period := period_of(field, effort)) else foldings


def _corner(core: Array, most: int) -> Array:
    """Return the corner where a core is largest, with sides in proportion to the roots of its own."""
    sides = np.array(core.shape)
    while sides.prod() > most:
        sides[np.argmax((sides - 1) ** 2 / core.shape)] -= 1
    return core[tuple(map(slice, sides))]


def _bits(coefficients: Array, step: float) -> float:
    sample = coefficients.ravel("K")[:: rates.stride(coefficients.size, _SAMPLED_CELLS)]
    return rates.bits_and_error(sample, step)[0] * coefficients.size / sample.size


def _decomposed(core: Array, loss: float) -> list[Array]:
    """Return a right-orthogonal train that is within `loss` of a Tucker core, in the Frobenius norm."""
    return right_orthogonal(tt_svd(core, _share_of(core, loss), MOST_RANK).cores)


def _share_of(core: Array, loss: float) -> float:
    return min(loss / max(float(np.linalg.norm(core)), 1e-300), 1.0)


def _bits_ratio(exact: list[Array], core: Array, step: float) -> float:
    """Return about a train's bits, over those of the Tucker core that it stands for."""
    bits = []

    def count(values: Array) -> Array:
        bits.append(_bits(values, step))
        return values

    store_in_turn(exact, step, [count] * len(exact))
    return sum(bits) / (_bits(core, step) + 1)


def _encode_folded(
    field: Field, folding: Folding, effort: Effort, workers: int, prospects: Prospects
) -> Encoded | None:
    step = 1.0 if field.step == 1 else _GUESS * field.error_scale
    fractions = None if field.fractions is None else folding.fold(field.fractions)
    values, middle = filling.centred(
        replace(field, values=np.ascontiguousarray(folding.fold(field.values)), fractions=fractions)
    )
    # A train's cores are dense in any basis, so the shortest basis is the best.
    bases, core = analysis.analyse(values, step / 2, effort, workers, bonus=math.inf)
    # What is cut off here stays far below what quantising will lose.
    # In a large core a further rank has more coefficients to pay for, so more can go.
    loss = step * min(max(16, math.sqrt(core.size) * _CUT[effort]), math.sqrt(values.size) / 64)
    if len(folding.order) <= len(folding.shape) + 1:  # the many digits of other foldings are in order already
        order = choose_axis_order(_corner(core, _ORDER_SAMPLE[effort]), _share_of(core, loss), most=core.size)
        folding = replace(folding, order=tuple(folding.order[site] for site in order))
        bases, core = [bases[site] for site in order], core.transpose(order)
    if prospects.in_corner < math.inf and core.size > 4 * _TRIAL_CELLS:
        corner = _corner(core, _TRIAL_CELLS).astype(np.float64, order="C")
        ratio = _bits_ratio(_decomposed(corner, _WORTHWHILE * step * corner.size**0.5), corner, step)
        if ratio > prospects.in_corner or ratio * _bits(core, step) > prospects.per_value * field.count:
            return None
    exact = _decomposed(core := core.astype(np.float64, order="C"), loss)
    if prospects.in_all < math.inf and _bits_ratio(exact, core, step) > prospects.in_all:
        return None

    def approximate(coarseness: float) -> tuple[bytes, Synthesis]:
        train = Train(middle, folding, bases, _quantised(exact, coarseness, effort))
        return train.to_bytes(effort), train.synthesise

    return balance.encode(field, approximate, step, _SEARCH_RATIO[effort], effort, workers)._replace(names=("tt",))


def _principal_part(matrix: Array, least: float) -> Array:
    """Return the left singular vectors times their values: the first, and all whose squared value passes `least`."""
    vectors, energies = singular_vectors(matrix.T, precise=least < GRAM_RESOLUTION * float(np.vdot(matrix, matrix)))
    return matrix @ vectors[:, : max(1, int(np.count_nonzero(energies > least)))]


def _quantised(exact: list[Array], step: float, effort: Effort) -> list[Core]:
    stored = []

    def store(values: Array) -> Array:
        stored.append(cores.quantise(values, step, effort, crop=False))
        return stored[-1].values(np.float64)

    store_in_turn(exact, step, [store] * len(exact))
    return stored


def store_in_turn(exact: list[Array], step: float, stores: Sequence[Callable[[Array], Array]]) -> None:
    """Pass each core of a right-orthogonal train to its store, which quantises by `step` and returns the result.

    Each core is refitted to the stored one before it, and loses the ranks that would not pay for their coefficients.
    """
    centre = exact[0]
    for store, following in zip(stores, exact[1:]):
        matrix = centre.reshape(-1, centre.shape[2])
        weighted = _principal_part(matrix, (_WORTHWHILE * step) ** 2 * (len(matrix) + following[0].size))
        columns = unit_columns(store(weighted.reshape(*centre.shape[:2], -1))).reshape(weighted.shape)
        centre = np.tensordot(
            np.linalg.pinv(columns.T @ columns, _WEAKEST**2, True) @ (columns.T @ matrix), following, 1
        )
    stores[-1](centre)
