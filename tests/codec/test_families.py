"""The tensor-train, functional and mesh models of the codec."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import tcompress
from tcompress.codec.chunk import Chunk, encode_chunk
from tcompress.codec.models.mesh import kriging, layout
from tcompress.compiled.lanes import WIDTH
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

MESHES = Path(__file__).parents[3] / "shared" / "meshes"
BOUNDS = [
    {"abs_error": 1e-2},
    {"range_error": 1e-6},
    {"rms_error": 1e-3},
    {"rms_error": 0.2},
    {"rms_error": 3e-3, "abs_error": 1e-2},
    {"pointwise_rel_error": 1e-2},
    {"lossless": True},
]
quick = settings(max_examples=50, deadline=None, derandomize=True)


def smooth(shape):
    axes = np.ix_(*(np.linspace(0, 1, length) for length in shape))
    return np.sin(5 * sum(axes)) + 1 / (1 + sum(x * x for x in axes))


def over(points, leading=()):
    phases = np.linspace(0, 1, np.prod(leading, dtype=int)).reshape(*leading, *[1] * (points.ndim - 1))
    x = np.nan_to_num(points)
    return np.sin(4 * x.sum(axis=-1) + phases) * np.cos(3 * x[..., 0])


def spoiled(values, noise, holes, rng):
    return np.where(rng.random(values.shape) < holes, np.nan, values + rng.normal(0, noise, values.shape))


def check(values, bounds, **options):
    blob = tcompress.encode(values, **bounds, **options)
    decoded, present = tcompress.decode(blob, coords=options.get("coords")), np.isfinite(values)
    np.testing.assert_array_equal(np.isfinite(decoded), present)
    x, errors = values[present], np.abs(decoded[present].astype(float) - values[present])
    limits = {"abs_error": 1, "range_error": np.ptp(x) if x.size else 0, "pointwise_rel_error": abs(x), "lossless": 0}
    for name, bound in bounds.items():
        if name == "rms_error":
            assert errors @ errors <= bound**2 * x.size
        else:
            assert (errors <= bound * limits[name]).all()
    return len(blob)


def chunk_of(values, method, coords=None, error=1e-3):
    return encode_chunk(values, Tolerance(absolute=error), Options(method=method), coords=coords)


@quick
@given(
    st.sampled_from([(5000,), (1031,), (67, 45), (3, 1100), (9, 8, 7), (5, 4, 6, 3, 5, 4), (2,) * 11]),
    st.sampled_from(["tt", "tt", "functional"]),
    st.sampled_from(BOUNDS),
    st.sampled_from([0, 0.1]),
    st.sampled_from([0, 0.2]),
    st.sampled_from(["fast", "default", "best"]),
)
def test_every_bound_on_a_grid(shape, method, bounds, noise, holes, effort):
    check(spoiled(smooth(shape), noise, holes, np.random.default_rng(0)), bounds, method=method, effort=effort)


@quick
@given(
    st.sampled_from([(1500, 1), (1500, 2), (40, 30, 3), (3000, 4), (30, 2), (64, 3)]),
    st.sampled_from([(), (1,), (5,), (2, 3)]),
    st.sampled_from(["auto", "predict", "functional"]),
    st.sampled_from(BOUNDS),
    st.sampled_from([0, 0.1]),
    st.sampled_from([0, 0.2]),
)
def test_every_bound_on_a_mesh(mesh, leading, method, bounds, noise, holes):
    rng = np.random.default_rng(0)
    points = rng.random(mesh)
    check(spoiled(over(points, leading), noise, holes, rng), bounds, method=method, coords=points)


def awkward_meshes():
    rng = np.random.default_rng(0)
    points = rng.random((2000, 3))
    yield "repeated", np.tile(points[:400], (5, 1))
    yield "one place", np.ones((2000, 2))
    yield "some NaN", np.where(rng.random(points.shape) < 0.1, np.nan, points)
    yield "all NaN", np.full((2000, 2), np.nan)
    yield "fill values", np.where(rng.random(points.shape) < 0.1, 9.97e36, points)
    yield "flat axis", points * [1, 0, 1]
    yield "on a line", points[:, :1] * [1, 2, 3]
    yield "huge", (points - 0.5) * 1.7e308
    yield "tiny", points * 1e-320
    yield "mixed units", points * [1, 1, 1e5]
    yield "globe", (points[:, :2] - [0, 0.5]) * [360, 180]
    yield "two nodes", points[:2]


@pytest.mark.parametrize("method", ["auto", "predict", "functional"])
@pytest.mark.parametrize("points", [pytest.param(points, id=name) for name, points in awkward_meshes()])
def test_awkward_coordinates(points, method):
    values = over(np.random.default_rng(0).random((2000, 3))[: len(points)], (2,))
    check(values, {"abs_error": 1e-3}, method=method, coords=points)


def test_many_dimensions_are_predicted():
    points = np.random.default_rng(0).random((3000, 6))
    values = points.sum(axis=1)
    with_points = check(values, {"abs_error": 1e-3}, coords=points, method="predict")
    assert with_points < 0.8 * check(values, {"abs_error": 1e-3})


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_neighbours_are_the_nearest_earlier_nodes_with_ties_along_the_curve(axes):
    columns = np.random.default_rng(0).integers(0, {1: 1025, 2: 33, 3: 9}[axes], (axes, 900)).astype(float)
    mesh = layout.of(columns, layout.PLAIN, 8)
    codes, slots = layout.morton_codes(mesh.positions), np.flatnonzero(mesh.nodes >= 0)
    assert sorted(mesh.nodes[slots]) == list(range(900))
    for slot in slots:
        vector, lane = divmod(slot, WIDTH)
        earlier = slots[slots < min(vector, mesh.first_twin) * WIDTH]
        gaps = (mesh.positions[:, earlier] - mesh.positions[:, [slot]]).astype("f4")
        nearest = earlier[np.lexsort((codes[earlier], np.cumsum(gaps * gaps, axis=0)[-1]))]
        count = min(len(nearest), 8 if vector < mesh.first_twin else 1)
        np.testing.assert_array_equal(mesh.neighbours[vector, :count, lane], nearest[:count])


def test_further_fields_on_a_mesh_find_its_neighbours_and_weights_ready(monkeypatch):
    meshes = np.random.default_rng(1).random((3, 5000, 2))
    blobs = [tcompress.encode(over(points), abs_error=1e-3, coords=points, method="predict") for points in meshes]
    monkeypatch.delattr(layout, "of")
    monkeypatch.delattr(kriging, "weigh")
    for points, blob in zip(meshes, blobs):
        assert tcompress.encode(over(points), abs_error=1e-3, coords=points.copy(), method="predict") == blob


def test_auto_picks_the_model_that_suits():
    rng = np.random.default_rng(0)
    points = rng.random((30_000, 2))
    rough = sum(np.sin(points @ (k * rng.normal(size=2)) + k) / k for k in np.geomspace(3, 300, 30))
    assert chunk_of(rough, "auto", points).models == ("mesh",)
    assert chunk_of(over(points), "auto", points).models == ("functional",)
    assert chunk_of(smooth((8,) * 6), "auto", error=1e-5).models == ("tt",)
    assert chunk_of(np.sin(0.3 * np.arange(50_000.0)), "auto").models == ("tt",)


def test_earlier_steps_help_to_predict_a_mesh():
    rng = np.random.default_rng(0)
    points, ground = rng.random((3000, 2)), rng.standard_normal(3000)
    one, eight = (len(chunk_of(ground + over(points, (count,)), "predict", points).data) for count in (1, 8))
    assert eight < 3 * one


def samples():
    rng = np.random.default_rng(0)
    points, globe = rng.random((20, 30, 2)), (rng.random((700, 2)) - [0, 0.5]) * [360, 180]
    yield spoiled(smooth((6, 5, 7, 4, 5)), 0, 0.05, rng), "tt", None
    yield smooth((2999,)), "tt", None
    yield smooth((3, 1100)), "tt", None
    yield over(points, (3,)), "functional", points
    yield smooth((40, 50)), "functional", None
    yield spoiled(over(points, (2, 3)), 0.01, 0.1, rng), "predict", points
    yield over(globe / 100), "predict", globe


@pytest.mark.parametrize(("values", "method", "coords"), list(samples()))
def test_a_slice_equals_the_same_slice_of_the_whole(values, method, coords):
    rng, encoded = np.random.default_rng(0), chunk_of(values, method, coords)
    assert encoded.models == ({"predict": "mesh"}.get(method, method),)
    whole = Chunk(encoded.data, values.shape, values.dtype, coords).read()
    for _ in range(20):
        picks = tuple(np.sort(rng.choice(n, rng.integers(1, n + 1), replace=False)) for n in values.shape)
        part = Chunk(encoded.data, values.shape, values.dtype, coords).read(picks)
        np.testing.assert_array_equal(part, whole[np.ix_(*picks)])


def test_the_same_bits_under_another_blas_kernel_and_without_numpy_simd():
    chunks = [(chunk_of(v, method, coords).data, v.shape, v.dtype, coords) for v, method, coords in samples()]
    code = (
        "import pickle, sys; from tcompress.codec.chunk import Chunk\n"
        "for chunk in pickle.load(sys.stdin.buffer): sys.stdout.buffer.write(Chunk(*chunk).read().tobytes())"
    )
    dispatched = np._core._multiarray_umath.__cpu_dispatch__
    other = os.environ | {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": " ".join(dispatched)}
    child = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(chunks), env=other, capture_output=True)
    assert child.stdout == b"".join(Chunk(*chunk).read().tobytes() for chunk in chunks), child.stderr


@pytest.mark.skipif(not MESHES.is_dir(), reason="the real meshes in ../shared are absent")
@pytest.mark.parametrize("name", ["camse_ts", "mpas_ps", "nek_mixlayer_u"])
def test_real_meshes_gain_from_their_coordinates(name):
    with np.load(MESHES / f"{name}.npz") as file:
        values, points = file["field"], np.stack([file[k] for k in ("lon", "lat", "x", "y") if k in file], -1)
    assert 1.3 * check(values, {"range_error": 1e-3}, coords=points) < check(values, {"range_error": 1e-3})


def test_values_interpolated_linearly_from_a_grid_cost_about_what_the_grid_does():
    grid, points = smooth((23, 31)), np.random.default_rng(0).uniform([0.4, 0], [21.7, 30], (60_000, 2))
    values = ndimage.map_coordinates(grid, points.T, order=1)
    assert check(values, {"abs_error": 1e-3}, coords=points) < 200 + 1.5 * check(grid, {"abs_error": 1e-3})


def test_a_functional_variable_is_evaluated_at_new_points(tmp_path):
    rng = np.random.default_rng(0)
    nodes, fresh = rng.random((4000, 2)), rng.uniform(0.05, 0.95, (5, 7, 2))
    values, truth = over(nodes, (6,)), over(fresh, (6,))
    values[:2], truth[:2] = 3, 3
    blob = tcompress.encode(values, abs_error=1e-4, coords=nodes, method="functional")
    np.testing.assert_allclose(tcompress.evaluate(blob, fresh, coords=nodes), truth, atol=3e-4)
    with tcompress.create(tmp_path / "a.tcz") as file:
        stream = file.stream("T", shape=(4000,), dtype="f8", abs_error=1e-4, coords=nodes, method="functional")
        for number, step in enumerate(values):
            stream.append(step)
            if number % 2:
                file.flush()
    with tcompress.open(tmp_path / "a.tcz") as file:
        for index in (), 3, [5, 0, 2], slice(None, None, -2), ...:
            np.testing.assert_allclose(tcompress.evaluate(file["T"], fresh, index=index), truth[index], atol=3e-4)
        assert np.isnan(tcompress.evaluate(file["T"], [np.nan, 0.5])).all()
        assert tcompress.evaluate(file["T"], np.zeros((0, 2))).shape == (6, 0)


@pytest.mark.parametrize(
    ("options", "points", "message"),
    [
        ({"method": "predict", "abs_error": 0.01}, [0, 0], "no spline"),
        ({"method": "functional", "lossless": True}, [0, 0], "no spline"),
        ({"method": "functional", "abs_error": 0.01}, [0, 0, 0], r"\(\.\.\., 2\)"),
        ({"method": "functional", "abs_error": 0.01, "coords": None}, [0, 0], "with coords"),
    ],
)
def test_evaluation_says_why_it_cannot(options, points, message):
    nodes = np.random.default_rng(0).random((500, 2))
    options = {"coords": nodes} | options
    with pytest.raises(tcompress.InputError, match=message):
        tcompress.evaluate(tcompress.encode(over(nodes), **options), points, coords=options["coords"])
