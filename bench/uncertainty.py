"""Functional trains beside their peers: in the codec, as surrogates of fields, and for uncertainty.

    python -m bench.uncertainty [CASE ...]

Everything runs on one thread.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import click
import numpy as np
from scipy import interpolate, stats
from threadpoolctl import threadpool_limits

import tcompress
from bench.surrogates import borehole, ishigami
from tcompress import tensors
from tcompress.codec.models.functional_train import screening
from tcompress.tensors.checks import Array

# The variance of the Ishigami function that is due to x alone, to y alone, and to x with z.
_X, _Y, _XZ = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
ISHIGAMI_INDICES = np.array([[_X, _Y, 0], [_X + _XZ, _Y, _XZ]]) / (_X + _Y + _XZ)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def diffusion(points: Array, cells: int = 256) -> Array:
    """Solve -(k u')' = 1 with u = 0 at both ends, where log k is a sum of cosines with the points as amplitudes."""
    x, waves = np.linspace(0, 1, cells), np.arange(1, points.shape[1] + 1)
    resistance = np.exp(-0.7 * (points / waves) @ np.cos(np.pi * np.outer(waves, x)))
    plain, weighted = (np.cumsum(resistance * weight, axis=1) / cells for weight in (1, x))
    return plain * weighted[:, -1:] / plain[:, -1:] - weighted


def plume(points: Array, cells: int = 256) -> Array:
    """A decaying bump, whose place and width are among the four parameters."""
    x, (place, width, decay, height) = np.linspace(0, 1, cells), points.T[..., None]
    return (3 + height) * np.exp(-(((x - 0.45 - 0.15 * place) / (0.15 + 0.05 * width)) ** 2) - decay * x / 2)


def run_codec() -> None:
    """The size under each method at 1e-4 of the range. The bound is checked."""
    rng = np.random.default_rng(0)
    wide, runs = rng.random((20_000, 16)), rng.uniform(-1, 1, (2000, 6))
    for name, (points, values) in {
        "borehole": borehole(rng, 20_000),
        "sin(mean of 16 inputs, times 4)": (wide, np.sin(4 * wide.mean(axis=1))),
        "diffusion": (runs, diffusion(runs).T),
    }.items():
        print(f"{name}, {values.shape} of {points.shape[1]} inputs")
        for method in "predict", "auto":
            encode = partial(tcompress.encode, values, coords=points, range_error=1e-4, method=method, workers=1)
            tcompress.decode(encode(), coords=points)  # loads the kernels
            blob, encoding = timed(encode)
            decoded, decoding = timed(partial(tcompress.decode, blob, coords=points, workers=1))
            if not np.abs(decoded - values).max() <= 1e-4 * np.ptp(values):
                raise click.ClickException(f"{method} broke the bound on {name}")
            print(f"  {method:8}{len(blob):8,} bytes; encode {encoding:.2f} s, decode {decoding:.3f} s", flush=True)


def run_rough() -> None:
    """What the screening adds to `auto` on 20,000 rough values, where it finds no chance. Each time is a median."""
    rng = np.random.default_rng(0)
    for inputs in 3, 8, 16:
        times = []
        for _ in range(7):
            points = rng.random((20_000, inputs))
            values = sum(np.sin(points @ (k * rng.normal(size=inputs)) + k) / k for k in np.geomspace(6, 300, 30))
            encode = partial(tcompress.encode, values, coords=points, range_error=1e-4, workers=1)
            with mock.patch.object(screening, "has_chance", return_value=False):
                first, again = timed(encode)[1], timed(encode)[1]
            times.append((first, again, timed(encode)[1] - again))
        first, again, added = 1e3 * np.median(times, axis=0)
        print(f"{inputs} inputs: {added:.1f} ms on top of {first:.1f} ms, or of {again:.1f} ms on points seen before")


def run_fields() -> None:
    """The error on fresh parameters, relative to how much the fields vary. The peer gets its best kernel width."""
    for function, inputs, count in (diffusion, 8, 200), (diffusion, 8, 500), (plume, 4, 300):
        points, fresh = np.split(np.random.default_rng(0).uniform(-1, 1, (count + 1000, inputs)), [count])
        fields, truth = function(points), function(fresh)
        model, seconds = timed(partial(tensors.fit, points, fields))
        kernels = (
            interpolate.RBFInterpolator(points, fields, kernel="gaussian", epsilon=epsilon, degree=1)
            for epsilon in np.geomspace(0.03, 1, 9)
        )
        ours, *peers = (np.linalg.norm(each(fresh) - truth) for each in (model, *kernels))
        spread = np.linalg.norm(truth - truth.mean(axis=0))
        print(
            f"{function.__name__}, {count} runs: error {ours / spread:.2g} in {seconds:.1f} s, ranks {model.ranks}; "
            f"SciPy's RBFInterpolator {min(peers) / spread:.2g}"
        )


def run_sobol() -> None:
    """The largest error among the six indices of the Ishigami function, as the worst of three seeds."""
    for count, bases in (300, tensors.Legendre(-np.pi, np.pi, 12)), (2000, "legendre"):
        models = (tensors.fit(*ishigami(np.random.default_rng(seed), count), bases=bases) for seed in range(3))
        error = max(np.abs(model.sobol() - ISHIGAMI_INDICES).max() for model in models)
        print(f"Ishigami, {count} runs, bases={bases!r}: {error:.2g}")
    for count in 512, 16_384:
        results = (
            stats.sobol_indices(
                func=lambda x: np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2,
                n=count,
                dists=[stats.uniform(-np.pi, 2 * np.pi)] * 3,
                rng=seed,
            )
            for seed in range(3)
        )
        error = max(np.abs([each.first_order, each.total_order] - ISHIGAMI_INDICES).max() for each in results)
        print(f"Ishigami, {5 * count} runs, SciPy's sobol_indices: {error:.2g}")


def compare_moments(name: str, ours: tuple[float, float], values: Array) -> None:
    squares = (values - values.mean()) ** 2
    for kind, own, terms in zip(("mean", "variance"), ours, (values, squares)):
        error = terms.std() / len(terms) ** 0.5
        print(f"{name}, {kind}: {own:.6f}; {len(values):,} Monte Carlo runs {terms.mean():.6f} ± {error:.6f}")


def run_mixture() -> None:
    """Six inputs in two correlated clusters. Monte Carlo runs the function itself."""

    def function(x: Array) -> Array:
        return np.exp(0.3 * x[:, 0]) * np.sin(x[:, 1]) + x[:, 2] * x[:, 3] + np.cos(x[:, 4] + x[:, 5])

    lags = np.abs(np.subtract.outer(range(6), range(6)))
    mixture = tensors.GaussianMixture([0.4, 0.6], [[-0.5] * 6, [0.4] * 6], [0.2 * 0.7**lags, 0.1 * (-0.5) ** lags])
    points = mixture.sample(1000)
    model = tensors.fit(points, function(points), bases="hermite", l2_error=1e-6)
    ours, seconds = timed(lambda: (model.mean(mixture), model.variance(mixture)))
    values = np.concatenate([function(mixture.sample(1_000_000, seed)) for seed in range(1, 11)])
    compare_moments(f"mixture ({seconds:.1f} s)", ours, values)


def run_chain() -> None:
    """The borehole's flow is an input of a second function. Monte Carlo runs both functions themselves."""

    def second(points: Array) -> Array:
        return np.sqrt(100 + points[:, 0]) * np.cos(points[:, 1])

    def drawn(count: int, flow: Callable[[Array, Array], Array]) -> Array:
        return np.c_[flow(*borehole(rng, count)), rng.uniform(-1, 1, count)]

    rng = np.random.default_rng(0)
    first = tensors.fit(*borehole(rng, 300), bases=["hermite", "log-hermite", *["legendre"] * 6], l2_error=1e-5)
    points = drawn(200_000, lambda inputs, _: first(inputs))
    bases = [tensors.Empirical.from_samples(points[:, 0]), tensors.Legendre()]
    model = tensors.fit(points[:100], second(points[:100]), bases=bases)
    compare_moments("chain", (model.mean(), model.variance()), second(drawn(2_000_000, lambda _, flow: flow)))


CASES = {
    "codec": run_codec,
    "rough": run_rough,
    "fields": run_fields,
    "sobol": run_sobol,
    "mixture": run_mixture,
    "chain": run_chain,
}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
def main(cases: tuple[str, ...]) -> None:
    with threadpool_limits(1):
        for case in cases or CASES:
            CASES[case]()


if __name__ == "__main__":
    main()
