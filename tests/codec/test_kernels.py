"""Kernels whose shape depends on the processor, against plain NumPy."""

import numba
import numpy as np
import pytest

from tcompress.codec.entropy import integers, sweep
from tcompress.codec.entropy.walk import NO_CELL
from tcompress.compiled.jit import inline
from tcompress.compiled.lanes import WIDTH, lane_numbers, load, store
from tcompress.compiled.permutes import HALF, append, look_up_low, prepend, shifted
from tcompress.tensors.product import Operator


@inline
def _pack_under(mask, appended, prepended):
    chosen = mask >> lane_numbers() & 1 == 1
    append(appended, WIDTH, lane_numbers(), chosen)
    prepend(prepended, WIDTH, lane_numbers(), chosen)


def test_packing_keeps_the_order_and_spoils_only_its_own_side():
    @numba.njit
    def pack(appended, prepended):
        for mask in range(len(appended)):
            _pack_under(mask, appended[mask], prepended[mask])

    appended, prepended = np.full((2, 1 << WIDTH, 3 * WIDTH), -1, np.int32)
    pack(appended, prepended)
    chosen = np.arange(1 << WIDTH)[:, None] >> np.arange(WIDTH) & 1 == 1
    filled = np.arange(WIDTH) < chosen.sum(axis=1, keepdims=True)
    for packed in appended, prepended:
        np.testing.assert_array_equal(packed[:, WIDTH:-WIDTH][filled], np.nonzero(chosen)[1])
        assert (packed[:, :HALF] == -1).all() and (packed[:, -WIDTH:] == -1).all()
    assert (appended[:, :WIDTH] == -1).all() and (prepended[:, WIDTH:-WIDTH][~filled] == -1).all()


def test_values_move_between_lanes():
    @numba.njit
    def move(table, indices, out):
        store(out, 0, shifted(look_up_low(table, 3, load(indices, 0)), -1))

    table, indices = np.arange(2 * WIDTH, dtype=np.float32), np.arange(WIDTH, dtype=np.int32) * 5 % 7 + 1
    move(table, indices, out := np.empty(WIDTH, np.float32))
    np.testing.assert_array_equal(out, [-1, *table[3 + indices[:-1]]])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(37, 37, 37), (5, 70, 3), (1, 17, 49), (33, 2, 16)])
def test_the_order_of_an_operators_rows_changes_nothing(shape, dtype):
    random = np.random.default_rng(0)
    tensor = random.integers(-9, 9, shape).astype(dtype)
    for axis, length in enumerate(shape):
        for rows in length, length + 3, (length + 1) // 2:
            matrix = (random.integers(-9, 9, (rows, length)) * (random.random((rows, length)) < 0.2)).astype(dtype)
            expected = np.moveaxis(np.tensordot(matrix, tensor, (1, axis)), 0, axis)
            for order in None, random.permutation(rows):
                np.testing.assert_array_equal(Operator(matrix, order).apply(tensor.copy(), axis, spend=True), expected)


@pytest.mark.parametrize("shape", [(3, 40), (50, 17), (5, 7, 33), (2, 3, 9, 100)])
def test_a_sheared_sheet_holds_each_cell_at_its_step_and_lane(shape):
    order = sweep.Sweep(shape, sweep.DIAGONALS, len(shape) - 1, shape[-1])
    cells, grid = np.arange(np.prod(shape), dtype=np.int32).reshape(shape), order.grid
    sheet, rows, lanes = order.sheet(cells), np.flatnonzero(grid.starts >= 0)[:, None], np.arange(grid.lanes)
    np.testing.assert_array_equal(sheet[grid.origin + (rows + 2 * lanes) * grid.pitch + lanes].ravel(), cells.ravel())
    assert np.count_nonzero(sheet != NO_CELL) == cells.size
    np.testing.assert_array_equal(order.array(sheet), cells)


@pytest.mark.parametrize("rows", [8, 60, 120, 600])
def test_quiet_vectors_between_coded_ones_decode_under_any_number_of_states(rows):
    random = np.random.default_rng(rows)
    values = (random.laplace(size=(rows, 400)) * np.resize(np.repeat([3e4, 0, 0, 2, 300], 16), 400)).astype(np.int32)
    values[random.random(values.shape) < 1e-3] = 1
    np.testing.assert_array_equal(integers.decode(integers.encode(values), values.shape), values)
