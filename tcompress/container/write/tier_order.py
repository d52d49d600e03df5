"""The order of a variable's chunks in the file: tier by tier, so that one request fetches many chunks of a tier."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from tcompress.container.format.entry import Entry

Chunks = Iterable[tuple[Entry, bytes | memoryview]]
_MOST_IN_MEMORY = 1 << 24  # bytes of each tier


def coarsest_first(chunks: Chunks, folder: Path) -> Iterator[tuple[Entry, bytes | memoryview]]:
    """Yield the chunks of tier 0 as they come. The others wait, in unnamed files in `folder` if they are many."""
    waiting: dict[int, tuple[IO[bytes], list[tuple[Entry, int]]]] = {}
    with ExitStack() as stack:
        for entry, data in chunks:
            if not entry.tier:
                yield entry, data
                continue
            if entry.tier not in waiting:
                waiting[entry.tier] = (
                    stack.enter_context(tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY, dir=str(folder))),
                    [],
                )
            file, sizes = waiting[entry.tier]
            sizes.append((entry, file.write(data)))
        for tier in sorted(waiting):
            file, sizes = waiting[tier]
            file.seek(0)
            yield from ((entry, file.read(size)) for entry, size in sizes)
            file.close()
