"""Write docs/reference.md from the docstrings of the public names: `python docs/make_reference.py`."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("reference.md")
MODULES = [
    "tcompress",
    *(f"tcompress.plugins.{name}" for name in ("hdf5", "zarr", "numcodecs", "xarray", "dask", "mpi")),
    "tcompress.tensors",
]
OPENING = """# Reference

Every public name, as `help()` shows it. `python docs/make_reference.py` writes this page from the docstrings.
The keywords that several functions share are listed with each, and explained once, [at the end](#shared-keywords).
"""


def public_names(module_name: str) -> dict[str, Any]:
    """Return a module's functions, and then its classes."""
    module = importlib.import_module(module_name)
    names = sorted(module.__all__, key=lambda name: (inspect.isclass(getattr(module, name)), name))
    return {name: getattr(module, name) for name in names}


def public_members(kind: type) -> dict[str, Any]:
    """Return the methods and properties that tcompress itself gives a class."""
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("tcompress")]
    members = {name: member for base in ours for name, member in vars(base).items() if not name.startswith("_")}
    return {
        name: member
        for name, member in members.items()
        if (inspect.isfunction(member) or isinstance(member, property)) and member.__doc__
    }


def call(name: str, function: Any) -> str:
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    bare = [each.replace(annotation=each.empty) for each in parameters]
    return f"{name}{inspect.Signature(bare)}"


def arguments(section: str) -> dict[str, str]:
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def described(member: Any, shared: dict[str, list[str]]) -> Iterator[str]:
    """Yield a docstring as Markdown, without its examples. The shared keywords go into `shared`."""
    text, _, keywords = inspect.cleandoc(member.__doc__ or "").partition("Keyword Args:")
    for name, meaning in arguments(keywords).items():
        shared[name] = [*dict.fromkeys([*shared.get(name, []), meaning])]
    for paragraph in filter(None, map(str.strip, text.split("\n\n"))):
        if paragraph.startswith("Args:"):
            yield "\n".join(f"- `{name}`: {meaning}" for name, meaning in arguments(paragraph).items())
        elif not paragraph.startswith(">>>"):
            yield " ".join(paragraph.split()).replace("](", r"]\(")  # a formula such as f[0](x) is no link


def entry(name: str, member: Any, shared: dict[str, list[str]]) -> Iterator[str]:
    yield f"### {name}"
    if not inspect.isclass(member):
        yield f"`{call(name, member)}`"
    yield from described(member, shared)
    if not inspect.isclass(member):
        return
    if (start := vars(member).get("__init__")) and start.__doc__:
        yield f"`{call(name, start)}`"
        yield from described(start, shared)
    elif dataclasses.is_dataclass(member):
        yield "Fields: " + ", ".join(f"`{each.name}`" for each in dataclasses.fields(member)) + "."
    for own, each in public_members(member).items():
        yield f"**`{f'{name}.{own}' if isinstance(each, property) else call(f'{name}.{own}', each)}`**"
        yield from described(each, shared)


def page() -> str:
    parts, shared = [OPENING.strip()], dict[str, list[str]]()
    for module in MODULES:
        parts.append(f"## {module}")
        for name, member in public_names(module).items():
            parts += entry(name, member, shared)
    rows = (f"| `{name}` | {' Or: '.join(meanings)} |" for name, meanings in shared.items())
    return "\n\n".join([*parts, "## Shared keywords", "\n".join(["| Keyword | Meaning |", "|---|---|", *rows])]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
