"""A .tcz file as an archive."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tcompress.container.format.frames import Commit
from tcompress.container.format.loss import Loss
from tcompress.container.format.root import Root
from tcompress.container.read.file import StoredFile
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.files.archives.interface import Archive, Joining
from tcompress.files.archives.losses import loss_of, marks_of
from tcompress.files.archives.origin import Origin
from tcompress.files.archives.restore import joins_by_records, restore, restore_records
from tcompress.files.inputs import Inputs
from tcompress.files.work import Work
from tcompress.sources.formats.registry import format_named
from tcompress.sources.model import Attrs, Source
from tcompress.sources.skeleton import StoredSkeleton


class TczArchive(Archive):
    def __init__(
        self, path: Path, work: Work, commit: Commit | None = None, root: Root | None = None, tier: int | None = None
    ) -> None:
        """`commit` and `root` open the file as its writer has it."""
        self.file = StoredFile(path, work.workers, work.memory // 2, commit=commit, root=root, tier=tier)
        self.work = work

    @property
    def variables(self) -> Mapping[str, StoredVariable]:
        return self.file

    @property
    def nbytes(self) -> int:
        return self.file.nbytes

    @property
    def groups(self) -> dict[str, Attrs]:
        for name, attrs in self.file.groups.items():
            if not isinstance(attrs, dict):
                raise InputError(f"the group {name!r} holds a {type(attrs).__name__}, and no dictionary of attributes")
        return {"": self.file.attrs} | self.file.groups

    @property
    def dimensions(self) -> dict[str, int]:
        return self.origin.dimensions if self.origin else {}

    @property
    def unlimited(self) -> tuple[str, ...]:
        if self.origin:
            return tuple(self.origin.unlimited)
        return tuple(each.dims[0] for each in self.file.values() if each.declaration.role == "stream" and each.dims)

    @property
    def carried(self) -> dict[str, str]:
        return self.origin.carried if self.origin else {}

    @cached_property
    def origin(self) -> Origin | None:
        return Origin.of(self.file)

    @property
    def joining(self) -> Joining:
        return Joining(len(self.origin.files), self.origin.concat, self.origin.layout) if self.origin else Joining()

    def loss(self, name: str) -> Loss:
        return loss_of(self.file[name])

    def reducible(self, feature: str) -> Mapping[str, StoredVariable]:
        return self.file

    def damage(self) -> list[str]:
        return self.file.check()

    def other_damage(self) -> tuple[list[str], list[str]]:
        return [], []

    def differences(self, originals: Inputs, start: int = 0) -> Iterator[str]:
        if self.origin:
            for index, source in enumerate(originals.files, start):
                yield from skeleton_differences(self.origin.skeleton(self.file, index), source)

    def restore(self, path: Path, family: str) -> bool:
        file, origin = self.file, self.origin
        if origin is None or len(file) != origin.variables or not origin.format.belongs_to(family):
            return False
        if len(origin.files) == 1 and not any(seam and seam.stacked for seam in map(origin.seam, file.values())):
            self.restore_each([path])
        elif joins_by_records(file, origin):
            restore_records(file, origin, marks_of(self, file), path, self.work)
        else:
            return False
        return True

    def restore_each(self, paths: Sequence[Path], start: int = 0) -> None:
        if self.origin is None:
            raise InputError("this file was written array by array, and has no originals to give back")
        # A variable that was encoded exactly gets its source's own mark back, if that had one.
        marks = marks_of(self, [name for name, each in self.file.items() if not each.bounds.lossless])
        restore(self.file, self.origin, marks, paths, self.work, start)

    def close(self) -> None:
        self.file.close()


def skeleton_differences(skeleton: StoredSkeleton, original: Source) -> Iterator[str]:
    """Check that the skeleton's bytes are the original's, and then that it lacks none that the library needs."""
    if not skeleton.matches(original):
        yield f"{original.path} differs from the file that was encoded, in its structure, attributes or other data"
        return
    with tempfile.TemporaryDirectory(prefix="tcompress-") as folder:
        restored = Path(folder, "skeleton")
        skeleton.restore(restored)
        try:
            lost = format_named(original.format).lost_part(original, restored)
        except InputError as error:
            lost = f"the structure ({error})"
    if lost:
        yield f"{lost} of {original.path} would not come back as it is"
