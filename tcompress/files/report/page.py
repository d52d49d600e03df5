"""The report as one self-contained page."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.read import display
from tcompress.errors import InputError
from tcompress.extras import needs
from tcompress.files.archives.interface import Archive, ArchivedVariable
from tcompress.files.archives.opening import open_archive
from tcompress.files.inputs import Paths, as_paths
from tcompress.files.options import find
from tcompress.files.report.gather import Depiction, gather
from tcompress.files.verify import counterparts, mismatch, open_originals
from tcompress.files.work import Progress, Work
from tcompress.sources.model import SourceVariable
from tcompress.sources.output import PathLike, new_file
from tcompress.spec.bounds import Bounds

MOST_FIGURES = 50  # unless variables are named
HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 1250px; margin: 2em auto; padding: 0 1em }
h2 { border-top: 1px solid #ccc; margin-top: 1.6em; padding-top: .8em }
table { border-collapse: collapse; margin: .6em 0; font-size: 14px; display: block; overflow-x: auto }
th, td { text-align: left; padding: .15em 1.1em .15em 0; border-bottom: 1px solid #eee; vertical-align: top }
img { max-width: 100% } nav a { margin-right: .5em } .breach { color: #b00020; font-weight: bold }
</style>
"""


def report_file(
    original: Paths,
    compressed: PathLike,
    target: PathLike,
    *,
    variables: Sequence[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
) -> Path:
    """Write an HTML page that compares each lossy variable with its original, in bounded memory.

    Args:
        original: the file that was encoded, or all of those that were joined.
        compressed: a .tcz file, or a filtered netCDF-4 or HDF5 file.
        target: the page to write. Its path is returned.
        variables: names or patterns of those to draw. By default the 50 largest lossy ones are drawn.
        overwrite: replace `target` if it exists.
        workers: threads; by default one for each core.
        memory: about how many bytes to use.
        progress: called with a stage's name, its bytes done, and its bytes in all.
    """
    with needs("report"):
        from tcompress.files.report.figure import draw
    work, paths = Work.of(workers, memory, progress), as_paths(original)
    with (
        new_file(target, overwrite, [*paths, compressed]) as draft,
        open_archive(Path(compressed), work) as archive,
        open_originals(archive, paths) as inputs,
        draft.open("w", encoding="utf-8", errors="backslashreplace") as page,
    ):
        file = archive.variables
        originals, names = counterparts(archive, inputs), chosen(file, variables)
        require_comparable(originals, file, names)
        advance = work.stage("report", sum(file[name].nbytes for name in names))
        page.writelines(opening(Path(compressed).name, paths, archive, names))
        for number, name in enumerate(names):
            comparison = gather(originals[name], file[name], work, advance)
            page.writelines(section(number, comparison, draw(comparison)))
        page.writelines(derived_sections(originals, file, names, work))
        page.write("</body></html>\n")
    return Path(target)


def require_comparable(
    originals: Mapping[str, SourceVariable], file: Mapping[str, ArchivedVariable], names: Sequence[str]
) -> None:
    for name in names:
        if difference := mismatch(originals[name], file[name]) if name in originals else "the original has none":
            raise InputError(f"cannot compare {name}: {difference}")


def lossy_names(file: Mapping[str, ArchivedVariable]) -> list[str]:
    return [name for name, each in file.items() if each.shape and each.nbytes and not each.bounds.lossless]


def chosen(file: Mapping[str, ArchivedVariable], words: Sequence[str] | None) -> list[str]:
    lossy = lossy_names(file)
    if not words:
        largest = set(sorted(lossy, key=lambda name: -file[name].nbytes)[:MOST_FIGURES])
        return [name for name in lossy if name in largest]
    asked = {name for word in ([words] if isinstance(words, str) else words) for name in find(word, file)}
    if not asked.intersection(lossy):
        raise InputError(f"there is no loss to show in {', '.join(sorted(asked))}")
    return [name for name in lossy if name in asked]


def opening(title: str, paths: list[Path], archive: Archive, names: list[str]) -> Iterator[str]:
    file = archive.variables
    raw = sum(variable.nbytes for variable in file.values())
    source = paths[0].name + (f" and {len(paths) - 1:,} more files" if paths[1:] else "")
    yield f"{HEAD}<title>{escape(title)}</title></head><body><h1>{escape(title)} beside {escape(source)}</h1>"
    yield f"<p>{display.size_text(raw)} of values in {display.size_text(archive.nbytes)}: "
    yield f"ratio {display.ratio_text(raw / archive.nbytes)}.</p>"
    yield "<nav>" + " ".join(f'<a href="#v{n}">{escape(name)}</a>' for n, name in enumerate(names)) + "</nav>"
    if len(names) < (count := len(lossy_names(file))):
        yield f"<p>{len(names)} of {count:,} lossy variables are drawn; <code>--var</code> chooses others.</p>"
    yield display.variables_html(list(file.values()), None) + display.attrs_html(archive.groups[""])


def section(number: int, comparison: Depiction, png: bytes) -> Iterator[str]:
    stored = comparison.stored
    long_name = stored.attrs.get("long_name", stored.attrs.get("description"))
    yield f'<h2 id="v{number}">{escape(stored.name + (f": {long_name}" if long_name else ""))}</h2>'
    for breach in comparison.errors.breaches(stored.bounds):
        yield f'<p class="breach">Breach: {escape(breach)}. Is this the file that was encoded?</p>'
    figures = figures_of(comparison)
    yield display.html_table([list(figures.values())], list(figures))
    yield f"<p>{escape(caption(comparison))}</p>"
    picture = base64.b64encode(png).decode()
    yield f'<img alt="{escape(stored.name)}: slices and errors" src="data:image/png;base64,{picture}">'
    yield display.attrs_html(stored.attrs)


def derived_sections(
    originals: Mapping[str, SourceVariable], file: Mapping[str, ArchivedVariable], names: list[str], work: Work
) -> Iterator[str]:
    """Draw the derived quantities that use any of the named variables."""
    from tcompress.files.derived.measuring import Measurer, quantities_of
    from tcompress.files.report.derived import DerivedDepiction
    from tcompress.files.report.figure import draw_derived

    for quantity in [each for each in quantities_of(file) if set(each.variables) & set(names)][:MOST_FIGURES]:
        require_comparable(originals, file, quantity.variables)
        depiction = DerivedDepiction(Measurer(originals, file, work), quantity)
        check = depiction.check
        yield f"<h2>Derived: <code>{escape(check.expression)}</code></h2>"
        for breach in check.breaches:
            yield f'<p class="breach">Breach: {escape(breach)}. Is this the file that was encoded?</p>'
        row = [", ".join(check.variables), f"{check.limit:g}", f"{check.max_error:.3g}", f"{depiction.spread:.4g}"]
        yield display.html_table([row], ["variables", "limit", "max error", "range"])
        if depiction.axes:  # a single number needs no picture
            picture = base64.b64encode(draw_derived(depiction)).decode()
            yield f'<img alt="{escape(check.expression)}: slices and errors" src="data:image/png;base64,{picture}">'


def figures_of(comparison: Depiction) -> dict[str, Any]:
    errors, stored = comparison.errors, comparison.stored
    return {
        "bound": stored.bounds,
        "ratio": display.ratio_text(stored.summary.ratio),
        "range": f"{errors.spread:.4g}",
        "max error": f"{errors.max_error:.3g}",
        "rms error": f"{errors.rms_error:.3g}",
        "bias (mean error)": f"{comparison.bias:+.2g}",
        "PSNR": f"{errors.reached(Bounds(psnr=0))['psnr']:.1f} dB",
        "units": stored.attrs.get("units", ""),
    }


def caption(comparison: Depiction) -> str:
    stored, picks = comparison.stored, comparison.section.picks
    names = stored.dims or [f"axis {axis}" for axis in range(len(picks))]
    fixed = [f"{names[axis]} = {pick[0]}" for axis, pick in enumerate(picks) if axis not in comparison.axes]
    thinned = [f"one in {picks[axis].step} along {names[axis]}" for axis in comparison.axes if picks[axis].step > 1]
    text = f"The slices are at {', '.join(fixed)}. " if fixed else ""
    text += f"They show {' and '.join(thinned)}. " if thinned else ""
    text += "White lines are the thresholds. " if stored.bounds.thresholds and len(comparison.axes) == 2 else ""
    text += "The real part is drawn. " if stored.dtype.kind == "c" else ""
    return text + "Grey cells are missing. The histogram, spectra and gradients are of the whole variable."
