"""Opening a file with a named xarray backend."""

import hashlib
import json
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from tcompress.container.format.attributes import to_json
from tcompress.errors import Error, InputError
from tcompress.sources.formats.xarray.objects import Lazy, source_of
from tcompress.sources.model import Source, pieces_around

_GRID_DIMS = ("latitude", "longitude", "values", "x", "y")  # those that cfgrib gives one message


class FromEngine(Lazy):
    def __getitem__(self, box: tuple[slice, ...]) -> np.ndarray:
        try:
            return super().__getitem__(box)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Each backend has errors of its own.
            raise InputError(f"the engine cannot read some of the values: {error}") from error


def open_with(engine: str, path: Path, format: str) -> Source:
    if engine not in (installed := xr.backends.list_engines()):
        raise InputError(f"xarray has no engine {engine!r}; those installed are {', '.join(installed)}")
    try:
        if engine == "cfgrib":
            groups = _grib_groups(path)
        elif installed[engine].supports_groups:
            groups = xr.open_groups(path, engine=engine, cache=False)
        else:
            groups = {"": xr.open_dataset(path, engine=engine, cache=False)}
        source = source_of({name.strip("/"): each for name, each in groups.items()}, path, format, FromEngine)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"the engine {engine} cannot read {path}: {error}") from error
    if not source.variables:
        raise InputError(f"the engine {engine} finds no variables in {path}")

    def release() -> None:
        for each in groups.values():
            each.close()

    note = f"the original format will not be restored: this keeps only what {engine} shows, and decodes to netCDF"
    digest = _digest(source)
    return replace(source, notes=[note], release=release, bundle=digest, pieces=pieces_around(np.empty(0), digest.size))


def _digest(source: Source) -> np.ndarray:
    """Stand in for a skeleton, so that `verify` notices other dimensions or attributes.

    Groups' attributes are left out, since backends put the time of reading there.
    """
    described = {name: [each.dims, to_json(each.attrs, name)] for name, each in source.variables.items()}
    return np.frombuffer(hashlib.sha256(json.dumps(described, sort_keys=True).encode()).digest(), np.uint8)


def _grib_groups(path: Path) -> dict[str, xr.Dataset]:
    """Read all messages. By default cfgrib skips those that are damaged or do not fit, and writes an index file."""
    import cfgrib

    with xr.set_options(use_new_combine_kwarg_defaults=True):
        datasets = cfgrib.open_datasets(str(path), {"errors": "raise", "indexpath": ""}, cache=False)
    fields = [each for dataset in datasets for each in dataset.data_vars.values()]
    shown = sum(math.prod(n for dim, n in each.sizes.items() if dim not in _GRID_DIMS) for each in fields)
    if shown < (messages := sum(1 for _ in cfgrib.FileStream(str(path), errors="raise").items())):
        raise InputError(f"cfgrib shows only {shown:,} of the {messages:,} fields in {path}; split it with grib_copy")
    if len(datasets) == 1:
        return {"": datasets[0]}
    groups, seen = {}, Counter[str]()
    for dataset in datasets:
        level = next(iter(dataset.data_vars.values())).attrs.get("GRIB_typeOfLevel", "fields")
        seen[level] += 1
        groups[level if seen[level] == 1 else f"{level}_{seen[level]}"] = dataset
    return groups
