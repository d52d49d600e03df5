"""The sources' skeletons, as the blob that a .tcz file keeps them in."""

from collections.abc import Iterator
from typing import IO, cast

import numpy as np

from tcompress.base.boxes import Box
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.write.blobs import PIECE_BYTES, blob_chunks, blob_declaration
from tcompress.files.archives.origin import SKELETON
from tcompress.files.inputs import Inputs
from tcompress.sources.skeleton import Skeletons, skeleton_size

# Opening a file inflates what its root holds. So that may be this much, beside twice the attributes' bytes.
HELD_BYTES, HELD_BYTES_PER_VARIABLE = 1 << 20, 1 << 12
# zstd's level, for blobs of up to each size. The higher ones take a second or two for that much.
LEVELS = {1 << 22: 19, 1 << 26: 9}


class SkeletonBlob:
    """A skeleton repeats the names and attributes, so the root holds it and compresses both together if it can."""

    def __init__(self, inputs: Inputs) -> None:
        self._files, self.size = inputs.files, sum(map(skeleton_size, inputs.files))
        self.declaration = blob_declaration(SKELETON, self.size)
        variables = inputs.whole.variables.values()
        maps = [*inputs.whole.groups.values(), *(variable.attrs for variable in variables)]
        repeated = sum(_size(value) for attrs in maps for value in attrs.values())
        room = HELD_BYTES + HELD_BYTES_PER_VARIABLE * len(variables) + 2 * repeated
        self.is_held = 0 < self.size <= min(room, PIECE_BYTES)

    def chunks(self) -> Iterator[tuple[Box, EncodedChunk]]:
        levels = [level for size, level in LEVELS.items() if self.size <= size and not self.is_held]
        return blob_chunks(self.declaration, cast(IO[bytes], Skeletons(self._files)), max(levels, default=3))


def _size(attribute: object) -> int:
    return attribute.nbytes if isinstance(attribute, np.ndarray) else len(str(attribute))
