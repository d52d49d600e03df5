"""How far values are from their first original, and the attribute that carries this from file to file."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.container.format.metadata import Summary
from tcompress.spec.bounds import Bounds

ATTRIBUTE = "tcompress"
EARLIER_NOTE = "earlier"  # a stored variable's note of the errors that its source had
_FIGURES = ("max_error", "rms_error", "mean_error", "earlier_error")


@dataclass(frozen=True)
class Loss:
    """Errors in physical units, summed over every encoding of the values. NaN stands for unknown."""

    bounds: Bounds | None = None  # of the latest encoding
    max_error: float = math.nan
    rms_error: float = math.nan
    mean_error: float = math.nan
    earlier_error: float = 0.0  # the part of `max_error` that the values had before the latest encoding

    @classmethod
    def of(cls, summary: Summary) -> "Loss":
        mean_error = 0.0 if summary.bounds.lossless else summary.mean_error
        return cls(summary.bounds, summary.max_error, summary.rms_error, mean_error)

    @classmethod
    def marked(cls, attrs: Mapping[str, Any]) -> "Loss | None":
        """Read a variable's mark. Other tools copy it onto whatever they compute, maybe in other units."""
        mark = mark_of(attrs)
        loss = cls.from_json(mark)
        if loss and loss.is_lossy and mark.get("units", _units(attrs)) != _units(attrs):
            return cls(loss.bounds)
        return loss

    @classmethod
    def before(cls, notes: Mapping[str, Any], attrs: Mapping[str, Any]) -> "Loss | None":
        """Return the errors that a stored variable's values had when they were encoded."""
        return cls.from_json(notes.get(EARLIER_NOTE)) or cls.marked(attrs)

    @classmethod
    def from_json(cls, data: Any) -> "Loss | None":
        try:
            given = {"mean_error": None, "earlier_error": 0.0} | data
            figures = (math.nan if given[key] is None else float(given[key]) for key in _FIGURES)
            loss = cls(Bounds(**given["bound"]) if given["bound"] else None, *figures)
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
        return None if loss.max_error < 0 or loss.rms_error < 0 else loss

    @property
    def is_exact(self) -> bool:
        """Whether the latest encoding kept every bit."""
        return self.bounds is not None and self.bounds.lossless

    @property
    def is_lossy(self) -> bool:
        return not self.is_exact or self.max_error != 0

    def after(self, earlier: "Loss | None") -> "Loss":
        """Add the errors that the values had already. Each sum but the mean's is an upper limit."""
        if earlier is None:
            return self
        sums = {key: getattr(self, key) + getattr(earlier, key) for key in ("max_error", "rms_error", "mean_error")}
        return replace(self, **sums, earlier_error=earlier.max_error)

    def scaled(self, scale: float) -> "Loss":
        size = abs(scale)
        return replace(
            self, max_error=self.max_error * size, rms_error=self.rms_error * size, mean_error=self.mean_error * scale
        )

    def to_json(self) -> dict[str, Any]:
        figures = {key: getattr(self, key) for key in _FIGURES if key != "earlier_error" or self.earlier_error}
        known = {key: figure if math.isfinite(figure) else None for key, figure in figures.items()}
        return {"bound": self.bounds and self.bounds.as_dict(), **known}

    def mark(self, attrs: Mapping[str, Any], **more: Any) -> str:
        """Return the mark, in ASCII, for a variable with these attributes."""
        units = {"units": _units(attrs)} if _units(attrs) else {}
        return json.dumps(self.to_json() | units | more)


def mark_of(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON object in a variable's mark: an empty one if there is none, or it does not parse."""
    try:
        mark = json.loads(np.asarray(attrs[ATTRIBUTE]).item())
    except (LookupError, TypeError, ValueError, RecursionError):
        return {}
    return mark if isinstance(mark, dict) else {}


def _units(attrs: Mapping[str, Any]) -> str:
    units = attrs.get("units")
    return units.strip() if isinstance(units, str) else ""
