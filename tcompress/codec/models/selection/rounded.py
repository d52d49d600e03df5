"""A short way to a model for values that were rounded to a grid, as those of the filters are.

They must come back exactly, and would otherwise get a contest that the predictor mostly wins. Where they are rough, the
pyramid comes within a few percent of that, and is about twice as quick. Where they are few, the contest's samples take
longer than a model does.
"""

from tcompress.codec.entropy.sweep import MOST_AXES
from tcompress.codec.models.base import Encoded, Field, smallest
from tcompress.codec.models.predictor import encoder as predictor
from tcompress.codec.models.pyramid import ordering
from tcompress.codec.models.selection import fibres, screening
from tcompress.codec.models.selection.candidates import predicted, pyramidal

_FEWEST_CELLS, _MANY_CELLS = 1 << 12, 1 << 16
_SOME_BITS = 2.0  # a value, under plain interpolation
_TUCKER_RATIO = 0.6  # on fibres, below which Tucker may win by much
# The predictor's estimates are low. It may win by much if one is below this share of the pyramid's bits a value, or
# by so many bits.
_PREDICTOR_RATIO, _PREDICTOR_LEAD = 0.7, 1.4


def quickly(field: Field, workers: int) -> Encoded | None:
    """Return an encoding, unless the contest may find a far smaller one."""
    if field.fractions is None or field.values.size < _FEWEST_CELLS or not 1 < field.values.ndim <= MOST_AXES:
        return None
    order, is_small = ordering.of(field), field.values.size < _MANY_CELLS
    is_rough = order.mean_bits >= _SOME_BITS and not order.is_smooth
    if order.looks_like_noise or not (is_rough or is_small):
        return None
    # Sampling a small field's fibres takes as long as the pyramid does.
    if not (is_rough and is_small) and fibres.ratio(field) < _TUCKER_RATIO:
        return None
    if order.mean_bits < _SOME_BITS:
        return predicted(field, "default", workers)
    encoded = pyramidal(field, "default", workers, order)
    bits, estimate = field.bits(encoded), min(predictor.rough_bits(field, "fast"), screening.lorenzo_bits(field))
    is_in_doubt = estimate < max(_PREDICTOR_RATIO * bits, bits - _PREDICTOR_LEAD)
    return smallest(encoded, predicted(field, "default", workers) if is_in_doubt else None)
