"""Whether hierarchical Tucker would be smaller than the codec's Tucker and tensor-train models.

    python -m bench.hierarchical [SOURCE ...] [--fields A,B] [--rms 1e-3,1e-4]

Each field is cut to about half a million values, and its holes are filled. Trees are tried on its own axes, and with
each long axis folded into two. The tree with the fewest values is coded with the codec's quantiser and entropy coder,
in a cosine basis, and its bytes are set against those of `method="tucker"` and `method="tt"` at the same RMS error.
"""

import math
from collections.abc import Iterator

import click
import numpy as np
from scipy import fft
from threadpoolctl import threadpool_limits

import tcompress
from bench.fields import ListOf, each_field
from tcompress import tensors
from tcompress.codec.models import cores
from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.hierarchical import Tree

MOST_VALUES = 1 << 19
DIGIT = 8


def cropped(field: Array) -> Array:
    """Return a central box whose long sides are multiples of `DIGIT`, with the mean in its holes."""
    sides = np.array([side - side % DIGIT if side >= 4 * DIGIT else side for side in field.shape])
    while sides.prod() > MOST_VALUES and sides.max() > DIGIT:
        sides[sides.argmax()] -= DIGIT
    box = field[tuple(slice((whole - side) // 2, (whole + side) // 2) for whole, side in zip(field.shape, sides))]
    return np.nan_to_num(box.astype(float), nan=np.nanmean(box))


def paired(parts: list[Tree]) -> Tree:
    middle = len(parts) // 2
    return (paired(parts[:middle]), paired(parts[middle:])) if middle else parts[0]


def candidates(box: Array) -> Iterator[tuple[Array, Tree]]:
    """Yield the box with each axis paired with the first, and then folded, with its digits by axis and by scale."""
    axes = list(range(box.ndim))
    for partner in axes[1:]:
        rest = [axis for axis in axes[1:] if axis != partner]
        yield box, ((0, partner), paired(rest)) if rest else (0, partner)
    if box.ndim == 3:
        yield box, (0, (1, 2))
    digits = [(side // DIGIT, DIGIT) if side >= 4 * DIGIT else (side,) for side in box.shape]
    folded, numbers = box.reshape(sum(digits, ())), iter(range(2 * box.ndim))
    groups = [[next(numbers) for _ in each] for each in digits]
    if folded.ndim > box.ndim:
        yield folded, paired(list(map(paired, groups)))
        yield folded, (paired([group[0] for group in groups]), paired([group[1] for group in groups if group[1:]]))


def weighted(result: tensors.HierarchicalTucker) -> dict[Tree, tuple[Array, Array]]:
    """Return each factor in the basis of its singular vectors, times its singular values, and those values."""
    found, pending = {}, [(result.tree, result.factors[result.tree], np.ones(1))]
    for node, factor, values in pending:
        for side, branch in enumerate(node if isinstance(node, tuple) else ()):
            matrix = np.moveaxis(factor, side, 0).reshape(factor.shape[side], -1)
            vectors, own, _ = np.linalg.svd(matrix, full_matrices=False)
            factor = np.moveaxis(np.tensordot(vectors.T, factor, (1, side)), 0, side)
            pending.append((branch, result.factors[branch] @ vectors * own, own))
        found[node] = factor, values
    return found


def coded_size(array: Array, tree: Tree, rms: float) -> float:
    """Return the bytes of the quantised factors at an RMS error, for the best of some shares cut off beforehand."""
    sizes, allowed = [], rms * math.sqrt(array.size)
    for share in (0.3, 0.6, 0.8):
        result = tensors.ht_svd(array, share * allowed / np.linalg.norm(array), tree=tree)
        factors, step = weighted(result), allowed * math.sqrt(12 * (1 - share**2) / result.parameters)
        for _ in range(6):
            stored = {node: cores.quantise(each[0], step, "default", crop=False) for node, each in factors.items()}
            decoded = {node: core.values(np.float64) / factors[node][1] for node, core in stored.items()}
            miss = np.linalg.norm(tensors.HierarchicalTucker(tree, decoded).full() - array) / allowed
            if abs(miss - 1) < 0.01:
                break
            step *= math.sqrt((1 - share**2) / max(miss**2 - share**2, 0.01))
        if miss < 1.01:  # a byte is counted for each singular value
            sizes.append(sum(len(core.to_bytes("default")) + core.levels.shape[-1] for core in stored.values()))
    return min(sizes, default=math.nan)


@click.command(help=__doc__)
@click.argument("sources", nargs=-1)
@click.option("--fields", "names", type=ListOf(click.STRING), help="Only these fields.")
@click.option("--rms", "levels", type=ListOf(click.FLOAT), default="1e-3,1e-4", help="Errors, as shares of the range.")
@threadpool_limits.wrap(1)
def main(sources: tuple[str, ...], names: list[str] | None, levels: list[float]) -> None:
    click.echo(
        "| Field | RMS | Tree | Values over Tucker's | Over the train's | Bytes over Tucker's | Over the train's |"
    )
    click.echo("|---|---|---|---|---|---|---|")
    for _, name, field in each_field(sources, names):
        box = cropped(field)
        centred = box - box.mean()
        for level in levels if box.ndim > 1 else ():
            rms = level * float(np.ptp(box))
            l2_error = rms / centred.std()
            counted = [(tensors.ht_svd(a, l2_error, tree=tree).parameters, a, tree) for a, tree in candidates(centred)]
            values, array, tree = min(counted, key=lambda each: each[0])
            tucker = tensors.sketched_hooi(centred, l2_error=l2_error)
            train = tensors.tt_svd(centred.transpose(tensors.choose_axis_order(centred, l2_error)), l2_error)
            size = coded_size(fft.dctn(array, norm="ortho"), tree, rms)
            ratios = [values / sum(part.size for part in (tucker.core, *tucker.factors)), values / train.parameters]
            ratios += [size / len(tcompress.encode(box, rms_error=rms, method=m, workers=1)) for m in ("tucker", "tt")]
            click.echo(f"| {name} | {level:g} | {tree} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |")


if __name__ == "__main__":
    main()
