"""A network of one hidden layer, trained on the chunk that it serves and stored with it.

It reads what is known around a cell, and answers with a shift of the linear prediction and with how
far off that is likely to be. Its activations are rows of WIDTH lanes: a row of ones, the inputs, and
the hidden units. The first two units are linear, and the others are rectified.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import golomb
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    aligned,
    convert,
    fma,
    full,
    greater,
    has_wide_registers,
    lesser,
    load,
    magnitude,
    nearest,
    padded,
    reinterpret,
    root,
    store,
    total,
    where,
)
from tcompress.compiled.rough import rough_exp2, rough_log2

# The number of hidden units that are computed together.
GROUP = 8
MOST_UNITS = 128
# A stored weight is a multiple of 1 / _GRAIN.
_GRAIN = 64
_BATCH = 16  # vectors
# The penalty on the squared shift, in cells whose miss is expected to be small.
_RESTRAINT = 0.025
# The learning rate.
_RATE = 0.03
_FIRST_SPREAD = 0.4  # of the random weights that training starts from
_FIRST_GAIN = 0.5  # from each linear unit to its output


class Network(NamedTuple):
    inputs: int  # the row of ones included
    units: int
    weights: Array  # [group, input, unit in group], then [unit, output]


def weight_count(inputs: int, units: int) -> int:
    return (inputs + 2) * units


@inline
def _add_four(sums: Any, x: Vector, weights: Array, at: int) -> Any:
    (a, b, c, d), w = sums, np.uint64(at)
    a, b = fma(x, weights[w], a), fma(x, weights[w + np.uint64(1)], b)
    return a, b, fma(x, weights[w + np.uint64(2)], c), fma(x, weights[w + np.uint64(3)], d)


@inline
def _group_sums(network: Network, rows: Array, at: int, unit: int) -> Any:
    """Return the weighted sums of a group's units. Sixteen short registers hold only half of them at a time."""
    zero, first = full(0, float32), unit * network.inputs
    low = high = (zero, zero, zero, zero)
    for row in range(network.inputs):
        x = load(rows, at + row * WIDTH)
        low = _add_four(low, x, network.weights, first + row * GROUP)
        if has_wide_registers():
            high = _add_four(high, x, network.weights, first + row * GROUP + 4)
    for row in range(0 if has_wide_registers() else network.inputs):
        high = _add_four(high, load(rows, at + row * WIDTH), network.weights, first + row * GROUP + 4)
    return low + high


@inline
def run(network: Network, rows: Array, at: int, keep: bool) -> tuple[Vector, Vector]:
    """Return the outputs for the inputs that start at rows[at]; `keep` puts the hidden units after those."""
    weights, inputs = network.weights, network.inputs
    shift = spread = full(0, float32)
    for unit in range(0, network.units, GROUP):
        a, b, c, d, e, f, g, h = _group_sums(network, rows, at, unit)
        if unit:
            a, b = greater(a, 0), greater(b, 0)
        hidden = (a, b, greater(c, 0), greater(d, 0), greater(e, 0), greater(f, 0), greater(g, 0), greater(h, 0))
        for index, value in enumerate(hidden):
            w = np.uint64(network.units * inputs + 2 * (unit + index))
            shift, spread = fma(value, weights[w], shift), fma(value, weights[w + np.uint64(1)], spread)
            if keep:
                store(rows, at + (inputs + unit + index) * WIDTH, value)
    return shift, spread


@inline
def _exp(value: Vector) -> Vector:
    """Good to four digits, for training only."""
    power = lesser(greater(value * 1.442695, -60), 60)
    whole = nearest(power)
    rest = power - whole
    series = fma(fma(fma(rest, 0.0558, 0.2422), rest, 0.6931), rest, 1)
    return reinterpret(reinterpret(series, int32) + (convert(whole, int32) << 23), float32)


@inline
def _gradients(shift: Vector, spread: Vector, miss: Vector, scale: Vector) -> tuple[Vector, Vector]:
    """Differentiate the code length of a step-wide cell at `miss`, under a logistic distribution."""
    sharpness = 1.5 / (greater(scale, 1e-3) * rough_exp2(lesser(greater(spread, -8), 8)))
    distance = miss - scale * shift
    below, above = 1 / (1 + _exp((0.5 - distance) * sharpness)), 1 / (1 + _exp((distance + 0.5) * sharpness))
    by_shift = (above - below) * lesser(scale * sharpness, 4)
    # In flat regions a shift hardly changes the code length, but shifts add up from cell to cell: penalise them.
    by_shift += shift * (_RESTRAINT / fma(scale * scale, 16, 1))
    width = where(sharpness > 0.05, sharpness / (_exp(sharpness) - 1), 1 - 0.5 * sharpness)
    by_spread = ((distance + 0.5) * above - (distance - 0.5) * below) * sharpness + width
    return where(scale > 0, by_shift, 0), where(scale > 0, greater(by_spread, -6) * 0.7, 0)


@inline
def _add_weight_gradients(network: Network, rows: Array, errors: Array, batch: int, gradient: Array) -> None:
    """errors holds, per vector of the batch, a row for each hidden unit and then for each output."""
    inputs, units = network.inputs, network.units
    pitch, error_pitch = (inputs + units) * WIDTH, (units + 2) * WIDTH
    wide = has_wide_registers()
    for unit in range(0, units, GROUP if wide else GROUP // 2):
        for row in range(inputs):
            a = b = c = d = e = f = g = h = full(0, float32)
            for vector in range(batch):
                x, at = load(rows, vector * pitch + row * WIDTH), vector * error_pitch + unit * WIDTH
                a, b = fma(x, load(errors, at), a), fma(x, load(errors, at + WIDTH), b)
                c, d = fma(x, load(errors, at + 2 * WIDTH), c), fma(x, load(errors, at + 3 * WIDTH), d)
                if wide:
                    e, f = fma(x, load(errors, at + 4 * WIDTH), e), fma(x, load(errors, at + 5 * WIDTH), f)
                    g, h = fma(x, load(errors, at + 6 * WIDTH), g), fma(x, load(errors, at + 7 * WIDTH), h)
            first = (unit - unit % GROUP) * inputs + row * GROUP + unit % GROUP
            for index, value in enumerate((a, b, c, d)):
                gradient[np.uint64(first + index)] = total(value)
            if wide:
                for index, value in enumerate((e, f, g, h)):
                    gradient[np.uint64(first + 4 + index)] = total(value)
    for unit in range(units):
        a = b = full(0, float32)
        for vector in range(batch):
            x, at = load(rows, vector * pitch + (inputs + unit) * WIDTH), vector * error_pitch + units * WIDTH
            a, b = fma(x, load(errors, at), a), fma(x, load(errors, at + WIDTH), b)
        gradient[units * inputs + 2 * unit], gradient[units * inputs + 2 * unit + 1] = total(a), total(b)


@kernel
def _descend(
    network: Network, examples: Array, centres: Array, gains: Array, order: Array,
    rows: Array, errors: Array, moments: Array,
) -> None:  # fmt: skip
    """Adam, on batches order[step] of examples; an example is its inputs, its miss and its scale."""
    inputs, units, weights = network.inputs, network.units, network.weights
    steps, batch = order.shape
    gradient, mean, square = moments[0], moments[1], moments[2]
    for step in range(steps):
        for vector in range(batch):
            source, at = order[step, vector] * (inputs + 2) * WIDTH, vector * (inputs + units) * WIDTH
            for row in range(inputs):
                store(rows, at + row * WIDTH, (load(examples, source + row * WIDTH) - centres[row]) * gains[row])
        for vector in range(batch):
            source, at = order[step, vector] * (inputs + 2) * WIDTH, vector * (inputs + units) * WIDTH
            shift, spread = run(network, rows, at, True)
            miss = load(examples, source + inputs * WIDTH)
            scale = load(examples, source + (inputs + 1) * WIDTH)
            by_shift, by_spread = _gradients(shift, spread, miss, scale)
            out = vector * (units + 2) * WIDTH
            store(errors, out + units * WIDTH, by_shift)
            store(errors, out + (units + 1) * WIDTH, by_spread)
            for unit in range(units):
                w = units * inputs + 2 * unit
                error = fma(by_shift, weights[w], by_spread * weights[w + 1])
                store(
                    errors,
                    out + unit * WIDTH,
                    where(load(rows, at + (inputs + unit) * WIDTH) != 0, error, 0) if unit > 1 else error,
                )
        _add_weight_gradients(network, rows, errors, batch, gradient)
        stride = _RATE * min(1.0, 1.5 * (1 - step / steps), (step + 1) / 4)
        memory = max(0.03, 1 / (step + 1))
        for w in range(0, weights.size, WIDTH):
            slope = load(gradient, w)
            store(mean, w, fma(slope - load(mean, w), 0.2, load(mean, w)))
            store(square, w, fma(slope * slope + 1e-6 - load(square, w), memory, load(square, w)))
            store(weights, w, load(weights, w) - load(mean, w) * stride / root(load(square, w)))


@kernel
def _judge(network: Network, examples: Array) -> float:
    octaves = before = after = cells = full(0, float32)
    for example in examples:
        shift, spread = run(network, example, 0, False)
        miss, unit = load(example, network.inputs * WIDTH), load(example, (network.inputs + 1) * WIDTH)
        usual, refined = unit + 0.1, fma(unit, rough_exp2(lesser(greater(spread, -8), 8)), 0.1)
        octaves += where(unit > 0, rough_log2(usual / refined), 0)
        before += where(unit > 0, lesser((magnitude(miss) + 0.1) / usual, 8), 0)
        after += where(unit > 0, lesser((magnitude(miss - unit * shift) + 0.1) / refined, 8), 0)
        cells += convert(unit > 0, float32)
    return total(octaves) / total(cells) + math.log2(total(before) / total(after))


def saving(network: Network, examples: Array) -> float:
    """Return about the bits that the network saves on each cell, taking misses to be Laplacian."""
    some = np.ascontiguousarray(examples[:: 1 + len(examples) // 256])
    return _judge(network, some.reshape(len(some), -1))


def to_bytes(network: Network) -> bytes:
    return wire.sized(golomb.encode((network.weights * _GRAIN).astype(int32)))


def from_bytes(reader: wire.Reader, inputs: int, units: int) -> Network:
    multiples = golomb.decode(reader.sized(), weight_count(inputs, units))
    return Network(inputs, units, multiples.astype(float32) / float32(_GRAIN))


def _on_grid(weights: Array) -> Array:
    return np.rint(np.nan_to_num(weights).clip(-1000, 1000) * _GRAIN) / _GRAIN


def train(examples: Array, units: int, vectors: int) -> Network:
    """Train on `vectors` draws from examples[vector, row, lane], whose rows are the inputs, the miss and its unit."""
    inputs, batch, random = examples.shape[1] - 2, _BATCH, np.random.default_rng(0)
    some = examples[:: max(1, len(examples) // 128)]
    used = some.transpose(1, 0, 2)[:inputs, some[:, -1] > 0]
    centres, gains = used.mean(axis=1), 1 / (used.std(axis=1) + float32(0.1))
    centres[0], gains[0] = 0, 1

    weights = np.zeros(padded(weight_count(inputs, units)), float32)
    weights[: inputs * units] = random.standard_normal(inputs * units) * (_FIRST_SPREAD / inputs**0.5)
    hidden = weights[: inputs * units].reshape(-1, inputs, GROUP)
    hidden[0, :, :2], weights[inputs * units : inputs * units + 4] = 0, (_FIRST_GAIN, 0, 0, _FIRST_GAIN)
    order = random.permutation(max(1, vectors // batch) * batch).reshape(-1, batch) % len(examples)
    rows = aligned(batch * (inputs + units) * WIDTH, float32)
    errors = aligned(batch * (units + 2) * WIDTH, float32)
    moments = np.zeros((3, weights.size), float32)
    _descend(Network(inputs, units, weights), examples.reshape(-1), centres, gains, order, rows, errors, moments)

    # Training saw standardised inputs; move that into the weights.
    hidden[:] = _on_grid(hidden * gains[:, None])
    hidden[:, 0] -= centres @ hidden
    return Network(inputs, units, _on_grid(weights[: weight_count(inputs, units)]))
