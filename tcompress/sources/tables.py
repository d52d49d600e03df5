"""Tables of numbers with named columns, from CSV text or `.npz` archives."""

import csv
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from tcompress.codec.settings import Array
from tcompress.errors import InputError
from tcompress.extras import needs

# Where two separators read a file equally well, the earlier wins: a comma may also be a decimal mark.
SEPARATORS = "\t;|, "
# How many lines are looked at to find the separator and the header.
HEAD_LINES = 300
GROUPING = " '’\u00a0\u202f"
# A spreadsheet's errors, such as #DIV/0! and #N/A, are bad cells and no comments.
COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")
SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|mean|average|avg) ?:?", re.IGNORECASE)
Row = tuple[int, list[str]]  # a line's number, and its cells


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}{GROUPING}]\d{{3}})+|\d+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eEdD][-+−]?\d+)?")


NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
AS_PYTHON = {".": str.maketrans("−dD", "-ee", "," + GROUPING), ",": str.maketrans("−dD,", "-ee.", "." + GROUPING)}


class Table:
    """The columns of a file. Only those that are asked for have to hold numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._arrays = _read_archive(path) if zipfile.is_zipfile(path) else None
        if self._arrays is None:
            self._separator, header, self._rows = _read_text(path)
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
        return any(cells) and not any(map(_is_number, cells))

    def numbers(self, names: Sequence[str], decimal: str | None = None) -> Array:
        """Return a float64 matrix of the named columns. `decimal` is the mark, where it is in doubt."""
        if self._arrays is not None:
            return self._from_arrays(self._arrays, names)
        cells = [row[self._places[name]] for _, row in self._rows for name in names]

        def locate(index: int) -> str:
            line, name = self._rows[index // len(names)][0], names[index % len(names)]
            return f"{self.path}, line {line}, column {name!r}: {cells[index]!r}"

        readings = {mark: _leading_numbers(cells, mark) for mark in decimal or ".,"}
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
                f"{self.path}, line {self._rows[-1][0]}: each number is the sum of its column; "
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


def _read_text(path: Path) -> tuple[str, list[str], list[Row]]:
    """Return the separator, the header and the rows of data, past titles, comments and empty lines."""
    with needs("fit"):
        from charset_normalizer import from_bytes
    text = from_bytes(path.read_bytes()).best()
    if text is None:
        raise InputError(f"{path} is neither CSV text nor a .npz archive")
    lines = re.split(r"\r\n|\r|\n", str(text).rstrip("\x1a"))
    head = [line for line in lines if not COMMENT.match(line)][:HEAD_LINES]
    separator = max(SEPARATORS, key=lambda candidate: _tidiness(list(_split(path, head, candidate))))
    rows = list(_split(path, lines, separator))
    shapes = Counter(len(cells) for _, cells in rows[:HEAD_LINES] if _is_data(cells))
    if not shapes:
        raise InputError(f"{path} has no rows of two or more numbers")
    width = shapes.most_common(1)[0][0]
    start, header = _header(path, rows, width)
    data = [row for row in rows[start:] if row[1] != header and not _is_comment(row[1])]
    while data and _ends_with_summary(data):
        data.pop()
    needed = max((place + 1 for place, name in enumerate(header) if name), default=width)
    for line, cells in data:
        if len(cells) < needed or any(cells[width:]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells, where the other rows have {width}")
    numbered = [str(place + 1) if any(row[place] for _, row in data) else "" for place in range(needed)]
    return separator, header or numbered, data


def _ends_with_summary(data: list[Row]) -> bool:
    """Tell a spreadsheet's row of totals. A label that other rows have too is a category."""
    labels = set(filter(SUMMARY_LABEL.fullmatch, data[-1][1]))
    return bool(labels) and all(labels.isdisjoint(cells) for _, cells in data[:-1])


def _header(path: Path, rows: list[Row], width: int) -> tuple[int, list[str]]:
    """Return where the data starts, and the names of the columns if there are any."""
    start = next(i for i, (_, cells) in enumerate(rows) if len(cells) == width and _is_data(cells))
    filled = sum(map(bool, rows[start][1]))
    # Of several lines that could be the header, a comment is least likely, and the later ones are units.
    for _, cells in sorted(rows[:start], key=lambda row: row[1][0].startswith("#")):
        names = [cells[0].lstrip("# "), *cells[1:]][cells[0] == "#" and len(cells) > width :]
        if len(names) == width - 1 and rows[start][1][0] == "1":
            names = ["", *names]  # R writes no name above its row numbers
        named = sum(map(bool, names)) + (not names[0])
        if named >= filled and not any(names[width:]) and not any(map(_is_number, names)):
            break
    else:
        names = []
    while start and len(rows[start - 1][1]) == width and any(map(_is_number, rows[start - 1][1])):
        start -= 1  # a first row with a gap is still data, and has to be reported
    if not names and start and len(above := rows[start - 1][1]) > 1 and not _is_comment(above):
        raise InputError(
            f"{path}, line {rows[start - 1][0]}: as a header, this does not name the {width} columns below it; "
            "check the separator and the decimal mark or, if it is a title, start it with #"
        )
    return start, names[:width]


def _split(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    """Yield the lines that are not empty."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _tidiness(rows: list[Row]) -> tuple[int, float]:
    """Count the rows of numbers that have the commonest width, and the share of numbers in them."""
    data = [cells for _, cells in rows if _is_data(cells)]
    if not data:
        return 0, 0.0
    shares = [_is_number(cell) for cells in data for cell in cells if cell]
    return Counter(map(len, data)).most_common(1)[0][1], sum(shares) / len(shares)


def _is_comment(cells: list[str]) -> bool:
    too_narrow = set(cells[0]) == {"#"} and len(cells[0]) > 2 and len(cells) > 1 and _is_number(cells[1])
    return bool(COMMENT.match(cells[0])) and not too_narrow  # a spreadsheet shows that cell as ####


def _is_data(cells: list[str]) -> bool:
    return not _is_comment(cells) and sum(map(_is_number, cells)) >= 2


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBERS.values())


def _leading_numbers(cells: list[str], decimal: str) -> list[float]:
    """Read cells up to the first that is no finite number with this decimal mark."""
    numbers = (float(cell.translate(AS_PYTHON[decimal])) for cell in takewhile(NUMBERS[decimal].fullmatch, cells))
    return list(takewhile(math.isfinite, numbers))
