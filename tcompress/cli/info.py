"""`tcompress info`"""

from pathlib import Path

import click

from tcompress.cli import options, show
from tcompress.files.summary import summarize_file


@click.command()
@click.argument("path", type=options.PATH)
@options.json_option
def info(path: Path, as_json: bool) -> None:
    """List a compressed file's variables, bounds and errors."""
    summary = summarize_file(path)
    if as_json:
        show.print_json(summary)
    else:
        show.print_summary(summary, every=True)
