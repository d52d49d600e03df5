"""Dask: encode where the data is, and read variables as Dask arrays.

Workers send back only surveys and compressed chunks; the client is the one writer.
"""

import itertools
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tcompress.codec.settings import EncodedChunk, Tolerance
from tcompress.codec.survey import Survey, Surveyor, merged
from tcompress.container.boxes import Box, Shape, grid
from tcompress.container.encoding import encode_box
from tcompress.container.metadata import Summary
from tcompress.container.pool import worker_count
from tcompress.container.recipe import Progress, Recipe
from tcompress.container.variable import Variable
from tcompress.container.writer import Writer
from tcompress.extras import needs

with needs("dask"):
    import dask
    import dask.array as da
    import distributed


def write(
    file: Writer,
    name: str,
    source: Any,
    *,
    client: Any = None,
    survey: Survey | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Summary:
    """Like `file.write`, on a cluster: `client`'s, or the current one, or else Dask's own threads.

    `source` is a Dask array, or a source that pickles, which each worker then slices for itself.
    """
    file.check()
    declaration, recipe = file.describe(name, source.shape, source.dtype, file.memory, **keywords)
    file.ledger.check_new(declaration)
    survey = survey or gather_survey(recipe, source, client, progress, declaration.chunk_shape)
    tolerance = recipe.tolerance(survey)
    blocks = _blocks(source, declaration.chunk_shape)
    shared = dask.delayed(recipe, traverse=False), dask.delayed(tolerance, traverse=False)
    chunks = _run(_encode, shared, blocks, client, progress, "encode", recipe)
    settled = replace(declaration, sentinels=survey.sentinels, keep_zeros=tolerance.keep_zeros)
    return file.write_encoded(settled, zip((box for box, _ in blocks), chunks, strict=True))


def gather_survey(
    recipe: Recipe,
    source: Any,
    client: Any = None,
    progress: Progress | None = None,
    chunk_shape: Shape | None = None,
) -> Survey:
    """Like `recipe.survey`, on a cluster. A Dask array is surveyed in the blocks that it has."""
    shape = tuple(source.shape)
    blocks = _blocks(
        source, None if isinstance(source, da.Array) else chunk_shape or recipe.chunk_shape(shape)
    )

    def run(surveyor: Surveyor) -> Survey:
        shared = [
            dask.delayed(each, traverse=False) for each in (replace(recipe, points=None), surveyor, shape)
        ]
        first = surveyor.missing == recipe.missing
        return merged(_run(_survey, shared, blocks, client, progress if first else None, "survey", recipe))

    return recipe.gather(run)


def to_dask(variable: Variable) -> da.Array:
    """Return a variable as a lazy Dask array whose blocks follow its chunks. Workers open the file anew."""
    return da.from_array(
        variable.file.reopened(workers=1)[variable.name],
        variable.block_lengths(),
        name=f"tcompress-{uuid.uuid4().hex}",
        fancy=False,
        meta=np.empty((0,) * variable.ndim, variable.dtype),
    )


def _blocks(source: Any, chunk_shape: Shape | None) -> list[tuple[Box, Any]]:
    """Return each box with its delayed values, in C order; with no `chunk_shape`, a Dask array's own."""
    if not isinstance(source, da.Array):
        shared = dask.delayed(source, traverse=False)
        boxes = grid(tuple(source.shape), chunk_shape or ())
        return [(box, dask.delayed(_slice)(shared, box)) for box in boxes]
    if 0 in source.shape:
        return []
    array = source if chunk_shape is None else source.rechunk(chunk_shape)
    axes = [list(zip(itertools.accumulate(lengths, initial=0), lengths)) for lengths in array.chunks]
    corners = (Box(tuple(s for s, _ in each), tuple(n for _, n in each)) for each in itertools.product(*axes))
    return [(box, block) for box, block in zip(corners, array.to_delayed().ravel()) if box.size]


def _run(
    task: Callable[..., Any],
    shared: Iterable[Any],
    blocks: list[tuple[Box, Any]],
    client: Any,
    progress: Progress | None,
    stage: str,
    recipe: Recipe,
) -> Iterator[Any]:
    """Yield `task(values, box, *shared)` for each block, in order."""
    boxes = [box for box, _ in blocks]
    tasks = [dask.delayed(task)(values, box, *shared) for box, values in blocks]
    client = client or _current_client()
    results = _on_cluster(tasks, client) if client else _locally(tasks, boxes, whole=stage == "survey")
    for box, result in zip(boxes, results):
        yield result
        if progress:
            progress(stage, box.size * recipe.dtype.itemsize)


def _current_client() -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        return None


def _on_cluster(tasks: list[Any], client: Any) -> Iterator[Any]:
    """Results wait on the workers, and each is released once it has been taken."""
    futures = deque(client.compute(tasks) if tasks else ())
    try:
        while futures:
            yield futures.popleft().result()
    finally:
        client.cancel(list(futures))


def _locally(tasks: list[Any], boxes: list[Box], whole: bool) -> Iterator[Any]:
    """Compute a slab of the first axis at a time, so that only its compressed chunks wait in memory."""
    slabs = itertools.groupby(zip(boxes, tasks), lambda pair: () if whole else pair[0].start[:1])
    batch: list[Any] = []
    for _, slab in slabs:
        batch += [task for _, task in slab]
        if len(batch) >= 4 * worker_count(None):
            yield from dask.compute(*batch)
            batch = []
    yield from dask.compute(*batch)


def _slice(source: Any, box: Box) -> Any:
    return source[box.slices or ...]


def _survey(values: Any, box: Box, recipe: Recipe, surveyor: Surveyor, shape: Shape) -> Survey:
    return surveyor(recipe.checked(values, box), box.start, shape)


def _encode(values: Any, box: Box, recipe: Recipe, tolerance: Tolerance) -> EncodedChunk:
    return encode_box(recipe.checked(values, box), box, tolerance, recipe.options, 1, recipe.points)
