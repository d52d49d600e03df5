"""Error-bounded compression of scientific simulation data."""

from tcompress.api.arrays import decode, encode
from tcompress.api.evaluate import evaluate
from tcompress.api.reading import File, Variable, open
from tcompress.api.writing import Writer, create
from tcompress.container.streams.stream import Stream
from tcompress.container.write.recovery import recover
from tcompress.errors import CorruptError, Error, InputError
from tcompress.files.decoding.decode import decode_file
from tcompress.files.encode import encode_file
from tcompress.files.report.page import report_file
from tcompress.files.tune import tune_file
from tcompress.files.verify import verify_file
from tcompress.spec.bounds import Bounds

__all__ = [
    "Bounds",
    "CorruptError",
    "Error",
    "File",
    "InputError",
    "Stream",
    "Variable",
    "Writer",
    "create",
    "decode",
    "decode_file",
    "encode",
    "encode_file",
    "evaluate",
    "open",
    "recover",
    "report_file",
    "tune_file",
    "verify_file",
]
