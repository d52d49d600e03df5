"""What a policy's rules come to for one file."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tcompress.files.options import BY_NAME, EVERY, Layered, by_word, check_bounds_given, is_pattern, matching
from tcompress.files.policy.patterns import absolute_name, matches
from tcompress.spec.bound_kinds import KINDS
from tcompress.spec.bounds import checked_expressions
from tcompress.spec.derived.syntax import BARE, CONSTANTS, parse


@dataclass(frozen=True, eq=False)
class Rule:
    title: str  # as messages name it
    files: tuple[str, ...]  # none for every file
    keywords: Mapping[str, Any]  # those that may differ by variable map names and patterns to values

    @classmethod
    def of(
        cls, title: str, keywords: Mapping[str, Any], files: Sequence[str] = (), variables: Sequence[str] = ()
    ) -> "Rule":
        def spelled(keyword: str, given: Any) -> dict[str, Any]:
            values = dict.fromkeys(variables, given) if variables else by_word(keyword, given)
            # Within a rule a name overrides a pattern, and a pattern overrides the whole file's value.
            return dict(sorted(values.items(), key=lambda item: (item[0] != EVERY, not is_pattern(item[0], ()))))

        return cls(title, tuple(files), {k: spelled(k, v) if k in BY_NAME else v for k, v in keywords.items()})

    def values(self) -> Iterator[tuple[str, str, Any]]:
        """Yield each keyword that may differ by variable, with each name or pattern and its value."""
        for keyword, given in self.keywords.items():
            if keyword in BY_NAME:
                yield from ((keyword, word, value) for word, value in given.items())

    @property
    def words(self) -> list[str]:
        """The names and patterns of variables that it uses."""
        words = [word for _, word, _ in self.values() if word != EVERY]
        names = (name.value for text in self.keywords.get("derived") or () for name in parse(text).names())
        words += [name for name in names if name not in (*CONSTANTS, BARE)]
        return list(dict.fromkeys(words + coordinate_words(self.keywords.get("coords"))))


@dataclass(frozen=True)
class Policy:
    rules: tuple[Rule, ...]  # the first is for every file

    def with_keywords(self, keywords: Mapping[str, Any]) -> "Policy":
        """Add a caller's keywords, and check that there is a bound.

        Those for whole files take the place of the policy's own at its top. Those that name variables come last.
        """
        given = Rule.of("the options", {name: value for name, value in keywords.items() if value is not None})
        whole = {name: value for name, value in given.keywords.items() if name not in BY_NAME}
        named: dict[str, dict[str, Any]] = {}
        if "derived" in whole:
            named["derived"] = dict(checked_expressions(whole.pop("derived")) or ())
        for keyword, word, value in given.values():
            (whole if word == EVERY else named).setdefault(keyword, {})[word] = value
        rules = (*self.rules[:1], Rule(given.title, (), whole), *self.rules[1:], Rule(given.title, (), named))
        ratios = [("range_error", rule.keywords.get("ratio")) for rule in rules]
        check_bounds_given([*ratios, *((keyword, value) for rule in rules for keyword, _, value in rule.values())])
        return Policy(rules)

    def rules_for(self, path: str, anywhere: bool = False) -> tuple[Rule, ...]:
        """Return the rules for a path within a tree or, with `anywhere`, for a file whose tree is not known."""
        return tuple(
            rule for rule in self.rules if not rule.files or any(matches(each, path, anywhere) for each in rule.files)
        )

    def rules_for_file(self, path: Path) -> tuple[Rule, ...]:
        return self.rules_for(absolute_name(path), anywhere=True)

    def unmatched(
        self, files: Iterable[tuple[str, Callable[[], Collection[str]]]], anywhere: bool = False
    ) -> list[str]:
        """Tell of each pattern and name that matched nothing, given each file and a way to list its variables."""
        patterns = {rule: list(rule.files) for rule in self.rules}
        words = {rule: rule.words for rule in self.rules}
        for path, variables in files:
            rules = self.rules_for(path, anywhere)
            names = variables() if any(words[rule] for rule in rules) else ()
            for rule in rules:
                patterns[rule] = [each for each in patterns[rule] if not matches(each, path, anywhere)]
                words[rule] = [word for word in words[rule] if not matching(word, names)]
        notes = []
        for rule in self.rules:
            notes += [f"{rule.title}: {pattern} matched no file" for pattern in patterns[rule]]
            if not rule.files or len(patterns[rule]) < len(rule.files):
                notes += [f"{rule.title}: {word} matched no variable" for word in words[rule]]
        return notes


def merged(rules: Iterable[Rule]) -> dict[str, Any]:
    """Return the keywords that some rules come to. A later one wins, for the same keyword and variable."""
    keywords: dict[str, Any] = {"lossless": Layered()}

    def put(keyword: str, word: str, value: Any) -> None:
        values = keywords.setdefault(keyword, Layered())
        values.pop(word, None)
        if word == EVERY:
            values.clear()
        if word != EVERY or (value is not None and (value is not False or keyword != "lossless")):
            values[word] = value

    for rule in rules:
        if rule.keywords.get("ratio") is not None:
            keywords.get("range_error", {}).pop(EVERY, None)
            keywords["lossless"].pop(EVERY, None)
        # `lossless` and the bounds exclude each other, so each undoes the other's earlier values.
        for keyword, word, value in rule.values():
            if keyword in KINDS and value is not None and keywords["lossless"]:
                put("lossless", word, False)
            if keyword == "lossless" and word == EVERY and value:
                keywords = {name: each for name, each in keywords.items() if name not in KINDS}
            if keyword in ("lossless", "range_error") and word == EVERY and value:
                keywords.pop("ratio", None)
        for keyword, word, value in rule.values():
            put(keyword, word, value)
        # Expressions add up from rule to rule, and "none" takes one back.
        expressions = {**(keywords.get("derived") or {}), **(rule.keywords.get("derived") or {})}
        keywords |= {name: value for name, value in rule.keywords.items() if name not in BY_NAME}
        if keywords.get("derived") is not None:
            keywords["derived"] = Layered({text: limit for text, limit in expressions.items() if limit is not None})
    return {name: value for name, value in keywords.items() if value is not None}


def coordinate_words(coords: str | Sequence[str] | None) -> list[str]:
    return [word.strip() for word in (coords.split(",") if isinstance(coords, str) else coords or ())]
