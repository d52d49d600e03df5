"""The fields that a benchmark's command line names."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np

import datasets
from bench.measure import value_range


class ListOf(click.ParamType):
    """Comma-separated values of another type."""

    name = "a,b,..."

    def __init__(self, item: click.ParamType) -> None:
        self.item = item

    def convert(self, value: str, *where: object) -> list:
        return [self.item.convert(word, *where) for word in re.findall(r"[^,\s]+", value)]


Loaders = Iterator[tuple[str, str, Callable[[], np.ndarray]]]


def _loaders(source: str, seed: int, shape: list[int] | None, dtype: str | None) -> Loaders:
    """Yield the group, name and loader of each field in a source."""
    root = Path(source)
    if source == "simulated" and not root.exists():
        yield from ((source, name, partial(datasets.simulated, name, seed)) for name in datasets.SIMULATIONS)
        return
    if not root.exists() or not (paths := datasets.find_fields(root)):
        raise click.UsageError(f"there is no .npy, .npz or raw file at {source}")
    folder = root if root.is_dir() else root.parent
    for path in paths:
        name = str(path.relative_to(folder).with_suffix(""))
        yield folder.resolve().name, name, partial(datasets.load, path, shape and tuple(shape), dtype)


def _as_peers_take_it(field: np.ndarray) -> np.ndarray:
    if field.dtype.kind != "f" or field.itemsize not in (4, 8):
        raise ValueError(f"the peers take float32 and float64, not {field.dtype}")
    if value_range(field) == 0:
        raise ValueError("it is constant")
    return np.ascontiguousarray(field.squeeze(), field.dtype.newbyteorder("="))


def each_field(
    sources: Sequence[str],
    names: list[str] | None = None,
    seed: int = 0,
    shape: list[int] | None = None,
    dtype: str | None = None,
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield the group, name and values of each field, and say why any is skipped."""
    found = [entry for source in sources or ["simulated"] for entry in _loaders(source, seed, shape, dtype)]
    if unknown := set(names or ()) - {name for _, name, _ in found}:
        raise click.UsageError(f"there is no field named {', '.join(sorted(unknown))}")
    for group, name, load in found:
        if names and name not in names:
            continue
        try:
            field = _as_peers_take_it(load())
        except (OSError, ValueError, TypeError, EOFError) as error:
            click.echo(f"skipped {name}: {error}", err=True)
            continue
        click.echo(f"{name}: {field.dtype} {field.shape}", err=True)
        yield group, name, field
