"""Figures and tables for people to read, in a notebook or on a page."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

MOST_ROWS = 100
LONGEST_VALUE = 300


def size_text(count: float) -> str:
    """
    >>> size_text(999), size_text(999_999), size_text(3_038_932)
    ('999 B', '1 MB', '3.04 MB')
    """
    power = min(int(math.log10(max(count, 1) * 1.0005)) // 3, 5)
    return f"{count / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}"


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.1f}"


def shape_text(dims: Sequence[str] | None, shape: Sequence[int]) -> str:
    sides = [f"{dim}={length}" for dim, length in zip(dims or (), shape)] or map(str, shape)
    return f"({', '.join(sides)})"


def html_table(rows: Iterable[Sequence[Any]], headings: Sequence[str] = ()) -> str:
    """Escape every cell."""

    def row(cells: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    head = f"<thead>{row(headings, 'th')}</thead>" if headings else ""
    return f"<table>{head}<tbody>{''.join(row(cells, 'td') for cells in rows)}</tbody></table>"


def attrs_html(attrs: Mapping[str, Any]) -> str:
    if not attrs:
        return ""
    texts = {name: str(value) for name, value in attrs.items()}
    rows = [(name, text[:LONGEST_VALUE] + "…" * (len(text) > LONGEST_VALUE)) for name, text in texts.items()]
    return f"<details><summary>Attributes ({len(rows)})</summary>{html_table(rows)}</details>"


def variables_html(variables: Sequence[Any], most: int | None = MOST_ROWS) -> str:
    """Tabulate stored variables from the index alone."""
    headings = "variable", "type", "shape", "bound", "size", "ratio", "max error", "models"
    rows = [
        (
            each.name,
            each.dtype,
            shape_text(each.dims, each.shape),
            f"exact ({each.notes['exact']})" if "exact" in each.notes else summary.bounds,
            size_text(summary.nbytes),
            ratio_text(summary.ratio),
            f"{summary.max_error:.3g}",
            ", ".join(summary.models),
        )
        for each, summary in ((each, each.summary) for each in variables[:most])
    ]
    more = f"<p>… and {len(variables) - len(rows):,} more</p>" if len(variables) > len(rows) else ""
    return html_table(rows, headings) + more


def file_html(file: Any) -> str:
    raw = sum(variable.nbytes for variable in file.values())
    title = f"{len(file):,} variables in {size_text(file.nbytes)}, ratio {ratio_text(raw / file.nbytes)}"
    return f"<p><b>tcompress.File</b>: {title}</p>{variables_html(list(file.values()))}{attrs_html(file.attrs)}"


def variable_html(variable: Any) -> str:
    summary = variable.summary
    facts = [
        ("stored values", f"{summary.minimum:.6g} to {summary.maximum:.6g}"),
        (
            "missing or sentinels" if summary.sentinels else "missing",
            f"{variable.size - summary.count:,} of {variable.size:,}",
        ),
        ("rms error", f"{summary.rms_error:.3g}"),
        ("bias", "not recorded" if math.isnan(summary.mean_error) else f"{summary.mean_error:.3g}"),
        ("chunks", f"{summary.chunks:,} of shape {variable.chunk_shape}"),
    ]
    return variables_html([variable]) + html_table(facts) + attrs_html(variable.attrs)
