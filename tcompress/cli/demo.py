"""`tcompress demo`"""

import shlex
import tempfile
from contextlib import chdir, nullcontext
from pathlib import Path

import click

from tcompress.cli import cli, options, show
from tcompress.sources.output import check_target, new_file

STEPS = [
    "encode flow.nc --range-error 1e-3 --force",
    "decode flow.tcz --var u --slice time=0:10,z=5 -o slice.nc --force",
    "decode flow.tcz -o back.nc --force",
    "verify flow.tcz flow.nc",
]
FILES = ["flow.nc", "flow.tcz", "slice.nc", "back.nc"]


@click.command()
@click.option("-o", "--output", type=options.PATH, help="Keep the files in this folder.")
@options.overwrite_option
def demo(output: Path | None, overwrite: bool) -> None:
    """Simulate a flow, then encode, slice, decode and verify it."""
    from tcompress.cli.demo_flow import write_flow

    with nullcontext(output) if output else tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            check_target(folder / name, overwrite, [])
        show.say("Solving the Navier-Stokes equations in a periodic box, into flow.nc")
        with new_file(folder / FILES[0], overwrite) as draft:
            write_flow(draft)
        with chdir(folder):
            for step in STEPS:
                click.secho(f"\n$ tcompress {step.removesuffix(' --force')}", bold=True)
                if status := cli.main(shlex.split(step), standalone_mode=False):
                    raise click.exceptions.Exit(status)
    show.say(
        f"\nThe files are in {output}." if output else "\nThe files are gone; `tcompress demo -o FOLDER` keeps them."
    )
