"""Finding the separator, the header and the rows of data in a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tcompress.cli.fit.numerals import is_number
from tcompress.errors import InputError
from tcompress.extras import needs

# Of separators that suit a file equally well, the earlier wins.
SEPARATORS = "\t;|, "
# How many lines are looked at to find the separator and the header.
HEAD_LINES = 300
# A spreadsheet's errors, such as #DIV/0! and #N/A, are bad cells, not comments.
COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")
SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|mean|average|avg) ?:?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


class TextTable(NamedTuple):
    separator: str
    header: list[str]
    rows: list[Row]
    note: str  # what the user should be told about the choice of the header, if anything


def read_text(path: Path) -> TextTable:
    """Return the separator, the header and the rows of data, past titles, comments and empty lines."""
    with needs("fit"):
        from charset_normalizer import from_bytes
    text = from_bytes(path.read_bytes()).best()
    if text is None:
        raise InputError(f"{path} is neither CSV text nor a .npz archive")
    lines = re.split(r"\r\n|\r|\n", str(text).rstrip("\x1a"))
    head = [line for line in lines if not COMMENT.match(line)][:HEAD_LINES]
    separator = max(SEPARATORS, key=lambda candidate: _suitability(list(_split(path, head, candidate)), candidate))
    rows = list(_split(path, lines, separator))
    widths = Counter(len(cells) for _, cells in rows[:HEAD_LINES] if _is_data(cells))
    if not widths:
        raise InputError(f"{path} has no rows of two or more numbers")
    width = widths.most_common(1)[0][0]
    start, headers = _headers(path, rows, width)
    header = headers[0].cells if headers else []
    data = [row for row in rows[start:] if row.cells != header and not _is_comment(row.cells)]
    while data and _ends_with_summary(data):
        data.pop()
    needed = max((place + 1 for place, name in enumerate(header) if name), default=width)
    for line, cells in data:
        if len(cells) < needed or any(cells[width:]):
            raise InputError(f"{path}, line {line}: {len(cells)} cells, where the other rows have {width}")
    numbered = [str(place + 1) if any(row[place] for _, row in data) else "" for place in range(needed)]
    return TextTable(separator, header or numbered, data, _doubt_about(headers))


def _doubt_about(headers: list[Row]) -> str:
    """A title above a header looks like a header above units. The choice changes the names, and no number."""
    if len(headers) < 2 or headers[1].line < headers[0].line:
        return ""
    first, second = headers[0].line, headers[1].line
    return (
        f"Line {first} was read as the header, and line {second} as units. If line {first} is a title, start it with #"
    )


def _ends_with_summary(data: list[Row]) -> bool:
    """Tell whether the last row has a label such as "Total" that no other row has."""
    labels = set(filter(SUMMARY_LABEL.fullmatch, data[-1].cells))
    return bool(labels) and all(labels.isdisjoint(cells) for _, cells in data[:-1])


def _headers(path: Path, rows: list[Row], width: int) -> tuple[int, list[Row]]:
    """Return where the data starts, and the lines above it that name every column, the likeliest header first."""
    start = next(i for i, (_, cells) in enumerate(rows) if len(cells) == width and _is_data(cells))
    # Of two such lines the second holds units, unless the first is a comment or is a cell short.
    ordered = sorted(rows[:start], key=lambda row: (row.cells[0].startswith("#"), len(row.cells) < width))
    headers = [Row(line, names) for line, cells in ordered if (names := _as_names(cells, rows[start].cells))]
    while start and len(rows[start - 1].cells) == width and any(map(is_number, rows[start - 1].cells)):
        start -= 1  # a first row with a gap is still data, and has to be reported
    if not headers and start and len(above := rows[start - 1].cells) > 1 and not _is_comment(above):
        raise InputError(
            f"{path}, line {rows[start - 1].line}: as a header, this does not name the {width} columns below it; "
            "check the separator and the decimal mark or, if it is a title, start it with #"
        )
    return start, headers


def _as_names(cells: list[str], first_data: list[str]) -> list[str]:
    """Return a line's cells as the names of the columns, or nothing if they cannot be that."""
    width = len(first_data)
    names = cells[1:] if cells[0] == "#" and len(cells) > width else [cells[0].lstrip("# "), *cells[1:]]
    if len(names) == width - 1 and first_data[0] == "1":
        names = ["", *names]  # R writes no name above its row numbers
    named = sum(map(bool, names)) + (not names[0])  # an index column needs no name
    fits = named >= sum(map(bool, first_data)) and not any(names[width:]) and not any(map(is_number, names))
    return names[:width] if fits else []


def _split(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    """Yield the lines that are not empty."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(reader.line_num, stripped)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _suitability(rows: list[Row], separator: str) -> tuple[int, int, bool]:
    """Score a separator: first by its longest run of equally wide rows of data, then by how little text is in them.

    Cutting a label such as "run 1" at its space leaves as many cells of text, so it gains nothing. A comma or a
    space may be part of a cell, so it wins a tie only if it also splits a header into as many cells.
    """
    runs = groupby((cells for _, cells in rows), key=lambda cells: len(cells) if _is_data(cells) else 0)
    width, data = max(((width, list(run)) for width, run in runs if width), key=lambda r: len(r[1]), default=(0, []))
    has_header = any(len(cells) == width and not any(map(is_number, cells)) for _, cells in rows)
    return len(data), -sum(_is_text(cell) for cells in data for cell in cells), separator not in ", " or has_header


def _is_text(cell: str) -> bool:
    # "1," passes for a number with a decimal comma, but it more likely ends with a separator that was missed.
    return bool(cell) and (cell.endswith(",") or not is_number(cell))


def _is_comment(cells: list[str]) -> bool:
    too_narrow = set(cells[0]) == {"#"} and len(cells[0]) > 2 and len(cells) > 1 and is_number(cells[1])
    return bool(COMMENT.match(cells[0])) and not too_narrow  # a spreadsheet shows that cell as ####


def _is_data(cells: list[str]) -> bool:
    return not _is_comment(cells) and sum(map(is_number, cells)) >= 2
