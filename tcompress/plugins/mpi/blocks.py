"""The pipeline's blocks when each rank holds a region of the variable."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from tcompress.base.boxes import Box, Shape
from tcompress.pipeline.executor import Result, Task, ThreadBlocks
from tcompress.plugins.mpi.team import Team


@dataclass(frozen=True)
class RankBlocks:
    """Each rank answers for its own blocks. Every method, and `count`, is collective."""

    team: Team
    own: ThreadBlocks

    @property
    def shape(self) -> Shape:
        return self.own.shape

    @functools.cached_property
    def count(self) -> int:
        return self.team.comm.allreduce(self.own.count)

    def map(self, task: Task[Result]) -> Iterator[tuple[Box, Result]]:
        return iter(self.team.each("compute", lambda: list(self.own.map(task))))

    def reduce(self, results: Iterable[Result], combine: Callable[[Result, Result], Result], neutral: Result) -> Result:
        of_ranks = self.team.comm.gather(self.team.each("combine", lambda: self.own.reduce(results, combine, neutral)))
        return self.team.told("combine", lambda: functools.reduce(combine, of_ranks))

    def as_stored(self) -> "RankBlocks":
        return replace(self, own=self.own.as_stored())
