"""models.md, "Predictor"."""

import numpy as np

from .coder import Stream, short_list
from .notation import alternate, clamp, exp, f32, fma32, log
from .sweeps import Context, Sweep


class Network:
    def __init__(self, fields, inputs, units):
        weights = (short_list(fields.sized(), (inputs + 2) * units) / 64).astype(f32)
        i, u = np.ogrid[:inputs, :units]
        self.inner = weights[(u // 8 * inputs + i) * 8 + u % 8]
        self.outer = weights[inputs * units :].reshape(units, 2)

    def run(self, inputs):
        units = outputs = 0
        for values, weights in zip(inputs, self.inner, strict=True):
            units = fma32(values, weights[:, None], units)
        units[2:] = np.maximum(units[2:], 0)
        for values, weights in zip(units, self.outer):
            outputs = fma32(values, weights[:, None], outputs)
        return outputs


class Predictor:
    def __init__(self, fields, absent, top):
        self.top = top
        self.sweep = Sweep(fields, ~absent)
        self.step = fields.count()
        self.read_weights(fields)
        self.context = Context(fields, self.sweep)
        self.units = 8 * fields.count()
        if self.units:
            self.groups = fields.counts(3)
            self.read_network(fields, 6 + sum(self.groups))
        self.stream = Stream(fields, 1 if self.step > 1 else 4, signed=self.step > 1)
        self.numbers, self.misses = np.zeros(absent.size, np.int64), np.zeros(absent.size, f32)
        self.last = np.zeros(self.sweep.lane.max() + 1, np.int64)

    def read_weights(self, fields):
        self.taps = fields.count()
        self.probes = fields.counts(fields.count())
        scales = 2.0 ** np.array(fields.counts(len(self.probes) + 1))[:, None]
        weights = short_list(fields.sized(), len(scales) * self.taps).reshape(len(scales), self.taps)
        self.weights = (weights / scales).astype(f32)

    def read_network(self, fields, inputs):
        self.network = Network(fields, inputs, self.units)

    def decode(self):
        for cells in self.sweep.steps():
            lanes = self.sweep.lane[cells]
            base, classes, d, change = self.predict(cells, self.numbers, self.last[lanes])
            usual = self.context.usual(cells)
            refined, expected = change, usual
            if self.units:
                runs = np.isin(lanes // 16, lanes[usual >= 2**-6] // 16)
                outputs = self.network.run(self.inputs(cells, base, classes, d, change, usual))
                scale = usual + f32(0.15 if self.step == 1 else 0.02)
                refined = np.where(runs, fma32(outputs[0], scale * f32(self.step), change), change)
                expected = np.where(runs, scale * exp(clamp(outputs[1], -8, 8)), usual)
            self.numbers[cells] = self.last[lanes] = self.correct(lanes, base, refined, expected)
            miss = ((self.numbers[cells] - base).astype(f32) - change) * f32(1 / self.step)
            self.misses[cells] = np.rint(miss) if self.step > 1 else miss
            self.context.leave(cells, np.abs(self.misses[cells]), usual)
        self.stream.finish()
        return self.numbers

    def predict(self, cells, numbers, base):
        places, there = self.sweep.neighbours(cells, slice(self.taps))
        for t in reversed(range(min(self.taps, len(self.sweep.shape)))):
            base = np.where(there[t], numbers[places[t]], base)
        classes = np.zeros(len(cells), int)
        for j, probe in enumerate(self.probes):
            classes[~there[probe]] = j + 1
        d = np.where(there, numbers[places] - base, 0).astype(f32)
        sums = np.zeros((2, len(cells)), f32)
        for t in range(self.taps):
            sums[t % 2] = fma32(self.weights[classes, t], d[t], sums[t % 2])
        return base, classes, d, sums[0] + sums[1]

    def inputs(self, cells, base, classes, d, change, usual):
        differences, misses, traces = self.groups
        a = sum(np.abs(d[:differences]), np.zeros(len(cells), f32))
        a = fma32(a, 1 / max(differences, 1), self.step / 4)
        level = log(usual + f32(0.03))
        yield np.ones(len(cells), f32)
        yield level * f32(0.5)
        yield log(a * f32(1 / self.step)) * f32(0.5)
        yield base.astype(f32) * f32(4 / (self.top + 1))
        yield clamp(change * (1 / a), -8, 8)
        yield (classes != 0).astype(f32)
        yield from d[:differences] * (1 / a)
        places, there = self.sweep.neighbours(cells, slice(misses))
        yield from np.where(there, clamp(self.misses[places] * (1 / (usual + f32(0.15))), -4, 4), 0)
        places, there = self.sweep.neighbours(cells, self.context.kept[:traces])
        yield from np.where(there, log(self.context.traces[places] + f32(0.03)) - level, 0)

    def correct(self, lanes, base, refined, expected):
        refined = clamp(refined, (-base).astype(f32), (self.top - base).astype(f32))
        centre, fraction = base + np.rint(refined).astype(np.int64), refined - np.rint(refined)
        if self.step > 1:
            jump = self.stream.read(lanes, np.zeros_like(lanes), expected) * self.step
        else:
            kinds = np.where(expected < 2, np.minimum((np.abs(fraction) * 8).astype(int), 3), 0)
            jump = alternate(self.stream.read(lanes, kinds, 2 * expected), fraction)
        return clamp(centre + jump, 0, self.top)
