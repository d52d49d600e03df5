"""`tcompress recover`"""

from pathlib import Path

import click

import tcompress
from tcompress.cli import options, show
from tcompress.sources.formats.registry import require_file
from tcompress.sources.output import new_file


@click.command()
@click.argument("path", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, help="[default: NAME.recovered.tcz]")
@options.overwrite_option
@options.json_option
def recover(path: Path, output: Path | None, overwrite: bool, as_json: bool) -> None:
    """Save what a damaged .tcz file still holds, in a new one.

    The exit status is 0 only if nothing is missing.
    """
    require_file(path)
    output = output or path.with_suffix(".recovered.tcz")
    with new_file(output, overwrite, [path]) as draft:
        losses = tcompress.recover(path, draft)
    if as_json:
        lost = [
            {"variable": loss.name, "region": loss.box and loss.box._asdict(), "note": loss.note} for loss in losses
        ]
        show.print_json({"path": str(output), "lost": lost})
    else:
        for loss in losses:
            show.say(str(loss))
        show.say(f"{output} holds " + ("everything else" if losses else "everything: nothing is missing"))
    if losses:
        raise click.exceptions.Exit(1)
