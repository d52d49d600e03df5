"""How well `fit`, `fit_piecewise` and `complete` recover known functions.

    python -m bench.surrogates [CASE ...] [--chart sampling.png]

Each figure is a relative error on fresh points, as the median of five seeds.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from threadpoolctl import threadpool_limits

from tcompress import tensors
from tcompress.tensors.checks import Array
from tcompress.tensors.designs import row_products

SEEDS = range(5)
TEST_POINTS = 20_000
Sampler = Callable[[np.random.Generator, int], tuple[Array, Array]]

BOREHOLE_LIMITS = [(63070, 115600), (990, 1110), (63.1, 116), (700, 820), (1120, 1680), (9855, 12045)]
BOREHOLE_BASES = [
    tensors.Hermite(0.1, 0.0161812),
    tensors.Hermite(7.71, 1.0056, log=True),
    *(tensors.Legendre(*limits) for limits in BOREHOLE_LIMITS),
]


def borehole(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """The flow of water through a borehole between two aquifers."""
    inputs = [rng.normal(0.1, 0.0161812, count), rng.lognormal(7.71, 1.0056, count)]
    inputs += [rng.uniform(*limits, count) for limits in BOREHOLE_LIMITS]
    radius, reach, upper, upper_head, lower, lower_head, length, conductivity = inputs
    resistance = np.log(reach / radius) * (1 + upper / lower) + 2 * length * upper / (radius**2 * conductivity)
    return np.stack(inputs, axis=1), 2 * np.pi * upper * (upper_head - lower_head) / resistance


def checkerboard(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    points = rng.random((count, 2))
    return points, np.floor(6 * points).sum(axis=1) % 2


def ishigami(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    x, y, z = points = rng.uniform(-np.pi, np.pi, (3, count))
    return points.T, np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


def fronts(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Three smooth functions, parted by a circle and by a slanted line."""
    x, y = points = rng.uniform(-1, 1, (2, count))
    outside = np.where(y > 0.6 * x + 0.45, np.sin(3 * x) * y - 1, 0.5 * np.exp(x * y))
    return points.T, np.where((x - 0.3) ** 2 + (y + 0.35) ** 2 < 0.2, 2 + np.cos(2 * x + y), outside)


def measure(label: str, sampler: Sampler, count: int, fitter: Callable[..., Any]) -> float:
    errors, seconds, ranks = [], [], []
    for seed in SEEDS:
        rng, start = np.random.default_rng(seed), time.perf_counter()
        model = fitter(*sampler(rng, count), seed=seed)
        seconds.append(time.perf_counter() - start)
        points, values = sampler(rng, TEST_POINTS)
        errors.append(tensors.relative_error(model(points), values))
        ranks.append(model.ranks)
    middle = np.argsort(errors)[len(errors) // 2]
    print(
        f"{label}, {count} samples: error {errors[middle]:.2g} (worst {max(errors):.2g}), "
        f"{np.median(seconds):.1f} s, ranks {ranks[middle]}",
        flush=True,
    )
    return errors[middle]


def run_borehole(count: int) -> None:
    measure("borehole", borehole, count, partial(tensors.fit, bases=BOREHOLE_BASES))


def run_checkerboard() -> None:
    basis = tensors.PiecewisePolynomial(0, 1, degree=2, intervals=6)
    for format in ("tt", "cp"):
        measure(f"checkerboard, {format}", checkerboard, 200, partial(tensors.fit, format=format, bases=basis))


def run_piecewise() -> None:
    single = measure("fronts, one model", fronts, 3000, tensors.fit)
    piecewise = measure("fronts, piecewise", fronts, 3000, tensors.fit_piecewise)
    print(f"piecewise over single: {piecewise / single:.2f}")


def run_completion() -> None:
    x, y, z = np.ix_(*(np.linspace(0, 1, length) for length in (60, 70, 80)))
    field = np.sin(5 * x + 3 * y) * np.exp(-z) + np.exp(-8 * ((x - 0.4) ** 2 + (z - 0.6) ** 2)) + 1 / (1 + x + y + z)
    errors, start = [], time.perf_counter()
    for seed in SEEDS:
        gaps = np.random.default_rng(seed).random(field.shape) >= 0.1
        filled = tensors.complete(np.where(gaps, np.nan, field), seed=seed)
        errors.append(tensors.relative_error(filled[gaps], field[gaps]))
    seconds = (time.perf_counter() - start) / len(SEEDS)
    print(f"completion of {field.shape} from 10%: error {np.median(errors):.2g} in the gaps, {seconds:.1f} s")


def run_sampling(chart: Path | None) -> None:
    """Fit all products of polynomials up to degree 8 to the Ishigami function, on sketches of 20,000 rows."""
    basis, sizes = tensors.Legendre(-np.pi, np.pi, degree=8), [900, 1200, 1600, 2400, 4000]
    errors: dict[Any, Array] = {name: np.empty((len(SEEDS), len(sizes))) for name in ("uniform", "leverage", "mixed")}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        (points, values), (fresh, truth) = ishigami(rng, 20_000), ishigami(rng, TEST_POINTS)
        design, test = (row_products([basis(x) for x in p.T]) for p in (points, fresh))
        for sketch, table in errors.items():
            solutions = (tensors.least_squares(design, values, size, sketch, rng) for size in sizes)
            table[seed] = [tensors.relative_error(test @ solution, truth) for solution in solutions]
    medians = {sketch: np.median(table, axis=0) for sketch, table in errors.items()}
    for sketch, row in medians.items():
        print(f"Ishigami, {sketch}:", ", ".join(f"{error:.2g} at {size}" for size, error in zip(sizes, row)))
    if chart:
        draw(sizes, medians, basis.size**3, chart)


def draw(sizes: list[int], errors: dict[str, Array], unknowns: int, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for (sketch, row), marker in zip(errors.items(), "osv"):
        axes.semilogy(sizes, row, marker=marker, label=sketch)
    axes.set(xlabel="rows in the sketch, of 20,000", ylabel="relative error on fresh points")
    axes.set_title(f"Ishigami function, {unknowns} unknowns")
    axes.legend()
    figure.savefig(path, dpi=110)


CASES: dict[str, Callable[[], None]] = {
    **{f"borehole-{count}": partial(run_borehole, count) for count in (100, 1000, 10_000)},
    "checkerboard": run_checkerboard,
    "piecewise": run_piecewise,
    "completion": run_completion,
}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice([*CASES, "sampling"]))
@click.option("--chart", type=click.Path(path_type=Path), help="Where to draw the sampling case.")
def main(cases: tuple[str, ...], chart: Path | None) -> None:
    with threadpool_limits(1):
        for case in cases or [*CASES, "sampling"]:
            run_sampling(chart) if case == "sampling" else CASES[case]()


if __name__ == "__main__":
    main()
