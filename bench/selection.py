"""The choice of model, beside trying every model and keeping the smallest.

    python -m bench.selection [FOLDER_OR_FILE ...]

Without a source it takes the simulations in `datasets`. Each field is coded as one chunk, on one thread.
"""

import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import get_args

import click
import numpy as np

from bench.fields import ListOf, each_field
from bench.measure import use_one_core, value_range
from tcompress.base.arrays import Array
from tcompress.codec.lattices import choice as lattices
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.selection import candidates, grids
from tcompress.spec.options import Effort, Options
from tcompress.spec.tolerance import Tolerance

BOUNDS = ("max", "rms", "snapped")
MODELS: dict[str, Callable[[Field, Effort], Encoded]] = {
    "tucker": partial(candidates.decomposed, workers=1),
    "predict": partial(candidates.predicted, workers=1),
    "pyramid": partial(candidates.pyramidal, workers=1),
}


def on_lattice(values: Array, bound: str, error: float) -> Field | None:
    """Return what the models are given under a bound, or None if the bound is too fine for any."""
    tolerance = Tolerance(rms=error) if bound == "rms" else Tolerance(absolute=error)
    options = Options(snapped=bound == "snapped")
    placed = lattices.place(values, *lattices.span(values), values.dtype, tolerance, options)
    return placed.field if placed else None


def run(model: Callable[[Field, Effort], Encoded], field: Field, effort: Effort) -> tuple[int, float, str]:
    """Return the bytes, CPU seconds and models of an encoding. Only a second run is timed, as the first may compile."""
    model(field, effort)
    start = time.process_time()
    encoded = model(field, effort)
    return len(encoded.data), time.process_time() - start, "+".join(encoded.names)


def compare(label: str, field: Field, effort: Effort) -> tuple[float, float]:
    """Print one line. Return the choice's bytes over the smallest model's, and its time over that of all models."""
    size, seconds, chosen = run(partial(grids.encode, workers=1), field, effort)
    trials = [run(model, field, effort) for model in MODELS.values()]
    least, _, winner = min(trials)
    shares = size / least, seconds / sum(trial[1] for trial in trials)
    click.echo(f"  {label:15} chose {chosen:15} smallest {winner:15} bytes x{shares[0]:.3f}  time x{shares[1]:.2f}")
    return shares


@click.command(help=__doc__)
@click.argument("sources", nargs=-1)
@click.option("--fields", "names", type=ListOf(click.STRING), help="Only the fields with these names.")
@click.option("--errors", type=ListOf(click.FLOAT), default="1e-2,1e-3,1e-4", show_default=True, help="Of the range.")
@click.option("--effort", type=click.Choice(get_args(Effort)), default="default", show_default=True)
def main(sources: tuple[str, ...], names: list[str] | None, errors: list[float], effort: Effort) -> None:
    use_one_core()
    shares: dict[str, list[tuple[float, float]]] = {}
    for _, _, values in each_field(sources, names):
        for bound in BOUNDS:
            for error in errors:
                with np.errstate(all="ignore"):
                    if field := on_lattice(values, bound, error * value_range(values)):
                        shares.setdefault(bound, []).append(compare(f"{bound} {error:g}", field, effort))
    for bound, pairs in shares.items():
        size, seconds = map(geometric_mean, zip(*pairs))
        click.echo(f"{bound}: {size:.3f} times the bytes of trying every model, in {seconds:.2f} times the time")


if __name__ == "__main__":
    main()
