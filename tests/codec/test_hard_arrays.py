"""Arrays of the kinds that have broken other compressors, through each way in."""

import itertools
import tracemalloc

import numpy as np
import pytest
from promises import assert_promises, same_bits, smooth

import tcompress

RELATIVE = [{"range_error": 1e-3}, {"pointwise_rel_error": 1e-3}, {"psnr": 60}, {"l2_error": 1e-3}]
RNG = np.random.default_rng(0)


@pytest.fixture(params=["bytes", "write", "stream"])
def round_trip(request, tmp_path):
    def through(values, **settings):
        if request.param == "bytes":
            return tcompress.decode(tcompress.encode(values, **settings))
        with tcompress.create(tmp_path / "f.tcz", overwrite=True) as f:
            if request.param == "write":
                f.write("v", values, **settings)
            else:
                f.stream("v", values.shape, values.dtype, **settings).append(values)
        with tcompress.open(tmp_path / "f.tcz") as f:
            return f["v"][...].reshape(values.shape)

    def checked(values, **settings):
        assert_promises(values, decoded := through(values, **settings), **settings)
        return decoded

    return checked


def test_steps_of_exactly_the_bound(round_trip):
    round_trip(116.322549 + np.arange(5000) * 1e-5, abs_error=1e-5)


@pytest.mark.parametrize("bound", [1e-16, 1e-20, 1e-100, 1e-300, 5e-324, 0])
def test_a_bound_below_the_precision_is_lossless(round_trip, bound):
    for values in (1.5 + smooth((20, 30), "f8") / 9, RNG.uniform(1, 2, (20, 30)).astype("f4")):
        assert same_bits(values, round_trip(values, abs_error=bound))


def test_mixed_magnitudes(round_trip):
    values = np.array([1e30, 1, 1e-3, 0], "f4")
    round_trip(values, abs_error=1e-6)
    round_trip(np.tile(values, (40, 9)) * RNG.uniform(1, 2, (40, 36)).astype("f4"), abs_error=1e-6)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-31), ("f4", 1e-42), ("f8", 1e-300), ("f8", 1e300)])
def test_tiny_and_huge_values(round_trip, dtype, scale):
    values = (smooth((12, 14, 16), "f8") * scale).astype(dtype)
    for bounds in [*RELATIVE, {"abs_error": scale / 100}, {"rms_error": scale / 100}]:
        round_trip(values, **bounds)


def test_a_range_that_overflows(round_trip):
    values = smooth((12, 14, 16), "f8")
    for bounds in RELATIVE:
        round_trip(values / np.abs(values).max() * 1.7e308, **bounds)


def test_psnr_is_met_and_not_wasted(round_trip):
    values = smooth((32, 32, 32), "f8", noise=0) ** 3
    round_trip(values, psnr=250)
    error = round_trip(values, psnr=60) - values
    assert 20 * np.log10(np.ptp(values) / np.sqrt(np.mean(error**2))) <= 60.2


@pytest.mark.parametrize("bounds", [*RELATIVE, {"abs_error": 0.01}])
def test_special_values(round_trip, bounds):
    round_trip(np.array([1, np.nan, np.inf, -np.inf]), **bounds)
    round_trip(np.full((9, 9), np.nan, "f4"), **bounds)
    values = smooth((20, 30))
    values[5:12, 8:20] = 9.97e36
    round_trip(values, fill_value=np.float32(9.97e36), **bounds)
    assert_promises(values, round_trip(values, **bounds), fill_value=np.float32(9.97e36), **bounds)


@pytest.mark.parametrize("bounds", RELATIVE)
@pytest.mark.parametrize("value", [0, 7])
def test_constants_are_exact_and_tiny(value, bounds):
    values = np.full((40, 50, 60), value, "f4")
    blob = tcompress.encode(values, **bounds)
    assert same_bits(values, tcompress.decode(blob))
    assert len(blob) <= 48


def test_small_and_empty_shapes(round_trip):
    odd = [(), (0,), (1,), (3, 0, 2), (17, 17), (4, 4, 1), (1, 1, 1, 4, 4), (2,) * 6]
    for shape in [*odd, *itertools.product(range(1, 10), repeat=2)]:
        round_trip(smooth(shape), abs_error=1e-2)


@pytest.mark.parametrize("shape", [(1, 1, 65537), (3, 2_000_000)])
def test_long_thin_shapes(shape):
    values = smooth(shape)
    assert_promises(values, tcompress.decode(tcompress.encode(values, abs_error=1e-2)), abs_error=1e-2)


def test_more_values_than_32_bits_count(tmp_path):
    size = 2**32 + 1
    tracemalloc.start()
    with tcompress.create(tmp_path / "f.tcz", memory=2**28) as f:
        summary = f.write("v", np.broadcast_to(np.uint8(7), (size,)), lossless=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert summary.count == size
    assert peak < 2**28
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert f["v"][2**32 - 1 :].tolist() == [7, 7]


def test_layouts_give_the_values_of_a_plain_copy(round_trip):
    base = smooth((20, 24, 28))
    unaligned = np.frombuffer(b"\0" + base.tobytes(), "f4", offset=1).reshape(base.shape)
    for view in (base[::-1], base[:, ::2], np.asfortranarray(base), base.astype(">f4"), base.T, unaligned):
        plain = np.array(view, "f4", order="C")
        assert np.array_equal(round_trip(view, range_error=1e-3), round_trip(plain.copy(), range_error=1e-3))
        assert np.array_equal(view, plain)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "c8", "i2", "u1", "i8", "?"])
@pytest.mark.parametrize("bounds", [{"range_error": 1e-2}, {"rms_error": 2}, {"lossless": True}])
def test_a_masked_array_comes_back_masked(dtype, bounds):
    data = (128 + 45 * smooth((60, 70), noise=0.1)).clip(0, 255).astype(dtype)
    mask = smooth((60, 70), seed=1) > 0.5
    if data.dtype.kind == "f":
        data[::9, ::9], data[mask] = np.nan, 6e4
    masked = np.ma.MaskedArray(data.copy(), mask)
    decoded = tcompress.decode(tcompress.encode(masked, **bounds))
    assert decoded.dtype == data.dtype
    assert np.array_equal(decoded.mask, mask)
    assert_promises(data[~mask], decoded.data[~mask], **bounds)
    assert same_bits(masked.data, data)


def test_masked_cells_of_a_file_hold_the_fill_value(tmp_path):
    masked = np.ma.masked_greater(np.arange(9), 6)
    with tcompress.create(tmp_path / "f.tcz") as f:
        with pytest.raises(tcompress.InputError, match="fill_value"):
            f.write("v", masked, lossless=True)
        f.write("v", masked, lossless=True, fill_value=-1)
        f.write("w", masked * 1.0, lossless=True)
    with tcompress.open(tmp_path / "f.tcz") as f:
        assert f["v"][6:].tolist() == [6, -1, -1]
        assert np.isnan(f["w"][6:]).tolist() == [False, True, True]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "i8"])
def test_random_bits_grow_by_only_a_header(dtype):
    values = np.frombuffer(RNG.bytes(80_000), dtype)
    blob = tcompress.encode(values, lossless=True)
    assert same_bits(values, tcompress.decode(blob))
    assert len(blob) <= values.nbytes + 64


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "0.1", True, [0.1, 0.2]])
@pytest.mark.parametrize("name", ["abs_error", "range_error", "pointwise_rel_error", "rms_error", "psnr"])
def test_a_bad_bound_is_named(name, value):
    with pytest.raises(tcompress.InputError, match=name):
        tcompress.encode(np.ones(3), **{name: value})


@pytest.mark.parametrize(
    ("array", "settings", "cause"),
    [
        (np.array([1, None]), {"abs_error": 1}, "array .* object"),
        (np.array(["a"]), {"lossless": True}, "array .* <U1"),
        ([[1], [1, 2]], {"abs_error": 1}, "do not form an array"),
        (np.ones(3), {}, "no bound is assumed"),
        (np.ones(3), {"rel_error": 1}, "ambiguous"),
        (np.ones(3), {"abs_eror": 1}, "abs_eror"),
        (np.ones(3), {"abs_error": 1, "floor": 1}, "floor needs"),
        (np.ones(3), {"range_error": 1, "range_per": 1}, "range_per"),
        (np.ones(3), {"abs_error": 1, "effort": "max"}, "effort"),
        (np.ones(3), {"abs_error": 1, "workers": 0}, "workers"),
        (np.ones(3, "u1"), {"abs_error": 1, "fill_value": -1}, "fill_value"),
        (np.ones((1,) * 33), {"abs_error": 1}, "32 axes"),
    ],
)
def test_bad_arguments_are_named(array, settings, cause):
    with pytest.raises(tcompress.InputError, match=cause):
        tcompress.encode(array, **settings)
