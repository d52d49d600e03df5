"""Estimating what a bound costs by encoding a part of each variable."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, grid
from tcompress.base.threads import ordered_map, share_workers
from tcompress.codec.encoded import EncodedChunk
from tcompress.files.plan import Plan
from tcompress.files.sharing.encoding import encode_group
from tcompress.files.sharing.groups import groups_of
from tcompress.files.work import Work
from tcompress.pipeline.chunking import peak_bytes
from tcompress.pipeline.chunks import encode_box
from tcompress.sources.access.tiles import shrunk
from tcompress.spec.bounds import Bounds
from tcompress.spec.packing import Packing

# A file of up to this many values is encoded in full; of a larger one, that many or SHARE of it.
FULL_CELLS = 1 << 25
SHARE = 1 / 16
FEWEST_CELLS = 1 << 15
# Small blocks are encoded all over a large variable, to find parts that are typical of it.
PROBED_CELLS, PROBE_CELLS, PROBES_PER_PART, MOST_PROBED_PARTS = 1 << 25, 1 << 14, 4, 32
PROBE_BOUNDS = Bounds(range_error=1e-3)
GOLDEN = (math.sqrt(5) - 1) / 2
FRAME_BYTES, MEMBER_BYTES = 80, 40  # about what the container adds to a chunk, and to a variable in a shared one


@dataclass(frozen=True)
class SampleEstimate:
    """Errors are in physical units."""

    stored_bytes: float
    max_error: float
    rms_error: float
    mean_error: float


def sampled_share(plans: Mapping[str, Plan]) -> float:
    total = sum(plan.variable.size for plan in plans.values())
    return min(max(FULL_CELLS / max(total, 1), SHARE), 1.0)


def scattered(boxes: Sequence[Box], count: int) -> list[Box]:
    """Pick boxes all over a grid. A fixed stride could fall in step with one of its axes."""
    places = sorted(range(len(boxes)), key=lambda index: ((index + 0.5) * GOLDEN) % 1)
    return [boxes[places[(2 * pick + 1) * len(boxes) // (2 * count)]] for pick in range(count)]


def encode_part(plan: Plan, bounds: Bounds, box: Box, values: Array, workers: int = 1) -> EncodedChunk:
    settings = plan.with_bounds(bounds).settings
    return encode_box(values, box, settings.tolerance(plan.survey), settings.options, workers, settings.points)


def probed_cost(plan: Plan, part: Box, rng: np.random.Generator) -> float:
    """Return a figure that is roughly proportional to a part's encoded size."""
    shape, total = shrunk(part.shape, PROBE_CELLS), 0
    slack = np.subtract(part.shape, shape)
    # A Latin hypercube: along each axis, one probe falls in each stretch.
    places = (rng.permuted(np.tile(np.arange(PROBES_PER_PART), (len(shape), 1)), axis=1).T + 0.5) / PROBES_PER_PART
    for place in places:
        box = Box(tuple((part.start + place * slack).astype(int).tolist()), shape)
        total += len(encode_part(plan, PROBE_BOUNDS, box, plan.settings.read(plan.variable.values, box)).data)
    return total * part.size / math.prod(shape)


def choose_parts(plan: Plan, share: float) -> list[tuple[Box, float]]:
    """Choose boxes to encode, each with the number of its like that it stands for.

    They are whole chunks where the share allows, since smaller boxes compress less well.
    """
    variable = plan.variable
    cells = max(share * variable.size, FEWEST_CELLS)
    unit = shrunk(plan.chunks, cells)
    boxes, count = list(grid(variable.values.shape, unit)), int(cells // math.prod(unit))
    if share == 1 or count >= len(boxes):
        return [(box, 1.0) for box in boxes]
    # Each probe of a compressed source would inflate whole blocks of it.
    if plan.exact or variable.deflate or variable.size < PROBED_CELLS or count >= MOST_PROBED_PARTS:
        chosen = scattered(boxes, count)
        return [(box, variable.size / sum(each.size for each in chosen)) for box in chosen]
    probed, rng = scattered(boxes, min(len(boxes), MOST_PROBED_PARTS)), np.random.default_rng(0)
    costs = np.array([probed_cost(plan, box, rng) for box in probed])
    order = np.argsort(costs)
    # Each chosen box stands for an equal share of the whole cost.
    quantiles = (np.arange(count) + 0.5) / count * costs.sum()
    picks, times = np.unique(order[np.searchsorted(np.cumsum(costs[order]), quantiles)], return_counts=True)
    whole = costs.sum() * variable.size / sum(box.size for box in probed)
    return [(probed[pick], float(whole * n / count / costs[pick])) for pick, n in zip(picks, times)]


class Sample:
    """Parts of each variable of a file, which can be encoded under any bounds."""

    def __init__(self, plans: Mapping[str, Plan], work: Work) -> None:
        self.plans, self.work, self.share = plans, work, sampled_share(plans)
        self.parts = {name: choose_parts(plan, self.share) for name, plan in plans.items()}

    def estimate(self, asked: Mapping[str, Sequence[Bounds]]) -> dict[str, list[SampleEstimate]]:
        """Estimate each named variable under each of its bounds."""
        parts = [(self.plans[name], box, weight) for name in asked for box, weight in self.parts[name]]
        sizes = [
            box.size * plan.variable.values.dtype.itemsize * len(asked[plan.variable.name]) for plan, box, _ in parts
        ]
        advance = self.work.stage("sample", sum(sizes))
        largest = max((peak_bytes(box.shape, plan.settings) for plan, box, _ in parts), default=1)
        tries = sum(len(asked[plan.variable.name]) for plan, _, _ in parts)
        at_once, each = share_workers(self.work.workers, tries, self.work.codec_memory // largest)

        def jobs() -> Iterator[tuple[Plan, int, Box, float, Array]]:
            for plan, box, weight in parts:
                values = plan.settings.read(plan.variable.values, box) if box.shape else plan.variable.values[()]
                yield from ((plan, rung, box, weight, values) for rung in range(len(asked[plan.variable.name])))

        def run(job: tuple[Plan, int, Box, float, Array]) -> tuple[str, int, Array]:
            plan, rung, box, weight, values = job
            name = plan.variable.name
            chunk = encode_part(plan, asked[name][rung], box, np.asarray(values), each)
            advance(values.nbytes)
            size, count = weight * sum(len(each.data) + FRAME_BYTES for each in chunk.tiers), weight * chunk.count
            figures = size, count, chunk.max_error, chunk.rms_error * math.sqrt(count), chunk.mean_error * count
            return name, rung, np.array(figures)

        found: dict[str, list[list[Array]]] = {name: [[np.zeros(5)] for _ in asked[name]] for name in asked}
        for name, rung, figures in ordered_map(run, jobs(), at_once):
            found[name][rung].append(figures)
        estimates = {
            name: [combined(np.array(rows), self.plans[name].settings.packing or Packing()) for rows in found[name]]
            for name in asked
        }
        for rung in range(max(map(len, asked.values()), default=0)):
            plans = {name: self.plans[name].with_bounds(own[rung]) for name, own in asked.items() if rung < len(own)}
            alone = {name: estimates[name][rung].stored_bytes for name in plans}
            for name, size in self._shared_sizes(plans, alone).items():
                estimates[name][rung] = replace(estimates[name][rung], stored_bytes=size)
        return estimates

    def _shared_sizes(self, plans: Mapping[str, Plan], alone: Mapping[str, float]) -> dict[str, float]:
        """Estimate the variables that may share chunks. Groups that are not encoded gain as much as those that are."""
        lossy = {name: plan for name, plan in plans.items() if not plan.settings.bounds.lossless}
        groups = groups_of(lossy, self.work.codec_memory)
        sizes: dict[str, float] = {}
        for group in groups[:: round(1 / self.share)]:
            names = [plan.variable.name for plan in group.plans]
            sizes |= {name: alone[name] for name in names}
            if chunk := encode_group(group, self.work.threads):
                sizes |= {names[place]: len(chunk.data) / len(chunk.members) + MEMBER_BYTES for place in chunk.members}
        share = sum(sizes.values()) / max(sum(alone[name] for name in sizes), 1)
        return {plan.variable.name: share * alone[plan.variable.name] for each in groups for plan in each.plans} | sizes


def combined(rows: Array, packing: Packing) -> SampleEstimate:
    sizes, counts, worst, norms, totals = rows.T
    rms = math.hypot(*norms) / math.sqrt(max(counts.sum(), 1))
    mean = float(totals.sum() / max(counts.sum(), 1)) * float(packing.scale)
    return SampleEstimate(float(sizes.sum()), float(worst.max()) * packing.unit, rms * packing.unit, mean)
