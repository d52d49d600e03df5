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
from tcompress.files.derived.check import DerivedCheck
from tcompress.files.encode import EncodedFile, FilePlan, VariablePlan, encode_file
from tcompress.files.report.page import report_file
from tcompress.files.revising.thin import thin_file
from tcompress.files.summary import FileSummary, VariableSummary
from tcompress.files.trees.decode import decode_tree
from tcompress.files.trees.encode import encode_tree
from tcompress.files.trees.results import FileOutcome, TreeResult
from tcompress.files.trees.summary import summarize_tree
from tcompress.files.trees.tune import SeriesTuning, TreeTuning, tune_tree
from tcompress.files.trees.verify import verify_tree
from tcompress.files.tune import FieldTuning, Rung, Tuning, tune_file
from tcompress.files.verify import VariableCheck, Verification, verify_file
from tcompress.reductions.statistics import Factors, MarkerWarning
from tcompress.spec.bounds import Bounds
from tcompress.spec.safeguards import Safeguards

__all__ = [
    "Bounds",
    "CorruptError",
    "DerivedCheck",
    "EncodedFile",
    "Error",
    "Factors",
    "FieldTuning",
    "File",
    "FileOutcome",
    "FilePlan",
    "FileSummary",
    "InputError",
    "LostPart",
    "MarkerWarning",
    "NewerError",
    "Rung",
    "Safeguards",
    "SeriesTuning",
    "Stream",
    "Summary",
    "TreeResult",
    "TreeTuning",
    "Tuning",
    "Variable",
    "VariableCheck",
    "VariablePlan",
    "VariableSummary",
    "Verification",
    "Writer",
    "create",
    "decode",
    "decode_file",
    "decode_tree",
    "encode",
    "encode_file",
    "encode_tree",
    "evaluate",
    "open",
    "recover",
    "report_file",
    "summarize_tree",
    "thin_file",
    "tune_file",
    "tune_tree",
    "verify_file",
    "verify_tree",
]
