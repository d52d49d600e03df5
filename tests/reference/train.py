"""more-models.md, "Tensor train"."""

from math import prod

import numpy as np

from .bases import product
from .notation import f64
from .tucker import corrected, read_core, read_factors


def train(fields, absent, top, step, coords):
    middle = fields.count()
    bases = [fields.counts(fields.count()) for _ in absent.shape]
    digits = [base for along in bases for base in along]
    order = fields.counts(len(digits))
    lengths, ranks = [digits[digit] for digit in order], [1, *fields.counts(len(digits) - 1), 1]
    factors = list(read_factors(fields, [fields.counts(3) for _ in order], lengths))
    sites = []
    for k, factor in enumerate(factors):
        core = read_core(fields, (ranks[k], factor.shape[1], ranks[k + 1]), f64)
        if k < len(factors) - 1:
            norms = np.sqrt(sum((core * core).reshape(-1, ranks[k + 1])))
            core = core / np.where(norms == 0, 1, norms)
        sites.append(product(factor, core, 1))
    by_digit = contract(sites, lengths).transpose(np.argsort(order))
    approximation = by_digit.reshape([prod(along) for along in bases])[tuple(map(slice, absent.shape))]
    return corrected(fields, approximation + middle, absent, top, fields.count())


def contract(sites, lengths):
    h = min(range(len(sites) + 1), key=lambda h: prod(lengths[:h]) + prod(lengths[h:]))
    left = right = np.ones((1, 1))
    for site in sites[:h]:
        left = product(left, site).reshape(-1, site.shape[2])
    for site in reversed(sites[h:]):
        right = product(site.reshape(-1, site.shape[2]), right).reshape(len(site), -1)
    return product(left, right).reshape(lengths)
