"""Each method on a parameter sweep, on meshes and at scattered points, beside SZ3.

    python -m bench.models sweep
    python -m bench.models mesh MESH.npz ...
    python -m bench.models scattered FIELD.npy

Everything runs on one thread, every bound is checked, and coordinates count on neither side.
"""

import time
from collections.abc import Iterable
from pathlib import Path

import click
import numpy as np
from scipy import ndimage
from threadpoolctl import threadpool_limits

import tcompress
from bench import peers
from tcompress.base.arrays import Array
from tcompress.codec.models.mesh import layout


def reactor_sweep() -> Array:
    """A front of a reacting substance in a pipe: (diffusivity, speed, rate, feed, time, x)."""
    diffusivity, speed, rate, feed, _ = np.ix_(
        np.geomspace(0.1, 0.3, 10),
        np.linspace(0.05, 0.2, 10),
        np.linspace(0.01, 0.05, 10),
        np.linspace(0.2, 0.8, 10),
        [0],
    )
    state, frames = np.zeros((10, 10, 10, 10, 48)), []
    for step in range(192):
        padded = np.concatenate([np.broadcast_to(feed, (10, 10, 10, 10, 1)), state, state[..., -1:]], axis=-1)
        behind, ahead = padded[..., :-2] - state, padded[..., 2:] - state
        state = state + diffusivity * (behind + ahead) + speed * behind + rate * state * (1 - state)
        if step % 8 == 7:
            frames.append(state.astype(np.float32))
    return np.stack(frames, axis=-2)


def sz3_size(layouts: Iterable[Array], tolerance: float) -> int:
    """Return SZ3's least size over some layouts of the values, and over its algorithms."""
    arrays = map(np.ascontiguousarray, layouts)
    return min(run(array, tolerance)[0] for array in arrays for run in peers.settings("sz3", "max", array.ndim))


def compare(
    name: str, values: Array, error: float, layouts: list[Array], methods: Iterable[str], coords: Array | None = None
) -> None:
    tolerance = error * (float(values.max()) - float(values.min()))
    peer = sz3_size(layouts, tolerance)
    print(f"{name} {values.shape} at {error:g} of the range: SZ3 {peer:,} bytes")
    for method in methods:
        start = time.perf_counter()
        blob = tcompress.encode(values, range_error=error, method=method, coords=coords, workers=1)
        middle = time.perf_counter()
        decoded = tcompress.decode(blob, coords=coords, workers=1)
        times = f"encode {middle - start:.2f} s, decode {time.perf_counter() - middle:.2f} s"
        if not np.abs(decoded.astype(np.float64) - values).max() <= tolerance:
            raise click.ClickException(f"{method} broke the bound on {name}")
        print(f"  {method:11}{len(blob):9,} bytes, {peer / len(blob):6.2f} times smaller; {times}", flush=True)


def on_mesh(name: str, values: Array, points: Array, methods: Iterable[str]) -> None:
    order = layout.curve_order(layout.known(points))
    slices = values.reshape(-1, len(order))
    compare(name, values, 1e-3, [values, np.squeeze(slices), np.squeeze(slices[:, order])], methods, points)


@click.group(help=__doc__)
def main() -> None:
    threadpool_limits(1)


@main.command()
def sweep() -> None:
    """A 6-D sweep. SZ3 takes four axes, so it gets the best way of merging three neighbouring ones."""
    values = reactor_sweep()
    merged = [values.reshape(*values.shape[:k], -1, *values.shape[k + 3 :]) for k in range(4)]
    compare("reactor", values, 1e-4, merged, ["auto", "tt", "tucker", "functional", "predict"])


@main.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def mesh(files: tuple[Path, ...]) -> None:
    """Each file holds `field`, with `lon` and `lat` or with `x`, `y` and perhaps `z`."""
    for path in files:
        with np.load(path) as file:
            points = np.stack([file[name] for name in ("lon", "lat", "x", "y", "z") if name in file], axis=-1)
            on_mesh(path.stem, file["field"], points.astype(np.float64), ["auto", "predict", "functional"])


@main.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--order", type=click.IntRange(1, 5), default=3, show_default=True, help="Of the interpolation.")
@click.option("--seed", "seeds", type=int, multiple=True, default=range(5), help="Of the points; may be repeated.")
def scattered(file: Path, order: int, seeds: tuple[int, ...]) -> None:
    """The last 3-D frame of a field, interpolated at a million random points."""
    field = np.load(file, mmap_mode="r")
    frame = np.array(field[(-1,) * (field.ndim - 3)])
    for seed in seeds:
        points = np.random.default_rng(seed).uniform(0, np.subtract(frame.shape, 1), (1_000_000, frame.ndim))
        on_mesh(file.stem, ndimage.map_coordinates(frame, points.T, order=order, mode="mirror"), points, ["auto"])


if __name__ == "__main__":
    main()
