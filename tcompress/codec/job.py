"""What the lossy and the lossless encoding of a real chunk share: running a model, and laying out the bytes."""

from dataclasses import dataclass, replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import exceptions, wire
from tcompress.codec.bias.shifts import Shifts
from tcompress.codec.lattices.base import Lattice, Placed
from tcompress.codec.models.base import ABSENT, Encoded, Field
from tcompress.codec.models.selection import choice
from tcompress.codec.reading import MODELLED, SHIFTED, model_shape
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

FEWEST_TO_MODEL = 24  # values
_NO_STRAGGLERS = np.zeros(0, np.intp)


@dataclass(frozen=True)
class Job:
    values: Array  # C-contiguous, in native byte order, with at least one axis
    tolerance: Tolerance
    options: Options
    workers: int
    coords: Array | None

    def model(self, placed: Placed) -> Encoded:
        """Encode a lattice's numbers; the decoded ones come back in the chunk's shape."""
        field, shape = placed.field, model_shape(self.values.shape, self.coords)
        if shape != field.values.shape or self.coords is not None:
            fractions = None if field.fractions is None else field.fractions.reshape(shape)
            field = replace(field, values=field.values.reshape(shape), fractions=fractions, coords=self.coords)
        model = self.chosen_model(field, placed.lattice)
        return model._replace(decoded=model.decoded.reshape(self.values.shape))

    def chosen_model(self, field: Field, lattice: Lattice) -> Encoded:
        return choice.encode(field, self.options, self.workers)

    def hole_bytes(self, holes: Array | None) -> bytes:
        return exceptions.encode_holes(self.values, holes, self.options.effort, self.workers)

    def part(self, number: int, values: Array, tolerance: Tolerance, coords: Array | None) -> "Job":
        """Return the job for a component, or for the real (0) or the imaginary (1) parts."""
        return replace(self, values=np.ascontiguousarray(values), tolerance=tolerance, coords=coords)

    def to_bytes(
        self, placed: Placed, model: Encoded, stragglers: Array = _NO_STRAGGLERS, shifts: Shifts | None = None
    ) -> bytes:
        field = placed.field
        holes = field.values == ABSENT if field.holes else None
        parts = (
            wire.counts(SHIFTED if shifts else MODELLED, field.top, field.step),
            shifts.to_bytes() if shifts else b"",
            wire.sized(self.hole_bytes(holes)),
            wire.sized(exceptions.encode_stragglers(self.values, stragglers)),
            placed.lattice.to_bytes(),
            model.data,
        )
        return b"".join(parts)
