"""Cut, flipped and forged bytes give CorruptError or the right values, and `recover` saves the rest."""

import contextlib
import io
import os
import struct
import tracemalloc

import numpy as np
import pytest
from file_fuzzer import committed, mutate_json
from promises import same_bits, smooth
from roots import root_parts, root_payload

import tcompress
from tcompress.api.writing import file_of
from tcompress.base.boxes import Box
from tcompress.container.format import frames, index
from tcompress.container.format.frames import Kind
from tcompress.container.read.file import StoredFile
from tcompress.container.read.scan import scan
from tcompress.container.read.storage import Storage
from tcompress.errors import NewerError

# Raise this for a long search.
ROUNDS = int(os.environ.get("TCOMPRESS_FUZZ_ROUNDS", 1500))


def contents(data):
    with StoredFile(io.BytesIO(data), workers=1) as f:
        blobs = {name: b"".join(f.read_blob(name)) for name in f.blobs}
        return {name: (v.attrs, v[...].tobytes()) for name, v in f.items()}, f.attrs, blobs


def is_sound(data):
    try:
        return not StoredFile(io.BytesIO(data)).check()
    except tcompress.CorruptError:
        return False


def pieces(data):
    return list(scan(Storage(io.BytesIO(data)), len(data), {}))


def flipped(data, byte, bit=0):
    return data[:byte] + bytes([data[byte] ^ 1 << bit]) + data[byte + 1 :]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A file with every kind of frame: two commits, a page, a cut stream, and a blob."""
    path = tmp_path_factory.mktemp("small") / "f.tcz"
    with pytest.MonkeyPatch.context() as patch, tcompress.create(path) as f:
        patch.setattr(index, "FANOUT", 2)
        f.attrs["title"] = "small"
        f.write("field", smooth((6, 4)), abs_error=0.1, chunks=(2, 4), attrs={"units": "m"})
        f.write_blob("extra", b"opaque")
        stream = f.stream("series", lossless=True, chunks=(2,))
        for step in range(4):
            stream.append(step)
        stream.truncate(3)
        stream.append(9)
        f.close()
    return path.read_bytes()


def test_every_prefix_is_refused(small):
    for length in range(len(small)):
        with pytest.raises(tcompress.CorruptError):
            StoredFile(io.BytesIO(small[:length]))


def test_every_flipped_bit_is_noticed_and_gives_no_wrong_value(tmp_path):
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.write("v", smooth((4, 4)), abs_error=0.1, chunks=(2, 4))
    data = (tmp_path / "f.tcz").read_bytes()
    expected = contents(data)
    for byte in range(len(data)):
        for damaged in (flipped(data, byte, bit) for bit in range(8)):
            assert not is_sound(damaged)
            with contextlib.suppress(tcompress.CorruptError):
                assert contents(damaged) == expected


def test_a_flip_in_any_part_of_any_frame_is_noticed(small):
    assert is_sound(small + b"an uncommitted tail")
    expected = contents(small)
    for piece in pieces(small):
        for byte in (0, 3, 4, 12, 16, 20, piece.size - 1):
            assert not is_sound(damaged := flipped(small, piece.offset + byte))
            with contextlib.suppress(tcompress.CorruptError):
                assert contents(damaged) == expected


def test_every_prefix_and_flipped_bit_of_a_blob_is_refused():
    blob = tcompress.encode(np.ma.masked_less(smooth((8, 8)), 0), abs_error=0.1)
    flips = (flipped(blob, byte, bit) for byte in range(len(blob)) for bit in range(8))
    for damaged in (*flips, *(blob[:length] for length in range(len(blob)))):
        with pytest.raises(tcompress.CorruptError):
            tcompress.decode(damaged)


def test_a_damaged_chunk_is_named_and_the_rest_stays_readable(small):
    intact = StoredFile(io.BytesIO(small))["field"]
    entry = intact.entries()[1]
    f = StoredFile(io.BytesIO(flipped(small, entry.offset + entry.size - 1)))
    with pytest.raises(tcompress.CorruptError, match=r"'field' is damaged in \[2:4, 0:4\]"):
        f["field"][...]
    assert same_bits(f["field"][[0, 1, 4, 5]], intact[[0, 1, 4, 5]])
    assert len(f.check()) == 1


def test_a_newer_format_says_so(small):
    newer = frames.sealed(frames.MAGIC + struct.pack("<I", frames.VERSION + 1)) + small[16:]
    with pytest.raises(tcompress.Error, match="newer"):
        StoredFile(io.BytesIO(newer))
    blob = tcompress.encode([1], lossless=True)
    with pytest.raises(tcompress.Error, match="newer"):
        tcompress.decode(frames.sealed(blob[:3] + bytes([frames.VERSION + 1]) + blob[4:-4]))


def recovered(tmp_path, data):
    losses = tcompress.recover(io.BytesIO(data), tmp_path / "saved.tcz", overwrite=True)
    return losses, (tmp_path / "saved.tcz").read_bytes()


def test_recover_loses_only_the_damaged_chunk(tmp_path, small):
    f = StoredFile(io.BytesIO(small))
    live = {e.offset: (v.name, e.box) for v in (*f.values(), *f.blobs.values()) for e in v.entries()}
    for offset in (0, 20, *(piece.offset for piece in pieces(small))):
        losses, saved = recovered(tmp_path, flipped(small, offset))
        assert [loss[:2] for loss in losses] == ([live[offset]] if offset in live else [])
        if not losses:
            assert contents(saved) == contents(small)
        elif (name := losses[0].name) in f:
            expected = f[name][...]
            expected[losses[0].box.key] = np.nan
            assert is_sound(saved)
            assert same_bits(StoredFile(io.BytesIO(saved))[name][...], expected)


def test_recover_of_a_cut_file_says_what_it_cannot_know(tmp_path, small):
    chunk = StoredFile(io.BytesIO(small))["field"].entries()[2]
    losses, saved = recovered(tmp_path, small[: chunk.offset + 5])
    assert losses[0][:2] == ("field", Box((4, 0), (2, 4)))
    assert "end is lost" in str(losses[1])
    assert StoredFile(io.BytesIO(saved)).attrs == {"title": "small"}
    assert recovered(tmp_path, small[:-1])[0] == []


def test_recover_saves_whole_steps_that_were_never_flushed(tmp_path):
    with tcompress.create(tmp_path / "f.tcz") as f:
        stream = f.stream("v", 2, lossless=True, chunks=(2, 1))
        for step in range(6):
            stream.append([step, step])
        file_of(f).background.wait()
        killed = (tmp_path / "f.tcz").read_bytes()[:-1]
    losses, saved = recovered(tmp_path, killed)
    assert not losses
    assert StoredFile(io.BytesIO(saved))["v"][:, 1].tolist() == [0, 1, 2, 3]


def test_recover_refuses_its_own_input_and_other_files(tmp_path, small):
    (path := tmp_path / "f.tcz").write_bytes(small)
    with pytest.raises(tcompress.InputError, match="itself"):
        tcompress.recover(path, path, overwrite=True)
    with pytest.raises(tcompress.CorruptError, match=r"not a \.tcz"):
        recovered(tmp_path, b"CDF" * 99)


def with_root(data, edit):
    """Return the file with a new root, under right checksums: `edit` changes its JSON and entries."""
    root, tops = root_parts(pieces(data)[-1].payload)
    edit(root, tops)
    return committed(data, root_payload(root, tops))


@pytest.mark.parametrize("shape", [[2**40, 4], [2**62, 2**62], [1] * 1000, [-1, 4]])
def test_a_huge_shape_is_refused_before_anything_is_allocated(small, shape):
    forged = with_root(small, lambda root, _: root["variables"][0][2].update(shape=shape))
    numbers = [b"\1\x0a\0\2" + 2 * b"\xff\xff\xff\x7f", b"\1\x0a\0\x7f", b"\1\x0a\2\1\xff\xff\xff\xff\x7f\1"]
    tracemalloc.start()
    with pytest.raises(tcompress.CorruptError):
        contents(forged)
    for header in numbers:
        with pytest.raises(tcompress.CorruptError):
            tcompress.decode(frames.sealed(b"\x89tc" + header + bytes(9)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def mutate(data, rng):
    for _ in range(rng.integers(1, 4) if data else 0):
        data[rng.integers(len(data))] = rng.choice([0, 1, 2, 0x7F, 0x80, 0xFF, rng.integers(256)])


def forge(data, rng):
    """Damage the metadata, the index or a chunk's description, and mend the checksums."""
    choice = rng.integers(4)
    if choice < 2:
        return with_root(data, lambda root, _: mutate_json(root["variables"] if choice else root, rng))
    if choice == 2:
        return with_root(data, lambda _, tops: mutate(tops, rng))
    candidates = [piece for piece in pieces(data) if piece.kind in (Kind.PAGE, Kind.CHUNK)]
    piece = candidates[rng.integers(len(candidates))]
    mutate(head := bytearray(piece.payload[: 60 if piece.kind == Kind.CHUNK else None]), rng)
    frame = frames.pack_frame(piece.kind, bytes(head) + piece.payload[len(head) :])
    return data[: piece.offset] + frame + data[piece.offset + piece.size :]


def test_forged_files_raise_only_our_errors(tmp_path, small, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    whole, refused = recovered(tmp_path, small)[1], 0
    for seed in range(ROUNDS):
        forged = forge(small if seed % 2 else whole, np.random.default_rng(seed))
        try:
            is_sound(forged)
            [repr(variable.summary) for variable in StoredFile(io.BytesIO(forged)).values()]
            contents(forged)
        except (tcompress.CorruptError, NewerError):
            refused += 1
        if seed % 5 == 0:
            with contextlib.suppress(tcompress.CorruptError):
                is_sound(recovered(tmp_path, forged)[1])
    assert ROUNDS / 2 < refused < ROUNDS


def test_forged_files_in_tiers_raise_only_our_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(index, "FANOUT", 2)
    with tcompress.create(tmp_path / "tiers.tcz") as f:
        f.write("v", smooth((18, 8), noise=0.1), abs_error=1e-3, tiers=(30, 5), chunks=(6, 8))
    whole, refused = (tmp_path / "tiers.tcz").read_bytes(), 0
    for seed in range(ROUNDS // 5):
        forged = forge(whole, np.random.default_rng(seed))
        try:
            is_sound(forged)
            for tier in range(StoredFile(io.BytesIO(forged)).tier_count):
                [(each.summary, each[...]) for each in StoredFile(io.BytesIO(forged), 1, tier=tier).values()]
        except (tcompress.CorruptError, NewerError):
            refused += 1
        if seed % 5 == 0:
            with contextlib.suppress(tcompress.CorruptError):
                is_sound(recovered(tmp_path, forged)[1])
    assert ROUNDS / 10 < refused < ROUNDS / 5


def test_forged_blobs_raise_only_our_errors():
    masked = np.ma.masked_less(smooth((5, 6)), 0)
    blobs = [tcompress.encode(masked, lossless=True), tcompress.encode(masked, abs_error=0.1)]
    refused = 0
    for seed in range(ROUNDS):
        blob = blobs[seed % 2]
        mutate(header := bytearray(blob[3:14]), np.random.default_rng(seed))
        try:
            tcompress.decode(frames.sealed(blob[:3] + header + blob[14:-4]))
        except tcompress.Error:
            refused += 1
    assert ROUNDS / 4 < refused < ROUNDS
