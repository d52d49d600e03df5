"""Which axis of a netCDF field is time, which is vertical, and which holds components."""

import netCDF4
import numpy as np
import pytest
from sample_files import add, wave

from tcompress.files.plan import planning
from tcompress.spec.structure import Components, Structure

SPECIES = ("O3", "NO2", "OH")


def new_file(path, dims=("a", "b", "c"), unlimited="", **attrs):
    file = netCDF4.Dataset(path, "w")
    for name, length in zip(dims, (3, 30, 50)):
        file.createDimension(name, None if name == unlimited else length)
    add(file, "v", wave((3, 30, 50)), dims, **attrs)
    return file


def structure(source, **options):
    with planning(source, {"range_error": 1e-3, **options}) as planner:
        return planner.meanings["v"].structure


@pytest.mark.parametrize(
    "attrs, expected",
    [
        ({"axis": "Z"}, Structure(vertical_axis=1)),
        ({"positive": "Down"}, Structure(vertical_axis=1)),
        ({"units": "hPa"}, Structure(vertical_axis=1)),
        ({"formula_terms": "sigma: b"}, Structure(vertical_axis=1)),
        ({"standard_name": "ocean_s_coordinate_g2"}, Structure(vertical_axis=1)),
        ({"axis": "T"}, Structure(time_axis=1)),
        ({"units": "days since 2000-01-01"}, Structure(time_axis=1)),
        ({"units": "m"}, Structure()),
    ],
)
@pytest.mark.parametrize("name", ["b", "auxiliary"])
def test_a_coordinate_tells_its_axis(tmp_path, name, attrs, expected):
    with new_file(tmp_path / "in.nc", coordinates="auxiliary") as file:
        add(file, name, np.arange(30.0), "b", **attrs)
    assert structure(tmp_path / "in.nc") == expected


@pytest.mark.parametrize("vertical", ["bottom_top_stag", "nVertLevelsP1", "lev", "plev19", "z_t", "deptht"])
def test_a_dimension_with_no_coordinate_goes_by_its_name(tmp_path, vertical):
    new_file(tmp_path / "in.nc", ("Time", "c", vertical)).close()
    assert structure(tmp_path / "in.nc") == Structure(vertical_axis=2, time_axis=0)


def test_attributes_come_before_names(tmp_path):
    with new_file(tmp_path / "in.nc", ("level", "b", "c")) as file:
        add(file, "c", np.arange(50.0), "c", axis="Z")
    assert structure(tmp_path / "in.nc").vertical_axis == 2


@pytest.mark.parametrize("dim, expected", [("a", Structure(time_axis=0)), ("lev", Structure(vertical_axis=0))])
def test_a_record_dimension_is_time_unless_it_is_something_else(tmp_path, dim, expected):
    new_file(tmp_path / "in.nc", (dim, "b", "c"), unlimited=dim).close()
    assert structure(tmp_path / "in.nc") == expected


@pytest.mark.parametrize("name", ["a", "a_name", "listed"])
@pytest.mark.parametrize("as_characters", [False, True])
def test_labels_name_components(tmp_path, name, as_characters):
    with new_file(tmp_path / "in.nc", coordinates="listed") as file:
        if as_characters:
            file.createDimension("letters", 4)
            add(file, name, np.array(SPECIES, "S4").view("S1").reshape(3, 4), ("a", "letters"))
        else:
            file.createVariable(name, str, "a")[:] = np.array(SPECIES, object)
    assert structure(tmp_path / "in.nc") == Structure(components=Components(0, SPECIES))


def test_stations_are_neither_components_nor_levels(tmp_path):
    with new_file(tmp_path / "in.nc", coordinates="name north up") as file:
        file.createVariable("name", str, "a")[:] = np.array(["Oslo", "Lima", "Suva"], object)
        add(file, "north", np.array([60.0, -12, -18]), "a", units="degrees_north")
        add(file, "up", np.array([23.0, 150, 6]), "a", positive="up")
    assert structure(tmp_path / "in.nc") == Structure()


@pytest.mark.parametrize(
    "dims, concat, expected",
    [
        (("lev", "b", "c"), "dump", Structure(vertical_axis=1, time_axis=0)),
        (("time", "b", "c"), "member", Structure(time_axis=1)),
        (("time", "b", "c"), "depth", Structure(vertical_axis=0, time_axis=1)),
        (("a", "b", "c"), "b", Structure(time_axis=1)),
    ],
)
def test_the_joined_axis_is_time_by_default(tmp_path, dims, concat, expected):
    paths = [tmp_path / "1.nc", tmp_path / "2.nc"]
    for path in paths:
        new_file(path, dims).close()
    assert structure(paths, concat=concat) == expected
