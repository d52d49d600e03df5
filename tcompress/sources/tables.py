"""Tables of records in a series. Each file must treat one alike, as variables or as skeleton, whatever its length."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from tcompress.sources.formats.hdf5 import NO_PLAIN_ARRAY
from tcompress.sources.model import Source


def with_tables_split(source: Source, wanted: Container[str]) -> Source:
    """Make variables of just those tables whose members are wanted, and leave the others in the skeleton."""
    variables, groups, carried = dict(source.variables), dict(source.groups), dict(source.carried)
    pieces = [source.pieces]
    for name, table in source.tables.items():
        is_split, is_wanted = (all(member in each for member in table.members) for each in (variables, wanted))
        if is_wanted and not is_split:
            del carried[name]
            variables, groups, carried = variables | table.members, groups | table.groups, carried | table.carried
        elif is_split and not is_wanted:
            variables = {own: each for own, each in variables.items() if own not in table.members}
            carried[name] = NO_PLAIN_ARRAY
            pieces.append(np.hstack([table.extents, np.tile([1, 0], (len(table.extents), 1))]))
    return replace(source, variables=variables, groups=groups, carried=carried, pieces=np.concatenate(pieces))
