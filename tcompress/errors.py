"""The exceptions that tcompress raises."""


class Error(Exception):
    """The base of every error that tcompress raises on purpose."""


class InputError(Error, ValueError):
    """An argument or an input file cannot be used; the message names the cause."""


class NewerError(InputError):
    """Stored data is intact, but needs a newer tcompress."""


class CorruptError(Error):
    """Stored data is damaged."""


class TooLargeError(Error, MemoryError):
    """The values asked for do not fit in memory."""
