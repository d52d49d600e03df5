"""The bounds that a user asks for a whole file and for single variables."""

import difflib
import fnmatch
import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tcompress.base.arguments import is_array, not_negative
from tcompress.errors import InputError
from tcompress.sources.model import SourceVariable, listing
from tcompress.spec.attributes import declared_missing
from tcompress.spec.bound_kinds import KINDS, QUALIFIERS
from tcompress.spec.tiers import checked_factors

EVERY = "*"
# The reasons for which a field stays exact by the user's own choice.
AS_ASKED, NO_BOUND = "as asked", "no bound given"
# The keywords that may differ by variable.
BY_NAME = (*KINDS, *QUALIFIERS, "lossless", "keep_zeros", "fill_value", "tiers", "thresholds")


def option(keyword: str) -> str:
    return "--" + keyword.replace("_", "-").replace("thresholds", "threshold")


def varies_by_cell(keyword: str, value: Any) -> bool:
    """Tell whether a keyword's value is an array of limits, or "@name" for those in a variable."""
    return keyword == "abs_error" and (is_array(value) or (isinstance(value, str) and value.startswith("@")))


class Layered(dict[str, Any]):
    """A keyword's values by variable, as a policy gives them: later ones win, and a file need not have the names."""


def matching(word: str, names: Collection[str]) -> list[str]:
    """Return the variables that a word means: one by its path, else all of that name, else a pattern's."""
    path = word.strip("/")
    if word in names or path in names:
        return [word if word in names else path]
    found = [name for name in names if posixpath.basename(name) == word]
    return found or [
        name for name in names if fnmatch.fnmatchcase(name, path) or fnmatch.fnmatchcase(posixpath.basename(name), word)
    ]


def find(word: str, names: Collection[str]) -> list[str]:
    """Like `matching`, but refuse a word that means no variable."""
    if not (found := matching(word, names)):
        lowered = {name.lower(): name for name in names}
        near = [lowered[name] for name in difflib.get_close_matches(word.lower(), lowered)]
        hint = f"did you mean {' or '.join(near)}?" if near else f"there are: {listing(list(names), 20) or 'none'}"
        raise InputError(f"there is no variable {word}; {hint}")
    return found


@dataclass(frozen=True)
class Choice:
    """One keyword's value for the variables that a name or a pattern matches."""

    keyword: str
    word: str
    value: Any
    names: list[str]
    is_pattern: bool

    @property
    def is_bound(self) -> bool:
        return self.keyword in KINDS and self.value is not None

    def acts_on(self, reason: str) -> bool:
        """Tell whether this matters to a variable, given the reason why it stays exact, if it does."""
        if self.keyword == "lossless" and self.value:
            return reason == AS_ASKED
        return not reason or (self.value is None and reason == NO_BOUND)

    def idle_note(self, reasons: Mapping[str, str]) -> str:
        start = f"{'--exact' if self.keyword == 'lossless' else option(self.keyword)} {self.word} changes nothing"
        if not reasons:
            return f"{start}: each variable that it matches has another value for that option"
        kept = listing([f"{name} ({reason})" for name, reason in reasons.items()], 5)
        hint = "; a pattern's bound is only for fields, so name any other variable in full"
        note = f"{start}: it applies only to what stays exact anyway: {kept}"
        return note + hint if self.is_bound and self.is_pattern else note


@dataclass
class FileOptions:
    """A variable's own value of a keyword replaces the whole file's; bounds of different kinds all hold."""

    everywhere: dict[str, Any] = field(default_factory=dict)
    own: dict[str, dict[str, Any]] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)  # given a bound by name, and not just by a pattern
    choices: list[Choice] = field(default_factory=list)  # a later one overrides an earlier one

    @classmethod
    def of(cls, keywords: Mapping[str, Any], variables: Mapping[str, SourceVariable]) -> "FileOptions":
        """Sort keywords, each with a value or a mapping from names to values, where "*" is the rest."""
        asked, is_layered = cls(), any(isinstance(given, Layered) for given in keywords.values())
        for keyword, given in keywords.items():
            if keyword not in BY_NAME:
                continue
            values = by_word(keyword, given)
            if is_layered:
                words = [word for word in values if word == EVERY or matching(word, variables)]
            else:  # Patterns first, so that a name overrides them.
                words = sorted(values, key=lambda word: not is_pattern(word, variables))
            for word in words:
                asked._add(keyword, word, values[word], variables)
        if is_layered:  # A policy is checked as a whole, and much of it is meant for other files.
            asked.choices = [choice for choice in asked.choices if choice.is_bound]
        else:
            asked._check(variables)
        return asked

    def _add(self, keyword: str, word: str, value: Any, variables: Mapping[str, SourceVariable]) -> None:
        if keyword in KINDS and value is not None and not varies_by_cell(keyword, value):
            not_negative(keyword, value)
        if keyword == "tiers" and value is not None:
            value = checked_factors(value)
        if word == EVERY:
            if value is not None:
                self.everywhere[keyword] = value
            return
        choice = Choice(keyword, word, value, find(word, variables), is_pattern(word, variables))
        self.choices.append(choice)
        for name in choice.names:
            self.own.setdefault(name, {})[keyword] = value
            if choice.is_bound and not choice.is_pattern:
                self.named.add(name)

    def _check(self, variables: Mapping[str, SourceVariable]) -> None:
        check_bounds_given(pair for settings in (self.everywhere, *self.own.values()) for pair in settings.items())
        axis = self.everywhere.get("range_per")
        if axis is not None and not any(has_axis(variable, axis) for variable in variables.values()):
            raise InputError(f"--range-per {axis}: no variable has that dimension")

    def get(self, name: str, keyword: str, default: Any = None) -> Any:
        return self.own.get(name, {}).get(keyword, self.everywhere.get(keyword, default))

    @property
    def has_tiers(self) -> bool:
        return any(each.get("tiers") for each in (self.everywhere, *self.own.values()))

    def idle_notes(self, exact: Mapping[str, str]) -> list[str]:
        """Tell of each pattern, and each bound by name, that changes nothing, given why variables stay exact."""
        deciding = {(choice.keyword, name): choice for choice in self.choices for name in choice.names}
        notes = []
        for choice in self.choices:
            names = [name for name in choice.names if deciding[choice.keyword, name] is choice]
            if (choice.is_pattern or choice.is_bound or choice.keyword == "thresholds") and not any(
                choice.acts_on(exact[name]) for name in names
            ):
                notes.append(choice.idle_note({name: exact[name] for name in names}))
        return notes

    def fill_value(self, variable: SourceVariable) -> Any:
        """The whole file's missing value is for those variables whose integers can hold it."""
        given, dtype = self.get(variable.name, "fill_value"), variable.values.dtype
        if given is None or dtype.kind not in "iu" or "fill_value" in self.own.get(variable.name, {}):
            return given
        return declared_missing(dtype, {"_FillValue": given}).values

    def bounds(self, variable: SourceVariable) -> dict[str, Any]:
        """Return the keywords of a field's bounds, which are none if it was given none."""
        own = self.own.get(variable.name, {})
        has_own = any(own.get(keyword) is not None for keyword in KINDS)
        if own.get("lossless", self.everywhere.get("lossless") and not has_own):
            return {"lossless": True}
        given = {keyword: value for keyword in KINDS if (value := self.get(variable.name, keyword)) is not None}
        given |= {each: self.get(variable.name, each) for each, keyword in QUALIFIERS.items() if keyword in given}
        if "range_per" not in own and not has_axis(variable, given.get("range_per")):
            given.pop("range_per", None)
        return given


def by_word(keyword: str, given: Any) -> Mapping[str, Any]:
    """Spell a keyword's value as a mapping from names and patterns to values."""
    if keyword == "lossless" and isinstance(given, str | list | tuple | set):
        return dict.fromkeys([given] if isinstance(given, str) else given, True)
    return given if isinstance(given, Mapping) else {EVERY: given}


def conditions_in(keywords: Mapping[str, Any]) -> list[str]:
    """Name the options among some keywords that ask for more than bounds on the values."""
    limits, thresholds = (by_word(name, keywords.get(name)).values() for name in ("abs_error", "thresholds"))
    given = {
        "--derived": bool(keywords.get("derived")),
        "--abs-error with a limit for each cell": any(varies_by_cell("abs_error", each) for each in limits),
        "--threshold": any(each is not None for each in thresholds),
    }
    return [name for name, is_given in given.items() if is_given]


def refuse_conditions(keywords: Mapping[str, Any], partner: str) -> None:
    if conditions := conditions_in(keywords):
        raise InputError(f"{conditions[0]} does not go with {partner}")


def check_bounds_given(pairs: Iterable[tuple[str, Any]]) -> None:
    """Refuse keywords and their values, if there is no bound among them, or a qualifier without its bound."""
    given = {keyword for keyword, value in pairs if value is not None and value is not False}
    for qualifier, keyword in QUALIFIERS.items():
        if qualifier in given and keyword not in given:
            raise InputError(f"{option(qualifier)} needs {option(keyword)}")
    if not given & {*KINDS, "lossless"}:
        raise InputError("no bound is assumed: name one, such as --range-error 1e-3, or ask for --lossless")


def is_pattern(word: str, names: Collection[str]) -> bool:
    return word not in names and any(character in word for character in "*?[")


def has_axis(variable: SourceVariable, axis: Any) -> bool:
    rank = len(variable.values.shape)
    return axis in (variable.dims or ()) if isinstance(axis, str | None) else -rank <= axis < rank
