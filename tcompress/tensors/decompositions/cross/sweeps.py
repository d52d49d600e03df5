"""The index sets of a cross approximation, and the sweeps that enlarge them.

Each bond has rows, which fix the axes before it, and columns, which fix those after it. An axis's block holds its
fibres through the rows of the bond before it and the columns of the bond after it. A sweep adds rows until they
interpolate each block, and the next sweep does the same for columns. The sets only grow, so the blocks are kept.

New directions come from probes: further columns, for one sweep only, through entries at which the train is wrong. So
axes that are coupled across a distance are found too, which a search among neighbouring axes would miss.
"""

from dataclasses import dataclass

import numpy as np

from tcompress.tensors.checks import Array, unit_of
from tcompress.tensors.decompositions.cross.source import Source
from tcompress.tensors.decompositions.subspace import adjoint, energy
from tcompress.tensors.decompositions.train import TensorTrain, mirrored

# The probes of a bond at first, and after a sweep in which some of them found nothing new.
FIRST_PROBES, FEW_PROBES = 4, 2
# A singular value below this share of the largest is a rounding error.
NOISE = 1e-15


@dataclass
class _Bond:
    """The rows and columns of one bond, and their places among those of the blocks before and after it."""

    rows: Array
    columns: Array
    row_places: Array
    column_places: Array
    probes: int = FIRST_PROBES

    @classmethod
    def empty(cls, before: int, after: int) -> "_Bond":
        """Return a bond between so many axes. Where there is no axis to fix, there is one way to do that."""
        rows, columns = (np.empty((0 if axes else 1, axes), np.intp) for axes in (before, after))
        return cls(rows, columns, np.empty(0, np.intp), np.empty(0, np.intp))

    def mirrored(self) -> "_Bond":
        return _Bond(self.columns[:, ::-1], self.rows[:, ::-1], self.column_places, self.row_places, self.probes)


class Sweeps:
    """The bonds and the blocks. Each sweep runs from the first axis to the last, and then mirrors them all."""

    def __init__(self, source: Source, max_rank: int | None) -> None:
        self._source, self._max_rank, self._direction = source, max_rank, 1
        self._blocks = [np.empty((0, length, 0)) for length in source.shape]
        self._bonds = [_Bond.empty(axes, len(source.shape) - axes) for axes in range(len(source.shape) + 1)]

    @property
    def size(self) -> int:
        """The number of rows and columns of all the bonds."""
        return sum(len(bond.rows) + len(bond.columns) for bond in self._bonds[1:-1])

    def sweep(self, points: Array, tolerance: float) -> TensorTrain:
        """Interpolate each block to a relative error, with probes through the first few points. Return the train."""
        cores, points = [], points[:, :: self._direction]
        for axis, (before, bond) in enumerate(zip(self._bonds, self._bonds[1:-1])):
            probes, known = points[: bond.probes, axis + 1 :], max(len(bond.rows), len(bond.columns))
            block = self._block(axis, probes)
            matrix = block.reshape(-1, block.shape[2])
            bond.row_places, core = interpolation(matrix, bond.row_places, tolerance, self._max_rank)
            earlier, index = np.divmod(bond.row_places, block.shape[1])
            bond.rows = np.column_stack([before.rows[earlier], index])
            fruitful = len(bond.rows) >= known + len(probes)
            bond.probes = max(FIRST_PROBES, len(bond.rows) // 2) if fruitful else FEW_PROBES
            cores.append(core.reshape(*block.shape[:2], -1))
        cores.append(self._block(len(cores), probes=points[:0, :0]))
        self._blocks, self._bonds = mirrored(self._blocks), [bond.mirrored() for bond in self._bonds[::-1]]
        self._direction *= -1
        return TensorTrain(tuple(mirrored(cores) if self._direction == 1 else cores))

    def neighbours(self, count: int, rng: np.random.Generator) -> Array:
        """Return about so many random points on a row and a column of two bonds, which leave two axes free."""
        shape, parts = self._source.shape[:: self._direction], []
        each = count // (len(shape) - 1) + 1
        for axis, (before, after) in enumerate(zip(self._bonds, self._bonds[2:])):
            rows, columns = (fixed[rng.integers(0, len(fixed), each)] for fixed in (before.rows, after.columns))
            parts.append(np.hstack([rows, rng.integers(0, shape[axis : axis + 2], (each, 2)), columns]))
        return np.vstack(parts)[:, :: self._direction]

    def _block(self, axis: int, probes: Array) -> Array:
        """Evaluate what an axis's block lacks, and return the block with the probes as further columns."""
        rows, old = self._bonds[axis].rows, self._blocks[axis]
        columns = np.vstack([self._bonds[axis + 1].columns, probes])
        missing = np.ones((len(rows), len(columns)), bool)
        missing[: len(old), : old.shape[2]] = False
        row, column = np.nonzero(missing)
        points = np.column_stack([rows[row], np.zeros_like(row), columns[column]])
        fibres = self._source.fibres(points[:, :: self._direction], range(len(self._blocks))[:: self._direction][axis])
        block = np.empty((len(rows), old.shape[1], len(columns)), np.result_type(old, fibres))
        block[: len(old), :, : old.shape[2]] = old
        block[row, :, column] = fibres
        self._blocks[axis] = block[:, :, : len(columns) - len(probes)]
        return block


def interpolation(matrix: Array, rows: Array, tolerance: float, max_rank: int | None) -> tuple[Array, Array]:
    """Add to some rows of a matrix until they span it to a relative error. Return them, and B with A ≈ B · A[rows].

    >>> rows, weights = interpolation(np.array([[1.0, 1], [4, 4], [0, 1]]), np.array([2]), 1e-9, None)
    >>> rows, weights[0].round(6) + 0
    (array([2, 1]), array([0.  , 0.25]))
    """
    matrix = matrix / unit_of(np.abs(matrix))
    budget, chosen, residual = tolerance**2 * energy(matrix), rows.tolist(), matrix
    if chosen:
        _, values, right = np.linalg.svd(matrix[rows])
        residual = matrix @ adjoint(right[np.count_nonzero(values > NOISE * values[0]) :])
    for _ in range(min(residual.shape[1], (max_rank or len(matrix)) - len(chosen))):
        squares = np.einsum("ij,ij->i", residual.conj(), residual).real
        squares[chosen] = 0
        if chosen and squares.sum() <= budget:
            break
        chosen.append(row := int(squares.argmax()))
        residual = residual - np.outer(residual @ residual[row].conj(), residual[row] / (squares[row] or 1.0))
    left, values, right = np.linalg.svd(matrix[chosen], full_matrices=False)
    rank = np.count_nonzero(values > NOISE * values[0])
    return np.array(chosen), (matrix @ adjoint(right[:rank]) / values[:rank]) @ adjoint(left[:, :rank])
