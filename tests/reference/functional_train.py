"""functional-train.md."""

from math import prod

import numpy as np

from .bases import product
from .coder import short_integers
from .functional import nested
from .notation import clamp
from .tucker import corrected


def functional_train(inner_model, fields, absent, top, step, coords):
    leading, points = absent.shape[: absent.ndim - coords.ndim + 1], coords.reshape(-1, coords.shape[-1])
    sites = [fields.counts(4) for _ in range(fields.count())]
    unit, offset = fields.reals(2)
    *cores, last = read_cores(fields, sites)
    modes, weights = sites[0][2], np.ones((1, 1))
    if prod(leading) > 1:
        weights = normalised(nested(inner_model, fields, (modes, *leading)).reshape(modes, -1).T)
    v = np.ones((1, len(points)))
    for (axis, roots, _, width), core in reversed(list(zip(sites, [*map(normalised, cores), last * unit]))):
        p = polynomials(points[:, axis], roots, width)
        v = sum(product(core[:, :, b], p) * v[b] for b in range(len(v)))
    return corrected(fields, (product(weights, v) + offset).reshape(absent.shape), absent, top, fields.count())


def read_cores(fields, sites):
    changes, levels, length = short_integers(fields.sized()), short_integers(fields.sized()), 0
    for (_, _, rank, width), after in zip(sites, [*(site[2] for site in sites[1:]), 1]):
        core = np.zeros((rank, width, after))
        for a, b in np.ndindex(rank, after):
            length += next(changes)
            core[a, :length, b] = [next(levels) for _ in range(length)]
        yield core


def normalised(array):
    norms = np.sqrt(sum((array * array).reshape(-1, array.shape[-1])))
    return array / np.where(norms == 0, 1, norms)


def polynomials(coordinates, roots, width):
    def r(x):
        for _ in range(roots):
            x = np.sqrt(x)
        return x / 2

    x = sorted(each for each in coordinates if np.isfinite(each)) or [0.0]
    count, low, high = min(len(x), 1024), x[0], x[-1]
    quantiles = [x[j * (len(x) - 1) // max(count - 1, 1)] for j in range(count)]
    both = np.concatenate([quantiles, np.where(np.isnan(coordinates), low, coordinates)])
    u = (r(clamp(both, low, high)) - r(low)) / ((r(high) - r(low)) or 1)
    p, behind = [np.ones(len(u))], 0
    for k in range(width - 1):
        centre = sum((u * p[k] * p[k])[:count]) / count
        ahead = (u - centre) * p[k] - behind
        norm = np.sqrt(sum((ahead * ahead)[:count]) / count)
        behind = norm * p[k]
        p.append(ahead / norm)
    return np.array(p)[:, count:]
