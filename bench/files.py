"""Time the file commands as whole processes, beside what a user would otherwise run.

python -m bench.files start | many | large [GIGABYTES] | tune [GIGABYTES]
"""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import click
import netCDF4
import numpy as np

import tcompress

TCOMPRESS = [sys.executable, "-m", "tcompress"]
ENCODE = [*TCOMPRESS, "encode", "in.nc", "--range-error", "1e-3", "--force"]
DECODE = [*TCOMPRESS, "decode", "in.tcz", "-o", "back.nc", "--force"]
VERIFY = [*TCOMPRESS, "verify", "in.tcz", "in.nc"]
NCCOPY = ["nccopy", "-d", "1", "-s", "in.nc", "copy.nc"]
FLOOR = """
import h5py, netCDF4, numba, numpy

@numba.njit(cache=True)
def total(x):
    return x.sum()

total(numpy.ones(3))
"""


def timed(command: list[str]) -> tuple[float, float]:
    """Return a command's seconds and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise click.ClickException(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def write_waves(count: int, shape: tuple[int, int, int], **storage: object) -> None:
    """Write in.nc a step at a time: travelling waves with a falling spectrum, and some noise."""
    rng = np.random.default_rng(0)
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, length in zip("tyx", (None, *shape[1:])):
            file.createDimension(name, length)
        variables = [file.createVariable(f"v{n}", "f4", tuple("tyx"), **storage) for n in range(count)]
        for variable in variables:
            variable.setncatts({"units": "K", "long_name": f"field {variable.name}"})
        for variable in variables:
            rates = rng.normal(size=(3, 64)) * np.geomspace(0.002, 0.2, 64)
            t, y, x = (np.exp(1j * np.outer(np.arange(n), rate)).astype("c8") for n, rate in zip(shape, rates))
            t *= np.geomspace(1, 0.003, 64) * np.exp(2j * np.pi * rng.random(64))
            noise = 1e-3 * rng.standard_normal(shape[1] * shape[2] + 4096, "f4")
            for step in range(shape[0]):
                part = noise[rng.integers(4096) :][: shape[1] * shape[2]]
                variable[step] = ((y * t[step]) @ x.T).real + part.reshape(shape[1:])


@click.group()
@click.option("--folder", type=click.Path(exists=True, file_okay=False), help="Where to put the scratch files.")
@click.pass_context
def main(context: click.Context, folder: str | None) -> None:
    """Time the file commands as whole processes."""
    compileall.compile_dir(Path(tcompress.__file__).parent, quiet=1)  # as installing does
    context.with_resource(chdir(context.with_resource(tempfile.TemporaryDirectory(dir=folder))))


@main.command()
@click.argument("path", required=False, type=click.Path(resolve_path=True))
def start(path: str | None) -> None:
    """A warm encode of a 3 MB file (or an absolute PATH), beside importing the libraries and calling one kernel."""
    if path:
        shutil.copy(path, "in.nc")
    else:
        write_waves(6, (14, 96, 96))
    Path("floor.py").write_text(FLOOR)
    runs = [[timed(command)[0] for command in (ENCODE, [sys.executable, "floor.py"])] for _ in range(6)]
    ours, floor = map(statistics.median, zip(*runs[1:]))
    click.echo(f"encode {ours:.2f} s, floor {floor:.2f} s: {ours / floor:.2f} times")


@main.command()
@click.argument("count", default=2000)
def many(count: int) -> None:
    """A file of many small variables, beside nccopy."""
    write_waves(count, (2, 50, 50))
    for name, command in {"encode": ENCODE, "decode": DECODE, "verify": VERIFY, "nccopy": NCCOPY}.items():
        click.echo("{}: {:.2f} s, {:.2f} GB".format(name, *timed(command)))
    click.echo(", ".join(f"{path}: {path.stat().st_size / 1e6:.1f} MB" for path in sorted(Path().iterdir())))


def write_large(gigabytes: float) -> float:
    """Write a cube, whose rows grow with it, and return its size in GB."""
    side = round((gigabytes * 1e9 / 4) ** (1 / 3))
    write_waves(1, (side, side, side))
    return 4 * side**3 / 1e9


@main.command()
@click.argument("gigabytes", default=6.0)
def large(gigabytes: float) -> None:
    """One variable of this size, and one of a tenth."""
    for size in map(write_large, (gigabytes / 10, gigabytes)):
        for name, command in {"encode": ENCODE, "decode": DECODE, "verify": VERIFY}.items():
            seconds, peak = timed(command)
            click.echo(f"{size:.2f} GB {name}: {seconds / size:.2f} s per GB, peak {peak:.2f} GB")
        Path("back.nc").unlink()


@main.command()
@click.argument("gigabytes", default=2.0)
def tune(gigabytes: float) -> None:
    """Tuning a large file, beside encoding it once."""
    write_large(gigabytes)
    tuning, encoding = timed([*TCOMPRESS, "tune", "in.nc"])[0], timed(ENCODE)[0]
    click.echo(f"tune {tuning:.1f} s, encode {encoding:.1f} s: {tuning / encoding:.2f} times")


if __name__ == "__main__":
    main()
