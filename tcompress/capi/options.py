"""A call's options: Python's keywords, written as the inside of a TOML inline table."""

import re
import tomllib
from typing import Any

from tcompress.errors import InputError

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
# A word that is not a key is a value.
_TOKEN = re.compile(rf"{_QUOTED}|(?P<word>[\w.+-]++)(?!\s*=)|[\w.+-]+|,\s*(?=}}|\Z)|[\s()#]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([ed][+-]?\d+)?", re.IGNORECASE | re.ASCII)
_TRUTHS = {"true": "true", ".true.": "true", "false": "false", ".false.": "false"}
_LONGEST = 1 << 20


def parse_options(text: str) -> dict[str, Any]:
    """Return the keywords. Values may also be spelled as C, Fortran and Python spell them.

    >>> parse_options("abs_error=1.D-2, lossless=.FALSE., effort=fast, dims=('y', 'x'), attrs={note='1.D-2'},")
    {'abs_error': 0.01, 'lossless': False, 'effort': 'fast', 'dims': ['y', 'x'], 'attrs': {'note': '1.D-2'}}
    """
    if len(text) > _LONGEST:
        raise InputError(f"the options are longer than {_LONGEST} characters")
    inside = text.strip()
    inside = inside[1:-1] if inside.startswith("{") and inside.endswith("}") else inside
    try:
        return tomllib.loads("options = {" + _TOKEN.sub(_as_toml, inside) + "}")["options"]
    except (ValueError, RecursionError) as error:
        reason = str(error).partition(" (at ")[0].lower()
        form = "name=value with commas between, as in \"abs_error=0.01, dims=['y', 'x']\""
        raise InputError(f"cannot read the options {text[:500]!r} ({reason}): write {form}") from None


def _as_toml(token: re.Match[str]) -> str:
    if not (word := token["word"]):
        # A comment would hide the options after it, and so becomes something that TOML refuses.
        return {"(": "[", ")": "]", "#": "?"}.get(token[0], token[0] if token[0].strip(" \t\r\n,") else " ")
    if word.lower() in _TRUTHS:
        return _TRUTHS[word.lower()]
    if number := _NUMBER.fullmatch(word):
        return str(int(word) if word.lstrip("+-").isdigit() else float(number[0].lower().replace("d", "e")))
    if word.lower().lstrip("+-") in ("nan", "inf"):
        return word.lower()
    return f"'{word}'" if word.isidentifier() else word
