"""models.md: a model's id, and the models that hold others."""

from itertools import pairwise, product

import numpy as np

from .interpolation import interpolation
from .predictor import Predictor
from .tucker import tucker


def model(fields, absent, top, step):
    """Return the numbers, in the shape of `absent`. Those of absent cells mean nothing."""
    return MODELS[fields.count()](fields, absent, top, step)


def constant(fields, absent, top, step):
    return np.full(absent.shape, fields.count())


def split(fields, absent, top, step):
    numbers = np.zeros(absent.shape, np.int64)
    edges = [[n * i // p for i in range(p + 1)] for n, p in zip(absent.shape, fields.counts(absent.ndim))]
    for block in product(*([slice(*ends) for ends in pairwise(cuts)] for cuts in edges)):
        numbers[block] = model(fields.sized(), absent[block], top, step)
    return numbers


def folded(fields, absent, top, step):
    axis, segment = fields.counts(2)
    before, length, after = absent.shape[:axis], absent.shape[axis], absent.shape[axis + 1 :]
    padding = np.ones((*before, -length % segment, *after), bool)
    padded = np.concatenate([absent, padding], axis)
    numbers = model(fields, padded.reshape(*before, -1, segment, *after), top, step)
    return numbers.reshape(padded.shape).take(range(length), axis)


def predictor(fields, absent, top, step):
    return Predictor(fields, absent, top).decode().reshape(absent.shape)


MODELS = {0: constant, 1: split, 2: folded, 3: predictor, 4: tucker, 8: interpolation}
