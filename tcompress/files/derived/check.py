"""What `verify` finds of a derived quantity."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DerivedCheck:
    """A limit on an expression, and the largest error that it was found to have."""

    expression: str
    variables: list[str]
    limit: float
    max_error: float  # infinite if a result has become, or has ceased to be, missing or infinite

    @property
    def breaches(self) -> list[str]:
        breach = f"{self.expression} is off by {self.max_error:.6g}, past the limit of {self.limit:g}"
        return [] if self.max_error <= self.limit else [breach]
