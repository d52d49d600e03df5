"""The picture of one variable."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PatchCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import NullFormatter

from tcompress.base.arrays import Array
from tcompress.files.report.derived import DerivedDepiction
from tcompress.files.report.gather import Depiction, Section

HOLE = "#b8b8b8"
ORIGINAL, DECODED, ERROR = "#222222", "#1f77b4", "#d95f02"
MODELS = ("tucker", "predict", "tt", "functional", "interpolate", "mesh", "constant", "exact")
MOST_LABELS = 36


def draw(comparison: Depiction) -> bytes:
    """Return a PNG: original, decoded and error above; histogram, spectra, gradients and chunks below."""
    figure = Figure(figsize=(13, 6.8), dpi=96)
    # Fixed margins: fitting them to the labels would double the time.
    upper = figure.subplots(1, 3, gridspec_kw={"left": 0.06, "right": 0.97, "bottom": 0.53, "top": 0.96, "wspace": 0.3})
    lower = figure.subplots(
        1, 4, gridspec_kw={"left": 0.06, "right": 0.985, "bottom": 0.08, "top": 0.4, "wspace": 0.42}
    )
    draw_sections(upper, comparison)
    for axes, panel in zip(lower, (draw_histogram, draw_spectra, draw_gradients, draw_chunks)):
        panel(axes, comparison)
    return as_png(figure)


def draw_derived(depiction: DerivedDepiction) -> bytes:
    """Return a PNG of a derived quantity: original, decoded, error, and the histogram of all errors."""
    figure = Figure(figsize=(13, 3.2), dpi=96)
    margins = {"left": 0.05, "right": 0.985, "bottom": 0.16, "top": 0.9, "wspace": 0.6}
    *three, last = figure.subplots(1, 4, gridspec_kw=margins)
    picks, limit = [depiction.section.picks[axis] for axis in depiction.axes], depiction.check.limit
    unit, panels = panels_of(depiction.section, picks, limit)
    for axes, (title, data, style) in zip(three, panels):
        add_scale(axes, draw_on_grid(axes, data, picks, style))
        label(axes, title if unit == 1 else f"{title} ({unit:g})", *reversed(depiction.names))
    last.stairs(depiction.histogram / max(depiction.histogram.sum(), 1), depiction.edges, fill=True, color=DECODED)
    for place in (-limit, limit):
        last.axvline(place, color=ERROR)
    last.ticklabel_format(axis="x", scilimits=(-2, 4))
    label(last, "All errors, and the limit", "error", "share of values")
    return as_png(figure)


def as_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A name may be in a script that the font lacks.
        figure.savefig(png, format="png", metadata={"Software": None})
    return png.getvalue()


def label(axes: Any, title: str, x: str = "", y: str = "") -> None:
    """Names come from the file, so a dollar sign in one is no formula."""
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.set_xlabel(x[:40], parse_math=False)
    axes.set_ylabel(y[:40], parse_math=False)
    axes.tick_params(labelsize=8)


def say(axes: Any, title: str, text: str) -> None:
    label(axes, title)
    axes.text(0.5, 0.5, text, ha="center", va="center", color="#666666", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def axis_name(comparison: Depiction, axis: int) -> str:
    return comparison.stored.dims[axis] if comparison.stored.dims else f"axis {axis}"


def allowed_error(comparison: Depiction) -> float | None:
    """Return the largest error that the bounds allow everywhere, if they name one."""
    bounds, limits = comparison.stored.bounds, []
    if bounds.abs_error is not None:
        limits.append(bounds.abs_error)
    if bounds.range_error is not None and bounds.range_per is None:
        limits.append(bounds.range_error * comparison.errors.spread)
    return min(filter(np.isfinite, limits), default=None)


def drawing_unit(values: Array) -> float:
    """Return 1, or a power of ten for values near the ends of float64, where matplotlib's scales fail."""
    exponent = int(np.log10(np.abs(values).max(initial=0) or 1))
    return 10.0**exponent if abs(exponent) > 250 else 1.0


def panels_of(section: Section, picks: list[range], reach: float) -> tuple[float, list[tuple[str, Array, dict]]]:
    """Return the unit of drawing, and the title, values and style of three panels.

    Original and decoded share one unclipped scale; the error's is centred, and goes as far as `reach`.
    """
    present = section.values[np.isfinite(section.values)]
    unit = drawing_unit(present)
    before, after = section.values.reshape(2, *map(len, picks)) / unit
    values = Normalize(*((present.min() / unit, present.max() / unit) if present.size else (0, 1)))
    reach = reach / unit or 1
    panels = [
        ("Original", before, "viridis", values),
        ("Decoded", after, "viridis", values),
        ("Decoded − original", after - before, "RdBu_r", Normalize(-reach, reach)),
    ]
    return unit, [
        (title, data, {"cmap": colormaps[colours].with_extremes(bad=HOLE), "norm": scale})
        for title, data, colours, scale in panels
    ]


def draw_on_grid(axes: Any, data: Array, picks: list[range], style: dict, contours: Sequence[float] = ()) -> Any:
    """Draw a plane, a line or a point. Return what a colour bar would show, if anything."""
    if data.ndim < 2:
        axes.plot(np.asarray(picks[0]) if picks else [0], data, linewidth=0.6, color=DECODED)
        return None
    extent = [end - 0.5 for pick in reversed(picks) for end in (0, pick.step * len(pick))]
    if levels := [level for level in contours if np.any(data < level) and np.any(data > level)]:
        axes.contour(data, levels, origin="lower", extent=extent, colors="white", linewidths=0.6, linestyles="-")
    return axes.imshow(data, origin="lower", aspect="auto", interpolation="nearest", extent=extent, **style)


def add_scale(axes: Any, shown: Any) -> None:
    if shown is not None:
        axes.figure.colorbar(shown, ax=axes, pad=0.02).ax.tick_params(labelsize=8)


def draw_sections(three: Any, comparison: Depiction) -> None:
    picks = [comparison.section.picks[axis] for axis in comparison.axes]
    reach = max(allowed_error(comparison) or 0, comparison.errors.max_error)
    unit, panels = panels_of(comparison.section, picks, reach)
    units = str(comparison.stored.attrs.get("units", "")).strip()
    units = units if unit == 1 else f"{unit:g} {units}".strip()
    thresholds = [each / unit for each in comparison.stored.bounds.thresholds or ()]
    for axes, (title, data, style), contours in zip(three, panels, (thresholds, thresholds, ())):
        names = [axis_name(comparison, axis) for axis in reversed(comparison.axes)]
        if comparison.points is not None and comparison.points.shape[1] > 1:
            x, y = comparison.points[np.asarray(picks[0]), :2].T
            shown = axes.scatter(x, y, c=data, s=min(6e4 / data.size, 30), linewidths=0, plotnonfinite=True, **style)
            coords = comparison.stored.coords
            names = list(coords[:2]) if coords and not isinstance(coords, str) else []
        else:
            shown = draw_on_grid(axes, data, picks, style, contours)
        label(axes, f"{title} ({units[:30]})" if units else title, *names)
        add_scale(axes, shown)


def draw_histogram(axes: Any, comparison: Depiction) -> None:
    axes.stairs(comparison.histogram / max(comparison.histogram.sum(), 1), comparison.edges, fill=True, color=DECODED)
    limit = comparison.stored.bounds.pointwise_rel_error if comparison.is_relative else allowed_error(comparison)
    lines = {
        "bound": (limit, ERROR, "-"),
        "rms": (None if comparison.is_relative else comparison.errors.rms_error, ORIGINAL, ":"),
    }
    for name, (place, colour, dashes) in lines.items():
        if place:
            axes.axvline(place, color=colour, linestyle=dashes, label=f"± {name}")
            axes.axvline(-place, color=colour, linestyle=dashes)
    if axes.lines:
        axes.margins(y=0.2)
        axes.legend(fontsize=8, loc="upper center", ncols=2, framealpha=1)
    axes.ticklabel_format(axis="x", scilimits=(-2, 4))
    label(axes, "All errors", "error / magnitude" if comparison.is_relative else "error", "share of values")


def draw_spectra(axes: Any, comparison: Depiction) -> None:
    spectrum = comparison.spectrum
    if spectrum is None or not np.any(np.isfinite(spectrum.power) & (spectrum.power > 0)):
        say(axes, "Power spectra", "no long, varying run\nof values on a grid")
        return
    peak = spectrum.power.max()
    styles = ("original", ORIGINAL, "-", 2.2), ("decoded", DECODED, "--", 1.4), ("error", ERROR, "-", 1.2)
    for power, (name, colour, dashes, width) in zip(spectrum.power / peak, styles):
        axes.loglog(
            spectrum.frequencies, np.where(power > 0, power, np.nan), dashes, color=colour, lw=width, label=name
        )
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(fontsize=8)
    label(
        axes, "Power spectra", f"cycles per step of {axis_name(comparison, comparison.spectrum_axis)}", "power / peak"
    )


def draw_gradients(axes: Any, comparison: Depiction) -> None:
    if not (errors := comparison.gradient_errors):
        say(axes, "Error in gradients", "no differences between\nneighbours on a grid")
        return
    percents = [100 * error for error in errors.values()]
    axes.bar_label(axes.barh(range(len(errors)), percents, 0.6, color=DECODED), fmt="%.2g%%", padding=2, fontsize=8)
    axes.set_yticks(range(len(errors)), [axis_name(comparison, axis)[-13:] for axis in errors], parse_math=False)
    axes.margins(x=0.25)
    axes.invert_yaxis()
    label(axes, "Error in gradients", "% of the gradient's rms")


def model_colour(models: tuple[str, ...]) -> Array:
    known = [MODELS.index(model) if model in MODELS else len(MODELS) for model in models]
    return np.mean([colormaps["Set2"](index) for index in known], axis=0)


def draw_chunks(axes: Any, comparison: Depiction) -> None:
    """Map the chunks that the section passes through."""
    title = "Chunks: model, bits per value"
    picks = comparison.section.picks
    key = tuple(slice(None) if axis in comparison.axes else pick[0] for axis, pick in enumerate(picks))
    if not comparison.axes or not (entries := comparison.stored.entries(key)):
        say(axes, title, "known only for .tcz files")
        return
    x, patches = comparison.axes[-1], []
    costs = np.array([8 * entry.size / entry.box.size for entry in entries])
    for entry, cost in zip(entries, costs):
        start, shape = entry.box
        low, height = (start[comparison.axes[0]], shape[comparison.axes[0]]) if len(comparison.axes) == 2 else (0, 1)
        # Where there is no room for figures, a paler chunk is a cheaper one.
        alpha = 1 if len(entries) <= MOST_LABELS else 0.25 + 0.75 * cost / costs.max()
        patches.append(Rectangle((start[x], low), shape[x], height, fc=(model_colour(entry.models), alpha), ec="white"))
        if len(entries) <= MOST_LABELS:
            axes.text(start[x] + shape[x] / 2, low + height / 2, f"{cost:.2g}", ha="center", va="center", fontsize=9)
    axes.add_collection(PatchCollection(patches, match_original=True))
    axes.margins(0)
    axes.autoscale_view()
    used = sorted({entry.models for entry in entries})
    axes.legend(
        handles=[Patch(fc=model_colour(each), label=" + ".join(each)) for each in used], fontsize=8, loc="upper right"
    )
    if len(entries) > MOST_LABELS:
        title = f"Chunks: {costs.min():.2g} (pale) to {costs.max():.2g} bits per value"
    if len(comparison.axes) == 1:
        axes.set_yticks([])
    label(axes, title, *(axis_name(comparison, axis) for axis in reversed(comparison.axes)))
