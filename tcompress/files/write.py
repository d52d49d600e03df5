"""Planned variables into a .tcz file."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from tcompress.base.boxes import Box
from tcompress.base.threads import ordered_map
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.loss import EARLIER_NOTE, Loss
from tcompress.container.format.metadata import Declaration
from tcompress.container.write.writer import Writer
from tcompress.files.archives.losses import earlier_losses
from tcompress.files.archives.origin import NOTE, SKELETON, Origin, seam_note
from tcompress.files.inputs import Inputs, loaded
from tcompress.files.plan import Plan
from tcompress.files.work import Work
from tcompress.pipeline.chunking import working_bytes
from tcompress.sources.access.tiles import MOST_REPEATS, Advance, Workspace, in_chunks, repeats, tile_along
from tcompress.sources.skeleton import Skeletons

# Up to this size, variables are encoded side by side. Above it, the threads share one variable.
SMALL_VALUES = 1 << 22
# How many small variables a cluster has at a time, and the least size that is worth the trip.
CLUSTER_VARIABLES, CLUSTER_VALUES = 32, 1 << 12
Keywords = Callable[[Plan], dict[str, Any]]


def write_tcz(path: Path, inputs: Inputs, plans: Mapping[str, Plan], work: Work) -> None:
    """Write a draft, whose folder takes any scratch files."""
    advance = work.stage("encode", sum(plan.variable.nbytes for plan in plans.values()))
    described = partial(keywords, inputs=inputs, earlier=earlier_losses(inputs))
    with Writer(path, workers=work.workers, memory=work.codec_memory) as writer:
        writer.attrs.update(inputs.whole.groups.get("", {}))
        writer.groups.update({name: attrs for name, attrs in inputs.whole.groups.items() if name})
        if inputs.files:
            writer.notes[NOTE] = Origin.of_inputs(inputs).as_note()
            writer.write_blob(SKELETON, cast(IO[bytes], Skeletons(inputs.files)))
        for small, group in itertools.groupby(plans.values(), key=lambda plan: is_small(plan, work)):
            if work.cluster:
                write_on_cluster(writer, list(group), described, work, advance, small)
                continue
            if small:
                write_small(writer, list(group), described, advance)
                continue
            for plan in group:
                write_large(writer, plan, described, work.space(path.parent), advance)
        inputs.check_unchanged()


def is_small(plan: Plan, work: Work) -> bool:
    variable = plan.variable
    fits = (work.workers + 1) * working_bytes(variable.size, variable.values.dtype) <= work.codec_memory
    one_chunk = fits and variable.size <= SMALL_VALUES and plan.chunks == variable.values.shape
    return not variable.size or not variable.values.shape or one_chunk


def keywords(plan: Plan, inputs: Inputs, earlier: Mapping[str, Loss]) -> dict[str, Any]:
    """Return what `Writer.write` takes beside the name and the values."""
    variable, seam = plan.variable, inputs.seams.get(plan.variable.name)
    notes = {"exact": plan.exact, "deflate": variable.deflate, "seam": seam and seam_note(seam)}
    notes[EARLIER_NOTE] = variable.name in earlier and earlier[variable.name].to_json()
    found: dict[str, Any] = {
        "dims": variable.dims,
        "attrs": variable.attrs,
        "chunks": plan.chunks,
        "survey": plan.survey,
    }
    found["notes"] = {key: value for key, value in notes.items() if value}
    if plan.points is not None:
        is_table = inputs.whole.variables[plan.coords[0]].values.shape == plan.points.shape
        found |= {"coords": plan.coords[0] if is_table else plan.coords, "points": plan.points}
    return found | plan.settings


def write_small(writer: Writer, plans: list[Plan], described: Keywords, advance: Advance) -> None:
    at_once = min(writer.workers, len(plans))

    def encode(plan: Plan) -> tuple[Declaration, list[tuple[Box, EncodedChunk]]]:
        variable = plan.variable
        declared, chunks = writer.prepare(
            variable.name, variable.values, workers=writer.workers // at_once, **described(plan)
        )
        return declared, list(chunks)

    in_memory = (replace(plan, variable=loaded(plan.variable)) for plan in plans)
    for declared, chunks in ordered_map(encode, in_memory, at_once):
        advance(writer.write_encoded(declared, chunks).raw_bytes)


def write_large(writer: Writer, plan: Plan, described: Keywords, space: Workspace, advance: Advance) -> None:
    variable = plan.variable
    with in_chunks(variable.values, variable.grain, plan.chunks, space) as values:
        writer.write(variable.name, values, progress=lambda _, count: advance(count), **described(plan))


def write_on_cluster(
    writer: Writer, plans: list[Plan], described: Keywords, work: Work, advance: Advance, small: bool
) -> None:
    def encode(plan: Plan) -> tuple[Declaration, Iterable[tuple[Box, EncodedChunk]]]:
        values, grain = plan.variable.values, plan.variable.grain
        given = described(plan)
        given["progress"] = lambda _, count: advance(count)
        if plan.variable.size < CLUSTER_VALUES:
            return writer.prepare(plan.variable.name, values, workers=1, **given)
        if repeats(values.shape, plan.chunks, grain) > MOST_REPEATS:
            given["tile"] = tile_along(values, grain, None, work.space().cells(values.dtype))
        declared, chunks = work.cluster.prepare(writer, plan.variable.name, values, **given)
        return declared, list(chunks) if small else chunks

    at_hand = (replace(p, variable=loaded(p.variable)) if p.variable.size < CLUSTER_VALUES else p for p in plans)
    for declared, chunks in ordered_map(encode, at_hand, CLUSTER_VARIABLES if small else 1):
        writer.write_encoded(declared, chunks)
