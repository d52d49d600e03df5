"""How kernels are compiled: lazily, once, without the GIL, and without fast-math."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return numba.njit(nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, as a part of each caller."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(error_model="numpy", **options)(function)
