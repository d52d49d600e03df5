"""Results as pictures."""

import math
from pathlib import Path
from statistics import geometric_mean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bench import tables
from bench.measure import EFFORTS, Results

STYLES = {
    "sz3": {"label": "SZ3", "color": "#d55e00", "marker": "s"},
    "sperr": {"label": "SPERR", "color": "#e69f00", "marker": "^"},
    "zfp": {"label": "ZFP", "color": "#777777", "marker": "D"},
    "fast": {"label": "tcompress fast", "color": "#56b4e9", "marker": "o"},
    "default": {"label": "tcompress default", "color": "#0072b2", "marker": "o"},
    "best": {"label": "tcompress best", "color": "#002b4d", "marker": "o"},
}


def draw_all(results: Results, folder: Path) -> None:
    figures = {}
    for contest, title in tables.CONTESTS.items():
        if cases := tables.subset(results, contest=contest):
            figures[f"rate-distortion-{contest}"] = rate_distortion(cases, title)
    if tables.entrants(bounded := tables.subset(results, contest="max"), EFFORTS):
        figures["gain"] = gains(bounded)
    if timed := tables.timed_cases(results):
        figures["speed"] = speed(timed)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=110)


def _plain_log(axes: Axes, which: str, subs: tuple[float, ...] = (1, 2, 5)) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def _legend(figure: Figure) -> None:
    entries = {name: h for axes in figure.axes for h, name in zip(*axes.get_legend_handles_labels())}
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=3, frameon=False)


def rate_distortion(results: Results, title: str) -> Figure:
    fields = tables.by_field(results)
    columns = math.ceil(math.sqrt(len(fields)))
    rows = math.ceil(len(fields) / columns)
    figure = Figure((max(3.1 * columns, 6), 2.4 * rows + 1), layout="constrained")
    for place, (name, cases) in enumerate(fields.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        for who in tables.entrants(cases):
            curve = sorted((c.level, 8 * r[who].size / r[who].values) for c, r in cases.items() if who in r)
            levels, bits = zip(*curve)
            axes.plot(bits, levels, markersize=4, linewidth=1.2, **STYLES[who])
        axes.set_title(name, fontsize=10, parse_math=False)
        axes.set_yscale("log")
        left, right = axes.dataLim.intervalx
        _plain_log(axes, "x", (1,) if right > 30 * left else (1, 2, 5))
    figure.supxlabel("bits per value")
    figure.supylabel(f"{title} / range")
    _legend(figure)
    return figure


def gains(results: Results) -> Figure:
    fields = tables.by_field(results)
    figure = Figure((7.5, 1.5 + 0.27 * len(fields)), layout="constrained")
    axes = figure.add_subplot()
    for effort in tables.entrants(results, EFFORTS):
        for place, cases in enumerate(fields.values()):
            if known := [gain for row in cases.values() if (gain := tables.gain(row, effort))]:
                axes.plot(geometric_mean(known), place, linestyle="", **STYLES[effort])
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(fields)), fields, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel("times smaller than the best peer, at the same largest error")
    _plain_log(axes, "x", (1, 1.5, 2, 3, 5, 7))
    _legend(figure)
    return figure


def speed(results: Results) -> Figure:
    """Ratio against speed, for the compressors that were timed, over the cases in which they all were."""
    everyone = [
        who for who in tables.entrants(results) if any(tables.rate(r.get(who), "encode") for r in results.values())
    ]
    rows = [row for row in results.values() if all(tables.rate(row.get(who), "encode") for who in everyone)]
    figure = Figure((9, 4), layout="constrained")
    for axes, way in zip(figure.subplots(1, 2, sharey=True), ("encode", "decode")):
        for who in everyone if rows else ():
            ratio = geometric_mean(row[who].raw_size / row[who].size for row in rows)
            rate = geometric_mean(tables.rate(row[who], way) for row in rows)
            axes.plot(rate, ratio, linestyle="", markersize=9, **STYLES[who])
        axes.set_xlabel(f"{way}, MB/s on one thread")
        _plain_log(axes, "x")
        _plain_log(axes, "y")
    figure.supylabel("compression ratio", fontsize=10)
    _legend(figure)
    return figure
