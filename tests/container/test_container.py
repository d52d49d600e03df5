"""Writing and reading .tcz files."""

import io
import multiprocessing
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from promises import assert_promises, same_bits, smooth

import tcompress
from tcompress.api.writing import file_of
from tcompress.base.boxes import Box, gaps, tiles
from tcompress.container.format import blob
from tcompress.pipeline import chunking as plan

SHAPE = (13, 22, 31)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The path of a lossy variable whose index has pages."""
    path = tmp_path_factory.mktemp("stored") / "f.tcz"
    with tcompress.create(path) as f:
        f.write("v", smooth(SHAPE), abs_error=1e-2, chunks=(4, 7, 9))
        f.write("one", smooth(SHAPE), abs_error=1e-2)
    return path


@pytest.fixture(scope="module")
def opened(stored):
    with tcompress.open(stored) as f:
        yield [(variable, variable[...]) for variable in f.values()]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(hnp.basic_indices(SHAPE, allow_newaxis=True))
def test_basic_indexing_equals_numpy(opened, key):
    for variable, whole in opened:
        assert type(variable[key]) is type(whole[key])
        assert same_bits(variable[key], whole[key])


def axis_indices(n):
    inside = st.integers(-n, n - 1)
    return st.one_of(inside, st.slices(n), st.lists(inside, max_size=6), hnp.arrays(bool, n))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.tuples(*map(axis_indices, SHAPE)))
def test_lists_select_along_their_own_axes(opened, key):
    for variable, expected in opened:
        for axis in reversed(range(len(key))):
            expected = expected[(slice(None),) * axis + (key[axis],)]
        assert same_bits(variable[key], expected)


@pytest.mark.parametrize("key", [13, -14, (0, 0, 0, 0), 1.5, [[0]], [0, 13], (..., ...), "a", True, [True]])
def test_a_bad_index_raises_index_error(opened, key):
    with pytest.raises(IndexError):
        opened[0][0][key]


def test_a_slice_reads_only_its_chunks(stored):
    class Counting(io.BytesIO):
        total = 0

        def read(self, size=-1):
            self.total += size
            return super().read(size)

    source = Counting(stored.read_bytes())
    variable = tcompress.open(source)["v"]
    (entry,) = variable._stored.entries((5, 8, 10))
    source.total = 0
    variable[5, 8, 10]
    variable[6, 8, 10]
    assert source.total == entry.size


def test_bytes_do_not_depend_on_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "CHUNK_VALUES", 40_000)
    values = smooth((40, 50, 60))
    for workers in (1, 2, 16):
        with tcompress.create(tmp_path / f"{workers}.tcz", workers=workers) as f:
            assert f.write("v", values, psnr=70).chunks > 2
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    (data,) = {tcompress.encode(values, psnr=70, workers=workers) for workers in (1, 2, 16)}
    assert data[5] & blob.Flag.SPLIT
    assert_promises(values, tcompress.decode(data), psnr=70)


def test_attributes_keep_their_types_and_order(tmp_path):
    attrs = {
        "z": "μm \udcff\0",
        "a": b"\xff\0",
        "f4": np.float32(0.1),
        "f8": np.float64(0.1),
        "nan": float("nan"),
        "list": [1, "two", None, True, 2**70, {"array": 1}],
        "array": np.arange(6, dtype="i2").reshape(2, 3),
        "empty": np.zeros(0, "u1"),
        "text": np.array(["ab", "c"]),
        "time": np.datetime64("2001-02-03"),
    }
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.attrs.update(attrs)
        f.groups["a/b"] = attrs
        f.write("a/b/v", [1, 2], lossless=True, dims="x", attrs=attrs)
        with pytest.raises(tcompress.InputError, match="'bad'"):
            f.write("w", [1], lossless=True, attrs={"bad": object()})
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert list(f) == ["a/b/v"]
        assert f["a/b/v"].dims == ("x",)
        assert set(map(repr, (f.attrs, f.groups["a/b"], f["a/b/v"].attrs))) == {repr(attrs)}


@pytest.mark.parametrize("values", [[b"ab", b""], ["μ", "abc"], np.array(["2001", "NaT"], "M8[ns]"), "word"])
def test_text_and_times(tmp_path, values):
    with tcompress.create(tmp_path / "f.tcz") as f:
        with pytest.raises(tcompress.InputError, match="lossless=True"):
            f.write("v", values, abs_error=1)
        f.write("v", values, lossless=True)
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert repr(f["v"][...]) == repr(np.asarray(values))


def test_blobs_of_several_pieces(tmp_path):
    data = np.random.default_rng(0).bytes(1000) * 20_000
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.write_blob("v", io.BytesIO(data))
        f.write_blob("empty", b"")
        f.write("v", 1, lossless=True)
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert (list(f), list(f.blobs)) == (["v"], ["v", "empty"])
        assert b"".join(f.read_blob("v")) == data
        assert not list(f.read_blob("empty"))


def test_a_lazy_source_is_read_in_boxes_on_the_calling_thread(tmp_path):
    values, reads, done = smooth((60, 70, 80)), [], {"survey": 0, "encode": 0}

    class Lazy:
        shape, dtype = values.shape, values.dtype

        def __getitem__(self, key):
            reads.append((threading.current_thread(), values[key].nbytes))
            return values[key]

    def progress(stage, nbytes):
        done[stage] += nbytes

    with tcompress.create(tmp_path / "f.tcz", memory=2**20, workers=2) as f:
        f.write("v", Lazy(), range_error=1e-3, progress=progress)
    assert {thread for thread, _ in reads} == {threading.current_thread()}
    assert max(size for _, size in reads) <= 2**20 / 5
    assert done == {"survey": values.nbytes, "encode": values.nbytes}


def test_encoded_chunks_must_tile_the_variable(tmp_path):
    values = smooth((8, 8))
    with tcompress.create(tmp_path / "f.tcz") as f:
        declaration, chunks = file_of(f).prepare("v", values, {"abs_error": 1e-3, "chunks": (4, 4)})
        chunks = list(chunks)
        for wrong in (chunks[:3], [*chunks[:3], chunks[0]]):
            with pytest.raises(tcompress.InputError, match="overlap, or do not cover"):
                file_of(f).write_encoded(declaration, wrong)
        file_of(f).write_encoded(declaration, chunks[::-1])
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert_promises(values, f["v"][...], abs_error=1e-3)
        assert not f.check()


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(*[st.tuples(st.integers(0, 4), st.integers(1, 5))] * 3), max_size=6))
def test_tiles_and_gaps_agree_with_counting(corners):
    boxes = [Box.between(*zip(*((low, min(low + n, 5)) for low, n in each))) for each in corners]
    whole, cover = Box.whole((5, 5, 5)), np.zeros((5, 5, 5), int)
    for box in boxes:
        cover[box.key] += 1
    expected = np.maximum(cover, 1)
    for box in (found := gaps(boxes, whole)):
        cover[box.key] += 1
    assert np.array_equal(cover, expected)
    assert tiles(boxes + found, whole) == (cover == 1).all()


def test_output_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "f.tcz"
    with pytest.raises(KeyboardInterrupt), tcompress.create(path) as f:
        f.write("v", [1], lossless=True)
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with tcompress.create(path) as f:
        f.write("v", [1], lossless=True)
    before = path.read_bytes()
    with pytest.raises(tcompress.InputError, match="overwrite=True"):
        tcompress.create(path)
    for mode in ("overwrite", "append"):
        with pytest.raises(KeyboardInterrupt), tcompress.create(path, **{mode: True}) as f:
            f.write("w", [2], lossless=True)
            raise KeyboardInterrupt
        assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_appending_to_another_kind_of_file_harms_nothing(tmp_path):
    (path := tmp_path / "notes.txt").write_text("precious" * 20)
    with pytest.raises(tcompress.CorruptError, match=r"not a \.tcz file"):
        tcompress.create(path, append=True)
    assert path.read_text() == "precious" * 20


def test_variables_pickle(opened):
    variable, whole = opened[0]
    assert same_bits(pickle.loads(pickle.dumps(variable))[3], whole[3])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_read_an_open_file_and_hold_no_lock(stored, tmp_path):
    def check(variable):
        for _ in range(30):
            assert not variable._stored.damage()

    with tcompress.open(stored) as f, tcompress.create(tmp_path / "f.tcz"):
        fork = multiprocessing.get_context("fork")
        started, released = fork.Barrier(4), fork.Event()
        children = [fork.Process(target=lambda: (started.wait(), check(f["v"]), released.wait(60))) for _ in range(3)]
        for child in children:
            child.start()
        started.wait(60)
    try:
        tcompress.create(tmp_path / "f.tcz", append=True).close()
    finally:
        released.set()
    for child in children:
        child.join()
        assert child.exitcode == 0


def test_opening_a_file_loads_no_numba(stored):
    code = (
        f"import sys, tcompress; f = tcompress.open({str(stored)!r}); f['v'].summary; f.check();"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_mesh_coordinates_are_stored_once_and_checked(tmp_path):
    points = np.random.default_rng(0).random((500, 2))
    values = np.sin(3 * points.sum(axis=1) + np.arange(4)[:, None])
    data = tcompress.encode(values, abs_error=1e-3, coords=points)
    assert_promises(values, tcompress.decode(data, coords=points), abs_error=1e-3)
    for wrong in (None, points[::-1]):
        with pytest.raises(tcompress.InputError, match="coords"):
            tcompress.decode(data, coords=wrong)
    with tcompress.create(tmp_path / "f.tcz") as f:
        f.write("x", points[:, 0], lossless=True)
        f.write("y", points[:, 1], lossless=True)
        f.write("named", values, abs_error=1e-3, coords=("x", "y"), chunks=(2, 300))
        f.write("given", values, abs_error=1e-3, coords=points)
        stream = f.stream("streamed", 500, abs_error=1e-3, coords=points)
        for step in values:
            stream.append(step)
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert len(f) == 6
        for name in ("named", "given", "streamed"):
            assert_promises(values, f[name][...], abs_error=1e-3)
    with pytest.raises(tcompress.InputError, match="'x'"), tcompress.create(tmp_path / "g.tcz") as f:
        f.write("orphan", values, abs_error=1e-3, coords=("x", "y"))
    assert not (tmp_path / "g.tcz").exists()
