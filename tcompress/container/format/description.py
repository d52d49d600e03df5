"""The bytes that describe a chunk or a page: its box, its extremes, its errors and its models."""

import math
import operator
import struct

import numpy as np

from tcompress.base.boxes import Box
from tcompress.codec import wire
from tcompress.container.format.entry import Entry, parse_models
from tcompress.spec.tiers import MOST_TIERS

LARGEST_COUNT = 2**63 - 1
_FIGURES = 5
_FORMS = 4**_FIGURES
# The forms of a figure. Two bits name each, and only the last two take further bytes.
_ZERO, _NAN, _SINGLE, _DOUBLE = range(4)
_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_described = operator.attrgetter(*Entry._fields[: Entry._fields.index("surplus") + 1], "tier")


def pack_description(entry: Entry) -> bytes:
    box, figures = entry.box, (entry.minimum, entry.maximum, entry.max_error, entry.rms_error, entry.mean_error)
    forms, numbers = zip(*map(_pack_figure, figures))
    all_forms = sum(form << 2 * place for place, form in enumerate(forms)) + entry.tier * _FORMS
    counts = wire.counts(*box.start, *box.shape, box.size - entry.count, entry.surplus, all_forms)
    return b"".join([counts, wire.sized(",".join(entry.models).encode("ascii")), *numbers])


def parse_description(reader: wire.Reader, rank: int) -> Entry:
    start, shape = (tuple(reader.count(LARGEST_COUNT, "box", least) for _ in range(rank)) for least in (0, 1))
    box = Box(start, shape)
    count, surplus = box.size - reader.count(box.size, "count of values"), reader.count(LARGEST_COUNT, "surplus")
    tier, forms = divmod(reader.count(MOST_TIERS * _FORMS - 1, "form of figures"), _FORMS)
    models = parse_models(reader.sized())
    low, high, largest, rms, mean = (_parse_figure(reader, forms >> 2 * place & 3) for place in range(_FIGURES))
    return Entry(box, count, low, high, largest, rms, mean, models, surplus, tier=tier)


def same_description(one: Entry, other: Entry) -> bool:
    # A figure may be NaN, which equals itself only as bytes.
    return _described(one) == _described(other) or pack_description(one) == pack_description(other)


def _pack_figure(figure: float) -> tuple[int, bytes]:
    """Return the shortest form that loses nothing."""
    if math.isnan(figure):
        return _NAN, b""
    if not any(double := struct.pack("<d", figure)):
        return _ZERO, b""
    if abs(figure) <= _LARGEST_SINGLE and struct.unpack("<f", single := struct.pack("<f", figure))[0] == figure:
        return _SINGLE, single
    return _DOUBLE, double


def _parse_figure(reader: wire.Reader, form: int) -> float:
    if form == _SINGLE:
        return struct.unpack("<f", reader.take(4))[0]
    if form == _DOUBLE:
        return struct.unpack("<d", reader.take(8))[0]
    return math.nan if form == _NAN else 0.0
