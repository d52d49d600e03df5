"""Telling a zarr store from any other folder."""

from pathlib import Path

NODE_FILES = ("zarr.json", ".zarray", ".zgroup")


def is_store(path: Path) -> bool:
    """Tell whether a folder is the root of a zarr group or array."""
    return any((path / name).is_file() for name in NODE_FILES)
