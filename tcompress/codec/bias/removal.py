"""From a model's output to one without bias: measure, shift, and measure again."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.audit import Audit, Auditor
from tcompress.codec.bias import planning, slices
from tcompress.codec.bias.balance import ErrorShares
from tcompress.codec.bias.shifts import MOST_LAYERS, Shifts
from tcompress.codec.lattices.base import Placed
from tcompress.codec.lattices.even import Even
from tcompress.codec.lattices.warped import Warped
from tcompress.codec.models.base import everything

# Each try at shifting has smallest blocks of 2**this cells. What is left after them is mended with exact cells.
_TRIES = (6, 4, 4, 2, 0, 0)
_SLICE_TRIES = 4
# In a small chunk, a slice may move by a share of the bound though a few cells lack the room. Those are stored exactly,
# which is quicker than shifting blocks, and on a smooth field far smaller.
_FEW_CELLS, _BORROWED_ROOM, _FEW_STRAGGLERS = 1 << 17, 0.1, 8


class Unbiased(NamedTuple):
    shifts: Shifts
    audit: Audit


def numbers_per_bound(placed: Placed, auditor: Auditor) -> float:
    """Return how many of a lattice's numbers make the error against which bias is judged."""
    lattice, field = placed
    return min(auditor.tolerance.bias_scale / lattice.unit if isinstance(lattice, Even) else field.step / 2, field.top)


def _by_slices(
    placed: Placed, floor: int, numbers: Array, auditor: Auditor, present: Array | None, workers: int
) -> Unbiased | None:
    """Return the result if the model's numbers have no bias, or if shifts of whole slices take it out."""
    (lattice, field), tolerance, shape = placed, auditor.tolerance, numbers.shape
    leading, shifts = slices.leading_axes(tolerance.slicing), Shifts(shape, field.top)
    if not auditor.can_average(lattice, run := math.prod(shape[leading:])):
        return None
    plan: slices.Plan | None = None
    most_stragglers = math.inf
    for _ in range(_SLICE_TRIES):
        audit = auditor.measure(lattice, shifts.apply(numbers, everything(shape)) if shifts else numbers, workers, run)
        if len(audit.stragglers) > most_stragglers:
            break
        runs = slices.means(audit.shares, shape, leading, present)
        if auditor.snapped or not slices.are_biased(runs, tolerance.slicing):
            return Unbiased(shifts, audit)
        if not plan:
            per_bound = numbers_per_bound(placed, auditor)
            room = (tolerance.absolute - audit.max_error) / tolerance.bias_scale * per_bound - 1
            if numbers.size <= _FEW_CELLS and room < _BORROWED_ROOM * per_bound:
                room, most_stragglers = _BORROWED_ROOM * per_bound, len(audit.stragglers) + _FEW_STRAGGLERS
            plan = slices.Plan.of(field, numbers, floor, per_bound, room)
        if not (plan := plan.extended(runs, tolerance.slicing)):
            break
        shifts = replace(shifts, layers=(plan.layer,))
    return None


def remove(placed: Placed, floor: int, numbers: Array, auditor: Auditor, workers: int) -> Unbiased:
    """Return the shifts for a model's numbers, and the audit of the values that then come back."""
    (lattice, field), slicing, per_bound = placed, auditor.tolerance.slicing, numbers_per_bound(placed, auditor)
    shifts = Shifts(numbers.shape, field.top)  # until something is shifted, the lattice's clamp keeps the floor
    weightings = [None] if auditor.snapped else auditor.weightings(has_holes=field.holes > 0)
    if found := _by_slices(placed, floor, numbers, auditor, weightings[0], workers):
        return found
    if auditor.snapped:  # its values must stay on their grid
        return Unbiased(shifts, auditor.measure(lattice, numbers, workers))
    # The numbers under a logarithm may be those of the magnitudes, with the signs kept apart.
    is_mirrored = auditor.floats < 0 if isinstance(lattice, Warped) and lattice.keeps_signs_apart else None
    tries = iter(_TRIES if field.step > 1 else ())
    while True:
        shifted = shifts.apply(numbers, everything(numbers.shape))
        audit = auditor.measure(lattice, shifted, workers)
        measures = (ErrorShares(audit.shares, weights, is_mirrored) for weights in weightings)
        if not (biased := next((errors for errors in measures if errors.are_biased(slicing)), None)):
            return Unbiased(shifts, audit)
        if floor and not shifts:
            shifted = np.maximum(numbers, floor)
        failed = None
        for doublings in tries:
            if doublings == failed:
                continue
            layers, failed = planning.plan(field, shifted, floor, biased, slicing, per_bound, doublings), doublings
            if 0 < len(layers) <= MOST_LAYERS - len(shifts.layers):
                shifts = replace(shifts, floor=floor, layers=(*shifts.layers, *layers))
                break
        else:
            auditor = auditor._replace(pinned=np.union1d(auditor.pinned, biased.worst_cells(slicing)))
