"""All the conventions, in the order in which they are asked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tcompress.sources.conventions.athena import Athena
from tcompress.sources.conventions.cf import CF
from tcompress.sources.conventions.chombo import Chombo
from tcompress.sources.conventions.enzo import Enzo
from tcompress.sources.conventions.flash import Flash
from tcompress.sources.conventions.gadget import Gadget
from tcompress.sources.conventions.interface import FIELD, Convention
from tcompress.sources.conventions.mpas import MPAS
from tcompress.sources.conventions.openpmd import OpenPMD
from tcompress.sources.conventions.usual_names import UsualNames
from tcompress.sources.conventions.vtkhdf import VTKHDF
from tcompress.sources.conventions.wrf import WRF
from tcompress.sources.model import Source, SourceVariable
from tcompress.spec.structure import Structure

# A variable's own attributes come first, then its place in a code's layout, and its name last.
CONVENTIONS: tuple[type[Convention], ...] = (
    *(CF, OpenPMD, VTKHDF, Athena, Flash, Chombo, Enzo, Gadget),
    *(WRF, MPAS, UsualNames),
)


@dataclass(frozen=True)
class Meaning:
    """What the conventions say of one variable."""

    role: str | None  # FIELD, or the reason to keep it exact; None if nothing tells
    structure: Structure


class Conventions:
    """Asks every convention about one file. The first answer holds."""

    def __init__(self, source: Source) -> None:
        self._each = [convention(source) for convention in CONVENTIONS]
        self._unlimited = source.unlimited
        self._default_role = FIELD if any(each.covers_file() for each in self._each) else None

    def meaning(self, variable: SourceVariable) -> Meaning:
        return Meaning(self.role(variable), self.structure(variable))

    def role(self, variable: SourceVariable) -> str | None:
        return next(filter(None, (each.role(variable) for each in self._each)), self._default_role)

    def structure(self, field: SourceVariable) -> Structure:
        time = first_free((each.time_axis(field) for each in self._each), ())
        stacks = filter(None, (each.components(field) for each in self._each))
        components = next((stack for stack in stacks if stack.axis != time), None)
        stacked = components.axis if components else None
        vertical = first_free((each.vertical_axis(field) for each in self._each), (time, stacked))
        # A record dimension is time only if it is nothing else.
        records = (axis for axis, dim in enumerate(field.dims or ()) if dim in self._unlimited)
        return Structure(vertical, first_free((time, *records), (vertical, stacked)), components)

    def mesh_coordinates(self, field: SourceVariable) -> Iterator[Sequence[str]]:
        return (names for each in self._each for names in each.mesh_coordinates(field))


def first_free(axes: Iterable[int | None], taken: Sequence[int | None]) -> int | None:
    return next((axis for axis in axes if axis is not None and axis not in taken), None)
