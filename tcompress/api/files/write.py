"""Planned variables into a .tcz file."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

from tcompress.api.files.inputs import Inputs, loaded
from tcompress.api.files.origin import NOTE, SKELETON, Origin, seam_note
from tcompress.api.files.plan import Plan
from tcompress.api.files.work import Work
from tcompress.codec.settings import EncodedChunk
from tcompress.container.boxes import Box, grid
from tcompress.container.encoding import encode_box
from tcompress.container.metadata import Declaration, describe
from tcompress.container.plan import working_bytes
from tcompress.container.pool import ordered_map
from tcompress.container.writer import Writer
from tcompress.sources.skeleton import Skeletons
from tcompress.sources.tiles import Advance, in_chunks

# Up to this size, variables are encoded side by side. Above it, the threads share one variable.
SMALL_VALUES = 1 << 22


def write_tcz(path: Path, inputs: Inputs, plans: Mapping[str, Plan], work: Work) -> None:
    """Write a draft, whose folder takes any scratch files."""
    advance = work.stage("encode", sum(plan.variable.nbytes for plan in plans.values()))
    with Writer(path, workers=work.workers, memory=work.codec_memory) as writer:
        writer.attrs.update(inputs.whole.groups.get("", {}))
        writer.groups.update({name: attrs for name, attrs in inputs.whole.groups.items() if name})
        if inputs.files:
            writer.notes[NOTE] = Origin.of_inputs(inputs).as_note()
            writer.write_blob(SKELETON, cast(IO[bytes], Skeletons(inputs.files)))
        for small, group in itertools.groupby(plans.values(), key=lambda plan: is_small(plan, work)):
            if small:
                write_small(writer, list(group), inputs, advance)
                continue
            for plan in group:
                write_large(writer, plan, inputs, work, path.parent, advance)
        inputs.check_unchanged()


def is_small(plan: Plan, work: Work) -> bool:
    variable = plan.variable
    fits = (work.workers + 1) * working_bytes(variable.size, variable.values.dtype) <= work.codec_memory
    one_chunk = fits and variable.size <= SMALL_VALUES and plan.chunks == variable.values.shape
    return not variable.size or not variable.values.shape or (one_chunk and not plan.coords)


def description(plan: Plan, inputs: Inputs) -> dict[str, Any]:
    variable, seam = plan.variable, inputs.seams.get(plan.variable.name)
    notes = {"exact": plan.exact, "deflate": variable.deflate, "seam": seam and seam_note(seam)}
    notes = {key: value for key, value in notes.items() if value}
    return {
        "dims": variable.dims,
        "attrs": variable.attrs,
        "notes": notes,
        "chunks": plan.chunks,
        **plan.settings,
    }


def write_small(writer: Writer, plans: list[Plan], inputs: Inputs, advance: Advance) -> None:
    at_once = min(writer.workers, len(plans))

    def encode(plan: Plan) -> tuple[Declaration, list[tuple[Box, EncodedChunk]]]:
        name, values = plan.variable.name, plan.variable.values
        declared, recipe = describe(
            name, values.shape, values.dtype, writer.memory, **description(plan, inputs)
        )
        tolerance = recipe.tolerance(plan.survey)
        chunks = [
            (
                box,
                encode_box(
                    recipe.read(values, box), box, tolerance, recipe.options, writer.workers // at_once
                ),
            )
            for box in grid(declared.shape, declared.chunk_shape)
        ]
        advance(plan.variable.nbytes)
        return replace(declared, sentinels=plan.survey.sentinels, keep_zeros=tolerance.keep_zeros), chunks

    in_memory = (replace(plan, variable=loaded(plan.variable)) for plan in plans)
    for declared, chunks in ordered_map(encode, in_memory, at_once):
        writer.write_encoded(declared, chunks)


def write_large(
    writer: Writer, plan: Plan, inputs: Inputs, work: Work, scratch: Path, advance: Advance
) -> None:
    variable, chunks = plan.variable, plan.chunks
    with in_chunks(variable.values, variable.grain, chunks, work.space(scratch)) as values:
        writer.write(
            variable.name,
            values,
            survey=plan.survey,
            progress=lambda _, count: advance(count),
            **description(plan, inputs),
        )
