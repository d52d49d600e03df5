"""Geometry and fields are told apart by convention, then by name, and last by their values."""

import h5py
import numpy as np
import pytest
from sample_files import wave

from tcompress import decode_file, encode_file
from tcompress.base.boxes import grid
from tcompress.files.plan import planning
from tcompress.sources.fields.ordered import all_ordered, ordered_rows
from tcompress.spec.structure import Components, Structure

ORDERED = "ordered like a coordinate"


def noise(*shape):
    return np.random.default_rng(0).random(shape, "f4")


def hdf5(path, datasets, **attrs):
    """Write datasets, and the attributes of the objects named; "root" is the file's own group."""
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for name, own in attrs.items():
            name = "/" if name == "root" else name
            (file[name] if name in file else file.create_group(name)).attrs.update(own)
    return path


def plans(source, **settings):
    with planning(source, {"range_error": 1e-3} | settings) as planner:
        return planner.plans()


def check_reasons(path, expected, others=(), **attrs):
    source = hdf5(path / "in.h5", dict.fromkeys(expected, noise(5000)) | dict(others), **attrs)
    found = plans(source)
    assert {name: found[name].exact for name in expected} == expected


def test_openpmd(tmp_path):
    expected = {
        "data/7/fields/B/x": "",
        "data/7/fields/area": "",
        "data/7/beams/e/momentum/x": "",
        "data/7/beams/e/position/z": "particle geometry",
        "data/7/beams/e/positionOffset/r": "particle geometry",
        "data/7/beams/e/particlePatches/extent/r": "particle geometry",
        "data/7/beams/e/weighting": "particle weights",
        "data/7/beams/e/id": "identifiers",
        "elsewhere/x": "coordinate",
    }
    root = {"openPMD": "1.1.0", "basePath": "/data/%T/", "meshesPath": "fields/", "particlesPath": "beams/"}
    check_reasons(tmp_path, expected, root=root)


def test_openpmd_modes_are_components(tmp_path):
    attrs = {"root": {"openPMD": "1.1.0", "meshesPath": "meshes/"}, "data/1/meshes/E": {"geometry": "thetaMode"}}
    (plan,) = plans(hdf5(tmp_path / "in.h5", {"data/1/meshes/E/r": noise(3, 40, 50)}, **attrs)).values()
    assert plan.settings.structure.components == Components(0, ("mode 0", "mode 1 real", "mode 1 imaginary"))


def test_gadget(tmp_path):
    expected = {
        "PartType0/Coordinates": "particle geometry",
        "PartType0/SmoothingLength": "particle geometry",
        "PartType0/Masses": "particle weights",
        "PartType4/GFM_StellarFormationTime": "time",
        "PartType0/Velocities": "",
        "PartType0/Density": "",
        "Subhalo/SubhaloPos": "particle geometry",
        "Subhalo/SubhaloVel": "",
    }
    check_reasons(tmp_path, expected)


def test_only_named_columns_of_particles_are_components(tmp_path):
    datasets = dict.fromkeys(["PartType0/Fractions", "PartType0/Velocities"], noise(3000, 3))
    datasets["SubgridScheme/NamedColumns/Fractions"] = np.array([b"H", b"He", b"Fe"])
    found = plans(hdf5(tmp_path / "in.h5", datasets))
    assert found["PartType0/Fractions"].settings.structure.components == Components(1, ("H", "He", "Fe"))
    assert found["PartType0/Velocities"].settings.structure.components is None


def test_enzo(tmp_path):
    expected = {
        "Grid00000012/Density": "",
        "Grid00000012/particle_velocity_x": "",
        "Grid00000012/particle_position_x": "particle geometry",
        "Grid00000012/Particles/Sink/particle_mass": "particle weights",
        "Grid00000012/creation_time": "time",
    }
    check_reasons(tmp_path, expected)


def test_vtkhdf(tmp_path):
    expected = {
        "VTKHDF/Block/Points": "mesh geometry",
        "VTKHDF/Block/XCoordinates": "mesh geometry",
        "VTKHDF/Block/Steps/Values": "time",
        "VTKHDF/Block/PointData/Y": "",
        "VTKHDF/Block/CellData/p": "",
        "VTKHDF/Block/PointData/w": "mesh geometry",
        "VTKHDF/Block/CellData/n": "identifiers",
    }
    attrs = {"VTKHDF/Block/PointData": {"RationalWeights": "w"}, "VTKHDF/Block/CellData/n": {"Attribute": "globalids"}}
    check_reasons(tmp_path, expected, **attrs)


@pytest.mark.parametrize("kind, axis", [("ImageData", 0), ("UnstructuredGrid", None)])
def test_only_a_vtkhdf_grid_has_an_axis_of_steps(tmp_path, kind, axis):
    datasets = {"VTKHDF/PointData/p": noise(4, 8, 16, 16), "VTKHDF/Steps/Values": np.arange(4.0)}
    with planning(hdf5(tmp_path / "in.h5", datasets, VTKHDF={"Type": kind}), {"range_error": 1e-3}) as planner:
        assert planner.meanings["VTKHDF/PointData/p"].structure.time_axis == axis


@pytest.mark.parametrize("geometry", ["bounding box", "block size"])
def test_flash_needs_no_other_marker(tmp_path, geometry):
    check_reasons(tmp_path, {geometry: "mesh geometry", "dens": ""})


def test_flash_names_its_fields_and_the_columns_of_its_particles(tmp_path):
    datasets = {"unknown names": np.array([[b"area"]]), "area": noise(10, 8, 8, 8), "tracer particles": noise(2000, 3)}
    datasets["particle names"] = np.array([[b"dens  "], [b"posx  "], [b"tag   "]])
    found = plans(hdf5(tmp_path / "in.h5", datasets))
    assert (found["area"].exact, found["tracer particles"].exact) == ("", "particle table")
    assert found["tracer particles"].settings.structure.components == Components(1, ("dens", "posx", "tag"))


def athena(path, **changes):
    root = {"DatasetNames": np.array([b"prim", b"B"]), "NumVariables": [2, 3]}
    root["VariableNames"] = np.array([b"rho", b"press", b"B1", b"B2", b"B3"])
    datasets = {"x1f": noise(600, 9), "x3v": noise(600, 8), "prim": noise(2, 8, 8, 8, 8), "B": noise(3, 8, 8, 8, 8)}
    return hdf5(path, datasets, root=root | changes)


def test_athena(tmp_path):
    source = athena(tmp_path / "in.athdf")
    found = plans(source)
    assert found["prim"].settings.structure == Structure(components=Components(0, ("rho", "press")))
    assert found["B"].settings.structure.components.names == ("B1", "B2", "B3")
    encode_file(source, tmp_path / "in.tcz", range_error=1e-2)
    with h5py.File(source) as before, h5py.File(decode_file(tmp_path / "in.tcz", tmp_path / "back.athdf")[0]) as after:
        assert {name for name in before if np.array_equal(before[name], after[name])} == {"x1f", "x3v"}


@pytest.mark.parametrize("counts", [[3, 2], [], [-2, 10**12], "many", [np.nan, 3.0]])
def test_athena_with_wrong_counts_stays_exact(tmp_path, counts):
    found = plans(athena(tmp_path / "in.athdf", NumVariables=counts))
    assert found["prim"].exact == found["B"].exact == "unknown layout"


def test_athena_with_too_few_names_numbers_its_components(tmp_path):
    found = plans(athena(tmp_path / "in.athdf", VariableNames="rho"))
    assert found["prim"].settings.structure.components == Components(0, ("0", "1"))


FLAT, OFFSETS = "level_1/data:datatype=0", "level_1/data:offsets=0"


def chombo(path, offsets=(0, 2000, 2000, 6000), datasets=(), root=(), **attrs):
    datasets = {FLAT: noise(6000)} | ({} if offsets is None else {OFFSETS: np.array(offsets)}) | dict(datasets)
    root = {"num_components": 2, "component_0": "p", "component_1": "Y"} | dict(root)
    return hdf5(path, datasets, root=root, **attrs)


def test_chombo_runs_follow_the_offsets(tmp_path):
    plan = plans(chombo(tmp_path / "in.h5"))[FLAT]
    assert not plan.exact and plan.settings.structure.components == Components(0, ("p", "Y"), (1000, 1000, 2000, 2000))


def test_amrex_may_give_each_component_its_own_array(tmp_path):
    plan = plans(chombo(tmp_path / "in.h5", datasets={"level_1/data:datatype=1": noise(6000)}))[FLAT]
    assert not plan.exact and plan.settings.structure.components is None


@pytest.mark.parametrize(
    "changes, reason",
    [
        ({"offsets": (0, 2001, 6000)}, "unknown layout"),
        ({"offsets": (0, 4000, 2000, 6000)}, "unknown layout"),
        ({"offsets": (0, 2000)}, "unknown layout"),
        ({"offsets": None}, "unknown layout"),
        ({"root": {"num_components": 1e30}}, "unknown layout"),
        ({"root": {"num_components": "two"}}, "unknown layout"),
        ({"level_1/data_attributes": {"objectType": "FluxBox"}}, "unknown layout"),
        ({"root": {"num_component_real": 2}}, "particle table"),
        ({"root": {"component_0": "x", "component_1": "y"}}, "mesh geometry"),
    ],
)
def test_flat_arrays_that_stay_exact(tmp_path, changes, reason):
    assert plans(chombo(tmp_path / "in.h5", **changes))[FLAT].exact == reason


def test_joined_files_keep_their_components_behind_the_new_axis(tmp_path):
    found = plans([athena(tmp_path / f"{step}.athdf") for step in range(2)], concat="step")
    assert found["prim"].settings.structure == Structure(None, 0, Components(1, ("rho", "press")))
    assert found["x1f"].variable.values.shape == (600, 9)


def test_joined_levels_must_have_the_same_boxes(tmp_path):
    first, same = chombo(tmp_path / "1.h5"), chombo(tmp_path / "2.h5")
    assert plans([first, same], concat="time")[FLAT].settings.structure.components.axis == 1
    regridded = chombo(tmp_path / "3.h5", offsets=(0, 1000, 2000, 6000))
    assert plans([first, same, regridded], concat="time")[FLAT].exact == "unknown layout"


def faces(seed=0):
    return np.cumsum(0.1 + np.random.default_rng(seed).random((600, 9)), axis=1)


def test_ordered_rows_are_geometry_where_no_convention_is_followed(tmp_path):
    line, with_tie = np.geomspace(1, 9, 5000), faces()
    with_tie[-1, -1] = with_tie[-1, -2]
    ordered = {"f": faces(), "falling": -line, "column": line[:, None], "pairs": np.sort(noise(3000, 2))}
    fields = {"tie": with_tie, "uv": noise(3000, 2), "cube": faces().reshape(2, 300, 9), "wave": wave((70, 70))}
    found = plans(hdf5(tmp_path / "in.h5", ordered | fields))
    assert {name: plan.exact for name, plan in found.items() if plan.exact} == dict.fromkeys(ordered, ORDERED)
    assert not plans(tmp_path / "in.h5", abs_error={"f": 1e-3})["f"].exact
    assert not plans(hdf5(tmp_path / "cf.h5", ordered, root={"Conventions": "CF-1.8"}))["f"].exact


def test_ordered_rows_that_move_from_file_to_file_are_geometry(tmp_path):
    files = [hdf5(tmp_path / f"{step}.h5", {"f": faces(step)}) for step in range(2)]
    assert plans(files, concat="time")["f"].exact == ORDERED


@pytest.mark.parametrize("tile", [(600, 9), (7, 4), (1, 1)])
def test_order_is_checked_across_blocks_and_gives_up_early(tile):
    values = faces()[:20]

    def blocks():
        return (ordered_rows(values[box.slices], 1) for box in grid(values.shape, tile))

    assert all_ordered(blocks(), 9)
    values[0, 4:] -= 100
    assert not all_ordered(unread := blocks(), 9)
    assert tile == (600, 9) or list(unread)
