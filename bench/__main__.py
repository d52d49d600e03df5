"""Set tcompress beside SZ3, SPERR and ZFP: the same fields, the same errors, one thread.

Each SOURCE is a .npy, .npz or raw file, a folder of them, or the word `simulated` (the default)
for the simulations in datasets/. The output folder gets results.md, results.json and charts.
"""

import json
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
from threadpoolctl import threadpool_limits

from bench import charts, tables
from bench.fields import ListOf, each_field
from bench.measure import EFFORTS, BrokenBound, Case, Result, Results, measure
from bench.peers import PEERS

LEVELS = ListOf(click.FloatRange(0, 1, min_open=True))


def _save(results: Results, path: Path) -> None:
    rows = [[asdict(case), {who: asdict(r) for who, r in row.items()}] for case, row in results.items()]
    path.write_text(json.dumps(rows))


def _load(path: Path) -> Results:
    rows = json.loads(path.read_text())
    return {Case(**case): {who: Result(**r) for who, r in row.items()} for case, row in rows}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("sources", nargs=-1)
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="bench-results")
@click.option("--fields", type=ListOf(click.STRING), help="Only the fields of these names.")
@click.option("--only", type=ListOf(click.Choice(PEERS + EFFORTS)), default=",".join(PEERS + EFFORTS))
@click.option("--max", "max_levels", type=LEVELS, default="1e-2,1e-3,1e-4", help="Largest error / range.")
@click.option("--rms", "rms_levels", type=LEVELS, default="1e-3,1e-4", help="RMS error / range.")
@click.option("--speed/--no-speed", default=True, help="Time the runs that bound the largest error.")
@click.option("--update", is_flag=True, help="Keep the output folder's results that this run does not redo.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the simulations.")
@click.option("--shape", type=ListOf(click.IntRange(1)), help="Of raw files whose names do not give it.")
@click.option("--dtype", help="Of raw files whose suffix does not give it, such as f4.")
def main(sources, output, fields, only, max_levels, rms_levels, speed, update, seed, shape, dtype):
    output.mkdir(parents=True, exist_ok=True)
    record = output / "results.json"
    results = _load(record) if update and record.exists() else {}
    errors = [("max", level) for level in max_levels] + [("rms", level) for level in rms_levels]
    for group, name, field in each_field(sources, fields, seed, shape, dtype):
        for contest, level in errors:
            case = Case(group, name, contest, level)
            results.setdefault(case, {}).update(_contest(field, case, only, speed))
        _save(results, record)
    if not results:
        raise click.ClickException("no field could be measured")
    (output / "results.md").write_text(tables.summary(results) + tables.details(results), "utf-8")
    charts.draw_all(results, output)
    click.echo(f"{tables.summary(results)}\nTables by field and charts are in {output}")


def _contest(field: np.ndarray, case: Case, entrants: list[str], timed: bool) -> dict[str, Result]:
    try:
        with threadpool_limits(1):
            return {who: result for who in entrants if (result := measure(field, case, who, timed))}
    except BrokenBound as error:
        raise click.ClickException(f"tcompress broke its bound on {case.field}: {error}") from error


if __name__ == "__main__":
    main()
