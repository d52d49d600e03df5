"""Tables, JSON and progress bars."""

import dataclasses
import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from tcompress.cli import printable
from tcompress.container.read.display import ratio_text, shape_text, size_text
from tcompress.files.encode import FilePlan, VariablePlan
from tcompress.files.summary import FileSummary, VariableSummary
from tcompress.files.verify import VariableCheck
from tcompress.files.work import Progress
from tcompress.reductions.statistics import MarkerWarning
from tcompress.sources.model import listing

MOST_ROWS = 100
MOST_NAMES = 40
Tiered = TypeVar("Tiered", VariableSummary, VariableCheck)


def say(text: str) -> None:
    click.echo(printable(text))


def plain(value: Any) -> Any:
    """Reduce a result to what strict JSON can hold, which is no NaN or infinity."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(result: Any) -> None:
    click.echo(json.dumps(plain(result), indent=2))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], most: int | None = MOST_ROWS) -> None:
    """Print rows of text. A heading that starts with ">" aligns its column to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading.lstrip(">"), justify="right" if heading[0] == ">" else "left", overflow="fold")
    for row in rows[:most]:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 1000)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
    if most is not None and len(rows) > most:
        say(f"... and {len(rows) - most:,} more; --json lists them all")


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """Yield what a job reports to; there is a bar only on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = *progress.Progress.get_default_columns(), progress.TransferSpeedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("open", total=None)

        def report(stage: str, done: int, total: int) -> None:
            (bar.update if done else bar.reset)(task, description=stage, completed=done, total=total)

        yield report


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Print each warning of a job that succeeds once, on the standard error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MarkerWarning)
        yield
    for message in dict.fromkeys(str(each.message) for each in caught):
        click.echo(printable(f"note: {message}"), err=True)


def bounds_text(bounds: Mapping[str, Any]) -> str:
    """Expressions are long, so `print_derived` lists them."""
    bounds = dict(bounds) | {"derived": True} if "derived" in bounds else dict(bounds)
    if source := bounds.pop("limits", None):
        bounds["abs_error"] = f"{source} (up to {bounds['abs_error']:g})"
    if "thresholds" in bounds:
        bounds["thresholds"] = listing([f"{each:g}" for each in bounds["thresholds"]], 4).replace(",", "")
    words = (
        name.removesuffix("_error").replace("_", " ")
        + ("" if value is True else f" {value:g}" if isinstance(value, float) else f" {value}")
        for name, value in bounds.items()
    )
    return ", ".join(words)


def print_derived(variables: Iterable[VariableSummary | VariablePlan]) -> None:
    limits = (pair for variable in variables for pair in variable.bounds.get("derived", {}).items())
    for text, limit in dict.fromkeys(limits):
        say(f"derived: {' '.join(text.split())} <= {limit:g}")


def kept_text(variable: VariableSummary | VariablePlan) -> str:
    values = [f"{value:g}" for value in (*variable.sentinels, *variable.piles)]
    return listing(["order"] * variable.ordered + ["zeros"] * variable.keep_zeros + values, 5)


def print_groups(title: str, reasons: Iterable[tuple[str, str]]) -> None:
    """List names under their reasons."""
    groups: dict[str, list[str]] = {}
    for name, reason in reasons:
        groups.setdefault(reason, []).append(name)
    for reason, names in groups.items():
        say(f"{title} ({reason}): {listing(names, MOST_NAMES)}")


def error_text(variable: VariableSummary, error: float) -> str:
    return "" if math.isnan(error) or (variable.exact and not variable.earlier_error) else f"{error:.3g}"


def earlier_text(error: float) -> str:
    return "by an unknown error" if math.isnan(error) else "the errors shown include the source's"


def variable_row(variable: VariableSummary, with_shape: bool) -> list[str]:
    return [
        variable.name,
        *([f"{variable.dtype} {shape_text(variable.dims, variable.shape)}"] if with_shape else []),
        size_text(variable.stored_bytes),
        ratio_text(variable.ratio),
        f"exact ({variable.exact})" if variable.exact else bounds_text(variable.bounds) or "unknown",
        *(error_text(variable, error) for error in (variable.max_error, variable.mean_error)),
        "" if variable.exact else ", ".join(variable.models),
        kept_text(variable),
    ]


def by_tier(variable: Tiered) -> list[Tiered]:
    """Return the summary or the check of each of a variable's tiers, named for a table."""
    tiers = (dataclasses.replace(tier, name=f"{tier.name}, tier {n}") for n, tier in enumerate(variable.tiers))
    return list(tiers) or [variable]


def print_summary(summary: FileSummary, every: bool = False) -> None:
    """Print a row for each lossy variable or, with `every`, for each variable."""
    shown = [variable for variable in summary.variables if every or not variable.exact or variable.earlier_error]
    if shown:
        headings = ["variable", *["shape"] * every, ">size", ">ratio", "bound", ">max error", ">bias"]
        headings += ["models", "kept exact"]
        print_table(headings, [variable_row(row, every) for variable in shown for row in by_tier(variable)])
    print_derived(summary.variables)
    if not every:
        print_groups("exact", ((each.name, each.exact) for each in summary.variables if each.exact))
    earlier = ((each.name, earlier_text(each.earlier_error)) for each in summary.variables if each.earlier_error)
    print_groups("lossy already", earlier)
    print_groups("carried untouched", summary.carried.items())
    for variable in summary.variables:
        if variable.lacking:
            say(f"needs a newer tcompress: {variable.name} ({', '.join(variable.lacking)})")
        if variable.lost:
            say(f"lost: {variable.name} {', '.join(variable.lost)}")
    for note in summary.notes:
        say(f"note: {note}")
    line = f"{summary.path}: {size_text(summary.stored_bytes)}, ratio {ratio_text(summary.ratio)}"
    line += f" to {size_text(summary.raw_bytes)} of values"
    if names := summary.source_files:
        source = names[0] if len(names) == 1 else f"{len(names):,} files joined along {summary.concat}"
        line += f"; from {source} ({summary.source_format}, {size_text(summary.source_bytes)})"
    say(line)


def print_plan(plan: FilePlan) -> None:
    rows = [
        [
            each.name,
            size_text(each.raw_bytes),
            f"{each.minimum:.6g} to {each.maximum:.6g}",
            bounds_text(each.bounds) + "".join(f", {factor:g}× in tier {n}" for n, factor in enumerate(each.tiers)),
            "" if each.max_error is None else f"{each.max_error:.3g}",
            kept_text(each),
            ", ".join(each.coords),
        ]
        for each in plan.variables
        if not each.exact
    ]
    if rows:
        print_table(["variable", ">size", "values", "bound", ">error allowed", "kept exact", "mesh"], rows)
    print_derived(plan.variables)
    print_groups("exact", ((each.name, each.exact) for each in plan.variables if each.exact))
    print_groups("carried untouched", plan.carried.items())
    for note in plan.notes:
        say(f"note: {note}")
    say(f"dry run: {plan.target} was not written")
