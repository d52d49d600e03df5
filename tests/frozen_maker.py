"""Add to formats/frozen whatever has a recipe and is not there yet. It never changes a file or its hash."""

import json

import frozen
import frozen_chunks
import frozen_files
import numpy as np

from tcompress.codec.chunk import Chunk


def write_chunk(path, recipe):
    chunk = recipe.encode()
    path.write_bytes(chunk[0])
    if recipe.points is not None:
        np.save(path.with_suffix(".npy"), recipe.points)
    return {"values": Chunk(*chunk).read()}


def write_file(path, writer):
    writer(path)
    return frozen.read(path.name)


def main():
    manifest = frozen.manifest()
    jobs = [(f"chunks/{each.name}.chunk", write_chunk, each) for each in frozen_chunks.recipes()]
    jobs += [(name, write_file, writer) for name, writer in frozen_files.WRITERS.items()]
    for name, write, recipe in jobs:
        if name not in manifest and not (frozen.FOLDER / name).exists():
            manifest[name] = frozen.fingerprints(write(frozen.FOLDER / name, recipe))
            frozen.MANIFEST.write_text(json.dumps(manifest, indent=1) + "\n")
            print("added", name)


if __name__ == "__main__":
    main()
