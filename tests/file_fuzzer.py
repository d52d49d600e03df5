"""Read damaged frozen files whose checksums were mended: `python file_fuzzer.py SEED ROUNDS`.

Such a file may give other values. Reading, restoring or recovering it must raise only the errors of tcompress,
or the system's, as where the source that it claims is too large for the disk.
"""

import io
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import frozen
import h5py
import numpy as np
from chunk_fuzzer import damaged
from roots import root_parts, root_payload

import tcompress
from tcompress.codec import wire
from tcompress.container.format import compression, frames
from tcompress.container.format.frames import FRAME_HEAD_SIZE, Kind
from tcompress.container.read.file import StoredFile
from tcompress.filters.framing import Framing

ODD = [None, True, -1, 0, 3, 2**31, 2**70, 1.5, float("nan"), "", "stream", "<f8", "|S0", [], [2], [[]], {}]
ODD += [{"array": ["<f4", [-1, 9], ""]}, {"float": "nan"}, {"map": {"a": 1}}, ["field"], [[[0], [9]]]]


def mutate_json(data, random):
    while True:
        key = list(data)[random.integers(len(data))] if isinstance(data, dict) else random.integers(len(data))
        if not isinstance(data[key], list | dict) or not data[key] or random.random() < 0.1:
            data[key] = ODD[random.integers(len(ODD))]
            return
        data = data[key]


def committed(data, payload):
    """Return a file with one more root."""
    frame = frames.pack_frame(Kind.ROOT, payload)
    slot = frames.pack_slot(frames.Commit(len(data) + len(frame), len(data)))
    return data[: frames.SLOT_OFFSETS[0]] + 2 * slot + data[frames.HEADER_SIZE :] + frame


@cache
def whole_state(data):
    """Return a root with no base and no page."""
    with StoredFile(io.BytesIO(data)) as file:
        stored = (*file.values(), *file.blobs.values())
        records = {each.record.number: replace(each.record, top=list(each.stored_entries())) for each in stored}
        return replace(file.root, records=records)


def damaged_payload(payload, is_shared, random):
    if not is_shared or random.integers(2):
        return damaged(payload, random)
    reader = wire.Reader(payload)
    table = damaged(compression.decompress(reader.sized()), random)
    return wire.sized(compression.compress(table, thorough=False)) + reader.rest()


def with_damaged_frame(data, root, entry, random):
    payload = damaged_payload(data[entry.offset + FRAME_HEAD_SIZE : entry.offset + entry.size], entry.shared, random)
    frame = frames.pack_frame(Kind.SHARED if entry.shared else Kind.CHUNK, payload)
    place = {"offset": len(data), "size": len(frame), "checksum": frames.stored_checksum(frame)}
    records = {
        number: replace(record, top=[e._replace(**place) if e.offset == entry.offset else e for e in record.top])
        for number, record in root.records.items()
    }
    return committed(data + frame, replace(root, records=records).pack())


def forged(data, random):
    """Damage a chunk's frame, the root's JSON, or the entries and the chunks that the root holds."""
    root, choice = whole_state(data), random.integers(6)
    framed = [entry for record in root.records.values() for entry in record.top if entry.held is None]
    if choice == 0 and framed:
        return with_damaged_frame(data, root, framed[random.integers(len(framed))], random)
    text, rest = root_parts(root.pack())
    if choice < 2:
        return committed(data, root_payload(text, damaged(rest, random)))
    notes = [declared["notes"] for _, _, declared in text["variables"] if "notes" in declared]
    mutate_json([text, text["variables"], text["about"]["notes"], notes or text][choice - 2], random)
    return committed(data, root_payload(text, rest))


def read_file(name, data, random, scratch):
    (path := scratch / Path(name).name).write_bytes(forged(data, random))
    with suppress(tcompress.Error):
        tcompress.recover(path, scratch / "recovered.tcz")
    with tcompress.open(path) as file:
        file.check()
        for variable in file.values():
            with suppress(tcompress.Error):
                repr((variable.summary, variable[...].shape))
    is_series = path.stem.endswith(".series")
    target = "members" if is_series else path.stem if "." in path.stem else "exported.h5"
    tcompress.decode_file(path, scratch / target, split=is_series)


def read_blob(name, data, random, scratch):
    tcompress.decode(frames.sealed(damaged(data[:-4], random)), coords=frozen.points_beside(frozen.FOLDER / name))


def read_filtered(name, data, random, scratch):
    with h5py.File(io.BytesIO(data)) as file:
        datasets = [each for each in file.values() if each.chunks]
        dataset = datasets[random.integers(len(datasets))]
        _, chunk = dataset.id.read_direct_chunk((0,) * dataset.ndim)
    framing, rest = Framing.parse(frames.sealed(damaged(chunk[:-4], random)))
    framing.decode(rest)


READERS = {".tcz": read_file, ".blob": read_blob, ".h5": read_filtered}


def trial(name, seed):
    path = frozen.FOLDER / name
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        try:
            READERS[path.suffix](name, path.read_bytes(), np.random.default_rng(seed), Path(scratch))
        except (tcompress.Error, OSError):
            return "refused"
    return "read"


def fuzz(seed, rounds):
    outcomes = Counter()
    for place, name in enumerate(frozen.names(*READERS)):
        for number in range(rounds):
            try:
                outcomes[trial(name, [seed, number, place])] += 1
            except Exception as error:
                error.add_note(f"in {name}, with seed {seed}, in round {number}")
                raise
    return outcomes


if __name__ == "__main__":
    print(dict(fuzz(int(sys.argv[1]), int(sys.argv[2]))))
