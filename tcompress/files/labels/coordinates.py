"""Finding the cells of a coordinate that a value or a range of values means."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.errors import InputError
from tcompress.files.archives.interface import ArchivedVariable
from tcompress.files.labels.dates import DAY_FIELDS, Date, date_text, dates_of, parse_date
from tcompress.sources.conventions import text
from tcompress.spec.attributes import packing_of

CIRCLE = 360.0
_EAST = ("degrees_east", "degree_east", "degrees_e", "degree_e", "degreese", "degreee")
_ROUNDINGS = 4  # how many a coordinate may have gathered while it was computed


class Coordinate(ABC):
    """The values of a 1-D variable that are not missing, and their indices."""

    def __init__(self, name: str, values: Any, indices: Array) -> None:
        self.name, self.values, self.indices = name, values, indices

    @abstractmethod
    def between(self, low: Any, high: Any) -> Array:
        """Tell which values lie in a range. Its ends are included, and None leaves one open."""

    def equal(self, label: Any) -> Array:
        return self.between(label, label)

    def is_period(self, label: Any) -> bool:
        """Tell whether one label stands for a range, and so keeps its dimension."""
        return False

    def nearest(self, label: Any) -> str:
        return ""

    def shown(self, place: int) -> str:
        return str(self.values[place])

    def pick(self, label: Any) -> slice | int:
        """Return the index of one label, or the slice of a slice of labels."""
        is_range = isinstance(label, slice)
        if is_range and label.step is not None:
            raise InputError(f"a range of {self.name} takes no step; --slice does")
        asked = ":".join("" if end is None else str(end) for end in (label.start, label.stop)) if is_range else label
        places = np.flatnonzero(self.between(label.start, label.stop) if is_range else self.equal(label))
        if not places.size:
            nearest = "" if is_range else self.nearest(label)
            extent = f"it runs from {self.shown(0)} to {self.shown(-1)}"
            raise InputError(f"{self.name}={asked} selects nothing: {extent}{nearest}")
        found = self.indices[places]
        if (gaps := np.flatnonzero(np.diff(found) > 1)).size:
            first, last = (places[0], places[gaps[0]]), (places[gaps[-1] + 1], places[-1])
            runs = " and ".join(":".join(map(self.shown, run)) for run in (first, last))
            raise InputError(
                f"{self.name}={asked} lies in separate runs of cells, such as {runs}; select one at a time"
            )
        if is_range or found.size > 1 or self.is_period(label):
            return slice(int(found[0]), int(found[-1]) + 1)
        return int(found[0])


class Numbers(Coordinate):
    def number(self, label: Any) -> Any:
        try:
            if self.values.dtype.kind in "iu" and str(label).lstrip("-").isdecimal():
                return int(label)  # a float would round large identifiers
            if not math.isnan(number := float(label)):
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"{self.name} holds numbers, from {self.shown(0)} to {self.shown(-1)}, and {label!r} is none")

    def limits(self, low: Any, high: Any) -> tuple[Any, Any]:
        """As in xarray, a range runs the way the coordinate does. A descending one takes two ends in either order."""
        ends = [None if end is None else self.number(end) for end in (low, high)]
        if self.values[0] > self.values[-1] and np.all(self.values[1:] <= self.values[:-1]):
            ends = ends[::-1] if None in ends else sorted(ends)  # type: ignore[type-var]
        return -math.inf if ends[0] is None else ends[0], math.inf if ends[1] is None else ends[1]

    def within(self, low: Any, high: Any) -> Array:
        values = self.values
        if values.dtype.kind != "f":
            return (low <= values) & (values <= high)
        # A label names the stored number nearest to it, as 0.1 does in single precision.
        with np.errstate(over="ignore"):
            low, high = (float(values.dtype.type(end)) for end in (low, high))
        values = values.astype(float)
        step = np.abs(np.diff(values)).min(initial=math.inf)
        room = min(_ROUNDINGS * float(np.spacing(np.abs(self.values).max())), step / 4)
        return (low - room <= values) & (values <= high + room)

    def between(self, low: Any, high: Any) -> Array:
        return self.within(*self.limits(low, high))

    def distances(self, number: float) -> Array:
        return np.abs(self.values.astype(float) - number)

    def nearest(self, label: Any) -> str:
        return f", and the nearest is {self.shown(int(np.argmin(self.distances(self.number(label)))))}"


class LongitudeCoordinate(Numbers):
    """Degrees east, in which −100 and 260 are the same."""

    def between(self, low: Any, high: Any) -> Array:
        low, high = self.limits(low, high)
        if low > high and low - high > CIRCLE / 2:  # as in 350:10
            high += CIRCLE
        direct = self.within(low, high)
        if not math.isfinite(high - low):
            return direct
        turns = (-CIRCLE, CIRCLE)
        turned = np.any([self.within(low + turn, high + turn) for turn in turns], axis=0)
        # An end that is also the grid's other edge, as 180 is beside −180, does not take a range across the seam.
        edges = np.any([self.within(end + turn, end + turn) for end in (low, high) for turn in turns], axis=0)
        return direct if direct.any() and not np.any(turned & ~edges & ~direct) else direct | turned

    def distances(self, number: float) -> Array:
        return np.abs((self.values.astype(float) - number + CIRCLE / 2) % CIRCLE - CIRCLE / 2)


class Dates(Coordinate):
    """A partial date stands for all of its year, month, day, hour or minute."""

    def date(self, label: Any) -> Date:
        if not (date := parse_date(label)):
            raise InputError(f"{self.name} holds dates, such as {self.shown(0)}, and {label!r} is none")
        return date

    def between(self, low: Any, high: Any) -> Array:
        first, last = (() if end is None else self.date(end) for end in (low, high))
        if self.values[0] > self.values[-1] and not (first and last and first[: len(last)] <= last):
            first, last = last, first
        return np.array([first <= date and date[: len(last)] <= last for date in self.values])

    def is_period(self, label: Any) -> bool:
        given = len(self.date(label))
        return given < DAY_FIELDS or any(any(date[given:]) for date in self.values)

    def nearest(self, label: Any) -> str:
        date = self.date(label)
        before = max((each for each in self.values if each < date), default=None)
        after = min((each for each in self.values if each > date), default=None)
        return f", and the nearest are {date_text(before)} and {date_text(after)}" if before and after else ""

    def shown(self, place: int) -> str:
        return date_text(self.values[place])


class Names(Coordinate):
    """A range runs from the place of one name to that of another."""

    def equal(self, label: Any) -> Array:
        return self.values == str(label)

    def between(self, low: Any, high: Any) -> Array:
        since = np.ones(len(self.values), bool) if low is None else np.cumsum(self.equal(low)) > 0
        return since if high is None else since & (np.cumsum(self.equal(high)[::-1])[::-1] > 0)


def coordinate_of(variable: ArchivedVariable) -> Coordinate:
    values, name = np.asarray(variable[...]), variable.name
    kind = values.dtype.kind
    if kind in "SU":
        values = np.strings.decode(values, errors="replace") if kind == "S" else values
        present = np.ones(values.shape, bool)
    elif kind in "iufM":
        present = ~(np.isnat(values) if kind == "M" else variable.missing.mask(values) | ~np.isfinite(values))
    else:
        raise InputError(f"{name} holds {values.dtype}, which cannot be selected by value; use --slice")
    if not present.any():
        raise InputError(f"{name} has no values to select by")
    values, indices = values[present], np.flatnonzero(present)
    if kind in "SU":
        return Names(name, np.strings.strip(values), indices)
    if packing := packing_of(variable.attrs):
        values = values * packing.scale + packing.offset
    if dates := dates_of(values, variable.attrs):
        return Dates(name, dates, indices)
    units, standard_name = text(variable.attrs, "units").lower(), text(variable.attrs, "standard_name")
    is_longitude = units in _EAST or (standard_name == "longitude" and units.startswith("deg"))
    return (LongitudeCoordinate if is_longitude else Numbers)(name, values, indices)
