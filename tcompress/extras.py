"""The message for an optional library that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from tcompress.errors import Error


class MissingLibraryError(Error, ImportError):
    """A feature needs a library that is installed by one of the package's extras."""


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Turn a failed import into one that gives the install command."""
    try:
        yield
    except ImportError as error:
        raise MissingLibraryError(f"{error}: pip install 'tcompress[{extra}]'", name=error.name) from error
