"""What `help()`, an editor and a type checker show of the public names."""

import inspect
import runpy
import typing
from pathlib import Path

import numpy as np
import pytest

import tcompress

REFERENCE = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_reference.py"))
PUBLIC = {
    f"{module}.{name}": member
    for module in REFERENCE["MODULES"]
    for name, member in REFERENCE["public_names"](module).items()
}
FUNCTIONS = {name: member for name, member in PUBLIC.items() if inspect.isfunction(member)}
METHODS = {
    f"{name}.{method}": member
    for name, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for method, member in REFERENCE["public_members"](kind).items()
    if inspect.isfunction(member)
}


def test_the_reference_page_is_up_to_date():
    assert REFERENCE["PAGE"].read_text("utf-8") == REFERENCE["page"](), "run python docs/make_reference.py"


@pytest.mark.parametrize("name", FUNCTIONS | METHODS)
def test_no_keyword_is_hidden(name):
    parameters = inspect.signature((FUNCTIONS | METHODS)[name]).parameters.values()
    assert all(each.kind is not each.VAR_KEYWORD for each in parameters)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_of_a_function_is_documented(name):
    documented = REFERENCE["arguments"](inspect.getdoc(FUNCTIONS[name]))
    assert set(inspect.signature(FUNCTIONS[name]).parameters) <= set(documented)


def test_result_types_are_exported():
    results = [each.__annotations__.get("return") for each in (FUNCTIONS | METHODS).values()]
    kinds = {kind for result in results for kind in (result, *typing.get_args(result)) if inspect.isclass(kind)}
    ours = {kind for kind in kinds if kind.__module__.startswith("tcompress")}
    assert tcompress.Summary in ours and ours <= set(PUBLIC.values())


def test_a_files_bound_may_go_by_name_and_an_arrays_may_not():
    of_array, of_file = (
        inspect.signature(each).parameters["psnr"] for each in (tcompress.encode, tcompress.encode_file)
    )
    assert of_array.annotation == float | None and "Mapping" in str(of_file.annotation)


@pytest.mark.parametrize(
    "keywords, message",
    [({"abs_eror": 1}, "did you mean abs_error"), ({"abs_error": 10**400}, "finite"), ({"rel_error": 1}, "ambiguous")],
)
def test_a_wrong_keyword_is_named_at_every_door(tmp_path, keywords, message):
    np.save(tmp_path / "a.npy", values := np.arange(9.0))
    with tcompress.create(tmp_path / "a.tcz") as file:
        doors = [
            lambda: tcompress.encode(values, **keywords),
            lambda: file.write("v", values, **keywords),
            lambda: file.stream("v", **keywords),
            lambda: tcompress.encode_file(tmp_path / "a.npy", tmp_path / "b.tcz", **keywords),
            lambda: PUBLIC["tcompress.plugins.hdf5.Filter"](**keywords),
        ]
        for door in doors:
            with pytest.raises(tcompress.InputError, match=message):
                door()
