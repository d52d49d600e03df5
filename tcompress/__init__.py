"""Error-bounded compression of scientific simulation data."""

from tcompress.api.arrays import create, decode, encode, open
from tcompress.api.evaluate import evaluate
from tcompress.api.files.decode import decode_file
from tcompress.api.files.encode import encode_file
from tcompress.api.files.tune import tune_file
from tcompress.api.files.verify import verify_file
from tcompress.api.report.page import report_file
from tcompress.codec.bounds import Bounds
from tcompress.container.reader import File
from tcompress.container.recovery import recover
from tcompress.container.stream import Stream
from tcompress.container.variable import Variable
from tcompress.container.writer import Writer
from tcompress.errors import CorruptError, Error, InputError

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
