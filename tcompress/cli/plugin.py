"""`tcompress plugin`: the filter for HDF5's and netCDF's own tools."""

import os
import shlex
from pathlib import Path
from typing import Unpack

import click

from tcompress.spec.keywords import FilterKeywords


@click.group()
def plugin() -> None:
    """Let h5dump, ncdump, NCO, CDO and other programs use the HDF5 filter."""


@plugin.command()
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: Path(click.get_app_dir("tcompress"), "hdf5-plugin"),
    help="Where the plugin goes; by default, with your other applications' settings.",
)
def install(folder: Path) -> None:
    """Build the C plugin, and print the line that makes HDF5 find it."""
    if os.name != "posix":
        raise click.ClickException("the C plugin needs a POSIX system; in Python, import tcompress.plugins.hdf5")
    from tcompress.filters import build

    click.echo(f"Built {build.install(folder)}. Run this, and add it to your shell's profile:", err=True)
    click.echo(f"export HDF5_PLUGIN_PATH={shlex.quote(build.plugin_path(folder))}")


@plugin.command()
@click.argument("tool", type=click.Choice(["h5repack", "nccopy", "c", "fortran"]))
@click.option("--abs-error", type=float, help="Every value is within this of its original.")
@click.option("--pointwise-rel-error", type=float, help="Within this fraction of its own magnitude.")
@click.option("--floor", type=float, help="Smaller magnitudes count as this.")
@click.option("--lossless", is_flag=True, help="Keep every bit.")
@click.option("--fill-value", type=float, help="A value that marks missing cells, and stays exact.")
@click.option("--effort", default="default", metavar="[fast|default|best]")
def options(tool: str, **settings: Unpack[FilterKeywords]) -> None:
    """Print the filter as `h5repack -f NAME:...` or `nccopy -F NAME,...` takes it.

    For c and fortran, it is two declarations: the filter's id, and its parameters.
    """
    from tcompress.filters.parameters import FILTER_ID, Parameters
    from tcompress.filters.snapped import Snapped

    words = Parameters(Snapped.of("tcompress encode", settings)).words()
    if tool == "h5repack":
        click.echo("UD=" + ",".join(map(str, (FILTER_ID, 0, len(words), *words))))
    elif tool == "nccopy":
        click.echo(",".join(map(str, (FILTER_ID, *words))))
    elif tool == "c":
        click.echo(f"enum {{ TCZ_FILTER = {FILTER_ID} }};")
        click.echo(f"static const unsigned tcz_parameters[{len(words)}] = {{{', '.join(f'{w}u' for w in words)}}};")
    else:
        click.echo(f"integer, parameter :: TCZ_FILTER = {FILTER_ID}")
        click.echo(f"integer, parameter :: tcz_parameters({len(words)}) = [ &\n    {', '.join(map(_signed, words))}]")


def _signed(word: int) -> str:
    """Return a word for Fortran, which has no unsigned integers, and no literal for the least signed one.

    >>> _signed(7), _signed(2**32 - 1), _signed(2**31)
    ('7', '-1', 'ibset(0, 31)')
    """
    return "ibset(0, 31)" if word == 2**31 else str(word - 2**32 * (word > 2**31))
