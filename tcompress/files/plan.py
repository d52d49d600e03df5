"""What each variable of a file is to get, settled before any output appears."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape, grid
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.errors import InputError
from tcompress.files.inputs import Inputs, Paths, as_paths, loaded, open_inputs, raw_layout
from tcompress.files.options import AS_ASKED, NO_BOUND, FileOptions, find, option
from tcompress.files.work import Progress, Work
from tcompress.filters import sealed
from tcompress.pipeline import mesh
from tcompress.pipeline.chunking import chunk_shape
from tcompress.pipeline.recipe import Recipe
from tcompress.sources.access.tiles import Advance, Workspace, block_shape, tile_along
from tcompress.sources.conventions import Reinterpreted, missing_of, text
from tcompress.sources.conventions.interface import CATEGORY_CODES, MESH_GEOMETRY
from tcompress.sources.conventions.mesh import lies_on, mesh_coordinates
from tcompress.sources.conventions.registry import Conventions
from tcompress.sources.fields import roles
from tcompress.sources.meanings import meanings
from tcompress.sources.model import SourceVariable, listing
from tcompress.spec.attributes import disputed_limits, packing_of
from tcompress.spec.bounds import Bounds
from tcompress.spec.options import Effort, Method
from tcompress.spec.points import as_points
from tcompress.spec.structure import Structure
from tcompress.spec.survey import Survey

EXACT = Bounds(lossless=True)
# One absolute bound for a whole file may be at most this share of any field's range.
LARGEST_SHARE = 0.1
ABSOLUTE = ("abs_error", "rms_error")
RELATIVE = ("range_error", "pointwise_rel_error", "psnr", "l2_error")


@dataclass(frozen=True)
class Plan:
    """How one variable is to be stored."""

    variable: SourceVariable
    settings: dict[str, Any]  # the keywords of `Writer.write`
    exact: str = ""  # why it stays exact, if it does
    survey: Survey = field(default_factory=Survey)
    coords: tuple[str, ...] = ()
    points: Array | None = None  # the values of `coords`
    chunks: Shape = ()
    structure: Structure = field(default_factory=Structure)

    @property
    def recipe(self) -> Recipe:
        values = self.variable.values
        return Recipe.of(values.dtype, len(values.shape), self.variable.dims, **self.settings)

    @property
    def unit(self) -> float:
        """The physical size of one stored unit."""
        packing = self.settings["packing"]
        return abs(float(packing.scale)) if packing else 1.0

    @property
    def spread(self) -> float:
        """max − min, in physical units; zero for a variable that stays exact."""
        return self.survey.spread * self.unit

    def with_bounds(self, bounds: Bounds) -> "Plan":
        plan = replace(self, settings=self.settings | {"bounds": bounds})
        return replace(plan, coords=(), points=None) if bounds.lossless else plan

    def kept_exact(self, reason: str) -> "Plan":
        return replace(self.with_bounds(EXACT), exact=reason)


class Planner:
    """Decides which variables are fields, and surveys those."""

    def __init__(
        self,
        inputs: Inputs,
        work: Work,
        filtered: str | None = None,  # the family of an output that uses the HDF5 filter
        /,
        effort: Effort = "default",
        method: Method = "auto",
        coords: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        self.inputs, self.variables, self.filtered = inputs, inputs.whole.variables, filtered
        self.work, self.options = work, {"effort": effort, "method": method}
        self.asked = FileOptions.of(settings, self.variables)
        self._points: dict[tuple[str, ...], Array] = {}
        self.conventions = Conventions(inputs.whole)
        self.meanings = meanings(inputs.whole, inputs.files, inputs.seams)
        self.reasons = {
            name: roles.exact_reason(each, self.meanings[name].role) for name, each in self.variables.items()
        }
        self.coords = coords if coords is None else self._given_coords(coords)
        if filtered:
            self.coords = ()  # The filter sees one chunk, and nothing else.

    def _given_coords(self, words: Sequence[str]) -> tuple[str, ...]:
        words = words.split(",") if isinstance(words, str) else words
        names = tuple(name for word in words for name in find(word.strip(), self.variables))
        self.reasons |= dict.fromkeys(names, MESH_GEOMETRY)
        given = [self.variables[name] for name in names]
        if given and not any(lies_on(v, given) for name, v in self.variables.items() if name not in names):
            raise InputError(f"--coords: no variable's last dimensions are those of {', '.join(names)}")
        return names

    def plans(self) -> dict[str, Plan]:
        space = self.work.space()
        plans = {name: self._by_name(variable) for name, variable in self.variables.items()}
        fields = [name for name, plan in plans.items() if not plan.exact]
        advance = self.work.stage("survey", sum(self.variables[name].nbytes for name in fields))
        room = space.tile_bytes // 2
        for name in fields:
            variable = self.variables[name]
            # Small fields stay in memory while there is room, and so are inflated only once.
            fits = variable.nbytes <= space.tile_bytes // 8 and not self.work.cluster
            surveyed = self._by_values(
                replace(plans[name], variable=loaded(variable) if fits else variable), space, advance
            )
            stays = fits and variable.nbytes <= room
            room -= variable.nbytes * stays
            plans[name] = surveyed if stays else replace(surveyed, variable=variable)
        return {name: self._on_mesh(plan, plans) for name, plan in plans.items()}

    def _by_name(self, variable: SourceVariable) -> Plan:
        name, asked = variable.name, self.asked
        bounds = asked.bounds(variable)
        exact = roles.stored_reason(variable) if name in asked.named else self.reasons[name]
        exact = exact or self._unfit_for_filter(variable)
        exact = exact or (NO_BOUND if bounds is None else AS_ASKED if bounds.lossless else "")
        is_real = variable.values.dtype.kind in "iuf"
        packing = packing_of(variable.attrs) if is_real else None
        zeros_are_zeros = not exact and not (packing and packing.offset)
        low, high = disputed_limits(variable.values.dtype, variable.attrs)
        settings: dict[str, Any] = self.options | {
            "bounds": EXACT if exact else bounds,
            "missing": missing_of(variable),
            "packing": packing,
            "thresholds": (low, math.nextafter(high, math.inf)),
            "fill_value": None if exact else asked.fill_value(variable),
            "keep_zeros": zeros_are_zeros and asked.get(name, "keep_zeros", "auto"),
        }
        values, plan_chunks = variable.values, sealed.chunk_shape if self.filtered else chunk_shape
        chunks = plan_chunks(values.shape, values.dtype, settings["effort"], self.work.codec_memory)
        plan = Plan(variable, settings, exact, chunks=chunks, structure=self.meanings[name].structure)
        try:
            plan.recipe  # noqa: B018  (making it checks the settings)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        return plan

    def _unfit_for_filter(self, variable: SourceVariable) -> str:
        if self.filtered and not variable.values.shape:
            return "scalar"
        keeps_type = self.filtered and self.inputs.is_copied_to(self.filtered)
        return "stored as another type" if keeps_type and isinstance(variable.values, Reinterpreted) else ""

    def _by_values(self, plan: Plan, space: Workspace, advance: Advance) -> Plan:
        variable, recipe, cluster = plan.variable, plan.recipe, self.work.cluster
        values, grain = variable.values, variable.grain
        tile = block_shape(values, grain, space)
        if cluster:  # Each block is a task, so they are as large as memory allows.
            tile = tile_along(values, grain, None, space.cells(recipe.dtype))
            survey = cluster.survey(recipe, values, tile, lambda _, count: advance(count))
        else:
            survey = recipe.survey(values, lambda _, count: advance(count), grid(values.shape, tile))

        def scan(function: Callable[[Array], Any]) -> Iterator[Any]:
            if cluster:
                return cluster.map(function, values, tile)
            return (function(values[box.slices]) for box in grid(values.shape, tile))

        is_named, keeps_zeros = variable.name in self.asked.named, self.asked.get(variable.name, "keep_zeros", "auto")
        if not is_named and roles.holds_categories(values.dtype, recipe.missing, survey, scan):
            return plan.kept_exact(CATEGORY_CODES)
        is_unexplained = not is_named and self.meanings[variable.name].role is None
        is_stacked = variable.name in self.inputs.seams and self.inputs.seams[variable.name].stacked
        if is_unexplained and roles.has_ordered_rows(variable, is_stacked, scan):
            return plan.kept_exact("ordered like a coordinate")
        if keeps_zeros and roles.has_offset_zeros(variable, recipe.missing, survey, scan):
            return plan.kept_exact("zeros behind an offset")
        return replace(plan, survey=survey)

    def _on_mesh(self, plan: Plan, plans: Mapping[str, Plan]) -> Plan:
        if plan.exact or self.coords == ():
            return plan
        if self.coords and lies_on(plan.variable, [self.variables[name] for name in self.coords]):
            names = tuple(self.coords)
        else:
            names = mesh_coordinates(plan.variable, self.conventions.mesh_coordinates(plan.variable), self.variables)
        size = sum(self.variables[name].size for name in names)
        if not names or not all(plans[name].exact for name in names) or 8 * size > self.work.space().tile_bytes:
            return plan
        if names not in self._points:
            arrays = [np.asarray(loaded(self.variables[name]).values, float) for name in names]
            is_table = len(arrays) == 1 and arrays[0].ndim > 1
            points = arrays[0] if is_table else np.stack(arrays, axis=-1)
            self._points[names] = as_points(points, plan.variable.values.shape)
        points, values = self._points[names], plan.variable.values
        chunks = mesh.plan(values.shape, values.dtype, plan.settings["effort"], self.work.codec_memory, points)
        return replace(plan, coords=names, points=points, chunks=chunks)

    def notes(self, plans: Mapping[str, Plan]) -> list[str]:
        return self.asked.idle_notes({name: plan.exact for name, plan in plans.items()})

    def refusal(self, plans: Mapping[str, Plan]) -> str:
        """Refuse an absolute bound that would wipe out a field, unless a relative bound goes with it."""
        exposed = {
            name: plan
            for name, plan in plans.items()
            if plan.spread > 0 and all(getattr(plan.settings["bounds"], other) is None for other in RELATIVE)
        }
        checks = self._refusal_of_shared_bound, self._refusal_of_own_bound
        return next(filter(None, (check(keyword, exposed) for check in checks for keyword in ABSOLUTE)), "")

    def _refusal_of_shared_bound(self, keyword: str, plans: Mapping[str, Plan]) -> str:
        limit = self.asked.everywhere.get(keyword, 0)
        harmed = {
            name: plan.spread
            for name, plan in plans.items()
            if LARGEST_SHARE * plan.spread < limit
            and name not in self.asked.named
            and keyword not in self.asked.own.get(name, {})
        }
        if not harmed:
            return ""
        worst = min(harmed, key=harmed.__getitem__)
        listed = listing([f"{name} ({spread:.3g})" for name, spread in harmed.items()], 8)
        return (
            f"{option(keyword)} {limit:g} is more than a tenth of the range of {listed}. "
            f"Give each its own bound, as in {suggestion(keyword, plans[worst])}, or add --range-error 1e-3"
        )

    def _refusal_of_own_bound(self, keyword: str, plans: Mapping[str, Plan]) -> str:
        """A bound beyond a field's whole range was nearly always meant in other units."""
        for name, plan in plans.items():
            if (limit := self.asked.own.get(name, {}).get(keyword) or 0) > plan.spread:
                units = text(plan.variable.attrs, "units") or "in the file's own units"
                return (
                    f"{option(keyword)} {limit:g} is more than the whole range of {name}, which is "
                    f"{plan.spread:.3g} {units}. Give the bound in those units, "
                    f"as in {suggestion(keyword, plan)}, or add --range-error 1e-3"
                )
        return ""


def suggestion(keyword: str, plan: Plan) -> str:
    """Spell out a bound of about a thousandth of a field's range."""
    return f"{option(keyword)} {plan.variable.name}={10.0 ** math.floor(np.log10(plan.spread) - 3):g}"


@contextmanager
def planning(
    source: Paths,
    filtered: str | None = None,
    /,
    *,
    concat: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: Any = None,
    order: str = "C",
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
    cluster: Any = None,
    **settings: Any,
) -> Iterator[Planner]:
    """Open the source with the options of `encode_file`, and yield its planner."""
    work, paths = replace(Work.of(workers, memory, progress), cluster=cluster), as_paths(source)
    if cluster:
        paths = [path.absolute() for path in paths]
    with open_inputs(paths, concat, raw_layout(shape, dtype, order)) as inputs:
        yield Planner(inputs, work, filtered, **settings)
