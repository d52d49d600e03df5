"""Time every interface beside its fastest peer, on one core, at an error of 1e-3 of the range.

GROUPS picks some of the tables. A speed over 1 is faster than the peer, or than the bare codec on
the same values. Lossless peers (zstd, Blosc, zlib) write far larger files.
"""

import tempfile
from contextlib import chdir
from pathlib import Path

import click
import numpy as np

import datasets
from bench import tables
from bench.interfaces import arrays, commands, series, stores
from bench.interfaces.job import Job, bound_of
from bench.measure import least_seconds, use_one_core
from tcompress.codec.chunk import Chunk, encode_chunk
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

_GROUPS = (arrays.shapes, arrays.bounds, arrays.dtypes, stores.slices, stores.streams, stores.reductions)
_GROUPS += (series.series, stores.filters, stores.libraries, commands.commands, commands.many, arrays.models)
GROUPS = {group.__name__: group for group in _GROUPS}
_PATIENCE = 2.0  # seconds; the first runs on a large field mostly wait for fresh pages


def bare_seconds(large: np.ndarray) -> dict[str, float]:
    """Time the codec alone, on the field as one chunk."""
    settings = Tolerance(absolute=bound_of(large)), Options()
    data = encode_chunk(large, *settings).data
    return {
        "encode": least_seconds(lambda: encode_chunk(large, *settings), _PATIENCE),
        "decode": least_seconds(lambda: Chunk(data, large.shape, large.dtype).read(), _PATIENCE),
    }


def row(job: Job, bare: dict[str, float]) -> list[str]:
    ours = least_seconds(job.ours, _PATIENCE if job.bare else 0.2)
    theirs, peer = min(((least_seconds(run, 0.1), name) for name, run in job.peers.items()), default=(0, "–"))
    speeds = [tables.figure(seconds / ours) if seconds else "–" for seconds in (theirs, bare.get(job.bare))]
    return [job.name, tables.figure(1000 * ours), peer, *speeds]


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)), metavar=f"[{'|'.join(GROUPS)}]...")
@click.option(
    "--field",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The large field: float32 or float64, with no holes. [default: 63 MB of wave_packet]",
)
def main(groups: tuple[str, ...], field: Path | None) -> None:
    use_one_core()
    runs = (datasets.simulated("wave_packet", seed) for seed in range(3))
    # The amplitude fills more of the range than its square does.
    large = datasets.load(field) if field else np.sqrt(np.concatenate(list(runs)))
    bare = bare_seconds(large)
    for name in groups or GROUPS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            rows = [row(job, bare) for job in GROUPS[name](large)]
        header = [name.capitalize(), "ms", "Fastest peer", "Speed over the peer", "Speed over the bare codec"]
        click.echo(tables.table(header, rows))


if __name__ == "__main__":
    main()
