"""tiers.md, "The refining predictor"."""

import numpy as np

from .coder import Stream, short_list
from .notation import clamp, exp, f32, fma32, fma64, log
from .predictor import Predictor
from .sweeps import Context, Sweep


class Refiner(Predictor):
    def __init__(self, fields, absent, top, guides):
        self.top, self.guides, self.sweep = top, guides, Sweep(fields, ~absent)
        self.step, self.reach = fields.counts(2)
        self.read_weights(fields)
        self.second_taps = fields.count()
        self.table = (short_list(fields.sized(), 10 * (2 + 3 * self.second_taps)).reshape(10, -1) / 256).astype(f32)
        self.context = Context(fields, self.sweep)
        self.units = 8 * fields.count()
        if self.units:
            self.sight = fields.count()
            self.read_network(fields, 10 + 6 * self.sight)
        self.stream = Stream(fields, 4, signed=False)
        self.numbers, (self.moves, self.misses) = np.zeros(absent.size, np.int64), np.zeros((2, absent.size), f32)
        self.per_step, self.per_reach = f32(1 / self.step), f32(self.step / (self.reach + 1))
        base, _, _, change = self.predict(np.arange(absent.size), guides, guides)
        self.surprises = ((guides - base).astype(f32) - change) * self.per_step

    def decode(self):
        for cells in self.sweep.steps():
            lanes, guides = self.sweep.lane[cells], self.guides[cells]
            base, classes, _, change = self.predict(cells, self.numbers, guides)
            first = ((base - guides).astype(f32) + change) * self.per_step
            terms, before, after = self.terms(cells, first)
            roughness = np.minimum(fma32(log(fma32(before, self.per_reach, 0.01)), 1.2, 8).astype(int), 9)
            second = 0
            for term, weights in zip(terms, self.table[roughness].T):
                second = fma32(weights, term, second)
            second = clamp(second, -f32(self.reach / self.step), f32(self.reach / self.step))
            last, expected = second, (usual := self.context.usual(cells))
            if self.units:
                runs = np.isin(lanes // 16, lanes[usual >= 2**-6] // 16)
                outputs = self.network.run(self.inputs(cells, classes, terms, second, usual, before, after))
                last = np.where(runs, fma32(outputs[0], usual + f32(0.02), second), second)
                expected = np.where(runs, (usual + f32(0.02)) * exp(clamp(outputs[1], -8, 8)), usual)
            self.numbers[cells] = self.correct(lanes, guides, last, expected)
            self.moves[cells] = moves = (self.numbers[cells] - guides).astype(f32) * self.per_step
            self.misses[cells] = moves - first
            self.context.leave(cells, np.abs(np.rint(moves - second)), usual)
        self.stream.finish()
        return self.numbers

    def around(self, values, cells, taps, sign=1):
        places, there = self.sweep.neighbours(cells, slice(taps), sign)
        return np.where(there, values[places], 0)

    def terms(self, cells, first):
        moves, misses = (self.around(each, cells, self.second_taps) for each in (self.moves, self.misses))
        later, near = self.around(self.surprises, cells, self.second_taps, -1), min(self.second_taps, 6)
        before = sum(np.abs(misses[:near]), np.zeros(len(cells), f32)) * f32(1 / max(near, 1))
        after = sum(np.abs(later[:near]), np.abs(self.surprises[cells])) * f32(1 / (near + 1))
        return (
            [first, self.surprises[cells], *(term for tap in zip(moves, misses, later) for term in tap)],
            before,
            after,
        )

    def inputs(self, cells, classes, terms, second, usual, before, after):
        guides, level, quarter = self.guides[cells], log(usual + f32(0.03)), f32(0.25)
        a, b = 1 / (before + f32(0.15)), 1 / (after * self.per_reach + quarter) * self.per_reach
        yield np.ones(len(cells), f32)
        yield from (each * f32(0.5) for each in (level, log(before + f32(0.03)), log(after + f32(0.03))))
        yield from (second * self.per_reach, np.abs(second) * self.per_reach)
        yield log(np.maximum(fma32(guides.astype(f32), self.per_step, second), 0) + quarter) * quarter
        yield from (clamp((terms[0] - second) * a, -4, 4), clamp(terms[1] * b, -4, 4), (classes != 0).astype(f32))
        earlier, later = (zip(*self.sweep.neighbours(cells, slice(self.sight), sign)) for sign in (1, -1))
        kept = zip(*self.sweep.neighbours(cells, self.context.kept[: self.sight]))
        for t, ((near, is_near), (far, is_far), (traced, is_traced)) in enumerate(zip(earlier, later, kept)):
            move, miss, surprise = terms[2 + 3 * t : 5 + 3 * t]
            slope = np.where(is_near, (self.guides[near] - guides).astype(f32) * self.per_step + move - second, 0)
            rise = np.where(is_far, (self.guides[far] - guides).astype(f32) * self.per_step, 0)
            yield from (clamp(slope * a * quarter, -2, 2), clamp(miss * a, -4, 4), clamp(surprise * b, -4, 4))
            yield np.where(is_traced, log(self.context.traces[traced] + f32(0.03)) - level, 0)
            yield from (clamp(rise * b * quarter, -2, 2), log(np.abs(slope) + quarter) * quarter)

    def steps_in(self, distance, offset):
        return fma64(np.maximum(distance, 0).astype(float), 1 / self.step, offset).astype(np.int64)

    def correct(self, lanes, guides, last, expected):
        step, low, high = self.step, np.maximum(guides - self.reach, 0), np.minimum(guides + self.reach, self.top)
        change = clamp(last * f32(step), (low - guides).astype(f32), (high - guides).astype(f32))
        free = clamp(guides + np.rint(change).astype(np.int64), low, high)
        tiles = max((2 * self.reach + step - step // 32) // step, 1)
        lowest = guides - (tiles - 1) * step // 2
        centre = np.where(expected >= 1, lowest + np.minimum(self.steps_in(free - lowest, 0.5), tiles - 1) * step, free)
        above, below = self.steps_in(high - centre, 0.45), self.steps_in(centre - low, 0.45)
        rest = change - (centre - guides).astype(f32)
        is_downward = np.where(np.abs(rest) * 8 > f32(step), rest < 0, below > above)
        codes = self.stream.read(lanes, np.minimum(np.minimum(above, below), 3), expected)
        jumps = map(jump, codes, np.where(is_downward, below, above), np.where(is_downward, above, below))
        return clamp(centre + np.where(is_downward, -1, 1) * np.array(list(jumps)) * step, 0, self.top)


def jump(code, ahead, behind):
    both, beyond = min(ahead, behind), code - ahead - behind
    if beyond > 0:
        return ahead + (beyond + 1) // 2 if beyond % 2 else -behind - beyond // 2
    if code <= 2 * both:
        return (code + 1) // 2 if code % 2 else -code // 2
    return code - both if ahead > behind else both - code
