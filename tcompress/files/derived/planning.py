"""Giving each planned variable the conditions that concern it."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.boxes import Shape, grid
from tcompress.errors import InputError
from tcompress.files.derived.names import Names
from tcompress.files.options import Layered
from tcompress.sources.access.flat import FlatArray
from tcompress.sources.access.tiles import MOST_REPEATS, Workspace, block_shape, repeats
from tcompress.sources.model import SourceVariable
from tcompress.spec.bounds import checked_expressions
from tcompress.spec.derived.binding import bind
from tcompress.spec.derived.operands import Operand
from tcompress.spec.derived.request import Request, checked_ends, limits_operand
from tcompress.spec.settings import Settings


def operand_of(variable: SourceVariable, settings: Settings | None = None) -> Operand:
    """Describe a variable that stays exact. Without `settings`, its attributes alone say what is missing."""
    values, described = variable.values, (variable.dims, variable.attrs, variable.default_fill)
    settings = settings or Settings.of(values.dtype, values.shape, {"lossless": True}, *described)
    return Operand(variable.name, values, variable.dims, settings.missing, settings.packing, grain=variable.grain)


def with_limits(settings: Settings, variable: SourceVariable, limits: Operand) -> Settings:
    """Give a variable a limit for each cell, if their shape suits it."""
    request = Request(variable.name, variable.dims, limits=limits)
    request.check(variable.values.shape, settings.dtype)
    return replace(settings, bounds=replace(settings.bounds, limits=limits.name), request=request)


def limits_of(reference: Any, near: str, variables: Mapping[str, SourceVariable], space: Workspace) -> Operand:
    """Return the limits in an array, or those that "@name" refers to, with their least and greatest value."""
    if not isinstance(reference, str):
        return limits_operand(reference)
    try:
        variable = variables[Names(variables).find(reference[1:].strip(), near)]
    except InputError as error:
        raise InputError(f"abs_error={reference}: {error}") from error
    if variable.values.dtype.kind not in "iuf":
        raise InputError(
            f"abs_error={reference}: its values are of dtype {variable.values.dtype}, and not real numbers"
        )
    operand = replace(operand_of(variable), name=f"@{variable.name}")
    tiles = map(operand.read, grid(variable.values.shape, block_shape(variable.values, variable.grain, space)))
    ends = [end.reduce(tile, None) for tile in tiles for end in (np.fmin, np.fmax)]
    return replace(operand, ends=checked_ends(np.array(ends), f"abs_error={reference}"))


def with_expressions(
    settings: Mapping[str, Settings], operands: Mapping[str, Operand], given: Any
) -> tuple[dict[str, Settings], list[str]]:
    """Return new settings for the lossy variables that some expressions use, and remarks for the user."""
    names, notes, changed = Names(settings), [], dict[str, Settings]()

    def find(near: str, word: str) -> Operand:
        return operands[names.find(word, near)]

    for text, limit in checked_expressions(given) or ():
        used = {name: names.used(text, name) for name, operand in operands.items() if operand.is_lossy}
        users = {name: own for name, own in used.items() if name in own.values()}
        if not users and not isinstance(given, Layered):  # much of a policy is meant for other files
            bind(text, partial(find, next((name for name in operands if name in names.used(text, name).values()), "")))
            notes.append(f"--derived {text} changes nothing: it uses only what stays exact anyway")
        for name, own in users.items():
            bind(text, partial(find, name))
            if odd := next((each for each in own.values() if each in used and used[each] != own), None):
                raise InputError(
                    f"derived: the names in {text!r} mean other variables for {name} than for {odd}; "
                    "write their whole paths in backquotes, as in `/group/name`"
                )
            before = changed.get(name, settings[name])
            request = before.request or Request(name, operands[name].dims)
            meanings = {**(request.operands or {}), **{word: operands[each] for word, each in own.items()}}
            request = replace(request, expressions=(*request.expressions, (text, limit)), operands=meanings)
            changed[name] = replace(before, bounds=replace(before.bounds, derived=request.expressions), request=request)
    return changed, notes


@contextmanager
def within_reach(operands: Mapping[str, Operand], chunks: Shape, space: Workspace) -> Iterator[dict[str, Operand]]:
    """Yield operands that are quick to read a chunk at a time. Those whose blocks it would cut are copied."""
    with ExitStack() as stack:
        copies: dict[str, Operand] = {}
        for operand in {each.name: each for each in operands.values()}.values():
            values, grain = operand.source, operand.grain
            tile = (*values.shape[: max(len(values.shape) - len(chunks), 0)], *chunks[-len(values.shape) :])
            if grain and repeats(values.shape, tile, grain) > MOST_REPEATS:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".tcompress-", dir=space.scratch))
                copy = FlatArray.packed(Path(folder, "values"), 0, values.shape, values.dtype)
                with copy.path.open("wb") as file:
                    file.truncate(copy.end)
                for box in grid(values.shape, block_shape(values, grain, space)):
                    copy.write(box, values[box.slices])
                copies[operand.name] = replace(operand, source=copy, grain=None)
        yield {word: copies.get(each.name, each) for word, each in operands.items()}


@contextmanager
def ready_to_encode(
    variable: SourceVariable, settings: Settings, chunks: Shape, space: Workspace
) -> Iterator[tuple[SourceVariable, Settings]]:
    """Yield a variable and its settings, with all that its expressions read within reach."""
    if not (request := settings.request) or not request.operands:
        yield variable, settings
        return
    with within_reach(request.operands, chunks, space) as operands:
        own = next(each for each in operands.values() if each.name == variable.name)
        yield (
            replace(variable, values=own.source, grain=own.grain),
            replace(settings, request=replace(request, operands=operands)),
        )
