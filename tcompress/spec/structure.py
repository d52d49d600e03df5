"""What a field's axes mean."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Components:
    """Different quantities that are stacked in one variable.

    Without `runs`, index i along `axis` is component i. With them, `axis` is cut into consecutive
    runs of those lengths, which sum to its length, and run j belongs to component j % len(names).
    """

    axis: int
    names: tuple[str, ...]
    runs: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Structure:
    """The axes of a field that have a known meaning. They count from zero, and no two are the same."""

    vertical_axis: int | None = None
    time_axis: int | None = None
    components: Components | None = None
