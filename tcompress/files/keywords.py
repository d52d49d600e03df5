"""The keywords that the functions on whole files share."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from numpy.typing import DTypeLike
from typing_extensions import TypedDict

from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.files.work import Progress
from tcompress.pipeline.executor import Executor
from tcompress.spec.keywords import Doc, FieldKeywords


class WorkKeywords(TypedDict, total=False):
    workers: Annotated[int | None, Doc("Threads; by default one for each core. The bytes do not depend on it.")]
    memory: Annotated[int, Doc("About how many bytes to use.", DEFAULT_MEMORY)]
    progress: Annotated[Progress | None, Doc("Called with a stage's name, its bytes done, and its bytes in all.")]


class EncodingKeywords(FieldKeywords, WorkKeywords, total=False):
    """How some variables are to be encoded, wherever they come from."""

    chunks: Annotated[
        Mapping[str, int] | Sequence[int] | None,
        Doc("A chunk's length along some dimensions, by their names, or along each axis of the fields of that rank."),
    ]


class FileKeywords(EncodingKeywords, total=False):
    concat: Annotated[str | None, Doc("The dimension along which to join several sources, in natural order.")]
    shape: Annotated[Sequence[int] | None, Doc("The shape of a raw file's array.")]
    dtype: Annotated[DTypeLike | None, Doc("The type of a raw file's values, with their byte order.")]
    order: Annotated[Literal["C", "F"], Doc('"F" if the first axis of a raw file runs fastest.', "C")]
    offset: Annotated[int, Doc("How many bytes of header come first in a raw file.", 0)]
    engine: Annotated[str | None, Doc("Read the source with this xarray backend. It then decodes to netCDF.")]
    cluster: Annotated[
        Executor | None, Doc("A `tcompress.plugins.dask.Cluster`, whose workers see the source under the same path.")
    ]
