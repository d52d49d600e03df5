"""Tensor mathematics: decompositions, sketches, bases and functional fits.

Each name is imported on first use, so that the codec's share of this package loads no SciPy.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "bases": ["Cosine", "Hermite", "Legendre", "PiecewisePolynomial", "Wavelet"],
    "completion": ["complete"],
    "cp": ["Canonical", "sketched_cp"],
    "designs": ["KhatriRao", "Kronecker"],
    "fitting": ["cross_validate", "fit", "fit_piecewise", "relative_error"],
    "folding": ["Folding", "choose_axis_order", "quantized_folding"],
    "hooi": ["Tucker", "sketched_hooi"],
    "models": ["Model", "PiecewiseModel", "load"],
    "sketches": ["TensorSketch", "fast_jl", "leverage_sampling", "leverage_scores", "uniform_sampling"],
    "solver": ["least_squares"],
    "train": ["TensorTrain", "tt_round", "tt_round_randomized", "tt_svd"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
