"""Datasets that seem to be parts of one field: its steps, or its blocks."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from tcompress.sources.joined import natural_order
from tcompress.sources.model import SourceVariable

_NUMBER = re.compile(r"\d+(\.\d+)?([eE][-+]\d+)?")
# A block has this many cells, and two axes of this length. Less may be a table of parameters or a matrix.
SMALLEST_BLOCK, SHORTEST_SIDE = 64, 4
FEWEST_BLOCKS = 8


def families(variables: Iterable[SourceVariable], trait: Callable[[SourceVariable], Hashable]) -> list[list[str]]:
    """Group the names that differ only in their numbers, or else in their own group, and whose traits are equal."""
    numbered = _grouped(variables, lambda each: (_NUMBER.sub("0", each.name), trait(each)))
    single = [family[0] for family in numbered if len(family) == 1]
    siblings = _grouped(single, lambda each: (_without_own_group(each.name), trait(each)))
    return [_in_order(family) for family in numbered + siblings if len(family) > 1]


def blocks_of_fields(small: Iterable[SourceVariable], smallest_field: int) -> list[list[str]]:
    """Find, among variables that are too small to be fields, the many numbered blocks that make one together."""
    blocks = _grouped(filter(_is_block, small), lambda each: (_NUMBER.sub("0", each.name), each.values.dtype))
    return [
        [block.name for block in family]
        for family in blocks
        if len(family) >= FEWEST_BLOCKS and sum(block.size for block in family) >= smallest_field
    ]


def _is_block(variable: SourceVariable) -> bool:
    return variable.size >= SMALLEST_BLOCK and sum(length >= SHORTEST_SIDE for length in variable.values.shape) >= 2


def _grouped(
    variables: Iterable[SourceVariable], key: Callable[[SourceVariable], Hashable]
) -> list[list[SourceVariable]]:
    groups = defaultdict(list)
    for variable in variables:
        groups[key(variable)].append(variable)
    return list(groups.values())


def _without_own_group(name: str) -> tuple[str, str]:
    return posixpath.dirname(posixpath.dirname(name)), posixpath.basename(name)


def _in_order(family: list[SourceVariable]) -> list[str]:
    """Sort as files are sorted, with each whole name for a file's name."""
    names = {Path(f"{variable.name.replace('/', ' ')} {place}"): variable.name for place, variable in enumerate(family)}
    return [names[path] for path in natural_order(names)]
