"""What a lossy variable keeps beside its bounds, as its file records it for `verify`."""

from dataclasses import dataclass
from typing import Any

from tcompress.spec.structure import Components, Structure


@dataclass(frozen=True)
class Safeguards:
    """A variable that has these also has its least and its greatest value exactly."""

    piles: tuple[float, ...] = ()  # values other than zero that many cells have, and that stay exact
    # The axes along which order is kept, levels keep a tenth of their range, and components have their own ranges.
    structure: Structure = Structure()  # noqa: RUF009  (it is immutable)

    def to_json(self) -> dict[str, Any]:
        structure, parts = self.structure, self.structure.components
        found = {
            "piles": self.piles or None,
            "ordered": structure.time_axis,
            "vertical": structure.vertical_axis,
            "components": parts and (parts.axis, parts.names, parts.runs),
        }
        return {key: value for key, value in found.items() if value is not None}

    @classmethod
    def from_json(cls, data: dict[str, Any], shape: tuple[int, ...]) -> "Safeguards":
        def axis(given: Any) -> Any:
            return None if given is None else range(len(shape)).index(given)

        data, components = dict(data), None
        if "components" in data:
            along, names, runs = data["components"]
            components = Components(axis(along), tuple(map(str, names)), runs and tuple(map(int, runs)))
            if not names or (sum(runs) if runs else len(names)) != shape[along]:
                raise ValueError("the components do not fill their axis")
        structure = Structure(axis(data.get("vertical")), axis(data.get("ordered")), components)
        return cls(tuple(map(float, data.get("piles", ()))), structure)
