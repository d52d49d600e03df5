"""The message for a library that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Turn a failed import into one that gives the install command."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{error}: pip install 'tcompress[{extra}]'", name=error.name) from error
