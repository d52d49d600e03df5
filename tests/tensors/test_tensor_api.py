"""What `help()`, an editor and a type checker show of `tcompress.tensors`."""

import inspect
import re
import typing

import numpy as np
import pytest

from tcompress import tensors

PUBLIC = {name: getattr(tensors, name) for name in tensors.__all__}
METHODS = {
    f"{name}.{method}": member
    for name, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for method, member in inspect.getmembers(kind, inspect.isfunction)
    if not method.startswith("_")
}


@pytest.mark.parametrize("name", PUBLIC | METHODS)
def test_every_parameter_is_named_and_documented(name):
    member = (PUBLIC | METHODS)[name]
    parameters = [p for p in inspect.signature(member).parameters.values() if p.name != "self"]
    assert all(p.kind is not p.VAR_KEYWORD and p.annotation not in (typing.Any, p.empty) for p in parameters)
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(member).partition("Args:")[2], re.MULTILINE)
    assert documented == [p.name for p in parameters]


def test_result_types_are_exported():
    results = [typing.get_type_hints(f)["return"] for f in PUBLIC.values() if inspect.isfunction(f)]
    kinds = {kind for result in results for kind in (result, *typing.get_args(result)) if inspect.isclass(kind)}
    ours = {kind for kind in kinds if kind.__module__.startswith("tcompress")}
    assert tensors.Model in ours and ours <= set(PUBLIC.values())


def test_the_options_of_fit_reach_each_region_and_each_validation_fit():
    x = np.linspace(-1, 1, 30)
    piece = tensors.fit_piecewise(x, x**2, format="cp", bases="cosine:2").pieces[0]
    assert isinstance(piece.tensor, tensors.Canonical) and piece.bases == (tensors.Cosine(-1, 1, 2),)
    errors = [tensors.relative_error(tensors.cross_validate(x, x**2, bases=f"legendre:{n}"), x**2) for n in (1, 2)]
    assert errors[0] > 0.5 and errors[1] < 1e-9
