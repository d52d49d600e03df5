"""Showing the work on a folder."""

from collections.abc import Callable
from typing import Any

import click

from tcompress.cli import printable, show
from tcompress.files.trees.results import FileOutcome, TreeResult


def run_on_tree(job: Callable[..., TreeResult], as_json: bool, dry_run: bool = False) -> None:
    """Run a job that takes `progress` and `report`, print its totals, and exit with 1 if a file failed."""

    def report(outcome: FileOutcome) -> None:
        print_failure(outcome)
        if outcome.plan and not as_json:
            show.say(f"\n{', '.join(outcome.sources)}:")
            show.print_plan(outcome.plan)

    with show.progress_bar() as progress:
        result = job(progress=progress, report=report)
    finish(result, as_json, dry_run)


def print_failure(outcome: FileOutcome) -> None:
    if outcome.status == "failed":
        name = outcome.sources[0] if len(outcome.sources) == 1 else outcome.stored
        click.echo(printable(f"FAILED: {name}: {outcome.error}"), err=True)


def finish(result: TreeResult, as_json: bool, dry_run: bool = False) -> None:
    if as_json:
        show.print_json(result)
    else:
        print_notes(result)
        counts = ", ".join(f"{count:,} {word}" for word, count in result.counts.items()) or "no files"
        if dry_run:
            show.say(f"dry run: {result.path} would have {counts}; nothing was changed")
        else:
            sizes = f"; {show.size_text(result.source_bytes)} in {show.size_text(result.stored_bytes)}"
            sizes += f", ratio {show.ratio_text(result.ratio)}"
            show.say(f"{result.path}: {counts}{sizes if result.stored_bytes and result.source_bytes else ''}")
    if not result:
        raise click.exceptions.Exit(1)


def print_notes(result: TreeResult) -> None:
    """Print each note once, with the first file that it is about."""
    about: dict[str, list[str]] = {}
    for outcome in result.files:
        for note in outcome.notes:
            about.setdefault(note, []).append(outcome.stored)
    for note, paths in about.items():
        show.say(f"note: {show.listing(paths, 1)}: {note}")
    for note in result.notes:
        show.say(f"note: {note}")


def print_listing(result: TreeResult) -> None:
    rows = [row_of(each) for each in result.files if each.status != "failed"]
    if rows:
        show.print_table(["file", ">sources", ">before", ">size", ">ratio", "bounds", "verified"], rows)


def row_of(outcome: FileOutcome) -> list[Any]:
    sizes = outcome.source_bytes, outcome.stored_bytes
    bounds = "; ".join(map(show.bounds_text, outcome.bounds)) or "exact"
    return [
        outcome.stored,
        f"{len(outcome.sources):,}",
        *map(show.size_text, sizes),
        show.ratio_text(sizes[0] / sizes[1]) if outcome.kind == "archive" else "",
        bounds if outcome.kind == "archive" else outcome.kind,
        "yes" if outcome.verified else "no",
    ]
