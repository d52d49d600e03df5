"""A policy's keywords, cut down to what one source can take."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from tcompress.errors import Error
from tcompress.files.keywords import FileKeywords
from tcompress.files.options import find, matching
from tcompress.files.plan import planning
from tcompress.files.policy.rules import Policy, coordinate_words
from tcompress.sources.formats.registry import is_source
from tcompress.sources.layout import LAYOUT_KEYWORDS
from tcompress.sources.model import SourceVariable

RAW_KEYWORDS = tuple(name for name in LAYOUT_KEYWORDS if name != "engine")
OPENING_KEYWORDS = (*LAYOUT_KEYWORDS, "concat")


def fitted(keywords: Mapping[str, Any], paths: Sequence[Path]) -> tuple[FileKeywords, float | None]:
    """Leave out what is meant for other files. Return the keywords of `encode_file`, and its `ratio` apart."""
    kept = _for_format(keywords, paths)
    if kept.get("coords") or kept.get("chunks"):
        variables, chunks = variables_of(kept, paths), kept.get("chunks") or {}
        if not all(matching(word, variables) for word in coordinate_words(kept.get("coords"))):
            del kept["coords"]
        if isinstance(chunks, Mapping):
            dims = {dim for each in variables.values() for dim in each.dims or ()}
            kept["chunks"] = {dim: length for dim, length in chunks.items() if dim in dims} or None
        elif all(len(each.values.shape) != np.size(chunks) for each in variables.values()):
            del kept["chunks"]
    return cast(FileKeywords, kept), keywords.get("ratio")


def _for_format(keywords: Mapping[str, Any], paths: Sequence[Path]) -> dict[str, Any]:
    foreign = RAW_KEYWORDS if keywords.keys() & RAW_KEYWORDS and is_source(paths[0]) else ()
    return {name: value for name, value in keywords.items() if name not in ("ratio", "copy", *foreign)}


def variables_of(keywords: Mapping[str, Any], paths: Sequence[Path]) -> dict[str, SourceVariable]:
    """Open a source as the keywords say, only to describe its variables."""
    opening = {name: value for name, value in _for_format(keywords, paths).items() if name in OPENING_KEYWORDS}
    with planning(paths, cast(FileKeywords, opening | {"lossless": True})) as planner:
        return planner.variables


def require_named_variables(
    policy: Policy, sources: Iterable[tuple[Sequence[Path], Mapping[str, Any]]], known: Iterable[Collection[str]] = ()
) -> None:
    """Refuse a name in a caller's own keywords that no source has, nor any of the `known` lists: it is mistyped."""

    def names_in(paths: Sequence[Path], keywords: Mapping[str, Any]) -> Collection[str]:
        try:
            return variables_of({name: value for name, value in keywords.items() if name != "concat"}, paths[:1])
        except (Error, OSError):  # Encoding will report it.
            return ()

    words, seen = policy.rules[-1].words, dict[str, None]()
    for names in itertools.chain(itertools.starmap(names_in, sources), known) if words else ():
        seen |= dict.fromkeys(names)
        if not (words := [word for word in words if not matching(word, names)]):
            return
    if words and seen:
        find(words[0], seen)
