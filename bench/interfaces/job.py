"""One thing that a user does, and the ways to do it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from bench.measure import value_range

Action = Callable[[], object]


@dataclass(frozen=True)
class Job:
    """A group of jobs is a generator, and each job is timed before the next is made."""

    name: str
    ours: Action
    peers: Mapping[str, Action] = field(default_factory=dict)
    # "encode" or "decode" if the job does that to the whole large field, as the bare codec does.
    bare: str = ""


Jobs = Iterator[Job]


def bound_of(values: np.ndarray) -> float:
    return 1e-3 * value_range(values)
