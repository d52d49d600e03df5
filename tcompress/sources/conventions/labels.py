"""Reading the names of components, from attributes and from variables of text."""

from collections.abc import Sequence

import numpy as np

from tcompress.base.boxes import Box
from tcompress.sources.model import Attrs, SourceVariable, plain_text
from tcompress.spec.structure import Components

MOST_COMPONENTS = 10_000  # a longer list of labels names records, and not quantities


def words(attrs: Attrs, name: str) -> list[str]:
    """Return an attribute that holds one string or several."""
    value = attrs.get(name)
    return [trimmed(word) for word in (value if isinstance(value, list) else [value]) if isinstance(word, str)]


def labels(variable: SourceVariable | None) -> list[str]:
    """Return one label for each index of a vector of strings, or of a matrix of characters. Else return none."""
    if variable is None or variable.values.dtype.kind not in "SU" or not variable.size:
        return []
    shape = variable.values.shape
    if len(shape) not in (1, 2) or shape[0] > MOST_COMPONENTS:
        return []
    rows = np.asarray(variable.values[Box.whole(shape).slices]).reshape(shape[0], -1)
    return [trimmed(plain_text(row.tobytes()) if row.dtype.kind == "S" else "".join(row)) for row in rows]


def trimmed(label: str) -> str:
    """Drop the padding of C and of Fortran."""
    return label.partition("\0")[0].strip()


def names_or_numbers(names: Sequence[str], count: int) -> tuple[str, ...]:
    """
    >>> names_or_numbers(["rho", "p"], 2), names_or_numbers(["rho"], 2)
    (('rho', 'p'), ('0', '1'))
    """
    return tuple(names) if len(names) == count and all(names) else tuple(map(str, range(count)))


def labelled(field: SourceVariable, axis: int, names: Sequence[str]) -> Components | None:
    """Return an axis's components, if there is one name for each index, and each has a range of its own."""
    shape = field.values.shape
    fits = axis < len(shape) and 1 < len(names) == shape[axis] < field.size
    return Components(axis, tuple(names)) if fits else None
