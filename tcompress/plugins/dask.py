"""Dask: encode where the data is, and read variables as Dask arrays.

Workers send back only surveys and compressed chunks; the client is the one writer.
"""

import functools
import itertools
import math
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from tcompress.api.reading import Variable, stored
from tcompress.api.writing import Writer, file_of
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.container.format.metadata import Summary
from tcompress.errors import Error, InputError
from tcompress.extras import needs
from tcompress.pipeline.executor import Result, Task
from tcompress.pipeline.sequence import Progress
from tcompress.spec.keywords import VariableKeywords, shows_keywords
from tcompress.spec.settings import Settings

with needs("dask"):
    import cloudpickle
    import dask
    import dask.array as da
    import distributed

__all__ = ["Cluster", "to_dask", "write"]

# A trip to the cluster takes milliseconds, so one fetches many results.
_RESULTS_PER_TRIP = 256


@shows_keywords
def write(
    file: Writer,
    name: str,
    source: Any,
    *,
    client: Any = None,
    progress: Progress | None = None,
    **keywords: Unpack[VariableKeywords],
) -> Summary:
    """Store a variable as `file.write` does, with the work done on a cluster.

    Args:
        file: What `tcompress.create` returned.
        name: The variable's name.
        source: A Dask array, or a source that pickles, which each worker then slices for itself.
        client: A `distributed.Client`; by default the current one, or else Dask's own threads.
        progress: Called with "survey" or "encode", and the bytes that have just been done.
    """
    return file_of(file).write(name, source, keywords, Cluster(client), progress)


class Cluster:
    """The executor that works through a `distributed.Client`. `encode_file` takes one as `cluster=`."""

    def __init__(self, client: Any = None) -> None:
        self.client = client or _current_client()

    def blocks(self, source: Any, settings: Settings, shape: Shape, tile: Shape | None = None) -> "_DaskBlocks":
        # With a tile, workers read those, and pass the parts among themselves.
        stored = _as_dask(source, tile or shape)
        return _DaskBlocks(self.client, stored, stored.rechunk(shape) if stored.size else stored, settings)


@dataclass(frozen=True)
class _DaskBlocks:
    client: Any
    stored: da.Array
    array: da.Array
    settings: Settings

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def count(self) -> int:
        return self.array.npartitions

    def as_stored(self) -> "_DaskBlocks":
        return replace(self, array=self.stored)

    def reduce(self, results: Iterable[Result], combine: Callable[[Result, Result], Result], neutral: Result) -> Result:
        return functools.reduce(combine, results, neutral)

    def map(self, task: Task[Result]) -> Iterator[tuple[Box, Result]]:
        array = self.array
        shared = dask.delayed((task, replace(self.settings, points=None)), traverse=False)
        axes = [list(zip(itertools.accumulate(lengths, initial=0), lengths)) for lengths in array.chunks]
        boxes = (Box(tuple(s for s, _ in each), tuple(n for _, n in each)) for each in itertools.product(*axes))
        blocks = zip(boxes, array.to_delayed().ravel())
        name = f"{getattr(task, 'func', task).__name__.strip('_')}-{uuid.uuid4().hex}"  # type: ignore[union-attr]
        tasks = {
            box: dask.delayed(_run)(values, box, shared, dask_key_name=(name, number))
            for number, (box, values) in enumerate(blocks)
            if box.size
        }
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
    """Return a variable as a lazy Dask array whose blocks follow its chunks. Workers open the file anew.

    Args:
        variable: A variable of an open file.
    """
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


def _run(values: Any, box: Box, shared: tuple[Task[Result], Settings]) -> Result:
    task, settings = shared
    return task(settings.checked(values, box), box, 1)
