"""Dask: encode where the data is, and read variables as Dask arrays.

Workers send back only surveys and compressed chunks; the client is the one writer.
"""

import itertools
import math
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tcompress.api.reading import Variable, stored
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.metadata import Declaration, Summary
from tcompress.container.write.writer import Writer
from tcompress.errors import Error, InputError
from tcompress.extras import needs
from tcompress.pipeline.chunks import encode_box, rms_demand, rms_shares, shares_rms
from tcompress.pipeline.recipe import Progress, Recipe, reported
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.survey import Survey, merged
from tcompress.spec.tolerance import Tolerance

with needs("dask"):
    import cloudpickle
    import dask
    import dask.array as da
    import distributed

# A trip to the cluster takes milliseconds, so one fetches many results.
_RESULTS_PER_TRIP = 256


def write(file: Writer, name: str, source: Any, *, client: Any = None, **keywords: Any) -> Summary:
    """Like `file.write`, on a cluster: `client`'s, or the current one, or else Dask's own threads.

    `source` is a Dask array, or a source that pickles, which each worker then slices for itself.
    """
    return file.write_encoded(*Cluster(client).prepare(file, name, source, **keywords))


class Cluster:
    """Surveys and encodes through a `distributed.Client`; `encode_file` takes one as `cluster=`."""

    def __init__(self, client: Any = None) -> None:
        self.client = client or _current_client()

    def prepare(
        self,
        file: Writer,
        name: str,
        source: Any,
        *,
        tile: Shape | None = None,
        survey: Survey | None = None,
        progress: Progress | None = None,
        **keywords: Any,
    ) -> tuple[Declaration, Iterator[tuple[Box, EncodedChunk]]]:
        """Like `file.prepare`. With a `tile`, workers read those, and pass the parts among themselves."""
        file.check()
        declaration, recipe = file.describe(name, source.shape, source.dtype, file.memory, **keywords)
        file.catalog.check_new(declaration)
        array = _as_dask(source, tile or declaration.chunk_shape)
        survey = survey or self.survey(recipe, array, None, progress)
        tolerance = recipe.tolerance(survey)
        array = array.rechunk(declaration.chunk_shape) if array.size else array
        limits = self._rms_limits(recipe, tolerance, array)
        chunks = reported(self._map(_encode, array, recipe, tolerance, limits), "encode", recipe.dtype, progress)
        return declaration.settled(survey, tolerance), chunks

    def _rms_limits(self, recipe: Recipe, tolerance: Tolerance, array: da.Array) -> dict[Box, float]:
        """Return each chunk's own RMS limit, where they share one."""
        if not shares_rms(tolerance, array.dtype, array.npartitions):
            return {}
        demands = dict(self._map(_demand, array, replace(recipe, points=None), tolerance))
        return dict(zip(demands, rms_shares(list(demands.values()), tolerance)))

    def survey(self, recipe: Recipe, source: Any, tile: Shape | None, progress: Progress | None) -> Survey:
        """Like `recipe.survey`. A Dask array is surveyed in the blocks that it has."""
        array = _as_dask(source, tile or recipe.chunk_shape(source.shape))

        def run(surveyor: Surveyor) -> Survey:
            parts = self._map(_survey, array, replace(recipe, points=None), surveyor, array.shape)
            is_first = surveyor.missing == recipe.missing
            return merged(part for _, part in reported(parts, "survey", recipe.dtype, progress if is_first else None))

        return recipe.gather(run)

    def map(self, function: Callable[[Any], Any], source: Any, tile: Shape) -> Iterator[Any]:
        """Yield `function(values)` for each tile of a source, or each block of a Dask array."""
        return (result for _, result in self._map(_call, _as_dask(source, tile), function))

    def _map(self, task: Callable[..., Any], array: da.Array, *shared: Any) -> Iterator[tuple[Box, Any]]:
        """Yield each block's box, and `task(values, box, *shared)`, in C order."""
        shared = tuple(dask.delayed(each, traverse=False) for each in shared)
        axes = [list(zip(itertools.accumulate(lengths, initial=0), lengths)) for lengths in array.chunks]
        boxes = (Box(tuple(s for s, _ in each), tuple(n for _, n in each)) for each in itertools.product(*axes))
        blocks = zip(boxes, array.to_delayed().ravel())
        tasks = {box: dask.delayed(task)(values, box, *shared) for box, values in blocks if box.size}
        block_bytes = math.prod(array.chunksize) * array.dtype.itemsize
        return zip(tasks, self._on_cluster(list(tasks.values()), block_bytes) if self.client else _locally(tasks))

    def _on_cluster(self, tasks: list[Any], block_bytes: int) -> Iterator[Any]:
        """Results wait on the workers, and each is released once it has been taken."""
        per_trip = max(1, min(_RESULTS_PER_TRIP, DEFAULT_MEMORY // max(block_bytes, 1)))
        futures = deque(self.client.compute(tasks) if tasks else ())
        try:
            while futures:
                yield from self.client.gather([futures.popleft() for _ in range(min(per_trip, len(futures)))])
        except (distributed.KilledWorker, CancelledError) as error:
            raise Error(f"the cluster could not finish: {error}") from error


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Connect to a scheduler, for the length of a `with` block."""
    try:
        distributed.comm.get_address_host_port(address)  # a Client that fails on this is slow and loud to die
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield Cluster(client)


def to_dask(variable: Variable) -> da.Array:
    """Return a variable as a lazy Dask array whose blocks follow its chunks. Workers open the file anew."""
    return da.from_array(
        stored(variable).reopened(workers=1),
        stored(variable).block_lengths(),
        name=False,
        fancy=False,
        meta=np.empty((0,) * variable.ndim, variable.dtype),
    )


def _as_dask(source: Any, tile: Shape) -> da.Array:
    if isinstance(source, da.Array):
        return source
    meta = np.empty((0,) * len(source.shape), source.dtype)
    if not isinstance(source, np.ndarray):
        return da.from_array(_Unshared(source), tile, name=False, asarray=False, fancy=False, meta=meta)
    # `from_array` would copy the whole array first, even one that is mapped from a file.
    name, lengths = f"array-{uuid.uuid4().hex}", da.core.normalize_chunks(tile, source.shape)
    places = zip(np.ndindex(*map(len, lengths)), da.core.slices_from_chunks(lengths))
    return da.Array({(name, *place): source[(*slices, ...)] for place, slices in places}, name, lengths, meta=meta)


class _Unshared:
    """Gives each read its own copy of a source, since a worker's threads would otherwise share one."""

    def __init__(self, source: Any) -> None:
        self.shape, self.dtype, self.ndim = tuple(source.shape), source.dtype, len(source.shape)
        try:
            self._pickled = cloudpickle.dumps(source)
        except (TypeError, NotImplementedError, pickle.PicklingError) as error:
            raise InputError(f"the source cannot be sent to the workers: {error}") from error

    def __getitem__(self, key: tuple[slice, ...]) -> Any:
        return pickle.loads(self._pickled)[tuple(slice(*part.indices(n)[:2]) for part, n in zip(key, self.shape))]


def _current_client() -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        return None


def _locally(tasks: dict[Box, Any]) -> Iterator[Any]:
    """Compute a few slabs of the first axis at a time, so that only their results wait in memory."""
    batch: list[Any] = []
    for _, slab in itertools.groupby(tasks, lambda box: box.start[:1]):
        batch += [tasks[box] for box in slab]
        if len(batch) >= 4 * worker_count(None):
            yield from dask.compute(*batch)
            batch = []
    yield from dask.compute(*batch)


def _call(values: Any, _: Box, function: Callable[[Any], Any]) -> Any:
    return function(values)


def _survey(values: Any, box: Box, recipe: Recipe, surveyor: Surveyor, shape: Shape) -> Survey:
    return surveyor(recipe.checked(values, box), box.start, shape)


def _demand(values: Any, box: Box, recipe: Recipe, tolerance: Tolerance) -> Any:
    return rms_demand(recipe.checked(values, box), tolerance)


def _encode(values: Any, box: Box, recipe: Recipe, tolerance: Tolerance, limits: dict[Box, float]) -> EncodedChunk:
    tolerance = replace(tolerance, rms=limits.get(box, tolerance.rms))
    return encode_box(recipe.checked(values, box), box, tolerance, recipe.options, 1, recipe.points)
