"""What the attributes of a lossy variable must say, and what they may no longer claim."""

import math
import re
from dataclasses import dataclass

import numpy as np

from tcompress.container.format.loss import ATTRIBUTE, Loss
from tcompress.sources.model import Attrs
from tcompress.spec.attributes import numbers

# The claims of the netCDF library, CF, NCO, netCDF4-python and xbitinfo.
_DIGITS = re.compile(r"(_?Quantize\w*Significant|(number_of_)?significant_)[Dd]igits|\w+_nsd")
_BITS = re.compile(r"(_?Quantize\w*Significant|(number_of_)?significant_)[Bb]its|\w+_nsb")
_RELATIVE = re.compile(r"(quantization|lossy_compression)_maximum_relative_error")
_DECIMALS = "least_significant_digit"
# These name the algorithm of a claim, and so go when it goes.
_POINTERS = ("quantization", "lossy_compression")


@dataclass(frozen=True)
class Mark:
    """What a lossy variable's attribute `tcompress` is to say."""

    loss: Loss
    relative_error: float = math.inf  # at most, of any value's own magnitude

    def outdated(self, attrs: Attrs) -> list[str]:
        """Name the attributes to remove: an older mark, and the broken claims."""
        return self.broken_claims(attrs) + [ATTRIBUTE] * (ATTRIBUTE in attrs)

    def broken_claims(self, attrs: Attrs) -> list[str]:
        """Name the attributes that claim more precision than the error leaves."""
        claims = {name: holds for name in attrs if (holds := self._holds(name, attrs)) is not None}
        names = [name for name, holds in claims.items() if not holds]
        if self.loss.max_error != 0 and not any(holds for name, holds in claims.items() if name != _DECIMALS):
            names += [name for name in _POINTERS if name in attrs]
        return names

    def applied(self, attrs: Attrs) -> Attrs:
        outdated = self.outdated(attrs)
        return {name: attrs[name] for name in attrs if name not in outdated} | {ATTRIBUTE: self.loss.mark(attrs)}

    def _holds(self, name: str, attrs: Attrs) -> bool | None:
        """Tell whether the error is within half of the last place that an attribute claims, if it claims one."""
        figure = next(iter(numbers(attrs, name).astype(float)), math.nan)
        with np.errstate(all="ignore"):
            if name == _DECIMALS:
                holds = self.loss.max_error <= np.power(10.0, -figure) / 2
            elif _DIGITS.fullmatch(name):
                holds = self.relative_error <= np.power(10.0, -figure) / 2
            elif _BITS.fullmatch(name):
                holds = self.relative_error <= np.power(2.0, -figure - 1) / 2
            elif _RELATIVE.fullmatch(name):
                holds = False  # It is the quantizer's own error, to which any other adds.
            else:
                return None
        return bool(holds) or self.loss.max_error == 0
