"""The root frame, which holds a file's attributes, its declarations and the top of its index."""

import json
import operator
import struct
from dataclasses import dataclass, field, replace
from typing import Any

from tcompress.base.boxes import Box
from tcompress.base.limits import MAX_METADATA_BYTES
from tcompress.codec import wire
from tcompress.container.format.attribute_arrays import put_back, take_out
from tcompress.container.format.attributes import from_json, to_json
from tcompress.container.format.compression import compress, decompress
from tcompress.container.format.features import unknown
from tcompress.container.format.index import MAX_HEIGHT, pack_entries, parse_entries
from tcompress.container.format.metadata import Declaration, Record, are_lengths, parsing
from tcompress.errors import InputError
from tcompress.spec.tiers import checked_tier

_LENGTH = struct.Struct("<I")
_MAPS = ("attrs", "notes")
# What a declaration means by leaving a key out. Its chunks then have the variable's own shape, too.
_DEFAULTS: dict[str, Any] = {
    "role": "array",
    "dims": None,
    "missing": [[], {"float": "-inf"}, {"float": "inf"}],
    "packing": None,
    "sentinels": (),
    "keep_zeros": False,
    "lost": (),
    "coords": None,
    "points_digest": None,
    "safeguards": None,
    "tiers": (),
    "attrs": {"map": {}},
    "notes": {"map": {}},
}


@dataclass
class Root:
    """The state of a file at a commit, or, with a `base`, what has changed since that earlier root."""

    records: dict[int, Record] = field(default_factory=dict)
    # "attrs", "groups" and "notes"; None where they are the base's.
    about: dict[str, dict[str, Any]] | None = None
    base: tuple[int, int] | None = None  # offset and size
    numbers: int = 0  # how many variables have been declared, those whose writing failed included
    inheriting: set[int] = field(default_factory=set)  # the variables whose attributes and notes are the base's

    def declaration(self, number: int, earlier: Declaration | None) -> Declaration:
        """Return a variable's declaration, with what it inherits from the one before."""
        own = self.records[number].declaration
        return replace(own, attrs=earlier.attrs, notes=earlier.notes) if earlier and number in self.inheriting else own

    def over(self, base: "Root") -> "Root":
        """Return the whole state of the file."""
        records = base.records | self.records
        for number in self.inheriting & base.records.keys():
            declaration = self.declaration(number, base.records[number].declaration)
            records[number] = replace(records[number], declaration=declaration)
        return Root(records, self.about or base.about, None, max(base.numbers, self.numbers))

    @property
    def tier_count(self) -> int:
        """The most tiers that a variable has."""
        return 1 + max((len(record.declaration.tiers) for record in self.records.values()), default=0)

    def at_tier(self, tier: int) -> "Root":
        """Return the state of the file without the tiers after this one."""
        tier = checked_tier(tier, self.tier_count)
        return replace(self, records={number: record.at_tier(tier) for number, record in self.records.items()})

    def pack(self, thorough: bool = False) -> bytes:
        tops = [pack_entries(record.top) for record in self.records.values()]
        variables = [[record.number, len(top), self._brief(record)] for record, top in zip(self.records.values(), tops)]
        about = self.about and {key: to_json(value, key) for key, value in self.about.items()}
        data: dict[str, Any] = {"base": self.base, "numbers": self.numbers, "about": about, "variables": variables}
        entries = b"".join(tops)
        data["arrays"], arrays = take_out(_attribute_maps(data), like=entries)
        text = json.dumps(data, separators=(",", ":"))
        raw = b"".join([_LENGTH.pack(len(text)), text.encode("ascii"), entries, arrays])
        if len(raw) > MAX_METADATA_BYTES:
            raise InputError(f"names and attributes take {len(raw)} bytes; the limit is {MAX_METADATA_BYTES}")
        return compress(raw, thorough)

    def _brief(self, record: Record) -> dict[str, Any]:
        declared = record.declaration_json() | dict.fromkeys(_MAPS if record.number in self.inheriting else ())
        defaults = _defaults(declared)
        return {key: value for key, value in declared.items() if key not in defaults or value != defaults[key]}

    @classmethod
    def parse(cls, payload: memoryview, offset: int) -> "Root":
        """Parse the payload of the frame at `offset`, which may point only to earlier frames."""
        reader, root = wire.Reader(decompress(payload)), cls()
        with parsing():
            data = json.loads(str(reader.take(*_LENGTH.unpack(reader.take(_LENGTH.size))), "ascii"))
            root.numbers = operator.index(data["numbers"])
            if not 0 <= root.numbers < 2**31:
                raise ValueError("the number of variables is out of range")
            for number, size, _ in data["variables"]:
                if not are_lengths((number, size), 0) or number >= root.numbers:
                    raise ValueError("a variable's number or index is out of range")
            tops = [reader.take(size) for _, size, _ in data["variables"]]
            if "arrays" in data:
                put_back(_attribute_maps(data), data["arrays"], reader)
            if data["about"] is not None:
                root.about = {key: dict(from_json(data["about"][key])) for key in ("attrs", "groups", "notes")}
            if data["base"] is not None:
                start, size = root.base = tuple(data["base"])
                if not are_lengths(root.base, 0) or start + size > offset:
                    raise ValueError("the base is out of place")
            for (number, _, declared), top in zip(data["variables"], tops):
                declared = _defaults(declared) | declared
                if root.base and declared["attrs"] is None:
                    root.inheriting.add(number)
                    declared |= {key: _DEFAULTS[key] for key in _MAPS}
                declaration = Declaration.from_json(declared)
                entries = parse_entries(top, Box.whole(declaration.shape), MAX_HEIGHT, offset)
                root.records[number] = Record(number, declaration, entries)
                if not unknown(declaration.features) and any(each.tier > len(declaration.tiers) for each in entries):
                    raise ValueError("the index lists a tier that the variable does not have")
        return root


def _defaults(declared: dict[str, Any]) -> dict[str, Any]:
    return _DEFAULTS | {"chunk_shape": declared["shape"]}


def _attribute_maps(data: dict[str, Any]) -> list[Any]:
    """Return the JSON of the file's attributes, its groups' and its variables', in that order."""
    about = [data["about"][key] for key in ("attrs", "groups")] if data["about"] is not None else []
    return about + [declared["attrs"] for _, _, declared in data["variables"] if "attrs" in declared]
