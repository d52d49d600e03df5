"""Putting values back into a source's own skeleton."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tcompress.base.system import system
from tcompress.container.format.loss import EARLIER_NOTE
from tcompress.container.read.file import StoredFile
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import CorruptError
from tcompress.files.archives.origin import Origin
from tcompress.files.archives.view import View
from tcompress.files.work import Work
from tcompress.sources.access.tiles import copy
from tcompress.sources.formats.interface import Format
from tcompress.sources.formats.registry import format_named
from tcompress.sources.joined import JoinedSlot, Seam, is_ragged
from tcompress.sources.marks import Mark
from tcompress.sources.model import Slot

# Files are filled in batches, so that a chunk that spans many of them is decoded only once or twice.
OPEN_FILES = 128


def restore(
    file: StoredFile, origin: Origin, marks: Mapping[str, Mark], paths: Sequence[Path], work: Work, start: int = 0
) -> None:
    """Write one of the original files to each path, beginning with the one numbered `start`."""
    seams = {name: origin.seam(variable) for name, variable in file.items()}
    was_lossy = any(EARLIER_NOTE in variable.notes for variable in file.values())
    files = range(start, start + len(paths))
    total = sum(each.nbytes * len(paths) // (len(origin.files) if seams[name] else 1) for name, each in file.items())
    advance, space = work.stage("decode", total), work.space(paths[0].parent)
    # An HDF5 file takes two descriptors, and half of the process's limit is left for other uses.
    at_once = min(OPEN_FILES, system.most_open_files() // 4)
    for first in range(0, len(paths), at_once):
        batch = files[first : first + at_once]
        with ThreadPoolExecutor(work.workers) as pool, ExitStack() as stack:
            slots = []
            for index in batch:
                path, format = paths[index - start], format_named(origin.files[index].format)
                origin.skeleton(file, index).restore(path)
                stack.enter_context(marking(path, format, marks, was_lossy, work))
                slots.append(stack.enter_context(format.slots(path, origin.layout, seams.keys(), pool)))
            for name, variable in file.items():
                for part, slot in pairs(variable, seams[name], batch, [each.get(name) for each in slots]):
                    copy(part, part.grain, slot, space, advance)


@contextmanager
def marking(path: Path, format: Format, marks: Mapping[str, Mark], was_lossy: bool, work: Work) -> Iterator[None]:
    """Mark a skeleton that is filled meanwhile. If its source was a filtered file, take the filter out."""
    format.mark_skeleton(path, marks)
    yield
    if was_lossy and format.has_filters:
        from tcompress.files.archives.filtered import remove_filter

        remove_filter(path, work)
    format.mark_filled(path, marks)


def restore_records(file: StoredFile, origin: Origin, marks: Mapping[str, Mark], path: Path, work: Work) -> None:
    """Write files of records as one: the first, with the records of them all."""
    joined = next(each for each in file.values() if origin.seam(each))
    origin.skeleton(file, 0).restore(path)
    origin.format.mark_skeleton(path, marks)
    origin.format.set_record_count(path, joined.shape[0])
    advance = work.stage("decode", sum(variable.nbytes for variable in file.values()))
    with ThreadPoolExecutor(1) as pool, origin.format.slots(path, None, file.keys(), pool) as slots:
        for name, variable in file.items():
            part = fitted(variable, slots[name])
            copy(part, part.grain, slots[name], work.space(path.parent), advance)


def joins_by_records(file: StoredFile, origin: Origin) -> bool:
    seams = [(each.dims, seam) for each in file.values() if (seam := origin.seam(each))]
    if not origin.format.has_records or [origin.concat] != origin.unlimited:
        return False
    return bool(seams) and not any(s.stacked or s.conversions or is_ragged(dims, s, origin.concat) for dims, s in seams)


def fitted(variable: StoredVariable, slot: Slot) -> View:
    """Return what a slot takes of a variable: netCDF-4 leaves off the unwritten end of an unlimited axis."""
    if len(slot.shape) != len(variable.shape) or any(a > b for a, b in zip(slot.shape, variable.shape)):
        raise CorruptError(f"{variable.name} has the shape {variable.shape}, but its place has {slot.shape}")
    return View(variable, tuple(map(range, slot.shape)))


def pairs(
    variable: StoredVariable, seam: Seam | None, batch: range, slots: list[Slot | None]
) -> Iterator[tuple[View, Slot]]:
    """Pair a variable's parts with their places in some files. A skeleton may hold a part itself."""
    present = [slot for slot in slots if slot is not None]
    if seam is None:
        yield from ((fitted(variable, slot), slot) for slot in present)
        return
    grains = {seam.joined_grain(slot.grain) for slot in present if slot.grain}
    grain = tuple(math.lcm(*sides) for sides in zip(*grains)) or None
    edges = seam.edges[batch.start : batch.stop + 1]
    if grain and len(batch) > 1 and any((edge - edges[0]) % grain[seam.axis] for edge in edges[:-1]):
        if max(seam.lengths) > 1:
            # The files' own chunks do not line up along the joined axis.
            for index, slot in zip(batch, slots):
                yield from pairs(variable, seam, range(index, index + 1), [slot])
            return
        grain = (*grain[: seam.axis], 1, *grain[seam.axis + 1 :])
    picks = [range(length) for length in variable.shape]
    picks[seam.axis] = range(edges[0], edges[-1])
    part = View(variable, tuple(picks))
    own = seam.of_files(batch)
    if present:
        yield part, JoinedSlot(slots, own, part.shape, part.dtype, grain)
