"""The features that a stored variable may need of its reader, and that this version has.

A variable needs the models that its chunks name, the keywords of its bounds, and whatever its declaration
lists in `features`. Anything new that an older reader would misread gets a name here and in
formats/container.md.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from tcompress.spec.bounds import Bounds

MODELS = ("constant", "exact", "functional", "interpolate", "mesh", "predict", "pyramid", "tt", "tucker")
TIER_FEATURES = ("tiers", "refined", "refined-tucker")
KNOWN = frozenset({*MODELS, *TIER_FEATURES, *(keyword.name for keyword in fields(Bounds))})


def unknown(features: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in features if name not in KNOWN)


@dataclass(frozen=True)
class UnknownBounds(Bounds):
    """Bounds that only a newer version understands. They can be shown, and nothing more."""

    keywords: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        pass

    def as_dict(self) -> dict[str, Any]:
        return self.keywords
