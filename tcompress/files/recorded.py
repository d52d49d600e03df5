"""Planning further encodings of a stored variable, which keep what its declaration records."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from tcompress.container.format.metadata import Declaration
from tcompress.container.read.variable import StoredVariable
from tcompress.files.plan import Plan
from tcompress.sources.joined import Seam
from tcompress.spec.bounds import Bounds
from tcompress.spec.budget import before_rounding
from tcompress.spec.keywords import ArrayKeywords, ModelKeywords, declared
from tcompress.spec.safeguards import Safeguards
from tcompress.spec.settings import Settings
from tcompress.spec.structure import Structure
from tcompress.spec.survey import Survey


def recorded_settings(
    stored: StoredVariable, bounds: Bounds, shape: tuple[int, ...], found: Structure, given: Mapping[str, Any]
) -> Settings:
    """Return the settings for values of a stored variable. Axes of no recorded meaning have the one that is `found`."""
    known = (stored.declaration.safeguards or Safeguards()).structure
    vertical, time = known.vertical_axis, known.time_axis
    structure = Structure(
        found.vertical_axis if vertical is None else vertical,
        found.time_axis if time is None else time,
        known.components or found.components,
    )
    model = {name: given[name] for name in declared(ModelKeywords) if name in given}
    keywords = cast(ArrayKeywords, model | bounds.as_dict() | {"keep_zeros": not bounds.lossless and "auto"})
    settings = Settings.of(stored.dtype, shape, keywords, stored.dims, stored.attrs, None, structure)
    return replace(settings, missing=stored.missing, packing=stored.packing, points=stored.points)


def with_recorded_piles(survey: Survey, declaration: Declaration, with_own: bool) -> Survey:
    """Make a survey call for the values that a variable has kept exact so far, and maybe for its own as well."""
    piles = {*(declaration.safeguards or Safeguards()).piles, *(survey.piles if with_own else ())}
    count, has_zeros = max(survey.count, 2), declaration.keep_zeros or (with_own and survey.has_many_zeros)
    frequent = np.array(sorted(piles), float), np.full(len(piles), count)
    return replace(survey, count=count, zeros=count * has_zeros, frequent=frequent)


def for_repacking(plan: Plan, seam: Seam | None) -> Plan:
    """Leave room in the bounds of values that get their files' own packing again when they are restored."""
    if not seam or not seam.rounding:
        return plan
    if plan.settings.bounds.conditions:
        raise plan.settings.bounds.refusal(f"for {plan.variable.name}, which each file packs with a scale of its own")
    bounds = before_rounding(plan.settings.bounds, seam.rounding, plan.survey)
    return replace(plan, settings=replace(plan.settings, bounds=bounds))


def without_promise(declaration: Declaration, **axes: None) -> Declaration:
    """Stop recording that order is kept along `time_axis`, or a tenth of each level's range along `vertical_axis`."""
    if not (guards := declaration.safeguards):
        return declaration
    return replace(declaration, safeguards=replace(guards, structure=replace(guards.structure, **axes)))
