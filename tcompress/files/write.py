"""Planned variables into a .tcz file."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from tcompress.base.arrays import Sliceable
from tcompress.base.boxes import Box
from tcompress.base.threads import ordered_map
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.loss import EARLIER_NOTE, Loss
from tcompress.container.format.metadata import Declaration
from tcompress.container.write.draft import Draft
from tcompress.files.archives.losses import earlier_losses
from tcompress.files.archives.origin import NOTE, Origin, seam_note
from tcompress.files.archives.skeletons import SkeletonBlob
from tcompress.files.inputs import Inputs, loaded
from tcompress.files.plan import Plan
from tcompress.files.recorded import for_repacking, without_promise
from tcompress.files.sharing.encoding import encode_group
from tcompress.files.sharing.groups import groups_of
from tcompress.files.work import Work
from tcompress.pipeline import sequence
from tcompress.pipeline.chunking import peak_bytes
from tcompress.pipeline.executor import Executor, Threads
from tcompress.sources.access.tiles import MOST_REPEATS, Workspace, in_chunks, repeats, tile_along

# Up to this size, variables are encoded side by side. Above it, the threads share one variable.
SMALL_VALUES = 1 << 22
# How many small variables a cluster has at a time, and the least size that is worth the trip.
CLUSTER_VARIABLES, CLUSTER_VALUES = 32, 1 << 12
# Variables of up to TINY_BYTES are encoded first, and wait in memory. The root holds those that come to HELD_BYTES.
TINY_BYTES, ALL_TINY_BYTES, HELD_BYTES = 1 << 14, 1 << 24, 512
Encoded = tuple[str, Iterable[tuple[Box, EncodedChunk]]]
Encoder = Callable[[Plan, Sliceable, Executor], Encoded]


def write_tcz(path: Path, inputs: Inputs, plans: Mapping[str, Plan], work: Work) -> None:
    """Write a draft, whose folder takes any scratch files."""
    advance = work.stage("encode", sum(plan.variable.nbytes for plan in plans.values()))
    earlier, space = earlier_losses(inputs), work.space(path.parent)

    def encode(plan: Plan, values: Sliceable, executor: Executor) -> Encoded:
        """One variable, through the pipeline."""
        grain, tile = plan.variable.grain, None
        if repeats(values.shape, plan.chunks, grain) > MOST_REPEATS:
            tile = tile_along(values, grain, None, space.cells(values.dtype))
        blocks = executor.blocks(values, plan.settings, plan.chunks, tile)
        encoding = sequence.encode(blocks, plan.settings, plan.survey, lambda _, count: advance(count))
        return plan.variable.name, encoding.chunks

    def encoded(chosen: Iterable[Plan]) -> Iterator[Encoded]:
        for small, group in itertools.groupby(chosen, key=lambda plan: is_small(plan, work)):
            alike = list(group)
            yield from side_by_side(alike, encode, work) if small else one_by_one(alike, encode, work, space)

    skeleton = SkeletonBlob(inputs)
    numbers = {name: number for number, name in enumerate(plans)}
    declarations = [declaration_of(plan, inputs, earlier) for plan in plans.values()]
    plans = {name: for_repacking(plan, inputs.seams.get(name)) for name, plan in plans.items()}
    groups = groups_of(plans, work.codec_memory)
    grouped = {plan.variable.name for group in groups for plan in group.plans}
    tiny = tiny_plans(plan for name, plan in plans.items() if name not in grouped)
    early = {numbers[name]: list(chunks) for name, chunks in encoded(tiny)}
    held = {number: chunks[0][1] for number, chunks in early.items() if is_held(chunks)}
    with Draft(path, about(inputs)) as draft:
        if skeleton.is_held:
            ((_, held[len(plans)]),) = skeleton.chunks()
        draft.begin(declarations + [skeleton.declaration] * bool(inputs.files), held)
        if inputs.files and not skeleton.is_held:
            draft.write(len(plans), skeleton.chunks())
        for number in sorted(early.keys() - held.keys()):
            draft.write(number, early[number])
        written = set(early)
        for group in groups:
            if chunk := encode_group(group, work.cluster or work.threads):
                members = {numbers[group.plans[place].variable.name]: each for place, each in chunk.members.items()}
                draft.write_shared(chunk._replace(members=members))
                written |= members.keys()
                advance(len(members) * group.plans[0].variable.nbytes)
        for name, chunks in encoded(plan for name, plan in plans.items() if numbers[name] not in written):
            draft.write(numbers[name], chunks)
        inputs.check_unchanged()


def about(inputs: Inputs) -> dict[str, dict[str, Any]]:
    groups = dict(inputs.whole.groups)
    notes = {NOTE: Origin.of_inputs(inputs).as_note()} if inputs.files else {}
    return {"attrs": groups.pop("", {}), "groups": groups, "notes": notes}


def tiny_plans(plans: Iterable[Plan]) -> list[Plan]:
    """Choose the variables to encode first, since the root may hold them."""
    tiny = [plan for plan in plans if 0 < plan.variable.nbytes <= TINY_BYTES]
    totals = itertools.accumulate(plan.variable.nbytes for plan in tiny)
    return [plan for plan, total in zip(tiny, totals) if total <= ALL_TINY_BYTES]


def is_held(chunks: Sequence[tuple[Box, EncodedChunk]]) -> bool:
    return len(chunks) == 1 and not chunks[0][1].coarser and len(chunks[0][1].data) <= HELD_BYTES


def is_small(plan: Plan, work: Work) -> bool:
    variable = plan.variable
    fits = (work.workers + 1) * peak_bytes(variable.values.shape, plan.settings) <= work.codec_memory
    one_chunk = fits and variable.size <= SMALL_VALUES and plan.chunks == variable.values.shape
    return not plan.settings.request and (not variable.size or not variable.values.shape or one_chunk)


def declaration_of(plan: Plan, inputs: Inputs, earlier: Mapping[str, Loss]) -> Declaration:
    variable, seam = plan.variable, inputs.seams.get(plan.variable.name)
    notes = {"exact": plan.exact, "deflate": variable.deflate, "seam": seam and seam_note(seam)}
    notes[EARLIER_NOTE] = variable.name in earlier and earlier[variable.name].to_json()
    settled = plan.declaration({key: value for key, value in notes.items() if value})
    return without_promise(settled, time_axis=None, vertical_axis=None) if seam and seam.rounding else settled


def side_by_side(plans: list[Plan], encode: Encoder, work: Work) -> Iterator[Encoded]:
    """Encode small variables, several at a time. Those that stay on this machine are read on the calling thread."""
    at_once = min(CLUSTER_VARIABLES if work.cluster else work.workers, len(plans))
    here = Threads(max(1, work.workers // at_once), work.codec_memory)

    def placed(plan: Plan) -> tuple[Plan, Sliceable, Executor]:
        if work.cluster and plan.variable.size >= CLUSTER_VALUES:
            return plan, plan.variable.values, work.cluster
        return plan, loaded(plan.variable).values, here

    def finished(job: tuple[Plan, Sliceable, Executor]) -> Encoded:
        name, chunks = encode(*job)
        return name, list(chunks)

    return ordered_map(finished, map(placed, plans), at_once)


def one_by_one(plans: Iterable[Plan], encode: Encoder, work: Work, space: Workspace) -> Iterator[Encoded]:
    """Encode large variables, each with all the workers."""
    for plan in plans:
        if work.cluster and not plan.settings.request:  # expressions read other variables, and so are traced here
            yield encode(plan, plan.variable.values, work.cluster)
            continue
        with ExitStack() as stack:
            if plan.settings.request:
                from tcompress.files.derived.planning import ready_to_encode

                ready = stack.enter_context(ready_to_encode(plan.variable, plan.settings, plan.chunks, space))
                plan = replace(plan, variable=ready[0], settings=ready[1])
            values = stack.enter_context(in_chunks(plan.variable.values, plan.variable.grain, plan.chunks, space))
            yield encode(plan, values, work.threads)
