"""A policy's keywords, cut down to what one source can take."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from tcompress.files.keywords import FileKeywords
from tcompress.files.options import BY_NAME, matching
from tcompress.files.plan import planning
from tcompress.files.policy.rules import coordinate_words
from tcompress.sources.formats.registry import is_source

RAW_KEYWORDS = ("shape", "dtype", "order", "offset")


def fitted(keywords: Mapping[str, Any], paths: Sequence[Path]) -> tuple[FileKeywords, float | None]:
    """Leave out what is meant for other files. Return the keywords of `encode_file`, and its `ratio` apart."""
    kept = {name: value for name, value in keywords.items() if name not in ("ratio", "copy")}
    if kept.keys() & RAW_KEYWORDS and is_source(paths[0]):
        kept = {name: value for name, value in kept.items() if name not in RAW_KEYWORDS}
    if kept.get("coords"):
        opening = {name: value for name, value in kept.items() if name not in (*BY_NAME, "coords", "chunks")}
        with planning(paths, cast(FileKeywords, opening | {"lossless": True})) as planner:
            if not all(matching(word, planner.variables) for word in coordinate_words(kept["coords"])):
                del kept["coords"]
    return cast(FileKeywords, kept), keywords.get("ratio")
