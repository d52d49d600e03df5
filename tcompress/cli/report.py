"""`tcompress report`"""

from pathlib import Path

import click

from tcompress.cli import options, show
from tcompress.files.report.page import report_file


@click.command()
@options.paths_argument("originals")
@click.argument("compressed", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, help="[default: COMPRESSED, with the suffix .html]")
@options.variables_option("Draw only this variable.")
@options.work_options
@options.overwrite_option
def report(
    originals: tuple[Path, ...],
    compressed: Path,
    output: Path | None,
    variables: list[str] | None,
    workers: int | None,
    memory: int,
    overwrite: bool,
) -> None:
    """Draw what compression changed, on one HTML page."""
    if originals[0].suffix.lower() == ".tcz":  # in the order that `verify` takes them
        compressed, originals = originals[0], (*originals[1:], compressed)
    with show.progress_bar() as progress:
        path = report_file(
            originals,
            compressed,
            output or compressed.with_suffix(".html"),
            variables=variables,
            overwrite=overwrite,
            workers=workers,
            memory=memory,
            progress=progress,
        )
    show.say(f"{path}: {show.size_text(path.stat().st_size)}")
