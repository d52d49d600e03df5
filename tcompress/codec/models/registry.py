"""The models that a chunk may use. A new model is one module, and one line here.

A model's module has `parse(reader, frame) -> Decoder`, and its encoder returns an `Encoded` whose bytes
start with `tag(name)`. Modules are imported when they are first needed.
"""

import functools
import importlib
from dataclasses import replace
from typing import Any

from tcompress.codec import wire
from tcompress.codec.models.base import Decoder, Frame

# A model's number in the format is its place here.
MODULES = {
    "constant": "constant",
    "split": "split",
    "folded": "folded",
    "predict": "predictor.model",
    "tucker": "tucker.model",
    "tt": "train.model",
    "functional": "functional.model",
    "mesh": "mesh.model",
    "interpolate": "format1.interpolation",
    "pyramid": "pyramid.model",
    "refined": "refined.model",
    "refined-tucker": "refined.tucker",
    "functional-train": "functional_train.model",
}
_NAMES = list(MODULES)
_DEEPEST = 8


@functools.cache
def module(name: str) -> Any:
    return importlib.import_module(f"tcompress.codec.models.{MODULES[name]}")


def tag(name: str) -> bytes:
    return wire.counts(_NAMES.index(name))


def parse(data: wire.Buffer, frame: Frame) -> Decoder:
    """Return the decoder of any model's bytes."""
    wire.require(frame.depth < _DEEPEST, "nesting of models")
    reader = wire.Reader(data)
    name = _NAMES[reader.count(len(_NAMES) - 1, "model")]
    return module(name).parse(reader, replace(frame, depth=frame.depth + 1))
