"""What a file says of each of its variables."""

import copy
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import NUMERIC
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import MAX_BYTES, MAX_RANK, check_chunk_size
from tcompress.container.format.attributes import from_json, parse_dtype, to_json
from tcompress.container.format.entry import Entry, summed
from tcompress.container.format.features import TIER_FEATURES, UnknownBounds, unknown
from tcompress.container.format.mesh import are_names
from tcompress.errors import CorruptError, InputError, NewerError
from tcompress.spec.bounds import Bounds
from tcompress.spec.missing import Missing
from tcompress.spec.packing import Packing
from tcompress.spec.points import Coords, digest
from tcompress.spec.safeguards import Safeguards
from tcompress.spec.settings import Settings
from tcompress.spec.survey import Survey
from tcompress.spec.tiers import MOST_TIERS

# The keys of a declaration that mean the same whatever features the variable needs.
_FIXED_KEYS = ("name", "shape", "lost", "features")


@dataclass(frozen=True)
class Declaration:
    """All that describes a variable but its chunks."""

    name: str
    shape: Shape
    dtype: np.dtype
    chunk_shape: Shape  # the usual one: chunks may be any boxes
    bounds: Bounds
    dims: tuple[str, ...] | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    missing: Missing = field(default_factory=Missing)
    packing: Packing | None = None
    sentinels: tuple[float, ...] = ()
    keep_zeros: bool = False
    role: str = "array"  # or "stream", which grows along its first axis, or "blob"
    lost: tuple[Box, ...] = ()  # the regions that `recover` could not save
    coords: Coords | None = None  # the variables that hold its mesh
    points_digest: str | None = None
    safeguards: Safeguards | None = None
    tiers: tuple[Bounds, ...] = ()  # the bounds of the tiers before the last
    # What a reader needs. The names of the bounds and of the chunks' models are added when it is stored.
    features: tuple[str, ...] = field(default=(), compare=False)
    verbatim: dict[str, Any] = field(default_factory=dict)  # keys from a newer version, to be stored as they came

    def __post_init__(self) -> None:
        rank = len(self.shape)
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"a variable's name must be text that is not empty, not {self.name!r}")
        if rank > MAX_RANK or not are_lengths(self.shape, 0):
            raise InputError(f"{self.name!r} needs a shape of up to {MAX_RANK} lengths, not {self.shape}")
        if math.prod(max(length, 1) for length in self.shape) * self.dtype.itemsize > MAX_BYTES:
            raise InputError(f"{self.name!r} of shape {self.shape} passes the limit of {MAX_BYTES} bytes")
        if len(self.chunk_shape) != rank or not are_lengths(self.chunk_shape, 1):
            raise InputError(f"chunks must be {rank} positive lengths, not {self.chunk_shape}")
        check_chunk_size(self.chunk_shape, self.dtype)
        if self.dims is not None and [isinstance(name, str) for name in self.dims] != [True] * rank:
            raise InputError(f"dims must be {rank} names, one for each axis of {self.name!r}: {self.dims}")
        if self.coords is not None and not (are_names(self.coords) and isinstance(self.points_digest, str)):
            raise InputError(f"coords must name variables, not be {self.coords!r}")
        if self.tiers and (len(self.tiers) >= MOST_TIERS or self.role != "array" or self.dtype not in NUMERIC):
            raise InputError(f"{self.name!r} cannot have {len(self.tiers) + 1} tiers")
        if self.role not in ("array", "stream", "blob") or (self.role != "array" and not rank):
            raise InputError(f"{self.name!r} of shape {self.shape} cannot be a {self.role!r}")

    @classmethod
    def of(
        cls,
        name: str,
        shape: Shape,
        chunk_shape: Shape,
        settings: Settings,
        dims: tuple[str, ...] | None = None,
        attrs: Mapping[str, Any] | None = None,
        coords: Coords | None = None,
    ) -> "Declaration":
        return cls(
            name,
            shape,
            settings.dtype,
            chunk_shape,
            settings.bounds,
            dims,
            dict(attrs or {}),
            missing=settings.missing,
            packing=settings.packing,
            coords=coords,
            points_digest=None if settings.points is None else digest(settings.points).hex(),
            tiers=settings.coarser_bounds,
        )

    def settled(self, survey: Survey, settings: Settings) -> "Declaration":
        """Add what is known only once the values have been surveyed."""
        keep_zeros, safeguards = 0 in settings.kept(survey), settings.safeguards(survey)
        notes = self.notes | (
            settings.request.notes(math.prod(self.shape) * self.dtype.itemsize) if settings.request else {}
        )
        return replace(self, notes=notes, sentinels=survey.sentinels, keep_zeros=keep_zeros, safeguards=safeguards)

    def check_readable(self) -> None:
        if lacking := unknown(self.features):
            raise NewerError(f"{self.name!r} needs a newer tcompress, since it uses {', '.join(map(repr, lacking))}")

    def to_json(self, models: Iterable[str] = ()) -> dict[str, Any]:
        features = sorted({*self.features, *self.bounds.as_dict(), *models, *["tiers"] * bool(self.tiers)})
        return self._known_json() | copy.deepcopy(self.verbatim) | {"features": features}

    def _known_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "role": self.role,
            "shape": self.shape,
            "dtype": self.dtype.newbyteorder("<").str,
            "chunk_shape": self.chunk_shape,
            "dims": self.dims,
            "bounds": self.bounds.as_dict(),
            "missing": to_json(astuple(self.missing)),
            "packing": self.packing and to_json(astuple(self.packing)),
            "sentinels": self.sentinels,
            "keep_zeros": self.keep_zeros,
            "lost": self.lost,
            "coords": self.coords,
            "points_digest": self.points_digest,
            "safeguards": self.safeguards and self.safeguards.to_json(),
            "tiers": tuple(each.as_dict() for each in self.tiers),
            "attrs": to_json(self.attrs),
            "notes": to_json(self.notes, "notes"),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Declaration":
        features = dict(data).get("features", [])
        if not (isinstance(features, list) and all(isinstance(name, str) for name in features)):
            raise ValueError("the features are not a list of names")
        if unknown(features):
            declared, rewritten = cls._outline(data), {*_FIXED_KEYS}
        else:
            declared = cls._parse(data)
            rewritten = {*declared.to_json()}
        verbatim = {key: value for key, value in data.items() if key not in rewritten}
        return replace(declared, features=tuple(features), verbatim=verbatim)

    @classmethod
    def _outline(cls, data: dict[str, Any]) -> "Declaration":
        """Parse enough of a newer version's variable to list it: each key that does not parse gets a stand-in."""
        shape, bounds = tuple(data["shape"]), UnknownBounds(keywords=dict(data["bounds"]))
        parsed = cls(data["name"], shape, np.dtype("S1"), (1,) * len(shape), Bounds(lossless=True)).to_json()
        for key in [*parsed, "coords"]:  # coords is valid only beside its digest
            with suppress(CorruptError), parsing():
                cls._parse(parsed | {key: data[key]})
                parsed[key] = data[key]
        declared = cls._parse(parsed)
        return replace(declared, bounds=bounds) if parsed["bounds"] != data["bounds"] else declared

    @classmethod
    def _parse(cls, data: dict[str, Any]) -> "Declaration":
        values, valid_min, valid_max = from_json(data["missing"])
        guards = data.get("safeguards")
        return cls(
            data["name"],
            tuple(data["shape"]),
            parse_dtype(data["dtype"]),
            tuple(data["chunk_shape"]),
            Bounds(**data["bounds"]),
            None if data["dims"] is None else tuple(data["dims"]),
            dict(from_json(data["attrs"])),
            dict(from_json(data["notes"])),
            Missing(tuple(map(_number, values)), _number(valid_min), _number(valid_max)),
            None if data["packing"] is None else Packing(*from_json(data["packing"])),
            tuple(map(float, data["sentinels"])),
            bool(data["keep_zeros"]),
            data["role"],
            tuple(Box(tuple(map(int, start)), tuple(map(int, shape))) for start, shape in data["lost"]),
            tuple(data["coords"]) if isinstance(data["coords"], list) else data["coords"],
            data["points_digest"],
            None if guards is None else Safeguards.from_json(guards, tuple(data["shape"])),
            tuple(Bounds(**each) for each in data.get("tiers", ())),
        )


@dataclass(frozen=True)
class Summary:
    """How a variable was stored. Errors are in physical units, and no figure counts a missing value."""

    name: str
    raw_bytes: int
    nbytes: int
    bounds: Bounds
    max_error: float
    rms_error: float
    count: int
    minimum: float  # of the decoded values, as stored
    maximum: float
    models: tuple[str, ...]
    chunks: int
    sentinels: tuple[float, ...]
    keep_zeros: bool
    mean_error: float = math.nan  # decoded less original; NaN where it was not recorded, as in format 1
    safeguards: Safeguards | None = None
    tiers: "tuple[Summary, ...]" = ()  # of a variable with tiers: what a reader gets at each, the coarsest first

    @property
    def ratio(self) -> float:
        return self.raw_bytes / self.nbytes if self.nbytes else 1.0


@dataclass
class Record:
    """A variable in a file: the number that its chunks carry, its declaration, and its top index entries."""

    number: int
    declaration: Declaration
    top: list[Entry] = field(default_factory=list)

    def declaration_json(self) -> dict[str, Any]:
        return self.declaration.to_json(model for entry in self.top for model in entry.models)

    def tier_top(self, tier: int) -> list[Entry]:
        return [entry for entry in self.top if entry.tier == tier]

    def at_tier(self, tier: int) -> "Record":
        """Return the variable without the tiers after this one. One that needs a newer version stays as it is."""
        declared = self.declaration
        if tier >= len(declared.tiers) or unknown(declared.features):
            return self
        features = tuple(name for name in declared.features if name not in TIER_FEATURES)
        declared = replace(declared, bounds=declared.tiers[tier], tiers=declared.tiers[:tier], features=features)
        return Record(self.number, declared, [entry for entry in self.top if entry.tier <= tier])

    @property
    def summary(self) -> Summary:
        if not (count := len(self.declaration.tiers)):
            return self._own_summary()
        tiers = tuple(self.at_tier(tier)._own_summary() for tier in range(count + 1))
        return replace(tiers[-1], tiers=tiers)

    def _own_summary(self) -> Summary:
        """The last tier has the figures, and all that lead up to it have the bytes."""
        declared, every = self.declaration, summed(self.top)
        total = summed(self.tier_top(len(declared.tiers))) if declared.tiers else every
        packing = declared.packing or Packing()
        return Summary(
            declared.name,
            math.prod(declared.shape) * declared.dtype.itemsize,
            every.nbytes,
            declared.bounds,
            total.max_error * packing.unit,
            total.rms_error * packing.unit,
            total.count,
            total.minimum,
            total.maximum,
            every.models,
            total.chunks,
            declared.sentinels,
            declared.keep_zeros,
            total.mean_error * float(packing.scale),
            declared.safeguards,
        )


def are_lengths(values: tuple[Any, ...], least: int) -> bool:
    return all(type(value) is int and value >= least for value in values)


def _number(value: Any) -> float:
    """Return a number as it is, since a float cannot hold every 64-bit integer."""
    return int(value) if isinstance(value, int | np.integer) else float(value)


@contextmanager
def parsing() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, struct.error) as error:
        raise CorruptError(f"the file's metadata does not parse: {error}") from error
