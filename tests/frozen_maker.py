"""Add to the frozen files of the present format whatever has a recipe and is not there yet. It changes no file."""

import json
import tempfile
from contextlib import chdir
from functools import partial

import frozen
import frozen_chunks
import frozen_files
import frozen_sources
import frozen_variants
import numpy as np

from tcompress.codec.chunk import Chunk
from tcompress.container.format.frames import VERSION


def write_chunk(make, path):
    data, _, _, points = chunk = make()
    path.write_bytes(data)
    if points is not None:
        np.save(path.with_suffix(".npy"), points)
    return {"values": Chunk(*chunk).read()}


def write_file(writer, path):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        writer(path)
    return frozen.read(path.relative_to(frozen.FOLDER).as_posix())


def jobs():
    """Yield each file's name, and what writes it. A bare chunk states no format, so each is frozen only once."""
    for recipe in frozen_chunks.recipes():
        if (name := f"chunks/{recipe.name}.chunk") not in frozen.manifest():
            yield name, partial(write_chunk, recipe.encode)
    for name, chunk in frozen_variants.chunks():
        yield f"chunks/{name}.chunk", partial(write_chunk, partial(tuple, chunk))
    for name, writer in (frozen_files.WRITERS | frozen_sources.WRITERS).items():
        yield name, partial(write_file, writer)


def main():
    path = frozen.manifest_path(VERSION).absolute()
    manifest = json.loads(path.read_text())
    for name, write in jobs():
        if name not in manifest and not (path.parent / name).exists():
            manifest[name] = frozen.fingerprints(write(path.parent / name))
            path.write_text(json.dumps(manifest, indent=1) + "\n")
            print("added", name)


if __name__ == "__main__":
    main()
