"""Cross approximation, rounding and products of tensor trains beside teneva's, on one thread.

    python -m bench.trains [cross] [arithmetic] [--seeds 3]

teneva's cross starts from rank 1, and is stopped from outside at the first sweep that meets an error, so it pays for no
checks. Its evaluations are counted with its cache, and it is timed without. Ours is then asked for the error that
teneva reached. Errors are relative, on 4,000 fresh entries.
"""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import click
import numpy as np
import teneva
from threadpoolctl import threadpool_limits

from tcompress import tensors
from tcompress.tensors import TensorTrain
from tcompress.tensors.checks import Array

LENGTH = 32
MOST_SWEEPS = 15
LEAST_ERROR = 1e-13


def ackley(unit: Array) -> Array:
    x = 8 * unit - 4
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2, axis=1))) - np.exp(np.cos(2 * np.pi * x).mean(axis=1))


def rosenbrock(unit: Array) -> Array:
    return np.sum(100 * (unit[:, 1:] - unit[:, :-1] ** 2) ** 2 + (1 - unit[:, :-1]) ** 2, axis=1)


# Functions on the unit cube, with their numbers of axes and the errors at which teneva is stopped.
FUNCTIONS: dict[str, tuple[Callable[[Array], Array], int, float]] = {
    "1 / (1 + Σx)": (lambda unit: 1 / (1 + unit.sum(axis=1)), 10, 1e-8),
    "Ackley": (ackley, 10, 1e-6),
    "Coulomb": (lambda unit: 1 / np.sqrt(0.01 + np.sum(unit**2, axis=1)), 6, 1e-5),
    "Spherical wave": (lambda unit: np.cos(6 * np.sqrt(1 + 3 * np.sum(unit**2, axis=1))), 6, 1e-6),
    "Rosenbrock": (rosenbrock, 10, 1e-8),
}


def seconds(call: Callable[[], Any], repeat: int = 3) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


def crossed(function: Callable[[Array], Array], axes: int, l2_error: float, seed: int) -> list[float]:
    """Return our error, evaluations and seconds, and then teneva's."""
    shape, counts, info = [LENGTH] * axes, [], {}
    points = np.random.default_rng([seed, 1]).integers(0, LENGTH, (4000, axes))

    def entries(indices: Array) -> Array:
        counts.append(len(indices))
        return function(indices / (LENGTH - 1))

    def error(cores: Any) -> float:
        return tensors.relative_error(TensorTrain(tuple(cores))[tuple(points.T)], function(points / (LENGTH - 1)))

    peer = partial(teneva.cross, entries, teneva.rand(shape, 1, seed=seed), info=info, m_cache_scale=np.inf)
    reached = error(peer(nswp=MOST_SWEEPS, cache={}, cb=lambda cores, *_: bool(error(cores) <= l2_error)))
    theirs = [reached, info["m"], seconds(partial(peer, nswp=info["nswp"]), repeat=1)]
    ours = partial(tensors.cross, entries, shape, max(reached, LEAST_ERROR), seed=seed)
    counts.clear()
    return [error(ours().cores), sum(counts), seconds(ours), *theirs]


def cross(seeds: int) -> Iterator[str]:
    yield "| Function | Error | Evaluations | teneva's error | Its evaluations | Speed over teneva |"
    yield "|---|---|---|---|---|---|"
    for name, (function, axes, l2_error) in FUNCTIONS.items():
        runs = [crossed(function, axes, l2_error, seed) for seed in range(seeds)]
        error, count, time, peer_error, peer_count, peer_time = np.median(runs, axis=0)
        yield (
            f"| {name}, {axes} axes | {error:.1e} | {count:,.0f} | {peer_error:.1e} | {peer_count:,.0f}"
            f" | {peer_time / time:.1f} |"
        )


def arithmetic(seeds: int) -> Iterator[str]:
    """Time each operation at its best of `seeds` runs."""
    rng, shape = np.random.default_rng(0), [LENGTH] * 8
    a, b = (
        tensors.cross(lambda i, f=FUNCTIONS[name][0]: f(i / (LENGTH - 1)), shape, 1e-9)
        for name in ("Coulomb", "Spherical wave")
    )

    def doubled(rank: int) -> TensorTrain:
        ranks = [1, *[rank] * 7, 1]
        train = TensorTrain(tuple(map(rng.standard_normal, zip(ranks, shape, ranks[1:]))))
        return train + train

    def speed(ours: Callable[[], Any], peer: Callable[[], Any]) -> str:
        return f"{seconds(peer, seeds) / seconds(ours, seeds):.1f}"

    def row(name: str, ours: Callable[[float], TensorTrain], peer: Callable[[float], Any]) -> str:
        speeds = (speed(partial(ours, error), partial(peer, error)) for error in (1e-4, 1e-10))
        exact = ours(0.0)
        errors = (f"{(each - exact).norm() / exact.norm():.0e}" for each in (ours(1e-10), TensorTrain((*peer(1e-10),))))
        return f"| {' | '.join([name, *speeds, *errors])} |"

    pair = list(a.cores), list(b.cores)
    yield "| Speed over teneva | At 1e-4 | At 1e-10 | The error there | teneva's |"
    yield "|---|---|---|---|---|"
    trains = {"a + b": a + b, "a * b": a * b, **{f"x + x, x random of rank {r}": doubled(r) for r in (20, 50)}}
    for name, train in trains.items():
        title = f"`tt_round` of {name}, from rank {max(train.ranks)}"
        yield row(title, partial(tensors.tt_round, train), partial(teneva.truncate, list(train.cores)))
    yield row(
        "`tt_multiply(a, b)`", partial(tensors.tt_multiply, a, b), lambda e: teneva.truncate(teneva.mul(*pair), e)
    )

    # teneva has no product with a TT-matrix, so it is given the exact one to round.
    second = np.eye(LENGTH, k=1) - 2 * np.eye(LENGTH) + np.eye(LENGTH, k=-1)
    terms = ([second if k == axis else np.eye(LENGTH) for k in range(8)] for axis in range(8))
    laplacian, field = sum(map(tensors.TrainMatrix.kronecker, terms)).rounded(1e-12), tensors.tt_multiply(a, b, 1e-10)

    def applied(l2_error: float) -> Any:
        cores = (np.einsum("aijb,pjq->apibq", m, x, optimize=True) for m, x in zip(laplacian.cores, field.cores))
        return teneva.truncate([core.reshape(len(core) * core.shape[1], LENGTH, -1) for core in cores], l2_error)

    yield row(f"A Laplacian applied to that, of rank {max(field.ranks)}", partial(laplacian.apply, field), applied)
    yield f"| `a * b`, exact | {speed(lambda: a * b, partial(teneva.mul, *pair))} | | | |"
    yield f"| `a.inner(b)`, exact | {speed(partial(a.inner, b), partial(teneva.mul_scalar, *pair))} | | | |"


CASES = {"cross": cross, "arithmetic": arithmetic}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--seeds", type=click.IntRange(min=1), default=3)
@threadpool_limits.wrap(1)
def main(cases: tuple[str, ...], seeds: int) -> None:
    for case in cases or CASES:
        for line in (*CASES[case](seeds), ""):
            click.echo(line)


if __name__ == "__main__":
    main()
