"""Subsets of ragged and gathered arrays, meshes and geometries are right, or refused."""

import json

import netCDF4
import numpy as np
import pytest
from sample_files import add, arrays, run

from tcompress import encode_file

LENGTHS = {"time": 4, "station": 4, "obs": 9, "fix": 6, "track": 3, "lat": 3, "lon": 4, "land": 5}
LENGTHS |= {"node": 5, "face": 3, "corner": 3, "river": 3, "vertex": 7, "lake": 2, "ring": 3, "shore": 9}
LENGTHS |= {"nCells": 3, "nVertices": 1}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexed")
    with netCDF4.Dataset(folder / "a.nc", "w") as file:
        for name, length in LENGTHS.items():
            file.createDimension(name, length)

        def floats(name, *dims, **attrs):
            shape = [LENGTHS[dim] for dim in dims]
            add(file, name, np.arange(np.prod(shape), dtype="f4").reshape(shape), dims, **attrs)

        add(file, "row_size", np.int32([2, -1, 3, 4]), "station", sample_dimension="obs", _FillValue=-1)
        floats("T", "obs")
        add(file, "which", np.int32([0, 2, 1, 1, 0, 2]), "fix", instance_dimension="track")
        add(file, "buoy", np.int32([71, 72, 73]), "track", cf_role="trajectory_id")
        floats("speed", "fix")
        add(file, "land", np.int32([0, 3, 4, 7, 11]), "land", compress="lat lon")
        floats("lat", "lat"), floats("soil", "time", "land"), floats("air", "lat", "lon")
        topology = {"cf_role": "mesh_topology", "node_coordinates": "x", "face_node_connectivity": "faces"}
        add(file, "mesh", np.int32(0), (), **topology)
        add(file, "faces", np.int32([[0, 1, 2], [1, 2, 3], [2, 3, 4]]), ("face", "corner"))
        floats("x", "node"), floats("depth", "node", mesh="mesh"), floats("flux", "face", mesh="mesh")
        add(file, "lines", np.int32(0), (), node_count="vertices", node_coordinates="u")
        add(file, "vertices", np.int32([2, 2, 3]), "river")
        floats("u", "vertex"), floats("flow", "river", geometry="lines")
        add(file, "polygons", np.int32(0), (), node_count="points", part_node_count="parts", node_coordinates="v")
        add(file, "points", np.int32([6, 3]), "lake"), add(file, "parts", np.int32([3, 3, 3]), "ring")
        floats("v", "shore"), floats("level", "lake", geometry="polygons")
        add(file, "cellsOnVertex", np.int32([[1, 2, 3]]), ("nVertices", "corner")), floats("ssh", "nCells")
    encode_file(folder / "a.nc", folder / "a.tcz", lossless=True)
    return folder / "a.tcz"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--slice station=1:3", {"row_size": [-1, 3], "T": [2, 3, 4]}),
        ("--var T --slice station=-1:", {"row_size": [4], "T": [5, 6, 7, 8]}),
        ("--var speed --slice fix=::2", {"which": [0, 1, 0], "buoy": [71, 72, 73], "speed": [0, 2, 4]}),
        ("--var soil --slice land=3:,time=0", {"land": [7, 11], "lat": [0, 1, 2], "soil": [3, 4]}),
        ("--var soil --coarsen time=4", {"land": [0, 3, 4, 7, 11], "soil": [[7.5, 8.5, 9.5, 10.5, 11.5]]}),
        ("--var air --slice lat=1", {"air": [4, 5, 6, 7]}),
        ("--var flux --slice face=2:", {"faces": [[2, 3, 4]], "x": [0, 1, 2, 3, 4]}),
        ("--var flow --slice river=1:", {"vertices": [2, 3], "u": [2, 3, 4, 5, 6]}),
    ],
)
def test_a_subset_is_right(path, tmp_path, words, expected):
    run("decode", path, *words.split(), "-o", tmp_path / "part.nc")
    found = arrays(tmp_path / "part.nc")
    assert {name: found[name].tolist() for name in expected} == expected


def test_a_gathered_array_brings_the_dimensions_of_its_grid(path, tmp_path):
    run("decode", path, "--var", "soil", "-o", tmp_path / "part.nc")
    with netCDF4.Dataset(tmp_path / "part.nc") as file:
        assert [len(file.dimensions[dim]) for dim in file["land"].compress.split()] == [3, 4]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--slice obs=2:", "row_size counts runs of obs"),
        ("--slice station=::2", "no step"),
        ("--slice station=1", "no step"),
        ("--slice station=2:,obs=:3", "only one"),
        ("--slice station=::0", "cannot slice station"),
        ("--slice track=1:", "which points into track"),
        ("--slice lat=1:", "land points into lat and lon"),
        ("--var depth --slice node=1:", "faces points into node"),
        ("--slice corner=:2", "faces points into node"),
        ("--var level --slice lake=1:", "parts counts runs of shore"),
        ("--slice nCells=1:", "cellsOnVertex points into nCells"),
        ("--var T --coarsen 2", "cannot coarsen obs"),
        ("--var speed --coarsen fix=2", "cannot coarsen fix"),
        ("--coarsen lon=2", "cannot coarsen lon"),
        ("--var soil --coarsen land=2", "cannot coarsen land"),
        ("--var flux --coarsen face=2", "cannot coarsen face"),
    ],
)
def test_a_subset_that_would_mislead_is_refused(path, tmp_path, words, cause):
    assert cause in run("decode", path, *words.split(), "-o", tmp_path / "part.nc", status=1)
    assert not list(tmp_path.iterdir())


def test_bare_arrays_and_statistics_follow_the_counts(path, tmp_path):
    for words, expected in (("station=2:3", [2, 3, 4]), ("obs=7:", [7, 8])):
        run("decode", path, "--var", "T", "--slice", words, "-o", tmp_path / "T.npy", "--force")
        assert np.load(tmp_path / "T.npy").tolist() == expected
        (found,) = json.loads(run("stats", path, "--var", "T", "--slice", words, "--json"))["variables"]
        assert found["figures"]["mean"] == np.mean(expected)
    assert "counts runs" in run("decode", path, "--var", "T", "--coarsen", 2, "-o", tmp_path / "mixed.npy", status=1)
    assert "points into" in run("stats", path, "--var", "soil,air", "--slice", "lat=1", status=1)
