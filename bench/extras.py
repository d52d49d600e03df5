"""Measure what the main benchmark leaves out: tight, pointwise and lossless bounds, threads, slices and small arrays.

SOURCES are as for `python -m bench`. The field of the most values serves for the timings.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import click
import numpy as np
import zstandard

import tcompress
from bench import peers, tables
from bench.fields import each_field
from bench.measure import least_seconds, value_range


def gains(field: np.ndarray) -> Iterator[tuple[str, float]]:
    """Yield each peer's bytes over ours. Only the lossless case keeps the holes, which SZ3 cannot take."""
    planes = field.reshape(-1).view(np.uint8).reshape(-1, field.itemsize).T.tobytes()
    ours = tcompress.encode(field, lossless=True)
    yield "`lossless`, against byte shuffle and zstd 9", len(zstandard.compress(planes, 9)) / len(ours)
    filled = np.where(np.isnan(field), np.nanmean(field), field)
    for share in (1e-6, 1e-9):
        wide, bound = filled.astype(np.float64), share * value_range(field)
        ours = tcompress.encode(wide, abs_error=bound)
        yield f"{share:g} of the range in float64, against SZ3", peers.sz3(wide, bound)[0] / len(ours)
    logarithm = np.log(np.maximum(np.abs(filled), np.abs(filled[filled != 0]).min()))
    ours = tcompress.encode(filled, pointwise_rel_error=1e-3)
    yield "`pointwise_rel_error=1e-3`, against SZ3 on log |x|", peers.sz3(logarithm, np.log1p(1e-3))[0] / len(ours)


def second_worker(field: np.ndarray, bound: float) -> str:
    blob = tcompress.encode(field, abs_error=bound)

    def seconds(workers: int) -> np.ndarray:
        encoding = least_seconds(lambda: tcompress.encode(field, abs_error=bound, workers=workers))
        return np.array([encoding, least_seconds(lambda: tcompress.decode(blob, workers=workers))])

    return " / ".join(map(tables.figure, seconds(1) / seconds(2)))


def timings(field: np.ndarray, path: Path) -> Iterator[tuple[str, str]]:
    bound = 1e-3 * value_range(field)
    yield "Two workers over one, encode / decode: the field tiled 2×2", second_worker(np.tile(field, (2, 2)), bound)
    yield "The same on its first half", second_worker(field[: len(field) // 2], bound)
    with tcompress.create(path) as file:
        file.write("field", field, abs_error=bound)

    def read(key: tuple) -> float:
        def open_and_read() -> None:
            with tcompress.open(path, workers=1) as file:
                file["field"][key]

        return least_seconds(open_and_read)

    middle = tuple(length // 3 for length in field.shape)
    for name, key in ("A plane of the last two axes", middle[:-2]), ("A point's series", (slice(None), *middle[1:])):
        yield f"{name}, freshly opened, over reading it all", tables.figure(read(key) / read(()))
    cube = np.ascontiguousarray(field[(*middle[:-3], *[slice(32)] * min(field.ndim, 3))])
    ours = least_seconds(lambda: tcompress.encode(cube, abs_error=bound))
    yield (
        f"Time to encode {cube.shape}, over SZ3's",
        tables.figure(ours / least_seconds(lambda: peers.sz3(cube, bound))),
    )


@click.command(help=__doc__)
@click.argument("sources", nargs=-1)
def main(sources: tuple[str, ...]) -> None:
    found: dict[str, list[float]] = {}
    largest = "", np.zeros(0)
    for _, name, field in each_field(sources):
        largest = max(largest, (name, field), key=lambda each: each[1].size)
        for case, gain in gains(field):
            found.setdefault(case, []).append(gain)
    rows = [[case, tables.figure(geometric_mean(each)), tables.figure(min(each))] for case, each in found.items()]
    click.echo(tables.table(["The peer's bytes over ours", "Mean", "Worst"], rows))
    with tempfile.TemporaryDirectory() as folder:
        rows = [list(row) for row in timings(largest[1], Path(folder, "field.tcz"))]
    click.echo(tables.table([f"On `{largest[0]}`, at 1e-3 of the range", "Ratio"], rows))


if __name__ == "__main__":
    main()
