"""Add to formats/frozen whatever has a recipe and is not there yet. It never changes a file or its hash."""

import json

import frozen
import frozen_chunks
import frozen_files
import numpy as np

from tcompress.codec.chunk import Chunk, encode_chunk


def write_chunk(path, values, tolerance, options, points=None):
    path.write_bytes(encode_chunk(values, tolerance, options, coords=points).data)
    if points is not None:
        np.save(path.with_suffix(".npy"), points)
    return {"values": Chunk(path.read_bytes(), values.shape, values.dtype, points).read()}


def write_file(path, writer):
    writer(path)
    return frozen.read(path.name)


def main():
    manifest = frozen.manifest()
    jobs = [(f"chunks/{name}.chunk", write_chunk, recipe) for name, *recipe in frozen_chunks.recipes()]
    jobs += [(name, write_file, [writer]) for name, writer in frozen_files.WRITERS.items()]
    for name, write, recipe in jobs:
        if name not in manifest and not (frozen.FOLDER / name).exists():
            manifest[name] = frozen.fingerprints(write(frozen.FOLDER / name, *recipe))
            frozen.MANIFEST.write_text(json.dumps(manifest, indent=1) + "\n")
            print("added", name)


if __name__ == "__main__":
    main()
