"""Reading the file of a fitted function."""

import json
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.errors import CorruptError
from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.cp import Canonical
from tcompress.tensors.decompositions.train import TensorTrain
from tcompress.tensors.fitting.bases import Basis, Cosine, Empirical, Hermite, Legendre, PiecewisePolynomial, Wavelet
from tcompress.tensors.fitting.models import FILE_VERSION, FieldModel, Model, PiecewiseModel
from tcompress.tensors.fitting.routing import Router

BASES = {kind.__name__: kind for kind in (Legendre, Hermite, Cosine, PiecewisePolynomial, Wavelet, Empirical)}


def load(path: str | PathLike[str]) -> Model | FieldModel | PiecewiseModel:
    """Read a model that `save` wrote. No code in the file is run.

    Args:
        path: The `.npz` file.
    """
    with Path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].item())
            if header["version"] != FILE_VERSION:
                raise CorruptError(f"{path} is a model of version {header['version']}: upgrade tcompress")
            arrays = [archive[f"arr_{index}"] for index in range(len(archive.files) - 1)]
            if header["format"] == "field":
                offset, modes, *cores = arrays
                return FieldModel(_bases(header), tuple(header["order"]), tuple(cores), modes, offset)
            if header["format"] != "piecewise":
                return _restore(header, arrays)
            router = Router(arrays.pop(0), arrays.pop(0))
            return PiecewiseModel(tuple(_restore(piece, arrays) for piece in header["pieces"]), router)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            LookupError,
            TypeError,
            ValueError,
            OSError,
            RuntimeError,
        ) as error:
            raise CorruptError(f"{path} is not a saved model, or is damaged: {error}") from error


def _restore(header: dict[str, Any], arrays: list[Array]) -> Model:
    bases = _bases(header)
    parts = tuple(arrays.pop(0) for _ in bases)
    return Model(bases, Canonical(parts) if header["format"] == "cp" else TensorTrain(parts))


def _bases(header: dict[str, Any]) -> tuple[Basis, ...]:
    return tuple(BASES[name](**fields) for name, fields in header["bases"])
