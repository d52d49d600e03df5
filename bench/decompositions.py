"""Tucker, tensor-train and CP decompositions beside TensorLy's, on one thread.

    python -m bench.decompositions [hooi] [hooi-error] [tt] [cp] [--seeds 5] [--quick]

Each figure is the median over the seeds.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np
from tensorly import decomposition
from tensorly.cp_tensor import CPTensor
from threadpoolctl import threadpool_limits

from tcompress import tensors
from tcompress.tensors.checks import Array

Entrants = dict[str, Callable[[], Any]]
SLOW = "TensorLy, default start"


def with_noise(signal: Array, level: float, rng: np.random.Generator) -> Array:
    return signal + rng.normal(0, level * signal.std(), signal.shape)


def hooi(seed: int) -> tuple[Array, Entrants]:
    """A 400³ tensor of rank 20, with 10% noise."""
    rng = np.random.default_rng(seed)
    signal = tensors.Tucker(rng.standard_normal((20, 20, 20)), list(rng.standard_normal((3, 400, 20)))).full()
    tensor = with_noise(signal, 0.1, rng)

    def peer(init: str) -> Any:
        return tensors.Tucker(*decomposition.tucker(tensor, [20] * 3, init=init, random_state=seed))

    return tensor, {
        "sketched_hooi": partial(tensors.sketched_hooi, tensor, 20, seed=seed),
        SLOW: partial(peer, "svd"),
        "TensorLy, random start": partial(peer, "random"),
    }


def tt(seed: int) -> tuple[Array, Entrants]:
    """A smooth function on a 24⁵ grid. TensorLy takes ranks and no error, so it is given ours."""
    slopes = np.random.default_rng(seed).uniform(0.5, 2, 5)
    tensor = 1 / np.sqrt(0.1 + sum(s * x**2 for s, x in zip(slopes, np.ix_(*[np.linspace(-1, 2, 24)] * 5))))
    ranks = [1, *tensors.tt_svd(tensor, 1e-5, seed=seed).ranks, 1]
    return tensor, {
        "tt_svd": partial(tensors.tt_svd, tensor, 1e-5, seed=seed),
        "TensorLy": lambda: tensors.TensorTrain(tuple(decomposition.tensor_train(tensor, ranks))),
    }


def hooi_error(seed: int) -> tuple[Array, Entrants]:
    """The same tensor, with ranks to be found for an error of 0.105. TensorLy cannot do that, so it is told them."""
    tensor, entrants = hooi(seed)
    ours = partial(tensors.sketched_hooi, tensor, l2_error=0.105, seed=seed)
    return tensor, {"sketched_hooi, l2_error": ours, "TensorLy, random start": entrants["TensorLy, random start"]}


def cp(seed: int) -> tuple[Array, Entrants]:
    """A 150³ tensor of 10 terms with 1% noise. Their cosines are 0.8 along every axis, which makes ALS crawl.

    All begin at the same factors, and take up to 400 sweeps.
    """
    rng, rank, sweeps = np.random.default_rng(seed), 10, 400
    mixing = np.linalg.cholesky(0.8 + 0.2 * np.eye(rank)).T
    signal = tensors.Canonical(tuple(np.linalg.qr(rng.standard_normal((3, 150, rank)))[0] @ mixing)).full()
    tensor = with_noise(signal, 0.01, rng)
    start = tensors.cp_als(tensor, rank, sweeps=1, seed=seed)
    ours = partial(tensors.cp_als, tensor, rank, sweeps, start=start)

    def peer() -> tensors.Canonical:
        first = CPTensor((np.ones(rank), [factor.copy() for factor in start.factors]))
        return tensors.Canonical(tuple(decomposition.parafac(tensor, rank, sweeps, init=first, tol=0).factors))

    return tensor, {"cp_als": ours, "cp_als, plain": partial(ours, pairwise=False), "TensorLy": peer}


CASES = {"hooi": hooi, "hooi-error": hooi_error, "tt": tt, "cp": cp}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--seeds", type=click.IntRange(min=1), default=5)
@click.option("--quick", is_flag=True, help="Leave out TensorLy's Tucker with its slow default start.")
@threadpool_limits.wrap(1)
def main(cases: tuple[str, ...], seeds: int, quick: bool) -> None:
    for case in cases or CASES:
        results: dict[str, list[tuple[float, float]]] = {}
        for seed in range(seeds):
            tensor, entrants = CASES[case](seed)
            for name, entrant in entrants.items():
                if quick and name == SLOW:
                    continue
                start = time.perf_counter()
                result = entrant()
                seconds = time.perf_counter() - start
                results.setdefault(name, []).append((seconds, tensors.relative_error(result.full(), tensor)))
        medians = {name: np.median(rows, axis=0) for name, rows in results.items()}
        ours = next(iter(medians.values()))
        for name, (seconds, error) in medians.items():
            speed, fit = seconds / ours[0], (1 - ours[1]) / (1 - error)
            print(f"{name:24} error {error:.6g}, {seconds:.2f} s; ours: {speed:.1f}x the speed, {fit:.2%} fit")


if __name__ == "__main__":
    main()
