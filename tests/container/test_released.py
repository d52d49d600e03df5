"""What each release stored of real files still opens with the same bits."""

import hashlib
import json
from pathlib import Path

import frozen
import h5py
import pytest

RELEASED = next((p / "shared/released" for p in Path(__file__).parents if (p / "shared/released").is_dir()), None)
FILES = sorted(path for path in RELEASED.glob("*/*") if path.suffix != ".json") if RELEASED else [None]


def arrays(path):
    """Yield what a hash covers: a .tcz file's variables by name, and then the arrays of its restored source."""
    if path.suffix == ".tcz":
        yield from sorted(frozen.read_container(path).items())
    if len(path.suffixes) > 1:
        with frozen.restored(path, path.stem) as (source,):
            yield from arrays(source)
    elif path.suffix != ".tcz":
        read = frozen.read_hdf5 if h5py.is_hdf5(path) else frozen.read_netcdf
        yield from ((name, values) for name, values in read(path).items() if values.ndim)


@pytest.mark.skipif(not RELEASED, reason="the released files in ../shared are absent")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path and f"{path.parent.name}/{path.name}")
def test_a_released_file_gives_the_same_bits(path):
    parts = (name.encode() + values.tobytes() for name, values in arrays(path) if values.dtype.kind in "fiubc")
    expected = json.loads((path.parent / "hashes.json").read_text())[path.name]
    assert hashlib.sha256(b"".join(parts)).hexdigest() == expected
