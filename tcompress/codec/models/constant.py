"""One value for every cell."""

import numpy as np

from tcompress.codec import wire
from tcompress.codec.models import registry
from tcompress.codec.models.base import ABSENT, DecodedWhole, Decoder, Encoded, Field, Frame


def encode(field: Field) -> Encoded | None:
    """Return None unless the middle of the values' range is near enough to all of them."""
    allowed = min(field.step // 2, field.rms)
    first, middle = field.values.item(0), field.values.item(field.values.size // 2)
    if ABSENT not in (first, middle) and abs(first - middle) > 2 * allowed:
        return None
    for values in field.values.reshape(-1)[::1021], field.values:
        present = values[values != ABSENT] if field.holes else values
        low, high = (int(present.min()), int(present.max())) if present.size else (0, 0)
        middle = (low + high) // 2
        if high - middle > allowed:
            return None
    decoded = np.broadcast_to(np.int32(middle), field.values.shape)
    return Encoded(registry.tag("constant") + wire.counts(middle), decoded, ("constant",))


def parse(reader: wire.Reader, frame: Frame) -> Decoder:
    value = np.int32(reader.count(frame.top, "constant"))
    return DecodedWhole(lambda: np.broadcast_to(value, frame.shape))
