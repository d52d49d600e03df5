"""What each variable of a file is to get, settled before any output appears."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.format.metadata import Declaration
from tcompress.errors import InputError
from tcompress.files.chunks import Chunking
from tcompress.files.inputs import Inputs, Paths, as_paths, loaded, open_inputs
from tcompress.files.keywords import FileKeywords, WorkKeywords
from tcompress.files.options import (
    AS_ASKED,
    NO_BOUND,
    FileOptions,
    conditions_in,
    find,
    refuse_conditions,
    varies_by_cell,
)
from tcompress.files.work import Work
from tcompress.pipeline import sequence
from tcompress.pipeline.executor import Threads
from tcompress.sources.access.tiles import Advance, Workspace, block_shape, tile_along
from tcompress.sources.conventions import Reinterpreted
from tcompress.sources.conventions.interface import CATEGORY_CODES, MESH_GEOMETRY
from tcompress.sources.conventions.mesh import lies_on, mesh_coordinates
from tcompress.sources.conventions.registry import Conventions
from tcompress.sources.families import blocks_of_fields
from tcompress.sources.fields import roles
from tcompress.sources.layout import LAYOUT_KEYWORDS, layout_of
from tcompress.sources.meanings import meanings
from tcompress.sources.model import SourceVariable
from tcompress.spec.bounds import Bounds
from tcompress.spec.keywords import IN_NO_FILTER, ArrayKeywords, FieldKeywords, ModelKeywords, check_names, declared
from tcompress.spec.packing import unit_of
from tcompress.spec.points import Coords, as_points
from tcompress.spec.settings import Settings
from tcompress.spec.survey import Survey, merged
from tcompress.spec.tiers import NOT_KEPT

EXACT = Bounds(lossless=True)
# A file of up to this many values gets the best effort by default: that adds less than loading the libraries takes.
FEW_VALUES = 1 << 19


@dataclass(frozen=True)
class Plan:
    """How one variable is to be stored."""

    variable: SourceVariable
    settings: Settings
    chunks: Shape
    exact: str = ""  # why it stays exact, if it does
    survey: Survey = field(default_factory=Survey)
    coords: Coords | None = None  # the variables that hold the points of its mesh
    alone: bool = False  # whether it must have chunks of its own, as a filtered dataset must
    field_survey: Survey | None = None  # of the whole field, if the variable is one of its small blocks

    @property
    def unit(self) -> float:
        """The physical size of one stored unit."""
        return unit_of(self.settings.packing)

    @property
    def spread(self) -> float:
        """max − min, in physical units, of the field; zero for a variable that stays exact."""
        return (self.field_survey or self.survey).spread * self.unit

    def declaration(self, notes: Mapping[str, Any]) -> Declaration:
        variable, settings, shape = self.variable, self.settings, tuple(map(int, self.variable.values.shape))
        plain = Declaration.of(variable.name, shape, self.chunks, settings, variable.dims, variable.attrs, self.coords)
        return replace(plain, notes=dict(notes)).settled(self.survey, settings)

    def with_bounds(self, bounds: Bounds) -> "Plan":
        if not bounds.lossless:
            return replace(self, settings=replace(self.settings, bounds=bounds))
        settings = replace(self.settings, bounds=bounds, keep_zeros=False, points=None, tiers=(), request=None)
        return replace(self, settings=settings, survey=Survey(), coords=None, field_survey=None)

    def kept_exact(self, reason: str) -> "Plan":
        return replace(self.with_bounds(EXACT), exact=reason)


class Planner:
    """Decides which variables are fields, and surveys those.

    `filtered` is the family of an output that uses the HDF5 filter.
    """

    def __init__(self, inputs: Inputs, work: Work, keywords: FieldKeywords, filtered: str | None = None) -> None:
        self.inputs, self.variables, self.filtered, self.work = inputs, inputs.whole.variables, filtered, work
        self.asked = FileOptions.of(keywords, self.variables)
        if filtered and self.asked.has_tiers:
            raise InputError(NOT_KEPT.format("the chunks of a filtered file"))
        self._derived, self._derived_notes = keywords.get("derived"), list[str]()
        if filtered and (conditions := conditions_in(keywords)):
            raise InputError(f"{conditions[0]} {IN_NO_FILTER}")
        if self.asked.has_tiers:
            refuse_conditions(keywords, "--tiers")
        self.chunking = Chunking(keywords, self.variables, bool(filtered))
        self._model = {name: value for name, value in keywords.items() if name in declared(ModelKeywords)}
        if self._model.get("effort") is None and sum(each.size for each in self.variables.values()) <= FEW_VALUES:
            self._model["effort"] = "best"
        self._points: dict[tuple[str, ...], Array] = {}
        self.conventions = Conventions(inputs.whole)
        self.meanings = meanings(inputs.whole, inputs.files, inputs.seams)
        self.reasons = {
            name: roles.exact_reason(each, self.meanings[name].role) for name, each in self.variables.items()
        }
        small = (self.variables[name] for name, reason in self.reasons.items() if reason == roles.SMALL)
        self.blocks = blocks_of_fields(small, roles.SMALLEST_FIELD)
        self.reasons |= {name: "" for names in self.blocks for name in names}
        coords = keywords.get("coords")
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
        if self._derived is not None:  # a fault in an expression is found before the long survey
            self._with_expressions({name: plan.kept_exact("not surveyed") for name, plan in plans.items()})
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
        for names in self.blocks:
            plans |= as_one_field({name: plans[name] for name in names if not plans[name].exact})
        plans |= self._with_expressions(plans) if self._derived is not None else {}
        return {name: self._on_mesh(plan, plans) for name, plan in plans.items()}

    def _with_expressions(self, plans: Mapping[str, Plan]) -> dict[str, Plan]:
        from tcompress.files.derived import planning as derived

        operands = {name: derived.operand_of(plan.variable, plan.settings) for name, plan in plans.items()}
        for name, plan in plans.items():
            if not plan.exact:
                operands[name] = operands[name].surveyed(plan.survey.extremes, plan.survey.sentinels)
        settings = {name: plan.settings for name, plan in plans.items()}
        settings, self._derived_notes = derived.with_expressions(settings, operands, self._derived)
        chunks = {
            name: self.chunking.shape(self.variables[name], each, self.work.codec_memory)
            for name, each in settings.items()
        }
        return {name: replace(plans[name], settings=each, chunks=chunks[name]) for name, each in settings.items()}

    def _by_name(self, variable: SourceVariable) -> Plan:
        name, asked = variable.name, self.asked
        bounds = asked.bounds(variable)
        exact = roles.stored_reason(variable) if name in asked.named else self.reasons[name]
        exact = exact or self._unfit_for_filter(variable)
        exact = exact or (AS_ASKED if bounds.get("lossless") else "" if bounds else NO_BOUND)
        keep_zeros = asked.get(name, "keep_zeros")
        own = {"fill_value": asked.fill_value(variable), "keep_zeros": "auto" if keep_zeros is None else keep_zeros}
        if variable.size >= roles.SMALLEST_FIELD:  # a smaller one would gain fewer bytes than its further index takes
            own["tiers"] = asked.get(name, "tiers")
        own["thresholds"], limits = asked.get(name, "thresholds"), None
        if not exact and varies_by_cell("abs_error", bounds.get("abs_error")):
            from tcompress.files.derived import planning as derived

            limits = derived.limits_of(bounds["abs_error"], name, self.variables, self.work.space())
            bounds["abs_error"] = limits.ends[1]
        keywords = cast(ArrayKeywords, self._model | ({"lossless": True} if exact else bounds | own))
        values, described = variable.values, (variable.dims, variable.attrs, variable.default_fill)
        try:
            settings = Settings.of(values.dtype, values.shape, keywords, *described, self.meanings[name].structure)
            settings = derived.with_limits(settings, variable, limits) if limits else settings
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        if self.chunking.is_series(variable, settings, self.meanings[name].structure):
            settings = replace(settings, options=replace(settings.options, series=True))
        chunks = self.chunking.shape(variable, settings, self.work.codec_memory)
        return Plan(variable, settings, chunks, exact, alone=bool(self.filtered))

    def _unfit_for_filter(self, variable: SourceVariable) -> str:
        if self.filtered and not variable.values.shape:
            return "scalar"
        keeps_type = self.filtered and self.inputs.is_copied_to(self.filtered)
        return "stored as another type" if keeps_type and isinstance(variable.values, Reinterpreted) else ""

    def _by_values(self, plan: Plan, space: Workspace, advance: Advance) -> Plan:
        variable, settings, cluster = plan.variable, plan.settings, self.work.cluster
        values, grain = variable.values, variable.grain
        # On a cluster each block is a task, so they are as large as memory allows.
        tile = (
            tile_along(values, grain, None, space.cells(values.dtype)) if cluster else block_shape(values, grain, space)
        )
        if (axis := settings.structure.time_axis) is not None and tile[axis] < 2:  # order shows only between steps
            tile = (*tile[:axis], 2, *tile[axis + 1 :])
        blocks = (cluster or Threads(1, self.work.codec_memory)).blocks(values, settings, tile)
        survey = sequence.survey(blocks, settings, lambda _, count: advance(count))

        def scan(function: Callable[[Array], Any]) -> Iterator[Any]:
            return (result for _, result in blocks.map(partial(_of_values, function)))

        is_named = variable.name in self.asked.named
        if not is_named and roles.holds_categories(values.dtype, settings.missing, survey, scan):
            return plan.kept_exact(CATEGORY_CODES)
        is_unexplained = not is_named and self.meanings[variable.name].role is None
        is_stacked = variable.name in self.inputs.seams and self.inputs.seams[variable.name].stacked
        if is_unexplained and roles.has_ordered_rows(variable, is_stacked, scan):
            return plan.kept_exact("ordered like a coordinate")
        return replace(plan, survey=with_piles_only(survey) if variable.size < roles.SMALLEST_FIELD else survey)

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
        is_table = len(names) == 1 and len(self.variables[names[0]].values.shape) > 1
        if names not in self._points:
            arrays = [np.asarray(loaded(self.variables[name]).values, float) for name in names]
            points = arrays[0] if is_table else np.stack(arrays, axis=-1)
            self._points[names] = as_points(points, plan.variable.values.shape)
        settings = replace(plan.settings, points=self._points[names])
        chunks = self.chunking.shape(plan.variable, settings, self.work.codec_memory)
        return replace(plan, settings=settings, chunks=chunks, coords=names[0] if is_table else names)

    def notes(self, plans: Mapping[str, Plan]) -> list[str]:
        notes = self.asked.idle_notes({name: plan.exact for name, plan in plans.items()})
        if self.asked.has_tiers and not any(plan.settings.tiers for plan in plans.values()):
            notes.append(
                f"no variable has tiers: they are for lossy fields of at least {roles.SMALLEST_FIELD:,} values"
            )
        return notes + self._derived_notes


def with_piles_only(survey: Survey) -> Survey:
    """Forget a small variable's other counts, which list nearly every value that it has."""
    if survey.frequent is None:
        return survey
    values, counts = survey.frequent
    are_piles = np.isin(values, survey.piles)
    return replace(survey, frequent=(values[are_piles], counts[are_piles]))


def as_one_field(blocks: Mapping[str, Plan]) -> dict[str, Plan]:
    """Let the blocks of a field keep its piles and its order, and not what one small block has by chance."""
    counts = (replace(plan.survey, levels=None, parts=None) for plan in blocks.values())
    whole = with_piles_only(merged(counts))
    shares = {"count": whole.count, "zeros": whole.zeros, "frequent": whole.frequent, "directions": whole.directions}
    return {
        name: replace(plan, survey=replace(plan.survey, **shares), field_survey=whole)  # type: ignore[arg-type]
        for name, plan in blocks.items()
    }


def _of_values(function: Callable[[Array], Any], values: Array, box: Box, workers: int) -> Any:
    return function(values)


def work_of(keywords: WorkKeywords) -> Work:
    return Work.of(keywords.get("workers"), keywords.get("memory", DEFAULT_MEMORY), keywords.get("progress"))


@contextmanager
def planning(source: Paths, keywords: FileKeywords, filtered: str | None = None) -> Iterator[Planner]:
    """Open the source, and yield its planner."""
    check_names(keywords, FileKeywords)
    work, paths = replace(work_of(keywords), cluster=keywords.get("cluster")), as_paths(source)
    if work.cluster:
        paths = [path.absolute() for path in paths]
    layout = layout_of(**{name: cast(Any, value) for name, value in keywords.items() if name in LAYOUT_KEYWORDS})
    with open_inputs(paths, keywords.get("concat"), layout) as inputs:
        yield Planner(inputs, work, keywords, filtered)
