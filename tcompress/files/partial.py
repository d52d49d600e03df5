"""Judging some members of a series by bounds that rest on all of it."""

from collections.abc import Iterator, Sequence

import numpy as np

from tcompress.base.boxes import Box
from tcompress.files.archives.interface import ArchivedVariable
from tcompress.files.archives.members import as_source
from tcompress.files.measure import Errors, measure, physical
from tcompress.files.work import Work
from tcompress.sources.model import listing


def within_series(errors: Errors, stored: ArchivedVariable, work: Work) -> Errors:
    """Return the figures that the series would have if its other members were just as they decode.

    A breach in those is a breach of the whole. The index is asked first, and the series decoded only if that fails.
    """
    summary, indexed = stored.summary, Errors(count=stored.summary.count, is_real=errors.is_real)
    if errors.is_real and summary.count:
        low, high = np.sort(physical(np.array([summary.minimum, summary.maximum]), stored))
        indexed.ends[:] = low, -high
    judged = _among(errors, indexed, stored)
    if not any(bound.is_relative and not bound.holds(bound.reached(judged)) for bound in stored.bounds.each):
        return judged
    decoded = measure(as_source(stored), stored, stored, Box.whole(stored.shape), work, lambda _: None)
    return _among(errors, decoded, stored)


def _among(errors: Errors, series: Errors, stored: ArchivedVariable) -> Errors:
    """Decoding may have narrowed a range by the error at either end, unless the extremes were kept."""
    judged, summary = Errors(), stored.summary
    judged.add(errors)
    judged.count = max(series.count, errors.count)
    judged.norm = max(series.norm + summary.rms_error * series.count**0.5, errors.norm)
    ends = series.ends.copy()
    if not summary.safeguards or not errors.is_real:
        ends -= summary.max_error
    judged.ends = np.minimum(errors.ends, ends)
    for part, figures in errors.levels.items():
        if part in series.levels:
            judged.levels[part] = np.append(np.minimum(figures[:4], series.levels[part][:4] + figures[4]), figures[4])
    return judged


def unproven(variables: Sequence[ArchivedVariable]) -> Iterator[str]:
    """Tell what the measured members cannot show of these joined variables."""
    ranged = [each.name for each in variables if any(bound.rests_on_range for bound in each.bounds.each)]
    averaged = [each.name for each in variables if any(bound.is_average for bound in each.bounds.each)]
    if ranged:
        yield (
            f"the range of {listing(ranged, 5)} is that of the whole series, and is taken from the archive; "
            "only all the originals can confirm it"
        )
    if averaged:
        yield (
            f"the average error of {listing(averaged, 5)} is bounded over the whole series; these files alone do not "
            "break that bound, but only all the originals can show that it holds"
        )
