"""What the HDF5 filter and both zarr codecs promise alike."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import h5py
import numcodecs as numcodecs_package
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from sample_fields import largest_error, smooth

import tcompress
from tcompress.container.format.frames import sealed
from tcompress.filters import cores
from tcompress.filters.framing import Framing
from tcompress.filters.snapped import Snapped
from tcompress.plugins import hdf5, numcodecs
from tcompress.plugins import zarr as zarr_plugin


class Hdf5:
    make = hdf5.Filter

    def __init__(self, folder):
        self.path = folder / "a.h5"

    def create(self, shape, dtype, chunks, fill=None, **bound):
        with h5py.File(self.path, "w") as file:
            layout = {"chunks": chunks, "maxshape": (None,) * len(shape), "fillvalue": fill}
            file.create_dataset("a", shape, dtype, **layout, **hdf5.Filter(**bound))

    @contextmanager
    def open(self):
        with h5py.File(self.path, "r+") as file:
            yield file["a"]

    def stored_size(self):
        with self.open() as array:
            return array.id.get_storage_size()


class Zarr3:
    make = zarr_plugin.Codec

    def __init__(self, folder):
        self.path = folder / "a.zarr"

    def options(self, bound):
        return {"serializer": self.make(**bound), "compressors": None}

    def create(self, shape, dtype, chunks, fill=None, **bound):
        layout = {"shape": shape, "dtype": dtype, "chunks": chunks, "fill_value": fill or 0}
        zarr.create_array(self.path, overwrite=True, **layout, **self.options(bound))

    @contextmanager
    def open(self):
        yield zarr.open_array(self.path, mode="r+")

    def stored_size(self):
        return sum(path.stat().st_size for path in self.path.rglob("[0-9]*") if path.is_file())


class Zarr2(Zarr3):
    make = numcodecs.Codec

    def options(self, bound):
        return {"zarr_format": 2, "compressors": self.make(**bound)}


class Zarr2Fortran(Zarr2):
    def options(self, bound):
        return super().options(bound) | {"order": "F"}


@pytest.fixture(params=[Hdf5, Zarr3, Zarr2, Zarr2Fortran])
def store(request, tmp_path):
    return request.param(tmp_path)


def round_trip(store, values, chunks, fill=None, **bound):
    store.create(values.shape, values.dtype, chunks, fill, **bound)
    with store.open() as array:
        array[...] = values
    with store.open() as array:
        return array[...]


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "f8", "f2", "i2", ">i4", "c8"])
def test_each_dtype_keeps_the_bound(store, dtype):
    values = (100 * smooth((9, 20, 23))).astype(dtype)
    assert largest_error(round_trip(store, values, (8, 16, 16), abs_error=2), values) <= 2


def test_lossless_keeps_every_bit(store):
    values = np.random.default_rng(0).integers(2**32, size=(7, 9), dtype="u4").view("f4")
    assert round_trip(store, values, (4, 4), lossless=True).tobytes(order="C") == values.tobytes()


def test_rows_written_one_by_one_with_reopening(store):
    values = (300 + smooth((24, 40))).astype("f4")
    store.create(values.shape, "f4", values.shape, abs_error=0.01)
    for row in range(len(values)):
        with store.open() as array:
            array[row] = values[row]
    with store.open() as array:
        assert largest_error(array[...], values) <= 0.01


@pytest.mark.parametrize("fill", [0, 1e36])
def test_padding_does_not_loosen_the_bound(store, fill):
    values = np.array([[300.1234, 300.2468, 299.9753, 300.0001, 300.777]], "f4")
    assert largest_error(round_trip(store, values, (1, 4), fill, abs_error=1e-3), values) <= 1e-3


def test_a_smooth_cube_is_not_flattened_and_its_padding_is_free(store):
    cube = smooth((40, 44, 48)).astype("f4")
    round_trip(store, cube, (48, 48, 64), abs_error=1e-4)
    direct, flat = (len(Snapped.of("", {"abs_error": 1e-4}).encode(each)) for each in (cube, cube.ravel()))
    assert store.stored_size() <= 1.1 * direct < 0.8 * flat


@pytest.mark.parametrize(("marker", "fill"), [(-1, None), (-999.9, None), (9.97e36, None), (np.nan, None)])
def test_undeclared_missing_values_stay_exact(store, marker, fill):
    values = (50 + 50 * smooth((30, 40))).astype("f4")
    holes = np.zeros(values.shape, bool)
    holes[5:9, 3:20] = True
    values[holes] = marker
    decoded = round_trip(store, values, (30, 40), fill, abs_error=0.35)
    np.testing.assert_array_equal(decoded[holes], values[holes])
    assert largest_error(decoded[~holes], values[~holes]) <= 0.35


def test_a_fill_value_among_the_data_stays_exact(store):
    values = smooth((30, 40))
    values[3:6] = 0.123
    declared = {"fill_value": 0.123} if isinstance(store, Zarr2) else {}
    decoded = round_trip(store, values, (30, 40), 0.123, abs_error=0.05, **declared)
    np.testing.assert_array_equal(decoded == 0.123, values == 0.123)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"range_error": 1e-3}, "cannot keep range_error"),
        ({"psnr": 60}, "cannot keep psnr"),
        ({"abs_error": 1, "pointwise_rel_error": 0.1}, "one bound"),
        ({"abs_error": -1}, "abs_error must be"),
        ({"abs_error": 1, "effort": "hard"}, "effort must be"),
        ({}, "no bound is assumed"),
    ],
)
def test_what_a_filter_cannot_keep_is_refused(store, keywords, cause):
    with pytest.raises(tcompress.InputError, match=cause):
        store.make(**keywords)


@pytest.mark.parametrize("kind", [Hdf5, Zarr3])
def test_random_writes_resizes_and_reopenings_keep_the_bound(kind):
    lengths = st.tuples(st.integers(1, 9), st.integers(1, 24), st.integers(1, 24))
    bounds = [{"abs_error": 0.01}, {"abs_error": 2e-5}, {"pointwise_rel_error": 1e-3}]

    class Machine(RuleBasedStateMachine):
        @initialize(
            shape=lengths,
            bound=st.sampled_from(bounds),
            dtype=st.sampled_from(["f4", "f8"]),
            method=st.sampled_from(["auto", "tucker", "predict"]),
        )
        def create(self, shape, bound, dtype, method):
            self.folder = tempfile.TemporaryDirectory()
            self.store, self.bound = kind(Path(self.folder.name)), bound | {"method": method}
            self.truth = np.zeros(shape, dtype)
            self.store.create(shape, dtype, (8, 16, 16), **self.bound)

        @rule(corner=lengths, extent=lengths, offset=st.sampled_from([0, 300]), seed=st.integers(0, 99))
        def write(self, corner, extent, offset, seed):
            box = tuple(slice(c % n, min(c % n + e, n)) for c, e, n in zip(corner, extent, self.truth.shape))
            shape = self.truth[box].shape
            noise = np.random.default_rng(seed).normal(0, 0.02 * (seed % 2), shape)
            self.truth[box] = offset + smooth(shape, seed) + noise
            with self.store.open() as array:
                array[box] = self.truth[box]
            self.check()

        @rule(shape=lengths)
        def resize(self, shape):
            # zarr keeps the cut-off part of an edge chunk, so it only grows here.
            shape = shape if kind is Hdf5 else tuple(map(max, shape, self.truth.shape))
            kept = self.truth[tuple(map(slice, shape))]
            self.truth = np.pad(kept, [(0, new - old) for new, old in zip(shape, kept.shape)])
            with self.store.open() as array:
                array.resize(shape)
            self.check()

        @rule(chunks=st.sampled_from([(9, 24, 24), (5, 13, 20)]))
        def copy_with_other_chunks(self, chunks):
            with self.store.open() as array:
                decoded = array[...]
            round_trip(self.store, decoded, chunks, **self.bound)
            self.check()

        def check(self):
            truth = self.truth.astype("f8")
            allowed = self.bound.get("abs_error") or self.bound["pointwise_rel_error"] * np.abs(truth)
            with self.store.open() as array:
                assert np.all(np.abs(array[...] - truth) <= allowed)

        def teardown(self):
            if hasattr(self, "folder"):
                self.folder.cleanup()

    options = settings(max_examples=25, stateful_step_count=12, deadline=None, derandomize=True)
    run_state_machine_as_test(Machine, settings=options)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    dtype=st.sampled_from(["f2", "f4", "f8", "i2", "u1", "i8", "c8"]),
    offset=st.sampled_from([0, 1, 100, 2000]),
    size=st.sampled_from([1e-3, 1, 100]),
    bound=st.sampled_from(["abs_error", "pointwise_rel_error", "floor"]),
    limit=st.sampled_from([1e-7, 1e-4, 0.003, 0.05, 0.5, 1.0, 3.7]),
    seed=st.integers(0, 999),
)
def test_patching_decoded_values_never_adds_error(dtype, offset, size, bound, limit, seed):
    rng, floor = np.random.default_rng(seed), 0.3 * size * (bound == "floor")
    bounds = {"pointwise_rel_error": limit, "floor": floor} if floor else {bound: limit}
    snapped, (truth, held) = Snapped.of("", bounds), np.zeros((2, 12, 20), dtype)
    for turn in range(5):
        fresh = offset + size * (smooth(truth.shape, turn) + rng.normal(0, 0.05, truth.shape))
        fresh = fresh + 1j * fresh[::-1] if dtype == "c8" else np.abs(fresh) % 256 if dtype == "u1" else fresh
        rows = rng.random(12) < (0.3 if turn else 0.9)
        truth[rows] = held[rows] = fresh[rows]
        layout, data = Framing.parse(snapped.encode(held))
        held, exact = layout.decode(data), truth.astype("c16")
        allowed = limit if bound == "abs_error" else limit * np.maximum(np.abs(exact), floor)
        assert np.all(np.abs(held - exact) <= allowed)


@pytest.mark.parametrize("kind", [Zarr3, Zarr2])
def test_a_zarr_reader_imports_nothing(tmp_path, kind):
    store, values = kind(tmp_path), smooth((20, 30))
    expected = round_trip(store, values, (16, 16), abs_error=0.01)
    script = "import sys, zarr; print(zarr.open_array(sys.argv[1])[...].tobytes().hex())"
    printed = subprocess.check_output([sys.executable, "-c", script, store.path], text=True)
    assert printed.strip() == expected.tobytes().hex()


def test_zarr_shards(tmp_path):
    values = smooth((32, 40))
    layout = {"chunks": (16, 20), "shards": (32, 40), "compressors": None}
    array = zarr.create_array(tmp_path, data=values, serializer=zarr_plugin.Codec(abs_error=0.01), **layout)
    assert largest_error(array[3:20, 7], values[3:20, 7]) <= 0.01


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0)])
def test_zarr_transposes(order):
    values, filters = smooth((9, 20, 23)), [zarr.codecs.TransposeCodec(order=order)]
    codec = zarr_plugin.Codec(abs_error=0.01)
    array = zarr.create_array({}, data=values, chunks=(8, 16, 20), filters=filters, serializer=codec)
    assert largest_error(array[...], values) <= 0.01


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
def test_zarr_writes_no_chunk_that_it_could_not_read():
    flattening, codec = zarr.codecs.numcodecs.Delta(dtype="f8"), zarr_plugin.Codec(abs_error=0.01)
    with pytest.raises(tcompress.InputError, match="no filter before it"):
        zarr.create_array({}, data=smooth((8, 9)), filters=[flattening], serializer=codec)


def filtered_by(name, configuration, zarr_format, values, **settings):
    if zarr_format == 2:
        filters = [getattr(numcodecs_package, name)(**configuration)]
        layout = {"compressors": numcodecs.Codec(**settings)}
    else:
        filters = [getattr(zarr.codecs.numcodecs, name)(**configuration)]
        layout = {"serializer": zarr_plugin.Codec(**settings)}
    return zarr.create_array({}, data=values, zarr_format=zarr_format, filters=filters, **layout)[...]


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
@pytest.mark.parametrize(("zarr_format", "shape"), [(2, (40, 50)), (2, (2000,)), (3, (2000,))])
@pytest.mark.parametrize(
    ("name", "configuration"),
    [("Delta", {"dtype": "f8"}), ("FixedScaleOffset", {"dtype": "f8", "offset": 0, "scale": 0.25})],
)
def test_a_filter_before_the_codec_does_not_grow_the_error(zarr_format, shape, name, configuration):
    values = 4 * np.rint(100 * smooth(shape))
    with pytest.warns(UserWarning, match="unfiltered=True"):
        assert largest_error(filtered_by(name, configuration, zarr_format, values, abs_error=3), values) <= 3


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_the_bits_of_floats_are_not_taken_for_integers(zarr_format):
    with pytest.raises(tcompress.InputError, match="not its bits"):
        filtered_by("BitRound", {"keepbits": 20}, zarr_format, smooth((40, 50)), pointwise_rel_error=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [Zarr3, Zarr2])
def test_a_line_with_no_filters_is_lossy(tmp_path, kind):
    values = smooth((2000,))
    decoded = round_trip(kind(tmp_path), values, (2000,), abs_error=0.01, unfiltered=True)
    assert 0 < largest_error(decoded, values) <= 0.01


@pytest.mark.parametrize(
    ("dtype", "low", "high", "marker", "bound"),
    [
        ("i2", -32766, 32766, -32767, 16),
        ("i2", -500, 500, 501, 40),
        ("u2", 1, 900, 0, 16),
        ("u1", 3, 254, 255, 9),
        ("f4", 0.51, 9, 0.5, 0.4),
        ("f8", -7, 12.3, 12.345, 0.9),
        ("f4", -5, 5, -1, 0.3),
        ("f4", -3000, 2000, -999.9, 20),
        ("i4", -11000, 8000, -9999, 49),
    ],
)
def test_a_fill_value_that_the_filter_is_not_told_marks_the_same_cells(store, dtype, low, high, marker, bound):
    values = np.interp(smooth((30, 40)), (-0.8, 0.8), (low, high)).astype(dtype)
    values[2:4, 5:9] = marker
    store.create(values.shape, dtype, (16, 40), abs_error=bound)
    for rows in (slice(0, 10), slice(10, 30)):
        with store.open() as array:
            array[rows] = values[rows]
    with store.open() as array:
        np.testing.assert_array_equal(array[...] == marker, values == marker)
        assert 0 < largest_error(array[...], values) <= bound


def test_chunks_that_run_at_once_share_the_cores(monkeypatch):
    def second_chunk(workers):
        return workers, cores.with_share_of_cores(lambda workers: workers)

    monkeypatch.setattr(cores, "worker_count", lambda _: 8)
    assert [cores.with_share_of_cores(second_chunk) for _ in range(2)] == [(8, 4), (8, 4)]


def test_xarray_appends_to_zarr_and_keeps_a_named_fill_value(tmp_path):
    values = np.where(smooth((8, 30)) > 0.5, np.nan, 5 * smooth((8, 30)))
    dataset, codec = xr.Dataset({"T": (("t", "x"), values)}), zarr_plugin.Codec(abs_error=0.3, fill_value=-1)
    encoding = {"T": {"serializer": codec, "_FillValue": -1.0, "chunks": (16, 30)}}
    dataset.to_zarr(tmp_path, encoding=encoding, consolidated=False)
    dataset.to_zarr(tmp_path, append_dim="t", consolidated=False)
    stored = xr.open_zarr(tmp_path, consolidated=False)["T"]
    np.testing.assert_allclose(stored, np.tile(values, (2, 1)), rtol=0, atol=0.3)


def test_zarr_refuses_what_is_not_numbers():
    with pytest.raises(tcompress.InputError, match="datetime64"):
        zarr.create_array({}, shape=(4,), dtype="M8[s]", serializer=zarr_plugin.Codec(abs_error=1))
    with pytest.raises(tcompress.InputError, match="not its bytes"):
        numcodecs.Codec(abs_error=1).encode(smooth((4, 4)).tobytes())


def test_every_cut_and_flipped_bit_of_a_chunk_is_noticed():
    chunk = Snapped.of("", {"abs_error": 0.01}).encode(smooth((5, 6)))
    flips = [(int.from_bytes(chunk) ^ 1 << bit).to_bytes(len(chunk)) for bit in range(8 * len(chunk))]
    for damaged in [chunk[:end] for end in range(len(chunk))] + flips:
        with pytest.raises(tcompress.CorruptError):
            Framing.parse(damaged)


def test_a_chunk_that_claims_too_much_is_refused():
    with pytest.raises(tcompress.CorruptError, match="claims"):
        Framing.parse(Framing(np.dtype("f4"), (2**31, 2**31), (1, 1), bytes(4)).pack(b""))
    chunk = Snapped.of("", {"lossless": True}).encode(np.ones(3))
    with pytest.raises(tcompress.InputError, match="upgrade"):
        Framing.parse(sealed(chunk[:3] + b"\x09" + chunk[4:-4]))


def test_chunks_are_written_as_version_2_and_version_1_is_read():
    values = smooth((5, 6))
    chunk = Snapped.of("", {"lossless": True}).encode(values)
    assert chunk[3] == 2
    layout, data = Framing.parse(sealed(chunk[:3] + b"\x01" + chunk[4:-4]))
    np.testing.assert_array_equal(layout.decode(data), values)
