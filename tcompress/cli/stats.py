"""`tcompress stats`"""

from functools import partial
from pathlib import Path

import click
import numpy as np

from tcompress.cli import options, show
from tcompress.cli.decode import fill_value_option, slice_option
from tcompress.files.decoding.selection import FillValues
from tcompress.files.decoding.subsets import Picks
from tcompress.files.labels.picking import Labels
from tcompress.files.stats import FIGURES, Statistics, file_statistics

_listed = partial(click.option, multiple=True, callback=options.parsed(options.split_names))


@click.command()
@click.argument("path", type=options.PATH)
@_listed("--var", "variables", metavar="VAR", help="Only this variable. [default: the fields]")
@slice_option
@options.sel_option
@click.option("--per", metavar="DIM", help="Give a row for each index of this dimension.")
@_listed("--weight", "weights", metavar="VAR", help="Weight by this variable, such as a cell area, or by cos(VAR).")
@_listed(
    "--show",
    "figures",
    default=["min,max,mean,std"],
    show_default=True,
    metavar="FIGURES",
    help=f"Of {', '.join(FIGURES)}.",
)
@fill_value_option
@options.tier_option
@options.work_options
@options.json_option
def stats(
    path: Path,
    variables: list[str] | None,
    slices: Picks | None,
    sel: Labels | None,
    per: str | None,
    weights: list[str] | None,
    figures: list[str],
    fill_value: FillValues,
    tier: int | None,
    workers: int | None,
    memory: int,
    as_json: bool,
) -> None:
    """Compute statistics of a .tcz file's variables, without writing or holding their values."""
    figures = [name.lower() for name in figures]
    with show.warnings_as_notes():
        results = file_statistics(
            path,
            figures=figures,
            variables=variables,
            slices=slices,
            sel=sel,
            per=per and options.axis(per),
            weights=weights,
            fill_value=fill_value,
            tier=tier,
            workers=workers,
            memory=memory,
        )
    if as_json:
        show.print_json({"variables": results})
        return
    headings = ["variable", *[f">{per}"] * bool(per), *(f">{name}" for name in figures), "units"]
    show.print_table(headings, [row for each in results for row in _rows(each, figures)], None)


def _rows(result: Statistics, figures: list[str]) -> list[list[str]]:
    columns = [[f"{value:.6g}" for value in np.ravel(result.figures[name])] for name in figures]
    if result.indices is not None:
        columns.insert(0, list(map(str, result.indices)))
    return [[result.name, *cells, result.units] for cells in zip(*columns)]
