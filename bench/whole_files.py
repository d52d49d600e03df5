"""Whole netCDF files: the size on disk, beside the best that a user could put together from other tools.

python -m bench.whole_files [FILE_OR_FOLDER ...]
"""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import netCDF4
import numpy as np
import zstandard
from pcodec import ChunkConfig, standalone

import datasets
import tcompress
from bench import peers

ZSTD_LEVEL = 19


class Sizes(NamedTuple):
    """In bytes."""

    ours: int
    zstd: int  # the file itself, without loss
    parts: int  # each variable through the peer that suits it best, and the header through zstd

    @property
    def gain(self) -> float:
        return min(self.zstd, self.parts) / self.ours


def zstd_size(data: bytes) -> int:
    return len(zstandard.compress(data, ZSTD_LEVEL))


def lossless_size(values: np.ndarray) -> int:
    """Try zstd on the bytes, zstd on the shuffled bytes, and pcodec."""
    if values.dtype == object:
        return zstd_size("\0".join(map(str, values.flat)).encode())
    line = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).reshape(-1)
    planes = line.view(np.uint8).reshape(line.size, line.itemsize).T
    size = min(zstd_size(line.tobytes()), zstd_size(planes.tobytes()))
    if line.size and line.dtype.kind in "iuf" and line.itemsize >= 2:
        size = min(size, len(standalone.simple_compress(line, ChunkConfig())))
    return size


def lossy_sizes(values: np.ndarray, range_error: float) -> Iterator[int]:
    """Yield what SZ3 and SPERR make of a field, with each way to fill its holes. A constant has no bound to use."""
    field = np.ma.masked_invalid(values.astype(np.promote_types(values.dtype, np.float32))).squeeze()
    if not field.count() or not (bound := range_error * (float(field.max()) - float(field.min()))):
        return
    for filled, mask_bytes in peers.without_holes(np.ascontiguousarray(field.filled(np.nan))):
        for peer in (peers.sz3, peers.sperr) if filled.ndim > 1 else (peers.sz3,):
            yield peer(filled, bound)[0] + mask_bytes


def all_groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from all_groups(child)


def header_bytes(item: Any) -> bytes:
    """Return the name and the attributes of a group or a variable, with numbers in binary."""
    words = [item.name.encode(), *(name.encode() for name in item.dimensions)]
    for name, value in vars(item).items():
        words += [name.encode(), value.encode() if isinstance(value, str) else np.asarray(value).tobytes()]
    return b"\0".join(words)


def parts_size(path: Path, fields: set[str], range_error: float) -> int:
    total, header = 0, []
    with netCDF4.Dataset(path) as file:
        for group in all_groups(file):
            header += map(header_bytes, [group, *group.variables.values()])
            for name, variable in group.variables.items():
                is_field = f"{group.path}/{name}".lstrip("/") in fields
                lossy = list(lossy_sizes(variable[...], range_error)) if is_field else []
                variable.set_auto_maskandscale(False)
                total += min([lossless_size(np.asarray(variable[...])), *lossy])
    return total + zstd_size(b"".join(header))


def measure(path: Path, range_error: float, scratch: Path) -> Sizes:
    summary = tcompress.encode_file(path, target := scratch / "file.tcz", range_error=range_error, overwrite=True)
    if not tcompress.verify_file(target, path):
        raise click.ClickException(f"{path} does not verify")
    fields = {variable.name for variable in summary.variables if not variable.exact}
    return Sizes(summary.stored_bytes, zstd_size(path.read_bytes()), parts_size(path, fields, range_error))


def write_simulation(name: str, folder: Path) -> Path:
    """Write a simulated field as a model would, with coordinates and attributes."""
    field, path = datasets.simulated(name, 0), folder / f"{name}.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"Conventions": "CF-1.11", "title": f"The simulation {name}"})
        dims = [f"axis{axis}" for axis in range(field.ndim)]
        for dim, length in zip(dims, field.shape):
            file.createDimension(dim, length)
            file.createVariable(dim, "f8", dim)[:] = np.linspace(0, 1, length)
        variable = file.createVariable("field", field.dtype, dims)
        variable.setncatts({"long_name": name, "units": "1"})
        variable[:] = field
    return path


@click.command()
@click.argument("sources", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--range-error", default=1e-3, show_default=True)
def main(sources: Sequence[Path], range_error: float) -> None:
    """Compare the sizes of netCDF files, or of all in folders. By default the files are made from simulations."""
    paths = [path for source in sources for path in (sorted(source.glob("*.nc")) if source.is_dir() else [source])]
    if sources and not paths:
        raise click.UsageError("there is no .nc file there")
    results = []
    click.echo(f"{'file':40} {'tcompress':>10} {'zstd':>10} {'parts':>10}  gain")
    with tempfile.TemporaryDirectory() as scratch:
        for path in paths or (write_simulation(name, Path(scratch)) for name in datasets.SIMULATIONS):
            results.append(sizes := measure(path, range_error, Path(scratch)))
            click.echo(f"{path.name:40.40} {sizes.ours:10} {sizes.zstd:10} {sizes.parts:10} {sizes.gain:5.2f}")
    gains, over_zstd = [sizes.gain for sizes in results], min(sizes.zstd / sizes.ours for sizes in results)
    click.echo(
        f"gain {statistics.geometric_mean(gains):.2f} (geometric mean), least {min(gains):.2f}, "
        f"least over zstd {over_zstd:.2f}; larger than a rival on {sum(gain < 1 for gain in gains)} of {len(gains)}"
    )


if __name__ == "__main__":
    main()
