"""The parser of expressions. They look like NumPy's, and nothing in them is ever executed."""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from tcompress.errors import InputError

BARE = "x"  # what an array without a name is called
CONSTANTS = {"pi": math.pi, "e": math.e, "nan": math.nan, "inf": math.inf}  # unless a variable has the name
MOST_CHARACTERS, MOST_DEPTH = 10_000, 50
_SHOWN = 60  # characters on each side of a fault
_TOKEN = re.compile(
    r"""\s*(?:
    (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?)
    | (?:np\.|numpy\.)?(?P<name>[^\W\d]\w*)
    | (?P<quoted>`[^`]+`)
    | (?P<text>'[^']*'|"[^"]*")
    | (?P<sign>\*\*|//|[<>=!]=|\.\.\.|\S)
    | (?P<end>$))""",
    re.VERBOSE,
)
# The binary operators, from those that bind least to those that bind most.
_LEVELS = (
    {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "==": "equal", "!=": "not_equal"},
    {"|": "logical_or"},
    {"&": "logical_and"},
    {"+": "add", "-": "subtract"},
    {"*": "multiply", "/": "divide", "//": "floor_divide", "%": "remainder"},
)
_PREFIXES = {"-": "negative", "+": "positive", "~": "logical_not"}
_LITERALS = {"True": True, "False": False, "None": None}
_HINTS = {
    "^": "write ** for a power",
    "=": "write == to compare",
    "and": "write & between comparisons in brackets",
    "or": "write | between comparisons in brackets",
    ".": "write a function, as in sum(x), and put a name that has a dot in `backquotes`",
    "'": "this quote is not closed",
    '"': "this quote is not closed",
    "`": "this backquote is not closed",
    "−": "write - for a minus",
    "×": "write * for a product",
    "·": "write * for a product",
}


@dataclass(frozen=True)
class Term:
    """A part of an expression, which lies between two places in its text.

    An operator is a call of the NumPy function that it stands for. A sum has a sign for each operand as its value.
    """

    kind: Literal["literal", "name", "call", "sum", "list", "index", "slice"]
    value: Any
    start: int
    stop: int
    operands: tuple["Term", ...] = ()
    keywords: tuple[tuple["Term", "Term"], ...] = ()  # of a call: each name, and its value
    depth: int = 0

    def names(self) -> Iterator["Term"]:
        """Yield each use of a variable's name."""
        if self.kind == "name":
            yield self
        for operand in (*self.operands, *(value for key, value in self.keywords if key.value not in ("axis", "dim"))):
            yield from operand.names()


def fault(text: str, start: int, stop: int, message: str) -> InputError:
    """Return an error that points at a place in an expression.

    >>> print(fault("u + vv", 4, 6, "there is no variable vv"))
    derived: there is no variable vv
      u + vv
          ^^
    """
    first, stop = max(start - _SHOWN, 0), min(stop, start + 2 * _SHOWN)
    line = "".join(each if each.isprintable() else " " for each in text[first : stop + _SHOWN])
    return InputError(f"derived: {message}\n  {line}\n  {' ' * (start - first)}{'^' * max(stop - start, 1)}")


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Term:
    """Parse an expression, or refuse it with a message that points at the fault.

    >>> [name.value for name in parse("sqrt(u**2 + `ocean/v`**2)").names()]
    ['u', 'ocean/v']
    """
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"derived: an expression may have {MOST_CHARACTERS:,} characters, not {len(text):,}")
    parser = _Parser(text)
    term = parser.expression()
    if parser.token.kind != "end":
        raise parser.unexpected("an operator")
    return term


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    stop: int


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._nesting, self._stop = text, 0, 0  # the last token that was taken ends at `_stop`
        self.token = self._token_at(0)

    def _token_at(self, place: int) -> _Token:
        match = _TOKEN.match(self._text, place)
        assert match and match.lastgroup
        return _Token(match.lastgroup, match[match.lastgroup], *match.span(match.lastgroup))

    def _take(self) -> _Token:
        taken, self._stop, self.token = self.token, self.token.stop, self._token_at(self.token.stop)
        return taken

    def _is_at(self, *signs: str) -> bool:
        return self.token.kind == "sign" and self.token.text in signs

    def _skips(self, sign: str) -> bool:
        return self._is_at(sign) and bool(self._take())

    def unexpected(self, wanted: str) -> InputError:
        _, text, start, stop = self.token
        message = _HINTS.get(text) or f"expected {wanted}, but {f'found {text!r}' if text else 'the expression ends'}"
        return fault(self._text, start, stop, message)

    def _term(self, kind: Any, value: Any, start: int, operands: Any = (), keywords: Any = ()) -> Term:
        depth = 1 + max((each.depth for each in (*operands, *(value for _, value in keywords))), default=0)
        self._check_depth(depth)
        return Term(kind, value, start, self._stop, tuple(operands), tuple(keywords), depth)

    def _check_depth(self, depth: int) -> None:
        if depth > MOST_DEPTH:
            raise fault(self._text, self.token.start, self.token.stop, f"this is nested over {MOST_DEPTH} deep")

    def expression(self, level: int = 0) -> Term:
        if level == len(_LEVELS):
            return self._prefixed()
        start, operators = self.token.start, _LEVELS[level]
        operands, names = [self.expression(level + 1)], list[str]()
        while self._is_at(*operators):
            if names and not level:
                raise fault(self._text, *self.token[2:], "comparisons cannot be chained; write (a < x) & (x < b)")
            names.append(operators[self._take().text])
            operands.append(self.expression(level + 1))
        if names and "+" in operators:  # one term, so that a long sum is not a deep one
            return self._term("sum", (1, *(1 if name == "add" else -1 for name in names)), start, operands)
        term = operands[0]
        for name, operand in zip(names, operands[1:]):
            term = replace(self._term("call", name, start, (term, operand)), stop=operand.stop)
        return term

    def _prefixed(self) -> Term:
        start = self.token.start
        self._nesting += 1
        self._check_depth(self._nesting)
        if self._is_at(*_PREFIXES):
            term = self._term("call", _PREFIXES[self._take().text], start, [self._prefixed()])
        else:
            term = self._atom()
            while self._skips("["):
                term = self._term("index", None, start, [term, *self._items("]", self._subscript)])
            if self._skips("**"):
                term = self._term("call", "power", start, (term, self._prefixed()))
        self._nesting -= 1
        return term

    def _atom(self) -> Term:
        kind, text, start, _ = self.token
        if self._is_at("(", "["):
            closing = ")" if self._take().text == "(" else "]"
            items = self._items(closing, self.expression)
            return items[0] if len(items) == 1 and closing == ")" else self._term("list", None, start, items)
        if kind in ("sign", "end"):
            raise self.unexpected("a value")
        self._take()
        if kind == "number":
            return self._term("literal", float(text.lower().replace("d", "e")), start)
        if kind != "name":
            return self._term("name" if kind == "quoted" else "literal", text[1:-1], start)
        if self._skips("("):
            return self._call(text, start)
        return self._term("literal", _LITERALS[text], start) if text in _LITERALS else self._term("name", text, start)

    def _items(self, closing: str, item: Any) -> list[Any]:
        """Parse what stands between commas, and the closing bracket."""
        items = []
        while not self._skips(closing):
            items.append(item())
            if not self._skips(",") and not self._is_at(closing):
                raise self.unexpected(f"an operator, a comma or {closing!r}")
        return items

    def _call(self, name: str, start: int) -> Term:
        def argument() -> tuple[Term | None, Term]:
            if self.token.kind != "name" or self._token_at(self.token.stop).text != "=":
                return None, self.expression()
            key, _ = self._take(), self._take()
            return Term("name", key.text, key.start, key.stop), self.expression()

        arguments = self._items(")", argument)
        operands = [value for key, value in arguments if key is None]
        return self._term("call", name, start, operands, [(key, value) for key, value in arguments if key])

    def _subscript(self) -> Term:
        def end() -> Term:
            is_left_out = self._is_at(":", ",", "]")
            return self._term("literal", None, self.token.start) if is_left_out else self.expression()

        start = self.token.start
        if self._skips("..."):
            return self._term("literal", ..., start)
        ends = [end() if self._is_at(":") else self.expression()]
        while self._skips(":"):
            ends.append(end())
        return ends[0] if len(ends) == 1 else self._term("slice", None, start, ends)
