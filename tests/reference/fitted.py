"""fitted.md."""

import json
from math import factorial

import numpy as np
from numpy.polynomial import HermiteE, Legendre


def evaluate(path, points, piece=None):
    """Return a model's values at points of shape (n, inputs). A piecewise model must be told the piece."""
    archive = np.load(path)
    header, arrays = json.loads(archive["header"].item()), [archive[f"arr_{i}"] for i in range(len(archive) - 1)]
    if header["format"] == "piecewise":
        header, arrays = header["pieces"][piece], arrays[2 + piece * points.shape[1] :]
    bases = [BASES[name](x, **arguments) for (name, arguments), x in zip(header["bases"], points.T)]
    if header["format"] == "cp":
        return np.prod([basis.T @ factor for basis, factor in zip(bases, arrays)], axis=0).sum(axis=1)
    cores = arrays[2:] if header["format"] == "field" else arrays[: len(bases)]
    vectors = np.ones((len(points), 1))
    for core, axis in reversed(list(zip(cores, header.get("order", range(len(bases)))))):
        vectors = np.einsum("aib,in,nb->na", core, bases[axis], vectors)
    return arrays[0] + np.tensordot(vectors, arrays[1], 1) if header["format"] == "field" else vectors[:, 0]


def hermite(x, mean, std, degree, log):
    z = ((np.log(x) if log else x) - mean) / std
    return np.array([HermiteE.basis(k)(z) / factorial(k) ** 0.5 for k in range(degree + 1)])


def pieces(u, degree, m):
    own = np.floor(u * m).clip(0, m - 1)
    polynomials = [Legendre.basis(k)(2 * (u * m - own) - 1) * (m * (2 * k + 1)) ** 0.5 for k in range(degree + 1)]
    return np.array([each * (own == j) for j in range(m) for each in polynomials])


def cosine(u, degree):
    return np.array([np.cos(np.pi * k * u) * (2**0.5 if k else 1) for k in range(degree + 1)])


def wavelet(u, degree, levels):
    nodes, weights = np.polynomial.legendre.leggauss(2 * degree + 2)
    nodes, weights, found = np.concatenate([nodes + 1, nodes + 3]) / 4, np.tile(weights, 2) / 4, []
    for vector in pieces(nodes, 2 * degree + 1, 1) * weights @ pieces(nodes, degree, 2).T:
        rest = vector - sum((vector @ each) * each for each in found)
        found.append(rest / np.linalg.norm(rest))
    halves = [pieces(u, degree, 2 << level).reshape(2**level, -1, len(u)) for level in range(levels)]
    return np.vstack([pieces(u, degree, 1), *(found[degree + 1 :] @ pair for level in halves for pair in level)])


def empirical(u, degree, centres, norms):
    p = [0 * u, 1 + 0 * u]
    for centre, before, norm in zip(centres, [0, *norms], norms):
        p.append(((u - centre) * p[-1] - before * p[-2]) / norm)
    return np.array(p[1:])


def on_interval(functions):
    return lambda x, low, high, **others: functions((x - low) / (high - low), **others)


BASES = {
    "Hermite": hermite,
    "Legendre": on_interval(lambda u, degree: pieces(u, degree, 1)),
    "PiecewisePolynomial": on_interval(lambda u, degree, intervals: pieces(u, degree, intervals)),
    "Cosine": on_interval(cosine),
    "Wavelet": on_interval(wavelet),
    "Empirical": on_interval(empirical),
}
