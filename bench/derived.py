"""Measure what derived quantities and thresholds cost, beside the one `abs_error` that would keep each quantity.

SOURCES are as for `python -m bench`. Values keep 1% of their range, and each quantity 0.1% of its own.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import click
import numpy as np

import tcompress
from bench import tables
from bench.fields import ListOf, each_field
from bench.measure import value_range

Quantity = Callable[[np.ndarray], np.ndarray]
QUANTITIES: dict[str, Quantity] = {
    "x**2": np.square,
    "diff(x, 2)": lambda a: np.diff(a, 2),
    "coarsen(x, 4)": lambda a: a.reshape([m for n in a.shape for m in (n // 4, 4)]).mean(
        tuple(range(1, 2 * a.ndim, 2))
    ),
}


def timed(field: np.ndarray, **keywords: Any) -> tuple[bytes, float]:
    """Return an encoding, and the least time of three."""
    seconds = math.inf
    for _ in range(3):
        start = time.process_time()
        data = tcompress.encode(field, workers=1, **keywords)
        seconds = min(seconds, time.process_time() - start)
    return data, seconds


def error_of(data: bytes, field: np.ndarray, quantity: Quantity) -> float:
    return float(np.nanmax(np.abs(quantity(tcompress.decode(data).astype(float)) - quantity(field.astype(float)))))


def tightened(field: np.ndarray, bound: float, quantity: Quantity, limit: float) -> bytes:
    """Tighten one bound on the values until the quantity holds."""
    while (excess := error_of(data := tcompress.encode(field, abs_error=bound), field, quantity) / limit) > 1:
        bound *= 0.99 / excess
    return data


def threshold_cost(field: np.ndarray, bound: float) -> float:
    """Return the size with a threshold at the field's mean, over that without."""
    middle = float(np.nanmean(field, dtype=float))
    kept, plain = (tcompress.encode(field, abs_error=bound, **keywords) for keywords in ({"thresholds": middle}, {}))
    return len(kept) / len(plain)


def figures(field: np.ndarray) -> list[float]:
    bound = 0.01 * value_range(field)
    _, plain_seconds = timed(field, abs_error=bound)
    gains, slowest = [], 0.0
    for text, quantity in QUANTITIES.items():
        limit = 1e-3 * value_range(quantity(field.astype(float)))
        data, seconds = timed(field, abs_error=bound, derived={text: limit})
        if error_of(data, field, quantity) > limit:
            raise click.ClickException(f"{text} broke its limit")
        gains.append(len(tightened(field, bound, quantity, limit)) / len(data))
        slowest = max(slowest, seconds / plain_seconds)
    return [*gains, slowest, threshold_cost(field, bound), threshold_cost(field, bound / 10)]


@click.command(help=__doc__)
@click.argument("sources", nargs=-1)
@click.option("--fields", type=ListOf(click.STRING), help="Only these.")
def main(sources: tuple[str, ...], fields: list[str] | None) -> None:
    rows = []
    for _, name, field in each_field(sources, fields):
        if min(field.shape) >= 4:
            boxed = np.ascontiguousarray(field[tuple(slice(length - length % 4) for length in field.shape)])
            rows.append([f"`{name}`", *(f"{figure:.2f}" for figure in figures(boxed))])
    gains = (f"`{text}`: times smaller" for text in QUANTITIES)
    headings = ["Field", *gains, "Most time", "Size with a threshold", "The same at a tenth of the bound"]
    click.echo(tables.table(headings, rows))


if __name__ == "__main__":
    main()
