"""Error-bounded compression of scientific simulation data."""

from tcompress.api.arrays import decode, encode
from tcompress.api.evaluate import evaluate
from tcompress.api.reading import File, Variable, open
from tcompress.api.writing import Writer, create
from tcompress.container.format.metadata import Summary
from tcompress.container.streams.stream import Stream
from tcompress.container.write.recovery import LostPart, recover
from tcompress.errors import CorruptError, Error, InputError, NewerError
from tcompress.files.decoding.decode import decode_file
from tcompress.files.encode import encode_file
from tcompress.files.report.page import report_file
from tcompress.files.summary import FileSummary, VariableSummary
from tcompress.files.tune import FieldTuning, Rung, Tuning, tune_file
from tcompress.files.verify import VariableCheck, Verification, verify_file
from tcompress.reductions.statistics import Factors, MarkerWarning
from tcompress.spec.bounds import Bounds
from tcompress.spec.safeguards import Safeguards

__all__ = [
    "Bounds",
    "CorruptError",
    "Error",
    "Factors",
    "FieldTuning",
    "File",
    "FileSummary",
    "InputError",
    "LostPart",
    "MarkerWarning",
    "NewerError",
    "Rung",
    "Safeguards",
    "Stream",
    "Summary",
    "Tuning",
    "Variable",
    "VariableCheck",
    "VariableSummary",
    "Verification",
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
