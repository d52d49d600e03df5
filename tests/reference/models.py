"""models.md: a model's id, and the models that hold others."""

from functools import partial
from itertools import pairwise, product

import numpy as np

from .functional import functional
from .functional_train import functional_train
from .interpolation import interpolation
from .mesh import mesh
from .predictor import Predictor
from .pyramid import pyramid
from .train import train
from .tucker import tucker


def model(fields, absent, top, step, coords=None):
    """Return the numbers, in the shape of `absent`. Those of absent cells mean nothing."""
    return MODELS[fields.count()](fields, absent, top, step, coords)


def constant(fields, absent, top, step, coords):
    return np.full(absent.shape, fields.count())


def blocks(fields, shape):
    edges = [[n * i // p for i in range(p + 1)] for n, p in zip(shape, fields.counts(len(shape)))]
    return product(*([slice(*ends) for ends in pairwise(cuts)] for cuts in edges))


def split(fields, absent, top, step, coords):
    numbers = np.zeros(absent.shape, np.int64)
    for block in blocks(fields, absent.shape):
        numbers[block] = model(fields.sized(), absent[block], top, step)
    return numbers


def folded(fields, absent, top, step, coords):
    axis, segment = fields.counts(2)
    before, length, after = absent.shape[:axis], absent.shape[axis], absent.shape[axis + 1 :]
    padding = np.ones((*before, -length % segment, *after), bool)
    padded = np.concatenate([absent, padding], axis)
    numbers = model(fields, padded.reshape(*before, -1, segment, *after), top, step)
    return numbers.reshape(padded.shape).take(range(length), axis)


def predictor(fields, absent, top, step, coords):
    return Predictor(fields, absent, top).decode().reshape(absent.shape)


MODELS = [constant, split, folded, predictor, tucker, train, partial(functional, model), mesh, interpolation, pyramid]
MODELS += [None, None, partial(functional_train, model)]  # 10 and 11 occur only in tiers
