"""`tcompress thin`"""

from pathlib import Path

import click

from tcompress.cli import options, show
from tcompress.container.read.locations import is_url
from tcompress.files.revising.thin import thin_file
from tcompress.sources.formats.registry import require_file


@click.command()
@click.argument("source")
@click.option("--tier", type=int, required=True, metavar="N", help="The finest tier to keep, from 0 for the coarsest.")
@click.option("-o", "--output", type=options.PATH, required=True, help="The new .tcz file.")
@options.overwrite_option
@options.json_option
def thin(source: str, tier: int, output: Path, overwrite: bool, as_json: bool) -> None:
    """Copy a .tcz file without its finer tiers. Nothing is encoded again.

    SOURCE may be a URL, from which only the tiers that stay are fetched.
    """
    if not is_url(source):
        require_file(Path(source))
    (show.print_json if as_json else show.print_summary)(thin_file(source, output, tier=tier, overwrite=overwrite))
