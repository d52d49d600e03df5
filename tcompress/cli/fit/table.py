"""Tables of numbers with named columns, from CSV text or `.npz` archives."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tcompress.cli.fit.numerals import is_number, leading_numbers
from tcompress.cli.fit.text import read_text
from tcompress.errors import InputError
from tcompress.tensors.checks import Array


class SampleTable:
    """The columns of a file. Only those that are asked for have to hold numbers."""

    def __init__(self, path: Path) -> None:
        self.path, self.note = path, ""
        self._arrays = _read_archive(path) if zipfile.is_zipfile(path) else None
        if self._arrays is None:
            self._separator, header, self._rows, self.note = read_text(path)
        else:
            header = list(self._arrays)
        # A column with no name is the index that pandas and R write, or the gap after a last separator.
        self._places = {name: place for place, name in enumerate(header) if name}
        self.names = list(self._places)
        if twice := [name for name, count in Counter(header).items() if name and count > 1]:
            raise InputError(f"{path} has more than one column called {twice[0]!r}")

    def find(self, name: str) -> str:
        """Return the column that a user means, in whatever letter case."""
        alike = [name] if name in self.names else [n for n in self.names if n.casefold() == name.strip().casefold()]
        if len(alike) != 1:
            raise InputError(f"{self.path} has no column {name!r}; it has {', '.join(self.names)}")
        return alike[0]

    def holds_only_text(self, name: str) -> bool:
        if self._arrays is not None:
            return self._arrays[name].dtype.kind in "SU"
        cells = [row[self._places[name]] for _, row in self._rows]
        return any(cells) and not any(map(is_number, cells))

    def numbers(self, names: Sequence[str], decimal: str | None = None) -> Array:
        """Return a float64 matrix of the named columns. `decimal` is the mark, where it is in doubt."""
        if self._arrays is not None:
            return self._from_arrays(self._arrays, names)
        cells = [row[self._places[name]] for _, row in self._rows for name in names]

        def locate(index: int) -> str:
            line, name = self._rows[index // len(names)].line, names[index % len(names)]
            return f"{self.path}, line {line}, column {name!r}: {cells[index]!r}"

        readings = {mark: leading_numbers(cells, mark) for mark in decimal or ".,"}
        whole = [reading for reading in readings.values() if len(reading) == len(cells)]
        if not whole:
            raise InputError(
                f"{locate(max(map(len, readings.values())))} is not a number like the others; "
                "mend or remove the line, or leave the column out with --inputs"
            )
        if whole[0] != whole[-1] and (self._separator == ";" or any("," in cell for cell in cells)):
            doubtful = int(np.argmax(np.not_equal(whole[0], whole[1])))
            raise InputError(f"{locate(doubtful)} can be read in two ways; give --decimal . or --decimal ,")
        matrix = np.reshape(whole[0], (-1, len(names)))
        if len(matrix) > 3 and matrix[-1].any() and np.allclose(matrix[-1], matrix[:-1].sum(axis=0), 1e-3, 0):
            raise InputError(
                f"{self.path}, line {self._rows[-1].line}: each number is the sum of its column; "
                "remove the line or, if it is a sample, move it up"
            )
        return matrix

    def _from_arrays(self, arrays: dict[str, Array], names: Sequence[str]) -> Array:
        for name in names:
            column = arrays[name]
            if column.dtype.kind not in "fiub":
                raise InputError(f"{self.path}: {name!r} holds {column.dtype}, not real numbers")
            if len(column) != len(arrays[names[0]]):
                raise InputError(f"{self.path}: {name!r} and {names[0]!r} differ in length")
            if not np.isfinite(column).all():
                raise InputError(f"{self.path}: {name!r} is not finite in row {np.argmin(np.isfinite(column))}")
        return np.stack([arrays[name] for name in names], axis=1, dtype=np.float64)


def _read_archive(path: Path) -> dict[str, Array]:
    """Take each vector as a column, and each matrix as columns name[0], name[1] and so on."""
    try:
        with np.load(path) as archive:
            arrays = {name: archive[name] for name in archive.files}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path} as a .npz archive: {error}") from error
    columns: dict[str, Array] = {}
    # `values` goes last, where the output is looked for.
    for name, array in sorted(arrays.items(), key=lambda item: item[0] == "values"):
        if not isinstance(array, np.ndarray):
            raise InputError(f"{path} is a zip archive, but not of arrays: save the table as CSV")
        if array.ndim > 2:
            raise InputError(f"{path}: {name!r} has shape {array.shape}, but a table has one row per sample")
        if array.ndim == 2 and array.shape[1] != 1:
            columns |= {f"{name}[{index}]": column for index, column in enumerate(array.T)}
        elif array.ndim:
            columns[name] = array.ravel()
    return columns
