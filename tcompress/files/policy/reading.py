"""Reading a policy, and refusing a wrong one before any file is touched."""

import difflib
import os
import tomllib
from collections.abc import Collection, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from tcompress.base.arguments import lengths, not_negative
from tcompress.errors import InputError
from tcompress.files.keywords import FileKeywords, WorkKeywords
from tcompress.files.options import BY_NAME, varies_by_cell
from tcompress.files.policy.rules import Policy, Rule
from tcompress.sources.output import PathLike
from tcompress.spec.bound_kinds import KINDS
from tcompress.spec.bounds import checked_expressions
from tcompress.spec.derived.syntax import parse
from tcompress.spec.keywords import check_names, declared
from tcompress.spec.thresholds import checked_thresholds
from tcompress.spec.tiers import checked_factors

PolicyLike = PathLike | Mapping[str, Any]
# These say how a job is run, and not what it stores.
RUN_KEYWORDS = (*declared(WorkKeywords), "cluster")
KEYS = (*(name for name in declared(FileKeywords) if name not in RUN_KEYWORDS), "ratio", "copy")
NONE = "none"  # TOML has no null


def policy_of(given: PolicyLike | None, keywords: Mapping[str, Any]) -> Policy:
    """Return a policy, if one is given, together with a caller's keywords."""
    check_names(keywords.keys() - {"ratio"}, FileKeywords)
    own = {name: value for name, value in keywords.items() if name not in RUN_KEYWORDS}
    return read_policy({} if given is None else given).with_keywords(own)


def read_policy(given: PolicyLike) -> Policy:
    """Read a TOML file, or the mapping that `tomllib` makes of one."""
    if isinstance(given, Mapping):
        return _parse(given, "the policy")
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"a policy is the path of a TOML file, or a mapping, not {given!r}")
    try:
        table = tomllib.loads(Path(given).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the policy {given}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"the policy {given} is not UTF-8 text, as TOML must be; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"the policy {given} is not TOML: {error}") from error
    return _parse(table, os.fspath(given))


def _parse(table: Mapping[str, Any], name: str) -> Policy:
    tables = table.get("rule", [])
    if not isinstance(tables, list | tuple) or not all(isinstance(each, Mapping) for each in tables):
        raise InputError(f"{name}: each rule starts with the line [[rule]], in double brackets")
    top = _rule({key: value for key, value in table.items() if key != "rule"}, name, ("rule",))
    rules = (_rule(each, f"rule {n} of {name}", ("files", "variables")) for n, each in enumerate(tables, start=1))
    return Policy((top, *rules))


def _rule(table: Mapping[str, Any], title: str, more_keys: Collection[str]) -> Rule:
    try:
        for key in table:
            _check_key(key, (*KEYS, *more_keys))
        files, variables = (_words(key, table[key]) if key in table else [] for key in ("files", "variables"))
        keywords = {key: _without_none(value) for key, value in table.items() if key in KEYS}
        if not keywords and "rule" not in more_keys:
            raise InputError("it sets nothing; give it a bound, or another keyword")
        for key, value in keywords.items():
            if variables and key not in BY_NAME:
                raise InputError(f"{key} is for whole files; give it a rule without variables")
            if variables and (isinstance(value, Mapping) or (key == "lossless" and not isinstance(value, bool))):
                raise InputError(f"{key} takes one value here, since the rule has named its variables")
            if key == "lossless" and str(value).lower() in ("true", "false"):
                _check_value(key, value)
            elif key == "lossless" and not isinstance(value, Mapping):
                _words(key, value)
            elif key not in BY_NAME:
                _check_value(key, value)
        rule = Rule.of(title, keywords, files, variables)
        for key, _, value in rule.values():
            _check_value(key, value)
    except InputError as error:
        raise InputError(f"{title}: {error}") from error
    return rule


def _check_key(key: str, known: Collection[str]) -> None:
    if key in known:
        return
    if key in ("files", "variables"):
        raise InputError(f"{key} belongs under a line [[rule]]")
    if key in RUN_KEYWORDS:
        raise InputError(f"{key} is an option of the run, and not a key of the policy")
    if key == "rel_error":
        check_names([key], FileKeywords)
    near = ["lossless"] if key == "exact" else difflib.get_close_matches(str(key).lower(), known, 1)
    hint = f"did you mean {near[0]}?" if near else f"the keys are {', '.join(known)}"
    raise InputError(f"unknown key {key}; {hint}")


def _words(key: str, given: Any) -> list[str]:
    words = [given] if isinstance(given, str) else given
    if not isinstance(words, list | tuple) or not words or not all(isinstance(word, str) and word for word in words):
        raise InputError(f'{key} must be a name or a pattern in quotes, or a list such as ["a", "b*"], not {given!r}')
    return list(words)


def _without_none(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_none(each) for key, each in value.items()}
    return None if isinstance(value, str) and value == NONE else value


def _check_value(key: str, value: Any) -> None:
    if value is None:
        return
    annotation = declared(FileKeywords)[key].annotation if key in declared(FileKeywords) else None
    if key == "derived":
        for text, _ in (
            checked_expressions(
                {k: 0 if v is None else v for k, v in value.items()} if isinstance(value, Mapping) else value
            )
            or ()
        ):
            parse(text)
    elif key == "thresholds":
        checked_thresholds(value)
    elif key in (*KINDS, "floor", "ratio") and not (isinstance(value, str) and varies_by_cell(key, value)):
        if isinstance(value, str):
            raise InputError(f"{key} must be a number such as 0.001, with no quotes, not {value!r}")
        if not_negative(key, value) >= 1 and key in KINDS and KINDS[key].is_fraction:
            raise InputError(f"{key} = {value} would allow errors as large as the field itself; one percent is 0.01")
    elif get_origin(annotation) is Literal:
        if value not in get_args(annotation):
            raise InputError(f"{key} must be one of {', '.join(get_args(annotation))}, not {value!r}")
    elif key in ("lossless", "copy", "keep_zeros"):
        if not isinstance(value, bool) and (key, value) != ("keep_zeros", "auto"):
            raise InputError(f"{key} must be true or false, with no quotes, not {value!r}")
    elif key == "fill_value":
        if not all(isinstance(each, Real) for each in (value if isinstance(value, list | tuple) else [value])):
            raise InputError(f"fill_value must be a number or a list of numbers, not {value!r}")
    elif key == "concat" and not (value and isinstance(value, str)):
        raise InputError(f'concat must be the name of a dimension, such as "time", not {value!r}')
    elif key == "tiers":
        checked_factors(value)
    elif key == "shape":
        lengths(key, value)
    elif key == "coords" and value != []:
        _words(key, value)
