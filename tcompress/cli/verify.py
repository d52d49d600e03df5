"""`tcompress verify`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from tcompress.cli import options, show
from tcompress.cli.trees import run_on_tree
from tcompress.errors import InputError
from tcompress.files.trees.reading import is_packed
from tcompress.files.trees.verify import verify_tree
from tcompress.files.trees.walk import is_tree
from tcompress.files.verify import Verification, complaints, verify_file


@click.command()
@click.argument("path", type=options.PATH)
@options.paths_argument("originals", required=False)
@options.work_options
@options.json_option
def verify(path: Path, originals: tuple[Path, ...], as_json: bool, **keywords: Any) -> None:
    """Check the checksums and, given the original, every bound.

    PATH is a compressed file or a packed folder. The exit status is 0 only if nothing is wrong.
    """
    if is_tree(path) and not (originals and originals[-1].suffix.lower() == ".tcz"):
        if len(originals) > 1:
            raise InputError("a packed folder has one original: the folder that was encoded")
        if originals and is_packed(originals[0]) and not is_packed(path):
            path, originals = originals[0], (path,)
        run_on_tree(partial(verify_tree, path, *originals, **keywords), as_json)
        return
    if originals and originals[-1].suffix.lower() == ".tcz":  # in the order that `report` takes them
        path, originals = originals[-1], (path, *originals[:-1])
    with show.progress_bar() as progress:
        result = verify_file(path, originals or None, progress=progress, **keywords)
    (show.print_json if as_json else print_verification)(result)
    if not result:
        raise click.exceptions.Exit(1)


def print_verification(result: Verification) -> None:
    lossy = [check for check in result.variables if not check.bounds.get("lossless")]
    rows = [
        [
            check.name,
            show.bounds_text(check.bounds),
            ", ".join(f"{figure:.4g}" for figure in check.reached.values()),
            f"{check.max_error:.3g}",
            f"{check.rms_error:.3g}",
            f"{check.mean_error:+.2g}",
            "BREACH" if check.breaches else "ok",
        ]
        for variable in lossy
        for check in show.by_tier(variable)
    ]
    if rows:
        show.print_table(["variable", "bound", ">reached", ">max error", ">rms error", ">bias", "result"], rows)
    if result.derived:
        rows = [
            [each.expression, f"{each.limit:g}", f"{each.max_error:.4g}", "BREACH" if each.breaches else "ok"]
            for each in result.derived
        ]
        show.print_table(["derived", ">limit", ">max error", "result"], rows)
    for fault in complaints(result.faults, result.variables):
        show.say(f"FAILED: {fault}")
    for note in result.notes:
        show.say(f"note: {note}")
    if result.ok and result.compared:
        exact = len(result.variables) - len(lossy)
        counted = f"{len(lossy):,} variable{'s' * (len(lossy) != 1)}"
        show.say(f"{result.path} is intact: {counted} within bounds, {exact:,} identical")
    elif result.ok:
        show.say(f"{result.path} is intact: every checksum matches. Give the original too, to measure the errors.")
