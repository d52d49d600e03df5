"""`tcompress fit`, and the reading of its tables."""

from tcompress.cli.fit.command import fit

__all__ = ["fit"]
