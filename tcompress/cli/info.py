"""`tcompress info`"""

from pathlib import Path

import click

from tcompress.cli import options, show, trees
from tcompress.files.summary import summarize_file
from tcompress.files.trees.summary import summarize_tree


@click.command()
@click.argument("path", type=options.PATH)
@options.json_option
def info(path: Path, as_json: bool) -> None:
    """List a compressed file's variables, bounds and errors, or a packed folder's files."""
    if path.is_dir():
        result = summarize_tree(path)
        for outcome in result.failed:
            trees.print_failure(outcome)
        if not as_json:
            trees.print_listing(result)
        trees.finish(result, as_json)
        return
    summary = summarize_file(path)
    if as_json:
        show.print_json(summary)
    else:
        show.print_summary(summary, every=True)
