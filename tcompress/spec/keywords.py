"""The keywords that the public functions share, each declared once with its type and its meaning.

A function takes a set of them as `**keywords: Unpack[...]`, which editors and type checkers read.
`shows_keywords` spells the same set out for `help()`.
"""

import difflib
import functools
import inspect
import operator
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Generic, Literal, NamedTuple, Never, TypeVar, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import TypedDict

from tcompress.errors import InputError
from tcompress.spec.options import Effort, Method
from tcompress.spec.tiers import NOT_KEPT

Function = TypeVar("Function", bound=Callable[..., Any])
# What a keyword may be beside one value: nothing for an array, and for a whole file a value for each name.
ByName = TypeVar("ByName")
Names = TypeVar("Names")
Limits = TypeVar("Limits")  # what `abs_error` may be beside a number
IN_NO_FILTER = "cannot be kept in filtered HDF5, netCDF or zarr, whose chunks others may rewrite; write a .tcz file"
KeepZeros = bool | Literal["auto"]


class Doc(NamedTuple):
    """What a keyword means, and what it is when it is left out."""

    text: str
    default: Any = None


class GridBoundKeywords(TypedDict, Generic[ByName, Names, Limits], total=False):
    """The bounds that need no statistic of the data."""

    abs_error: Annotated[float | Limits | ByName | None, Doc("Every value is within this of its original.")]
    pointwise_rel_error: Annotated[
        float | ByName | None, Doc("Every value is within this fraction of its own magnitude.")
    ]
    floor: Annotated[float | ByName | None, Doc("Under a pointwise bound, smaller magnitudes count as this.")]
    lossless: Annotated[bool | Names, Doc("Every bit comes back.", False)]


class BoundKeywords(GridBoundKeywords[ByName, Names, Limits], total=False):
    range_error: Annotated[
        float | ByName | None, Doc("Every value is within this fraction of its variable's max - min.")
    ]
    range_per: Annotated[int | str | ByName | None, Doc("Take the range of each level along this axis or dimension.")]
    rms_error: Annotated[float | ByName | None, Doc("The root-mean-square error is at most this.")]
    psnr: Annotated[float | ByName | None, Doc("20 log10(range / rms error) is at least this.")]
    l2_error: Annotated[float | ByName | None, Doc("The error's norm is at most this fraction of the variable's.")]


class ModelKeywords(TypedDict, total=False):
    effort: Annotated[
        Effort,
        Doc('How much time to spend on a small size. A small whole file gets "best" unless this is named.', "default"),
    ]
    method: Annotated[Method, Doc("The one model to use, where the encoder is not to choose.", "auto")]


class FillKeywords(TypedDict, Generic[ByName], total=False):
    fill_value: Annotated[
        float | Sequence[float] | ByName | None, Doc("A value that marks missing cells. It comes back exactly.")
    ]


class FilterKeywords(GridBoundKeywords[Never, Never, Never], ModelKeywords, FillKeywords[Never], total=False):
    """What a filter takes, which sees one chunk at a time."""


class ValueKeywords(BoundKeywords[ByName, Names, Limits], ModelKeywords, FillKeywords[ByName], total=False):
    keep_zeros: Annotated[
        KeepZeros | ByName | None,
        Doc(
            'Whether zeros stay exact; "auto" keeps them if they are 1% of the values. Unless this is False, so does '
            'any other value that 1% of the cells have. The default is "auto" for a whole file, and else False.'
        ),
    ]


class ConditionKeywords(TypedDict, Generic[ByName], total=False):
    thresholds: Annotated[
        float | Sequence[float] | ByName | None,
        Doc("No value changes its side of any of these, so contours and counts stay exact."),
    ]
    derived: Annotated[
        Mapping[str, float] | None,
        Doc('Expressions, each with the most that it may be off at any point, as in {"x**2": 0.1}.'),
    ]


class ArrayKeywords(ValueKeywords[Never, Never, np.ndarray], ConditionKeywords[Never], total=False):
    """What is said of the values of one array."""


class StorageKeywords(TypedDict, total=False):
    attrs: Annotated[
        Mapping[str, Any] | None,
        Doc(
            "Its attributes. `_FillValue`, `missing_value` and `valid_*` declare missing values. With `scale_factor` "
            "or `add_offset`, bounds are in the unpacked units."
        ),
    ]
    chunks: Annotated[Sequence[int] | None, Doc("A chunk's shape. The default is large, which compresses best.")]


class TierKeywords(TypedDict, Generic[ByName], total=False):
    tiers: Annotated[
        Sequence[float] | ByName | None,
        Doc("Multiples of the bounds, such as (100, 10), at which the values can also be read, from fewer bytes."),
    ]


class DatasetKeywords(ValueKeywords[Never, Never, Never], StorageKeywords, total=False):
    """What is said of a dataset in an HDF5 file."""


class VariableKeywords(ArrayKeywords, StorageKeywords, TierKeywords[Never], total=False):
    """What is said of a variable of a .tcz file."""

    dims: Annotated[str | Sequence[str] | None, Doc("A name for each axis.")]
    coords: Annotated[
        ArrayLike | str | Sequence[str] | None,
        Doc("The points of a mesh, which are stored once, or the names of the lossless variables that hold them."),
    ]


class FieldKeywords(
    ValueKeywords[Mapping[str, Any], Collection[str], np.ndarray | str],
    ConditionKeywords[Mapping[str, Any]],
    TierKeywords[Mapping[str, Any]],
    total=False,
):
    """What is said of the fields of a whole file."""

    coords: Annotated[
        str | Sequence[str] | None, Doc("The names of a mesh's coordinates, where the file's attributes give none.")
    ]


class Keyword(NamedTuple):
    annotation: Any
    doc: Doc


@functools.cache
def declared(keywords: Any) -> dict[str, Keyword]:
    """Return the keywords of one of the sets above, with its type arguments put in.

    >>> declared(ArrayKeywords)["rms_error"].annotation
    float | None
    """
    kind = get_origin(keywords) or keywords
    arguments = dict(zip(getattr(kind, "__parameters__", ()), get_args(keywords)))
    found: dict[str, Keyword] = {}
    for base in vars(kind).get("__orig_bases__", ()):
        if (get_origin(base) or base) not in (TypedDict, Generic):
            found |= declared(base)
    found |= {name: Keyword(*get_args(hint)) for name, hint in kind.__annotations__.items() if name not in found}
    return {name: each._replace(annotation=_filled(each.annotation, arguments)) for name, each in found.items()}


def _filled(annotation: Any, arguments: Mapping[Any, Any]) -> Any:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    filled = (arguments.get(member, member) for member in members)
    return functools.reduce(operator.or_, (member for member in filled if member is not Never))


def shows_keywords(function: Function) -> Function:
    """Put each keyword of a function's `**keywords: Unpack[...]` in its signature and its docstring."""
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    keywords = declared(get_args(rest.annotation)[0])
    named += [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=each.doc.default, annotation=each.annotation)
        for name, each in keywords.items()
    ]
    lines = (
        textwrap.fill(f"{name}: {each.doc.text}", 110, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, each in keywords.items()
    )
    function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Keyword Args:", *lines])
    return function


def check_names(given: Iterable[str], keywords: Any) -> None:
    """Refuse a name that is not in a set of keywords, and say what may have been meant."""
    known = declared(keywords)
    for name in given:
        if name == "rel_error":
            raise InputError("rel_error is ambiguous: use range_error, pointwise_rel_error or l2_error")
        if name == "tiers" and name not in known:
            raise InputError(NOT_KEPT.format("bytes in memory and the chunks of HDF5 and zarr"))
        if name in declared(ConditionKeywords) and name not in known:
            raise InputError(f"{name} {IN_NO_FILTER}")
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {near[0]}?" if near else f"the keywords are {', '.join(known)}"
            raise InputError(f"unknown argument {name}; {hint}")
