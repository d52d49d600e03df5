"""Fields to compress: small simulations, made on first use, and loaders for files on disk."""

from datasets.cache import simulated
from datasets.loaders import find_fields, load
from datasets.simulations import SIMULATIONS

__all__ = ["SIMULATIONS", "find_fields", "load", "simulated"]
