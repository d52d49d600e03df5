"""Time `tcompress encode` on folders of small netCDF files, beside `nccopy -d 1` on each file.

python -m bench.trees [COUNT ...]
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import click
import netCDF4
import numpy as np

from bench.files import TCOMPRESS, timed

FILES_PER_FOLDER = 250
SHAPE = (64, 128)


def write_tree(root: Path, count: int, format: str) -> None:
    """Write one step to a file: a travelling wave with some noise, and its coordinates."""
    rng = np.random.default_rng(0)
    lat, lon = np.linspace(-90, 90, SHAPE[0]), np.linspace(0, 360, SHAPE[1], endpoint=False)
    for step in range(count):
        folder = root / str(step // FILES_PER_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        wave = np.cos(np.radians(lat))[:, None] * (30 + 5 * np.sin(np.radians(3 * lon + step)))
        with netCDF4.Dataset(folder / f"step_{step}.nc", "w", format=format) as file:
            for name, values in {"time": [step], "lat": lat, "lon": lon}.items():
                file.createDimension(name, len(values))
                file.createVariable(name, "f8", name)[:] = values
            file.createVariable("T", "f4", ("time", "lat", "lon"))[0] = 260 + wave + rng.normal(0, 0.1, SHAPE)


@click.command(help=__doc__)
@click.argument("counts", nargs=-1, type=click.IntRange(1))
@click.option("--format", type=click.Choice(["NETCDF4", "NETCDF3_CLASSIC"]), default="NETCDF4", show_default=True)
def main(counts: tuple[int, ...], format: str) -> None:
    encode = [*TCOMPRESS, "encode", "in", "-o", "out", "--range-error", "1e-3"]
    commands = {
        "encode": encode,
        "encode again": encode,
        "verify": [*TCOMPRESS, "verify", "out", "in"],
        "decode": [*TCOMPRESS, "decode", "out", "-o", "back"],
    }
    if shutil.which("nccopy"):
        commands["nccopy -d 1"] = ["sh", "-c", 'for file in in/*/*.nc; do nccopy -d 1 "$file" "$file.4" || exit; done']
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_tree(Path("in"), 2, format)
        timed(encode)  # which compiles, if need be
    click.echo(f"| Files | {' | '.join(commands)} |\n|---|{'---|' * len(commands)}")
    for count in counts or (500, 5000):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_tree(Path("in"), count, format)
            click.echo(f"| {count:,} | {' | '.join(f'{timed(each)[0]:.1f} s' for each in commands.values())} |")


if __name__ == "__main__":
    main()
