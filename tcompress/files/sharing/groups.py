"""Which fields of a file are tried in one chunk."""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.container.read.shared import OPEN_BYTES
from tcompress.files.plan import Plan
from tcompress.pipeline.chunking import CHUNK_VALUES, peak_bytes
from tcompress.sources.conventions import text
from tcompress.sources.families import families
from tcompress.sources.fields.roles import SMALLEST_FIELD
from tcompress.sources.model import SourceVariable
from tcompress.spec.bounds import Bounds
from tcompress.spec.tolerance import Tolerance

FEWEST_MEMBERS = 3
MOST_MARKERS = 8  # sentinels, and likewise piles, that one chunk keeps exact for its members


@dataclass(frozen=True)
class Group:
    """Variables of one shape, which read as one array with a new first axis."""

    plans: Sequence[Plan]

    @property
    def shape(self) -> Shape:
        return len(self.plans), *self.plans[0].variable.values.shape

    @property
    def dtype(self) -> np.dtype:
        return self.plans[0].settings.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        chosen = self.plans[key[0]]
        shape = [len(range(length)[side]) for length, side in zip(self.shape, key)]
        values = np.empty(shape, self.dtype)
        for layer, plan in zip(values, chosen):
            layer[...] = plan.settings.unmasked(plan.variable.values[key[1:]])
        return values


def groups_of(plans: Mapping[str, Plan], memory: int, promised: Mapping[str, Bounds] | None = None) -> list[Group]:
    """Cut each family of like fields into runs that fit in a chunk.

    Where the plans have only what earlier errors left of the bounds, which is never equal, `promised` has the whole.
    """

    def trait(variable: SourceVariable) -> Hashable:
        settings = plans[variable.name].settings
        settings = replace(settings, bounds=promised[variable.name]) if promised else settings
        return variable.values.shape, settings, text(variable.attrs, "units")

    found = families((plan.variable for plan in plans.values() if _may_share(plan)), trait)
    # Whoever reads a file step by step has one chunk of every family open.
    deepest = min(OPEN_BYTES, memory // 4) // max(sum(plans[family[0]].variable.nbytes for family in found), 1)
    groups = []
    for family in found:
        first = plans[family[0]]
        room = min(CHUNK_VALUES // first.variable.size, memory // peak_bytes(first.chunks, first.settings) // 2)
        runs = _runs([plans[name] for name in family], min(deepest, room))
        groups += [Group(run) for run in runs if len(run) >= FEWEST_MEMBERS]
    return groups


def _may_share(plan: Plan) -> bool:
    settings, shape = plan.settings, plan.variable.values.shape
    if (
        plan.exact
        or settings.bounds.conditions
        or plan.alone
        or plan.coords
        or settings.options.method != "auto"
        or plan.chunks != shape
    ):
        return False
    if settings.tiers:
        return False
    # An extreme must fit in a description's double.
    is_real = settings.dtype.kind == "f" or (settings.dtype.kind in "iu" and settings.dtype.itemsize < 8)
    tolerance = settings.tolerance(plan.survey)
    is_plain = not (tolerance.level_errors or tolerance.components or tolerance.ordered) and tolerance.rms == math.inf
    return is_real and is_plain and 0 < len(shape) < 8 and (tolerance.relative == math.inf or not is_large(plan))


def is_large(plan: Plan) -> bool:
    """Tell whether a variable is a field by itself, and so has to be free of bias by itself."""
    return plan.variable.size >= SMALLEST_FIELD


def _runs(plans: list[Plan], longest: int) -> Iterator[list[Plan]]:
    """Cut into runs of one length if that can be, since those keep a grid of blocks regular."""
    if longest < FEWEST_MEMBERS:
        return
    fewest = -(-len(plans) // longest)
    count = next((count for count in range(fewest, 2 * fewest) if not len(plans) % count), fewest)
    for start, stop in itertools.pairwise(len(plans) * place // count for place in range(count + 1)):
        yield plans[start:stop]


def joint_guards(plans: Sequence[Plan]) -> tuple[Tolerance, dict[int, Tolerance]]:
    """Return what a shared chunk keeps beside its limits, and by place the tolerance of each variable that it serves.

    It does not serve a constant, nor a variable with sentinels or piles that few others have.
    """
    own = [plan.settings.tolerance(plan.survey) for plan in plans]
    sentinels, kept = _commonest([plan.survey.sentinels for plan in plans]), _commonest([each.kept for each in own])
    served = {
        place: tolerance
        for place, (plan, tolerance) in enumerate(zip(plans, own))
        if plan.survey.spread and tolerance.absolute and tolerance.relative
        if {*plan.survey.sentinels} <= {*sentinels} and {*tolerance.kept} <= {*kept}
    }
    thresholds = tuple(sorted({threshold for each in own for threshold in each.thresholds}))
    missing = plans[0].settings.missing.with_values(sentinels)
    tightest = min(served.values() or own, key=lambda each: each.relative)
    return replace(tightest, missing=missing, kept=kept, thresholds=thresholds, extremes=(), slicing=()), served


def _commonest(markers: list[tuple[float, ...]]) -> tuple[float, ...]:
    return tuple(sorted(value for value, _ in Counter(itertools.chain(*markers)).most_common(MOST_MARKERS)))
