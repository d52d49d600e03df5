"""`tcompress fit`: a low-rank function of a table's columns, and how well it predicts."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

import click

from tcompress.cli import options, printable
from tcompress.cli.fit.table import SampleTable
from tcompress.errors import InputError

COUNT = click.IntRange(min=1)


@click.command()
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Save the model here, as .npz.")
@click.option("--target", metavar="COLUMN", help="The column to predict.  [default: the last]")
@click.option("--inputs", metavar="A,B,...", help="The columns to predict it from.  [default: the others]")
@click.option(
    "--basis",
    "bases",
    multiple=True,
    metavar="[COLUMN=]NAME[:DEGREE[:N]]",
    help="legendre (default), hermite, log-hermite, empirical (for any distribution), cosine, "
    "piecewise (N intervals) or wavelet (N levels).",
)
@click.option(
    "--format", type=click.Choice(["tt", "cp", "cp-greedy"], case_sensitive=False), default="tt", show_default=True
)
@click.option("--piecewise", is_flag=True, help="Fit one model in each region between jumps.")
@click.option("--max-rank", type=COUNT, default=16, show_default=True)
@click.option("--folds", type=click.IntRange(min=2), default=5, show_default=True, help="Cross-validation folds.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is in doubt.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@options.overwrite_option
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def fit(
    table: Path,
    output: Path | None,
    target: str | None,
    inputs: str | None,
    bases: tuple[str, ...],
    piecewise: bool,
    folds: int,
    decimal: str | None,
    overwrite: bool,
    as_json: bool,
    format: Literal["tt", "cp", "cp-greedy"],
    max_rank: int,
    seed: int,
) -> None:
    """Fit a low-rank function to a table of samples.

    TABLE is a CSV or .npz file with one sample per row. The errors are cross-validated: each
    sample is predicted by a fit that did not see it. The mean, the variance and the Sobol indices
    are for independent inputs, each distributed as its basis assumes.
    """
    from tcompress import tensors
    from tcompress.cli import show
    from tcompress.sources.output import new_file

    source = SampleTable(table)
    if source.note:
        click.echo(source.note, err=True)
    names = _columns(source, inputs, target)
    numbers = source.numbers(names, decimal)
    points, values = numbers[:, :-1], numbers[:, -1]
    options: dict[str, Any] = {
        "format": format,
        "bases": _bases(source, bases, names[:-1]),
        "max_rank": max_rank,
        "seed": seed,
    }
    with new_file(output, overwrite, [table]) if output else nullcontext() as draft:
        predicted = tensors.cross_validate(points, values, folds, piecewise=piecewise, **options)
        model = (
            tensors.fit_piecewise(points, values, **options) if piecewise else tensors.fit(points, values, **options)
        )
        if draft:
            model.save(draft)
    results = {
        "target": names[-1],
        "inputs": names[:-1],
        "samples": len(values),
        "ranks": model.ranks,
        "folds": folds,
        "l2_error": tensors.relative_error(predicted, values),
        "unexplained": tensors.relative_error(predicted - values.mean(), values - values.mean()) ** 2,
        "max_error": float(abs(predicted - values).max()),
    }
    if isinstance(model, tensors.Model):
        from tcompress.cli.fit.assumptions import doubts

        sobol = {kind: dict(zip(names, shares.tolist())) for kind, shares in model.sobol()._asdict().items()}
        results |= {"mean": model.mean(), "variance": model.variance(), "sobol": sobol}
        for doubt in doubts(names[:-1], points, model.bases):
            click.echo(printable(doubt), err=True)
    if as_json:
        show.print_json(results)
    else:
        show.say(_summary(results))
    if not as_json and results.get("variance"):
        rows = [[name, *(f"{shares[name]:.4f}" for shares in sobol.values())] for name in names[:-1]]
        show.say("")
        show.print_table(["Sobol indices", ">first order", ">total"], rows, most=None)


def _columns(table: SampleTable, inputs: str | None, target: str | None) -> list[str]:
    """Return the names of the inputs, and then that of the target."""
    numeric = [name for name in table.names if not table.holds_only_text(name)]
    if len(numeric) < 2:
        raise InputError(f"{table.path} needs a column of values and at least one of inputs")
    if not inputs and (text := [name for name in table.names if name not in numeric]):
        click.echo(printable(f"Left out, as text: {', '.join(text)}"), err=True)
    chosen = [table.find(name) for name in inputs.split(",")] if inputs else []
    output = table.find(target) if target else numeric[-1]
    if output in chosen:
        raise InputError(f"{output!r} is both an input and the target; name another with --target")
    return [*(chosen or (name for name in numeric if name != output)), output]


def _bases(table: SampleTable, options: tuple[str, ...], inputs: list[str]) -> list[str]:
    given = {}
    for option in options:
        column, _, basis = option.rpartition("=")
        if column and (column := table.find(column)) not in inputs:
            raise InputError(f"--basis {option}: {column!r} is not an input")
        given[column] = basis
    return [given.get(name, given.get("", "legendre")) for name in inputs]


def _summary(results: dict[str, Any]) -> str:
    lines = [
        "{target} as a function of {names}, from {samples} samples",
        "ranks           {ranks}",
        "relative error  {l2_error:.3g} ({folds}-fold cross-validation)",
        "unexplained     {unexplained:.3g} of the variance",
        "largest error   {max_error:.3g}",
    ]
    if "mean" in results:
        lines += ["mean            {mean:.6g}", "variance        {variance:.6g}"]
    return "\n".join(lines).format(names=", ".join(results["inputs"]), **results)
