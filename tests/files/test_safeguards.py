"""What the fields of a file keep beside their bounds: piles, order, and the ranges of levels and components."""

from dataclasses import replace

import h5py
import netCDF4
import numpy as np
import pytest
from promises import smooth
from sample_files import run

import tcompress
from tcompress.spec.settings import Settings

SHAPE = (24, 40, 50)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(values, dims=("time", "y", "x"), fill_value=None, **attrs):
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, length in zip(dims, values.shape):
            file.createDimension(name, length)
        if "species" in dims:
            names = np.array([f"Y{n}" for n in range(values.shape[dims.index("species")])], object)
            file.createVariable("species", str, "species")[:] = names
        variable = file.createVariable("v", values.dtype, dims, fill_value=fill_value)
        variable[:] = values
        variable.setncatts(attrs)


def back(source="a.nc", name="v", **keywords):
    tcompress.encode_file(source, "a.tcz", overwrite=True, **keywords)
    assert tcompress.verify_file("a.tcz", source)
    with tcompress.open("a.tcz") as file:
        return file[name][...]


def total(shape=SHAPE):
    return np.maximum(smooth(shape, noise=0.3) - 0.5, 0).cumsum(0)


def thin_levels():
    return (np.geomspace(0.4, 1800, 24)[:, None, None] * (1 + 0.03 * smooth(SHAPE))).astype("f4")


def species(count=3, shape=SHAPE):
    return np.stack([10.0 ** (-2 * (n % 3)) * (5 + smooth(shape, seed=n)) for n in range(count)])


@pytest.mark.parametrize("memory", [1 << 20, 1 << 30])
def test_values_that_many_cells_share_are_kept(memory):
    values = smooth((8, 100, 120)).clip(-1.8, None)
    values[3, 40:50] = 0.3  # a little over 1%, all in one place
    values.flat[::97] = 0.7  # as many, all over
    write(values)
    piled = np.isin(values, np.float32([-1.8, 0.3, 0.7]))
    assert np.array_equal(back(range_error=1e-2, memory=memory)[piled], values[piled])
    assert not np.array_equal(back(range_error=1e-2, keep_zeros=False)[piled], values[piled])


@pytest.mark.parametrize(
    "bounds",
    [{"range_error": 1e-2}, {"psnr": 50}, {"pointwise_rel_error": 0.05}, {"range_error": 1e-2, "range_per": "y"}],
    ids=str,
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_field_that_goes_one_way_still_does_across_chunks(sign, bounds):
    values = 3 + sign * total((96, 40, 50))
    values[:, :5, :5] = -999
    write(values, fill_value=np.float32(-999))
    decoded = back(memory=1 << 20, **bounds)
    assert (sign * np.diff(decoded, axis=0)).min() >= 0
    assert not np.array_equal(decoded, values)


def test_a_running_total_has_no_bias_at_any_step():
    values = total((40, 100, 110)) + np.linspace(0, 0.3, 40, dtype="f4")[:, None, None]
    write(values)
    shares = (back(range_error=1e-2) - values.astype("f8")) / (1e-2 * np.ptp(values))
    assert abs(shares.mean()) <= 0.01 and np.abs(shares.mean((1, 2))).max() <= 0.03


def test_the_first_of_unnamed_axes_counts_as_time():
    np.save("a.npy", total())
    assert np.diff(back("a.npy", "data", range_error=1e-2), axis=0).min() >= 0


@pytest.mark.parametrize("more", [(), ("--dry-run",)])
def test_the_table_tells_what_is_kept(more):
    write(total().clip(None, 7.5))
    assert "order, zeros, 7.5" in run("encode", "a.nc", "--range-error", 0.01, *more)


def test_packed_integers_keep_their_order():
    write((300 * total()).astype("i2"), scale_factor=0.01)
    assert np.diff(back(range_error=1e-2), axis=0).min() >= 0


@pytest.mark.parametrize("more", [{}, {"range_per": "x"}, {"memory": 1 << 20}], ids=str)
def test_no_level_is_off_by_over_a_tenth_of_its_range(more):
    values = thin_levels()
    values[5] = 7 + 1e-5 * smooth(SHAPE[1:])
    write(values, ("lev", "y", "x"))
    errors = np.abs(back(range_error=1e-3, **more) - values).max((1, 2))
    assert np.delete(errors <= 0.1 * np.ptp(values, axis=(1, 2)), 5).all()
    assert errors[-1] > 10 * errors[0] or "range_per" in more


@pytest.mark.parametrize("count, shape", [(3, SHAPE), (300, (2, 4, 5))])
def test_each_component_has_its_own_range(count, shape):
    values = np.moveaxis(species(count, shape), 0, -1)
    write(values, ("lev", "y", "x", "species"))
    decoded = back(range_error=1e-3)
    assert (np.abs(decoded - values).max((0, 1, 2)) <= 1e-3 * np.ptp(values, axis=(0, 1, 2))).all()
    with tcompress.open("a.tcz") as file:
        assert np.array_equal(file["v"][1, ::3, :, [0, 2]], decoded[1, ::3][..., [0, 2]])


def test_components_in_runs_have_their_own_ranges_across_chunks():
    boxes = np.moveaxis(species(3, (12, 70, 70)), 0, 1).reshape(12, 3, -1).astype("f8")
    with h5py.File("a.h5", "w") as file:
        file["level_0/data:datatype=0"], file["level_0/data:offsets=0"] = boxes.ravel(), np.arange(13) * boxes[0].size
        file.attrs.update({"num_components": 3} | {f"component_{n}": np.bytes_(f"Y{n}") for n in range(3)})
    decoded = back("a.h5", "level_0/data:datatype=0", range_error=1e-3, memory=1 << 21).reshape(boxes.shape)
    assert (np.abs(decoded - boxes).max((0, 2)) <= 1e-3 * np.ptp(boxes, axis=(0, 2))).all()


@pytest.mark.parametrize(
    "values, dims, dropped, breach",
    [
        (smooth(SHAPE).clip(None, 1) + 3, ("z", "y", "x"), {"kept": ()}, "kept values changed"),
        (smooth(SHAPE, noise=0.1), ("z", "y", "x"), {"extremes": ()}, "minimum or the maximum"),
        (total(), ("time", "y", "x"), {"ordered": 0.0}, "steps turn back"),
        (thin_levels(), ("lev", "y", "x"), {"level_errors": ()}, "over a tenth"),
        (species(), ("species", "z", "y", "x"), {"components": None, "component_limits": ()}, "range_error is"),
    ],
    ids=["piles", "extremes", "order", "levels", "components"],
)
def test_verify_sees_a_safeguard_that_the_encoder_dropped(monkeypatch, values, dims, dropped, breach):
    write(values, dims)
    tolerance = Settings.tolerance
    monkeypatch.setattr(Settings, "tolerance", lambda *given: replace(tolerance(*given), **dropped))
    # A named method leaves out the recasts, one of which keeps a running total in order by itself.
    tcompress.encode_file("a.nc", "a.tcz", range_error=1e-2, method="predict")
    (check,) = (each for each in tcompress.verify_file("a.tcz", "a.nc").variables if each.name == "v")
    assert any(breach in each for each in check.breaches)


def test_the_table_verify_and_tune_give_the_bias():
    write(values := np.exp(smooth(SHAPE)))
    (stored,) = tcompress.encode_file("a.nc", "a.tcz", range_error=1e-2).variables
    with tcompress.open("a.tcz") as file:
        bias = np.mean(file["v"][...] - values.astype("f8"))
    assert bias
    (checked,), (tuned,) = tcompress.verify_file("a.tcz", "a.nc").variables, tcompress.tune_file("a.nc").fields
    assert [stored.mean_error, checked.mean_error, tuned.rungs[0].mean_error] == pytest.approx([bias] * 3, rel=1e-6)
