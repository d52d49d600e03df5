"""How hard the encoder looks for a small encoding, and among which models."""

from dataclasses import dataclass
from typing import Literal

Effort = Literal["fast", "default", "best"]
Method = Literal["auto", "tucker", "tt", "functional", "predict"]


@dataclass(frozen=True)
class Options:
    """How to look for a small encoding. Decoding needs none of this."""

    effort: Effort = "default"
    method: Method = "auto"
    # Return values of one fixed grid, so that re-encoding decoded values adds no error.
    # It goes with one of `absolute` and `relative`.
    snapped: bool = False
    # The first axis runs over the steps of a long series, of which readers often want just one.
    series: bool = False
