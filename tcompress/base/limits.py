"""The limits of the format. Writers refuse what passes them, and readers check them before allocating."""

import math

import numpy as np

from tcompress.errors import InputError

DEFAULT_MEMORY = 2**30  # in bytes, for a job that names no budget
MAX_RANK = 32
MAX_BYTES = 2**62  # of one variable, decoded
MAX_CHUNK_VALUES = 2**27
MAX_CHUNK_BYTES = 2**31  # decoded
MAX_METADATA_BYTES = 2**28  # names, attributes and the top of the index together, before compression
MAX_NESTING = 32  # of lists and dictionaries in an attribute


def check_chunk_size(shape: tuple[int, ...], dtype: np.dtype) -> None:
    size = math.prod(shape)
    if size > MAX_CHUNK_VALUES or size * dtype.itemsize > MAX_CHUNK_BYTES:
        raise InputError(
            f"chunks of shape {shape} pass the limit of {MAX_CHUNK_VALUES} values or {MAX_CHUNK_BYTES} bytes"
        )
