"""The tasks that the pipeline runs on each chunk. The codec is imported late, since loading it takes time."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import zstandard

from tcompress.base.arrays import Array
from tcompress.base.blas import one_blas_thread
from tcompress.base.boxes import Box
from tcompress.codec import plain
from tcompress.codec.encoded import EncodedChunk
from tcompress.spec.options import Options
from tcompress.spec.points import points_in
from tcompress.spec.tolerance import Tolerance

if TYPE_CHECKING:
    from tcompress.codec.models.sharing import Demand


def encode_box(
    values: Array, box: Box, tolerance: Tolerance, options: Options, workers: int = 1, points: Array | None = None
) -> EncodedChunk:
    """Encode the values that lie in `box` of a variable with the given tolerance."""
    if values.dtype.kind in "SUMm":
        level = plain.highest_level(values.nbytes, options.effort)
        data = zstandard.compress(values.astype(values.dtype.newbyteorder("<")).tobytes(), level)
        return EncodedChunk(data, ("exact",), values.size, math.nan, math.nan, 0.0, 0.0)
    from tcompress.codec import recasting

    with one_blas_thread:
        if tolerance.coarser:
            from tcompress.codec import tiers

            own = [(factor, tier.within(box)) for factor, tier in tolerance.tiers]
            return tiers.encode(values, own, options, workers, points_in(points, box))
        return recasting.encode(values, tolerance.within(box), options, workers, points_in(points, box))


def encode_share(
    tolerance: Tolerance, shares: Mapping[Box, float], options: Options, points: Array | None,
    values: Array, box: Box, workers: int,
) -> EncodedChunk:  # fmt: skip
    """Encode a box within its own share of the limit on the average error, if it has one."""
    own = tolerance
    if shares:
        own = tolerance.in_each_tier(lambda tier: replace(tier, rms=tier.rms / tolerance.rms * shares[box]))
    return encode_box(values, box, own, options, workers, points)


def rms_demand(tolerance: Tolerance, values: Array, box: Box, workers: int) -> "Demand":
    from tcompress.codec.chunk import demand

    with one_blas_thread:
        return demand(values, tolerance)


def rms_shares(demands: "Mapping[Box, Demand]", tolerance: Tolerance) -> dict[Box, float]:
    from tcompress.codec.models.sharing import shares

    boxes = sorted(demands)
    return dict(zip(boxes, shares([demands[box] for box in boxes], tolerance.rms)))


def unbiased_fineness(tolerance: Tolerance, values: Array, box: Box, workers: int) -> float:
    from tcompress.codec import order

    return order.unbiased_fineness(values, tolerance)
