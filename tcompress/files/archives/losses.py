"""Following a variable's errors from a source, through a compressed file, to the decoded file."""

import math
from collections.abc import Iterable
from dataclasses import replace

from tcompress.container.format.loss import Loss
from tcompress.container.format.metadata import Record
from tcompress.container.read.variable import StoredVariable
from tcompress.files.archives.interface import Archive, ArchivedVariable
from tcompress.files.archives.origin import ON_GRID_NOTE, rounding_of, seam_of
from tcompress.files.inputs import Inputs
from tcompress.sources.formats.registry import format_named
from tcompress.sources.marks import Mark
from tcompress.spec.attributes import packing_of


def earlier_losses(inputs: Inputs) -> dict[str, Loss]:
    """Find the variables that are lossy already. Of joined files, the one with the largest error counts."""
    found: dict[str, list[Loss]] = {}
    for source in inputs.files or [inputs.whole]:
        for name, loss in format_named(source.format).losses(source).items():
            if loss and loss.is_lossy:
                found.setdefault(name, []).append(loss)
    return {name: worst_of(losses) for name, losses in found.items()}


def worst_of(losses: list[Loss]) -> Loss:
    def size(figure: float) -> float:
        return math.inf if math.isnan(figure) else abs(figure)

    figures = {key: max((getattr(each, key) for each in losses), key=size) for key in ("rms_error", "mean_error")}
    return replace(max(losses, key=lambda loss: size(loss.max_error)), **figures)


def loss_of(variable: StoredVariable) -> Loss:
    """Return the errors of a .tcz file's variable, with those that its source had, and that packing it again adds."""
    loss = stored_loss(variable)
    if variable.bounds.lossless or not rounding_of(variable.notes) or not variable.size:
        return loss
    seam, entries = seam_of(variable.notes, len(variable.notes["seam"][3:])), []
    assert seam is not None
    for entry in variable.entries():
        files = (file for file, _, _ in seam.parts(entry.box) if file >= variable.notes.get(ON_GRID_NOTE, 0))
        rounding = max((seam.conversions[file].rounding for file in files), default=0.0)
        largest, rms = (error + min(error, rounding) for error in (entry.max_error, entry.rms_error))
        entries.append(entry._replace(max_error=largest, rms_error=rms))
    own = Loss.of(Record(0, variable.declaration, entries).summary)
    return own.after(Loss.before(variable.notes, variable.attrs))


def stored_loss(variable: StoredVariable) -> Loss:
    """Return the errors of the values as they are decoded."""
    own = Loss.of(variable.summary)
    if variable.packing is None and (packing := packing_of(variable.attrs)):
        own = own.scaled(float(packing.scale))
    return own.after(Loss.before(variable.notes, variable.attrs))


def marks_of(archive: Archive, names: Iterable[str]) -> dict[str, Mark]:
    """Return the marks of the lossy ones among the named variables."""
    variables, losses = archive.variables, {name: archive.loss(name) for name in names}
    return {name: mark_for(variables[name], loss) for name, loss in losses.items() if loss.is_lossy}


def mark_for(variable: ArchivedVariable, loss: Loss) -> Mark:
    return Mark(loss, _relative_error(variable, loss))


def _relative_error(variable: ArchivedVariable, loss: Loss) -> float:
    """Return a limit on each value's error, as a share of its own magnitude."""
    summary, limits = variable.summary, [math.inf]
    if (bounds := loss.bounds) and bounds.pointwise_rel_error and not bounds.floor and not loss.earlier_error:
        limits.append(bounds.pointwise_rel_error)
    if not packing_of(variable.attrs) and (smallest := max(summary.minimum, -summary.maximum) - loss.max_error) > 0:
        limits.append(loss.max_error / smallest)
    return min(limits)
