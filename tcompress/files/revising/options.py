"""An append keeps the recorded settings. Options may repeat those, so that one command serves every step."""

import math
from collections.abc import Mapping
from typing import Any

from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.files.archives.members import as_source
from tcompress.files.archives.tcz import TczArchive
from tcompress.files.options import AS_ASKED, NO_BOUND, FileOptions, option
from tcompress.sources.fields.roles import SMALLEST_FIELD
from tcompress.sources.layout import LAYOUT_KEYWORDS, layout_of
from tcompress.spec.bound_kinds import KINDS, QUALIFIERS
from tcompress.spec.missing import fill_values
from tcompress.spec.thresholds import checked_thresholds
from tcompress.spec.tiers import factors_of, loosened


def check_options(keywords: Mapping[str, Any], archive: TczArchive) -> None:
    _, concat, layout = archive.joining
    if keywords.get("concat") not in (None, concat):
        raise contradiction(f"it is joined along {concat}, not {keywords['concat']}")
    if layout_of(**{name: keywords[name] for name in LAYOUT_KEYWORDS if name in keywords}) not in (None, layout):
        raise contradiction("its files were read with another shape, type, order, offset or engine")
    if keywords.get("coords") and not any(stored.coords for stored in archive.file.values()):
        raise contradiction("none of its variables lies on a mesh")
    has_bounds = any(keywords.get(name) not in (None, {}) for name in (*KINDS, *QUALIFIERS)) or keywords.get("lossless")
    variables = {name: as_source(stored) for name, stored in archive.file.items()}
    asked = FileOptions.of(keywords if has_bounds else {**keywords, "lossless": True}, variables)
    is_lossless = all(stored.bounds.lossless for stored in archive.file.values())
    for name, stored in archive.file.items():
        bounds = asked.bounds(variables[name]) if has_bounds else {}
        is_field = stored.notes.get("exact") in (AS_ASKED, NO_BOUND)
        if not stored.bounds.lossless or name in asked.named or (is_field and is_lossless):
            check_bounds(stored, bounds)
        if not stored.bounds.lossless:
            check_tiers(stored, asked.get(name, "tiers"))
            check_thresholds(stored, asked.get(name, "thresholds"))
            check_kept(stored, asked.fill_value(variables[name]), asked.get(name, "keep_zeros"))


def check_bounds(stored: StoredVariable, bounds: Mapping[str, Any]) -> None:
    for keyword, value in bounds.items():
        if getattr(stored.bounds, keyword) != value and value is not None:
            given = option(keyword) + f" {value}" * (value is not True)
            raise contradiction(f"{stored.name} has {stored.bounds}, not {given}")


def check_tiers(stored: StoredVariable, factors: tuple[float, ...] | None) -> None:
    tiers = stored.declaration.tiers
    is_small = not tiers and math.prod(stored.chunk_shape) < SMALLEST_FIELD  # when the archive was begun
    if factors is not None and not is_small and tiers != tuple(loosened(stored.bounds, each) for each in factors):
        own = ",".join(f"{each:g}" for each in factors_of(tiers, stored.bounds))
        raise contradiction(f"{stored.name} has {f'the tiers {own}' if own else 'no tiers'}")


def check_thresholds(stored: StoredVariable, given: Any) -> None:
    if given is not None and checked_thresholds(given) != stored.bounds.thresholds:
        raise contradiction(f"{stored.name} has {stored.bounds}, not --threshold {given}")


def check_kept(stored: StoredVariable, fill_value: Any, keep_zeros: Any) -> None:
    markers = () if fill_value is None else fill_values(fill_value, stored.dtype)
    if new := [value for value in markers if value not in (*stored.missing.values, *stored.sentinels)]:
        raise contradiction(f"{new[0]:g} is no missing value of {stored.name}")
    if keep_zeros is True and not stored.declaration.keep_zeros and not stored.packing:
        raise contradiction(f"the zeros of {stored.name} were not kept")


def contradiction(what: str) -> InputError:
    return InputError(f"--append keeps the archive's settings, and {what}; leave the option out")
