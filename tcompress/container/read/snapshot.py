"""One committed state of a .tcz file, and the caches that its variables share."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from tcompress.base.arguments import positive
from tcompress.base.cache import Cache
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.base.threads import worker_count
from tcompress.container.format.frames import Commit
from tcompress.container.format.root import Root
from tcompress.container.read.ahead import ReadAhead
from tcompress.container.read.locations import Location, anchored
from tcompress.container.read.shared import SharedChunks
from tcompress.container.read.storage import Storage
from tcompress.errors import CorruptError, InputError


class Snapshot:
    """A file as it was when it was opened: what is appended later is not seen."""

    def __init__(
        self,
        location: Location,
        workers: int | None = None,
        memory: int = DEFAULT_MEMORY,
        storage_options: dict[str, Any] | None = None,
        commit: Commit | None = None,
        root: Root | None = None,
        tier: int | None = None,
    ) -> None:
        """`commit` opens the file as it was then, and `root` as its writer has it now.

        With a `tier`, the file seems to have none that is finer.
        """
        self.workers, self.memory = worker_count(workers), positive("memory", memory)
        self.cache, self.pages = Cache(self.memory // 2), Cache(self.memory // 16)
        self.meshes, self.ahead = Cache(self.memory // 8), ReadAhead(self.memory // 4)
        self.storage = Storage(location, storage_options)
        self.shared = SharedChunks(self.storage, self.memory // 2)
        self._arguments = anchored(location), workers, memory, storage_options
        try:
            if commit is None:
                commit, root = self.storage.state(self.storage.commit())
            self.commit = commit
            self.root = root or self._root_again()
            self.tier, self.tier_count = tier, self.root.tier_count
            if tier is not None:
                self.root = self.root.at_tier(tier)
        except BaseException:
            self.storage.close()
            raise

    def _root_again(self) -> Root:
        """Read the root that was there when the file was first opened. Appending leaves it in its place."""
        with suppress(CorruptError):
            commit, root = self.storage.state(self.commit)
            if commit == self.commit:
                return root
        name = self._arguments[0] if isinstance(self._arguments[0], str | Path) else "the file"
        raise InputError(f"{name} has been changed or replaced since it was opened: open it again")

    def check_unchanged(self) -> None:
        """Call this before reporting damage, which a file that has been replaced would seem to have."""
        if self.commit.checksum is not None:
            self._root_again()

    def reopened(self, workers: int) -> Self:
        """Open the same state again, with other threads. A file object has one position, and is shared."""
        location, _, memory, options = self._arguments
        if not isinstance(location, str | Path):
            return self
        return type(self)(location, workers, memory, options, self.commit, tier=self.tier)

    def close(self) -> None:
        self.storage.close()
        self.cache.clear()
        self.ahead.clear()
        self.shared.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._arguments, self.commit, None, self.tier)
