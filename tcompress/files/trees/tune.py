"""A policy to start from, with what each bound would cost on a tree."""

import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from tcompress.container.read.display import ratio_text, size_text
from tcompress.errors import Error, InputError
from tcompress.files.keywords import WorkKeywords
from tcompress.files.trees.walk import TreeEntry, require_folder, walk
from tcompress.files.tune import LADDER, Tuning, tune_file
from tcompress.sources.output import PathLike
from tcompress.spec.keywords import check_names, shows_keywords

MOST_SERIES, MOST_FIELDS = 24, 12
USUAL_BOUND = 1e-3


@dataclass(frozen=True)
class SeriesTuning:
    """The files whose paths differ only in their numbers, judged by one of them."""

    pattern: str
    files: int
    source_bytes: int
    stored_bytes: list[int]  # of them all, at each bound of the ladder
    sample: str
    tuning: Tuning


@dataclass(frozen=True)
class TreeTuning:
    """What `tune_tree` found."""

    policy: str  # TOML, with the estimates in its comments
    ladder: list[float]
    source_bytes: int
    stored_bytes: list[int]  # of the whole tree, at each bound of the ladder
    series: list[SeriesTuning]
    notes: list[str]  # on the files that could not be read


@shows_keywords
def tune_tree(source: PathLike, *, ladder: Sequence[float] = LADDER, **keywords: Unpack[WorkKeywords]) -> TreeTuning:
    """Estimate a folder's size at several bounds, from one file of each of its largest series, and draft a policy.

    Args:
        source: The folder.
        ladder: The values of `range_error` to try.
    """
    check_names(keywords, WorkKeywords)
    root, groups, other_bytes, notes = Path(source), dict[str, list[TreeEntry]](), 0, list[str]()
    require_folder(root)
    for entry in walk(root):
        if entry.kind == "archive":
            groups.setdefault(pattern_of(entry.path), []).append(entry)
        else:
            other_bytes += entry.size
            notes += filter(None, [entry.error])
    sizes = {pattern: sum(entry.size for entry in entries) for pattern, entries in groups.items()}
    series = []
    for pattern in sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_SERIES]:
        entries = sorted(groups[pattern], key=lambda entry: entry.size)
        sample = entries[len(entries) // 2]
        try:
            tuning = tune_file(root / sample.path, ladder=ladder, **keywords)
        except (Error, OSError) as error:
            notes.append(str(error))
            continue
        stored = [round(size * sizes[pattern] / sample.size) for size in tuning.stored_bytes]
        named = pattern if len(entries) > 1 else glob.escape(sample.path)
        series.append(SeriesTuning(named, len(entries), sizes[pattern], stored, sample.path, tuning))
    if not series:
        raise InputError(notes[0] if notes else f"{root} holds no file that tcompress would compress")
    scale = sum(sizes.values()) / sum(each.source_bytes for each in series)
    totals = [round(scale * sum(rung)) + other_bytes for rung in zip(*(each.stored_bytes for each in series))]
    before = sum(sizes.values()) + other_bytes
    text = "".join(f"{line}\n" for line in policy_lines(series, before, totals))
    return TreeTuning(text, series[0].tuning.ladder, before, totals, series, notes)


def pattern_of(path: str) -> str:
    """
    >>> pattern_of("run2/atm.h0.1990-01.h5")
    'run*/atm.h0.*.h5'
    """
    stem, suffix = os.path.splitext(glob.escape(path))  # noqa: PTH122
    return re.sub(r"(?<!\.h)\d+([-_.:T]\d+)*", "*", stem) + suffix


def policy_lines(series: Sequence[SeriesTuning], before: int, totals: Sequence[int]) -> Iterator[str]:
    ladder = series[0].tuning.ladder
    rung = min(range(len(ladder)), key=lambda index: abs(ladder[index] - USUAL_BOUND))
    yield f"# A policy to start from. The tree takes {size_text(before)}. Judging by samples, it would take:"
    for bound, size in zip(ladder, totals):
        yield f"#   {size_text(size)}, ratio {ratio_text(before / size)}, with range_error = {bound:g}"
    yield f"range_error = {ladder[rung]:g}"
    yield ""
    yield "# The rules below are switched off. Their figures are the errors that the bound above gave in the samples."
    yield "# To hold a field to a bound in its own units as well, take the # off its rule, and set the figure."
    for each in series:
        after = size_text(each.stored_bytes[rung])
        yield ""
        yield f"## {each.files:,} file{'s' * (each.files > 1)}: {size_text(each.source_bytes)} to about {after}"
        yield "# [[rule]]"
        yield f"# files = {quoted(each.pattern if '/' in each.pattern else './' + each.pattern)}"
        for field in sorted(each.tuning.fields, key=lambda field: -field.raw_bytes)[:MOST_FIELDS]:
            found, units = field.rungs[rung], f" {quoted(field.units)}" if field.units else ""
            remark = f"range {field.range:.3g}{units}, ratio {ratio_text(found.ratio)}"
            yield f"# abs_error.{quoted(field.name)} = {found.max_error:.2g}  # {remark}"
        if not each.tuning.fields:
            yield "# lossless = true  # it has no fields"
        if each.files > 1:
            yield '## concat = "time"  # if they are steps in time: one archive for each folder'


def quoted(text: str) -> str:
    """Spell text as a TOML string that is safe to print. A byte that is not UTF-8 becomes the wildcard "?"."""
    escaped = json.dumps(re.sub("[\ud800-\udfff]", "?", text), ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped)
