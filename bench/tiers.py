"""Measure what tiers cost: the bytes of a file in tiers and of reading its first, and the time to write and read it.

SOURCES are as for `python -m bench`. Each figure is a ratio to a file without tiers, at the same bound, on one thread.
"""

import io
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import click
import numpy as np

import tcompress
from bench import tables
from bench.fields import ListOf, each_field
from bench.measure import value_range


class CountingFile(io.BytesIO):
    fetched = 0

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self.fetched += len(data)
        return data


class Cost(NamedTuple):
    size: int
    seconds: float


def write(path: Path, field: np.ndarray, bound: float, tiers: Sequence[float] = ()) -> Cost:
    start = time.process_time()
    with tcompress.create(path, overwrite=True, workers=1) as file:
        file.write("field", field, abs_error=bound, tiers=tiers)
    return Cost(path.stat().st_size, time.process_time() - start)


def read(path: Path, field: np.ndarray, bound: float, tier: int = 0) -> Cost:
    """Return the bytes that are fetched, the header and the index included."""
    source, start = CountingFile(path.read_bytes()), time.process_time()
    with tcompress.open(source, tier=tier, workers=1) as file:
        values = file["field"][...]
    seconds = time.process_time() - start
    if np.nanmax(np.abs(values - field.astype(float))) > bound or (np.isnan(values) != np.isnan(field)).any():
        raise click.ClickException(f"tier {tier} broke its bound")
    return Cost(source.fetched, seconds)


def ratios(path: Path, field: np.ndarray, bound: float, tiers: Sequence[float]) -> list[float]:
    coarse = write(path, field, bound * max(tiers))
    alone, read_alone = write(path, field, bound), read(path, field, bound)
    tiered = write(path, field, bound, tiers)
    first, last = read(path, field, bound * max(tiers)), read(path, field, bound, len(tiers))
    sizes = tiered.size / alone.size, first.size / coarse.size, first.size / tiered.size
    return [*sizes, tiered.seconds / alone.seconds, last.seconds / read_alone.seconds]


@click.command(help=__doc__)
@click.argument("sources", nargs=-1)
@click.option("--fields", type=ListOf(click.STRING), help="Only these.")
@click.option("--level", default=1e-4, show_default=True, help="The finest bound, as a share of the range.")
@click.option("--tiers", type=ListOf(click.FLOAT), default="100,10", show_default=True)
def main(sources: tuple[str, ...], fields: list[str] | None, level: float, tiers: list[float]) -> None:
    found: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for _, name, field in each_field(sources, fields):
            job = Path(folder, "field.tcz"), field, level * value_range(field), tiers
            if not found:
                ratios(*job)  # loads the kernels
            found[f"`{name}`"] = ratios(*job)
    columns = list(zip(*found.values()))
    found |= {"Mean": list(map(fmean, columns)), "Worst": list(map(max, columns))}
    headings = ["Field", "Size", "First tier", "Its share of the file", "Time to write", "Time to read all"]
    click.echo(tables.table(headings, [[name, *(f"{each:.2f}" for each in row)] for name, row in found.items()]))


if __name__ == "__main__":
    main()
