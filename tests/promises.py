"""The promises of each bound, measured without any of the package's own code."""

import numpy as np


def smooth(shape, dtype="f4", seed=0, noise=1e-3):
    """Return a few waves and a little noise."""
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij", sparse=True)
    waves = sum(np.sin(sum(rng.uniform(1, 7) * x for x in axes) + rng.uniform(0, 6)) for _ in range(3))
    return np.asarray(waves + noise * rng.standard_normal(shape), dtype)


def same_bits(one, other):
    one, other = np.asarray(one), np.asarray(other)
    return one.shape == other.shape and one.astype(other.dtype).tobytes() == other.tobytes()


def assert_promises(original, decoded, fill_value=None, keep_zeros=False, limits=None, **bounds):
    original = np.asarray(original)
    assert decoded.shape == original.shape
    assert decoded.dtype.newbyteorder("=") == original.dtype.newbyteorder("=")
    if bounds.get("lossless"):
        assert same_bits(original, decoded)
        return
    holes = ~np.isfinite(original) | np.isin(original, [] if fill_value is None else fill_value)
    assert same_bits(original[holes], decoded[holes])
    if holes.all():
        return
    x, y = original[~holes], decoded[~holes]
    assert np.isfinite(y).all()
    assert fill_value is None or not np.isin(y, fill_value).any()
    assert not keep_zeros or not y[x == 0].any()
    if x.dtype.kind != "c":
        limits = x if limits is None else limits
        assert np.min(limits) <= y.min() and y.max() <= np.max(limits)
    x, error = _wide(x), np.abs(_wide(x) - _wide(y))
    _assert_each(x, _wide(y), error, np.nonzero(np.atleast_1d(~holes)), bounds)
    if "rms_error" in bounds:
        assert _rms(error) <= bounds["rms_error"]
    if "psnr" in bounds:
        assert _rms(error) <= _spread(x) * 10 ** (-bounds["psnr"] / 20)
    if "l2_error" in bounds:
        assert _rms(error) <= bounds["l2_error"] * _rms(np.abs(x))


def _assert_each(x, y, error, places, bounds):
    if "abs_error" in bounds:
        assert error.max() <= bounds["abs_error"]
    if "range_per" in bounds:
        levels = places[bounds["range_per"]]
        for level in np.unique(levels):
            assert error[levels == level].max() <= bounds["range_error"] * _spread(x[levels == level])
    elif "range_error" in bounds:
        assert error.max() <= bounds["range_error"] * _spread(x)
    if "pointwise_rel_error" in bounds:
        size = np.maximum(np.abs(x), bounds.get("floor", 0))
        assert np.all(error <= bounds["pointwise_rel_error"] * size)
        if not bounds.get("floor") and x.dtype.kind != "c":
            assert np.array_equal(np.sign(x), np.sign(y))


def _wide(values):
    """Return values in a type that subtracts them exactly enough: Python's own for 64-bit integers."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        return values.astype(object)
    return values.astype(np.result_type(values.dtype, np.float64))


def _spread(x):
    if x.dtype.kind == "c":
        return max(_spread(x.real), _spread(x.imag))
    with np.errstate(over="ignore"):
        return min(float(x.max() - x.min()), np.finfo(float).max)


def _rms(sizes):
    sizes = sizes.astype(float)
    largest = sizes.max()
    return largest and largest * np.sqrt(np.mean((sizes / largest) ** 2))
