"""Tensor mathematics: decompositions, sketches, bases and functional fits.

The public names are listed in `__init__.pyi`, where editors and type checkers see them. Each is imported on first
use, so that the modules that the codec takes from this package load no SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
